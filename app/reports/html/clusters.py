"""The report of /cluster."""

import re
from itertools import islice

from app.reports.html.maps import cluster_maps
from app.reports.html.plot import color_of
from app.reports.html.profiles import profile_charts
from app.reports.html.report import MOST_ROWS, Figure, Listing, Report, Row, Swatch
from app.reports.html.subject import Subject
from app.reports.html.text import label, percent
from app.schemas.cluster_response import Cluster, ClusterResponse, Condition, Grounds
from app.services.answer import Answer
from app.wording import counted, numeral

_OPERATORS = {"<=": "is at most", ">": "is above", "=": "is", "!=": "is not"}
_SHAPES = {
    "gaussian": "They were fitted as ovals of any size and tilt.",
    "density": "They follow the gaps between the rows, and may have any shape.",
}
_DOUBTS = {
    "high": "",
    "medium": ", with some doubt",
    "low": ", though the evidence for that is weak",
}
_BARE_K = re.compile(r"\bk\b(?!-)")


def chosen_count(k: int, n_rows: int, grounds: Grounds) -> str:
    doubt = _DOUBTS[grounds.confidence]
    if k == 1:
        return f"There are no separate groups in {counted(n_rows, 'row')}{doubt}."
    verb = "are best divided into" if grounds.confidence == "low" else "form"
    return f"The {n_rows:,} rows {verb} {k:,} clusters{doubt}."


def explained_grounds(grounds: Grounds) -> list[str]:
    glosses = ["Here k is the number of clusters."] * bool(_BARE_K.search(grounds.reason))
    glosses += ["Full agreement is 1."] * ("agree" in grounds.reason)
    return [grounds.reason, *glosses]


def size_figure(size: int, total: int) -> Figure:
    return Figure(f"{size:,} ({percent(size / total)})", size / total)


def cluster_report(answer: Answer[ClusterResponse], subject: Subject) -> Report:
    result, grounds = answer.result, answer.result.grounds
    assert answer.projection is not None
    details = [] if grounds is None else explained_grounds(grounds)
    if result.algorithm != "kmeans":
        details.append(_SHAPES.get(result.algorithm, f"The algorithm is {result.algorithm}."))
    if (known := result.comparison) is not None:
        details.append(
            f"They agree with {label(known['column'])} at {known['adjusted_rand_index']:z.2f}, "
            "where 1 is fully and 0 is by chance (the adjusted Rand index)."
        )
    leading, rest = _clusters(result, subject).parted(result.k)
    maps = cluster_maps(answer.projection, [cluster["cluster"] for cluster in result.clusters])
    if grounds is not None and grounds.alternatives:
        rows = [(str(each["k"]), each["reason"]) for each in grounds.alternatives]
        rest.append(Listing("Other numbers of clusters to consider", ["Clusters", "Why"], rows))
    return Report(_conclusion(result), details, leading, [*maps, *profile_charts(result)], rest)


def _conclusion(result: ClusterResponse) -> str:
    if result.grounds is not None:
        return chosen_count(result.k, result.n_rows, result.grounds)
    if result.k == 1:
        return f"One cluster holds {counted(result.n_rows, 'row')}."
    sizes = [cluster["size"] for cluster in result.clusters]
    shares = dict.fromkeys(percent(size / sum(sizes)) for size in (min(sizes), max(sizes)))
    return f"The {result.n_rows:,} rows are divided into {result.k:,} clusters, each with {' to '.join(shares)} of them."


def _clusters(result: ClusterResponse, subject: Subject) -> Listing:
    clusters, total = result.clusters[:MOST_ROWS], sum(each["size"] for each in result.clusters)
    typical = [row for cluster in clusters for row in cluster["typical"]]
    names = iter(subject.rows(typical, result.ids, subject.asked))

    def row_of(cluster: Cluster) -> Row:
        own = list(islice(names, len(cluster["typical"])))
        if result.ids is None and "typical_ids" in cluster:  # A source gives no other ids.
            own = list(map(label, cluster["typical_ids"]))
        number = Swatch(str(cluster["cluster"]), color_of(cluster["cluster"]))
        return number, size_figure(cluster["size"], total), *_traits(cluster), "; ".join(own)

    header = ["Average distance from its centre", "Greatest distance"]
    note = "" if "typical_ids" in clusters[0] else subject.about_rows(result.ids)
    if "profile" in clusters[0]:
        header = ["What sets it apart", "Rule of thumb"]
        note = f"In brackets, the cluster's average or share comes first, and that of all rows second. {note}"
    header = ["Cluster", "Rows", *header, "Typical rows"]
    return Listing("The clusters", header, list(map(row_of, clusters)), note)


def _traits(cluster: Cluster) -> Row:
    if "profile" not in cluster:
        return Figure.of(cluster["mean_distance"]), Figure.of(cluster["radius"])
    description, rule = cluster["profile"]["description"], cluster["profile"].get("rule")
    if rule is None:
        return description, ""
    return description, (
        f"{' and '.join(map(_in_words, rule['conditions']))} (true of {percent(rule['recall'])} "
        f"of the cluster; {percent(rule['precision'])} of such rows are in it)"
    )


def _in_words(condition: Condition) -> str:
    value, operator = condition["value"], condition["operator"]
    is_amount = isinstance(value, int | float) and operator in ("<=", ">")
    shown = numeral(float(value), 15) if is_amount else label(value)  # type: ignore[arg-type]
    return f"{label(condition['column'])} {_OPERATORS[operator]} {shown}"
