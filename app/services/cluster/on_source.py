"""A /cluster fit on a `source`."""

import numpy as np

from app.engine.choose_k.open_fit import Outcome
from app.engine.kernels.kmeans.center_layout import MEMBERS
from app.engine.kmeans.clustering import Centers, Clustering, FitSettings
from app.engine.points import Points, members_of
from app.models.clusters import AnyClusterModel
from app.models.kmeans import KMeansModel
from app.schemas.cluster import ClusterOptions, StartOptions
from app.schemas.cluster_response import Profile, SourceFit
from app.services.call import Call
from app.services.cluster.cluster_statistics import ClusteredRows, cluster_medians
from app.services.cluster.comparing import KnownGroups, group_column
from app.services.cluster.described import described_features, shown_columns
from app.services.cluster.fit import ClusterFit, project_clusters, silhouette_of
from app.services.cluster.profiles import write_profiles
from app.services.cluster.review import Findings, Review
from app.services.cluster.rules import find_rules
from app.services.cluster.start import plan_start
from app.services.source.predict import PredictShard
from app.services.source.sharded import Sharded, sharded
from app.services.source.support import FITTING, check_extras, check_options
from app.sources.output import Output
from app.sources.sampling import sample_size
from app.tables.per_row import sample_weights
from app.tables.preparation.plan import Feature

_SUPPORTED = (
    *FITTING,
    *StartOptions.model_fields,
    *("k", "init", "n_init", "align_to", "compare_to", "describe", "include", "output"),
)
_FEWEST_FOR_MEDIANS = 500  # rows of a cluster, which put a median within about 0.06 deviations


def fit_on_source(
    call: Call, options: ClusterOptions, earlier: AnyClusterModel | None
) -> ClusterFit:
    assert options.source is not None
    check_options(options, _SUPPORTED)
    check_extras(KMeansModel, options.include, options.output, in_response=["silhouette"])
    with (
        call.output(options.output, options.source) as output,
        sharded(call, options, None if earlier is None else earlier.plan) as data,
    ):
        return _fit(call, options, earlier, data, output)


def _fit(
    call: Call,
    options: ClusterOptions,
    earlier: AnyClusterModel | None,
    data: Sharded,
    output: Output | None,
) -> ClusterFit:
    context, plan = call.context, data.points_plan.plan
    with context.stage("choosing k", 0, 0.05):
        start = plan_start(call, options, data.sample, data.sample_points, earlier)
    cells = groups = None
    if options.compare_to is not None:
        cells = group_column(data.draft.sample, options.compare_to)
        groups = cells.name, cells.labels.keys
    described = described_features(data.draft.sample, options)
    clustering, found = fit_shards(
        data,
        start.k,
        start.settings,
        with_profiles=plan.tabular or bool(described),
        earlier=earlier,
        groups=groups,
        described=described,
    )
    warnings = found.issues.warnings() + data.draft.advice
    verdict = start.verdict(lambda sample: clustering.shape.locate(sample.points.data, context)[0])
    outcome = Outcome("kmeans", clustering, verdict)
    fit = ClusterFit.numbered(
        plan, outcome, start.keeps_order, earlier, found.overlap, data.source.n_rows, warnings
    )
    fit.typical, fit.model = found.typical, fit.model.remembering(data.sample.matrix, context)
    fit.on_source = SourceFit(output=options.output, estimated=[])
    if found.statistics is not None:
        fit.profiles = _profiles(fit, found, data, described, fit.on_source.estimated)
    if cells is not None and found.groups is not None:
        fit.known = KnownGroups(cells, found.groups)
    if output is not None:
        with context.stage("writing", 0.85, 1):
            predict = PredictShard(fit.model, options.include, plan.id_column, output)
            data.shards.map_reduce(predict, "writing")
    if options.wants_report or "silhouette" in options.include:
        _judge_on_sample(fit, data, options)
    return fit


def _profiles(
    fit: ClusterFit,
    found: Findings,
    data: Sharded,
    described: tuple[Feature, ...],
    estimated: list[str],
) -> list[Profile]:
    """Write the profiles, and note in `estimated` what comes from a sample."""
    shape, sample, context = fit.model.shape, data.sample, data.context
    shown, weight_column = shown_columns(sample, described), data.points_plan.weight_column
    assert shown is not None
    assert found.statistics is not None
    assert found.typical is not None
    labels, values, weights = (np.concatenate(part, -1) for part in zip(*found.drawn, strict=True))
    given = None if weight_column is None else weights
    medians = cluster_medians(list(values), members_of(labels, fit.model.k), given, context)
    if 0 < len(labels) < fit.model.n_rows:
        estimated.append("median")
    sampled = shape.locate(sample.matrix, context)[0]
    rows = ClusteredRows(
        sample, sampled, shape.centers, sample_weights(sample.table, weight_column), shown
    )
    rules = find_rules(rows, context)
    if fit.model.k > 1 and len(sampled) < fit.model.n_rows:
        estimated.append("rule")
    return write_profiles(shown.features, found.statistics, medians, found.typical, rules)


def fit_shards(
    data: Sharded,
    k: int,
    settings: FitSettings,
    *,
    summary: Points | None = None,
    with_profiles: bool = False,
    earlier: AnyClusterModel | None = None,
    groups: tuple[str, list[str]] | None = None,
    described: tuple[Feature, ...] = (),
) -> tuple[Clustering, Findings]:
    """Cluster all rows and review the result. The labels stay with the shards."""
    with data.context.stage("clustering", 0.05, 0.7):
        partition, n_iter, converged = data.fit(k, settings, summary)
    most = max(sample_size(len(data.points_plan.plan.features)) // k, _FEWEST_FOR_MEDIANS)
    chances = most / partition.totals[:, MEMBERS] if with_profiles else None
    with data.context.stage("describing", 0.7, 0.85):
        review = Review(data.points_plan, partition.centers, chances, earlier, groups, described)
        found = data.shards.map_reduce(review, "describing")
    assert found.spread is not None
    shape, no_labels = Centers(partition.centers), np.empty(0, np.int32)
    inertia = found.spread.error.sum()
    return Clustering(shape, no_labels, found.spread, n_iter, converged, inertia), found


def _judge_on_sample(fit: ClusterFit, data: Sharded, options: ClusterOptions) -> None:
    model, context = fit.model, data.context
    labels = model.shape.locate(data.sample.matrix, context)[0]
    if "silhouette" in options.include:
        fit.silhouette = silhouette_of(data.sample_points, labels, model.k, options.seed, context)
    if options.wants_report:
        projection = project_clusters(data.sample, model.numbers[labels], model)
        fit.projection = projection.out_of(data.source.n_rows)
