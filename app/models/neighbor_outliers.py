"""The outlier model of the textbook detectors: all training rows, and what was learnt from them."""

from dataclasses import dataclass, field
from typing import Literal, NotRequired, Self, cast

import numpy as np

from app.engine.arrays import Indices, Vector
from app.engine.context import Context
from app.engine.outliers.detectors import SAMPLES, Detector, Ensemble, KDistance, Lof
from app.engine.outliers.lof import Densities
from app.lazy import Lazy
from app.limits import MAX_NEIGHBORS
from app.models.container import Arrays
from app.models.outliers import OutlierModel
from app.models.parts import COORDINATE, NO_OTHER_FIELDS, Facts, PartReader, Parts, require
from app.models.reasons import Surroundings
from app.models.training_rows import TrainingRows
from app.tables.preparation.apply import Prepared
from app.tables.preparation.plan import Plan

Method = Literal["lof", "knn", "ensemble"]


@NO_OTHER_FIELDS
class _OutlierFacts(Facts):
    method: Method
    threshold: float
    knows_own_rows: NotRequired[bool]  # not in version 1


@dataclass(frozen=True, kw_only=True, eq=False)
class NeighborOutlierModel(OutlierModel):
    training: TrainingRows
    detector: Detector
    knows_own_rows: bool = True
    _for_index: Lazy[Detector] = field(default_factory=Lazy)  # in the order of the index

    @classmethod
    def of(
        cls, plan: Plan, training: TrainingRows, method: str, detector: Detector, threshold: float
    ) -> Self:
        return cls(
            plan=plan,
            n_rows=len(training.location_of),
            k=int(detector.ks[-1]),
            method=method,
            threshold=threshold,
            training=training,
            detector=detector,
            _for_index=Lazy(detector),
        )

    def parts(self) -> Parts:
        facts = _OutlierFacts(
            n_rows=self.n_rows, k=self.k, method=cast(Method, self.method), threshold=self.threshold
        )
        if self.knows_own_rows:
            facts["knows_own_rows"] = True
        return Parts(facts, self.training.arrays() | _detector_arrays(self.detector))

    @classmethod
    def from_parts(cls, plan: Plan, reader: PartReader) -> Self:
        facts, training = reader.facts(_OutlierFacts), TrainingRows.read(reader, plan.metric)
        ks = reader.array("ks", "c", np.int64, positive=True)
        require(ks.max() == ks[-1] == facts["k"] < min(len(training.locations), MAX_NEIGHBORS + 1))
        knows_own_rows = facts.setdefault("knows_own_rows", False)
        detector = _read_detector(facts["method"], ks, knows_own_rows, reader)
        return cls(plan=plan, training=training, detector=detector, **facts)

    @property
    def ks(self) -> Indices:
        return self.detector.ks

    def score(self, prepared: Prepared, context: Context) -> tuple[Vector, None]:
        index = self.training.index(context)
        require(len(index) == len(self.training.locations))  # only the index can tell copies
        context.expect(len(prepared.matrix) * index.least_query_work)
        detector = self._for_index.get(
            lambda: self.detector.reordered(self.training.location_of[index.first_row])
        )
        return detector.score(index, prepared.matrix, context), None

    def surroundings(self, context: Context) -> Surroundings:
        index = self.training.index(context)
        return Surroundings(index, index.locations, lambda rows: rows)

    @property
    def row_work(self) -> float:
        return 2 * self.training.query_work  # A flagged row is searched for again.

    @property
    def nbytes(self) -> int:
        return super().nbytes + self.training.index_bytes


def _detector_arrays(detector: Detector) -> Arrays:
    match detector:
        case Lof(Densities(ks, k_distance, density)):
            return {"ks": ks, "k_distance": k_distance, "density": density}
        case Ensemble(lof, samples, means, deviations):
            own = {"samples": samples, "means": means, "spreads": deviations}
            return _detector_arrays(lof) | own
    return {"ks": detector.ks}


def _read_detector(
    method: Method, ks: Indices, knows_own_rows: bool, reader: PartReader
) -> Detector:
    if method == "knn":
        return KDistance(ks)
    k_distance, density = (reader.array(n, "mc", positive=True) for n in ("k_distance", "density"))
    lof = Lof(Densities(ks, k_distance, density, knows_own_rows))
    if method == "lof":
        return lof
    samples = reader.array("samples", "sd", limit=COORDINATE)
    require(len(samples) % SAMPLES == 0)
    return Ensemble(
        lof, samples, reader.array("means", "2"), reader.array("spreads", "2", positive=True)
    )
