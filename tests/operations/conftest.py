import glob
import os
import shutil
import socket
import subprocess
import tempfile
import uuid

import psycopg
import pytest

from tests.support import lacking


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


@pytest.fixture(params=["sqlite", "postgresql"])
def store(request, tmp_path):
    if request.param == "sqlite":
        return str(tmp_path)
    server, name = request.getfixturevalue("postgres"), f"test_{uuid.uuid4().hex}"
    with psycopg.connect(f"{server}/postgres", autocommit=True) as connection:
        connection.execute(f"CREATE DATABASE {name}")
    return f"{server}/{name}"
