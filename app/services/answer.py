"""What a use case gives back: its result, and what the other formats need besides."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Self

import polars as pl

from app.engine.arrays import Matrix
from app.engine.choose_k.verdict import Verdict
from app.models.base import Prediction
from app.results import ByRow, Result, RowIds
from app.schemas.common import DataOptions
from app.schemas.cross_validate import Validation
from app.services.projection import Projection
from app.tables.preparation.plan import Plan
from app.tables.row_ids import id_series
from app.tables.table import RESULT_PREFIX, Table


def columns_of(prediction: Prediction, options: DataOptions) -> dict[str, ByRow]:
    if options.format == "npy":
        return {"result": prediction.main_result()}
    return prediction.flat_columns()


@dataclass(frozen=True)
class ResultTable:
    """Columns of results. CSV puts them after the caller's own, and Parquet after the ids."""

    results: Mapping[str, ByRow]
    table: Table | None = None
    ids: pl.Series | None = None

    @classmethod
    def beside(
        cls, results: Mapping[str, ByRow], table: Table, plan: Plan, options: DataOptions
    ) -> Self:
        has_ids = options.format in ("parquet", "arrow")
        return cls(results, table, id_series(table, plan, options.id_column) if has_ids else None)

    @classmethod
    def of(
        cls, prediction: Prediction, table: Table, plan: Plan, options: DataOptions
    ) -> Self | None:
        """Tabulate a prediction, if the caller wants that."""
        if not options.wants_table:
            return None
        return cls.beside(columns_of(prediction, options), table, plan, options)

    @classmethod
    def by_id(cls, prediction: Prediction, ids: RowIds, options: DataOptions) -> Self | None:
        """Where the queries came in no table, their ids lead."""
        if not options.wants_table:
            return None
        columns = columns_of(prediction, options)
        return cls({"id": ids} | {RESULT_PREFIX + name: each for name, each in columns.items()})

    @classmethod
    def of_records(cls, records: Sequence[Mapping[str, Any]]) -> Self:
        """Tabulate the members that are single values, and so fit in a cell."""
        first = records[0]
        names = [
            name for name, value in first.items() if isinstance(value, str | float | int | None)
        ]
        return cls({name: [record[name] for record in records] for name in names})


@dataclass(frozen=True)
class HeldOut:
    """How a model did on rows that it had not seen."""

    validation: Validation
    pairs: Matrix | None  # each row's actual and predicted value, where it has a target
    importance: Mapping[str, float] | None = None


@dataclass(frozen=True)
class Origin:
    """What the caller sent or named."""

    data: Table | None = None
    queries: Table | None = None
    source: str | None = None
    model: str = ""  # the id or name in the path


@dataclass(frozen=True)
class Answer[Response: Result]:
    result: Response
    table: ResultTable | None = None
    # The rest is for a report.
    projection: Projection | None = None
    held_out: HeldOut | None = None
    verdict: Verdict | None = None
    plan: Plan | None = None  # where the result does not describe it
    origin: Origin = field(default_factory=Origin)


@dataclass(frozen=True)
class ModelFile:
    model_id: str
    format: str
    pieces: Sequence[bytes | memoryview]
