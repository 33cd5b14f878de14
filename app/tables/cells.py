"""What a column's cells are: numbers, words, dates or vectors."""

import re
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Literal

import numpy as np
import polars as pl

from app.engine.kernels.jit import Data, Labels, Vector
from app.errors import Unusable, quoted
from app.limits import check_shape
from app.tables.dates import as_days, is_date
from app.tables.numbers import is_missing, is_number, parse_numbers
from app.tables.table import Table, fold

Kind = Literal["number", "word", "date", "vector"]

_SAMPLE = 48
_NO_WORD = {"", "na", "n/a", "#n/a", "nan", "null", "?", "<na>", "\\n"}
_VECTOR = re.compile(r"\s*\[[-+\d.,eE\s]+\]\s*")


@dataclass(frozen=True)
class Levels:
    """A column's distinct values, commonest first, so that their spelling never matters."""

    codes: Labels  # by row; -1 where missing
    keys: list[str]  # spellings that mean the same share a key
    values: list[Any]  # each in its commonest spelling
    counts: list[int]


def key_of(value: object) -> str:
    if isinstance(value, float) and value.is_integer() and abs(value) < 2**53:
        value = int(value)
    if not isinstance(value, str):
        return str(value).lower()
    return key_of(float(value)) if re.fullmatch(r"\s*-?\d{1,15}\.\d*0\s*", value) else fold(value)


