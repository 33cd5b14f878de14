"""What each route's report says and shows."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from app.reports.html import charts
from app.reports.html.charts import Chart
from app.services.call import Answer

_MOST_ROWS = 100
_MOST_SHADED = 40
_CURVES = {
    "inertia": ("Error", "elbow"),
    "silhouette": ("Silhouette (higher is better)", "silhouette"),
    "calinski_harabasz": ("Calinski-Harabasz (higher is better)", "calinski-harabasz"),
    "davies_bouldin": ("Davies-Bouldin (lower is better)", "davies-bouldin"),
    "gap": ("Gap statistic", "gap"),
    "bic": ("BIC (lower is better)", "bic"),
}


@dataclass(frozen=True)
class Listing:
    title: str
    header: Sequence[str]
    rows: Sequence[Sequence[Any]]
    total: int = 0  # where it is more than the rows shown
    swatches: Sequence[tuple[str, str]] = ()


@dataclass(frozen=True)
class Report:
    title: str
    lead: str
    charts: list[Chart]
    listings: list[Listing] = field(default_factory=list)


def _numbers(values: Any, rows: Any = slice(None)) -> Any:
    """Per-row results, with NaN for a dropped row."""
    return np.asarray(values, np.float64)[rows]


def _cluster(answer: Answer) -> Report:
    body, picture = answer.body, answer.picture
    assert picture is not None
    clusters = body["clusters"]
    numbers, sizes = ([cluster[name] for cluster in clusters] for name in ("cluster", "size"))
    drawn = [
        charts.cluster_map(
            picture, _numbers(body["labels"], picture.rows).astype(np.int64), numbers
        )
    ]
    drawn += (
        [_profiles(clusters[:_MOST_SHADED])]
        if clusters[0].get("profile", {}).get("columns") and len(clusters) > 1
        else []
    )
    rows = [
        [
            cluster["cluster"],
            cluster["size"],
            *(
                [
                    profile["description"],
                    ", ".join(
                        str(row.get("id", f"row {row['row']}")) for row in profile["typical_rows"]
                    ),
                ]
                if (profile := cluster.get("profile"))
                else [cluster["mean_distance"], cluster["radius"]]
            ),
        ]
        for cluster in clusters[:_MOST_ROWS]
    ]
    header = (
        ["What sets it apart", "Typical rows"]
        if "profile" in clusters[0]
        else ["Mean distance", "Radius"]
    )
    listing = Listing(
        "Clusters",
        ["Cluster", "Rows", *header],
        rows,
        len(clusters),
        list(map(charts.swatch, numbers)),
    )
    lead = f"{body['reason']} Confidence in k: {body['confidence']}. " if "reason" in body else ""
    if "comparison" in body:
        lead += f"Agreement with {body['comparison']['column']} (adjusted Rand index): {body['comparison']['adjusted_rand_index']:.2f}."
    title = f"{body['k']:,} cluster{'s' * (body['k'] > 1)} in {body['n_rows']:,} rows"
    return Report(title, lead, [*drawn, charts.sizes(numbers, sizes)], [listing])


def _profiles(clusters: list[dict[str, Any]]) -> Chart:
    means: dict[str, Any] = {}
    variances: dict[str, Any] = {}
    for place, cluster in enumerate(clusters):
        for column in cluster["profile"]["columns"]:
            shares = {
                f"{column['name']} = {level}": (p, p * (1 - p))
                for level, p in column.get("shares", {}).items()
            }
            for name, figures in (
                shares
                if "shares" in column
                else {column["name"]: (column["mean"], column["std"] ** 2)}
            ).items():
                for table, figure in zip((means, variances), figures, strict=True):
                    table.setdefault(name, np.zeros(len(clusters)))[place] = figure
    values, within = np.array(list(means.values())), np.nan_to_num(list(variances.values()))
    weights = np.array([cluster["size"] for cluster in clusters]) * ~np.isnan(values)
    weights = weights / np.maximum(weights.sum(axis=1, keepdims=True), 1)
    gaps = np.nan_to_num(values - (np.nan_to_num(values) * weights).sum(axis=1, keepdims=True))
    effects = gaps / np.sqrt(
        np.maximum(((within + gaps**2) * weights).sum(axis=1, keepdims=True), 1e-300)
    )
    telling = np.argsort(-(effects**2 * weights).sum(axis=1), kind="stable")[:12]
    chart = Chart(
        "What sets each cluster apart",
        "Standard deviations above (red) or below (blue) the average, in the most telling columns.",
    )
    return charts.heat(
        chart,
        effects[telling],
        [list(means)[row] for row in telling],
        [c["cluster"] for c in clusters],
        ("Cluster", ""),
        2.5,
    )


def _choose_k(answer: Answer) -> Report:
    body = answer.body
    ks = [point["k"] for point in body["curve"]]
    drawn = []
    for name, (title, voter) in _CURVES.items():
        vote = body["votes"][voter]
        note = f"The {voter} rule picks {vote}." if vote else f"The {voter} rule has no pick."
        chart = Chart(title, note + " Estimated from a sample." * (name in body["estimated"]))
        drawn.append(
            charts.curve(
                chart,
                {name: (ks, [point[name] for point in body["curve"]], None)},
                body["k"],
                height=2.4,
            )
        )
    lead = f"{body['reason']} Confidence: {body['confidence']}. The dashed line marks the pick."
    return Report(
        f"k = {body['k']}",
        lead,
        drawn,
        [Listing("Votes", ["Criterion", "Its pick"], list(body["votes"].items()))],
    )


def _outliers(answer: Answer) -> Report:
    body, picture = answer.body, answer.picture
    assert picture is not None
    scores, explained = _numbers(body["scores"]), body["explanations"]
    drawn = [
        charts.score_histogram(scores[~np.isnan(scores)], body["threshold"]),
        charts.outlier_map(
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


def _cross_validate(answer: Answer) -> Report:
    body = answer.body
    names = [name for name in body["best"] if name != "scores"]
    rows = [[result[name] for name in names] for result in body["results"][:_MOST_ROWS]]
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


def _classify(answer: Answer) -> Report:
    body, figures = answer.body, answer.body["validation"]
    names = body.get("ids", body.get("query_rows", range(_MOST_ROWS)))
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
        for place, prediction in enumerate(body["predictions"][:_MOST_ROWS])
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


def _compare_inits(answer: Answer) -> Report:
    results = sorted(answer.body["results"], key=lambda result: result["inertia_mean"])
    columns = (
        "init",
        "inertia_best",
        "inertia_mean",
        "inertia_worst",
        "stability",
        "iterations",
        "seconds",
    )
    listing = Listing(
        "Starts",
        ["Start", "Best", "Mean", "Worst", "Stability", "Iterations", "Seconds"],
        [[result[name] for name in columns] for result in results],
    )
    chart = charts.error_spread(
        [result["init"] for result in results], [result["inertias"] for result in results]
    )
    lead = "Lower error is better. A stability of 1 means that every run gave the same clusters."
    return Report(f"How much the start matters at k = {answer.body['k']}", lead, [chart], [listing])


REPORTS: dict[str, Callable[[Answer], Report]] = {
    "/cluster": _cluster,
    "/choose-k": _choose_k,
    "/outliers": _outliers,
    "/classify": _classify,
    "/cross-validate": _cross_validate,
    "/compare-inits": _compare_inits,
}
