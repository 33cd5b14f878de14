"""The reports that list a result for each row: those of /classify, /neighbors and any prediction."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import polars as pl

from app.models.clusters import ClusterPrediction
from app.models.knn_prediction import KnnPrediction
from app.models.neighbor_lists import NeighborLists, as_lists
from app.models.outliers import OutlierPrediction
from app.reports.html.clusters import size_figure
from app.reports.html.outliers import scored_rows
from app.reports.html.plot import color_of
from app.reports.html.quality import Quality
from app.reports.html.report import MOST_ROWS, Figure, Listing, Report, Row, Swatch
from app.reports.html.subject import Subject
from app.reports.html.text import NONE, amount, label, percent
from app.results import ByRow, RowIds
from app.schemas.classify import ClassifyResponse
from app.schemas.models import PredictResponse
from app.schemas.neighbors import NeighborsResponse
from app.services.answer import Answer
from app.wording import counted, numeral

_MOST_NEIGHBORS = 10
_LISTED = MOST_ROWS // 5  # These lists are a glimpse; whoever needs all rows takes the CSV.


def predict_report(answer: Answer[PredictResponse], subject: Subject) -> Report:
    prediction, ids, count = answer.result.by_row, answer.result.ids, answer.result.n_rows
    if isinstance(prediction, OutlierPrediction):
        return scored_rows(prediction, ids, subject)
    names = _first_names(count, ids, subject)
    if isinstance(prediction, ClusterPrediction):
        return _assigned(prediction, names, subject.about_rows(ids))
    if isinstance(prediction, NeighborLists):
        return _similar(prediction, names, None, subject.about_rows(ids))
    assert isinstance(prediction, KnnPrediction)
    return _predicted(prediction, names, subject.about_rows(ids), subject)


def neighbors_report(answer: Answer[NeighborsResponse], subject: Subject) -> Report:
    lists, ids = answer.result.lists, answer.result.ids
    names = _first_names(len(lists.neighbors), ids, subject)
    return _similar(lists, names, subject, subject.about_rows(ids))


def classify_report(answer: Answer[ClassifyResponse], subject: Subject) -> Report:
    result, count = answer.result, len(answer.result.prediction.predictions)
    rows = None if result.query_rows is None else _first(result.query_rows)
    names = _first_names(count, result.ids, subject, rows)
    report = _predicted(result.prediction, names, subject.about_rows(result.ids), subject)
    if not count:
        target = subject.target or "the target"
        report = Report(
            f"There was nothing to predict: every row already has a value for {target}.",
            ["The model is ready for new rows, or leave that cell empty in the rows to predict."],
            [],
        )
    if answer.held_out is None:
        doubt = "There are too few rows to tell how good the model is."
        return replace(report, details=[*report.details, doubt])
    quality = Quality(answer.held_out, subject)
    if count and not answer.held_out.validation.beats_baseline:
        doubt = ", but the model is not clearly better than guessing."
        report = replace(report, conclusion=report.conclusion.removesuffix(".") + doubt)
    return replace(
        report,
        details=[*report.details, quality.verdict, *quality.details()],
        tables=[*report.tables, *quality.tables()],
        charts=quality.charts(),
    )


def _first(values: ByRow) -> list[Any]:
    return pl.Series(values[:_LISTED], strict=False).to_list()


def _first_names(
    count: int, ids: RowIds | None, subject: Subject, rows: Sequence[int] | None = None
) -> list[str]:
    """Name the first queries. `rows` are their places in the table, where they are not all of it."""
    rows = range(min(count, _LISTED)) if rows is None else rows
    by_row = None if ids is None else dict(zip(rows, ids[: len(rows)], strict=True))
    return subject.rows(rows, by_row, subject.asked)


def _listed(
    conclusion: str, listing: Listing, total: int, summary: Sequence[Listing] = ()
) -> Report:
    leading, rest = listing.parted(total)
    return Report(conclusion, [], [*leading, *summary], [], rest)


def _counts(values: ByRow) -> list[tuple[Any, int]]:
    """Count each value, the commonest first."""
    counts = pl.Series("value", values, strict=False).drop_nulls().value_counts()
    return counts.sort(["count", "value"], descending=[True, False]).rows()


def _assigned(prediction: ClusterPrediction, names: list[str], note: str) -> Report:
    assert prediction.distances is not None
    counts, total = _counts(prediction.labels), len(prediction.labels)

    def swatch(cluster: int | None) -> Swatch | str:
        return NONE if cluster is None else Swatch(str(cluster), color_of(cluster))

    sizes = [(swatch(cluster), size_figure(size, total)) for cluster, size in counts[:_LISTED]]
    cells = map(swatch, _first(prediction.labels)), map(Figure.of, _first(prediction.distances))
    rows = list(zip(names, *cells, strict=True))
    conclusion = f"The model puts {counted(total, 'row')} into {counted(len(counts), 'cluster')}"
    if len(counts) > 1:
        conclusion += (
            f", of which cluster {counts[0][0]} gets the most ({percent(counts[0][1] / total)})"
        )
    listing = Listing("Each row's cluster", ["Row", "Cluster", "Distance from it"], rows, note)
    summary = Listing("Rows by cluster", ["Cluster", "Rows"], sizes)
    return _listed(f"{conclusion}.", listing, total, [summary])


def _predicted(prediction: KnnPrediction, names: list[str], note: str, subject: Subject) -> Report:
    values, total = prediction.predictions, len(prediction.predictions)
    target, header = subject.target or "the target", ["Row", "Prediction"]
    conclusion = f"The model predicts {target} for {counted(total, 'row')}"
    if prediction.probabilities is None:
        known = pl.Series(values, dtype=pl.Float64).drop_nulls()
        if len(known):
            conclusion += (
                f", at {amount(float(known.to_numpy().mean()))}{' on average' * (total > 1)}"
            )
        cells = [Figure(NONE if value is None else numeral(value, 4)) for value in _first(values)]
        listing = Listing("The predictions", header, list(zip(names, cells, strict=True)), note)
        return _listed(f"{conclusion}.", listing, total)
    shares = [Figure(percent(own and max(own))) for own in _first(prediction.probabilities)]
    header.append("Share of the vote" if prediction.method == "plain" else "Probability")
    rows = list(zip(names, map(label, _first(values)), shares, strict=True))
    if counts := _counts(values):
        commonest, size = label(counts[0][0]), counts[0][1]
        conclusion += (
            f": {commonest}"
            if size == total
            else f", most often {commonest} ({percent(size / total)})"
        )
    sizes = [(label(value), size_figure(size, total)) for value, size in counts[:_LISTED]]
    summary = [Listing("Rows by prediction", ["Prediction", "Rows"], sizes)] * (total > 1)
    return _listed(f"{conclusion}.", Listing("The predictions", header, rows, note), total, summary)


def _similar(lists: NeighborLists, names: list[str], fit: Subject | None, note: str) -> Report:
    """Only a `fit` still has the file in which the neighbours lie."""
    positions, distances = (
        [own or [] for own in as_lists(each[:_LISTED]).list.head(_MOST_NEIGHBORS).to_list()]
        for each in (lists.neighbors, lists.distances)
    )
    if lists.neighbor_ids is not None:
        others = [list(map(label, own or [])) for own in _first(lists.neighbor_ids)]
    else:
        distinct = sorted({row for own in positions for row in own})
        known = (
            [f"the model's row {row:,}" for row in distinct]
            if fit is None
            else fit.rows(distinct, None, fit.origin.data)
        )
        named = dict(zip(distinct, known, strict=True))
        others = [[named[row] for row in own] for own in positions]
        note = note if fit else "The rows that the model holds are counted from 0."
    rows: list[Row] = [
        (
            name,
            "; ".join(f"{other} ({amount(far)})" for other, far in zip(*own, strict=False))
            or "none",
        )
        for name, *own in zip(names, others, distances, strict=True)
    ]
    total, note = (
        len(lists.neighbors),
        f"The nearest comes first, with its distance in brackets. {note}",
    )
    listing = Listing("Each row's most similar rows", ["Row", "Most like it"], rows, note)
    found = counted(as_lists(lists.neighbors).count(), "row")
    return _listed(f"The most similar rows were found for {found}.", listing, total)
