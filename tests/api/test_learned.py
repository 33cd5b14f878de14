"""`method=learned`, and the choice between it and the plain vote."""

import numpy as np
import polars as pl
import pytest
from sklearn.linear_model import LinearRegression
from sklearn.metrics import r2_score

from tests.support import blobs, checked, codes, npy, table

PATH = "/classify"


def uniform(n, width, seed=0):
    return np.random.default_rng(seed).uniform(-1, 1, (n, width))


def test_idle_columns_do_not_drown_those_that_matter_together(api):
    rows = uniform(2000, 14)
    sides = rows[:, 3] * rows[:, 9] > 0
    request = {"target": sides[:1500], "queries": rows[1500:]}
    fit, plain = (
        api.ok(PATH, rows[:1500], **request, **more) for more in ({}, {"method": "plain"})
    )
    assert (fit["method"], plain["method"], plain["importance"]) == ("learned", "plain", None)
    assert (
        np.mean(fit["predictions"] == sides[1500:])
        > 0.95
        > 0.85
        > np.mean(plain["predictions"] == sides[1500:])
    )
    assert set(list(fit["importance"])[:2]) == {"3", "9"}
    assert fit["importance"]["3"] + fit["importance"]["9"] > 0.9
    assert sum(fit["importance"].values()) == pytest.approx(1)


def test_a_line_is_followed_as_well_as_by_least_squares(api):
    rows = uniform(900, 10) * 10.0 ** np.arange(10)
    values = 1e9 + rows @ 10.0 ** -np.arange(10) + np.random.default_rng(1).normal(0, 0.3, 900)
    found = api.ok(PATH, rows[:600], target=values[:600], queries=rows[600:])
    line = LinearRegression(tol=0).fit(rows[:600] / rows.std(axis=0), values[:600])
    best = line.score(rows[600:] / rows.std(axis=0), values[600:])
    assert r2_score(values[600:], found["predictions"]) > best - 0.01 > 0.9
    assert not found["warnings"]


def test_a_category_that_changes_a_slope(api):
    rng = np.random.default_rng(0)
    age, mass, smokes = rng.uniform(18, 64, 700), rng.normal(30, 6, 700), rng.random(700) < 0.2
    cost = 250 * age + smokes * (13_000 + 20_000 * (mass > 30)) + rng.normal(0, 900, 700)
    idle = {f"idle{n}": rng.choice(list("abcd"), 700) for n in range(3)}
    text = table(age=age, mass=mass, smokes=np.where(smokes, "yes", "no"), cost=cost, **idle)
    found = api.ok("/cross-validate", text, target="cost", folds=5)
    assert (found["method"], found["beats_baseline"]) == ("learned", True)
    assert found["estimate"]["mean"] > 0.95
    assert (
        api.get(f"/models/{found['model_id']}").json()["details"]["importance"]
        == found["importance"]
    )


@pytest.mark.parametrize(("n", "offset"), [(3_000, 0), (60_000, -6)])
def test_probabilities_are_those_of_the_truth(api, n, offset):
    """The large case has a class so rare that it is drawn at a higher rate than the other."""
    rows, queries = uniform(n, 16), uniform(3000, 16, 1)

    def truth(some):
        return 1 / (1 + np.exp(-offset - 2 * some[:, 0] - np.sin(3 * some[:, 1])))

    classes = np.random.default_rng(2).random(n) < truth(rows)
    model = api.ok(PATH, npy(np.column_stack([rows, classes])), target="16")
    shares = np.array(api.predict(model, queries)["probabilities"])
    assert shares.sum(axis=1) == pytest.approx(1)
    assert shares[:, 1].mean() == pytest.approx(truth(queries).mean(), rel=0.2)
    assert np.abs(shares[:, 1] - truth(queries)).mean() < 0.25 * truth(queries).std() + 0.001


