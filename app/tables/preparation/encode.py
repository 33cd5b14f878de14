"""A table's features as one matrix in the data's own units, with NaN in the gaps."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import partial

import numpy as np

from app.engine.arrays import Data, Labels, Mask
from app.engine.context import Context, current_context
from app.errors import Unusable, did_you_mean, listed, quoted
from app.limits import check_shape
from app.tables.columns.cells import Cells, Notation
from app.tables.columns.gap_codes import HIGHEST_NEGATIVE_CODE
from app.tables.columns.levels import Levels
from app.tables.columns.locations import DEGREES
from app.tables.columns.ratings import NON_ANSWERS
from app.tables.preparation.data_issues import ByColumn, DataIssues
from app.tables.preparation.plan import Feature, Plan, locations_of, spans
from app.tables.table import RESULT_PREFIX, Table

UNSEEN, MISSING = -2, -1
_BLOCK_CELLS = 1 << 15  # A block stays in the cache while each feature is written to it.
_LEAST_BLOCK_ROWS = 256  # Each feature costs a NumPy call for each block, however short.
_CODE_BYTES = {"category": 8, "ordinal": 12}  # by row, with the codes of the levels
_EXAMPLE_ROWS = 100  # A warning shows only a few of the unseen values.


@dataclass(frozen=True)
class Encoded:
    """Each feature's values: (n, width) numbers, or for a category (n,) places among its levels."""

    table: Table
    features: tuple[Feature, ...]
    positions: list[int]  # in this table
    values: list[Data | Labels]
    block: Data | None = None  # all of them side by side, where the table has them so already
    issues: DataIssues = field(default_factory=DataIssues)

    @classmethod
    def of(cls, table: Table, features: tuple[Feature, ...], columns: Sequence[Cells]) -> Encoded:
        """Encode each column as its feature."""
        if table.grid is not None and all(feature.kind == "number" for feature in features):
            positions = [cells.position for cells in columns]
            unbroken = positions == list(range(positions[0], positions[-1] + 1))
            if unbroken:
                block = table.grid[:, positions[0] : positions[-1] + 1]
            else:
                block = current_context().empty((table.n_rows, len(positions)), table.grid.dtype)
                table.grid.take(positions, 1, block, "clip")
            if not _may_hold_codes(block, columns):
                return cls(table, features, positions, list(block.T[:, :, None]), block)
        check_shape(table.n_rows, sum(feature.width for feature in features))
        row_bytes = sum(_CODE_BYTES.get(feature.kind, 0) for feature in features)
        current_context().reserve(row_bytes * table.n_rows)
        values = [_values(feature, cells) for feature, cells in zip(features, columns, strict=True)]
        coded = {cells.name: cells.coded for cells in columns if cells.coded}
        issues = DataIssues(coded=coded, unseen=_unseen(features, columns, values))
        return cls(table, features, [cells.position for cells in columns], values, None, issues)

    def matrix(self, context: Context) -> Data:
        """Put the features side by side, with categories one-hot.

        The caller's own array comes back where nothing is to be done.
        """
        if self.is_shared:
            shared = self.values[0] if self.block is None else self.block
            if shared.flags.c_contiguous:
                return shared
            matrix = context.empty(shared.shape, shared.dtype)
            matrix[:] = shared
            return matrix
        places = spans(self.features)
        n, width = self.table.n_rows, places[-1][1].stop
        matrix, step = context.empty((n, width)), max(_BLOCK_CELLS // width, _LEAST_BLOCK_ROWS)
        locations = locations_of(self.features)

        def fill(start: int, stop: int) -> None:
            for first in range(start, stop, step):
                rows = slice(first, min(first + step, stop))
                for (feature, columns), values in zip(places, self.values, strict=True):
                    if feature.kind == "category":
                        matrix[rows, columns] = values[rows, None] == np.arange(feature.width)
                    else:
                        matrix[rows, columns] = values[rows]
                for place in locations:
                    north, east = self.values[place.latitude], self.values[place.longitude]
                    place.place(north[rows, 0], east[rows, 0], matrix[rows])

        context.over_rows(fill, n, width / 2)
        return matrix

    @property
    def is_shared(self) -> bool:
        """Whether the matrix may be the table's own array, which must not be changed."""
        if self.block is not None:
            return True
        return len(self.features) == 1 and self.features[0].kind != "category"

    def place(self, row: int, column: int) -> str:
        """Name the cell behind a prepared column."""
        for (feature, columns), position in zip(spans(self.features), self.positions, strict=True):
            if column < columns.stop:
                return self.table.place(row, column if feature.kind == "grid" else position)
        raise IndexError(column)

    def columns_with(self, has_gaps: Mask) -> tuple[tuple[int, str], ...]:
        """List the position and name of each column behind these prepared ones."""
        if self.features[0].kind == "grid":
            return tuple((at, self.table.names[at]) for at in np.flatnonzero(has_gaps).tolist())
        pairs = zip(spans(self.features), self.positions, strict=True)
        return tuple((at, f.name) for (f, span), at in pairs if has_gaps[span].any())


def _may_hold_codes(block: Data, columns: Sequence[Cells]) -> bool:
    notations = [cells.notation for cells in columns]
    if any(notation.missing_values or notation.gap_codes.found for notation in notations):
        return True
    floors = [notation.gap_codes.floor for notation in notations]
    if (
        floors.count(None) == len(floors)
        or not np.fmin.reduce(block, None) <= HIGHEST_NEGATIVE_CODE
    ):
        return False
    return bool((np.fmin.reduce(block) < np.array(floors, np.float64)).any())


def _unseen(
    features: tuple[Feature, ...], columns: Sequence[Cells], values: list[Data | Labels]
) -> ByColumn:
    """Count by column the rows with a level that the features lack, and give examples."""
    found = {}
    for feature, cells, encoded in zip(features, columns, values, strict=True):
        if feature.keys and not set(feature.keys).issuperset(cells.levels.keys):
            codes = encoded if feature.kind == "category" else _steps(feature, cells)
            if not len(rows := np.flatnonzero(codes == UNSEEN)):
                continue
            examples = cells.table.as_typed(cells.position).gather(rows[:_EXAMPLE_ROWS])
            found[feature.name] = len(rows), examples.unique(maintain_order=True).to_list()
    return found


def codes_among(keys: Sequence[str], levels: Levels) -> Labels:
    """Give each cell its place among `keys`, or else `UNSEEN` or `MISSING`."""
    places = {key: place for place, key in enumerate(keys)}
    lookup = [places.get(key, UNSEEN) for key in levels.keys]
    return np.array([*lookup, places.get("", MISSING)], np.int32)[levels.codes]


def _steps(feature: Feature, cells: Cells) -> Labels:
    """Give each cell its place in a rating, where "Don't know" and its like are gaps."""
    codes = codes_among([*feature.keys, *(NON_ANSWERS - set(feature.keys))], cells.levels)
    codes[codes >= len(feature.keys)] = MISSING
    return codes


def _degrees(feature: Feature, cells: Cells) -> Data:
    least, most = DEGREES[feature.kind]
    if cells.ends[0] < least or cells.ends[1] > most:
        row = int(((cells.numbers < least) | (cells.numbers > most)).argmax())
        place = cells.table.place(row, cells.position)
        raise Unusable("out_of_range", f"{cells.numbers[row]} in {place} is no {feature.kind}.")
    return cells.numbers[:, None]


def _values(feature: Feature, cells: Cells) -> Data | Labels:
    if feature.kind == "category":
        return codes_among(feature.keys, cells.levels)
    if feature.kind == "ordinal":
        codes = _steps(feature, cells)
        return np.where(codes < 0, np.nan, codes + 1.0)[:, None]
    if feature.kind in DEGREES:
        return _degrees(feature, cells)
    if feature.kind != "vector":
        return (cells.days if feature.kind == "date" else cells.numbers)[:, None]
    if cells.vectors.shape[1] != feature.width:
        raise _wrong_width(cells.vectors.shape[1], feature.width)
    return cells.vectors


def encode_for(plan: Plan, table: Table) -> Encoded:
    """Encode a new table's columns, matched to the plan's by name, or lacking names by position."""
    features = plan.features
    if len(features) == 1 and features[0].kind in ("grid", "vector"):
        return _encode_block(plan, table)
    if table.named and plan.named:
        positions = [_find(table, feature.name) for feature in features]
    elif len(own := _own_positions(table)) == plan.input_width:
        positions = [feature.position for feature in features]
    elif len(own) == plan.input_width - 1 and plan.target_position is not None:
        target = plan.target_position  # It is left out, so the columns after it move up.
        positions = [f.position - 1 if f.position > target else f.position for f in features]
    elif len(own) == len(features):
        positions = own
    else:
        raise _wrong_width(len(own), len(features), f" ({listed(f.name for f in features)})")
    return encode_features(table, features, positions, plan.notations)


def encode_features(
    table: Table,
    features: tuple[Feature, ...],
    positions: list[int],
    notations: Sequence[Notation],
) -> Encoded:
    return Encoded.of(
        table, features, list(map(partial(Cells, table), positions, notations, strict=True))
    )


def _encode_block(plan: Plan, table: Table) -> Encoded:
    """Encode bare rows or a column of vectors for a matrix model, whichever it was fitted on."""
    feature = plan.features[0]
    if table.grid is not None and table.width == feature.width:
        return Encoded(table, (Feature("", 0, "grid", feature.width),), [0], [table.grid])
    notation = Notation(plan.missing_values)
    columns = [Cells(table, position, notation) for position in _own_positions(table)]
    if vectors := [cells for cells in columns if cells.kind == "vector"]:
        chosen = min(vectors, key=lambda cells: cells.name != feature.name)
        return Encoded.of(table, (Feature(chosen.name, 0, "vector", feature.width),), [chosen])
    if len(columns) != feature.width:
        raise _wrong_width(len(columns), feature.width)
    return Encoded.of(table, tuple(Feature(c.name, c.position, "number") for c in columns), columns)


def _own_positions(table: Table) -> list[int]:
    return [p for p, name in enumerate(table.names) if not name.startswith(RESULT_PREFIX)]


def _find(table: Table, name: str) -> int:
    position = table.find(name)
    if position is None:
        hint = did_you_mean(name, table.names) or f" It has {listed(table.names)}."
        raise Unusable(
            "missing_column", f"The model needs column {quoted(name)}, which the data lacks.{hint}"
        )
    return position


def _wrong_width(given: int, needed: int, names: str = "") -> Unusable:
    return Unusable(
        "wrong_width",
        f"Rows have {given} values, but the model needs {needed}{names}. "
        "A single row is written [[1, 2]]; a flat list is one column.",
    )
