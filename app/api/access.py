"""Who is asking. With no keys set, only this machine is served, and no foreign page in its browser."""

import hashlib
import re
from collections.abc import Collection, Iterator, Mapping

from app.api.telemetry import log
from app.errors import Forbidden, Unauthorized
from app.keys import Caller, parse_keys
from app.settings import Settings

_ANYONE = Caller("")
_LOOPBACK = r"127\.\d{1,3}\.\d{1,3}\.\d{1,3}"
_LOCAL_ADDRESS = re.compile(rf"(::ffff:)?{_LOOPBACK}|::1")
_LOCAL_HOST = re.compile(rf"(localhost|{_LOOPBACK}|\[::1\]|0\.0\.0\.0)(:\d+)?", re.IGNORECASE)
_PROXIED = (b"forwarded", b"x-forwarded-for", b"x-real-ip")


def _hashed(key: str) -> bytes:
    """Hash a key, so that the time that looking it up takes says nothing about it."""
    return hashlib.sha256(key.encode()).digest()


class Teams(Collection[str]):
    """The teams that have keys now. Budgets hold on to this, and so follow the file of keys."""

    names: frozenset[str] = frozenset()

    def __contains__(self, team: object) -> bool:
        return team in self.names

    def __iter__(self) -> Iterator[str]:
        return iter(self.names)

    def __len__(self) -> int:
        return len(self.names)


class Access:
    def __init__(self, settings: Settings) -> None:
        self._settings, self._origins, self.teams = settings, settings.origins(), Teams()
        self._needs_key, self._open = settings.has_keys, settings.auth == "off"
        self._is_readable = True
        self._take(settings.keys_text())

    def _take(self, text: str) -> list[int]:
        callers, wrong = parse_keys(text)
        self._callers = {_hashed(key): caller for key, caller in callers.items()}
        self.teams.names = frozenset(caller.team for caller in callers.values())
        self._version = _hashed(text)
        return wrong

    def reread(self) -> None:
        """Follow the file of keys. A wrong line is skipped, so that it holds up no revocation."""
        was_readable, self._is_readable = self._is_readable, False
        try:
            text = self._settings.keys_text()
        except OSError as error:  # The last keys stand, since the file may be about to be replaced.
            if was_readable:
                log(level="error", event="keys_unreadable", cause=error.strerror)
            return
        self._is_readable = True
        if _hashed(text) != self._version:
            wrong = self._take(text)
            level = "error" if wrong else "info"
            log(level=level, event="keys_changed", keys=len(self._callers), wrong_lines=wrong)

    def caller_of(self, headers: Mapping[bytes, str], address: str | None) -> Caller:
        """Find who calls. Without keys, everyone who is let in is the team with no name."""
        if self._needs_key:
            scheme, _, key = headers.get(b"authorization", "").partition(" ")
            caller = self._callers.get(_hashed(key.strip()))
            if caller is None or scheme.lower() != "bearer":
                raise Unauthorized(
                    "unauthorized",
                    "Send one of this service's keys as the header `Authorization: Bearer <key>`.",
                )
            return caller
        if not self._open and (cause := _why_foreign(headers, address, self._origins)):
            raise Unauthorized(
                "unauthorized",
                f"With no keys set, Kindred serves only its own machine, and {cause}. Set `KINDRED_API_KEYS=team:key` "
                "and send `Authorization: Bearer key`, or set `KINDRED_AUTH=off` behind a gateway.",
            )
        return _ANYONE


def read_only() -> Forbidden:
    return Forbidden("read_only", "This key may only read and predict. Use another of the team's.")


def is_next_door(headers: Mapping[bytes, str], address: str | None) -> bool:
    """Tell whether the caller is on this machine, with no proxy between."""
    return _is_local(address) and headers.keys().isdisjoint(_PROXIED)


def _is_local(address: str | None) -> bool:
    return address is None or bool(_LOCAL_ADDRESS.fullmatch(address))


def _why_foreign(
    headers: Mapping[bytes, str], address: str | None, origins: Collection[str]
) -> str | None:
    host = headers.get(b"host", "localhost")
    if not _is_local(address):
        return "this request came from another"
    if not headers.keys().isdisjoint(_PROXIED):
        return "this request came through a proxy"
    if not _LOCAL_HOST.fullmatch(host):  # a page can point its own name at this machine
        return "this request's `Host` is not localhost"
    origin = headers.get(b"origin")
    if origin in origins:
        return None
    is_other_origin = origin is not None and origin.partition("://")[2] != host
    if is_other_origin or headers.get(b"sec-fetch-site") in ("cross-site", "same-site"):
        return "this request came from another site's page"
    return None