def test_noise_gives_no_confidence(api):
    rows = np.random.default_rng(0).normal(size=(500, 200))
    found = api.ok(
        PATH, rows[:200], target=np.arange(200) % 2, queries=rows[200:], method="learned"
    )
    assert np.mean(np.max(found["probabilities"], axis=1)) < 0.62


def test_embeddings_of_many_classes(api):
    rows, classes = blobs(3000, 64, 60, spread=0.5)
    request = {
        "target": classes[:2500],
        "queries": rows[2500:],
        "metric": "cosine",
        "task": "classification",
    }
    learned, plain = (
        api.ok(PATH, rows[:2500], method=name, **request) for name in ("learned", "plain")
    )
    assert np.mean(learned["predictions"] == classes[2500:]) > np.mean(
        plain["predictions"] == classes[2500:]
    )


def test_the_rows_behind_a_prediction(api):
    rows = uniform(400, 3)
    values = np.sin(4 * rows[:, 0] * rows[:, 1])
    found = api.ok(PATH, rows, target=values, queries=rows[:5], include="neighbors")
    for query, neighbors in enumerate(found["neighbors"]):
        assert len(neighbors) == found["k"] == 32
        assert (neighbors[0]["row"], neighbors[0]["distance"]) == (query, 0)
        assert [each["target"] for each in neighbors] == [values[each["row"]] for each in neighbors]
        assert max(neighbors, key=lambda each: each["weight"]) is neighbors[0]
        assert sum(each["weight"] for each in neighbors) == pytest.approx(1, abs=0.1)


def test_repeated_rows_all_count(api):
    rng = np.random.default_rng(0)
    rows = rng.integers(2, size=(4000, 2))
    classes = rng.random(4000) < np.where(rows[:, 0] == rows[:, 1], 0.8, 0.3)
    found = api.ok(PATH, rows, target=classes, queries=[[0, 0], [0, 1]], method="learned")
    assert [shares[1] for shares in found["probabilities"]] == pytest.approx([0.8, 0.3], abs=0.05)


def test_an_update_learns_a_new_class(api):
    rows, classes = blobs(1500, 4, 3, spread=4)
    old, new = classes < 2, np.flatnonzero(classes == 2)
    model = api.ok(PATH, rows[old], target=classes[old], method="learned")
    path = f"/models/{model['model_id']}/update"
    few = api.ok(path, rows[old][:1], target=[0])
    assert few["details"]["importance"] == model["importance"]
    updated = api.ok(path, rows[new[:30]], target=classes[new[:30]])
    copy = checked(
        api.post("/models", content=api.get(f"/models/{updated['model_id']}/export").content)
    )
    found = api.predict(updated, rows[new[30:]])
    assert np.mean(np.array(found["predictions"]) == 2) > 0.9
    assert api.predict(copy, rows[new[30:]])["probabilities"] == found["probabilities"]


@pytest.mark.parametrize(
    ("rows", "target"),
    [
        (uniform(40, 2), [1] * 40),
        (uniform(40, 2), [2.5] * 40),
        (np.zeros((40, 2)), [0, 1] * 20),
        (uniform(6, 1), list("abcdef")),
        (uniform(40, 2) * 1e139, uniform(40, 1, 1)[:, 0] * 1e139),
        (uniform(40, 2) * 1e-130, 10.0 ** np.linspace(-300, 139, 40)),
        (uniform(40, 2), uniform(40, 1, 1)[:, 0] * 1e-200),
        (np.eye(40), np.arange(40) / 3),
    ],
)
def test_degenerate_rows_give_numbers(api, rows, target):
    found = api.ok(
        PATH, rows, target=target, method="learned", queries=np.vstack([rows, -rows * 9])
    )
    assert (
        set(found["predictions"]) <= set(target)
        if found["classes"]
        else min(target) <= min(found["predictions"]) <= max(found["predictions"]) <= max(target)
    )
    assert np.isfinite(np.array(found["probabilities"] or [], float)).all()


