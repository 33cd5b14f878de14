"""A /cluster fit on rows that were sent or stored."""

from dataclasses import replace

import numpy as np

from app.engine.agreement import cross_table
from app.engine.arrays import Indices, Labels, Vector
from app.engine.choose_k.open_fit import WITHOUT_START, Outcome, Question, fit_given_k, fit_open_k
from app.engine.context import Context
from app.engine.density.fit import find_noise
from app.engine.kmeans.fit import fit_kmeans
from app.engine.kmeans.nearest import squared_distances
from app.engine.kmeans.starts.canopy import find_canopies
from app.engine.kmeans.starts.common import FitSetup
from app.engine.neighbors.index import NeighborIndex
from app.engine.outliers.cut import cut_share, flagged
from app.engine.outliers.detectors import Lof
from app.engine.points import Points
from app.errors import Unusable, WarningNote
from app.limits import check_result
from app.models.clusters import AnyClusterModel
from app.schemas.cluster import ClusterOptions
from app.schemas.cluster_response import CanopyCover
from app.services.answer import ResultTable, columns_of
from app.services.call import Call
from app.services.cluster.cluster_statistics import ClusteredRows
from app.services.cluster.comparing import KnownGroups, group_column, overlap_with
from app.services.cluster.described import described_features, shown_columns
from app.services.cluster.fit import ClusterFit, project_clusters, silhouette_of, silhouettes_of
from app.services.cluster.profiles import profiles
from app.services.cluster.start import StartPlan, given_k, plan_start
from app.services.cluster.typical import TypicalRows
from app.services.fitting import points_of, recipe_of
from app.tables.per_row import sample_weights
from app.tables.preparation.apply import Prepared, PreparedTable
from app.tables.preparation.preparer import Preparer
from app.tables.row_ids import row_ids
from app.tables.table import Table

_OUTLIER_K = 20  # small, so that a small cluster is not taken for outliers


def fit_in_memory(
    call: Call, options: ClusterOptions, earlier: AnyClusterModel | None
) -> ClusterFit:
    # The matrix is gone by the time that the columns are read again for the profiles.
    fit, fitted = _fit_matrix(call, options, earlier)
    labels, k = fit.clustering.labels, fit.model.k
    if not options.wants_table:
        shown = shown_columns(fitted, described_features(fitted.table, options))
        fit.typical = TypicalRows.of(
            fitted, labels, fit.clustering.spread.squared, k, fit.ids, shown
        )
        if shown is not None:
            weights = sample_weights(fitted.table, options.sample_weight)
            rows = ClusteredRows(fitted, labels, fit.model.shape.centers, weights, shown)
            fit.profiles = profiles(rows, fit.typical, call.context)
    if options.compare_to is not None:
        cells = group_column(fitted.table, options.compare_to)
        codes, n_groups = fitted.select(cells.labels.codes), len(cells.labels.keys)
        fit.known = KnownGroups(cells, cross_table(labels, codes, (k, n_groups)))
    return fit


def _fit_matrix(
    call: Call, options: ClusterOptions, earlier: AnyClusterModel | None
) -> tuple[ClusterFit, PreparedTable]:
    table, context = call.table(options, options.dataset), call.context
    weights = sample_weights(table, options.sample_weight)
    whole, fitted = _prepare(table, weights, options, earlier, context)
    ids = None if options.wants_table else row_ids(table, fitted.plan, options.id_column)
    fit = _search(call, options, fitted, weights, earlier, len(whole.matrix) - len(fitted.matrix))
    if options.keep:
        fit.model = fit.model.remembering(whole.matrix, context)
    labels, squared = _labels_of_all(whole, fitted, fit, context)
    include = [*options.include, "distances"] if options.wants_table else options.include
    fit.ids, fit.by_row = ids, fit.model.describe_rows(whole, labels, squared, include, context)
    if options.wants_table:
        columns = columns_of(fit.by_row, options)
        if fit.silhouette is not None and fit.silhouette.silhouettes is not None:
            columns["silhouette"] = fit.silhouette.silhouettes
        fit.table = ResultTable.beside(columns, table, fitted.plan, options)
    elif options.wants_report:
        fit.projection = project_clusters(whole, labels, fit.model)
    return fit, fitted.without_matrix()


def _prepare(
    table: Table,
    weights: Vector | None,
    options: ClusterOptions,
    earlier: AnyClusterModel | None,
    context: Context,
) -> tuple[Prepared, Prepared]:
    """Prepare all rows, and those of them that are not set aside as outliers."""
    claims = "sample_weight", "compare_to", "init_labels"
    recipe = recipe_of(options, table, *claims, earlier=None if earlier is None else earlier.plan)
    recipe = replace(recipe, seeks_outliers=bool(options.remove_outliers))
    preparer = Preparer(table, recipe, context)
    whole = preparer.prepare(weights=weights)
    if not options.remove_outliers:
        return whole, whole
    if options.algorithm == "density":
        share = None if options.remove_outliers is True else options.remove_outliers
        points = Points.of(whole.matrix, context, whole.select(weights))
        with context.scope():
            strange = np.flatnonzero(find_noise(points, given_k(options, earlier), share, context))
    else:
        strange = _strange_rows(whole, options, context)
    if len(strange) == len(whole.matrix):
        raise Unusable(
            "no_rows", "All rows are equally strange, so `remove_outliers` would leave none."
        )
    inliers = np.setdiff1d(np.arange(len(whole.matrix)), strange, assume_unique=True)
    if preparer.learns:
        whole = preparer.prepare(whole.rows(inliers), weights)
    return whole, whole.narrowed(inliers)


