"""A model as one file. What is read is checked in full, because the kernels check nothing."""

from typing import Any, Literal

import numpy as np
import polars as pl
from pydantic import BaseModel, ConfigDict, Field, ValidationError

from app.engine.outliers.detectors import SAMPLES
from app.limits import MAX_NEIGHBORS
from app.registry.container import Arrays, damaged, pack, unpack
from app.registry.entries import Model
from app.store.entries import Piece
from app.tables.plan import Feature, Plan, Steps
from app.tables.roles import RoleName

_STEPS = ("fill", "logged", "offset", "unit")
# Each array's dimensions: k clusters, d columns, n rows, m locations, c values of k, s samples.
_CENTERS = {"centers": "kd", "numbers": "k", "weights": "k"}
_INDEX = {"locations": "md", "location_of": "n"}
_LOF = _INDEX | {"ks": "c", "k_distance": "mc", "density": "mc"}
_LAYOUTS = {
    "kmeans": _CENTERS,
    "fuzzy": _CENTERS | {"fuzziness": "1"},
    "possibilistic": _CENTERS | {"fuzziness": "1", "scales": "k"},
    "probabilistic": _CENTERS | {"scales": "k", "priors": "k"},
    "segments": _CENTERS | {"axes": "kd", "halves": "k"},
    "knn": _INDEX | {"targets": "n", "rows": "n"},
    "outliers/lof": _LOF,
    "outliers/knn": _INDEX | {"ks": "c"},
    "outliers/ensemble": _LOF | {"samples": "sd", "means": "2", "spreads": "2"},
}
_INTEGERS = {"numbers": np.int32, "location_of": np.int32, "rows": np.int64, "ks": np.int64}
_POSITIVE = ("unit", "scales", "priors", "k_distance", "density", "spreads", "ks")

_Cell = bool | int | float | str


class _Strict(BaseModel):
    model_config = ConfigDict(extra="forbid", defer_build=True)


class _Column(_Strict):
    name: str
    role: RoleName
    reason: str


class _Plan(_Strict):
    features: tuple[Feature, ...] = Field(min_length=1)
    input_width: int
    target_position: int | None
    named: bool
    tabular: bool
    id_column: str | None
    scale: str
    missing: Literal["fill", "drop", "error"]
    metric: Literal["euclidean", "cosine", "manhattan"]
    columns: tuple[_Column, ...]


class _Facts(_Strict):
    n_rows: int = Field(ge=1, lt=2**62)
    k: int = Field(ge=1, lt=2**31)
    inertia: float | None = None
    method: str | None = None
    threshold: float | None = None
    weights: Literal["uniform", "distance"] | None = None
    task: Literal["classification", "regression"] | None = None
    target: str | None = None
    classes: list[_Cell] | None = Field(None, min_length=1)
    balanced: bool = False


class _Header(_Strict):
    kind: str
    plan: _Plan
    facts: _Facts
    ids: list[_Cell | None] | None


def dump_model(model: Model) -> list[Piece]:
    plan = {name: getattr(model.plan, name) for name in _Plan.model_fields}
    arrays = model.arrays | {name: getattr(model.plan.steps, name) for name in _STEPS}
    ids = None if model.ids is None else model.ids.to_list()
    return pack({"kind": model.kind, "plan": plan, "facts": model.facts, "ids": ids}, arrays)


def load_model(content: Piece) -> Model:
    found, arrays = unpack(content)
    try:
        header = _Header.model_validate(found)
    except ValidationError as error:
        raise damaged(f"its header is wrong at {str(error.errors()[0]['loc'])[:100]}") from None
    sizes = _check_arrays(header, arrays)
    if not _is_coherent(header, arrays, sizes):
        raise damaged("its parts do not fit each other")
    steps = Steps(*(arrays.pop(name) for name in _STEPS))
    fields: dict[str, Any] = {"steps": steps, "columns": tuple(map(vars, header.plan.columns))}
    plan = Plan(**vars(header.plan) | fields)
    facts = header.facts.model_dump(exclude_unset=True)
    return Model(
        header.kind,
        plan,
        facts,
        arrays,
        None if header.ids is None else pl.Series(header.ids, strict=False),
    )


def _check_arrays(header: _Header, arrays: Arrays) -> dict[str, int]:
    layout = _LAYOUTS.get(
        f"outliers/{header.facts.method}"
        if header.kind == "outliers"
        else header.kind.replace("/", "")
    )
    if layout is None or set(arrays) != {*layout, *_STEPS}:
        raise damaged("it does not hold the arrays of any kind of model")
    sizes = {"1": 1, "2": 2, "d": sum(feature.width for feature in header.plan.features)}
    for name, dimensions in (layout | dict.fromkeys(_STEPS, "d")).items():
        array = arrays[name]
        shaped = array.ndim == len(dimensions) and all(
            sizes.setdefault(letter, size) == size > 0
            for letter, size in zip(dimensions, array.shape, strict=True)
        )
        single = name == "locations" and array.dtype == np.float32
        if not shaped or not (single or array.dtype == _INTEGERS.get(name, np.float64)):
            raise damaged(f"`{name}` has the wrong shape or type")
        limit = (
            1e141
            if name in ("centers", "locations", "samples", "targets", "axes", "halves")
            else 1e300
        )
        if not -limit < float(array.min()) <= float(array.max()) < limit or (
            name in _POSITIVE and array.min() <= 0
        ):
            raise damaged(f"`{name}` holds impossible values")
    return sizes


def _is_coherent(header: _Header, arrays: Arrays, sizes: dict[str, int]) -> bool:
    plan, facts = header.plan, header.facts
    for feature in plan.features:
        wanted = {"number": 1, "date": 1, "category": len(feature.keys)}.get(
            feature.kind, max(feature.width, 1)
        )
        if (
            feature.width != wanted
            or len(feature.keys) != len(feature.levels)
            or not 0 <= feature.position < 10**6
        ):
            return False
        if (feature.kind == "grid" and len(plan.features) > 1) or wanted == 0:
            return False
    if "centers" in arrays:
        numbers = arrays["numbers"]
        distinct = facts.k == len(np.unique(numbers)) == sizes["k"] and numbers.min() >= 0
        return bool(
            distinct and plan.metric != "manhattan" and arrays.get("fuzziness", [2])[0] >= 1.01
        )
    where = arrays["location_of"]
    if where.min() < 0 or where.max() >= sizes["m"] or facts.k > MAX_NEIGHBORS:
        return False
    if header.kind == "outliers":
        ks = arrays["ks"]
        sampled = sizes.get("s", 0) % SAMPLES == 0
        return bool(
            facts.threshold is not None and ks.max() == ks[-1] == facts.k < sizes["m"] and sampled
        )
    targets, classes = arrays["targets"], facts.classes
    complete = (
        facts.model_fields_set >= {"weights", "task", "target", "classes", "balanced"}
        and facts.weights is not None
    )
    labelled = classes is None or bool(np.isin(targets, np.arange(len(classes))).all())
    matched = (facts.task == "regression") == (classes is None) and (
        header.ids is None or len(header.ids) == sizes["n"]
    )
    return complete and labelled and matched and facts.k <= sizes["n"]
