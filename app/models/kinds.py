"""Every kind of model, by the name that responses and files give it."""

from app.models.base import Model
from app.models.cluster_variants import (
    FuzzyModel,
    PossibilisticModel,
    ProbabilisticModel,
    SegmentsModel,
)
from app.models.clusters import AnyClusterModel
from app.models.density import DensityModel
from app.models.gaussian import GaussianModel
from app.models.kmeans import KMeansModel
from app.models.knn import KnnModel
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
    OutlierModel.kind: OutlierModel,
    KnnModel.kind: KnnModel,
    NeighborsModel.kind: NeighborsModel,
}
