"""POST /models/{id}/update. Models never change, so an update is a new one."""

from dataclasses import replace
from typing import Any

import numpy as np
import polars as pl

from app.engine.kernels.board import WEIGHT
from app.engine.kernels.totals import means
from app.engine.kmeans.partition import Partition
from app.engine.neighbors.index import NeighborIndex
from app.engine.points import Points
from app.errors import Unusable, quoted
from app.registry.entries import Model
from app.schemas.models import UpdateOptions
from app.services.call import Answer, Call
from app.services.fitting import row_ids
from app.services.indexes import index_arrays
from app.services.models import description
from app.services.targets import class_order, read_target
from app.tables.apply import Prepared, apply_plan
from app.tables.cells import label_key
from app.tables.per_row import sample_weights


def update_model(call: Call, options: UpdateOptions) -> Answer:
    _, model = call.model(call.key)
    if model.kind not in ("kmeans", "knn"):
        raise Unusable(
            "invalid_option",
            f"A {quoted(model.kind)} model cannot be updated; k-means and KNN models can. Fit it again.",
        )
    if idle := options.given(
        *(("target", "id_column") if model.kind == "kmeans" else ("sample_weight",))
    ):
        raise Unusable(
            "invalid_option", f"`{idle[0]}` has no effect on a {quoted(model.kind)} model."
        )
    table = call.table(options, options.dataset)
    prepared = apply_plan(model.plan, table, call.context)
    if not len(prepared.matrix):
        raise Unusable("missing_value", "Every row has a gap, and this model drops such rows.")
    updated = (_with_moved_centers if model.kind == "kmeans" else _with_more_rows)(
        call, options, model, prepared
    )
    entry = call.registry.add_model(updated, options.name)
    return Answer(description(entry, updated) | {"warnings": prepared.notices}, status=201)


def _with_moved_centers(
    call: Call, options: UpdateOptions, model: Model, prepared: Prepared
) -> Model:
    """Each centre moves to the mean of what it held and the new rows that are nearest to it."""
    weights = prepared.select(sample_weights(prepared.table, options.sample_weight))
    points = Points.of(prepared.matrix, call.context, weights, model.plan.metric == "cosine")
    totals = Partition(points, model.arrays["centers"], call.context).totals
    totals[:, WEIGHT] += model.arrays["weights"]
    arrays = {
        "centers": means(model.arrays["centers"], totals, points.spherical, False),
        "weights": totals[:, WEIGHT].copy(),
    }
    facts = model.facts | {"n_rows": model.facts["n_rows"] + points.n, "inertia": None}
    return replace(model, facts=facts, arrays=model.arrays | arrays, derived={})


def _with_more_rows(call: Call, options: UpdateOptions, model: Model, prepared: Prepared) -> Model:
    facts, arrays, table = model.facts, model.arrays, prepared.table
    target = read_target(
        table,
        facts["target"] if options.target is None else options.target,
        facts["task"],
        facts["balanced"],
    )
    places = np.flatnonzero(~np.isnan(prepared.select(target.values)))
    rows = prepared.rows(places)
    old, new, classes = arrays["targets"], target.values[rows], facts["classes"]
    if target.classes is not None:
        known: dict[str, Any] = {label_key(label): label for label in [*target.classes, *classes]}
        merged = [list(known.values())[place] for place in class_order(list(known.values()))]
        place_of = {label_key(label): float(place) for place, label in enumerate(merged)}
        old, new = (
            np.array([place_of[label_key(label)] for label in labels])[values.astype(np.int64)]
            for labels, values in ((classes, old), (target.classes, new))
        )
        classes = merged
    data = np.concatenate([arrays["locations"][arrays["location_of"]], prepared.matrix[places]])
    index = NeighborIndex(data, model.plan.metric, call.context)
    numbers = np.concatenate([arrays["rows"], arrays["rows"][-1] + 1 + rows])
    ids = model.ids
    if ids is not None:
        given = row_ids(table, model.plan, options)
        more = pl.Series([None] * table.n_rows if given is None else given, strict=False).gather(
            rows
        )
        ids = pl.concat(
            [pl.DataFrame({"id": part}) for part in (ids, more)], how="vertical_relaxed"
        ).to_series()
    arrays = index_arrays(index) | {"targets": np.concatenate([old, new]), "rows": numbers}
    return Model(
        "knn",
        model.plan,
        facts | {"n_rows": len(data), "classes": classes},
        arrays,
        ids,
        {"index": index},
    )
