import numpy as np
import polars as pl
import pytest
from sklearn.neighbors import LocalOutlierFactor, NearestNeighbors

from app.engine.outliers.cut import cut_factors
from app.engine.outliers.detectors import DETECTORS
from tests.support import blobs, npy

LINE = [1.0679, 1.0679, 1.0134, 0.8730, 1.0134, 1.0679, 1.0679]


@pytest.mark.parametrize(
    ("data", "k", "scores"),
    [
        ([1, 2, 3, 4, 5, 6, 7], 3, LINE),
        ([0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7], 3, LINE),
        ([0, 0, 0, 1, 2, 3, 4, 50], 2, [1.1875] * 4 + [0.6190, 1.25, 1.25, 31]),
        ([0, 1, 3, 10], 2, [0.9167, 1.2, 0.9167, 2.9333]),
        ([0, 1e-12, 3e-12, 1e-11], 2, [0.9167, 1.2, 0.9167, 2.9333]),
    ],
)
def test_hand_worked_factors(api, data, k, scores):
    assert api.ok("/outliers", data, k=k)["scores"] == pytest.approx(scores, abs=1e-4)


@pytest.mark.parametrize("metric", ["euclidean", "cosine", "manhattan"])
@pytest.mark.parametrize("width", [4, 70])
def test_equals_scikit_learn_without_ties(api, metric, width):
    data, new = np.split(blobs(1100, width, 4, spread=2)[0], [1000])
    theirs = LocalOutlierFactor(20, metric=metric, novelty=True).fit(data)
    fit = api.ok("/outliers", npy(data), k=20, metric=metric)
    np.testing.assert_allclose(fit["scores"], -theirs.negative_outlier_factor_, rtol=1e-6)
    np.testing.assert_allclose(
        api.predict(fit, new)["scores"], -theirs.score_samples(new), rtol=1e-6
    )
    distances = NearestNeighbors(n_neighbors=5, metric=metric).fit(data).kneighbors()[0][:, -1]
    np.testing.assert_allclose(
        api.ok("/outliers", npy(data), k=5, metric=metric, method="knn")["scores"], distances
    )


@pytest.mark.parametrize("method", ["auto", *DETECTORS])
class TestEveryMethod:
    def test_tiny_data(self, api, method):
        assert api.ok("/outliers", [0, 1, 2, 3, 1000], method=method)["outliers"] == [4]
        assert "at most 4" in api.refused("/outliers", [0, 1, 2, 3, 1000], k=20, method=method)
        if method == "auto":
            assert "3 rows" in api.refused("/outliers", [1, 2])
        else:
            assert "distinct" in api.refused("/outliers", [1, 1, 1, 2], method=method)

    def test_the_training_rows_are_flagged_alike_again_and_each_has_a_true_reason(
        self, api, method
    ):
        rng = np.random.default_rng(0)
        frame = pl.DataFrame(
            {
                "a": rng.integers(4, size=600),
                "b": rng.lognormal(size=600).round(1),
                "c": rng.choice(list("xyz"), 600),
            }
        )
        fit = api.ok("/outliers", frame.write_csv(), method=method, contamination=0.3)
        again = api.predict(fit, frame.write_csv())
        assert sorted(again["outliers"]) == sorted(fit["outliers"])
        assert again["scores"] == pytest.approx(fit["scores"])
        for found in (fit, again):
            assert [each["row"] for each in found["explanations"]] == found["outliers"]
            for each in found["explanations"]:
                assert each["reason"].startswith(f"{each['columns'][0]['column']} is ")
                for cause in each["columns"]:
                    column = frame[cause["column"]]
                    assert column[each["row"]] == cause["value"] != cause["typical"]
                    assert cause["typical"] in column.to_list()

    def test_scattered_rows_beside_a_crowded_grid(self, api, method):
        grid = np.random.default_rng(0).integers(4, size=(10_000, 2))
        data = np.r_[grid, [[30, 1], [-25, 9], [2, 40], [18, -22], [-19, -27]]]
        assert sorted(api.ok("/outliers", npy(data), method=method)["outliers"]) == list(
            range(10_000, 10_005)
        )

    @pytest.mark.parametrize("width", [2, 10, 100])
    @pytest.mark.parametrize("draw", ["normal", "uniform"])
    def test_clean_rows_pass_and_far_rows_do_not(self, api, method, width, draw):
        rng = np.random.default_rng(width)
        clean = getattr(rng, draw)(size=(2000, width))
        assert len(api.ok("/outliers", npy(clean), method=method)["outliers"]) <= 40
        far = rng.normal(size=(5, width))
        far *= (
            2.5
            * np.linalg.norm(clean - clean.mean(), axis=1).max()
            / np.linalg.norm(far, axis=1, keepdims=True)
        )
        fit = api.ok("/outliers", npy(np.r_[far + clean.mean(), clean]), method=method)
        assert set(range(5)) <= set(fit["outliers"])
        assert api.predict(fit, np.r_[clean.mean(axis=0, keepdims=True), -2 * far[:1]])[
            "outliers"
        ] == [1]


