"""Making every kernel ready before the first request, so that none waits for the compiler.

Worker processes do the compiling, since the compiler never gives its memory back.
"""

import importlib
import os
import pkgutil
import subprocess
import sys
import threading
from collections.abc import Callable
from contextlib import ExitStack, suppress
from typing import Any

from app.engine import kernels
from app.engine.kernels.compiling.cache import compile_afresh, folder_of, is_cached, load_or_compile
from app.engine.kernels.compiling.target import TARGET, Target
from app.engine.kernels.jit import KERNELS

Progress = Callable[[int, int], None]  # kernels done, of how many

WORKER_BYTES = 450 << 20
_MOST_WORKERS = 4  # More would only wait, as kernels call each other.
_PROGRESS_SECONDS = 3
_lock = threading.Lock()


def all_kernels() -> list[Any]:
    """List the kernels in order of definition, which puts callees before their callers."""
    for module in pkgutil.walk_packages(kernels.__path__, f"{kernels.__name__}."):
        if not module.name.startswith(str(__package__)):
            importlib.import_module(module.name)
    _without_blas()
    return KERNELS


def compile_all(
    n_workers: int = 1,
    on_progress: Progress = lambda *_: None,
    on_damage: Callable[[str], None] = lambda _: None,
) -> None:
    """Load every kernel. What workers could not leave in the cache, intact, is compiled here."""
    with _lock:
        if pending := [kernel for kernel in all_kernels() if kernel._can_compile]:
            fill_cache(TARGET, n_workers, on_progress)
        for kernel in pending:
            try:
                load_or_compile(kernel)
            except Exception:  # Unpickling a damaged file may raise anything.
                on_damage(kernel.py_func.__name__)
                compile_afresh(kernel)


def fill_cache(target: Target, n_workers: int, on_progress: Progress) -> bool:
    """Have workers compile what the cache lacks, and say whether it is then complete."""
    every = all_kernels()

    def missing() -> list[Any]:
        return [kernel for kernel in every if not is_cached(kernel, target)]

    with suppress(OSError), ExitStack() as running:
        for kernel in (wanted := missing()):
            os.makedirs(folder_of(kernel.py_func, target), exist_ok=True)
        count = min(max(n_workers, 1), _MOST_WORKERS, len(wanted))
        for worker in [running.enter_context(_start_worker(target)) for _ in range(count)]:
            while worker.poll() is None:
                on_progress(len(every) - len(missing()), len(every))
                with suppress(subprocess.TimeoutExpired):
                    worker.wait(_PROGRESS_SECONDS)
    return not missing()


def _start_worker(target: Target) -> subprocess.Popen[bytes]:
    settings = {"NUMBA_CPU_NAME": target.cpu, "NUMBA_CPU_FEATURES": target.features}
    return subprocess.Popen(
        [sys.executable, "-P", "-m", f"{__package__}.worker"],
        env=os.environ | settings | {"PYTHONPATH": os.pathsep.join(sys.path)},
        stdin=subprocess.PIPE,  # It ends when this closes, even if we are killed.
        start_new_session=True,
    )


def _without_blas() -> None:
    """Set Numba up without its probe for SciPy's BLAS: half a second, for nothing a kernel uses."""
    name = "scipy.linalg.cython_blas"
    if name not in sys.modules:
        sys.modules[name] = None  # type: ignore[assignment]  # makes the import fail at once
        try:
            importlib.import_module("numba.np.arraymath")
        finally:
            del sys.modules[name]
