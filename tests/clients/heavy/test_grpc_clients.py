"""tensorflow-serving-api, KServe's client, the health client and perf_analyzer, unmodified, over gRPC."""

import asyncio
import re

import numpy as np
import pytest
import tensorflow as tf
from grpc_health.v1 import health_pb2, health_pb2_grpc
from kserve import InferenceGRPCClient, InferInput, InferRequest
from support import oip_models
from support.grpc_port import (
    GrpcDaemon,
    assert_message_matches,
    assert_services_match,
    fails,
    our_descriptors,
)
from support.snippets import run_snippet
from tensorflow_serving.apis import model_service_pb2, prediction_service_pb2  # noqa: F401 (their descriptors)
from tensorflow_serving.apis.get_model_metadata_pb2 import GetModelMetadataRequest, SignatureDefMap
from tensorflow_serving.apis.get_model_status_pb2 import GetModelStatusRequest, ModelVersionStatus
from tensorflow_serving.apis.model_service_pb2_grpc import ModelServiceStub
from tensorflow_serving.apis.predict_pb2 import PredictRequest
from tensorflow_serving.apis.prediction_service_pb2_grpc import PredictionServiceStub

X = np.float32([[1, 2]])


@pytest.fixture(scope="module")
def daemon(tmp_path_factory):
    root = oip_models.make_repository(tmp_path_factory.mktemp("models"))
    (root / "broken.onnx").write_bytes(b"not a model")
    (root / "add" / "onnxd.json").write_text('{"labels": {"stable": 1}}')
    with GrpcDaemon("--models", root) as running:
        yield running


@pytest.fixture
def channel(daemon):
    with daemon.channel() as connection:
        yield connection


def predict(channel, name, inputs, output_filter=(), **spec):
    tensors = {key: tf.make_tensor_proto(x) if isinstance(x, np.ndarray) else x for key, x in inputs.items()}
    request = PredictRequest(model_spec={"name": name, **spec}, inputs=tensors, output_filter=output_filter)
    return PredictionServiceStub(channel).Predict(request)


def test_our_messages_are_the_upstream_ones():
    assert_services_match("tensorflow")
    assert_services_match("health")
    ours = our_descriptors("tensorflow").message_types_by_name["SignatureDefMap"]
    assert_message_matches(ours, SignatureDefMap.DESCRIPTOR)


def test_the_documented_tensorflow_example(daemon):
    assert run_snippet("tensorflow-serving-api", {8500: daemon.grpc_port}).strip() == "[7]"


@pytest.mark.parametrize("model", [*oip_models.DATATYPES, "complex"])
def test_every_type(channel, model):
    x = np.complex64([1 + 2j, 3 - 4j]) if model == "complex" else oip_models.extremes(model)
    y = predict(channel, model, {"x": x}).outputs["y"]
    assert not y.tensor_content and tf.make_ndarray(y).dtype == x.dtype
    assert tf.make_ndarray(y).tolist() == x.tolist()
    assert predict(channel, model, {"x": y}).outputs["y"] == y


@pytest.mark.parametrize(
    ("model", "dtype", "values"), [("INT16", tf.int16, [-1, 2]), ("BYTES", tf.string, [b"a"])]
)
def test_short_lists_are_filled_as_tensorflow_fills_them(channel, model, dtype, values):
    x = tf.make_tensor_proto(values, dtype, [2, 3])
    empty = type(x)(dtype=x.dtype, tensor_shape=x.tensor_shape)
    for sent in x, empty:
        expected = tf.io.parse_tensor(sent.SerializeToString(), dtype).numpy()
        assert (
            tf.make_ndarray(predict(channel, model, {"x": sent}).outputs["y"]).tolist() == expected.tolist()
        )


def test_versions_labels_filters_and_errors(channel):
    for spec, version in ({}, 2), ({"version": {"value": 1}}, 1), ({"version_label": "stable"}, 1):
        reply = predict(channel, "add", {"x": X}, **spec)
        assert reply.model_spec.version.value == version
        assert reply.outputs["y"].float_val == [1 + version, 2 + version]
    assert list(predict(channel, "pair", {"a": X, "b": X}, ["sum"]).outputs) == ["sum"]
    large = np.arange(2e6, dtype=np.float32).reshape(-1, 2)
    assert np.array_equal(tf.make_ndarray(predict(channel, "add", {"x": large}).outputs["y"]), large + 2)
    with fails("NOT_FOUND", "no model"):
        predict(channel, "absent", {"x": X})
    with fails("INVALID_ARGUMENT", "takes DT_FLOAT, not DT_DOUBLE"):
        predict(channel, "add", {"x": X.astype(np.float64)})
    with fails("INVALID_ARGUMENT", "no signature"):
        predict(channel, "add", {"x": X}, signature_name="other")


def test_metadata_and_status(channel):
    request = GetModelMetadataRequest(model_spec={"name": "add"}, metadata_field=["signature_def"])
    signatures = SignatureDefMap()
    assert (
        PredictionServiceStub(channel).GetModelMetadata(request).metadata["signature_def"].Unpack(signatures)
    )
    x = signatures.signature_def["serving_default"].inputs["x"]
    assert tf.as_dtype(x.dtype) == tf.float32 and [dim.size for dim in x.tensor_shape.dim] == [-1, 2]

    def status(name):
        reply = ModelServiceStub(channel).GetModelStatus(GetModelStatusRequest(model_spec={"name": name}))
        return [
            (entry.version, ModelVersionStatus.State.Name(entry.state), entry.status.error_code)
            for entry in reply.model_version_status
        ]

    assert status("add") == [(2, "AVAILABLE", 0), (1, "AVAILABLE", 0)]
    assert status("broken") == [(1, "END", tf.errors.INVALID_ARGUMENT)]
    with fails("NOT_FOUND"):
        status("absent")


def test_health(channel):
    reply = health_pb2_grpc.HealthStub(channel).Check(health_pb2.HealthCheckRequest())
    assert reply.status == health_pb2.HealthCheckResponse.SERVING


def test_kserve(daemon):
    async def ask():
        async with InferenceGRPCClient(daemon.address) as client:
            assert await client.is_server_ready() and await client.is_model_ready("add")
            return await client.infer(InferRequest("add", [InferInput("x", [1, 2], "FP32", [1, 2])]))

    assert asyncio.run(ask()).outputs[0].as_numpy().tolist() == [[3, 4]]


def test_perf_analyzer(daemon, perf_analyzer_environment):
    before = daemon.client.metric("onnxd_requests_total", model="digits", status=200)
    report = run_snippet("perf_analyzer over gRPC", {8500: daemon.grpc_port}, perf_analyzer_environment)
    assert re.findall(r"Request count: (\d+)", report) == ["200", "200"], report
    # It may take its first reading of the statistics after its first requests, so its own count can be short.
    assert len(re.findall(r"Inference count: [1-9]", report)) == 2, report
    assert daemon.client.metric("onnxd_requests_total", model="digits", status=200) == before + 400
