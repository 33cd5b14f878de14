"""The options and response fields that routes share."""

from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Annotated, Any, ClassVar, Literal, Self

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, field_validator, model_validator

from app.engine.kernels.distance.exact import METRICS
from app.errors import WarningNote
from app.results import ALWAYS_WRITTEN, Cell, Result, RowIds, about, written_as
from app.schemas.values import (
    ByColumn,
    Column,
    Count,
    Key,
    Many,
    Name,
    NotBoolean,
    Place,
    Positive,
    Value,
    Weight,
    one_of,
)
from app.store.entries import ID
from app.tables.columns.role import MOST_LEVELS
from app.tables.preparation.plan import Preparation
from app.tables.preparation.scaling import SCALERS

_MARKS = {
    "comma": ",",
    "semicolon": ";",
    "tab": "\t",
    "\\t": "\t",
    "pipe": "|",
    "space": " ",
    "point": ".",
    "dot": ".",
}
READING = ("delimiter", "decimal", "header", "sheet", "columns")  # options on how to read a file
_OF_AN_UPLOAD = ("dataset", "index", *READING)
TABLE_FORMATS = ("csv", "parquet", "arrow")
_EXTRAS_WITH_COLUMNS = {
    "distances",
    "center_distances",
    "memberships",
    "silhouettes",
    "probabilities",
}
_MOST_MISSING_VALUES = 100  # Every model keeps them, and every column is searched for them.
_NAMING_DATA = ("dataset", "queries_dataset", "source", "query_ids", "remove_ids")


def _mark(value: Any) -> Any:
    return _MARKS.get(value.lower(), value) if isinstance(value, str) else value


def _header(value: Any) -> Any:
    if type(value) is int or (isinstance(value, str) and value.isdigit()):
        if int(value) < 1:
            raise ValueError("it should be true, false, or a line number from 1")
        return int(value)
    return value


def format_option() -> Any:
    return Field("json", description="The form of the answer. `Accept` works too")


class Options(BaseModel):
    model_config = ConfigDict(
        extra="forbid", frozen=True, protected_namespaces=(), defer_build=True
    )

    formats: ClassVar[tuple[str, ...]] = ("json",)

    def given(self, *names: str) -> list[str]:
        """List those of these options that the caller set to something other than the default."""
        fields = type(self).model_fields
        return [
            n for n in names if n in self.model_fields_set and getattr(self, n) != fields[n].default
        ]

    @property
    def only_predicts(self) -> bool:
        """Whether a request with these options applies a model and leaves nothing behind."""
        return False

    @property
    def wants_report(self) -> bool:
        return False

    @property
    def names_data(self) -> bool:
        """Whether the request points to data elsewhere, so that its own size says nothing."""
        return bool(self.given(*_NAMING_DATA))


class FileOptions(Options):
    """How to read the data."""

    columns: Many[Column] | None = Field(None, description="Names for the columns of unnamed rows")
    delimiter: (
        Annotated[str, Field(pattern=r"^[\t !#-/:-@|~^]$"), BeforeValidator(_mark)] | None
    ) = Field(
        None,
        description="One character, or `comma`, `semicolon`, `tab`, `pipe`, `space`. Found by default",
    )
    decimal: Annotated[Literal[".", ","], BeforeValidator(_mark)] | None = Field(
        None, description="The decimal mark, also as `point` or `comma`. Found by default"
    )
    header: (
        Annotated[Annotated[int, Field(strict=True, le=10_000)] | bool, BeforeValidator(_header)]
        | None
    ) = Field(
        None,
        description="Whether the first row holds names, or the line that does. Found by default",
    )
    sheet: Column | None = Field(None, description="A workbook's sheet, by name or position from 0")
    timeout: Positive | None = Field(
        None, description="Seconds of work before giving up: 300, or none for a job"
    )


class UploadOptions(FileOptions):
    index: Many[str | int | float | None] | None = Field(None, description="A name for each row")


class RowOptions(UploadOptions):
    """Which rows."""

    dataset: Key | None = Field(None, description="A stored data set, in place of `data`")
    id_column: Column | None = Field(
        None, description="The column that names the rows. Found by default"
    )


class DataOptions(RowOptions):
    """Which rows, and in what form to answer."""

    formats: ClassVar[tuple[str, ...]] = ("json", *TABLE_FORMATS, "npy", "html")
    format: Annotated[str, one_of(*formats)] = format_option()

    @property
    def wants_table(self) -> bool:
        """Whether the answer holds columns of results and nothing else."""
        return self.format not in ("json", "html")

    @property
    def wants_report(self) -> bool:
        return self.format == "html"

    @model_validator(mode="after")
    def _fits_in_columns(self) -> Self:
        extras = set(getattr(self, "include", ()))
        if self.format != "npy":
            extras -= _EXTRAS_WITH_COLUMNS
        if extras and self.wants_table:
            raise ValueError(
                f"`include={min(extras)}` has no place in `format={self.format}`. Ask for JSON."
            )
        return self


