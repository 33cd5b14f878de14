"""A process that compiles kernels into the cache, beside any others that share it."""

import fcntl
import gc
import itertools
import os
import secrets
import threading
import time
from collections import Counter
from contextlib import suppress
from functools import cache
from typing import Any

from numba.core import bytecode, codegen
from numba.core.registry import cpu_target

from app.engine.kernels.compiling.cache import folder_of, is_cached, load_or_compile
from app.engine.kernels.compiling.loading import all_kernels
from app.engine.kernels.jit import KERNELS

_PAUSE_SECONDS = 0.05


def main() -> None:
    threading.Thread(target=_end_with_parent, daemon=True).start()
    pending = _longest_chains_first(all_kernels())
    _skip_what_only_running_needs()
    # Symbols are told apart by this count, and those of several workers will meet in one process.
    bytecode.FunctionIdentity._unique_ids = itertools.count(secrets.randbits(40))
    gc.set_threshold(50_000)
    while pending := [kernel for kernel in pending if not is_cached(kernel)]:
        if not any(map(_compile_if_free, pending)):
            time.sleep(_PAUSE_SECONDS)


def _end_with_parent() -> None:
    os.read(0, 1)
    os._exit(1)


def _compile_if_free(kernel: Any) -> bool:
    """Compile a kernel, unless another worker is at it or at one that it calls."""
    callees = [each for each in KERNELS if each in _callees(kernel)]
    if not all(map(is_cached, callees)):
        return False
    with suppress(BlockingIOError), open(folder_of(kernel.py_func) / "lock", "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        for each in (*callees, kernel):
            if each._can_compile:
                load_or_compile(each)
        if not is_cached(kernel):
            raise SystemExit(f"The kernel {kernel.__name__} cannot be cached.")
        return True
    return False


@cache
def _callees(function: Any) -> set[Any]:
    """Find the kernels and helpers that a compiled function calls, at any depth."""
    named = map(function.py_func.__globals__.get, function.py_func.__code__.co_names)
    direct = {each for each in named if hasattr(each, "py_func") and each is not function}
    return direct.union(*map(_callees, direct))


def _longest_chains_first(kernels: list[Any]) -> list[Any]:
    """Begin with what others wait for, so that no worker is left alone with it at the end."""
    above = Counter[Any]()
    for kernel in reversed(kernels):
        for callee in _callees(kernel):
            above[callee] = max(above[callee], above[kernel] + 1)
    return sorted(kernels, key=lambda kernel: -above[kernel] - bool(_callees(kernel) & {*kernels}))


def _skip_what_only_running_needs() -> None:
    """Keep Numba from optimising and assembling each helper alone, and again in every kernel."""
    cpu_target.target_context.refresh()  # Numba's own runtime is built in full, before the change.
    library, names = codegen.JITCodeLibrary, {kernel.__qualname__ for kernel in KERNELS}
    optimise, assemble = library._optimize_final_module, library._finalize_final_module
    add_module = library.add_ir_module

    def optimise_kernels(self: Any) -> None:
        if self.name in names:
            optimise(self)

    def assemble_kernels(self: Any) -> None:
        if self.name in names:
            assemble(self)
        self._finalized = True

    def keep_wrappers_plain(self: Any, module: Any) -> None:
        # The wrapper for Python would otherwise get a second copy of the whole kernel.
        for function in module.functions:
            if function.blocks and function.name.startswith("_ZN7cpython"):
                function.attributes.add("noinline")
                function.attributes.add("optnone")
        add_module(self, module)

    library._optimize_final_module = optimise_kernels
    library._finalize_final_module = assemble_kernels
    library.add_ir_module = keep_wrappers_plain
    codegen.JITCPUCodegen.set_env = lambda *_: None


if __name__ == "__main__":
    main()
