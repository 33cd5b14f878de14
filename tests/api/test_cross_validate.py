from itertools import permutations

import numpy as np
import polars as pl
import pytest
from sklearn.impute import SimpleImputer
from sklearn.metrics import (
    average_precision_score,
    log_loss,
    precision_recall_fscore_support,
    r2_score,
    roc_auc_score,
)
from sklearn.model_selection import LeaveOneOut, PredefinedSplit, cross_val_predict, cross_val_score
from sklearn.neighbors import KNeighborsClassifier, KNeighborsRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from app.engine.validation.scores import scoring_for
from app.engine.validation.splits import shuffled_folds, time_folds
from tests.support import blobs, codes

PATH = "/cross-validate"
SIX = [0, 1, 2, 10, 11, 12]
THEIR_NAMES = {"rmse": "neg_root_mean_squared_error", "mae": "neg_mean_absolute_error"}


def table(data, **columns):
    return (
        pl.DataFrame(data)
        .with_columns(**{name: pl.Series(values) for name, values in columns.items()})
        .write_csv()
    )


@pytest.mark.parametrize(
    "scoring", ["accuracy", "balanced_accuracy", "f1_macro", "r2", "rmse", "mae"]
)
def test_equals_a_scikit_learn_pipeline_on_the_same_folds(api, scoring):
    data, labels = blobs(300, 4, 3, spread=1)
    classes = scoring in ("accuracy", "balanced_accuracy", "f1_macro")
    target, folds = labels if classes else data[:, 0] ** 2 + labels, np.arange(300) % 5
    data[::17, 1], data[folds == 2, 2] = np.nan, data[folds == 2, 2] * 9
    fit = api.ok(
        PATH,
        table(data, y=target, f=folds),
        target="y",
        fold_column="f",
        k="1,6",
        weights="distance",
        scoring=scoring,
    )
    for result in fit["results"]:
        model = (KNeighborsClassifier if classes else KNeighborsRegressor)(
            result["k"], weights="distance"
        )
        pipeline = make_pipeline(SimpleImputer(strategy="median"), StandardScaler(), model)
        expected = cross_val_score(
            pipeline,
            data,
            target,
            cv=PredefinedSplit(folds),
            scoring=THEIR_NAMES.get(scoring, scoring),
        )
        np.testing.assert_allclose(
            result["scores"], -expected if scoring in THEIR_NAMES else expected
        )
    assert fit["best"] == (min if scoring in THEIR_NAMES else max)(
        fit["results"], key=lambda result: result["mean"]
    )


@pytest.mark.parametrize("scoring", ["roc_auc", "average_precision", "log_loss"])
@pytest.mark.parametrize("sizes", [(60, 240), (150, 100, 50)])
def test_scores_of_probabilities_equal_scikit_learns(api, scoring, sizes):
    target, folds = np.repeat(np.arange(len(sizes)), sizes), np.arange(300) % 5
    data = np.random.default_rng(0).normal(size=(300, 3)) + target[:, None] / 2
    text = table(data, y=target, f=folds)
    fit = api.ok(
        PATH,
        text,
        target="y",
        fold_column="f",
        k=7,
        weights="uniform",
        scoring=scoring,
        scale="none",
    )
    shares = cross_val_predict(
        KNeighborsClassifier(7), data, target, cv=PredefinedSplit(folds), method="predict_proba"
    )
    members = np.eye(len(sizes))[target]
    sought = slice(1 if len(sizes) == 2 and scoring != "log_loss" else None)  # the rarer of two
    score = {
        "roc_auc": roc_auc_score,
        "average_precision": average_precision_score,
        "log_loss": log_loss,
    }[scoring]
    expected = [score(members[folds == f, sought], shares[folds == f, sought]) for f in range(5)]
    np.testing.assert_allclose(fit["best"]["scores"], expected)
    precision, recall, *_ = precision_recall_fscore_support(
        target, np.repeat(*_flat(fit["confusion"]["counts"])), average=None
    )
    assert fit["confusion"]["precision"] == pytest.approx(precision)
    assert fit["confusion"]["recall"] == pytest.approx(recall)


