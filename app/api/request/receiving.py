"""Reading a request's bytes, within the limits on size, memory and patience."""

from dataclasses import dataclass

from fastapi import Request

from app.api.pacing import keeping
from app.api.request.body import Form, Part, Sink, collector
from app.api.server import Server
from app.errors import TooLarge, Unreadable, Unsupported, quoted
from app.runtime.pace import Pace
from app.runtime.ticket import Ticket
from app.tables.formats.detection import Content

SMALL_BODY = 1 << 18  # any work on so few bytes is short, unless they name other data


@dataclass(frozen=True)
class Received:
    """A request as it came."""

    body: Content | list[Part]  # whole, or a form's fields
    query: bytes
    content_type: str
    encoding: str  # gzip, or nothing

    @property
    def files(self) -> list[Content]:
        return [part.content for part in self.body] if isinstance(self.body, list) else [self.body]

    @property
    def size(self) -> int:
        return len(self.query) + sum(map(len, self.files))


async def receive(
    request: Request, headers: dict[bytes, str], server: Server, ticket: Ticket
) -> Received:
    content_type = headers.get(b"content-type", "")
    declared = int(headers.get(b"content-length", 0))
    encoding = headers.get(b"content-encoding", "").lower()
    if encoding == "identity":
        encoding = ""
    if encoding not in ("", "gzip", "x-gzip"):
        raise Unsupported(
            "unsupported_encoding", f"Content-Encoding {quoted(encoding)} is not read; gzip is."
        )
    body, ticket.pace = collector("" if encoding else content_type, declared), Pace()
    try:
        async with keeping(ticket.pace):
            await _collect(request, body, declared, server, ticket)
    except TimeoutError:
        raise Unreadable(
            "incomplete_body", "The body stopped arriving, or came too slowly."
        ) from None
    finally:
        ticket.pace = None
    return Received(body.content(), request.scope["query_string"], content_type, encoding)


async def _collect(
    request: Request, body: Sink | Form, declared: int, server: Server, ticket: Ticket
) -> None:
    assert ticket.pace is not None
    limit, more = server.settings.max_body_bytes, True
    while (expected := max(declared, ticket.body)) <= limit:
        # The queue's length bounds what is held by small bodies that come in one piece.
        if expected >= SMALL_BODY or (more and ticket.body):
            server.admission.receive(ticket, ticket.body, expected)
        if not more:
            return
        message = await request.receive()
        piece, more = message.get("body", b""), message.get("more_body", False)
        body.write(piece)
        ticket.body += len(piece)
        ticket.pace.moved(len(piece), ticket.body)
        if message["type"] == "http.disconnect" or (not more and ticket.body < declared):
            raise Unreadable("incomplete_body", "The body stopped arriving before its end.")
    raise TooLarge(
        "too_large",
        f"The body is over the limit of {limit:,} bytes, which `KINDRED_MAX_BODY_BYTES` sets.",
    )
