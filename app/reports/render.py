"""An answer as the bytes that go back."""

from dataclasses import dataclass
from typing import Any

from app.engine.context import Context
from app.reports.csv_view import csv_chunks
from app.reports.json_view import json_chunks
from app.services.call import Answer


@dataclass(frozen=True)
class Rendered:
    status: int
    headers: dict[str, str]
    chunks: list[bytes]


def as_json(
    body: dict[str, Any], status: int = 200, headers: dict[str, str] | None = None
) -> Rendered:
    return Rendered(
        status, {"content-type": "application/json", **(headers or {})}, json_chunks(body)
    )


def render(answer: Answer, route: str, view: str, context: Context) -> Rendered:
    body = answer.body
    if answer.status == 204:
        return Rendered(204, {}, [])
    if answer.file is not None:
        name = f'attachment; filename="{body["model_id"]}.kindred"'
        headers = {"content-type": "application/octet-stream", "content-disposition": name}
        chunks = [answer.file]
    elif view == "html":
        from app.reports.html import POLICY, html_report  # Matplotlib is slow to import

        headers = {"content-type": "text/html; charset=utf-8", "content-security-policy": POLICY}
        chunks = [html_report(route, answer)]
    elif view == "csv" and answer.sheet is not None:
        headers = {"content-type": "text/csv; charset=utf-8"}
        chunks = csv_chunks(answer.sheet, context)
    else:
        headers, chunks = {"content-type": "application/json"}, json_chunks(body)
    if body.get("model_id"):
        headers["kindred-model-id"] = body["model_id"]
    if body.get("warnings"):
        headers["kindred-warnings"] = ", ".join(
            dict.fromkeys(notice["code"] for notice in body["warnings"])
        )
    return Rendered(answer.status, headers, chunks)
