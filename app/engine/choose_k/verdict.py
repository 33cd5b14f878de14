"""How sure a choice of k is, measured on the labels that the caller gets."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

from app.engine.agreement import agreement
from app.engine.arrays import Labels
from app.engine.choose_k.automatic import follows
from app.engine.choose_k.choose import ENOUGH_ROWS
from app.engine.choose_k.finding import Alternative, CutScore, Finding, stability

Confidence = Literal["high", "medium", "low"]

_SURE, _FAIR = 0.95, 0.75  # stability
_ROUGHLY = 0.8  # the agreement of labels that draw the same groups with other borders
_UNLIKE = 0.5
_BORDERS = {
    "gaps": "groups with gaps between them",
    "valleys": "groups, between which they thin out",
    "patterns": "groups of ratings or categories that go together",
}


@dataclass(frozen=True)
class Verdict:
    k: int
    confidence: Confidence
    reason: str
    stability: float | None
    alternatives: list[Alternative]
    cuts: Sequence[CutScore] = ()
    counts: Sequence[int] = ()  # of groups, in each refit


def judge(found: Finding, labels: Labels) -> Verdict:
    """`labels` are those that the final fit gives to the rows of the finding's sample."""
    if found.allowed_k is not None and found.own_k is not None:
        reason = f"The data points to k = {found.own_k}, and {found.allowed_k} is the nearest that is allowed."
        best = Alternative(found.own_k, "It lies outside the range that the options allow.")
        return Verdict(found.allowed_k, "low", reason, None, [best])
    stable = stability(labels, found.refits)
    counts = found.refit_counts if found.nature in _BORDERS and found.own_k is None else ()
    grounds = _grounds(found, labels, stable)
    return Verdict(found.wanted_k, *grounds, stable, found.alternatives, found.cuts, counts)


def _grounds(found: Finding, labels: Labels, stable: float) -> tuple[Confidence, str]:
    if found.nature == "few rows":
        best = (
            f"k = {found.k} has the highest silhouette"
            if found.k > 1
            else "no cut of them is tight"
        )
        return "low", f"There are too few rows to judge shapes; {best}."
    if found.nature == "none":
        if found.clear:
            return "high", "The rows form one mass, with no gaps or valleys that would part it."
        return "medium", "No groups stand out from the rows."
    refits = f"Refits on four fifths of the rows agree with these labels at {stable:.2f}."
    if found.nature == "segments":
        reason = "No distinct groups hold up in the rows"
        if len(labels) < ENOUGH_ROWS:
            reason = "There are too few rows to tell groups from chance"
        if agreement(labels, found.labels) < _UNLIKE:
            return (
                "low",
                f"{reason}. k is that of the steadiest k-means cut, which these labels do not follow.",
            )
        return "low", f"{reason}, so take these {found.k} segments as a useful cut. {refits}"
    reason = f"The rows form {found.wanted_k} {_BORDERS[found.nature]}."
    if not follows(labels, found, _ROUGHLY):
        return "low", (
            f"{reason} These labels cut across them, with an agreement of only "
            f"{agreement(labels, found.labels):.2f}. The same rows as `data`, with no options, get those groups."
        )
    if found.clear and stable >= _SURE and set(found.refit_counts) == {found.k}:
        return "high", f"{reason} {refits}"
    return "medium" if stable >= _FAIR else "low", f"{reason} {refits}"
