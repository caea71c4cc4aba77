"""When two answers are the same. Types, shapes, integers, strings, NaN and infinities must always match."""

import enum

import numpy as np

from differential.draw import BF16, F16, F32, F64


class Closeness(enum.Enum):
    """How far floats may be apart."""

    EXACT = 0  # data is moved, chosen or rounded once
    ELEMENT = 1  # relative to each element
    SUM = 2  # relative to the largest element, as the rounding error of a sum is
    GRAPH = 3  # the same, through several nodes that compute in float
    INT8 = 4  # the same, where a few products are rounded to 7 or 8 bits


TOLERANCES = {
    Closeness.ELEMENT: {F64: 1e-12, F32: 4e-6, F16: 2e-3, BF16: 1.6e-2},
    Closeness.SUM: {F64: 1e-10, F32: 3e-5, F16: 2e-3, BF16: 1.6e-2},
    Closeness.GRAPH: {F64: 2e-4, F32: 2e-4, F16: 1.2e-3, BF16: 8e-3},
    Closeness.INT8: {F32: 0.08},
}
# Results that cancel to almost nothing are held to the error of a result of this size.
SMALLEST_SCALE = {Closeness.ELEMENT: 0.25, Closeness.SUM: 1, Closeness.GRAPH: 1, Closeness.INT8: 1}


def mismatches(actual, expected, closeness):
    """A mask over two arrays of one shape."""
    if actual.dtype.kind in "iubOc":
        return np.asarray(actual != expected)
    tolerance = TOLERANCES.get(closeness, {}).get(actual.dtype, 0)
    actual, expected = actual.astype(F64), expected.astype(F64)
    scale = np.where(np.isfinite(expected), abs(expected), 0)
    if closeness != Closeness.ELEMENT:
        scale = scale.max(initial=0)
    allowed = tolerance * np.maximum(scale, SMALLEST_SCALE.get(closeness, 0))
    return ~(
        (actual == expected) | (abs(actual - expected) <= allowed) | (np.isnan(actual) & np.isnan(expected))
    )


def tensor_difference(actual, expected, closeness):
    if actual is expected:
        return None
    expected = expected.astype(object) if expected.dtype.kind == "U" else expected
    if (actual.dtype, actual.shape) != (expected.dtype, expected.shape):
        return f"{actual.dtype}{list(actual.shape)} against {expected.dtype}{list(expected.shape)}"
    if actual.tobytes() == expected.tobytes():
        return None
    wrong = mismatches(actual, expected, closeness)
    if not wrong.any():
        return None
    first = tuple(np.argwhere(wrong)[0].tolist())
    return f"{wrong.sum()} of {wrong.size} differ, at {list(first)} {actual[first]} against {expected[first]}"


def difference(actual, expected, closeness):
    """The first difference between two tensors or lists of values, in words; None if there is none."""
    if not isinstance(actual, list):
        return tensor_difference(actual, np.asarray(expected), closeness)
    if not isinstance(expected, list | tuple) or len(actual) != len(expected):
        return "the numbers of values differ"
    for i, pair in enumerate(zip(actual, expected, strict=True)):
        if found := difference(*pair, closeness):
            return f"value {i}: {found}"
    return None
