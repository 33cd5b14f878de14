"""An option or a form of data means the same wherever it is taken."""

import io
import json

import polars as pl
import pytest

from tests.support import checked, problem, roles, serve

TABLE = "a,b,t\n0,0,lo\n1,1,lo\n2,0,lo\n9,0,hi\n8,1,hi\n7,0,hi\n"
SPLIT = {"columns": ["b", "a"], "index": ["q"], "data": [[0, 9]]}
ROWS = [[0, 0], [0, 1], [9, 0], [9, 2], [1, 3], [7, 5]]


def sheet(response):
    assert response.is_success, response.text
    return pl.read_csv(io.BytesIO(response.content))


def test_queries_in_split_form(api):
    options = {"target": "t", "k": 1, "scale": "none", "features": "a,b"}
    files = {"data": ("d", TABLE), "queries": ("q", json.dumps(SPLIT))}
    by_form = checked(api.post("/classify", params=options, files=files))
    by_json = api.ok("/classify", pl.read_csv(TABLE.encode()).to_dicts(), queries=SPLIT, **options)
    for answer in (by_form, by_json):
        assert (answer["predictions"], answer["ids"]) == (["hi"], ["q"])
    again = api.ok("/classify", model_id=by_form["model_id"], queries=SPLIT)
    assert again["n_rows"] == api.predict(by_form, SPLIT)["n_rows"] == 1


def test_a_data_set_from_the_query_string_outlives_the_process(tmp_path):
    with serve(store=str(tmp_path)) as api:
        dataset = checked(api.post("/datasets?data=[[0,0],[1,1],[5,5]]"))["dataset_id"]
    with serve(store=str(tmp_path)) as api:
        assert api.ok("/cluster", dataset=dataset, k=2)["labels"] == [0, 0, 1]


@pytest.mark.parametrize("scale", ["standard", "minmax", "robust"])
def test_a_row_of_no_weight_has_no_say_in_the_scales(api, scale):
    wanted = api.ok("/cluster", ROWS, k=2, scale=scale)
    got = api.ok("/cluster", [*ROWS, [1000, 0]], k=2, scale=scale, sample_weight=[1] * 6 + [0])
    assert got["inertia"] == pytest.approx(wanted["inertia"])


def test_a_column_named_like_a_list(api):
    table = TABLE.replace(",t", ',"Price, band"').replace(",b,", ",[w],")
    fit = api.ok("/classify", table, target="Price, band", k=1)
    assert (fit["classes"], roles(fit)["Price, band"]) == (["hi", "lo"], "target")
    assert roles(api.ok("/cluster", table, sample_weight="[w]", k=1))["[w]"] == "ignored"
    assert api.ok("/classify", table, target="x,x,y,y,z,z", k=1)["classes"] == ["x", "y", "z"]


@pytest.mark.parametrize(
    ("path", "options", "field"),
    [
        *(
            ("/cluster", {"k": 2, "algorithm": name}, "labels")
            for name in ("kmeans", "fuzzy", "segments")
        ),
        *(("/outliers", {"method": name}, "scores") for name in ("auto", "lof", "knn", "ensemble")),
        ("/classify", {"target": list("aabbab")}, "predictions"),
    ],
)
@pytest.mark.parametrize("copies", [1, 10])
def test_a_dropped_row_is_null_alone_as_in_a_batch(api, path, options, field, copies):
    model, gap = (
        api.ok(path, [row * copies for row in ROWS], missing="drop", **options),
        [[None, 1] * copies],
    )
    assert api.predict(model, gap)[field] == [None]
    assert api.call(f"/models/{model['model_id']}/predict", gap, format="csv").text.endswith(",\n")
    assert api.call(f"/models/{model['model_id']}/update", gap).status_code == 422


def test_csv_results_keep_the_index_and_extras_by_row(api):
    options = {"k": 2, "algorithm": "fuzzy", "index": list("uvwxyz"), "include": "Memberships"}
    wanted, got = (
        api.ok("/cluster", ROWS, **options),
        sheet(api.call("/cluster", ROWS, format="csv", **options)),
    )
    assert got["kindred_index"].to_list() == wanted["ids"]
    assert (
        got["kindred_membership_0", "kindred_membership_1"].to_numpy().tolist()
        == wanted["memberships"]
    )


def test_centres_are_read_with_the_callers_marks(api):
    files = {"data": ("d", "x\n1,5\n2,5\n8,5\n"), "centers": ("c", "8,5\n1,5\n")}
    fit = checked(api.post("/cluster?decimal=comma&delimiter=semicolon", files=files))
    assert fit["labels"] == [1, 1, 0]


@pytest.mark.parametrize(
    ("path", "data", "options", "named"),
    [
        ("/cluster", TABLE, {"features": "a", "categorical": "b"}, "`categorical`"),
        ("/cluster", TABLE, {"ignore": "b", "categorical": "b"}, "`categorical`"),
        ("/cluster", TABLE, {"include": "silhouette", "format": "csv"}, "`include=silhouette`"),
        ("/cluster", [{"a": 1}, {"a": 2}], {"columns": ["x"]}, "`columns`"),
        ("/cluster", "a,b\n1,\n2,\n", {"categorical": "b", "missing": "drop"}, "'b' is empty"),
        ("/choose-k", ROWS, {"index": ["u"]}, "`index`"),
    ],
)
def test_an_option_that_would_be_lost_is_refused(api, path, data, options, named):
    assert named in api.refused(path, data, **options)


def test_an_option_given_twice_must_agree(api):
    body = {"data": ROWS, "k": 2, "features": ["0", "1"], "keep": True, "name": "live"}
    assert api.post("/cluster?features=0,1&keep=true&k=2", json=body).is_success
    assert "different values" in problem(api.post("/cluster?name=Live", json=body))


def test_a_repeating_index_of_pandas_is_no_feature(api):
    text = ",x,y\n" + "".join(f"{at % 3},{x}.5,{y}\n" for at, (x, y) in enumerate(ROWS))
    assert api.ok("/cluster", text, k=2)["center_columns"] == ["x", "y"]


def test_http_details(api):
    accept = {"accept": "application/json;q=0.1, text/csv"}
    assert "kindred_cluster" in sheet(api.post("/cluster?k=2", json=ROWS, headers=accept)).columns
    assert api.patch("/models/x").headers["allow"] == "DELETE, GET, HEAD"
    assert "outliers" in problem(api.get("/models?kind=lof"))
    fit = api.ok("/outliers", ROWS, k=2)
    assert (fit["k"], fit["ks"]) == (api.get(f"/models/{fit['model_id']}").json()["k"], [2])
