"""Models that are a set of centres."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from app.engine.choose_k.silhouette import PairSample
from app.engine.context import Context
from app.engine.kernels.jit import Labels, Matrix, Vector
from app.engine.kmeans.clustering import Clustering
from app.engine.kmeans.nearest import squared_distances
from app.engine.kmeans.variants import ALGORITHMS
from app.engine.points import Points
from app.errors import Notice
from app.limits import check_result
from app.registry.entries import Model
from app.schemas.choose_k import ChooseKOptions
from app.schemas.compare_inits import CompareOptions
from app.services.call import Answer, Call, Sheet
from app.services.fitting import recipe_of
from app.services.picture import Picture, picture_of
from app.tables.apply import Prepared
from app.tables.per_row import sample_weights
from app.tables.plan import Plan
from app.tables.prepare import Preparer
from app.tables.table import Table

_SILHOUETTE_ROWS = 4000


def points_of(call: Call, options: ChooseKOptions | CompareOptions) -> tuple[Prepared, Points]:
    table = call.table(options, options.dataset)
    weights = sample_weights(table, options.sample_weight)
    prepared = Preparer(table, recipe_of(options, table, "sample_weight"), call.context).prepare(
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
    facts = {"n_rows": int(result.spread.sizes.sum()), "k": len(numbers), "inertia": result.inertia}
    return Model(
        algorithm, plan, facts, result.shape | {"numbers": numbers, "weights": result.spread.weight}
    )


def describe_fit(
    model: Model, result: Clustering, profiles: list[dict[str, Any]] | None
) -> dict[str, Any]:
    """`profiles` are in the engine's order, like `result`."""
    numbers, spread = model.arrays["numbers"], result.spread
    columns = {
        "cluster": numbers.tolist(),
        "size": spread.sizes.tolist(),
        "radius": np.sqrt(spread.squared_radius).tolist(),
        "mean_distance": spread.mean_distance.tolist(),
        **({} if profiles is None else {"profile": profiles}),
    }
    return {
        "inertia": result.inertia,
        **({} if model.kind == "kmeans" else {"objective": result.objective}),
        "n_iter": result.n_iter,
        "converged": result.converged,
        **shown_centers(model),
        "clusters": [
            {name: values[j] for name, values in columns.items()}
            for j in model.shown_order.tolist()
        ],
        "preparation": model.plan.describe(),
    }


def doubts(result: Clustering) -> list[Notice]:
    notices = []
    if not result.converged:
        message = (
            f"The centres were still moving after {result.n_iter} iterations. Raise `max_iter`."
        )
        notices.append(Notice(code="not_converged", message=message))
    if empty := int((result.spread.sizes == 0).sum()):
        message = f"{empty} clusters are the strongest for no row: their centres have joined others. Try a smaller k."
        notices.append(Notice(code="empty_clusters", message=message))
    return notices


def silhouette_of(
    points: Points, labels: Labels, k: int, seed: int, context: Context
) -> dict[str, Any]:
    rng = np.random.default_rng(seed)
    pairs = PairSample(points.data, points.weights, labels, _SILHOUETTE_ROWS, rng, context)
    return {"silhouette": pairs.judge(labels, k)[0], "silhouette_rows": len(pairs.rows)}


def shown_centers(model: Model) -> dict[str, Any]:
    arrays, steps, order = model.arrays, model.plan.steps, model.shown_order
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
    centers, axes, halves = (
        model.arrays[name][model.shown_order] for name in ("centers", "axes", "halves")
    )
    return np.stack([centers - axes * halves[:, None], centers + axes * halves[:, None]], axis=1)


def center_picture(prepared: Prepared, model: Model) -> Picture:
    centers = model.arrays["centers"][model.shown_order]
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
        centers = model.arrays["centers"][model.shown_order]
        context.reserve(check_result(len(squared), len(centers), "center_distances"))
        extras["center_distances"] = prepared.spread(
            np.sqrt(squared_distances(prepared.matrix, centers, context))
        )
    memberships = ALGORITHMS[model.kind].memberships
    if "memberships" in include and memberships is not None:
        context.reserve(check_result(len(squared), model.facts["k"], "memberships"))
        shares = memberships(prepared.matrix, model.arrays, context)
        extras["memberships"] = prepared.spread(shares.take(model.shown_order, axis=1))
    return extras


def predict_centers(
    model: Model, prepared: Prepared, include: Sequence[str], context: Context
) -> Answer:
    labels, squared = ALGORITHMS[model.kind].locate(prepared.matrix, model.arrays, context)
    body = {"labels": prepared.spread(model.arrays["numbers"][labels])}
    body |= center_extras(model, prepared, squared, ["distances", *include], context)
    return Answer(body, center_sheet(model, body, prepared.table))


def center_sheet(model: Model, by_row: dict[str, Any], table: Table) -> Sheet:
    results = {"cluster": by_row["labels"], "distance": by_row["distances"]}
    for extra in ("center_distances", "memberships"):
        for place, number in enumerate(np.sort(model.arrays["numbers"]) if extra in by_row else ()):
            rows = by_row[extra]  # a list has None for each row that was dropped
            column = (
                rows[:, place]
                if isinstance(rows, np.ndarray)
                else [row and row[place] for row in rows]
            )
            results[f"{extra[:-1]}_{number}"] = column
    return Sheet(results, table)
