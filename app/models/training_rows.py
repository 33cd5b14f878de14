"""The rows that a neighbour model holds. Their index is not stored, but built again from them."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Annotated, Self

import numpy as np
import polars as pl
from pydantic import Field

from app.engine.arrays import Data, Indices, Labels
from app.engine.context import Context, current_context
from app.engine.learned.choice import Predictor
from app.engine.neighbors.index import NeighborIndex
from app.engine.points import taken_rows
from app.errors import Unusable
from app.lazy import Lazy
from app.models.base import NewRows
from app.models.container import Arrays
from app.models.parts import COORDINATE, PartReader, require
from app.tables.preparation.plan import Plan
from app.tables.row_ids import row_ids
from app.tables.table import EXACT_INTEGERS

# What an index adds: a copy of each value and two in low precision, and each row's counts and votes.
_INDEX_VALUE_BYTES, _INDEX_ROW_BYTES = 16, 80
_CAUTION = 4  # an odd query can cost several times the index's own guess

RowCount = Annotated[int, Field(ge=1, lt=2**62)]


@dataclass(frozen=True, eq=False)
class TrainingRows:
    locations: Data  # the distinct rows
    location_of: Labels  # by row
    metric: str
    _index: Lazy[NeighborIndex] = field(default_factory=Lazy)

    @classmethod
    def of(cls, index: NeighborIndex, metric: str) -> Self:
        return cls(index.locations, index.location_of, metric, Lazy(index))

    @classmethod
    def unindexed(cls, matrix: Data, metric: str) -> Self:
        """Keep each row as a location of its own, in a copy, since they may be part of a request's body."""
        locations = current_context().empty(matrix.shape, matrix.dtype)
        locations[:] = matrix
        return cls(locations, np.arange(len(matrix), dtype=np.int32), metric)

    @classmethod
    def read(cls, reader: PartReader, metric: str) -> Self:
        """Read them, which makes `m` the number of locations and `n` that of rows."""
        locations = reader.array("locations", "md", np.float64, np.float32, limit=COORDINATE)
        location_of = reader.array("location_of", "n", np.int32)
        require(location_of.min() >= 0 and location_of.max() < len(locations))
        require(np.bincount(location_of, minlength=len(locations)).all())
        return cls(locations, location_of, metric)

    def arrays(self) -> Arrays:
        return {"locations": self.locations, "location_of": self.location_of}

    def extended(self, matrices: Sequence[Data]) -> TrainingRows:
        """Add rows, each as a location of its own. The index finds any copies among them."""
        locations = np.concatenate([self.locations, *matrices])
        added = np.arange(len(self.locations), len(locations), dtype=np.int32)
        return TrainingRows(locations, np.concatenate([self.location_of, added]), self.metric)

    def only(self, rows: Indices) -> TrainingRows:
        """Keep these rows, in this order, and nothing of the others."""
        used, location_of = np.unique(self.location_of[rows], return_inverse=True)
        locations = taken_rows(self.locations, used.astype(np.int64), current_context())
        return TrainingRows(locations, location_of.astype(np.int32), self.metric)

    def matrix(self) -> Data:
        shape = len(self.location_of), self.locations.shape[1]
        matrix = current_context().empty(shape, self.locations.dtype)
        return self.locations.take(self.location_of, 0, matrix, "clip")  # `raise` would copy twice

    def index(self, context: Context) -> NeighborIndex:
        """Give the index. One that was built again may have the locations in another order."""
        return self._index.get(lambda: NeighborIndex(self.matrix(), self.metric, context))

    @property
    def index_bytes(self) -> int:
        return index_bytes(self.locations, len(self.location_of))

    @property
    def query_work(self) -> float:
        return query_work(self._index.value)


def index_bytes(locations: Data, n_rows: int) -> int:
    return _INDEX_VALUE_BYTES * locations.size + _INDEX_ROW_BYTES * n_rows


def query_work(index: NeighborIndex | Predictor | None) -> float:
    """Bound the cost of one query, which is unknown while the index is still to be built."""
    return math.inf if index is None else _CAUTION * index.query_work


def joined_ids(parts: list[pl.Series | None]) -> pl.Series | None:
    frames = [pl.DataFrame({"id": ids}) for ids in parts if ids is not None]
    return pl.concat(frames, how="vertical_relaxed", rechunk=True).to_series() if frames else None


def new_ids(own: pl.Series | None, rows: NewRows, plan: Plan) -> pl.Series | None:
    """Give an id, or null, for each row of an update's table, if the model's `own` rows have any."""
    table = rows.prepared.table
    if own is None:
        if rows.id_column is not None:
            raise Unusable(
                "invalid_option", "`id_column` has no effect on a model whose rows have no ids."
            )
        return None
    named = row_ids(table, plan, rows.id_column)
    ids = pl.Series([None] * table.n_rows if named is None else named, strict=False)
    if own.dtype.is_integer() and not ids.dtype.is_integer():  # "3" and 3.0 are the id 3.
        text = ids.cast(pl.String).str.strip_suffix(".0")
        whole = text.cast(pl.Int64, strict=False)
        if whole.cast(pl.String).equals(text) and (whole.abs() < EXACT_INTEGERS).all():
            return whole
    return ids
