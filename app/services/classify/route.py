"""POST /classify."""

from dataclasses import replace

import numpy as np

from app.engine.context import Context
from app.engine.learned.choice import Examples, Fitted, Predictor, better_method, tuned
from app.engine.neighbors.voter import Candidate, Method, PlainPredictor
from app.errors import Unusable
from app.models.knn import KnnModel
from app.results import RowIds
from app.schemas.classify import ClassifyOptions, ClassifyResponse, TargetOptions
from app.schemas.common import READING, expiry
from app.services.answer import Answer, ResultTable, columns_of
from app.services.call import Call
from app.services.classify.rare_classes import missed_classes
from app.services.classify.training import TrainingSet, methods_of, target_of
from app.services.cross_validate.fitted import validate_model
from app.services.drift import report_drift, tally_of
from app.services.fitting import for_queries, recipe_of, register
from app.tables.preparation.apply import apply_plan
from app.tables.preparation.preparer import Preparer
from app.tables.row_ids import row_ids

_FOR_ANY_PREDICTION = {*READING, "format", "timeout", "id_column", "index"}
_FOR_TRAINING = [
    name
    for name in (*TargetOptions.model_fields, "k", "weights")
    if name not in _FOR_ANY_PREDICTION
]


def classify(call: Call, options: ClassifyOptions) -> Answer[ClassifyResponse]:
    if options.model_id is None:
        model, answer = _train_and_predict(call, options)
    else:
        model, answer = _predict_with_registered(call, options, options.model_id)
    if not options.wants_report:
        return answer
    # A report also says how far the predictions can be trusted.
    return replace(answer, held_out=validate_model(model, options.seed, call.context))


def _train_and_predict(
    call: Call, options: ClassifyOptions
) -> tuple[KnnModel, Answer[ClassifyResponse]]:
    table, context = call.table(options, options.dataset), call.context
    target, recipe = target_of(table, options), recipe_of(options, table, "target")
    training = TrainingSet.of(Preparer(table, recipe, context), target)
    methods = methods_of(options, len(training.places), target.n_classes)
    if options.reduce:
        training = training.reduced(recipe, methods[-1], options.seed, context)
    examples = training.examples(context)
    fitted = _fit(examples, methods, options, context)
    ids = row_ids(table, training.prepared.plan, options.id_column)
    model = training.model(examples, fitted.predictor, ids)
    if "queries" in call.inputs or options.queries_dataset is not None:
        answer = _answer_queries(call, for_queries(options), model)
    else:
        answer = _answer_unlabelled(training, model, ids, options, context)
    response = answer.result
    response.n_rows, response.dropped_columns = table.n_rows, training.dropped
    missed = missed_classes(target, examples.targets.values[fitted.rows], fitted.predictions)
    response.warnings = training.warnings(model.candidate.method) + missed + response.warnings
    register(call, options, model, response)
    return model, answer


def _fit(
    examples: Examples, methods: list[Method], options: ClassifyOptions, context: Context
) -> Fitted[Predictor]:
    if len(methods) > 1:
        return better_method(examples, options.seed, context)
    if methods == ["learned"]:
        return examples.learned(examples.sample(options.seed, context), context)
    voter, weights = examples.voter(context), None if options.weights == "auto" else options.weights
    if options.k == "auto":
        return tuned(voter, None if weights is None else [weights], options.seed, context)
    predictor = PlainPredictor(voter, Candidate(options.k, weights or "uniform"))
    return Fitted(predictor, np.empty(0, np.int64), np.empty(0))


def _predict_with_registered(
    call: Call, options: ClassifyOptions, key: str
) -> tuple[KnnModel, Answer[ClassifyResponse]]:
    entry, found = call.model(key)
    model, idle = KnnModel.for_classifying(found), options.given(*_FOR_TRAINING)
    if "data" in call.inputs:
        idle.append("data")
    if idle:
        raise Unusable(
            "invalid_option",
            f"`{idle[0]}` has no effect with `model_id`, which takes only `queries`.",
        )
    answer = _answer_queries(call, options, model, entry.id)
    answer.result.model_id, answer.result.expires_at = entry.id, expiry(entry.expires_at)
    return model, answer


def _answer_queries(
    call: Call, options: ClassifyOptions, model: KnnModel, model_id: str | None = None
) -> Answer[ClassifyResponse]:
    queries = call.table(options, options.queries_dataset, "queries", model.plan.precedent)
    prepared = apply_plan(model.plan, queries, call.context)
    response = ClassifyResponse(
        prediction=model.predict(prepared, options.include, call.context),
        importance=model.importance,
        preparation=model.plan.describe(),
        n_rows=queries.n_rows,
        ids=row_ids(queries, model.plan, options.id_column),
        warnings=prepared.warnings,
    )
    report_drift(response, model, tally_of(model, prepared), call.drift, model_id)
    return Answer(response, ResultTable.of(response.prediction, queries, model.plan, options))


def _answer_unlabelled(
    training: TrainingSet,
    model: KnnModel,
    ids: RowIds | None,
    options: ClassifyOptions,
    context: Context,
) -> Answer[ClassifyResponse]:
    prepared = training.prepared
    places = np.flatnonzero(prepared.select(np.isnan(training.target.values)))
    rows = prepared.rows(places)
    if len(places):
        queries = replace(prepared.narrowed(places), kept=None)
        prediction = model.predict(queries, options.include, context)
    else:
        prediction = model.predict_nothing(options.include)
    response = ClassifyResponse(
        prediction=prediction,
        query_rows=rows,
        importance=model.importance,
        preparation=model.plan.describe(),
        n_rows=len(rows),
        ids=None if ids is None else [ids[row] for row in rows.tolist()],
        warnings=[],
    )
    if not options.wants_table:
        return Answer(response)
    answered = replace(prepared, kept=rows)
    columns = {
        name: answered.by_table_row(values)
        for name, values in columns_of(prediction, options).items()
    }
    return Answer(response, ResultTable.beside(columns, prepared.table, model.plan, options))
