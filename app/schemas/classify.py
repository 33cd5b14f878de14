"""POST /classify."""

from typing import Annotated, Literal

from pydantic import Field

from app.engine.neighbors.tuning import WEIGHTINGS
from app.schemas.common import Cell, FitResponse, NeighborOptions, Response
from app.schemas.values import (
    Auto,
    Key,
    Many,
    NeighborCount,
    PerRow,
    one_of,
)

Weighting = Annotated[str, one_of(*WEIGHTINGS)]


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


class ClassifyOptions(TargetOptions):
    k: NeighborCount | Auto = Field("auto", description="`auto` tunes it by leaving rows out")
    weights: Weighting | Auto = Field(
        "auto", description="`auto` is tuned with k, and `uniform` when k is given"
    )
    queries_dataset: Key | None = Field(
        None, description="A stored data set, in place of `queries`"
    )
    model_id: Key | None = Field(None, description="A registered model, in place of `data`")
    include: Many[Annotated[str, one_of("neighbors")]] = []


class Neighbor(Response):
    row: int
    id: Cell = None
    distance: float
    target: Cell


class Predictions(Response):
    task: Literal["classification", "regression"] | None = None
    k: int | None = None
    weights: str | None = None
    predictions: list[Cell] | None = None
    classes: list[Cell] | None = None
    probabilities: list[list[float] | None] | None = Field(
        None, description="A row for each query, in the order of `classes`"
    )
    neighbors: list[list[Neighbor] | None] | None = None


class ClassifyResponse(Predictions, FitResponse):
    """`n_rows` counts the rows of `data`, or with `model_id` the queries; `ids` names the queries."""

    query_rows: list[int] | None = Field(
        None, description="Where the queries are the rows of `data` that have no target"
    )
    dropped_columns: list[str] | None = None