def _flat(counts):
    return np.tile(np.arange(len(counts)), len(counts)), np.ravel(counts)


@pytest.mark.parametrize(
    "options",
    [{"folds": 4}, {"method": "plain", "folds": "loo"}, {"method": "plain", "scoring": "f1_macro"}],
)
def test_coin_flips_are_not_flattered(api, options):
    fits = []
    for rng in map(np.random.default_rng, range(30)):
        fits.append(
            api.ok(
                PATH,
                rng.normal(size=(200, 4)),
                target=rng.integers(2, size=200),
                keep=False,
                **options,
            )
        )
    chance = np.mean([trial["mean"] for fit in fits for trial in fit["results"]])
    assert np.mean([fit["best"]["mean"] for fit in fits]) > chance + 0.035
    assert np.mean([fit["estimate"]["mean"] for fit in fits]) == pytest.approx(chance, abs=0.02)
    assert chance == pytest.approx(0.5, abs=0.02)
    assert sum(fit["beats_baseline"] for fit in fits) <= 1
    assert sum(fit["estimate"]["low"] < 0.5 < fit["estimate"]["high"] for fit in fits) >= 27


def test_the_estimate_holds_on_new_rows(api):
    data, labels = blobs(5600, 4, 2, spread=0.8)
    fit = api.ok(PATH, data[:600], target=labels[:600])
    fresh = np.mean(api.predict(fit, data[600:])["predictions"] == labels[600:])
    assert fit["beats_baseline"]
    assert fresh - 0.12 < fit["estimate"]["low"] < fresh < fit["estimate"]["high"] < fresh + 0.12
    perfect = api.ok(PATH, SIX, target=[0, 0, 0, 1, 1, 1], k=1)
    assert (perfect["estimate"], perfect["beats_baseline"]) == (
        {"mean": 1, "low": 0.5, "high": 1},
        False,
    )


@pytest.mark.parametrize("scale", ["none", "standard"])
def test_leave_one_out_pools_its_predictions(api, scale):
    data, _ = blobs(40, 3, 2)
    model = make_pipeline(*[StandardScaler()] * (scale == "standard"), KNeighborsRegressor(3))
    expected = r2_score(data[:, 0], cross_val_predict(model, data, data[:, 0], cv=LeaveOneOut()))
    fit = api.ok(PATH, data, target=data[:, 0], folds="loo", k=3, weights="uniform", scale=scale)
    assert fit["best"]["mean"] == pytest.approx(expected)
    assert fit["baseline"] == pytest.approx(1 - (40 / 39) ** 2)


def test_tiny_data(api):
    labels = [0, 0, 0, 1, 1, 1]
    assert "largest k is 4" in api.refused(PATH, SIX, target=labels, folds=3, k=5)
    fit = api.ok(PATH, SIX, target=labels, folds=6, k=1)
    assert (fit["best"]["mean"], fit["confusion"]["counts"], fit["baseline"]) == (
        1,
        [[3, 0], [0, 3]],
        0,
    )
    assert api.predict(fit, [3, 9])["predictions"] == [0, 1]
    assert api.ok(PATH, SIX, target=labels)["n_folds"] == 6
    assert "6 folds at most" in api.refused(PATH, SIX, target=labels, folds=7)


def test_row_order_does_not_matter(api):
    data, labels = blobs(900, 2, 3, spread=1.5)
    order = np.argsort(labels)
    shuffled, ordered = (
        api.ok(PATH, data[o], target=labels[o], k=9, repeats=3) for o in (slice(None), order)
    )
    assert len(ordered["best"]["scores"]) == 30
    assert ordered["best"]["mean"] == pytest.approx(shuffled["best"]["mean"], abs=0.02)


def test_reduction_is_learnt_inside_each_fold(api):
    rng = np.random.default_rng(0)
    assert (
        api.ok(PATH, rng.normal(size=(60, 500)), target=np.arange(60) % 2, reduce=True, k=5)[
            "best"
        ]["mean"]
        < 0.68
    )


