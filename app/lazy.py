"""Values that are computed when first needed, and never pickled."""

from collections.abc import Callable


class Lazy[Value]:
    """Something derived from a model when it is first needed. It does not travel to Dask workers."""

    def __init__(self, value: Value | None = None) -> None:
        self.value = value

    def get(self, build: Callable[[], Value]) -> Value:
        if self.value is None:
            self.value = build()
        return self.value

    def __reduce__(self) -> tuple[type, tuple[()]]:
        return Lazy, ()
