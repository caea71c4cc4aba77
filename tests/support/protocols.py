"""Every way to ask for a prediction, behind one interface. Like client.py, it shares no code with the server.

A protocol turns feeds into a `Message`, and the body of a good reply into arrays by name. `Caller` sends
messages over HTTP or gRPC, so that a test can also damage or pad one on its way."""

import dataclasses
import gzip
import json
import struct

import grpc
import numpy as np
from google.protobuf import json_format, message_factory
from tritonclient import utils as triton
from tritonclient.grpc import service_pb2

from support.client import PROTOBUF, PredictResponse, arrays_of, predict_request
from support.daemon import PATIENCE
from support.grpc_port import our_descriptors

JSON_SIZE = "Inference-Header-Content-Length"
# gRPC's codes, as the HTTP statuses that mean the same. A full queue is RESOURCE_EXHAUSTED too.
STATUSES = {
    "INVALID_ARGUMENT": 400,
    "NOT_FOUND": 404,
    "RESOURCE_EXHAUSTED": 413,
    "INTERNAL": 500,
    "UNAVAILABLE": 503,
    "DEADLINE_EXCEEDED": 504,
}


@dataclasses.dataclass
class Message:
    path: str
    body: bytes | None  # None for a GET
    headers: dict = dataclasses.field(default_factory=dict)
    over_grpc: bool = False


@dataclasses.dataclass
class Answer:
    status: int
    body: bytes = b""
    headers: dict = dataclasses.field(default_factory=dict)
    error: str = ""


def predict_message(model, body, headers=None):
    body = json.dumps(body).encode() if isinstance(body, dict) else body
    return Message(f"/v1/models/{model}:predict", body, headers or {})


def json_array(nested):
    """ZipMap's objects become rows of their values, as in the protocols that have only tensors."""
    is_maps = isinstance(nested, list) and nested and isinstance(nested[0], dict)
    return np.asarray([list(row.values()) for row in nested] if is_maps else nested)


def raw_bytes(array):
    if array.dtype != object:
        return array.tobytes()
    return b"".join(struct.pack("<I", len(text)) + text for text in map(str.encode, array.flat))


def raw_array(raw, datatype, shape):
    if datatype == "BYTES":
        return np.array([text.decode() for text in triton.deserialize_bytes_tensor(raw)], object).reshape(
            shape
        )
    return np.frombuffer(raw, triton.triton_to_np_dtype(datatype)).reshape(shape)


def v2_port(name, array):
    return {"name": name, "datatype": triton.np_to_triton_dtype(array.dtype), "shape": array.shape}


class Columns:
    def encode(self, model, feeds):
        return predict_message(model, {"inputs": {name: x.tolist() for name, x in feeds.items()}})

    def decode(self, answer, names):
        outputs = json.loads(answer.body)["outputs"]
        outputs = {names[0]: outputs} if len(names) == 1 else outputs
        return {name: json_array(x) for name, x in outputs.items()}


class Rows:
    def encode(self, model, feeds):
        rows = zip(*(x.tolist() for x in feeds.values()), strict=True)
        return predict_message(model, {"instances": [dict(zip(feeds, row, strict=True)) for row in rows]})

    def decode(self, answer, names):
        rows = json.loads(answer.body)["predictions"]
        if len(names) == 1:
            return {names[0]: json_array(rows)}
        return {name: json_array([row[name] for row in rows]) for name in rows[0]}


class Protobuf:
    def encode(self, model, feeds):
        return predict_message(model, predict_request(feeds).SerializeToString(), dict(PROTOBUF))

    def decode(self, answer, names):
        return arrays_of(PredictResponse.FromString(answer.body))


class ProtobufJson:
    def encode(self, model, feeds):
        return predict_message(model, json_format.MessageToDict(predict_request(feeds)))

    def decode(self, answer, names):
        return arrays_of(json_format.Parse(answer.body, PredictResponse()))


class V2Json:
    def encode(self, model, feeds):
        inputs = [v2_port(name, x) | {"data": x.ravel().tolist()} for name, x in feeds.items()]
        return Message(f"/v2/models/{model}/infer", json.dumps({"inputs": inputs}).encode())

    def decode(self, answer, names):
        return {y["name"]: np.reshape(y["data"], y["shape"]) for y in json.loads(answer.body)["outputs"]}


