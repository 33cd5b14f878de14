"""Shards that stay on Dask workers. Dask schedules; each of its tasks works through one bundle."""

import pickle
import time
from collections.abc import Iterator, Sequence
from concurrent.futures import CancelledError
from contextlib import closing, contextmanager
from functools import cache
from itertools import cycle
from operator import add
from typing import Any, cast

from distributed import Client, KilledWorker
from threadpoolctl import threadpool_limits

from app import __version__
from app.engine.context import Context
from app.engine.kernels.compiling.loading import compile_all
from app.engine.workers import Workers
from app.errors import KindredError, NotReady
from app.sources.shards import Merge, Shard, ShardFunction, merged, reduce_bundle

_CONNECT_SECONDS = 3  # The request waits this long to learn that the cluster is down.
_NO_WORKERS_SECONDS = 30.0  # A cluster may be without workers while they restart.
_POLL_SECONDS = 0.25  # A wait stops this often to notice a time limit or a cancellation.
_INLINE_BYTES = 1 << 16  # A larger function, such as one with a neighbour model, is sent once.
_PICKLE_PROTOCOL = 4  # Protocol 5 would keep a read-only array read-only.


def _unavailable(cause: str) -> NotReady:
    return NotReady("dask_unavailable", f"The Dask cluster at `KINDRED_DASK_ADDRESS` {cause}.")


@contextmanager
def connected(address: str) -> Iterator[Any]:
    """Connect a client for one request. Closing it cancels its tasks and frees its shards."""
    try:
        client = Client(address, timeout=_CONNECT_SECONDS, set_as_default=False)
    except OSError, ValueError:
        raise _unavailable("cannot be reached") from None
    with closing(client):
        try:
            yield client
        except CancelledError, OSError:
            raise _unavailable("was lost") from None
        except KilledWorker:
            raise _unavailable("lost one worker after another; they may need more memory") from None


@cache
def _worker_context() -> Context:
    compile_all()
    threadpool_limits(1)
    return Context(Workers(1))


def _hold(bundle: bytes) -> list[Shard]:
    return cast(list[Shard], pickle.loads(bundle))


def _reduce(bundle: list[Shard], job: bytes, keep: bool, version: str) -> bytes:
    """Reduce one bundle on a worker.

    Arrays are pickled here because Dask's own arrive unaligned or read-only.
    """
    try:
        if version != __version__:
            raise _unavailable(f"has a worker with Kindred {__version__}, not {version}")
        function, merge = pickle.loads(job)
        result = reduce_bundle(bundle, function, merge, keep, _worker_context())
    except KindredError as error:  # If it were raised, Dask would log the caller's cells.
        result = error
    return pickle.dumps(result, _PICKLE_PROTOCOL)


class OnDask:
    """Bundles of shards that are dealt out among the workers' threads, and stay there."""

    def __init__(
        self, bundles: Sequence[list[Shard]], keep: bool, client: Any, context: Context
    ) -> None:
        self._keep, self._client, self._context = keep, client, context
        # They are made by tasks rather than scattered, so that Dask can make a lost one again.
        self._bundles = [
            client.submit(
                _hold, pickle.dumps(bundle), workers=[worker], allow_other_workers=True, pure=False
            )
            for bundle, worker in zip(bundles, cycle(self._wait_for_workers()))
        ]

    def _wait_for_workers(self) -> list[str]:
        """Wait for workers, and list each one's address once for each of its threads."""
        deadline = time.monotonic() + _NO_WORKERS_SECONDS
        while self._client.status == "running" and not (counts := self._client.nthreads()):
            self._context.check()
            if time.monotonic() > deadline:
                raise _unavailable("has no workers")
            time.sleep(_POLL_SECONDS)
        if self._client.status != "running":
            raise _unavailable("was lost")
        threads = range(max(counts.values()))
        return [
            worker for thread in threads for worker in sorted(counts) if thread < counts[worker]
        ]

    def map_reduce[Value](
        self, function: ShardFunction[Value], stage: str, merge: Merge[Value] = add
    ) -> Value:
        job = pickle.dumps((function, merge), _PICKLE_PROTOCOL)
        if len(job) > _INLINE_BYTES:
            job = self._client.submit(bytes, job, pure=False)
        futures = self._client.map(
            _reduce,
            self._bundles,
            job=job,
            keep=self._keep,
            version=__version__,
            pure=False,
        )
        total: Any = None
        for future in self._context.steps(futures, stage):
            total = merged([total, self._result(future)], merge)
            future.release()
        return cast(Value, total)

    def _result(self, future: Any) -> Any:
        while True:
            self._context.check()
            try:
                result = pickle.loads(future.result(_POLL_SECONDS))
            except TimeoutError:
                self._wait_for_workers()
                continue
            if isinstance(result, KindredError):
                raise result
            return result
