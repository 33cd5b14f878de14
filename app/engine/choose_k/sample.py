"""The rows on which structure is judged. Neither their order in the data nor a seed changes them."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from app.engine.arrays import Indices, Mask, Matrix, Vector
from app.engine.context import Context
from app.engine.kmeans.nearest import squared_distances
from app.engine.kmeans.summary import even_rows, subset
from app.engine.points import Points, distinct_rows, grains, rows_of

LEAST_GROUP = 7  # rows

# Larger samples see smaller groups, and take longer.
_VALUES, _FEWEST_ROWS, _MOST_ROWS = 2e6, 6000, 20_000
_COPIES = 6  # that sorting, smoothing and projecting a sample hold at once
_FEW_VALUES = 10  # In a column with no more, each value would look like a group.
# This share of the rows may lie so many times farther out than the rest.
_FAR_SHARE, _FAR = 0.01, 4
_JUMP = 6  # times a column's other steps, or the other columns' deviation: a gap, not a step
_FEWEST_HEAVY = 30  # rows that thinning by weight leaves for certain
_THINNING = 100  # a stream of random numbers that no resample uses
_NEIGHBOR_ROWS, _NEXT_CELL = 100, 1.2  # Copies come from rounding if the next cell is taken too.
_RESAMPLED_SHARE = 0.8


def fixed_random(stream: int = 0) -> np.random.Generator:
    return np.random.default_rng(stream)


@dataclass(frozen=True)
class Sample:
    """Its rows are shuffled, so that the first of them are a smaller sample."""

    points: Points
    rows: Indices  # their places among all points
    is_discrete: Mask  # by column
    grains: Vector
    categories: Sequence[slice]  # the columns that are one category's levels
    is_table: bool

    @classmethod
    def of(cls, points: Points, categories: Sequence[slice] | None, context: Context) -> Self:
        """Draw evenly from the rows that have weight, and leave out a few that lie far off.

        `categories` is None for a matrix.
        """
        size = int(np.clip(_VALUES / points.width, _FEWEST_ROWS, _MOST_ROWS))
        context.reserve(_COPIES * 8 * min(size, points.n) * points.width)
        rows = fixed_random().permutation(even_rows(points, size, context))
        rows, weights = _by_weight(rows, points.weights[rows])
        drawn = rows_of(points.data, rows, context)
        kept = _without_copies(drawn, context)
        kept = kept[~_are_far(drawn[kept], context)]
        some = subset(points, rows[kept], weights[kept], context)
        is_discrete, steps = _are_discrete(some.data, categories)
        return cls(some, rows[kept], is_discrete, steps, categories or (), categories is not None)

    def __len__(self) -> int:
        return len(self.rows)

    def part(self, places: Indices, context: Context) -> Sample:
        points = subset(self.points, places, self.points.weights[places], context)
        return replace(self, points=points, rows=self.rows[places])

    def first(self, count: int, context: Context) -> Sample:
        return self if count >= len(self) else self.part(np.arange(count), context)

    def resampled(self, turn: int) -> Indices:
        """Draw the places of four rows in five."""
        return fixed_random(turn + 1).permutation(len(self))[: round(_RESAMPLED_SHARE * len(self))]

    @cached_property
    def measurements(self) -> Matrix:
        """The columns of many values, with noise in place of what rounding took."""
        columns, steps = self.points.data[:, ~self.is_discrete], self.grains[~self.is_discrete]
        if steps.any():
            columns = columns + fixed_random().uniform(-0.5, 0.5, columns.shape) * steps
        return np.ascontiguousarray(columns)

    @property
    def features(self) -> list[slice]:
        """The columns of each number and each category."""
        is_alone = np.ones(self.points.width, np.bool_)
        for levels in self.categories:
            is_alone[levels] = False
        return [*self.categories, *(slice(at, at + 1) for at in np.flatnonzero(is_alone).tolist())]


def _by_weight(rows: Indices, weights: Vector) -> tuple[Indices, Vector]:
    """Thin the lighter rows out in proportion, since gaps and valleys are found by counting rows."""
    rising = np.sort(weights)
    median = rising[np.cumsum(rising).searchsorted(rising.sum() / 2)]
    usual = min(median, rising[-min(_FEWEST_HEAVY, len(rising))])
    is_kept = fixed_random(_THINNING).random(len(rows)) * usual < weights
    return rows[is_kept], np.maximum(weights[is_kept], usual)


def _without_copies(rows: Matrix, context: Context) -> Indices:
    """Give the places of rows to keep where most are repeated, and rounding does not explain it.

    Each run of copies would otherwise pass for a tight group.
    """
    location_of, firsts = distinct_rows(rows, context)
    counts, everything = np.bincount(location_of), np.arange(len(rows))
    usual = int(np.median(counts))
    if usual == 1 or len(firsts) <= _FEW_VALUES:
        return everything
    steps, some = grains(rows)[0], rows[firsts[:_NEIGHBOR_ROWS]]
    lattice = np.where(steps > 0, steps, 1.0)
    apart = squared_distances(some / lattice, rows[firsts] / lattice, context)
    if np.median(np.partition(apart, 1, axis=1)[:, 1]) < _NEXT_CELL**2:
        return everything
    order = np.argsort(location_of, kind="stable")
    turn = everything - (np.cumsum(counts) - counts)[location_of[order]]
    kept: Indices = order[turn % usual == 0]
    return np.sort(kept)


def _are_discrete(rows: Matrix, categories: Sequence[slice] | None) -> tuple[Mask, Vector]:
    """Mark the columns whose values are mere steps, and give the step to which each is rounded."""
    steps, distinct = grains(rows)
    is_discrete = distinct <= min(_FEW_VALUES, max(len(rows) // 4, 1))
    widest = rows[:, ~is_discrete].std(axis=0).max(initial=0)
    for column in np.flatnonzero(is_discrete & (distinct > 1)):
        own = np.diff(np.unique(rows[:, column]))
        if len(own) > 2 and own.max() > _JUMP * np.median(own):
            is_discrete[column] = False
        elif (
            categories is None and 0 < _JUMP * widest < own.min()
        ):  # In a matrix, distances are meant.
            is_discrete[column], steps[column] = False, widest
    for levels in categories or ():
        is_discrete[levels] = True
    return is_discrete, steps


def _are_far(rows: Matrix, context: Context) -> Mask:
    """Mark the rows far beyond nearly all others, unless enough of them lie together for a group."""
    if len(rows) < 3 * LEAST_GROUP:
        return np.zeros(len(rows), np.bool_)
    middle = np.median(rows[: _FEWEST_ROWS // 10], axis=0)
    squared = squared_distances(rows, middle[None], context)[:, 0]
    usual = np.sort(squared)[-1 - max(int(_FAR_SHARE * len(rows)), LEAST_GROUP // 2)]
    is_far: Mask = (squared > _FAR**2 * usual) & (usual > 0)
    if is_far.any():
        together = squared_distances(rows[is_far], rows[is_far], context) <= usual
        is_far[is_far] = together.sum(axis=1) < LEAST_GROUP
    return is_far
