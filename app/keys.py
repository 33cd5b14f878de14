"""Who may call: keys written as `team:key`, or `team:key:read` for one that may only read and predict."""

import re
from typing import NamedTuple

_ENTRY = re.compile(r"([\w.-]{1,64}):([!-~]+?)(:read)?", re.ASCII | re.IGNORECASE)
_COMMENT = re.compile(r"(?<!\S)#.*")


class Caller(NamedTuple):
    team: str
    may_change: bool = True


def parse_keys(text: str) -> tuple[dict[str, Caller], list[int]]:
    """Read entries parted by commas or lines. Also list the lines with one that is wrong."""
    callers, disputed, wrong = dict[str, Caller](), set[str](), list[int]()
    for number, line in enumerate(text.splitlines(), 1):
        written = _COMMENT.sub("", line).strip()
        entries = [_ENTRY.fullmatch(entry.strip()) for entry in written.split(",") if written]
        if not all(entries):
            wrong.append(number)
            continue
        for found in filter(None, entries):
            caller = Caller(found[1], found[3] is None)
            if callers.setdefault(found[2], caller) != caller:
                disputed.add(found[2])
                wrong.append(number)
    return {key: each for key, each in callers.items() if key not in disputed}, wrong
