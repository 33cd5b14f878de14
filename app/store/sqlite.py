"""The store in SQLite: in a file that processes of one host share, or in memory.

A commit goes to the write-ahead log, and a checkpoint copies it to the file. Both need room, and a
log that cannot be copied takes no more commits, not even deletions. So additions stop while there
is still room for both, and a reserve is kept against a disk that something else fills.
"""

import fcntl
import os
import resource
import shutil
import sqlite3
import threading
import time
from collections.abc import Iterator
from contextlib import AbstractContextManager, closing, contextmanager, suppress
from pathlib import Path
from typing import Any

import sqlalchemy as sql

from app.errors import KindredError
from app.store.database import Database, disk_full, unavailable

_FULL = {"SQLITE_FULL", "SQLITE_IOERR_WRITE", "SQLITE_IOERR_SHMSIZE"}
_PAGE_BYTES = 1 << 14  # most rows are a megabyte, which larger pages write faster
_MARGIN = 3 << 19  # room for the log of one step of erasing or shrinking
_RESERVE = 2 * _MARGIN
_SHRINK_PAGES = 64  # a megabyte
_PATIENCE = 60.0  # seconds; another writer may be storing a model of a gigabyte
_INCREMENTAL = 2  # the value of `auto_vacuum` under which a file can shrink
_SETTINGS = (
    "PRAGMA synchronous=NORMAL; PRAGMA wal_autocheckpoint=0; PRAGMA secure_delete=ON;"
    "PRAGMA journal_size_limit=67108864"
)


class _Sqlite(Database):
    def _meaning(self, cause: BaseException) -> KindredError:
        return disk_full() if getattr(cause, "sqlite_errorname", None) in _FULL else unavailable()

    def begin_snapshot(self, connection: sql.Connection) -> None:
        connection.exec_driver_sql("BEGIN")

    @contextmanager
    def write_at_length(self) -> Iterator[sql.Connection]:
        with self.write(frees=True) as connection:
            connection.exec_driver_sql("BEGIN IMMEDIATE")  # the driver begins none for DDL
            yield connection


class SqliteInMemory(_Sqlite):
    def __init__(self) -> None:
        self._lock = threading.Lock()  # all threads share the one connection
        self.engine = sql.create_engine(
            "sqlite://",
            poolclass=sql.StaticPool,
            connect_args={"check_same_thread": False},
            hide_parameters=True,
        )

    @contextmanager
    def _reading(self) -> Iterator[sql.Connection]:
        with self._lock, self.engine.begin() as connection:
            yield connection

    def _writing(self, size: int, frees: bool) -> AbstractContextManager[sql.Connection]:
        return self._reading()


