"""POST /cluster."""

from typing import Any

import numpy as np

from app.engine.agreement import adjusted_rand_index, cross_table, inherit_numbers
from app.engine.kernels.jit import Labels, Matrix
from app.engine.kernels.rows import to_unit_length
from app.engine.kmeans.fit import Clustering, Method, fit_kmeans
from app.engine.kmeans.lloyd import Stopping
from app.engine.kmeans.nearest import nearest_centers
from app.engine.kmeans.starts.common import Tuning
from app.engine.points import Points
from app.errors import Notice, Unusable, listed, quoted
from app.limits import MAX_K
from app.registry.entries import Model
from app.schemas.cluster import ClusterOptions
from app.services.call import Answer, Call
from app.services.center_models import center_extras, center_model, center_sheet, shown_centers
from app.services.fitting import about_rows, per_row, recipe_of, register, row_ids, sample_weights
from app.services.profiles import profiles
from app.tables.apply import LARGEST, Prepared, apply_plan
from app.tables.cells import Cells
from app.tables.encode import encode_for
from app.tables.formats import read_table
from app.tables.plan import Plan
from app.tables.prepare import Preparer
from app.tables.roles import MOST_LEVELS
from app.tables.table import Reading


def cluster(call: Call, options: ClusterOptions) -> Answer:
    earlier = None if options.align_to is None else call.registry.model(options.align_to)[1]
    table, context = call.table(options, options.dataset), call.context
    weights = sample_weights(table, options.sample_weight)
    recipe = recipe_of(options, "sample_weight", "compare_to")
    prepared = Preparer(table, recipe, context).prepare(weights=weights)
    ids = None if options.format == "csv" else row_ids(table, prepared.plan, options)
    start = _given_centers(call, options, prepared.plan) if "centers" in call.inputs else None
    k = _k(options, start, earlier)
    prepared.make_room()
    points = Points.of(
        prepared.matrix, context, prepared.select(weights), options.metric == "cosine"
    )
    stopping = Stopping(options.max_iter, options.tol, options.max_inertia)
    method = Method(
        options.init if start is None else start, Tuning(options.effort), options.n_init, stopping
    )
    result = fit_kmeans(points, k, method, np.random.default_rng(options.seed), context)
    del points
    notices: list[Notice] = []
    if earlier is not None:
        numbers = _aligned_numbers(call, earlier, prepared, result, notices)
    else:
        numbers = result.by_size() if start is None else np.arange(k, dtype=np.int32)
    if not result.converged:
        message = (
            f"The centres were still moving after {result.n_iter} iterations. Raise `max_iter`."
        )
        notices.append(Notice(code="not_converged", message=message))
    model = center_model(prepared.plan, result, numbers)
    body = _describe(call, options, prepared, result, model, ids)
    body = register(call, options, model) | body | about_rows(prepared, ids, notices)
    return Answer(
        body,
        center_sheet(prepared, body, result.spread.squared) if options.format == "csv" else None,
    )


def _k(options: ClusterOptions, start: Matrix | None, earlier: Model | None) -> int:
    if start is not None:
        if options.k not in (None, len(start)) or len(start) > MAX_K:
            raise Unusable(
                "invalid_option",
                f"`centers` has {len(start)} rows, but k is {options.k or f'at most {MAX_K}'}.",
            )
        return len(start)
    if options.k is not None:
        return options.k
    if earlier is None:
        raise Unusable("missing_option", "`k` is required.")
    return int(earlier.facts["k"])


def _given_centers(call: Call, options: ClusterOptions, plan: Plan) -> Matrix:
    """Centres in the form that responses give, in the prepared space."""
    if idle := options.given("init", "effort", "n_init"):
        raise Unusable(
            "invalid_option", f"`{idle[0]}` has no effect when `centers` gives the start."
        )
    table = read_table(call.inputs["centers"], Reading(max_bytes=call.max_bytes), call.context)
    if table.named and plan.named and plan.features[0].kind != "grid":
        positions = [table.position(name, "centers") for name in plan.column_names]
    elif table.width == plan.width:
        positions = list(range(plan.width))
    else:
        raise Unusable(
            "invalid_option",
            f"Each of `centers` has {table.width} values, but needs {plan.width}: {listed(plan.column_names)}.",
        )
    if table.grid is not None:
        centers = table.grid[:, positions].astype(np.float64, order="C")
    else:
        centers = np.column_stack([Cells(table, position).numbers for position in positions])
    with np.errstate(over="ignore"):
        plan.steps.forward(centers)
    for row in np.flatnonzero(~(np.abs(centers) <= LARGEST).all(axis=1))[:1]:
        raise Unusable(
            "invalid_option", f"Row {row} of `centers` has a value that is missing or too large."
        )
    if plan.metric == "cosine" and (row := to_unit_length(centers)) >= 0:
        raise Unusable(
            "zero_row",
            f"Row {row} of `centers` is all zero, so it has no direction for `metric=cosine`.",
        )
    return centers


