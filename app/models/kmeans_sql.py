"""Assigning rows to their nearest centres in a warehouse, as one SELECT."""

from collections.abc import Sequence

from app.engine.arrays import Labels, Matrix
from app.errors import Unusable
from app.tables import sql_text as sql
from app.tables.preparation.as_sql import prepare_in_sql
from app.tables.preparation.plan import Plan
from app.tables.table import RESULT_PREFIX

_MOST_COLUMNS = 1600  # PostgreSQL's limit on a select is 1,664.
_MOST_VALUES = 200_000  # of all centres, which makes a query of about 5 MB


def nearest_center_query(
    plan: Plan, centers: Matrix, numbers: Labels, table: str, columns: Sequence[str] | None
) -> str:
    if plan.width > _MOST_COLUMNS or centers.size > _MOST_VALUES:
        raise Unusable(
            "invalid_option",
            f"This model is too large for SQL, which takes {_MOST_COLUMNS:,} prepared columns and "
            f"{_MOST_VALUES:,} values in all centres. Predict with `format=parquet` and load that.",
        )
    selects, axes = prepare_in_sql(plan, "given", columns), range(plan.width)
    if plan.metric == "cosine":
        length = f"NULLIF(SQRT({sql.total([f'x{at} * x{at}' for at in axes])}), 0) AS norm"
        selects += [["*", length], [f"x{at} / norm AS x{at}" for at in axes]]
    prepared = ""
    for step, select in enumerate(selects):
        # Without OFFSET, PostgreSQL would work each step out again wherever it is used.
        before = prepared and f"\nFROM ({prepared}) AS step{step}"
        prepared = "SELECT\n  " + ",\n  ".join(select) + before + "\nOFFSET 0"
    distance = sql.total([f"(x{at} - m{at}) * (x{at} - m{at})" for at in axes])
    # The label comes first, so that its name does not mean an earlier scoring's column.
    return f"""\
SELECT (SELECT label FROM (
SELECT label, place, {distance} AS distance
FROM ({prepared}) AS prepared, (VALUES
  {_rows(centers, numbers)}
) AS centers (place, label, {", ".join(f"m{at}" for at in axes)})
) AS distances WHERE distance IS NOT NULL ORDER BY distance, place LIMIT 1) AS {RESULT_PREFIX}cluster,
given.*
FROM {".".join(map(sql.name, table.split(".")))} AS given"""


def _rows(centers: Matrix, numbers: Labels) -> str:
    rows = [[sql.number(value) for value in center] for center in centers.tolist()]
    rows[0] = [f"CAST({value} AS {sql.DOUBLE})" for value in rows[0]]  # which types all the rest
    return ",\n  ".join(f"({at}, {numbers[at]}, {', '.join(row)})" for at, row in enumerate(rows))
