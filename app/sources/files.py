"""Parquet files as one long table, cut into parts that each fit in memory."""

import math
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import pairwise
from urllib.parse import unquote

import numpy as np
import polars as pl
from obstore.exceptions import BaseError

from app.engine.arrays import Indices
from app.engine.context import Context
from app.errors import Unreadable, Unusable, quoted
from app.limits import check_shape
from app.sources.places import quoted_path
from app.sources.storage import address_of, is_in_transit, meaning_of
from app.tables.formats.arrow_types import with_plain_types
from app.tables.formats.columnar import (
    PANDAS_INDEX,
    column_names,
    index_position,
    readable,
    without_endless_times,
)
from app.tables.table import EXACT_INTEGERS, Table, normalize_name, nulls

PART_CELLS = 1 << 21  # This is 16 MiB of float64, so each thread can hold a part.
_FEWEST_ROWS = 512  # Each part costs a read of its own, however wide its rows are.
_FEWEST_BUNDLES = 8  # Threads and workers share out whole bundles.
_BUNDLE_PARTS = 16  # A bundle is one task on Dask, whose cost its parts share.
_HEAD_ROWS = 100  # They serve only to find columns and to judge the size of a row.
_TEXT_CELLS = 4  # about what a text weighs beside a number
_NUMBER_BYTES = 8
_NO_VALUE = "__HIVE_DEFAULT_PARTITION__"


@dataclass(frozen=True)
class File:
    name: str  # under `source`
    place: str
    first_row: int  # among all rows
    n_rows: int
    positions: dict[str, int]  # of each column of the source that it has

    def read(
        self, start: int, stop: int, schema: dict[str, pl.DataType], exact: bool
    ) -> pl.DataFrame:
        """Read those of these rows, counted among all, that are in this file."""
        start, stop = max(start - self.first_row, 0), min(stop - self.first_row, self.n_rows)
        own = {name: self.positions[name] for name in schema if name in self.positions}
        with _fetching(self.name):
            # By position, since Polars takes some names for patterns.
            rows = (
                _scan(self.place)[0].slice(start, stop - start).select(pl.nth(list(own.values())))
            )
            found = dict(zip(own, rows.collect(engine="in-memory"), strict=True)) if own else {}
            if any(len(column) != stop - start for column in found.values()):
                raise Unreadable(
                    "source_changed", f"{quoted_path(self.name)} changed while it was read."
                )
            return pl.DataFrame(
                self._cast(found.get(name, nulls(stop - start)).alias(name), dtype, exact)
                for name, dtype in schema.items()
            )

    def _cast(self, column: pl.Series, dtype: pl.DataType, exact: bool) -> pl.Series:
        cast = without_endless_times(column).cast(dtype)
        if (
            exact
            and dtype.is_float()
            and column.dtype.is_integer()
            and (cast.alias("").abs() >= EXACT_INTEGERS).any()
        ):
            raise Unusable(
                "out_of_range",
                f"Column {quoted(column.name)} of {quoted_path(self.name)} has whole numbers too long "
                "for the floats that other files hold there. Give it one type, or `ignore` it.",
            )
        return cast


@contextmanager
def _fetching(name: str) -> Iterator[None]:
    with readable(f"file {quoted_path(name)}"):
        try:
            yield
        except (pl.exceptions.PolarsError, BaseError, OSError) as error:
            if isinstance(error, BaseError) or is_in_transit(error):
                raise meaning_of(error, "source") from None
            raise


def _scan(place: str) -> tuple[pl.LazyFrame, list[str]]:
    """Scan a file, and list the columns that cannot be read.

    Folders called `column=value` give columns, as Hive and Spark write them.
    """
    rows = pl.scan_parquet(
        address_of(place), glob=False, hive_partitioning=False, credential_provider=None
    )
    pairs = [unquote(folder).split("=", 1) for folder in place.split("/")[:-1] if "=" in folder]
    own = rows.collect_schema() if pairs else ()
    return with_plain_types(
        rows.with_columns(
            pl.lit(None if value == _NO_VALUE else value, pl.String).alias(key)
            for key, value in pairs
            if key not in own
        )
    )


