import numpy as np
import polars as pl
import pytest
from sklearn.neighbors import NearestNeighbors

from tests.support import blobs, checked, codes, serve, table

ITEMS = table(id=list("abcde"), x=[0, 1, 3, 7, 7])
RAW = {"scale": "none"}


def update(api, model, data=None, **options):
    return api.ok(f"/models/{model['model_id']}/update", data, **options)


@pytest.mark.parametrize("metric", ["euclidean", "cosine", "manhattan"])
@pytest.mark.parametrize("width", [3, 60])
def test_equals_scikit_learn(api, metric, width):
    rows = blobs(700, width, 4, spread=1)[0]
    peer = NearestNeighbors(n_neighbors=10, metric=metric, algorithm="brute").fit(rows[:600])
    for queries in (None, rows[600:]):
        found = api.ok("/neighbors", rows[:600], queries=queries, metric=metric)
        distances, neighbors = peer.kneighbors(queries)
        assert found["neighbors"] == neighbors.tolist()
        np.testing.assert_allclose(found["distances"], distances, atol=1e-9)
    assert api.predict(found, queries)["neighbors"] == found["neighbors"]


def test_ties_and_copies_go_by_position(api):
    rows = np.random.default_rng(0).integers(4, size=(300, 2))
    gaps = np.sqrt(np.square(rows[:, None] - rows).sum(axis=2)) + np.diag(np.full(300, np.inf))
    for k in (3, 40):
        expected = np.argsort(gaps, axis=1, kind="stable")[:, :k]
        assert api.ok("/neighbors", rows, k=k)["neighbors"] == expected.tolist()


def test_near_duplicates(api):
    found = api.ok("/neighbors", ITEMS, max_distance=1, **RAW)
    assert found["neighbor_ids"] == [["b"], ["a"], [], ["e"], ["d"]]
    assert (found["distances"], found["ids"]) == ([[1], [1], [], [0], [0]], list("abcde"))
    sheet = pl.read_csv(
        api.call("/neighbors", ITEMS, k=1, max_distance=1, format="csv", **RAW).content
    )
    assert sheet.columns == ["id", "x", "kindred_neighbor_1", "kindred_distance_1"]
    assert sheet["kindred_neighbor_1"].to_list() == ["b", "a", None, "e", "d"]


def test_fewer_rows_than_k(api):
    assert api.ok("/neighbors", [5, 6])["neighbors"] == [[1], [0]]
    alone = api.ok("/neighbors", [5], index=["a"])
    assert (alone["neighbors"], alone["distances"], alone["neighbor_ids"]) == ([[]], [[]], [[]])


def test_dropped_rows_keep_their_places(api):
    found = api.ok("/neighbors", [[0], [None], [1], [5]], missing="drop", k=1, index=list("abcd"))
    assert found["neighbors"] == [[2], None, [0], [2]]
    assert found["neighbor_ids"] == [["c"], None, ["a"], ["c"]]
    nothing = api.predict(found, [[None]], max_distance=1)
    assert (nothing["neighbors"], nothing["neighbor_ids"]) == ([None], [None])


def test_queries_by_id(api):
    model = api.ok("/neighbors", ITEMS, query_ids="c,a", k=2, **RAW)
    assert (model["ids"], model["neighbor_ids"]) == (["c", "a"], [["b", "a"], ["b", "c"]])
    assert api.predict(model, None, query_ids=["d"], k=3, max_distance=4)["neighbors"] == [[4, 2]]
    path = f"/models/{model['model_id']}/predict"
    as_csv = api.post(path, params={"query_ids": "b", "k": 1, "format": "csv"})
    assert as_csv.text.split() == ["id,kindred_neighbor_1,kindred_distance_1", "b,a,1.0"]
    assert "no row has" in api.refused(path, query_ids=["z"])
    assert "not both" in api.refused(path, [1], query_ids=["a"])
    assert api.ok("/neighbors", [0, 9, 1], query_ids=[2], k=1)["neighbors"] == [[0]]
    assert "2 rows have" in api.refused("/neighbors", [0, 1], index=[7, 7], query_ids="7")
    other = api.ok("/cluster", [0, 1, 9], k=2)
    assert "/neighbors" in api.refused(f"/models/{other['model_id']}/predict", [1], k=1)


def test_updates_replace_add_and_remove(api):
    first = api.ok("/neighbors", ITEMS, **RAW)
    second = update(api, first, table(id=list("bfb"), x=[50, 2, 20]), remove_ids="e")
    found = api.predict(second, [{"x": 0}])
    assert (found["neighbor_ids"], found["neighbors"]) == ([list("afcdb")], [[0, 6, 2, 3, 1]])
    assert found["distances"] == [[0, 2, 3, 7, 20]]
    third = update(api, second, remove_ids=["a", "e"])
    assert (third["n_rows"], codes(third)) == (4, ["unknown_ids"])
    fourth = update(api, third, table(id=["a"], x=[-1]))
    copy = checked(
        api.post("/models", content=api.get(f"/models/{fourth['model_id']}/export").content)
    )
    for model in (fourth, copy):
        assert api.predict(model, [{"x": 0}], k=2)["neighbors"] == [[8, 6]]
    assert api.predict(first, [{"x": 0}])["neighbor_ids"] == [list("abcde")]
    path = f"/models/{third['model_id']}/update"
    assert "every row" in api.refused(path, remove_ids=list("fcdb"))


def test_a_line_of_updates_is_read_back_whole(tmp_path):
    rng, held = np.random.default_rng(0), {f"r{n}": float(n) for n in range(400)}
    with serve(store=str(tmp_path)) as api:
        model = api.ok("/neighbors", table(id=list(held), x=list(held.values())), **RAW)
        for _ in range(12):
            gone, ids = ([f"r{n}" for n in rng.choice(20, 4, replace=False)] for _ in range(2))
            values = rng.uniform(0, 20, 4).tolist()
            model = update(api, model, table(id=ids, x=values), remove_ids=",".join(gone))
            held = {name: x for name, x in held.items() if name not in gone} | dict(
                zip(ids, values, strict=True)
            )
        before = api.predict(model, [{"x": 0}], k=30)
    assert before["neighbor_ids"] == [sorted(held, key=held.get)[:30]]
    with serve(store=str(tmp_path)) as api:
        assert api.predict(model, [{"x": 0}], k=30) == before


def test_updates_find_the_row_that_is_meant(api):
    model = api.ok("/neighbors", table(id=[1, 2, 3], x=[0, 5, 9]), missing="drop", **RAW)
    for rows in ([{"id": "3", "x": 1}], "id,x\n3.0,1\n"):
        assert api.predict(update(api, model, rows), [{"x": 0}])["neighbor_ids"] == [[1, 3, 2]]
    assert update(api, model, [], remove_ids=[2])["n_rows"] == 2
    assert update(api, model, [{"id": 4, "x": 1}], remove_ids=[])["n_rows"] == 4
    path = f"/models/{model['model_id']}/update"
    assert "have none" in api.refused(path, [{"x": 1}])
    assert "cannot replace" in api.refused(path, [{"id": 2, "x": None}, {"id": 5, "x": 1}])
