"""Where `source` and `output` may point, and which files a `source` means."""

import os
import posixpath
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from fnmatch import fnmatchcase
from itertools import takewhile

from app.engine.context import current_context
from app.errors import NotFound, TooLarge, Unusable, quoted
from app.limits import MAX_FILES
from app.sources.storage import S3, is_file, names_in, reaching, store_at

UNFINISHED = "_WRITING"
_PATH_LENGTH = 200  # A message shows more of a path than of other values, since paths are long.
_LISTED_AT_ONCE = 1_000  # S3 lists at most this many keys in one response.
_PARTITIONS = re.compile(r"(?:/[^/=]+=[^/]*)+$")
_WILDCARD = re.compile(r"[*?\[]")
_COMPRESSED = (".parquet.gzip", ".parquet.snappy", ".parquet.zstd")  # named for their inner codec
_HIDDEN = ("_", ".")  # where writers keep their notes
_TABLE_MARKS = {
    "a Delta": re.compile(r"(^|/)_delta_log(/|$)"),
    "an Iceberg": re.compile(r"(^|/)metadata/[^/]*\.metadata\.json(\.gz)?$"),
    "a Hudi": re.compile(r"(^|/)\.hoodie"),
}
_SUFFIXES = (".parquet", ".parq", ".pq", "")  # Hive and Athena write none


def quoted_path(path: str) -> str:
    return quoted(path, _PATH_LENGTH)


def _resolved(place: str) -> str:
    if place.startswith(S3):
        bucket, _, key = place.removeprefix(S3).partition("/")
        return (S3 + bucket + posixpath.normpath("/" + key.lstrip("/"))).rstrip("/")
    # At a loop of links, realpath gives up and leaves the links after it unresolved.
    resolved = os.path.realpath(place)
    return resolved if os.path.realpath(resolved) == resolved else ""


def lies_in(place: str, folder: str) -> bool:
    return (place + "/").startswith(folder.rstrip("/") + "/")


class Roots:
    """The folders and buckets under which `source` and `output` must lie."""

    def __init__(self, roots: Sequence[str]) -> None:
        self._roots = roots

    def resolve(self, place: str, option: str) -> str:
        """Resolve links and `..`, and refuse a place outside the roots.

        A relative place is taken from the first root.
        """
        if not self._roots:
            raise Unusable(
                "sources_off",
                f"`{option}` is off. `KINDRED_SOURCES` lists the folders it may name.",
            )
        resolved = _resolved(place if "://" in place else posixpath.join(self._roots[0], place))
        roots = filter(None, map(_resolved, self._roots))
        is_inside = bool(resolved) and any(lies_in(resolved, root) for root in roots)
        has_other_scheme = "://" in place.removeprefix(S3)
        if has_other_scheme or not is_inside:
            raise Unusable(
                "outside_sources",
                f"`{option}` leads to {quoted_path(place)}, which is not under a root in `KINDRED_SOURCES`.",
            )
        return resolved

    def pattern_of(self, source: str) -> tuple[str, list[str]]:
        """Resolve the part before the first wildcard, and list the segments from there on."""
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
        """Find each file's resolved place by its name under `source`, sorted by those names."""
        base, pattern = self.pattern_of(source)
        found: dict[str, str] = {}
        _check_is_not_within_a_table(base)
        with reaching("source"):
            list_names = _in_bucket if base.startswith(S3) else self._on_disk
            for name in list_names(base, pattern):
                current_context().check()
                place = posixpath.join(base, name) if name else base
                _check_is_plain(name)
                if not name or _is_data(name, pattern):
                    resolved = self.resolve(place, "source")
                    if place.startswith(S3) or os.path.isfile(resolved):
                        found[resolved] = min(name, found.get(resolved, name))
                    elif name:
                        raise NotFound(
                            "not_found", f"{quoted_path(name)} in `source` leads to no file."
                        )
                if len(found) > MAX_FILES:
                    raise TooLarge("too_large", f"`source` has over {MAX_FILES:,} files.")
        if not found:
            hint = " It was read as a glob, in which `[[]` stands for `[`." if "[" in source else ""
            raise NotFound("not_found", f"There is no Parquet file at {quoted_path(source)}.{hint}")
        named = [(name or posixpath.basename(base), place) for place, name in found.items()]
        return dict(sorted(named))

    def would_read(self, source: str, file: str) -> bool:
        """Tell whether a file at this resolved place would be part of `source`."""
        base, pattern = self.pattern_of(source)
        return lies_in(file, base) and _is_data(file[len(base) :].lstrip("/"), pattern)

    def _on_disk(self, base: str, pattern: list[str]) -> Iterator[str]:
        """Yield the names under `base`. Follow links to folders once each, and within the roots."""
        if not os.path.isdir(base):
            if not pattern:
                yield ""
            return
        waiting, seen = [""], {base}
        while waiting:
            folder = waiting.pop()
            for entry in sorted(os.scandir(os.path.join(base, folder)), key=lambda e: e.name):
                name = folder + entry.name
                if not entry.is_dir() or _is_hidden(entry.name):
                    yield name
                elif _leads_to(name.split("/"), pattern):
                    resolved = self.resolve(entry.path, "source")
                    if resolved not in seen:
                        waiting.append(name + "/")
                        seen.add(resolved)


