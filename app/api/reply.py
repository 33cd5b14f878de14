"""Sending a rendered answer."""

import asyncio
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace

from fastapi import Response
from isal import isal_zlib
from starlette.types import Receive, Scope, Send

from app.api.pacing import keeping
from app.api.request.info import RequestInfo
from app.reports.render import Rendered
from app.runtime.admission import Admission
from app.runtime.pace import Pace
from app.runtime.ticket import Ticket

PIECE_BYTES = 1 << 18  # A connection buffers about this much of an answer, which nothing counts.
_GZIPPED = {"content-encoding": "gzip", "vary": "accept-encoding"}
_GZIP_LEVEL, _GZIP_FRAME = 1, 31


def gzipped(rendered: Rendered) -> Rendered:
    packed = isal_zlib.compress(b"".join(rendered.chunks), _GZIP_LEVEL, _GZIP_FRAME)
    return Rendered(rendered.status, rendered.headers | _GZIPPED, [packed])


class Reply(Response):
    def __init__(self, rendered: Rendered) -> None:
        self.status_code, self.background, self._rendered = rendered.status, None, rendered
        self.raw_headers = [
            (name.encode(), value.encode()) for name, value in rendered.headers.items()
        ]
        if rendered.status != 204:
            self.raw_headers.append((b"content-length", b"%d" % rendered.size))

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        await self._start(scope, send)
        await send({"type": "http.response.body", "body": b"".join(self._rendered.chunks)})

    async def _start(self, scope: Scope, send: Send) -> None:
        RequestInfo.of(scope).answer = self._rendered
        await send(
            {"type": "http.response.start", "status": self.status_code, "headers": self.raw_headers}
        )


class PacedReply(Reply):
    """Sends a large answer piece by piece, and gives up on a client that does not read it."""

    def __init__(
        self, rendered: Rendered, gzip: bool, admission: Admission, ticket: Ticket
    ) -> None:
        super().__init__(
            replace(rendered, headers=rendered.headers | _GZIPPED) if gzip else rendered
        )
        self._packer = isal_zlib.compressobj(_GZIP_LEVEL, wbits=_GZIP_FRAME) if gzip else None
        if gzip:
            del self.headers["content-length"]
        self._admission, self._ticket = admission, ticket
        self._pace = Pace(PIECE_BYTES)
        admission.send(ticket, rendered.size, self._pace)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        try:
            with suppress(TimeoutError):  # An unfinished answer closes the connection.
                async with keeping(self._pace):
                    await self._start(scope, send)
                    for piece in self._pieces():
                        await send({"type": "http.response.body", "body": piece, "more_body": True})
                        self._pace.moved(len(piece), self._ticket.claim.size)
                        if self._packer is not None:
                            await asyncio.sleep(0)  # Packing takes time that others must share.
                    await send({"type": "http.response.body"})
        finally:
            self._admission.release(self._ticket)

    def _pieces(self) -> Iterator[bytes]:
        for chunk in self._rendered.chunks:
            for start in range(0, len(chunk), PIECE_BYTES):
                piece = chunk[start : start + PIECE_BYTES]
                yield bytes(piece) if self._packer is None else self._packer.compress(piece)
        if self._packer is not None:
            yield self._packer.flush()