class SweepOptions(DataOptions):
    """Of a route whose table has a row for each candidate, and so no main result by row."""

    formats: ClassVar[tuple[str, ...]] = ("json", *TABLE_FORMATS, "html")
    format: Annotated[str, one_of(*formats)] = format_option()


class PreparationOptions(DataOptions):
    features: Annotated[Many[Column], Field(min_length=1)] | None = Field(
        None, description="The columns to use"
    )
    ignore: Many[Column] = Field([], description="Columns to leave out")
    categorical: Many[Column] = Field(
        [], description="Columns to one-hot encode, besides those found"
    )
    numeric: Many[Column] = Field(
        [], description="Columns to keep as numbers, whatever their values"
    )
    ordinal: ByColumn[Annotated[list[Value], Field(min_length=2, max_length=MOST_LEVELS)]] = Field(
        {}, description='Columns\' values from low to high, such as `{"size": ["S", "M", "L"]}`'
    )
    missing_values: Annotated[Many[Value], Field(max_length=_MOST_MISSING_VALUES)] | None = Field(
        None,
        description="Values that mean a gap. By default codes such as -999 are found; an empty list turns that off",
    )
    column_weights: ByColumn[Weight] = Field(
        {}, description='A factor for each column, applied after scaling, such as `{"age": 2}`'
    )
    categorical_weight: Weight = Field(0.5, description="The value of a category's column")
    scale: Annotated[str, one_of("auto", *SCALERS)] = Field(
        "auto",
        description="`auto` is `standard` for a table, and `none` for a matrix or under cosine",
    )
    log: Many[Column] = Field(
        [],
        description="Columns to take log(1+x) of, `auto` for the long-tailed, or `none`. Unless given, it is `auto` for a table under `scale=auto`",
    )
    missing: Annotated[str, one_of("auto", "fill", "drop", "error")] = Field(
        "auto", description="`auto` is `fill` for a table and `error` for a matrix"
    )
    metric: Annotated[str, one_of("euclidean", "cosine")] = "euclidean"
    seed: Annotated[int, Field(ge=0, lt=2**63), NotBoolean] = Field(
        0, description="The same request gives the same answer"
    )


class SourceOptions(DataOptions):
    source: Place | None = Field(
        None, description="A Parquet file, folder or glob, local or on S3, in place of `data`"
    )

    @model_validator(mode="after")
    def _source_alone(self) -> Self:
        if self.source is not None and (idle := self.given(*_OF_AN_UPLOAD)):
            raise ValueError(f"`{idle[0]}` cannot be used with `source`.")
        return self


class OutputOptions(SourceOptions):
    output: Place | None = Field(
        None, description="With `source`: a new or empty folder for the results of each row"
    )

    @model_validator(mode="after")
    def _rows_go_to_output(self) -> Self:
        if self.source is None and self.output is not None:
            raise ValueError(
                "`output` needs `source`. For `data`, `format=csv` gives the rows back."
            )
        if self.source is not None and self.wants_table:
            raise ValueError("With `source`, results by row go to `output`, not into the response.")
        return self


class Naming(Options):
    name: Name | None = Field(None, description="A named model stays until it is deleted")

    @field_validator("name")
    @classmethod
    def _not_an_id(cls, name: str | None) -> str | None:
        if name is not None and ID.fullmatch(name):
            raise ValueError("a name cannot have the form of an id")
        return name


class FitOptions(Naming, PreparationOptions):
    keep: bool = Field(True, description="`false` registers no model")

    @model_validator(mode="after")
    def _named_and_kept(self) -> Self:
        if self.name is not None and not self.keep:
            raise ValueError("`name` needs a model, and `keep=false` registers none.")
        return self


class NeighborOptions(FitOptions):
    metric: Annotated[str, one_of(*METRICS)] = "euclidean"


@dataclass(kw_only=True)
class AboutModel(Result):
    """A response that also names its model in a header."""

    model_id: Annotated[str | None, ALWAYS_WRITTEN] = None


@dataclass(kw_only=True)
class WithWarnings(Result):
    """A response that also lists the codes of its warnings in a header."""

    warnings: list[WarningNote]


@dataclass(kw_only=True)
class RowsResponse(WithWarnings):
    n_rows: int
    ids: Annotated[
        RowIds | None, written_as(list[Cell]), about("Where there is an id column or an `index`")
    ] = None


@dataclass(kw_only=True)
class PreparedResponse(RowsResponse):
    preparation: Preparation


@dataclass(kw_only=True)
class FitResponse(PreparedResponse, AboutModel):
    expires_at: Annotated[str | None, ALWAYS_WRITTEN, about("Null for a named model")] = None


@dataclass(kw_only=True)
class Problem(Result):
    """RFC 9457."""

    type: str
    title: str
    status: int
    code: Annotated[str, about("Stable; match on this")]
    detail: str


def timestamp(seconds: float) -> str:
    return datetime.fromtimestamp(int(seconds), UTC).isoformat().replace("+00:00", "Z")


def expiry(seconds: float | None) -> str | None:
    return None if seconds is None else timestamp(seconds)


class PageOptions(Options):
    limit: Annotated[Count, Field(le=1000)] = 100
    after: Key | None = Field(None, description="The `next` of the page before")
