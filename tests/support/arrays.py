"""Inputs for tests of operators that move elements and compute nothing."""

import numpy as np

from support.models import RNG

# One type for each size of element.
SIZED_TYPES = [np.uint8, np.float16, np.float32, np.int64, np.complex128, object]


def ints(*values):
    return np.array(values, np.int64)


def filled(*shape, dtype=np.float32):
    """Values that every type holds exactly, varied enough to show a misplaced element."""
    values = np.asarray(RNG.integers(1, 120, shape))
    if dtype is object:
        return values.astype(str).astype(object)
    return np.asarray(values * (1 + 2j) if np.dtype(dtype).kind == "c" else values).astype(dtype)
