"""A clustering beside an earlier one, or beside known groups."""

from typing import Any

import numpy as np

from app.engine.agreement import adjusted_rand_index, cross_table, inherit_numbers
from app.engine.kernels.jit import Labels
from app.engine.kmeans.clustering import Clustering
from app.engine.kmeans.variants import ALGORITHMS
from app.errors import Notice, Unusable, listed
from app.registry.entries import Model
from app.services.call import Call
from app.services.fitting import per_row
from app.tables.apply import Prepared, apply_plan
from app.tables.encode import encode_for
from app.tables.roles import MOST_LEVELS


def aligned_numbers(
    call: Call, earlier: Model, prepared: Prepared, result: Clustering, notices: list[Notice]
) -> Labels:
    """Numbers under which most rows stay where the earlier model would put them."""
    table, old_numbers = prepared.table, earlier.arrays["numbers"]
    again = apply_plan(earlier.plan, encode_for(earlier.plan, table), call.context)
    old = np.full(table.n_rows, -1, np.int32)
    old[again.rows(slice(None))] = ALGORITHMS[earlier.kind].locate(
        again.matrix, earlier.arrays, call.context
    )[0]
    counts = cross_table(
        result.labels, prepared.select(old), (len(result.centers), len(old_numbers))
    )
    numbers = inherit_numbers(counts, old_numbers)
    kept = counts[numbers[:, None] == old_numbers].sum() / max(counts.sum(), 1)
    if gone := sorted(set(old_numbers.tolist()) - set(numbers.tolist())):
        message = (
            f"No cluster took over {listed(gone)}; `centers` and `clusters` skip those numbers."
        )
        notices.append(Notice(code="numbers_retired", message=message))
    if kept < 0.7:
        message = f"Only {kept:.0%} of the rows keep the number that the earlier model gives them."
        notices.append(Notice(code="clusters_changed", message=message))
    return numbers


def compare(prepared: Prepared, column: str, places: Labels, k: int) -> dict[str, Any]:
    cells = per_row(prepared.table, column, "compare_to")
    if cells.n_distinct > MOST_LEVELS:
        raise Unusable(
            "too_many_categories",
            f"`compare_to` has {cells.n_distinct:,} different values; it may have {MOST_LEVELS:,}.",
        )
    counts = cross_table(places, prepared.select(cells.levels.codes), (k, len(cells.levels.keys)))
    return {
        "column": cells.name,
        "groups": cells.levels.values,
        "counts": counts.tolist(),
        "adjusted_rand_index": adjusted_rand_index(counts),
    }
