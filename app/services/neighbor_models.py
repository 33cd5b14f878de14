"""Models that predict from their nearest training rows."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import polars as pl

from app.engine.context import Context
from app.engine.kernels.jit import Indices, Vector
from app.engine.neighbors.index import NeighborIndex
from app.engine.neighbors.reduction import reduce_attributes
from app.engine.neighbors.voter import Candidate, Targets, Voter
from app.engine.points import rows_of
from app.errors import Unusable
from app.limits import check_result
from app.registry.entries import Model
from app.services.call import Answer, Sheet
from app.services.indexes import index_arrays, index_of
from app.services.targets import Target
from app.tables.apply import Prepared
from app.tables.plan import spans
from app.tables.prepare import Preparer, Recipe


def fit_voter(prepared: Prepared, places: Indices, target: Target, context: Context) -> Voter:
    """From these rows of the prepared matrix."""
    data = (
        prepared.matrix
        if len(places) == len(prepared.matrix)
        else rows_of(prepared.matrix, places, context)
    )
    return Voter(
        NeighborIndex(data, prepared.plan.metric, context), target.of(prepared.rows(places))
    )


def attributes_of(prepared: Prepared) -> dict[str, Indices]:
    """What `reduce` can drop, by name: each feature, or each column of a matrix."""
    features = prepared.source.features
    if features[0].kind == "grid":
        return {str(column): np.array([column]) for column in range(features[0].width)}
    return {feature.name: np.arange(span.start, span.stop) for feature, span in spans(features)}


def useful_attributes(
    prepared: Prepared, places: Indices, target: Target, seed: int, context: Context
) -> dict[str, Indices]:
    if prepared.plan.metric == "cosine":
        raise Unusable(
            "invalid_option",
            "`reduce` does not work with `metric=cosine`, where every column shapes a row's direction.",
        )
    attributes = list(attributes_of(prepared).items())
    kept = reduce_attributes(
        prepared.matrix[places],
        [columns for _, columns in attributes],
        target.of(prepared.rows(places)),
        prepared.plan.metric,
        np.random.default_rng(seed),
        context,
    )
    return dict(attributes[place] for place in kept)


def prepare_training(
    preparer: Preparer, recipe: Recipe, target: Target, reduce: bool, seed: int, context: Context
) -> tuple[Prepared, Indices, list[str]]:
    """All rows prepared as those with a target teach, the places of those, and what was dropped."""
    labelled = ~np.isnan(target.values)
    prepared = preparer.prepare(None if labelled.all() else np.flatnonzero(labelled))
    places = np.flatnonzero(prepared.select(labelled))
    if not reduce:
        return prepared, places, []
    useful = useful_attributes(prepared, places, target, seed, context)
    dropped = [name for name in attributes_of(prepared) if name not in useful]
    narrower = replace(
        recipe,
        choices=replace(recipe.choices, dropped=tuple(dropped)),
        scale=prepared.plan.scale,
        missing=prepared.plan.missing,
    )
    return *prepare_training(
        Preparer(prepared.table, narrower, context), narrower, target, False, seed, context
    )[:2], dropped


def neighbor_model(
    prepared: Prepared, places: Indices, voter: Voter, target: Target, chosen: Candidate, ids: Any
) -> Model:
    n = len(places)
    if chosen.k > n:
        raise Unusable(
            "too_few_rows",
            f"k is {chosen.k}, but only {n} rows have a target. Use k of at most {n}.",
        )
    facts = {"n_rows": n, "k": chosen.k, "weights": chosen.weights, "task": target.task}
    facts |= {"target": target.column, "classes": target.classes, "balanced": target.balanced}
    rows = prepared.rows(places)
    arrays = index_arrays(voter.index) | {"targets": voter.targets.values, "rows": rows}
    kept_ids = None if ids is None else pl.Series(ids, strict=False).gather(rows)
    return Model(
        "knn", prepared.plan, facts, arrays, kept_ids, {"index": voter.index, "voter": voter}
    )


def voter_of(model: Model, context: Context) -> Voter:
    if "voter" not in model.derived:
        targets = Targets(
            model.arrays["targets"], len(model.facts["classes"] or ()), model.facts["balanced"]
        )
        model.derived["voter"] = Voter(index_of(model, context), targets)
    voter: Voter = model.derived["voter"]
    return voter


def _as_labels(model: Model, values: Vector) -> Any:
    classes = model.facts["classes"]
    if classes is None:
        return values
    return np.array(classes, object)[values.astype(np.int64)].tolist()


def about_voting(model: Model) -> dict[str, Any]:
    return {name: model.facts[name] for name in ("task", "k", "weights", "classes")}


def predict_neighbors(
    model: Model, prepared: Prepared, include: Sequence[str], context: Context
) -> Answer:
    voter, facts, queries = voter_of(model, context), model.facts, prepared.matrix
    context.expect(len(queries) * voter.index.least_query_work)
    context.reserve(check_result(len(queries), voter.targets.n_classes, "probabilities"))
    shares = np.zeros((len(queries), voter.targets.n_classes)) if facts["classes"] else None
    votes = voter.predict(queries, [Candidate(facts["k"], facts["weights"])], context, shares)[:, 0]
    body = about_voting(model) | {
        "predictions": prepared.spread(_as_labels(model, votes)),
        "probabilities": None if shares is None else prepared.spread(shares),
    }
    if "neighbors" in include:
        context.reserve(check_result(len(queries), 40 * facts["k"], "neighbors"))
        body["neighbors"] = prepared.spread(
            _neighbor_lists(model, *voter.neighbors(queries, facts["k"], context))
        )
    return Answer(body, Sheet({"prediction": body["predictions"]}, prepared.table))


def _neighbor_lists(model: Model, places: Indices, distances: Any) -> list[list[dict[str, Any]]]:
    flat, k = places.ravel(), places.shape[1]
    targets = _as_labels(model, model.arrays["targets"][flat])
    fields = {
        "row": model.arrays["rows"][flat].tolist(),
        "distance": distances.ravel().tolist(),
        "target": list(targets),
    }
    if model.ids is not None:
        fields["id"] = model.ids.gather(flat).to_list()
    entries = [
        dict(zip(fields, values, strict=True)) for values in zip(*fields.values(), strict=True)
    ]
    return [entries[start : start + k] for start in range(0, len(entries), k)]
