"""The OpenAPI document. Bodies are read by hand for speed, so they are declared by hand too."""

import json
from collections.abc import Iterable
from http import HTTPStatus
from typing import Any

from pydantic.json_schema import GenerateJsonSchema, JsonSchemaValue, models_json_schema
from pydantic_core import core_schema

from app import __version__
from app.api.operations import JOB_OPERATIONS, OPERATIONS, JobOperation, Operation
from app.api.probes import PROBES, Probe
from app.api.problems import MEDIA_TYPE, STATUSES
from app.reports.render import MEDIA_TYPES
from app.results import Result, schema_of
from app.schemas.common import AboutModel, Naming, Options, Problem, WithWarnings
from app.schemas.status import JobDescription, Status
from app.tables.formats.detection import FILE_TYPES

Json = dict[str, Any]

_REFERENCE = "#/components/schemas/{model}"
_FILE = {"type": "string", "format": "binary"}
_MODEL_FILE = {MEDIA_TYPES["kindred"]: {"schema": _FILE}}
_TEXT = {"schema": {"type": "string"}}
RESPONSE_HEADERS = {
    "X-Request-Id": "Under which the log has this request",
    "Kindred-Model-Id": "The model that was fitted or used",
    "Kindred-Warnings": "The codes of the warnings, parted by commas",
    "Kindred-Job-Status": "The status with which the job ended",
    "Content-Disposition": "A name for the file",
    "Location": "Where to ask how the job is doing",
    "Preference-Applied": "`respond-async`",
    "Retry-After": "Seconds to wait",
    "WWW-Authenticate": "`Bearer`",
}
_OF_RESULTS = {AboutModel: "Kindred-Model-Id", WithWarnings: "Kindred-Warnings"}
_PROBLEM_HEADERS = {401: ["WWW-Authenticate"], 503: ["Retry-After"]}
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


def _header(name: str, about: str) -> Json:
    return {"name": name, "in": "header", "required": False, **_TEXT, "description": about}


_IF_MATCH = _header("If-Match", "A model's id: 412 unless `name` still means that model")
_WAIT = _header("Prefer", "`wait=60` answers once the job has ended, or after that many seconds")
_JOB_HEADERS = [
    _header("Prefer", "`respond-async` runs it as a job"),
    _header("Idempotency-Key", "Makes a retry safe"),
]


def _reference(name: str) -> Json:
    return {"$ref": _REFERENCE.format(model=name)}


class _ForGenerators(GenerateJsonSchema):
    """Generated clients send every default, or demand it. So a default is told in words only."""

    def default_schema(self, schema: core_schema.WithDefaultSchema) -> JsonSchemaValue:
        inner = schema["schema"]
        if inner["type"] == "nullable":  # It is left out instead.
            inner = inner["schema"]
        return self.generate_inner(inner)

    def field_title_should_be_set(self, _: Any) -> bool:
        return False


def document() -> Json:
    results = {JobDescription, Problem, Status, *(op.response for op in OPERATIONS if op.response)}
    models = {*map(schema_of, results), *(operation.options for operation in OPERATIONS)}
    wanted: list[Any] = [
        (model, "validation") for model in sorted(models, key=lambda m: m.__name__)
    ]
    schemas = models_json_schema(wanted, ref_template=_REFERENCE, schema_generator=_ForGenerators)[
        1
    ]["$defs"]
    for options in {operation.options for operation in OPERATIONS}:
        _tell_defaults(options, schemas[options.__name__])
    paths: Json = {}
    for operation in OPERATIONS:
        described = _operation(operation, schemas)
        paths.setdefault(operation.path, {})[operation.method.lower()] = described
    for job in JOB_OPERATIONS:
        paths.setdefault(job.path, {})[job.method.lower()] = _job_operation(job, schemas)
    for probe in PROBES:
        paths[probe.path] = {"get": _probe(probe)}
    for operation in OPERATIONS:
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
            "headers": {
                name: {"description": about, **_TEXT} for name, about in RESPONSE_HEADERS.items()
            },
            "securitySchemes": {"key": {"type": "http", "scheme": "bearer"}},
        },
        "security": [{"key": []}, {}],
    }


def _tell_defaults(options: type[Options], schema: Json) -> None:
    for name, field in options.model_fields.items():
        if isinstance(field.default, str | int | float):
            told, own = json.dumps(field.default).strip('"'), schema["properties"][name]
            own["description"] = f"{own.get('description', '')} (default `{told}`)".lstrip()


