"""How everything is timed. It needs no library, so that a peer in another Python can use it."""

import statistics
import time
from collections.abc import Callable
from typing import Any


def clock(work: Callable[[], Any], seconds: float = 0.3, least: int = 3) -> tuple[float, Any]:
    """The median time of repeated runs, and the last result. Slow work is repeated less."""
    times: list[float] = []
    while (
        not times
        or (sum(times) < seconds and len(times) < 25)
        or (len(times) < least and sum(times) < 4)
    ):
        start = time.perf_counter()
        result = work()
        times.append(time.perf_counter() - start)
    return statistics.median(times), result
