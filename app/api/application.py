"""The FastAPI application."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from functools import cache, partial
from pathlib import Path

from fastapi import FastAPI, Request, Response
from fastapi.middleware.cors import CORSMiddleware
from fastapi.responses import FileResponse
from fastapi.staticfiles import StaticFiles
from fastapi_offline import FastAPIOffline
from starlette.exceptions import HTTPException
from starlette.routing import Route

from app.api.access import Access
from app.api.endpoint import handle, handle_job
from app.api.middleware import RequestMiddleware
from app.api.openapi import RESPONSE_HEADERS, document
from app.api.operations import JOB_OPERATIONS, OPERATIONS
from app.api.probes import PROBES
from app.api.problems import problem
from app.api.reply import Reply
from app.api.server import Server
from app.settings import Settings

_STATIC = Path(__file__).with_name("static")
_PAGE_POLICY = (
    "default-src 'self'; img-src data:; style-src 'self' 'unsafe-inline'; frame-ancestors 'none'"
)
# FastAPI's own would export URLs, which hold callers' options, and looks for providers each request.
_NO_TELEMETRY = dict.fromkeys(("tracing", "metrics", "logs", "auto_configure"), False)
_PAGES = ("/", "/docs", "/openapi.json")  # they hold no data, and ask for the key themselves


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
    path = request.scope["path"].removeprefix(request.scope["root_path"])
    routes = [route for route in request.app.routes if isinstance(route, Route)]
    allowed = (route.methods or () for route in routes if route.path_regex.match(path))
    reply.headers["allow"] = ", ".join(sorted(set[str]().union(*allowed)))
    return reply


def create_app(settings: Settings | None = None) -> FastAPI:
    chosen = settings or Settings()
    access = Access(chosen)
    if any(
        op.path.startswith(f"{chosen.root_path}/")
        for op in (*OPERATIONS, *JOB_OPERATIONS)
        if chosen.root_path
    ):
        raise ValueError("KINDRED_ROOT_PATH cannot be told from a route that begins like it")

    @asynccontextmanager
    async def lifespan(app: FastAPI) -> AsyncIterator[None]:
        app.state.server = Server(chosen, access)
        yield
        await app.state.server.drain()

    app: FastAPI = FastAPIOffline(
        title="Kindred",
        lifespan=lifespan,
        redoc_url=None,
        telemetry=_NO_TELEMETRY,
    )
    built_in = list(app.router.routes)
    app.router.routes.clear()
    # Routes are tried in order, so those that answer in microseconds come first.
    for operation in sorted(OPERATIONS, key=lambda operation: not operation.may_run_inline):
        # Plain routes: FastAPI's own body parsing is many times slower than the work itself.
        app.router.add_route(
            operation.path, partial(handle, operation), [operation.method], operation.run.__name__
        )
    for job in JOB_OPERATIONS:
        app.router.add_route(job.path, partial(handle_job, job), [job.method], job.run.__name__)
    for probe in PROBES:
        app.router.add_route(probe.path, probe.handle)
    app.router.add_route("/", _page)
    app.mount("/static", StaticFiles(directory=_STATIC))
    app.router.routes += built_in
    app.add_exception_handler(HTTPException, _no_route)
    public = {*_PAGES, *(probe.path for probe in PROBES if probe.public)}
    app.add_middleware(
        RequestMiddleware, access=access, root_path=chosen.root_path, public_paths=public
    )
    if chosen.origins():  # outermost, since a browser's preflight carries no key
        app.add_middleware(
            CORSMiddleware,
            allow_origins=chosen.origins(),
            allow_methods=["*"],
            allow_headers=["*"],
            expose_headers=list(RESPONSE_HEADERS),
        )
    app.openapi = cache(document)  # type: ignore[method-assign]
    return app
