"""Models, data sets and job results in the database: a row that describes each, and its bytes."""

import re
import secrets
import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import orjson
import sqlalchemy as sql

from app.errors import StoreFull
from app.store.database import Database, about, entries, parts

Piece = bytes | memoryview

ID = re.compile(r"[md]_[0-9a-f]{32}")  # of a model or a data set
_PART_BYTES = 1 << 20
_RESERVE = (
    about.update()
    .values(bytes=about.c.bytes + sql.bindparam("more"))
    .where(about.c.bytes + sql.bindparam("more") <= sql.bindparam("most"))
)
_ADD_ENTRY, _ADD_PART = entries.insert(), parts.insert()


@dataclass(frozen=True)
class Entry:
    id: str
    owner: str
    kind: str
    name: str | None
    created_at: float
    expires_at: float | None
    summary: dict[str, Any]  # what a listing shows

    @property
    def expired(self) -> bool:
        return self.expires_at is not None and self.expires_at < time.time()


def new_id(prefix: str) -> str:
    """Ids sort by age, and cannot be guessed."""
    return f"{prefix}_{time.time_ns() // 1000:014x}{secrets.token_hex(9)}"


def _entry(row: Any) -> Entry:
    return Entry(
        row.id,
        row.owner,
        row.kind,
        row.name,
        row.created_at,
        row.expires_at,
        orjson.loads(row.summary),
    )


def _in_parts(pieces: Sequence[Piece]) -> Iterator[Piece]:
    if sum(map(len, pieces)) <= _PART_BYTES:
        pieces = [b"".join(pieces)]
    for piece in pieces:
        yield from (
            memoryview(piece)[start : start + _PART_BYTES]
            for start in range(0, len(piece), _PART_BYTES)
        )


class EntryStore:
    def __init__(self, database: Database, max_bytes: int) -> None:
        self.database, self._max_bytes = database, max_bytes

    def add(self, entry: Entry, pieces: Sequence[Piece]) -> None:
        """All of it or none. A full store refuses; it never drops anything to make room."""
        summary = orjson.dumps(entry.summary).decode()
        size = sum(map(len, pieces)) + len(summary) + 200
        row = vars(entry) | {
            "summary": summary,
            "bytes": size,
            "named_at": entry.created_at if entry.name else None,
        }
        with self.database.write() as connection:
            fits = (
                size < _PART_BYTES
                or (connection.scalar(sql.select(about.c.bytes)) or 0) + size <= self._max_bytes
            )
            if fits:
                connection.execute(_ADD_ENTRY, row)
                for number, part in enumerate(_in_parts(pieces)):
                    connection.execute(_ADD_PART, {"id": entry.id, "part": number, "content": part})
            # Last, since replicas wait for each other on this one row.
            if (
                not fits
                or not connection.execute(
                    _RESERVE, {"more": size, "most": self._max_bytes}
                ).rowcount
            ):
                raise StoreFull(
                    "store_full",
                    f"The store has no room for {size:,} more bytes. Delete models or data sets, or raise `KINDRED_STORE_MAX_BYTES`.",
                )

    def _live(self, owner: str) -> sql.Select[Any]:
        alive = entries.c.expires_at.is_(None) | (entries.c.expires_at >= time.time())
        return sql.select(entries).where(entries.c.owner == owner, alive)

    def find(self, owner: str, key: str, by_name: bool) -> Entry | None:
        query = self._live(owner).where((entries.c.name if by_name else entries.c.id) == key)
        with self.database.read() as connection:
            row = connection.execute(query.order_by(entries.c.named_at.desc()).limit(1)).first()
        return None if row is None else _entry(row)

    def content(self, key: str) -> bytes:
        with self.database.read() as connection:
            return b"".join(
                connection.scalars(
                    sql.select(parts.c.content).where(parts.c.id == key).order_by(parts.c.part)
                )
            )

    def models(
        self, owner: str, name: str | None, kind: str | None, after: str | None, limit: int
    ) -> list[Entry]:
        query = self._live(owner).where(entries.c.kind.not_in(["dataset", "result"]))
        query = query.filter_by(
            **{
                column: value
                for column, value in (("name", name), ("kind", kind))
                if value is not None
            }
        )
        query = query if after is None else query.where(entries.c.id < after)
        with self.database.read() as connection:
            return list(
                map(_entry, connection.execute(query.order_by(entries.c.id.desc()).limit(limit)))
            )

    def rename(self, key: str, name: str) -> None:
        with self.database.write() as connection:
            # Later than every other bearer, even if this host's clock is behind.
            latest = (
                connection.scalar(
                    sql.select(sql.func.max(entries.c.named_at)).where(entries.c.name == name)
                )
                or 0
            )
            named = {"name": name, "named_at": max(time.time(), latest + 1e-3), "expires_at": None}
            connection.execute(entries.update().where(entries.c.id == key).values(named))

    def delete(self, key: str) -> None:
        self._delete(entries.c.id == key)

    def delete_expired(self) -> None:
        expired = entries.c.expires_at < time.time()
        with self.database.read() as connection:
            keys = connection.scalars(sql.select(entries.c.id).where(expired).limit(2000)).all()
        if keys:
            self._delete(entries.c.id.in_(keys) & expired)

    def _delete(self, condition: sql.ColumnElement[bool]) -> None:
        with self.database.write() as connection:
            gone = connection.execute(
                entries.delete().where(condition).returning(entries.c.id, entries.c.bytes)
            ).all()
            connection.execute(parts.delete().where(parts.c.id.in_([row[0] for row in gone])))
            connection.execute(
                about.update().values(bytes=about.c.bytes - sum(row[1] for row in gone))
            )

    def used_bytes(self) -> int:
        with self.database.read() as connection:
            return int(connection.scalar(sql.select(about.c.bytes)) or 0)
