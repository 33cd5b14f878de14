"""What a column's cells are: numbers, words, dates or vectors."""

from collections.abc import Callable, Collection
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cached_property, wraps
from typing import Any, Literal

import numpy as np
import polars as pl

from app.engine.arrays import Data, Vector
from app.engine.context import current_context
from app.errors import Unusable, quoted
from app.limits import check_shape
from app.tables.columns.dates import as_days, is_date
from app.tables.columns.durations import are_durations, could_be_durations, parse_durations
from app.tables.columns.gap_codes import GapCodes, find_gap_codes
from app.tables.columns.levels import (
    GAP_KEYS,
    Levels,
    find_levels,
    fresh_categories,
    key_of,
    label_key,
)
from app.tables.columns.numbers import is_missing, is_number, parse_numbers
from app.tables.columns.units import find_unit, without_unit
from app.tables.columns.vectors import are_vectors, as_floats, parse_vectors
from app.tables.table import Table, size_as_text, written_out

Kind = Literal["number", "word", "date", "vector"]

_SAMPLE_CELLS = 32  # Python looks at each of them, so a column's kind is judged from few.
_LEAST_GATHER_STEP = 9  # A short column is cheaper to convert whole than to gather from.
_VARIETY_ROWS = 5_000  # Counting the distinct values of all rows costs far more.
_DURATION_CELL_BYTES = 200  # for the parts of one


@dataclass(frozen=True)
class Notation:
    """How a column writes its values. A fit finds that out, and a prediction is told."""

    missing_values: tuple[str, ...] | None = (
        None  # the caller's, which replace the search for codes
    )
    gap_codes: GapCodes = field(default_factory=GapCodes)
    unit: str = ""
    real_words: Collection[str] | None = None  # keys that are values even if they look like gaps


class _Step[Value](cached_property[Value]):
    """A finding about a column. Work can stop before each, so no loop over columns has to see to it."""

    def __init__(self, find: Callable[[Any], Value]) -> None:
        @wraps(find)
        def checked(cells: Cells) -> Value:
            current_context().check()
            return find(cells)

        super().__init__(checked)


