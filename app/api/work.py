"""The part of a request that runs off the event loop, and what it will cost."""

from collections.abc import Iterator
from dataclasses import dataclass
from urllib.parse import unquote_to_bytes

from app.api.operations import PREDICT, Operation
from app.api.service import Service
from app.api.submission import Received, open_request
from app.engine.context import Context
from app.registry.entries import Model
from app.registry.registry import Registry
from app.reports.render import Rendered, render
from app.schemas.common import DataOptions, PreparationOptions
from app.schemas.validation import validate
from app.services.call import Call
from app.services.kinds import KINDS
from app.tables.formats import NPY_MAGIC, PACKED_MAGIC, Content

_VIEWS = {"text/csv": ("csv", DataOptions), "text/html": ("html", PreparationOptions)}
_POINTERS = (b"dataset", b"source", b"\\u006", b"\\u007", b'\0"\0')
_TINY_BODY = 1 << 14
_TINY_WORK = 2e6
_LEAST_MEMORY = 1 << 24


@dataclass
class Work:
    service: Service
    operation: Operation
    received: Received
    registry: Registry
    key: str
    accept: str
    context: Context

    def __call__(self) -> Rendered:
        limit, context = self.service.max_unpacked, self.context
        context.begin()
        submission = open_request(self.received, self.operation.inputs, limit, context)
        if self.accept in _VIEWS and issubclass(self.operation.options, _VIEWS[self.accept][1]):
            submission.options.setdefault("format", _VIEWS[self.accept][0])
        options = validate(self.operation.options, submission.options)
        context.timeout = getattr(options, "timeout", None) or context.timeout
        source = submission.data_source if self.operation.path == "/datasets" else (b"", "")
        call = Call(
            context, self.registry, self.service.sources, limit, submission.inputs, source, self.key
        )
        del submission
        context.stage_name = "preparing"
        answer = self.operation.run(call, options)
        if call.notices:
            answer.body["warnings"] += call.notices
        return render(answer, self.operation.path, getattr(options, "format", "json"), context)

    def _files(self) -> list[Content]:
        body = self.received.body
        return [content for _, content in body] if isinstance(body, list) else [body]

    def identity(self) -> Iterator[Content]:
        """What makes this the same request as another. A form's boundary does not."""
        body = self.received.body
        names = [name for name, _ in body] if isinstance(body, list) else []
        yield from (text.encode() for text in (self.operation.path, self.key, self.accept, *names))
        yield self.received.query
        yield from self._files()

    def memory(self) -> int:
        """A first guess, from the body alone. Work that needs more asks once it knows."""

        def guess(content: Content) -> int:
            start = bytes(content[:8])
            if self.received.encoding or start.startswith(PACKED_MAGIC):
                return 4 * min(15 * len(content), self.service.max_unpacked)
            return len(content) * (3 if start.startswith(NPY_MAGIC) else 7)

        return _LEAST_MEMORY + sum(map(guess, self._files()))

    def is_short(self) -> bool:
        """A small JSON prediction, which must not wait behind fits."""
        body = self.received.body
        if self.operation is not PREDICT or not isinstance(body, bytes) or len(body) > _TINY_BODY:
            return False
        return body[:1] in (b"{", b"[") and not self.may_name_data()

    def may_name_data(self) -> bool:
        """Whether a small request may point to large data, under any escape or encoding."""
        texts = [unquote_to_bytes(self.received.query)]
        if isinstance(self.received.body, list):
            texts += [name.encode() for name, _ in self.received.body]
        else:
            texts.append(bytes(self.received.body))
        return any(mark in text for text in texts for mark in _POINTERS)

    def is_tiny(self, model: Model) -> bool:
        """Whether handing a short prediction to a thread would cost more than making it."""
        body = self.received.body
        assert isinstance(body, bytes)
        rows = (
            body.count(b",")
            // (len(model.plan.features) if model.plan.tabular else model.plan.width)
            + 1
        )
        return rows * (KINDS[model.kind].row_work(model) + 5_000) < _TINY_WORK
