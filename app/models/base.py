"""What every kind of model can do."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, ClassVar, Literal, Self

from app import __version__
from app.engine.arrays import Data
from app.engine.context import Context
from app.engine.drift import Usual
from app.errors import Unusable, WarningNote, listed, quoted
from app.models.container import damaged
from app.models.parts import PartReader, Parts
from app.results import ByRow, Cell, Result, RowIds
from app.tables.preparation.apply import Prepared
from app.tables.preparation.plan import Plan

# Rough sizes of the Python objects around the arrays.
_MODEL_BYTES, _COLUMN_BYTES, _PREPARED_COLUMN_BYTES = 6000, 400, 460


@dataclass(kw_only=True)
class Prediction(Result, ABC):
    """What a model says of some rows. Its fields are those of the response."""

    @abstractmethod
    def output_values(self) -> Mapping[str, ByRow | None]:
        """Give the values of each of the model's `output_columns`, by name."""

    @abstractmethod
    def flat_columns(self) -> dict[str, ByRow]:
        """Give the results as columns of single values, for CSV, Parquet and Arrow."""

    @abstractmethod
    def main_result(self) -> ByRow:
        """Give the one result that stands for all, for npy."""

    def name_rows(self, ids: RowIds) -> None:
        """Add ids to whatever it says of single rows."""


@dataclass(kw_only=True)
class Legend(Result):
    """What a caller needs to read a model's results by row, wherever those go."""


@dataclass(frozen=True)
class OutputColumn:
    """A column of `output`. Every file has this type, whatever its own rows would suggest."""

    name: str
    dtype: Any
    summary: Literal["counts", "mean"] | None = None  # its part in the response
    width: int = 0  # of a list, at most


@dataclass(frozen=True)
class NewRows:
    """The rows of an update, with the options that say more about them."""

    prepared: Prepared
    sample_weight: str | list[Any] | None
    target: str | list[Any] | None
    id_column: str | None
    remove_ids: Sequence[Cell]
    warnings: list[WarningNote]  # to which the model adds its own


@dataclass(frozen=True)
class Search:
    """How many neighbours a prediction asks for, and how near. None leaves it as it was fitted."""

    k: int | None
    max_distance: float | None


@dataclass(frozen=True, kw_only=True, eq=False)
class Model(ABC):
    """It never changes once it is registered."""

    kind: ClassVar[str]
    extras: ClassVar[tuple[str, ...]] = ()  # what a prediction may `include`
    extras_without_column: ClassVar[tuple[str, ...]] = ()  # those that `output` has no place for
    update_options: ClassVar[tuple[str, ...] | None] = None  # None where it takes no updates

    plan: Plan
    n_rows: int
    k: int
    usual: Usual | None = None  # what the rows of its fit looked like
    release: str = __version__  # of Kindred, that fitted it

    def remembering(self, rows: Data, context: Context) -> Self:
        return replace(self, usual=Usual.of(rows, context))

    @abstractmethod
    def parts(self) -> Parts:
        """Give what the model's file holds besides the plan."""

    @classmethod
    @abstractmethod
    def from_parts(cls, plan: Plan, reader: PartReader) -> Self:
        """Rebuild a model, and check all of it, because the kernels check nothing."""

    @abstractmethod
    def predict(self, prepared: Prepared, include: Sequence[str], context: Context) -> Prediction:
        """Apply the model to rows that were prepared under its plan."""

    @abstractmethod
    def output_columns(self, include: Sequence[str]) -> list[OutputColumn]:
        """List the columns that a prediction on a source writes."""

    @property
    @abstractmethod
    def row_work(self) -> float:
        """The most that predicting one row can cost, in rough nanoseconds."""

    def legend(self) -> Legend | None:
        return None

    def details(self) -> Mapping[str, Any]:
        """Describe what was fitted, for GET /models/{id}."""
        return self.parts().facts

    def as_sql(self, table: str, columns: Sequence[str] | None) -> str:
        """Write one SELECT that adds this model's result to every row of a table."""
        raise Unusable(
            "invalid_option",
            f"Only a k-means model can be written as SQL, and this one's kind is {quoted(self.kind)}. "
            "Fit with `algorithm=kmeans`, or predict with `format=parquet` and load that.",
        )

    def searching(self, search: Search) -> Self:
        """Give the model as it answers under these options, which only a kind that searches takes."""
        raise Unusable(
            "invalid_option",
            f"`k`, `max_distance` and `query_ids` are for models from /neighbors, and this one's kind is {quoted(self.kind)}.",
        )

    def predict_own(self, ids: Sequence[Cell], context: Context) -> tuple[Prediction, RowIds]:
        """Answer for the model's own rows of these ids. A kind that overrides `searching` does this too."""
        raise NotImplementedError

    def removal(self, ids: Sequence[Cell], warnings: list[WarningNote]) -> Parts:
        """Give the increment of an update that brings no rows, for a kind that takes `remove_ids`."""
        raise NotImplementedError

    def increment(self, rows: NewRows, context: Context) -> Parts:
        """Give what these rows add to the model. A kind with `update_options` overrides this."""
        raise NotImplementedError

    def extended(self, increments: Sequence[PartReader]) -> Self:
        """Make a model with these increments applied in turn, to the same bits however many."""
        raise damaged("its kind of model takes no updates")

    def warm_up(self, context: Context) -> None:  # noqa: B027
        """Derive now what the first prediction would otherwise have to."""

    def check_extras(self, include: Sequence[str]) -> None:
        if lacking := [extra for extra in include if extra not in self.extras]:
            raise Unusable(
                "invalid_option",
                f"A model of the kind {quoted(self.kind)} cannot `include` {listed(lacking)}.",
            )

    def check_update(self, given: Sequence[str]) -> None:
        """Refuse an update that this kind cannot take, or cannot take with these options."""
        if self.update_options is None:
            raise Unusable(
                "invalid_option",
                f"A model of the kind {quoted(self.kind)} cannot be updated; k-means, KNN and neighbours models can. Fit it again.",
            )
        if idle := [name for name in given if name not in self.update_options]:
            raise Unusable(
                "invalid_option", f"`{idle[0]}` has no effect on a {quoted(self.kind)} model."
            )

    @property
    def nbytes(self) -> int:
        """Its size in memory, with all that it has derived or will derive."""
        plan = self.plan
        return (
            _MODEL_BYTES
            + _COLUMN_BYTES * (len(plan.features) + len(plan.columns))
            + _PREPARED_COLUMN_BYTES * plan.width
            + self.parts().nbytes
        )
