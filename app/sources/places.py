"""Where `source` and `output` may point, and which files a `source` means."""

import os
import posixpath
import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from datetime import timedelta
from fnmatch import fnmatchcase
from itertools import takewhile

from obstore.exceptions import BaseError
from obstore.store import LocalStore, S3Store

from app.errors import NotFound, NotReady, TooLarge, Unusable, quoted
from app.limits import MAX_FILES

S3 = "s3://"
UNFINISHED = "_WRITING"
_PARTITIONS = re.compile(r"(?:/[^/=]+=[^/]*)+$")
_WILDCARD = re.compile(r"[*?\[]")
_COMPRESSED = (".parquet.gzip", ".parquet.snappy", ".parquet.zstd")  # named for their inner codec
_HIDDEN = ("_", ".")  # where writers keep their notes
_SUFFIXES = (".parquet", ".parq", ".pq", "")  # Hive and Athena write none


def _resolved(place: str) -> str:
    if place.startswith(S3):
        bucket, _, key = place.removeprefix(S3).partition("/")
        return (S3 + bucket + posixpath.normpath("/" + key.lstrip("/"))).rstrip("/")
    # At a loop of links, realpath gives up and leaves the links after it unresolved.
    resolved = os.path.realpath(place)
    return resolved if os.path.realpath(resolved) == resolved else ""


def lies_in(place: str, folder: str) -> bool:
    return (place + "/").startswith(folder.rstrip("/") + "/")


def store_at(place: str) -> tuple[LocalStore | S3Store, str]:
    """The store that holds a resolved place, and its key there."""
    if not place.startswith(S3):
        return LocalStore(), place.lstrip("/")
    bucket, _, key = place.removeprefix(S3).partition("/")
    patience = timedelta(seconds=15)
    return S3Store(bucket, retry_config={"max_retries": 3, "retry_timeout": patience}), key


@contextmanager
def reaching(option: str) -> Iterator[None]:
    """The store's own message may hold endpoints and request ids, so only its kind is passed on."""
    try:
        yield
    except (BaseError, OSError) as error:
        cause = re.search(r"<Code>(\w+)</Code>|: ([\w -]+) \(os error \d+\)", str(error))
        reason = (cause[1] or cause[2]) if cause else type(error).__name__
        if "error sending request" in str(error):
            raise NotReady(
                "storage_unavailable", f"The storage of `{option}` cannot be reached."
            ) from None
        raise Unusable("storage_refused", f"The storage of `{option}` refuses: {reason}.") from None


