"""Where the parts of one connected piece touch, seen through each row's nearest neighbours."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from app.engine.arrays import Indices, LabelMatrix, Labels, Matrix, Vector
from app.engine.density.cutting import DensityTree, depth_per_log_distance

_TOUCHING = 8  # A row with another part's row among so many neighbours is on their border.
_DENSE = 0.25  # Borders and parts are compared by this quantile of their rows' spacing.
_FAR_LARGER = 6  # times another part, which then hardly changes it
GAP = 1.0  # A border this much thinner, as a log, is a gap.
SLOPE = -0.2  # At a border this much denser, the thinner part is only the other's tail.
_NECK = 0.45  # Two long parts alone make no band across a border this thin.
_LONG = 2.0  # times the variance across it, with which a part points at its border
_BAND_SHARE = 0.3  # of the parts; with so many lying end to end, the piece is a band


@dataclass(frozen=True)
class Border:
    a: int
    b: int
    rows: Indices
    thinning: float  # about the log of how many times denser the thinner part is


@dataclass(frozen=True)
class Piece:
    rows: Matrix
    neighbors: LabelMatrix  # -1 for one outside the piece
    spacing: Vector  # the log of the distance to a row's neighbours, in units of log density

    @classmethod
    def of(cls, rows: Matrix, places: Indices, density: DensityTree) -> Self:
        index, tree = density.index, density.tree
        locations, own = index.location_of[places], np.full(len(index), -1, np.int32)
        own[locations] = np.arange(len(places))
        logs = tree.log_lengths[locations]
        scale = depth_per_log_distance(tree.growth[locations].mean(), tree, rows.shape[1])
        spacing = scale * logs[:, logs.shape[1] // 2 :].mean(axis=1)
        return cls(rows[places], own[tree.neighbors[locations, :_TOUCHING]], spacing)

    def borders(self, labels: Labels) -> list[Border]:
        """List them from the densest up. The parts must be numbered without a gap."""
        k, n = int(labels.max()) + 1, len(labels)
        beside = np.append(labels, -1)[self.neighbors]
        rows, places = np.nonzero((beside >= 0) & (beside != labels[:, None]))
        ends = np.sort([labels[rows], beside[rows, places]], axis=0).astype(np.int64)
        pairs, rows = np.divmod(np.unique((ends[0] * k + ends[1]) * n + rows), n)
        if not len(rows):
            return []
        pairs, firsts, numbers = np.unique(pairs, return_index=True, return_inverse=True)
        a, b = np.divmod(pairs, k)
        inside = _dense_quantiles(self.spacing, labels)
        thinning = _dense_quantiles(self.spacing[rows], numbers) - np.maximum(inside[a], inside[b])
        found = map(
            Border,
            a.tolist(),
            b.tolist(),
            np.split(rows, firsts[1:]),
            thinning.tolist(),
            strict=True,
        )
        return sorted(found, key=lambda border: border.thinning)

    def is_band(self, labels: Labels) -> bool:
        """Tell whether these parts are the links of a curve, each long and lying end to end."""
        k = int(labels.max()) + 1
        if self.rows.shape[1] == 1:
            return False
        joined, n_links = np.arange(k), 0
        for border in self.borders(labels):
            if border.thinning < (GAP if k > 2 else _NECK) and joined[border.a] != joined[border.b]:
                joined[joined == joined[border.b]] = joined[border.a]
                middle = self.rows[border.rows].mean(axis=0)
                n_links += all(
                    _points_at(self.rows[labels == end], middle) for end in (border.a, border.b)
                )
        return n_links >= _BAND_SHARE * (k - 1)

    def joined_below(self, labels: Labels, thinning: float) -> Labels:
        """Join the parts, the densest border first, until every border is as thin as this."""
        while joins := [(b.a, b.b) for b in self.borders(labels) if b.thinning < thinning]:
            labels = join_pairs(labels, joins)
        return labels


def join_pairs(labels: Labels, pairs: list[tuple[int, int]]) -> Labels:
    """Join pairs in turn. A join changes a part's other borders, so only a far larger one joins twice."""
    sizes = np.bincount(labels).tolist()
    numbers, touched = np.arange(len(sizes)), set[int]()
    for pair in pairs:
        small, large = sorted(pair, key=sizes.__getitem__)
        is_unmoved = numbers[large] == large and sizes[large] >= _FAR_LARGER * sizes[small]
        if small not in touched and (large not in touched or is_unmoved):
            numbers[small] = large
            touched.update(pair)
    return np.unique(numbers, return_inverse=True)[1].astype(np.int32)[labels]


def _dense_quantiles(values: Vector, groups: Indices | Labels) -> Vector:
    sizes = np.bincount(groups)
    places = np.cumsum(sizes) - sizes + (_DENSE * (sizes - 1)).round().astype(np.int64)
    return np.asarray(values[np.lexsort((values, groups))[places]])


def _points_at(part: Matrix, place: Vector) -> bool:
    mean = part.mean(axis=0)
    gaps, direction = part - mean, (place - mean) / (np.linalg.norm(place - mean) or 1.0)
    along = gaps @ direction
    across = gaps - along[:, None] * direction
    return bool(along @ along > _LONG * np.linalg.eigvalsh(across.T @ across)[-1])