@dataclass(frozen=True)
class Source:
    """A run of rows, with the files that hold them."""

    files: tuple[File, ...]
    schema: dict[str, pl.DataType]
    cells: dict[str, int]  # about how many values a row holds in each column
    wanted: tuple[str, ...]  # the columns to read; the others come as nulls
    start: int
    stop: int
    total_rows: int
    unread: list[str]  # the columns that come as nulls for their type

    @property
    def n_rows(self) -> int:
        return self.stop - self.start

    @property
    def row_cells(self) -> int:
        return sum(self.cells[name] for name in self.wanted)

    def between(self, start: int, stop: int) -> Source:
        """Narrow to these rows, counted among all."""
        stop = min(stop, self.stop)
        first, last = np.searchsorted(self._first_rows, [start, stop - 1], "right") - 1
        return replace(self, files=self.files[first : last + 1], start=start, stop=stop)

    @cached_property
    def _first_rows(self) -> Indices:
        return np.array([file.first_row for file in self.files])

    def only(self, positions: Sequence[int]) -> Source:
        """Narrow to the columns that a result depends on, which every file must have."""
        names = list(self.schema)
        wanted = tuple(names[position] for position in sorted(set(positions)))
        for file in self.files:
            if lacking := [name for name in wanted if name not in file.positions]:
                raise Unusable(
                    "missing_column",
                    f"{quoted_path(file.name)} lacks column {quoted(lacking[0])}, which other files have. "
                    "Leave out that file, or for a fit `ignore` the column.",
                )
        return replace(self, wanted=wanted)

    def bundles(self, row_cells: int) -> list[list[Source]]:
        """Cut the rows into equal parts, in a power of two of bundles.

        The cuts depend on the shape of the data alone.
        """
        parts = math.ceil(self.n_rows / max(PART_CELLS // row_cells, _FEWEST_ROWS))
        most = 1 << int(math.log2(parts))
        needed = 1 << max(math.ceil(math.log2(parts / _BUNDLE_PARTS)), 0)
        count = min(max(needed, _FEWEST_BUNDLES), most)
        each = math.ceil(parts / count)
        cuts = [self.n_rows * at // (count * each) for at in range(count * each + 1)]
        runs = [self.between(*rows) for rows in pairwise(cuts)]
        return [runs[first : first + each] for first in range(0, len(runs), each)]

    def read(self, exact: bool = True) -> pl.DataFrame:
        """Read the wanted columns. With `exact`, refuse a cast that would lose digits."""
        schema = {name: self.schema[name] for name in self.wanted}
        pieces = (file.read(self.start, self.stop, schema, exact) for file in self.files)
        return pl.concat(pieces).rechunk()

    def table(self) -> SourceTable:
        """Read these rows as a table."""
        return SourceTable(self, self.read(), range(self.start, self.stop))

    @cached_property
    def head(self) -> SourceTable:
        """Enough rows to find columns by."""
        head = self.between(0, _HEAD_ROWS)
        return SourceTable(head, head.read(exact=False), range(head.n_rows))

    def name_row(self, row: int) -> str:
        """Name a row for a message, by its file and its place there."""
        file = self.between(row, row + 1).files[0]
        return f"row {row - file.first_row} of {quoted_path(file.name)}"


class SourceTable(Table):
    """Some rows of a source, which errors name by their file."""

    def __init__(self, source: Source, frame: pl.DataFrame, rows: Indices | range) -> None:
        self._source, self.rows = source, rows
        unread = nulls(len(frame))
        columns = [frame.get_column(name, default=unread) for name in source.schema]
        super().__init__(columns, column_names(list(source.schema)))
        self.index_position = index_position(list(source.schema))

    @property
    def total_rows(self) -> int:
        return self._source.total_rows

    def _row_name(self, row: int) -> str:
        return self._source.name_row(int(self.rows[row]))


def open_source(places: dict[str, str], context: Context) -> Source:
    """Read every file's footer, and match the columns by name, in any order and letter case."""

    unread: set[str] = set()

    def read_footer(name: str) -> tuple[int, pl.Schema]:
        with _fetching(name):
            rows, lost = _scan(places[name])
            unread.update(lost)
            return rows.select(pl.len().cast(pl.Int64)).collect().item(), rows.collect_schema()

    files: list[File] = []
    schema: dict[str, pl.DataType] = {}
    positions_by_schema: dict[tuple[tuple[str, pl.DataType], ...], dict[str, int]] = {}
    total = 0
    for name, (n_rows, own) in zip(places, context.map(read_footer, list(places)), strict=True):
        if n_rows:
            key = tuple(own.items())
            if key not in positions_by_schema:
                positions_by_schema[key] = _merge_into(schema, own)
            files.append(File(name, places[name], total, n_rows, positions_by_schema[key]))
            total += n_rows
    if not all(PANDAS_INDEX in positions for positions in positions_by_schema.values()):
        schema.pop(PANDAS_INDEX, None)  # pandas stores it for a filtered frame only
    if not total or not schema:
        raise Unusable("no_rows", "`source` has no rows.")
    check_shape(1, len(schema))
    source = Source(tuple(files), schema, {}, tuple(schema), 0, total, total, sorted(unread))
    head = source.between(0, _HEAD_ROWS).read(exact=False)
    return replace(source, cells={column.name: _cells_per_row(column) for column in head})


def _merge_into(schema: dict[str, pl.DataType], own: pl.Schema) -> dict[str, int]:
    """Add a file's columns to `schema`, and return the position of each in that file."""
    known = {normalize_name(name): name for name in schema if name not in own}
    positions = {}
    for position, (spelling, dtype) in enumerate(own.items()):
        name = spelling if spelling in schema else known.pop(normalize_name(spelling), spelling)
        dtype = pl.String() if isinstance(dtype, pl.Categorical | pl.Enum) else dtype
        if schema.setdefault(name, dtype) != dtype:
            schema[name] = _common_type(schema[name], dtype)
        positions[name] = position
    return positions


def _common_type(*dtypes: pl.DataType) -> pl.DataType:
    try:
        frames = [pl.DataFrame(schema={"x": dtype}) for dtype in dtypes]
        return pl.concat(frames, how="vertical_relaxed").dtypes[0]
    except pl.exceptions.PolarsError:
        return pl.String()


def _cells_per_row(head: pl.Series) -> int:
    if head.dtype.is_numeric() or head.dtype.is_temporal():
        return 1
    if isinstance(head.dtype, pl.List | pl.Array):
        return max([1, *(len(cell) for cell in head if cell is not None)])
    row_bytes = int(head.estimated_size()) // len(head)
    return max(_TEXT_CELLS, row_bytes // _NUMBER_BYTES)
