"""The reports of /outliers, /classify and /cross-validate."""

from typing import Any

import numpy as np

from app.reports.html import charts, maps
from app.reports.html.canvas import Chart
from app.reports.html.report import MOST_ROWS, Listing, Report, as_numbers
from app.services.call import Answer


def outliers_report(answer: Answer) -> Report:
    body, picture = answer.body, answer.picture
    assert picture is not None
    scores, explained = as_numbers(body["scores"]), body["explanations"]
    drawn = [
        charts.score_histogram(scores[~np.isnan(scores)], body["threshold"]),
        maps.outlier_map(
            picture, np.isin(picture.rows, body["outliers"]), [row["row"] for row in explained[:8]]
        ),
    ]

    def plain(value: object) -> str:
        return (
            "missing"
            if value is None or value != value
            else f"{value:,.6g}"
            if isinstance(value, float)
            else str(value)
        )

    rows = [
        [
            row["row"],
            *([str(row["id"])] if "id" in row else []),
            row["score"],
            "; ".join(
                f"{cause['column']} is {plain(cause['value'])} (neighbours: {plain(cause['typical'])})"
                for cause in row["columns"][:3]
            ),
        ]
        for row in explained
    ]
    listing = Listing(
        "The strangest rows",
        ["Row", *["Id"] * ("ids" in body), "Score", "Why"],
        rows,
        len(body["outliers"]),
    )
    title = f"{len(body['outliers']):,} outlier{'s' * (len(body['outliers']) != 1)} in {body['n_rows']:,} rows"
    return Report(
        title,
        f"Method: {body['method']}. Rows with a score of {body['threshold']:.3g} or more are flagged.",
        drawn,
        [listing] * bool(rows),
    )


def _validation_charts(figures: dict[str, Any], pairs: Any) -> list[Chart]:
    results, best, lines = figures["results"], figures["best"], {}
    for weights in sorted({result.get("weights") for result in results}, key=str):
        own = [result for result in results if result.get("weights") == weights]
        lines[weights or "error"] = tuple(
            [result[name] for result in own] for name in ("k", "mean", "std")
        )
    name = figures["scoring"].replace("_", " ")
    chart = Chart(
        f"{name.capitalize()} against k",
        "Any band is one standard deviation over the folds; the dashed line is the pick.",
    )
    drawn = [charts.curve(chart, lines, best["k"], figures["baseline"])]  # type: ignore[arg-type]
    if "prediction_strength" in best:
        line = (
            [result["k"] for result in results],
            [result["prediction_strength"] for result in results],
            None,
        )
        drawn.append(
            charts.curve(
                Chart("Prediction strength", "The largest k that reaches 0.8 is picked."),
                {"": line},
                best["k"],
            )
        )
    elif figures["confusion"]:
        counts = np.array(figures["confusion"]["counts"])
        common = np.sort(np.argsort(-counts.sum(axis=1), kind="stable")[:26])
        classes = [figures["confusion"]["classes"][place] for place in common]
        chart = Chart(
            "Confusion matrix",
            "Each row was predicted while held out."
            + " The commonest classes only." * (len(common) < len(counts)),
        )
        drawn.append(
            charts.heat(
                chart,
                counts[np.ix_(common, common)],
                classes,
                classes,
                ("Predicted", "Actual"),
                None,
            )
        )
    elif figures["task"] == "regression":
        shown = np.random.default_rng(0).permutation(len(pairs))[:4000]
        drawn.append(charts.against_actual(pairs[shown, 0], pairs[shown, 1], len(pairs)))
    return drawn


def _verdict(figures: dict[str, Any]) -> str:
    guess = {
        "classification": "always giving the commonest class",
        "regression": "always giving the mean",
        "clustering": "one cluster",
    }
    test = figures.get("test")
    final = f" On {test['n_rows']:,} rows set aside it is {test['score']:.3g}." if test else ""
    name = figures["scoring"].replace("_", " ")
    return f"On held-out rows, {name} is {figures['best']['mean']:.3g}; the baseline, {guess[figures['task']]}, gets {figures['baseline']:.3g}.{final}"


def _winner(best: dict[str, Any]) -> str:
    return f"k = {best['k']}" + (f", {best['weights']} weights" if best.get("weights") else "")


def cross_validate_report(answer: Answer) -> Report:
    body = answer.body
    names = [name for name in body["best"] if name != "scores"]
    rows = [[result[name] for name in names] for result in body["results"][:MOST_ROWS]]
    listing = Listing(
        f"Every candidate, over {body['n_folds']:,} folds",
        [name.replace("_", " ") for name in names],
        rows,
        len(body["results"]),
    )
    return Report(
        f"Best: {_winner(body['best'])}",
        _verdict(body),
        _validation_charts(body, answer.held_out),
        [listing],
    )


def classify_report(answer: Answer) -> Report:
    body, figures = answer.body, answer.body["validation"]
    names = body.get("ids", body.get("query_rows", range(MOST_ROWS)))
    rows = [
        [
            str(names[place]),
            prediction,
            *(
                [max(body["probabilities"][place])]
                if body["classes"] and prediction is not None
                else [None] * bool(body["classes"])
            ),
        ]
        for place, prediction in enumerate(body["predictions"][:MOST_ROWS])
    ]
    listing = Listing(
        "Predictions",
        ["Query", "Prediction", *["Share of the vote"] * bool(body["classes"])],
        rows,
        len(body["predictions"]),
    )
    title = f"{body['task'].capitalize()} with {_winner(body)}"
    if figures is None:
        return Report(title, "There are too few rows to hold any out.", [], [listing] * bool(rows))
    return Report(
        title,
        _verdict(figures),
        _validation_charts(figures, answer.held_out),
        [listing] * bool(rows),
    )
