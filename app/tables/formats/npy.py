"""NumPy's array format. Nothing is ever unpickled."""

import io
import math
from tokenize import TokenError

import numpy as np
from numpy.lib import format as npy

from app.engine.context import Context
from app.errors import Unreadable, Unusable
from app.limits import check_shape
from app.tables.columns.vectors import as_floats
from app.tables.table import Grid, Reading, Table

_HEADER_BYTES = 1 << 16  # Only this much is copied to read the header, which is far shorter.


def read_npy(body: bytes | memoryview, reading: Reading, context: Context) -> Table:
    stream = io.BytesIO(body[:_HEADER_BYTES])
    try:
        is_version_1 = npy.read_magic(stream) == (1, 0)
        read_header = npy.read_array_header_1_0 if is_version_1 else npy.read_array_header_2_0
        shape, by_column, dtype = read_header(stream)
    except ValueError, SyntaxError, TokenError, TypeError:
        raise Unreadable("unreadable_file", "The npy file's header is damaged.") from None
    if dtype.kind not in "fiub" or len(shape) not in (1, 2) or min(shape) < 0:
        raise Unusable(
            "not_a_number",
            f"The npy file holds a {len(shape)}-dimensional array of {dtype.name}. "
            "Send real numbers in one or two dimensions.",
        )
    size, held = math.prod(shape), len(body) - stream.tell()
    if size * dtype.itemsize != held:
        raise Unreadable(
            "unreadable_file",
            f"The npy file declares {size * dtype.itemsize:,} bytes of data but holds {held:,}.",
        )
    check_shape(shape[0], math.prod(shape[1:]))
    flat = np.frombuffer(body, dtype, size, stream.tell())
    array = flat.reshape(shape, order="F" if by_column else "C")
    floats = as_floats(array)
    return Grid(floats, reading.columns, is_view=floats is array)
