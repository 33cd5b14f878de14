"""POST /cluster: the fit in memory or on a source, then one way to finish."""

import numpy as np

from app.engine.kmeans.clustering import Clustering
from app.errors import WarningNote, listed
from app.models.clusters import AnyClusterModel, ClusterModel
from app.schemas.cluster import ClusterOptions
from app.schemas.cluster_response import Cluster, ClusterResponse, Grounds
from app.schemas.validation import validate
from app.services.answer import Answer
from app.services.call import Call
from app.services.cluster.comparing import comparison
from app.services.cluster.fit import ClusterFit
from app.services.cluster.in_memory import fit_in_memory
from app.services.cluster.on_source import fit_on_source
from app.services.fitting import register

_FAR = 20  # times the mean distance in a cluster


def cluster(call: Call, options: ClusterOptions) -> Answer[ClusterResponse]:
    earlier = None
    if options.align_to is not None:
        earlier = ClusterModel.for_alignment(call.model(options.align_to)[1])
        options = _in_the_space_of(earlier, options)
    fit = (fit_in_memory if options.source is None else fit_on_source)(call, options, earlier)
    response = _describe(fit)
    register(call, options, fit.model, response)
    return Answer(response, fit.table, fit.projection)


def _in_the_space_of(earlier: AnyClusterModel, options: ClusterOptions) -> ClusterOptions:
    """Measure distances and shape clusters as the earlier model did, unless the caller says otherwise."""
    given = {name: getattr(options, name) for name in options.model_fields_set}
    if (
        earlier.kind in ("gaussian", "density")
        and options.algorithm is None
        and options.source is None
    ):
        given["algorithm"] = "auto" if options.k == "auto" and "k" in given else earlier.kind
        options = validate(ClusterOptions, given)
    if given.get("metric", earlier.plan.metric) != earlier.plan.metric:
        return options
    return validate(
        ClusterOptions, {"metric": earlier.plan.metric, "scale": earlier.plan.scale} | given
    )


def _describe(fit: ClusterFit) -> ClusterResponse:
    model, clustering = fit.model, fit.clustering
    return ClusterResponse(
        k=model.k,
        algorithm=model.kind,
        grounds=None if fit.verdict is None else Grounds.of(fit.verdict),
        inertia=clustering.inertia,
        objective=clustering.objective if model.has_objective else None,
        n_iter=clustering.n_iter,
        converged=clustering.converged,
        centers=model.shown_centers(),
        clusters=_clusters(fit),
        comparison=None if fit.known is None else comparison(fit.known, model.shown_order),
        silhouette=fit.silhouette,
        canopies=fit.canopies,
        on_source=fit.on_source,
        by_row=fit.by_row,
        preparation=model.plan.describe(),
        n_rows=fit.n_rows,
        ids=fit.ids,
        warnings=fit.warnings + _fit_warnings(clustering) + _far_row_warnings(fit),
    )


def _clusters(fit: ClusterFit) -> list[Cluster]:
    spread = fit.clustering.spread
    columns = fit.model.numbers, spread.sizes, np.sqrt(spread.squared_radius), spread.mean_distance
    clusters: list[Cluster] = [
        {"cluster": number, "size": size, "radius": radius, "mean_distance": mean, "typical": []}
        for number, size, radius, mean in zip(*(each.tolist() for each in columns), strict=True)
    ]
    for place, described in enumerate(clusters):
        rows = [] if fit.typical is None else fit.typical[place]
        described["typical"] = [row["row"] for row in rows]
        if rows and "id" in rows[0]:
            described["typical_ids"] = [row["id"] for row in rows]
    if fit.profiles is not None:
        for described, profile in zip(clusters, fit.profiles, strict=True):
            described["profile"] = profile
    return [clusters[place] for place in fit.model.shown_order.tolist()]


def _far_row_warnings(fit: ClusterFit) -> list[WarningNote]:
    """Far rows get no cluster of their own where Kindred chose k, but they do count in the means."""
    if fit.verdict is None:
        return []
    spread = fit.clustering.spread
    has_far_rows = spread.squared_radius > (_FAR * spread.mean_distance) ** 2
    if not has_far_rows.any():
        return []
    message = (
        f"Some rows lie far from the rest of cluster {listed(sorted(fit.model.numbers[has_far_rows].tolist()))}, and "
        "pull its centre towards them. `remove_outliers` sets such rows aside."
    )
    return [WarningNote(code="far_rows", message=message)]


def _fit_warnings(clustering: Clustering) -> list[WarningNote]:
    warnings = []
    if not clustering.converged:
        message = (
            f"The centres were still moving after {clustering.n_iter} iterations. Raise `max_iter`."
        )
        warnings.append(WarningNote(code="not_converged", message=message))
    if empty := int((clustering.spread.sizes == 0).sum()):
        message = f"{empty} clusters are the strongest for no row: their centres have joined others. Try a smaller k."
        warnings.append(WarningNote(code="empty_clusters", message=message))
    return warnings
