"""What a column is to the work, and why."""

from dataclasses import dataclass
from typing import Any, Literal

from app.tables.columns.cells import Cells

RoleName = Literal["numeric", "categorical", "ordinal", "location", "id", "target", "ignored"]

# Each level becomes a column of the matrix, so their number is bounded.
FEW_LEVELS = 64  # for a column that is found to be categorical
MOST_LEVELS = 2_000  # for a column that the caller calls categorical
FEW_SPELLINGS = 4 * FEW_LEVELS  # More are not expected to merge into few levels.


@dataclass(frozen=True)
class Role:
    cells: Cells
    role: RoleName
    reason: str
    chosen: bool = False  # by the caller
    order: tuple[Any, ...] = ()  # an ordinal column's values, from low to high
    partner: str | None = None  # the other column of a location
    as_number: bool = False  # the caller wants nothing but plain numbers made of it
    is_constant: bool = False  # if only up to rounding

    @property
    def used(self) -> bool:
        return self.role in ("numeric", "categorical", "ordinal", "location")
