"""What the registry holds."""

from dataclasses import dataclass, field
from datetime import UTC, datetime
from typing import Any

import polars as pl
from numpy.typing import NDArray

from app.engine.kernels.jit import Indices
from app.tables.formats import Content
from app.tables.plan import Plan
from app.tables.table import Reading, Table


@dataclass(frozen=True)
class Model:
    """Plain data, which never changes once it is registered."""

    kind: str
    plan: Plan
    facts: dict[str, Any]  # JSON
    arrays: dict[str, NDArray[Any]]
    ids: pl.Series | None = None  # of the training rows, where predictions can name them
    derived: dict[str, Any] = field(default_factory=dict, compare=False)  # indexes, built on demand

    @property
    def shown_order(self) -> Indices:
        """Of a clustering: its centres' places, by the numbers that callers see."""
        return self.arrays["numbers"].argsort()

    def __reduce__(self) -> tuple[type, tuple[Any, ...]]:
        return Model, (self.kind, self.plan, self.facts, self.arrays, self.ids)

    @property
    def nbytes(self) -> int:
        """In memory, with the index that it has or will have."""
        arrays = sum(array.nbytes for array in self.arrays.values())
        index = (
            self.arrays["locations"].size * 16 + 80 * len(self.arrays["location_of"])
            if "locations" in self.arrays
            else 0
        )
        plan = 400 * (len(self.plan.features) + len(self.plan.columns)) + 200 * self.plan.width
        return int(
            6000 + arrays + index + plan + (0 if self.ids is None else self.ids.estimated_size())
        )


@dataclass(frozen=True)
class Dataset:
    """An upload as it came, and as it was read."""

    body: Content
    media_type: str
    reading: Reading
    table: Table

    @property
    def nbytes(self) -> int:
        return 6000 + len(self.body) + self.table.nbytes


def timestamp(seconds: float | None) -> str | None:
    if seconds is None:
        return None
    return datetime.fromtimestamp(int(seconds), UTC).isoformat().replace("+00:00", "Z")
