"""Metrics and logs. Neither holds a key, a name, an option or a cell."""

import logging
import re
import sys
import time
import traceback
from collections.abc import Callable, Iterator
from functools import cache

import orjson
from prometheus_client import (
    CollectorRegistry,
    Counter,
    Gauge,
    Histogram,
    ProcessCollector,
    generate_latest,
)
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric
from prometheus_client.registry import Collector

from app.api.problems import code_of
from app.api.request.info import RequestInfo
from app.api.worker_metrics import WorkerMetrics
from app.registry.lookups import Lookups
from app.services.drift import DriftWatch
from app.store.entries import ID

_TRACEPARENT = re.compile(r"[0-9a-f]{2}-([0-9a-f]{32})-[0-9a-f]{16}-")  # W3C Trace Context
_BUCKETS = (0.001, 0.005, 0.025, 0.1, 0.5, 2.5, 10, 60, 300)


def log(**fields: object) -> None:
    """Write one JSON object on a line, which escapes whatever the values hold."""
    sys.stderr.write(
        orjson.dumps(
            {"time": round(time.time(), 3), **fields}, option=orjson.OPT_APPEND_NEWLINE
        ).decode()
    )


def log_fault(error: BaseException, request_id: str) -> None:
    """Log a fault with its stack but not its message, which may quote the caller's data."""
    frames = [
        f"{frame.filename}:{frame.lineno} {frame.name}"
        for frame in traceback.extract_tb(error.__traceback__)
    ]
    log(
        level="error", event="fault", request_id=request_id, type=type(error).__name__, stack=frames
    )


class JsonLines(logging.Handler):
    """Puts uvicorn's own messages into the same form."""

    def emit(self, record: logging.LogRecord) -> None:
        log(level=record.levelname.lower(), event="server", message=record.getMessage())


class _DriftMetrics(Collector):
    def __init__(self, watch: DriftWatch) -> None:
        self._watch = watch

    def collect(self) -> Iterator[Metric]:
        windows = CounterMetricFamily(
            "kindred_drift_windows", "Windows of predicted rows that were judged", labels=["result"]
        )
        for result, count in self._watch.windows.items():
            windows.add_metric([result], count)
        columns = GaugeMetricFamily(
            "kindred_shifted_columns",
            "Prepared columns that had moved in a model's last window",
            labels=["model"],
        )
        for model_id, count in self._watch.shifted_columns().items():
            columns.add_metric([model_id], count)
        yield from (windows, columns)


class Telemetry:
    def __init__(self, drift: DriftWatch, lookups: Lookups, **gauges: Callable[[], float]) -> None:
        self._lookups = lookups
        self._registry = CollectorRegistry()
        ProcessCollector(registry=self._registry)
        self._registry.register(_DriftMetrics(drift))
        self._requests = Counter(
            "kindred_requests", "Requests answered", ("route", "status"), registry=self._registry
        )
        self._seconds = Histogram(
            "kindred_request_seconds",
            "Time to answer",
            ("route",),
            buckets=_BUCKETS,
            registry=self._registry,
        )
        self._jobs = Counter(
            "kindred_jobs", "Jobs that ended", ("route", "result"), registry=self._registry
        )
        self.workers = WorkerMetrics.if_among_workers()
        self._counter, self._histogram = cache(self._requests.labels), cache(self._seconds.labels)
        for name, read in gauges.items():
            Gauge(
                f"kindred_{name}", name.replace("_", " ").capitalize(), registry=self._registry
            ).set_function(read)

    def record(self, info: RequestInfo, status: int, seconds: float) -> None:
        self._counter(info.route, status).inc()
        self._histogram(info.route).observe(seconds)
        if info.logged:
            _log_outcome("request", info, status, seconds, model_id=self._model_id(info))

    def record_job(self, info: RequestInfo, seconds: float) -> None:
        """Count a job that has ended. One without an answer was cancelled."""
        status = None if info.answer is None else info.answer.status
        result = "cancelled" if status is None else "failed" if status >= 400 else "succeeded"
        self._jobs.labels(info.route, result).inc()
        _log_outcome("job", info, status, seconds, model_id=self._model_id(info), result=result)

    def _model_id(self, info: RequestInfo) -> str | None:
        if info.answer is not None and (made := info.answer.headers.get("kindred-model-id")):
            return made
        entry = self._lookups.last_known(info.owner, info.key) if info.key else None
        key = info.key if entry is None else entry.id
        return key if key.startswith("m_") and ID.fullmatch(key) else None

    def publish(self) -> None:
        if self.workers is not None:
            self.workers.publish(generate_latest(self._registry))

    def exposition(self) -> bytes:
        own = generate_latest(self._registry)
        return own if self.workers is None else self.workers.of_all(own)


def _log_outcome(
    event: str, info: RequestInfo, status: int | None, seconds: float, **more: str | None
) -> None:
    code = None if info.answer is None else code_of(info.answer)
    trace = _TRACEPARENT.match(info.headers.get(b"traceparent", ""))
    more |= {
        "code": code,
        "job_id": info.job_id,
        "trace_id": trace and trace[1],
    }
    level = "warning" if event == "job" and code else "info"
    if status is not None and status >= 500:
        level = "warning" if status == 503 else "error"  # A 503 asks the caller to try again.
    log(
        level=level,
        event=event,
        request_id=info.request_id,
        team=None if info.caller is None else info.caller.team,
        route=info.route,
        status=status,
        seconds=round(seconds, 5),
        **{name: value for name, value in more.items() if value is not None},
    )
