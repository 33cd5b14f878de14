"""Why a row is strange: the columns in which it is farthest from its neighbours."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Annotated, NotRequired, TypedDict

import numpy as np

from app.engine.arrays import Data, Indices, Labels, Matrix, Vector
from app.engine.context import Context
from app.engine.neighbors.index import NeighborIndex, Neighbors
from app.engine.points import rows_of
from app.results import Cell, about
from app.tables.formats.rows import as_text
from app.tables.preparation.apply import Prepared
from app.tables.preparation.encode import UNSEEN
from app.tables.preparation.globe import around
from app.tables.preparation.plan import Plan, signed_log, spans
from app.wording import numeral, shortened

_NEIGHBORS = 20  # enough for a steady median
_MOST_COPIES = 5  # of one neighbour, so that a pile of duplicates does not decide alone
_MOST_CAUSES, _MOST_NAMED = 5, 3  # in `columns`, and in the reason's words
_NOTABLE = 0.1  # of the distance; a column with less is not named, unless it is the first
_SHARED_LEVEL = 0.08
_DIGITS = 12  # More would show the rounding of preparing a value and undoing that.
_LONGEST_WORD = 200
_BLOCK_CELLS = 1 << 17
_EXPLANATION_BYTES = 2_000


class Cause(TypedDict):
    column: str
    value: Cell
    typical: Annotated[Cell, about("The neighbours' median, or their commonest category")]
    share: Annotated[float, about("Of the row's distance from that typical neighbour")]


class Explanation(TypedDict):
    row: int
    id: NotRequired[Cell]
    score: float
    reason: str
    columns: list[Cause]


@dataclass(frozen=True)
class Surroundings:
    """The rows that a strange one is compared with."""

    index: NeighborIndex
    rows: Data  # by location, as they were prepared
    view: Callable[[Data], Data]  # from there to the space of the index
    # Gives rows whose culprits are set right, by which their true neighbours are found.
    mended: Callable[[Matrix, Labels], Matrix] = lambda rows, _: rows


def explain(
    prepared: Prepared,
    strangest: Indices,
    scores: Vector,
    culprits: Labels,
    surroundings: Surroundings,
    context: Context,
) -> list[Explanation]:
    """`culprits` has for each of `strangest` the prepared column that is known to be at fault, or -1."""
    context.reserve(_EXPLANATION_BYTES * len(strangest))
    size, explanations = _BLOCK_CELLS // prepared.plan.width + 1, list[Explanation]()
    for start in range(0, len(strangest), size):
        with context.scope():
            context.reserve(80 * min(size, len(strangest)) * prepared.plan.width)
            places, known = strangest[start : start + size], culprits[start : start + size]
            rows = rows_of(prepared.matrix, places, context)
            typical = _typical(
                prepared.plan, surroundings.mended(rows.copy(), known), rows, surroundings, context
            )
            shares = _shares(prepared.plan, rows, typical, known, surroundings)
            causes = _Causes(prepared, places, rows, typical)
            order = np.argsort(-shares, axis=1, kind="stable")[:, :_MOST_CAUSES]
            ranked = zip(order.tolist(), np.take_along_axis(shares, order, 1).tolist(), strict=True)
            for at, (columns, own) in enumerate(context.checking(ranked)):
                found = causes.of(at, columns, own)
                row, score = causes.table_rows[at], scores.item(places[at])
                explanations.append(
                    {"row": row, "score": score, "reason": _reason(found), "columns": found}
                )
    return explanations


def _typical(
    plan: Plan, queries: Matrix, rows: Matrix, near: Surroundings, context: Context
) -> Matrix:
    """Find the median of each query's neighbours, and for a category their commonest."""
    index, typical = near.index, np.empty(rows.shape)
    k = min(_NEIGHBORS + 1, len(index) // 2 + 2, len(index))
    size = _BLOCK_CELLS // (k * plan.width) + 1

    def summarize(block: Neighbors) -> None:
        context.reserve(48 * min(size, len(block.queries)) * k * plan.width)
        for start in range(0, len(block.queries), size):
            some = block.queries[start : start + size]
            locations = block.locations[
                block.starts[start : start + len(some), None] + np.arange(k)
            ]
            values = near.rows[locations].astype(np.float64).transpose(0, 2, 1)
            is_other = (values != rows[some, :, None]).any(axis=1)
            weights = np.minimum(index.counts[locations], _MOST_COPIES) * is_other
            order = np.argsort(values, axis=2)
            totals = np.take_along_axis(weights[:, None, :], order, 2).cumsum(axis=2)
            middle = np.take_along_axis(
                order, (totals > totals[:, :, -1:] / 2).argmax(axis=2)[:, :, None], 2
            )
            own = np.take_along_axis(values, middle, 2)[:, :, 0]
            for span in plan.categories or ():
                votes = ((values[:, span] > 0) * weights[:, None, :]).sum(axis=2)
                own[:, span] = values[:, span].max(axis=2) * (
                    votes.argmax(axis=1)[:, None] == np.arange(votes.shape[1])
                )
                # A level that some of the neighbours have too is not what sets the row apart.
                is_shared = (votes * (rows[some, span] > 0)).sum(
                    axis=1
                ) > _SHARED_LEVEL * weights.sum(axis=1)
                own[is_shared, span] = rows[some[is_shared], span]
            # A row amid its neighbours is compared with the nearest of them.
            nearest = values[np.arange(len(some)), :, is_other.argmax(axis=1)]
            typical[some] = np.where((own == rows[some]).all(axis=1, keepdims=True), nearest, own)

    index.search(near.view(queries), k, context, summarize)
    return typical


def _shares(
    plan: Plan, rows: Matrix, typical: Matrix, culprits: Labels, near: Surroundings
) -> Matrix:
    """Share each row's distance out among the columns. All of a category's counts at its first."""
    gaps = np.abs(near.view(rows) - near.view(typical), dtype=np.float64)
    gaps /= np.maximum(gaps.max(axis=1, keepdims=True), 1e-300)
    gaps = gaps if plan.metric == "manhattan" else np.square(gaps)
    known = np.flatnonzero(culprits >= 0)
    gaps[known, culprits[known]] = np.maximum(
        gaps[known, culprits[known]], 1.01 * gaps[known].sum(axis=1) - gaps[known, culprits[known]]
    )
    for span in plan.categories or ():
        gaps[:, span.start], gaps[:, span.start + 1 : span.stop] = gaps[:, span].sum(axis=1), 0
    for place in plan.locations:
        (north, east), (usual_north, usual_east) = (
            place.degrees(plan.steps.backward(each)) for each in (rows, typical)
        )
        across = around(east - usual_east, 0) * np.cos(np.radians(north + usual_north) / 2)
        parts = np.square([north - usual_north, across, 0 * across]).T
        gaps[:, place.axes] = (
            gaps[:, place.axes].sum(axis=1, keepdims=True)
            * parts
            / np.maximum(parts.sum(axis=1, keepdims=True), 1e-300)
        )
    return np.asarray(gaps / np.maximum(gaps.sum(axis=1, keepdims=True), 1e-300))


class _Causes:
    """Writes some rows' cells, and the typical ones, as the caller's table would."""

    def __init__(self, prepared: Prepared, places: Indices, rows: Matrix, typical: Matrix) -> None:
        plan, self._encoded = prepared.plan, prepared.encoded
        self._names, self._typical, self._spans = (
            plan.column_names,
            typical,
            spans(self._encoded.features),
        )
        self._feature_of = np.repeat(
            np.arange(len(self._spans)), [f.width for f, _ in self._spans]
        ).tolist()
        self.table_rows: list[int] = prepared.rows(places).tolist()
        if (
            plan.metric == "cosine"
        ):  # Neighbours only give a direction, so they take the row's own length.
            typical = (
                typical
                * np.array([self._length(plan, at, row) for at, row in enumerate(rows)])[:, None]
            )
        self._own_units = plan.steps.backward(typical)
        for place in plan.locations:
            self._own_units[:, place.axes[:2]] = np.column_stack(
                place.degrees(self._own_units)
            ).round(9)
        self._offsets = plan.steps.offset

    def _length(self, plan: Plan, at: int, row: Vector) -> float:
        column = int(np.abs(row).argmax())
        feature, span = self._spans[self._feature_of[column]]
        value = 1.0
        if feature.kind != "category":
            value = self._encoded.values[self._feature_of[column]].item(
                self.table_rows[at], column - span.start
            )
        values = np.array([plan.steps.fill[column] if value != value else value])
        logged = signed_log(values) if plan.steps.logged[column] else values
        return float(
            (logged[0] - plan.steps.offset[column]) / plan.steps.unit[column] / row[column]
        )

    def of(self, at: int, columns: list[int], shares: list[float]) -> list[Cause]:
        causes: list[Cause] = []
        for column, share in zip(columns, shares, strict=True):
            if not share or (causes and share < _NOTABLE):
                break
            name, value, typical = self._cells(at, column)
            is_gap = value is None or value != value
            if value != typical and not (is_gap and causes):
                causes.append({"column": name, "value": value, "typical": typical, "share": share})
        return causes

    def _cells(self, at: int, column: int) -> tuple[str, Cell, Cell]:
        place, row, encoded = self._feature_of[column], self.table_rows[at], self._encoded
        (feature, span), values = self._spans[place], encoded.values[place]
        if feature.kind == "category":
            code, levels = values.item(row), self._typical[at, span]
            typical = feature.cell(int(levels.argmax())) if levels.any() else None
            if code == UNSEEN:
                return (
                    feature.name,
                    as_text(encoded.table.as_typed(encoded.positions[place])[row]),
                    typical,
                )
            return feature.name, feature.cell(code), typical
        usual = rounded(
            self._own_units.item(at, column), 0.0 if feature.partner else self._offsets.item(column)
        )
        return (
            self._names[column],
            feature.cell(values.item(row, column - span.start)),
            feature.cell(usual),
        )


def rounded(value: float, offset: float) -> float:
    """Round off what preparing a value with that offset, and undoing it, may have added."""
    return (
        round(value, _DIGITS - 1 - math.floor(math.log10(max(abs(value), abs(offset), 1e-300))))
        + 0.0
    )


def _reason(causes: list[Cause]) -> str:
    parts = []
    for cause in causes[:_MOST_NAMED]:
        cells = cause["value"], cause["typical"]
        value, typical = (in_words(cell) for cell in cells)
        if value == typical:
            value, typical = (in_words(cell, 15) for cell in cells)
        parts.append(f"{in_words(cause['column'])} is {value}, where similar rows have {typical}")
    return "; ".join(parts) or "no single column stands out"


def in_words(cell: Cell, digits: int = 6) -> str:
    if cell is None or cell != cell:
        return "missing"
    if isinstance(cell, float):
        return numeral(cell, digits)
    return shortened(as_text(cell), _LONGEST_WORD)
