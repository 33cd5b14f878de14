"""Results as Parquet, Arrow or npy, for programs."""

import io
from typing import Any

import numpy as np
import polars as pl
from numpy.lib import format as npy

from app.engine.context import Context
from app.results import ByRow
from app.services.answer import ResultTable
from app.tables.table import RESULT_PREFIX, size_as_text

Chunks = list[bytes | memoryview]


def _frame(results: ResultTable, context: Context) -> pl.DataFrame:
    prefix = "" if results.table is None else RESULT_PREFIX
    context.reserve(8 * sum(map(len, results.results.values())))
    columns = [
        pl.Series(prefix + name, values, strict=False) for name, values in results.results.items()
    ]
    columns = [column.fill_nan(None) if column.dtype.is_float() else column for column in columns]
    if results.ids is not None and all(results.ids.name != column.name for column in columns):
        columns.insert(0, results.ids)
    context.reserve(sum(map(size_as_text, columns)))  # for the file
    return pl.DataFrame(columns)


def parquet_chunks(results: ResultTable, context: Context) -> Chunks:
    written = io.BytesIO()
    _frame(results, context).write_parquet(written, compression="snappy")
    return [written.getbuffer()]


def arrow_chunks(results: ResultTable, context: Context) -> Chunks:
    written = io.BytesIO()
    # Polars' own layout of text is one that many readers of Arrow lack.
    _frame(results, context).write_ipc(written, compat_level=pl.CompatLevel.oldest())
    return [written.getbuffer()]


def npy_chunks(results: ResultTable, context: Context) -> Chunks:
    *_, values = results.results.values()
    array, header = np.ascontiguousarray(_as_array(values, context)), io.BytesIO()
    npy.write_array_header_1_0(header, npy.header_data_from_array_1_0(array))
    return [header.getvalue(), array.reshape(-1).view(np.uint8).data]


def _as_array(values: ByRow, context: Context) -> Any:
    """Make an array that loads without pickle. A row with no result is NaN, or empty text."""
    if isinstance(values, np.ndarray):
        return values
    series = pl.Series(values, strict=False)
    if series.dtype.is_numeric() or series.dtype in (pl.Boolean, pl.Null):
        context.reserve(8 * len(series))
        return (series.cast(pl.Float64) if series.has_nulls() else series).to_numpy()
    texts = series.cast(pl.String).fill_null("")
    distinct = texts.unique().sort()
    words = np.array(distinct.to_list(), str)
    context.reserve(len(texts) * (words.itemsize + 8))
    return words[distinct.search_sorted(texts).to_numpy()]
