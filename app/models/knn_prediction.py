"""What a KNN model says of some rows."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Annotated, NotRequired, TypedDict

import polars as pl

from app.engine.neighbors.voter import Method
from app.models.base import Legend, Prediction
from app.results import ByRow, Cell, about, written_as
from app.tables.formats.rows import as_text
from app.tables.target import Task


class Neighbor(TypedDict):
    row: int
    distance: float
    target: Cell
    weight: NotRequired[
        Annotated[float, about("Under `learned`: its part in correcting the trend")]
    ]
    id: NotRequired[Cell]


@dataclass(kw_only=True)
class TaskAndClasses(Legend):
    task: Task
    classes: list[Cell] | None


@dataclass(kw_only=True)
class KnnPrediction(Prediction):
    legend: TaskAndClasses
    method: Method
    k: int
    weights: str
    predictions: Annotated[ByRow, written_as(list[Cell])]
    probabilities: Annotated[
        ByRow | None,
        written_as(list[list[float] | None] | None),
        about("A row for each query, in the order of `classes`"),
    ]
    neighbors: Annotated[ByRow | None, written_as(list[list[Neighbor] | None])] = None
    _probability: ByRow | None = None  # of the predicted class
    _lists_probabilities: bool = False  # in CSV

    def output_values(self) -> Mapping[str, ByRow | None]:
        return {
            "prediction": self.predictions,
            "probability": self._probability,
            "probabilities": self.probabilities,
        }

    def main_result(self) -> ByRow:
        return self.predictions

    def flat_columns(self) -> dict[str, ByRow]:
        columns = {"prediction": self.predictions}
        if self._probability is not None:
            columns["probability"] = self._probability
        if self._lists_probabilities and (classes := self.legend.classes):
            shares = pl.Series(self.probabilities, dtype=pl.Array(pl.Float64, len(classes))).arr
            columns |= {f"probability_{as_text(c)}": shares.get(at) for at, c in enumerate(classes)}
        return columns
