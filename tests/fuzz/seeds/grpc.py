from support.oip_models import DATATYPES
from support.wire import field, varint

from fuzz.seeds.v2 import raw

CALL, MESSAGE, COMPRESSED_MESSAGE, DATA, END, RESET, AWAIT, SWITCH, FRAME = range(1, 10)
PAUSE = 100
TRITON, TENSORFLOW = "inference.GRPCInferenceService/", "tensorflow.serving.PredictionService/"
PACKED = varint(1) * 5 + varint(0)
# Triton's field of contents, TensorFlow's type and field, and six elements for them.
LISTS = {
    "BOOL": (1, 10, 11, PACKED),
    "UINT8": (4, 4, 7, PACKED),
    "UINT16": (4, 17, 7, PACKED),
    "UINT32": (4, 22, 16, PACKED),
    "UINT64": (5, 23, 17, PACKED),
    "INT8": (2, 6, 7, PACKED),
    "INT16": (2, 5, 7, PACKED),
    "INT32": (2, 3, 7, PACKED),
    "INT64": (3, 9, 10, PACKED),
    "FP16": (4, 19, 13, PACKED),
    "BF16": (4, 14, 13, PACKED),
    "FP32": (6, 1, 5, raw("FP32")),
    "FP64": (7, 2, 6, raw("FP64")),
    "BYTES": (8, 7, 8, b"text"),
}


def call(method, *messages, headers=("x-api-key client",), step=MESSAGE):
    fixed = [
        f":path /{method}",
        ":method POST",
        ":scheme http",
        ":authority h",
        "content-type application/grpc",
    ]
    return field(CALL, "\n".join([*fixed, *headers]).encode()) + b"".join(field(step, m) for m in messages)


def inference(model, datatype="FP32", shape=b"\2\3", contents=b"", rest=b""):
    tensor = field(1, b"x") + field(2, datatype.encode()) + field(3, shape) + contents
    return field(1, model.encode()) + field(3, b"id") + field(5, tensor) + rest


def prediction(model, dtype, data, sizes=(2, 3), spec=b""):
    shape = b"".join(field(2, field(1, size)) for size in sizes)
    tensor = field(1, dtype) + field(2, shape) + data
    return field(1, field(1, model.encode()) + spec) + field(2, field(1, b"x") + field(2, tensor))


def tensors():
    for name in DATATYPES:
        contents, dtype, values, six = LISTS[name]
        listed = field(5, field(contents, six) * (6 if name == "BYTES" else 1))
        yield call(TRITON + "ModelInfer", inference(name, name, contents=listed))
        yield call(TRITON + "ModelInfer", inference(name, name, rest=field(7, raw(name))))
        yield call(TENSORFLOW + "Predict", prediction(name, dtype, field(values, six), (2, 4)))
        yield call(TENSORFLOW + "Predict", prediction(name, dtype, field(4, raw(name))))
    yield call(TENSORFLOW + "Predict", prediction("complex", 8, field(9, bytes(16)), [2]) + field(3, b"y"))
    yield call(TENSORFLOW + "Predict", prediction("containers", 1, b"", [1, 2]) + field(3, b"scores"))
    yield call(TENSORFLOW + "Predict", prediction("INT8", 6, field(7, 128), [1, 2**64 - 1]))
    yield call(TENSORFLOW + "Predict", prediction("INT8", 6, field(7, 128), [1, 1]))
    for spec in (field(2, field(1, 1)), field(4, b"stable") + field(3, b"serving_default")):
        yield call(TENSORFLOW + "Predict", prediction("add", 1, b"", [5000, 2], spec))


def other_methods():
    for method in ("ServerLive", "ServerReady", "ServerMetadata", "ModelStatistics", "RepositoryIndex"):
        yield call(TRITON + method, b"")
    for model in (b"add", b"containers"):
        for method in ("ModelReady", "ModelMetadata", "ModelConfig", "ModelStatistics"):
            yield call(TRITON + method, field(1, model) + field(2, b"1"))
        yield call(TENSORFLOW + "GetModelMetadata", field(1, field(1, model)) + field(2, b"signature_def"))
        yield call("tensorflow.serving.ModelService/GetModelStatus", field(1, field(1, model)))
    for method in ("RepositoryModelUnload", "RepositoryModelLoad"):
        message = field(2, b"fixed") + field(3, field(1, b"key"))
        yield call(TRITON + method, message, headers=["authorization Bearer admin"])
    for method in ("Check", "Watch"):
        yield call(
            "grpc.health.v1.Health/" + method, field(1, b"tensorflow.serving.ModelService"), headers=[]
        )


def conversations():
    best = field(6, field(1, b"y") + field(2, field(1, b"classification") + field(2, field(2, 1))))
    good = inference("add", shape=b"\1\2", rest=field(7, bytes(8)))
    infer, stream = TRITON + "ModelInfer", TRITON + "ModelStreamInfer"
    headers = ["x-api-key client", "grpc-encoding gzip", "grpc-timeout 100S", "x-request-id r"]
    yield call(infer, good + best, headers=headers, step=COMPRESSED_MESSAGE)
    yield call(stream, good, good + best, inference("none"), b"\xff", good)
    yield call(stream, *[good] * 6, headers=headers, step=COMPRESSED_MESSAGE)
    yield call(stream, *[good] * 3, headers=headers, step=COMPRESSED_MESSAGE) + field(RESET, 0)
    whole = b"\0" + len(good).to_bytes(4, "big") + good
    yield call(infer, whole[:3], whole[3:20], whole[20:], step=DATA)
    interleaved = call(stream, good) + call(infer, good) + field(END, 0) + field(AWAIT, 0) + field(SWITCH, 0)
    yield interleaved + field(MESSAGE, good)
    watch = call("grpc.health.v1.Health/Watch", b"") + field(END, 0)
    yield watch + call(stream, good, headers=["x-api-key client", "grpc-timeout 1m"]) + field(PAUSE, 0)
    slow = call(TENSORFLOW + "Predict", prediction("add", 1, b"", [20000, 2])) + field(END, 0)
    live = call(TRITON + "ServerLive", b"") + field(END, 0)
    yield slow * 3 + live + field(SWITCH, 1) + field(RESET, 0)
    yield call(
        stream,
        *[inference("add", shape=varint(150) + b"\2", rest=field(7, bytes(1200)))] * 2,
        headers=headers,
        step=COMPRESSED_MESSAGE,
    )
    yield call("grpc.health.v1.Health/Check", field(1, bytes(1100)), headers=headers, step=COMPRESSED_MESSAGE)
    ping, no_window, trailers = b"\x86\0" + bytes(8), b"\x84\0\0\4\0\0\0\0", b"\1\5\0\1a\1b"
    for frame in (ping, no_window, trailers):
        yield call(infer, good) + field(FRAME, frame)


def seeds():
    yield from (*tensors(), *other_methods(), *conversations())
