"""The types of array that the engine passes around. All are C-ordered.

Each alias also says which builds a kernel needs, so a kernel's annotations are its signatures.
"""

from typing import Annotated, Any, NamedTuple

import numpy as np
from numpy.typing import NDArray


class ArrayType(NamedTuple):
    dtype: str
    dimensions: int
    readonly: bool = False


Vector = Annotated[NDArray[np.float64], ArrayType("float64", 1)]
Matrix = Annotated[NDArray[np.float64], ArrayType("float64", 2)]
Cube = Annotated[NDArray[np.float64], ArrayType("float64", 3)]
Vector32 = Annotated[NDArray[np.float32], ArrayType("float32", 1)]
Matrix32 = Annotated[NDArray[np.float32], ArrayType("float32", 2)]
Cube32 = Annotated[NDArray[np.float32], ArrayType("float32", 3)]
Labels = Annotated[NDArray[np.int32], ArrayType("int32", 1)]
LabelMatrix = Annotated[NDArray[np.int32], ArrayType("int32", 2)]
Indices = Annotated[NDArray[np.int64], ArrayType("int64", 1)]
CountMatrix = Annotated[NDArray[np.int64], ArrayType("int64", 2)]
Mask = Annotated[NDArray[np.bool_], ArrayType("bool", 1)]
MaskMatrix = Annotated[NDArray[np.bool_], ArrayType("bool", 2)]
Bytes = Annotated[NDArray[np.uint8], ArrayType("uint8", 1)]
Text = Annotated[NDArray[np.uint8], ArrayType("uint8", 1, readonly=True)]

_ROWS_64, _ROWS_32 = (ArrayType(dtype, 2, readonly=True) for dtype in ("float64", "float32"))
Data64 = Annotated[NDArray[Any], _ROWS_64]
Data32 = Annotated[NDArray[Any], _ROWS_32]
# The caller's rows, in the precision they came in: a kernel that takes them is built twice.
Data = Annotated[NDArray[Any], _ROWS_64, _ROWS_32]

STOP, PAUSE = range(2)  # places in the `Bytes` through which work is signalled
