"""Models and data sets by id, in memory."""

import secrets
import threading
import time
from collections import deque
from typing import Any

from app.errors import NotFound, Unusable, quoted
from app.registry.entries import Dataset, Entry, Model


class Registry:
    def __init__(self, ttl_seconds: float) -> None:
        self._ttl = ttl_seconds
        self._held: dict[str, tuple[Entry, Any]] = {}
        self._bearers: dict[str, list[str]] = {}  # by name, the latest last
        self._expiring: deque[Entry] = deque()
        self._lock = threading.Lock()

    def add_model(self, model: Model, name: str | None, summary: dict[str, Any]) -> Entry:
        return self._add("m", model.kind, name, summary, model)

    def add_dataset(self, dataset: Dataset, summary: dict[str, Any]) -> Entry:
        return self._add("d", "dataset", None, summary, dataset)

    def model(self, key: str) -> tuple[Entry, Model]:
        bearers = self._bearers.get(key)
        return self._get(bearers[-1] if bearers else key, "m", "model")

    def dataset(self, key: str) -> tuple[Entry, Dataset]:
        return self._get(key, "d", "data set")

    def models(
        self, name: str | None, kind: str | None, after: str | None, limit: int
    ) -> list[Entry]:
        """Newest first."""
        with self._lock:
            self._expire()
            entries = [entry for entry, _ in self._held.values() if entry.kind != "dataset"]
        entries = [e for e in entries if name in (None, e.name) and kind in (None, e.kind)]
        entries.sort(key=lambda entry: entry.id, reverse=True)
        return [entry for entry in entries if after is None or entry.id < after][:limit]

    def delete_model(self, key: str) -> None:
        entry, _ = self.model(key)
        if entry.id != key:
            raise Unusable(
                "delete_by_id",
                f"Models are deleted by id, so that a retry is safe. {quoted(key)} is now {entry.id}.",
            )
        with self._lock:
            if self._held.pop(key, None) and entry.name is not None:
                self._bearers[entry.name].remove(key)

    def delete_dataset(self, key: str) -> None:
        self._held.pop(self.dataset(key)[0].id, None)

    def _add(
        self, prefix: str, kind: str, name: str | None, summary: dict[str, Any], value: object
    ) -> Entry:
        now = time.time()
        key = f"{prefix}_{int(now * 1e6):014x}{secrets.token_hex(9)}"  # ids sort by age
        entry = Entry(key, kind, name, now, None if name else now + self._ttl, summary)
        with self._lock:
            self._expire()
            self._held[key] = entry, value
            if name is None:
                self._expiring.append(entry)
            else:
                self._bearers.setdefault(name, []).append(key)
        return entry

    def _get(self, key: str, prefix: str, what: str) -> tuple[Entry, Any]:
        held = self._held.get(key) if key.startswith(prefix) else None
        if held is None or (held[0].expires_at or float("inf")) < time.time():
            raise NotFound(
                "not_found",
                f"There is no {what} {quoted(key)}. It may have expired or been deleted.",
            )
        return held

    def _expire(self) -> None:
        while self._expiring and (self._expiring[0].expires_at or 0) < time.time():
            self._held.pop(self._expiring.popleft().id, None)
