"""Self-contained HTML reports, drawn from the same answer as the JSON."""

from collections.abc import Callable
from functools import cache, partial
from typing import Any

import jinja2

from app.reports.html.choose_k import choose_k_report
from app.reports.html.clusters import cluster_report
from app.reports.html.outliers import outliers_report
from app.reports.html.predictions import classify_report, neighbors_report, predict_report
from app.reports.html.report import Report
from app.reports.html.starts import compare_inits_report
from app.reports.html.subject import Subject
from app.reports.html.text import printable, sentences
from app.reports.html.validation import cross_validate_report
from app.results import Result
from app.schemas.choose_k import ChooseKResponse
from app.schemas.classify import ClassifyResponse
from app.schemas.cluster_response import ClusterResponse
from app.schemas.common import AboutModel, PreparedResponse, WithWarnings
from app.schemas.compare_inits import CompareResponse
from app.schemas.cross_validate import CrossValidateResponse
from app.schemas.models import PredictResponse
from app.schemas.neighbors import NeighborsResponse
from app.schemas.outliers import OutliersResponse
from app.services.answer import Answer
from app.wording import shortened

REPORTS: dict[type[Result], Callable[[Answer[Any], Subject], Report]] = {
    ClusterResponse: cluster_report,
    ChooseKResponse: choose_k_report,
    OutliersResponse: outliers_report,
    ClassifyResponse: classify_report,
    CrossValidateResponse: cross_validate_report,
    CompareResponse: compare_inits_report,
    NeighborsResponse: neighbors_report,
    PredictResponse: predict_report,
}
# Nothing may be fetched or run, whatever a cell holds.
POLICY = "default-src 'none'; style-src 'unsafe-inline'"
_LONGEST_CELL = 2000


@cache
def _template() -> jinja2.Template:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("app.reports.html", "templates"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        finalize=printable,
    )
    environment.filters |= {
        "sentences": sentences,
        "short": partial(shortened, limit=_LONGEST_CELL),
    }
    return environment.get_template("report.html")


def html_report(answer: Answer[Result]) -> bytes:
    result = answer.result
    assert isinstance(result, WithWarnings)
    if isinstance(result, PreparedResponse):
        subject = Subject(answer.origin, result.preparation)
    else:
        assert answer.plan is not None
        subject = Subject(answer.origin, answer.plan.describe())
    page = _template().render(
        report=REPORTS[type(result)](answer, subject),
        subject=subject,
        warnings=result.warnings,
        model_id=result.model_id if isinstance(result, AboutModel) else None,
        policy=POLICY,
    )
    return page.encode()
