"""The head that support/echo.c reads, and tensors for its signatures."""

import numpy as np
from onnx import TensorProto, helper, numpy_helper

ANY, PAIRS, ONES, FIXED, SCALAR, DEEP, SEVERAL, SEQUENCE, OPTIONAL, INT_MAP, STRING_MAP, MAPS, EMPTY = range(
    13
)
TIGHT_LIMITS, LITTLE_MEMORY = 1, 2
DTYPES = [number for number in TensorProto.DataType.values() if number]


def head(dtype=TensorProto.FLOAT, signature=ANY, options=0):
    return bytes([dtype, signature, options])


def tensor_protos(dtype):
    """A tensor of shape [2, 2] in its typed field and, unless it holds strings, as raw data."""
    if dtype == TensorProto.STRING:
        return [helper.make_tensor("", dtype, [2, 2], [b"", b"a", "é".encode(), b"\xff\0"])]
    values = np.ones(4).astype(helper.tensor_dtype_to_np_dtype(dtype))
    return [helper.make_tensor("", dtype, [2, 2], values), numpy_helper.from_array(values.reshape(2, 2))]
