"""The groups in columns of many values: first parted at gaps, and then at valleys.

A spanning tree finds gaps between shapes of any kind, but is blind to groups that overlap. A mixture
sees those, but spends several Gaussians on any group that is not one. So the mixture may only divide
a piece of the tree whose components turn out to be groups in their own right.
"""

from dataclasses import dataclass, replace

import numpy as np

from app.engine.agreement import cross_table
from app.engine.arrays import Labels, Matrix
from app.engine.choose_k.borders import GAP, SLOPE, Piece
from app.engine.choose_k.long_groups import long_groups
from app.engine.choose_k.round_groups import round_groups
from app.engine.choose_k.sample import LEAST_GROUP, fixed_random
from app.engine.choose_k.valleys import DEEP_VALLEY, parted_by_valleys
from app.engine.context import Context
from app.engine.density.cutting import Cut, DensityTree
from app.engine.gaussian.merging import MOST_AXES, Level, MergePath, narrowed
from app.engine.kmeans.nearest import nearest_centers
from app.engine.kmeans.searcher import Searcher
from app.engine.points import Points

FEWEST_ROWS = 20  # Fewer show no shape.
MOST_GROUPS = 130  # looked for by default; the time grows with it

# Larger samples see smaller groups, and take longer.
MIXTURE_ROWS, _TREE_ROWS = 6000, 12_000
_ROW_BYTES = 1500
_FIRST_COMPONENTS = 48  # More are tried only where the groups come near this.
_SPARE_CLUSTERS = 8  # to merge down from, besides a third more than are looked for
_SPARE_ROWS = 8  # for a Gaussian, beyond one for each column of its covariance
_SURPLUS = 1.3  # low, since the start already has too many centres
_CONFIRMED_SHARE = 0.75  # of a piece's components, which valleys must keep apart
MANY = 20  # groups, among which the smallest may have too few rows in the mixture's sample
_SEVERAL, _SPARE = 10, 1.3  # groups; and the factor by which k-means may then raise their count
_HIDDEN = 1.15  # Counts within this factor of each other describe the same groups.
_DOUBTFUL_DEPTH = 0.75  # A gap this deep inside a group was nearly cut.
_FEW_COMPONENTS = 2  # So few in a piece may be groups, even where they were joined.
_NO_GAIN, _LITTLE_GAIN = 0.0, 0.25  # A mixture gains about 0.15 on an even disc.
_BOX_KURTOSIS = 3.2  # A bell has 3 and uniform rows 1.8; the rest allows for noise.
_BOX_SKEW, _SKEW_NOISE = 0.1, 8  # A sample's skew strays by about 2.4 / sqrt(rows).


@dataclass(frozen=True)
class Groups:
    labels: Labels  # of the first rows
    clear: bool  # Every border is a gap or a deep valley.
    pieces: Labels | None = None  # what gaps alone give
    n_components: int = 0  # of the best mixture
    alike: bool = False  # and whether they are round and equally wide
    featureless: bool = False  # One bell or box describes all rows roughly,
    is_plain: bool = False  # or beyond doubt.

    @property
    def count(self) -> int:
        return int(self.labels.max()) + 1


def find_groups(
    rows: Matrix, most: int, context: Context, like: Groups | None = None
) -> Groups | None:
    """Find the groups, or None where the rows are too few to show any shape.

    `like` is what similar rows gave, which spares the search among far more groups.
    """
    narrow = narrowed(rows[:_TREE_ROWS], MIXTURE_ROWS) if rows.size else None
    if len(rows) < FEWEST_ROWS or narrow is None:
        return None
    context.reserve(_ROW_BYTES * len(narrow))
    if like is not None:
        most = max(like.count, like.n_components)
    too_many = most * 4 // 3 + _SPARE_CLUSTERS
    is_wide = rows.shape[1] > MOST_AXES
    needs_round = is_wide or like is None or like.count >= _SEVERAL
    cut, rounds = context.both(
        lambda: DensityTree.of(narrow, None, context).cut(None, context),
        lambda: round_groups(rows, too_many, context) if needs_round else None,
    )
    seen = max(len(cut.chosen) + 1, 0 if rounds is None else int(rounds[0].max()) + 1)
    for count in (min(max(2 * seen, _FIRST_COMPONENTS), too_many), too_many):
        level = _best_mixture(narrow[:MIXTURE_ROWS], count, like, context)
        groups = _divided(narrow, cut, level, context)
        if count == too_many or 3 * groups.count < 2 * count:
            break
    gain = _gain_over_noise(rows[:MIXTURE_ROWS], narrow[:MIXTURE_ROWS], level)
    featureless = gain <= _NO_GAIN or (gain < _LITTLE_GAIN and _is_light_and_even(narrow))
    groups = replace(groups, featureless=featureless, is_plain=gain <= _NO_GAIN)
    if is_wide or groups.count >= MANY:
        return _with_hidden_groups(groups, rounds, rows, too_many, context)
    # A mixture may join a few of several round groups that overlap heavily.
    if (
        rounds is not None
        and rounds[1]
        and _SEVERAL <= groups.count <= rounds[0].max() < _SPARE * groups.count
    ):
        return replace(groups, labels=rounds[0], clear=False)
    return groups


