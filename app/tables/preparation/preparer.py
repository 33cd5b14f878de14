"""Fitting a preparation to a table."""

import numpy as np

from app.engine.arrays import Data, Indices, Mask, Vector
from app.engine.context import Context
from app.errors import Unusable, WarningNote, listed, quoted
from app.tables.columns.role import Role
from app.tables.columns.roles import Choices, assign_roles
from app.tables.preparation.apply import Prepared, complete_rows, finish
from app.tables.preparation.encode import Encoded
from app.tables.preparation.features import factors_of, feature_of
from app.tables.preparation.logs import Logs
from app.tables.preparation.plan import ColumnRole, Feature, Plan, Steps, locations_of, spans
from app.tables.preparation.recipe import Recipe
from app.tables.preparation.scaling import BLOCK_CELL_BYTES, BLOCK_CELLS, learn, units_of
from app.tables.table import RESULT_PREFIX, Table

_VARIANCE_ROWS = 256  # Advice needs only rough figures, which evenly spaced rows give.
_LEAST_VARIANCE_ROWS = 20  # Among fewer rows, a column may dominate by chance.
_DOMINANT_SHARE = 0.95  # With this much of the variance, one column all but decides the distances.
_UNSEEN_UNIT = 1e100  # Dividing by it makes a one-hot column vanish.
_REASONS_SHOWN = 6  # This keeps the message short for a wide table.
_NO_CHOICES = Choices()


