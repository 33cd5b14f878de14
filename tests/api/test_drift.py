import re

import numpy as np
import polars as pl
import pytest

from tests.support import codes


def customers(n, seed):
    rng = np.random.default_rng(seed)
    return pl.DataFrame(
        {
            "age": rng.integers(18, 80, n),
            "spend": rng.lognormal(4, 0.5, n).round(2),
            "refunds": np.where(rng.random(n) < 0.15, rng.uniform(1, 9, n).round(2), 0),
            "plan": rng.choice(["free", "paid", "team"], n, p=[0.6, 0.3, 0.1]),
        }
    )


@pytest.fixture(scope="module")
def model(api):
    return api.ok("/cluster", customers(3000, 0).write_csv(), k=3)


def test_fresh_rows_raise_no_alarm(api, model):
    found = [
        api.predict(model, customers(n, seed).write_csv())
        for seed in range(1, 41)
        for n in (30, 400)
    ]
    assert [(each["drift"], each["warnings"]) for each in found] == [([], [])] * 80
    assert "drift" not in api.predict(model, customers(29, 1).write_csv())


@pytest.mark.parametrize("name", ["spend", "refunds"])
def test_a_change_of_unit_is_named_with_true_figures(api, model, name):
    batch = customers(100, 1).with_columns(pl.col(name) * 100)
    found = api.predict(model, batch.write_csv())
    (shift,) = found["drift"]
    assert (shift["column"], shift["side"], codes(found)) == (name, "above", ["data_shifted"])
    assert shift["now"] == pytest.approx((batch[name] > shift["value"]).mean())
    assert shift["before"] == pytest.approx(
        (customers(3000, 0)[name] > shift["value"]).mean(), abs=0.02
    )
    assert f"'{name}'" in found["warnings"][0]["message"]


def test_a_category_and_values_below_all_earlier(api, model):
    found = api.predict(
        model, customers(200, 1).with_columns(plan=pl.lit("team"), age=pl.lit(3)).write_csv()
    )
    assert [
        (each["column"], each["side"], each["value"], each["now"]) for each in found["drift"]
    ] == [
        ("age", "below", 18, 1),
        ("plan", "equal to", "team", 1),
    ]


def test_queries_that_come_with_a_fit(api):
    files = {
        "data": customers(300, 0).write_csv(),
        "queries": customers(100, 1).with_columns(pl.col("age") * 12).write_csv(),
    }
    for path in ("/classify?target=plan", "/neighbors"):
        assert [each["column"] for each in api.post(path, files=files).json()["drift"]] == ["age"]


def test_single_rows_show_in_the_metrics(api):
    model = api.ok("/cluster", customers(1000, 0).write_csv(), k=2)

    def gauge_after(rows):
        for row in rows.iter_rows(named=True):
            api.predict(model, [row])
        return re.findall(
            rf'kindred_shifted_columns{{model="{model["model_id"]}"}} (\S+)',
            api.get("/metrics").text,
        )

    assert gauge_after(customers(199, 1)) == []
    assert gauge_after(customers(1, 2)) == ["0.0"]
    assert gauge_after(customers(200, 3).with_columns(pl.col("spend") * 100)) == ["1.0"]
    api.delete(f"/models/{model['model_id']}")
    assert gauge_after(customers(0, 0)) == []


def test_a_new_category(api, model):
    batch = customers(200, 1)
    batch[list(range(20)), "plan"] = "trial"
    assert api.predict(model, batch.write_csv())["drift"] == [
        {"column": "plan", "side": "new", "value": None, "before": 0, "now": 0.1}
    ]


def test_rounding_is_no_shift(api):
    rows = np.column_stack([np.random.default_rng(0).normal(size=200), np.full(200, 0.3)])
    model = api.ok("/cluster", rows, k=2)
    rows[:, 1] = 0.1 + 0.2
    assert api.predict(model, rows)["drift"] == []
