"""What a use case is given."""

from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from copy import copy
from dataclasses import dataclass, field
from typing import Any

from app.engine.context import Context
from app.errors import KindredError, Unusable
from app.models.base import Model
from app.registry.additions import Addition
from app.registry.registry import Registry
from app.schemas.common import READING, Options, UploadOptions
from app.services.answer import Origin
from app.services.drift import DriftWatch
from app.sources.files import Source, open_source
from app.sources.output import Output
from app.sources.runner import Sources
from app.store.entries import Entry
from app.store.names import NameMove
from app.tables.formats.detection import Content, read_table
from app.tables.per_row import check_length
from app.tables.table import Precedent, Reading, Table


@dataclass(frozen=True)
class Staged:
    addition: Addition
    # Where the answer is worth having without it: amends the answer to say why it was not kept.
    do_without: Callable[[KindredError], None] | None = None


@dataclass
class Call:
    context: Context
    registry: Registry
    sources: Sources
    drift: DriftWatch
    max_bytes: int
    inputs: dict[str, Any] = field(default_factory=dict)  # `data` and its like, not yet read
    upload: tuple[Content, str] | None = None  # the bytes that held `data`, and their media type
    key: str = ""  # the id or name in the path
    file_names: dict[str, str] = field(default_factory=dict)  # by input
    if_match: frozenset[str] | None = None
    has_output: bool = False
    staged: Staged | None = None  # committed last, once the answer has been rendered
    undo: ExitStack = field(default_factory=ExitStack)  # run unless the request succeeds
    _tables: dict[str, Table] = field(default_factory=dict)  # for an update that is made again
    _used: dict[str, Table] = field(default_factory=dict)  # stored ones too

    def reading(self, options: UploadOptions, precedent: Precedent | None = None) -> Reading:
        return Reading(
            **{name: getattr(options, name) for name in READING},
            max_bytes=self.max_bytes,
            precedent=precedent,
        )

    def model(self, key: str, fresh: bool = False) -> tuple[Entry, Model]:
        entry = self.registry.model_entry(key, fresh)
        return entry, self.registry.model(entry, self.context)

    def name_move(self, name: str | None) -> NameMove | None:
        return None if name is None else NameMove(name, self.if_match)

    def stage(
        self, addition: Addition, do_without: Callable[[KindredError], None] | None = None
    ) -> Entry:
        self.staged = Staged(addition, do_without)
        return addition.entry

    @contextmanager
    def output(self, place: str | None, source: str) -> Iterator[Output | None]:
        """Claim a folder for results by row, which is emptied again unless the request succeeds."""
        if place is None:
            yield None
            return
        output = Output.claim(self.sources.roots, place, source)
        self.has_output = True
        self.undo.callback(output.take_back)
        yield output
        output.complete()

    def source(self, place: str) -> Source:
        if "data" in self.inputs:
            raise Unusable("invalid_option", "Send `data` or name a `source`, not both.")
        return open_source(self.sources.roots.files_of(place), self.context)

    def has_input(self, name: str) -> bool:
        """Tell whether rows were sent under this name. An empty list is none."""
        sent = self.inputs.get(name, [])
        return name in self._tables or not isinstance(sent, list) or bool(sent)

    def table(
        self,
        options: UploadOptions,
        dataset: str | None,
        name: str = "data",
        precedent: Precedent | None = None,
    ) -> Table:
        """Read the rows sent as `name`, or else those of a stored data set."""
        table = self._read(options, dataset, name, precedent)
        if options.index is not None:
            table = copy(table) if table.stored else table
            table.index = options.index
        if table.index is not None:
            check_length(table.index, table, "index")
        self._used[name] = table
        return table

    def origin(self, options: Options) -> Origin:
        source = getattr(options, "source", None)
        return Origin(self._used.get("data"), self._used.get("queries"), source, self.key)

    def _read(
        self, options: UploadOptions, dataset: str | None, name: str, precedent: Precedent | None
    ) -> Table:
        if dataset is None and name in self.inputs:
            self._tables[name] = read_table(
                self.inputs.pop(name), self.reading(options, precedent), self.context
            )
            self._tables[name].file_name = self.file_names.get(name, "")
        if name in self._tables:
            return self._tables[name]
        if dataset is None:
            raise Unusable(
                "no_data",
                f"`{name}` is missing. Send it as a JSON field, as a form file (-F {name}=@file.csv) "
                "or as the body, or name a stored `dataset`.",
            )
        if name in self.inputs:
            raise Unusable("invalid_option", f"Send `{name}` or name a stored data set, not both.")
        if name == "data" and not self.inputs and (late := options.given(*READING)):
            raise Unusable(
                "invalid_option",
                f"A stored data set is already read: give `{late[0]}` when you upload it.",
            )
        return self.registry.dataset(dataset, self.context).table
