"""POST /compare-inits."""

from typing import Annotated, Self

from pydantic import Field, model_validator

from app.engine.kmeans.starts import STARTS
from app.schemas.cluster import Init, K, StartOptions, Weighted
from app.schemas.common import (
    Preparation,
    PreparationOptions,
    Response,
    RowsResponse,
)
from app.schemas.values import Count, Many


class CompareOptions(StartOptions, Weighted, PreparationOptions):
    k: K
    inits: Annotated[Many[Init], Field(min_length=1, max_length=len(STARTS))] = Field(
        list(STARTS), description="By default all"
    )
    runs: Annotated[Count, Field(le=1000)] = 10

    @model_validator(mode="after")
    def _nothing_idle(self) -> Self:
        self.check_starts(self.inits, self.k)
        return self


class StartResult(Response):
    init: str
    inertia_best: float
    inertia_mean: float
    inertia_worst: float
    stability: float | None = Field(description="The mean adjusted Rand index between runs")
    iterations: float = Field(description="The mean of a run")
    seconds: float = Field(description="The mean of a run")
    inertias: list[float]
    centers: list[list[float]] = Field(description="Of the best run")
    mean_distances: list[float]


class CompareResponse(RowsResponse):
    k: int
    center_columns: list[str]
    results: list[StartResult]
    preparation: Preparation