def _is_hidden(folder: str) -> bool:
    """A partition's column may begin with an underscore too."""
    return folder.startswith(".") or (folder.startswith("_") and "=" not in folder)


def _check_is_not_within_a_table(base: str) -> None:
    """Look above `base` for the notes of a table of which it is a part."""
    table, marks = _PARTITIONS.sub("", base), []
    if table != base:
        marks += [f"{table}/_delta_log", f"{table}/.hoodie"]
    if posixpath.basename(table) == "data":
        marks.append(f"{posixpath.dirname(table).rstrip('/')}/metadata")
    for folder in marks:
        names = []
        with suppress(Unusable), reaching("source"):  # Our rights may end at `base`.
            names = names_in(folder)
        for name in names:
            _check_is_plain(f"{posixpath.basename(folder)}/{name}")


def _check_is_plain(name: str) -> None:
    for table, mark in _TABLE_MARKS.items():
        if mark.search(name):
            raise Unusable(
                "invalid_option",
                f"`source` is {table} table, whose files also hold deleted rows. Export it as Parquet.",
            )
    if posixpath.basename(name) == UNFINISHED:
        raise Unusable(
            "invalid_option", f"`source` holds {quoted(name)}: it is an unfinished `output`."
        )


def _leads_to(folders: list[str], pattern: list[str]) -> bool:
    before_any_depth = takewhile(lambda segment: segment != "**", pattern)
    return all(map(fnmatchcase, folders, before_any_depth, strict=False))


def _in_bucket(base: str, pattern: list[str]) -> Iterator[str]:
    store, key = store_at(base)
    if not pattern and is_file(base):
        yield ""
        return
    for batch in store.list(key or None, chunk_size=_LISTED_AT_ONCE):
        # Consoles make folders of empty objects.
        yield from (entry["path"][len(key) :].lstrip("/") for entry in batch if entry["size"])


def _is_data(name: str, pattern: list[str]) -> bool:
    """Tell whether a file is wanted. A folder that matches stands for all under it."""
    segments = name.split("/")
    if segments[-1].startswith(_HIDDEN) or any(map(_is_hidden, segments[:-1])):
        return False
    asked_for = bool(pattern) and "." in pattern[-1] and fnmatchcase(segments[-1], pattern[-1])
    is_parquet = posixpath.splitext(name)[1].lower() in _SUFFIXES or name.endswith(_COMPRESSED)
    return (is_parquet or asked_for) and _matches(segments, pattern)


def _matches(segments: list[str], pattern: list[str]) -> bool:
    if "**" in pattern:
        at = pattern.index("**")
        before, after = pattern[:at], pattern[at + 1 :]
        tails = (segments[skip:] for skip in range(at, len(segments) + 1))
        return _matches(segments, before) and any(_matches(tail, after) for tail in tails)
    return len(segments) >= len(pattern) and all(map(fnmatchcase, segments, pattern, strict=False))
