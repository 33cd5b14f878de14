"""POST /classify and POST /cross-validate."""

from typing import Annotated, Literal

from pydantic import Field

from app.engine.neighbors.tuning import WEIGHTINGS
from app.engine.validation.scores import SCORINGS
from app.schemas.common import Cell, FitResponse, NeighborOptions, Response
from app.schemas.values import (
    Auto,
    Column,
    Count,
    Key,
    Many,
    Neighbours,
    NotBoolean,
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
    k: Neighbours | Auto = Field("auto", description="`auto` tunes it by leaving rows out")
    weights: Weighting | Auto = Field(
        "auto", description="`auto` is tuned with k, and `uniform` when k is given"
    )
    queries_dataset: Key | None = Field(
        None, description="A stored data set, in place of `queries`"
    )
    model_id: Key | None = Field(None, description="A registered model, in place of `data`")
    include: Many[Literal["neighbors"]] = []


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
    """`n_rows` counts the rows of `data`; `ids` names the queries."""

    query_rows: list[int] | None = Field(
        None, description="Where the queries are the rows of `data` that have no target"
    )
    dropped_columns: list[str] | None = None


class CrossValidateOptions(TargetOptions):
    model: Annotated[str, one_of("knn", "kmeans")] = "knn"
    k: Annotated[Many[Neighbours], Field(min_length=1, max_length=200)] | Auto = Field(
        "auto", description="A value or a list"
    )
    weights: Annotated[Many[Weighting], Field(min_length=1, max_length=2)] | Auto = "auto"
    folds: Annotated[Count, Field(ge=2)] | Annotated[str, one_of("loo")] = Field(
        10, description="`loo` leaves one row out"
    )
    repeats: Annotated[Count, Field(le=100)] = 1
    fold_column: Column | None = Field(None, description="Your own folds")
    group_column: Column | None = Field(None, description="Rows of one group stay in one fold")
    time_column: Column | None = Field(None, description="Each fold trains on its past only")
    test_size: Annotated[float, Field(ge=0, le=1e9), NotBoolean] = Field(
        0,
        description="A share, or from 1 up a number, of rows set aside and scored once with the winner",
    )
    scoring: Annotated[str, one_of(*SCORINGS)] | None = Field(
        None, description="By default `accuracy` or `r2`"
    )


class Trial(Response):
    k: int
    weights: str | None = None
    scores: list[float | None] = Field(
        description="By fold; for k-means the held-out error per row"
    )
    mean: float | None
    std: float | None
    prediction_strength: float | None = None


class Confusion(Response):
    classes: list[Cell]
    counts: list[list[int]] = Field(
        description="A row for each true class, a column for each predicted"
    )


class FinalTest(Response):
    n_rows: int
    score: float | None


class CrossValidateResponse(FitResponse):
    model: str
    task: str
    scoring: str
    n_folds: int
    results: list[Trial]
    best: Trial
    baseline: float | None = Field(
        description="The score of the majority class, the mean, or one cluster"
    )
    confusion: Confusion | None
    test: FinalTest | None
    dropped_columns: list[str] | None = None
