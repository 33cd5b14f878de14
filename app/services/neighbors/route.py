"""POST /neighbors."""

import numpy as np

from app.engine.neighbors.index import NeighborIndex
from app.errors import Unusable
from app.models.base import Search
from app.models.neighbors import NeighborsModel
from app.models.training_rows import TrainingRows
from app.schemas.neighbors import USUAL_K, NeighborsOptions, NeighborsResponse
from app.services.answer import Answer, ResultTable
from app.services.call import Call
from app.services.drift import report_drift, tally_of
from app.services.fitting import for_queries, recipe_of, register
from app.tables.preparation.apply import apply_plan
from app.tables.preparation.preparer import Preparer
from app.tables.row_ids import row_ids
from app.tables.table import Table


def neighbors(call: Call, options: NeighborsOptions) -> Answer[NeighborsResponse]:
    has_queries = "queries" in call.inputs or options.queries_dataset is not None
    if has_queries and options.query_ids is not None:
        raise Unusable("invalid_option", "Send `queries` or name `query_ids`, not both.")
    table, context = call.table(options, options.dataset), call.context
    prepared = Preparer(table, recipe_of(options, table), context).prepare()
    plan, warnings = prepared.plan, prepared.warnings
    training = TrainingRows.of(NeighborIndex(prepared.matrix, plan.metric, context), plan.metric)
    ids = row_ids(table, plan, options.id_column)
    model = NeighborsModel.of(prepared, training, USUAL_K, ids).remembering(
        prepared.matrix, context
    )
    model = model.searching(Search(options.k, options.max_distance))
    asked: Table | None = table
    tally = None
    if options.query_ids is not None:
        (lists, ids), asked = model.predict_own(options.query_ids, context), None
    elif has_queries:
        asked = call.table(for_queries(options), options.queries_dataset, "queries", plan.precedent)
        queries = apply_plan(plan, asked, context)
        lists, ids = model.predict(queries, (), context), row_ids(asked, plan, None)
        warnings, tally = warnings + queries.warnings, tally_of(model, queries)
    else:
        lists = model.lists(prepared.matrix, np.arange(model.n_rows), context, prepared)
    response = NeighborsResponse(
        lists=lists, preparation=plan.describe(), n_rows=table.n_rows, ids=ids, warnings=warnings
    )
    report_drift(response, model, tally, call.drift, None)
    register(call, options, model, response)
    if asked is None:
        assert ids is not None
        return Answer(response, ResultTable.by_id(lists, ids, options))
    id_column = options.id_column if asked is table else None
    of_queries = options.model_copy(update={"id_column": id_column})
    return Answer(response, ResultTable.of(lists, asked, plan, of_queries))
