"""POST /choose-k."""

from dataclasses import asdict
from typing import Any

import numpy as np

from app.engine.choose_k.choose import survey
from app.engine.kmeans.clustering import Method
from app.engine.kmeans.fit import fit_kmeans
from app.schemas.choose_k import ChooseKOptions
from app.services.call import Answer, Call, Sheet
from app.services.center_models import center_model, points_of
from app.services.fitting import UNREGISTERED, about_rows, register


def choose_k(call: Call, options: ChooseKOptions) -> Answer:
    prepared, points = points_of(call, options)
    k_max = options.k_max if isinstance(options.k_max, int) else None
    found = survey(
        points,
        options.method,
        options.k_min,
        k_max,
        options.max_inertia,
        options.seed,
        call.context,
    )
    registered: dict[str, Any] = UNREGISTERED
    if options.keep:
        with call.context.stage("fitting", 0.9, 1):
            result = fit_kmeans(
                points, found.choice.k, Method(), np.random.default_rng(options.seed), call.context
            )
        registered = register(call, options, center_model(prepared.plan, result, result.by_size()))
    columns = {"k": found.curve.ks, **found.curve.figures}
    curve = [
        dict(zip(columns, row, strict=True))
        for row in zip(*(column.tolist() for column in columns.values()), strict=True)
    ]
    body = (
        registered
        | asdict(found.choice)
        | {
            "votes": found.votes,
            "curve": curve,
            "estimated": found.curve.estimated,
            "preparation": prepared.plan.describe(),
        }
    )
    return Answer(body | about_rows(prepared, None), Sheet(columns))
