"""Whether the store answers and takes changes, and since when."""

import math
import time

import sqlalchemy as sql

from app.errors import KindredError, StoreFull
from app.store.database import STALLED, Database, unavailable
from app.store.room import read_usage
from app.store.schema import entries, jobs, names, parts

_UNSTEADY = 3.0  # seconds between two good probes, which are due every second


class StoreWatch:
    def __init__(self, database: Database) -> None:
        self._database = database
        self._steady_from = self._last_good = time.monotonic()
        self._fault: str | None = None
        self.cause: str | None = (
            None  # of the fault, in the driver's words, which are for the log only
        )
        self.used_bytes = 0

    @property
    def fault(self) -> str | None:
        """Why the store is not fit for work."""
        return self._fault or (unavailable(STALLED).detail if self._database.stalled else None)

    def probe(self) -> None:
        self._database.probed_since = min(self._database.probed_since, time.monotonic())
        try:
            self._read()
            with self._database.write(even_if_stalled=True) as connection:
                self._database.serialize(connection)
                for table in (entries, parts, names, jobs):
                    # It changes nothing, but fails or waits wherever a real change would.
                    connection.execute(table.delete().where(sql.false()))
        except StoreFull:
            self._fault = None  # it must go on taking deletions
            self._database.probed_since = math.inf
        except KindredError as error:
            self.cause = str(getattr(error.__cause__, "orig", None) or error.detail)
            self._fault, self._last_good = error.detail, -math.inf
        else:
            now, self.cause = time.monotonic(), None
            if now - self._last_good > _UNSTEADY:
                self._steady_from = now
            self._fault, self._last_good, self._database.probed_since = None, now, math.inf

    def _read(self) -> None:
        answered = False
        try:
            with self._database.read(even_if_silent=True) as connection:
                self.used_bytes = sum(map(sum, read_usage(connection).values()))
            answered = True
        finally:
            self._database.answering = answered

    @property
    def steady_seconds(self) -> float:
        """For how long, up to now, anyone could have written to the store."""
        if time.monotonic() - self._last_good > _UNSTEADY:
            return 0.0
        return self._last_good - self._steady_from
