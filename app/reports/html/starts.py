"""The report of /compare-inits."""

import numpy as np

from app.reports.html.axis import Axis
from app.reports.html.plot import BLUE, Plot
from app.reports.html.report import Figure, Listing, Report, Row
from app.reports.html.subject import Subject
from app.reports.html.text import percent
from app.schemas.compare_inits import CompareResponse, StartResult
from app.services.answer import Answer
from app.wording import counted

_NEGLIGIBLE = 0.001  # of the lowest error
_HEADER = {
    "Mean error": "inertia_mean",
    "Lowest": "inertia_best",
    "Highest": "inertia_worst",
    "Stability": "stability",
    "Iterations": "iterations",
    "Seconds": "seconds",
}


def compare_inits_report(answer: Answer[CompareResponse], subject: Subject) -> Report:
    starts = sorted(answer.result.results, key=lambda start: start["inertia_mean"])
    lowest = min(start["inertia_best"] for start in starts)
    highest = max(start["inertia_worst"] for start in starts)
    conclusion = "the start hardly matters: every run ends at about the same error"
    if highest > lowest * (1 + _NEGLIGIBLE):
        n_sure = sum(start["inertia_worst"] <= lowest * (1 + _NEGLIGIBLE) for start in starts)
        conclusion = f"the start matters: {n_sure or 'none'} of {counted(len(starts), 'start')} reached the lowest error every time"
        if lowest:
            conclusion += f", and the worst run ended {percent(highest / lowest - 1)} above it"
    rows: list[Row] = [
        [start["init"], *(Figure.of(start.get(name)) for name in _HEADER.values())]  # type: ignore[arg-type]
        for start in starts
    ]
    return Report(
        f"For {counted(answer.result.k, 'cluster')}, {conclusion}.",
        [
            f"The clustering was run {counted(len(starts[0]['inertias']), 'time')} from each kind of start.",
            "The error adds up the rows' squared distances from their centres.",
            "A stability of 1 means that every run gave the same clusters.",
        ],
        [Listing("The starts", ["Start", *_HEADER], rows)],
        [_errors(starts[::-1], lowest)],
    )


def _errors(starts: list[StartResult], lowest: float) -> Plot:
    errors = np.array([start["inertias"] for start in starts])
    errors = (errors / lowest - 1) * 100 if lowest else errors
    x = Axis.of_numbers("% above the lowest error found" if lowest else "Error", errors.round(9))
    y = Axis.of_names("", [start["init"] for start in starts], most=len(starts))
    plot = Plot("The error of each run", "A dot for each run.", x, y, min(14 / len(starts), 4))
    for place, runs in enumerate(errors):
        plot.line([runs.min(), runs.max()], [place, place], "#b7d4ea", width=5)
        plot.dots(runs, np.full(len(runs), place), BLUE, 7)
    return plot
