"""The routes under /models."""

from dataclasses import replace
from typing import Any

from app.errors import Unusable, listed, quoted
from app.registry.entries import Entry, Model
from app.schemas.common import Options
from app.schemas.models import ListOptions, PredictOptions
from app.services.call import Answer, Call
from app.services.fitting import about_rows, row_ids
from app.services.kinds import KINDS
from app.tables.apply import apply_plan
from app.tables.encode import encode_for


def predict(call: Call, options: PredictOptions) -> Answer:
    entry, model = call.registry.model(call.key)
    kind = KINDS[model.kind]
    if lacking := [extra for extra in options.include if extra not in kind.extras]:
        raise Unusable(
            "invalid_option", f"A {quoted(model.kind)} model cannot `include` {listed(lacking)}."
        )
    table = call.table(options, options.dataset)
    prepared = apply_plan(model.plan, encode_for(model.plan, table), call.context)
    answer = kind.predict(model, prepared, options.include, call.context)
    about = about_rows(prepared, row_ids(table, model.plan, options))
    return replace(answer, body={"model_id": entry.id, **answer.body, **about})


def _summary(entry: Entry) -> dict[str, Any]:
    return {"model_id": entry.id, **entry.describe()}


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
    return Answer(description(*call.registry.model(call.key)))


def description(entry: Entry, model: Model) -> dict[str, Any]:
    details = model.facts | KINDS[model.kind].describe(model)
    return _summary(entry) | {"preparation": model.plan.describe(), "details": details}


def delete_model(call: Call, _: Options) -> Answer:
    call.registry.delete_model(call.key)
    return Answer({}, status=204)
