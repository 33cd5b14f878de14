"""Kinds of option value. Each reads the same from JSON, a query string or a form field."""

from typing import Annotated, Any, TypeVar

import orjson
from pydantic import BeforeValidator, Field, GetPydanticSchema
from pydantic_core import core_schema

from app.limits import MAX_NEIGHBORS

Item = TypeVar("Item")


def _not_boolean(value: Any) -> Any:
    if isinstance(value, bool):
        raise ValueError("it should be a number, not true or false")
    return value


def split_list(value: Any) -> Any:
    """Outside JSON a list is JSON text, or comma-separated."""
    if not isinstance(value, str):
        return value if isinstance(value, list) else [value]
    if value.lstrip().startswith("["):
        return orjson.loads(value)
    return [part.strip() for part in value.split(",")] if value else []


def _list_or_one(value: Any) -> Any:
    is_list = isinstance(value, str) and ("," in value or value.lstrip().startswith("["))
    return split_list(value) if is_list else value


def _position_as_name(value: Any) -> Any:
    return str(value) if type(value) is int else value


def _lower(value: Any) -> Any:
    return value.strip().lower() if isinstance(value, str) else value


def one_of(*names: str) -> GetPydanticSchema:
    """One of these names, in any letter case."""
    literal = core_schema.literal_schema(list(names))
    return GetPydanticSchema(
        lambda *_: core_schema.no_info_before_validator_function(_lower, literal)
    )


NotBoolean = BeforeValidator(_not_boolean)
ListOrOne = BeforeValidator(_list_or_one)

Count = Annotated[int, Field(ge=1, le=1_000_000_000), NotBoolean]
Amount = Annotated[float, Field(ge=0, le=1e300), NotBoolean]
Positive = Annotated[float, Field(gt=0, le=1e140), NotBoolean]
Column = Annotated[str, BeforeValidator(_position_as_name)]
Many = Annotated[list[Item], Field(fail_fast=True), BeforeValidator(split_list)]
# A column's name, or a value for each row.
PerRow = Annotated[Column | list[Any], ListOrOne]
Key = Annotated[str, Field(max_length=100)]
Place = Annotated[str, Field(pattern=r"^[^\x00-\x1f]+$", max_length=1024)]
Name = Annotated[str, Field(pattern=r"^[A-Za-z0-9][A-Za-z0-9_.-]{0,63}$")]
Auto = Annotated[str, one_of("auto")]
Share = Annotated[float, Field(gt=0, lt=1), NotBoolean]
Neighbours = Annotated[int, Field(ge=1, le=MAX_NEIGHBORS), NotBoolean]
