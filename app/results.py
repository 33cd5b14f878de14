"""Typed results, from which both the JSON and its schema are made.

A result is a dataclass. One that is a field of another is a group, whose fields are written in its
place. An object nested in the JSON is a `TypedDict`. A field whose default is None is left out
while it is None, unless it is `ALWAYS_WRITTEN`. A field whose name begins with `_` is never written.
"""

from annotationlib import get_annotations
from collections.abc import Callable
from dataclasses import dataclass, fields
from functools import cache
from types import NoneType, UnionType
from typing import Annotated, Any, cast, get_args

import polars as pl
from numpy.typing import NDArray
from pydantic import (
    BaseModel,
    ConfigDict,
    Field,
    GetCoreSchemaHandler,
    GetPydanticSchema,
    create_model,
)

ALWAYS_WRITTEN = object()

_FIRST = ("model_id", "expires_at")  # so that a reader finds them above long lists


@dataclass(kw_only=True)
class Result:
    @classmethod
    def __get_pydantic_core_schema__(cls, _: Any, handler: GetCoreSchemaHandler) -> Any:
        """In a list, a result is an object of its own."""
        return handler.generate_schema(schema_of(cls))


def _once_per_class[Function: Callable[..., Any]](function: Function) -> Function:
    return cast(Function, cache(function))  # mypy takes a dataclass's type to be unhashable


def about(description: str) -> Any:
    return Field(description=description)


def written_as(json_type: Any) -> GetPydanticSchema:
    """Document an array as the lists that it becomes."""
    return GetPydanticSchema(lambda _, handler: handler.generate_schema(json_type))


Cell = bool | int | float | str | None
Array = NDArray[Any]
ByRow = Array | pl.Series | list[Any]  # no array where rows were dropped, whose places hold None
RowIds = pl.Series | list[Any]

Integers = Annotated[Array, written_as(list[int])]
Numbers = Annotated[Array, written_as(list[float])]
NumberRows = Annotated[Array, written_as(list[list[float]])]
NumberByRow = Annotated[ByRow, written_as(list[float | None])]
NumbersByRow = Annotated[ByRow, written_as(list[list[float] | None])]


@_once_per_class
def _written_fields(kind: type[Result]) -> list[tuple[str, Any, bool]]:
    """List each field's name, type, and whether it is left out while None; the class's own first."""
    declared = {field.name: field for field in fields(kind) if not field.name.startswith("_")}
    names = [name for base in kind.__mro__ for name in get_annotations(base)]
    ordered = dict.fromkeys(name for name in (*_FIRST, *names) if name in declared)
    return [
        (field.name, field.type, field.default is None and not _is_always_written(field.type))
        for field in map(declared.__getitem__, ordered)
    ]


def _is_always_written(hint: Any) -> bool:
    return any(mark is ALWAYS_WRITTEN for mark in getattr(hint, "__metadata__", ()))


def as_object(result: Result) -> dict[str, Any]:
    """Flatten a result into the members of one JSON object. They may still be arrays."""
    members: dict[str, Any] = {}
    for name, _, optional in _written_fields(type(result)):
        value = getattr(result, name)
        if isinstance(value, Result):
            members |= as_object(value)
        elif value is not None or not optional:
            members[name] = value
    return members


@_once_per_class
def schema_of(kind: type[Result]) -> type[BaseModel]:
    """Build the Pydantic model of a result's JSON, for the OpenAPI document and for tests."""
    members: Any = {}
    for name, hint, optional in _members(kind):
        # Kinds of model may use one name for different things.
        either = hint if members.get(name, (hint,))[0] == hint else members[name][0] | hint
        members[name] = either, None if optional else ...
    config = ConfigDict(extra="forbid", protected_namespaces=())
    # A dataclass without a docstring is given its signature as one.
    written = None if (kind.__doc__ or "").startswith(f"{kind.__name__}(") else kind.__doc__
    return create_model(kind.__name__, __config__=config, __doc__=written, **members)


def _members(kind: type[Result]) -> list[tuple[str, Any, bool]]:
    members = []
    for name, hint, optional in _written_fields(kind):
        choices = get_args(hint) if isinstance(hint, UnionType) else (hint,)
        groups = [
            group for choice in choices if choice is not NoneType for group in _groups(choice)
        ]
        if not groups:
            members.append((name, hint, optional))
        for group in groups:
            is_certain = len(groups) == 1 and not optional
            members += [(n, h, left_out or not is_certain) for n, h, left_out in _members(group)]
    return members


def _groups(hint: Any) -> list[type[Result]]:
    """List the results that a field of this type may hold. A base with no fields means its heirs."""
    if not (isinstance(hint, type) and issubclass(hint, Result)):
        return []
    return [hint] if fields(hint) else hint.__subclasses__()
