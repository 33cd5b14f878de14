"""The rows nearest to each cluster's centre."""

from dataclasses import dataclass
from operator import add, itemgetter
from typing import NamedTuple, Self

from app.engine.arrays import Labels, Vector
from app.engine.kernels.moments import nearest_members
from app.results import Cell, RowIds
from app.schemas.cluster_response import TypicalRow
from app.tables.preparation.apply import PreparedTable
from app.tables.preparation.encode import Encoded

_COUNT = 3
_MOST_SHOWN = 100  # columns of a row


class _Near(NamedTuple):
    squared: float
    row: TypicalRow


@dataclass(frozen=True)
class TypicalRows:
    """By cluster, the nearest first. Those of several parts add up."""

    nearest: list[list[_Near]]

    @classmethod
    def of(
        cls,
        prepared: PreparedTable,
        labels: Labels,
        squared: Vector,
        k: int,
        ids: RowIds | None,
        shown: Encoded | None,
        first_row: int = 0,
    ) -> Self:
        """`labels` and `squared` are by kept row, and `shown` has the values to give."""

        def near(place: int) -> _Near:
            row = int(prepared.rows(place))
            values = {} if shown is None else _values(shown, row)
            if ids is None:
                return _Near(squared.item(place), {"row": first_row + row, "values": values})
            return _Near(
                squared.item(place), {"row": first_row + row, "id": ids[row], "values": values}
            )

        places = nearest_members(labels, squared, k, _COUNT).tolist()
        return cls([[near(place) for place in some if place >= 0] for some in places])

    def __add__(self, later: TypicalRows) -> TypicalRows:
        pooled = map(add, self.nearest, later.nearest, strict=True)
        return TypicalRows([sorted(rows, key=itemgetter(0))[:_COUNT] for rows in pooled])

    def __getitem__(self, cluster: int) -> list[TypicalRow]:
        return [near.row for near in self.nearest[cluster]]


def _values(encoded: Encoded, row: int) -> dict[str, Cell]:
    return {
        feature.name: feature.cell(column.item(row))
        for feature, column in zip(encoded.features[:_MOST_SHOWN], encoded.values, strict=False)
        if feature.kind == "category" or column.shape[1] == 1
    }
