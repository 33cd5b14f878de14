"""Every outlier method. What one learns is a few named arrays, with which it scores new rows."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from app.engine.context import Context
from app.engine.kernels.jit import Data, Indices, Matrix, Vector
from app.engine.kernels.lof import isolation
from app.engine.neighbors.index import NeighborIndex
from app.engine.outliers.cut import cut_distances, cut_factors, cut_sums
from app.engine.outliers.lof import Densities, fit_lof, k_distances, score_lof
from app.errors import Unusable

Learnt = dict[str, Any]
BY_LOCATION = ("k_distance", "density")  # those of its arrays that have a row for each location

SAMPLES = 50  # part of the model file's format
_SAMPLE_SIZE = 16


@dataclass(frozen=True)
class Detector:
    auto_ks: tuple[int, ...]
    # Also gives the scores, by location.
    fit: Callable[[NeighborIndex, Indices, np.random.Generator, Context], tuple[Learnt, Vector]]
    score: Callable[[NeighborIndex, Learnt, Data, Context], Vector]
    cut: Callable[[Vector], float]

    def ks(self, k: int | None, locations: int) -> Indices:
        """LOF goes blind as k nears the number of distinct rows, so `auto` stays well below it."""
        if locations <= (k or 2):
            advice = (
                f"Use k of at most {locations - 1}."
                if k and locations > 1
                else "At least 3 are needed."
            )
            rows = "row" if locations == 1 else "rows"
            raise Unusable(
                "too_few_rows",
                f"There are only {locations} distinct {rows}, too few for k={k or 'auto'}. {advice}",
            )
        if k is not None:
            return np.array([k])
        return np.unique(np.minimum(self.auto_ks, max(locations // 10, min(locations // 3, 10), 2)))


def _fit_lof(
    index: NeighborIndex, ks: Indices, _: np.random.Generator, context: Context
) -> tuple[Learnt, Vector]:
    densities, factors = fit_lof(index, ks, context)
    return dict(vars(densities)), factors


def _score_lof(index: NeighborIndex, learnt: Learnt, queries: Data, context: Context) -> Vector:
    return score_lof(
        index, Densities(learnt["ks"], learnt["k_distance"], learnt["density"]), queries, context
    )


def _log_isolation(index: NeighborIndex, samples: Matrix, rows: Data, context: Context) -> Vector:
    result, size = np.empty(len(rows)), len(samples) // SAMPLES
    work = len(samples) * (rows.shape[1] / 4 + 4)
    context.over_rows(
        lambda *some: isolation(rows, samples, size, index.metric, result, *some), len(rows), work
    )
    return np.log(np.maximum(result, 1e-160))


def _fit_ensemble(
    index: NeighborIndex, ks: Indices, rng: np.random.Generator, context: Context
) -> tuple[Learnt, Vector]:
    """LOF sees rows that are strange locally; distance to small samples sees whole strange clumps."""
    learnt, factors = _fit_lof(index, ks, rng, context)
    size = min(_SAMPLE_SIZE, len(index) // 2)
    samples = index.locations[
        index.location_of[rng.integers(len(index.location_of), size=SAMPLES * size)]
    ]
    if (
        len(index) < SAMPLES * size
    ):  # heavy duplicates would put one of themselves into every sample
        samples = index.locations[
            np.concatenate([rng.choice(len(index), size, False) for _ in range(SAMPLES)])
        ]
    samples = samples.astype(np.float64)
    parts = np.array([np.log(factors), _log_isolation(index, samples, index.locations, context)])
    means = np.average(parts, 1, index.counts)
    spreads = np.sqrt(np.average(np.square(parts - means[:, None]), 1, index.counts))
    learnt |= {
        "samples": samples,
        "means": means,
        "spreads": np.where(spreads > 1e-9, spreads, 1.0),
    }
    return learnt, _z_sum(learnt, parts)


def _score_ensemble(
    index: NeighborIndex, learnt: Learnt, queries: Data, context: Context
) -> Vector:
    factors = _score_lof(index, learnt, queries, context)
    return _z_sum(
        learnt,
        np.array([np.log(factors), _log_isolation(index, learnt["samples"], queries, context)]),
    )


def _z_sum(learnt: Learnt, parts: Matrix) -> Vector:
    return np.asarray(((parts - learnt["means"][:, None]) / learnt["spreads"][:, None]).sum(axis=0))


DETECTORS = {
    "lof": Detector((20, 50, 100, 200), _fit_lof, _score_lof, cut_factors),
    "knn": Detector(
        (20,),
        lambda index, ks, _, context: ({"ks": ks}, k_distances(index, None, ks, context)),
        lambda index, learnt, queries, context: k_distances(index, queries, learnt["ks"], context),
        cut_distances,
    ),
    "ensemble": Detector((20, 50, 100, 200), _fit_ensemble, _score_ensemble, cut_sums),
}
