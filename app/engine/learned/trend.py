"""The trend: a curve for each column, added up (Hastie and Tibshirani 1986).

A curve is a line plus a random walk. How much of each a column gets is set by the evidence (MacKay
1992), which flattens idle columns. Classes share one Hessian, which is exact for two.
"""

from dataclasses import dataclass
from typing import Literal

import numpy as np

from app.engine.arrays import Cube, Indices, Matrix, Matrix32, Vector
from app.engine.context import Context
from app.engine.kernels.neighbors.curves import sum_curves
from app.engine.learned.knots import Knots, each_curve
from app.engine.learned.sample import Sample

Link = Literal["identity", "log", "softmax"]

_ROUNDS = 4  # of fitting and then setting the variances; 8 gained little
_LAST_ROUNDS = 2  # for values, on all rows, once the held-out ones have been predicted
_MOST_COLUMNS = 1_024  # A round costs the cube of the terms.
_MOST_BENT_TERMS = 400  # Up to so many terms in all, the strongest columns may bend.
_FIRST_VARIANCE = 0.3  # over the root of the number of columns
_POOLING = 0.5  # Each variance is drawn to this share of the mean one, as by one degree of freedom.
_CATEGORY_UNIT = 0.25
_LEAST_CURVATURE = 0.02  # limits a Newton step where a class seems certain
_LEAST_NOISE = 1e-5  # of a target whose variance is 1
_ROUNDING = 1e-6  # of the terms, which are float32. The least ridge keeps that from being fitted.
_MOST_LEVERAGE = 0.9
_HALVINGS = 6
_EFFECT_ROWS = 512
_DIRECT_SIZE = 48  # Larger matrices are inverted faster in halves.


@dataclass(frozen=True, eq=False)
class Trend:
    columns: Indices
    heights: Cube  # (columns, knots, outputs), with the intercept in the first column's
    link: Link
    ceiling: float  # of a sum that is a log

    def at(self, positions: Matrix32) -> Matrix:
        """Give the expected value, or the probability of each class."""
        return _expected(sum_curves(positions, self.columns, self.heights), self.link, self.ceiling)


@dataclass(frozen=True, eq=False)
class FittedTrend:
    trend: Trend
    left_out: Matrix  # what it expects of each row of the sample, had that not been fitted
    effects: Vector  # the deviation of each column's curve, without the held-out rows


def softmax(scores: Matrix) -> Matrix:
    # NumPy is slow along a short last axis, and two classes are the usual case.
    by_class = np.ascontiguousarray(scores.T)
    powers = np.exp(by_class - by_class.max(axis=0))
    return np.asarray((powers / powers.cumsum(axis=0)[-1]).T)


def _expected(sums: Matrix, link: Link, ceiling: float) -> Matrix:
    if link == "softmax":
        return softmax(sums)
    return np.exp(np.minimum(sums, ceiling)) if link == "log" else sums


class _Terms:
    """The curves that the trend is a weighted sum of. The last is the constant."""

    def __init__(
        self, positions: Matrix32, knots: Knots, scale: Matrix, kinds: Indices, strengths: Vector
    ) -> None:
        strongest = np.argsort(-strengths, kind="stable")[:_MOST_COLUMNS]
        self.columns = np.sort(strongest)
        lines = knots.shares[self.columns]
        spreads = each_curve(positions, self.columns, lines).std(axis=0)
        is_level = np.bincount(kinds)[kinds[self.columns]] > 1
        lines /= np.where(is_level | (spreads == 0), _CATEGORY_UNIT, spreads)[:, None]
        n_ramps = np.where(knots.counts > 2, knots.counts - 1, 0)[strongest]
        n_ramps[len(lines) + np.cumsum(n_ramps) > _MOST_BENT_TERMS] = 0
        bent = np.repeat(strongest, n_ramps)
        segments = np.arange(len(bent)) - np.repeat(np.cumsum(n_ramps) - n_ramps, n_ramps)
        rises = np.sqrt(scale[bent, segments + 1] - scale[bent, segments])
        ramps = (np.arange(scale.shape[1]) > segments[:, None]) * rises[:, None]
        self.column_of = np.concatenate([self.columns, bent, self.columns[:1]])
        self.heights = np.vstack([lines, ramps, np.ones(scale.shape[1])])
        self.values = each_curve(positions, self.column_of, self.heights)
        means = np.append(self.values[:, :-1].mean(axis=0), np.float32(0))
        self.values -= means
        self.heights -= means[:, None]
        # The terms of a group share one variance.
        groups = np.concatenate([kinds[self.columns], len(kinds) + bent])
        self.group_of = np.unique(groups, return_inverse=True)[1]

    def variances(self, coefficients: Matrix) -> Vector:
        """Estimate the variance of each column's curves, summed over the outputs."""
        some, variances = self.values[:_EFFECT_ROWS], np.zeros(len(self.columns))
        lines = slice(len(self.columns))
        variances += np.square(some[:, lines]).mean(axis=0) * np.square(coefficients[lines]).sum(
            axis=1
        )
        for column in np.unique(self.column_of[lines.stop : -1]):
            own = np.flatnonzero(self.column_of[:-1] == column)
            variances[own[0]] = np.square(some[:, own] @ coefficients[own]).sum() / len(some)
        return variances

    def curves(self, coefficients: Matrix) -> Cube:
        heights = np.zeros((len(self.columns), self.heights.shape[1], coefficients.shape[1]))
        places = np.searchsorted(self.columns, self.column_of)
        np.add.at(heights, places, self.heights[:, :, None] * coefficients[:, None, :])
        return heights


