import gzip
import zlib

import numpy as np
from onnx import TensorProto, numpy_helper
from support.wire import field

from fuzz.seeds import echo
from fuzz.seeds.echo import head

IS_TEST_DATA, ACCEPTS_JSON, IS_COMPRESSED, GETS_COMPRESSED, AS_GZIP = 8, 16, 32, 64, 128


def entry(name, tensor):
    return field(
        2, field(1, name) + field(2, tensor if isinstance(tensor, bytes) else tensor.SerializeToString())
    )


def containers():
    pairs = [np.float32([1, 2]), np.float32([])]
    by_name = {"a": np.array(1, np.float32), "b": np.array(2, np.float32)}
    yield echo.SEQUENCE, numpy_helper.from_list(pairs, "x")
    yield echo.OPTIONAL, numpy_helper.from_optional(pairs)
    yield echo.INT_MAP, numpy_helper.from_dict(dict(enumerate(by_name.values())))
    yield echo.STRING_MAP, numpy_helper.from_dict({k.encode(): x for k, x in by_name.items()})
    yield echo.MAPS, numpy_helper.from_list([{k.encode(): x for k, x in by_name.items()}])


def seeds():
    for signature, proto in containers():
        yield head(signature=signature, options=IS_TEST_DATA) + proto.SerializeToString()
    yield head() + entry(b"x", numpy_helper.from_array(np.zeros(40, np.float32)))
    for dtype in echo.DTYPES:
        for proto in echo.tensor_protos(dtype):
            for options in (0, ACCEPTS_JSON):
                yield head(dtype, options=options) + entry(b"x", proto)
    floats = entry(b"x", echo.tensor_protos(TensorProto.FLOAT)[0])
    several = floats + entry(b"s_bytes", echo.tensor_protos(TensorProto.STRING)[0]) + field(1, 7)
    yield head(signature=echo.SEVERAL) + several + field(3, b"s_bytes")
    yield head(signature=echo.SEQUENCE) + floats
    yield head(signature=echo.EMPTY)
    yield head() + entry(
        b"x", field(1, 1) + field(2, 1) + b"\x25\0\0\x80\x3f" + field(8, b"name") + field(14, 0)
    )
    yield head(TensorProto.INT64) + entry(
        b"x", field(1, b"\2\1") + field(2, 7) + field(7, 5) + field(7, b"\6")
    )
    yield head() + entry(b"x", field(2, 1) + field(13, field(1, b"location") + field(2, b"w")) + field(14, 1))
    for options in (0, echo.TIGHT_LIMITS, echo.LITTLE_MEMORY):
        yield head(options=options | IS_COMPRESSED) + gzip.compress(floats, mtime=0) * 2
        yield head(options=options | IS_COMPRESSED) + zlib.compress(floats * 3000)
        yield head(options=options | GETS_COMPRESSED) + floats
        yield head(signature=echo.SEVERAL, options=options | GETS_COMPRESSED | AS_GZIP) + several
