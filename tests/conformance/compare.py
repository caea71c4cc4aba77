"""Compares an output with the expected one: types and shapes exactly, floats within the case's tolerance."""

import numpy as np
import onnx
from onnx import numpy_helper

BFLOAT16_RTOL = 2**-6  # as in ONNX's own runner
# A transform's small outputs are differences of large sums, so their error scales with the largest.
TRANSFORMS = {"DFT", "STFT"}
TRANSFORM_TOLERANCE = 1e-6


def read_value(message, declared):
    if declared.HasField("optional_type"):
        optional = onnx.OptionalProto.FromString(message)
        if optional.HasField("sequence_value"):
            return list(optional.sequence_value.tensor_values)
        return optional.tensor_value if optional.HasField("tensor_value") else None
    if declared.HasField("sequence_type"):
        return list(onnx.SequenceProto.FromString(message).tensor_values)
    assert declared.HasField("tensor_type"), f"the runner cannot compare a {declared}"
    return onnx.TensorProto.FromString(message)


def describe(value):
    """Values are alike in type and shape when this is the same."""
    if isinstance(value, list):
        return f"sequence({', '.join(map(describe, value))})"
    return "none" if value is None else f"{onnx.TensorProto.DataType.Name(value.data_type)}{list(value.dims)}"


def are_close(actual, expected, rtol, atol, is_transform):
    name = expected.dtype.name
    if "float" not in name and "complex" not in name:
        return actual == expected
    if name not in ("float16", "float32", "float64", "complex64", "complex128"):
        actual, expected = actual.astype(np.float32), expected.astype(np.float32)
    if name == "bfloat16":
        rtol = max(rtol, BFLOAT16_RTOL)
    if is_transform:
        rtol, atol = 0, TRANSFORM_TOLERANCE * np.abs(expected).max()
    with np.errstate(all="ignore"):
        return np.isclose(actual, expected, rtol, atol, equal_nan=True)


def tensor_difference(actual, expected, *tolerance):
    actual, expected = numpy_helper.to_array(actual), numpy_helper.to_array(expected)
    wrong = np.argwhere(~np.asarray(are_close(actual, expected, *tolerance)))
    if len(wrong) == 0:
        return None
    at = tuple(wrong[0].tolist())
    return f"{len(wrong)} of {actual.size} differ; {list(at)} is {actual[at]!s}, expected {expected[at]!s}"


def output_difference(case, position, actual, expected, shapes_only):
    """What is wrong with the serialized output `actual`, or None."""
    graph = onnx.load(case.folder / "model.onnx").graph
    actual, expected = (read_value(message, graph.output[position].type) for message in (actual, expected))
    if describe(actual) != describe(expected):
        return f"is {describe(actual)}, expected {describe(expected)}"
    if shapes_only or expected is None:
        return None
    tolerance = (*case.tolerance(), any(node.op_type in TRANSFORMS for node in graph.node))
    pairs = zip(actual, expected, strict=True) if isinstance(expected, list) else [(actual, expected)]
    return next(filter(None, (tensor_difference(*pair, *tolerance) for pair in pairs)), None)