class _Ridge:
    """Weighted least squares on the terms, under the groups' variances."""

    def __init__(self, terms: _Terms) -> None:
        self._terms = terms
        self._variances = np.full(
            terms.group_of.max() + 1, _FIRST_VARIANCE / len(terms.columns) ** 0.5
        )

    def weigh(self, weights: Vector) -> None:
        """Use as many of the first rows as there are weights."""
        self._rows, self._weights = self._terms.values[: len(weights)], weights
        weighted = (
            self._rows * np.sqrt(weights)[:, None]
        )  # In float32 it might not stay positive definite.
        self._gram = weighted.T @ weighted

    def solve(self, outcomes: Matrix, noise: float) -> Matrix:
        self._noise, penalties = noise, np.append(noise / self._variances[self._terms.group_of], 0)
        self._root = _inverse_root(
            self._gram + np.diag(penalties + _ROUNDING * self._gram.diagonal())
        )
        weighted = outcomes[: len(self._rows)] * self._weights[:, None]
        return np.asarray(
            self._root.T @ (self._root @ (self._rows.T @ weighted.astype(np.float32)))
        )

    def constant(self, values: Vector) -> Matrix:
        """Give the coefficients of a trend that has these values everywhere."""
        return np.vstack([np.zeros((len(self._terms.group_of), len(values))), values])

    def penalty(self, coefficients: Matrix) -> float:
        squares = np.square(coefficients[:-1]).sum(axis=1)
        return float(squares @ (1 / self._variances[self._terms.group_of])) / 2

    def sums(self, coefficients: Matrix) -> Matrix:
        return (self._terms.values @ coefficients.astype(np.float32)).astype(np.float64)

    def reconsider(self, coefficients: Matrix, n_free: int) -> float:
        """Set the variances from the last solution. Return its degrees of freedom."""
        group_of = self._terms.group_of
        doubts = self._noise * np.einsum("ij,ij->j", self._root, self._root)[:-1]
        freedom = np.bincount(group_of, np.maximum(1 - doubts / self._variances[group_of], 1e-9))
        squares = np.bincount(group_of, np.square(coefficients[:-1]).sum(axis=1)) / n_free
        self._variances = (squares + _POOLING * squares.sum() / freedom.sum()) / (
            freedom + 1
        ) + 1e-8
        return float(freedom.sum()) + 1

    def left_out(self, outcomes: Matrix, sums: Matrix) -> Matrix:
        whitened = self._rows @ self._root.T.astype(np.float32)
        leverages = np.minimum(
            np.einsum("ij,ij->i", whitened, whitened) * self._weights, _MOST_LEVERAGE
        )
        return np.asarray(sums - (leverages / (1 - leverages))[:, None] * (outcomes - sums))


def _inverse_root(matrix: Matrix) -> Matrix:
    """Invert the Cholesky factor."""
    half = len(matrix) // 2
    if len(matrix) <= _DIRECT_SIZE:
        return np.linalg.inv(np.linalg.cholesky(matrix))
    root = np.zeros(matrix.shape)
    top = root[:half, :half] = _inverse_root(matrix[:half, :half])
    side = matrix[half:, :half] @ top.T
    bottom = root[half:, half:] = _inverse_root(matrix[half:, half:] - side @ side.T)
    root[half:, :half] = -bottom @ side @ top
    return root


def fit_trend(
    positions: Matrix32,
    knots: Knots,
    scale: Matrix,
    kinds: Indices,
    sample: Sample,
    context: Context,
) -> FittedTrend:
    """Fit the sample. Columns of the same number in `kinds` are the levels of one category.

    The held-out rows have a say in the last fit only, so that leaving one out of that is honest.
    """
    learning, outcomes = slice(sample.n_learning), sample.outcomes()
    n_terms = min(
        len(kinds) * scale.shape[1], max(min(len(kinds), _MOST_COLUMNS), _MOST_BENT_TERMS)
    )
    context.reserve(
        8 * positions.size + 16 * len(positions) * n_terms + 48 * (n_terms**2 + outcomes.size)
    )
    terms = _Terms(
        positions, knots, scale, kinds, _strengths(positions[learning], outcomes[learning])
    )
    fit = _fit_classes if sample.targets.n_classes else _fit_values
    link, ceiling, early, coefficients, left_out = fit(_Ridge(terms), sample, outcomes, context)
    trend = Trend(terms.columns, terms.curves(coefficients), link, ceiling)
    effects = np.zeros(len(kinds))
    effects[terms.columns] = terms.variances(early)
    return FittedTrend(trend, _expected(left_out, link, ceiling), np.sqrt(effects))


