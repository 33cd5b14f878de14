"""Which classes were taken for which."""

from typing import Any

import numpy as np

from app.engine.agreement import cross_table
from app.engine.kernels.jit import Vector

_MOST_CONFUSED = 500  # classes


def confusion(
    classes: list[Any] | None, actual: Vector, predicted: Vector
) -> dict[str, Any] | None:
    if not classes or len(classes) > _MOST_CONFUSED:
        return None
    true, guessed = (
        np.nan_to_num(values, nan=-1).astype(np.int32) for values in (actual, predicted)
    )
    return {
        "classes": classes,
        "counts": cross_table(true, guessed, (len(classes), len(classes))).tolist(),
    }
