"""Why a row is strange: the columns in which it is farthest from its neighbours."""

from typing import Any

import numpy as np

from app.engine.context import Context
from app.engine.kernels.jit import Indices, Vector
from app.engine.neighbors.index import NeighborIndex, Neighbors
from app.tables.apply import Prepared
from app.tables.encode import cell_value
from app.tables.plan import spans

_MOST_ROWS = 25
_NEIGHBORS = 20
_NOTABLE = 0.1


def explain(
    prepared: Prepared,
    index: NeighborIndex,
    strangest: Indices,
    scores: Vector,
    ids: Any,
    context: Context,
) -> list[dict[str, Any]]:
    strangest = strangest[:_MOST_ROWS]
    if not len(strangest):
        return []
    around: dict[int, Indices] = {}

    def collect(block: Neighbors) -> None:
        for q, query in enumerate(block.queries.tolist()):
            others = block.locations[block.starts[q] + 1 : block.starts[q + 1]]
            around[query] = index.first_row[
                np.repeat(others, np.minimum(index.counts[others], 5).astype(np.int64))
            ]

    index.search(
        prepared.matrix[strangest], min(_NEIGHBORS, len(index) // 2 + 1) + 1, context, collect
    )
    return [
        {
            "row": row,
            **({} if ids is None else {"id": ids[row]}),
            "score": scores[own],
            "columns": _causes(prepared, own, around[place]),
        }
        for place, (own, row) in enumerate(
            zip(strangest.tolist(), prepared.rows(strangest).tolist(), strict=True)
        )
    ]


def _causes(prepared: Prepared, own: int, others: Indices) -> list[dict[str, Any]]:
    source, matrix = prepared.source, prepared.matrix
    gaps = np.abs(matrix[own] - np.median(matrix[others], axis=0)).astype(np.float64)
    gaps = gaps if prepared.plan.metric == "manhattan" else np.square(gaps)
    places = spans(source.features)
    for feature, span in places:
        if feature.kind == "category":  # all of a category's distance counts at its first column
            gaps[span.start], gaps[span.start + 1 : span.stop] = gaps[span].sum(), 0
    shares = gaps / (gaps.sum() or 1.0)
    row, rows, causes = int(prepared.rows(own)), prepared.rows(others), []
    for rank, column in enumerate(np.argsort(-shares, kind="stable")[:5].tolist()):
        if rank and shares[column] < _NOTABLE:
            break
        place = next(place for place, (_, span) in enumerate(places) if column < span.stop)
        (feature, span), values = places[place], source.values[place]
        if feature.kind == "category":
            name, value = feature.name, cell_value(feature, values, row)
            typical = cell_value(
                feature, values, rows[np.bincount(values[rows] + 2)[values[rows] + 2].argmax()]
            )
        else:
            name, value = prepared.plan.column_names[column], values.item(row, column - span.start)
            known = np.sort(values[rows, column - span.start])
            known = known[~np.isnan(known)]
            typical = known.item(len(known) // 2) if len(known) else None
        causes.append(
            {"column": name, "value": value, "typical": typical, "share": shares.item(column)}
        )
    return causes
