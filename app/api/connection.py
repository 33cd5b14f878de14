"""Uvicorn's HTTP/1.1 connection, with limits on a request's head and with upgrades declined."""

import asyncio
import socket
from http import HTTPStatus

import httptools
from uvicorn.protocols.http.httptools_impl import HttpToolsProtocol

from app.api.problems import problem
from app.api.reply import PIECE_BYTES

# Above a load balancer's usual 60, so that it never reuses a connection that is being closed.
IDLE_SECONDS = 75
MOST_HEAD_BYTES = 1 << 17
_TCP_OPTIONS = {
    # Closing waits for unsent bytes, so the kernel must drop a client that never reads.
    "TCP_USER_TIMEOUT": IDLE_SECONDS * 1000,
    # Otherwise it takes megabytes at once, and a slow reader seems not to read at all.
    "TCP_NOTSENT_LOWAT": PIECE_BYTES,
}


class Connection(HttpToolsProtocol):
    """The keep-alive timer runs until a head is complete, so it also ends a head that never is."""

    _head_bytes: int | None = 0  # None within a body
    _declining = False

    def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
        super().connection_made(transport)
        self.timeout_keep_alive_task = self.loop.call_later(
            self.timeout_keep_alive, self.timeout_keep_alive_handler
        )
        for name, value in _TCP_OPTIONS.items():
            if self.client is not None and hasattr(socket, name):
                link = transport.get_extra_info("socket")
                link.setsockopt(socket.IPPROTO_TCP, getattr(socket, name), value)

    def data_received(self, data: bytes | memoryview) -> None:
        try:
            self._feed(data)
        except httptools.HttpParserError:
            self._refuse(400, "invalid_http", "The request is not valid HTTP/1.1.")

    def _feed(self, data: bytes | memoryview) -> None:
        while data:
            if self._head_bytes is not None:
                self._head_bytes += len(data)
            try:
                self.parser.feed_data(data)
                data = b""
            except httptools.HttpParserUpgrade as upgrade:
                data = self._head_without_upgrade() + data[upgrade.args[0] :]
                self.parser, self._declining = httptools.HttpRequestParser(self), False
        if (self._head_bytes or 0) > MOST_HEAD_BYTES:
            detail = f"The URL and the headers are over the limit of {MOST_HEAD_BYTES:,} bytes."
            self._refuse(431, "too_large", detail)

    def _head_without_upgrade(self) -> bytes:
        """The parser skips the body of a request that offers HTTP/2, so it reads this instead."""
        method = self.parser.get_method()
        if method == b"CONNECT":  # which is an upgrade with any headers
            raise httptools.HttpParserError
        lines = [b"%b %b HTTP/%b" % (method, self.url, self.parser.get_http_version().encode())]
        lines += [b"%b: %b" % line for line in self.headers if line[0] != b"upgrade"]
        return b"\r\n".join([*lines, b"", b""])

    def on_headers_complete(self) -> None:
        self._head_bytes, self._declining = None, self.parser.should_upgrade()
        if not self._declining:
            self._unset_keepalive_if_required()
            super().on_headers_complete()

    def on_message_complete(self) -> None:
        self._head_bytes = 0
        if not self._declining:
            super().on_message_complete()

    def _refuse(self, status: int, code: str, detail: str) -> None:
        answer = problem(status, code, detail)
        headers = answer.headers | {"content-length": str(answer.size), "connection": "close"}
        lines = [f"HTTP/1.1 {status} {HTTPStatus(status).phrase}"]
        lines += [f"{name}: {value}" for name, value in headers.items()]
        self.transport.writelines(["\r\n".join([*lines, "", ""]).encode(), *answer.chunks])
        self.transport.close()
