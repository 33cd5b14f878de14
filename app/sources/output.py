"""Per-row results as a new folder of Parquet files, one for each part."""

import io
import re
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass

import polars as pl
from obstore.exceptions import AlreadyExistsError

from app.errors import KindredError, Unusable, quoted
from app.sources.places import UNFINISHED, Roots, is_file, names_in, reaching, store_at

_PART = re.compile(r"part-\d{13}\.parquet")


@dataclass(frozen=True)
class Output:
    folder: str

    def write(self, first_row: int, results: pl.DataFrame) -> None:
        """A task that is run again writes the same file again."""
        store, key = store_at(self.folder)
        content = io.BytesIO()
        results.write_parquet(content, compression="snappy")
        with reaching("output"):
            store.head(f"{key}/{UNFINISHED}")  # gone if the request has been given up
            store.put(f"{key}/part-{first_row:013}.parquet", content.getbuffer())


@contextmanager
def claimed(roots: Roots, output: str | None, source: str) -> Iterator[Output | None]:
    """Ends with `_SUCCESS`, or on any failure takes back what it wrote."""
    if output is None:
        yield None
        return
    folder = roots.resolve(output, "output")
    if roots.would_read(source, f"{folder}/part-0.parquet"):
        raise Unusable(
            "invalid_option", "`output` would become part of `source`. Put it elsewhere."
        )
    taken = Unusable(
        "output_exists", f"{quoted(output, 200)} already holds data. Name a new or empty folder."
    )
    with reaching("output"):
        store, key = store_at(folder)
        if is_file(folder) or names_in(folder):
            raise taken
        try:
            store.put(f"{key}/{UNFINISHED}", b"", mode="create")
        except AlreadyExistsError:
            raise taken from None
    try:
        with reaching("output"):
            if len(names_in(folder)) > 1:  # another request began and ended since the first look
                store.delete(f"{key}/{UNFINISHED}")
                raise taken
        yield Output(folder)
        with reaching("output"):
            store.put(f"{key}/_SUCCESS", b"")
            store.delete(f"{key}/{UNFINISHED}")
    except BaseException as error:
        with suppress(KindredError), reaching("output"):
            if error is not taken:
                store.delete(f"{key}/{UNFINISHED}")
                store.delete(
                    [f"{key}/{name}" for name in names_in(folder) if _PART.fullmatch(name)]
                )
        raise
