import glob
import os
import shutil
import socket
import subprocess
import tempfile

import pytest
from hypothesis import HealthCheck, settings

from app.engine.context import Context
from app.engine.kernels.compiling.loading import compile_all
from app.engine.workers import Workers
from app.runtime.quota import cpu_quota
from tests.support import lacking, serve

settings.register_profile(
    "kindred",
    derandomize=True,
    deadline=None,
    database=None,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("kindred")


@pytest.fixture(scope="session", autouse=True)
def _kernels():
    compile_all(cpu_quota())


@pytest.fixture(scope="session")
def context():
    return Context(Workers(3))


@pytest.fixture(scope="session")
def api():
    with serve(threads=4) as client:
        yield client


@pytest.fixture(scope="session")
def postgres():
    folders = os.pathsep.join([os.environ["PATH"], *glob.glob("/usr/lib/postgresql/*/bin")])
    initdb, control = (shutil.which(program, path=folders) for program in ("initdb", "pg_ctl"))
    if not initdb or not control:
        lacking("PostgreSQL")
    user = "nobody" if os.geteuid() == 0 else None  # it refuses to run as root
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    with tempfile.TemporaryDirectory() as folder:
        if user:
            shutil.chown(folder, user)

        def run(*command):
            subprocess.run(
                [*command, "-D", f"{folder}/data"],
                user=user,
                cwd=folder,
                check=True,
                stdout=subprocess.DEVNULL,
            )

        run(initdb, "-U", "kindred", "-A", "trust", "-E", "UTF8", "--no-sync")
        run(control, "start", "-l", f"{folder}/log", "-o", f"-p {port} -h 127.0.0.1 -k {folder}")
        yield f"postgresql://kindred@127.0.0.1:{port}"
        run(control, "stop", "-m", "immediate")


def pytest_collection_modifyitems(items):
    """Begin with the tests that take minutes, so that no process is left alone with one at the end."""
    items.sort(key=lambda item: item.get_closest_marker("long") is None)
