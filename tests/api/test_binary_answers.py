"""Answers as Parquet, Arrow and npy, the choice among formats, and gzip."""

import io

import numpy as np
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from polars.testing import assert_frame_equal

from tests.support import ROOT, blobs, npy, problem, serve, table

CUSTOMERS = (ROOT / "examples/customers.csv").read_bytes()
GAPPY = table(x=[0, 1, None, 9, 10, 11], y=[0.5, 1, 2, 9, 9, 8], kind=[*"aaab", "bbb", "bbb"])
READERS = {"parquet": pq.read_table, "arrow": lambda file: pa.ipc.open_file(file).read_all()}


def frame(api, path, data, form="parquet", **options):
    response = api.call(path, data, format=form, **options)
    assert response.is_success, response.text
    return pl.from_arrow(READERS[form](io.BytesIO(response.content)))


def array(api, path, data, **options):
    response = api.call(path, data, format="npy", **options)
    assert response.headers["content-type"] == "application/x-npy", response.text
    return np.load(io.BytesIO(response.content))


@pytest.mark.parametrize("form", READERS)
@pytest.mark.parametrize(
    ("path", "options"),
    [
        ("/cluster", {"k": 3, "include": "center_distances,silhouettes"}),
        ("/outliers", {}),
        ("/neighbors", {"k": 2}),
        ("/choose-k", {"k_max": 4}),
        ("/cross-validate", {"target": "plan", "k": "3,5"}),
    ],
)
def test_a_table_has_the_id_and_the_result_columns_of_the_csv(api, form, path, options):
    given = frame(api, path, CUSTOMERS, form, **options)
    text = api.call(path, CUSTOMERS, format="csv", **options).content
    whole = pl.read_csv(text, schema_overrides=given.schema)
    results = [name for name in whole.columns if name.startswith("kindred_")]
    assert_frame_equal(given, whole.select("customer_id", *results) if results else whole)


def test_an_id_keeps_its_name_and_type(api):
    rows = pl.DataFrame({"Key": pl.Series([2**63 + 5, 7, 9], dtype=pl.UInt64), "x": [0, 1, 9]})
    file = io.BytesIO()
    rows.write_parquet(file)
    given = frame(api, "/cluster", file.getvalue(), k=2, id_column="key")
    assert given["Key"].equals(rows["Key"], check_dtypes=True)
    assert frame(api, "/cluster", [0, 1, 9], k=2, index=[*"abc"])["kindred_index"][2] == "c"


def test_npy_is_the_main_result_alone(api):
    rows, groups = blobs(60, 3, 3)
    fit = api.ok("/cluster", rows, k=3)
    assert array(api, "/cluster", rows, k=3).tolist() == fit["labels"]
    assert array(api, f"/models/{fit['model_id']}/predict", rows).tolist() == fit["labels"]
    assert array(api, "/outliers", rows).tolist() == api.ok("/outliers", rows)["scores"]
    assert array(api, "/neighbors", rows).tolist() == api.ok("/neighbors", rows)["neighbors"]
    for target in (groups, groups > 0, rows[:, 0], np.array(["é", "bb", "ccc"])[groups]):
        options = {"target": target, "queries": rows, "k": 3}
        expected = api.ok("/classify", rows, **options)["predictions"]
        assert array(api, "/classify", rows, **options).tolist() == expected


def test_npy_marks_rows_that_have_no_result(api):
    assert array(api, "/cluster", GAPPY, k=2, missing="drop").tolist() == [1, 1, -1, 0, 0, 0]
    assert np.isnan(array(api, "/outliers", GAPPY, missing="drop")).nonzero()[0].tolist() == [2]
    model = api.ok("/classify", GAPPY, target="kind", k=1, missing="drop")["model_id"]
    assert array(api, f"/models/{model}/predict", GAPPY).tolist() == [
        "a",
        "a",
        "",
        "b",
        "bbb",
        "bbb",
    ]
    assert array(api, "/neighbors", [0, 1, 9], k=2, max_distance=2).tolist() == [
        [1, -1],
        [0, -1],
        [-1, -1],
    ]
    assert "no place" in api.refused("/cluster", [0, 1], format="npy", include="distances")


@pytest.mark.parametrize(
    ("accept", "given"),
    [
        ("application/x-npy", "application/x-npy"),
        ("Application/vnd.apache.parquet, */*", "application/vnd.apache.parquet"),
        ("*/*, application/vnd.apache.arrow.file", "application/vnd.apache.arrow.file"),
        ("application/xml, */*;q=.1", "application/json"),
        ("application/json, text/plain, */*", "application/json"),
        ("application/json;q=0, text/*", "text/csv"),
        ("", "application/json"),
    ],
)
def test_accept_chooses_the_format(api, accept, given):
    response = api.post("/cluster?k=2", json=[0, 1, 9], headers={"accept": accept})
    assert response.headers["content-type"].partition(";")[0] == given


def test_an_accept_that_cannot_be_met_is_refused_unless_a_format_is_named(api):
    xml, before = {"accept": "application/xml"}, api.get("/models?limit=1").json()
    assert "text/csv" in problem(api.post("/cluster?k=2", json=[0, 1], headers=xml), 406)
    problem(api.post("/choose-k", json=[0, 1], headers={"accept": "application/x-npy"}), 406)
    assert api.get("/models?limit=1").json() == before
    assert api.post("/cluster?k=2&format=csv", json=[0, 1], headers=xml).is_success


def test_text_is_gzipped_for_a_caller_on_another_machine_who_accepts_it():
    far = {"x-forwarded-for": "192.0.2.1"}
    with serve(auth="off") as api:

        def fit(n, headers, query=""):
            url = f"/cluster?k=2&keep=false&include=distances{query}"
            return api.post(url, content=npy(blobs(n, 2, 2)[0]), headers=headers)

        for n in (500, 50_000):  # sent at once, and piece by piece
            packed, plain = fit(n, far), fit(n, {})
            assert (packed.headers["content-encoding"], packed.content) == ("gzip", plain.content)
            assert packed.num_bytes_downloaded < 0.6 * plain.num_bytes_downloaded
        refusing = far | {"accept-encoding": "gzip;q=0, *"}
        for plain in (fit(4, far), fit(500, refusing), fit(500, far, "&format=parquet")):
            assert plain.is_success
            assert "content-encoding" not in plain.headers
