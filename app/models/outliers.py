"""What every outlier model shares: a threshold on its scores, and a reason for each flagged row."""

from abc import abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Annotated, Any

import numpy as np
import polars as pl

from app.engine.arrays import Indices, Labels, Vector
from app.engine.context import Context
from app.engine.outliers.cut import flagged
from app.models.base import Legend, Model, OutputColumn, Prediction
from app.models.reasons import Explanation, Surroundings, explain
from app.results import ByRow, Integers, NumberByRow, RowIds, about
from app.tables.preparation.apply import Prepared


@dataclass(kw_only=True)
class Cut(Legend):
    threshold: float


@dataclass(kw_only=True)
class OutlierPrediction(Prediction):
    cut: Cut
    outliers: Annotated[Integers, about("Row positions, strangest first")]
    explanations: Annotated[list[Explanation], about("One for each of `outliers`")]
    scores: Annotated[NumberByRow, about("Higher is stranger")]
    _flags: ByRow

    def name_rows(self, ids: RowIds) -> None:
        names: list[Any] = (
            [ids[row] for row in self.outliers.tolist()]
            if isinstance(ids, list)
            else ids.gather(self.outliers).to_list()
        )
        for explanation, name in zip(self.explanations, names, strict=True):
            explanation["id"] = name

    def output_values(self) -> Mapping[str, ByRow]:
        return self.flat_columns()

    def main_result(self) -> ByRow:
        return self.scores

    def flat_columns(self) -> dict[str, ByRow]:
        places = pl.Series(dtype=pl.Int64).extend_constant(None, len(self.scores))
        places = places.scatter(self.outliers, np.arange(len(self.outliers)))
        reasons = pl.Series([each["reason"] for each in self.explanations], dtype=pl.String)
        return {"score": self.scores, "outlier": self._flags, "reason": reasons.gather(places)}


@dataclass(frozen=True, kw_only=True, eq=False)
class OutlierModel(Model):
    kind = "outliers"

    method: str
    threshold: float

    @property
    @abstractmethod
    def ks(self) -> Indices:
        """Every k that it uses, in rising order."""

    @abstractmethod
    def score(self, prepared: Prepared, context: Context) -> tuple[Vector, Labels | None]:
        """Score the rows. Where it can, give each one's column that is at fault, or -1."""

    @abstractmethod
    def surroundings(self, context: Context) -> Surroundings: ...

    def predict(
        self, prepared: Prepared, include: Sequence[str], context: Context
    ) -> OutlierPrediction:
        return self.describe_rows(prepared, *self.score(prepared, context), context)

    def describe_rows(
        self, prepared: Prepared, scores: Vector, culprits: Labels | None, context: Context
    ) -> OutlierPrediction:
        strangest, flags = flagged(scores, self.threshold), np.zeros(len(scores), np.bool_)
        flags[strangest], explanations = True, []
        if len(strangest):
            known = (
                np.full(len(strangest), -1, np.int32) if culprits is None else culprits[strangest]
            )
            explanations = explain(
                prepared, strangest, scores, known, self.surroundings(context), context
            )
        return OutlierPrediction(
            cut=self.legend(),
            outliers=prepared.rows(strangest),
            explanations=explanations,
            scores=prepared.by_table_row(scores),
            _flags=prepared.by_table_row(flags),
        )

    def legend(self) -> Cut:
        return Cut(threshold=self.threshold)

    def output_columns(self, include: Sequence[str]) -> list[OutputColumn]:
        return [
            OutputColumn("score", pl.Float64, "mean"),
            OutputColumn("outlier", pl.Boolean, "counts"),
            OutputColumn("reason", pl.String),
        ]
