"""What all models of clusters share."""

from abc import abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Annotated, Any, ClassVar, Self

import numpy as np
import polars as pl

from app.engine.arrays import Cube, Data, Indices, Labels, Matrix, Vector
from app.engine.context import Context
from app.engine.kmeans.clustering import Centers, Clustering
from app.engine.kmeans.nearest import squared_distances
from app.errors import Unusable, quoted
from app.limits import check_result
from app.models.base import Model, OutputColumn, Prediction
from app.models.container import Arrays
from app.models.parts import COORDINATE, NO_OTHER_FIELDS, Facts, PartReader, Parts, require
from app.results import (
    Array,
    ByRow,
    NumberByRow,
    NumberRows,
    NumbersByRow,
    Result,
    about,
    as_object,
    written_as,
)
from app.tables.columns.dates import write_date
from app.tables.preparation.apply import Prepared
from app.tables.preparation.plan import Plan


@NO_OTHER_FIELDS
class _ClusterFacts(Facts):
    inertia: float | None


@dataclass(kw_only=True)
class ShownCenters(Result):
    center_columns: list[str]
    centers: Annotated[NumberRows, about("In the data's units; a category's value is its share")]
    center_dates: Annotated[
        dict[str, list[str | None]] | None,
        about(
            "For each column of dates, which `centers` has in days since 1970: each centre's date"
        ),
    ] = None
    segments: Annotated[
        Array | None, written_as(list[list[list[float]]]), about("Each segment's two ends")
    ] = None


@dataclass(kw_only=True)
class ClusterPrediction(Prediction):
    labels: Annotated[ByRow, written_as(list[int | None]), about("Always, except with `source`")]
    distances: NumberByRow | None = None
    center_distances: NumbersByRow | None = None
    memberships: NumbersByRow | None = None
    _numbers: Labels  # of the clusters, in the order of those two

    def output_values(self) -> Mapping[str, ByRow | None]:
        return {
            "cluster": self.labels,
            "distance": self.distances,
            "center_distances": self.center_distances,
            "memberships": self.memberships,
        }

    def main_result(self) -> ByRow:
        return self.labels.fill_null(-1) if isinstance(self.labels, pl.Series) else self.labels

    def flat_columns(self) -> dict[str, ByRow]:
        assert self.distances is not None
        columns = {"cluster": self.labels, "distance": self.distances}
        by_cluster = {"center_distance": self.center_distances, "membership": self.memberships}
        for name, rows in by_cluster.items():
            if rows is not None:
                for place, number in enumerate(self._numbers):
                    columns[f"{name}_{number}"] = _column(rows, place)
        return columns


def _column(rows: ByRow, place: int) -> ByRow:
    assert not isinstance(rows, list)
    return rows.arr.get(place) if isinstance(rows, pl.Series) else rows[:, place]


