"""A chart that is a table, with each cell shaded by its value."""

from collections.abc import Sequence
from dataclasses import dataclass

MOST_ACROSS = 10  # cells with a figure in each, that fit a phone
_RED, _BLUE = (190, 45, 40), (31, 95, 168)
_DARK = 0.72  # From this strength up, white text is the easier to read.


@dataclass(frozen=True)
class Shade:
    text: str
    strength: float  # from 1, full red, to -1, full blue

    @property
    def style(self) -> str:
        red, green, blue = _RED if self.strength > 0 else _BLUE
        share = min(abs(self.strength), 1)
        ink = "; color: #fff" if share > _DARK else ""
        return f"background: rgb({red} {green} {blue} / {share:.2f}){ink}"


@dataclass(frozen=True)
class Shading:
    title: str
    note: str
    across: str  # what the columns are
    columns: Sequence[str]
    rows: Sequence[tuple[str, Sequence[Shade]]]
