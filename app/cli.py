"""The `kindred` command."""

import argparse
import gc
import json
import math
import os
import sys
from typing import TYPE_CHECKING

from app import __version__

if TYPE_CHECKING:
    from app.settings import Settings

_LOGGING = {
    "version": 1,
    "disable_existing_loggers": False,
    "handlers": {"lines": {"class": "app.api.telemetry.JsonLines"}},
    "loggers": {"uvicorn": {"handlers": ["lines"], "level": "INFO", "propagate": False}},
}


def main() -> None:
    parser = argparse.ArgumentParser(
        prog="kindred", description="K-means, outliers and nearest neighbours over HTTP."
    )
    parser.add_argument("--version", action="version", version=__version__)
    commands = parser.add_subparsers(required=True)
    serve = commands.add_parser("serve", help="run the service")
    serve.add_argument("--host", default="127.0.0.1")
    serve.add_argument("--port", type=int, default=8000)
    serve.set_defaults(run=_serve)
    build = commands.add_parser(
        "compile", help="compile the kernels now, so that the first start is quick"
    )
    build.add_argument(
        "--portable", action="store_true", help="for every common CPU of this architecture"
    )
    build.set_defaults(run=_compile)
    for name, about in (
        ("backup", "copy the store, even while it is in use, into a new folder"),
        ("restore", "copy a backup into the store, which must be empty"),
    ):
        command = commands.add_parser(name, help=about)
        command.add_argument("folder")
        command.set_defaults(run=_copy, restoring=name == "restore")
    commands.add_parser("openapi", help="print the OpenAPI document").set_defaults(run=_openapi)
    arguments = parser.parse_args()
    if sys.platform == "win32":
        sys.exit("Kindred does not run on Windows itself. Use WSL or the container.")
    arguments.run(arguments)


# Each command imports what it needs, so that `--help` answers at once.
def _settings() -> Settings:
    from app.settings import Settings

    try:
        return Settings()
    except ValueError as error:
        sys.exit(f"The KINDRED_* settings are wrong. {error}")


def _serve(arguments: argparse.Namespace) -> None:
    gc.disable()  # imports make objects that last; the service turns it on again once it is warm
    import uvicorn

    settings = _settings()
    if settings.threads:
        os.environ.setdefault("POLARS_MAX_THREADS", str(settings.threads))
    from app.api.connection import IDLE_SECONDS, Connection

    uvicorn.run(
        "app.main:app",
        host=arguments.host,
        port=arguments.port,
        log_config=_LOGGING,
        access_log=False,
        server_header=False,
        proxy_headers=False,
        http=Connection,
        ws="none",
        timeout_keep_alive=IDLE_SECONDS,
        timeout_graceful_shutdown=math.ceil(settings.drain_seconds),
    )


def _copy(arguments: argparse.Namespace) -> None:
    from app.errors import KindredError
    from app.store.backup import copy_store

    places = _settings().store.get_secret_value(), arguments.folder
    try:
        count = copy_store(*(reversed(places) if arguments.restoring else places))
    except (KindredError, OSError, ValueError) as error:
        sys.exit(f"Nothing was copied: {error}")
    print(f"Copied {count:,} models, data sets and job results.")


def _compile(arguments: argparse.Namespace) -> None:
    from app.engine.kernels.compiling.loading import WORKER_BYTES, fill_cache
    from app.engine.kernels.compiling.target import LEVELS, TARGET
    from app.runtime.quota import cpu_quota, memory_budget

    def show(done: int, total: int) -> None:
        print(f"{target.cpu}: {done} of {total} kernels", file=sys.stderr)

    for target in LEVELS if arguments.portable else [TARGET]:
        if not fill_cache(target, min(cpu_quota(), memory_budget() // WORKER_BYTES), show):
            sys.exit(f"The kernels could not all be compiled into {target.folder}.")


def _openapi(_: argparse.Namespace) -> None:
    from app.main import app

    json.dump(app.openapi(), sys.stdout, indent=1)
    sys.stdout.write("\n")
