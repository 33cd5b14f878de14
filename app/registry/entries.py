"""What the registry holds."""

from dataclasses import dataclass, field
from datetime import UTC, datetime
from typing import Any

import polars as pl
from numpy.typing import NDArray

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


@dataclass(frozen=True)
class Dataset:
    """An upload as it came, and as it was read."""

    body: Content
    media_type: str
    reading: Reading
    table: Table


@dataclass(frozen=True)
class Entry:
    id: str
    kind: str
    name: str | None
    created_at: float
    expires_at: float | None
    summary: dict[str, Any]  # what a listing shows

    def describe(self) -> dict[str, Any]:
        return {
            "kind": self.kind,
            "name": self.name,
            "created_at": timestamp(self.created_at),
            "expires_at": timestamp(self.expires_at),
            **self.summary,
        }


def timestamp(seconds: float | None) -> str | None:
    if seconds is None:
        return None
    return datetime.fromtimestamp(int(seconds), UTC).isoformat().replace("+00:00", "Z")
