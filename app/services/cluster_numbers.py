"""A clustering beside an earlier one, or beside known groups."""

from typing import Any

import numpy as np

from app.engine.agreement import Counts, adjusted_rand_index, cross_table, inherit_numbers
from app.engine.context import Context
from app.engine.kernels.jit import Labels
from app.engine.kmeans.variants import ALGORITHMS
from app.errors import Notice, Unusable, listed
from app.registry.entries import Model
from app.tables.apply import Prepared, apply_plan
from app.tables.cells import Cells
from app.tables.per_row import per_row
from app.tables.roles import MOST_LEVELS
from app.tables.table import Table


def against_earlier(
    earlier: Model, prepared: Prepared, labels: Labels, k: int, context: Context
) -> Counts:
    """How many rows of each new cluster the earlier model would put in each of its own."""
    table = prepared.table
    again = apply_plan(earlier.plan, table, context)
    old = np.full(table.n_rows, -1, np.int32)
    locate = ALGORITHMS[earlier.kind].locate
    old[again.rows(slice(None))] = locate(again.matrix, earlier.arrays, context)[0]
    return cross_table(labels, prepared.select(old), (k, earlier.facts["k"]))


def aligned_numbers(earlier: Model, counts: Counts, notices: list[Notice]) -> Labels:
    """Numbers under which most rows stay where the earlier model would put them."""
    old_numbers = earlier.arrays["numbers"]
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


def known_groups(table: Table, column: str) -> Cells:
    cells = per_row(table, column, "compare_to")
    if cells.n_distinct > MOST_LEVELS:
        raise Unusable(
            "too_many_categories",
            f"`compare_to` has {cells.n_distinct:,} different values; it may have {MOST_LEVELS:,}.",
        )
    return cells


def comparison(cells: Cells, counts: Counts) -> dict[str, Any]:
    """Groups go from the commonest down, and equals by their first row."""
    codes, groups = cells.levels.codes, cells.levels.values
    first_rows = np.unique(codes[codes >= 0], return_index=True)[1]
    order = np.lexsort((first_rows, -counts.sum(axis=0)))
    return {
        "column": cells.name,
        "groups": [groups[place] for place in order],
        "counts": counts[:, order].tolist(),
        "adjusted_rand_index": adjusted_rand_index(counts),
    }
