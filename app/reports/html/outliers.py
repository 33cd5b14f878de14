"""The report of /outliers."""

import numpy as np

from app.models.reasons import Explanation
from app.reports.html import charts, maps
from app.reports.html.report import MOST_ROWS, Listing, Report, counted
from app.schemas.outliers import OutliersResponse
from app.services.answer import Answer

_MOST_MARKED = 8  # rows whose numbers fit on the map


def outliers_report(answer: Answer[OutliersResponse]) -> Report:
    result, projection = answer.result, answer.projection
    assert projection is not None
    outliers, threshold = result.by_row.outliers, result.by_row.cut.threshold
    explanations = result.by_row.explanations[:MOST_ROWS]
    scores = np.asarray(result.by_row.scores, np.float64)
    marked = [row["row"] for row in explanations[:_MOST_MARKED]]
    drawn = [
        charts.score_histogram(scores[~np.isnan(scores)], threshold),
        *(
            maps.outlier_map(view, np.isin(view.rows, outliers), marked)
            for view in projection.views
        ),
    ]
    listings = []
    if explanations:
        header = ["Row", "Score", "Why"] if result.ids is None else ["Row", "Id", "Score", "Why"]
        rows = list(map(_row, explanations))
        listings.append(Listing("The strangest rows", header, rows, len(outliers)))
    title = f"{counted(len(outliers), 'outlier')} in {result.n_rows:,} rows"
    lead = f"Method: {result.method}. Rows with a score of {threshold:.3g} or more are flagged."
    return Report(title, lead, drawn, listings)


def _row(explanation: Explanation) -> list[object]:
    named = [str(explanation["id"])] if "id" in explanation else []
    return [explanation["row"], *named, explanation["score"], explanation["reason"]]
