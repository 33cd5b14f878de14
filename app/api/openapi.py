"""The OpenAPI document. Bodies are read by hand for speed, so they are declared by hand too."""

from collections.abc import Sequence
from http import HTTPStatus
from typing import Any

from pydantic.json_schema import models_json_schema

from app import __version__
from app.api.operations import JOB_OPERATIONS, Operation
from app.api.problems import MEDIA_TYPE, STATUSES
from app.schemas.common import Problem
from app.schemas.models import JobDescription, Status
from app.tables.formats import FILE_TYPES

Json = dict[str, Any]

_REFERENCE = "#/components/schemas/{model}"
_FILE = {"type": "string", "format": "binary"}
_TEXT = {"schema": {"type": "string"}}
_WAIT, *_JOB_HEADERS = [
    {"name": name, "in": "header", "required": False, **_TEXT, "description": about}
    for name, about in (
        ("Prefer", "`wait=60` answers once the job has ended, or after that many seconds"),
        ("Prefer", "`respond-async` runs it as a job"),
        ("Idempotency-Key", "Makes a retry safe"),
    )
]
_ROWS = {
    "type": "array",
    "description": "Rows as lists, rows as objects, or a flat list for one column",
    "items": {},
}
_KEY = {
    "name": "id",
    "in": "path",
    "required": True,
    "schema": {"type": "string"},
    "description": "An id, or a model's name",
}


def _reference(name: str) -> Json:
    return {"$ref": _REFERENCE.format(model=name)}


def document(operations: Sequence[Operation], probes: dict[str, str]) -> Json:
    used = {
        model
        for operation in operations
        for model in (operation.options, operation.response)
        if model
    }
    ordered = sorted(used | {JobDescription, Problem, Status}, key=lambda model: model.__name__)
    wanted: list[Any] = [(model, "validation") for model in ordered]
    schemas = models_json_schema(wanted, ref_template=_REFERENCE)[1]["$defs"]
    paths: Json = {}
    for operation in sorted(
        operations,
        key=lambda operation: operation.path.startswith(("/models", "/datasets", "/jobs")),
    ):
        paths.setdefault(operation.path, {})[operation.method.lower()] = _operation(
            operation, schemas
        )
    for job in JOB_OPERATIONS:
        content: Json = {
            "application/json": {
                "schema": _reference(job.response.__name__) if job.response else {"type": "object"}
            }
        }
        content |= {} if job.response else dict.fromkeys(("text/csv", "text/html"), _TEXT)
        paths.setdefault(job.path, {})[job.method.lower()] = {
            "operationId": job.run.__name__,
            "summary": job.summary,
            "tags": ["jobs"],
            "parameters": [_KEY, *[_WAIT] * (job.method == "GET")],
            "responses": _responses(job.status, content if job.status == 200 else {}),
        }
    for path, summary in probes.items():
        responses = _responses(
            200,
            {"text/plain": _TEXT}
            if path == "/metrics"
            else {"application/json": {"schema": _reference("Status")}},
        )
        paths[path] = {
            "get": {
                "operationId": path[1:],
                "summary": summary,
                "tags": ["service"],
                "responses": responses,
            }
        }
    for operation in operations:
        schemas.pop(operation.options.__name__, None)
    return {
        "openapi": "3.1.0",
        "info": {
            "title": "Kindred",
            "version": __version__,
            "description": "Options have the same names in a JSON body, the query string and form fields.",
        },
        "paths": paths,
        "components": {
            "schemas": dict(sorted(schemas.items())),
            "securitySchemes": {"key": {"type": "http", "scheme": "bearer"}},
        },
        "security": [{"key": []}, {}],
    }


def _operation(operation: Operation, schemas: Json) -> Json:
    options = schemas[operation.options.__name__]
    properties = options.get("properties", {})
    content: Json = {}
    if operation.response is not None:
        content["application/json"] = {"schema": _reference(operation.response.__name__)}
    for view in properties.get("format", {}).get("enum", [])[1:]:
        content[f"text/{view}"] = _TEXT
    if operation.path.endswith("/export"):
        content["application/octet-stream"] = {"schema": _FILE}
    described: Json = {
        "operationId": operation.run.__name__,
        "summary": operation.summary,
        "tags": [operation.path.split("/")[1]],
        "parameters": [_KEY] * ("{id}" in operation.path)
        + [_parameter(*item) for item in properties.items()],
        "responses": _responses(operation.status, content),
    }
    if operation.inputs:
        described["parameters"] += _JOB_HEADERS
        accepted = {"application/json": {"schema": _reference("JobDescription")}}
        described["responses"]["202"] = {"description": "A job has begun", "content": accepted}
    if operation.path == "/models" and operation.inputs:
        described["requestBody"] = {"content": {"application/octet-stream": {"schema": _FILE}}}
    elif operation.method in ("POST", "PUT"):
        described["requestBody"] = _request_body(operation, options, schemas)
    return described


def _parameter(name: str, schema: Json) -> Json:
    """Without its default, which a generated client would send against the value in the body."""
    bare = {
        key: value
        for key, value in schema.items()
        if key not in ("default", "description", "title")
    }
    about = {"description": schema["description"]} if "description" in schema else {}
    return {"name": name, "in": "query", "required": False, "schema": bare, **about}


def _request_body(operation: Operation, options: Json, schemas: Json) -> Json:
    name = operation.run.__name__.title().replace("_", "") + "Request"
    properties = dict.fromkeys(operation.inputs, _ROWS) | options["properties"]
    schemas[name] = {key: value for key, value in options.items() if key != "description"} | {
        "title": name,
        "properties": properties,
    }
    content: Json = {"application/json": {"schema": _reference(name), "example": operation.example}}
    if operation.inputs:
        form = {"type": "object", "properties": dict.fromkeys(operation.inputs, _FILE)}
        content["multipart/form-data"] = {"schema": form}
        content |= {
            media_type: {"schema": _FILE}
            for media_type in (*FILE_TYPES, "application/octet-stream")
        }
    return {"content": content}


def _responses(status: int, content: Json) -> Json:
    success = {"description": HTTPStatus(status).phrase} | ({"content": content} if content else {})
    failure = {
        "description": "A problem",
        "content": {MEDIA_TYPE: {"schema": _reference("Problem")}},
    }
    return {str(status): success} | {str(code): failure for code in sorted(set(STATUSES.values()))}
