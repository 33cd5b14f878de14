"""One pass that describes a clustering of a `source`: sizes, spreads, profiles and cross-tables."""

from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from app.engine.agreement import Counts, SparseCounts, cross_table
from app.engine.arrays import Labels, Matrix, Vector
from app.engine.context import Context
from app.engine.kmeans.partition import Spread
from app.models.clusters import AnyClusterModel
from app.services.cluster.cluster_statistics import (
    ClusteredRows,
    ClusterStatistics,
    gather_statistics,
)
from app.services.cluster.comparing import overlap_with
from app.services.cluster.described import shown_columns
from app.services.cluster.typical import TypicalRows
from app.sources.shards import PointsPlan, Shard
from app.tables.columns.cells import Cells, Notation
from app.tables.per_row import sample_weights
from app.tables.preparation.apply import Prepared
from app.tables.preparation.data_issues import DataIssues
from app.tables.preparation.encode import codes_among
from app.tables.preparation.plan import Feature


@dataclass
class Findings:
    """Those of several shards add up. A shard that kept no rows has only `issues`."""

    issues: DataIssues
    spread: Spread | None = None
    typical: TypicalRows | None = None
    statistics: ClusterStatistics | None = None
    drawn: list[tuple[Labels, Matrix, Vector]] = field(
        default_factory=list
    )  # the rows for the medians
    overlap: SparseCounts | None = None  # with the clusters of the earlier model
    groups: Counts | None = None  # with the known groups

    def __add__(self, later: Findings) -> Findings:
        return Findings(
            *map(_sum_of_present, vars(self).values(), vars(later).values(), strict=True)
        )


def _sum_of_present(first: Any, later: Any) -> Any:
    if first is None:
        return later
    return first if later is None else first + later


@dataclass(frozen=True)
class Review:
    """Clusters are in the order of `centers` throughout."""

    points_plan: PointsPlan
    centers: Matrix
    chances: Vector | None = None  # for profiles: by cluster, of a row to count towards the medians
    earlier: AnyClusterModel | None = None
    groups: tuple[str, list[str]] | None = None  # a column to compare with, and its levels' keys
    described: tuple[Feature, ...] = ()

    def __call__(self, shard: Shard, context: Context) -> Findings:
        prepared = shard.loaded(self.points_plan, context)[0]
        partition = shard.partition(self.points_plan, self.centers, context)
        found = Findings(prepared.issues)
        if partition is None:
            return found
        spread, labels, k = partition.spread(), partition.labels, len(self.centers)
        found.spread = replace(spread, squared=np.empty(0))
        shown = None if self.chances is None else shown_columns(prepared, self.described)
        first_row = shard.part.start
        found.typical = TypicalRows.of(
            prepared, labels, spread.squared, k, _ids(prepared), shown, first_row
        )
        if self.chances is not None and shown is not None:
            weights = sample_weights(prepared.table, self.points_plan.weight_column)
            rows = ClusteredRows(prepared, labels, self.centers, weights, shown)
            found.statistics = gather_statistics(rows, context)
            found.drawn = [_draw(rows, self.chances, first_row)]
        if self.earlier is not None:
            found.overlap = overlap_with(self.earlier, prepared, labels, k, context)
        if self.groups is not None:
            column, keys = self.groups
            position = prepared.table.position(column, "compare_to")
            codes = codes_among(
                keys, Cells(prepared.table, position, Notation(real_words=keys)).labels
            )
            found.groups = cross_table(labels, prepared.select(codes), (k, len(keys)))
        return found


def issues_of(points_plan: PointsPlan, shard: Shard, context: Context) -> DataIssues:
    return shard.loaded(points_plan, context)[0].issues


def _ids(prepared: Prepared) -> Any:
    if prepared.plan.id_column is None:
        return None
    cells = Cells(prepared.table, prepared.table.position(prepared.plan.id_column, "id_column"))
    return cells.series if cells.series.dtype.is_integer() else cells.text


def _draw(rows: ClusteredRows, chances: Vector, seed: int) -> tuple[Labels, Matrix, Vector]:
    labels = rows.labels
    drawn = np.flatnonzero(np.random.default_rng(seed).random(len(labels)) < chances[labels])
    places = rows.prepared.rows(drawn)
    weights = np.ones(len(places)) if rows.weights is None else rows.weights[places]
    return labels[drawn], np.array([column[places] for column in rows.numbers]), weights
