"""Every kind of model, by the name that responses and files give it."""

from collections.abc import Mapping
from typing import Any

from app.models.base import Model
from app.models.cluster_variants import (
    FuzzyModel,
    PossibilisticModel,
    ProbabilisticModel,
    SegmentsModel,
)
from app.models.clusters import AnyClusterModel
from app.models.combined_outliers import COMBINED, CombinedOutlierModel
from app.models.density import DensityModel
from app.models.gaussian import GaussianModel
from app.models.kmeans import KMeansModel
from app.models.knn import KnnModel
from app.models.neighbor_outliers import NeighborOutlierModel
from app.models.neighbors import NeighborsModel
from app.models.outliers import OutlierModel

_CLUSTERINGS: tuple[type[AnyClusterModel], ...] = (
    KMeansModel,
    FuzzyModel,
    PossibilisticModel,
    ProbabilisticModel,
    SegmentsModel,
    GaussianModel,
    DensityModel,
)
CLUSTER_KINDS = {model.kind: model for model in _CLUSTERINGS}  # by `algorithm`
KINDS: dict[str, type[Model]] = {
    **CLUSTER_KINDS,
    OutlierModel.kind: NeighborOutlierModel,
    KnnModel.kind: KnnModel,
    NeighborsModel.kind: NeighborsModel,
}


def class_of(kind: str, facts: Mapping[str, Any]) -> type[Model]:
    is_combined = kind == OutlierModel.kind and facts.get("method") == COMBINED
    return CombinedOutlierModel if is_combined else KINDS[kind]
