"""POST /outliers."""

from typing import Annotated, Self

from pydantic import Field, model_validator

from app.engine.outliers.detectors import DETECTORS
from app.schemas.common import Cell, FitResponse, NeighborOptions, Response
from app.schemas.values import Auto, NeighborCount, NotBoolean, Share, one_of


class OutliersOptions(NeighborOptions):
    k: NeighborCount | Auto = Field(
        "auto", description="`auto` takes each row's largest LOF over a range of k"
    )
    method: Annotated[str, one_of(*DETECTORS)] = Field(
        "lof", description="`knn` is the distance to the k-th neighbour"
    )
    threshold: Annotated[float, Field(allow_inf_nan=False), NotBoolean] | None = Field(
        None, description="Flags the scores from this up"
    )
    contamination: Share | None = Field(
        None, description="Flags this share of the rows, rounded up, and any tied with the last"
    )

    @model_validator(mode="after")
    def _one_cut(self) -> Self:
        if self.threshold is not None and self.contamination is not None:
            raise ValueError("Give `threshold` or `contamination`, not both.")
        return self


class Cause(Response):
    column: str
    value: Cell
    typical: Cell = Field(description="The neighbours' median, or their commonest category")
    share: float = Field(description="Of the row's distance from that typical neighbour")


class Explanation(Response):
    row: int
    id: Cell = None
    score: float
    columns: list[Cause]


class OutliersResponse(FitResponse):
    method: str
    k: int = Field(description="The largest of `ks`")
    ks: list[int] = Field(description="Every k that was used")
    threshold: float
    scores: list[float | None] = Field(description="Higher is stranger")
    outliers: list[int] = Field(description="Row positions, strangest first")
    explanations: list[Explanation] = Field(description="For the strangest of the outliers")
