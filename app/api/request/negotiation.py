"""What the caller accepts (RFC 9110, section 12.5)."""

import re
from functools import lru_cache

from app.reports.render import MEDIA_TYPES

_QUALITY = re.compile(r";\s*q=(\d?\.\d+|\d)")
_LONGEST = 1000  # Only so much of a header is read, which bounds the cache.


def _qualities(header: str) -> dict[str, float]:
    qualities: dict[str, float] = {}
    for item in header.lower().split(","):
        found = _QUALITY.search(item)
        qualities.setdefault(item.partition(";")[0].strip(), float(found[1]) if found else 1)
    return qualities


def first_choice(accept: str) -> str:
    qualities = _qualities(accept[:_LONGEST])
    return max(qualities, key=qualities.__getitem__)


def preferred_format(accept: str, formats: tuple[str, ...]) -> str | None:
    """Pick the format of the highest quality; of equals, the one that is named first."""
    return _preferred_format(accept[:_LONGEST].strip() or "*/*", formats)


@lru_cache(256)
def _preferred_format(accept: str, formats: tuple[str, ...]) -> str | None:
    qualities = _qualities(accept)

    def rank(name: str) -> tuple[float, int, int]:
        ranges = (MEDIA_TYPES[name], MEDIA_TYPES[name].partition("/")[0] + "/*", "*/*")
        for vagueness, each in enumerate(ranges):
            if each in qualities:
                return qualities[each], -vagueness, -list(qualities).index(each)
        return 0, 0, 0

    best = max(formats, key=rank)
    return best if rank(best)[0] else None


def accepts_gzip(accept_encoding: str) -> bool:
    qualities = _qualities(accept_encoding[:_LONGEST])
    return qualities.get("gzip", qualities.get("*", 0)) > 0