def _strengths(positions: Matrix32, outcomes: Matrix) -> Vector:
    """Measure how well each column goes with the outcomes by itself."""
    centered = outcomes - outcomes.mean(axis=0)
    centered /= np.abs(centered).max() or 1.0
    products = np.square(positions.T @ centered.astype(np.float32)).sum(axis=1)
    return np.asarray(products / (positions.var(axis=0) + 1e-9), np.float64)


_Fit = tuple[Link, float, Matrix, Matrix, Matrix]


def _fit_classes(ridge: _Ridge, sample: Sample, outcomes: Matrix, context: Context) -> _Fit:
    n_free, classes = max(outcomes.shape[1] - 1, 1), sample.targets.values.astype(np.int64)
    coefficients = ridge.constant(np.log(outcomes.sum(axis=0) + 0.5))
    sums = ridge.sums(coefficients)
    shares = softmax(sums)

    def loss(shares: Matrix, coefficients: Matrix, n: int) -> float:
        return ridge.penalty(coefficients) - float(
            np.log(shares[np.arange(n), classes[:n]] + 1e-300).sum()
        )

    for n in [sample.n_learning] * _ROUNDS + [len(outcomes)]:
        context.check()
        spread = 1 - np.einsum("rc,rc->r", shares, shares)
        curvatures = np.maximum(spread, _LEAST_CURVATURE) / n_free
        ridge.weigh(curvatures[:n])
        early, before = coefficients, loss(shares, coefficients, n)
        step = ridge.solve(sums + (outcomes - shares) / curvatures[:, None], 1.0) - early
        for _ in range(_HALVINGS):  # The shared Hessian is too flat for some classes.
            coefficients = early + step
            sums = ridge.sums(coefficients)
            if loss(shares := softmax(sums), coefficients, n) <= before:
                break
            step /= 2
        ridge.reconsider(coefficients - coefficients.mean(axis=1, keepdims=True), n_free)
    left_out = ridge.left_out(sums + (outcomes - shares) / curvatures[:, None], sums)
    coefficients[-1] -= np.log(sample.rates)  # Drawing by class shifts only the intercepts.
    return "softmax", 0.0, early, coefficients, left_out


def _fit_values(ridge: _Ridge, sample: Sample, outcomes: Matrix, context: Context) -> _Fit:
    """Fit the values, or their logs where that predicts the values better."""
    n = sample.n_learning
    links: list[Link] = ["identity", "log"] if outcomes.min() > 0 else ["identity"]
    forms = np.hstack([np.log(outcomes) if link == "log" else outcomes for link in links])
    means, units = forms.mean(axis=0), forms.std(axis=0)
    ceiling = float(forms[:, -1].max()) if "log" in links else 0.0
    scores, noise = (forms - means) / np.where(units > 0, units, 1.0), 0.5

    def restored(sums: Matrix, form: int) -> tuple[Matrix, float]:
        """Give the sums in their own unit, and what keeps the mean of their exponentials (Duan 1983)."""
        own = sums * units[form] + means[form]
        if links[form] != "log":
            return own, 0.0
        return own, float(np.log(outcomes[:n].sum() / _expected(own[:n], "log", ceiling).sum()))

    def error(sums: Matrix, form: int) -> float:
        own, shift = restored(sums, form)
        return float(np.square(_expected(own + shift, links[form], ceiling) - outcomes)[:n].sum())

    ridge.weigh(np.ones(n))
    both = ridge.sums(ridge.solve(scores, noise))
    form = min(range(len(links)), key=lambda form: error(both[:, [form]], form))
    scores = scores[:, [form]]
    for _ in range(_ROUNDS - 1):
        context.check()
        early = ridge.solve(scores, noise)
        spare = max(n - ridge.reconsider(early, 1), 1)
        noise = max(float(np.square(scores - ridge.sums(early))[:n].sum()) / spare, _LEAST_NOISE)
    ridge.weigh(np.ones(len(scores)))
    coefficients = ridge.solve(scores, noise)
    sums = ridge.sums(coefficients)
    left_out = restored(ridge.left_out(scores, sums), form)[0] + restored(sums, form)[1]
    for _ in range(_LAST_ROUNDS):
        ridge.reconsider(coefficients, 1)
        coefficients = ridge.solve(scores, noise)
    shift = restored(ridge.sums(coefficients), form)[1]
    coefficients *= units[form]
    coefficients[-1] += means[form] + shift
    return links[form], ceiling, early, coefficients, left_out
