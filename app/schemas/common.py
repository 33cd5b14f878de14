"""The options and response fields that routes share."""

from typing import Annotated, Any, Literal, Self

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, field_validator, model_validator

from app.engine.kernels.exact import METRICS
from app.schemas.values import Column, Count, Key, Many, Name, NotBoolean, Place, Positive, one_of
from app.store.entries import ID
from app.tables.roles import RoleName
from app.tables.scaling import SCALERS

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
_NOT_FOR_SOURCE = ("dataset", "index", *READING)


def _mark(value: Any) -> Any:
    return _MARKS.get(value.lower(), value) if isinstance(value, str) else value


def _header(value: Any) -> Any:
    if type(value) is int or (isinstance(value, str) and value.isdigit()):
        if int(value) < 1:
            raise ValueError("it should be true, false, or a line number from 1")
        return int(value)
    return value


class Options(BaseModel):
    model_config = ConfigDict(
        extra="forbid", frozen=True, protected_namespaces=(), defer_build=True
    )

    def given(self, *names: str) -> list[str]:
        """Those of these options that the caller set to something other than the default."""
        fields = type(self).model_fields
        return [
            n for n in names if n in self.model_fields_set and getattr(self, n) != fields[n].default
        ]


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

    format: Annotated[str, one_of("json", "csv")] = Field("json", description="`Accept` works too")

    @model_validator(mode="after")
    def _fits_in_a_sheet(self) -> Self:
        extras = set(getattr(self, "include", ())) - {
            "distances",
            "center_distances",
            "memberships",
        }
        if extras and self.format == "csv":
            raise ValueError(f"`include={min(extras)}` has no place in CSV. Ask for JSON.")
        return self


class PreparationOptions(DataOptions):
    format: Annotated[str, one_of("json", "csv", "html")] = Field(
        "json", description="`html` is a report. `Accept` works too"
    )
    features: Annotated[Many[Column], Field(min_length=1)] | None = Field(
        None, description="The columns to use"
    )
    ignore: Many[Column] = Field([], description="Columns to leave out")
    categorical: Many[Column] = Field(
        [], description="Columns to one-hot encode, besides those found"
    )
    categorical_weight: Annotated[float, Field(ge=1e-9, le=1e9), NotBoolean] = Field(
        0.5, description="The value of a category's column"
    )
    scale: Annotated[str, one_of("auto", *SCALERS)] = Field(
        "auto",
        description="`auto` is `standard` for a table, and `none` for a matrix or under cosine",
    )
    log: Many[Column] = Field(
        [], description="Columns to take log(1+x) of, or `auto` for the heavily skewed"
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
        if self.source is not None and (idle := self.given(*_NOT_FOR_SOURCE)):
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
        if self.source is not None and self.format == "csv":
            raise ValueError(
                "With `source`, results by row go to `output`, not into a CSV response."
            )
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


class Response(BaseModel):
    """Responses are written straight from arrays; these models document them and check them in tests."""

    model_config = ConfigDict(extra="forbid", protected_namespaces=(), defer_build=True)


Cell = bool | int | float | str | None


class WarningNote(Response):
    code: str
    message: str


class ColumnRole(Response):
    name: str
    role: RoleName
    reason: str


class Preparation(Response):
    scale: str
    missing: str
    metric: str
    columns: list[ColumnRole] = Field(
        description="Empty for a matrix of which every column is used"
    )


class RowsResponse(Response):
    n_rows: int
    ids: list[Cell] | None = Field(None, description="Where there is an id column or an `index`")
    warnings: list[WarningNote]


class FitResponse(RowsResponse):
    model_id: str | None
    expires_at: str | None = Field(description="Null for a named model")
    preparation: Preparation


class Problem(Response):
    """RFC 9457."""

    type: str
    title: str
    status: int
    code: str = Field(description="Stable; match on this")
    detail: str


class PageOptions(Options):
    limit: Annotated[Count, Field(le=1000)] = 100
    after: Key | None = Field(None, description="The `next` of the page before")
