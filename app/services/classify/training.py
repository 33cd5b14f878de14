"""From a table and its target to a KNN model."""

from dataclasses import dataclass, replace

import numpy as np

from app.engine.arrays import Indices
from app.engine.context import Context, current_context
from app.engine.learned.choice import Examples, Predictor, is_worth_learning
from app.engine.learned.fit import LEAST_ROWS
from app.engine.learned.reduction import reduce_attributes
from app.engine.neighbors.voter import Method
from app.engine.points import taken_rows
from app.errors import Unusable, WarningNote
from app.models.knn import KnnModel
from app.models.learned_rule import columns_of
from app.results import RowIds
from app.schemas.classify import TargetOptions
from app.services.fitting import missing_values_of
from app.tables.preparation.apply import Prepared
from app.tables.preparation.preparer import Preparer
from app.tables.preparation.recipe import Recipe
from app.tables.table import Table
from app.tables.target import Target, read_target


def target_of(table: Table, options: TargetOptions) -> Target:
    balanced = options.class_weight is not None
    return read_target(table, options.target, options.task, balanced, missing_values_of(options))


def methods_of(options: TargetOptions, n_rows: int, n_classes: int) -> list[Method]:
    """List the methods to try on so many training rows. The last is the judge of `reduce`."""
    if options.method == "learned" and n_rows < LEAST_ROWS:
        raise Unusable(
            "too_few_rows",
            f"`method=learned` needs {LEAST_ROWS} rows to train on, and has {n_rows}. Use `plain`.",
        )
    if options.method == "learned":
        return ["learned"]
    if (
        options.method == "plain"
        or options.plain_options
        or not is_worth_learning(n_rows, n_classes)
    ):
        return ["plain"]
    return ["plain", "learned"]


@dataclass(frozen=True)
class TrainingSet:
    """All rows of a table, prepared as some of them teach."""

    prepared: Prepared
    places: Indices  # of the training rows in the matrix
    target: Target
    dropped: list[str] | None = None  # the columns that `reduce` took out

    @classmethod
    def of(cls, preparer: Preparer, target: Target) -> TrainingSet:
        """Train on every row that has a target."""
        labelled = ~np.isnan(target.values)
        prepared = preparer.prepare(None if labelled.all() else np.flatnonzero(labelled))
        return cls(prepared, np.flatnonzero(prepared.select(labelled)), target)

    def warnings(self, method: Method) -> list[WarningNote]:
        """Advice on scales and logs is for the plain vote, since learning finds its own."""
        prepared = self.prepared if method == "plain" else replace(self.prepared, advice=[])
        return [*prepared.warnings, *self.target.warnings]

    def examples(self, context: Context) -> Examples:
        matrix, plan = self.prepared.matrix, self.prepared.plan
        if len(self.places) < len(matrix):
            matrix = taken_rows(matrix, self.places, context)
        targets = self.target.of(self.prepared.rows(self.places))
        return Examples(matrix, targets, plan.metric, columns_of(plan))

    def model(self, examples: Examples, predictor: Predictor, ids: RowIds | None) -> KnnModel:
        rows = self.prepared.rows(self.places)
        model = KnnModel.of(self.prepared.plan, examples, predictor, self.target, rows, ids)
        return model.remembering(examples.data, current_context())

    def useful_attributes(
        self, judge: Method, seed: int, context: Context
    ) -> dict[tuple[str, ...], Indices]:
        """Find the attributes that `reduce` keeps, with the prepared columns of each."""
        prepared = self.prepared
        if prepared.plan.metric == "cosine":
            raise Unusable(
                "invalid_option",
                "`reduce` does not work with `metric=cosine`, where every column shapes a row's direction.",
            )
        attributes = list(prepared.plan.attributes.items())
        kept = reduce_attributes(
            self.examples(context), [columns for _, columns in attributes], judge, seed, context
        )
        return dict(attributes[place] for place in kept)

    def reduced(self, recipe: Recipe, judge: Method, seed: int, context: Context) -> TrainingSet:
        """Prepare the table again, without the attributes that do not help."""
        useful, plan = self.useful_attributes(judge, seed, context), self.prepared.plan
        dropped = [name for names in plan.attributes if names not in useful for name in names]
        choices = replace(recipe.choices, dropped=tuple(dropped))
        narrower = replace(
            recipe,
            choices=choices,
            scale=plan.scale,
            missing=plan.missing,
            logged_before=plan.logged_columns,
        )
        preparer = Preparer(self.prepared.table, narrower, context)
        return replace(TrainingSet.of(preparer, self.target), dropped=dropped)
