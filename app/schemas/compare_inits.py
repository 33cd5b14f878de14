"""POST /compare-inits."""

from dataclasses import dataclass
from typing import Annotated, Self, TypedDict

from pydantic import Field, model_validator

from app.engine.kmeans.starts import STARTS
from app.results import NumberRows, Numbers, about
from app.schemas.cluster import Init, K, StartOptions, Weighted
from app.schemas.common import (
    PreparationOptions,
    PreparedResponse,
    SweepOptions,
)
from app.schemas.values import Count, Many


class CompareOptions(SweepOptions, StartOptions, Weighted, PreparationOptions):
    k: K
    inits: Annotated[Many[Init], Field(min_length=1, max_length=len(STARTS))] = Field(
        list(STARTS), description="By default all"
    )
    runs: Annotated[Count, Field(le=1000)] = 10

    @model_validator(mode="after")
    def _nothing_idle(self) -> Self:
        self.check_starts(self.inits, self.k)
        return self


class StartResult(TypedDict):
    init: str
    inertia_best: float
    inertia_mean: float
    inertia_worst: float
    stability: Annotated[float | None, about("The mean adjusted Rand index between runs")]
    iterations: Annotated[float, about("The mean of a run")]
    seconds: Annotated[float, about("The mean of a run")]
    inertias: list[float]
    centers: Annotated[NumberRows, about("Of the best run")]
    mean_distances: Numbers


@dataclass(kw_only=True)
class CompareResponse(PreparedResponse):
    k: int
    results: list[StartResult]
    center_columns: list[str]
