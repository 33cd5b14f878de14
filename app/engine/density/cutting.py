"""Where to cut the spanning tree: at the gaps that are thinnest beside the groups on both sides.

Two large components *meet* at an edge. Its *depth* is about the log of how many times denser the
thinner side is than that edge. Since distances become densities by the side's own dimension (Levina
and Bickel 2004), one limit serves lines, sheets and clouds.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np

from app.engine.arrays import Data, Indices, LabelMatrix, Labels, Mask, Vector
from app.engine.context import Context
from app.engine.density.spanning_tree import TINY, SpanningTree, spanning_tree
from app.engine.kernels.density.hierarchy import EDGE, START, STOP, components, find_meetings
from app.engine.neighbors.index import NeighborIndex
from app.engine.points import members_of

_CLEAR_DEPTH = 1.0  # Chance leaves shallower gaps in a single shape.
_CORE_RANK = 5  # More neighbours bridge narrow gaps; fewer let noise do so.
_LISTED = 16  # neighbours, whose distances give the dimension
_LEAST_SHARE, _LEAST_ROWS = 0.01, 7  # of a group
_LEAST_OF_EVEN_SHARE = 0.25  # with k given: of the rows over k, where that is less
_MOST_DIMENSION = 3  # Chance leaves deep gaps in a line, but no shallower ones beyond this.
_SIZE_POWER = 0.25  # With k given, a gap between larger sides is preferred this much.
_MEDIAN_ROWS = 2000
_STRAY = 3.0  # times a group's median core distance, beyond which a row is noise in any case


@dataclass(frozen=True)
class Gaps:
    """By meeting, from the lightest edge up."""

    order: Labels
    meetings: LabelMatrix
    depths: Vector
    merits: Vector


@dataclass(frozen=True)
class DensityTree:
    index: NeighborIndex
    tree: SpanningTree
    weights: Vector  # by location, in rows

    @classmethod
    def of(cls, data: Data, weights: Vector | None, context: Context) -> Self:
        """The data must have two distinct rows."""
        index = NeighborIndex(data, "euclidean", context)
        by_location = index.counts
        if weights is not None:
            by_location = np.bincount(index.location_of, weights / weights.mean()).astype(
                np.float64
            )
        return cls(index, spanning_tree(index, _CORE_RANK, _LISTED, context), by_location)

    def gaps(self, least: float, context: Context) -> Gaps:
        """Measure every meeting of two sides that each have `least` rows."""
        tree = self.tree
        order, meetings = find_meetings(tree.ends, self.weights, least)
        edges = meetings[:, START:].T

        def over_sides(values: Vector) -> Vector:
            return np.diff(np.append(0, np.cumsum(values[order]))[edges], axis=0)

        growth = over_sides(tree.growth) / np.diff(edges, axis=0)
        cores, medians = np.maximum(tree.core[order], TINY), np.empty(growth.shape)
        for place, (start, middle, stop) in enumerate(context.checking(edges.T.tolist())):
            medians[:, place] = _median(cores[start:middle]), _median(cores[middle:stop])
        thinning = np.log(np.maximum(tree.reach[meetings[:, EDGE]], TINY)) - np.log(medians)
        depths = thinning * depth_per_log_distance(growth, tree, self.index.locations.shape[1])
        merits = depths * np.maximum(over_sides(self.weights), 0) ** _SIZE_POWER
        return Gaps(order, meetings, depths.min(axis=0), merits.min(axis=0))

    def cut(self, k: int | None, context: Context) -> Cut:
        """Cut at every clear gap, or at the best k - 1. There must be k locations."""
        n = self.weights.sum()
        least = max(_LEAST_SHARE * n, _LEAST_ROWS)
        if k is None:
            gaps = self.gaps(least, context)
            return Cut(self, gaps, np.flatnonzero(gaps.depths > _CLEAR_DEPTH))
        least = min(least, _LEAST_OF_EVEN_SHARE * n / k)
        while len((gaps := self.gaps(least, context)).depths) < k - 1:
            least = least / 2 if least > 1 else 0.0
        return Cut(self, gaps, np.sort(np.argsort(-gaps.merits, kind="stable")[: k - 1]))


def depth_per_log_distance(growth: Vector | float, tree: SpanningTree, width: int) -> Vector:
    """Estimate the dimension of rows from their mean `growth`, and allow for what chance does in it."""
    dimension = (1 / np.arange(*tree.ranks)).sum() / np.maximum(growth, 1e-3)
    dimension = np.minimum(dimension, width + 0.5)
    return np.asarray(dimension * np.sqrt(np.minimum(dimension, _MOST_DIMENSION) / 2))


def _median(values: Vector) -> float:
    some = np.sort(values[:: len(values) // _MEDIAN_ROWS + 1])
    return float(some[len(some) // 2])


@dataclass(frozen=True)
class Cut:
    density: DensityTree
    gaps: Gaps
    chosen: Indices  # among the meetings, rising

    def deepest_within(self, labels: Labels) -> float:
        """Find the deepest gap that has mostly one and the same of these groups on both sides."""
        ordered = labels[self.density.index.first_row[self.gaps.order]]
        for meeting in np.argsort(-self.gaps.depths):
            _, start, middle, stop = self.gaps.meetings[meeting]
            if (
                np.bincount(ordered[start:middle]).argmax()
                == np.bincount(ordered[middle:stop]).argmax()
            ):
                return float(self.gaps.depths[meeting])
        return 0.0

    def location_labels(self) -> Labels:
        is_kept = np.ones(len(self.density.tree.ends), np.bool_)
        is_kept[self.gaps.meetings[self.chosen, EDGE]] = False
        return components(self.density.tree.ends, is_kept)

    def labels(self) -> Labels:
        return self.location_labels()[self.density.index.location_of]

    def thinness(self) -> Vector:
        """Give each row's core distance, over the median of its group's."""
        labels, cores = self.location_labels(), np.maximum(self.density.tree.core, TINY)
        medians = np.array([_median(cores[members]) for members in members_of(labels)])
        return np.asarray(cores / medians[labels])[self.density.index.location_of]

    def noise(self) -> Mask:
        """Mark the rows that join their group only after it has met another, or lie far from it."""
        gaps, labels = self.gaps, self.location_labels()
        is_noise, has_met = (
            np.full(len(labels), len(self.chosen) > 0),
            np.zeros(labels.max() + 1, np.bool_),
        )
        for meeting in gaps.meetings[self.chosen]:
            side = gaps.order[meeting[START] : meeting[STOP]]
            is_noise[side[~has_met[labels[side]]]] = False
            has_met[labels[side]] = True
        return np.asarray(is_noise[self.density.index.location_of] | (self.thinness() > _STRAY))
