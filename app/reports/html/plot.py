"""A plot as strokes for SVG and labels for HTML, so that the browser draws all text, at its own size.

Places run from 0 to 100, rightwards and upwards, however wide the plot is shown.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, Literal

import numpy as np

from app.engine.arrays import Matrix
from app.reports.html.axis import Axis

BLUE, RED, GREY, INK = "#1f5fa8", "#c5322d", "#8b95a1", "#1c232b"
_HUES = (
    (31, 119, 180), (240, 128, 0), (44, 160, 44), (214, 39, 40), (142, 91, 191),
    (23, 177, 196), (224, 102, 184), (168, 164, 0), (122, 74, 58), (85, 95, 107),
)  # fmt: skip
# Past ten clusters the colours come round again, darker and then lighter.
_COLORS = [
    "#" + bytes(round(part * kept + added) for part in hue).hex()
    for kept, added in ((1, 0), (0.55, 0), (0.55, 114))
    for hue in _HUES
]
_DOTS_AT_ONCE = 25  # Dots of one stroke do not darken each other.
# The size of a label in a plot as narrow as a phone: of each letter, of its frame, and its height.
_LETTER, _FRAME, _HEIGHT = 2.7, 3.2, 7.6
_SPOTS = np.mgrid[1:100:2, 1:100:2].reshape(2, -1).T

Kind = Literal["dots", "line", "dashes", "bars"]


def color_of(cluster: int) -> str:
    return _COLORS[cluster % len(_COLORS)]


@dataclass(frozen=True)
class Stroke:
    kind: Kind
    path: str
    color: str
    width: float  # in pixels


@dataclass(frozen=True)
class Label:
    x: float
    y: float
    text: str
    color: str


@dataclass
class Plot:
    title: str
    note: str
    x: Axis
    y: Axis
    aspect: float = 1.6  # its width over its height
    strokes: list[Stroke] = field(default_factory=list)
    labels: list[Label] = field(default_factory=list)
    legend: list[tuple[str, Stroke]] = field(default_factory=list)

    def _places(self, xs: Any, ys: Any) -> Matrix:
        return np.column_stack([self.x.at(xs), self.y.at(ys)])

    def _add(self, kind: Kind, path: str, color: str, width: float, name: str = "") -> None:
        self.strokes.append(Stroke(kind, path, color, width))
        if name:
            self.legend.append((name, self.strokes[-1]))

    def dots(self, xs: Any, ys: Any, color: str, size: float) -> None:
        spots = [f"M{spot}h0" for spot in _spots(self._places(xs, ys))]
        for start in range(0, len(spots), _DOTS_AT_ONCE):
            self._add("dots", "".join(spots[start : start + _DOTS_AT_ONCE]), color, size)

    def line(
        self, xs: Any, ys: Any, color: str, name: str = "", kind: Kind = "line", width: float = 2
    ) -> None:
        if spots := _spots(self._places(xs, ys)):
            self._add(kind, f"M{'L'.join(spots)}h0", color, width, name)

    def upright(self, x: float, color: str, name: str) -> None:
        self.line([x, x], [self.y.low, self.y.high], color, name, "dashes")

    def level(self, y: float, color: str, name: str) -> None:
        self.line([self.x.low, self.x.high], [y, y], color, name, "dashes")

    def bars(self, lefts: Any, rights: Any, heights: Any, color: str) -> None:
        edges = zip(self.x.at(lefts), self.x.at(rights), 100 - self.y.at(heights), strict=True)
        path = "".join(f"M{a:.1f} 100V{top:.1f}H{b:.1f}V100z" for a, b, top in edges)
        self._add("bars", path, color, 0)

    def mark(
        self, xs: Any, ys: Any, texts: Sequence[str], colors: Sequence[str], beside: bool = False
    ) -> None:
        """Write each text at its point, or as near as there is room, with a line to the point."""
        height, taken = _HEIGHT * self.aspect / 1.25, np.empty((0, 4))
        for point, text, color in zip(self._places(xs, ys), texts, colors, strict=True):
            half = np.array([_LETTER * len(text) + _FRAME, height]) / 2
            spots = np.clip(
                np.vstack([point + np.array([0, height * beside]), _SPOTS]), half, 100 - half
            )
            is_clear = (np.abs(spots[:, None] - taken[:, :2]) >= half + taken[:, 2:]).any(2).all(1)
            spot = spots[np.where(is_clear, np.square(spots - spots[0]).sum(1), np.inf).argmin()]
            taken = np.vstack([taken, [*spot, *half]])
            self.labels.append(Label(round(spot.item(0), 1), round(spot.item(1), 1), text, color))
            self._add("line", f"M{'L'.join(_spots(np.array([point, spot])))}", INK, 0.8)


def _spots(places: Matrix) -> list[str]:
    known = places[np.isfinite(places).all(axis=1)]
    return [f"{x:.1f} {100 - y:.1f}" for x, y in known.tolist()]
