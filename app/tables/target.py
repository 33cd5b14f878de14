"""The target of a classification or a regression."""

from collections.abc import Collection
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np

from app.engine.arrays import Indices, Vector
from app.engine.neighbors.voter import Targets
from app.errors import Unusable, WarningNote, listed, quoted
from app.tables.columns.cells import Cells, Notation
from app.tables.columns.gap_codes import HIGHEST_NEGATIVE_CODE
from app.tables.columns.levels import label_key
from app.tables.columns.names import named_as_amount, named_as_group
from app.tables.per_row import column_or_list, per_row
from app.tables.preparation.apply import LARGEST
from app.tables.preparation.data_issues import DataIssues
from app.tables.table import Table

Task = Literal["classification", "regression"]

_FEW_VALUES = 30  # More different whole numbers than this are a quantity rather than classes.
_LEAST_COUNTS = 10  # Fewer different whole numbers may well be grades, which are classes.
_THIN_TAIL = 4  # Counts thin out to their ends, by this factor; numbered classes do not.
_SPELLING_ROWS = 1_000  # These show how the gaps are spelt.
_MOST_CLASSES = 50_000  # A target with more is likelier an id or free text.
_HIGH_VARIETY = 0.5  # Below this, the dear count of all distinct values is skipped.


@dataclass(frozen=True)
class Target:
    values: Vector  # by table row: a number or a class's place; NaN where there is none
    classes: list[Any] | None  # None for regression
    column: str | None
    balanced: bool
    warnings: tuple[WarningNote, ...] = ()

    @property
    def task(self) -> Task:
        return "regression" if self.classes is None else "classification"

    @property
    def n_classes(self) -> int:
        return len(self.classes or ())

    def of(self, rows: Any) -> Targets:
        """Give these rows' targets in the form that the engine takes."""
        return Targets(self.values[rows], self.n_classes, self.balanced)


def read_target(
    table: Table,
    given: str | list[Any] | None,
    task: str,
    balanced: bool,
    missing_values: tuple[str, ...] | None,
    known_keys: Collection[str] | None = None,
) -> Target:
    """Read the target as classes or as numbers. With `task=auto`, its values decide which."""
    if given is None:
        raise Unusable(
            "missing_option",
            "`target` is required: the column to predict, or a value for each row.",
        )
    given = column_or_list(table, given)
    found = per_row(table, given, "target")
    cells = Cells(found.table, found.position, Notation(missing_values, real_words=known_keys))
    column = cells.name if isinstance(given, str) else None
    if cells.kind == "vector":
        raise Unusable("invalid_option", "`target` should have one value for each row, not a list.")
    if task == "regression" or (task == "auto" and _is_quantity(cells)):
        cells = cells.with_gap_codes()
        values, classes = cells.numbers, None
        too_large = np.abs(values) > LARGEST
        if too_large.any():
            row = int(too_large.argmax())
            raise Unusable("out_of_range", f"The target in {table.place(row)} is too large.")
    else:
        cells = _without_negative_codes(cells, known_keys or ())
        values, classes = _classes(cells, given)
    if np.isnan(values).all():
        raise Unusable("no_rows", "No row has a target to learn from.")
    if classes is None and balanced:
        raise Unusable(
            "invalid_option",
            "`class_weight` needs classes. Set `task=classification` if the target has them.",
        )
    return Target(values, classes, column, balanced, _warnings(cells, values))


def _without_negative_codes(cells: Cells, known_keys: Collection[str]) -> Cells:
    """Read -999 among classes as a gap. A class 99, such as "other", may be meant."""
    if (
        cells.kind != "number"
        or cells.strays is not None
        or not cells.ends[0] <= HIGHEST_NEGATIVE_CODE
    ):
        return cells
    coded = cells.with_gap_codes()
    found = coded.notation.gap_codes.found
    are_gaps = all(code < 0 and label_key(code) not in known_keys for code in found)
    return coded if are_gaps else cells


def _warnings(cells: Cells, values: Vector) -> tuple[WarningNote, ...]:
    if not len(gaps := np.flatnonzero(np.isnan(values))):
        return ()
    message = (
        f"{len(gaps):,} rows have no value in {quoted(cells.name)}, and were left out of training."
    )
    if cells.kind == "word" and cells.is_text:
        spellings = cells.text.gather(gaps[:_SPELLING_ROWS]).str.strip_chars().drop_nulls()
        if words := [word for word in spellings.unique(maintain_order=True) if word]:
            message += (
                f" If {listed(words)} is a class, fit with an empty list of `missing_values`."
            )
    coded = DataIssues(coded={cells.name: cells.coded} if cells.coded else {})
    return *coded.warnings(), WarningNote(code="rows_without_target", message=message)


def _is_quantity(cells: Cells) -> bool:
    if cells.kind != "number" or cells.position in cells.table.nominal:
        return False
    if cells.strays is not None and cells.n_distinct <= _FEW_VALUES:
        return False
    known = cells.numbers[~np.isnan(cells.numbers)]
    if (known != np.floor(known)).any():
        return True
    counts = np.unique(known, return_counts=True)[1]
    if len(counts) <= 2 or (named_as_group(cells.name) and 2 * len(counts) <= len(known)):
        return False
    if len(counts) > min(_FEW_VALUES, len(known) // 2) or named_as_amount(cells.name):
        return True
    return len(counts) > _LEAST_COUNTS and _rise_and_fall(counts)


def _rise_and_fall(counts: Indices) -> bool:
    """Tell whether the frequencies of successive values follow one curve down to a thin tail."""
    roots = np.sqrt(counts)  # Chance moves each by about a half, whatever its size.
    is_smooth = np.abs(np.diff(roots)).sum() < 2 * roots.max() + len(roots) * 0.75
    return bool(is_smooth and _THIN_TAIL * counts[-1] < counts.max())


def _classes(cells: Cells, given: str | list[Any]) -> tuple[Vector, list[Any]]:
    """Find each row's class, and the classes: sorted, and of the JSON type in which they came."""
    if cells.variety > _HIGH_VARIETY and cells.n_distinct > _MOST_CLASSES:
        raise Unusable(
            "too_many_categories",
            f"The target {quoted(cells.name)} has {cells.n_distinct:,} classes; the limit is {_MOST_CLASSES:,}.",
        )
    levels = cells.labels
    classes = levels.values
    if isinstance(given, list):
        firsts = np.full(len(classes) + 1, len(given))
        np.minimum.at(firsts, levels.codes, np.arange(len(given)))
        classes = [
            given[row] if type(given[row]) is not type(shown) else shown
            for row, shown in zip(firsts.tolist(), classes, strict=False)
        ]
    order = class_order(classes)
    places = np.append(np.argsort(order), np.nan)
    return places[levels.codes], [classes[place] for place in order]


def class_order(classes: list[Any]) -> list[int]:
    """Sort the classes' places: numbers before text, each in their own order."""
    return sorted(
        range(len(classes)), key=lambda place: (isinstance(classes[place], str), classes[place])
    )
