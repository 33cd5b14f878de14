"""The running server's shared parts, from warm-up to drain."""

import asyncio
import gc
import os
import sys
import threading
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any

from threadpoolctl import threadpool_limits

from app import __version__
from app.api.access import Access
from app.api.problems import SHUTTING_DOWN
from app.api.telemetry import Telemetry, log, log_fault
from app.engine.context import Context
from app.engine.kernels.compiling.loading import WORKER_BYTES, compile_all
from app.engine.workers import Workers
from app.errors import NotReady
from app.jobs.manager import JobManager
from app.registry.cache import Cache
from app.registry.lookups import Lookups
from app.registry.registry import Registry
from app.runtime.admission import Admission
from app.runtime.overrun import OverrunGuard
from app.runtime.quota import cpu_quota, memory_budget
from app.runtime.ticket import Ticket
from app.services.drift import DriftWatch
from app.settings import Settings, unknown_variables
from app.sources.places import Roots
from app.sources.runner import Sources
from app.store.locations import IN_MEMORY
from app.store.store import Store

_HEARTBEAT_SECONDS = 0.2
_TURN_SECONDS = 0.025  # between looks at deadlines, at memory, and at whose turn it is
_FILE_SECONDS = 1.0  # between looks at the file of keys, and between copies of the metrics
_IO_THREADS = 32  # Writers that wait for the store must leave some to the look-ups.
_COLD = NotReady("warm_up_failed", "The kernels could not be compiled. The log has the cause.")


class Server:
    def __init__(self, settings: Settings, access: Access) -> None:
        self.settings = settings
        for message in unknown_variables(os.environ):
            log(level="warning", event="unknown_setting", message=message)
        threads, memory = settings.threads or cpu_quota(), settings.memory_bytes or memory_budget()
        self.workers = Workers(threads)
        # Paused work keeps its thread. Admission bounds how many there are, and how many run.
        self.pool = ThreadPoolExecutor(sys.maxsize, thread_name_prefix="kindred-request")
        self.io_pool = ThreadPoolExecutor(_IO_THREADS, thread_name_prefix="kindred-io")
        location, most = settings.store.get_secret_value(), settings.store_max_bytes
        teams = access.teams
        self.admission = Admission(self.workers, memory - memory // 4, settings.max_queue, teams)
        self._guard: OverrunGuard | None = None
        self._warming: Future[None] = Future()
        self.compiled = 0, 0  # kernels, of how many, while they are being compiled
        # A daemon, so that a stop need not wait for the compiler.
        threading.Thread(target=self._warm_up, args=(threads, memory), daemon=True).start()
        # A quarter of the memory is for models, half of that for a store that lives in memory.
        held = memory // 8 if location == IN_MEMORY else 0
        self.store = Store(location, min(most, held or most), teams, settings.ttl_seconds)
        self.cache, self._lookups = Cache(memory // 4 - held), Lookups()
        self.jobs = JobManager(self.store, settings.ttl_seconds)
        self.sources = Sources(
            Roots(settings.source_roots()), settings.dask_address, self.admission.spare
        )
        self.max_unpacked = min(settings.max_body_bytes, self.admission.largest // 4)
        self.drift = DriftWatch()
        self.telemetry = Telemetry(
            self.drift,
            self._lookups,
            running_requests=lambda: len(self.admission.running),
            queued_requests=lambda: len(self.admission.tickets) - len(self.admission.running),
            reserved_bytes=lambda: self.admission.reserved,
            cached_bytes=lambda: self.cache.used,
            store_bytes=lambda: self.store.watch.used_bytes,
        )
        self.tasks: set[asyncio.Task[Any]] = set()  # of jobs
        self._store_fault: str | None = None
        self.store.start_upkeep(lambda error: log_fault(error, "upkeep"))
        self.store.repeat(self.jobs.beat, _HEARTBEAT_SECONDS)
        self.store.repeat(self._keep_watch, _TURN_SECONDS)
        self.store.repeat(self._watch_memory, _TURN_SECONDS)
        if settings.api_keys_file is not None:
            self.store.repeat(access.reread, _FILE_SECONDS)
        if self.telemetry.workers is not None:
            self.store.repeat(self.telemetry.publish, _FILE_SECONDS)

    def _warm_up(self, threads: int, memory: int) -> None:
        try:
            compile_all(
                min(threads, memory // WORKER_BYTES),
                self._note_progress,
                lambda name: log(level="warning", event="kernel_cache_unusable", kernel=name),
            )
            threadpool_limits(1)  # our own threads share the work out, in pieces that never vary
            sys.setswitchinterval(
                0.0002
            )  # after which running Python is asked to let the event loop in
            gc.freeze()
            # A full collection stops every request, so it is mostly left to the guard on memory.
            gc.set_threshold(2000, 10, 1000)
            gc.enable()
            self._guard = OverrunGuard(self.admission, memory)
        except Exception as error:
            log_fault(error, "warm-up")
            self._warming.set_exception(_COLD)
        else:
            self._warming.set_result(None)
            log(level="info", event="ready", version=__version__)

    def _note_progress(self, done: int, total: int) -> None:
        self.compiled = done, total
        log(level="info", event="compiling", message=f"{done} of {total} kernels, needed only once")

    @property
    def warm(self) -> bool:
        return self._warming.done() and self._warming.exception() is None

    @property
    def failure(self) -> NotReady | None:
        """Why this process will never be able to work, if that is so."""
        return _COLD if self._warming.done() and not self.warm else None

    async def until_warm(self) -> None:
        await asyncio.shield(asyncio.wrap_future(self._warming))

    def ticket(self, team: str, timeout: float) -> Ticket:
        return Ticket(team, Context(self.workers, timeout))

    async def run_io[Value](self, function: Callable[..., Value], *arguments: Any) -> Value:
        """Run brief work that may wait for the store, but never behind a fit."""
        return await asyncio.get_running_loop().run_in_executor(self.io_pool, function, *arguments)

    def registry(self, owner: str) -> Registry:
        return Registry(self.store, self.cache, self._lookups, self.settings.ttl_seconds, owner)

    def _watch_memory(self) -> None:
        if self._guard is not None and self._guard.look(self.cache.used):
            log(level="error", event="memory_overrun")

    def _keep_watch(self) -> None:
        self.admission.tick()
        if (fault := self.store.watch.fault) != self._store_fault:
            self._store_fault = fault
            if fault is None:
                log(level="info", event="store_available")
            else:
                log(level="error", event="store_unavailable", cause=self.store.watch.cause or fault)

    async def drain(self) -> None:
        """Give jobs `drain_seconds` to finish, and mark the rest as failed, to be sent again."""
        if self.tasks:
            await asyncio.wait(self.tasks, timeout=self.settings.drain_seconds)
        await asyncio.to_thread(self.jobs.abandon)
        for ticket in list(self.admission.tickets):
            ticket.context.refuse(SHUTTING_DOWN)
        while self.tasks or self.admission.tickets:
            await asyncio.sleep(_TURN_SECONDS)
        for pool in (self.pool, self.io_pool, self.workers.pool):
            await asyncio.to_thread(pool.shutdown)
        self.store.close()
        if self.telemetry.workers is not None:
            self.telemetry.workers.close()
