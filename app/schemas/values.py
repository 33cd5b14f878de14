"""Kinds of option value. Each reads the same from JSON, a query string or a form field."""

from typing import Annotated, Any, Literal, TypeVar

import orjson
from pydantic import AfterValidator, BeforeValidator, Field, GetPydanticSchema
from pydantic_core import core_schema

from app.limits import MAX_NEIGHBORS
from app.tables.per_row import split_list
from app.tables.table import LONGEST_WORD

Item = TypeVar("Item")  # A `type` statement would give each use a schema of its own in OpenAPI.


def _not_boolean(value: Any) -> Any:
    if isinstance(value, bool):
        raise ValueError("it should be a number, not true or false")
    return value


def _position_as_name(value: Any) -> Any:
    return str(value) if type(value) is int else value


def _object(value: Any) -> Any:
    """Read an option as an object, which outside JSON is JSON text."""
    if not isinstance(value, str):
        return value
    try:
        return orjson.loads(value or "{}")
    except orjson.JSONDecodeError:
        raise ValueError('it should be a JSON object, such as {"column": ...}') from None


def _printable(value: str) -> str:
    if min(value) < " ":
        raise ValueError("it should have no control characters")
    return value


def _lower(value: Any) -> Any:
    return value.strip().lower() if isinstance(value, str) else value


def one_of(*names: str) -> GetPydanticSchema:
    """One of these names, in any letter case."""
    literal = core_schema.literal_schema(list(names))
    return GetPydanticSchema(
        lambda *_: core_schema.no_info_before_validator_function(_lower, literal)
    )


NotBoolean = BeforeValidator(_not_boolean)

Count = Annotated[int, Field(ge=1, le=1_000_000_000), NotBoolean]
Amount = Annotated[float, Field(ge=0, le=1e300), NotBoolean]
Positive = Annotated[float, Field(gt=0, le=1e140), NotBoolean]
Column = Annotated[str, BeforeValidator(_position_as_name)]
Many = Annotated[list[Item], Field(fail_fast=True), BeforeValidator(split_list)]
ByColumn = Annotated[dict[str, Item], Field(fail_fast=True), BeforeValidator(_object)]
Value = (
    Annotated[str, Field(max_length=LONGEST_WORD)]
    | bool
    | Annotated[int, Field(ge=-(2**63), lt=2**63)]
    | Annotated[float, Field(allow_inf_nan=False)]
)
Ids = Many[str | int]
Weight = Annotated[float, Field(ge=1e-9, le=1e9), NotBoolean]
# A column's name, or a value for each row.
PerRow = Column | list[Any]
Key = Annotated[str, Field(max_length=100)]
Place = Annotated[str, Field(min_length=1, max_length=1024), AfterValidator(_printable)]
Name = Annotated[str, Field(pattern=r"^[A-Za-z0-9][A-Za-z0-9_.-]{0,63}$")]
Auto = Annotated[Literal["auto"], one_of("auto")]
Share = Annotated[float, Field(gt=0, lt=1), NotBoolean]
NeighborCount = Annotated[int, Field(ge=1, le=MAX_NEIGHBORS), NotBoolean]
