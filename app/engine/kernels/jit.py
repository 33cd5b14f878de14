"""How a function becomes a kernel. Its annotations are its signatures."""

import importlib
from collections.abc import Callable
from typing import Any, cast, get_type_hints

import numba
import numpy as np
from numba import types

importlib.import_module("app.engine.kernels.compiling.target")  # Numba reads its CPU only once.


as_index = cast(Callable[[Any], int], np.int64)  # one integer type means one build of a helper

_SCALARS = {int: types.int64, float: types.float64, bool: types.boolean}
_OPTIONS: dict[str, Any] = {"nogil": True, "error_model": "numpy", "no_cfunc_wrapper": True}
KERNELS: list[Any] = []


def kernel[Function: Callable[..., Any]](function: Function) -> Function:
    """Make a kernel: compiled ahead of use, cached on disk, and called from Python or a kernel."""
    dispatcher = numba.njit(_nrt=True, **_OPTIONS)(function)
    KERNELS.append(dispatcher)
    return cast(Function, dispatcher)


def helper[Function: Callable[..., Any]](function: Function) -> Function:
    """Make a part of a kernel. It cannot allocate, which spares it all reference counting."""
    return cast(Function, numba.njit(_nrt=False, no_cpython_wrapper=True, **_OPTIONS)(function))


def inline[Function: Callable[..., Any]](function: Function) -> Function:
    """Make a helper that is always inlined, for an innermost loop."""
    options = {"_nrt": False, "no_cpython_wrapper": True, "forceinline": True, **_OPTIONS}
    return cast(Function, numba.njit(**options)(function))


def signatures(function: Callable[..., Any]) -> list[tuple[Any, ...]]:
    hints = get_type_hints(function, include_extras=True)
    choices = [_numba_types(hint) for name, hint in hints.items() if name != "return"]
    return [
        tuple(options[variant % len(options)] for options in choices)
        for variant in range(max(map(len, choices)))
    ]


def _numba_types(hint: Any) -> tuple[Any, ...]:
    if hint in _SCALARS:
        return (_SCALARS[hint],)
    if hasattr(hint, "_fields"):
        fields = get_type_hints(hint, include_extras=True).values()
        return (types.BaseTuple.from_types([_numba_types(field)[0] for field in fields], hint),)
    return tuple(
        types.Array(numba.from_dtype(np.dtype(dtype)), dimensions, "C", readonly=readonly)
        for dtype, dimensions, readonly in hint.__metadata__
    )


def with_numpy[Function: Callable[..., Any]](allocator: Function) -> Function:
    """Run a kernel by NumPy, whose large arrays get huge pages and fill several times faster."""
    return cast(Function, allocator.py_func)  # type: ignore[attr-defined]
