import numpy as np
import pytest

from app.engine.kernels.compiling.loading import compile_all
from app.engine.kernels.neighbors.kriging import Covariance, kriging_weights
from app.engine.kernels.neighbors.kriging_gradient import kriging_gradients, rough_neighbors

RNG = np.random.default_rng(0)
POINTS, RESIDUALS = (RNG.normal(size=(90, width)).astype(np.float32) for width in (5, 2))
QUERIES = np.arange(32, dtype=np.int32)


@pytest.fixture(autouse=True, scope="module")
def _kernels():
    compile_all()


def weights_of(points, query, noises, smoothness):
    both = np.vstack([points, query]).astype(np.float64)
    distances = np.sqrt(np.square(both[:, None] - both).sum(axis=2))
    u = 1 / (1 + distances / 4)
    covariances = u**4 * (1 + smoothness * distances * u)
    return np.linalg.solve(covariances[:-1, :-1] + np.diag(noises), covariances[-1, :-1])


@pytest.mark.parametrize("k", [1, 6, 33])
def test_weights_solve_the_kriging_system(k):
    rng = np.random.default_rng(k)
    near = np.array([rng.choice(90, k, replace=False) for _ in range(21)], np.int32)
    counts, queries = rng.integers(1, 4, near.shape).astype(np.float32), POINTS[:21] / 2
    found = kriging_weights(POINTS, queries, near, counts, Covariance(0.1, 0.6))
    expected = [
        weights_of(POINTS[rows], query, 0.1 / own, 0.6)
        for rows, query, own in zip(near, queries, counts, strict=True)
    ]
    np.testing.assert_allclose(found, expected, atol=1e-4)


def test_rough_neighbors_are_the_nearest_of_each_bucket():
    gaps = np.square(POINTS[QUERIES, None] - POINTS).sum(axis=2)
    found = np.take_along_axis(gaps, rough_neighbors(POINTS, QUERIES, 7), 1)
    expected = np.column_stack([gaps[:, bucket::7].min(axis=1) for bucket in range(7)])
    np.testing.assert_allclose(found, expected, rtol=1e-3, atol=1e-5)


def test_gradients_equal_finite_differences():
    near = rough_neighbors(POINTS, QUERIES, 7)

    def loss(points, residuals, noise, smoothness):
        total = 0
        for query, rows in zip(QUERIES, near, strict=True):
            others = rows[rows != query]
            weights = weights_of(points[others], points[query], [noise] * len(others), smoothness)
            total += np.square(weights @ residuals[others] - residuals[query]).sum() / 2
        return total

    start = [np.array(each, np.float64) for each in (POINTS, RESIDUALS, 0.2, 0.4)]
    gradients = kriging_gradients(POINTS, RESIDUALS, QUERIES, near, Covariance(0.2, 0.4))
    for place, gradient in enumerate(gradients):
        step, moved = (
            1e-6 * np.random.default_rng(place).normal(size=start[place].shape),
            list(start),
        )
        moved[place] = start[place] + step
        assert loss(*moved) - loss(*start) == pytest.approx((gradient * step).sum(), rel=1e-3)
