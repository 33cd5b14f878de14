"""The running service's shared parts."""

import asyncio
import gc
from concurrent.futures import ThreadPoolExecutor

from threadpoolctl import threadpool_limits

from app.engine.context import Workers
from app.engine.kernels.jit import compile_all
from app.registry.registry import Registry
from app.runtime.quota import cpu_quota
from app.settings import Settings


class Service:
    def __init__(self, settings: Settings) -> None:
        self.settings = settings
        self.workers = Workers(settings.threads or cpu_quota())
        self.pool = ThreadPoolExecutor(
            2 * self.workers.threads, thread_name_prefix="kindred-request"
        )
        self.registry = Registry(settings.ttl_seconds)
        self._warming = self.pool.submit(self._warm_up)

    @staticmethod
    def _warm_up() -> None:
        compile_all()
        threadpool_limits(1)  # our own threads share the work out, in pieces that never vary
        gc.freeze()
        gc.enable()

    @property
    def ready(self) -> bool:
        return self._warming.done() and self._warming.exception() is None

    async def until_ready(self) -> None:
        await asyncio.shield(asyncio.wrap_future(self._warming))
