"""Applying a plan: from encoded columns to the matrix that the engine sees."""

import math
from dataclasses import dataclass, field, fields, replace
from typing import Any

import numpy as np
import polars as pl

from app.engine.arrays import Data, Indices, Mask, Matrix
from app.engine.context import Context, current_context
from app.engine.kernels.distance.rows import largest_magnitude, to_unit_length
from app.engine.points import taken_rows
from app.errors import Unusable, WarningNote
from app.results import ByRow
from app.tables.preparation.data_issues import DataIssues
from app.tables.preparation.encode import MISSING, Encoded, encode_for
from app.tables.preparation.plan import Plan, spans
from app.tables.table import Table

LARGEST, SMALLEST = 1e140, 1e-140  # sums of squares stay within float64
_BLOCK_CELLS = 1 << 16  # A block stays in the cache through all the steps.
_ROW_BYTES = 44  # for all the labels, weights and distances that any work keeps by row
_NAME_COPIES = 3  # A column's name stands in that of each prepared column, and in their text.


@dataclass(kw_only=True)
class PreparedTable:
    """A table under a plan: which of its rows are kept, and what had to be made up for."""

    plan: Plan
    table: Table
    _encoded: Encoded | None
    kept: Indices | None  # the kept rows' places in the table; None where that is all of them
    issues: DataIssues
    advice: list[WarningNote] = field(default_factory=list)  # on the options

    @property
    def warnings(self) -> list[WarningNote]:
        return self.table.warnings + self.issues.warnings() + self.advice

    @property
    def encoded(self) -> Encoded:
        """The features in the data's own units."""
        if self._encoded is None:
            self._encoded = encode_for(self.plan, self.table)
        return self._encoded

    def forget_columns(self) -> None:
        """Free the parsed columns of a large file, which are parsed again if they are asked for."""
        if self.table.shed():
            self._encoded = None

    def by_table_row(self, values: ByRow) -> ByRow:
        """Put the kept rows' results in the table's places, with None for a dropped row."""
        if self.kept is None:
            return values
        if not isinstance(values, list):
            current_context().reserve(self.table.n_rows * (8 * math.prod(values.shape[1:]) + 16))
            places = pl.Series(dtype=pl.Int64).extend_constant(None, self.table.n_rows)
            return pl.Series(values).gather(places.scatter(self.kept, np.arange(len(self.kept))))
        result: list[Any] = [None] * self.table.n_rows
        for row, value in zip(self.kept.tolist(), values, strict=True):
            result[row] = value
        return result

    def rows(self, places: Any) -> Any:
        """Find the table's rows behind these places among the kept rows."""
        return places if self.kept is None else self.kept[places]

    def select(self, values: Any) -> Any:
        """Narrow values by table row to the kept rows."""
        return values if self.kept is None or values is None else values[self.kept]


@dataclass(kw_only=True)
class Prepared(PreparedTable):
    matrix: Data  # a row for each row that was kept

    def narrowed(self, places: Indices) -> Prepared:
        """Keep only these rows of the matrix."""
        return replace(
            self, matrix=taken_rows(self.matrix, places, current_context()), kept=self.rows(places)
        )

    def among(self, rows: Indices) -> Prepared:
        """Keep only those of these rows of the table that the matrix has."""
        table_rows = self.rows(np.arange(len(self.matrix)))
        return self.narrowed(np.flatnonzero(np.isin(table_rows, rows)))

    def without_matrix(self) -> PreparedTable:
        return PreparedTable(**{f.name: getattr(self, f.name) for f in fields(PreparedTable)})


def apply_plan(plan: Plan, table: Table, context: Context) -> Prepared:
    """Prepare a table under a plan that is already fitted."""
    encoded = encode_for(plan, table)
    matrix, kept, issues = complete_rows(encoded, plan.missing, plan.metric, context)
    return finish(plan, encoded, matrix, kept, issues, context)


def _largest(matrix: Data, context: Context) -> float:
    """Find the largest magnitude, or NaN if there is a gap."""
    parts = context.over_rows(
        lambda start, stop: largest_magnitude(matrix, start, stop), len(matrix), matrix.shape[1] / 4
    )
    return parts[0] if len(parts) == 1 else float(np.max(parts))


def _check_not_too_large(encoded: Encoded, matrix: Data) -> None:
    flat = matrix.reshape(-1)
    if max(float(np.fmax.reduce(flat)), -float(np.fmin.reduce(flat))) > LARGEST:
        row, column = np.argwhere(np.abs(matrix) > np.float64(LARGEST))[0]
        raise Unusable(
            "out_of_range",
            f"{matrix[row, column]} in {encoded.place(row, column)} is too large: "
            f"values must lie within {LARGEST:g} of zero, so that their squares can be summed.",
        )


