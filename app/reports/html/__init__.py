"""Self-contained HTML reports, drawn from the same answer as the JSON."""

import threading
from functools import cache

import jinja2

from app.reports.html.clusters import choose_k_report, cluster_report, compare_inits_report
from app.reports.html.neighbors import classify_report, cross_validate_report, outliers_report
from app.services.call import Answer

REPORTS = {
    "/cluster": cluster_report,
    "/choose-k": choose_k_report,
    "/outliers": outliers_report,
    "/classify": classify_report,
    "/cross-validate": cross_validate_report,
    "/compare-inits": compare_inits_report,
}
# Nothing may be fetched or run, whatever a cell holds.
POLICY = "default-src 'none'; img-src data:; style-src 'unsafe-inline'"
_drawing = threading.Lock()  # Matplotlib's settings and font caches are process-wide


def _shown(value: object) -> str:
    if value is None or value != value:
        return "\N{EN DASH}"
    if isinstance(value, bool) or not isinstance(value, int | float):
        return str(value)[:300]
    if isinstance(value, int) or 1000 <= abs(value) < 1e12:
        return f"{value:,.0f}"
    return f"{value:.4g}"


@cache
def _template() -> jinja2.Template:
    loader = jinja2.PackageLoader("app.reports.html", ".")
    environment = jinja2.Environment(
        loader=loader, autoescape=True, undefined=jinja2.StrictUndefined, trim_blocks=True
    )
    environment.filters["shown"] = _shown
    return environment.get_template("report.html")


def html_report(route: str, answer: Answer) -> bytes:
    with _drawing:
        report = REPORTS[route](answer)
    return _template().render(report=report, body=answer.body, policy=POLICY).encode()
