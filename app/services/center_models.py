"""Models that are a set of centres."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from app.engine.context import Context
from app.engine.kernels.jit import Labels, Vector
from app.engine.kmeans.fit import Clustering
from app.engine.kmeans.nearest import nearest_centers, squared_distances
from app.limits import check_result
from app.registry.entries import Model
from app.services.call import Answer, Sheet
from app.tables.apply import Prepared
from app.tables.plan import Plan


def center_model(plan: Plan, result: Clustering, numbers: Labels) -> Model:
    """Centres stay in the engine's order, which settles ties; `numbers` is what callers see."""
    facts = {"n_rows": len(result.labels), "k": len(numbers), "inertia": result.inertia}
    arrays: dict[str, Any] = {
        "centers": result.centers,
        "numbers": numbers,
        "weights": result.spread.weight,
    }
    return Model("kmeans", plan, facts, arrays)


def shown_centers(model: Model) -> dict[str, Any]:
    centers = model.arrays["centers"][model.arrays["numbers"].argsort()]
    steps = model.plan.steps
    return {
        "center_columns": model.plan.column_names,
        "centers": steps.backward(centers) if steps.changes_values else centers,
    }


def describe_centers(model: Model) -> dict[str, Any]:
    return {"cluster_numbers": np.sort(model.arrays["numbers"]), **shown_centers(model)}


def center_extras(
    model: Model, prepared: Prepared, squared: Vector, include: Sequence[str], context: Context
) -> dict[str, Any]:
    extras = {}
    if "distances" in include:
        extras["distances"] = prepared.spread(np.sqrt(squared))
    if "center_distances" in include:
        centers = model.arrays["centers"][model.arrays["numbers"].argsort()]
        check_result(len(squared), len(centers), "center_distances")
        extras["center_distances"] = prepared.spread(
            np.sqrt(squared_distances(prepared.matrix, centers, context))
        )
    return extras


def center_sheet(prepared: Prepared, body: dict[str, Any], squared: Vector) -> Sheet:
    results = {"cluster": body["labels"], "distance": prepared.spread(np.sqrt(squared))}
    return Sheet(results, prepared.table)


def predict_centers(
    model: Model, prepared: Prepared, include: Sequence[str], context: Context
) -> Answer:
    labels, squared = nearest_centers(prepared.matrix, model.arrays["centers"], context)
    body = {"labels": prepared.spread(model.arrays["numbers"][labels])}
    body |= center_extras(model, prepared, squared, ["distances", *include], context)
    return Answer(
        body,
        Sheet({"cluster": body["labels"], "distance": body["distances"]}, prepared.table),
    )