class Preparer:
    """Reads a table's columns once, and can then learn a plan from any of its rows."""

    def __init__(self, table: Table, recipe: Recipe, context: Context) -> None:
        self._table, self._recipe, self._context = table, recipe, context
        self._roles: list[Role] = []
        self.tabular = False
        if not _is_plain_matrix(table, recipe):
            self._roles, self.tabular = assign_roles(
                table, recipe.choices, on_globe=recipe.metric != "cosine"
            )
        self.missing, self.scale = recipe.missing, recipe.scale
        if self.missing == "auto":
            self.missing = "fill" if self.tabular else "error"
        self.encoded = self._encode()
        features = self.encoded.features
        if self.scale == "auto":
            is_one_place = len(features) == 2 and features[0].partner is not None
            has_units = self.tabular and recipe.metric != "cosine" and not is_one_place
            self.scale = recipe.table_scale if has_units else "none"
        self._logs = Logs(self.encoded, recipe, self.tabular)
        self.factors = factors_of(features, table, recipe)

    def _encode(self) -> Encoded:
        table, used = self._table, [role for role in self._roles if role.used]
        if not self._roles and table.grid is not None:
            return Encoded(table, (Feature("", 0, "grid", table.width),), [0], [table.grid])
        if not used:
            shown = self._roles[:_REASONS_SHOWN]
            reasons = "; ".join(
                f"{quoted(role.cells.name)}: {role.reason.replace('`', '')}" for role in shown
            )
            raise Unusable(
                "no_features",
                f"No column is left to work with ({reasons}). Name some in `features`.",
            )
        features = tuple(feature_of(role, self.missing == "fill") for role in used)
        return Encoded.of(table, features, [role.cells for role in used])

    @property
    def is_constant(self) -> Mask:
        """By prepared column: whether it is used although it is constant, if only up to rounding."""
        constant = {role.cells.position for role in self._roles if role.is_constant}
        features = self.encoded.features
        return np.repeat([f.position in constant for f in features], [f.width for f in features])

    @property
    def learns(self) -> bool:
        """Whether the plan depends on which rows it is learnt from."""
        return (
            self.tabular
            or self.scale != "none"
            or self.missing == "fill"
            or self._logs.follow_the_rows
        )

    def prepare(self, rows: Indices | None = None, weights: Vector | None = None) -> Prepared:
        """Prepare all rows under a plan learnt from `rows`. `weights` are by table row."""
        context, metric = self._context, self._recipe.metric
        matrix, kept, issues = complete_rows(self.encoded, self.missing, metric, context)
        if rows is None:
            rows = kept
        elif kept is not None:
            rows = rows[np.isin(rows, kept)]
        if rows is not None and not len(rows):
            if not issues.dropped:
                raise Unusable("zero_row", "Every row to learn from is all zero.")
            columns = listed(name for _, name in issues.gap_columns)
            raise Unusable(
                "missing_value",
                f"Every row to learn from has a gap, in {columns}. Set `missing=fill`.",
            )
        if weights is not None and rows is not None:
            weights = weights[rows]
        if weights is not None and not weights.any():
            raise Unusable("invalid_weights", "No row with a `sample_weight` above 0 is left.")
        if weights is not None and not weights.all():
            rows = np.flatnonzero(weights) if rows is None else rows[weights > 0]
            weights = weights[weights > 0]
        logged, warnings = self._logs.choose(matrix, rows, weights, context)
        plan = self._plan(self._learn(matrix, rows, logged, weights))
        prepared = finish(plan, self.encoded, matrix, kept, issues, context)
        prepared.advice = warnings + _dominance_warnings(prepared)
        return prepared

    def _learn(
        self, matrix: Data, rows: Indices | None, logged: Vector, weights: Vector | None
    ) -> Steps:
        width, features = matrix.shape[1], self.encoded.features
        fill, offset, spreads = np.zeros(width), np.zeros(width), np.ones(width)
        if self.scale == "none" and self.missing != "fill" and not self.tabular:
            return Steps(fill, logged, offset, spreads / self.factors)
        is_category = np.repeat(
            [f.kind == "category" for f in features], [f.width for f in features]
        )
        numeric, size = np.flatnonzero(~is_category), max(BLOCK_CELLS // len(matrix), 1)

        def learn_some(first: int) -> None:
            some = numeric[first : first + size]
            self._context.reserve(BLOCK_CELL_BYTES * len(matrix) * len(some))
            block = matrix[:, some] if rows is None else matrix[np.ix_(rows, some)]
            columns = block.T.astype(np.float64, order="C", copy=False)
            fill[some], offset[some], spreads[some] = learn(
                columns, logged[some], self.scale, weights
            )

        self._context.map(learn_some, range(0, len(numeric), size), matrix.size * 5)
        if self.scale == "none":
            for place in locations_of(features):  # Low precision then still tells streets apart.
                offset[place.axes] = fill[place.axes]
        unit = (spreads if self.scale == "none" else units_of(features, spreads)) / self.factors
        if rows is not None and is_category.any():  # one that those rows lack is as good as unseen
            is_used = np.zeros((len(matrix), 1), np.bool_)
            is_used[rows] = True
            unit[is_category & ~np.logical_or.reduce(matrix, 0, where=is_used)] = _UNSEEN_UNIT
        return Steps(fill, logged, offset, unit)

    def _plan(self, steps: Steps) -> Plan:
        table, features = self._table, self.encoded.features
        logged: set[int] = set()
        if steps.logged.any():
            logged = {f.position for f, span in spans(features) if steps.logged[span].any()}
        columns = tuple(
            ColumnRole(
                name=role.cells.name,
                role=role.role,
                reason=role.reason + ("; log taken" if role.cells.position in logged else ""),
            )
            for role in self._roles
            if self.tabular or table.named or not role.used
        )
        input_width = sum(not name.startswith(RESULT_PREFIX) for name in table.names)
        missing_values = self._recipe.choices.missing_values
        is_whole = len(features) == input_width and features[0].kind == "number"
        if is_whole and not self.tabular and not missing_values:
            features = (Feature("", 0, "grid", input_width),)
        id_column = next((role.cells.name for role in self._roles if role.role == "id"), None)
        target = next((role.cells.position for role in self._roles if role.role == "target"), None)
        return Plan(
            features=features,
            steps=steps,
            input_width=input_width,
            target_position=target,
            named=table.named,
            tabular=self.tabular,
            id_column=id_column,
            scale=self.scale,
            missing=self.missing,
            metric=self._recipe.metric,
            columns=columns,
            missing_values=missing_values,
            marks=table.style.delimiter + table.style.decimal if table.style.decimal else "",
        )


def _is_plain_matrix(table: Table, recipe: Recipe) -> bool:
    """Tell whether this is an array of numbers in which no option singles out a column."""
    if table.grid is None or table.named or table.names[-1] != str(table.width - 1):
        return False
    names_logs = recipe.logged_before or list(recipe.log) not in ([], ["auto"], ["none"])
    return recipe.choices == _NO_CHOICES and not names_logs and not recipe.column_weights


def _dominance_warnings(prepared: Prepared) -> list[WarningNote]:
    plan, matrix = prepared.plan, prepared.matrix
    if plan.scale != "none" or plan.metric == "cosine" or plan.width < 2 or plan.locations:
        return []
    if len(matrix) < _LEAST_VARIANCE_ROWS:
        return []
    variances = matrix[:: len(matrix) // _VARIANCE_ROWS + 1].var(axis=0, dtype=np.float64)
    if not variances.max() > _DOMINANT_SHARE * variances.sum():
        return []
    message = (
        f"Column {quoted(plan.column_names[variances.argmax()])} alone makes up "
        f"{variances.max() / variances.sum():.0%} of the variance. If the columns have "
        "different units, set `scale=standard`."
    )
    return [WarningNote(code="dominant_column", message=message)]
