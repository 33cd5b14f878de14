"""An axis of a plot: where values lie along it, and what its ticks say."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from app.engine.arrays import Vector
from app.reports.html.text import label
from app.tables.columns.dates import DateStyle
from app.tables.preparation.globe import around
from app.tables.preparation.plan import Feature
from app.wording import numeral

_MARGIN = 0.05  # of the range, on either side
_MOST_TICKS, _MOST_COUNTS = 6, 13
_TICK_LETTERS = 40  # in all, which fit across a phone
_MOST_DAYS = 3e6  # from 1970. Years beyond that have no calendar worth showing.
_DATE_UNITS = {
    "Y": "Y",
    "M": "M",
    "D": "D",
    "h": "m",
    "m": "m",
    "s": "s",
}  # and how each is written

Ticks = Sequence[tuple[float, str]]


@dataclass(frozen=True)
class Axis:
    name: str
    low: float
    high: float
    marked: Ticks
    warp: Callable[[Any], Any] = np.positive

    def at(self, values: Any) -> Vector:
        """Give the places of values, from 0 to 100."""
        low, high = self.warp(self.low), self.warp(self.high)
        return np.asarray((self.warp(np.asarray(values, np.float64)) - low) / (high - low) * 100)

    @property
    def ticks(self) -> Ticks:
        inside = [(value, text) for value, text in self.marked if self.low <= value <= self.high]
        return [(round(float(self.at(value)), 1), text) for value, text in inside]

    @property
    def ticks_across(self) -> Ticks:
        """As many of them as fit side by side."""
        ticks = self.ticks
        while len(ticks) > 2 and len(ticks) * (1 + _longest(ticks)) > _TICK_LETTERS:
            ticks = ticks[::2]
        return ticks

    @property
    def letters(self) -> int:
        return _longest(self.ticks)

    @classmethod
    def of_numbers(cls, name: str, values: Any, whole: bool = False) -> Self:
        low, high = padded(values)
        return cls(name, low, high, _round_numbers(low, high, whole))

    @classmethod
    def of_names(cls, name: str, names: Sequence[str], most: int = _MOST_TICKS) -> Self:
        """Put the names at 0, 1, 2 and so on."""
        return cls(name, -0.5, len(names) - 0.5, list(enumerate(names))[:: -(-len(names) // most)])

    @classmethod
    def logarithmic(cls, name: str, low: float, high: float) -> Self:
        powers = np.arange(math.ceil(math.log10(low)), math.floor(math.log10(high)) + 1)
        marked = [(10.0**p, numeral(10.0**p)) for p in powers[:: len(powers) // _MOST_TICKS + 1]]
        return cls(name, low, high, marked, np.log)

    @classmethod
    def of_column(cls, name: str, feature: Feature | None, low: float, high: float) -> Self:
        """Mark it with values as the column writes them."""
        marked = _round_numbers(low, high, False) if name else []
        if feature is None:
            return cls(name, low, high, marked)
        if feature.kind == "ordinal":
            marked = [(place + 1, label(level)) for place, level in enumerate(feature.levels)]
        elif feature.kind == "category":
            marked = [(0, "no"), (1, "yes")]
        elif feature.kind == "longitude":
            marked = [(at, numeral(float(around(at, feature.meridian)), 9)) for at, _ in marked]
        elif feature.date_style is not None and max(-low, high) < _MOST_DAYS:
            marked = _round_dates(low, high, feature.date_style)
        return cls(name, low, high, marked)


def padded(values: Any) -> tuple[float, float]:
    known = np.asarray(values, np.float64)
    known = known[np.isfinite(known)]
    low, high = (float(known.min()), float(known.max())) if known.size else (0.0, 0.0)
    size = max(abs(low), abs(high))
    margin = _MARGIN * (high - low) if high - low > 1e-12 * size + 1e-290 else _MARGIN * size + 1
    return low - margin, high + margin


def _longest(ticks: Ticks) -> int:
    return max((len(text) for _, text in ticks), default=0)


def _round_numbers(low: float, high: float, whole: bool) -> Ticks:
    least = max((high - low) / (_MOST_COUNTS if whole else _MOST_TICKS), whole)
    power = math.floor(math.log10(least))
    step = next(each * 10.0**power for each in (1, 2, 5, 10) if each * 10.0**power >= least)
    digits = max(math.floor(math.log10(max(abs(low), abs(high)))) - power + 1, 1)
    counts = range(math.ceil(low / step), math.floor(high / step) + 1)
    return [(count * step, numeral(count * step, digits)) for count in counts]


def _round_dates(low: float, high: float, style: DateStyle) -> Ticks:
    """Mark whole years if two lie in the range, else whole months, and so on down."""
    ends = np.array([low * 86_400, high * 86_400]).astype("datetime64[s]")
    for unit, written_to in _DATE_UNITS.items():
        first, last = ends.astype(f"datetime64[{unit}]").astype(np.int64).tolist()
        if last - first >= 2 and not (style == "time" and unit in "YMD"):
            counts = np.arange(first + 1, last + 1, (last - first) // _MOST_TICKS + 1)
            moments = counts.astype(f"datetime64[{unit}]").astype(f"datetime64[{written_to}]")
            days = moments.astype("datetime64[s]").astype(np.int64) / 86_400
            texts = [str(each).split("T")[style == "time" :] for each in moments]
            return list(zip(days.tolist(), map(" ".join, texts), strict=True))
    return []
