"""What a report is made of."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace

from app.reports.html.plot import Plot
from app.reports.html.shading import Shading
from app.reports.html.text import amount

MOST_ROWS = 1000  # in one table
_LEADING_ROWS = 25  # More would push the charts out of sight.
_MOST_SIDE_BY_SIDE = 4  # columns that fit a phone

Chart = Plot | Shading


@dataclass(frozen=True)
class Figure:
    """A cell that holds an amount, perhaps with a bar for its share of a whole."""

    text: str
    share: float | None = None

    @classmethod
    def of(cls, value: float | None) -> Figure:
        return cls(amount(value))


@dataclass(frozen=True)
class Swatch:
    """A cell that names a cluster beside its colour."""

    text: str
    color: str


Row = Sequence[str | Figure | Swatch]


@dataclass(frozen=True)
class Listing:
    title: str
    header: Sequence[str]
    rows: Sequence[Row]
    note: str = ""
    has_prose: bool = False

    @property
    def stacks(self) -> bool:
        """Whether a phone shows each row's cells under each other."""
        return self.has_prose or len(self.header) > _MOST_SIDE_BY_SIDE

    def parted(self, total: int) -> tuple[list[Listing], list[Listing]]:
        """Give what goes above the charts and what goes below, where `total` rows could be listed."""
        if len(self.rows) <= _LEADING_ROWS + _LEADING_ROWS // 2:
            return [self] if self.rows else [], []
        note = f"The first {_LEADING_ROWS} of {total:,}; the list goes on further down. {self.note}"
        beyond = f"Up to number {len(self.rows):,} of {total:,}." if total > len(self.rows) else ""
        return (
            [replace(self, rows=self.rows[:_LEADING_ROWS], note=note)],
            [Listing(f"{self.title}, continued", self.header, self.rows[_LEADING_ROWS:], beyond, self.has_prose)],
        )  # fmt: skip


@dataclass(frozen=True)
class Report:
    conclusion: str
    details: Sequence[str]
    tables: Sequence[Listing]  # the main one first
    charts: Sequence[Chart] = ()
    appendix: Sequence[Listing] = field(default_factory=list)