def _strange_rows(prepared: Prepared, options: ClusterOptions, context: Context) -> Indices:
    index = NeighborIndex(prepared.matrix, options.metric, context)
    ks = np.minimum(Lof.choose_ks(None, len(index))[-1:], _OUTLIER_K)
    scores = Lof.fit(index, ks, np.random.default_rng(options.seed), context)[1][index.location_of]
    share = options.remove_outliers
    return flagged(scores, Lof.cut(scores) if share is True else cut_share(scores, share))


def _search(
    call: Call,
    options: ClusterOptions,
    prepared: Prepared,
    weights: Vector | None,
    earlier: AnyClusterModel | None,
    n_set_aside: int,
) -> ClusterFit:
    context = call.context
    points = points_of(prepared, weights, context)
    outcome, start = _run_algorithm(call, options, prepared, points, earlier)
    labels, k, warnings = (
        outcome.clustering.labels,
        len(outcome.clustering.centers),
        prepared.warnings,
    )
    if n_set_aside:
        message = f"{n_set_aside:,} rows were set aside, with the label -1."
        warnings.append(WarningNote(code="outliers_removed", message=message))
    overlap = None if earlier is None else overlap_with(earlier, prepared, labels, k, context)
    keeps_order = start is not None and start.keeps_order
    fit = ClusterFit.numbered(
        prepared.plan, outcome, keeps_order, earlier, overlap, prepared.table.n_rows, warnings
    )
    if "silhouettes" in options.include:
        fit.silhouette = silhouettes_of(prepared, points, labels, k, options.seed, context)
    elif "silhouette" in options.include:
        fit.silhouette = silhouette_of(points, labels, k, options.seed, context)
    if start is not None and "canopies" in options.include:
        fit.canopies = _canopies(prepared, points, start, options.seed, context)
    return fit


def _run_algorithm(
    call: Call,
    options: ClusterOptions,
    prepared: Prepared,
    points: Points,
    earlier: AnyClusterModel | None,
) -> tuple[Outcome, StartPlan | None]:
    context, algorithm = call.context, options.algorithm_for("centers" in call.inputs)
    if algorithm in WITHOUT_START:
        if "centers" in call.inputs:
            raise Unusable(
                "invalid_option", f"`centers` has no effect with `algorithm={algorithm}`."
            )
        question, k = Question(points, prepared.plan.categories), given_k(options, earlier)
        if k is None:
            return fit_open_k(question, algorithm, options.seed, context), None
        return fit_given_k(question, k, algorithm, options.seed, context), None
    start = plan_start(call, options, prepared, points, earlier)
    clustering = fit_kmeans(
        points, start.k, start.settings, np.random.default_rng(options.seed), context
    )
    return Outcome(
        algorithm, clustering, start.verdict(lambda sample: clustering.labels[sample.rows])
    ), start


def _labels_of_all(
    whole: Prepared, fitted: Prepared, fit: ClusterFit, context: Context
) -> tuple[Labels, Vector]:
    """Add the rows that were set aside, with -1 and their squared distance to the nearest cluster."""
    own_labels, own_squared = (
        fit.model.numbers[fit.clustering.labels],
        fit.clustering.spread.squared,
    )
    if whole is fitted:
        return own_labels, own_squared
    inside = np.isin(whole.rows(np.arange(len(whole.matrix))), fitted.rows(slice(None)))
    labels = np.full(len(inside), -1, np.int32)
    squared = fit.model.shape.locate(whole.matrix, context)[1]
    labels[inside], squared[inside] = own_labels, own_squared
    return labels, squared


def _canopies(
    prepared: Prepared, points: Points, start: StartPlan, seed: int, context: Context
) -> CanopyCover:
    rng = np.random.default_rng(seed)
    found = find_canopies(FitSetup(points, start.k, start.settings.start_settings, rng, context))
    context.reserve(check_result(points.n, len(found.seeds), "canopies"))
    within = squared_distances(points.data, found.seeds, context) <= found.t1**2
    centers = prepared.plan.in_own_units(found.centers)
    return CanopyCover(
        t1=found.t1,
        t2=found.t2,
        canopies=[
            {"center": center, "rows": prepared.rows(np.flatnonzero(rows))}
            for center, rows in zip(centers, within.T, strict=True)
        ],
    )
