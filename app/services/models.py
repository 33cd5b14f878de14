"""The routes under /models."""

from typing import Any

from app.errors import Unusable, listed, quoted
from app.registry.entries import Model, timestamp
from app.registry.model_file import load_model
from app.schemas.common import Naming, Options
from app.schemas.models import ListOptions, NameOptions, PredictOptions
from app.services.call import Answer, Call
from app.services.fitting import about_rows, row_ids
from app.services.kinds import KINDS
from app.services.source_predict import predict_source
from app.store.entries import Entry
from app.tables.apply import apply_plan
from app.tables.formats import Upload


def predict(call: Call, options: PredictOptions) -> Answer:
    entry, model = call.model(call.key)
    kind = KINDS[model.kind]
    if lacking := [extra for extra in options.include if extra not in kind.extras]:
        raise Unusable(
            "invalid_option", f"A {quoted(model.kind)} model cannot `include` {listed(lacking)}."
        )
    if options.source is not None:
        return Answer({"model_id": entry.id} | predict_source(call, options, model))
    table = call.table(options, options.dataset)
    prepared = apply_plan(model.plan, table, call.context)
    answer = kind.predict(model, prepared, options.include, call.context)
    about = about_rows(prepared, row_ids(table, model.plan, options))
    return Answer({"model_id": entry.id, **answer.body, **about}, answer.sheet)


def _summary(entry: Entry) -> dict[str, Any]:
    return {
        "model_id": entry.id,
        "kind": entry.kind,
        "name": entry.name,
        "created_at": timestamp(entry.created_at),
        "expires_at": timestamp(entry.expires_at),
        **entry.summary,
    }


def list_models(call: Call, options: ListOptions) -> Answer:
    entries = call.registry.models(options.name, options.kind, options.after, options.limit + 1)
    page = entries[: options.limit]
    return Answer(
        {
            "models": list(map(_summary, page)),
            "next": page[-1].id if len(entries) > len(page) else None,
        }
    )


def describe_model(call: Call, _: Options) -> Answer:
    return Answer(description(*call.model(call.key)))


def description(entry: Entry, model: Model) -> dict[str, Any]:
    details = model.facts | KINDS[model.kind].describe(model)
    return _summary(entry) | {"preparation": model.plan.describe(), "details": details}


def delete_model(call: Call, _: Options) -> Answer:
    call.registry.delete(call.registry.model_entry(call.key), call.key)
    return Answer({}, status=204)


def name_model(call: Call, options: NameOptions) -> Answer:
    return Answer(_summary(call.registry.rename(call.key, options.name)))


def export_model(call: Call, _: Options) -> Answer:
    entry = call.registry.model_entry(call.key)
    return Answer({"model_id": entry.id}, file=call.registry.content(entry))


def import_model(call: Call, options: Naming) -> Answer:
    upload = call.inputs.get("data")
    model = load_model(upload.content if isinstance(upload, Upload) else b"")
    return Answer(description(call.registry.add_model(model, options.name), model), status=201)