class V2Binary:
    def encode(self, model, feeds):
        raws = {name: raw_bytes(x) for name, x in feeds.items()}
        inputs = [
            v2_port(n, x) | {"parameters": {"binary_data_size": len(raws[n])}} for n, x in feeds.items()
        ]
        head = json.dumps({"inputs": inputs, "parameters": {"binary_data_output": True}}).encode()
        body = head + b"".join(raws.values())
        return Message(f"/v2/models/{model}/infer", body, {JSON_SIZE: str(len(head))})

    def decode(self, answer, names):
        start, outputs = int(answer.headers[JSON_SIZE]), {}
        for y in json.loads(answer.body[:start])["outputs"]:
            end = start + y["parameters"]["binary_data_size"]
            outputs[y["name"]], start = raw_array(answer.body[start:end], y["datatype"], y["shape"]), end
        assert start == len(answer.body)
        return outputs


class V2Grpc:
    path = "/inference.GRPCInferenceService/ModelInfer"
    Request = service_pb2.ModelInferRequest

    def encode(self, model, feeds):
        request = self.Request(
            model_name=model,
            inputs=[v2_port(name, x) for name, x in feeds.items()],
            raw_input_contents=map(raw_bytes, feeds.values()),
        )
        return Message(self.path, request.SerializeToString(), over_grpc=True)

    def decode(self, answer, names):
        return self.arrays(service_pb2.ModelInferResponse.FromString(answer.body))

    def arrays(self, reply):
        pairs = zip(reply.outputs, reply.raw_output_contents, strict=True)
        return {y.name: raw_array(raw, y.datatype, y.shape) for y, raw in pairs}


class TensorFlowGrpc:
    """On our own .proto file, which `make clients-test` holds to TensorFlow Serving's."""

    path = "/tensorflow.serving.PredictionService/Predict"
    types = {1: (np.float32, "float_val"), 7: (object, "string_val"), 9: (np.int64, "int64_val")}

    def __init__(self):
        messages = our_descriptors("tensorflow").message_types_by_name
        self.Request = message_factory.GetMessageClass(messages["PredictRequest"])
        self.Response = message_factory.GetMessageClass(messages["PredictResponse"])

    def tensor(self, x):
        number = next(number for number, (dtype, _) in self.types.items() if x.dtype == dtype)
        data = (
            {"string_val": map(str.encode, x.flat)} if x.dtype == object else {"tensor_content": x.tobytes()}
        )
        return {"dtype": number, "tensor_shape": {"dim": [{"size": size} for size in x.shape]}, **data}

    def array(self, tensor):
        dtype, field = self.types[tensor.dtype]
        values = [x.decode() if dtype is object else x for x in getattr(tensor, field)]
        return np.array(values, dtype).reshape([dim.size for dim in tensor.tensor_shape.dim])

    def encode(self, model, feeds):
        inputs = [{"key": name, "value": self.tensor(x)} for name, x in feeds.items()]
        request = self.Request(model_spec={"name": model}, inputs=inputs)
        return Message(self.path, request.SerializeToString(), over_grpc=True)

    def decode(self, answer, names):
        return {entry.key: self.array(entry.value) for entry in self.Response.FromString(answer.body).outputs}


PROTOCOLS = {
    "columns": Columns(),
    "rows": Rows(),
    "protobuf": Protobuf(),
    "protobuf-json": ProtobufJson(),
    "v2-json": V2Json(),
    "v2-binary": V2Binary(),
    "v2-grpc": V2Grpc(),
    "tensorflow-grpc": TensorFlowGrpc(),
}


class Caller:
    """A connection to each port of a GrpcDaemon, for one thread."""

    def __init__(self, daemon):
        self.daemon, self.http, self.channel = daemon, daemon.connect(), daemon.channel()

    def reconnect(self):
        self.__exit__()
        self.channel = self.daemon.channel()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.http.close()
        self.channel.close()

    def send(self, message, compressed=False, chunked=False):
        if message.over_grpc:
            return self.send_grpc(message, compressed)
        body = gzip.compress(message.body, 1) if compressed else message.body
        headers = message.headers | ({"Content-Encoding": "gzip"} if compressed else {})
        sent = iter([body[: len(body) // 2], body[len(body) // 2 :]]) if chunked else body
        reply = self.http.request("GET" if body is None else "POST", message.path, sent, headers)
        said = {"error": ""} if reply.status == 200 else reply.json()
        return Answer(reply.status, reply.body, reply.headers, said.get("error", said.get("message")))

    def send_grpc(self, message, compressed):
        compression = grpc.Compression.Gzip if compressed else None
        try:
            return Answer(
                200, self.channel.unary_unary(message.path)(message.body, PATIENCE, compression=compression)
            )
        except grpc.RpcError as error:
            return Answer(STATUSES[error.code().name], error=error.details())

    def predict(self, protocol, model, feeds, output_names, **how):
        answer = self.send(protocol.encode(model, feeds), **how)
        assert answer.status == 200, (answer.status, answer.error)
        return protocol.decode(answer, list(output_names))
