"""Builds the model seeds. Sizes with different roles differ, so that the mutator can tell them apart."""

import math

import numpy as np
from onnx import helper, numpy_helper

OPSETS = {"": 29, "ai.onnx.ml": 5, "ai.onnx.preview": 1, "com.microsoft": 1}


def ramp(dtype, *shape, period=7):
    return (np.arange(math.prod(shape)) % period).reshape(shape).astype(dtype)


def f32(*shape):
    return ramp(np.float32, *shape) / np.float32(4) + np.float32(0.25)


def u8(*shape):
    return ramp(np.uint8, *shape)


def indices(limit, *shape, dtype=np.int64):
    return ramp(dtype, *shape, period=limit)


def strings(*words):
    return np.array(words, object)


def as_array(value):
    """Python's floats become float32."""
    array = np.asarray(value)
    is_plain = not isinstance(value, np.ndarray | np.generic)
    return array.astype(np.float32) if is_plain and array.dtype == np.float64 else array


def port(name, array=None):
    """The first of several axes is free, so that the model is a candidate for batching."""
    if array is None:
        return helper.make_empty_tensor_value_info(name)
    shape = (None, *array.shape[1:]) if array.ndim > 1 else array.shape
    return helper.make_tensor_value_info(name, numpy_helper.from_array(array).data_type, shape)


def pack(nodes, arrays, fed, outputs, opsets=None, functions=()):
    """The arrays named in `fed` are the request, and the others are constants."""
    tensors = [numpy_helper.from_array(np.asarray(array), name) for name, array in arrays.items()]
    inputs = [port(name, np.asarray(arrays[name])) for name in fed]
    graph = helper.make_graph(nodes, "", inputs, [port(name) for name in outputs], tensors)
    used = {"", *(node.domain for node in nodes)}
    imports = [helper.make_opsetid(*pair) for pair in (OPSETS | (opsets or {})).items() if pair[0] in used]
    return helper.make_model(graph, opset_imports=imports, functions=functions, ir_version=10)


def one(op, *inputs, outputs=1, domain="", opset=None, **attributes):
    """One node, whose first input is fed. None leaves an input out."""
    names = ["" if value is None else f"x{i}" for i, value in enumerate(inputs)]
    arrays = {name: as_array(value) for name, value in zip(names, inputs, strict=True) if name}
    results = [f"y{i}" for i in range(outputs)]
    node = helper.make_node(op, names, results, domain=domain, **attributes)
    return pack([node], arrays, list(arrays)[:1], results, opset and {domain: opset})
