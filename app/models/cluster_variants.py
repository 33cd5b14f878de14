"""Models of clusters that are more than their centres."""

import numpy as np

from app.engine.arrays import Cube, Data, Matrix
from app.engine.context import Context
from app.engine.kmeans.variants.segments import Segments
from app.engine.kmeans.variants.soft import (
    LEAST_FUZZINESS,
    FuzzyCenters,
    PossibilisticCenters,
    SoftCenters,
    SphericalGaussians,
)
from app.models.clusters import ClusterModel
from app.models.container import Arrays
from app.models.parts import COORDINATE, PartReader, require


class _SoftModel[Soft: SoftCenters](ClusterModel[Soft]):
    extras = (*ClusterModel.extras, "memberships")

    def _memberships(self, rows: Data, context: Context) -> Matrix:
        return self.shape.memberships(rows, context)


def _read_fuzziness(reader: PartReader) -> float:
    fuzziness = float(reader.array("fuzziness", "1")[0])
    require(fuzziness >= LEAST_FUZZINESS)
    return fuzziness


class FuzzyModel(_SoftModel[FuzzyCenters]):
    kind = "fuzzy"

    def _shape_arrays(self) -> Arrays:
        return {"fuzziness": np.array([self.shape.fuzziness])}

    @staticmethod
    def _read_shape(centers: Matrix, reader: PartReader) -> FuzzyCenters:
        return FuzzyCenters(centers, _read_fuzziness(reader))


class PossibilisticModel(_SoftModel[PossibilisticCenters]):
    kind = "possibilistic"

    def _shape_arrays(self) -> Arrays:
        return {"fuzziness": np.array([self.shape.fuzziness]), "scales": self.shape.scales}

    @staticmethod
    def _read_shape(centers: Matrix, reader: PartReader) -> PossibilisticCenters:
        scales = reader.array("scales", "k", positive=True)
        return PossibilisticCenters(centers, _read_fuzziness(reader), scales)


class ProbabilisticModel(_SoftModel[SphericalGaussians]):
    kind = "probabilistic"

    def _shape_arrays(self) -> Arrays:
        return {"scales": self.shape.variances, "priors": self.shape.priors}

    @staticmethod
    def _read_shape(centers: Matrix, reader: PartReader) -> SphericalGaussians:
        variances, priors = (reader.array(n, "k", positive=True) for n in ("scales", "priors"))
        return SphericalGaussians(centers, variances, priors)


class SegmentsModel(ClusterModel[Segments]):
    kind = "segments"

    def _shape_arrays(self) -> Arrays:
        return {"axes": self.shape.axes, "halves": self.shape.halves}

    @staticmethod
    def _read_shape(centers: Matrix, reader: PartReader) -> Segments:
        axes = reader.array("axes", "kd", limit=COORDINATE)
        return Segments(centers, axes, reader.array("halves", "k", limit=COORDINATE))

    @property
    def segment_ends(self) -> Cube:
        return self.shape.ends[self.shown_order]
