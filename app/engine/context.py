"""What a piece of work may use: threads, time and memory."""

import itertools
import math
import threading
import time
import weakref
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from app.engine.arrays import PAUSE, STOP
from app.engine.workers import WORTH_A_THREAD, Workers, row_ranges
from app.errors import NotReady, TimedOut, Unusable

_ITEMS_BETWEEN_CHECKS = 4096
_WORTH_COUNTING = 1 << 14  # bytes of an array


class Displaced(Exception):
    """The work has to give its memory up, and begin again once there is enough for it."""


class Context:
    def __init__(self, workers: Workers, timeout: float = math.inf) -> None:
        self._workers = workers
        self.timeout = timeout
        self.signals = np.zeros(2, np.uint8)  # long kernels watch these
        self.progress, self.stage_name = 0.0, "queued"
        self.begun = self.cancelled = self.displaced = False
        # Told all the bytes that the work needs, with advice for a refusal. It may wait, or refuse.
        self.claim: Callable[[int, str], None] = lambda *_: None
        self._refusal: tuple[str, str] | None = None
        self._reserved: dict[object, int] = {}  # by thread, and by counted array
        self._started, self._paused_at = time.monotonic(), math.inf
        self._resumed = threading.Event()
        self._span, self._leader = (0.05, 0.95), 0  # reading and answering take the rest

    @property
    def threads(self) -> int:
        return self._workers.threads

    @property
    def seconds(self) -> float:
        """The time that the work has had. What it spent in the queue or paused does not count."""
        return min(time.monotonic(), self._paused_at) - self._started

    @property
    def paused(self) -> bool:
        return self._paused_at < math.inf

    @property
    def stopped(self) -> bool:
        return bool(self.signals[STOP])

    def begin(self) -> None:
        """Start the clock, or for displaced work start it again."""
        self._started, self.begun, self.stage_name = time.monotonic(), True, "reading"
        self._paused_at, self.displaced, self._reserved = math.inf, False, {}
        self.signals[:] = 0
        if self.cancelled or self._refusal:
            self.signals[STOP] = 1

    def pause(self) -> None:
        """Hold the work at its next check."""
        if not self.paused:
            self._resumed.clear()
            self._paused_at, self.signals[PAUSE] = time.monotonic(), 1

    def resume(self) -> None:
        if self.paused:
            self._started += time.monotonic() - self._paused_at
            self._paused_at, self.signals[PAUSE] = math.inf, 0
            self._resumed.set()

    def cancel(self) -> None:
        self.cancelled = True
        self._halt()

    def refuse(self, error: NotReady) -> None:
        """Stop the work for a reason of the service's own, so that it may be sent again."""
        self._refusal = error.code, error.detail
        self._halt()

    def displace(self) -> None:
        self.displaced = True
        self._halt()

    def _halt(self) -> None:
        self.signals[STOP] = 1
        self._resumed.set()

    def stop_if_overdue(self) -> None:
        if self.begun and self.seconds >= self.timeout:
            self._halt()

    def check_wanted(self) -> None:
        if self._refusal:
            raise NotReady(*self._refusal)
        if self.cancelled:
            raise TimedOut("cancelled", "The work was cancelled.")

    def check(self) -> None:
        """Long work calls this between its steps. It is where work is paused, and where it stops."""
        while self._paused_at < math.inf and not self.signals[STOP]:
            self._resumed.wait(1)  # A pause may clear the event just after a stop has set it.
        if self.signals[STOP] or self.seconds >= self.timeout:
            self.check_wanted()
            if self.displaced:
                raise Displaced
            raise TimedOut(
                "timeout",
                f"The work did not finish within {self.timeout:g} seconds. "
                "Raise `timeout`, or ask for less work.",
            )

    def reserve(self, size: float, advice: str = "") -> None:
        """Add bytes that are about to be allocated. They count until the enclosing `scope` ends."""
        thread = threading.get_ident()
        self._reserved[thread] = self._reserved.get(thread, 0) + int(size)
        self.claim(self.reserved, advice)

    @property
    def reserved(self) -> int:
        return sum(list(self._reserved.values()))

    def counted[Array: NDArray[Any]](self, array: Array) -> Array:
        """Count an array for as long as it lives. Until it is written to, it takes no memory."""
        if array.nbytes > _WORTH_COUNTING:
            reserved, key = self._reserved, object()
            reserved[key] = array.nbytes
            weakref.finalize(array, reserved.pop, key)
            self.reserve(0)
        return array

    def empty(self, shape: tuple[int, ...], dtype: DTypeLike = np.float64) -> NDArray[Any]:
        """Allocate an array that is `counted`."""
        size = math.prod(shape) * np.dtype(dtype).itemsize
        if size > _WORTH_COUNTING:
            with self.scope():
                self.reserve(size)  # first, since the system may refuse even untouched pages
        return self.counted(np.empty(shape, dtype))

    @contextmanager
    def scope(self) -> Iterator[None]:
        """Enclose work that frees what it reserves. Each of `steps` and of `map` is one."""
        thread = threading.get_ident()
        before = self._reserved.get(thread, 0)
        try:
            yield
        finally:
            self._reserved[thread] = before

    def run[Value](self, function: Callable[[], Value]) -> Value:
        """Do the work on this thread, for which this is then the `current_context`."""
        self._leader = threading.get_ident()
        return self._as_current(function)

    def _as_current[Value](self, function: Callable[[], Value]) -> Value:
        token = _current.set(self)
        try:
            return function()
        finally:
            _current.reset(token)

    def report(self, share: float) -> None:
        """That much of the current stage is done. Progress never goes back."""
        start, stop = self._span
        if threading.get_ident() == self._leader:
            self.progress = max(self.progress, start + share * (stop - start))

    @contextmanager
    def stage(self, name: str, start: float, stop: float) -> Iterator[None]:
        """A part of the current stage. Only the thread that began the work keeps count."""
        if threading.get_ident() != self._leader:
            yield
            return
        (low, high), outer = self._span, self.stage_name
        self._span, self.stage_name = (low + start * (high - low), low + stop * (high - low)), name
        try:
            self.report(0)
            yield
            self.report(1)
        finally:
            self._span, self.stage_name = (low, high), outer

    def steps[Item](self, items: Sequence[Item], name: str) -> Iterator[Item]:
        """The items, each a stage of its own."""
        for place, item in enumerate(items):
            self.check()
            with self.stage(name, place / len(items), (place + 1) / len(items)), self.scope():
                yield item

    def checking[Item](self, items: Iterable[Item]) -> Iterator[Item]:
        """The items, for a loop in Python over very many."""
        remaining = iter(items)
        while some := list(itertools.islice(remaining, _ITEMS_BETWEEN_CHECKS)):
            self.check()
            yield from some

    def expect(self, work: float) -> None:
        """Refuse at once what plainly cannot finish. `work` is the least that it could take."""
        if work / 1e9 / self._workers.threads > self.timeout:
            raise Unusable(
                "too_much_work",
                f"This would take at least {work / 1e9 / self._workers.threads:,.3g} seconds, and `timeout` is "
                f"{self.timeout:g}. Raise it, or run a job with the header `Prefer: respond-async`.",
            )

    def map[Item, Value](
        self,
        function: Callable[[Item], Value],
        items: Sequence[Item],
        work: float = math.inf,
        reports: bool = False,
    ) -> list[Value]:
        """`function` of each item, in order. Results never depend on which thread took which item.

        With `reports`, the items are the whole of the current stage. After a failure no further
        item is begun, and the failure of the earliest item is raised.
        """
        results: dict[int, Value] = {}
        failures: dict[int, BaseException] = {}
        turns = itertools.count()

        def take_turns() -> None:
            while not failures and (turn := next(turns)) < len(items):
                try:
                    self.check()
                    with self.scope():
                        results[turn] = function(items[turn])
                except BaseException as failure:
                    failures[turn] = failure
                if reports:
                    self.report(len(results) / len(items))

        free = self._workers.threads - max(self._workers.requests, 1) + 1
        wanted = min(free, len(items)) if work >= WORTH_A_THREAD else 1
        # A cancelled helper stays in the pool's queue, where it must not keep the function's data alive.
        weakly = weakref.proxy(take_turns)
        helpers = [self._workers.pool.submit(self._as_current, weakly) for _ in range(wanted - 1)]
        take_turns()
        # A helper still queued behind other requests is not waited for.
        for helper in [helper for helper in helpers if not helper.cancel()]:
            helper.result()
        if failures:
            try:
                raise failures[min(failures)]
            finally:
                failures.clear()  # or their frames would keep the data alive, in a cycle
        return [results[turn] for turn in range(len(items))]

    def both[Item, Value](
        self, first: Callable[[], Item], second: Callable[[], Value]
    ) -> tuple[Item, Value]:
        """Do two different things, side by side if a thread is free."""
        results: list[Any] = self.map(lambda work: work(), [first, second])
        return results[0], results[1]

    def over_rows[Value](
        self, function: Callable[[int, int], Value], n: int, work_per_row: float
    ) -> list[Value]:
        """`function(start, stop)` over ranges that depend on the input alone."""
        work = n * work_per_row
        if work < WORTH_A_THREAD:
            return [function(0, n)]
        return self.map(lambda rows: function(*rows), row_ranges(n, work))


_current: ContextVar[Context] = ContextVar("context")
_UNLIMITED = Context(Workers(1))


def current_context() -> Context:
    """Give the context of the work on this thread, or outside any work one without limits.

    It is for objects that outlive a request and compute on demand, such as a data set's columns.
    """
    return _current.get(_UNLIMITED)
