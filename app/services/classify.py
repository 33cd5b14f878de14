"""POST /classify."""

from dataclasses import replace
from typing import Any

import numpy as np

from app.engine.neighbors.tuning import tune
from app.engine.neighbors.voter import Candidate
from app.errors import Unusable, quoted
from app.registry.entries import Model, timestamp
from app.schemas.classify import ClassifyOptions, TargetOptions
from app.schemas.common import READING
from app.services.call import Answer, Call, Sheet
from app.services.fitting import about_rows, recipe_of, register, row_ids
from app.services.left_out import left_out_figures
from app.services.neighbor_models import (
    about_voting,
    fit_voter,
    neighbor_model,
    predict_neighbors,
    prepare_training,
    voter_of,
)
from app.services.targets import Target, target_of
from app.tables.apply import Prepared, apply_plan
from app.tables.prepare import Preparer

_FOR_ANY_PREDICTION = {*READING, "format", "timeout", "id_column", "index"}


def classify(call: Call, options: ClassifyOptions) -> Answer:
    if options.model_id is not None:
        return _with_registered_model(call, options, options.model_id)
    table, context = call.table(options, options.dataset), call.context
    target, recipe = target_of(table, options), recipe_of(options, table, "target")
    preparer = Preparer(table, recipe, context)
    prepared, places, dropped = prepare_training(
        preparer, recipe, target, options.reduce, options.seed, context
    )
    voter = fit_voter(prepared, places, target, context)
    if isinstance(options.k, int):
        chosen = Candidate(options.k, options.weights.replace("auto", "uniform"))
    else:
        weightings = None if options.weights == "auto" else [options.weights]
        chosen = tune(voter, weightings, np.random.default_rng(options.seed), context)
    ids = row_ids(table, prepared.plan, options)
    model = neighbor_model(prepared, places, voter, target, chosen, ids)
    if "queries" in call.inputs or options.queries_dataset is not None:
        answer = _answer_queries(call, options, model)
    else:
        answer = _answer_unlabelled(call, options, model, prepared, target, ids)
    body = register(call, options, model) | answer.body
    body |= {
        "n_rows": table.n_rows,
        "warnings": prepared.notices + body["warnings"],
        "preparation": prepared.plan.describe(),
    }
    return _with_validation(
        call,
        options,
        model,
        replace(answer, body=body | {"dropped_columns": dropped} if options.reduce else body),
    )


def _answer_queries(call: Call, options: ClassifyOptions, model: Model) -> Answer:
    # `columns` and `index` describe `data` where there is any.
    own = (
        options
        if options.model_id
        else options.model_copy(update=dict.fromkeys(("columns", "index", "id_column")))
    )
    queries = call.table(own, options.queries_dataset, "queries")
    prepared = apply_plan(model.plan, queries, call.context)
    answer = predict_neighbors(model, prepared, options.include, call.context)
    return replace(
        answer, body=answer.body | about_rows(prepared, row_ids(queries, model.plan, own))
    )


def _answer_unlabelled(
    call: Call, options: ClassifyOptions, model: Model, prepared: Prepared, target: Target, ids: Any
) -> Answer:
    places = np.flatnonzero(prepared.select(np.isnan(target.values)))
    rows = prepared.rows(places)
    results = [None] * prepared.table.n_rows * (options.format == "csv")
    if len(places):
        queries = replace(prepared, matrix=prepared.matrix[places], kept=None)
        body = predict_neighbors(model, queries, options.include, call.context).body
    else:
        body = about_voting(model) | {
            "predictions": [],
            "probabilities": [] if target.classes else None,
        }
    for row, prediction in zip(rows.tolist() if results else (), body["predictions"], strict=False):
        results[row] = prediction
    body |= {"query_rows": rows, "warnings": []} | (
        {} if ids is None else {"ids": [ids[row] for row in rows.tolist()]}
    )
    return Answer(body, Sheet({"prediction": results}, prepared.table))


def _with_registered_model(call: Call, options: ClassifyOptions, key: str) -> Answer:
    entry, model = call.model(key)
    if model.kind != "knn":
        raise Unusable(
            "invalid_option",
            f"`model_id` names a {quoted(model.kind)} model. Use /models/{{id}}/predict for it.",
        )
    training = [
        name
        for name in [*TargetOptions.model_fields, "k", "weights"]
        if name not in _FOR_ANY_PREDICTION
    ]
    if idle := options.given(*training) + ["data"] * ("data" in call.inputs):
        raise Unusable(
            "invalid_option",
            f"`{idle[0]}` has no effect with `model_id`, which takes only `queries`.",
        )
    answer = _answer_queries(call, options, model)
    about = {
        "model_id": entry.id,
        "expires_at": timestamp(entry.expires_at),
        "preparation": model.plan.describe(),
    }
    return _with_validation(
        call,
        options,
        model,
        replace(answer, body=about | answer.body),
    )


def _with_validation(call: Call, options: ClassifyOptions, model: Model, answer: Answer) -> Answer:
    """A report also says how far the predictions can be trusted."""
    if options.format != "html":
        return answer
    chosen = Candidate(model.facts["k"], model.facts["weights"])
    figures, pairs = left_out_figures(
        voter_of(model, call.context), model.facts["classes"], chosen, options.seed, call.context
    )
    return replace(answer, body=answer.body | {"validation": figures}, held_out=pairs)
