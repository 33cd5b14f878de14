"""Every kind of model, and what can be done with one."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from app.engine.context import Context
from app.registry.entries import Model
from app.services.call import Answer
from app.services.center_models import describe_centers, predict_centers
from app.tables.apply import Prepared


@dataclass(frozen=True)
class Kind:
    predict: Callable[[Model, Prepared, Sequence[str], Context], Answer]
    describe: Callable[[Model], dict[str, Any]]
    extras: tuple[str, ...]  # what `include` may name
    row_work: Callable[[Model], float]  # at most, to predict one row


KINDS = {
    "kmeans": Kind(
        predict_centers,
        describe_centers,
        ("distances", "center_distances"),
        lambda model: model.arrays["centers"].size,
    ),
}
