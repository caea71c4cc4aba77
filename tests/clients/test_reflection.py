"""gRPC reflection, and stock clients against a newer nghttp2 than the distribution's."""

import json
import os
import subprocess
from pathlib import Path

import grpc
import pytest
from google.protobuf import descriptor_pool, json_format, message_factory
from grpc_reflection.v1alpha import reflection_pb2
from grpc_reflection.v1alpha.proto_reflection_descriptor_database import ProtoReflectionDescriptorDatabase
from support.grpc_port import GrpcDaemon, fails
from support.launch import preloading
from support.paths import ROOT
from tritonclient.grpc import service_pb2
from tritonclient.grpc.service_pb2_grpc import GRPCInferenceServiceStub

from server import samples

TRITON, TENSORFLOW = "inference.GRPCInferenceService", "tensorflow.serving.PredictionService"
MODELS, HEALTH = "tensorflow.serving.ModelService", "grpc.health.v1.Health"
SERVICES = {
    TRITON,
    TENSORFLOW,
    MODELS,
    HEALTH,
    *(f"grpc.reflection.{v}.ServerReflection" for v in ("v1", "v1alpha")),
}
SPEC = {"name": "plus", "version": 1}
SHAPE = {"dim": [{"size": "1"}, {"size": "2"}]}
X = {"name": "x", "datatype": "FP32", "shape": [1, 2], "contents": {"fp32_contents": [1, 2]}}

# Requests as they are typed for the upstream servers, and a part of each reply.
CALLS = [
    (f"{HEALTH}/Check", {}, '"status":"SERVING"'),
    (
        f"{TRITON}/ModelInfer",
        {"model_name": "plus", "inputs": [X], "parameters": {"note": {"string_param": "x"}}},
        '"rawOutputContents":["AAAAQAAAQEA="]',
    ),
    (f"{TRITON}/ModelConfig", {"name": "plus"}, '"dataType":"TYPE_FP32"'),
    (
        f"{TENSORFLOW}/Predict",
        {
            "model_spec": SPEC,
            "inputs": {"x": {"dtype": "DT_FLOAT", "tensor_shape": SHAPE, "float_val": [1, 2]}},
        },
        '"outputs":{"y":{"dtype":"DT_FLOAT"',
    ),
    (
        f"{TENSORFLOW}/GetModelMetadata",
        {"model_spec": SPEC, "metadata_field": ["signature_def"]},
        '"signatureDef":{"serving_default":{"inputs":{"x":',
    ),
    (f"{MODELS}/GetModelStatus", {"model_spec": SPEC}, '"state":"AVAILABLE"'),
]


@pytest.fixture(scope="module")
def root(tmp_path_factory):
    root = tmp_path_factory.mktemp("models")
    samples.put(root / "plus.onnx", samples.plus(1))
    return root


@pytest.fixture(scope="module")
def daemon(root):
    with GrpcDaemon("--models", root) as running:
        yield running


@pytest.fixture
def channel(daemon):
    with daemon.channel() as connection:
        yield connection


def reflected(channel):
    return descriptor_pool.DescriptorPool(ProtoReflectionDescriptorDatabase(channel))


def compact(value):
    return json.dumps(value, separators=(",", ":"))


@pytest.mark.parametrize(("path", "request_json", "expected"), CALLS)
def test_upstreams_json_works_through_reflection(channel, path, request_json, expected):
    pool, (service, name) = reflected(channel), path.split("/")
    method = pool.FindServiceByName(service).methods_by_name[name]
    request, response = map(message_factory.GetMessageClass, (method.input_type, method.output_type))
    reply = channel.unary_unary(f"/{path}")(
        json_format.ParseDict(request_json, request()).SerializeToString()
    )
    assert expected in compact(json_format.MessageToDict(response.FromString(reply), descriptor_pool=pool))


def assert_same_json(ours, theirs, complete):
    """Of a request, every field that upstream has must be there to type."""
    assert ours.GetOptions().map_entry == theirs.GetOptions().map_entry, theirs.full_name
    if (
        complete and theirs.name != "ModelRepositoryParameter"
    ):  # its one other field is for files, which are refused
        assert set(ours.fields_by_name) == set(theirs.fields_by_name), theirs.full_name
    for field in ours.fields:
        if field.name in ("double_param", "uint64_param") and theirs.name == "ModelRepositoryParameter":
            continue
        upstream = theirs.fields_by_number[field.number]
        assert (field.name, field.type) == (upstream.name, upstream.type), upstream.full_name
        if field.enum_type:
            assert {(v.name, v.number) for v in field.enum_type.values} <= {
                (v.name, v.number) for v in upstream.enum_type.values
            }
        if field.message_type:
            assert_same_json(field.message_type, upstream.message_type, complete)


