"""What the default detector must see, and what it must leave alone."""

import numpy as np
import polars as pl
import pytest

from tests.support import blobs, npy, roles, table

PATH = "/outliers"


def normal(*shape, seed=0):
    return np.random.default_rng(seed).normal(size=shape)


def reasons(found):
    return {each["row"]: each["reason"] for each in found["explanations"]}


def test_which_method_the_options_mean(api):
    rows = normal(100, 2)
    for options, method in (
        ({}, "combined"),
        ({"contamination": 0.1}, "combined"),
        ({"method": "combined", "threshold": 0.5}, "combined"),
        ({"k": 5}, "lof"),
        ({"method": "auto", "threshold": 2}, "lof"),
        ({"metric": "manhattan"}, "lof"),
    ):
        assert api.ok(PATH, rows, **options)["method"] == method
    assert "`k`" in api.refused(PATH, rows, method="combined", k=5)


@pytest.mark.parametrize("n_odd", [10, 60])
def test_an_odd_clump(api, n_odd):
    rows = np.vstack([8 + normal(n_odd, 5, seed=1) / 100, normal(3000, 5)])
    assert set(range(n_odd)) <= set(found := api.ok(PATH, npy(rows))["outliers"])
    assert len(found) < n_odd + 30


def test_many_outliers_do_not_raise_the_cut(api):
    far = normal(600, 6, seed=1)
    far *= np.linspace(15, 200, 600)[:, None] / np.linalg.norm(far, axis=1, keepdims=True)
    assert set(range(600)) <= set(api.ok(PATH, npy(np.vstack([far, normal(8000, 6)])))["outliers"])


def test_a_row_that_is_odd_only_for_its_surroundings(api):
    rows = np.vstack([[[0, 0]], normal(1500, 2) / 20 + [-3, -3], normal(1500, 2) / 20 + [3, 3]])
    rows = np.vstack([rows, normal(1500, 2) / 20 + [3, -3]])
    assert api.ok(PATH, npy(rows))["outliers"] == [0]


def test_one_impossible_value_among_many_columns(api):
    rng = np.random.default_rng(0)
    frame = pl.DataFrame(rng.uniform(1, 9, (2000, 25)).round(2))
    frame = frame.with_columns(
        total=pl.col("column_0") + pl.col("column_1") + rng.normal(0, 0.05, 2000)
    )
    frame[3, "column_7"], frame[8, "column_0"], frame[8, "column_1"], frame[8, "total"] = (
        45.0,
        2.0,
        2.0,
        15.0,
    )
    found = reasons(api.ok(PATH, frame.write_csv()))
    assert sorted(found) == [3, 8]
    assert found[3].startswith("column_7 is 45, where")
    assert found[8].startswith(("total is 15, ", "column_0 is 2, ", "column_1 is 2, "))


def test_gaps_are_not_strange(api):
    x = normal(2000)
    y = np.where(np.arange(2000) % 200 == 0, np.nan, 2 * x + normal(2000, seed=1) / 100)
    kind = [None if row == 5 else "ab"[row % 2] for row in range(2000)]
    found = api.ok(PATH, table(x=x, y=pl.Series(y).fill_nan(None), kind=kind))
    assert not {5, *range(0, 2000, 200)} & set(found["outliers"])


def test_a_column_that_never_moved(api):
    steady = {
        "leak": [0] * 300,
        "site": ["north"] * 300,
        "total": 0.1 * 3 + normal(300).round() * 2.0**-54,
    }
    fit = api.ok(PATH, table(heat=60 + normal(300), speed=900 + normal(300, seed=1), **steady))
    assert (len(fit["outliers"]) <= 1, roles(fit)["leak"]) == (True, "numeric")
    usual = {"heat": 60, "speed": 900, "leak": 0, "site": "north", "total": 0.3}
    found = api.predict(
        fit, [usual, usual | {"leak": 0.5}, usual | {"site": "east"}, usual | {"total": 0.31}]
    )
    assert reasons(found) == {
        1: "leak is 0.5, where similar rows have 0",
        2: "site is east, where similar rows have north",
        3: "total is 0.31, where similar rows have 0.3",
    }
    matrix = api.ok(PATH, np.column_stack([normal(300, 2), np.zeros(300)]))
    assert api.predict(matrix, [[0, 0, 0], [0, 0, 0.01]])["outliers"] == [1]


def test_a_category_that_occurs_once_unless_that_is_usual(api):
    rows = {"a": normal(1000).clip(-2, 2), "b": normal(1000, seed=1).clip(-2, 2)}
    kinds, spike = ["pq"[n % 2] for n in range(1000)], np.zeros(1000, int)
    kinds[7], spike[5] = "odd", 5000
    assert sorted(api.ok(PATH, table(**rows, kind=kinds, leak=spike))["outliers"]) == [5, 7]
    kinds[:40] = [f"rare{n}" for n in range(40)]
    assert api.ok(PATH, table(**rows, kind=kinds))["outliers"] == []