def test_which_method_the_options_mean(api):
    rows, classes = blobs(200, 3, 2)
    for options in (
        {"k": 3},
        {"weights": "uniform"},
        {"metric": "manhattan"},
        {"column_weights": {"0": 2}},
    ):
        assert api.ok(PATH, rows, target=classes, **options)["method"] == "plain"
        assert "plain" in api.refused(PATH, rows, target=classes, method="learned", **options)
    assert api.ok(PATH, rows[:20], target=classes[:20])["method"] == "plain"
    assert "6 rows" in api.refused(PATH, rows[:5], target=classes[:5], method="learned")


def test_probabilities_in_csv(api):
    rows, classes = blobs(100, 2, 2, spread=2)
    labels = [None if row < 3 else "ab"[each] for row, each in enumerate(classes)]
    text = table(x=rows[:, 0], y=rows[:, 1], kind=labels)
    found = api.ok(PATH, text, target="kind")
    sheet = pl.read_csv(
        api.call(PATH, text, target="kind", format="csv", include="probabilities").content
    )
    assert sheet.columns[3:] == [
        f"kindred_{name}"
        for name in ("prediction", "probability", "probability_a", "probability_b")
    ]
    assert sheet[:3, 5:].rows() == list(map(tuple, found["probabilities"]))
    assert sheet["kindred_probability"].to_list() == [
        *map(max, found["probabilities"]),
        *[None] * 97,
    ]
    whole = api.call(
        PATH,
        table(x=rows[:, 0], kind=classes),
        target="kind",
        format="csv",
        include="probabilities",
    )
    assert pl.read_csv(whole.content).shape == (100, 6)


@pytest.mark.parametrize("path", [PATH, "/cross-validate"])
def test_a_missed_rare_class_is_named_and_balancing_finds_it(api, path):
    rng = np.random.default_rng(0)
    rows, queries = rng.normal(size=(3000, 3)), rng.normal(size=(400, 3)) + np.array([1.5, 0, 0])
    fraud = rng.random(3000) < 0.03
    rows[fraud, 0] += 1.5
    assert codes(api.ok(path, rows, target=fraud)) == ["rare_class_missed"]
    balanced = api.ok(path, rows, target=fraud, class_weight="balanced")
    assert not codes(balanced)
    assert 0.65 < np.mean(api.predict(balanced, queries)["predictions"]) < 0.9


def test_one_row_for_each_class(api):
    rows, names = uniform(100, 64), [f"c{n}" for n in range(100)]
    for method in ("auto", "learned"):
        found = api.ok(
            PATH, rows, target=names, queries=rows + uniform(100, 64, 1) / 4, method=method
        )
        assert found["predictions"] == names


def test_an_update_beyond_the_range_is_followed(api):
    x = np.random.default_rng(0).uniform(0, 10, 1000)
    model = api.ok(PATH, x, target=2 * x, method="learned")
    updated = api.ok(f"/models/{model['model_id']}/update", x[:100] + 10, target=2 * x[:100] + 20)
    assert api.predict(updated, [11, 15, 19])["predictions"] == pytest.approx([22, 30, 38], abs=0.5)


@pytest.mark.parametrize("slip", ["target", "column"])
def test_one_slip_spoils_nothing_else(api, slip):
    rows, queries = uniform(500, 3), uniform(200, 3, 1)
    values = 10 + 3 * rows[:, 0] + np.random.default_rng(2).normal(0, 0.1, 500)
    (values if slip == "target" else rows[:, 0])[7] = 99_999
    found = api.ok(PATH, rows, target=values, queries=queries, method="learned")
    assert np.quantile(np.abs(found["predictions"] - (10 + 3 * queries[:, 0])), 0.9) < 0.25


def test_a_wide_matrix_of_unlike_columns(api):
    rows = uniform(1500, 40)
    sides, rows[:, 0] = rows[:, 5] * rows[:, 6] > 0, rows[:, 0] * 1e6
    found = api.ok(PATH, rows[:1200], target=sides[:1200], queries=rows[1200:])
    assert np.mean(found["predictions"] == sides[1200:]) > 0.9
