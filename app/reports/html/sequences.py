"""Finding columns that follow each other, such as the hours of a day."""

import operator
import re
from collections import defaultdict
from collections.abc import Mapping

import numpy as np

from app.engine.arrays import Matrix, Vector

_LEAST_COLUMNS, _MOST_COLUMNS = 5, 1000
_LONGEST_NAME = 200
_NUMBER = re.compile(r"\d+")
_CALENDAR = re.compile(
    r"(?<![a-z])(?:jan(?:uary)?|feb(?:ruary)?|mar(?:ch)?|apr(?:il)?|may|june?|july?|aug(?:ust)?"
    r"|sep(?:t|tember)?|oct(?:ober)?|nov(?:ember)?|dec(?:ember)?|[ap]m"
    r"|(?:mon|tue|tues|wed|wednes|thu|thur|thurs|fri|sat|satur|sun)(?:day)?)(?![a-z])"
)
_OF_TIME = re.compile(r"@|#[:/-]#|hour|day|week|month|year|^hr?\W?_?#|# ?h$")
_SMOOTH = 0.5  # Steps between neighbours, against those between any two columns. Chance gives 1.


def find_sequences(means: Mapping[str, Vector]) -> list[list[str]]:
    """Group the names that differ only in a number or a date, if they speak of time or run smoothly.

    `means` has each column's mean in every cluster.
    """
    groups = defaultdict[str, list[str]](list)
    for name in means:
        if len(name) <= _LONGEST_NAME:
            groups[_NUMBER.sub("#", _CALENDAR.sub("@", name.lower()))].append(name)
    found = []
    for pattern, names in groups.items():
        if _LEAST_COLUMNS <= len(names) <= _MOST_COLUMNS:
            if pattern.count("#") == 1 and "@" not in pattern:
                numbers = [int(_NUMBER.findall(name)[0]) for name in names]
                # A day may run from 6 to 5, which takes one step down in a full circle.
                if sum(map(operator.gt, numbers, numbers[1:] + numbers[:1], strict=True)) > 1:
                    names.sort(key=lambda name: int(_NUMBER.findall(name)[0]))
            if _OF_TIME.search(pattern) or _is_smooth(np.array([means[name] for name in names])):
                found.append(names)
    return found


def _is_smooth(by_column: Matrix) -> bool:
    """Judge by the ratio of von Neumann (1941)."""
    known = np.nan_to_num(by_column)
    steps = np.square(np.diff(known, axis=0)).mean()
    return bool(steps < _SMOOTH * 2 * known.var(axis=0, ddof=1).mean())
