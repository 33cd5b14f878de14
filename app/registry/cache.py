"""The most recently used models and data sets, within a budget. The store has them all."""

import threading
from collections import OrderedDict
from typing import Any


class Cache:
    def __init__(self, budget: int) -> None:
        self._budget = budget
        self._items: OrderedDict[Any, tuple[Any, int]] = OrderedDict()
        self._lock = threading.Lock()
        self.used = 0

    def get(self, key: object) -> Any:
        with self._lock:
            if key not in self._items:
                return None
            self._items.move_to_end(key)
            return self._items[key][0]

    def put(self, key: object, value: object, size: int) -> None:
        with self._lock:
            self.used -= self._items.pop(key, (None, 0))[1]
            if size <= self._budget:
                self._items[key] = value, size
                self.used += size
            while self.used > self._budget:
                self.used -= self._items.popitem(last=False)[1][1]

    def drop(self, key: object) -> None:
        with self._lock:
            self.used -= self._items.pop(key, (None, 0))[1]
