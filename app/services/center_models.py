"""Models that are a set of centres."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from app.engine.context import Context
from app.engine.kernels.jit import Labels, Matrix, Vector
from app.engine.kmeans.clustering import Clustering
from app.engine.kmeans.nearest import squared_distances
from app.engine.kmeans.variants import ALGORITHMS
from app.engine.points import Points
from app.limits import check_result
from app.registry.entries import Model
from app.schemas.choose_k import ChooseKOptions, CompareOptions
from app.services.call import Answer, Call, Sheet
from app.services.fitting import recipe_of, sample_weights
from app.services.picture import Picture, picture_of
from app.tables.apply import Prepared
from app.tables.plan import Plan
from app.tables.prepare import Preparer


def points_of(call: Call, options: ChooseKOptions | CompareOptions) -> tuple[Prepared, Points]:
    table = call.table(options, options.dataset)
    weights = sample_weights(table, options.sample_weight)
    prepared = Preparer(table, recipe_of(options, "sample_weight"), call.context).prepare(
        weights=weights
    )
    prepared.make_room()
    return prepared, Points.of(
        prepared.matrix, call.context, prepared.select(weights), options.metric == "cosine"
    )


def center_model(
    plan: Plan, result: Clustering, numbers: Labels, algorithm: str = "kmeans"
) -> Model:
    """Centres stay in the engine's order, which settles ties; `numbers` is what callers see."""
    facts = {"n_rows": len(result.labels), "k": len(numbers), "inertia": result.inertia}
    return Model(
        algorithm, plan, facts, result.shape | {"numbers": numbers, "weights": result.spread.weight}
    )


def shown_centers(model: Model) -> dict[str, Any]:
    arrays, steps, order = model.arrays, model.plan.steps, model.arrays["numbers"].argsort()
    centers = arrays["centers"][order]
    shown = {
        "center_columns": model.plan.column_names,
        "centers": steps.backward(centers) if steps.changes_values else centers,
    }
    if "axes" in arrays:
        ends = _segment_ends(model)
        shown["segments"] = steps.backward(ends.reshape(-1, model.plan.width)).reshape(ends.shape)
    return shown


def _segment_ends(model: Model) -> Matrix:
    centers, reach = model.arrays["centers"], model.arrays["axes"] * model.arrays["halves"][:, None]
    return np.stack([centers - reach, centers + reach], axis=1)[model.arrays["numbers"].argsort()]


def center_picture(prepared: Prepared, model: Model) -> Picture:
    centers = model.arrays["centers"][model.arrays["numbers"].argsort()]
    return picture_of(
        prepared, centers=centers, ends=_segment_ends(model) if "axes" in model.arrays else None
    )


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
        context.reserve(check_result(len(squared), len(centers), "center_distances"))
        extras["center_distances"] = prepared.spread(
            np.sqrt(squared_distances(prepared.matrix, centers, context))
        )
    memberships = ALGORITHMS[model.kind].memberships
    if "memberships" in include and memberships is not None:
        context.reserve(check_result(len(squared), model.facts["k"], "memberships"))
        shares = memberships(prepared.matrix, model.arrays, context)
        extras["memberships"] = prepared.spread(
            shares.take(model.arrays["numbers"].argsort(), axis=1)
        )
    return extras


def predict_centers(
    model: Model, prepared: Prepared, include: Sequence[str], context: Context
) -> Answer:
    labels, squared = ALGORITHMS[model.kind].locate(prepared.matrix, model.arrays, context)
    body = {"labels": prepared.spread(model.arrays["numbers"][labels])}
    body |= center_extras(model, prepared, squared, ["distances", *include], context)
    return Answer(
        body, Sheet({"cluster": body["labels"], "distance": body["distances"]}, prepared.table)
    )
