"""The k-means model: a row belongs to its nearest centre."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from app.engine.arrays import Matrix
from app.engine.context import Context
from app.engine.kernels.kmeans.center_layout import WEIGHT
from app.engine.kernels.kmeans.totals import means
from app.engine.kmeans.clustering import Centers
from app.engine.kmeans.partition import Partition
from app.engine.points import Points
from app.models.base import NewRows
from app.models.clusters import ClusterModel
from app.models.container import Arrays
from app.models.kmeans_sql import nearest_center_query
from app.models.parts import COORDINATE, Facts, PartReader, Parts, require
from app.tables.per_row import sample_weights


@dataclass(frozen=True, kw_only=True, eq=False)
class KMeansModel(ClusterModel[Centers]):
    kind = "kmeans"
    update_options = ("sample_weight",)
    has_objective = False

    def _shape_arrays(self) -> Arrays:
        return {}

    @staticmethod
    def _read_shape(centers: Matrix, reader: PartReader) -> Centers:
        return Centers(centers)

    def as_sql(self, table: str, columns: Sequence[str] | None) -> str:
        return nearest_center_query(self.plan, self.shape.centers, self.numbers, table, columns)

    def increment(self, rows: NewRows, context: Context) -> Parts:
        """Move each centre to the mean of what it held and the new rows that are nearest to it."""
        prepared, centers = rows.prepared, self.shape.centers
        weights = prepared.select(sample_weights(prepared.table, rows.sample_weight))
        points = Points.of(prepared.matrix, context, weights, self.plan.metric == "cosine")
        partition = Partition(points, centers, context)
        totals, places = partition.totals, np.unique(partition.labels)
        totals[:, WEIGHT] += self.weights
        arrays = {
            "places": places,
            "centers": means(centers, totals, points.spherical, False)[places],
            "weights": totals[places, WEIGHT],
        }
        return Parts(Facts(n_rows=points.n, k=self.k), arrays)

    def extended(self, increments: Sequence[PartReader]) -> Self:
        centers, weights, n_rows = self.shape.centers.copy(), self.weights.copy(), self.n_rows
        for reader in increments:
            places = reader.array("places", "c", np.int32)
            require(places.min() >= 0 and places.max() < self.k)
            centers[places] = reader.array("centers", "cd", limit=COORDINATE)
            weights[places] = reader.array("weights", "c")
            n_rows += reader.facts(Facts)["n_rows"]
        return replace(self, n_rows=n_rows, shape=Centers(centers), weights=weights, inertia=None)
