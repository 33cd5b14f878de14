"""POST /cross-validate."""

from dataclasses import dataclass
from typing import Annotated, Any, NotRequired, Self, TypedDict

from pydantic import Field, model_validator

from app.engine.neighbors.voter import Method
from app.engine.validation.scores import SCORINGS
from app.results import Cell, Result, about, written_as
from app.schemas.classify import Importance, TargetOptions, Weights
from app.schemas.cluster import CATEGORY_WEIGHT
from app.schemas.common import FitResponse, SweepOptions
from app.schemas.values import (
    Auto,
    Column,
    Count,
    Many,
    NeighborCount,
    NotBoolean,
    one_of,
)

SPLITTERS = ("fold_column", "group_column", "time_column")


class CrossValidateOptions(SweepOptions, TargetOptions):
    model: Annotated[str, one_of("knn", "kmeans")] = "knn"
    k: Annotated[Many[NeighborCount], Field(min_length=1, max_length=200)] | Auto = Field(
        "auto", description="A value or a list"
    )
    weights: Annotated[Many[Weights], Field(min_length=1, max_length=2)] | Auto = "auto"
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
        None, description="By default `accuracy`, `balanced_accuracy` with `class_weight`, or `r2`"
    )

    @property
    def splitter(self) -> str:
        """The option that names a column to part the rows by, if any."""
        return next(iter(self.given(*SPLITTERS)), "")

    @model_validator(mode="before")
    @classmethod
    def _weigh_as_a_clustering_does(cls, given: Any) -> Any:
        is_kmeans = isinstance(given, dict) and str(given.get("model")).lower() == "kmeans"
        return {"categorical_weight": CATEGORY_WEIGHT} | given if is_kmeans else given

    @model_validator(mode="after")
    def _nothing_idle(self) -> Self:
        if len(splitters := self.given(*SPLITTERS)) > 1:
            raise ValueError(f"Give `{splitters[0]}` or `{splitters[1]}`, not both.")
        if self.repeats > 1 and (
            self.folds == "loo" or self.splitter in ("fold_column", "time_column")
        ):
            raise ValueError("`repeats` needs shuffled folds; these would be the same every time.")
        if self.splitter == "fold_column" and self.given("folds"):
            raise ValueError("`folds` has no effect with `fold_column`.")
        if self.scoring == "log_loss" and self.class_weight:
            raise ValueError(
                "`class_weight` tilts the probabilities that `log_loss` judges. Leave one out."
            )
        for_knn = self.given(
            "target", "task", "class_weight", "reduce", "weights", "scoring", "method"
        )
        for_knn += [
            name for name in ("metric", "folds") if getattr(self, name) in ("manhattan", "loo")
        ]
        if for_knn and self.model == "kmeans":
            raise ValueError(f"That value of `{for_knn[0]}` is for `model=knn` only.")
        return self


Score = Annotated[float, written_as(float | None)]  # NaN, and so null, where it is undefined


class Trial(TypedDict):
    k: int
    weights: NotRequired[str]
    mean: Score
    std: float | None
    scores: Annotated[list[Score], about("By fold; for k-means the held-out error per row")]
    prediction_strength: NotRequired[float]
    method: NotRequired[Method]


class Confusion(TypedDict):
    classes: list[Cell]
    counts: Annotated[
        list[list[int]], about("A row for each true class, a column for each predicted")
    ]
    precision: Annotated[
        list[Score], about("By class: the share of its predictions that are right")
    ]
    recall: Annotated[list[Score], about("By class: the share of its rows that were found")]


class Estimate(TypedDict):
    mean: Score
    low: Annotated[Score, about("Of a 95% interval; null where the rows are too few to bound it")]
    high: Score


class FinalTest(TypedDict):
    n_rows: int
    score: Score


@dataclass(kw_only=True)
class Validation(Result):
    task: str
    scoring: str
    best: Trial
    baseline: Annotated[Score, about("The score of the majority class, the mean, or one cluster")]
    estimate: Annotated[
        Estimate | None,
        about(
            "The score to expect on new rows, free of the luck of picking the best. Null for k-means"
        ),
    ]
    beats_baseline: Annotated[
        bool | None, about("Whether `estimate` is clearly better than guessing")
    ]
    test: FinalTest | None
    confusion: Confusion | None
    results: list[Trial]


@dataclass(kw_only=True)
class CrossValidateResponse(FitResponse):
    model: str
    method: Annotated[Method | None, about("Of the winner. Null for k-means")]
    importance: Importance
    n_folds: int
    validation: Validation
    dropped_columns: list[str] | None = None
