"""POST /choose-k."""

from dataclasses import dataclass
from typing import Annotated, Self, TypedDict

from pydantic import Field, model_validator

from app.engine.choose_k.criteria import CRITERIA
from app.engine.choose_k.open_fit import WITHOUT_START
from app.results import about
from app.schemas.cluster import K, Weighted
from app.schemas.cluster_response import Grounds
from app.schemas.common import (
    FitOptions,
    FitResponse,
    SourceOptions,
    SweepOptions,
)
from app.schemas.values import Amount, Auto, one_of

MOST_SWEPT = 500


class ChooseKOptions(SweepOptions, Weighted, FitOptions, SourceOptions):
    k_min: K = 1
    k_max: K | Auto = Field("auto", description="`auto` widens until the best k is not at the edge")
    method: Annotated[str, one_of("auto", *CRITERIA)] = "auto"
    algorithm: Annotated[str, one_of("kmeans", "gaussian", *WITHOUT_START)] | None = Field(
        None,
        description="Of the model. By default `auto`, but `kmeans` with another `method` or a `source`",
    )
    max_inertia: Amount | None = Field(
        None, description="For `method=merge`: merge as long as the error stays under this"
    )

    @property
    def needs_fit(self) -> bool:
        return self.keep or self.wants_report

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if isinstance(self.k_max, int) and not 0 <= self.k_max - self.k_min < MOST_SWEPT:
            raise ValueError(f"From `k_min` to `k_max` there should be 1 to {MOST_SWEPT} values.")
        if self.max_inertia is not None and self.method != "merge":
            raise ValueError("`max_inertia` applies to `method=merge` only.")
        if self.algorithm not in (None, "kmeans") and self.method != "auto":
            raise ValueError(
                f"`method={self.method}` judges k-means, not `algorithm={self.algorithm}`."
            )
        return self


class CurvePoint(TypedDict):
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


@dataclass(kw_only=True)
class ChooseKResponse(FitResponse):
    k: int
    algorithm: str
    grounds: Grounds
    votes: dict[str, int | None]
    curve: list[CurvePoint]
    estimated: Annotated[list[str], about("The figures of the curve that come from a sample")]
