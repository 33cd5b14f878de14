"""How well a model predicts held-out rows: in a sentence, in tables and in charts."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from app.engine.arrays import Matrix
from app.reports.html.axis import Axis
from app.reports.html.clusters import size_figure
from app.reports.html.curves import curves
from app.reports.html.maps import dot_size, sample_note
from app.reports.html.plot import BLUE, INK, Plot
from app.reports.html.report import Chart, Figure, Listing, Row
from app.reports.html.shading import MOST_ACROSS, Shade, Shading
from app.reports.html.subject import Subject
from app.reports.html.text import amount, label, percent
from app.schemas.cross_validate import Confusion, Trial, Validation
from app.services.answer import HeldOut
from app.services.classify.rare_classes import hardly_found
from app.services.projection import MOST_POINTS
from app.wording import counted

_SCORINGS = {
    "accuracy": "accuracy",
    "balanced_accuracy": "accuracy, averaged over the classes,",
    "f1_macro": "mean F1 score",
    "roc_auc": "ROC AUC",
    "average_precision": "average precision",
    "log_loss": "log loss",
    "r2": "share of the variation explained (R²)",
    "rmse": "root mean squared error",
    "mae": "average error",
}
_SHARES = ("accuracy", "balanced_accuracy", "r2")
_VOTES = {"uniform": "all counting alike", "distance": "nearer ones counting more"}
_MOST_CLASSES, _MOST_MIX_UPS, _MOST_COLUMNS = 30, 10, 15
_HEAD_LETTERS = 30  # of all classes, that fit above the columns of a chart


def model_name(trial: Trial) -> str:
    if trial.get("method") == "learned":
        return "a learned measure of which rows are alike"
    if trial["k"] == 1:
        return "the most similar row"
    return f"the {trial['k']:,} most similar rows, {_VOTES[trial['weights']]}"


@dataclass(frozen=True)
class Quality:
    held_out: HeldOut
    subject: Subject

    @property
    def _validation(self) -> Validation:
        return self.held_out.validation

    def score(self, value: float) -> str:
        return percent(value) if self._validation.scoring in _SHARES else amount(value)

    @property
    def verdict(self) -> str:
        """Lead with a rare class that is missed, since a high score would hide that."""
        beats, target = self._validation.beats_baseline, self.subject.target or "the target"
        if missed := self._missed(target):
            overall = "though overall it is" if beats else "and is not clearly"
            return f"The model finds {missed}, {overall} better than guessing."
        judgement = "better" if beats else "not clearly better"
        return f"The model is {judgement} than guessing at predicting {target}: {self._scores}."

    @property
    def _scores(self) -> str:
        validation = self._validation
        mean = (validation.estimate or validation.best)["mean"]
        name, baseline = _SCORINGS[validation.scoring], self.score(validation.baseline)
        return f"its {name} is {self.score(mean)}, against {baseline}"

    def _missed(self, target: str) -> str:
        if (confusion := self._validation.confusion) is None:
            return ""
        counts = np.array(confusion["counts"])
        sizes, found = counts.sum(axis=1), counts.diagonal()
        return " and ".join(
            f"{f'only {found[c]:,}' if found[c] else 'none'} of the {sizes[c]:,} rows "
            f"where {target} is {label(confusion['classes'][c])}"
            for c in hardly_found(sizes, sizes, found)
        )

    def details(self) -> list[str]:
        validation, estimate = self._validation, self._validation.estimate
        guess = "the average" if validation.task == "regression" else "the commonest class"
        details = [f"Overall, {self._scores}."] if self._missed("") else []
        details.append(
            f"Each row was predicted by a model that had not seen it, and guessing always answers {guess}."
        )
        if estimate is not None and estimate["low"] < estimate["high"]:
            low, high = self.score(estimate["low"]), self.score(estimate["high"])
            details.append(f"On new rows, expect from {low} to {high}.")
        if (test := validation.test) is not None:
            score = self.score(test["score"])
            details.append(f"On {counted(test['n_rows'], 'row')} set aside, it was {score}.")
        details.append(f"The model goes by {model_name(validation.best)}.")
        best = self.score(validation.best["mean"])
        if estimate is not None and best != self.score(estimate["mean"]):
            details.append(
                f"The tables show the trial in which it scored {best}. That includes the luck of "
                "having been picked among many, which the figures above leave out."
            )
        return details

    def tables(self) -> list[Listing]:
        confusion, pairs, tables = self._validation.confusion, self.held_out.pairs, []
        if confusion is not None:
            tables = [_classes(confusion), _mix_ups(confusion)]
        elif self._validation.task == "regression" and pairs is not None:
            tables = [_errors(pairs)]
        tables.append(self._importance(self.held_out.importance or {}))
        return [table for table in tables if table.rows]

    def _importance(self, shares: Mapping[str, float]) -> Listing:
        rows = [
            (self.subject.column(name), Figure(percent(share), share))
            for name, share in list(shares.items())[:_MOST_COLUMNS]
        ]
        note = "Each column's share of what can be learned from them all."
        return Listing("The columns that matter", ["Column", "Share"], rows, note)

    def charts(self) -> list[Chart]:
        confusion, pairs, charts = self._validation.confusion, self.held_out.pairs, list[Chart]()
        if confusion is not None and 1 < len(confusion["classes"]) <= MOST_ACROSS:
            charts.append(_confusion(confusion))
        elif self._validation.task == "regression" and pairs is not None:
            charts.append(_against_actual(pairs))
        plain = [trial for trial in self._validation.results if trial.get("method") != "learned"]
        return [*charts, self._candidates(plain)] if len(plain) > 1 else charts

    def _candidates(self, plain: list[Trial]) -> Plot:
        validation, lines = self._validation, dict[str, dict[int, float]]()
        unit, factor = (" in percent", 100) if validation.scoring in _SHARES else ("", 1)
        for trial in plain:
            lines.setdefault(_VOTES[trial["weights"]], {})[trial["k"]] = factor * trial["mean"]
        learned = [("learned", factor * t["mean"]) for t in validation.results if t not in plain]
        return curves(
            "How the candidates did",
            f"The {_SCORINGS[validation.scoring].rstrip(',')}{unit}, on rows that they had not seen.",
            "Similar rows that are consulted",
            lines,
            validation.best["k"] if validation.best in plain else None,
            [("guessing", factor * validation.baseline), *learned],
        )


def _classes(confusion: Confusion) -> Listing:
    counts = np.array(confusion["counts"])
    sizes, found = counts.sum(axis=1), counts.diagonal()
    by_size = np.argsort(-sizes, kind="stable")
    shown = list(dict.fromkeys([*hardly_found(sizes, sizes, found), *by_size]))[:_MOST_CLASSES]
    rows = [
        (
            label(confusion["classes"][c]),
            size_figure(sizes.item(c), int(sizes.sum())),
            Figure(f"{found[c]:,} ({percent(confusion['recall'][c])})"),
            Figure(percent(confusion["precision"][c])),
        )
        for c in shown
    ]
    note = f"{len(shown)} of {len(sizes)} classes." if len(shown) < len(sizes) else ""
    return Listing("Each class", ["Class", "Rows", "Found", "Right when predicted"], rows, note)


def _mix_ups(confusion: Confusion) -> Listing:
    counts, classes = np.array(confusion["counts"]), confusion["classes"]
    wrong = counts - np.diag(counts.diagonal())
    commonest = np.argsort(-wrong, axis=None, kind="stable")[:_MOST_MIX_UPS]
    rows = [
        (
            label(classes[actual]),
            label(classes[predicted]),
            Figure.of(wrong.item(actual, predicted)),
            Figure(percent(wrong[actual, predicted] / counts[actual].sum())),
        )
        for actual, predicted in zip(*np.unravel_index(commonest, wrong.shape), strict=True)
        if wrong[actual, predicted]
    ]
    header = ["Class", "Taken for", "Rows", "Share of the class"]
    return Listing("The commonest mix-ups", header, rows)


def _errors(pairs: Matrix) -> Listing:
    actual = pairs[:, 0]
    errors = {"The model": np.abs(pairs[:, 1] - actual), "Guessing": np.abs(actual.mean() - actual)}
    rows: list[Row] = [
        [name, *map(Figure.of, [float(each.mean()), *np.quantile(each, [0.5, 0.9]).tolist()])]
        for name, each in errors.items()
    ]
    header = ["", "Average error", "Half are within", "Nine in ten are within"]
    return Listing("How far off the predictions are", header, rows, "In the target's own unit.")


def _confusion(confusion: Confusion) -> Shading:
    names = columns = list(map(label, confusion["classes"]))
    if max(map(len, names)) * len(names) > _HEAD_LETTERS:
        columns = [chr(ord("A") + place) for place in range(len(names))]
        names = [f"{letter}: {name}" for letter, name in zip(columns, names, strict=True)]
    counts = np.array(confusion["counts"])
    shares = counts / np.maximum(counts.sum(axis=1, keepdims=True), 1)
    rows = [
        (name, [Shade(f"{100 * share:.0f}" if share else "", -share) for share in own])
        for name, own in zip(names, shares.tolist(), strict=True)
    ]
    note = "Each line is a class, and says what its rows were predicted to be, in percent."
    return Shading("What each class was taken for", note, "Predicted", columns, rows)


def _against_actual(pairs: Matrix) -> Plot:
    shown = pairs[np.random.default_rng(0).permutation(len(pairs))[:MOST_POINTS]]
    x, y = Axis.of_numbers("Actual", shown), Axis.of_numbers("Predicted", shown)
    note = f"Each dot is a row.{sample_note(len(shown), len(pairs))}"
    plot = Plot("Predicted against actual", note, x, y, 1.25)
    plot.dots(shown[:, 0], shown[:, 1], BLUE, dot_size(len(shown)))
    plot.line([x.low, x.high], [x.low, x.high], INK, "exactly right", "dashes", 1)
    return plot
