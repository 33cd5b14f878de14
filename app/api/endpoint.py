"""One request, from its bytes to its response."""

import asyncio
from dataclasses import dataclass

from fastapi import Request, Response
from starlette.requests import ClientDisconnect
from starlette.types import Receive, Scope, Send

from app.api.body import collector
from app.api.operations import PREDICT, Operation
from app.api.problems import problem, problem_for
from app.api.service import Service
from app.api.submission import Received, open_request
from app.engine.context import Context
from app.errors import KindredError, TooLarge, Unsupported, quoted
from app.reports.render import Rendered, render
from app.schemas.validation import validate
from app.services.call import Call
from app.services.kinds import KINDS

DEFAULT_TIMEOUT = 300.0
_VIEWS = {"text/csv": "csv", "text/html": "html"}
_TINY_BODY = 1 << 14
_TINY_WORK = 2e6


class Reply(Response):
    """Sends a rendered answer chunk by chunk, without joining them."""

    def __init__(self, rendered: Rendered) -> None:
        self.status_code, self.background = rendered.status, None
        self.raw_headers = [
            (name.encode(), value.encode()) for name, value in rendered.headers.items()
        ]
        self._chunks = rendered.chunks or [b""]
        if rendered.status != 204:
            self.raw_headers.append((b"content-length", b"%d" % sum(map(len, self._chunks))))

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        await send(
            {"type": "http.response.start", "status": self.status_code, "headers": self.raw_headers}
        )
        for count, chunk in enumerate(self._chunks, 1):
            await send(
                {
                    "type": "http.response.body",
                    "body": chunk,
                    "more_body": count < len(self._chunks),
                }
            )


@dataclass
class Work:
    """Everything about a request that can be done off the event loop."""

    service: Service
    operation: Operation
    received: Received
    key: str
    accept: str
    context: Context

    def __call__(self) -> Rendered:
        limit, context = self.service.settings.max_body_bytes, self.context
        submission = open_request(self.received, self.operation.inputs, limit, context)
        if self.accept in _VIEWS and "format" in self.operation.options.__pydantic_fields__:
            submission.options.setdefault("format", _VIEWS[self.accept])
        options = validate(self.operation.options, submission.options)
        context.timeout = getattr(options, "timeout", None) or context.timeout
        source = submission.data_source if self.operation.path == "/datasets" else (b"", "")
        call = Call(context, self.service.registry, limit, submission.inputs, source, self.key)
        del submission
        return render(
            self.operation.run(call, options), getattr(options, "format", "json"), context
        )

    def is_tiny(self) -> bool:
        """Whether handing it to a thread would cost more than doing it."""
        body = self.received.body
        if (
            self.operation is not PREDICT
            or not isinstance(body, bytes)
            or len(body) > _TINY_BODY
            or self.received.encoding
        ):
            return False
        if body[:1] not in (b"{", b"[") or b"dataset" in body + self.received.query:
            return False
        _, model = self.service.registry.model(self.key)
        rows = (
            body.count(b",") // len(model.plan.features) + 1
            if model.plan.tabular
            else body.count(b",") // model.plan.width + 1
        )
        return rows * (KINDS[model.kind].row_work(model) + 5_000) < _TINY_WORK


async def handle(operation: Operation, request: Request) -> Response:
    service: Service = request.scope["app"].state.service
    headers = {name: value.decode("latin-1") for name, value in request.scope["headers"]}
    try:
        received = await _receive(request, headers, service.settings.max_body_bytes)
        if not service.ready:
            await service.until_ready()
        accept = headers.get(b"accept", "").partition(",")[0].partition(";")[0].strip()
        context = Context(service.workers, DEFAULT_TIMEOUT)
        work = Work(
            service, operation, received, request.path_params.get("id", ""), accept, context
        )
        if work.is_tiny():
            return Reply(work())
        return Reply(await asyncio.get_running_loop().run_in_executor(service.pool, work))
    except KindredError as error:
        return Reply(problem_for(error))
    except ClientDisconnect:
        return Reply(problem(400, "disconnected", "The client went away."))


async def _receive(request: Request, headers: dict[bytes, str], limit: int) -> Received:
    content_type, declared = (
        headers.get(b"content-type", ""),
        int(headers.get(b"content-length", 0)),
    )
    encoding = headers.get(b"content-encoding", "").lower().replace("identity", "")
    if encoding not in ("", "gzip", "x-gzip"):
        raise Unsupported(
            "unsupported_encoding", f"Content-Encoding {quoted(encoding)} is not read; gzip is."
        )
    body, size = collector("" if encoding else content_type, declared), 0
    while max(declared, size) <= limit:
        message = await request.receive()
        if message["type"] == "http.disconnect":
            raise ClientDisconnect
        body.write(piece := message.get("body", b""))
        size += len(piece)
        if not message.get("more_body") and size <= limit:
            return Received(body.content(), request.scope["query_string"], content_type, encoding)
    raise TooLarge(
        "too_large",
        f"The body is over the limit of {limit:,} bytes, which `KINDRED_MAX_BODY_BYTES` sets.",
    )
