"""Compiled kernels on disk: a folder for each, which may be shared or read-only."""

import hashlib
import inspect
import re
import sys
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any

import numba
from numba.core import caching

from app.engine.kernels.compiling.target import TARGET, Target
from app.engine.kernels.jit import signatures

_OWN_IMPORT = re.compile(r"^from (app\.[\w.]+) import", re.MULTILINE)
_COMPILER = f"{sys.implementation.cache_tag} {numba.__version__}"


def folder_of(function: Callable[..., Any], target: Target = TARGET) -> Path:
    # Numba notices edits to a kernel's own file only, so the folder is named for its callees too.
    return target.folder / f"{function.__name__}-{_fingerprint(function.__module__)}"


def is_cached(kernel: Any, target: Target = TARGET) -> bool:
    builds = folder_of(kernel.py_func, target).glob("*.nbc")
    return len(list(builds)) >= len(set(signatures(kernel.py_func)))


def load_or_compile(kernel: Any) -> None:
    """Give a kernel the signatures that it declares, and forbid any other."""
    if isinstance(kernel._cache, caching.NullCache):
        kernel._cache = _Cache(kernel.py_func)
    for signature in signatures(kernel.py_func):
        kernel.compile(signature)
    kernel.disable_compile()


def compile_afresh(kernel: Any) -> None:
    try:
        kernel._cache.flush()
        load_or_compile(kernel)
    except OSError:  # The cache cannot be written, as on a full disk.
        kernel._cache.disable()
        load_or_compile(kernel)


@cache
def _fingerprint(module: str) -> str:
    """Hash a module's code and that of every module of ours that it imports."""
    code = inspect.getsource(sys.modules[module])
    imported = map(_fingerprint, _OWN_IMPORT.findall(code))
    return hashlib.sha256("".join([_COMPILER, code, *imported]).encode()).hexdigest()[:16]


class _Locator(caching.UserProvidedCacheLocator):  # type: ignore[misc]
    """Numba's own locators pass over a folder that they cannot write, however full it is."""

    @classmethod
    def from_function(cls, function: Callable[..., Any], file: str) -> _Locator:
        locator = cls(function, file)
        locator._cache_path = str(folder_of(function))
        return locator


class _Files(caching.CompileResultCacheImpl):  # type: ignore[misc]
    _locator_classes = (_Locator,)


class _Cache(caching.FunctionCache):  # type: ignore[misc]
    _impl_class = _Files
