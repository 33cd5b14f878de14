"""Parquet and Arrow IPC."""

import io
import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager

import polars as pl
import polars.selectors as cs

from app.engine.context import current_context
from app.errors import TooLarge, Unreadable, WarningNote, listed
from app.limits import check_shape
from app.tables.formats.arrow_types import unread_warnings, with_plain_types
from app.tables.table import Reading, Table

PANDAS_INDEX = "__index_level_0__"
CAUSE_LENGTH = 200  # A library's own message is cut to this, since it may quote the file.
_FIRST_DAY, _LAST_DAY = -719_162, 2_932_896  # of the years 1 to 9999, counted from 1970
_LONGEST_DAYS = 100_000_000  # A duration must fit in 64 bits of microseconds.
_HOLDS_TIMES = re.compile(r"Date|Duration|Time")
_FEW_ROWS = 50_000  # Fewer are read about as soon as their first is.
_ADDRESS = re.compile(r"https?://\S+")
_TICKS_A_DAY = {"ms": 86_400 * 10**3, "us": 86_400 * 10**6, "ns": 86_400 * 10**9}
_CELL_BYTES = 4  # The size is judged before unpacking, as if every cell were a float32.


@contextmanager
def readable(what: str) -> Iterator[None]:
    """Report a failure of Polars or of the disk as an unreadable `what`."""
    try:
        yield
    except (pl.exceptions.PolarsError, pl.exceptions.PanicException, OSError) as error:
        # An address may hold an endpoint and a signature.
        cause = _ADDRESS.sub("the file", str(error).partition("\n")[0])[:CAUSE_LENGTH]
        raise Unreadable("unreadable_file", f"The {what} cannot be read: {cause}") from None


def column_names(stored: list[str]) -> list[str]:
    """Give the stored names as the caller sees them, with none for pandas' index."""
    return [name.replace(PANDAS_INDEX, "") for name in stored]


def index_position(stored: list[str]) -> int | None:
    """Find pandas' index among the stored columns."""
    return stored.index(PANDAS_INDEX) if PANDAS_INDEX in stored else None


def without_endless_times(column: pl.Series) -> pl.Series:
    """Make a gap of each time that no calendar holds, such as stands for "infinity"."""
    dtype = column.dtype
    if dtype.is_nested() and _HOLDS_TIMES.search(str(dtype)):
        try:
            column.to_list()
        except OverflowError, ValueError, pl.exceptions.PanicException:
            return column.to_physical()
    if not isinstance(dtype, pl.Date | pl.Datetime | pl.Duration):
        return column
    first, last = _FIRST_DAY, _LAST_DAY
    if isinstance(dtype, pl.Duration):
        first, last = -_LONGEST_DAYS, _LONGEST_DAYS
    elif isinstance(dtype, pl.Datetime) and dtype.time_zone not in (None, "UTC"):
        first, last = first + 1, last - 1  # Local time must be within them too.
    per_day = 1 if isinstance(dtype, pl.Date) else _TICKS_A_DAY[dtype.time_unit]
    is_real = (column.to_physical() // per_day).is_between(first, last)
    return column if is_real.all() else pl.select(pl.when(is_real).then(column)).to_series()


def table_of_frame(frame: pl.DataFrame, reading: Reading) -> Table:
    columns = list(map(without_endless_times, frame))
    table = Table(columns, reading.columns or column_names(frame.columns))
    table.index_position = index_position(frame.columns)
    changed = zip(table.names, columns, frame, strict=True)
    if names := [name for name, new, old in changed if new.null_count() > old.null_count()]:
        message = f"Times beyond the years 1 to 9999 in {listed(names)} were read as gaps."
        table.warnings.append(WarningNote(code="endless_times", message=message))
    return table


def _read(
    scan: Callable[[io.BytesIO], pl.LazyFrame], what: str, body: bytes, reading: Reading
) -> Table:
    with readable(what):
        lazy, unread = with_plain_types(scan(io.BytesIO(body)))
        rows, columns = lazy.select(pl.len()).collect().item(), len(lazy.collect_schema())
        check_shape(rows, columns)
        if rows * columns * _CELL_BYTES > reading.max_bytes:
            raise TooLarge(
                "too_large",
                f"The {what} unpacks to more than the limit of {reading.max_bytes:,} bytes.",
            )
        # Once for the reader and once for the table, so that what cannot fit is refused unread.
        if rows > _FEW_ROWS:
            current_context().reserve(2 * rows * _least_row_bytes(lazy))
        table = table_of_frame(lazy.collect(), reading)
    table.warnings += unread_warnings(unread)
    return table


def _least_row_bytes(lazy: pl.LazyFrame) -> int:
    """Measure the vectors of the first row. Each of the others must be as long."""
    vectors = cs.list(cs.numeric()) | cs.array(cs.numeric())
    if not cs.expand_selector(lazy.collect_schema(), vectors):
        return 0
    return int(lazy.head(1).select(vectors).collect().estimated_size())


def read_parquet(body: bytes, reading: Reading) -> Table:
    return _read(pl.scan_parquet, "Parquet file", body, reading)


def read_arrow_file(body: bytes, reading: Reading) -> Table:
    return _read(pl.scan_ipc, "Arrow file", body, reading)


def read_arrow_stream(body: bytes, reading: Reading) -> Table:
    return _read(lambda stream: pl.read_ipc_stream(stream).lazy(), "Arrow stream", body, reading)
