"""The routes under /models and /datasets."""

from typing import Annotated, Any, Literal

from pydantic import Field

from app.engine.kmeans.variants import ALGORITHMS
from app.schemas.classify import Predictions
from app.schemas.cluster import Weighted
from app.schemas.common import (
    Cell,
    ColumnRole,
    Naming,
    OutputOptions,
    PageOptions,
    Preparation,
    Response,
    RowOptions,
    RowsResponse,
    WarningNote,
)
from app.schemas.values import Key, Many, Name, PerRow, one_of


class PredictOptions(OutputOptions):
    include: Many[
        Annotated[str, one_of("distances", "center_distances", "memberships", "neighbors")]
    ] = []


class RowCount(Response):
    value: Cell
    rows: int


class ResultSummary(Response):
    counts: list[RowCount] = Field(
        description="By cluster, by class, or by whether it is an outlier"
    )
    mean: float | None = Field(description="Of the distances, the scores or the predicted values")


class PredictResponse(Predictions, RowsResponse):
    """The fields depend on the kind of model."""

    model_id: str
    labels: list[int | None] | None = None
    distances: list[float | None] | None = None
    center_distances: list[list[float] | None] | None = None
    memberships: list[list[float] | None] | None = None
    threshold: float | None = None
    scores: list[float | None] | None = None
    outliers: list[int] | None = None
    summary: ResultSummary | None = Field(None, description="With `source`, in place of all by row")
    output: str | None = None


class UpdateOptions(Naming, Weighted, RowOptions):
    target: PerRow | None = Field(
        None, description="For a KNN model; by default the column that it was fitted with"
    )


class NameOptions(Naming):
    name: Name


class ListOptions(PageOptions):
    name: Key | None = None
    kind: Annotated[str, one_of(*ALGORITHMS, "outliers", "knn")] | None = None


class ModelSummary(Response):
    model_id: str
    kind: str
    name: str | None
    created_at: str
    expires_at: str | None
    n_rows: int
    k: int | None


class ModelDescription(ModelSummary):
    preparation: Preparation
    details: dict[str, Any] = Field(description="What was fitted; the fields depend on `kind`")


class UpdatedModel(ModelDescription):
    warnings: list[WarningNote]


class ModelList(Response):
    models: list[ModelSummary] = Field(description="Newest first")
    next: str | None = Field(description="Pass it as `after` for the next page")


class DatasetDescription(Response):
    dataset_id: str
    created_at: str
    expires_at: str
    n_rows: int
    n_columns: int
    columns: list[ColumnRole] = Field(description="How a fit with no options would use each column")
    preview: list[list[Cell]] = Field(description="The first rows and columns")
    warnings: list[WarningNote]


class JobDescription(Response):
    job_id: str
    status: Literal["queued", "running", "succeeded", "failed", "cancelled"]
    progress: float = Field(ge=0, le=1)
    stage: str
    error: str | None
    created_at: str
    expires_at: str | None


class Status(Response):
    status: str
    version: str
