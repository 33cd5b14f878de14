"""POST /choose-k and POST /compare-inits."""

from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

from app.engine.choose_k.criteria import CRITERIA
from app.engine.kmeans.starts import STARTS
from app.schemas.cluster import Init, K, StartOptions, Weighted
from app.schemas.common import (
    FitOptions,
    FitResponse,
    Preparation,
    PreparationOptions,
    Response,
    RowsResponse,
    SourceOptions,
)
from app.schemas.values import Amount, Auto, Count, Many, one_of

MOST_SWEPT = 500


class ChooseKOptions(Weighted, FitOptions, SourceOptions):
    k_min: K = 1
    k_max: K | Auto = Field("auto", description="`auto` widens until the best k is not at the edge")
    method: Annotated[str, one_of("auto", *CRITERIA)] = "auto"
    max_inertia: Amount | None = Field(
        None, description="For `method=merge`: merge as long as the error stays under this"
    )

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if isinstance(self.k_max, int) and not 0 <= self.k_max - self.k_min < MOST_SWEPT:
            raise ValueError(f"From `k_min` to `k_max` there should be 1 to {MOST_SWEPT} values.")
        if self.max_inertia is not None and self.method != "merge":
            raise ValueError("`max_inertia` applies to `method=merge` only.")
        return self


class CurvePoint(Response):
    k: int
    inertia: float
    mean_radius: float
    mean_diameter: float
    mean_distance: float
    silhouette: float | None
    calinski_harabasz: float | None
    davies_bouldin: float | None
    bic: float | None
    gap: float | None
    gap_error: float | None


class ChooseKResponse(FitResponse):
    k: int
    confidence: Literal["high", "medium", "low"]
    reason: str
    votes: dict[str, int | None]
    curve: list[CurvePoint]
    estimated: list[str] = Field(description="The figures of the curve that come from a sample")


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
