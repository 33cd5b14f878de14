"""Checking options, with one short message that never echoes the request."""

from typing import Any

from pydantic import ValidationError

from app.errors import Unusable, did_you_mean, listed, quoted
from app.schemas.common import Options

# What scikit-learn and pandas call them.
_OTHER_NAMES = {
    **dict.fromkeys(["n_clusters", "n_neighbors", "n_neighbours", "n_components", "clusters"], "k"),
    **{"random_state": "seed", "X": "data", "x": "data", "file": "data", "y": "target"},
    **{"sep": "delimiter", "cv": "folds", "n_splits": "folds", "dataset_id": "dataset"},
}


def validate[Checked: Options](schema: type[Checked], values: dict[str, Any]) -> Checked:
    if not values.keys() <= schema.__pydantic_fields__.keys():
        raise _unknown(next(name for name in values if name not in schema.model_fields), schema)
    try:
        return schema.model_validate(values)
    except ValidationError as failure:
        errors = failure.errors(include_url=False, include_context=False)
    if not errors[0]["loc"]:
        raise Unusable("invalid_option", errors[0]["msg"].removeprefix("Value error, "))
    name = errors[0]["loc"][0]
    if errors[0]["type"] == "missing":
        raise Unusable("missing_option", f"`{name}` is required.")
    causes = dict.fromkeys(
        error["msg"].removeprefix("Value error, ").replace("Input should", "it should")
        for error in errors[:4]
        if error["loc"][0] == name
    )
    value = errors[0]["input"]
    shown = (
        f" cannot be {quoted(value)}" if isinstance(value, str | int | float) else " is not valid"
    )
    raise Unusable("invalid_option", f"`{name}`{shown}: {', or '.join(causes)}.")


def _unknown(name: str, schema: type[Options]) -> Unusable:
    known = (
        ["data", *schema.model_fields]
        if "columns" in schema.model_fields
        else list(schema.model_fields)
    )
    if name in ("source", "output"):
        hint = " It is for /cluster and /models/{id}/predict; /choose-k takes `source`."
    elif _OTHER_NAMES.get(name) in known:
        hint = f" Did you mean {quoted(_OTHER_NAMES[name])}?"
    else:
        hint = did_you_mean(name.lower(), known) or f" The options are {listed(sorted(known), 70)}."
    return Unusable("unknown_option", f"{quoted(name)} is not an option here.{hint}")
