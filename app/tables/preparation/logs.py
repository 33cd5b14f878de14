"""Which columns to take logs of."""

from collections.abc import Collection

import numpy as np

from app.engine.arrays import Data, Indices, Vector
from app.engine.context import Context
from app.engine.kernels.moments import tail_skewness
from app.errors import Unusable, WarningNote, listed, quoted
from app.tables.preparation.encode import Encoded
from app.tables.preparation.recipe import Recipe
from app.tables.preparation.scaling import (
    BLOCK_CELL_BYTES,
    BLOCK_CELLS,
    is_skewed_without_extremes,
)

_SKEWED = 3.0  # Even an exponential tail has a skewness of only 2.
_COLUMNS_AT_ONCE = 16
_MEASURED = ("number", "vector", "grid")  # The log of a date, a rating or a place means nothing.


class Logs:
    """The option `log`, as it applies to some features."""

    def __init__(self, encoded: Encoded, recipe: Recipe, tabular: bool) -> None:
        self._features, table, names = encoded.features, encoded.table, list(recipe.log)
        word = names[0].lower() if len(names) == 1 else None
        is_open = not names and recipe.logged_before is None and tabular
        by_default = is_open and recipe.scale == "auto" and recipe.metric != "cosine"
        self.follow_the_rows = by_default or word == "auto"
        self._spares_outliers = by_default and recipe.seeks_outliers
        self._warns = is_open and not by_default
        if word == "auto" or (word == "none" and table.find(word) is None):
            names = []
        elif not names:
            before = {table.find(name) for name in recipe.logged_before or ()}
            names = [f.name for f in self._features if f.position in before and f.kind in _MEASURED]
        wanted = {table.position(name, "log"): name for name in names}
        usable = {f.position for f in self._features if f.kind in (*_MEASURED, "date")}
        for position, name in wanted.items():
            if position not in usable and table.names[position] not in recipe.choices.dropped:
                raise Unusable(
                    "invalid_option", f"`log` names {quoted(name)}, which is not a numeric feature."
                )
        self._named = self._columns([f.position in wanted for f in self._features])

    def _columns(self, by_feature: Collection[bool]) -> Indices:
        return np.flatnonzero(np.repeat(list(by_feature), [f.width for f in self._features]))

    def choose(
        self, matrix: Data, rows: Indices | None, weights: Vector | None, context: Context
    ) -> tuple[Vector, list[WarningNote]]:
        """Mark the columns to take logs of, or warn of skewed ones where that was not considered."""
        logged = np.zeros(matrix.shape[1])
        logged[self._named] = 1
        if self.follow_the_rows:
            logged[self._skewed(matrix, rows, weights, context)] = 1
        elif self._warns and len(skewed := self._skewed(matrix, rows, weights, context)):
            names = [name for feature in self._features for name in feature.column_names]
            message = (
                f"A few large values dominate {listed(names[column] for column in skewed)}. "
                "`log=auto` evens them out."
            )
            return logged, [WarningNote(code="skewed_columns", message=message)]
        return logged, []

    def _skewed(
        self, matrix: Data, rows: Indices | None, weights: Vector | None, context: Context
    ) -> Indices:
        measured = self._columns([feature.kind in _MEASURED for feature in self._features])
        rows = np.arange(len(matrix)) if rows is None else rows
        own = np.empty(0) if weights is None else weights
        parts = context.map(
            lambda first: tail_skewness(
                matrix, rows, own, measured[first : first + _COLUMNS_AT_ONCE]
            ),
            range(0, max(len(measured), 1), _COLUMNS_AT_ONCE),
            2 * len(rows) * len(measured),
        )
        skewed, size = measured[np.concatenate(parts) > _SKEWED], max(BLOCK_CELLS // len(rows), 1)
        if not self._spares_outliers or not len(skewed):
            return np.asarray(skewed)

        def judge_some(first: int) -> Indices:
            some = skewed[first : first + size]
            context.reserve(BLOCK_CELL_BYTES * len(rows) * len(some))
            columns = matrix[np.ix_(rows, some)].T.astype(np.float64, order="C")
            return np.asarray(some[is_skewed_without_extremes(columns)])

        return np.concatenate(
            context.map(judge_some, range(0, len(skewed), size), len(rows) * len(skewed))
        )
