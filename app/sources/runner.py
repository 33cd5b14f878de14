"""What this service may read, and where the passes over it run."""

from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from typing import Any

from app.engine.context import Context
from app.sources.files import Source
from app.sources.places import Roots
from app.sources.shards import Shard, Shards, Streamed

_ROW_BYTES = 48  # weights, labels, bounds and distances


@dataclass(frozen=True)
class Runner:
    context: Context
    room: int  # bytes that this machine can spare
    client: Any  # of Dask, or None

    def shards(self, source: Source, width: int, keep: bool = False) -> Shards:
        """`width` counts the values that the work adds to each row. `keep` is for many passes."""
        row_bytes = 8 * source.row_cells + 12 * width + _ROW_BYTES
        bundles = [
            [Shard(part, part.n_rows * row_bytes) for part in parts]
            for parts in source.bundles(max(source.row_cells, width, 8))
        ]
        if self.client is None:
            return Streamed(bundles, keep, self.room, self.context)
        from app.sources.on_dask import OnDask

        return OnDask(bundles, keep, self.client, self.context)


@dataclass(frozen=True)
class Sources:
    roots: Roots
    dask_address: str | None
    spare_bytes: Callable[[], int]

    @contextmanager
    def runner(self, context: Context) -> Iterator[Runner]:
        with ExitStack() as stack:
            client = None
            if self.dask_address is not None:
                from app.sources.on_dask import connected  # Dask is an extra

                client = stack.enter_context(connected(self.dask_address))
            yield Runner(context, self.spare_bytes() // 2, client)
