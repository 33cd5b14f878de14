"""The caller's rows, whatever format they came in."""

import re
import unicodedata
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import polars as pl

from app.engine.arrays import Data, Indices
from app.engine.context import current_context
from app.errors import Unusable, WarningNote, did_you_mean, listed, quoted
from app.limits import check_shape

RESULT_PREFIX = "kindred_"
EXACT_INTEGERS = 2**53  # float64 holds every whole number below this.
# Longer text is no number, date or word. Python's patterns may take the square of its length.
LONGEST_WORD = 1000
TEXT_BYTES = 16  # Polars keeps this much for each cell of text.
_WRITTEN_BYTES = 1 << 18  # of cells, which take some twenty times that as Python objects
_BATCH_CELLS = 1 << 20  # This bounds the memory that writing rows back out takes.
_SPACING = re.compile(r"[\s_]+")


@dataclass(frozen=True)
class Precedent:
    """How a model's own file was read, which settles what a few new rows leave open."""

    names: Sequence[str] = ()  # of its features
    marks: str = ""  # its delimiter and its decimal mark, if it showed one

    def is_header(self, row: Sequence[str]) -> bool:
        return bool(self.names) and set(self.names) <= {cell.strip() for cell in row}

    def decimal_beside(self, delimiter: str) -> str | None:
        return self.marks[1:] if self.marks[:1] == delimiter else None


@dataclass(frozen=True)
class Reading:
    """What the caller says about a file; whatever is None is found from the file."""

    delimiter: str | None = None
    decimal: str | None = None
    header: bool | int | None = None  # or the header's line, from 1
    sheet: str | None = None
    columns: Sequence[str] | None = None  # names for unnamed columns
    max_bytes: int = 1 << 30  # once decompressed
    precedent: Precedent | None = None


@dataclass(frozen=True)
class Style:
    """How a text file was written, so that results can be written the same way."""

    delimiter: str = ","
    decimal: str | None = None
    marked: bool = False  # Excel needs a byte order mark to read it back
    told: bool = False  # the caller set `decimal`, so no column may differ

    @property
    def has_points(self) -> bool:
        """Whether 1.234 can be taken at face value."""
        return self.decimal == "." or (self.decimal is None and self.delimiter != ";")


def normalize_name(text: str) -> str:
    """Take the differences of case, spacing and Unicode spelling out of a name."""
    if len(text) <= LONGEST_WORD:
        text = unicodedata.normalize("NFKC", text)
    return _SPACING.sub(" ", text.casefold()).strip()


def nulls(count: int) -> pl.Series:
    """Make a column of `count` missing cells, of no type."""
    return pl.Series(dtype=pl.Null).extend_constant(None, count)


def size_of(column: pl.Series) -> int:
    """Count a column's bytes. Polars' own estimate leaves out what each text costs besides its letters."""
    overhead = TEXT_BYTES * len(column) if column.dtype == pl.String else 0
    return int(column.estimated_size()) + overhead


def size_as_text(column: pl.Series) -> int:
    """Estimate a column's bytes as text, in which a category is spelt out in every row."""
    if isinstance(column.dtype, pl.Categorical | pl.Enum):
        return TEXT_BYTES * len(column) + int(column.cat.len_bytes().cast(pl.Int64).sum())
    return (
        size_of(column) if column.dtype == pl.String else TEXT_BYTES * len(column) + size_of(column)
    )


def written_out(column: pl.Series, write: Callable[[Any], str]) -> pl.Series:
    """Turn cells that Polars cannot write into text, a few at a time."""
    context, pieces = current_context(), []
    step = len(column) * _WRITTEN_BYTES // (size_as_text(column) + 1) + 1
    for start in range(0, max(len(column), 1), step):
        context.check()
        cells = column.slice(start, step).to_list()
        texts = [None if cell is None else write(cell) for cell in cells]
        pieces.append(pl.Series(column.name, texts, pl.String))
        context.reserve(size_of(pieces[-1]))
    return pl.concat(pieces)


