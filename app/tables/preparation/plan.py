"""A fitted preparation: plain data that turns any table with these columns into the same space."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Annotated, Any, Literal, TypedDict

import numpy as np

from app.engine.arrays import Data, Indices, Matrix, Vector
from app.results import Cell, about
from app.tables.columns.cells import Notation
from app.tables.columns.dates import DateStyle, write_date
from app.tables.columns.gap_codes import GapCodes
from app.tables.columns.role import RoleName
from app.tables.preparation.globe import Location, around
from app.tables.table import Precedent

MISSING_LEVEL = "(missing)"
_LEAST_ALIKE = 33  # Fewer unscaled columns may well have units of their own.


class ColumnRole(TypedDict):
    name: str
    role: RoleName
    reason: str


class Preparation(TypedDict):
    scale: str
    missing: str
    metric: str
    columns: Annotated[
        Sequence[ColumnRole], about("Empty for a matrix of which every column is used")
    ]


@dataclass(frozen=True)
class Feature:
    """One input column, and the run of prepared columns that it becomes."""

    name: str
    position: int  # in the training data
    # A grid is a whole matrix.
    kind: Literal[
        "number", "date", "ordinal", "latitude", "longitude", "category", "vector", "grid"
    ]
    width: int = 1  # A longitude takes two, and its latitude the third axis of the globe.
    keys: tuple[str, ...] = ()  # of the levels, an ordinal's in order; "" stands for missing
    levels: tuple[Any, ...] = ()  # as they are shown
    unit: str = ""
    gap_codes: GapCodes = field(default_factory=GapCodes)
    date_style: DateStyle | None = None  # without one, dates are shown as days since 1970
    partner: str | None = None  # the other column of a location
    meridian: float = 0.0  # in the middle of the caller's longitudes: 0, or 180 for 0 to 360

    @property
    def is_number(self) -> bool:
        """Whether a cell of it is one number, even if it is not written as one."""
        return self.kind not in ("category", "vector", "grid")

    def notation(self, missing_values: tuple[str, ...] | None) -> Notation:
        return Notation(missing_values, self.gap_codes, self.unit, self.keys)

    def figure(self, value: float) -> float | str | None:
        """Write a mean or the like as the column writes its values."""
        if self.date_style is not None:
            return write_date(value, self.date_style)
        return float(around(value, self.meridian)) if self.kind == "longitude" else value

    def cell(self, value: float) -> Cell:
        """Write one row's number, or place among the levels. A gap is None or NaN."""
        if self.kind == "category":
            return self.levels[int(value)] if value >= 0 and self.keys[int(value)] else None
        if self.kind == "ordinal" and value == value:
            level: Cell = self.levels[int(value) - 1]
            return level
        return self.figure(value)

    @property
    def column_names(self) -> list[str]:
        if self.kind == "category":
            return [f"{self.name}={level}" for level in self.levels]
        if self.kind == "grid":
            return list(map(str, range(self.width)))
        if self.kind == "vector":
            return [f"{self.name}[{i}]" for i in range(self.width)]
        return [self.name] * self.width


@dataclass(frozen=True)
class Steps:
    """By prepared column: fill the gaps, take logs, subtract `offset`, divide by `unit`."""

    fill: Vector
    logged: Vector  # 1 where the log is taken
    offset: Vector
    unit: Vector

    @cached_property
    def changes_values(self) -> bool:
        return bool(self.logged.any() or self.offset.any() or (self.unit != 1).any())

    def forward(self, values: Matrix) -> None:
        """Take values from the data's own units to the prepared space, in place."""
        if len(self.log_columns):
            values[:, self.log_columns] = signed_log(values[:, self.log_columns])
        values -= self.offset
        values /= self.unit

    def backward(self, prepared: Data) -> Matrix:
        """Take prepared values back to the data's own units, as a new array."""
        values: Matrix = prepared * self.unit + self.offset
        logs = values[:, self.log_columns]
        values[:, self.log_columns] = np.sign(logs) * np.expm1(np.abs(logs))
        return values

    @cached_property
    def log_columns(self) -> Any:
        return np.flatnonzero(self.logged)


def signed_log(values: Matrix) -> Matrix:
    """Take log(1 + x), mirrored for negative x so that every value has one."""
    return np.sign(values) * np.log1p(np.abs(values))


