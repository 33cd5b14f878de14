"""Every kind of model, and what can be done with one."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from app.engine.context import Context
from app.engine.kmeans.variants import ALGORITHMS
from app.registry.entries import Model
from app.services.call import Answer
from app.services.center_models import describe_centers, predict_centers
from app.services.neighbor_models import predict_neighbors
from app.services.outliers import predict_outliers
from app.tables.apply import Prepared


@dataclass(frozen=True)
class Kind:
    predict: Callable[[Model, Prepared, Sequence[str], Context], Answer]
    describe: Callable[[Model], dict[str, Any]]
    extras: tuple[str, ...]  # what `include` may name
    row_work: Callable[[Model], float]  # at most, to predict one row


def _search_work(model: Model) -> float:
    return float(model.derived["index"].query_work * 4 if "index" in model.derived else math.inf)


KINDS = {
    **{
        name: Kind(
            predict_centers,
            describe_centers,
            ("distances", "center_distances", *["memberships"] * bool(algorithm.memberships)),
            lambda model: model.arrays["centers"].size,
        )
        for name, algorithm in ALGORITHMS.items()
    },
    "outliers": Kind(predict_outliers, lambda _: {}, (), _search_work),
    "knn": Kind(predict_neighbors, lambda _: {}, ("neighbors",), _search_work),
}
