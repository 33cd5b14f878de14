"""POST /choose-k."""

from dataclasses import asdict
from typing import Any

import numpy as np

from app.engine.choose_k.choose import Survey, survey
from app.engine.context import Context
from app.engine.kmeans.clustering import Method
from app.engine.kmeans.fit import fit_kmeans
from app.engine.points import Points
from app.schemas.choose_k import ChooseKOptions
from app.services.call import Answer, Call, Sheet
from app.services.center_models import center_model, points_of
from app.services.fitting import UNREGISTERED, about_rows, register
from app.services.source_cluster import fit_source
from app.services.source_fitting import sharded
from app.tables.plan import Plan

_SUMMARY_K = 64  # how many clusters a source's summary is made for, before k is known


def choose_k(call: Call, options: ChooseKOptions) -> Answer:
    if options.source is not None:
        return _on_source(call, options)
    prepared, points = points_of(call, options)
    found, registered = _survey(points, points, options, call.context), UNREGISTERED
    if options.keep:
        with call.context.stage("fitting", 0.9, 1):
            rng = np.random.default_rng(options.seed)
            result = fit_kmeans(points, found.choice.k, Method(), rng, call.context)
        registered = register(call, options, center_model(prepared.plan, result, result.by_size()))
    return _answer(found, prepared.plan, registered | about_rows(prepared, None))


def _on_source(call: Call, options: ChooseKOptions) -> Answer:
    with sharded(call, options) as data:
        with call.context.stage("summarising", 0, 0.4):
            summary = data.summary(_SUMMARY_K)
        with call.context.stage("sweep", 0.2, 0.4):
            found = _survey(summary, data.sample_points, options, call.context)
        fields = UNREGISTERED | {"n_rows": data.source.n_rows, "warnings": data.draft.advice}
        if options.keep:
            with call.context.stage("fitting", 0.4, 1):
                result, findings = fit_source(data, found.choice.k, Method(), summary)
            fields |= register(
                call, options, center_model(data.view.plan, result, result.by_size())
            )
            fields["warnings"] = findings["flaws"].notices() + data.draft.advice
    return _answer(found, data.view.plan, fields)


def _survey(points: Points, typical: Points, options: ChooseKOptions, context: Context) -> Survey:
    ks = options.k_min, options.k_max if isinstance(options.k_max, int) else None
    return survey(points, typical, options.method, *ks, options.max_inertia, options.seed, context)


def _answer(found: Survey, plan: Plan, fields: dict[str, Any]) -> Answer:
    columns = {"k": found.curve.ks, **found.curve.figures}
    curve = [
        dict(zip(columns, row, strict=True))
        for row in zip(*(column.tolist() for column in columns.values()), strict=True)
    ]
    body = {
        **asdict(found.choice),
        "votes": found.votes,
        "curve": curve,
        "estimated": found.curve.estimated,
        "preparation": plan.describe(),
    }
    return Answer(body | fields, Sheet(columns))
