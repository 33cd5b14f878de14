"""A sample of all parts, with enough odd rows added that its columns look like the whole's."""

from dataclasses import dataclass
from functools import partial

import numpy as np
import polars as pl

from app.engine.arrays import Indices
from app.engine.context import Context
from app.sources.files import Source, SourceTable
from app.sources.runner import Runner
from app.sources.shards import Shard
from app.tables.columns.role import FEW_SPELLINGS, MOST_LEVELS
from app.tables.per_row import sample_weights

SAMPLE_CELLS = 1 << 21  # The sample is prepared in memory, so it is about as large as a part.
# Wide data still needs enough rows for its medians, and narrow data gains little from more.
_LEAST_ROWS, _MOST_ROWS = 2_000, 200_000
_ENOUGH_NUMBERS = 5  # Beside null and NaN, these show that a column has more than two values.
# A column's first rows mostly hold enough different values, and spare a pass over the rest.
_HEAD_ROWS, _NUMBER_HEAD_ROWS = 5_000, 64


@dataclass(frozen=True)
class _Rows:
    frame: pl.DataFrame
    numbers: Indices  # among all rows

    def at(self, places: Indices) -> _Rows:
        return _Rows(self.frame[places], self.numbers[places])

    def __add__(self, later: _Rows) -> _Rows:
        return _Rows(pl.concat([self.frame, later.frame]), np.append(self.numbers, later.numbers))


@dataclass(frozen=True)
class Sample:
    """Rows drawn at random, and witnesses: rows that show values which a draw could miss."""

    drawn: _Rows  # each row as likely as any other
    witnesses: _Rows
    weight: float  # of all rows

    def table(self, source: Source, size: int) -> tuple[SourceTable, Indices]:
        """Join the witnesses to at most `size` drawn rows, and find where the drawn ones are."""
        count = len(self.drawn.numbers)
        drawn = self.drawn.at(np.random.default_rng(0).permutation(count)[:size])
        both = drawn + self.witnesses
        rows = both.at(np.unique(both.numbers, return_index=True)[1])
        table = SourceTable(source, rows.frame.rechunk(), rows.numbers)
        return table, np.flatnonzero(np.isin(rows.numbers, drawn.numbers))


def sample_size(row_cells: int) -> int:
    """Choose how many rows to draw, where each holds `row_cells` values."""
    return int(np.clip(SAMPLE_CELLS // row_cells, _LEAST_ROWS, _MOST_ROWS))


def draw_sample(
    source: Source, categorical: set[str], weight_column: str | None, runner: Runner
) -> Sample:
    share = sample_size(source.row_cells) / source.n_rows
    function = partial(_sample_shard, share, categorical, weight_column)
    merge = partial(_merge, categorical)
    with runner.context.scope():
        sample: Sample = runner.shards(source, 0).map_reduce(function, "sampling", merge)
    return sample


def _sample_shard(
    share: float, categorical: set[str], weight_column: str | None, shard: Shard, _: Context
) -> Sample:
    part = shard.part
    rows = _Rows(part.read(), np.arange(part.start, part.stop))
    count = min(round(part.stop * share) - round(part.start * share), part.n_rows)
    drawn = np.sort(np.random.default_rng(part.start).choice(part.n_rows, count, replace=False))
    weights = sample_weights(SourceTable(part, rows.frame, rows.numbers), weight_column)
    weight = part.n_rows if weights is None else weights.sum()
    return Sample(_copied(rows.at(drawn)), _copied(_witnesses(rows, categorical)), float(weight))


def _copied(rows: _Rows) -> _Rows:
    """Copy rows out of their part, since texts picked from it would keep all its text in memory."""
    return _Rows(pl.read_ipc(rows.frame.write_ipc(None).getvalue()), rows.numbers)


def _merge(categorical: set[str], first: Sample, later: Sample) -> Sample:
    witnesses = _witnesses(first.witnesses + later.witnesses, categorical)
    return Sample(first.drawn + later.drawn, witnesses, first.weight + later.weight)


def _witnesses(rows: _Rows, categorical: set[str]) -> _Rows:
    """Pick the rows that show what each column holds.

    They have its first few different values, a gap among them, and its ends: twice, which shows a
    code such as 999 to be no accident.
    """
    places = {0}
    for name in rows.frame.columns:
        column = rows.frame.get_column(name).alias("")
        if column.dtype.is_nested() or column.dtype == pl.Null:
            continue
        numeric, named = column.dtype.is_numeric(), name in categorical
        if named:
            enough, head_rows = MOST_LEVELS + 1, _HEAD_ROWS
        elif numeric:
            enough, head_rows = _ENOUGH_NUMBERS, _NUMBER_HEAD_ROWS
        else:
            enough, head_rows = FEW_SPELLINGS + 1, _HEAD_ROWS
        firsts = column.head(head_rows).arg_unique()
        if len(firsts) < enough:
            firsts = column.arg_unique()
        places.update(firsts.head(enough))
        if numeric and not named:
            for end in (column.min(), column.max()):
                places.update((column == end).arg_true().head(2) if end is not None else ())
    return rows.at(np.array(sorted(places)))
