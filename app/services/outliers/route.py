"""POST /outliers."""

from dataclasses import replace

import numpy as np

from app.engine.arrays import Labels, Vector
from app.engine.context import Context
from app.engine.neighbors.index import NeighborIndex
from app.engine.outliers.cut import cut_share, flagged
from app.engine.outliers.detectors import DETECTORS
from app.errors import Unusable
from app.limits import check_neighbors
from app.models.combined_outliers import COMBINED, CombinedOutlierModel
from app.models.neighbor_outliers import NeighborOutlierModel
from app.models.outliers import OutlierModel
from app.models.training_rows import TrainingRows
from app.schemas.outliers import OutliersOptions, OutliersResponse
from app.services.answer import Answer, ResultTable
from app.services.call import Call
from app.services.fitting import recipe_of, register
from app.services.projection import project
from app.tables.preparation.apply import Prepared
from app.tables.preparation.preparer import Preparer
from app.tables.row_ids import row_ids

_LEAST_ROWS = 3
_Scored = tuple[OutlierModel, Vector, Labels | None]


def outliers(call: Call, options: OutliersOptions) -> Answer[OutliersResponse]:
    table, context = call.table(options, options.dataset), call.context
    recipe, is_combined = recipe_of(options, table), options.detector == COMBINED
    if is_combined:  # A mean and a deviation would lose all other values beside one huge one.
        recipe = replace(
            recipe, choices=replace(recipe.choices, watches_constants=True), table_scale="robust"
        )
    preparer = Preparer(table, replace(recipe, seeks_outliers=True), context)
    prepared = preparer.prepare()
    ids = row_ids(table, prepared.plan, options.id_column)
    if is_combined:
        model, scores, culprits = _fit_combined(preparer, prepared, options.seed, context)
    else:
        model, scores, culprits = _fit_textbook(prepared, options, context)
    if options.threshold is not None:
        model = replace(model, threshold=options.threshold)
    elif options.contamination is not None:
        model = replace(model, threshold=cut_share(scores, options.contamination))
    response = OutliersResponse(
        method=model.method,
        k=model.k,
        ks=model.ks,
        by_row=model.describe_rows(prepared, scores, culprits, context),
        preparation=prepared.plan.describe(),
        n_rows=table.n_rows,
        ids=ids,
        warnings=replace(prepared, advice=[]).warnings if is_combined else prepared.warnings,
    )
    if ids is not None:
        response.by_row.name_rows(ids)
    if options.keep:
        model = model.remembering(prepared.matrix, context)
    register(call, options, model, response)
    if options.wants_report:
        return Answer(
            response, projection=project(prepared, always=flagged(scores, model.threshold))
        )
    return Answer(response, ResultTable.of(response.by_row, table, model.plan, options))


def _fit_combined(preparer: Preparer, prepared: Prepared, seed: int, context: Context) -> _Scored:
    if len(prepared.matrix) < _LEAST_ROWS:
        raise Unusable(
            "too_few_rows", f"At least {_LEAST_ROWS} rows are needed to tell which is strange."
        )
    model = CombinedOutlierModel.fit(prepared, preparer.is_constant, seed, context)
    with context.stage("scoring", 0.1, 0.9):
        return model, *model.score(prepared, context)


def _fit_textbook(prepared: Prepared, options: OutliersOptions, context: Context) -> _Scored:
    index, method = (
        NeighborIndex(prepared.matrix, options.metric, context),
        DETECTORS[options.detector],
    )
    ks = method.choose_ks(None if options.k == "auto" else options.k, len(index))
    check_neighbors(len(index), int(ks[-1]))
    context.expect(len(index) * index.least_query_work)
    detector, by_location = method.fit(index, ks, np.random.default_rng(options.seed), context)
    scores, training = by_location[index.location_of], TrainingRows.of(index, options.metric)
    model = NeighborOutlierModel.of(
        prepared.plan, training, options.detector, detector, detector.cut(scores)
    )
    return model, scores, None
