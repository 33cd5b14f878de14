import numpy as np
import polars as pl
import pytest
from scipy.spatial.distance import pdist
from sklearn.metrics import calinski_harabasz_score, davies_bouldin_score, silhouette_score

from app.engine.choose_k.criteria import CRITERIA
from tests.support import blobs, npy

RNG = np.random.default_rng(0)
FIVE = np.repeat([[0, 0], [20, 0], [0, 20], [20, 20], [40, 10]], 80, axis=0) + RNG.normal(
    size=(400, 2)
)


@pytest.mark.parametrize("method", ["auto", *CRITERIA])
def test_every_method_finds_plain_clusters(api, method):
    found = api.ok("/choose-k", FIVE, method=method, k_min=2)
    assert (found["k"], found["votes"][method], found["confidence"]) == (5, 5, "high")
    assert len(set(api.predict(found, FIVE)["labels"])) == 5


def test_the_curve_equals_independent_figures(api):
    point = api.ok("/choose-k", FIVE, k_max=8)["curve"][4]
    labels = np.repeat(np.arange(5), 80)
    groups = [FIVE[labels == j] for j in range(5)]
    distances = [np.linalg.norm(group - group.mean(axis=0), axis=1) for group in groups]
    expected = {
        "k": 5,
        "inertia": np.square(distances).sum(),
        "mean_radius": np.max(distances, axis=1).mean(),
        "mean_distance": np.mean(distances),
        "mean_diameter": np.mean([pdist(group).max() for group in groups]),
        "silhouette": silhouette_score(FIVE, labels),
        "calinski_harabasz": calinski_harabasz_score(FIVE, labels),
        "davies_bouldin": davies_bouldin_score(FIVE, labels),
    }
    assert {name: point[name] for name in expected} == pytest.approx(expected)


def test_the_elbow_does_not_move_with_k_max(api):
    assert {api.ok("/choose-k", FIVE, method="elbow", k_max=most)["k"] for most in (8, 15, 40)} == {
        5
    }
    found = api.ok("/choose-k", blobs(2000, 2, 1)[0], method="elbow")
    assert (found["k"], found["votes"]["elbow"]) == (1, None)


def test_merging_up_to_an_error(api):
    found = api.ok("/choose-k", FIVE, method="merge", max_inertia=30_000)
    assert (
        found["curve"][found["k"] - 1]["inertia"]
        <= 30_000
        < found["curve"][found["k"] - 2]["inertia"]
    )


@pytest.mark.parametrize("n", [100, 3000])
@pytest.mark.parametrize("width", [1, 2, 20])
def test_data_without_clusters_gets_one(api, n, width):
    rng = np.random.default_rng(n + width)
    stretch = rng.normal(size=(width, width)) * np.geomspace(10, 0.5, width)
    for data in (
        rng.normal(size=(n, width)),
        rng.normal(size=(n, width)) @ stretch,
        rng.uniform(size=(n, width)),
    ):
        assert api.ok("/cluster", npy(data))["k"] == 1


def test_categories_are_not_taken_for_clusters(api):
    rng = np.random.default_rng(1)
    frame = pl.DataFrame(
        {
            "x": rng.normal(size=800),
            "a": rng.choice(["p", "q"], 800),
            "b": rng.choice(["r", "s", "t"], 800),
            "stars": rng.integers(1, 6, 800),
        }
    )
    for columns in (["x", "a", "b"], ["a", "b", "stars"]):
        assert api.ok("/choose-k", frame[columns].write_csv())["k"] == 1


def test_shapes_that_mislead_single_indices(api):
    rng = np.random.default_rng(2)
    long = np.c_[rng.normal(0, 12, 900), np.arange(900) % 3 * 9 + rng.normal(size=900)]
    near_and_far = np.repeat([[0, 0], [8, 0], [0, 8], [500, 0]], 150, axis=0) + rng.normal(
        size=(600, 2)
    )
    assert [api.ok("/cluster", data)["k"] for data in (long, near_and_far)] == [3, 4]
    assert api.ok("/cluster", npy(blobs(3000, 50, 40, spread=1.5)[0]))["k"] == 40


def test_the_range_widens_and_estimates_are_marked(api):
    truth = np.arange(20_000) % 49
    found = api.ok(
        "/choose-k", npy(np.c_[truth // 7, truth % 7] * 9 + RNG.normal(size=(20_000, 2)))
    )
    assert found["k"] == 49 < found["curve"][-1]["k"]
    assert "inertia" in found["estimated"]


def test_limits_and_tiny_data(api):
    assert [
        api.ok("/choose-k", data)["k"] for data in ([7], [7, 7, 7], [0, 1, 10, 11], [1, 1, 1, 9, 9])
    ] == [1, 1, 2, 2]
    capped = api.ok("/choose-k", FIVE, k_max=3)
    assert (capped["k"], capped["confidence"], len(capped["curve"])) == (3, "low", 3)
    assert "distinct" in api.refused("/choose-k", [1, 2], k_min=3)
    assert api.call("/choose-k", FIVE, format="csv").text.startswith("k,inertia,")
