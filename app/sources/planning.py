"""A preparation for a whole source: the usual one of a sample, corrected by a pass over all rows."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from app.engine.arrays import Indices, Mask, Matrix, Vector
from app.engine.context import Context
from app.errors import Unusable, WarningNote
from app.sources.files import Source, SourceTable
from app.sources.runner import Runner
from app.sources.sampling import Sample, draw_sample, sample_size
from app.sources.shards import PointsPlan, Shard, Shards
from app.tables.columns.roles import Choices
from app.tables.formats.arrow_types import unread_warnings
from app.tables.per_row import sample_weights
from app.tables.preparation.encode import UNSEEN, encode_for
from app.tables.preparation.plan import Feature, Plan, Steps, spans
from app.tables.preparation.preparer import Preparer
from app.tables.preparation.recipe import Recipe
from app.tables.preparation.scaling import SCALERS, units_of

_SAMPLE_SLACK = 2  # A sample up to this many times too large is not worth preparing again.


@dataclass(frozen=True)
class Draft:
    """A plan that was learnt from a sample, with what `finish_plan` needs to correct it."""

    plan: Plan
    sample: SourceTable
    drawn: Indices  # the rows of the sample that stand for all
    weight: float  # of all rows
    positions: list[int]  # of the columns that the plan reads
    advice: list[WarningNote]
    flat: Mask  # by column: its quartiles coincide, so `robust` scales by its deviation
    factors: Vector  # by column, as the caller weights them


def draft_plan(source: Source, recipe: Recipe, runner: Runner) -> Draft:
    """Draw a sample of the source, and learn a plan from it."""
    choices = recipe.choices
    sampled = _draw(source, choices, runner)
    if not sampled.weight:
        raise Unusable("invalid_weights", "No row has a `sample_weight` above 0.")
    sample, drawn = sampled.table(source, source.n_rows)
    preparer = Preparer(sample, recipe, runner.context)
    size = _SAMPLE_SLACK * sample_size(sum(feature.width for feature in preparer.encoded.features))
    if size < len(drawn):  # categories have made the rows far wider
        sample, drawn = sampled.table(source, size)
        preparer = Preparer(sample, recipe, runner.context)
    weights = sample_weights(sample, choices.claimed.get("sample_weight"))
    weighted = drawn if weights is None else drawn[weights[drawn] > 0]
    if not _can_learn_from(preparer, weighted):
        drawn = np.arange(sample.n_rows)
    prepared = preparer.prepare(drawn, weights)
    flat = np.zeros(prepared.plan.width, np.bool_)
    if preparer.scale == "robust":
        flat = np.equal(*np.percentile(prepared.among(drawn).matrix, [25, 75], axis=0))
        for place in prepared.plan.locations:
            flat[place.axes] = False
    for feature, span in spans(prepared.plan.features):
        if feature.kind == "category":  # those that only a witness has are not unseen
            prepared.plan.steps.unit[span] = 1 / preparer.factors[span]
    positions, advice = preparer.encoded.positions, unread_warnings(source.unread) + prepared.advice
    return Draft(
        prepared.plan,
        sample,
        drawn,
        sampled.weight,
        positions,
        advice,
        flat,
        preparer.factors,
    )


def _draw(source: Source, choices: Choices, runner: Runner) -> Sample:
    head, names = source.head, list(source.schema)

    def stored(option: str, given: Iterable[str]) -> set[str]:
        return {names[head.position(name, option)] for name in given}

    named = stored("categorical", choices.categorical) | stored("ordinal", choices.ordinal)
    for option, name in choices.claimed.items():
        named |= stored(option, [name])
    features = stored("features", choices.features or ())
    unread = stored("ignore", choices.ignore) - named - features
    wanted = tuple(name for name in names if name not in unread)
    read = replace(source, wanted=wanted or source.wanted)
    categorical = named | {name for name in features if not source.schema[name].is_numeric()}
    return draw_sample(read, categorical, choices.claimed.get("sample_weight"), runner)


def _can_learn_from(preparer: Preparer, rows: Indices) -> bool:
    """Tell whether these rows have a value in every numeric column.

    Where rows with gaps are dropped, one row must have a value in them all.
    """
    encoded = preparer.encoded
    known = [
        ~np.isnan(values[rows]).any(axis=1)
        for feature, values in zip(encoded.features, encoded.values, strict=True)
        if feature.kind != "category"
    ]
    if preparer.missing == "drop" and known:
        return bool(np.all(known, axis=0).any())
    return len(rows) > 0 and all(column.any() for column in known)


@dataclass(frozen=True)
class _Extent:
    """Two made-up rows with the same mean and deviation, or the same range, as many real ones."""

    scale: str
    ends: Matrix  # (columns, 2)
    weight: float
    counts: Vector  # of each category

    @classmethod
    def of(cls, scale: str, columns: Matrix, weights: Vector, counts: Vector) -> _Extent:
        weight = float(weights.sum())
        offset, unit = SCALERS[scale](columns, weights if weight else None)
        low = offset - unit if scale == "standard" else offset
        return cls(scale, np.column_stack([low, offset + unit]), weight, counts)

    def __add__(self, other: _Extent) -> _Extent:
        if not (self.weight and other.weight):
            return replace(self if self.weight else other, counts=self.counts + other.counts)
        weights = np.repeat([self.weight, other.weight], 2) / 2
        ends = np.hstack([self.ends, other.ends])
        return _Extent.of(self.scale, ends, weights, self.counts + other.counts)


def _measure(points_plan: PointsPlan, scale: str, shard: Shard, context: Context) -> _Extent | None:
    prepared = shard.under(points_plan.plan, context)
    if not len(prepared.matrix):
        return None
    counts = np.zeros(points_plan.plan.width)
    encoded = prepared.encoded
    shift = -UNSEEN  # The codes of unseen and missing values are negative, and are not counted.
    for (feature, span), codes in zip(spans(encoded.features), encoded.values, strict=True):
        if feature.kind == "category":
            counts[span] = np.bincount(codes + shift, minlength=feature.width + shift)[shift:]
    rows, weights = prepared.matrix, points_plan.weights(prepared)
    if weights is None:
        weights = np.ones(len(rows))
    elif weights.any():
        rows, weights = rows[weights > 0], weights[weights > 0]
    return _Extent.of(scale, rows.T.astype(np.float64, order="C"), weights, counts)


def finish_plan(draft: Draft, weight_column: str | None, shards: Shards) -> Plan:
    """Give a draft the scales of all rows, and order its categories by their counts in all rows."""
    plan, steps = draft.plan, draft.plan.steps
    is_category = [feature.kind == "category" for feature in plan.features]
    one_hot = np.repeat(is_category, [feature.width for feature in plan.features])
    scale = plan.scale
    if scale == "robust":  # quartiles, like medians, are those of the sample
        scale = "standard" if (draft.flat & ~one_hot).any() else "none"
    if len(draft.drawn) == draft.sample.total_rows or (scale == "none" and not one_hot.any()):
        return plan
    unscaled = Steps(steps.fill, steps.logged, np.zeros(plan.width), np.ones(plan.width))
    points_plan = PointsPlan(replace(plan, steps=unscaled, metric="euclidean"), weight_column)
    extent = shards.map_reduce(partial(_measure, points_plan, scale), "measuring")
    if scale != "none":
        offset, spreads = SCALERS[scale](extent.ends, None)
        unit = units_of(plan.features, spreads) / draft.factors
        if plan.scale == "robust":
            offset, unit = steps.offset, np.where(draft.flat, unit, steps.unit)
        unit = np.where(one_hot, steps.unit, unit)
        steps = Steps(steps.fill, steps.logged, np.where(one_hot, 0.0, offset), unit)
    features = list(plan.features)
    if one_hot.any():
        values = encode_for(plan, draft.sample).values
        for at, (feature, span) in enumerate(spans(plan.features)):
            if feature.kind == "category":
                features[at] = _commonest_first(feature, extent.counts[span], values[at])
    return replace(plan, features=tuple(features), steps=steps)


def _commonest_first(feature: Feature, counts: Vector, codes: Any) -> Feature:
    """Order a category's levels from the commonest down.

    Equals go by their first row, which is among the witnesses. Gaps come last.
    """
    first_rows = [(codes == code).argmax() for code in range(feature.width)]
    is_gap = [key == "" for key in feature.keys]
    order = np.lexsort(np.array([first_rows, -counts, is_gap])).tolist()
    keys = tuple(feature.keys[at] for at in order)
    levels = tuple(feature.levels[at] for at in order)
    return replace(feature, keys=keys, levels=levels)
