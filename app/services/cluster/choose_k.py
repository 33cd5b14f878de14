"""POST /choose-k."""

from dataclasses import dataclass, replace
from functools import partial
from typing import cast

import numpy as np

from app.engine.choose_k.open_fit import Outcome, Question, fit_open_k
from app.engine.choose_k.survey import Survey, judge_pick, survey
from app.engine.choose_k.verdict import Verdict
from app.engine.context import Context
from app.engine.kmeans.clustering import Clustering, FitSettings
from app.engine.kmeans.fit import fit_kmeans
from app.engine.points import Points
from app.errors import WarningNote
from app.models.kinds import CLUSTER_KINDS
from app.schemas.choose_k import ChooseKOptions, ChooseKResponse, CurvePoint
from app.schemas.cluster_response import Grounds
from app.services.answer import Answer, ResultTable
from app.services.call import Call
from app.services.cluster.fit import project_clusters
from app.services.cluster.on_source import fit_shards
from app.services.cluster.review import issues_of
from app.services.fitting import prepare_points, register
from app.services.source.sharded import sharded
from app.services.source.support import FITTING, check_options
from app.tables.preparation.apply import Prepared
from app.tables.preparation.plan import Plan

_SUPPORTED_ON_SOURCE = (*FITTING, "k_min", "k_max", "method", "max_inertia")
_SUMMARY_K = 64  # how many clusters a source's summary is made for, before k is known


@dataclass
class _Surveyed:
    survey: Survey
    verdict: Verdict
    shown: Prepared  # all rows, or a sample
    n_rows: int
    warnings: list[WarningNote]
    algorithm: str = "kmeans"
    clustering: Clustering | None = None  # with the chosen k, for a model or a report


def choose_k(call: Call, options: ChooseKOptions) -> Answer[ChooseKResponse]:
    found = _in_memory(call, options) if options.source is None else _on_source(call, options)
    curve = found.survey.curve
    columns = {"k": curve.ks, **curve.figures}
    rows = zip(*(column.tolist() for column in columns.values()), strict=True)
    response = ChooseKResponse(
        k=found.verdict.k,
        algorithm=found.algorithm,
        grounds=Grounds.of(found.verdict),
        votes=found.survey.votes,
        curve=[cast(CurvePoint, dict(zip(columns, row, strict=True))) for row in rows],
        estimated=curve.estimated,
        preparation=found.shown.plan.describe(),
        n_rows=found.n_rows,
        warnings=found.warnings,
    )
    answer = Answer(response, ResultTable(columns), verdict=found.verdict)
    if (clustering := found.clustering) is None:
        return answer
    shown, context = found.shown, call.context
    model = CLUSTER_KINDS[found.algorithm].of(shown.plan, clustering, clustering.by_size())
    if options.keep:
        register(call, options, model.remembering(shown.matrix, context), response)
    if not options.wants_report:
        return answer
    is_whole = options.source is None
    places = clustering.labels if is_whole else model.shape.locate(shown.matrix, context)[0]
    projection = project_clusters(shown, model.numbers[places], model)
    return replace(answer, projection=projection if is_whole else projection.out_of(found.n_rows))


def _in_memory(call: Call, options: ChooseKOptions) -> _Surveyed:
    prepared, points = prepare_points(call, options)
    algorithm = options.algorithm or ("auto" if options.method == "auto" else "kmeans")
    own, surveyed, verdict = _survey(
        points, points, prepared.plan, algorithm, options, call.context
    )
    found = _Surveyed(
        surveyed,
        verdict,
        prepared,
        prepared.table.n_rows,
        prepared.warnings,
        own.algorithm,
    )
    if options.needs_fit and verdict.k == len(own.clustering.centers):
        found.clustering = own.clustering
    elif options.needs_fit:
        with call.context.stage("fitting", 0.9, 1):
            rng = np.random.default_rng(options.seed)
            found.clustering = fit_kmeans(points, verdict.k, FitSettings(), rng, call.context)
    return found


def _on_source(call: Call, options: ChooseKOptions) -> _Surveyed:
    check_options(options, _SUPPORTED_ON_SOURCE)
    with sharded(call, options) as data:
        plan = data.points_plan.plan
        with call.context.stage("summarising", 0, 0.4):
            summary = data.summary(_SUMMARY_K)
        with call.context.stage("sweep", 0.2, 0.4):
            _, surveyed, verdict = _survey(
                summary, data.sample_points, plan, "kmeans", options, call.context
            )
        found = _Surveyed(surveyed, verdict, data.sample, data.source.n_rows, data.draft.advice)
        if options.needs_fit:
            with call.context.stage("fitting", 0.4, 1):
                found.clustering, review = fit_shards(
                    data, verdict.k, FitSettings(), summary=summary
                )
            issues = review.issues
        else:
            issues = data.shards.map_reduce(partial(issues_of, data.points_plan), "describing")
    found.warnings = issues.warnings() + found.warnings
    return found


def _survey(
    points: Points,
    plain: Points,
    plan: Plan,
    algorithm: str,
    options: ChooseKOptions,
    context: Context,
) -> tuple[Outcome, Survey, Verdict]:
    """Where `points` is a weighted summary, `plain` is an even sample, on which shapes are judged."""
    ks = options.k_min, options.k_max if isinstance(options.k_max, int) else None
    with context.stage("counting groups", 0, 0.3):
        own = fit_open_k(Question(plain, plan.categories, *ks), algorithm, options.seed, context)
    assert own.verdict is not None
    method = options.method
    surveyed = survey(
        points, own.verdict.k, method, *ks, options.max_inertia, options.seed, context
    )
    verdict = own.verdict if method == "auto" else judge_pick(method, surveyed, own.verdict, ks[0])
    return own, surveyed, verdict
