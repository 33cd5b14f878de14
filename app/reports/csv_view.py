"""Results as CSV that is safe to open in a spreadsheet, in the dialect that the caller used."""

import codecs
import io
from collections.abc import Sequence

import polars as pl

from app.engine.context import Context
from app.services.answer import ResultTable
from app.tables.formats.rows import as_text
from app.tables.table import RESULT_PREFIX, Style, size_as_text, written_out

_BATCH_BYTES = 1 << 24  # of cells as text, that are written at a time
_WRITING_COPIES = 3  # as text, guarded against spreadsheets, and written
_RESULT_BYTES = 8
_RUNNABLE = r"^'*\s*[-=+@\t\r]"
_SIGNED_NUMBER = r"^\s*[-+][\d.,\s'$€£¥₹%]*(?:[eE][-+]?\d+)?\s*$"


def csv_chunks(csv: ResultTable, context: Context) -> list[bytes]:
    table = csv.table
    style = table.style if table else Style()
    index = {} if table is None or table.index is None else {"index": table.index}
    context.reserve(_RESULT_BYTES * sum(map(len, csv.results.values())))
    results = pl.DataFrame(
        {name: pl.Series(values, strict=False) for name, values in {**index, **csv.results}.items()}
    ).fill_nan(None)
    if table is None:
        return [_write(_header(results.columns), style), _write(results, style)]
    names = [RESULT_PREFIX + name for name in results.columns]
    kept = [position for position, name in enumerate(table.names) if name not in names]
    header = _header([table.headings[position] for position in kept] + names)
    # Cells that were read as numbers cannot be formulas.
    numbers = [str(position) for position in kept if table.is_numeric(position)]
    mark = codecs.BOM_UTF8 if style.marked else b""
    chunks, start = [mark + _write(header, style)], 0
    for whole in table.batches():
        rows = whole[:, kept].hstack(results.slice(start, len(whole)))
        start += len(whole)
        size = sum(map(size_as_text, rows))
        for batch in rows.iter_slices(len(rows) * _BATCH_BYTES // size + 1):
            with context.scope():
                context.reserve(
                    _WRITING_COPIES
                    * (size if len(batch) == len(rows) else sum(map(size_as_text, batch)))
                )
                context.check()
                chunks.append(_write(batch, style, numbers))
            context.reserve(len(chunks[-1]))
    return chunks


def _header(names: list[str]) -> pl.DataFrame:
    return pl.DataFrame(
        [[name or None for name in names]],
        {str(p): pl.String for p in range(len(names))},
        orient="row",
    )


def _write(frame: pl.DataFrame, style: Style, numbers: Sequence[str] = ()) -> bytes:
    flat = [
        written_out(column, as_text)
        for column in frame
        if column.dtype.is_nested() or column.dtype in (pl.Binary, pl.Duration)
    ]
    flat += [
        column.cast(pl.String)
        for column in frame
        if isinstance(column.dtype, pl.Categorical | pl.Enum)
    ]
    frame = frame.with_columns(flat) if flat else frame
    text = pl.col(pl.String).exclude(numbers)
    runnable = text.str.contains(_RUNNABLE) & ~text.str.contains(_SIGNED_NUMBER)
    guarded = frame.with_columns(pl.when(runnable).then("'" + text).otherwise(text).name.keep())
    written = io.BytesIO()
    guarded.write_csv(
        written, include_header=False, separator=style.delimiter, decimal_comma=style.decimal == ","
    )
    return written.getvalue()