class Table:
    """Columns as Polars series: numbers, booleans, dates, vectors, or text not yet interpreted."""

    grid: Data | None = None  # all the cells, where they came as one array of numbers
    style = Style()
    index_position: int | None = 0  # where a column without a name is pandas' index
    nominal: frozenset[int] = frozenset()  # the columns that the file declares to be categories
    is_sheet = False  # text or a workbook, which people often save without a header
    stored = False  # as a data set, which other requests read too
    index: list[Any] | None = None  # the caller's names for the rows
    file_name = ""  # where it came as a form's file
    sheet_rows: Indices | None = None  # each row's number in its workbook

    def __init__(self, columns: Sequence[pl.Series], names: Sequence[str] | None) -> None:
        self._columns = [column.alias("") for column in columns]  # Polars takes `^a$` for a pattern
        self.mixed: set[int] = set()  # columns in which the format itself put numbers beside text
        self._set_shape(len(columns[0]) if columns else 0, len(columns), names)

    def _set_shape(self, n_rows: int, width: int, names: Sequence[str] | None) -> None:
        if n_rows == 0:
            raise Unusable("no_rows", "The data has no rows.")
        if width == 0:
            raise Unusable("no_rows", "Row 0 has no values.")
        if names is not None and len(names) != width:
            raise Unusable(
                "invalid_option", f"`columns` has {len(names)} names, but rows have {width} values."
            )
        check_shape(n_rows, width)
        self.n_rows, self.width, self._given_names = n_rows, width, names
        self.warnings: list[WarningNote] = []

    @cached_property
    def names(self) -> list[str]:
        """The columns' names, made distinct, or their positions where the caller gave none."""
        if self._given_names is None:
            return list(map(str, range(self.width)))
        names: dict[str, None] = {}
        for position, given in enumerate(self._given_names):
            name = given.strip()
            while name in names:
                name = f"{name} ({position})".strip()
            names[name] = None
        return list(names)

    @property
    def total_rows(self) -> int:
        """The rows of the whole, which are more than `n_rows` where this is a part or a sample."""
        return self.n_rows

    @property
    def headings(self) -> Sequence[str]:
        """The names as typed."""
        return self._given_names or self.names

    @cached_property
    def named(self) -> bool:
        """Whether the columns have names.

        Columns called 0, 1, 2, ... are as good as unnamed, with or without earlier results.
        """
        if self._given_names is None:
            return False
        own = [name for name in self.names if name and not name.startswith(RESULT_PREFIX)]
        return own != list(map(str, range(len(own))))

    @property
    def lacks_header(self) -> bool:
        """Whether this is a sheet without names, or the result of one, whose names are positions."""
        if not self.is_sheet or self.named:
            return False
        return self._given_names is None or self.names[-1].startswith(RESULT_PREFIX)

    def column(self, position: int) -> pl.Series:
        return self._columns[position]

    def is_numeric(self, position: int) -> bool:
        return self.column(position).dtype.is_numeric()

    def as_typed(self, position: int) -> pl.Series:
        """Return the column in the caller's own spelling, where reading it has changed that."""
        return self.column(position)

    def take_columns(self) -> list[pl.Series]:
        """Give the columns up, so that they can travel apart from the rest."""
        columns, self._columns = self._columns, []
        return columns

    def put_columns(self, columns: Sequence[pl.Series]) -> None:
        self._columns = [column.alias("") for column in columns]

    def shed(self) -> bool:
        """Free the parsed columns, if they are large and can be parsed again when asked for."""
        return False

    def batches(self) -> Iterator[pl.DataFrame]:
        """Yield all rows as typed, a manageable number at a time."""
        frame = pl.DataFrame({str(p): self.column(p) for p in range(self.width)})
        return frame.iter_slices(_BATCH_CELLS // self.width + 1)

    def place(self, row: int, position: int | None = None) -> str:
        """Name a row, or a cell, for a message."""
        column = "" if position is None else f", column {quoted(self.names[position])}"
        return f"{self._row_name(row)}{column}"

    def _row_name(self, row: int) -> str:
        lines = self.lines([row])
        return f"row {row}" if lines is None else f"row {row} (line {lines[0]})"

    def lines(self, rows: Sequence[int]) -> list[int] | None:
        """Find the lines on which a person sees these rows, if the file has lines."""
        return None if self.sheet_rows is None else self.sheet_rows[list(rows)].tolist()

    def find(self, name: str) -> int | None:
        """Find a column's position by its exact name, or else by its normalised name."""
        found = self._positions.get(name)
        return self._normalized_positions.get(normalize_name(name)) if found is None else found

    def position(self, name: str, option: str) -> int:
        """Find the column that an option names, or refuse the option."""
        found = self.find(name)
        if found is None:
            hint = did_you_mean(name, self.names) or f" The columns are {listed(self.names)}."
            raise Unusable(
                "unknown_column", f"`{option}` names {quoted(name)}, which is not a column.{hint}"
            )
        return found

    @cached_property
    def _positions(self) -> dict[str, int]:
        return {name: position for position, name in enumerate(self.names)}

    @cached_property
    def _normalized_positions(self) -> dict[str, int]:
        return {
            normalize_name(name): position for name, position in reversed(self._positions.items())
        }

    @property
    def nbytes(self) -> int:
        return sum(map(size_of, self._columns))

    @property
    def added_bytes(self) -> int:
        """What it holds besides the bytes that it was read from."""
        return self.nbytes


class Grid(Table):
    """Numbers alone. They reach the engine without a copy."""

    grid: Data

    def __init__(
        self, grid: Data, names: Sequence[str] | None = None, is_view: bool = False
    ) -> None:
        self._is_view = is_view
        self.grid = grid[:, None] if grid.ndim == 1 else grid
        self.mixed = set()
        self._set_shape(len(grid), self.grid.shape[1], names)

    def column(self, position: int) -> pl.Series:
        current_context().reserve(self.n_rows * self.grid.itemsize)
        return pl.Series(self.grid[:, position])

    def is_numeric(self, position: int) -> bool:
        return True

    @property
    def nbytes(self) -> int:
        return self.grid.nbytes

    @property
    def added_bytes(self) -> int:
        return 0 if self._is_view else self.nbytes
