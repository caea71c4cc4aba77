"""A small HTTP client for a daemon on loopback. It shares no code with the server's codecs."""

import dataclasses
import http.client
import json
import re

import numpy as np
import onnx
from google.protobuf import descriptor_pb2, descriptor_pool, message_factory
from onnx import numpy_helper

PROTOBUF = {"Content-Type": "application/x-protobuf"}


def predict_messages():
    """PredictRequest and PredictResponse as ONNX Runtime Server defined them, on onnx's own TensorProto."""
    field = descriptor_pb2.FieldDescriptorProto
    tensors = onnx.TensorProto.DESCRIPTOR.file.name
    file = descriptor_pb2.FileDescriptorProto(
        name="orts.proto", package="orts", dependency=[tensors], syntax="proto3"
    )
    for name, member, number in (("PredictRequest", "inputs", 2), ("PredictResponse", "outputs", 1)):
        message = file.message_type.add(name=name)
        entry = message.nested_type.add(name=f"{member.title()}Entry", options={"map_entry": True})
        entry.field.add(name="key", number=1, type=field.TYPE_STRING)
        entry.field.add(name="value", number=2, type=field.TYPE_MESSAGE, type_name=".onnx.TensorProto")
        message.field.add(
            name=member,
            number=number,
            label=field.LABEL_REPEATED,
            type=field.TYPE_MESSAGE,
            type_name=entry.name,
        )
    file.message_type[0].field.add(
        name="output_filter", number=3, label=field.LABEL_REPEATED, type=field.TYPE_STRING
    )
    types = descriptor_pool.Default().AddSerializedFile(file.SerializeToString()).message_types_by_name
    return [message_factory.GetMessageClass(types[name]) for name in ("PredictRequest", "PredictResponse")]


PredictRequest, PredictResponse = predict_messages()


def predict_request(feeds, output_filter=()):
    """Feeds are arrays or TensorProtos."""
    tensors = {
        name: x if isinstance(x, onnx.TensorProto) else numpy_helper.from_array(np.asarray(x))
        for name, x in feeds.items()
    }
    return PredictRequest(inputs=tensors, output_filter=output_filter)


def arrays_of(response):
    return {name: numpy_helper.to_array(tensor) for name, tensor in response.outputs.items()}


@dataclasses.dataclass
class Reply:
    status: int
    headers: http.client.HTTPMessage
    body: bytes

    def json(self):
        return json.loads(self.body.decode())

    def ok(self):
        assert self.status == 200, (self.status, self.body[:2000])
        return self


class Client:
    """One keep-alive connection, for one thread. `model` may be "name/versions/2" or "name/labels/stable"."""

    def __init__(self, port, headers=None, tls_context=None):
        self.headers = headers or {}
        if tls_context:
            self.connection = http.client.HTTPSConnection("127.0.0.1", port, timeout=300, context=tls_context)
        else:
            self.connection = http.client.HTTPConnection("127.0.0.1", port, timeout=300)

    def close(self):
        self.connection.close()

    def send(self, method, path, body=None, headers=None):
        """A dict is sent as JSON, and an iterator in chunks."""
        body = json.dumps(body) if isinstance(body, dict) else body
        body = body.encode() if isinstance(body, str) else body
        self.connection.request(method, path, body, self.headers | (headers or {}))

    def receive(self):
        response = self.connection.getresponse()
        return Reply(response.status, response.headers, response.read())

    def request(self, method, path, body=None, headers=None):
        self.send(method, path, body, headers)
        return self.receive()

    def get(self, path, headers=None):
        return self.request("GET", path, headers=headers)

    def begin(self, model, body, headers=None):
        """Sends a prediction, for `receive` to collect."""
        self.send("POST", f"/v1/models/{model}:predict", body, headers)
        return self

    def post(self, model, body, headers=None):
        return self.begin(model, body, headers).receive()

    def signature(self, model):
        metadata = self.get(f"/v1/models/{model}/metadata").ok().json()["metadata"]
        return metadata["signature_def"]["signature_def"]["serving_default"]

    def predict_json(self, model, feeds, output_filter=()):
        """Outputs by name, as JSON has them, through the columnar form."""
        inputs = {name: x.tolist() if isinstance(x, np.ndarray) else x for name, x in feeds.items()}
        outputs = (
            self.post(model, {"inputs": inputs, "output_filter": list(output_filter)}).ok().json()["outputs"]
        )
        names = list(output_filter or self.signature(model)["outputs"])
        return {names[0]: outputs} if len(names) == 1 else outputs

    def predict_protobuf(self, model, feeds, output_filter=()):
        """Outputs by name, as arrays."""
        body = predict_request(feeds, output_filter).SerializeToString()
        return arrays_of(PredictResponse.FromString(self.post(model, body, PROTOBUF).ok().body))

    def predict(self, model, feeds, encoding="protobuf", output_filter=()):
        """Outputs by name, as arrays. From "json" they have numpy's default types."""
        if encoding == "protobuf":
            return self.predict_protobuf(model, feeds, output_filter)
        return {name: np.asarray(x) for name, x in self.predict_json(model, feeds, output_filter).items()}

    def metric(self, name, **labels):
        """The sum of the samples that have these labels."""
        samples = re.findall(rf"^{name}(\{{.*\}})? (\S+)$", self.get("/metrics").ok().body.decode(), re.M)
        return sum(float(x) for found, x in samples if all(f'{k}="{v}"' in found for k, v in labels.items()))
