"""Sending a rendered answer."""

from fastapi import Response
from starlette.types import Receive, Scope, Send

from app.reports.render import Rendered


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
