"""Blending the trend, the kriged estimate and an even vote, by coefficients fitted to held-out rows (Wolpert 1992).

For classes that is a conditional logit (McFadden 1974), which also calibrates the probabilities.
"""

import numpy as np

from app.engine.arrays import Cube, Indices, Matrix, Vector
from app.engine.learned.trend import softmax

KRIGING_ALONE = np.array([0.0, 0.0, 0.0, 1.0])
_RIDGE = 1.3  # draws the coefficients to `KRIGING_ALONE`, as about one row would
_VALUE_RIDGE = 5.0  # in units of the mean squared error
_FLOOR = 0.12  # of a class's share of all rows: what kriging, which may go below 0, leaves it
_LEAST_SHARE = 1e-4
_NEWTON_STEPS, _HALVINGS = 12, 8
_SETTLED = 0.01  # in log likelihood


def class_evidence(trend: Matrix, kriged: Matrix, votes: Matrix, mean: Vector) -> Cube:
    """Give the terms of the blend, as (terms, rows, classes)."""
    floor, tiny = _FLOOR * mean + 1e-12, _LEAST_SHARE * mean + 1e-12
    return np.stack(
        [np.log(trend + tiny), np.log(votes + floor), kriged, np.log(np.maximum(kriged, 0) + floor)]
    )


def value_evidence(trend: Matrix, kriged: Matrix, mean: Vector) -> Cube:
    """Give the same number of terms, of which values need two."""
    return np.stack([trend - kriged, *np.zeros((2, *kriged.shape)), kriged - mean])


def blended(terms: Cube, coefficients: Vector) -> Matrix:
    """Give the scores of the classes, or the value less the mean. A row's bits are its own alone."""
    return np.asarray(
        sum(term * factor for term, factor in zip(terms, coefficients.tolist(), strict=True))
    )


def fit_value_blend(terms: Cube, deviations: Vector) -> Vector:
    unit = max(np.abs(terms).max(), np.abs(deviations).max()) or 1.0
    columns = terms[:, :, 0] / unit
    errors = deviations / unit - KRIGING_ALONE @ columns
    ridge = (_VALUE_RIDGE * np.square(errors).mean() + 1e-12) * np.eye(len(columns))
    return np.asarray(
        KRIGING_ALONE + np.linalg.solve(columns @ columns.T + ridge, columns @ errors)
    )


def fit_class_blend(terms: Cube, classes: Indices, weights: Vector) -> Vector:
    rows = np.arange(len(classes))

    def judged(coefficients: Vector) -> tuple[float, Matrix]:
        shares = softmax(blended(terms, coefficients))
        penalty = _RIDGE * np.square(coefficients - KRIGING_ALONE).sum() / 2
        return float(penalty - weights @ np.log(shares[rows, classes] + 1e-300)), shares

    coefficients = KRIGING_ALONE
    loss, shares = judged(coefficients)
    for _ in range(_NEWTON_STEPS):
        centered = terms - np.einsum("rc,trc->tr", shares, terms)[:, :, None]
        gradient = _RIDGE * (coefficients - KRIGING_ALONE) - centered[:, rows, classes] @ weights
        flat = (centered * np.sqrt(shares * weights[:, None])).reshape(len(terms), -1)
        step = np.linalg.solve(flat @ flat.T + _RIDGE * np.eye(len(terms)), gradient)
        for _ in range(_HALVINGS):
            new_loss, shares = judged(coefficients - step)
            if new_loss <= loss:
                break
            step /= 2
        coefficients, gain, loss = coefficients - step, loss - new_loss, new_loss
        if gain < _SETTLED:
            break
    return coefficients
