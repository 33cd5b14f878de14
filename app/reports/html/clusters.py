"""The reports of /cluster, /choose-k and /compare-inits."""

from typing import Any

import numpy as np

from app.reports.html import charts, maps
from app.reports.html.canvas import Chart, swatch
from app.reports.html.report import MOST_ROWS, Listing, Report, as_numbers
from app.services.call import Answer
from app.services.profiles import effect_sizes

_MOST_SHADED = 40
_CURVES = {
    "inertia": ("Error", "elbow"),
    "silhouette": ("Silhouette (higher is better)", "silhouette"),
    "calinski_harabasz": ("Calinski-Harabasz (higher is better)", "calinski-harabasz"),
    "davies_bouldin": ("Davies-Bouldin (lower is better)", "davies-bouldin"),
    "gap": ("Gap statistic", "gap"),
    "bic": ("BIC (lower is better)", "bic"),
}


def cluster_report(answer: Answer) -> Report:
    body, picture = answer.body, answer.picture
    assert picture is not None
    clusters = body["clusters"]
    numbers, sizes = ([cluster[name] for cluster in clusters] for name in ("cluster", "size"))
    drawn = [
        maps.cluster_map(
            picture, as_numbers(body["labels"], picture.rows).astype(np.int64), numbers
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
        for cluster in clusters[:MOST_ROWS]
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
        list(map(swatch, numbers)),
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
    values, within = (np.array(list(table.values())).T for table in (means, variances))
    weights = np.array([[cluster["size"]] for cluster in clusters]) * ~np.isnan(values)
    effects = effect_sizes(values, within, weights)[1].T
    telling = np.argsort(-(effects**2 * weights.T).sum(axis=1), kind="stable")[:12]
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


def choose_k_report(answer: Answer) -> Report:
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


def compare_inits_report(answer: Answer) -> Report:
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
