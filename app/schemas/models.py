"""The routes under /models."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Annotated, Any

from pydantic import Field
from typing_extensions import TypedDict

from app.models.base import Legend, Prediction
from app.models.kinds import KINDS
from app.results import Cell, Result, about
from app.schemas.cluster import Weighted
from app.schemas.common import (
    AboutModel,
    Naming,
    OutputOptions,
    PageOptions,
    RowOptions,
    RowsResponse,
    WithWarnings,
)
from app.schemas.drift import PredictedRows
from app.schemas.neighbors import SearchOptions
from app.schemas.values import Ids, Key, Many, Name, PerRow, one_of
from app.tables.preparation.plan import Preparation

_EXTRAS = dict.fromkeys(extra for kind in KINDS.values() for extra in kind.extras)


class PredictOptions(SearchOptions, OutputOptions):
    include: Many[Annotated[str, one_of(*_EXTRAS)]] = []


class UpdateOptions(Naming, Weighted, RowOptions):
    target: PerRow | None = Field(
        None, description="For a KNN model; by default the column that it was fitted with"
    )
    remove_ids: Ids | None = Field(
        None, description="For a neighbours model: rows to drop, with or without `data`"
    )


class NameOptions(Naming):
    name: Name


class ListOptions(PageOptions):
    name: Key | None = None
    kind: Annotated[str, one_of(*KINDS)] | None = None


class RowCount(TypedDict):
    value: Cell
    rows: int


class ResultSummary(TypedDict):
    counts: Annotated[list[RowCount], about("By cluster, by class, or by whether it is an outlier")]
    mean: Annotated[float | None, about("Of the distances, the scores or the predicted values")]


@dataclass(kw_only=True)
class SourcePrediction(Result):
    legend: Legend | None = None
    summary: Annotated[ResultSummary, about("With `source`, in place of all by row")]
    output: str | None


@dataclass(kw_only=True)
class PredictResponse(RowsResponse, PredictedRows, AboutModel):
    """The fields depend on the kind of model."""

    model_id: str
    by_row: Prediction | None = None
    on_source: SourcePrediction | None = None


@dataclass(kw_only=True)
class ModelSummary(AboutModel):
    model_id: str
    kind: str
    name: Annotated[str | None, about("The last that it was given")]
    names: Annotated[Sequence[str], about("Those that now lead to it")]
    created_at: str
    expires_at: str | None
    n_rows: int
    k: int | None


@dataclass(kw_only=True)
class ModelDescription(AboutModel):
    model_id: str
    summary: ModelSummary
    preparation: Preparation
    details: Annotated[Mapping[str, Any], about("What was fitted; the fields depend on `kind`")]


@dataclass(kw_only=True)
class UpdatedModel(ModelDescription, WithWarnings):
    pass


@dataclass(kw_only=True)
class ModelList(Result):
    models: Annotated[list[ModelSummary], about("Newest first")]
    next: Annotated[str | None, about("Pass it as `after` for the next page")]