def test_many_rows_of_few_values(api):
    ratings = np.random.default_rng(0).integers(1, 6, size=(200_000, 3), dtype="u1")
    fit = api.ok("/outliers", npy(ratings), k=20)
    assert 0.8 < min(fit["scores"]) <= max(fit["scores"]) < 1.3


def test_cuts(api):
    data = [-20, -2, -1, 0, 1, 2, 20]
    assert api.ok("/outliers", data, k=2, contamination=0.1)["outliers"] == [0, 6]
    assert api.ok("/outliers", data, k=2, threshold=100)["outliers"] == []
    assert len(api.ok("/outliers", blobs(100, 2, 1)[0], contamination=0.07)["outliers"]) == 7
    assert "not both" in api.refused("/outliers", data, threshold=2, contamination=0.1)


def test_rows_in_proportion_are_one_direction(api):
    directions = np.random.default_rng(0).integers(1, 50, size=(40, 3))
    scaled, repeated = (
        api.ok("/outliers", np.r_[directions, directions * by], k=1, metric="cosine")
        for by in (7, 1)
    )
    assert scaled["scores"] == repeated["scores"]


def test_explanations_and_csv(api):
    rng = np.random.default_rng(0)
    frame = pl.DataFrame(
        {
            "id": [f"r{i}" for i in range(300)],
            "heat": rng.normal(20, 1, 300),
            "load": rng.normal(5, 1, 300),
            "site": ["a", "b"] * 150,
        }
    )
    frame[7, "heat"], frame[3, "load"] = 60.0, None
    fit = api.ok("/outliers", frame.write_csv(), missing="drop")
    first = fit["explanations"][0]
    assert (first["row"], first["id"], first["score"], fit["scores"][3]) == (
        7,
        "r7",
        fit["scores"][7],
        None,
    )
    assert first["columns"] == [
        {
            "column": "heat",
            "value": 60,
            "typical": pytest.approx(20, abs=0.5),
            "share": pytest.approx(1, abs=0.02),
        }
    ]
    sheet = pl.read_csv(
        api.call("/outliers", frame.write_csv(), missing="drop", format="csv").content
    )
    assert sheet["kindred_outlier"].arg_true().to_list() == sorted(fit["outliers"])
    assert sheet["kindred_score"].to_list() == fit["scores"]
    assert sheet["kindred_reason"].is_not_null().arg_true().to_list() == sorted(fit["outliers"])
    assert sheet["kindred_reason"][7] == first["reason"]
    assert first["reason"].startswith("heat is 60, where similar rows have ")


def test_the_cut_of_many_rows_ignores_their_order():
    factors = np.exp(np.random.default_rng(0).normal(size=(45_000, 2)) * [0.01, 0.1]).ravel()
    assert cut_factors(factors) == cut_factors(factors[::-1]) == cut_factors(np.sort(factors))
