"""Converts a float32 Graph to a 16-bit type, as converters do: every value, constant and Cast at once."""

import copy

import numpy as np
from onnx import AttributeProto, TensorProto, helper, numpy_helper


def narrowed(value, half):
    """An array or nested lists of them, with `half` for float and double."""
    if isinstance(value, list | tuple):
        return [narrowed(item, half) for item in value]
    with np.errstate(over="ignore"):
        return value.astype(half) if value.dtype in (np.float32, np.float64) else value


def all_nodes(nodes):
    for node in nodes:
        yield node
        for attribute in node.attribute:
            yield from all_nodes(attribute.g.node)


def convert_attribute(attribute, half):
    element_type = helper.np_dtype_to_tensor_dtype(np.dtype(half))
    if attribute.name == "to" and attribute.i in (TensorProto.FLOAT, TensorProto.DOUBLE):
        attribute.i = element_type
    if attribute.type == AttributeProto.TENSOR:
        attribute.t.CopyFrom(numpy_helper.from_array(narrowed(numpy_helper.to_array(attribute.t), half)))
    for port in [*attribute.g.input, *attribute.g.output]:
        if port.type.tensor_type.elem_type == TensorProto.FLOAT:
            port.type.tensor_type.elem_type = element_type


def converted(graph, half):
    result = object.__new__(type(graph))
    vars(result).update(vars(graph), nodes=copy.deepcopy(graph.nodes))
    nodes = list(all_nodes(result.nodes))
    for node in nodes:
        for attribute in node.attribute:
            convert_attribute(attribute, half)
    scales = {name for node in nodes if node.op_type == "Resize" for name in node.input[2:3]}
    result.feeds, result.constants = (
        {name: x if name in scales else narrowed(x, half) for name, x in arrays.items()}
        for arrays in (graph.feeds, graph.constants)
    )
    return result
