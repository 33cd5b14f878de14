"""The rows flattened to two dimensions, for a report."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from app.engine.arrays import Cube, Data, Indices, Labels, Matrix
from app.engine.context import current_context
from app.engine.points import main_axes
from app.tables.preparation.apply import Prepared
from app.tables.preparation.globe import around, middle_meridian
from app.tables.preparation.plan import Feature, Plan
from app.wording import shortened

MOST_POINTS = 4000  # more only hide each other
_LONGEST_NAME = 200


@dataclass(frozen=True)
class Direction:
    name: str  # empty where the rows are only spread out, so that they do not hide each other
    feature: Feature | None = None  # where it is a column, in its own units


@dataclass(frozen=True)
class Projection:
    rows: Indices  # of the table
    points: Matrix  # (rows, 2)
    directions: tuple[Direction, Direction]
    total: int  # more than the rows shown, where they are a sample
    labels: Labels | None = None  # by point
    centers: Matrix | None = None  # (k, 2)
    segments: Cube | None = None  # (k, 2 ends, 2)
    is_map: bool = False
    on_map: Projection | None = None  # the same rows, where they have more than a location

    @property
    def views(self) -> list[Projection]:
        return [self] if self.on_map is None else [self.on_map, self]

    def out_of(self, total: int) -> Projection:
        """Say that the rows were themselves a sample of so many."""
        return replace(self, total=total, on_map=self.on_map and self.on_map.out_of(total))


_Flattening = tuple[Callable[[Data], Matrix], tuple[Direction, Direction]]


def project(
    prepared: Prepared,
    *,
    always: Indices | None = None,
    labels: Labels | None = None,
    centers: Matrix | None = None,
    ends: Cube | None = None,
) -> Projection:
    """Show a location as a map, two columns as they are, and more along the directions in which they vary most.

    `always` are places in the matrix that the sample must hold.
    """
    matrix, plan, rng = prepared.matrix, prepared.plan, np.random.default_rng(0)
    sample = np.sort(rng.choice(len(matrix), min(len(matrix), MOST_POINTS), replace=False))
    current_context().reserve(2 * 8 * len(sample) * plan.width)
    places = sample if always is None else np.union1d(sample, always[: MOST_POINTS // 4])

    def view(
        flatten: Callable[[Data], Matrix], directions: tuple[Direction, Direction]
    ) -> Projection:
        return Projection(
            prepared.rows(places),
            flatten(matrix[places]),
            directions,
            len(matrix),
            None if labels is None else labels[places],
            None if centers is None else flatten(centers),
            None if ends is None else flatten(ends.reshape(-1, plan.width)).reshape(-1, 2, 2),
        )

    on_map = None
    if plan.locations:
        on_map = replace(view(*_as_map(plan, matrix[places])), is_map=True)
        if len(plan.features) == 2:
            return on_map
    shown = view(*(_as_columns(plan) if plan.width <= 2 else _on_main_axes(plan, matrix[sample])))
    if plan.width == 1:  # Only so that the rows do not hide each other.
        shown.points[:, 1] = rng.uniform(-1, 1, len(places))
    return replace(shown, on_map=on_map)


def _as_map(plan: Plan, sample: Data) -> _Flattening:
    place = plan.locations[0]
    middle = middle_meridian(place.degrees(plan.steps.backward(sample))[1])

    def flatten(rows: Data) -> Matrix:
        latitude, longitude = place.degrees(plan.steps.backward(rows))
        return np.column_stack([around(longitude, middle), latitude])

    east, north = plan.features[place.longitude], plan.features[place.latitude]
    return flatten, (Direction(east.name, east), Direction(north.name, north))


def _column_names(plan: Plan) -> list[str]:
    return [shortened(n, _LONGEST_NAME) if plan.named else f"column {n}" for n in plan.column_names]


def _as_columns(plan: Plan) -> _Flattening:
    features = [feature for feature in plan.features for _ in range(feature.width)]
    first, second, *_ = *map(Direction, _column_names(plan), features, strict=True), Direction("")
    padding = (0, 0), (0, 2 - plan.width)
    return lambda rows: np.pad(plan.steps.backward(rows), padding), (first, second)


def _on_main_axes(plan: Plan, sample: Data) -> _Flattening:
    mean, axes = main_axes(sample, None, 2)
    names, leaders = _column_names(plan), np.argsort(-np.abs(axes), axis=1, kind="stable")[:, :2]
    first, second = (
        Direction(f"Mostly {' and '.join(dict.fromkeys(names[c] for c in columns))}")
        for columns in leaders
    )
    return lambda rows: np.asarray((rows - mean) @ axes.T), (first, second)
