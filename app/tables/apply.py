"""Applying a plan: from encoded columns to the matrix that the engine sees."""

from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from app.engine.context import Context
from app.engine.kernels.jit import Data, Indices, Matrix
from app.engine.kernels.rows import largest_magnitude, to_unit_length
from app.errors import Notice, Unusable
from app.tables.encode import MISSING, Encoded, encode_for
from app.tables.flaws import Flaws
from app.tables.plan import Plan, spans
from app.tables.table import Table

LARGEST, SMALLEST = 1e140, 1e-140  # sums of squares stay within float64
_BLOCK_CELLS = 1 << 16


@dataclass
class Prepared:
    plan: Plan
    table: Table
    _source: Encoded | None
    matrix: Data  # a row for each row that was kept
    kept: Indices | None  # their places in the table; None where that is all of them
    flaws: Flaws
    advice: list[Notice] = field(default_factory=list)  # on the options

    @property
    def notices(self) -> list[Notice]:
        return self.table.notices + self.flaws.notices() + self.advice

    @property
    def source(self) -> Encoded:
        """The features in the data's own units."""
        if self._source is None:
            self._source = encode_for(self.plan, self.table)
        return self._source

    def narrowed(self, places: Indices) -> "Prepared":
        """With only these rows of the matrix."""
        return replace(self, matrix=self.matrix[places], kept=self.rows(places))

    def among(self, rows: Indices) -> "Prepared":
        """With only those of these rows of the table that the matrix has."""
        return self.narrowed(np.flatnonzero(np.isin(self.rows(np.arange(len(self.matrix))), rows)))

    def make_room(self) -> None:
        """Before the engine runs: a large file is not held as text, columns and matrix at once."""
        if self.table.shed():
            self._source = None

    def drop_matrix(self) -> None:
        """After the engine has run, to make room for the columns again."""
        self.matrix = self.matrix[:0].copy()

    def spread(self, values: Any) -> Any:
        """Per-row results in the table's places, with None for a dropped row."""
        if self.kept is None:
            return values
        result: list[Any] = [None] * self.table.n_rows
        for row, value in zip(
            self.kept.tolist(), values if isinstance(values, list) else values.tolist(), strict=True
        ):
            result[row] = value
        return result

    def rows(self, places: Any) -> Any:
        """The table's rows behind these rows of the matrix."""
        return places if self.kept is None else self.kept[places]

    def select(self, values: Any) -> Any:
        """Values by table row, narrowed to the rows of the matrix."""
        return values if self.kept is None or values is None else values[self.kept]


def apply_plan(plan: Plan, table: Table, context: Context) -> Prepared:
    source = encode_for(plan, table)
    prepared = finish(plan, source, *complete_rows(source, plan.missing, context), context)
    if unseen := source.unseen():
        prepared.flaws += Flaws(unseen=unseen)
    return prepared


def _extremes(matrix: Data, context: Context) -> float:
    """The largest magnitude, or NaN if there is a gap."""
    parts = context.over_rows(
        lambda start, stop: largest_magnitude(matrix, start, stop), len(matrix), matrix.shape[1] / 4
    )
    return parts[0] if len(parts) == 1 else float(np.max(parts))


def _first_out_of_range(matrix: Data) -> Indices:
    flat = matrix.reshape(-1)
    if not max(float(np.fmax.reduce(flat)), -float(np.fmin.reduce(flat))) > LARGEST:
        return np.empty((0, 2), np.int64)
    return np.argwhere(np.abs(matrix) > np.float64(LARGEST))[:1]


def complete_rows(
    source: Encoded, missing: str, context: Context
) -> tuple[Data, Indices | None, int]:
    """The raw matrix, the rows to keep, and how many rows have gaps to fill."""
    n, width = source.table.n_rows, sum(feature.width for feature in source.features)
    context.reserve(n * (width * (8 if source.is_shared else 20) + 64))  # with the engine's share
    matrix = source.matrix(context)
    largest = _extremes(matrix, context)
    blank = (
        [
            (span.start, codes == MISSING)
            for (feature, span), codes in zip(spans(source.features), source.values, strict=True)
            if feature.kind == "category"
        ]
        if missing != "fill" and not source.is_shared
        else []
    )
    if not largest <= LARGEST:
        for row, column in _first_out_of_range(matrix):
            raise Unusable(
                "out_of_range",
                f"{matrix[row, column]} in {source.place(row, column)} is too large: "
                f"values must lie within {LARGEST:g} of zero, so that their squares can be summed.",
            )
    elif 0 < largest < SMALLEST:
        raise Unusable(
            "out_of_range",
            f"Every value is under {SMALLEST:g}, too small to square. Rescale the data.",
        )
    elif not any(mask.any() for _, mask in blank):
        return matrix, None, 0
    gaps = np.isnan(matrix)
    for column, mask in blank:
        gaps[:, column] = mask
    incomplete = gaps.any(axis=1)
    if missing == "fill":
        return matrix, None, int(incomplete.sum())
    if missing == "drop":
        return matrix, np.flatnonzero(~incomplete), 0
    row = int(incomplete.argmax())
    raise Unusable(
        "missing_value",
        f"The value in {source.place(row, int(gaps[row].argmax()))} is missing. Set `missing` to `fill` or `drop` when fitting.",
    )


def finish(
    plan: Plan, source: Encoded, matrix: Data, kept: Indices | None, gaps: int, context: Context
) -> Prepared:
    steps, flaws = plan.steps, Flaws(0 if kept is None else len(matrix) - len(kept), gaps)
    if kept is not None:
        matrix = matrix[kept]
    if not (gaps or steps.changes_values or plan.metric == "cosine"):
        return Prepared(plan, source.table, source, np.ascontiguousarray(matrix), kept, flaws)
    result: Matrix = np.empty(matrix.shape) if source.is_shared else matrix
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
                    f"All of {source.table.place(row)} is zero, so it has no direction for `metric=cosine`.",
                )

    context.over_rows(transform, len(matrix), matrix.shape[1] * 2)
    return Prepared(plan, source.table, source, result, kept, flaws)