@dataclass(frozen=True)
class Plan:
    features: tuple[Feature, ...]
    steps: Steps
    input_width: int  # columns of the training data, earlier results apart
    target_position: int | None
    named: bool
    tabular: bool
    id_column: str | None
    scale: str
    missing: str
    metric: str
    columns: tuple[ColumnRole, ...]  # what was done to each input column, and why
    missing_values: tuple[str, ...] | None = None
    marks: str = ""  # the delimiter and the decimal mark of a text file that showed one

    @cached_property
    def precedent(self) -> Precedent:
        return Precedent([f.name for f in self.features] if self.named else (), self.marks)

    @cached_property
    def column_names(self) -> list[str]:
        """A name for each prepared column."""
        return [name for feature in self.features for name in feature.column_names]

    @cached_property
    def column_ranks(self) -> Indices:
        """Each prepared column's place by name, or in a matrix its position."""
        if not self.named:
            return np.arange(self.width)
        return np.argsort(sorted(range(self.width), key=lambda at: self.column_names[at].lower()))

    @cached_property
    def notations(self) -> list[Notation]:
        return [feature.notation(self.missing_values) for feature in self.features]

    @cached_property
    def locations(self) -> list[Location]:
        return locations_of(self.features)

    @cached_property
    def _shown_columns(self) -> Any:
        return np.delete(np.arange(self.width), [place.axes[2] for place in self.locations])

    @cached_property
    def center_columns(self) -> list[str]:
        """A name for each column of a point in the data's own units, where a location takes two."""
        return [self.column_names[column] for column in self._shown_columns]

    def in_own_units(self, prepared: Data) -> Matrix:
        """Take prepared points to the data's own units, as a new array."""
        values = self.steps.backward(prepared)
        for place in self.locations:
            latitude, longitude = place.degrees(values)
            values[:, place.axes[0]] = latitude
            values[:, place.axes[1]] = around(longitude, self.features[place.longitude].meridian)
        return values.take(self._shown_columns, axis=1) if self.locations else values

    def from_own_units(self, points: Matrix) -> Matrix:
        """Undo `in_own_units`."""
        values = np.empty((len(points), self.width))
        values[:, self._shown_columns] = points
        for place in self.locations:
            place.place(values[:, place.axes[0]], values[:, place.axes[1]], values)
        self.steps.forward(values)
        return values

    @cached_property
    def logged_columns(self) -> list[str]:
        logged = self.steps.logged
        if self.features[0].kind == "grid":
            return list(map(str, np.flatnonzero(logged)))
        return [feature.name for feature, span in spans(self.features) if logged[span].any()]

    @property
    def categories(self) -> list[slice] | None:
        """The prepared columns of each category, or None for a matrix."""
        return (
            [span for f, span in spans(self.features) if f.kind == "category"]
            if self.tabular
            else None
        )

    @property
    def has_one_unit(self) -> bool:
        """Whether the numbers are alike, as in an embedding, so that none should be scaled by itself."""
        return self.scale == "none" and (self.width >= _LEAST_ALIKE or self.metric == "cosine")

    @cached_property
    def attributes(self) -> dict[tuple[str, ...], Indices]:
        """The prepared columns of each feature or location, or of each column of a matrix, by name."""
        features = self.features
        if features[0].kind == "grid":
            return {(str(column),): np.array([column]) for column in range(features[0].width)}
        attributes: dict[tuple[str, ...], Indices] = {
            (feature.name,): np.arange(span.start, span.stop)
            for feature, span in spans(features)
            if feature.partner is None
        }
        for place in self.locations:
            names = features[place.latitude].name, features[place.longitude].name
            attributes[names] = np.array(place.axes)
        return attributes

    @property
    def width(self) -> int:
        return len(self.steps.fill)

    def describe(self) -> Preparation:
        return {
            "scale": self.scale,
            "missing": self.missing,
            "metric": self.metric,
            "columns": self.columns,
        }


def spans(features: tuple[Feature, ...]) -> list[tuple[Feature, slice]]:
    """Pair each feature with its prepared columns."""
    ends = np.cumsum([feature.width for feature in features]).tolist()
    return [(f, slice(end - f.width, end)) for f, end in zip(features, ends, strict=True)]


def locations_of(features: tuple[Feature, ...]) -> list[Location]:
    longitudes = {f.name: at for at, f in enumerate(features) if f.kind == "longitude"}
    if not longitudes:
        return []
    starts = [span.start for _, span in spans(features)]
    pairs = [
        (at, longitudes[f.partner or ""]) for at, f in enumerate(features) if f.kind == "latitude"
    ]
    return [Location(a, b, [starts[a], starts[b], starts[b] + 1]) for a, b in pairs]
