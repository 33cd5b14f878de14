"""What a prediction says of how its rows differ from those of the fit."""

from dataclasses import dataclass
from typing import Annotated, Literal, TypedDict

from app.results import Cell, about
from app.schemas.common import WithWarnings


class ColumnShift(TypedDict):
    """The share of rows whose `column` is on that `side` of the `value`, in the fit and now."""

    column: str
    side: Literal["above", "at most", "below", "equal to", "new"]
    value: Annotated[Cell, about("Null for new categories, a location, and under cosine")]
    before: float
    now: float


@dataclass(kw_only=True)
class PredictedRows(WithWarnings):
    drift: Annotated[
        list[ColumnShift] | None,
        about(
            "The columns that have moved since the fit, the most first. Only for 30 rows or more"
        ),
    ] = None
