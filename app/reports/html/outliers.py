"""The report of /outliers, and of a prediction from its model."""

import numpy as np

from app.engine.arrays import Vector
from app.models.outliers import OutlierPrediction
from app.reports.html.axis import Axis, padded
from app.reports.html.maps import outlier_map
from app.reports.html.plot import GREY, INK, RED, Plot
from app.reports.html.report import MOST_ROWS, Figure, Listing, Report
from app.reports.html.subject import Subject
from app.reports.html.text import amount, percent
from app.results import RowIds
from app.schemas.outliers import OutliersResponse
from app.services.answer import Answer
from app.services.projection import Projection
from app.wording import counted

_MOST_MARKED = 8  # rows whose ranks fit on the map
_BINS = 50
_STRETCHED = 30  # Scores that span this factor are drawn by their logs.


def outliers_report(answer: Answer[OutliersResponse], subject: Subject) -> Report:
    return scored_rows(answer.result.by_row, answer.result.ids, subject, answer.projection)


def scored_rows(
    scored: OutlierPrediction,
    ids: RowIds | None,
    subject: Subject,
    projection: Projection | None = None,
) -> Report:
    scores, threshold = np.asarray(scored.scores, np.float64), scored.cut.threshold
    scores, count = scores[np.isfinite(scores)], len(scored.outliers)
    conclusion = f"Nothing stands out in {counted(len(scores), 'row')}."
    if count:
        verb = "stands" if count == 1 else "stand"
        conclusion = f"{count:,} of {counted(len(scores), 'row')} ({percent(count / len(scores))}) {verb} out from the rest."
    explanations = scored.explanations[:MOST_ROWS]
    names = subject.rows([each["row"] for each in explanations], ids, subject.asked)
    rows = [
        (str(rank), name, Figure.of(each["score"]), each["reason"])
        for rank, (name, each) in enumerate(zip(names, explanations, strict=True), 1)
    ]
    header = ["Rank", "Row", "Score", "Why"]
    listing = Listing("The strangest rows", header, rows, subject.about_rows(ids), has_prose=True)
    leading, rest = listing.parted(count)
    views = [] if projection is None else projection.views
    charts = [outlier_map(view, np.asarray(scored.outliers), _MOST_MARKED) for view in views]
    if len(scores):
        charts.append(_histogram(scores, threshold))
    about = f"Each row has a score for how strange it is, and from {amount(threshold)} up it counts as an outlier."
    return Report(conclusion, [about], leading, charts, rest)


def _histogram(scores: Vector, threshold: float) -> Plot:
    name, ends = "Score (higher is stranger)", [scores.min(), scores.max(), threshold]
    if 0 < _STRETCHED * min(ends) < max(ends):
        x = Axis.logarithmic(name, min(ends) / 1.2, max(ends) * 1.2)
        edges = np.geomspace(x.low, x.high, _BINS + 1)
    else:
        x, edges = Axis.of_numbers(name, ends), np.linspace(*padded(ends), _BINS + 1)
    y = Axis.logarithmic("Rows", 0.6, 1.5 * len(scores))
    plot = Plot("The scores", "Each step up the scale is ten times as many rows.", x, y, 1.25)
    for part, color in ((scores[scores < threshold], GREY), (scores[scores >= threshold], RED)):
        counts = np.histogram(part, edges)[0]
        plot.bars(edges[:-1][counts > 0], edges[1:][counts > 0], counts[counts > 0], color)
    plot.upright(threshold, INK, "where outliers begin")
    return plot
