"""Models and data sets by id or name: served from memory, written through to the store."""

import re
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial

from app.engine.context import Context
from app.errors import KindredError, NotFound, NotReady, OutcomeUnknown, Unusable, quoted
from app.models.base import Model
from app.models.file import dump_model, extend_model, load_model
from app.registry.additions import Addition, Additions
from app.registry.cache import Cache
from app.registry.dataset import Dataset, load_dataset
from app.registry.lookups import Lookups
from app.store.changes import Commit, just_deleted
from app.store.entries import Entry, Piece
from app.store.names import NameMove
from app.store.store import Store

_KEY = re.compile(r"[\w.-]{1,64}", re.ASCII)
_ANCESTORS_AT_ONCE = 256
_RETRY_SECONDS = 0.2
_DOUBT_SECONDS = 10.0  # for which a commit of unknown outcome is followed up


@dataclass(frozen=True)
class Registry:
    """One team's view. It is cheap to make; the store and the caches are shared."""

    store: Store
    cache: Cache
    lookups: Lookups
    ttl_seconds: float
    owner: str = ""
    # Asked after each failure to reach the store, with the seconds so far. A job's says yes.
    keeps_trying: Callable[[float], bool] = lambda _: False

    @property
    def additions(self) -> Additions:
        return Additions(self.owner, self.ttl_seconds)

    def commit(self, addition: Addition | None, commit: Commit) -> None:
        """Commit an addition together with whatever else `commit` holds."""
        if addition is None:
            self._persistently(lambda: self.store.writer.commit(commit))
            return
        entry, whole = addition.entry, replace(commit, added=addition.new, move=addition.move)
        # Before, so that nobody who sees the name move has to read the model back.
        self.cache.put(entry.id, addition.value, addition.value.nbytes)
        try:
            self._persistently(lambda: self.store.writer.commit(whole))
        except BaseException:
            self.cache.drop(entry.id)
            raise
        for key in (entry.id, *entry.names):
            self.lookups.changed(self.owner, key, entry)

    def _persistently[Value](self, attempt: Callable[[], Value]) -> Value:
        started, doubt = time.monotonic(), None
        while True:
            try:
                return attempt()
            except NotReady as error:
                doubt = error if isinstance(error, OutcomeUnknown) else doubt
                waited = time.monotonic() - started
                if not self.keeps_trying(waited) and (doubt is None or waited > _DOUBT_SECONDS):
                    raise doubt or error from None
            time.sleep(_RETRY_SECONDS)

    def held_model(self, key: str) -> Model | None:
        """Give the model, if it can be had without asking the store."""
        entry = self.lookups.recent(self.owner, key)
        held = None if entry is None else self.cache.get(entry.id)
        return held if isinstance(held, Model) else None

    def renew(self, key: str) -> None:
        with suppress(KindredError):  # whoever next needs the key finds out
            self._ask(key)

    def model_entry(self, key: str, fresh: bool = False) -> Entry:
        return self._entry(key, "m", "model", fresh)

    def dataset_entry(self, key: str, fresh: bool = False) -> Entry:
        return self._entry(key, "d", "data set", fresh)

    def _entry(self, key: str, prefix: str, what: str, fresh: bool) -> Entry:
        """Look up a key. Unless it must be `fresh`, what it last meant outlasts the store."""
        entry = None if fresh else self.lookups.recent(self.owner, key)
        if entry is None and _KEY.fullmatch(key):
            last = None if fresh else self.lookups.last_known(self.owner, key)
            try:
                entry = (
                    self._persistently(lambda: self._ask(key)) if last is None else self._ask(key)
                )
            except NotReady:
                if last is None:
                    raise
                entry = last
        if entry is None or not entry.id.startswith(prefix):
            raise _not_found(what, key)
        return entry

    def _ask(self, key: str) -> Entry | None:
        asked_at = time.monotonic()
        entry = self.store.reader.find(self.owner, key)
        for known in {key} if entry is None else {key, entry.id, *entry.names}:
            self.lookups.read(self.owner, known, entry, asked_at)
        return entry

    def check_move(self, move: NameMove) -> None:
        """Refuse before the work what the commit would refuse after it."""
        if move.if_match is not None:
            entry = self._persistently(lambda: self._ask(move.name))
            move.check(None if entry is None else entry.id)

    def stand_in_queue(self, name: str, turn: str, seconds: float) -> bool:
        return self._persistently(
            lambda: self.store.writer.stand_in_queue(self.owner, name, turn, seconds)
        )

    def model(self, entry: Entry, context: Context) -> Model:
        """Give the model, reading only what it adds to the nearest ancestor that is in memory."""
        model: Model | None = self.cache.get(entry.id)
        if model is None:
            keys, base = self._missing_line(entry)
            with context.scope():
                contents = self._contents(keys)
                model = extend_model(base or load_model(contents.pop()), contents[::-1])
            context.reserve(model.parts().nbytes)
            self.cache.put(entry.id, model, model.nbytes)
        return model

    def _missing_line(self, entry: Entry) -> tuple[list[str], Model | None]:
        """List the entry and the ancestors that must be read, and give the model that they extend."""
        keys, wanted = [], entry.id
        while True:
            line = self._persistently(
                partial(self.store.reader.lineage, wanted, _ANCESTORS_AT_ONCE)
            )
            if not line:
                raise just_deleted(entry.id)
            for key, parent_id in line:
                keys.append(key)
                if parent_id is None:
                    return keys, None
                if (held := self.cache.get(parent_id)) is not None:
                    return keys, held
                wanted = parent_id

    def _contents(self, keys: list[str]) -> list[bytes]:
        contents = self._persistently(lambda: self.store.reader.contents(keys))
        if contents is None:
            raise just_deleted(keys[0])
        return contents

    def model_file(self, entry: Entry, context: Context) -> list[Piece]:
        if entry.parent_id is None:
            return [*self._contents([entry.id])]
        return dump_model(self.model(entry, context))

    def dataset(self, key: str, context: Context) -> Dataset:
        entry = self.dataset_entry(key)
        dataset: Dataset | None = self.cache.get(entry.id)
        if dataset is None:
            dataset = load_dataset(lambda: self._contents([entry.id]).pop(), context)
            self.cache.put(entry.id, dataset, dataset.nbytes)
        return dataset

    def models(
        self, name: str | None, kind: str | None, named: bool | None, after: str | None, limit: int
    ) -> list[Entry]:
        """List models from the newest down."""
        if not all(_KEY.fullmatch(word) for word in (name, kind, after) if word is not None):
            return []
        return self.store.reader.models(self.owner, name, kind, named, after, limit)

    def name(self, key: str, move: NameMove) -> Entry:
        self.model_entry(key, fresh=True)
        entry = self.store.writer.name(self.owner, key, move)
        if entry is None:
            raise _not_found("model", key)
        for known in (entry.id, move.name):
            self.lookups.changed(self.owner, known, entry)
        return entry

    def delete(self, entry: Entry, key: str) -> None:
        if entry.id != key:
            raise Unusable(
                "delete_by_id",
                f"Models are deleted by id, so that a retry is safe. {quoted(key)} is now {entry.id}.",
            )
        borne = self._persistently(lambda: self.store.writer.delete(key))
        for known in {key, *entry.names, *borne}:
            self.lookups.changed(self.owner, known, None)
        self.cache.drop(key)
        with suppress(KindredError):  # it is deleted; the next sweep finishes what this cannot
            for name in set(borne):
                self._ask(name)
            self.store.erase()


def _not_found(what: str, key: str) -> NotFound:
    return NotFound(
        "not_found", f"There is no {what} {quoted(key)}. It may have expired or been deleted."
    )
