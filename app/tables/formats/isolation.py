"""Running a reader in a process of its own, whose memory is measured and which can be killed.

A few bytes of a packed format may unpack to gigabytes in one call that cannot be stopped, and one
damaged length makes such a library abort the process that it runs in.
"""

import atexit
import os
import select
import signal
import socket
import subprocess
import sys
from collections import deque
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import polars as pl
import psutil

from app.engine.context import Context
from app.tables.formats.reader_process import Link, damaged
from app.tables.table import Reading, Table

_START = "from app.tables.formats.reader_process import main; main()"
_PROCESS_BYTES = 48 << 20  # of a reader at rest, without the libraries that it shares with us
_LOOK_MILLISECONDS = 5  # In this time a reader can take some tens of megabytes.
_MOST_IDLE = 2


class _Reader:
    def __init__(self) -> None:
        ours, theirs = socket.socketpair()
        self._link, self._poll = Link(ours), select.poll()
        self._poll.register(ours, select.POLLIN)
        with theirs:
            self._child = subprocess.Popen(
                [sys.executable, "-P", "-c", _START, str(theirs.fileno())],
                pass_fds=[theirs.fileno()],
                env=os.environ | _environment(),
                stdin=subprocess.DEVNULL,
                stderr=subprocess.DEVNULL,  # A panic's message may quote the file.
                process_group=0,  # Ctrl-C is for the service, which first finishes its requests.
            )
        self._process = psutil.Process(self._child.pid)
        self._before: int | None = None  # resident bytes as a read began; None until it is ready
        self.reserved = self._body = 0

    @property
    def alive(self) -> bool:
        return self._child.poll() is None

    def close(self) -> None:
        self._child.kill()
        self._child.wait()
        self._link.end.close()

    def read(
        self, read: Callable[..., Table], body: bytes, reading: Reading, context: Context
    ) -> Table:
        try:
            if self._before is None:
                self._next_message(context)
            self._before = self._process.memory_info().rss
            self.reserved, self._body = 0, len(body)
            self._reserve(len(body), context)
            self._link.send("read", (read, reading), body)
            return self._collect(context)
        except EOFError, OSError, psutil.Error:
            raise damaged("it made its reader crash") from None
        except pl.exceptions.PolarsError, pl.exceptions.PanicException:
            raise damaged("its columns are not well formed") from None

    def _collect(self, context: Context) -> Table:
        pieces: list[pl.DataFrame] = []
        received = 0
        while True:
            match self._next_message(context):
                case "reserve", (size, advice), _:
                    self._reserve(self._body + size, context, advice)
                    self._link.send("granted")
                case "rows", _, content:
                    received += len(content)
                    self._reserve(self._taken() + received, context)
                    pieces.append(pl.read_ipc(content))
                case "error", error, _:
                    raise _Refused(error)
                case "table", Table() as table, _:
                    table.put_columns(pl.concat(pieces, rechunk=False).get_columns())
                    return table

    def _next_message(self, context: Context) -> Any:
        """Wait for the reader, and meanwhile reserve whatever it is found to take."""
        while True:
            has_message = self._poll.poll(_LOOK_MILLISECONDS)
            # What it reads, we will hold too.
            self._reserve(2 * self._taken() - self._body, context)
            if has_message:
                return self._link.receive()

    def _taken(self) -> int:
        return 0 if self._before is None else self._process.memory_info().rss - self._before

    def _reserve(self, in_all: int, context: Context, advice: str = "") -> None:
        if in_all > self.reserved or context.paused or context.stopped:
            self._child.send_signal(signal.SIGSTOP)  # since either of these may wait
            context.reserve(max(in_all - self.reserved, 0), advice)
            context.check()
            self.reserved = max(in_all, self.reserved)
            self._child.send_signal(signal.SIGCONT)


class _Refused(Exception):
    """The reader found fault with the file, and is itself fit for the next."""


def _environment() -> dict[str, str]:
    root = str(Path(__file__).parents[3])
    return {
        "PYTHONPATH": os.pathsep.join(filter(None, [root, os.environ.get("PYTHONPATH")])),
        "OPENBLAS_NUM_THREADS": "1",
        "POLARS_IMPORT_INTERVAL_AS_STRUCT": "1",  # Otherwise it panics at an SQL interval.
    }


_idle: deque[_Reader] = deque()
_busy: set[_Reader] = set()


@atexit.register
def _close_idle() -> None:
    while _idle:
        _idle.pop().close()


def _take(context: Context) -> _Reader:
    try:
        while not (reader := _idle.pop()).alive:
            reader.close()
    except IndexError:
        if len(_busy) >= _MOST_IDLE:  # the first few count as the service's own
            context.reserve(_PROCESS_BYTES)
        return _Reader()
    return reader


def _read_isolated(
    read: Callable[..., Table], body: bytes, reading: Reading, context: Context
) -> Table:
    reader, is_fit = _take(context), False
    _busy.add(reader)
    try:
        table, is_fit = reader.read(read, body, reading, context), True
    except _Refused as refused:
        is_fit = True
        raise refused.args[0] from None
    finally:
        _busy.remove(reader)
        # Nothing counts what an idle reader's allocator keeps, so after a large file it goes.
        if is_fit and len(_idle) < _MOST_IDLE and reader.reserved < reading.max_bytes:
            _idle.append(reader)
        else:
            reader.close()
            if not _idle:
                _idle.append(_Reader())  # It starts while nobody waits for it.
    return table


def isolated(read: Callable[[bytes, Reading], Table]) -> Callable[[bytes, Reading, Context], Table]:
    """Wrap a reader that gives a table of plain columns."""
    return partial(_read_isolated, read)
