"""Every change that a caller is told of. Each is one transaction: all of it, or none."""

from dataclasses import dataclass, replace

import sqlalchemy as sql

from app.errors import NotFound, StoreFull
from app.store.database import Database
from app.store.entries import PART_BYTES, Entry, NewEntry, exists, find_entry
from app.store.jobs import JobEnding, end_job
from app.store.names import NameMove, give_name, leave_queue, stand_in_queue, take_names
from app.store.removal import remove_expired
from app.store.room import Room, Usage, book, read_usage
from app.store.schema import entries


class JobEnded(Exception):
    """The job was cancelled or given up for lost, so nothing of it may be kept."""


@dataclass(frozen=True)
class Commit:
    """All that one request leaves in the store."""

    owner: str
    added: NewEntry | None = None  # a model or a data set
    move: NameMove | None = None  # of a name to that model
    result: NewEntry | None = None  # of a job
    ending: JobEnding | None = None

    @property
    def new_entries(self) -> list[NewEntry]:
        return [new for new in (self.added, self.result) if new is not None]

    @property
    def usage(self) -> Usage:
        named = 0 if self.added is None or self.move is None else self.added.size
        return Usage(named, sum(new.size for new in self.new_entries) - named)


def just_deleted(key: str) -> NotFound:
    return NotFound("not_found", f"{key} has just been deleted.")


class EntryWriter:
    def __init__(self, database: Database, room: Room) -> None:
        self._database, self._room = database, room

    def commit(self, commit: Commit) -> None:
        """Make the commit. It is safe to repeat after any failure, since its ids are its own."""
        usage = commit.usage
        try:
            with self._database.write(sum(usage)) as connection:
                if sum(usage) > PART_BYTES:  # before all of it is written for nothing
                    self._room.check(read_usage(connection), commit.owner, usage)
                for new in commit.new_entries:
                    new.insert(connection)
                self._database.serialize(connection)  # as late as can be, since replicas wait
                self._apply(connection, commit, usage)
        except sql.exc.IntegrityError, StoreFull:  # as the first attempt's entries would cause
            with self._database.read() as connection:
                if not exists(connection, commit.new_entries[0].entry.id):
                    raise

    def _apply(self, connection: sql.Connection, commit: Commit, usage: Usage) -> None:
        if commit.ending is not None and not end_job(connection, commit.ending):
            raise JobEnded
        if commit.added is not None:
            entry = commit.added.entry
            if commit.move is not None:
                give_name(connection, commit.owner, commit.move, entry.id)
            if entry.parent_id is not None and not exists(connection, entry.parent_id):
                raise just_deleted(entry.parent_id)
        self._room.check(read_usage(connection), commit.owner, usage)
        book(connection, commit.owner, usage)

    def name(self, owner: str, key: str, move: NameMove) -> Entry | None:
        """Give one more name to the model that `key` means at this very moment."""
        with self._database.write() as connection:
            self._database.serialize(connection)
            entry = find_entry(connection, owner, key)
            if entry is None:
                return None
            give_name(connection, owner, move, entry.id)
            own = entries.c.id == entry.id
            if entry.name is None:
                size = connection.scalar(sql.select(entries.c.bytes).where(own)) or 0
                book(connection, owner, Usage(size, -size))
            connection.execute(entries.update().where(own).values(name=move.name, expires_at=None))
        names = tuple(sorted({*entry.names, move.name}))
        return replace(entry, name=move.name, expires_at=None, names=names)

    def delete(self, key: str) -> list[str]:
        """Delete an entry and free its room, unless another builds on it. Give the names it bore."""
        with self._database.write(frees=True) as connection:
            self._database.serialize(connection)
            connection.execute(entries.update().where(entries.c.id == key).values(expires_at=0))
            borne = take_names(connection, key)
            remove_expired(connection, key)
        return borne

    def stand_in_queue(self, owner: str, name: str, turn: str, seconds: float) -> bool:
        with self._database.write() as connection:
            self._database.serialize(connection)
            return stand_in_queue(connection, owner, name, turn, seconds)

    def leave_queue(self, turn: str) -> None:
        with self._database.write() as connection:
            leave_queue(connection, turn)
