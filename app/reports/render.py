"""An answer as the bytes that go back."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from app.engine.context import Context
from app.reports.binary_view import arrow_chunks, npy_chunks, parquet_chunks
from app.reports.csv_view import csv_chunks
from app.reports.json_view import json_chunks
from app.results import Result
from app.schemas.common import AboutModel, WithWarnings
from app.services.answer import Answer, ModelFile, ResultTable

Outcome = Answer[Result] | ModelFile | None  # of a use case
MEDIA_TYPES = {
    "json": "application/json",
    "csv": "text/csv",
    "html": "text/html",
    "parquet": "application/vnd.apache.parquet",
    "arrow": "application/vnd.apache.arrow.file",
    "npy": "application/x-npy",
    "kindred": "application/octet-stream",
    "sql": "application/sql",
}
_TABLE_WRITERS: dict[str, Callable[[ResultTable, Context], Sequence[bytes | memoryview]]] = {
    "csv": csv_chunks,
    "parquet": parquet_chunks,
    "arrow": arrow_chunks,
    "npy": npy_chunks,
}
_DRAWING_BYTES = 1 << 23  # A report shows samples and first rows, so its size is bounded.


@dataclass(frozen=True)
class Rendered:
    status: int
    headers: dict[str, str]
    chunks: Sequence[bytes | memoryview]

    @property
    def size(self) -> int:
        return sum(map(len, self.chunks))


def as_json(result: Result, status: int = 200, headers: dict[str, str] | None = None) -> Rendered:
    headers = {"content-type": "application/json", **(headers or {})}
    return Rendered(status, headers, json_chunks(result))


def render(outcome: Outcome, status: int, view: str, context: Context) -> Rendered:
    if outcome is None:
        return Rendered(status, {}, [])
    if isinstance(outcome, ModelFile):
        headers = {
            "content-type": _content_type(outcome.format),
            "content-disposition": f'attachment; filename="{outcome.model_id}.{outcome.format}"',
            "kindred-model-id": outcome.model_id,
        }
        return Rendered(status, headers, outcome.pieces)
    headers = _headers_of(outcome.result)
    if view == "html":
        from app.reports.html import POLICY, html_report  # Jinja is slow to import.

        context.reserve(_DRAWING_BYTES)
        headers |= {"content-type": _content_type(view), "content-security-policy": POLICY}
        return Rendered(status, headers, [html_report(outcome)])
    if view in _TABLE_WRITERS and outcome.table is not None:
        headers["content-type"] = _content_type(view)
        return Rendered(status, headers, _TABLE_WRITERS[view](outcome.table, context))
    return as_json(outcome.result, status, headers)


def _content_type(view: str) -> str:
    return MEDIA_TYPES[view] + ("; charset=utf-8" if view in ("csv", "html", "sql") else "")


def _headers_of(result: Result) -> dict[str, str]:
    """Repeat what a caller who did not ask for JSON could not otherwise read."""
    headers = {}
    if isinstance(result, AboutModel) and result.model_id is not None:
        headers["kindred-model-id"] = result.model_id
    if isinstance(result, WithWarnings) and result.warnings:
        codes = dict.fromkeys(warning["code"] for warning in result.warnings)
        headers["kindred-warnings"] = ", ".join(codes)
    return headers