class Cells:
    """One column, interpreted no further than someone asks."""

    def __init__(self, table: Table, position: int) -> None:
        self.table, self.position = table, position
        self.name = table.names[position]
        column = table.column(position)
        textual = column.dtype in (pl.Categorical, pl.Enum, pl.Null)
        self.series = column.cast(pl.String) if textual else column

    @cached_property
    def sample(self) -> list[str]:
        """Some of the filled cells of a text column, from all over it."""
        filled = self.series.drop_nulls() if self.series.has_nulls() else self.series
        cells = filled.gather_every(len(filled) // _SAMPLE + 1) if len(filled) > _SAMPLE else filled
        return [cell for cell in cells.to_list() if not is_missing(cell)]

    @cached_property
    def kind(self) -> Kind:
        dtype = self.series.dtype
        if dtype.is_numeric():
            return "number"
        if dtype.is_temporal():
            return "date"
        if isinstance(dtype, pl.List | pl.Array) and dtype.inner.is_numeric():
            return "vector"
        if dtype != pl.String:
            return "word"
        if self.position in self.table.mixed or 2 * sum(map(is_number, self.sample)) >= len(
            self.sample
        ):
            return "number"
        if all(map(_VECTOR.fullmatch, self.sample)):
            return "vector"
        return "date" if 2 * sum(map(is_date, self.sample)) > len(self.sample) else "word"

    @cached_property
    def _parsed(self) -> tuple[pl.Series, pl.Series | None]:
        if self.series.dtype.is_numeric():
            return self.series.cast(pl.Float64), None
        return parse_numbers(self.text, self.table.style, self.name)

    @cached_property
    def text(self) -> pl.Series:
        if self.series.dtype.is_nested() or self.series.dtype in (pl.Binary, pl.Duration):
            cells = [None if cell is None else str(cell) for cell in self.series.to_list()]
            return pl.Series(cells, dtype=pl.String)
        return self.series.cast(pl.String)

    @property
    def strays(self) -> pl.Series | None:
        """A mask of the cells that are neither numbers nor missing, if there are any."""
        return self._parsed[1]

    @cached_property
    def numbers(self) -> Vector:
        """NaN where missing."""
        values, strays = self._parsed
        if strays is not None:
            row, count = int(strays.arg_max() or 0), int(strays.sum())
            others = f", nor are {count - 1:,} more cells of that column" if count > 1 else ""
            raise Unusable(
                "not_a_number",
                f"{quoted(self.text[row])} in {self.table.place(row, self.position)} is not a "
                f"number{others}. Correct it, or name the column in `categorical` or `ignore`.",
            )
        return values.to_numpy()

    @cached_property
    def days(self) -> Vector:
        days = as_days(self.series, self.name)
        if self.series.dtype == pl.String:
            for cell in self.series.filter(np.isnan(days)).drop_nulls().unique(maintain_order=True):
                if not is_missing(cell):
                    place = self.table.place(self.series.index_of(cell) or 0, self.position)
                    raise Unusable("not_a_date", f"{quoted(cell)} in {place} is not a date.")
        return days

    @cached_property
    def vectors(self) -> Data:
        """(n, width), with a row of NaN where the cell is missing."""
        lists = self.series
        if lists.dtype == pl.String:
            lists = lists.str.strip_chars("[] \r\n").str.replace_all(r"[,\s]+", " ").str.split(" ")
            lists = lists.cast(pl.List(pl.Float64), strict=False)
        if not isinstance(lists.dtype, pl.List | pl.Array):
            raise Unusable("not_a_number", f"Column {quoted(self.name)} should hold vectors.")
        if isinstance(lists.dtype, pl.List):
            lengths = lists.list.len()
            width = max(int(lengths.drop_nulls().first() or 0), 1)  # type: ignore[arg-type]
            if len(odd := (lengths != width).arg_true()):
                raise Unusable(
                    "ragged_rows",
                    f"The vector in {self.table.place(odd[0], self.position)} has "
                    f"{lengths[odd[0]]} values where {width} were expected.",
                )
            check_shape(len(lists), width)
            lists = lists.list.to_array(width)
        return as_floats(lists.to_numpy())

    @cached_property
    def n_distinct(self) -> int:
        return self.series.n_unique() if self.kind == "number" else self.text.n_unique()

    @cached_property
    def levels(self) -> Levels:
        numeric = self.kind == "number" and self.strays is None
        series = self._parsed[0].fill_nan(None) if numeric else self.series
        series = series if numeric or series.dtype == pl.Boolean else self.text
        spellings = series.unique(maintain_order=True).drop_nulls()
        if series.dtype == pl.String:
            raw = (
                series.cast(pl.Enum(spellings))
                .to_physical()
                .cast(pl.Int32)
                .fill_null(-1)
                .to_numpy()
            )
        else:
            raw = _places(series.cast(pl.Float64).to_numpy(), spellings.cast(pl.Float64).to_numpy())
        values = spellings.to_list()
        if numeric:
            values = [
                int(value) if value.is_integer() and abs(value) < 2**53 else value
                for value in values
            ]
        return _merge_spellings(raw, values)


def as_floats(array: Data) -> Data:
    """C-ordered float32 where that holds every value exactly, and float64 otherwise."""
    small = array.dtype.itemsize <= (4 if array.dtype.kind == "f" else 2)
    return np.require(array, np.float32 if small else np.float64, "CA")


def _places(values: Vector, distinct: Vector) -> Labels:
    order = np.append(distinct.argsort(), -1)  # NaN sorts last
    return order[np.searchsorted(distinct[order[:-1]], values)].astype(np.int32)


def _merge_spellings(raw: Labels, spellings: list[Any]) -> Levels:
    counts = np.bincount(raw + 1, minlength=len(spellings) + 1)[1:].tolist()
    keys = list(map(key_of, spellings))
    others = [str(text) for text, key in zip(spellings, keys, strict=True) if key not in _NO_WORD]
    # Among codes such as EU and APAC, NA is North America.
    coded = len(others) > 1 and all(2 <= len(text) <= 5 and text.isupper() for text in others)
    coded = coded and not {"yes", "true"} & set(keys)
    members: dict[str, list[int]] = {}
    for place, key in enumerate(keys):
        if key not in _NO_WORD or (coded and key == "na"):
            members.setdefault(key, []).append(place)
    totals = {key: sum(counts[place] for place in places) for key, places in members.items()}
    ranked = sorted(members, key=lambda key: -totals[key])
    code_of = np.full(len(spellings) + 1, -1, np.int32)
    for code, key in enumerate(ranked):
        code_of[members[key]] = code
    shown = [spellings[max(members[key], key=counts.__getitem__)] for key in ranked]
    shown = [value.strip() if isinstance(value, str) else value for value in shown]
    return Levels(code_of[raw], ranked, shown, [totals[key] for key in ranked])
