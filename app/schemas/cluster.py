"""POST /cluster."""

from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

from app.engine.kmeans.search import EFFORTS
from app.engine.kmeans.starts import STARTS
from app.limits import MAX_K
from app.schemas.common import Cell, FitOptions, FitResponse, Response
from app.schemas.values import Amount, Column, Count, Key, Many, NotBoolean, PerRow, one_of

K = Annotated[int, Field(ge=1, le=MAX_K), NotBoolean]
Init = Annotated[str, one_of(*STARTS)]
Effort = Annotated[str, one_of(*EFFORTS)]


class ClusterOptions(FitOptions):
    k: K | None = Field(None, description="The number of clusters")
    algorithm: Annotated[str, one_of("kmeans")] = "kmeans"
    init: Init = Field(
        "auto", description="`auto` searches for the global optimum; a named start runs once"
    )
    effort: Effort = Field("standard", description="How hard `init=auto` searches, counted in work")
    n_init: Annotated[Count, Field(le=10_000)] = Field(
        1, description="Independent runs, of which the best is kept"
    )
    max_iter: Annotated[Count, Field(le=1_000_000)] = Field(
        300, description="Iterations on all rows, per run"
    )
    tol: Amount = Field(
        1e-4,
        description="Stop when the centres' squared shift is under this share of the error per row",
    )
    max_inertia: Amount | None = Field(None, description="Stop once the error is this low")
    sample_weight: PerRow | None = Field(None, description="A column, or a weight for each row")
    align_to: Key | None = Field(
        None, description="An earlier model whose cluster numbers, and by default whose k, to keep"
    )
    compare_to: Column | None = Field(
        None, description="A column of known groups to cross with the clusters"
    )
    include: Many[Literal["distances", "center_distances"]] = []

    @model_validator(mode="after")
    def _nothing_idle(self) -> Self:
        if self.given("effort") and self.init != "auto":
            raise ValueError("`effort` applies to `init=auto` only.")
        return self


class ColumnSummary(Response):
    """Numbers have the statistics; categories have `shares`."""

    name: str
    mean: float | None = None
    median: float | None = None
    std: float | None = None
    min: float | None = None
    max: float | None = None
    missing: int | None = None
    shares: dict[str, float] | None = None


class Distinction(Response):
    column: str
    category: Cell = None
    value: float = Field(description="The cluster's mean, or its share of the category")
    overall: float
    effect: float = Field(description="The difference, in standard deviations of all rows")


class TypicalRow(Response):
    row: int
    id: Cell = None
    values: dict[str, Cell]


class Profile(Response):
    description: str
    distinctive: list[Distinction]
    columns: list[ColumnSummary]
    typical_rows: list[TypicalRow]


class Cluster(Response):
    cluster: int
    size: int
    radius: float
    mean_distance: float
    profile: Profile | None = None


class Comparison(Response):
    column: str
    groups: list[Cell]
    counts: list[list[int]] = Field(description="A row for each cluster, a column for each group")
    adjusted_rand_index: float


class ClusterResponse(FitResponse):
    k: int
    labels: list[int | None]
    centers: list[list[float]] = Field(
        description="In the data's units; a category's value is its share"
    )
    center_columns: list[str]
    inertia: float = Field(description="The sum of squared distances, in the prepared space")
    n_iter: int
    converged: bool
    clusters: list[Cluster]
    comparison: Comparison | None = None
    distances: list[float | None] | None = None
    center_distances: list[list[float] | None] | None = None
