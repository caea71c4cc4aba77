"""A repository of small models for the clients of the Open Inference Protocol."""

import shutil

import ml_dtypes
import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper

from support.paths import DEMO

DATATYPES = {
    "BOOL": np.bool_,
    "UINT8": np.uint8,
    "UINT16": np.uint16,
    "UINT32": np.uint32,
    "UINT64": np.uint64,
    "INT8": np.int8,
    "INT16": np.int16,
    "INT32": np.int32,
    "INT64": np.int64,
    "FP16": np.float16,
    "BF16": ml_dtypes.bfloat16,
    "FP32": np.float32,
    "FP64": np.float64,
    "BYTES": np.object_,
}


def extremes(datatype):
    """Six values at the edges of the type, as [2, 3]."""
    dtype = DATATYPES[datatype]
    if datatype == "BYTES":
        values = [b"", b"plain", "é\N{SNOWMAN}".encode(), b'"\\\n', b"nul\0inside", b"x" * 300]
    elif datatype == "BOOL":
        values = [True, False, False, True, True, False]
    elif "INT" in datatype:
        info = np.iinfo(dtype)
        values = [info.min, info.max, 0, 1, info.max - 1, info.min + 1]
    else:
        info = ml_dtypes.finfo(dtype)
        values = [info.min, info.max, info.smallest_subnormal, -0.0, np.inf, 0.1]
    return np.array(values, dtype).reshape(2, 3)


def port(name, shape, element_type=TensorProto.FLOAT):
    return helper.make_tensor_value_info(name, element_type, shape)


def model(nodes, inputs, outputs, **constants):
    initializers = [numpy_helper.from_array(x, name) for name, x in constants.items()]
    opsets = [helper.make_opsetid("", 21), helper.make_opsetid("ai.onnx.ml", 3)]
    graph = helper.make_graph(nodes, "test", inputs, outputs, initializers)
    return helper.make_model(graph, opset_imports=opsets, ir_version=10)


def echo(shape, element_type=TensorProto.FLOAT):
    node = helper.make_node("Identity", ["x"], ["y"])
    return model([node], [port("x", shape, element_type)], [port("y", shape, element_type)])


def add_one(amount=1):
    node = helper.make_node("Add", ["x", "amount"], ["y"])
    return model([node], [port("x", ["n", 2])], [port("y", ["n", 2])], amount=np.float32([amount]))


def all_models():
    node = helper.make_node
    scores = helper.make_map_type_proto(
        TensorProto.INT64, helper.make_tensor_type_proto(TensorProto.FLOAT, [])
    )
    echoes = {
        name: echo(["n", "m"], helper.np_dtype_to_tensor_dtype(np.dtype(dtype)))
        for name, dtype in DATATYPES.items()
    }
    return echoes | {
        "scalar": echo([]),
        "undeclared": model(
            [node("Neg", ["x"], ["y"])], [port("x", None)], [helper.make_empty_tensor_value_info("y")]
        ),
        "fixed": echo([2, 3]),
        "complex": echo(["n"], TensorProto.COMPLEX64),
        "pair": model(
            [node("Add", ["a", "b"], ["sum"]), node("Sub", ["a", "b"], ["difference"])],
            [port("a", ["n", 2]), port("b", ["n", 2])],
            [port("sum", ["n", 2]), port("difference", ["n", 2])],
        ),
        "scaled": model(
            [node("Mul", ["x", "scale"], ["y"])],
            [port("x", ["n"]), port("scale", [1])],
            [port("y", ["n"])],
            scale=np.float32([2]),
        ),
        "containers": model(
            [
                node("ZipMap", ["x"], ["scores"], domain="ai.onnx.ml", classlabels_int64s=[10, 20]),
                node("SequenceConstruct", ["x"], ["list"]),
            ],
            [port("x", ["n", 2])],
            [
                helper.make_value_info("scores", helper.make_sequence_type_proto(scores)),
                helper.make_tensor_sequence_value_info("list", TensorProto.FLOAT, None),
            ],
        ),
    }


def put(root, name, version, proto):
    (root / name / str(version)).mkdir(parents=True, exist_ok=True)
    onnx.save(proto, root / name / str(version) / "model.onnx")


def make_repository(root):
    """Also holds the demo, and `add`, whose versions 1 and 2 add their number."""
    for name, proto in all_models().items():
        put(root, name, 1, proto)
    for version in (1, 2):
        put(root, "add", version, add_one(version))
    shutil.copytree(DEMO / "digits", root / "digits")
    return root
