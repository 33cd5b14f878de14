"""What every request passes: an id, the access check, a log line, and a last net for faults."""

import asyncio
import re
import secrets
import time
from collections.abc import Collection, Iterable

from starlette.types import ASGIApp, Message, Receive, Scope, Send

from app.api.access import Access
from app.api.problems import FAULT, FAULTS, SHUTTING_DOWN, problem_for
from app.api.reply import Reply
from app.api.request.info import RequestInfo
from app.api.telemetry import log_fault
from app.errors import Unauthorized

_PUBLIC_FOLDERS = ("/static-offline-docs/", "/static/")  # of pages that hold no data
_REQUEST_ID = re.compile(r"[\w.-]{1,64}", re.ASCII)
_LISTS = {b"accept", b"accept-encoding", b"content-encoding", b"if-match", b"prefer"}


def _by_name(lines: Iterable[tuple[bytes, bytes]]) -> dict[bytes, str]:
    """A header that holds a list may come in several lines (RFC 9110, section 5.3)."""
    headers: dict[bytes, str] = {}
    for name, value in lines:
        before = f"{headers[name]}, " if name in headers and name in _LISTS else ""
        headers[name] = before + value.decode("latin-1")
    return headers


def _path_within_root(scope: Scope, configured: str) -> str:
    """A proxy may pass its prefix on or take it off. Routing expects the path to have it."""
    root = scope["root_path"] = configured or scope.get("root_path", "")
    if root and not scope["path"].startswith(f"{root}/"):
        scope["path"] = root + scope["path"]
    path = str(scope["path"][len(root) :])
    if path.endswith("/") and path != "/":  # A proxy would rewrite a redirection's prefix again.
        scope["path"] = root + (path := path[:-1])
    return path


class RequestMiddleware:
    """Plain ASGI, because FastAPI's middleware decorator hides a client's disconnection."""

    def __init__(
        self, app: ASGIApp, access: Access, root_path: str, public_paths: Collection[str]
    ) -> None:
        self._app, self._access, self._public = app, access, public_paths
        self._root_path = root_path

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            await self._app(scope, receive, send)
            return
        started, status = time.perf_counter(), 0
        headers = _by_name(scope["headers"])
        given = headers.get(b"x-request-id", "")
        request_id = given if _REQUEST_ID.fullmatch(given) else secrets.token_hex(8)
        address = scope["client"][0] if scope.get("client") else None
        info = scope["kindred"] = RequestInfo(headers, request_id, address)

        async def send_marked(message: Message) -> None:
            nonlocal status
            if message["type"] == "http.response.start":
                status = message["status"]
                message["headers"] = [
                    *message["headers"],
                    (b"x-request-id", request_id.encode()),
                    (b"x-content-type-options", b"nosniff"),
                ]
            await send(message)

        try:
            path = _path_within_root(scope, self._root_path)
            if path not in self._public and not path.startswith(_PUBLIC_FOLDERS):
                info.caller = self._access.caller_of(headers, address)
            await self._app(scope, receive, send_marked)
        except Unauthorized as error:
            await Reply(problem_for(error))(scope, receive, send_marked)
        except asyncio.CancelledError:  # uvicorn's, once the time to drain is over
            if not status:
                await Reply(problem_for(SHUTTING_DOWN))(scope, receive, send_marked)
        except FAULTS as error:
            log_fault(error, request_id)
            if not status:
                await Reply(FAULT)(scope, receive, send_marked)
        scope["app"].state.server.telemetry.record(info, status, time.perf_counter() - started)
