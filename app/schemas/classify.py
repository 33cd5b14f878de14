"""POST /classify."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Annotated, Self

from pydantic import Field, model_validator

from app.engine.neighbors.tuning import WEIGHTINGS
from app.engine.neighbors.voter import Weighting
from app.models.knn_prediction import KnnPrediction
from app.results import Integers, about
from app.schemas.common import FitResponse, NeighborOptions
from app.schemas.drift import PredictedRows
from app.schemas.values import (
    Auto,
    Key,
    Many,
    NeighborCount,
    PerRow,
    one_of,
)

Weights = Annotated[Weighting, one_of(*WEIGHTINGS)]
Importance = Annotated[
    Mapping[str, float] | None,
    about(
        "Each column's share of what the learned distance and trend explain, the largest first. Null under `plain`"
    ),
]


class TargetOptions(NeighborOptions):
    target: PerRow | None = Field(
        None, description="A column, or a value for each row. Rows without one are not trained on"
    )
    task: Annotated[str, one_of("auto", "classification", "regression")] = Field(
        "auto", description="`auto` classifies text, booleans and whole numbers with few values"
    )
    class_weight: Annotated[str, one_of("balanced")] | None = Field(
        None, description="Gives every class the same weight in all"
    )
    reduce: bool = Field(False, description="Drops the columns that do not help")
    method: Annotated[str, one_of("auto", "plain", "learned")] = Field(
        "auto",
        description="`plain` is the textbook vote, and `learned` learns the distance and the local fit. "
        "`auto` is `plain` with `k` or `weights`, and otherwise the better on left-out rows",
    )

    @property
    def plain_options(self) -> list[str]:
        """The options given that only the plain vote can follow."""
        given = self.given("k", "weights", "column_weights")
        return [*given, "metric"] if self.metric == "manhattan" else given

    @model_validator(mode="after")
    def _learns_them_itself(self) -> Self:
        if self.method == "learned" and (idle := self.plain_options):
            raise ValueError(f"That value of `{idle[0]}` is for `method=plain` only.")
        return self


class ClassifyOptions(TargetOptions):
    k: NeighborCount | Auto = Field("auto", description="`auto` tunes it by leaving rows out")
    weights: Weights | Auto = Field(
        "auto", description="`auto` is tuned with k, and `uniform` when k is given"
    )
    queries_dataset: Key | None = Field(
        None, description="A stored data set, in place of `queries`"
    )
    model_id: Key | None = Field(None, description="A registered model, in place of `data`")
    include: Many[Annotated[str, one_of("neighbors", "probabilities")]] = Field(
        [], description="`probabilities` adds a column for each class to CSV"
    )

    @property
    def only_predicts(self) -> bool:
        return self.model_id is not None


@dataclass(kw_only=True)
class ClassifyResponse(FitResponse, PredictedRows):
    """`n_rows` counts the rows of `data`, or with `model_id` the queries; `ids` names the queries."""

    prediction: KnnPrediction
    importance: Importance
    query_rows: Annotated[
        Integers | None, about("Where the queries are the rows of `data` that have no target")
    ] = None
    dropped_columns: list[str] | None = None
