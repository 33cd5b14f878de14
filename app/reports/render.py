"""An answer as the bytes that go back."""

from dataclasses import dataclass

from app.engine.context import Context
from app.reports.csv_view import csv_chunks
from app.reports.json_view import json_chunks
from app.services.call import Answer


@dataclass(frozen=True)
class Rendered:
    status: int
    headers: dict[str, str]
    chunks: list[bytes]


def render(answer: Answer, view: str, context: Context) -> Rendered:
    body = answer.body
    if answer.status == 204:
        return Rendered(204, {}, [])
    if view == "csv" and answer.sheet is not None:
        headers, chunks = (
            {"content-type": "text/csv; charset=utf-8"},
            csv_chunks(answer.sheet, context),
        )
    else:
        headers, chunks = {"content-type": "application/json"}, json_chunks(body)
    if body.get("model_id"):
        headers["kindred-model-id"] = body["model_id"]
    if body.get("warnings"):
        headers["kindred-warnings"] = ", ".join(
            dict.fromkeys(notice["code"] for notice in body["warnings"])
        )
    return Rendered(answer.status, headers, chunks)
