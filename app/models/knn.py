"""The KNN model: labelled training rows, of which the nearest vote."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Annotated, Any, NotRequired, Self, TypedDict

import numpy as np
import polars as pl
from pydantic import Field

from app.engine.arrays import Data, Indices, Vector
from app.engine.context import Context, current_context
from app.engine.learned.choice import Examples, Predictor
from app.engine.learned.predictor import LearnedPredictor, Rule, learned_candidate
from app.engine.neighbors.voter import Candidate, PlainPredictor, Voter, Weighting
from app.errors import Unusable, quoted
from app.lazy import Lazy
from app.limits import MAX_NEIGHBORS, check_result
from app.models.base import Model, NewRows, OutputColumn
from app.models.knn_prediction import KnnPrediction, Neighbor, TaskAndClasses
from app.models.knn_targets import joined_targets, read_targets
from app.models.learned_rule import RuleFacts, columns_of, importance_of, read_rule, rule_parts
from app.models.parts import COORDINATE, NO_OTHER_FIELDS, Facts, PartReader, Parts, require
from app.models.training_rows import RowCount, TrainingRows, joined_ids, new_ids, query_work
from app.results import ByRow, RowIds
from app.tables.columns.levels import GAP_KEYS, label_key
from app.tables.preparation.apply import Prepared
from app.tables.preparation.plan import Plan
from app.tables.target import Target, Task, read_target

_VALUES_PER_NEIGHBOR = 40  # a listed neighbour takes as much memory as this many numbers
_NEIGHBOR_BYTES = 400  # as Python objects
_OUTGROWN = 1.25  # times the rows that a rule was learned from, at which an update learns it again

_Classes = Annotated[list[bool | int | float | str], Field(min_length=1)] | None


@NO_OTHER_FIELDS
class _IncrementFacts(TypedDict):
    classes: _Classes
    rows_seen: RowCount
    learned: NotRequired[RuleFacts]  # which replaces the rule


@NO_OTHER_FIELDS
class _KnnFacts(Facts):
    weights: Weighting
    task: Task
    target: str | None
    classes: _Classes
    balanced: bool
    rows_seen: NotRequired[RowCount]  # These two are not in version 1.
    learned: NotRequired[RuleFacts]


@dataclass(frozen=True, kw_only=True, eq=False)
class KnnModel(Model):
    kind = "knn"
    extras, extras_without_column = ("neighbors", "probabilities"), ("neighbors",)
    update_options = ("target", "id_column")

    weights: Weighting
    training: TrainingRows
    target: Target  # by training row
    rows: Indices  # by training row: its number in the caller's data
    rows_seen: int  # with those that were not trained on, which have numbers too
    ids: pl.Series | None
    rule: Rule | None  # None for the plain vote
    _predictor: Lazy[Predictor] = field(default_factory=Lazy)

    @classmethod
    def of(
        cls,
        plan: Plan,
        examples: Examples,
        predictor: Predictor,
        target: Target,
        rows: Indices,
        ids: RowIds | None,
    ) -> Self:
        """Keep a predictor of these rows of the table that `target` and `ids` cover."""
        chosen, rule = predictor.candidate, None
        if chosen.k > len(rows):
            raise Unusable(
                "too_few_rows",
                f"{chosen.k} neighbours are wanted, but only {len(rows)} rows have a target. "
                f"Use `k` of at most {len(rows)}.",
            )
        if isinstance(predictor, LearnedPredictor):
            training, rule = TrainingRows.unindexed(examples.data, plan.metric), predictor.rule
        else:
            training = TrainingRows.of(predictor.index, plan.metric)
        return cls(
            plan=plan,
            n_rows=len(rows),
            k=chosen.k,
            weights=chosen.weights,
            training=training,
            target=replace(target, values=examples.targets.values),
            rows=rows,
            rows_seen=len(target.values),
            ids=None if ids is None else pl.Series(ids, strict=False).gather(rows),
            rule=rule,
            _predictor=Lazy(predictor),
        )

    @staticmethod
    def for_classifying(model: Model) -> KnnModel:
        if not isinstance(model, KnnModel):
            raise Unusable(
                "invalid_option",
                f"`model_id` names a {quoted(model.kind)} model. Use /models/{{id}}/predict for it.",
            )
        return model

    def parts(self) -> Parts:
        facts = _KnnFacts(
            n_rows=self.n_rows,
            k=self.k,
            weights=self.weights,
            task=self.target.task,
            target=self.target.column,
            classes=self.target.classes,
            balanced=self.target.balanced,
            rows_seen=self.rows_seen,
        )
        arrays = self.training.arrays() | {"targets": self.target.values, "rows": self.rows}
        if self.rule is not None:
            facts["learned"], learned = rule_parts(self.rule)
            arrays |= learned
        return Parts(facts, arrays, self.ids)

    def details(self) -> Mapping[str, Any]:
        facts = {name: fact for name, fact in self.parts().facts.items() if name != "learned"}
        return facts | {"method": self.candidate.method, "importance": self.importance}

    @property
    def importance(self) -> Mapping[str, float] | None:
        return None if self.rule is None else importance_of(self.rule, self.plan)

    @classmethod
    def from_parts(cls, plan: Plan, reader: PartReader) -> Self:
        facts, training = reader.facts(_KnnFacts), TrainingRows.read(reader, plan.metric)
        target, rows = read_targets(
            reader, Target(np.empty(0), facts["classes"], facts["target"], facts["balanced"])
        )
        require(facts["task"] == target.task and facts["k"] <= min(len(rows), MAX_NEIGHBORS))
        rule = None
        if "learned" in facts:
            rule = read_rule(reader, facts["learned"], target.n_classes)
            require(facts["k"] == learned_candidate(len(rows)).k)
        return cls(
            plan=plan,
            n_rows=facts["n_rows"],
            k=facts["k"],
            weights=facts["weights"],
            training=training,
            target=target,
            rows=rows,
            rows_seen=facts.get("rows_seen", int(rows[-1]) + 1),
            ids=reader.ids,
            rule=rule,
        )

    @property
    def candidate(self) -> Candidate:
        return Candidate(self.k, self.weights, "plain" if self.rule is None else "learned")

    def examples(self) -> Examples:
        matrix, targets = self.training.matrix(), self.target.of(slice(None))
        return Examples(matrix, targets, self.plan.metric, columns_of(self.plan))

    def predictor(self, context: Context) -> Predictor:
        def build() -> Predictor:
            targets = self.target.of(slice(None))
            if self.rule is None:
                return PlainPredictor(Voter(self.training.index(context), targets), self.candidate)
            return LearnedPredictor(self.rule, self.training.matrix(), targets, context)

        return self._predictor.get(build)

    def predict(
        self, prepared: Prepared, include: Sequence[str], context: Context
    ) -> KnnPrediction:
        predictor, queries = self.predictor(context), prepared.matrix
        n_classes = self.target.n_classes
        context.expect(len(queries) * predictor.index.least_query_work)
        context.reserve(check_result(len(queries), n_classes, "probabilities"))
        shares = np.zeros((len(queries), n_classes)) if n_classes else None
        values, result = predictor.predict(queries, context, shares), self.predict_nothing(include)
        result.predictions = prepared.by_table_row(self._as_shown(values))
        if shares is not None:
            result.probabilities = prepared.by_table_row(shares)
            result._probability = prepared.by_table_row(
                shares[np.arange(len(values)), values.astype(np.int64)]
            )
        if "neighbors" in include:
            result.neighbors = prepared.by_table_row(self._neighbors(queries, context))
        return result

    def predict_nothing(self, include: Sequence[str]) -> KnnPrediction:
        return KnnPrediction(
            legend=self.legend(),
            method=self.candidate.method,
            k=self.k,
            weights=self.weights,
            predictions=[],
            probabilities=[] if self.target.classes else None,
            _probability=[] if self.target.classes else None,
            _lists_probabilities="probabilities" in include,
        )

    def _as_shown(self, values: Vector) -> ByRow:
        if self.target.classes is None:
            return values
        codes = values.astype(np.int64)
        # A long class is held once here, but is repeated in any column that is made of them.
        current_context().reserve(int(self._class_lengths[codes].sum()))
        return list(np.array(self.target.classes, object)[codes].tolist())

    @cached_property
    def _class_lengths(self) -> Indices:
        return np.array([len(str(shown)) for shown in self.target.classes or ()])

    def _neighbors(self, queries: Data, context: Context) -> list[list[Neighbor]]:
        check_result(len(queries), _VALUES_PER_NEIGHBOR * self.k, "neighbors")
        context.reserve(_NEIGHBOR_BYTES * len(queries) * self.k)
        nearest, apart, weights = self.predictor(context).neighbors(queries, context)
        places, distances = nearest.ravel(), apart.ravel()
        rows, targets = self.rows[places].tolist(), self._as_shown(self.target.values[places])
        found: list[Neighbor] = [
            {"row": row, "distance": distance, "target": target}
            for row, distance, target in zip(rows, distances.tolist(), targets, strict=True)
        ]
        if weights is not None:
            for neighbor, weight in zip(found, weights.ravel().tolist(), strict=True):
                neighbor["weight"] = weight
        if self.ids is not None:
            ids = self.ids.gather(places)
            context.reserve(ids.estimated_size())
            for neighbor, name in zip(found, ids.to_list(), strict=True):
                neighbor["id"] = name
        return [found[start : start + self.k] for start in range(0, len(found), self.k)]

    def increment(self, rows: NewRows, context: Context) -> Parts:
        """Take the rows that have a target. A rule is learned again once they take the model beyond it."""
        prepared, table, own = rows.prepared, rows.prepared.table, self.target
        ids = new_ids(self.ids, rows, self.plan)
        given = own.column if rows.target is None else rows.target
        keys = set(map(label_key, own.classes or ()))
        target = read_target(
            table, given, own.task, own.balanced, self.plan.missing_values, keys & GAP_KEYS or None
        )
        rows.warnings.extend(target.warnings)
        places = np.flatnonzero(~np.isnan(prepared.select(target.values)))
        if not len(places):
            raise Unusable("no_rows", "No row without a gap has a target to learn from.")
        labelled = prepared.rows(places)
        arrays = {
            "matrix": prepared.matrix[places],
            "targets": target.values[labelled],
            "rows": labelled,
        }
        facts = _IncrementFacts(classes=target.classes, rows_seen=table.n_rows)
        parts = Parts(facts, arrays, None if ids is None else ids.gather(labelled))
        has_new_class = not set(map(label_key, target.classes or ())) <= keys
        if self.rule is not None and (
            has_new_class
            or not self.rule.covers(arrays["matrix"], arrays["targets"])
            or self.n_rows + len(places) >= _OUTGROWN * self.rule.n_rows
        ):
            context.reserve(self.parts().nbytes)
            grown = replace(self, rule=None).extended([PartReader(parts, self.plan.width)])
            facts["learned"], learned = rule_parts(
                grown.examples().learned_predictor(0, context).rule
            )
            arrays |= learned
        return parts

    def extended(self, increments: Sequence[PartReader]) -> Self:
        """Add their rows, under numbers that go on from all the rows that were sent before."""
        matrices, targets, numbers, seen = [], [self.target], [self.rows], self.rows_seen
        rule = self.rule
        for reader in increments:
            facts = reader.facts(_IncrementFacts)
            target, rows = read_targets(reader, replace(self.target, classes=facts["classes"]))
            require(target.task == self.target.task and (reader.ids is None) == (self.ids is None))
            matrices.append(reader.array("matrix", "nd", np.float64, np.float32, limit=COORDINATE))
            targets.append(target)
            numbers.append(seen + rows)
            seen += facts["rows_seen"]
            if "learned" in facts:
                rule = read_rule(reader, facts["learned"], joined_targets(targets).n_classes)
        training, target = self.training.extended(matrices), joined_targets(targets)
        require(rule is None or len(rule.mean) == max(target.n_classes, 1))
        return replace(
            self,
            n_rows=len(training.location_of),
            training=training,
            k=self.k if rule is None else learned_candidate(len(target.values)).k,
            target=target,
            rows=np.concatenate(numbers),
            rows_seen=seen,
            ids=joined_ids([self.ids, *(reader.ids for reader in increments)]),
            rule=rule,
            _predictor=Lazy(),
        )

    def warm_up(self, context: Context) -> None:
        self.predictor(context)

    def legend(self) -> TaskAndClasses:
        return TaskAndClasses(task=self.target.task, classes=self.target.classes)

    def output_columns(self, include: Sequence[str]) -> list[OutputColumn]:
        if (classes := self.target.classes) is None:
            return [OutputColumn("prediction", pl.Float64, "mean")]
        return [
            OutputColumn("prediction", pl.Series(classes, strict=False).dtype, "counts"),
            OutputColumn("probability", pl.Float64),
            OutputColumn("probabilities", pl.Array(pl.Float64, len(classes))),
        ]

    @property
    def row_work(self) -> float:
        return query_work(self._predictor.value)

    @property
    def nbytes(self) -> int:
        by_row = 0 if self.rule is None or self.rule.trend is None else 16 + 8 * len(self.rule.mean)
        return super().nbytes + self.training.index_bytes + by_row * self.n_rows