def test_tritons_types_have_upstreams_json(channel):
    upstream = service_pb2.DESCRIPTOR.services_by_name["GRPCInferenceService"].methods_by_name
    for method in reflected(channel).FindServiceByName(TRITON).methods:
        assert_same_json(method.input_type, upstream[method.name].input_type, complete=True)
        assert_same_json(method.output_type, upstream[method.name].output_type, complete=False)


@pytest.mark.parametrize("version", ["v1", "v1alpha"])
def test_both_versions_list_the_services_and_outlast_an_unknown_symbol(channel, version):
    ask = reflection_pb2.ServerReflectionRequest
    call = channel.stream_stream(
        f"/grpc.reflection.{version}.ServerReflection/ServerReflectionInfo",
        ask.SerializeToString,
        reflection_pb2.ServerReflectionResponse.FromString,
    )
    unknown = [ask(file_containing_symbol="inference.Nothing"), ask(file_by_filename="x.proto"), ask()]
    *errors, method, listing = call(
        iter([*unknown, ask(file_containing_symbol=f"{TRITON}.ModelInfer"), ask(list_services="")])
    )
    assert [reply.error_response.error_code for reply in errors] == [grpc.StatusCode.NOT_FOUND.value[0]] * 3
    assert b"ModelInfer" in method.file_descriptor_response.file_descriptor_proto[0]
    assert {service.name for service in listing.list_services_response.service} == SERVICES


def test_reflection_needs_a_key_where_predictions_do(root):
    with (
        GrpcDaemon("--models", root, "--api-keys", "secret") as locked,
        locked.channel() as channel,
        fails("UNAUTHENTICATED"),
    ):
        ProtoReflectionDescriptorDatabase(channel).get_services()


@pytest.fixture(scope="module")
def tools():
    """grpcurl and a recent nghttp2, from conda-forge."""
    prefix = (ROOT / ".cache/grpc-tools").resolve()
    if not (prefix / "bin/grpcurl").exists():
        channel = "--override-channels", "-c", "conda-forge"
        subprocess.run(
            ["micromamba", "create", "-qy", "-p", prefix, *channel, "grpcurl", "libnghttp2>=1.67"], check=True
        )
    return prefix


def grpcurl(tools, *arguments):
    env = {name: value for name, value in os.environ.items() if not name.lower().endswith("_proxy")}
    return subprocess.check_output([tools / "bin/grpcurl", "-plaintext", *arguments], text=True, env=env)


@pytest.mark.exhaustive
def test_grpcurl(daemon, tools):
    assert set(grpcurl(tools, daemon.address, "list").split()) == SERVICES
    assert "rpc ModelInfer" in grpcurl(tools, daemon.address, "describe")
    for path, request, expected in CALLS:
        assert expected in compact(
            json.loads(grpcurl(tools, "-d", json.dumps(request), daemon.address, path))
        )


# The library's allowance refills, so only a fast machine would use it up. This makes its default one frame.
STRICT_DEFAULT = """
#define _GNU_SOURCE
#include <dlfcn.h>
#include <stdint.h>
int nghttp2_option_new(void **option) {
    int (*make)(void **) = dlsym(RTLD_NEXT, "nghttp2_option_new");
    void (*limit)(void *, uint64_t, uint64_t) = dlsym(RTLD_NEXT, "nghttp2_option_set_glitch_rate_limit");
    int result = make(option);
    limit(*option, 1, 0);
    return result;
}"""


@pytest.mark.exhaustive
def test_a_newer_nghttp2_keeps_stock_clients_whose_calls_end_early(root, tools, tmp_path):
    """A call that is refused or cancelled leaves frames on their way to a closed stream."""
    (tmp_path / "libnghttp2.so.14").symlink_to(tools / "lib/libnghttp2.so.14")
    env = {"LD_LIBRARY_PATH": tmp_path} | preloading(STRICT_DEFAULT, tmp_path)
    good = json_format.ParseDict({"model_name": "plus", "inputs": [X]}, service_pb2.ModelInferRequest())
    large = service_pb2.ModelInferRequest(model_name="plus", raw_input_contents=[bytes(1_500_000)])
    key = [("x-api-key", "secret")]
    flags = "--models", root, "--api-keys", "secret"
    with GrpcDaemon(*flags, env=env) as daemon, daemon.channel() as channel:
        assert str(tools) in Path(f"/proc/{daemon.process.pid}/maps").read_text()
        stub = GRPCInferenceServiceStub(channel)
        witness = channel.unary_stream(f"/{HEALTH}/Watch")(b"")
        next(witness)
        for _ in range(3):
            refused = [stub.ModelInfer.future(large) for _ in range(100)]
            for call in [stub.ModelInfer.future(large, metadata=key) for _ in range(10)]:
                call.cancel()
            assert {call.code().name for call in refused} == {"UNAUTHENTICATED"}
            stub.ModelInfer(good, metadata=key)
        assert witness.is_active(), "the connection was dropped"
        witness.cancel()
        assert "ModelInfer" in grpcurl(tools, "-H", "x-api-key: secret", daemon.address, "list", TRITON)