def test_copies_and_groups_stay_together(api):
    rng = np.random.default_rng(0)
    data, labels = rng.normal(size=(300, 3)), rng.integers(2, size=300)
    twice = np.r_[np.arange(300), np.arange(250)]
    for folds in (10, "loo"):
        fit = api.ok(PATH, data[twice], target=labels[twice], k=1, folds=folds)
        assert fit["best"]["mean"] < 0.6
        assert codes(fit) == ["copies_kept_together"]
    group = np.arange(1200) % 100
    text = table(
        data[group] + rng.normal(size=(1200, 3)) / 100, y=labels[group], g=[f"g{g}" for g in group]
    )
    assert api.ok(PATH, text, target="y", k=1)["best"]["mean"] > 0.95
    grouped = api.ok(PATH, text, target="y", k=1, group_column="g", test_size=0.3)
    assert grouped["best"]["mean"] < 0.7
    assert grouped["test"] == {"n_rows": 360, "score": pytest.approx(0.5, abs=0.25)}


def test_time_order_trains_on_the_past_only(api):
    days = np.random.default_rng(0).permutation(100)
    text = table(days[:, None] / 2, y=days + 0.5, day=np.datetime64("2024-01-01") + days)
    fit = api.ok(
        PATH, text, target="y", time_column="day", folds=3, k=1, scoring="mae", test_size=20
    )
    assert (fit["best"]["scores"], fit["test"]["score"]) == ([10.5] * 3, 10.5)


def test_splits_are_balanced_and_never_empty():
    strata = np.repeat([0, 1, 2], [60, 30, 3]).astype(np.int32)
    folds = shuffled_folds(np.arange(93, dtype=np.int32), strata, 10, np.random.default_rng(0))
    assert all(np.bincount(strata[held_out])[:2].tolist() == [6, 3] for _, held_out in folds)
    assert time_folds(np.array([1.0] * 50 + [2, 3, 4]), 3).sizes.tolist() == [1, 1, 1]
    assert time_folds(np.array([1.0, 2, 3] + [4] * 50), 3).sizes.tolist() == [1, 1, 50]


def test_k_means_by_prediction_strength(api):
    fit = api.ok(PATH, blobs(600, 4, 5)[0], model="kmeans", folds=3, test_size=0.2)
    assert fit["best"]["k"] == 5
    assert fit["best"]["mean"] == pytest.approx(4, rel=0.15) == fit["test"]["score"]
    assert api.get(f"/models/{fit['model_id']}").json()["kind"] == "kmeans"
    assert api.ok(PATH, blobs(600, 6, 1)[0], model="kmeans")["best"]["k"] == 1


def test_csv_is_the_table_of_results(api):
    sheet = pl.read_csv(
        api.call(PATH, SIX, target=[0, 0, 0, 1, 1, 1], k=[1, 2], format="csv").content
    )
    assert (sheet.columns, len(sheet)) == (["k", "weights", "mean", "std", "method"], 4)


@pytest.mark.parametrize(
    "options",
    [{"scoring": "r2"}, {"folds": "loo", "repeats": 2}, {"model": "kmeans"}, {"test_size": 6}],
)
def test_options_that_cannot_work(api, options):
    assert "`" in api.refused(PATH, SIX, target=[0, 0, 0, 1, 1, 1], **options)


@pytest.mark.parametrize("scoring", ["roc_auc", "balanced_accuracy", "f1_macro"])
def test_a_stray_label_leaves_the_estimate_useful(api, scoring):
    data, labels = blobs(1000, 3, 2, spread=3)
    labels[5] = 2
    fit = api.ok(PATH, data, target=labels, k=9, scoring=scoring)
    assert fit["beats_baseline"]
    assert fit["estimate"]["low"] > 0.75


def test_average_precision_by_chance_is_the_mean_over_all_rankings():
    truth = np.array([0, 1, 0, 0, 1, 0])
    wanted = np.mean([average_precision_score(truth, order) for order in permutations(range(6))])
    by_chance = scoring_for("average_precision", np.bincount(truth)).by_chance
    assert by_chance(np.full((6, 1, 2), 0.5), truth.astype(float)) == pytest.approx([wanted])
