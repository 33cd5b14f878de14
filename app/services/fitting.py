"""The steps that every fit shares."""

from app.engine.arrays import Vector
from app.engine.context import Context
from app.engine.points import Points
from app.errors import KindredError, WarningNote
from app.models.base import Model
from app.models.file import check_model
from app.schemas.choose_k import ChooseKOptions
from app.schemas.common import FitOptions, FitResponse, PreparationOptions, expiry
from app.schemas.compare_inits import CompareOptions
from app.services.call import Call
from app.tables.columns.roles import Choices
from app.tables.formats.rows import as_text
from app.tables.per_row import column_or_list, sample_weights
from app.tables.preparation.apply import Prepared
from app.tables.preparation.plan import Plan
from app.tables.preparation.preparer import Preparer
from app.tables.preparation.recipe import Recipe
from app.tables.table import Table


def missing_values_of(options: PreparationOptions) -> tuple[str, ...] | None:
    return None if options.missing_values is None else tuple(map(as_text, options.missing_values))


def recipe_of(
    options: PreparationOptions, table: Table, *claims: str, earlier: Plan | None = None
) -> Recipe:
    """Gather the options on preparation.

    `claims` may each name a column that is then no feature. `earlier` is a plan to stay close to.
    """
    given = {option: value for option in claims if (value := getattr(options, option)) is not None}
    claimed = {
        option: name
        for option, name in given.items()
        if isinstance(column_or_list(table, name), str)
    }
    choices = Choices(
        options.features,
        tuple(options.ignore),
        options.id_column,
        tuple(options.categorical),
        tuple(options.numeric),
        options.ordinal,
        missing_values_of(options),
        describe=tuple(getattr(options, "describe", ())),
        claimed=claimed,
        predicts="target" in given,
    )
    return Recipe(
        choices,
        options.categorical_weight,
        options.scale,
        options.log,
        options.missing,
        options.metric,
        options.column_weights,
        logged_before=earlier.logged_columns
        if earlier and earlier.metric == options.metric
        else None,
    )


def for_queries[Chosen: FitOptions](options: Chosen) -> Chosen:
    """Leave out the options that describe `data` alone."""
    return options.model_copy(update=dict.fromkeys(("columns", "index", "id_column")))


def prepare_points(call: Call, options: ChooseKOptions | CompareOptions) -> tuple[Prepared, Points]:
    table = call.table(options, options.dataset)
    weights = sample_weights(table, options.sample_weight)
    recipe = recipe_of(options, table, "sample_weight")
    prepared = Preparer(table, recipe, call.context).prepare(weights=weights)
    return prepared, points_of(prepared, weights, call.context)


def points_of(prepared: Prepared, weights: Vector | None, context: Context) -> Points:
    """Ready the matrix for k-means. A large file is not held as text, columns and points at once."""
    prepared.forget_columns()
    spherical = prepared.plan.metric == "cosine"
    return Points.of(prepared.matrix, context, prepared.select(weights), spherical)


def register(call: Call, options: FitOptions, model: Model, response: FitResponse) -> None:
    """Stage the model, and put its id in the response. Without a name, losing it is only a warning."""
    check_model(model)
    if not options.keep:
        return

    def do_without(failure: KindredError) -> None:
        message = f"The model was not kept. {failure.detail}"
        response.model_id = response.expires_at = None
        response.warnings = [*response.warnings, WarningNote(code=failure.code, message=message)]

    addition = call.registry.additions.model(model, call.name_move(options.name))
    entry = call.stage(addition, do_without if options.name is None else None)
    response.model_id, response.expires_at = entry.id, expiry(entry.expires_at)
