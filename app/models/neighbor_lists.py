"""What a neighbours model says of some rows."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Annotated

import numpy as np
import polars as pl

from app.models.base import Prediction
from app.results import ByRow, Cell, about, written_as


@dataclass(kw_only=True)
class NeighborLists(Prediction):
    neighbors: Annotated[
        ByRow,
        written_as(list[list[int] | None]),
        about("For each query: row positions, nearest first"),
    ]
    distances: Annotated[ByRow, written_as(list[list[float] | None])]
    neighbor_ids: Annotated[
        ByRow | None, written_as(list[list[Cell] | None]), about("Where the rows have ids")
    ] = None
    _k: int

    def output_values(self) -> Mapping[str, ByRow | None]:
        return {
            "neighbors": self.neighbors,
            "distances": self.distances,
            "neighbor_ids": self.neighbor_ids,
        }

    def main_result(self) -> ByRow:
        """Give k positions for each query, with -1 where it has fewer neighbours."""
        lists = as_lists(self.neighbors).cast(pl.List(pl.Int64)).list
        ranks = (lists.get(rank, null_on_oob=True).fill_null(-1) for rank in range(self._k))
        return np.column_stack([rank.to_numpy() for rank in ranks])

    def flat_columns(self) -> dict[str, ByRow]:
        """Give each rank a column for the neighbour, by id if there are any, and one for its distance."""
        names = self.neighbors if self.neighbor_ids is None else self.neighbor_ids
        lists = {"neighbor": as_lists(names), "distance": as_lists(self.distances)}
        return {
            f"{name}_{rank + 1}": values.list.get(rank, null_on_oob=True)
            for rank in range(self._k)
            for name, values in lists.items()
        }


def as_lists(values: ByRow) -> pl.Series:
    series = pl.Series(values)
    return series.arr.to_list() if isinstance(series.dtype, pl.Array) else series
