"""Compiled kernels: their folder may be damaged, read-only, shared, or made for another CPU."""

import os
import shutil
import subprocess
import sys

from app.api import server
from app.engine.kernels.compiling import target
from app.engine.kernels.compiling.cache import folder_of
from app.engine.kernels.compiling.loading import all_kernels
from app.engine.kernels.compiling.target import X86_LEVELS, Target, choose_target
from tests.support import problem, serve, wait_for

START = """
import numba.core.event as event
from app.engine.kernels.compiling.loading import compile_all
with event.install_recorder("numba:run_pass") as compiler:
    compile_all(1, on_damage=print)
print("compiled here" if compiler.buffer else "loaded")
"""


def copied_cache(folder):
    """Copy the cache, and give each kernel's place in the copy."""
    places = {}
    for kernel in all_kernels():
        own = folder_of(kernel.py_func)
        places[kernel.__name__] = shutil.copytree(own, folder / own.relative_to(target.CACHE_ROOT))
    return places


def start(folder, code=START):
    environment = os.environ | {"NUMBA_CACHE_DIR": str(folder)}
    return subprocess.Popen([sys.executable, "-c", code], env=environment, stdout=subprocess.PIPE)


def said(process):
    words = process.communicate()[0].decode().splitlines()
    assert process.returncode == 0
    return words


def test_a_damaged_cache_is_mended(tmp_path):
    places = copied_cache(tmp_path)
    for name, suffix in (("cut_json_value", "nbi"), ("find_records", "nbc")):
        next(places[name].glob(f"*.{suffix}")).write_bytes(b"")
    assert said(start(tmp_path)) == ["find_records", "cut_json_value", "compiled here"]
    assert said(start(tmp_path)) == ["loaded"]


def test_servers_that_start_together_have_workers_fill_one_cache(tmp_path):
    places = copied_cache(tmp_path)
    for name in (
        "_merge",
        "merge_down",
        "own_distances",
    ):  # a callee, its caller, and two signatures
        shutil.rmtree(places[name])
    assert list(map(said, [start(tmp_path), start(tmp_path)])) == [["loaded"], ["loaded"]]


def test_a_cache_that_cannot_be_written_is_still_read(tmp_path):
    places = copied_cache(tmp_path)
    shutil.rmtree(places["find_records"])
    places["find_records"].touch()  # Not even root can make a folder here.
    refusing = "import os; os.makedirs = lambda *_, **__: open('/')\n"
    count = (
        "print(len({e.data['qualname'] for _, e in compiler.buffer} & {'assign', 'find_records'}))"
    )
    assert said(start(tmp_path, refusing + START + count)) == ["find_records", "compiled here", "1"]


def test_a_cpu_takes_the_best_build_that_it_can_run(tmp_path, monkeypatch):
    monkeypatch.setattr(target, "CACHE_ROOT", tmp_path)
    monkeypatch.setattr(target, "LEVELS", X86_LEVELS)
    best, middle, least = X86_LEVELS
    new, old = Target("new", f"{best.features},+more"), Target("old", f"{middle.features},-avx512f")
    assert choose_target(new) == new
    for level in (best, least):
        level.folder.mkdir()
    assert (choose_target(new), choose_target(old)) == (best, least)
    for built in (middle, new):
        built.folder.mkdir()
    assert (choose_target(new), choose_target(old)) == (new, middle)


def test_a_failed_warm_up_is_logged_and_fails_the_probes(monkeypatch, capsys):
    monkeypatch.setattr(server, "compile_all", lambda *_: 1 / 0)
    with serve(ready=False) as api:
        wait_for(lambda: api.get("/health").status_code == 503)
        assert "could not be compiled" in problem(api.get("/ready"), 503)
        problem(api.post("/cluster", json=[0, 1]), 503)
    assert "ZeroDivisionError" in capsys.readouterr().err
