"""The report of /cross-validate."""

from app.reports.html.curves import CLUSTERS, curves
from app.reports.html.quality import Quality, model_name
from app.reports.html.report import Figure, Listing, Report
from app.reports.html.subject import Subject
from app.schemas.cross_validate import CrossValidateResponse, Validation
from app.services.answer import Answer
from app.services.cross_validate.kmeans import ENOUGH_STRENGTH
from app.wording import counted


def cross_validate_report(answer: Answer[CrossValidateResponse], subject: Subject) -> Report:
    validation = answer.result.validation
    assert answer.held_out is not None
    if validation.task == "clustering":
        return _of_clusterings(validation)
    quality = Quality(answer.held_out, subject)
    scores = {model_name(trial).capitalize(): trial["mean"] for trial in validation.results}
    rows = [(name, Figure(quality.score(score))) for name, score in scores.items()]
    note = f"Over {counted(answer.result.n_folds, 'fold')}. The best of many has some luck in its score, which the figure at the top leaves out."
    candidates = Listing("Every candidate", ["It goes by", "Score"], rows, note)
    if tables := quality.tables():
        return Report(quality.verdict, quality.details(), tables, quality.charts(), [candidates])
    return Report(quality.verdict, quality.details(), [candidates], quality.charts())


def _of_clusterings(validation: Validation) -> Report:
    trials, best = validation.results, validation.best
    conclusion = f"Up to {best['k']:,} clusters hold up on rows that the fit has not seen."
    if best["k"] == 1 or not best["prediction_strength"] >= ENOUGH_STRENGTH:
        conclusion = "No division into clusters holds up on rows that the fit has not seen."
    about = f"The strength is the share of pairs that stay together in the weakest cluster, and must reach {ENOUGH_STRENGTH}."
    rows = [
        (str(trial["k"]), Figure.of(trial["prediction_strength"]), Figure.of(trial["mean"]))
        for trial in trials
    ]
    strengths = {"": {trial["k"]: trial["prediction_strength"] for trial in trials}}
    errors = {"": {trial["k"]: trial["mean"] for trial in trials}}
    enough = [("enough", ENOUGH_STRENGTH)]
    charts = [
        curves("Prediction strength", "", CLUSTERS, strengths, best["k"], enough),
        curves("Error", "It falls with more clusters, real or not.", CLUSTERS, errors, best["k"]),
    ]
    header = ["Clusters", "Strength", "Error for each row"]
    leading, rest = Listing("Every number of clusters", header, rows).parted(len(rows))
    return Report(conclusion, [about], leading, charts, rest)
