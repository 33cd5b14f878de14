"""The search among nearby clusters, against planted clusters and plain sums."""

import numpy as np
import pytest
from sklearn.cluster import KMeans
from sklearn.metrics import adjusted_rand_score, pairwise_distances_argmin

from app.engine.context import Context
from app.engine.kmeans import local_search
from app.engine.kmeans.search import EFFORTS
from app.engine.points import Points
from app.engine.workers import Workers
from tests.support import npy


def planted(n, width, k, spread, dtype="f8"):
    rng, truth = np.random.default_rng(k), np.arange(n) % k
    rows = rng.normal(0, spread, (k, width))[truth] + rng.normal(size=(n, width))
    return rows.astype(dtype), truth


def search(points, k, context, effort="standard", seed=0):
    rng = np.random.default_rng(seed)
    return local_search.search_locally(points, k, EFFORTS[effort].breathing, rng, context)


@pytest.mark.parametrize(("effort", "least"), [("fast", 0.98), ("standard", 1)])
@pytest.mark.parametrize(("spread", "scale"), [(1.5, 1), (6, 1), (3, 1e-90), (3, 1e90)])
def test_planted_clusters_get_their_own_centres(context, effort, least, spread, scale):
    data, truth = planted(8000, 53, 200, spread)
    for seed in range(3):
        centers = search(Points.of(data * scale, context), 200, context, effort, seed) / scale
        assert adjusted_rand_score(truth, pairwise_distances_argmin(data, centers)) >= least


@pytest.mark.parametrize("spherical", [False, True])
@pytest.mark.parametrize("unit", [1e-15, 1, 1e15])
def test_means_and_errors_stay_true_through_moves_and_merges(context, spherical, unit):
    data, rng = planted(3000, 50, 30, 0.5)[0], np.random.default_rng(0)
    data /= np.linalg.norm(data, axis=1, keepdims=True)
    weights = rng.integers(0, 4, len(data)) * float(unit)
    state = local_search._LocalSearch(
        Points.of(data, context, weights, spherical), data[:10].copy(), context
    )
    state.sow(150, rng)
    state.sweep(at_once=True)
    before = state.error
    state.settle(3)
    assert state.error < 0.99 * before
    assert state.merge(100)
    state.settle(2)
    labels, centers = state.clusters[:2]
    members = (labels == np.arange(100)[:, None]) * weights
    sums = members @ data
    sizes = np.linalg.norm(sums, axis=1) if spherical else members.sum(axis=1)
    np.testing.assert_allclose(centers, sums / sizes[:, None], atol=1e-10)
    errors = members @ np.square(data - centers[labels]).sum(axis=1)
    np.testing.assert_allclose(state.clusters.errors, errors, atol=1e-8 * unit)


def test_it_declines_too_few_distinct_rows_and_clusters_too_tight_for_its_scores(context):
    copies = np.repeat(planted(150, 64, 150, 1)[0], 20, axis=0)
    for data in (copies, planted(4000, 64, 200, 1000)[0]):
        assert search(Points.of(data, context), 200, context) is None


def error(data, centers):
    return np.square(data - centers[pairwise_distances_argmin(data, centers)]).sum()


@pytest.mark.parametrize("effort", ["fast", "standard"])
def test_copies_count_as_weights(context, effort):
    data = planted(1000, 64, 300, 0.6)[0]
    weighted = search(Points.of(data, context, np.full(1000, 5.0)), 200, context, effort)
    copied = search(Points.of(np.tile(data, (5, 1)), context), 200, context, effort)
    assert error(data, copied) == pytest.approx(error(data, weighted), rel=0.003)


def test_tiny_clusters_are_found_beside_huge_ones(context):
    rng, sizes = np.random.default_rng(0), np.maximum(2500 / np.arange(1, 301) ** 1.3, 1)
    truth = np.repeat(np.arange(300), sizes.astype(int))
    data = rng.normal(0, 3, (300, 200))[truth] + rng.normal(size=(len(truth), 200))
    means = np.array([data[truth == cluster].mean(axis=0) for cluster in range(300)])
    found = search(Points.of(data, context), 300, context)
    assert error(data, found) < 1.002 * error(data, means)


def test_threads_change_nothing(context):
    points = Points.of(planted(6000, 64, 50, 0.3, "f4")[0], context)
    alone, shared = (search(points, 200, Context(Workers(threads))) for threads in (1, 3))
    assert np.array_equal(alone, shared)


def test_fast_stops_at_a_small_gain_unless_tol_is_given(api):
    data = planted(20_000, 128, 1200, 0.5, "f4")[0]
    hasty, patient = (
        api.ok("/cluster", npy(data), k=400, effort="fast", **tol) for tol in ({}, {"tol": 1e-4})
    )
    assert hasty["n_iter"] < patient["n_iter"]
    assert patient["inertia"] < hasty["inertia"] < 1.01 * patient["inertia"]
    nearest = pairwise_distances_argmin(data.astype("f8"), np.array(hasty["centers"]))
    assert np.array_equal(hasty["labels"], nearest)


def test_a_large_fit_ends_at_a_fixed_point_below_scikit_learns(api):
    data = planted(12_000, 300, 900, 0.4, "f4")[0]
    data[7] = 1e6
    fit = api.ok("/cluster", npy(data), k=300, tol=0)
    data, labels, centers = data.astype("f8"), np.array(fit["labels"]), np.array(fit["centers"])
    assert np.array_equal(labels, pairwise_distances_argmin(data, centers))
    np.testing.assert_allclose(
        centers, [data[labels == j].mean(axis=0) for j in range(300)], atol=1e-9
    )
    assert fit["inertia"] < 0.98 * KMeans(300, random_state=0).fit(data).inertia_
