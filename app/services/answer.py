"""What a use case gives back: its result, and what the other formats need besides."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Generic, Self, TypeVar

from app.engine.arrays import Matrix
from app.models.base import Prediction
from app.results import ByRow, Result, RowIds
from app.schemas.cross_validate import Validation
from app.services.projection import Projection
from app.tables.table import RESULT_PREFIX, Table

Response = TypeVar("Response", bound=Result, covariant=True)


@dataclass(frozen=True)
class CsvTable:
    """Result columns, after the caller's own where there are any."""

    results: Mapping[str, ByRow]
    table: Table | None = None

    @classmethod
    def of(cls, prediction: Prediction, table: Table | None, ids: RowIds | None) -> Self:
        """Where the queries came in no table, their ids lead."""
        columns = prediction.csv_columns()
        if table is not None or ids is None:
            return cls(columns, table)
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


@dataclass(frozen=True)
class Answer(Generic[Response]):
    result: Response
    csv: CsvTable | None = None
    projection: Projection | None = None  # for a report
    held_out: HeldOut | None = None  # for a report


@dataclass(frozen=True)
class ModelFile:
    model_id: str
    pieces: Sequence[bytes | memoryview]
