import threading
import weakref
from functools import partial

import numpy as np

from app.engine.context import Context, Workers


def test_work_done_while_the_pool_is_busy_leaves_none_of_its_data_behind():
    workers, release, rows = Workers(2), threading.Event(), np.arange(4.0)
    workers.pool.submit(release.wait)
    try:
        assert Context(workers).map(partial(np.take, rows), range(4)) == [0, 1, 2, 3]
        alive = weakref.ref(rows)
        del rows
        assert alive() is None
    finally:
        release.set()
