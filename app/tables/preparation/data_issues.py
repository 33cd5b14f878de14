"""What preparation had to make up for. Counts of several parts of the data add up."""

from dataclasses import dataclass, field
from typing import Any

from app.errors import WarningNote, listed, quoted
from app.tables.columns.levels import whole_if_so
from app.wording import counted

ByColumn = dict[str, tuple[int, list[Any]]]  # rows, and examples
_MOST_EXAMPLES = 100


@dataclass(frozen=True)
class DataIssues:
    dropped: int = 0  # rows with gaps
    filled: int = 0
    gap_columns: tuple[tuple[int, str], ...] = ()  # of those rows, by position
    zero_rows: int = 0  # dropped for having no direction
    coded: ByColumn = field(default_factory=dict)
    unseen: ByColumn = field(default_factory=dict)

    def __add__(self, other: DataIssues) -> DataIssues:
        return DataIssues(
            self.dropped + other.dropped,
            self.filled + other.filled,
            tuple(sorted({*self.gap_columns, *other.gap_columns})),
            self.zero_rows + other.zero_rows,
            _added(self.coded, other.coded),
            _added(self.unseen, other.unseen),
        )

    def warnings(self) -> list[WarningNote]:
        warnings = []
        for name, (rows, codes) in sorted(self.coded.items()):
            message = (
                f"In column {quoted(name)}, {listed(map(whole_if_so, sorted(codes)))} lay far outside "
                f"all other values, and counted as a gap in {counted(rows, 'row')}. If that is a true value, "
                "fit with an empty list of `missing_values`."
            )
            warnings.append(WarningNote(code="gap_codes", message=message))
        columns = listed(name for _, name in self.gap_columns)
        if self.dropped:
            message = (
                f"{counted(self.dropped, 'row')} with gaps in {columns} {_left_out(self.dropped)}"
            )
            warnings.append(WarningNote(code="rows_dropped", message=message))
        if self.zero_rows:
            message = f"Having no direction, {counted(self.zero_rows, 'row')} of zeros {_left_out(self.zero_rows)}"
            warnings.append(WarningNote(code="rows_dropped", message=message))
        if self.filled:
            rows_have = "1 row has" if self.filled == 1 else f"{self.filled:,} rows have"
            message = f"{rows_have} gaps in {columns}, which were filled with the median."
            warnings.append(WarningNote(code="gaps_filled", message=message))
        for name, (rows, examples) in self.unseen.items():
            message = (
                f"Column {quoted(name)} has values that the model has not seen, in "
                f"{counted(rows, 'row')}: {listed(examples)}. They count as none of its categories, or in a rating as gaps."
            )
            warnings.append(WarningNote(code="unseen_category", message=message))
        return warnings


def _added(first: ByColumn, later: ByColumn) -> ByColumn:
    both = dict(first)
    for name, (rows, examples) in later.items():
        before, known = both.get(name, (0, []))
        new = [example for example in examples if example not in known]
        both[name] = before + rows, [*known, *new][:_MOST_EXAMPLES]
    return both


def _left_out(rows: int) -> str:
    return (
        "was left out; its result is null."
        if rows == 1
        else "were left out; their results are null."
    )
