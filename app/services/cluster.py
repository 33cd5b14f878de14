"""POST /cluster."""

from typing import Any

import numpy as np

from app.engine.choose_k.silhouette import PairSample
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
from app.services.call import Answer, Call, Sheet
from app.services.center_models import center_extras, center_model, center_picture, shown_centers
from app.services.cluster_numbers import aligned_numbers, compare
from app.services.cluster_starts import Beginning, begin
from app.services.fitting import about_rows, recipe_of, register, row_ids, sample_weights
from app.services.profiles import profiles
from app.tables.apply import Prepared
from app.tables.prepare import Preparer

_OUTLIER_K = 20  # small, so that a small cluster is not taken for outliers
_SILHOUETTE_ROWS = 4000


def cluster(call: Call, options: ClusterOptions) -> Answer:
    earlier = None if options.align_to is None else call.model(options.align_to)[1]
    if earlier is not None and earlier.kind not in ALGORITHMS:
        raise Unusable(
            "invalid_option", f"`align_to` needs a clustering, not a {quoted(earlier.kind)} model."
        )
    table, context = call.table(options, options.dataset), call.context
    weights = sample_weights(table, options.sample_weight)
    preparer = Preparer(
        table, recipe_of(options, "sample_weight", "compare_to", "init_labels"), context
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
        numbers = aligned_numbers(call, earlier, prepared, result, notices)
    else:
        numbers = np.arange(beginning.k, dtype=np.int32) if beginning.numbered else result.by_size()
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
    sheet = (
        Sheet({"cluster": by_row["labels"], "distance": by_row["distances"]}, table)
        if options.format == "csv"
        else None
    )
    body = (
        register(call, options, model)
        | body
        | by_row
        | about_rows(prepared, ids, notices + _doubts(result))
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


def _doubts(result: Clustering) -> list[Notice]:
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
        pairs = PairSample(
            points.data, points.weights, result.labels, _SILHOUETTE_ROWS, rng, context
        )
        extras |= {
            "silhouette": pairs.judge(result.labels, beginning.k)[0],
            "silhouette_rows": len(pairs.rows),
        }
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
    numbers, spread = model.arrays["numbers"], result.spread
    order = numbers.argsort()
    columns = (numbers, spread.sizes, np.sqrt(spread.squared_radius), spread.mean_distance)
    clusters = [
        {"cluster": number, "size": size, "radius": radius, "mean_distance": mean}
        for number, size, radius, mean in zip(
            *(column[order].tolist() for column in columns), strict=True
        )
    ]
    prepared.drop_matrix()
    places = order.argsort().astype(np.int32)
    if prepared.plan.tabular and options.format != "csv":
        found = profiles(prepared, places[result.labels], spread.squared, len(order), ids, context)
        for described, profile in zip(clusters, found, strict=True):
            described["profile"] = profile
    body = {
        "inertia": result.inertia,
        **({} if options.algorithm == "kmeans" else {"objective": result.objective}),
        "n_iter": result.n_iter,
        "converged": result.converged,
        **shown_centers(model),
        "clusters": clusters,
        "preparation": prepared.plan.describe(),
    }
    if options.compare_to is not None:
        body["comparison"] = compare(
            prepared, options.compare_to, places[result.labels], len(order)
        )
    return body