def _with_hidden_groups(
    groups: Groups,
    rounds: tuple[Labels, bool] | None,
    rows: Matrix,
    too_many: int,
    context: Context,
) -> Groups:
    """Prefer what all rows and columns show, where the first of them may have hidden groups."""
    is_wide, is_settled = rows.shape[1] > MOST_AXES, groups.count == 1
    if rounds is not None:
        labels, clear = rounds
        count = labels.max() + 1
        least = groups.count if groups.clear and groups.count < MANY else groups.count / _HIDDEN
        if count >= least and (is_wide or count <= _HIDDEN * groups.n_components):
            is_settled = clear or (count == groups.count and groups.clear)
            groups = replace(groups, labels=labels, clear=is_settled)
    if is_wide and not is_settled:
        labels = long_groups(rows, too_many * 4 // 3, context)
        if labels.max() + 1 > _HIDDEN * groups.count:
            return replace(groups, labels=labels, clear=False)
    return groups


def _best_mixture(rows: Matrix, too_many: int, like: Groups | None, context: Context) -> Level:
    count = max(min(len(rows) // (rows.shape[1] + _SPARE_ROWS), too_many), 3)
    start = Searcher(Points.of(rows, context), fixed_random(), context).start(count, _SURPLUS)
    best = context.map(
        lambda alike: MergePath(rows, context, alike).best(start.labels[: len(rows)]),
        [False, True] if like is None else [like.alike],
    )
    return max(best, key=lambda level: level.score)


def _divided(rows: Matrix, cut: Cut, level: Level, context: Context) -> Groups:
    pieces, components = cut.labels(), level.mixture.labels(rows, context)
    shared = cross_table(components, pieces, (level.k, int(pieces.max()) + 1))
    labels, clear = pieces.copy(), True
    for number in context.steps(range(shared.shape[1]), "finding valleys"):
        own = np.flatnonzero((shared.argmax(axis=1) == number) & (shared[:, number] >= LEAST_GROUP))
        if len(own) < 2:
            continue
        places = np.flatnonzero(pieces == number)
        piece, parts = Piece.of(rows, places, cut.density), components[places]
        is_own = np.isin(parts, own)
        parts[~is_own] = own[
            nearest_centers(piece.rows[~is_own], level.mixture.means[own], context)[0]
        ]
        parts, is_deep = _divide(piece, own.searchsorted(parts).astype(np.int32), context)
        labels[places] = np.where(parts > 0, labels.max() + parts, number)
        clear &= is_deep
    clear &= cut.deepest_within(labels) < _DOUBTFUL_DEPTH
    return Groups(labels, clear, pieces, level.k, level.alike)


def _divide(piece: Piece, parts: Labels, context: Context) -> tuple[Labels, bool]:
    """Divide a piece among its components, and tell whether that is beyond doubt."""
    if not piece.is_band(parts):
        groups, depth = parted_by_valleys(piece.rows, piece.joined_below(parts, SLOPE), context)
        if groups.max() + 1 >= _CONFIRMED_SHARE * (parts.max() + 1):
            return groups, bool(depth >= DEEP_VALLEY and groups.max() == parts.max())
    groups = piece.joined_below(parts, GAP)
    return groups, bool(not groups.any() and parts.max() >= _FEW_COMPONENTS)


def _gain_over_noise(rows: Matrix, narrow: Matrix, level: Level) -> float:
    """Find how much likelier a row is under the mixture than under one bell or one box, as a log."""
    n, width = narrow.shape
    bell = -np.log(2 * np.pi * np.e * narrow.var(axis=0)).sum() / 2
    sides = np.ptp(rows, axis=0) / (rows.std(axis=0).max() or 1.0)
    box = -np.inf
    if rows.shape[1] == width and sides.all():
        sides *= np.sqrt(
            narrow.var(axis=0).sum() / (rows / rows.std(axis=0).max()).var(axis=0).sum()
        )
        box = -np.log(sides).sum()
    return float(level.likelihood / n - max(bell, box)) if level.k > 1 else 0.0


def _is_light_and_even(rows: Matrix) -> bool:
    """Test whether no axis has heavier tails than a bell, or any skew."""
    scores = rows / rows.std(axis=0)
    light_tails = (scores**4).mean(axis=0).max() < _BOX_KURTOSIS
    skew = np.abs((scores**3).mean(axis=0)).max()
    return bool(light_tails and skew < _BOX_SKEW + _SKEW_NOISE / len(rows) ** 0.5)
