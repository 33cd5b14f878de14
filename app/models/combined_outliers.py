"""The outlier model of the combined detector, which holds only a sample of its training rows."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import Annotated, Literal, Self

import numpy as np
from pydantic import Field

from app.engine.arrays import Indices, Labels, Mask, MaskMatrix, Matrix, Vector
from app.engine.context import Context
from app.engine.kernels.distance.rough import MOST_TURNS
from app.engine.kernels.outliers import Frame, References
from app.engine.neighbors.index import NeighborIndex
from app.engine.outliers.combined import FAR_GROUPS, NEAR_GROUPS, THRESHOLD, Combined
from app.engine.outliers.frame import Layout
from app.engine.outliers.rarity import NO_EVIDENCE, rarity_scores
from app.engine.points import rows_of
from app.lazy import Lazy
from app.models.container import Arrays
from app.models.outliers import OutlierModel
from app.models.parts import COORDINATE, NO_OTHER_FIELDS, Facts, PartReader, Parts, require
from app.models.reasons import Surroundings
from app.models.training_rows import index_bytes
from app.results import Array
from app.tables.preparation.apply import Prepared
from app.tables.preparation.encode import MISSING, UNSEEN
from app.tables.preparation.plan import Feature, Plan, spans

COMBINED = "combined"
_K = 8  # about the rank of the neighbours that it measures to, within its sample
_LARGEST = 1e9  # of anything in float32
_BLOCK_CELLS = 1 << 18


@NO_OTHER_FIELDS
class _Facts(Facts):
    method: Literal["combined"]
    threshold: float
    middle: Annotated[float, Field(ge=-100, le=100)]
    reach: Annotated[float, Field(ge=1e-3, le=1e3)]
    resolution: Annotated[float, Field(ge=1e-3, le=1e9)]


@dataclass(frozen=True, kw_only=True, eq=False)
class CombinedOutlierModel(OutlierModel):
    detector: Combined
    ordinary: Matrix  # prepared rows, with which a flagged one is compared
    rarity: (
        Matrix  # by prepared column: the score of that level, and of an unseen one in its category
    )
    _surroundings: Lazy[Surroundings] = field(default_factory=Lazy)

    @classmethod
    def fit(cls, prepared: Prepared, is_steady: Mask, seed: int, context: Context) -> Self:
        plan = prepared.plan
        detector, ordinary = Combined.fit(prepared.matrix, _layout(plan, is_steady), seed, context)
        rarity = np.full((2, plan.width), NO_EVIDENCE)
        for (feature, span), codes in zip(
            spans(prepared.encoded.features), prepared.encoded.values, strict=True
        ):
            if feature.kind == "category":
                own = prepared.select(codes)
                scores = rarity_scores(np.bincount(own[own >= 0], minlength=feature.width))
                rarity[0, span] = np.where(np.array(feature.keys) == "", NO_EVIDENCE, scores[:-1])
                rarity[1, span] = scores[-1]
        return cls(
            plan=plan,
            n_rows=len(prepared.matrix),
            k=_K,
            method=COMBINED,
            threshold=THRESHOLD,
            detector=detector,
            ordinary=ordinary,
            rarity=rarity,
        )

    def parts(self) -> Parts:
        detector, frame = self.detector, self.detector.frame
        facts = _Facts(
            n_rows=self.n_rows,
            k=self.k,
            method="combined",
            threshold=self.threshold,
            middle=detector.middle,
            reach=detector.reach,
            resolution=detector.resolution,
        )
        arrays: Arrays = {name: array for name, array in frame._asdict().items() if array.size}
        arrays |= {
            "far": detector.far.points,
            "near": detector.near.points,
            "gaps": detector.near.gaps,
        }
        return Parts(facts, arrays | {"ordinary": self.ordinary, "rarity": self.rarity})

    @classmethod
    def from_parts(cls, plan: Plan, reader: PartReader) -> Self:
        facts, no_gaps = reader.facts(_Facts), np.empty(0, np.float32)

        def singles(name: str, dimensions: str, limit: float = _LARGEST) -> Array:
            return reader.array(name, dimensions, np.float32, limit=limit)

        def optional(
            name: str, dimensions: str, empty: tuple[int, ...], limit: float = _LARGEST
        ) -> Array:
            return (
                singles(name, dimensions, limit)
                if reader.has(name)
                else np.empty(empty, np.float32)
            )

        frame = Frame(
            reader.array("columns", "d", np.int64),
            reader.array("centers", "d", limit=COORDINATE),
            reader.array("units", "d", limit=1e150, positive=True),
            optional("whitener", "xx", (0, 0), 1e4),
            optional("slopes", "xx", (0, 0), 1e4),
            optional("offsets", "x", (0,), 1e20),
            optional("limits", "2x", (2, 0)),
        )
        require(np.array_equal(np.sort(frame.columns), np.arange(plan.width)))
        require(
            len(frame.offsets) == frame.limits.shape[1] == reader.sizes.get("x", 0) <= plan.width
        )
        far = References(singles("far", "fd"), FAR_GROUPS, no_gaps)
        near = References(singles("near", "nd"), NEAR_GROUPS, singles("gaps", "n"))
        for points, count, _ in (far, near):
            require(len(points) % count == 0 and 2 <= len(points) // count <= MOST_TURNS)
        require(near.gaps.min() >= 0)
        return cls(
            plan=plan,
            n_rows=facts["n_rows"],
            k=facts["k"],
            method=COMBINED,
            threshold=facts["threshold"],
            detector=Combined(
                frame, far, near, facts["middle"], facts["reach"], facts["resolution"]
            ),
            ordinary=reader.array("ordinary", "od", limit=COORDINATE),
            rarity=reader.array("rarity", "2d"),
        )

    @property
    def ks(self) -> Indices:
        return np.array([self.k])

    def score(self, prepared: Prepared, context: Context) -> tuple[Vector, Labels]:
        context.expect(len(prepared.matrix) * self.detector.row_work / 10)
        scores, culprits = self.detector.score(prepared.matrix, context)
        if self.plan.missing == "fill" and (self.plan.tabular or prepared.issues.filled):
            self._excuse_gaps(prepared, scores, culprits, context)
        for (feature, span), codes in zip(
            spans(prepared.encoded.features), prepared.encoded.values, strict=True
        ):
            if feature.kind == "category" and self.rarity[:, span].max() > NO_EVIDENCE:
                by_code = np.append(self.rarity[0, span], [0, 0])
                by_code[[UNSEEN, MISSING]] = self.rarity[1, span.start], NO_EVIDENCE
                rarity = by_code[prepared.select(codes)]
                culprits[(rarity >= THRESHOLD) & (culprits < 0)] = span.start
                np.maximum(scores, rarity, out=scores)
        return scores, culprits

    def _excuse_gaps(
        self, prepared: Prepared, scores: Vector, culprits: Labels, context: Context
    ) -> None:
        """Score rows again with what is expected in each gap, since a median there can look strange."""
        encoded, has_gap = prepared.encoded, np.zeros(prepared.table.n_rows, np.bool_)
        columns = list(zip(spans(encoded.features), encoded.values, strict=True))
        for (feature, _), values in columns:
            has_gap |= _gaps(feature, values).any(axis=1)
        places, size = np.flatnonzero(prepared.select(has_gap)), _BLOCK_CELLS // self.plan.width + 1
        for start in range(0, len(places), size):
            with context.scope():
                some = places[start : start + size]
                unknown = np.zeros((len(some), self.plan.width), np.bool_)
                for (feature, span), values in columns:
                    unknown[:, span] = _gaps(feature, values[prepared.rows(some)])
                for place in self.plan.locations:
                    unknown[:, place.axes] = unknown[:, place.axes].any(axis=1, keepdims=True)
                rows = rows_of(prepared.matrix, some, context)
                np.copyto(
                    rows, self._means, where=unknown
                )  # This is all that is expected of a category.
                scores[some], culprits[some] = self.detector.score(
                    self.detector.completed(rows, unknown), context
                )

    @cached_property
    def _means(self) -> Vector:
        return np.asarray(self.ordinary.mean(axis=0))

    def surroundings(self, context: Context) -> Surroundings:
        def mended(rows: Matrix, culprits: Labels) -> Matrix:
            return self.detector.completed(rows, culprits[:, None] == np.arange(rows.shape[1]))

        def build() -> Surroundings:
            index = NeighborIndex(self.detector.view(self.ordinary), "euclidean", context)
            return Surroundings(index, self.ordinary[index.first_row], self.detector.view, mended)

        return self._surroundings.get(build)

    @property
    def row_work(self) -> float:
        """Explaining a row costs far more than scoring it, and the first builds a small index."""
        first = 100 * self.ordinary.size * (self._surroundings.value is None)
        return 4 * self.detector.row_work + 2_000 * self.plan.width + first

    @property
    def nbytes(self) -> int:
        return super().nbytes + index_bytes(self.ordinary, len(self.ordinary))


def _gaps(feature: Feature, values: Array) -> MaskMatrix:
    if feature.kind != "category":
        return np.asarray(np.isnan(values))
    own_level = feature.keys.index("") if "" in feature.keys else MISSING
    return np.asarray((values == own_level) | (values == MISSING))[:, None]


def _layout(plan: Plan, is_steady: Mask) -> Layout:
    is_level = np.zeros(plan.width, np.bool_)
    for span in plan.categories or ():
        is_level[span] = True
    shared = [np.array(place.axes) for place in plan.locations]
    if plan.has_one_unit:
        shared = [np.flatnonzero(~is_level)]
    return Layout(
        is_level, is_steady, shared, -plan.steps.offset / plan.steps.unit, plan.column_ranks
    )