def _aligned_numbers(
    call: Call, earlier: Model, prepared: Prepared, result: Clustering, notices: list[Notice]
) -> Labels:
    """Numbers under which most rows stay where the earlier model would put them."""
    if "centers" not in earlier.arrays:
        raise Unusable(
            "invalid_option", f"`align_to` needs a clustering, not a {quoted(earlier.kind)} model."
        )
    table, old_numbers = prepared.table, earlier.arrays["numbers"]
    again = apply_plan(earlier.plan, encode_for(earlier.plan, table), call.context)
    old = np.full(table.n_rows, -1, np.int32)
    old[again.rows(slice(None))] = nearest_centers(
        again.matrix, earlier.arrays["centers"], call.context
    )[0]
    counts = cross_table(
        result.labels, prepared.select(old), (len(result.centers), len(old_numbers))
    )
    numbers = inherit_numbers(counts, old_numbers)
    kept = counts[numbers[:, None] == old_numbers].sum() / max(counts.sum(), 1)
    if gone := sorted(set(old_numbers.tolist()) - set(numbers.tolist())):
        message = (
            f"No cluster took over {listed(gone)}; `centers` and `clusters` skip those numbers."
        )
        notices.append(Notice(code="numbers_retired", message=message))
    if kept < 0.7:
        message = f"Only {kept:.0%} of the rows keep the number that the earlier model gives them."
        notices.append(Notice(code="clusters_changed", message=message))
    return numbers


def _describe(
    call: Call,
    options: ClusterOptions,
    prepared: Prepared,
    result: Clustering,
    model: Model,
    ids: Any,
) -> dict[str, Any]:
    numbers, spread = model.arrays["numbers"], result.spread
    order = numbers.argsort()
    columns = (
        numbers,
        spread.sizes,
        np.sqrt(spread.squared_radius),
        spread.summed_distance / spread.weight,
    )
    clusters = [
        {"cluster": number, "size": size, "radius": radius, "mean_distance": mean}
        for number, size, radius, mean in zip(
            *(column[order].tolist() for column in columns), strict=True
        )
    ]
    extras = center_extras(model, prepared, spread.squared, options.include, call.context)
    prepared.drop_matrix()
    places = order.argsort().astype(np.int32)
    if prepared.plan.tabular and options.format != "csv":
        found = profiles(
            prepared, places[result.labels], spread.squared, len(order), ids, call.context
        )
        for described, profile in zip(clusters, found, strict=True):
            described["profile"] = profile
    body = {
        "k": len(order),
        "inertia": result.inertia,
        "n_iter": result.n_iter,
        "converged": result.converged,
        **shown_centers(model),
        "clusters": clusters,
        "preparation": prepared.plan.describe(),
    }
    if options.compare_to is not None:
        body["comparison"] = _compare(
            prepared, options.compare_to, places[result.labels], len(order)
        )
    body["labels"] = prepared.spread(numbers[result.labels])
    return body | extras


def _compare(prepared: Prepared, column: str, places: Labels, k: int) -> dict[str, Any]:
    cells = per_row(prepared.table, column, "compare_to")
    if cells.n_distinct > MOST_LEVELS:
        raise Unusable(
            "too_many_categories",
            f"`compare_to` has {cells.n_distinct:,} different values; it may have {MOST_LEVELS:,}.",
        )
    counts = cross_table(places, prepared.select(cells.levels.codes), (k, len(cells.levels.keys)))
    return {
        "column": cells.name,
        "groups": cells.levels.values,
        "counts": counts.tolist(),
        "adjusted_rand_index": adjusted_rand_index(counts),
    }
