"""A k-means model as SQL gives the service's own labels, in DuckDB and in PostgreSQL."""

import io
from datetime import UTC, date, datetime, time, timedelta

import duckdb
import numpy as np
import polars as pl
import psycopg
import pytest
from psycopg import sql

from tests.support import ROOT, blobs, npy, problem, roles

N = 300
_TYPES = {
    pl.Float64: "float8",
    pl.Float32: "float4",
    pl.Int64: "int8",
    pl.String: "text",
    pl.Boolean: "bool",
    pl.Date: "date",
    pl.Datetime: "timestamptz",
    pl.Time: "time",
    pl.List: "float8[]",
}


def in_duckdb(frame, table, query):
    with duckdb.connect() as connection:
        connection.register(table, frame.to_arrow())
        rows = connection.execute(f'SELECT "row", kindred_cluster FROM (\n{query}) ORDER BY 1')
        return [label for _, label in rows.fetchall()]


@pytest.fixture(params=["duckdb", "postgresql"])
def warehouse(request):
    def in_postgres(frame, table, query):
        with psycopg.connect(f"{request.getfixturevalue('postgres')}/postgres") as connection:
            columns = sql.SQL(", ").join(
                sql.SQL("{} " + _TYPES[dtype.base_type()]).format(sql.Identifier(name))
                for name, dtype in frame.schema.items()
            )
            name = sql.Identifier(table)
            connection.execute(sql.SQL("CREATE TEMP TABLE {} ({})").format(name, columns))
            with connection.cursor().copy(sql.SQL("COPY {} FROM STDIN").format(name)) as copy:
                for row in frame.iter_rows():
                    copy.write_row(row)
            connection.execute("SET standard_conforming_strings = off; SET TIME ZONE 'Asia/Tokyo'")
            rows = connection.execute(
                f'SELECT "row", kindred_cluster FROM (\n{query}) t ORDER BY 1'
            )
            return [label for _, label in rows.fetchall()]

    return in_duckdb if request.param == "duckdb" else in_postgres


def parquet(frame):
    written = io.BytesIO()
    frame.write_parquet(written)
    return written.getvalue()


def export(api, model, **options):
    return api.get(f"/models/{model['model_id']}/export", params={"format": "sql", **options})


def labels_in(warehouse, api, model, frame, table="rows", **options):
    response = export(api, model, table=table, **options)
    assert response.headers["content-type"] == "application/sql; charset=utf-8", response.text
    return warehouse(frame.with_columns(row=np.arange(len(frame))), table, response.text)


def every_kind(seed):
    rng = np.random.default_rng(seed)

    def pick(*values):
        return [values[at] for at in rng.integers(len(values), size=N)]

    def with_gaps(values, *gaps):
        return [gaps[at % len(gaps)] if rng.random() < 0.1 else v for at, v in enumerate(values)]

    start = datetime(2026, 1, 1, tzinfo=UTC)
    return pl.DataFrame(
        {
            "age": with_gaps(rng.normal(40, 9, N).tolist(), None, -999.0, float("nan")),
            "spend": rng.lognormal(3, 2, N),
            "weight": rng.normal(size=N).astype(np.float32),
            "city": with_gaps(pick("Köln", "São Paulo", "Gießen", "St. John's"), None, "N/A"),
            "size": with_gaps(pick("low", "medium", "high"), None),
            "zone": with_gaps(pick(1, 2, 30), None),
            "active": pick(True, False),
            "joined": with_gaps([date(2020, 1, 1) + timedelta(int(d)) for d in rng.integers(900, size=N)], None),
            "seen": [start + timedelta(hours=hours) for hours in rng.uniform(0, 48, N)],
            "opens": [time(int(hour), 30) for hour in rng.integers(24, size=N)],
            "latitude": with_gaps(rng.uniform(-60, 60, N).tolist(), None),
            "longitude": with_gaps(rng.uniform(-180, 180, N).tolist(), None),
            "taste": rng.normal(size=(N, 2)).tolist(),
        }
    )  # fmt: skip


