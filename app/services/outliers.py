"""POST /outliers, and the models that it registers."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from app.engine.context import Context
from app.engine.kernels.jit import Indices, Vector
from app.engine.neighbors.index import NeighborIndex
from app.engine.outliers.cut import cut_share, flagged
from app.engine.outliers.detectors import BY_LOCATION, DETECTORS
from app.limits import check_neighbors
from app.registry.entries import Model
from app.schemas.outliers import OutliersOptions
from app.services.call import Answer, Call, Sheet
from app.services.explanations import explain
from app.services.fitting import about_rows, recipe_of, register, row_ids
from app.services.indexes import index_arrays, index_of
from app.services.picture import picture_of
from app.tables.apply import Prepared
from app.tables.prepare import Preparer


def outliers(call: Call, options: OutliersOptions) -> Answer:
    table, context = call.table(options, options.dataset), call.context
    prepared = Preparer(table, recipe_of(options, table), context).prepare()
    ids = row_ids(table, prepared.plan, options)
    index = NeighborIndex(prepared.matrix, options.metric, context)
    detector = DETECTORS[options.method]
    ks = detector.ks(options.k if isinstance(options.k, int) else None, len(index))
    check_neighbors(len(index), int(ks[-1]))
    context.expect(len(index) * index.least_query_work)
    learnt, by_location = detector.fit(index, ks, np.random.default_rng(options.seed), context)
    scores = by_location[index.location_of]
    if options.contamination is not None:
        threshold = cut_share(scores, options.contamination)
    else:
        threshold = detector.cut(scores) if options.threshold is None else options.threshold
    facts = {
        "n_rows": len(scores),
        "k": int(ks[-1]),
        "method": options.method,
        "threshold": threshold,
    }
    model = Model(
        "outliers",
        prepared.plan,
        facts,
        index_arrays(index) | learnt,
        derived={"index": index, "learnt": learnt},
    )
    answer, strangest = _answer(prepared, scores, threshold)
    body = (
        register(call, options, model)
        | {"method": options.method, "k": facts["k"], "ks": ks}
        | answer.body
    )
    body["explanations"] = explain(prepared, index, strangest, scores, ids, context)
    body["preparation"] = prepared.plan.describe()
    picture = picture_of(prepared, always=strangest) if options.format == "html" else None
    return Answer(body | about_rows(prepared, ids), answer.sheet, picture=picture)


def _answer(prepared: Prepared, scores: Vector, threshold: float) -> tuple[Answer, Indices]:
    strangest = flagged(scores, threshold)
    marks = np.zeros(len(scores), np.bool_)
    marks[strangest] = True
    body: dict[str, Any] = {
        "threshold": threshold,
        "outliers": prepared.rows(strangest),
        "scores": prepared.spread(scores),
    }
    return Answer(
        body, Sheet({"score": body["scores"], "outlier": prepared.spread(marks)}, prepared.table)
    ), strangest


def predict_outliers(
    model: Model, prepared: Prepared, _: Sequence[str], context: Context
) -> Answer:
    index = index_of(model, context)
    context.expect(len(prepared.matrix) * index.least_query_work)
    if "learnt" not in model.derived:
        # An index that was built again may number its locations in another order.
        stored = model.arrays["location_of"][index.first_row]
        model.derived["learnt"] = {
            name: array[stored] if name in BY_LOCATION else array
            for name, array in model.arrays.items()
        }
    scores = DETECTORS[model.facts["method"]].score(
        index, model.derived["learnt"], prepared.matrix, context
    )
    return _answer(prepared, scores, model.facts["threshold"])[0]
