"""Telling the caller, and the metrics, when the rows that are predicted are no longer like the fit's."""

import threading
from collections import OrderedDict
from dataclasses import dataclass

import numpy as np

from app.engine.drift import LEAST_ROWS, Shifts, Tally, Usual
from app.errors import WarningNote, listed, quoted
from app.models.base import Model
from app.models.reasons import in_words, rounded
from app.schemas.drift import ColumnShift, PredictedRows
from app.tables.preparation.apply import Prepared
from app.tables.preparation.plan import Plan, spans

_WINDOW = 200  # rows, which are judged together however they arrived
_MOST_STREAMS, _MOST_COUNTS = 256, 2_000_000  # The least recently used go first.
_MOST_LISTED = 50


@dataclass
class _Stream:
    size: int  # of its counts
    tally: Tally | None = None
    n_shifted: int | None = None  # columns, in the last full window


class DriftWatch:
    """Each model's latest rows in this process, as counts."""

    def __init__(self) -> None:
        self._streams: OrderedDict[str, _Stream] = OrderedDict()
        self._size, self._lock = 0, threading.Lock()
        self.windows = {"steady": 0, "shifted": 0}

    def add(self, model_id: str, usual: Usual, tally: Tally) -> None:
        with self._lock:
            if (stream := self._streams.get(model_id)) is None:
                stream = self._streams[model_id] = _Stream(tally.counts.size)
                self._size += stream.size
            self._streams.move_to_end(model_id)
            while len(self._streams) > _MOST_STREAMS or self._size > _MOST_COUNTS:
                self._size -= self._streams.popitem(last=False)[1].size
            window = stream.tally = tally if stream.tally is None else stream.tally + tally
            if window.n_rows < _WINDOW:
                return
            stream.tally = None
        n_shifted = len(usual.shifts(window).columns)
        with self._lock:
            stream.n_shifted = n_shifted
            self.windows["shifted" if n_shifted else "steady"] += 1

    def forget(self, model_id: str) -> None:
        with self._lock:
            self._size -= self._streams.pop(model_id, _Stream(0)).size

    def shifted_columns(self) -> dict[str, int]:
        with self._lock:
            return {
                key: each.n_shifted
                for key, each in self._streams.items()
                if each.n_shifted is not None
            }


def tally_of(model: Model, prepared: Prepared) -> Tally | None:
    if model.usual is None:
        return None
    unseen, by_column = prepared.issues.unseen, {}
    for feature, span in spans(model.plan.features) if unseen else ():
        if feature.kind == "category" and feature.name in unseen:
            by_column[span.start] = unseen[feature.name][0]
    return model.usual.tally(prepared.matrix, by_column)


def report_drift(
    response: PredictedRows,
    model: Model,
    tally: Tally | None,
    watch: DriftWatch,
    model_id: str | None,
) -> None:
    """Add the figures and any warning to a response. Rows for a registered model join its stream."""
    if model.usual is None or tally is None:
        return
    if model_id is not None:
        watch.add(model_id, model.usual, tally)
    if tally.n_rows < LEAST_ROWS:
        return
    figures = _figures(model.plan, model.usual.shifts(tally))
    response.drift = figures[:_MOST_LISTED]
    if figures:
        has_gaps = any(warning["code"] == "gaps_filled" for warning in response.warnings)
        message = (
            f"These rows differ from those of the fit in {listed(each['column'] for each in figures)}."
            f"{_in_figures(figures[0])}{' Gaps count as the median that fills them.' if has_gaps else ''}"
        )
        response.warnings = [*response.warnings, WarningNote(code="data_shifted", message=message)]


def _in_figures(shift: ColumnShift) -> str:
    if shift["value"] is None and shift["side"] != "new":
        return ""
    condition = (
        "new to the model"
        if shift["side"] == "new"
        else f"{shift['side']} {in_words(shift['value'])}"
    )
    return (
        f" In {quoted(shift['column'])}, {shift['now']:.0%} of the values are {condition}, "
        f"against {shift['before']:.0%} in the fit."
    )


def _figures(plan: Plan, shifts: Shifts) -> list[ColumnShift]:
    """Give each input column's largest shift, as a share that has grown or that of a category's level."""
    if not len(shifts.columns):
        return []
    edges = np.zeros((1, plan.width))
    edges[0, shifts.columns] = shifts.edges
    values, found = plan.steps.backward(edges)[0], dict[str, ColumnShift]()
    features = [
        (feature, span.start)
        for feature, span in spans(plan.features)
        for _ in range(feature.width)
    ]
    by_column = (shifts.columns, shifts.is_lowest, shifts.before, shifts.now)
    for column, is_lowest, before, now in zip(*(each.tolist() for each in by_column), strict=True):
        (feature, start), name = features[column], plan.column_names[column]
        shift = ColumnShift(
            column=name,
            side="below" if is_lowest else "at most",
            value=None,
            before=before,
            now=now,
        )
        if feature.kind == "category":
            shift |= {"column": feature.name, "side": "new"}
            if not is_lowest:
                shift |= {
                    "side": "equal to",
                    "value": feature.levels[column - start],
                    "before": 1 - before,
                    "now": 1 - now,
                }
        else:
            if now < before:
                shift |= {"side": "above", "before": 1 - before, "now": 1 - now}
            if (
                feature.partner is None and plan.metric != "cosine"
            ):  # Else it is no value of the caller's.
                shift["value"] = feature.cell(
                    rounded(values.item(column), plan.steps.offset.item(column))
                )
        if shift["side"] == "new" or shift["column"] not in found:
            found[shift["column"]] = shift
    return list(found.values())
