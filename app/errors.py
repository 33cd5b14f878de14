"""Every failure a caller can cause, each with a stable code."""

import difflib
from collections.abc import Iterable
from typing import TypedDict

from app.wording import shortened


class KindredError(Exception):
    """A failure with a stable `code`, whose `detail` names the cause, the place and the way out."""

    def __init__(self, code: str, detail: str) -> None:
        super().__init__(detail)
        self.code = code
        self.detail = detail

    def __reduce__(self) -> tuple[type, tuple[str, str]]:
        return type(self), (self.code, self.detail)


class Unauthorized(KindredError):
    """The caller is not let in."""


class Forbidden(KindredError):
    """The caller's key does not allow this."""


class NotAcceptable(KindredError):
    """The route has no answer of a type that the caller accepts."""


class Conflict(KindredError):
    """A job has no result to give, or has ended before it could be cancelled."""


class StoreFull(KindredError):
    """There is no room to keep something."""


class Unreadable(KindredError):
    """The bytes are not what they claim to be."""


class Unusable(KindredError):
    """The request was understood but cannot be carried out."""


class Unsupported(KindredError):
    """A format or encoding that Kindred does not read."""


class TooLarge(KindredError):
    """Input past a stated limit."""


class NotFound(KindredError):
    """Nothing is registered under that id or name."""


class NotReady(KindredError):
    """The service cannot work yet; the caller should retry."""


class OutcomeUnknown(NotReady):
    """The store was lost between taking a change and confirming it."""


class Stale(KindredError):
    """A name no longer means the model that the caller expected."""


class TimedOut(KindredError):
    """The work was stopped before it finished."""


def quoted(value: object, limit: int = 60) -> str:
    """Quote a caller's value, cut short enough to stand in a message."""
    return repr(shortened(str(value), limit))


def listed(values: Iterable[object], limit: int = 8) -> str:
    """Quote the first `limit` values for a message, and count the rest."""
    items = list(values)
    shown = ", ".join(quoted(item) for item in items[:limit])
    return shown if len(items) <= limit else f"{shown} and {len(items) - limit} more"


def did_you_mean(name: str, known: Iterable[str]) -> str:
    """Suggest the nearest known name in a sentence, or return "" if none is near."""
    close = difflib.get_close_matches(name[:100], list(known)[:2000], n=1)
    return f" Did you mean {quoted(close[0])}?" if close else ""


class WarningNote(TypedDict):
    """A warning that travels with a result."""

    code: str
    message: str
