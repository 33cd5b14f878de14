"""The FastAPI application."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from functools import cache, partial

from fastapi import FastAPI, Request, Response
from fastapi_offline import FastAPIOffline
from starlette.exceptions import HTTPException

from app import __version__
from app.api.endpoint import Reply, handle
from app.api.openapi import document
from app.api.operations import OPERATIONS
from app.api.problems import problem
from app.api.service import Service
from app.reports.json_view import json_chunks
from app.reports.render import Rendered
from app.settings import Settings

PROBES = {
    "/health": "Whether the process is alive",
    "/ready": "Whether it is warmed up and able to work",
}


def _status(status: str) -> Response:
    return Reply(
        Rendered(
            200,
            {"content-type": "application/json"},
            json_chunks({"status": status, "version": __version__}),
        )
    )


async def _health(_: Request) -> Response:
    return _status("ok")


async def _ready(request: Request) -> Response:
    if request.app.state.service.ready:
        return _status("ready")
    return Reply(
        problem(
            503,
            "warming_up",
            "The kernels are being compiled, which happens once for each machine.",
        )
    )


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
    reply.headers.update(error.headers or {})
    return reply


async def _fault(_: Request, __: Exception) -> Response:
    return Reply(problem(500, "internal_error", "Kindred failed. The cause is in its log."))


def create_app(settings: Settings | None = None) -> FastAPI:
    @asynccontextmanager
    async def lifespan(app: FastAPI) -> AsyncIterator[None]:
        app.state.service = Service(settings or Settings())
        yield

    app: FastAPI = FastAPIOffline(title="Kindred", lifespan=lifespan, redoc_url=None)
    built_in = list(app.router.routes)
    app.router.routes.clear()
    for operation in OPERATIONS:
        # Plain routes: FastAPI's own body parsing is many times slower than the work itself.
        app.router.add_route(
            operation.path, partial(handle, operation), [operation.method], operation.run.__name__
        )
    app.router.add_route("/health", _health)
    app.router.add_route("/ready", _ready)
    app.router.routes += built_in
    app.add_exception_handler(HTTPException, _no_route)
    app.add_exception_handler(Exception, _fault)
    app.openapi = cache(lambda: document(OPERATIONS, PROBES))  # type: ignore[method-assign]
    return app
