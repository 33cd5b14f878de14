"""A model as one file: its kind, its plan, and the parts that the kind keeps."""

from annotationlib import get_annotations
from collections.abc import Sequence
from dataclasses import fields, replace
from typing import Annotated, Any, Literal, NotRequired, TypedDict

import numpy as np
import orjson
import polars as pl
from pydantic import Field

from app.engine.context import current_context
from app.engine.drift import N_EDGES, Usual
from app.errors import Unreadable, Unusable
from app.models.base import Model
from app.models.container import Piece, as_text, damaged, pack, unpack
from app.models.kinds import KINDS, class_of
from app.models.parts import COORDINATE, NO_OTHER_FIELDS, PartReader, Parts, checked_json, require
from app.results import Cell
from app.tables.preparation.plan import ColumnRole, Feature, Plan, Steps

_FIRST_RELEASE = "0.1.0"  # whose files do not name it
_ID_BYTES = 64  # of an id as a Python object, besides its letters
_LAST_POSITION = 10**6  # far past the limit on columns


@NO_OTHER_FIELDS
class _Plan(TypedDict):
    features: Annotated[tuple[Feature, ...], Field(min_length=1)]
    input_width: int
    target_position: int | None
    named: bool
    tabular: bool
    id_column: str | None
    scale: str
    missing: Literal["fill", "drop", "error"]
    metric: Literal["euclidean", "cosine", "manhattan"]
    columns: tuple[ColumnRole, ...]
    missing_values: NotRequired[tuple[str, ...] | None]  # These two are not in version 1.
    marks: NotRequired[Annotated[str, Field(pattern=r"^(?s:.[.,])?$")]]


@NO_OTHER_FIELDS
class _IncrementHeader(TypedDict):
    facts: dict[str, Any]
    ids: list[Cell] | None


@NO_OTHER_FIELDS
class _Header(_IncrementHeader):
    kind: str
    plan: _Plan
    release: NotRequired[Annotated[str, Field(pattern=r"^[\w.+!-]{1,40}$")]]


def _contents(model: Model) -> tuple[dict[str, Any], Parts]:
    """Give the header without its ids, and the parts with the plan's arrays among them."""
    parts, plan = model.parts(), model.plan
    header = {
        "kind": model.kind,
        "release": model.release,
        "plan": {name: getattr(plan, name) for name in get_annotations(_Plan)},
        "facts": parts.facts,
        "ids": None,
    }
    steps = {field.name: getattr(plan.steps, field.name) for field in fields(Steps)}
    usual = (
        {}
        if model.usual is None
        else {"usual_edges": model.usual.edges, "usual_counts": model.usual.counts}
    )
    return header, replace(parts, arrays=parts.arrays | steps | usual)


def _pack(header: dict[str, Any], parts: Parts) -> list[Piece]:
    if parts.ids is not None:
        current_context().reserve(_ID_BYTES * len(parts.ids) + 3 * parts.ids.estimated_size())
    return pack(header | {"ids": None if parts.ids is None else parts.ids.to_list()}, parts.arrays)


def _series(ids: list[Cell] | None) -> pl.Series | None:
    return None if ids is None else pl.Series(ids, strict=False)


def dump_model(model: Model) -> list[Piece]:
    return _pack(*_contents(model))


def load_model(content: Piece) -> Model:
    found, arrays = unpack(content)
    header = checked_json(_Header, found)
    return _build(header, Parts(header["facts"], arrays, _series(header["ids"])))


def check_model(model: Model) -> None:
    """Put a new model through every check that reading its file will."""
    found, parts = _contents(model)
    try:
        header = checked_json(_Header, orjson.loads(as_text(found)))
        _build(header, replace(parts, facts=header["facts"]))
    except Unreadable, orjson.JSONEncodeError:
        raise Unusable(
            "out_of_range",
            "The fit led to values that are too large, or are not numbers, so it gave no model. "
            "Correct or leave out the extreme rows, or rescale the data.",
        ) from None


def dump_increment(increment: Parts) -> list[Piece]:
    return _pack({"facts": increment.facts}, increment)


def extend_model(model: Model, increments: Sequence[Piece]) -> Model:
    """Apply what a line of updates added, the oldest first."""
    if increments:
        current_context().reserve(model.parts().nbytes)  # for the copy that holds them too
    readers = []
    for content in increments:
        found, arrays = unpack(content)
        header = checked_json(_IncrementHeader, found)
        parts = Parts(header["facts"], arrays, _series(header["ids"]))
        readers.append(PartReader(parts, model.plan.width))
    return model.extended(readers) if readers else model


def _build(header: _Header, parts: Parts) -> Model:
    if header["kind"] not in KINDS:
        raise damaged("it is of no known kind")
    features = header["plan"]["features"]
    require(all(_is_whole(feature, len(features)) for feature in features))
    require(_are_paired(features))
    reader = PartReader(parts, sum(feature.width for feature in features))
    steps = Steps(
        reader.array("fill", "d"),
        reader.array("logged", "d"),
        reader.array("offset", "d"),
        reader.array("unit", "d", positive=True),
    )
    model = class_of(header["kind"], parts.facts).from_parts(
        Plan(steps=steps, **header["plan"]), reader
    )
    model = replace(model, release=header.get("release", _FIRST_RELEASE))
    if reader.has("usual_edges"):  # not in version 1
        reader.sizes["g"] = N_EDGES
        usual = Usual(
            reader.array("usual_edges", "dg", limit=COORDINATE),
            reader.array("usual_counts", "dg", np.int64),
        )
        require(0 <= usual.counts.min() <= usual.counts.max() == usual.n_rows > 0)
        model = replace(model, usual=usual)
    reader.check_all_read()
    return model


def _is_whole(feature: Feature, n_features: int) -> bool:
    widths = {"longitude": 2, "category": len(feature.keys)}
    return (
        feature.width == widths.get(feature.kind, 1 if feature.is_number else feature.width) > 0
        and len(feature.keys) == len(feature.levels)
        and bool(feature.keys) == (feature.kind in ("category", "ordinal"))
        and 0 <= feature.position < _LAST_POSITION
        and (feature.kind != "grid" or n_features == 1)
        and feature.meridian in (0, 180)
    )


def _are_paired(features: tuple[Feature, ...]) -> bool:
    latitudes = [(f.name, f.partner) for f in features if f.kind == "latitude"]
    longitudes = [(f.partner, f.name) for f in features if f.kind == "longitude"]
    names = {name for pair in latitudes for name in pair}
    are_distinct = len(names) == 2 * len(latitudes) == 2 * len(longitudes)
    return are_distinct and set(latitudes) == set(longitudes)
