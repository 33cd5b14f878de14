"""The neighbours model: rows to search among, which updates add, replace and remove by id."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Annotated, Any, Self, TypedDict

import numpy as np
import polars as pl
from pydantic import Field

from app.engine.arrays import Data, Indices
from app.engine.context import Context, current_context
from app.engine.points import taken_rows
from app.errors import Unusable, WarningNote, listed, quoted
from app.limits import MAX_NEIGHBORS, check_result
from app.models.base import Model, NewRows, OutputColumn, Search
from app.models.neighbor_lists import NeighborLists, as_lists
from app.models.parts import COORDINATE, NO_OTHER_FIELDS, Facts, PartReader, Parts, require
from app.models.training_rows import RowCount, TrainingRows, joined_ids, new_ids
from app.results import ByRow, Cell, RowIds
from app.tables.formats.rows import as_text
from app.tables.preparation.apply import Prepared
from app.tables.preparation.plan import Plan

_PAIR_BYTES = 48  # of a neighbour and its distance, with the copies that shorten their lists
_LOOKUP_BYTES = 48  # of an id as text in a table to look in, besides its letters


@NO_OTHER_FIELDS
class _Facts(Facts):
    max_distance: Annotated[float, Field(ge=0, le=1e300)] | None
    rows_seen: RowCount


@NO_OTHER_FIELDS
class _IncrementFacts(TypedDict):
    rows_seen: RowCount  # by the model, after it
    adds: bool
    removes: bool


@dataclass(frozen=True, kw_only=True, eq=False)
class NeighborsModel(Model):
    kind = "neighbors"
    update_options = ("id_column", "remove_ids")

    max_distance: float | None
    training: TrainingRows
    rows: Indices  # by training row, ascending: its number in the caller's data
    rows_seen: int  # with those that were dropped or removed, whose numbers are not used again
    ids: pl.Series | None

    @classmethod
    def of(cls, prepared: Prepared, training: TrainingRows, k: int, ids: RowIds | None) -> Self:
        rows = prepared.rows(np.arange(len(prepared.matrix)))
        return cls(
            plan=prepared.plan,
            n_rows=len(rows),
            k=k,
            max_distance=None,
            training=training,
            rows=rows,
            rows_seen=prepared.table.n_rows,
            ids=None if ids is None else pl.Series(ids, strict=False).gather(rows),
        )

    def parts(self) -> Parts:
        facts = _Facts(
            n_rows=self.n_rows, k=self.k, max_distance=self.max_distance, rows_seen=self.rows_seen
        )
        return Parts(facts, self.training.arrays() | {"rows": self.rows}, self.ids)

    @classmethod
    def from_parts(cls, plan: Plan, reader: PartReader) -> Self:
        facts, training = reader.facts(_Facts), TrainingRows.read(reader, plan.metric)
        rows = _read_numbers(reader, facts["rows_seen"])
        require(
            facts["k"] <= MAX_NEIGHBORS
            and facts["n_rows"] == len(rows)
            and (np.diff(rows) > 0).all()
        )
        return cls(plan=plan, training=training, rows=rows, ids=reader.ids, **facts)

    def searching(self, search: Search) -> Self:
        limit = self.max_distance if search.max_distance is None else search.max_distance
        return replace(self, k=search.k or self.k, max_distance=limit)

    def predict(
        self, prepared: Prepared, include: Sequence[str], context: Context
    ) -> NeighborLists:
        return self.lists(prepared.matrix, None, context, prepared)

    def predict_own(self, ids: Sequence[Cell], context: Context) -> tuple[NeighborLists, RowIds]:
        matches = self._matches(_as_keys(ids))
        counts = np.bincount(matches["asked"].to_numpy(), minlength=len(ids))
        if len(wrong := np.flatnonzero(counts != 1)):
            bearers = f"{counts[wrong[0]]:,} rows have" if counts[wrong[0]] else "no row has"
            raise Unusable(
                "ambiguous_id" if counts[wrong[0]] else "unknown_id",
                f"`query_ids` names {quoted(as_text(ids[wrong[0]]))}, which {bearers} as {self._key_name}.",
            )
        places = matches.sort("asked")["place"].to_numpy().astype(np.int64)
        queries = taken_rows(
            self.training.locations, self.training.location_of[places].astype(np.int64), context
        )
        return self.lists(queries, places, context), self._keys.gather(places)

    def lists(
        self, queries: Data, own: Indices | None, context: Context, prepared: Prepared | None = None
    ) -> NeighborLists:
        """Search for the queries. `own` says which training rows they are, and `prepared` whose table's."""
        index, k = self.training.index(context), min(self.k, self.n_rows - (own is not None))
        context.expect(len(queries) * index.least_query_work)
        check_result(len(queries), k, "neighbors")
        context.reserve(_PAIR_BYTES * len(queries) * k)
        places, distances = index.nearest_rows(queries, k, context, own)
        is_near = None if self.max_distance is None else distances <= self.max_distance

        def shown(values: ByRow) -> ByRow:
            if not places.size:
                values = pl.Series([[]] * len(queries), dtype=pl.List(pl.Int64))
            elif is_near is not None:
                values = pl.select(
                    pl.lit(as_lists(values)).list.head(pl.lit(pl.Series(is_near.sum(axis=1))))
                ).to_series()
            return values if prepared is None else prepared.by_table_row(values)

        found = NeighborLists(neighbors=shown(self.rows[places]), distances=shown(distances), _k=k)
        if self.ids is not None:
            context.reserve(2 * self.ids.estimated_size() * places.size // self.n_rows)
            ids = self.ids.gather(places.ravel())
            found.neighbor_ids = shown(ids.reshape(places.shape) if places.size else ids)
        return found

    @property
    def _keys(self) -> pl.Series:
        """What the caller calls each row: its id, or else its number."""
        return pl.Series(self.rows) if self.ids is None else self.ids

    @property
    def _key_name(self) -> str:
        return "its position, and the rows have no ids" if self.ids is None else "its id"

    def _matches(self, asked: pl.Series) -> pl.DataFrame:
        """Pair the places among `asked` with those of the rows of that name. 7 and "7" are the same."""
        current_context().reserve(
            self._keys.estimated_size() + _LOOKUP_BYTES * (self.n_rows + len(asked))
        )
        own = pl.DataFrame({"key": self._keys.cast(pl.String)}).with_row_index("place")
        wanted = pl.DataFrame({"key": asked.cast(pl.String)}).with_row_index("asked")
        return own.join(wanted, "key", validate="m:m")

    def increment(self, rows: NewRows, context: Context) -> Parts:
        """A row takes the place, and the number, of those with its id. Of several such, the last stays."""
        prepared, removed = rows.prepared, self._removed(rows.remove_ids, rows.warnings)
        places = np.arange(len(prepared.matrix))
        ids = new_ids(self.ids, rows, self.plan)
        numbers = self.rows_seen + prepared.rows(places)
        if ids is not None:
            self._check_ids(ids, prepared)
            ids = ids.gather(prepared.rows(places))
            places = np.flatnonzero((ids.is_last_distinct() | ids.is_null()).to_numpy())
            ids, numbers = ids.gather(places), numbers[places]
            matches = self._matches(ids).sort("place", descending=True)
            replaced = self.rows[matches["place"].to_numpy()]
            numbers[matches["asked"].to_numpy()] = replaced
            removed = np.union1d(removed, replaced)
        arrays = {"matrix": taken_rows(prepared.matrix, places, context), "rows": numbers}
        return _increment(self.rows_seen + prepared.table.n_rows, removed, arrays, ids)

    def _check_ids(self, ids: pl.Series, prepared: Prepared) -> None:
        """Refuse an update that would leave a stale row in place unnoticed."""
        if ids.null_count() == len(ids):
            raise Unusable(
                "missing_column",
                "The model's rows have ids, and these have none. Send `id_column` or `index`.",
            )
        if prepared.kept is not None:
            dropped = np.setdiff1d(np.arange(len(ids)), prepared.kept)
            if len(stale := self._matches(ids.gather(dropped))):
                raise Unusable(
                    "missing_value",
                    f"The row {quoted(stale['key'][0])} has a gap, so it cannot replace the model's. "
                    "Fill it, or name it in `remove_ids` alone.",
                )

    def removal(self, ids: Sequence[Cell], warnings: list[WarningNote]) -> Parts:
        removed = self._removed(ids, warnings)
        if len(removed) == self.n_rows:
            raise Unusable("no_rows", "That would remove every row. Delete the model instead.")
        return _increment(self.rows_seen, removed, {}, None)

    def _removed(self, ids: Sequence[Cell], warnings: list[WarningNote]) -> Indices:
        """Find the numbers of these rows. An unknown id is no error, so that a removal can be repeated."""
        if not ids:
            return np.empty(0, np.int64)
        matches = self._matches(_as_keys(ids))
        if len(unknown := np.setdiff1d(np.arange(len(ids)), matches["asked"].to_numpy())):
            names = listed(as_text(ids[place]) for place in unknown)
            warnings.append(
                WarningNote(
                    code="unknown_ids",
                    message=f"Nothing was removed for {names}, which no row has.",
                )
            )
        return np.unique(self.rows[matches["place"].to_numpy()])

    def extended(self, increments: Sequence[PartReader]) -> Self:
        matrices, numbers, ids, seen = [], [self.rows], [self.ids], self.rows_seen
        removals = [(-1, np.empty(0, np.int64))]  # each with the count of the rows before it
        for reader in increments:
            facts = reader.facts(_IncrementFacts)
            seen = max(seen, facts["rows_seen"])
            if facts["removes"]:
                removals.append((sum(map(len, numbers)), reader.array("removed", "r", np.int64)))
            if facts["adds"]:
                matrices.append(
                    reader.array("matrix", "nd", np.float64, np.float32, limit=COORDINATE)
                )
                numbers.append(_read_numbers(reader, seen))
                ids.append(reader.ids)
                require((reader.ids is None) == (self.ids is None))
        rows = np.concatenate(numbers)
        counts = np.repeat([count for count, _ in removals], [len(gone) for _, gone in removals])
        gone = np.concatenate([gone for _, gone in removals])
        last_removal = pl.Series(rows).replace_strict(
            dict(zip(gone.tolist(), counts.tolist(), strict=True)), default=0
        )
        kept = np.flatnonzero(np.arange(len(rows)) >= last_removal.to_numpy())
        kept = kept[np.argsort(rows[kept], kind="stable")]
        require(len(kept) and (np.diff(rows[kept]) > 0).all())
        all_ids = joined_ids(ids)
        return replace(
            self,
            n_rows=len(kept),
            training=self.training.extended(matrices).only(kept),
            rows=rows[kept],
            rows_seen=seen,
            ids=None if all_ids is None else all_ids.gather(kept),
        )

    def warm_up(self, context: Context) -> None:
        self.training.index(context)

    def output_columns(self, include: Sequence[str]) -> list[OutputColumn]:
        columns = [
            OutputColumn("neighbors", pl.List(pl.Int64)),
            OutputColumn("distances", pl.List(pl.Float64)),
        ]
        if self.ids is not None:
            columns.append(OutputColumn("neighbor_ids", pl.List(self.ids.dtype)))
        return [replace(column, width=self.k) for column in columns]

    @property
    def row_work(self) -> float:
        return self.training.query_work + 1000 * self.k

    @property
    def nbytes(self) -> int:
        return super().nbytes + self.training.index_bytes


def _as_keys(ids: Sequence[Cell]) -> pl.Series:
    return pl.Series([as_text(each).strip() for each in ids], dtype=pl.String)


def _increment(
    rows_seen: int, removed: Indices, arrays: dict[str, Any], ids: pl.Series | None
) -> Parts:
    facts = _IncrementFacts(rows_seen=rows_seen, adds=bool(arrays), removes=bool(len(removed)))
    return Parts(facts, arrays | ({"removed": removed} if len(removed) else {}), ids)


def _read_numbers(reader: PartReader, rows_seen: int) -> Indices:
    rows = reader.array("rows", "n", np.int64)
    require(
        0 <= rows.min() <= rows.max() < rows_seen
        and (reader.ids is None or len(reader.ids) == len(rows))
    )
    return rows
