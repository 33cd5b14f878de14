"""The FastAPI application."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from functools import cache, partial
from pathlib import Path

from fastapi import FastAPI, Request, Response
from fastapi.responses import FileResponse
from fastapi.staticfiles import StaticFiles
from fastapi_offline import FastAPIOffline
from starlette.exceptions import HTTPException
from starlette.routing import Route

from app import __version__
from app.api.endpoint import handle, handle_job
from app.api.gate import Gate
from app.api.openapi import document
from app.api.operations import JOB_OPERATIONS, OPERATIONS
from app.api.problems import problem
from app.api.reply import Reply
from app.api.service import Service
from app.reports.render import as_json
from app.settings import Settings

_STATIC = Path(__file__).with_name("static")
_PAGE_POLICY = (
    "default-src 'self'; img-src data:; style-src 'self' 'unsafe-inline'; frame-ancestors 'none'"
)
# FastAPI's own would export URLs, which hold callers' options, and looks for providers each request.
_NO_TELEMETRY = dict.fromkeys(("tracing", "metrics", "logs", "auto_configure"), False)
PROBES = {
    "/health": "Whether the process is alive",
    "/ready": "Whether it is warmed up and able to work",
    "/metrics": "Prometheus metrics",
}


def _probe(request: Request) -> Service:
    request.scope["kindred"]["route"] = f"GET {request.scope['path']}"
    service: Service = request.app.state.service
    return service


async def _health(request: Request) -> Response:
    _probe(request)
    return Reply(as_json({"status": "ok", "version": __version__}))


async def _ready(request: Request) -> Response:
    service = _probe(request)
    if not service.warm:
        return Reply(
            problem(
                503,
                "warming_up",
                "The kernels are being compiled, which happens once for each machine.",
            )
        )
    if not service.store_is_up:
        return Reply(problem(503, "store_unavailable", "The store cannot be reached."))
    return Reply(as_json({"status": "ready", "version": __version__}))


async def _metrics(request: Request) -> Response:
    return Response(_probe(request).telemetry.exposition(), media_type="text/plain; version=0.0.4")


async def _page(_: Request) -> Response:
    return FileResponse(_STATIC / "index.html", headers={"content-security-policy": _PAGE_POLICY})


async def _no_route(request: Request, error: Exception) -> Response:
    assert isinstance(error, HTTPException)
    if error.status_code != 405:
        return Reply(
            problem(error.status_code, "not_found", "There is no such route. /docs lists them all.")
        )
    reply = Reply(
        problem(
            405,
            "method_not_allowed",
            f"This route does not take {request.method[:20]}. /docs lists them all.",
        )
    )
    routes = [route for route in request.app.routes if isinstance(route, Route)]
    allowed = (
        route.methods or () for route in routes if route.path_regex.match(request.scope["path"])
    )
    reply.headers["allow"] = ", ".join(sorted(set[str]().union(*allowed)))
    return reply


def create_app(settings: Settings | None = None) -> FastAPI:
    chosen = settings or Settings()

    @asynccontextmanager
    async def lifespan(app: FastAPI) -> AsyncIterator[None]:
        app.state.service = Service(chosen)
        yield
        await app.state.service.drain()

    app: FastAPI = FastAPIOffline(
        title="Kindred", lifespan=lifespan, redoc_url=None, telemetry=_NO_TELEMETRY
    )
    built_in = list(app.router.routes)
    app.router.routes.clear()
    for operation in OPERATIONS:
        # Plain routes: FastAPI's own body parsing is many times slower than the work itself.
        app.router.add_route(
            operation.path, partial(handle, operation), [operation.method], operation.run.__name__
        )
    for job in JOB_OPERATIONS:
        app.router.add_route(job.path, partial(handle_job, job), [job.method], job.run.__name__)
    app.router.add_route("/metrics", _metrics)
    app.router.add_route("/health", _health)
    app.router.add_route("/ready", _ready)
    app.router.add_route("/", _page)
    app.mount("/static", StaticFiles(directory=_STATIC))
    app.router.routes += built_in
    app.add_exception_handler(HTTPException, _no_route)
    app.add_middleware(Gate, settings=chosen)
    app.openapi = cache(lambda: document(OPERATIONS, PROBES))  # type: ignore[method-assign]
    return app