@pytest.mark.parametrize(
    "options",
    [{}, {"missing": "drop", "scale": "robust"}, {"metric": "cosine", "scale": "standard"}],
    ids=["default", "drop", "cosine"],
)
def test_every_kind_of_column_is_prepared_as_the_service_does(api, warehouse, options):
    frame = every_kind(0)
    options |= {"features": ",".join(frame.columns), "categorical": "zone", "categorical_weight": 2}
    model = api.ok("/cluster", parquet(frame), k=25, **options)
    assert {"numeric", "categorical", "ordinal"} <= set(roles(model).values())
    assert (roles(model)["latitude"] == "location") == ("metric" not in options)
    assert labels_in(warehouse, api, model, frame) == model["labels"]
    respelt = {"Köln": " KÖLN ", "São Paulo": "SÃO_paulo", "St. John's": "Oslo"}
    new = every_kind(1).with_columns(
        pl.col("city").replace(respelt),
        pl.col("size").replace({"low": "LOW", "high": "vast"}),
        pl.col("zone").cast(pl.Float64).replace(30, 4),
        pl.col("age").replace(-999, -9999),
    )
    assert labels_in(warehouse, api, model, new) == api.predict(model, parquet(new))["labels"]


def test_a_model_of_a_text_file_scores_the_table_that_a_warehouse_makes_of_it(api):
    file = ROOT / "examples/customers.csv"
    model = api.ok("/cluster", file.read_bytes(), k=6)
    assert labels_in(in_duckdb, api, model, duckdb.read_csv(file).pl()) == model["labels"]


def test_names_and_categories_stay_text(api, warehouse):
    words = ["a'); DROP TABLE t; --", "b\\", "c\\'", 'd"\n$$', "e %s /*", "f?"]
    frame = pl.DataFrame({'x" --\n\\': words * 5, "given": np.arange(30.0), "x0": [0.5, 1.5] * 15})
    model = api.ok("/cluster", parquet(frame), k=9, features=frame.columns, categorical_weight=3)
    assert labels_in(warehouse, api, model, frame, 'my "table"; --') == model["labels"]


def test_categories_match_in_every_unicode_spelling(api, warehouse):
    frame = pl.DataFrame({"town": ["İzmir", "Café", "Le Mans", "ΟΔΟΣ"] * 5})
    model = api.ok("/cluster", parquet(frame), k=4)
    new = pl.DataFrame({"town": ["İzmir", "Cafe\u0301", "le\u2009mans", "ΟΔΟΣ"]})
    assert labels_in(warehouse, api, model, new) == model["labels"][:4]


def test_values_that_the_service_refuses_get_no_label(api, warehouse):
    frame = every_kind(0)["spend", "latitude", "longitude"].drop_nulls()
    model = api.ok("/cluster", parquet(frame), k=3)
    rows = [(np.inf, 0.0, 0.0), (1.0, 200.0, 0.0), (1.0, 0.0, -np.inf), frame.row(0)]
    new = pl.DataFrame(rows, frame.columns, orient="row")
    assert labels_in(warehouse, api, model, new) == [None, None, None, model["labels"][0]]


def test_a_table_that_was_scored_before_gets_the_new_labels(api):
    frame = every_kind(0)["spend", "weight"]
    model = api.ok("/cluster", parquet(frame), k=3)
    scored = frame.with_columns(kindred_cluster=99)
    assert labels_in(in_duckdb, api, model, scored) == model["labels"]


def test_a_matrix_is_read_from_plain_columns_or_from_one_array(api, warehouse):
    rows = blobs(100, 120, 4, 0.2)[0] + 1e6
    model = api.ok("/cluster", npy(rows), k=5)
    plain = pl.DataFrame(rows, [str(at) for at in range(120)])
    assert labels_in(warehouse, api, model, plain) == model["labels"]
    arrays = pl.DataFrame({"embedding": rows.tolist()})
    assert labels_in(warehouse, api, model, arrays, columns="embedding") == model["labels"]


def test_what_cannot_be_sql_is_refused_with_the_cause(api):
    rows = blobs(50, 3, 2)[0]
    kmeans = api.ok("/cluster", rows, k=2)
    for other in (api.ok("/outliers", rows), api.ok("/cluster", rows, k=2, algorithm="fuzzy")):
        assert "Only a k-means model" in problem(export(api, other, table="t"))
    assert "needs `table`" in problem(export(api, kmeans))
    assert "cannot be a name" in problem(export(api, kmeans, table="a..b"))
    assert "has 2 names" in problem(export(api, kmeans, table="t", columns="a,b"))
    wide = api.ok("/cluster", npy(blobs(5, 1601, 2)[0]), k=2)
    assert "too large for SQL" in problem(export(api, wide, table="t"))
    moments = pl.DataFrame({"at": [datetime(2026, 1, 1, hour) for hour in (1, 2)] * 3})
    by_moment = api.ok("/cluster", parquet(moments), k=2, categorical="at")
    assert "dates with times" in problem(export(api, by_moment, table="t"))