class Roots:
    def __init__(self, roots: Sequence[str]) -> None:
        self._roots = roots

    def resolve(self, place: str, option: str) -> str:
        """Without links and `..`. A relative place is taken from the first root."""
        if not self._roots:
            raise Unusable(
                "sources_off",
                f"`{option}` is off. `KINDRED_SOURCES` lists the folders it may name.",
            )
        resolved = _resolved(place if "://" in place else posixpath.join(self._roots[0], place))
        roots = filter(None, map(_resolved, self._roots if resolved else ()))
        if "://" in place.removeprefix(S3) or not any(lies_in(resolved, root) for root in roots):
            raise Unusable(
                "outside_sources",
                f"`{option}` leads to {quoted(place, 200)}, which is not under a root in `KINDRED_SOURCES`.",
            )
        return resolved

    def pattern_of(self, source: str) -> tuple[str, list[str]]:
        """The resolved part before the first wildcard, and the segments from there on."""
        segments = source.split("/")
        fixed = next((at for at, name in enumerate(segments) if _WILDCARD.search(name)), None)
        if fixed is None:
            return self.resolve(source, "source"), []
        rest = [name for name in segments[fixed:] if name]
        if {".", ".."} & set(rest) or rest.count("**") > 1:
            raise Unusable(
                "invalid_option", "`source` may have one `**`, and no `..` after a wildcard."
            )
        return self.resolve("/".join([*segments[:fixed], ""]), "source"), rest

    def files_of(self, source: str) -> dict[str, str]:
        """Each file's resolved place by its name under `source`, in the order of those names."""
        base, pattern = self.pattern_of(source)
        found: dict[str, str] = {}
        with reaching("source"):
            table = _PARTITIONS.sub("", base)
            if table != base and names_in(f"{table}/_delta_log"):
                _check_is_plain("_delta_log")
            for name in (_in_bucket if base.startswith(S3) else self._on_disk)(base, pattern):
                place = posixpath.join(base, name) if name else base
                _check_is_plain(name)
                if not name or _is_data(name, pattern):
                    resolved = self.resolve(place, "source")
                    if place.startswith(S3) or os.path.isfile(resolved):
                        found[resolved] = min(name, found.get(resolved, name))
                    elif name:
                        raise NotFound(
                            "not_found", f"{quoted(name, 200)} in `source` leads to no file."
                        )
                if len(found) > MAX_FILES:
                    raise TooLarge("too_large", f"`source` has over {MAX_FILES:,} files.")
        if not found:
            hint = " It was read as a glob, in which `[[]` stands for `[`." if "[" in source else ""
            raise NotFound("not_found", f"There is no Parquet file at {quoted(source, 200)}.{hint}")
        return dict(
            sorted((name or posixpath.basename(base), place) for place, name in found.items())
        )

    def would_read(self, source: str, file: str) -> bool:
        base, pattern = self.pattern_of(source)
        return lies_in(file, base) and _is_data(file[len(base) :].lstrip("/"), pattern)

    def _on_disk(self, base: str, pattern: list[str]) -> Iterator[str]:
        """Links to folders are followed, once each and only within the roots."""
        if not os.path.isdir(base):
            if not pattern:
                yield ""
            return
        waiting, seen = [""], {base}
        while waiting:
            folder = waiting.pop()
            for entry in sorted(os.scandir(os.path.join(base, folder)), key=lambda e: e.name):
                name = folder + entry.name
                if not entry.is_dir() or entry.name.startswith(_HIDDEN):
                    yield name
                elif _leads_to(name.split("/"), pattern):
                    resolved = self.resolve(entry.path, "source")
                    if resolved not in seen:
                        waiting.append(name + "/")
                        seen.add(resolved)


def _check_is_plain(name: str) -> None:
    if "_delta_log" in name.split("/"):
        raise Unusable(
            "invalid_option",
            "`source` is a Delta table, whose files also hold deleted rows. Export it as Parquet.",
        )
    if posixpath.basename(name) == UNFINISHED:
        raise Unusable(
            "invalid_option", f"`source` holds {quoted(name)}: it is an unfinished `output`."
        )


def _leads_to(folders: list[str], pattern: list[str]) -> bool:
    return all(map(fnmatchcase, folders, takewhile("**".__ne__, pattern)))


def _in_bucket(base: str, pattern: list[str]) -> Iterator[str]:
    store, key = store_at(base)
    if not pattern and is_file(base):
        yield ""
        return
    for batch in store.list(key or None, chunk_size=1000):
        # Consoles make folders of empty objects.
        yield from (entry["path"][len(key) :].lstrip("/") for entry in batch if entry["size"])


def is_file(place: str) -> bool:
    if not place.startswith(S3):
        return os.path.isfile(place)
    store, key = store_at(place)
    try:
        return bool(key) and store.head(key)["size"] > 0
    except FileNotFoundError:
        return False


def names_in(folder: str) -> list[str]:
    if not folder.startswith(S3):
        return os.listdir(folder) if os.path.isdir(folder) else []
    store, key = store_at(folder)
    found = store.list_with_delimiter(key or None)
    paths = [*found["common_prefixes"], *(entry["path"] for entry in found["objects"])]
    return [posixpath.basename(path) for path in paths if path != key]


def _is_data(name: str, pattern: list[str]) -> bool:
    """A folder that matches stands for all under it."""
    segments = name.split("/")
    if any(segment.startswith(_HIDDEN) for segment in segments):
        return False
    named_so = pattern and "." in pattern[-1] and fnmatchcase(segments[-1], pattern[-1])
    is_parquet = posixpath.splitext(name)[1].lower() in _SUFFIXES or name.endswith(_COMPRESSED)
    return bool(is_parquet or named_so) and _matches(segments, pattern)


def _matches(segments: list[str], pattern: list[str]) -> bool:
    if "**" in pattern:
        at = pattern.index("**")
        rest = (segments[skip:] for skip in range(at, len(segments) + 1))
        return _matches(segments, pattern[:at]) and any(
            _matches(r, pattern[at + 1 :]) for r in rest
        )
    return len(segments) >= len(pattern) and all(map(fnmatchcase, segments, pattern))
