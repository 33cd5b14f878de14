"""The routes under /models."""

from contextlib import suppress
from dataclasses import replace

from app.errors import NotReady, Unreadable, Unusable, WarningNote
from app.models.base import Model, NewRows, Search
from app.models.file import dump_increment, extend_model, load_model
from app.models.parts import Parts
from app.schemas.common import Naming, Options, expiry, timestamp
from app.schemas.models import (
    ExportOptions,
    ListOptions,
    ModelDescription,
    ModelList,
    ModelSummary,
    NameOptions,
    PredictOptions,
    PredictResponse,
    UpdatedModel,
    UpdateOptions,
)
from app.services.answer import Answer, ModelFile, ResultTable
from app.services.call import Call
from app.services.drift import report_drift, tally_of
from app.services.source.predict import predict_source
from app.store.entries import Entry
from app.store.names import NameMove
from app.tables.formats.detection import Upload
from app.tables.preparation.apply import apply_plan
from app.tables.row_ids import row_ids


def predict(call: Call, options: PredictOptions) -> Answer[PredictResponse]:
    entry, model = call.model(call.key)
    model.check_extras(options.include)
    if options.given("k", "max_distance", "query_ids"):
        model = model.searching(Search(options.k, options.max_distance))
    if options.source is not None:
        return Answer(predict_source(call, options, entry.id, model))
    if options.query_ids is not None:
        return _predict_own(call, options, entry.id, model)
    table = call.table(options, options.dataset, precedent=model.plan.precedent)
    prepared = apply_plan(model.plan, table, call.context)
    prediction = model.predict(prepared, options.include, call.context)
    response = PredictResponse(
        model_id=entry.id,
        by_row=prediction,
        n_rows=table.n_rows,
        ids=row_ids(table, model.plan, options.id_column),
        warnings=prepared.warnings,
    )
    if response.ids is not None:
        prediction.name_rows(response.ids)
    report_drift(response, model, tally_of(model, prepared), call.drift, entry.id)
    results = ResultTable.of(prediction, table, model.plan, options)
    return Answer(response, results, plan=model.plan)


def _predict_own(
    call: Call, options: PredictOptions, model_id: str, model: Model
) -> Answer[PredictResponse]:
    if "data" in call.inputs or options.dataset is not None:
        raise Unusable("invalid_option", "Send `data` or name `query_ids`, not both.")
    prediction, ids = model.predict_own(options.query_ids or (), call.context)
    response = PredictResponse(
        model_id=model_id, by_row=prediction, n_rows=len(ids), ids=ids, warnings=[]
    )
    return Answer(response, ResultTable.by_id(prediction, ids, options), plan=model.plan)


def _increment(call: Call, options: UpdateOptions, model: Model) -> tuple[Parts, list[WarningNote]]:
    warnings: list[WarningNote] = []
    if options.remove_ids and not call.has_input("data") and options.dataset is None:
        return model.removal(options.remove_ids, warnings), warnings
    table = call.table(options, options.dataset, precedent=model.plan.precedent)
    prepared = apply_plan(model.plan, table, call.context)
    if not len(prepared.matrix):
        raise Unusable("missing_value", "Every row has a gap, and this model drops such rows.")
    rows = NewRows(
        prepared,
        options.sample_weight,
        options.target,
        options.id_column,
        options.remove_ids or (),
        prepared.warnings,
    )
    return model.increment(rows, call.context), rows.warnings


def update_model(call: Call, options: UpdateOptions) -> Answer[UpdatedModel]:
    """Register a new model with more rows in it, since models never change."""
    parent, model = call.model(call.key, fresh=True)
    model.check_update(options.given("target", "id_column", "sample_weight", "remove_ids"))
    parts, warnings = _increment(call, options, model)
    increment = dump_increment(parts)
    try:
        updated = extend_model(model, [b"".join(increment)])  # just as it will be read back
    except Unreadable:
        raise Unusable(
            "out_of_range", "These rows would make the model's values too large."
        ) from None
    updated.warm_up(call.context)
    move = call.name_move(options.name)
    if move is not None and move.name == call.key:
        move = replace(move, read_as=parent.id)
    entry = call.stage(call.registry.additions.update(parent, increment, updated, move))
    description = _description(entry, updated)
    return Answer(UpdatedModel(**vars(description), warnings=warnings))


def list_models(call: Call, options: ListOptions) -> Answer[ModelList]:
    entries = call.registry.models(
        options.name, options.kind, options.named, options.after, options.limit + 1
    )
    page = entries[: options.limit]
    following = page[-1].id if len(entries) > len(page) else None
    return Answer(ModelList(models=list(map(_summary, page)), next=following))


def describe_model(call: Call, _: Options) -> Answer[ModelDescription]:
    with suppress(NotReady):  # another replica may just have taken one of its names
        call.registry.model_entry(call.key, fresh=True)
    return Answer(_description(*call.model(call.key)))


def delete_model(call: Call, _: Options) -> None:
    entry = call.registry.model_entry(call.key, fresh=True)
    call.registry.delete(entry, call.key)
    call.drift.forget(entry.id)


def name_model(call: Call, options: NameOptions) -> Answer[ModelSummary]:
    return Answer(_summary(call.registry.name(call.key, NameMove(options.name, call.if_match))))


def export_model(call: Call, options: ExportOptions) -> ModelFile:
    if options.table is not None:
        entry, model = call.model(call.key)
        query = f"-- Kindred model {entry.id}\n{model.as_sql(options.table, options.columns)}\n"
        return ModelFile(entry.id, options.format, [query.encode()])
    entry = call.registry.model_entry(call.key)
    return ModelFile(entry.id, options.format, call.registry.model_file(entry, call.context))


def import_model(call: Call, options: Naming) -> Answer[ModelDescription]:
    upload = call.inputs.get("data")
    model = load_model(upload.content if isinstance(upload, Upload) else b"")
    entry = call.stage(call.registry.additions.model(model, call.name_move(options.name)))
    return Answer(_description(entry, model))


def _summary(entry: Entry) -> ModelSummary:
    return ModelSummary(
        model_id=entry.id,
        kind=entry.kind,
        name=entry.name,
        names=entry.names,
        created_at=timestamp(entry.created_at),
        expires_at=expiry(entry.expires_at),
        n_rows=entry.summary["n_rows"],
        k=entry.summary["k"],
    )


def _description(entry: Entry, model: Model) -> ModelDescription:
    return ModelDescription(
        model_id=entry.id,
        summary=_summary(entry),
        release=model.release,
        preparation=model.plan.describe(),
        details=model.details(),
    )
