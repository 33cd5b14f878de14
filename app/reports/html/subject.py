"""What a report is about, in the caller's own terms: the file, its rows and its columns."""

from collections.abc import Sequence
from dataclasses import dataclass

from app.reports.html.report import Listing
from app.reports.html.text import label
from app.results import Cell, RowIds
from app.services.answer import Origin
from app.tables.preparation.plan import Preparation
from app.tables.table import Table

_MOST_COLUMNS = 200
_ROLES = {
    "numeric": "a number",
    "categorical": "a category",
    "ordinal": "a rating",
    "location": "a place",
    "id": "the row's name",
    "target": "what to predict",
    "ignored": "left out",
}
_SCALES = {"none": "Numbers were compared as they are."}
_GAPS = {"fill": " Any gaps were filled.", "drop": " Any rows with gaps were left out."}


@dataclass(frozen=True)
class Subject:
    origin: Origin
    preparation: Preparation

    @property
    def asked(self) -> Table | None:
        """The table whose rows got the results."""
        return self.origin.queries or self.origin.data

    @property
    def target(self) -> str | None:
        columns = self.preparation["columns"]
        return next((self.column(c["name"]) for c in columns if c["role"] == "target"), None)

    @property
    def facts(self) -> list[tuple[str, str]]:
        origin = self.origin
        named = {
            "Data": origin.source or _described(origin.data),
            "New rows": _described(origin.queries),
            "Predicting": self.target,
            "Model": origin.model,
        }
        return [(name, value) for name, value in named.items() if value]

    def column(self, name: str) -> str:
        is_position = name.isdigit() and not (self.asked is not None and self.asked.named)
        return f"column {name}" if is_position else label(name or "(no name)")

    def rows(
        self, rows: Sequence[int], ids: RowIds | dict[int, Cell] | None, table: Table | None
    ) -> list[str]:
        """Name rows by id, else by their line in the file, else by position."""
        lines = None if table is None else table.lines(rows)
        names = (
            [f"row {row:,}" for row in rows] if lines is None else [f"line {n:,}" for n in lines]
        )
        if ids is None:
            return names
        known = (ids[row] for row in rows)
        return [
            name if own in (None, "") else label(own)
            for name, own in zip(names, known, strict=True)
        ]

    def about_rows(self, ids: RowIds | None) -> str:
        is_by_position = ids is None and (self.asked is None or self.asked.lines([]) is None)
        return "Rows are counted from 0." if is_by_position else ""

    def columns(self) -> Listing:
        preparation, columns = self.preparation, self.preparation["columns"]
        note = _SCALES.get(preparation["scale"], "Numbers were brought to a common scale.")
        note += _GAPS.get(preparation["missing"], "")
        if preparation["metric"] != "euclidean":
            note += f" Rows were compared by {preparation['metric']} distance."
        if len(columns) > _MOST_COLUMNS:
            note += f" These are the first {_MOST_COLUMNS} of {len(columns):,} columns."
        rows = [
            (self.column(each["name"]), _ROLES[each["role"]], _why(each["reason"]))
            for each in columns[:_MOST_COLUMNS]
        ]
        note = note if rows else f"Every column was used as a number. {note}"
        return Listing("How the columns were read", ["Column", "Used as", "Why"], rows, note)


def _described(table: Table | None) -> str | None:
    return None if table is None else table.file_name or "sent without a file name"


def _why(reason: str) -> str:
    """Leave out the clauses that speak of the API's options."""
    if reason == "dropped by `reduce`":
        return "it did not help"
    return "; ".join(clause for clause in reason.split("; ") if "`" not in clause) or "as requested"
