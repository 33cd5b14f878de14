"""From a request's options to the rows that are set aside and the folds of the rest."""

from dataclasses import dataclass

import numpy as np

from app.engine.arrays import Indices, Labels, Vector
from app.engine.context import Context
from app.engine.neighbors.voter import mostly_distinct
from app.engine.points import distinct_rows
from app.engine.validation.splits import (
    Folds,
    set_aside,
    set_aside_latest,
    shuffled_folds,
    time_folds,
)
from app.errors import Unusable, WarningNote
from app.schemas.cross_validate import CrossValidateOptions
from app.tables.per_row import per_row
from app.tables.preparation.apply import Prepared


@dataclass(frozen=True)
class Splits:
    """Rows are places in the prepared matrix; a fold's rows are places in `rows`."""

    rows: Indices
    test_rows: Indices
    rounds: list[Folds]  # one for each repeat
    one_out: bool
    units: Labels  # by place in `rows`: the same for rows that stay together
    warnings: list[WarningNote]


def split_rows(
    options: CrossValidateOptions,
    prepared: Prepared,
    rows: Indices,
    strata: Labels,
    context: Context,
) -> Splits:
    splitter = options.splitter
    rng, warnings = np.random.default_rng(options.seed), []
    marks = _marks(options, splitter, prepared, rows) if splitter else np.empty(0)
    if splitter == "group_column":
        units = _renumbered(marks)
    else:
        units, firsts = distinct_rows(prepared.matrix[rows], context)
        if not mostly_distinct(len(firsts), len(rows)):
            units = np.arange(len(rows), dtype=np.int32)
        elif len(firsts) < len(rows) and not splitter:
            message = f"{len(rows) - len(firsts):,} rows repeat an earlier one exactly. Each stayed in the fold of its original."
            warnings.append(WarningNote(code="copies_kept_together", message=message))
    aside = np.zeros(len(rows), np.bool_)
    if options.test_size:
        share = options.test_size / len(rows) if options.test_size >= 1 else options.test_size
        if share >= 1:
            raise Unusable(
                "invalid_option",
                f"`test_size` must leave some of the {len(rows):,} rows to train on.",
            )
        aside = (
            set_aside_latest(marks, share)
            if splitter == "time_column"
            else set_aside(units, strata, share, rng)
        )
    rest = ~aside
    rounds = _rounds(
        options,
        splitter,
        marks[rest] if splitter else marks,
        _renumbered(units[rest]),
        strata[rest],
        rng,
    )
    return Splits(
        rows[rest],
        rows[aside],
        rounds,
        options.folds == "loo" and not splitter,
        units[rest],
        warnings,
    )


def _marks(
    options: CrossValidateOptions, splitter: str, prepared: Prepared, rows: Indices
) -> Vector:
    """Give each row's time, or a number for its group or fold, in the order of their names."""
    cells = per_row(prepared.table, getattr(options, splitter), splitter)
    if splitter == "time_column":
        marks = cells.numbers if cells.kind == "number" else cells.days
    else:
        levels = cells.labels
        ranks = np.argsort(np.argsort(levels.values, kind="stable"))
        marks = np.append(ranks, np.nan)[levels.codes]
    marks = marks[prepared.rows(rows)]
    if np.isnan(marks).any():
        gap = np.isnan(marks).argmax()
        place = prepared.table.place(prepared.rows(rows[gap]), cells.position)
        raise Unusable(
            "missing_value", f"`{splitter}` needs a value in every row, but {place} has none."
        )
    return np.asarray(marks)


def _renumbered(values: Vector | Labels) -> Labels:
    return np.unique(values, return_inverse=True)[1].astype(np.int32)


def _rounds(
    options: CrossValidateOptions,
    splitter: str,
    marks: Vector,
    units: Labels,
    strata: Labels,
    rng: np.random.Generator,
) -> list[Folds]:
    if splitter in ("fold_column", "time_column"):
        units = _renumbered(marks)
    most = int(units.max()) + 1
    if splitter == "time_column":
        most -= 1  # the oldest rows are never held out
    count = options.folds if isinstance(options.folds, int) and splitter != "fold_column" else most
    if "folds" not in options.model_fields_set:
        count = min(count, most)
    if count > most or most < 2:
        raise Unusable(
            "too_few_rows",
            f"The rows can be parted into {most} folds at most, and {max(count, 2)} are needed.",
        )
    if splitter == "time_column":
        return [time_folds(marks, count)]
    if splitter == "fold_column" or options.folds == "loo":
        return [Folds(units.astype(np.int64), count)]
    return [shuffled_folds(units, strata, count, rng) for _ in range(options.repeats)]


def check_largest_k(k: int, largest: int, rows: str) -> None:
    if k > largest:
        raise Unusable(
            "too_few_rows",
            f"k is {k}, but a fold trains on {largest} {rows}, so the largest k is {largest}.",
        )
