"""Codes that stand for gaps, words that only look like them, and what the warnings say."""

import numpy as np
import pytest

from tests.support import codes, table

RNG = np.random.default_rng(0)
TEMP, RAIN = RNG.normal(10, 8, 100).round(1), RNG.gamma(9, 2, 100).round(1)
RATINGS = RNG.integers(1, 6, 100).astype(float)


def with_cells(values, *cells):
    return np.r_[cells, values[len(cells) :]]


def messages(body):
    return " ".join(warning["message"] for warning in body["warnings"])


@pytest.mark.parametrize(
    ("values", "cells"),
    [
        (TEMP, [-9999]),
        (TEMP, [-999, -999.9, 9999, 9999]),
        (RAIN * 1000, [-999]),
        (RATINGS, [98, 99, 99]),
        (RATINGS, [-9, -9]),
        (RATINGS % 2, [99, 99]),
    ],
)
@pytest.mark.parametrize("as_json", [False, True])
def test_a_far_code_is_a_gap(api, values, cells, as_json):
    def fit(column, **options):
        if as_json:
            return api.ok("/cluster", np.c_[column, RAIN], columns=["v", "rain"], k=3, **options)
        return api.ok("/cluster", table(v=column, rain=RAIN), k=3, **options)

    coded = with_cells(values, *cells)
    found = fit(coded)
    wanted = api.ok("/cluster", table(v=with_cells(values, *[np.nan] * len(cells)), rain=RAIN), k=3)
    assert found["centers"] == wanted["centers"]
    assert codes(found) == ["gap_codes", *codes(wanted)]
    assert f"In column 'v', '{min(cells)}'" in messages(found)
    assert api.predict(found, [{"v": cells[-1], "rain": RAIN[len(cells) - 1]}])["labels"] == [
        found["labels"][len(cells) - 1]
    ]
    assert fit(coded, missing_values=cells)["centers"] == wanted["centers"]
    assert fit(coded, missing_values=[] if as_json else "")["warnings"] == []


@pytest.mark.parametrize(
    "values",
    [
        with_cells(TEMP * 50, -999),
        with_cells(TEMP, 999),
        with_cells(RAIN + 60, 99, 99),
        with_cells(RATINGS * 10 + 9, 999, 999),
    ],
    ids=["among its like", "one outlier", "near", "a price"],
)
def test_nines_that_may_be_true_stay(api, values):
    assert codes(api.ok("/cluster", table(v=values), k=2)) == []


def test_a_code_that_first_comes_in_a_prediction_is_a_gap_too(api):
    fit = api.ok("/cluster", table(temp=TEMP, rain=RAIN), k=3)
    coded, gap = (api.predict(fit, [{"temp": cell, "rain": 9}]) for cell in (-999, None))
    assert (coded["distances"], codes(coded)) == (gap["distances"], ["gap_codes", "gaps_filled"])
    matrix = api.ok("/cluster", np.c_[TEMP, RAIN], k=3)
    assert api.predict(matrix, [[-999, 9]])["distances"][0] > 900


def test_given_codes_hold_for_words_matrices_and_predictions(api):
    fit = api.ok(
        "/cluster",
        "x,c\n1,a\n0,b\n3,Unknown\n8,a\n",
        k=1,
        missing_values="0,unknown",
        missing="drop",
    )
    assert (fit["centers"], fit["labels"]) == ([[4.5, 1, 0]], [0, None, None, 0])
    assert api.predict(fit, [{"x": 0, "c": "a"}, {"x": 1, "c": "unknown "}])["labels"] == [None] * 2
    bare = api.ok("/cluster", [[1, 2], [-1, 4], [3, 6]], k=1, missing_values=[-1], missing="fill")
    assert (bare["centers"], api.predict(bare, [[-1, 4]])["distances"]) == ([[2, 4]], [0])


@pytest.mark.parametrize("missing", ["fill", "drop"])
def test_warnings_name_the_columns_with_gaps(api, missing):
    fit = api.ok("/cluster", "a,b,c\n1,,5\n2,4,\n4,5,6\n9,7,9\n8,8,8\n", k=1, missing=missing)
    assert "2 rows" in messages(fit)
    assert "gaps in 'b', 'c'" in messages(fit)
    bare = api.ok("/cluster", [[1, None], [2, 3]], k=1, missing=missing)
    assert "gaps in '1'" in messages(bare)


def test_rows_without_a_target_are_counted_on_every_route(api):
    data = table(x=TEMP, y=with_cells(RAIN, np.nan, -999, np.nan))
    fit = api.ok("/classify", data, target="y")
    for body in (
        fit,
        api.ok("/cross-validate", data, target="y"),
        api.ok(f"/models/{fit['model_id']}/update", data),
    ):
        assert "3 rows have no value in 'y'" in messages(body)
        assert "gap_codes" in codes(body)


def test_a_class_called_na_is_kept(api):
    data = table(x=np.arange(20) % 2 * 10 + TEMP[:20] / 99, region=["NA", "EU"] * 10)
    fit = api.ok("/classify", data, target="region", queries="[[0.1]]")
    assert (fit["predictions"], fit["warnings"]) == (["NA"], [])
    assert api.ok(f"/models/{fit['model_id']}/update", [{"x": 1, "region": "NA"}])["n_rows"] == 21
    clustered = api.ok("/cluster", data, k=2, missing="error")
    assert api.predict(clustered, [{"x": 0, "region": "NA"}])["labels"] == clustered["labels"][:1]


def test_a_level_called_none_is_known_in_a_single_row(api):
    fit = api.ok("/cluster", table(pain=["None", "Mild", "Severe"] * 3), k=3)
    assert api.predict(fit, [{"pain": "None"}])["labels"] == fit["labels"][:1]


def test_na_among_other_words_is_a_gap_unless_told(api):
    data = table(x=TEMP[:30], region=["NA", "Europe", "Asia"] * 10)
    assert "If 'NA' is a class" in messages(api.ok("/classify", data, target="region"))
    told = api.ok("/classify", data, target="region", missing_values="")
    assert told["classes"] == ["Asia", "Europe", "NA"]


def test_under_cosine_drop_leaves_out_rows_of_zeros(api):
    rows = [[1, 0], [0, 0], [0, 2], [None, 1]]
    assert "`missing=drop`" in api.refused("/cluster", rows[:3], k=2, metric="cosine")
    fit = api.ok("/cluster", rows, k=2, metric="cosine", missing="drop")
    assert fit["labels"] == [1, None, 0, None] == api.predict(fit, rows)["labels"]
    assert "1 row of zeros" in messages(fit)
