from json import dumps

import numpy as np
from onnx import TensorProto, helper
from support.oip_models import DATATYPES, extremes

from fuzz.seeds import echo
from fuzz.seeds.echo import head

IS_FOR_REPOSITORY = 32


def raw(datatype):
    """Six elements."""
    if datatype == "BYTES":
        return b"".join(len(x[:9]).to_bytes(4, "little") + x[:9] for x in extremes(datatype).flat)
    return extremes(datatype).tobytes()


def body(inputs, binary=None, **members):
    return dumps({"inputs": inputs} | members).encode() + (b"" if binary is None else b"\0" + binary)


def seeds():
    for datatype, numpy_type in DATATYPES.items():
        dtype = helper.np_dtype_to_tensor_dtype(np.dtype(numpy_type))
        tensor = {"name": "x", "datatype": datatype, "shape": [2, 3]}
        sized = tensor | {"parameters": {"binary_data_size": len(raw(datatype))}}
        data = [["a", {"b64": "/w=="}, ""]] * 2 if datatype == "BYTES" else [0, 1, 1, 0, 1, 0]
        yield head(dtype) + body([tensor | {"data": data}], id="r", parameters={"binary_data_output": True})
        yield head(dtype) + body([{"data": data} | tensor], outputs=[{"name": "x", "parameters": None}])
        yield head(dtype) + body([sized], raw(datatype))
        best = {"name": "x", "parameters": {"classification": 2, "binary_data": dtype % 2 == 0}}
        yield head(dtype, echo.PAIRS) + body([sized], raw(datatype), outputs=[best])
        yield head(dtype, echo.PAIRS if dtype % 2 else echo.ANY) + b"\0" + raw(datatype)
    floats = {"name": "x", "shape": [1, 2], "datatype": "FP32", "data": [[1.5, float("nan")]]}
    text = {"name": "s_bytes", "shape": [1], "datatype": "BYTES", "parameters": {"binary_data_size": 5}}
    yield head(signature=echo.SEVERAL) + body([text, floats], b"\1\0\0\0s", outputs=[{"name": "s_bytes"}])
    yield head() + body([floats | {"parameters": {"shared_memory_region": "r"}}])
    outputs = [{"name": "x"}, {"name": "d"}]
    yield head(signature=echo.OPTIONAL) + body([floats | {"name": "d", "datatype": "INT64", "data": [1, 2]}])
    yield head(signature=echo.OPTIONAL) + body([], outputs=outputs)
    for signature in (echo.SCALAR, echo.DEEP, echo.SEQUENCE, echo.INT_MAP, echo.EMPTY):
        yield head(signature=signature) + body([floats])
        yield head(TensorProto.STRING, signature) + b"\0text"
    for options in (
        {"ready": True},
        {"parameters": {"unload_dependents": False, "file:1": "", "config": "{}"}},
    ):
        yield head(options=IS_FOR_REPOSITORY) + dumps(options).encode()
