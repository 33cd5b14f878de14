"""What was found in a sample, before any algorithm is fitted to all rows."""

from dataclasses import dataclass, field, replace
from typing import Literal

import numpy as np

from app.engine.agreement import agreement
from app.engine.arrays import Indices, Labels
from app.engine.choose_k.sample import Sample

MOST_ALTERNATIVES = 3

Refit = tuple[Indices, Labels]  # places in a sample, and the labels that those rows alone gave
# Groups are parted by `gaps` or `valleys`, or are `patterns` of ratings and categories.
Nature = Literal["gaps", "valleys", "patterns", "segments", "none", "few rows"]


@dataclass(frozen=True)
class Alternative:
    k: int
    reason: str


@dataclass(frozen=True)
class CutScore:
    """How a cut into segments fared against those with other k."""

    k: int
    stability: float
    merit: float | None  # what the choice goes by; None where a segment is too small


@dataclass(frozen=True)
class Finding:
    nature: Nature
    sample: Sample
    labels: Labels  # of all its rows
    refits: list[Refit]
    clear: bool = False  # beyond doubt, as far as this sample alone can tell
    alternatives: list[Alternative] = field(default_factory=list)
    own_k: int | None = None  # that of all rows, where the sample may lack a group
    allowed_k: int | None = None  # the nearest in range, where the data points to another
    cuts: list[CutScore] = field(default_factory=list)  # where their stability decided

    @property
    def k(self) -> int:
        return int(self.labels.max()) + 1

    @property
    def wanted_k(self) -> int:
        return self.allowed_k or self.own_k or self.k

    def within(self, k_min: int, k_max: int | None) -> Finding:
        own = self.wanted_k
        allowed = min(max(own, k_min), k_max or own + k_min)
        return self if allowed == own else replace(self, own_k=own, allowed_k=allowed)

    @property
    def refit_counts(self) -> list[int]:
        return [int(labels.max()) + 1 for _, labels in self.refits]


def stability(labels: Labels, refits: list[Refit]) -> float:
    """Average the adjusted Rand index between a sample's labels and each refit's, from 0 to 1."""
    indices = [agreement(labels[places], again) for places, again in refits]
    return float(np.clip(np.mean(indices), 0, 1)) if indices else 1.0
