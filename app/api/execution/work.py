"""One request's work: parse, validate, run, render and commit. None of it needs the event loop."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import Any, NoReturn

from app.api.access import read_only
from app.api.execution.committing import Committer
from app.api.operations import Operation
from app.api.request.negotiation import first_choice, preferred_format
from app.api.request.parsing import parse_request
from app.api.request.receiving import Received
from app.api.server import Server
from app.engine.context import Context
from app.errors import NotAcceptable, Unusable
from app.registry.registry import Registry
from app.reports.render import MEDIA_TYPES, Outcome, Rendered, render
from app.schemas.common import Naming, Options
from app.schemas.validation import validate
from app.services.answer import Answer
from app.services.call import Call
from app.store.changes import Commit
from app.store.names import NameMove
from app.tables.formats.detection import NPY_MAGIC, PACKED_MAGIC, Content

# Times its own size that a file takes while it is read and worked on, and that packed data unpacks to.
_NPY_GROWTH, _TEXT_GROWTH, _UNPACKED_GROWTH, _PACKING = 3, 7, 4, 5


@dataclass(frozen=True)
class Parsed:
    options: Options
    inputs: dict[str, Any]  # `data` and its like, not yet read
    upload: tuple[Content, str] | None  # where the operation keeps it
    file_names: dict[str, str]


@dataclass
class Work:
    server: Server
    operation: Operation
    received: Received  # kept to the end, since work may have to begin again
    registry: Registry
    key: str  # the id or name in the path
    accept: str
    may_change: bool
    if_match: str | None
    context: Context
    parsed: Parsed | None = None
    ending: Callable[[Rendered], Commit] | None = None  # of the job, if this is one
    unkept: Rendered | None = None  # a job's result that changed nothing, and could not be stored

    def parse(self, max_bytes: int) -> Parsed:
        """Find the options and validate them. Compressed data may unpack to `max_bytes`."""
        operation = self.operation
        submission = parse_request(self.received, operation.inputs, max_bytes, self.context)
        if operation.formats and "format" not in submission.options:
            accepted = preferred_format(self.accept, operation.options.formats)
            if accepted != "json":
                submission.options["format"] = accepted or _refuse_accept(operation)
        options = validate(operation.options, submission.options)
        if not (self.may_change or operation.method == "GET" or options.only_predicts):
            raise read_only()
        upload = submission.upload if operation.keeps_upload else None
        return Parsed(options, submission.inputs, upload, submission.file_names)

    def __call__(self) -> Rendered:
        context, max_bytes = self.context, self.server.max_unpacked
        parsed, self.parsed = self.parsed or self.parse(max_bytes), None
        options = parsed.options
        context.timeout = getattr(options, "timeout", None) or context.timeout
        context.stage_name = "preparing"
        sources = self.server.sources
        call = Call(
            context,
            self.registry,
            sources,
            self.server.drift,
            max_bytes,
            parsed.inputs,
            parsed.upload,
            self.key,
            parsed.file_names,
        )
        if self.if_match is not None and isinstance(options, Naming):
            _expect(call, options.name, self.if_match)
        view = getattr(options, "format", "json")
        committer = Committer(
            call,
            lambda: self._run(call, options),
            lambda outcome: render(outcome, self.operation.status, view, context),
            self.ending,
        )
        try:
            return committer()
        finally:
            self.unkept = committer.unkept

    def _run(self, call: Call, options: Options) -> Outcome:
        outcome = self.operation.run(call, options)
        if self.operation.inputs:
            self.context.check()  # A kernel that is stopped returns anything.
        if isinstance(outcome, Answer) and options.wants_report:
            return replace(outcome, origin=call.origin(options))
        return outcome

    def identity(self) -> Iterator[Content]:
        """Give all that makes this the same request as another. A form's boundary does not."""
        body = self.received.body
        names = [part.name for part in body] if isinstance(body, list) else []
        words = self.operation.path, self.key, first_choice(self.accept), *names
        yield from (word.encode() for word in words)
        yield self.received.query
        yield from self.received.files
        if self.if_match is not None:
            yield self.if_match.encode()

    def memory(self) -> int:
        """Guess from the body alone. Work that needs more asks once it knows."""
        total = 0
        for content in self.received.files:
            start = bytes(content[:8])
            if self.received.encoding or start.startswith(PACKED_MAGIC):
                total += _UNPACKED_GROWTH * min(_PACKING * len(content), self.server.max_unpacked)
            else:
                total += len(content) * (
                    _NPY_GROWTH if start.startswith(NPY_MAGIC) else _TEXT_GROWTH
                )
        return total


def _refuse_accept(operation: Operation) -> NoReturn:
    offered = ", ".join(MEDIA_TYPES[name] for name in operation.options.formats)
    raise NotAcceptable("not_acceptable", f"`Accept` allows none of this route's types: {offered}.")


def _expect(call: Call, name: str | None, if_match: str) -> None:
    """Take the ids of `If-Match`, bare or as the quoted tags that HTTP clients write."""
    if name is None:
        raise Unusable(
            "invalid_option", "`If-Match` says what a name must mean, so it needs `name`."
        )
    call.if_match = frozenset(tag.strip().strip('"') for tag in if_match.split(","))
    call.registry.check_move(NameMove(name, call.if_match))
