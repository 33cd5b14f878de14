"""The report of /choose-k: the pick, its evidence and its runners-up."""

from collections import Counter

import numpy as np

from app.engine.choose_k.verdict import Verdict
from app.reports.html.axis import Axis
from app.reports.html.clusters import chosen_count, explained_grounds
from app.reports.html.curves import CLUSTERS, Curve, curves
from app.reports.html.maps import cluster_maps
from app.reports.html.plot import BLUE, GREY, Plot
from app.reports.html.report import Listing, Report
from app.reports.html.subject import Subject
from app.schemas.choose_k import ChooseKResponse
from app.services.answer import Answer

# By criterion: the figure of the curve that it reads, its name, and how to read that.
_CRITERIA = {
    "silhouette": ("silhouette", "silhouette", "Higher is better."),
    "elbow": ("inertia", "elbow", "The error of k-means, which bends where further clusters gain little."),
    "calinski-harabasz": ("calinski_harabasz", "Calinski-Harabasz", "Higher is better."),
    "davies-bouldin": ("davies_bouldin", "Davies-Bouldin", "Lower is better."),
    "gap": ("gap", "gap", "How much tighter the clusters are than those of evenly spread rows."),
    "bic": ("bic", "BIC", "Lower is better."),
}  # fmt: skip


def choose_k_report(answer: Answer[ChooseKResponse], subject: Subject) -> Report:
    result, verdict = answer.result, answer.verdict
    assert verdict is not None
    assert answer.projection is not None
    maps = cluster_maps(answer.projection, range(result.k))
    # The criteria that agree with the pick come first.
    criteria = sorted(_CRITERIA, key=lambda name: result.votes[name] != result.k)
    return Report(
        chosen_count(result.k, result.n_rows, result.grounds),
        explained_grounds(result.grounds),
        [_candidates(result, verdict)],
        [*_evidence(result, verdict), *maps, *(_criterion(result, name) for name in criteria)],
    )


def _candidates(result: ChooseKResponse, verdict: Verdict) -> Listing:
    reasons = {result.k: f"The pick. {_support(verdict)}"}
    for each in verdict.alternatives:
        reasons.setdefault(each.k, each.reason)
    votes = {name: k for name, k in result.votes.items() if name != "auto" and k is not None}
    for k, _ in Counter(votes.values()).most_common():
        reasons.setdefault(k, "Only textbook rules point to it.")
    names = {name: about[1] for name, about in _CRITERIA.items()} | {"merge": "merging clusters"}
    rows = [
        (str(k), reason, ", ".join(names.get(n, n) for n in votes if votes[n] == k) or "none")
        for k, reason in reasons.items()
    ]
    note = "Textbook rules look for round clusters, and most name a number even where there are no groups."
    header = ["Clusters", "Evidence", "Textbook rules for it"]
    return Listing("The pick and the runners-up", header, rows, note, has_prose=True)


def _support(verdict: Verdict) -> str:
    if verdict.counts:
        return f"{verdict.counts.count(verdict.k)} of {len(verdict.counts)} searches on a part of the rows found it again."
    if verdict.cuts:
        return f"It has a stability of {verdict.stability:.2f}, and is the steadiest cut for so few clusters."
    return verdict.reason


def _evidence(result: ChooseKResponse, verdict: Verdict) -> list[Plot]:
    if verdict.cuts:
        note = "Stability is 1 where four fifths of the rows always give the same clusters. Each cluster then costs 0.1, and the highest wins. A cut with a tiny cluster is passed over."
        lines: dict[str, Curve] = {
            "stability": {cut.k: cut.stability for cut in verdict.cuts},
            "less the cost": {cut.k: cut.merit for cut in verdict.cuts},
        }
        return [curves("Why this number", note, CLUSTERS, lines, verdict.k)]
    if not verdict.counts:
        return []
    others = (*result.votes.values(), *(each.k for each in verdict.alternatives))
    ks = sorted(filter(None, {verdict.k - 1, verdict.k, verdict.k + 1, *verdict.counts, *others}))
    n_searches, places = len(verdict.counts), np.arange(len(ks))
    plot = Plot(
        "Why this number",
        f"The search for groups was repeated {n_searches} times, each on four fifths of the rows.",
        Axis.of_names(CLUSTERS, list(map(str, ks)), most=len(ks)),
        Axis(
            "Searches that found it",
            0,
            n_searches * 1.05,
            [(n, str(n)) for n in range(n_searches + 1)],
        ),
        aspect=2,
    )
    for place, k in zip(places, ks, strict=True):
        color = BLUE if k == verdict.k else GREY
        plot.bars([place - 0.2], [place + 0.2], [max(verdict.counts.count(k), 0.03)], color)
    return [plot]


def _criterion(result: ChooseKResponse, criterion: str) -> Plot:
    (figure, name, note), vote = _CRITERIA[criterion], result.votes[criterion]
    opinion = f"{'agrees' if vote == result.k else f'would pick {vote}'}" if vote else "has no pick"
    note += " Estimated from a sample." * (figure in result.estimated)
    line = {point["k"]: dict(point)[figure] for point in result.curve}
    return curves(f"The {name} rule {opinion}", note, CLUSTERS, {"": line}, result.k)  # type: ignore[dict-item]
