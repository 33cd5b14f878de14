"""The pruned, screened loop against plain float64 arithmetic."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.cluster import KMeans

from app.engine.context import Context
from app.engine.kernels.kmeans.center_layout import ERROR, MEMBERS, WEIGHT
from app.engine.kmeans.clustering import FitSettings
from app.engine.kmeans.fit import fit_kmeans
from app.engine.kmeans.lloyd import Stopping
from app.engine.kmeans.nearest import nearest_centers
from app.engine.kmeans.partition import Partition
from app.engine.kmeans.variants.plain import run_from
from app.engine.points import Points
from app.engine.workers import Workers
from tests.support import blobs


def all_squared(data, centers):
    return np.stack(
        [np.square(data.astype(float) - center).sum(axis=1) for center in centers], axis=1
    )


def awkward(rng, n, width, kind):
    data = rng.normal(size=(n, width))
    if kind == "ties":
        return rng.integers(3, size=(n, width)).astype(float)
    if kind == "far apart":
        return data + 1e9 * rng.integers(2, size=(n, 1))
    if kind == "heavy tails":
        return data * np.exp(12 * rng.normal(size=(n, 1)))
    return {
        "plain": data,
        "float32": data.astype("f4"),
        "tiny": data * 1e-100,
        "offset": data + 1e12,
    }[kind]


KINDS = ["plain", "float32", "ties", "far apart", "heavy tails", "tiny", "offset"]


@pytest.mark.parametrize("kind", KINDS)
@given(
    seed=st.integers(0, 10**6),
    n=st.integers(1, 1200),
    width=st.sampled_from([1, 2, 7, 16, 47, 48, 67]),
    k=st.sampled_from([1, 2, 16, 17, 70]),
)
def test_labels_and_totals_follow_any_moves(context, kind, seed, n, width, k):
    rng = np.random.default_rng(seed)
    data, weights = awkward(rng, n, width, kind), rng.integers(3, size=n).astype(float)
    centers = data[rng.integers(n, size=k)].astype(float)
    partition = Partition(Points.of(data, context, weights), centers, context)
    for step in range(7):
        squared = all_squared(data, centers)
        own = squared[np.arange(n), partition.labels]
        if kind == "ties":
            assert partition.labels.tolist() == squared.argmin(axis=1).tolist()
        assert (own <= squared.min(axis=1) * (1 + 1e-14)).all()
        assert partition.totals[:, ERROR].sum() == pytest.approx(own @ weights, rel=1e-8, abs=0)
        assert (
            partition.totals[:, WEIGHT].tolist()
            == np.bincount(partition.labels, weights, k).tolist()
        )
        assert partition.totals[:, MEMBERS].sum() == np.count_nonzero(weights)
        reach = (
            rng.choice([0, 1 / 64, 1], size=(k, 1), p=[0.5, 0.45, 0.05]) if step % 2 else 1 / 256
        )
        centers = (
            centers + reach * (data[rng.integers(n, size=k)] - centers)
            if step < 4 or kind != "ties"
            else data[rng.integers(n, size=k)]
        )
        partition.move_to(centers)


@pytest.mark.parametrize(("n", "width", "k"), [(20_000, 2, 1100), (3000, 300, 40), (60_000, 5, 9)])
def test_equals_scikit_learn_from_the_same_start(context, n, width, k):
    data, _ = blobs(n, width, 12, spread=0.7)
    ours = run_from(Points.of(data, context), data[:k].copy(), Stopping(25, 0), context)
    theirs = KMeans(k, init=data[:k], n_init=1, tol=0, max_iter=25).fit(data)
    assert ours.labels.tolist() == theirs.labels_.tolist()
    np.testing.assert_allclose(ours.centers, theirs.cluster_centers_, atol=1e-10)
    assert ours.inertia == pytest.approx(theirs.inertia_, rel=1e-10)


@pytest.mark.parametrize(("width", "k"), [(1, 7), (3, 10), (20, 20), (21, 20), (8, 51)])
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_of_equally_near_centers_the_first_is_taken(context, width, k, dtype):
    random = np.random.default_rng(width)
    data = random.integers(0, 4, (30_003, width)).astype(dtype)
    centers = random.integers(0, 4, (k, width)).astype(float)
    labels, squared = nearest_centers(data, centers, context)
    to_all = np.stack([((data - center) ** 2).sum(axis=1) for center in centers], axis=1)
    assert labels.tolist() == to_all.argmin(axis=1).tolist()
    assert squared.tolist() == to_all.min(axis=1).tolist()


def test_centers_far_outside_the_rows(context):
    data = np.random.default_rng(0).normal(size=(30_000, 3))
    centers = np.array([[3e60, 0, 0], [0, 1e60, 0], [-2e60, 0, 0]])
    labels, squared = nearest_centers(data, centers, context)
    assert set(labels) == {1}
    assert squared == pytest.approx(1e120)


def test_a_far_row_passing_through_leaves_no_trace(context):
    data = np.array([[0.1], [0.2], [0.3], [5.0], [5.1], [1e15]])
    result = run_from(
        Points.of(data, context), np.array([[0.0], [1.0], [-1.0]]), Stopping(tol=0), context
    )
    assert sorted(result.centers[:, 0]) == pytest.approx([0.2, 5.05, 1e15], rel=1e-14)


@pytest.mark.parametrize("width", [3, 64])
def test_no_bit_depends_on_the_threads(width):
    data, _ = blobs(60_000, width, 25, spread=0.8)
    results = []
    for threads in (1, 5):
        context = Context(Workers(threads))
        results.append(
            fit_kmeans(
                Points.of(data, context), 20, FitSettings(), np.random.default_rng(3), context
            )
        )
    assert results[0].centers.tobytes() == results[1].centers.tobytes()
    assert results[0].inertia == results[1].inertia