def test_tight_clumps_are_harmless(api):
    rng = np.random.default_rng(0)
    stops = rng.uniform(0, 20, (15, 2)).repeat(40, axis=0) + normal(600, 2) / 1000
    on_the_way = rng.uniform(0, 20, (700, 2))
    assert api.ok(PATH, np.vstack([stops, on_the_way]))["outliers"] == []
    months, fee = (
        np.r_[np.ones(300), rng.integers(1, 60, 1000)],
        np.r_[20 + normal(300) / 3, 65 + 15 * normal(1000)],
    )
    plan = np.where(rng.random(1300) < np.where(months == 1, 0.05, 0.5), "B", "A")
    assert not set(api.ok(PATH, table(months=months, fee=fee, plan=plan))["outliers"]) & set(
        range(300)
    )


@pytest.mark.parametrize(("n", "width"), [(100, 3), (100, 80), (3000, 1), (3000, 8), (600, 600)])
def test_clean_rows_pass_in_the_fit_and_afterwards(api, n, width):
    rows = blobs(n + 1000, width, 3, spread=2)[0]
    fit = api.ok(PATH, npy(rows[:n]))
    assert len(fit["outliers"]) <= n / 100
    assert len(api.predict(fit, npy(rows[n:]))["outliers"]) <= 20


def test_units_do_not_matter(api):
    rows = np.random.default_rng(0).standard_t(3, (1000, 4))
    plain, scaled = (api.ok(PATH, npy(rows * by))["scores"] for by in (1, [1e-9, 1, 1e3, 1e9]))
    assert np.corrcoef(plain, scaled)[0, 1] > 0.98


def test_only_categories_and_only_copies(api):
    rng = np.random.default_rng(0)
    assert (
        api.ok(PATH, table(a=rng.choice(list("xyz"), 300), b=rng.choice(list("pq"), 300)))[
            "outliers"
        ]
        == []
    )
    assert api.ok(PATH, [7] * 60)["outliers"] == []
    assert api.ok(PATH, [7] * 60 + [8])["outliers"] == [60]


@pytest.mark.parametrize(
    "draw",
    [
        lambda rng: (rng.random((3000, 10)) < 0.02) * 1,
        lambda rng: (rng.random((3000, 6)) < 0.1) * rng.lognormal(3, 1, (3000, 6)).round(2),
        lambda rng: rng.poisson(0.1, (3000, 8)),
        lambda rng: np.vstack(
            [rng.normal(0, 1e-5, (2400, 2)), rng.normal(size=(600, 2)).cumsum(axis=0)]
        ),
        lambda rng: np.column_stack(
            [
                rng.choice(list("abcdefgh"), 3000),
                rng.choice(list("xyz"), 3000, p=[0.95, 0.03, 0.02]),
            ]
        ),
    ],
)
def test_columns_that_seldom_move_flag_few_rows(api, draw):
    found = api.ok(PATH, pl.DataFrame(draw(np.random.default_rng(0))).write_csv())
    assert len(found["outliers"]) <= 75


@pytest.mark.parametrize("shape", [(5, 3), (10, 3), (15, 3), (20, 50), (20, 700)])
def test_few_clean_rows_pass(api, shape):
    flags = sum(len(api.ok(PATH, npy(normal(*shape, seed=seed)))["outliers"]) for seed in range(20))
    assert flags <= 0.02 * 20 * shape[0]


def test_a_huge_value_hides_no_other(api):
    heat = (20 + 2 * normal(300)).round(1)
    heat[:2] = 9.96921e36, 500
    found = api.ok(PATH, table(heat=heat, load=normal(300, seed=1)))
    assert found["outliers"] == [0, 1]
    assert [each["columns"][0]["typical"] for each in found["explanations"]] == pytest.approx(
        [20, 20], abs=1
    )


def test_strays_between_towns(api):
    towns = np.array([(51.5, -0.12), (53.48, -2.24), (55.95, -3.19), (52.48, -1.9)])
    places = np.vstack([[(52, -1), (54.5, -2.7)], towns.repeat(750, axis=0) + normal(3000, 2) / 50])
    assert sorted(api.ok(PATH, table(lat=places[:, 0], lon=places[:, 1]))["outliers"]) == [0, 1]


def test_the_logs_of_many_rows_ignore_their_order(api):
    spend = np.where(np.arange(40_000) % 3, np.exp(normal(40_000)), 1)
    frame = pl.DataFrame({"spend": spend, "age": normal(40_000, seed=1)})
    forwards, backwards = (
        api.ok(PATH, rows.write_csv())["scores"] for rows in (frame, frame[1:].vstack(frame[:1]))
    )
    assert backwards == pytest.approx(forwards[1:] + forwards[:1])


def test_a_wide_matrix_of_unlike_columns(api):
    rows = normal(1000, 40)
    rows[:, 0], rows[7, 9] = rows[:, 0] * 1e6, 30
    assert api.ok(PATH, npy(rows))["outliers"] == [7]
