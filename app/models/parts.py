"""What a model's file holds, and the checks on it that all kinds share."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cache
from typing import Annotated, Any, TypedDict

import numpy as np
import polars as pl
from numpy.typing import DTypeLike
from pydantic import ConfigDict, Field, TypeAdapter, ValidationError, with_config

from app.models.container import Arrays, damaged
from app.results import Array

COORDINATE = 1e141  # a little over the largest value that data may hold
_FINITE = 1e300

NO_OTHER_FIELDS = with_config(ConfigDict(extra="forbid"))


class Facts(TypedDict):
    """The facts of every kind begin with these."""

    n_rows: Annotated[int, Field(ge=1, lt=2**62)]
    k: Annotated[int, Field(ge=1, lt=2**31)]


@dataclass(frozen=True)
class Parts:
    facts: Mapping[str, Any]  # JSON
    arrays: Arrays
    ids: pl.Series | None = None  # of the training rows, where predictions can name them

    @property
    def nbytes(self) -> int:
        ids = 0 if self.ids is None else int(self.ids.estimated_size())
        return ids + sum(array.nbytes for array in self.arrays.values())


_adapter = cache(TypeAdapter[Any])


def checked_json[Checked](kind: type[Checked], value: object) -> Checked:
    try:
        checked: Checked = _adapter(kind).validate_python(value)  # type: ignore[arg-type]
    except ValidationError as error:
        raise damaged(f"its header is wrong at {str(error.errors()[0]['loc'])[:100]}") from None
    return checked


def require(condition: object) -> None:
    if not condition:
        raise damaged("its parts do not fit each other")


class PartReader:
    """Hands out a file's parts, each once it has passed its checks."""

    def __init__(self, parts: Parts, width: int) -> None:
        self._facts, self._unread, self.ids = parts.facts, dict(parts.arrays), parts.ids
        self.sizes = {"1": 1, "2": 2, "4": 4, "d": width}

    def facts[Checked](self, kind: type[Checked]) -> Checked:
        return checked_json(kind, self._facts)

    def has(self, name: str) -> bool:
        return name in self._unread

    def array(
        self,
        name: str,
        dimensions: str,
        *dtypes: DTypeLike,
        limit: float = _FINITE,
        positive: bool = False,
    ) -> Array:
        """Take an array, of float64 by default. A letter stands for one size throughout the file,
        and `d` for the number of prepared columns."""
        if name not in self._unread:
            raise damaged(f"it lacks `{name}`")
        array = self._unread.pop(name)
        shaped = array.ndim == len(dimensions) and all(
            self.sizes.setdefault(letter, size) == size > 0
            for letter, size in zip(dimensions, array.shape, strict=True)
        )
        if not shaped or array.dtype not in (dtypes or (np.float64,)):
            raise damaged(f"`{name}` has the wrong shape or type")
        if not (0 if positive else -limit) < float(array.min()) <= float(array.max()) < limit:
            raise damaged(f"`{name}` holds impossible values")
        return array

    def check_all_read(self) -> None:
        if self._unread:
            raise damaged("it holds arrays that its kind of model does not have")
