"""Saying so when a good score hides that a rare class is hardly ever found."""

import numpy as np

from app.engine.arrays import Indices, Vector
from app.errors import WarningNote, quoted
from app.tables.formats.rows import as_text
from app.tables.target import Target

_RARE = 0.5  # of the rows that a class would have if all were of one size
_FEW_FOUND = 0.25
_LEAST_ROWS, _LEAST_TRIED = 5, 2  # Fewer say little about the model.
_MOST_SHOWN = 3


def class_sizes(values: Vector, n_classes: int) -> Indices:
    return np.bincount(values[~np.isnan(values)].astype(np.int64), minlength=n_classes)


def hardly_found(sizes: Indices, tried: Indices, found: Indices) -> Indices:
    """List the largest few of the rare classes of which few held-out rows were found."""
    is_rare = (sizes >= _LEAST_ROWS) & (sizes < _RARE * sizes.mean())
    missed = np.flatnonzero(is_rare & (tried >= _LEAST_TRIED) & (found < _FEW_FOUND * tried))
    return missed[np.argsort(-tried[missed], kind="stable")[:_MOST_SHOWN]]


def missed_classes(target: Target, actual: Vector, predicted: Vector) -> list[WarningNote]:
    """Judge by the predictions for held-out rows."""
    if not (classes := target.classes):
        return []
    sizes, tried, found = (
        class_sizes(values, len(classes))
        for values in (target.values, actual, actual[actual == predicted])
    )
    if not len(shown := hardly_found(sizes, tried, found)):
        return []
    counts = ", and ".join(
        f"{found[c]:,} of {tried[c]:,} of the class {quoted(as_text(classes[c]))}" for c in shown
    )
    message = f"Among held-out rows, the model finds only {counts}."
    if not target.balanced:
        message += " `class_weight=balanced` finds more, at the cost of false alarms."
    return [WarningNote(code="rare_class_missed", message=message)]