def _category_gaps(encoded: Encoded) -> list[tuple[int, Mask]]:
    """List each category's first prepared column, with a mask of the rows that lack a value."""
    return [
        (span.start, codes == MISSING)
        for (feature, span), codes in zip(spans(encoded.features), encoded.values, strict=True)
        if feature.kind == "category"
    ]


def complete_rows(
    encoded: Encoded, missing: str, metric: str, context: Context
) -> tuple[Data, Indices | None, DataIssues]:
    """Build the raw matrix, choose the rows to keep, and count those that are dropped or filled."""
    names = sum(feature.width * len(feature.name) for feature in encoded.features)
    context.reserve(encoded.table.n_rows * _ROW_BYTES + _NAME_COPIES * names)
    matrix = encoded.matrix(context)
    kept, issues = _without_gaps(encoded, matrix, missing, context)
    if metric == "cosine" and missing == "drop":
        has_direction = np.logical_or.reduce(matrix, axis=1)
        rows = np.flatnonzero(has_direction) if kept is None else kept[has_direction[kept]]
        if n_zero := len(matrix if kept is None else kept) - len(rows):
            kept, issues = rows, replace(issues, zero_rows=n_zero)
    return matrix, kept, issues


def _without_gaps(
    encoded: Encoded, matrix: Data, missing: str, context: Context
) -> tuple[Indices | None, DataIssues]:
    largest = _largest(matrix, context)
    blank = [] if missing == "fill" or encoded.is_shared else _category_gaps(encoded)
    if not largest <= LARGEST:  # There is a gap, or a value that is too large.
        _check_not_too_large(encoded, matrix)
    elif 0 < largest < SMALLEST:
        raise Unusable(
            "out_of_range",
            f"Every value is under {SMALLEST:g}, too small to square. Rescale the data.",
        )
    elif not any(mask.any() for _, mask in blank):
        return None, encoded.issues
    gaps = np.isnan(matrix, out=context.empty(matrix.shape, np.bool_))
    for column, mask in blank:
        gaps[:, column] = mask
    incomplete = gaps.any(axis=1)
    issues = replace(encoded.issues, gap_columns=encoded.columns_with(np.logical_or.reduce(gaps)))
    if missing == "fill":
        return None, replace(issues, filled=int(incomplete.sum()))
    if missing == "drop":
        return np.flatnonzero(~incomplete), replace(issues, dropped=int(incomplete.sum()))
    row = int(incomplete.argmax())
    raise Unusable(
        "missing_value",
        f"The value in {encoded.place(row, int(gaps[row].argmax()))} is missing. Set `missing` to `fill` or `drop` when fitting.",
    )


def finish(
    plan: Plan,
    encoded: Encoded,
    matrix: Data,
    kept: Indices | None,
    issues: DataIssues,
    context: Context,
) -> Prepared:
    """Drop rows, fill gaps, scale and normalise the raw matrix from `complete_rows`."""
    steps, gaps = plan.steps, issues.filled
    if kept is not None:
        matrix = taken_rows(matrix, kept, context)
    if not (gaps or steps.changes_values or plan.metric == "cosine"):
        return Prepared(
            plan=plan,
            table=encoded.table,
            _encoded=encoded,
            matrix=np.ascontiguousarray(matrix),
            kept=kept,
            issues=issues,
        )
    result: Matrix = context.empty(matrix.shape) if encoded.is_shared else matrix
    size = _BLOCK_CELLS // matrix.shape[1] + 1

    def transform(start: int, stop: int) -> None:
        for first in range(start, stop, size):
            block = result[first : min(first + size, stop)]
            if result is not matrix:
                block[:] = matrix[first : first + len(block)]
            if gaps:
                np.copyto(block, steps.fill, where=np.isnan(block))
            if steps.changes_values:
                with np.errstate(over="ignore"):
                    steps.forward(block)
                np.clip(block, -LARGEST, LARGEST, out=block)
            if plan.metric == "cosine" and (zero := to_unit_length(block)) >= 0:
                row = first + zero if kept is None else kept[first + zero]
                raise Unusable(
                    "zero_row",
                    f"All of {encoded.table.place(row)} is zero, so it has no direction for "
                    "`metric=cosine`. A fit with `missing=drop` leaves such rows out.",
                )

    context.over_rows(transform, len(matrix), matrix.shape[1] * 2)
    return Prepared(
        plan=plan, table=encoded.table, _encoded=encoded, matrix=result, kept=kept, issues=issues
    )
