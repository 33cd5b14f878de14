"""The index, LOF and the votes against brute force."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.spatial.distance import cdist

from app.engine.neighbors.index import NeighborIndex
from app.engine.neighbors.voter import Candidate, Targets, Voter
from app.engine.outliers import lof
from tests.engine.test_lloyd import KINDS, awkward
from tests.support import blobs


def search(index, queries, k, context):
    found = {}

    def collect(block):
        for q, query in enumerate(block.queries):
            span = slice(block.starts[q], block.starts[q + 1])
            found[query] = block.locations[span], block.distances[span]

    index.search(queries, k, context, collect)
    return [found[query] for query in range(len(found))]


def check(index, queries, k, metric, context):
    rows = index.locations if queries is None else queries
    expected = cdist(rows, index.locations, {"manhattan": "cityblock"}.get(metric, metric))
    found = search(index, queries, k, context)
    assert len(found) == len(rows)
    for (locations, distances), truth in zip(found, expected, strict=True):
        last = np.sort(truth)[min(k, len(truth)) - 1]
        assert sorted(locations) == np.flatnonzero(truth <= last * (1 + 1e-9)).tolist()
        assert (np.diff(distances) >= 0).all()
        assert (np.abs(distances - truth[locations]) <= 1e-13 * distances).all()


@pytest.mark.parametrize("kind", KINDS)
@settings(max_examples=40)
@given(
    seed=st.integers(0, 10**6),
    n=st.integers(1, 900),
    width=st.sampled_from([1, 2, 5, 12, 13, 30, 61]),
    k=st.sampled_from([1, 2, 21, 150]),
    metric=st.sampled_from(["euclidean", "manhattan"]),
)
def test_finds_what_brute_force_finds(context, kind, seed, n, width, k, metric):
    data = awkward(np.random.default_rng(seed), n + 37, width, kind)
    index = NeighborIndex(data[:n], metric, context)
    assert (index.locations[index.location_of] == data[:n]).all()
    assert len(index) == len(np.unique(data[:n], axis=0))
    check(index, None, k, metric, context)
    check(index, data[n:], k, metric, context)
    check(index, data[-1:] * 1e20, k, metric, context)


@pytest.mark.parametrize("width", [3, 20, 64])
@pytest.mark.parametrize("metric", ["euclidean", "manhattan"])
def test_pruning_loses_nothing_on_clustered_rows(context, width, metric):
    data, _ = blobs(30_300, width, 20, spread=2)
    check(NeighborIndex(data[300:], metric, context), data[:300], 20, metric, context)


def test_hundreds_of_ties(context):
    index = NeighborIndex(np.eye(600), "euclidean", context)
    assert {len(locations) for locations, _ in search(index, None, 3, context)} == {600}


def reference_lof(data, k):
    distances = cdist(data, data)
    k_distance = np.sort(cdist(data, np.unique(data, axis=0)), axis=1)[:, k]
    near = (distances <= k_distance[:, None] * (1 + 1e-9)) & ~np.eye(len(data), dtype=bool)
    density = near.sum(axis=1) / (np.maximum(distances, k_distance) * near).sum(axis=1)
    return near @ density / near.sum(axis=1) / density


@pytest.mark.parametrize("remembered", [0, 1 << 25])
@pytest.mark.parametrize("width", [2, 14])
def test_lof_with_ties_and_duplicates(context, monkeypatch, width, remembered):
    monkeypatch.setattr(lof, "_MOST_DISTANCES", remembered)
    data = np.random.default_rng(0).poisson(8 / width**1.5, size=(500, width)) * 0.1
    index = NeighborIndex(data, "euclidean", context)
    _, factors = lof.fit_lof(index, np.array([3, 11]), context)
    np.testing.assert_allclose(
        factors[index.location_of], np.maximum(reference_lof(data, 3), reference_lof(data, 11))
    )


def reference_weights(distances, k, weights):
    last = np.sort(distances)[k - 1]
    tied = np.isclose(distances, last, rtol=1e-9, atol=0)
    nearer = (distances < last) & ~tied
    shares = nearer + tied * (k - nearer.sum()) / tied.sum()
    if weights == "uniform":
        return shares
    return (distances == 0) * 1.0 if distances.min() == 0 else shares / distances


@given(
    seed=st.integers(0, 10**6),
    k=st.integers(1, 12),
    weights=st.sampled_from(["uniform", "distance"]),
    levels=st.sampled_from([3, 9]),
)
def test_votes_with_ties_and_left_out_rows(context, seed, k, weights, levels):
    rng = np.random.default_rng(seed)
    data, queries = np.split(rng.integers(levels, size=(70, 2)).astype(float), [60])
    classes, index = rng.integers(3, size=60), NeighborIndex(data, "euclidean", context)
    votes = np.array([reference_weights(row, k, weights) for row in cdist(queries, data)])
    shares = np.zeros((10, 3))
    winners = Voter(index, Targets(classes.astype(float), 3)).predict(
        queries, [Candidate(k, weights)], context, shares.reshape(10, 1, 3)
    )
    np.testing.assert_allclose(
        shares, votes @ np.eye(3)[classes] / votes.sum(axis=1, keepdims=True), atol=1e-12
    )
    np.testing.assert_allclose(shares[np.arange(10), winners[:, 0].astype(int)], shares.max(axis=1))
    values = rng.normal(size=60)
    voter = Voter(index, Targets(values, 0))
    apart = cdist(data, data)
    apart[apart == 0 if voter.copies_leave_together else np.eye(60, dtype=bool)] = np.inf
    expected = [np.average(values, weights=reference_weights(row, k, weights)) for row in apart]
    np.testing.assert_allclose(
        voter.predict_left_out(np.arange(60), [Candidate(k, weights)], context)[:, 0],
        expected,
        atol=1e-12,
    )


@given(
    seed=st.integers(0, 10**6), levels=st.sampled_from([3, 9, 100]), classes=st.sampled_from([0, 4])
)
def test_a_grid_votes_as_its_candidates_do_alone(context, seed, levels, classes):
    rng = np.random.default_rng(seed)
    index = NeighborIndex(rng.integers(levels, size=(60, 2)).astype(float), "euclidean", context)
    voter, rows = (
        Voter(index, Targets(rng.integers(4, size=60).astype(float), classes)),
        np.arange(60),
    )
    grid = [Candidate(k, w) for w in ("uniform", "distance") for k in (1, 2, 3, 5, 8, 9, 4, 20)]
    alone = np.hstack([voter.predict_left_out(rows, [each], context) for each in grid])
    assert np.array_equal(voter.predict_left_out(rows, grid, context), alone)


def test_repeated_queries_get_what_each_gets_alone(context):
    rng = np.random.default_rng(0)
    data, queries = np.split(rng.integers(3, size=(150, 2)).astype(float), [100])
    targets = Targets(rng.integers(3, size=100).astype(float), 3)
    voter, grid = (
        Voter(NeighborIndex(data, "euclidean", context), targets),
        [Candidate(20, "uniform")],
    )
    shares, alone = np.zeros((2, 50, 1, 3))
    winners = voter.predict(queries, grid, context, shares)
    for at in range(50):
        one = slice(at, at + 1)
        assert voter.predict(queries[one], grid, context, alone[one]) == winners[at]
    assert np.array_equal(shares, alone)
