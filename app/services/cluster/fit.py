"""What a fit in memory and a fit on a source both arrive at, and the steps that they share."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from app.engine.agreement import SparseCounts
from app.engine.arrays import Labels
from app.engine.choose_k.open_fit import Outcome
from app.engine.choose_k.silhouette import PairSample, row_silhouettes
from app.engine.choose_k.verdict import Verdict
from app.engine.context import Context
from app.engine.kmeans.clustering import Clustering
from app.engine.points import Points
from app.errors import WarningNote
from app.models.clusters import AnyClusterModel, ClusterPrediction
from app.models.kinds import CLUSTER_KINDS
from app.results import RowIds
from app.schemas.cluster_response import CanopyCover, Profile, Silhouette, SourceFit
from app.services.answer import ResultTable
from app.services.cluster.comparing import KnownGroups, aligned_numbers
from app.services.cluster.typical import TypicalRows
from app.services.projection import Projection, project
from app.tables.preparation.apply import Prepared
from app.tables.preparation.plan import Plan

_SILHOUETTE_ROWS = 4000  # all their distances take 128 MB


@dataclass(kw_only=True)
class ClusterFit:
    """All that is by cluster is in the engine's order."""

    verdict: Verdict | None
    clustering: Clustering
    model: AnyClusterModel
    n_rows: int
    warnings: list[WarningNote]
    ids: RowIds | None = None
    typical: TypicalRows | None = None
    profiles: list[Profile] | None = None
    known: KnownGroups | None = None
    silhouette: Silhouette | None = None
    canopies: CanopyCover | None = None
    on_source: SourceFit | None = None
    by_row: ClusterPrediction | None = None
    table: ResultTable | None = None
    projection: Projection | None = None

    @classmethod
    def numbered(
        cls,
        plan: Plan,
        outcome: Outcome,
        keeps_order: bool,
        earlier: AnyClusterModel | None,
        overlap: SparseCounts | None,
        n_rows: int,
        warnings: list[WarningNote],
    ) -> Self:
        """Number the clusters and make their model. `overlap` is with those of `earlier`."""
        clustering = outcome.clustering
        if earlier is not None and overlap is not None:
            numbers, about_numbers = aligned_numbers(earlier, overlap)
            warnings = warnings + about_numbers
        elif keeps_order:
            numbers = np.arange(len(clustering.centers), dtype=np.int32)
        else:
            numbers = clustering.by_size()
        model = CLUSTER_KINDS[outcome.algorithm].of(plan, clustering, numbers)
        return cls(
            verdict=outcome.verdict,
            clustering=clustering,
            model=model,
            n_rows=n_rows,
            warnings=warnings,
        )


def silhouette_of(
    points: Points, labels: Labels, k: int, seed: int, context: Context
) -> Silhouette:
    rng = np.random.default_rng(seed)
    pairs = PairSample(points.data, points.weights, labels, _SILHOUETTE_ROWS, rng, context)
    return Silhouette(silhouette=pairs.judge(labels, k)[0], silhouette_rows=len(pairs.rows))


def silhouettes_of(
    prepared: Prepared, points: Points, labels: Labels, k: int, seed: int, context: Context
) -> Silhouette:
    scores, n_judges = row_silhouettes(points, labels, k, np.random.default_rng(seed), context)
    mean = float(np.average(scores, weights=points.weights))
    return Silhouette(
        silhouette=mean, silhouette_rows=n_judges, silhouettes=prepared.by_table_row(scores)
    )


def project_clusters(prepared: Prepared, labels: Labels, model: AnyClusterModel) -> Projection:
    centers = model.shape.centers[model.shown_order]
    return project(prepared, labels=labels, centers=centers, ends=model.segment_ends)
