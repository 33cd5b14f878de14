"""Failures as RFC 9457 problem responses."""

from http import HTTPStatus

import orjson
from polars.exceptions import PanicException

from app import errors
from app.reports.json_view import dumps
from app.reports.render import Rendered
from app.schemas.common import Problem

STATUSES: dict[type[errors.KindredError], int] = {
    errors.Unreadable: 400,
    errors.Unauthorized: 401,
    errors.Forbidden: 403,
    errors.NotFound: 404,
    errors.NotAcceptable: 406,
    errors.Conflict: 409,
    errors.Stale: 412,
    errors.TooLarge: 413,
    errors.Unsupported: 415,
    errors.Unusable: 422,
    errors.NotReady: 503,
    errors.OutcomeUnknown: 503,
    errors.TimedOut: 504,
    errors.StoreFull: 507,
}
MEDIA_TYPE = "application/problem+json"
_LONGEST_DETAIL = 3000  # bytes, so that a whole problem stays under 4 KiB
_HEADERS = {401: {"www-authenticate": "Bearer"}, 503: {"retry-after": "1"}}


def problem(status: int, code: str, detail: str) -> Rendered:
    detail = detail.encode(errors="replace")[:_LONGEST_DETAIL].decode(errors="ignore")
    while len(dumps(detail)) > _LONGEST_DETAIL + 500:  # escapes can lengthen it
        detail = detail[: len(detail) // 2]
    body = Problem(
        type="about:blank", title=HTTPStatus(status).phrase, status=status, code=code, detail=detail
    )
    headers = {"content-type": MEDIA_TYPE} | _HEADERS.get(status, {})
    return Rendered(status, headers, [dumps(body) + b"\n"])


def problem_for(error: errors.KindredError) -> Rendered:
    return problem(STATUSES[type(error)], error.code, error.detail)


def code_of(answer: Rendered) -> str | None:
    return str(orjson.loads(answer.chunks[0])["code"]) if answer.status >= 400 else None


FAULTS = (Exception, PanicException)  # A panic in Polars is no `Exception`.
SHUTTING_DOWN = errors.NotReady("shutting_down", "Kindred is stopping. Send the request again.")
FAULT = problem(
    500,
    "internal_error",
    "Kindred failed. Its log has the cause, under the `X-Request-Id` of this response.",
)
