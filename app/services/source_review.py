"""One pass that describes a clustering of a `source`: sizes, spreads, profiles and cross-tables."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from app.engine.agreement import cross_table
from app.engine.context import Context
from app.engine.kernels.jit import Matrix, Vector
from app.engine.kmeans.partition import Partition
from app.registry.entries import Model
from app.services.cluster_numbers import against_earlier
from app.services.tallies import members_of, numeric_columns, tally
from app.sources.shards import Shard, View
from app.tables.apply import Prepared
from app.tables.cells import Cells
from app.tables.encode import codes_among
from app.tables.per_row import per_row

Findings = dict[str, Any]  # each of a kind that adds up


def add_findings(first: Findings, later: Findings) -> Findings:
    return first | {
        name: first[name] + new if name in first else new for name, new in later.items()
    }


@dataclass(frozen=True)
class Review:
    """Clusters are in the order of `centers` throughout."""

    view: View
    centers: Matrix
    chances: Vector | None = None  # for profiles: by cluster, of a row to count towards the medians
    earlier: Model | None = None
    groups: tuple[str, list[str]] | None = None  # a column to compare with, and its levels' keys

    def __call__(self, shard: Shard, context: Context) -> Findings:
        prepared = shard.loaded(self.view, context)[0]
        partition = shard.partition(self.view, self.centers, context)
        found: Findings = {"flaws": prepared.flaws}
        if partition is None:
            return found
        spread, labels, k = partition.spread(), partition.labels, len(self.centers)
        found["spread"] = replace(spread, squared=np.empty(0))
        if self.chances is not None:
            found |= self._profiles(prepared, partition, spread.squared, shard.part.start, context)
        if self.earlier is not None:
            found["earlier"] = against_earlier(self.earlier, prepared, labels, k, context)
        if self.groups is not None:
            column, keys = self.groups
            codes = codes_among(keys, per_row(prepared.table, column, "compare_to"))
            found["groups"] = cross_table(labels, prepared.select(codes), (k, len(keys)))
        return found

    def _profiles(
        self,
        prepared: Prepared,
        partition: Partition,
        squared: Vector,
        first_row: int,
        context: Context,
    ) -> Findings:
        assert self.chances is not None
        labels, id_column, ids = partition.labels, self.view.plan.id_column, None
        if id_column is not None:
            cells = Cells(prepared.table, prepared.table.position(id_column, "id_column"))
            ids = cells.series if cells.series.dtype.is_integer() else cells.text
        members = members_of(labels, len(self.centers))
        drawn = np.flatnonzero(
            np.random.default_rng(first_row).random(len(labels)) < self.chances[labels]
        )
        rows = prepared.rows(drawn)
        values = np.array([column[rows] for column in numeric_columns(prepared.source)])
        return {
            "tallies": tally(prepared, labels, members, squared, ids, context, first_row),
            "drawn": [(labels[drawn], values)],
        }
