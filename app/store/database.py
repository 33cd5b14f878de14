"""The connection and the tables."""

import os
import threading
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from pathlib import Path
from typing import Any

import sqlalchemy as sql
from sqlalchemy import BigInteger, Column, Double, Integer, LargeBinary, String, Table, Text

from app.errors import NotReady, StoreFull

VERSION = 1
# The last is PostgreSQL's.
_FULL = {"SQLITE_FULL", "SQLITE_IOERR_WRITE", "SQLITE_IOERR_SHMSIZE", "53100"}
_SCHEMA_LOCK = 0x6B696E64

metadata = sql.MetaData()
about = Table(
    "kindred_store", metadata,
    Column("version", Integer, primary_key=True, autoincrement=False),
    Column("bytes", BigInteger, nullable=False),
)  # fmt: skip
entries = Table(
    "kindred_entries", metadata,
    Column("id", String(40), primary_key=True),
    Column("owner", String(64), nullable=False),
    Column("kind", String(20), nullable=False),
    Column("name", String(64)),
    Column("named_at", Double),
    Column("created_at", Double, nullable=False),
    Column("expires_at", Double, index=True),
    Column("bytes", BigInteger, nullable=False),
    Column("summary", Text, nullable=False),
    sql.Index("kindred_entries_by_name", "owner", "name", "named_at"),
)  # fmt: skip
parts = Table(
    "kindred_parts", metadata,
    Column("id", String(40), primary_key=True),
    Column("part", Integer, primary_key=True, autoincrement=False),
    Column("content", LargeBinary, nullable=False),
)  # fmt: skip
jobs = Table(
    "kindred_jobs", metadata,
    Column("id", String(40), primary_key=True),
    Column("owner", String(64), nullable=False),
    Column("retry_key", String(64), unique=True),
    Column("fingerprint", String(64)),
    Column("status", String(10), nullable=False),
    Column("progress", Double, nullable=False),
    Column("stage", String(40), nullable=False),
    Column("error", Text),
    Column("created_at", Double, nullable=False),
    Column("seen_at", Double, nullable=False),
    Column("expires_at", Double, nullable=False, index=True),
)  # fmt: skip


class Database:
    """`location` is a folder, a postgresql:// URL, or `memory`."""

    def __init__(self, location: str) -> None:
        self.in_memory = location == "memory"
        self._on_disk = not self.in_memory and "://" not in location
        self._engine = self._connect(location)
        # SQLite has one writer at a time, and would make the others sleep and poll.
        lock = threading.Lock()
        self._writing: AbstractContextManager[Any] = (
            lock if self._on_disk or self.in_memory else nullcontext()
        )
        self._reading: AbstractContextManager[Any] = lock if self.in_memory else nullcontext()
        self._create_tables()

    def _connect(self, location: str) -> sql.Engine:
        if self.in_memory:
            return sql.create_engine(
                "sqlite://",
                poolclass=sql.StaticPool,
                connect_args={"check_same_thread": False},
                hide_parameters=True,
            )
        if not self._on_disk:
            if not location.startswith(("postgresql://", "postgres://")):
                raise ValueError(
                    "KINDRED_STORE should be a folder, a postgresql:// URL, or `memory`"
                )
            url = sql.make_url(location).set(drivername="postgresql+psycopg")
            return sql.create_engine(
                url, pool_pre_ping=True, connect_args={"connect_timeout": 5}, hide_parameters=True
            )
        folder = Path(location).expanduser()
        folder.mkdir(0o700, parents=True, exist_ok=True)
        # A mounted volume may belong to someone else and hold other things, so ours is a folder inside.
        (folder := folder / "store").mkdir(0o700, exist_ok=True)
        folder.chmod(0o700)
        os.close(os.open(folder / "kindred.sqlite", os.O_CREAT | os.O_RDONLY, 0o600))
        url = sql.URL.create("sqlite", database=str(folder / "kindred.sqlite"))
        engine = sql.create_engine(
            url, connect_args={"timeout": 60}, max_overflow=-1, hide_parameters=True
        )

        @sql.event.listens_for(engine, "connect")
        def configure(connection: Any, _: Any) -> None:
            # A commit reaches the operating system at once, and the disk with the next `flush`.
            connection.executescript(
                "PRAGMA page_size=16384; PRAGMA journal_mode=WAL; PRAGMA synchronous=NORMAL;"
                "PRAGMA wal_autocheckpoint=0; PRAGMA journal_size_limit=67108864; PRAGMA secure_delete=FAST"
            )

        return engine

    def _create_tables(self) -> None:
        with self._engine.begin() as connection:  # under a lock, as replicas start together
            if self._engine.name == "postgresql":
                connection.execute(sql.select(sql.func.pg_advisory_xact_lock(_SCHEMA_LOCK)))
            else:
                connection.exec_driver_sql("BEGIN IMMEDIATE")
            metadata.create_all(connection)
            version = connection.scalar(sql.select(about.c.version))
            if version is None:
                connection.execute(about.insert().values(version=VERSION, bytes=0))
            elif version > VERSION:
                raise ValueError(f"the store has format {version}, which needs a newer Kindred")

    def read(self) -> AbstractContextManager[sql.Connection]:
        return self._transaction(self._reading)

    def write(self) -> AbstractContextManager[sql.Connection]:
        return self._transaction(self._writing)

    @contextmanager
    def _transaction(self, lock: AbstractContextManager[Any]) -> Iterator[sql.Connection]:
        try:
            with lock, self._engine.begin() as connection:
                yield connection
        except sql.exc.IntegrityError:
            raise
        except (sql.exc.DBAPIError, sql.exc.TimeoutError) as error:
            cause = getattr(error, "orig", None)
            if getattr(cause, "sqlite_errorname", getattr(cause, "sqlstate", None)) in _FULL:
                raise StoreFull(
                    "store_full",
                    "The store's disk is full. Delete models or data sets, or enlarge it.",
                ) from error
            raise NotReady(
                "store_unavailable", "The store cannot be reached. Try again shortly."
            ) from error

    def flush(self) -> None:
        """Make every commit so far survive a power cut. PostgreSQL does that by itself."""
        if self._on_disk:
            with self.read() as connection:
                connection.exec_driver_sql("PRAGMA wal_checkpoint(PASSIVE)")

    def close(self) -> None:
        self._engine.dispose()
