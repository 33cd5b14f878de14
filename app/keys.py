"""Who may call: keys written as `team:key`, or `team:key:read` for one that may only read and predict."""

import re
from typing import NamedTuple

_ENTRY = re.compile(r"([\w.-]{1,64}):([!-~]+?)(:read)?", re.ASCII | re.IGNORECASE)


class Caller(NamedTuple):
    team: str
    may_change: bool = True


def parse_keys(text: str) -> tuple[dict[str, Caller], list[int]]:
    """Read entries parted by commas or lines. Also list the lines with one that is wrong."""
    callers, disputed, wrong = dict[str, Caller](), set[str](), list[int]()
    for number, line in enumerate(text.splitlines(), 1):
        if not line.strip() or line.lstrip().startswith("#"):
            continue
        for entry in line.split(","):
            if (found := _ENTRY.fullmatch(entry.strip())) is None:
                wrong.append(number)
                continue
            caller = Caller(found[1], found[3] is None)
            if callers.setdefault(found[2], caller) != caller:
                disputed.add(found[2])
                wrong.append(number)
    return {key: each for key, each in callers.items() if key not in disputed}, wrong
