"""The routes that say how the service itself is doing."""

from collections.abc import Callable
from dataclasses import dataclass

from fastapi import Request, Response

from app import __version__
from app.api.problems import problem, problem_for
from app.api.reply import Reply
from app.api.request.info import RequestInfo
from app.api.server import Server
from app.reports.render import Rendered, as_json
from app.results import Result
from app.schemas.status import Status


@dataclass(frozen=True)
class Probe:
    path: str
    summary: str
    run: Callable[[Server], Rendered]
    response: type[Result] | None = Status  # None for plain text
    public: bool = True

    async def handle(self, request: Request) -> Response:
        info = RequestInfo.of(request.scope)
        info.route, info.logged = f"GET {self.path}", False
        return Reply(self.run(request.app.state.server))


def health(server: Server) -> Rendered:
    if server.failure is not None:
        return problem_for(server.failure)
    return as_json(Status(status="ok", version=__version__))


def ready(server: Server) -> Rendered:
    if server.failure is not None:
        return problem_for(server.failure)
    if not server.warm:
        done, total = server.compiled
        detail = f"{done} of {total} kernels have been compiled, which is needed only once."
        detail = detail if total else "The kernels are being loaded."
        return problem(503, "warming_up", detail)
    if (fault := server.store.watch.fault) is not None:
        return problem(503, "store_unavailable", fault)
    return as_json(Status(status="ready", version=__version__))


def metrics(server: Server) -> Rendered:
    headers = {"content-type": "text/plain; version=0.0.4; charset=utf-8"}
    return Rendered(200, headers, [server.telemetry.exposition()])


PROBES = (
    Probe("/health", "Whether the process is alive", health),
    Probe("/ready", "Whether it is warmed up and able to work", ready),
    Probe("/metrics", "Prometheus metrics", metrics, response=None, public=False),
)
