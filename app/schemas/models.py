"""The routes under /models."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Annotated, Any, Self, TypedDict

from pydantic import Field, model_validator

from app.models.base import Legend, Prediction
from app.models.kinds import KINDS
from app.results import Cell, Result, about
from app.schemas.cluster import Weighted
from app.schemas.common import (
    AboutModel,
    Naming,
    Options,
    OutputOptions,
    PageOptions,
    RowOptions,
    RowsResponse,
    WithWarnings,
)
from app.schemas.drift import PredictedRows
from app.schemas.neighbors import SearchOptions
from app.schemas.values import Column, Ids, Key, Many, Name, PerRow, Place, one_of
from app.tables.preparation.plan import Preparation

_EXTRAS = dict.fromkeys(extra for kind in KINDS.values() for extra in kind.extras)


class PredictOptions(SearchOptions, OutputOptions):
    include: Many[Annotated[str, one_of(*_EXTRAS)]] = []

    @property
    def only_predicts(self) -> bool:
        return self.output is None

    @model_validator(mode="after")
    def _reports_on_rows(self) -> Self:
        if self.source is not None and self.wants_report:
            raise ValueError("A prediction on a `source` has no report. Its JSON has a summary.")
        return self


class UpdateOptions(Naming, Weighted, RowOptions):
    target: PerRow | None = Field(
        None, description="For a KNN model; by default the column that it was fitted with"
    )
    remove_ids: Ids | None = Field(
        None, description="For a neighbours model: rows to drop, with or without `data`"
    )


class NameOptions(Naming):
    name: Name


class ExportOptions(Options):
    format: Annotated[str, one_of("kindred", "sql")] = Field(
        "kindred", description="A model file, or for k-means one SELECT that adds `kindred_cluster`"
    )
    table: Place | None = Field(None, description="For SQL: the table to read, as `schema.name`")
    columns: Many[Column] | None = Field(
        None, description="For SQL: the table's names for the model's columns, if they differ"
    )

    @model_validator(mode="after")
    def _table_with_sql(self) -> Self:
        if self.format == "sql" and self.table is None:
            raise ValueError("`format=sql` needs `table`, the name of the table to read.")
        if self.format != "sql" and (idle := self.given("table", "columns")):
            raise ValueError(f"`{idle[0]}` needs `format=sql`.")
        return self


class ListOptions(PageOptions):
    name: Key | None = None
    kind: Annotated[str, one_of(*KINDS)] | None = None
    named: bool | None = Field(
        None, description="Only those that have had a name, or only the rest"
    )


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
    release: Annotated[str, about("The release of Kindred that fitted it")]
    preparation: Preparation
    details: Annotated[Mapping[str, Any], about("What was fitted; the fields depend on `kind`")]


@dataclass(kw_only=True)
class UpdatedModel(ModelDescription, WithWarnings):
    pass


@dataclass(kw_only=True)
class ModelList(Result):
    models: Annotated[list[ModelSummary], about("Newest first")]
    next: Annotated[str | None, about("Pass it as `after` for the next page")]