class Cells:
    """One column, interpreted no further than someone asks."""

    def __init__(
        self, table: Table, position: int, notation: Notation = Notation(), advice: str = ""
    ) -> None:
        """`advice` is what else the caller can do about a stray word, besides correcting it."""
        self.table, self.position, self.notation, self._advice = table, position, notation, advice
        self.name = table.names[position]
        self._coded: tuple[int, list[float]] | None = None

    @_Step
    def series(self) -> pl.Series:
        column, codes = self.table.column(self.position), self.notation.missing_values
        if not codes or not isinstance(column.dtype, pl.String | pl.Categorical | pl.Enum):
            return column
        current_context().reserve(2 * size_as_text(column))
        spelt = column.cast(pl.String).str.strip_chars().str.to_lowercase()
        return _where(~spelt.is_in([code.strip().lower() for code in codes]), column)

    @property
    def is_text(self) -> bool:
        return isinstance(self.series.dtype, pl.String | pl.Categorical | pl.Enum | pl.Null)

    @_Step
    def sample(self) -> list[str]:
        """Some of the filled cells of a text column, from all over it."""
        step = len(self.series) // _SAMPLE_CELLS + 1
        thinned = self.series.gather_every(step) if step >= _LEAST_GATHER_STEP else self.series
        cells = thinned.to_list()
        if cells.count(None) > len(cells) / 2:
            cells = self.series.drop_nulls().head(_SAMPLE_CELLS).to_list()
        spaced = cells[:: len(cells) // (_SAMPLE_CELLS + 1) + 1]
        return [cell for cell in spaced if isinstance(cell, str) and not is_missing(cell)]

    @_Step
    def kind(self) -> Kind:
        if self.table.is_numeric(self.position):
            return "number"
        dtype = self.series.dtype
        if dtype.is_temporal():
            return "number" if dtype == pl.Duration else "date"
        if isinstance(dtype, pl.List | pl.Array) and dtype.inner.is_numeric():
            return "vector"
        if not self.is_text:
            return "word"
        if self.position in self.table.mixed or self._mostly_numbers or self.unit:
            return "number"
        if are_vectors(self.sample):
            return "vector"
        if are_durations(self.name, self.sample):
            return "number"
        return "date" if 2 * sum(map(is_date, self.sample)) > len(self.sample) else "word"

    @_Step
    def _mostly_numbers(self) -> bool:
        return 2 * sum(map(is_number, self.sample)) >= len(self.sample)

    @_Step
    def unit(self) -> str:
        """What stands beside every number, as in `12.5 kg` and `USD 3`."""
        if self.notation.unit or self.table.is_numeric(self.position) or not self.is_text:
            return self.notation.unit
        return find_unit(self.sample)

    @_Step
    def holds_durations(self) -> bool:
        """Whether the cells, if they are read as numbers, are lengths of time."""
        if self.table.is_numeric(self.position) or not self.is_text:
            return self.series.dtype == pl.Duration
        return not self._mostly_numbers and not self.unit and could_be_durations(self.sample)

    @_Step
    def _parsed(self) -> tuple[pl.Series, pl.Series | None]:
        """The numbers, with null for each code, and a mask of any cells that are neither."""
        values, strays = self._as_written()
        if given := numbers_among(self.notation.missing_values or (), self.series.dtype):
            values = _where(~values.is_in(given), values)
        if self.notation.gap_codes:
            numbers = values.to_numpy()
            if (mask := self.notation.gap_codes.mask(numbers)) is not None:
                self._coded = int(mask.sum()), np.unique(numbers[mask]).tolist()
                values = _where(pl.Series(~mask), values)
        return values, strays

    def _as_written(self) -> tuple[pl.Series, pl.Series | None]:
        series, context = self.series, current_context()
        if series.dtype != pl.Float64:
            context.reserve(8 * len(series))
        if series.dtype.is_numeric():
            return series.cast(pl.Float64), None
        if series.dtype == pl.Duration:
            return series.dt.total_seconds(fractional=True), None
        if self.holds_durations:
            with context.scope():
                context.reserve(_DURATION_CELL_BYTES * len(series))
                seconds = parse_durations(self.text)
                rest, strays = parse_numbers(
                    _where(seconds.is_null(), self.text), self.table.style, self.name
                )
            return seconds.fill_null(rest), strays
        text = without_unit(self.text, self.unit) if self.unit else self.text
        return parse_numbers(text, self.table.style, self.name)

    @_Step
    def text(self) -> pl.Series:
        if self.series.dtype.is_nested() or self.series.dtype in (pl.Binary, pl.Duration):
            return written_out(self.series, str)
        if self.series.dtype != pl.String:
            current_context().reserve(size_as_text(self.series))
        return self.series.cast(pl.String)

    @property
    def strays(self) -> pl.Series | None:
        """A mask of the cells that are neither numbers nor missing, if there are any."""
        return self._parsed[1]

    @property
    def is_filled(self) -> pl.Series:
        """A mask of the cells that are numbers."""
        return self._parsed[0].is_not_nan().fill_null(False)

    @property
    def coded(self) -> tuple[int, list[float]] | None:
        """How many of the numbers that were read are gap codes, and which, if there are any."""
        return self._coded

    @_Step
    def numbers(self) -> Vector:
        """The cells as numbers, with NaN where they are missing."""
        values, strays = self._parsed
        if strays is not None:
            row, count = int(strays.arg_max() or 0), int(strays.sum())
            others = f", nor are {count - 1:,} more cells of that column" if count > 1 else ""
            raise Unusable(
                "not_a_number",
                f"{quoted(self.text[row])} in {self.table.place(row, self.position)} is not a "
                f"number{others}. Correct it{self._advice and ', or '}{self._advice}.",
            )
        return values.to_numpy()

    @_Step
    def ends(self) -> tuple[float, float]:
        """The least and the greatest number, or NaN if there is none."""
        return float(np.fmin.reduce(self.numbers)), float(np.fmax.reduce(self.numbers))

    def with_gap_codes(self) -> Cells:
        """Look for numbers that stand for a gap, unless the caller has said which do."""
        if self.notation.missing_values is not None:
            return self
        codes = find_gap_codes(self.numbers, *self.ends)
        notation = replace(self.notation, gap_codes=codes)
        if codes.found:
            return Cells(self.table, self.position, notation, self._advice)
        self.notation = notation  # It changes none of these cells.
        return self

    @_Step
    def days(self) -> Vector:
        days = as_days(self.series if self.series.dtype.is_temporal() else self.text, self.name)
        if not self.series.dtype.is_temporal():
            for cell in self.text.filter(np.isnan(days)).drop_nulls().unique(maintain_order=True):
                if not is_missing(cell):
                    place = self.table.place(self.text.index_of(cell) or 0, self.position)
                    raise Unusable("not_a_date", f"{quoted(cell)} in {place} is not a date.")
        return days

    @_Step
    def vectors(self) -> Data:
        """The cells as an (n, width) array, with a row of NaN where the cell is missing."""
        lists = self.text if self.is_text else self.series
        if lists.dtype == pl.String:
            lists = parse_vectors(self.text, self.sample)
            for row in (lists.is_null() & self.text.is_not_null()).arg_true():
                if not is_missing(self.text[row]):
                    place = self.table.place(row, self.position)
                    raise Unusable(
                        "not_a_number", f"The cell in {place} is no vector like the rest."
                    )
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
        current_context().reserve(lists.estimated_size())
        if isinstance(lists.dtype, pl.Array) and lists.dtype.inner in (pl.Int128, pl.UInt128):
            lists = lists.cast(pl.Array(pl.Float64, lists.dtype.size))  # NumPy has no such type.
        return as_floats(lists.to_numpy())

    @property
    def _comparable(self) -> pl.Series:
        return self.series if self.is_text or self.series.dtype.is_numeric() else self.text

    @_Step
    def n_distinct(self) -> int:
        return self._comparable.n_unique()

    @_Step
    def variety(self) -> float:
        """The share of the first rows that are distinct, which is far cheaper than of all."""
        head = self._comparable.head(_VARIETY_ROWS)
        return head.n_unique() / len(head)

    @_Step
    def levels(self) -> Levels:
        return self._levels(key_of)

    @_Step
    def labels(self) -> Levels:
        return self._levels(label_key)

    def _levels(self, key: Callable[[Any], str]) -> Levels:
        series, real_words = self.series, self.notation.real_words
        if real_words is None and self.notation.missing_values == ():
            real_words = GAP_KEYS
        # Among numbers `None` is a gap, but not where it is known as a level. A duration stays text.
        has_words = self.is_text and any(
            map(is_missing, filter(None, self.notation.real_words or ()))
        )
        if (
            self.kind == "number"
            and not (has_words or self.holds_durations)
            and self.strays is None
        ):
            series = self._parsed[0]
        elif not isinstance(series.dtype, pl.Boolean | pl.Categorical | pl.Enum):
            series = self.text.cast(fresh_categories())
        return find_levels(series, key, real_words)


def _where(kept: pl.Series, column: pl.Series) -> pl.Series:
    return pl.select(pl.when(kept).then(column)).to_series()


def numbers_among(codes: tuple[str, ...], dtype: pl.DataType | None = None) -> list[float]:
    """Read the codes that are numbers, rounded as a column of this type would hold them."""
    numbers = []
    for code in codes:
        with suppress(ValueError):
            numbers.append(float(code))
    return pl.Series(numbers, dtype=pl.Float32).to_list() if dtype == pl.Float32 else numbers
