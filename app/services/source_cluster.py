"""POST /cluster on a `source`."""

from contextlib import ExitStack
from dataclasses import replace
from typing import Any

import numpy as np

from app.engine.kernels.board import MEMBERS
from app.engine.kmeans.clustering import Clustering, Method
from app.engine.kmeans.nearest import nearest_centers
from app.engine.points import Points
from app.errors import Notice, Unusable
from app.registry.entries import Model
from app.schemas.cluster import ClusterOptions
from app.services.call import Answer, Call
from app.services.center_models import (
    center_model,
    center_picture,
    describe_fit,
    doubts,
    silhouette_of,
)
from app.services.cluster_numbers import aligned_numbers, comparison, known_groups
from app.services.cluster_starts import begin
from app.services.fitting import register
from app.services.profiles import write_profiles
from app.services.source_fitting import Sharded, sharded
from app.services.source_predict import Prediction
from app.services.source_review import Findings, Review, add_findings
from app.services.tallies import cluster_medians, members_of
from app.sources.census import sample_size
from app.sources.output import claimed

# Each would need all rows side by side, or a value for each row in the request or the response.
_ONLY_IN_MEMORY = (
    "algorithm",
    "min_size",
    "max_size",
    "remove_outliers",
    "init_labels",
    "sample_size",
)
_BY_ROW = ("distances", "center_distances")


def cluster_source(call: Call, options: ClusterOptions, earlier: Model | None) -> Answer:
    assert options.source is not None
    _check_options(options)
    context, notices = call.context, list[Notice]()
    with ExitStack() as stack:
        output = stack.enter_context(claimed(call.sources.roots, options.output, options.source))
        data = stack.enter_context(sharded(call, options, earlier.plan if earlier else None))
        with context.stage("choosing k", 0, 0.05):
            beginning = begin(call, options, data.sample, data.sample_points, earlier)
        cells = groups = None
        if options.compare_to is not None:
            cells = known_groups(data.draft.sample, options.compare_to)
            groups = cells.name, cells.levels.keys
        result, found = fit_source(
            data, beginning.k, beginning.method, None, data.view.plan.tabular, earlier, groups
        )
        if earlier is not None:
            numbers = aligned_numbers(earlier, found["earlier"], notices)
        else:
            numbers = beginning.numbers(result)
        model = center_model(data.view.plan, result, numbers)
        body = {
            "k": beginning.k,
            **beginning.about,
            **describe_fit(model, result, _profiles(data, found)),
        }
        drawn = sum(len(labels) for labels, _ in found.get("drawn", ()))
        body["estimated"] = ["median"] * (0 < drawn < model.facts["n_rows"])
        if cells is not None:
            body["comparison"] = comparison(cells, found["groups"][model.shown_order])
        if output is not None:
            with context.stage("writing", 0.85, 1):
                task = Prediction(model, options.include, data.view.plan.id_column, output)
                data.shards.fold(task, "writing", add_findings)
        body = (
            register(call, options, model)
            | body
            | {"n_rows": data.source.n_rows, "output": options.output}
        )
        body["warnings"] = found["flaws"].notices() + data.draft.advice + notices + doubts(result)
        return _with_sample(body, data, model, options)


def fit_source(
    data: Sharded,
    k: int,
    method: Method,
    summary: Points | None,
    profiles: bool = False,
    earlier: Model | None = None,
    groups: tuple[str, list[str]] | None = None,
) -> tuple[Clustering, Findings]:
    """The clustering has no labels: those stay with the shards."""
    with data.context.stage("clustering", 0.05, 0.7):
        partition, n_iter, converged = data.fit(k, method, summary)
    most = max(sample_size(len(data.view.plan.features)) // k, 500)
    chances = most / partition.totals[:, MEMBERS] if profiles else None
    with data.context.stage("describing", 0.7, 0.85):
        review = Review(data.view, partition.centers, chances, earlier, groups)
        found = data.shards.fold(review, "describing", add_findings)
    spread, shape = found["spread"], {"centers": partition.centers}
    return Clustering(
        shape, np.empty(0, np.int32), spread, n_iter, converged, spread.error.sum()
    ), found


def _check_options(options: ClusterOptions) -> None:
    refused = options.given(*_ONLY_IN_MEMORY)
    if "canopies" in options.include:
        refused.append("include=canopies")
    if refused:
        raise Unusable(
            "not_for_source",
            f"`{refused[0]}` needs all rows in memory, so it cannot be used with `source`. "
            "Fit on a sample sent as `data`, then predict with `source`.",
        )
    if options.output is None and (extras := [name for name in options.include if name in _BY_ROW]):
        raise Unusable("not_for_source", f"With `source`, `include={extras[0]}` needs an `output`.")


def _profiles(data: Sharded, found: Findings) -> list[dict[str, Any]] | None:
    if "tallies" not in found:
        return None
    labels, values = (np.concatenate(parts, axis=-1) for parts in zip(*found["drawn"], strict=True))
    members = members_of(labels, len(found["tallies"].sizes))
    medians = cluster_medians(list(values), members, data.context)
    return write_profiles(data.view.plan.features, found["tallies"], medians)


def _with_sample(
    body: dict[str, Any], data: Sharded, model: Model, options: ClusterOptions
) -> Answer:
    """The silhouette and the report's picture come from the sample."""
    if options.format != "html" and "silhouette" not in options.include:
        return Answer(body)
    labels = nearest_centers(data.sample.matrix, model.arrays["centers"], data.context)[0]
    if "silhouette" in options.include:
        body |= silhouette_of(data.sample_points, labels, body["k"], options.seed, data.context)
    if options.format != "html":
        return Answer(body)
    picture = replace(center_picture(data.sample, model), total=data.source.n_rows)
    body["labels"] = data.sample.spread(model.arrays["numbers"][labels])
    return Answer(body, picture=picture)
