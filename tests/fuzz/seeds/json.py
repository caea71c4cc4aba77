from json import dumps

from google.protobuf.json_format import MessageToDict
from onnx import TensorProto

from fuzz.seeds import echo
from fuzz.seeds.echo import head

ACCEPTS_PROTOBUF = 16
ELEMENTS = {
    TensorProto.STRING: ["a\né\U0001f600", {"b64": "/wA="}],
    TensorProto.BOOL: [True, 0],
    TensorProto.COMPLEX64: [[1, -2.5], [0, 1e-9]],
    TensorProto.COMPLEX128: [[1, -2.5], [0, 1e300]],
    TensorProto.FLOAT: [0.10000000149011612, float("-inf")],
    TensorProto.DOUBLE: [1.7976931348623157e308, float("nan")],
    TensorProto.INT64: [-(2**63), "1e2"],
    TensorProto.UINT64: [2**64 - 1, 10.0],
}


def plain_bodies(pair):
    a, b = pair
    yield echo.PAIRS, {"inputs": {"x": [pair, pair], "other": None}, "signature_name": "serving_default"}
    yield echo.PAIRS, {"instances": [], "inputs": []}
    yield echo.FIXED, {"inputs": [[a, b, a], [b, a, b]], "outputFilter": "x"}
    yield echo.ONES, {"instances": [{"x": a}, {"x": b}]}
    yield echo.SCALAR, {"inputs": a, "ignored": [{"k": [True, False, None]}]}
    yield echo.DEEP, {"inputs": [[], []]}
    yield (
        echo.SEVERAL,
        {"instances": [{"x": pair, "s_bytes": "s", "o": a}, {"o": b, "s_bytes": "", "x": pair}]},
    )
    yield echo.SEVERAL, {"inputs": {"x": [pair], "s_bytes": ["s"], "d": 7, "o": None}, "output_filter": ["d"]}
    yield echo.SEQUENCE, {"instances": [pair, pair]}
    yield echo.OPTIONAL, {"inputs": {"x": [pair, [a], []], "d": [1]}}
    yield echo.INT_MAP, {"inputs": {"x": {"1": a, "-20": b}}}
    yield echo.STRING_MAP, {"instances": [{"k": a, "": b}]}
    yield echo.MAPS, {"inputs": [{"k": a}, {}]}
    yield echo.EMPTY, {"inputs": {}}


def seeds():
    for dtype in echo.DTYPES:
        yield head(dtype) + dumps({"instances": [ELEMENTS.get(dtype, [1, 0])] * 2}).encode()
        for number, proto in enumerate(echo.tensor_protos(dtype)):
            fields = MessageToDict(proto, preserving_proto_field_name=dtype % 2 == 0)
            yield head(dtype, options=number * ACCEPTS_PROTOBUF) + dumps({"inputs": {"x": fields}}).encode()
    for dtype in (TensorProto.FLOAT, TensorProto.STRING, TensorProto.COMPLEX64, TensorProto.INT64):
        for signature, body in plain_bodies(ELEMENTS[dtype]):
            yield head(dtype, signature) + dumps(body).encode()
    for options in (echo.TIGHT_LIMITS, echo.LITTLE_MEMORY):
        yield head(options=options) + b"\xef\xbb\xbf" + dumps({"inputs": [[[1] * 200]]}, indent=0).encode()
    yield (
        head() + b'{"inputs":{"x":{"dataType":"FLOAT","dims":["0"],"int32Data":[],"dataLocation":"DEFAULT"}}}'
    )
