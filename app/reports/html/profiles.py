"""Charts of what sets clusters apart: shaded columns, or curves where the columns have an order."""

import numpy as np

from app.engine.arrays import Vector
from app.reports.html.axis import Axis
from app.reports.html.plot import Plot, color_of
from app.reports.html.report import Chart
from app.reports.html.sequences import find_sequences
from app.reports.html.shading import MOST_ACROSS, Shade, Shading
from app.reports.html.text import label
from app.schemas.cluster_response import Cluster, ClusterResponse
from app.services.cluster.profiles import effect_sizes

_MOST_CLUSTERS = 60
_MOST_SEQUENCES = 3
_MOST_TELLING = 12  # columns
_FULL_SHADE = 2.5  # standard deviations


def profile_charts(result: ClusterResponse) -> list[Chart]:
    clusters, means = result.clusters, _means(result)
    starts = range(0, min(len(clusters), _MOST_CLUSTERS), MOST_ACROSS)
    blocks = [slice(start, start + MOST_ACROSS) for start in starts]
    sequences = find_sequences(means)[:_MOST_SEQUENCES]
    charts: list[Chart] = [
        _curves({name: means[name] for name in names}, clusters, block)
        for names in sequences
        for block in blocks
    ]
    drawn = {name for names in sequences for name in names}
    effects = {name: each for name, each in _effects(clusters).items() if name not in drawn}
    if len(clusters) > 1 and effects:
        weights = np.array([cluster["profile"]["weight"] for cluster in clusters])
        telling = sorted(effects, key=lambda name: -(effects[name] ** 2) @ weights)[:_MOST_TELLING]
        charts += [_shading({n: effects[n] for n in telling}, clusters, b) for b in blocks]
    return charts


def _which(clusters: list[Cluster], block: slice) -> str:
    first, last = clusters[block][0]["cluster"], clusters[block][-1]["cluster"]
    if len(clusters) <= MOST_ACROSS:
        return ""
    return f": {first}" if first == last else f": {first} to {last}"


def _means(result: ClusterResponse) -> dict[str, Vector]:
    """Give each numeric column's mean by cluster. A matrix has no profiles, but its centres serve."""
    if "profile" not in result.clusters[0]:
        return dict(
            zip(result.centers.center_columns, np.asarray(result.centers.centers).T, strict=True)
        )
    by_cluster = (cluster["profile"]["columns"] for cluster in result.clusters)
    return {
        summaries[0]["name"]: np.array([each["mean"] for each in summaries], np.float64)
        for summaries in zip(*by_cluster, strict=True)
        if all(isinstance(each.get("mean"), float) for each in summaries)
    }


def _curves(means: dict[str, Vector], clusters: list[Cluster], block: slice) -> Plot:
    names, every = list(map(label, means)), np.array(list(means.values())).T
    plot = Plot(
        f"Each cluster as a curve{_which(clusters, block)}",
        f"The averages of the columns from {names[0]} to {names[-1]}.",
        Axis.of_names("", names),
        Axis.of_numbers("", every),
        aspect=1.25,
    )
    numbers, shown = [cluster["cluster"] for cluster in clusters[block]], every[block]
    for number, curve in zip(numbers, shown, strict=True):
        plot.line(np.arange(len(names)), curve, color_of(number), width=2.5)
    known = np.nan_to_num(shown)
    apart = np.abs(known - np.median(known, axis=0)).argmax(axis=1)
    heights = known[np.arange(len(known)), apart]
    plot.mark(apart, heights, list(map(str, numbers)), list(map(color_of, numbers)))
    return plot


def _effects(clusters: list[Cluster]) -> dict[str, Vector]:
    """Give each cluster's effect, by number and by category."""
    if "profile" not in clusters[0]:
        return {}
    effects: dict[str, Vector] = {}
    shares: dict[str, Vector] = {}
    for place, cluster in enumerate(clusters):
        columns, by_number = cluster["profile"]["columns"], cluster["profile"]["effects"]
        for column, effect in zip(columns, by_number, strict=False):
            effects.setdefault(column["name"], np.zeros(len(clusters)))[place] = effect
        for column in columns[len(by_number) :]:
            for level, share in column["shares"].items():
                name = f"{column['name']} is {level}"
                shares.setdefault(name, np.zeros(len(clusters)))[place] = share
    weights = np.array([[cluster["profile"]["weight"]] for cluster in clusters])
    for name, by_cluster in shares.items():
        values = by_cluster[:, None]
        effects[name] = effect_sizes(values, values * (1 - values), weights)[1][:, 0]
    return effects


def _shading(effects: dict[str, Vector], clusters: list[Cluster], block: slice) -> Shading:
    return Shading(
        f"What sets the clusters apart{_which(clusters, block)}",
        "How far each lies above (red) or below (blue) the average of all rows, in standard deviations.",
        "Cluster",
        [str(cluster["cluster"]) for cluster in clusters[block]],
        [
            (label(name), [Shade(f"{e:z.1f}", e / _FULL_SHADE) for e in each[block].tolist()])
            for name, each in effects.items()
        ],
    )
