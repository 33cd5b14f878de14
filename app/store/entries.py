"""Models, data sets and job results in the database: a row that describes each, and its bytes."""

import io
import re
import secrets
import time
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import orjson
import sqlalchemy as sql

from app.engine.context import current_context
from app.store.database import Database
from app.store.names import bearer_of, names_of
from app.store.schema import entries, names, parts

Piece = bytes | memoryview

ID = re.compile(r"[md]_[0-9a-f]{32}")  # of a model or a data set
PART_BYTES = 1 << 20  # no statement, and no step of a deletion, has to move much more than this
_ROW_BYTES = 200  # about what an entry's rows and indexes take beside its content
_PARTS_AT_ONCE = 16
_ADD_ENTRY, _ADD_PART = entries.insert(), parts.insert()


@dataclass(frozen=True)
class Entry:
    id: str
    owner: str
    kind: str
    name: str | None  # the last that it was given
    created_at: float
    expires_at: float | None
    summary: dict[str, Any]  # what a listing shows
    parent_id: str | None = None  # where its content is only what it adds to that entry's
    allowance: int = 0  # bytes that descendants may add before one is stored whole again
    names: tuple[str, ...] = ()  # that led to it when it was read

    @property
    def expired(self) -> bool:
        return self.expires_at is not None and self.expires_at < time.time()


@dataclass(frozen=True)
class NewEntry:
    entry: Entry
    pieces: Sequence[Piece]

    @property
    def size(self) -> int:
        return stored_size(self.pieces, self.entry.summary)

    def insert(self, connection: sql.Connection) -> None:
        row = vars(self.entry) | {"summary": orjson.dumps(self.entry.summary).decode()}
        connection.execute(_ADD_ENTRY, row | {"bytes": self.size})
        for number, part in enumerate(_in_parts(self.pieces)):
            connection.execute(_ADD_PART, {"id": self.entry.id, "part": number, "content": part})


def stored_size(pieces: Sequence[Piece], summary: dict[str, Any]) -> int:
    return sum(map(len, pieces)) + len(orjson.dumps(summary)) + _ROW_BYTES


def new_id(prefix: str) -> str:
    """Make an id. Ids sort by age, and cannot be guessed."""
    return f"{prefix}_{time.time_ns() // 1000:014x}{secrets.token_hex(9)}"


def _in_parts(pieces: Sequence[Piece]) -> Iterator[Piece]:
    if sum(map(len, pieces)) <= PART_BYTES:
        pieces = [b"".join(pieces)]
    for piece in pieces:
        for start in range(0, len(piece), PART_BYTES):
            yield memoryview(piece)[start : start + PART_BYTES]


def _live(owner: str) -> sql.Select[Any]:
    alive = entries.c.expires_at.is_(None) | (entries.c.expires_at >= time.time())
    return sql.select(entries).where(entries.c.owner == owner, alive)


def _entries(connection: sql.Connection, query: sql.Select[Any]) -> list[Entry]:
    rows = connection.execute(query).all()
    borne = names_of(connection, [row.id for row in rows if row.name is not None])
    return [
        Entry(
            row.id,
            row.owner,
            row.kind,
            row.name,
            row.created_at,
            row.expires_at,
            orjson.loads(row.summary),
            row.parent_id,
            row.allowance,
            tuple(borne.get(row.id, ())),
        )
        for row in rows
    ]


def find_entry(connection: sql.Connection, owner: str, key: str) -> Entry | None:
    """Find a live entry by its id or by a name."""
    wanted = key if ID.fullmatch(key) else bearer_of(owner, key).scalar_subquery()
    return next(iter(_entries(connection, _live(owner).where(entries.c.id == wanted))), None)


def exists(connection: sql.Connection, key: str) -> bool:
    """Tell whether an entry's content is there, even if only for its descendants."""
    return connection.scalar(sql.select(entries.c.id).where(entries.c.id == key)) is not None


class EntryReader:
    def __init__(self, database: Database) -> None:
        self._database = database

    def find(self, owner: str, key: str) -> Entry | None:
        with self._database.read() as connection:
            return find_entry(connection, owner, key)

    def models(
        self,
        owner: str,
        name: str | None,
        kind: str | None,
        named: bool | None,
        after: str | None,
        limit: int,
    ) -> list[Entry]:
        """List models from the newest down; with `name`, all that have borne it."""
        query = _live(owner).where(entries.c.kind.not_in(["dataset", "result"]))
        if name is not None:
            bearers = sql.select(names.c.model_id).filter_by(owner=owner, name=name)
            query = query.where(entries.c.id.in_(bearers))
        if kind is not None:
            query = query.where(entries.c.kind == kind)
        if named is not None:
            query = query.where(entries.c.name.is_not(None) if named else entries.c.name.is_(None))
        if after is not None:
            query = query.where(entries.c.id < after)
        with self._database.read() as connection:
            return _entries(connection, query.order_by(entries.c.id.desc()).limit(limit))

    def lineage(self, key: str, most: int) -> list[tuple[str, str | None]]:
        """List an entry and its nearest ancestors, each as its id and its parent's id."""
        columns = entries.c.id, entries.c.parent_id
        first = sql.select(*columns, sql.literal_column("1", sql.Integer).label("depth"))
        line = first.where(entries.c.id == key).cte(recursive=True)
        older = sql.select(*columns, line.c.depth + 1).join(line, entries.c.id == line.c.parent_id)
        line = line.union_all(older.where(line.c.depth < most))
        with self._database.read() as connection:
            rows = connection.execute(sql.select(line).order_by(line.c.depth))
            return [(row.id, row.parent_id) for row in rows]

    def contents(self, keys: Sequence[str]) -> list[bytes] | None:
        """Read an entry and any of its ancestors, unless it has been deleted meanwhile."""
        current_context().reserve(self._size_of(keys))
        found = {key: io.BytesIO() for key in keys}
        with self._database.read() as connection:
            for start in range(0, len(keys), _PARTS_AT_ONCE):
                self._read_parts(connection, keys[start : start + _PARTS_AT_ONCE], found)
            # Parts are erased only after their entry and all its descendants have gone.
            if not exists(connection, keys[0]):
                return None
        return [found.pop(key).getvalue() for key in keys]

    def _size_of(self, keys: Sequence[str]) -> int:
        batches = (keys[at : at + _PARTS_AT_ONCE] for at in range(0, len(keys), _PARTS_AT_ONCE))
        with self._database.read() as connection:
            sizes = (sql.select(entries.c.bytes).where(entries.c.id.in_(some)) for some in batches)
            return sum(sum(connection.scalars(query)) for query in sizes)

    @staticmethod
    def _read_parts(
        connection: sql.Connection, keys: Sequence[str], found: dict[str, io.BytesIO]
    ) -> None:
        first, n_parts = 0, Counter[str]()
        while keys:
            count = max(_PARTS_AT_ONCE // len(keys), 2)
            wanted = parts.c.id.in_(keys), parts.c.part.between(first, first + count - 1)
            query = sql.select(parts.c.id, parts.c.content).where(*wanted).order_by(parts.c.part)
            for key, content in connection.execute(query):
                found[key].write(content)
                n_parts[key] += 1
            first += count
            keys = [key for key in keys if n_parts[key] == first]
