"""POST /outliers."""

from dataclasses import dataclass
from typing import Annotated, Self

from pydantic import Field, model_validator

from app.engine.outliers.detectors import DETECTORS
from app.models.combined_outliers import COMBINED
from app.models.outliers import OutlierPrediction
from app.results import Integers, about
from app.schemas.common import FitResponse, NeighborOptions
from app.schemas.values import Auto, NeighborCount, NotBoolean, Share, one_of


class OutliersOptions(NeighborOptions):
    k: NeighborCount | Auto = Field(
        "auto", description="`auto` takes each row's largest LOF over a range of k"
    )
    method: Annotated[str, one_of("auto", COMBINED, *DETECTORS)] = Field(
        "auto",
        description="`auto` is `lof` with `k`, `threshold`, `column_weights` or `metric=manhattan`, and otherwise `combined`. `knn` is the distance to the k-th neighbour",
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
        if self.method == COMBINED and (idle := self._textbook_options):
            raise ValueError(f"That value of `{idle[0]}` is not for `method={COMBINED}`.")
        return self

    @property
    def _textbook_options(self) -> list[str]:
        given = self.given("k", "column_weights")
        return [*given, "metric"] if self.metric == "manhattan" else given

    @property
    def detector(self) -> str:
        if self.method != "auto":
            return self.method
        return "lof" if self._textbook_options or self.threshold is not None else COMBINED


@dataclass(kw_only=True)
class OutliersResponse(FitResponse):
    method: str
    k: Annotated[int, about("The largest of `ks`")]
    ks: Annotated[Integers, about("Every k that was used")]
    by_row: OutlierPrediction