def _json(result: type[Result]) -> Json:
    return {"application/json": {"schema": _reference(result.__name__)}}


def _other_formats(names: Iterable[str]) -> Json:
    is_text = ("csv", "html", "sql").__contains__
    return {MEDIA_TYPES[name]: _TEXT if is_text(name) else {"schema": _FILE} for name in names}


def _headers(*names: str) -> Json:
    return {name: {"$ref": f"#/components/headers/{name}"} for name in ("X-Request-Id", *names)}


def _operation(operation: Operation, schemas: Json) -> Json:
    options, response, headers = schemas[operation.options.__name__], operation.response, []
    content = {} if response is None else _json(response)
    content |= _other_formats(operation.formats)
    if response is not None:
        headers = [name for kind, name in _OF_RESULTS.items() if issubclass(response, kind)]
    if operation.gives_model_file:
        content |= _other_formats(("kindred", "sql"))
        headers = ["Kindred-Model-Id", "Content-Disposition"]
    parameters: list[Json] = [_KEY] if "{id}" in operation.path else []
    parameters += [_parameter(*item) for item in options.get("properties", {}).items()]
    described: Json = {
        "operationId": operation.run.__name__,
        "summary": operation.summary,
        "tags": [operation.path.split("/")[1]],
        "parameters": parameters,
        "responses": _responses(operation.status, content, headers),
    }
    if issubclass(operation.options, Naming):
        parameters.append(_IF_MATCH)
    if operation.inputs:
        parameters += _JOB_HEADERS
        described["responses"]["202"] = {
            "description": "A job has begun",
            "headers": _headers("Location", "Preference-Applied"),
            "content": _json(JobDescription),
        }
    if operation.takes_model_file:
        described["requestBody"] = {"content": _MODEL_FILE}
    elif operation.method in ("POST", "PUT"):
        described["requestBody"] = _request_body(operation, options, schemas)
    return described


def _any_result(schemas: Json) -> Json:
    """A generated client takes the first that fits, so those with more required members lead."""
    names = {op.response.__name__ for op in OPERATIONS if op.inputs and op.response}
    ordered = sorted(names, key=lambda name: (-len(schemas[name]["required"]), name))
    return {"anyOf": list(map(_reference, ordered))}


def _job_operation(job: JobOperation, schemas: Json) -> Json:
    content, headers = Json(), ["Kindred-Job-Status"]
    if job.response is not None:
        content, headers = _json(job.response), []
    elif job.status == 200:  # whatever the job's own route gives
        content = {"application/json": {"schema": _any_result(schemas)}}
        content |= _other_formats(dict.fromkeys(name for op in OPERATIONS for name in op.formats))
        headers = list(_OF_RESULTS.values())
    responses = _responses(job.status, content, headers)
    if job.response is None and job.status == 200:
        responses["201"] = responses["200"] | {"description": "Of an update or an upload"}
    return {
        "operationId": job.run.__name__,
        "summary": job.summary,
        "tags": ["jobs"],
        "parameters": [_KEY, _WAIT] if job.may_wait else [_KEY],
        "responses": responses,
    }


def _probe(probe: Probe) -> Json:
    content = {"text/plain": _TEXT} if probe.response is None else _json(probe.response)
    return {
        "operationId": probe.run.__name__,
        "summary": probe.summary,
        "tags": ["service"],
        "responses": _responses(200, content, []),
    }


def _parameter(name: str, schema: Json) -> Json:
    bare = {key: value for key, value in schema.items() if key != "description"}
    if bare.get("type") == "object":
        bare = {"type": "string"}  # JSON text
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
        # A file is known by its bytes. Generators cannot send it under its own type.
        content["application/octet-stream"] = {"schema": _FILE}
    about = f"A file may be the body itself, of any of these types: {', '.join(FILE_TYPES)}"
    return {"content": content} | ({"description": about} if operation.inputs else {})


def _responses(status: int, content: Json, headers: list[str]) -> Json:
    success = {"description": HTTPStatus(status).phrase, "headers": _headers(*headers)}
    responses = {str(status): success | ({"content": content} if content else {})}
    for code in sorted(set(STATUSES.values())):
        responses[str(code)] = {
            "description": "A problem",
            "headers": _headers(*_PROBLEM_HEADERS.get(code, ())),
            "content": {MEDIA_TYPE: {"schema": _reference("Problem")}},
        }
    return responses