@dataclass(frozen=True, kw_only=True, eq=False)
class ClusterModel[Shape: Centers = Centers](Model):
    """Arrays by cluster stay in the engine's order, which settles ties. Callers see `numbers`."""

    extras: ClassVar[tuple[str, ...]] = ("distances", "center_distances")
    has_objective: ClassVar[bool] = True  # other than its inertia

    shape: Shape
    numbers: Labels
    weights: Vector  # of the rows in each cluster
    inertia: float | None  # None once it has been updated

    @classmethod
    def of(cls, plan: Plan, clustering: Clustering[Any], numbers: Labels) -> Self:
        return cls(
            plan=plan,
            n_rows=int(clustering.spread.sizes.sum()),
            k=len(numbers),
            shape=clustering.shape,
            numbers=numbers,
            weights=clustering.spread.weight,
            inertia=clustering.inertia,
        )

    @staticmethod
    def for_alignment(model: Model) -> AnyClusterModel:
        if not isinstance(model, ClusterModel):
            raise Unusable(
                "invalid_option",
                f"`align_to` needs a clustering, not a {quoted(model.kind)} model.",
            )
        return model

    @abstractmethod
    def _shape_arrays(self) -> Arrays:
        """Give the arrays of the shape, other than its centres."""

    @staticmethod
    @abstractmethod
    def _read_shape(centers: Matrix, reader: PartReader) -> Shape:
        """Read back what `_shape_arrays` gave."""

    def parts(self) -> Parts:
        arrays = {
            "centers": self.shape.centers,
            **self._shape_arrays(),
            "numbers": self.numbers,
            "weights": self.weights,
        }
        return Parts(_ClusterFacts(n_rows=self.n_rows, k=self.k, inertia=self.inertia), arrays)

    @classmethod
    def from_parts(cls, plan: Plan, reader: PartReader) -> Self:
        facts = reader.facts(_ClusterFacts)
        shape = cls._read_shape(reader.array("centers", "kd", limit=COORDINATE), reader)
        numbers, weights = reader.array("numbers", "k", np.int32), reader.array("weights", "k")
        require(facts["k"] == len(np.unique(numbers)) == len(numbers) and numbers.min() >= 0)
        require(plan.metric != "manhattan")
        return cls(plan=plan, shape=shape, numbers=numbers, weights=weights, **facts)

    @cached_property
    def shown_order(self) -> Indices:
        """The clusters' places, by the numbers that callers see."""
        return self.numbers.argsort()

    @property
    def segment_ends(self) -> Cube | None:
        """In the prepared space and the shown order, for a kind whose clusters are segments."""
        return None

    def shown_centers(self) -> ShownCenters:
        plan, centers = self.plan, self.shape.centers[self.shown_order]
        if plan.steps.changes_values or plan.locations:
            centers = plan.in_own_units(centers)
        dates = {
            f.name: [
                write_date(days, style) for days in centers[:, plan.center_columns.index(f.name)]
            ]
            for f in plan.features
            if (style := f.date_style)
        }
        shown = ShownCenters(
            center_columns=plan.center_columns, centers=centers, center_dates=dates or None
        )
        if (ends := self.segment_ends) is not None:
            shown.segments = plan.in_own_units(ends.reshape(-1, plan.width)).reshape(self.k, 2, -1)
        return shown

    def details(self) -> Mapping[str, Any]:
        numbers = self.numbers[self.shown_order]
        return {**super().details(), "cluster_numbers": numbers, **as_object(self.shown_centers())}

    @property
    def row_work(self) -> float:
        return self.shape.centers.size

    def predict(
        self, prepared: Prepared, include: Sequence[str], context: Context
    ) -> ClusterPrediction:
        places, squared = self.shape.locate(prepared.matrix, context)
        return self.describe_rows(
            prepared, self.numbers[places], squared, ["distances", *include], context
        )

    def describe_rows(
        self,
        prepared: Prepared,
        labels: Labels,
        squared: Vector,
        include: Sequence[str],
        context: Context,
    ) -> ClusterPrediction:
        """Give rows that already have their labels and squared distances what `include` asks for."""
        order = self.shown_order
        result = ClusterPrediction(
            labels=prepared.by_table_row(labels), _numbers=self.numbers[order]
        )
        if "distances" in include:
            result.distances = prepared.by_table_row(np.sqrt(squared))
        if "center_distances" in include:
            check_result(len(labels), self.k, "center_distances")
            to_all = squared_distances(prepared.matrix, self.shape.centers[order], context)
            result.center_distances = prepared.by_table_row(np.sqrt(to_all, out=to_all))
            del to_all
        if "memberships" in include:
            context.reserve(check_result(len(labels), self.k, "memberships"))
            shares = self._memberships(prepared.matrix, context)
            result.memberships = prepared.by_table_row(shares.take(order, axis=1))
        return result

    def _memberships(self, rows: Data, context: Context) -> Matrix:
        """A kind that has `memberships` among its extras overrides this."""
        raise NotImplementedError

    def output_columns(self, include: Sequence[str]) -> list[OutputColumn]:
        by_cluster = [name for name in ("center_distances", "memberships") if name in include]
        return [
            OutputColumn("cluster", pl.Int32, "counts"),
            OutputColumn("distance", pl.Float64, "mean"),
            *(OutputColumn(name, pl.Array(pl.Float64, self.k)) for name in by_cluster),
        ]


AnyClusterModel = ClusterModel[Any]
