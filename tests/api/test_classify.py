import numpy as np
import polars as pl
import pytest
from sklearn.neighbors import KNeighborsClassifier, KNeighborsRegressor

from tests.support import blobs, checked, roles


@pytest.mark.parametrize("weights", ["uniform", "distance"])
@pytest.mark.parametrize("metric", ["euclidean", "cosine", "manhattan"])
def test_equals_scikit_learn_without_ties(api, weights, metric):
    rows, labels = blobs(600, 15, 4, spread=0.5)
    data, queries, options = rows[:500], rows[500:], {"weights": weights, "metric": metric}
    fit = api.ok("/classify", data, target=labels[:500], queries=queries, k=7, **options)
    expected = KNeighborsClassifier(7, **options).fit(data, labels[:500]).predict_proba(queries)
    np.testing.assert_allclose(fit["probabilities"], expected, atol=1e-9)
    assert api.predict(fit, queries)["predictions"] == fit["predictions"]
    assert (
        api.ok("/classify", model_id=fit["model_id"], queries=queries)["predictions"]
        == fit["predictions"]
    )
    fit = api.ok("/classify", data, target=data[:, 0], queries=queries, k=7, **options)
    np.testing.assert_allclose(
        fit["predictions"], KNeighborsRegressor(7, **options).fit(data, data[:, 0]).predict(queries)
    )


def test_large_offsets(api):
    fit = api.ok(
        "/classify",
        [1.7e9, 1.7e9 + 3, 1.7e9 + 10],
        target=list("abc"),
        queries=[1.7e9 + 4],
        k=1,
        include="neighbors",
    )
    assert fit["neighbors"] == [[{"row": 1, "distance": 1, "target": "b"}]]


def test_ties(api):
    assert api.ok("/classify", [1, 5], target=["z", "a"], queries=[0], k=2)["predictions"] == ["z"]
    for order in (1, -1):
        fit = api.ok("/classify", [-1, 1][::order], target=["a", "b"][::order], queries=[0], k=1)
        assert (fit["probabilities"], fit["predictions"]) == ([[0.5, 0.5]], ["a"])
    assert api.ok("/classify", [-1, 1, 9], target=list("abb"), queries=[0], k=1)["predictions"] == [
        "b"
    ]
    exact = api.ok(
        "/classify",
        [2, 2, 5],
        target=[10, 20, 90],
        task="regression",
        k=3,
        weights="distance",
        queries=[2],
    )
    assert exact["predictions"] == [15]


@pytest.mark.parametrize("labels", [[True, False], [7, 3], ["7", "3"], ["a", "A"], [7, "x"]])
def test_labels_keep_their_type(api, labels):
    fit = api.ok(
        "/classify", [0, 1, 8, 9], target=[labels[0]] * 2 + [labels[1]] * 2, queries=[0.4, 8.4], k=1
    )
    assert [(type(label), label) for label in fit["predictions"]] == [
        (type(label), label) for label in labels
    ]


def test_task_follows_the_target(api):
    data = np.arange(100)
    for target, task in (
        (data % 5, "classification"),
        (data * 3, "regression"),
        (data % 5 / 2, "regression"),
    ):
        assert api.ok("/classify", data, target=target)["task"] == task


def test_balanced_classes(api):
    request = {"target": list("aaaaaabb"), "queries": [5.6], "k": 3}
    assert api.ok("/classify", list(range(8)), **request)["predictions"] == ["b"]
    request["queries"] = [4.9]
    assert api.ok("/classify", list(range(8)), **request)["predictions"] == ["a"]
    assert api.ok("/classify", list(range(8)), class_weight="balanced", **request)[
        "probabilities"
    ] == [pytest.approx([0.4, 0.6])]


CASES = "id,x,state\na,1,ok\nb,2,OK\nc,2.5,\nd,8,bad\ne,9,bad\nf,8.5,\n"


def test_rows_without_a_target_are_the_queries(api):
    fit = api.ok("/classify", CASES, target="state", k=1, include="neighbors")
    assert (fit["predictions"], fit["query_rows"], fit["ids"]) == (
        ["ok", "bad"],
        [2, 5],
        ["c", "f"],
    )
    assert fit["neighbors"][0][0]["id"] == "b"
    assert fit["neighbors"][0][0]["distance"] == pytest.approx(0.5 / np.std([1, 2, 8, 9]))
    sheet = pl.read_csv(api.call("/classify", CASES, target="state", format="csv").content)
    assert sheet["kindred_prediction"].to_list() == [None, None, "ok", None, None, "bad"]


def test_queries_as_a_file_or_a_data_set(api):
    queries = "X;id\n1,5;p\n8,5;q\n"
    fit = checked(api.post("/classify?target=state", files={"data": CASES, "queries": queries}))
    assert (fit["predictions"], fit["ids"]) == (["ok", "bad"], ["p", "q"])
    stored = api.ok("/datasets", queries)["dataset_id"]
    assert api.ok("/classify", CASES, target="state", queries_dataset=stored)["predictions"] == [
        "ok",
        "bad",
    ]
    assert "no effect" in api.refused("/classify", model_id=fit["model_id"], queries=[1], k=3)
    assert "at most 4" in api.refused("/classify", CASES, target="state", k=5)


def test_tuning_follows_the_noise(api):
    rng = np.random.default_rng(0)
    data = rng.uniform(size=(2000, 2))
    checkers = (data * 12).astype(int).sum(axis=1) % 2
    noisy = (data[:, 0] > 0.5) ^ (rng.uniform(size=2000) < 0.3)
    assert (
        api.ok("/classify", data, target=checkers, method="plain")["k"]
        < 10
        < api.ok("/classify", data, target=noisy, method="plain")["k"]
    )


@pytest.mark.parametrize("noise", [6, 25])
def test_reduce_keeps_the_columns_that_matter_together(api, noise):
    data = np.random.default_rng(0).uniform(-1, 1, size=(1500, noise + 2))
    frame = pl.DataFrame(data).with_columns(side=pl.Series(data[:, 1] * data[:, 4] > 0))
    fit = api.ok("/classify", frame.write_csv(), target="side", reduce=True)
    assert [name for name, role in roles(fit).items() if role == "numeric"] == [
        "column_1",
        "column_4",
    ]
    assert len(fit["dropped_columns"]) == noise
    assert api.predict(fit, [{"column_1": 0.5, "column_4": -0.5}])["predictions"] == ["false"]
    bare = api.ok("/classify", data, target=frame["side"].to_list(), reduce=True, queries=data[:50])
    assert bare["dropped_columns"] == [
        str(column) for column in range(noise + 2) if column not in (1, 4)
    ]