class SqliteFile(_Sqlite):
    def __init__(self, volume: Path) -> None:
        volume.mkdir(0o700, parents=True, exist_ok=True)
        # A mounted volume may belong to someone else and hold other things, so ours is a folder inside.
        self._folder = volume / "store"
        self._folder.mkdir(0o700, exist_ok=True)
        self._folder.chmod(0o700)
        self._file, self._log, self._reserve = (
            self._folder / name for name in ("kindred.sqlite", "kindred.sqlite-wal", "reserve")
        )
        self._thread_lock = threading.Lock()
        self._process_lock = os.open(self._folder, os.O_RDONLY)
        self._unsynced = self._log_holds_erased = True  # as a process that was killed may leave it
        with self._alone():
            self._release_reserve()
            if not self._file.exists():  # closing an existing one would drop this process's locks
                self._file.touch(0o600)
            self._keeper = sqlite3.connect(self._file, timeout=_PATIENCE, check_same_thread=False)
            if not self._file.stat().st_size:
                self._keeper.executescript(
                    f"PRAGMA page_size={_PAGE_BYTES}; PRAGMA auto_vacuum={_INCREMENTAL}"
                )
            # From here on it hardly waits for a reader, since writers wait for it.
            self._keeper.executescript(
                f"PRAGMA journal_mode=WAL; {_SETTINGS}; PRAGMA busy_timeout=50"
            )
        self.engine = sql.create_engine(
            sql.URL.create("sqlite", database=str(self._file)),
            connect_args={"timeout": _PATIENCE},
            max_overflow=-1,
            hide_parameters=True,
        )
        sql.event.listen(self.engine, "connect", lambda new, _: new.executescript(_SETTINGS))

    @contextmanager
    def _alone(self) -> Iterator[None]:
        """Keep out every other writer and checkpoint, of any process.

        SQLite 3.7.0 to 3.51.2 can lose commits when the two overlap ("The WAL-Reset Bug").
        """
        deadline = time.monotonic() + _PATIENCE
        if not self._thread_lock.acquire(timeout=_PATIENCE):
            raise unavailable("is busy")
        try:
            while not _try_to_lock(self._process_lock):
                if time.monotonic() > deadline:
                    raise unavailable("is busy")
                time.sleep(0.0005)
            yield
        finally:
            fcntl.flock(self._process_lock, fcntl.LOCK_UN)
            self._thread_lock.release()

    def _reading(self) -> AbstractContextManager[sql.Connection]:
        return self.engine.begin()

    @contextmanager
    def _writing(self, size: int, frees: bool) -> Iterator[sql.Connection]:
        with self._alone():
            if frees:
                self._free_some_room()
                self._log_holds_erased = True
            elif size:
                self._require_room(size)
            try:
                with self.engine.begin() as connection:
                    yield connection
            finally:
                self._unsynced = True

    def _room(self, reusable: int = 0) -> int:
        """Count the bytes that can yet be committed, and then copied with all else in the log."""
        in_log, in_file = (_size(file) for file in (self._log, self._file))
        free = shutil.disk_usage(self._folder).free
        room = min((free - in_log + reusable) // 2, free - _MARGIN // 2)
        largest_file = resource.getrlimit(resource.RLIMIT_FSIZE)[0]
        if largest_file != resource.RLIM_INFINITY:
            room = min(room, largest_file - in_file - in_log)
        return room

    def _require_room(self, size: int) -> None:
        needed = size + size // 50 + _MARGIN // 2  # pages have headers, and leave gaps
        if self._room() < needed:
            while self._shrink_a_little():
                pass
            self._checkpoint("TRUNCATE")
            if self._room(self._reusable()) < needed:
                raise disk_full()

    def _reusable(self) -> int:
        """Count the bytes of free pages, which a file that cannot shrink keeps."""
        return int((self._pragma("freelist_count") or 0) * (self._pragma("page_size") or 0))

    def _free_some_room(self) -> None:
        if self._room() < _MARGIN:
            self._checkpoint("TRUNCATE")
            if self._release_reserve():
                self._checkpoint("TRUNCATE")

    def _release_reserve(self) -> bool:
        is_full = shutil.disk_usage(self._folder).free < _MARGIN
        if is_full:
            self._reserve.unlink(missing_ok=True)
        return is_full

    def _pragma(self, text: str) -> Any:
        """Run upkeep. What fails for lack of room, or because of a reader, is tried again later."""
        with suppress(sqlite3.OperationalError):
            rows = self._keeper.execute(f"PRAGMA {text}").fetchall()
            return rows[0][0] if rows and rows[0] else None

    def _checkpoint(self, mode: str) -> bool:
        return bool(self._pragma(f"wal_checkpoint({mode})") == 0)

    def _shrink_a_little(self) -> bool:
        if not (free_pages := self._pragma("freelist_count")):
            return False
        self._free_some_room()
        with suppress(sqlite3.OperationalError):
            self._keeper.executescript(f"PRAGMA incremental_vacuum({_SHRINK_PAGES})")
        return bool(self._pragma("freelist_count") != free_pages)

    def shrink(self) -> bool:
        with self._alone():
            if self._shrink_a_little():
                return True
            if self._log_holds_erased and self._checkpoint("TRUNCATE"):
                self._log_holds_erased = False
            if _size(self._reserve) < _RESERVE and self._room() > _RESERVE:
                with suppress(OSError):
                    self._reserve.touch(0o600)
                    self._reserve.write_bytes(os.urandom(_RESERVE))  # zeros might be compressed
            return False

    def flush(self) -> None:
        if not self._unsynced:
            return
        self._unsynced = False
        # A checkpoint syncs the log only if it can copy from it, which a long reader prevents.
        with suppress(FileNotFoundError), open(self._log, "rb") as log:
            os.fsync(log)
        with self._alone():
            self._checkpoint("PASSIVE")

    def upgrade(self) -> None:
        """Also rewrite a file that cannot shrink, if there is room to. If not, the next start will."""
        super().upgrade()
        with self._alone():
            if self._pragma("auto_vacuum") == _INCREMENTAL:
                return
            self._checkpoint("TRUNCATE")
            if self._room() < _size(self._file) - self._reusable():
                return
            folder = str(self._folder).replace("'", "''")
            with (
                closing(sqlite3.connect(self._file)) as rewriter,
                suppress(sqlite3.OperationalError),
            ):
                # The usual temporary folder may be read-only, or held in memory.
                rewriter.execute(f"PRAGMA temp_store_directory='{folder}'")
                try:
                    rewriter.executescript(
                        f"{_SETTINGS}; PRAGMA auto_vacuum={_INCREMENTAL}; VACUUM"
                    )
                finally:
                    rewriter.execute("PRAGMA temp_store_directory=''")

    def close(self) -> None:
        with self._alone():  # the last connection checkpoints as it closes
            super().close()
            self._keeper.close()
        os.close(self._process_lock)


class SqliteReadOnly(_Sqlite):
    """A store on a volume that cannot be written, such as a backup that is mounted so."""

    def __init__(self, volume: Path) -> None:
        file = (volume / "store/kindred.sqlite").resolve()
        # SQLite would make a log even to read, unless it is told that nothing can change.
        mode = {"mode": "ro"} if _size(Path(f"{file}-wal")) else {"immutable": "1"}
        self.engine = sql.create_engine(
            sql.URL.create("sqlite", database=file.as_uri(), query={**mode, "uri": "true"}),
            hide_parameters=True,
        )

    def _reading(self) -> AbstractContextManager[sql.Connection]:
        return self.engine.begin()

    def _writing(self, size: int, frees: bool) -> AbstractContextManager[sql.Connection]:
        raise unavailable("is read-only")


def has_store(volume: Path) -> bool:
    return (volume / "store/kindred.sqlite").exists()


def _try_to_lock(descriptor: int) -> bool:
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    return True


def _size(file: Path) -> int:
    try:
        return file.stat().st_size
    except FileNotFoundError:
        return 0
