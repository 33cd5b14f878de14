"""What POST /cluster answers."""

from dataclasses import dataclass
from typing import Annotated, NotRequired, Self, TypedDict

from app.engine.choose_k.verdict import Confidence, Verdict
from app.models.clusters import ClusterPrediction, ShownCenters
from app.results import Cell, Integers, NumberByRow, Numbers, Result, about
from app.schemas.common import FitResponse


class Canopy(TypedDict):
    center: Numbers
    rows: Integers


Figure = float | str | None  # A date is text.


class ColumnSummary(TypedDict):
    """Numbers have the statistics, categories have `shares`, and ratings have both."""

    name: str
    mean: NotRequired[Figure]
    median: NotRequired[Figure]
    std: NotRequired[float | None]
    min: NotRequired[Figure]
    max: NotRequired[Figure]
    missing: NotRequired[int]
    shares: NotRequired[dict[str, float]]


class Distinction(TypedDict):
    column: str
    category: NotRequired[Cell]
    value: Annotated[Figure, about("The cluster's mean, or its share of the category")]
    overall: Figure
    effect: Annotated[float, about("The difference, in standard deviations of all rows")]


class TypicalRow(TypedDict):
    row: int
    id: NotRequired[Cell]
    values: dict[str, Cell]


class Condition(TypedDict):
    column: str
    operator: Annotated[str, about("`<=`, `>`, `=` or `!=`. A gap meets neither of the first two")]
    value: Cell


class Rule(TypedDict):
    text: str
    conditions: Annotated[list[Condition], about("At most three, which must all hold")]
    precision: Annotated[float, about("The share of the rows that meet it that are in the cluster")]
    recall: Annotated[float, about("The share of the cluster that meets it")]


class Profile(TypedDict):
    description: str
    rule: NotRequired[Rule]
    weight: Annotated[float, about("Of its rows, by `sample_weight`; without that, their number")]
    distinctive: list[Distinction]
    columns: list[ColumnSummary]
    effects: Annotated[list[float], about("As in `distinctive`, for each of `columns` with a mean")]
    typical_rows: list[TypicalRow]


class Cluster(TypedDict):
    cluster: int
    size: int
    radius: float
    mean_distance: float
    typical: Annotated[list[int], about("The rows nearest to its centre")]
    typical_ids: NotRequired[list[Cell]]
    profile: NotRequired[Profile]


class Comparison(TypedDict):
    column: str
    groups: list[Cell]
    counts: Annotated[list[list[int]], about("A row for each cluster, a column for each group")]
    adjusted_rand_index: float


class Alternative(TypedDict):
    k: int
    reason: str


@dataclass(kw_only=True)
class Grounds(Result):
    """Why Kindred chose this k."""

    confidence: Annotated[Confidence, about("Where Kindred chose k")]
    reason: str
    stability: Annotated[
        float | None,
        about("The mean adjusted Rand index between these labels and refits on resamples"),
    ]
    alternatives: list[Alternative]

    @classmethod
    def of(cls, verdict: Verdict) -> Self:
        return cls(
            confidence=verdict.confidence,
            reason=verdict.reason,
            stability=verdict.stability,
            alternatives=[{"k": each.k, "reason": each.reason} for each in verdict.alternatives],
        )


@dataclass(kw_only=True)
class Silhouette(Result):
    silhouette: float | None
    silhouette_rows: Annotated[int, about("Fewer than all where it is an estimate")]
    silhouettes: NumberByRow | None = None


@dataclass(kw_only=True)
class CanopyCover(Result):
    t1: float
    t2: float
    canopies: list[Canopy]


@dataclass(kw_only=True)
class SourceFit(Result):
    output: str | None
    estimated: Annotated[
        list[str], about("With `source`: the figures of the profiles that come from a sample")
    ]


@dataclass(kw_only=True)
class ClusterResponse(FitResponse):
    k: int
    algorithm: str
    grounds: Grounds | None = None
    inertia: Annotated[float, about("The sum of squared distances, in the prepared space")]
    objective: Annotated[float | None, about("What the algorithm minimised, if not `inertia`")] = (
        None
    )
    n_iter: int
    converged: bool
    centers: ShownCenters
    clusters: list[Cluster]
    comparison: Comparison | None = None
    silhouette: Silhouette | None = None
    canopies: CanopyCover | None = None
    on_source: SourceFit | None = None
    by_row: ClusterPrediction | None = None
