"""The reports of /classify and /cross-validate."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from app.reports.html import charts
from app.reports.html.canvas import Chart
from app.reports.html.report import MOST_ROWS, Listing, Report
from app.schemas.classify import ClassifyResponse
from app.schemas.cross_validate import Confusion, CrossValidateResponse, Trial, Validation
from app.services.answer import Answer, HeldOut
from app.services.projection import MOST_POINTS

_MOST_CONFUSED = 26  # classes that the chart can show legibly: an alphabet fits
_BASELINES = {
    "classification": "always giving the commonest class",
    "regression": "always giving the mean",
    "clustering": "one cluster",
}


def cross_validate_report(answer: Answer[CrossValidateResponse]) -> Report:
    result, validation = answer.result, answer.result.validation
    assert answer.held_out is not None
    best = validation.best
    names = [name for name in best if name != "scores"]
    listing = Listing(
        f"Every candidate, over {result.n_folds:,} folds",
        [name.replace("_", " ") for name in names],
        [[trial.get(name) for name in names] for trial in validation.results[:MOST_ROWS]],
        len(validation.results),
    )
    title = f"Best: {_named(best['k'], best.get('weights'), best.get('method'))}"
    return Report(
        title,
        _verdict(validation),
        _charts(answer.held_out),
        [*_importance(result.importance), listing],
    )


def classify_report(answer: Answer[ClassifyResponse]) -> Report:
    prediction, held_out = answer.result.prediction, answer.held_out
    listings = [_predictions(answer.result)] if len(prediction.predictions) else []
    listings += _importance(answer.result.importance)
    title = f"{prediction.legend.task.capitalize()} with {_named(prediction.k, prediction.weights, prediction.method)}"
    if held_out is None:
        return Report(title, "There are too few rows to hold any out.", [], listings)
    return Report(title, _verdict(held_out.validation), _charts(held_out), listings)


def _predictions(result: ClassifyResponse) -> Listing:
    predictions, shares = result.prediction.predictions, result.prediction.probabilities
    names: Any = range(MOST_ROWS)
    if result.ids is not None:
        names = result.ids
    elif result.query_rows is not None:
        names = result.query_rows
    header = ["Query", "Prediction"]
    rows = [[str(names[place]), value] for place, value in enumerate(predictions[:MOST_ROWS])]
    if shares is not None:
        header.append("Share of the vote" if result.prediction.method == "plain" else "Probability")
        for row, own in zip(rows, shares, strict=False):
            row.append(None if own is None else max(own))
    return Listing("Predictions", header, rows, len(predictions))


def _importance(shares: Mapping[str, float] | None) -> list[Listing]:
    if shares is None:
        return []
    rows = [[name, f"{share:.1%}"] for name, share in list(shares.items())[:MOST_ROWS]]
    return [Listing("The columns that matter", ["Column", "Share"], rows, len(shares))]


def _named(k: int, weights: str | None, method: str | None) -> str:
    if method == "learned":
        return "a learned distance"
    return f"k = {k}, {weights} weights" if weights else f"k = {k}"


def _verdict(validation: Validation) -> str:
    score = validation.best["mean"] if validation.estimate is None else validation.estimate["mean"]
    verdict = (
        f"On held-out rows, {validation.scoring.replace('_', ' ')} is {score:.3g}; "
        f"the baseline, {_BASELINES[validation.task]}, gets {validation.baseline:.3g}."
    )
    if validation.beats_baseline is not None:
        verdict += f" The model is {'' if validation.beats_baseline else 'not '}clearly better than guessing."
    if (test := validation.test) is not None:
        verdict += f" On {test['n_rows']:,} rows set aside it is {test['score']:.3g}."
    return verdict


def _charts(held_out: HeldOut) -> list[Chart]:
    validation, pairs = held_out.validation, held_out.pairs
    drawn = (
        [_scores_against_k(validation)] if validation.results[0].get("method") != "learned" else []
    )
    if "prediction_strength" in validation.best:
        drawn.append(_strengths(validation.results, validation.best["k"]))
    elif validation.confusion is not None:
        drawn.append(_confusion(validation.confusion))
    elif validation.task == "regression" and pairs is not None:
        shown = np.random.default_rng(0).permutation(len(pairs))[:MOST_POINTS]
        drawn.append(charts.against_actual(pairs[shown, 0], pairs[shown, 1], len(pairs)))
    return drawn


def _line_of(trial: Trial) -> str:
    return "learned" if trial.get("method") == "learned" else trial.get("weights", "error")


def _scores_against_k(validation: Validation) -> Chart:
    lines = {}
    for name in sorted(set(map(_line_of, validation.results))):
        own = [trial for trial in validation.results if _line_of(trial) == name]
        lines[name] = [t["k"] for t in own], [t["mean"] for t in own], [t["std"] for t in own]
    chart = Chart(
        f"{validation.scoring.replace('_', ' ').capitalize()} against k",
        "Any band is one standard deviation over the folds; the dashed line is the pick.",
    )
    return charts.curve(chart, lines, validation.best["k"], validation.baseline)


def _strengths(trials: list[Trial], pick: int) -> Chart:
    line = [t["k"] for t in trials], [t["prediction_strength"] for t in trials], None
    chart = Chart("Prediction strength", "The largest k that reaches 0.8 is picked.")
    return charts.curve(chart, {"": line}, pick)


def _confusion(confusion: Confusion) -> Chart:
    counts = np.array(confusion["counts"])
    common = np.sort(np.argsort(-counts.sum(axis=1), kind="stable")[:_MOST_CONFUSED])
    classes = [confusion["classes"][place] for place in common]
    chart = Chart("Confusion matrix", "Each row was predicted while held out.")
    if len(common) < len(counts):
        chart.note += " The commonest classes only."
    shown = counts[np.ix_(common, common)]
    return charts.heat(chart, shown, classes, classes, ("Predicted", "Actual"), None)
