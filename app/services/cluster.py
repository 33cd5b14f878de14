"""POST /cluster."""

from typing import Any

import numpy as np

from app.engine.agreement import cross_table
from app.engine.context import Context
from app.engine.kernels.jit import Indices
from app.engine.kmeans.clustering import Clustering
from app.engine.kmeans.fit import fit_kmeans
from app.engine.kmeans.nearest import squared_distances
from app.engine.kmeans.starts.canopy import find_canopies
from app.engine.kmeans.starts.common import Task
from app.engine.kmeans.variants import ALGORITHMS
from app.engine.neighbors.index import NeighborIndex
from app.engine.outliers.cut import cut_share, flagged
from app.engine.outliers.detectors import DETECTORS
from app.engine.points import Points
from app.errors import Notice, Unusable, quoted
from app.limits import check_result
from app.registry.entries import Model
from app.schemas.cluster import ClusterOptions
from app.services.call import Answer, Call
from app.services.center_models import (
    center_extras,
    center_model,
    center_picture,
    center_sheet,
    describe_fit,
    doubts,
    silhouette_of,
)
from app.services.cluster_numbers import against_earlier, aligned_numbers, comparison, known_groups
from app.services.cluster_starts import Beginning, begin
from app.services.fitting import about_rows, recipe_of, register, row_ids
from app.services.profiles import profiles
from app.services.source_cluster import cluster_source
from app.tables.apply import Prepared
from app.tables.per_row import sample_weights
from app.tables.prepare import Preparer

_OUTLIER_K = 20  # small, so that a small cluster is not taken for outliers


def cluster(call: Call, options: ClusterOptions) -> Answer:
    earlier = None if options.align_to is None else call.model(options.align_to)[1]
    if earlier is not None and earlier.kind not in ALGORITHMS:
        raise Unusable(
            "invalid_option", f"`align_to` needs a clustering, not a {quoted(earlier.kind)} model."
        )
    if options.source is not None:
        return cluster_source(call, options, earlier)
    table, context = call.table(options, options.dataset), call.context
    weights = sample_weights(table, options.sample_weight)
    preparer = Preparer(
        table, recipe_of(options, table, "sample_weight", "compare_to", "init_labels"), context
    )
    whole = prepared = preparer.prepare(weights=weights)
    notices: list[Notice] = []
    if options.remove_outliers:
        inliers = _inliers(whole, options, notices, context)
        whole = preparer.prepare(whole.rows(inliers), weights) if preparer.learns else whole
        prepared = whole.narrowed(inliers)
    del preparer
    ids = None if options.format == "csv" else row_ids(table, prepared.plan, options)
    prepared.make_room()
    points = Points.of(
        prepared.matrix, context, prepared.select(weights), options.metric == "cosine"
    )
    beginning = begin(call, options, prepared, points, earlier)
    result = fit_kmeans(
        points, beginning.k, beginning.method, np.random.default_rng(options.seed), context
    )
    if earlier is not None:
        counts = against_earlier(earlier, prepared, result.labels, beginning.k, context)
        numbers = aligned_numbers(earlier, counts, notices)
    else:
        numbers = beginning.numbers(result)
    model = center_model(prepared.plan, result, numbers, options.algorithm)
    extras = _about_the_fit(options, prepared, points, beginning, result, context)
    del points
    by_row = _by_row(options, whole, prepared, result, model, context)
    picture = center_picture(whole, model) if options.format == "html" else None
    body = {
        "k": beginning.k,
        **beginning.about,
        **_describe(options, prepared, result, model, ids, context),
        **extras,
    }
    sheet = center_sheet(model, by_row, table) if options.format == "csv" else None
    body = (
        register(call, options, model)
        | body
        | by_row
        | about_rows(prepared, ids, notices + doubts(result))
    )
    return Answer(body, sheet, picture=picture)


def _inliers(
    prepared: Prepared, options: ClusterOptions, notices: list[Notice], context: Context
) -> Indices:
    index, lof = NeighborIndex(prepared.matrix, options.metric, context), DETECTORS["lof"]
    ks = np.minimum(lof.ks(None, len(index))[-1:], _OUTLIER_K)
    scores = lof.fit(index, ks, np.random.default_rng(options.seed), context)[1][index.location_of]
    threshold = (
        lof.cut(scores)
        if options.remove_outliers is True
        else cut_share(scores, options.remove_outliers)
    )
    strange = flagged(scores, threshold)
    if len(strange) == len(scores):
        raise Unusable(
            "no_rows", "All rows are equally strange, so `remove_outliers` would leave none."
        )
    if len(strange):
        notices.append(
            Notice(
                code="outliers_removed",
                message=f"{len(strange):,} rows were set aside, with the label -1.",
            )
        )
    return np.setdiff1d(np.arange(len(scores)), strange, assume_unique=True)


def _by_row(
    options: ClusterOptions,
    whole: Prepared,
    prepared: Prepared,
    result: Clustering,
    model: Model,
    context: Context,
) -> dict[str, Any]:
    """`whole` also has the rows that were set aside: they get -1, and the distance to the nearest."""
    labels, squared = model.arrays["numbers"][result.labels], result.spread.squared
    if whole is not prepared:
        inside = np.isin(whole.rows(np.arange(len(whole.matrix))), prepared.rows(slice(None)))
        own, labels = labels, np.full(len(inside), -1, np.int32)
        labels[inside] = own
        squared = ALGORITHMS[model.kind].locate(whole.matrix, model.arrays, context)[1]
        squared[inside] = result.spread.squared
    include = [*options.include, *["distances"] * (options.format == "csv")]
    return {
        "labels": whole.spread(labels),
        **center_extras(model, whole, squared, include, context),
    }


def _about_the_fit(
    options: ClusterOptions,
    prepared: Prepared,
    points: Points,
    beginning: Beginning,
    result: Clustering,
    context: Context,
) -> dict[str, Any]:
    extras: dict[str, Any] = {}
    rng = np.random.default_rng(options.seed)
    if "silhouette" in options.include:
        extras |= silhouette_of(points, result.labels, beginning.k, options.seed, context)
    if "canopies" in options.include:
        found = find_canopies(Task(points, beginning.k, beginning.method.tuning, rng, context))
        context.reserve(check_result(points.n, len(found.seeds), "canopies"))
        within = squared_distances(points.data, found.seeds, context) <= found.t1**2
        centers = prepared.plan.steps.backward(found.centers)
        canopies = [
            {"center": center, "rows": prepared.rows(np.flatnonzero(rows))}
            for center, rows in zip(centers, within.T, strict=True)
        ]
        extras |= {"t1": found.t1, "t2": found.t2, "canopies": canopies}
    return extras


def _describe(
    options: ClusterOptions,
    prepared: Prepared,
    result: Clustering,
    model: Model,
    ids: Any,
    context: Context,
) -> dict[str, Any]:
    prepared.drop_matrix()
    k, found = model.facts["k"], None
    if prepared.plan.tabular and options.format != "csv":
        found = profiles(prepared, result.labels, result.spread.squared, k, ids, context)
    body = describe_fit(model, result, found)
    if options.compare_to is not None:
        cells = known_groups(prepared.table, options.compare_to)
        counts = cross_table(
            result.labels, prepared.select(cells.levels.codes), (k, len(cells.levels.keys))
        )
        body["comparison"] = comparison(cells, counts[model.shown_order])
    return body
