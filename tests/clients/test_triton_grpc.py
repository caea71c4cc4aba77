"""The unmodified tritonclient, and its generated stubs, over gRPC."""

import contextlib
import queue
import signal
import ssl
import subprocess

import grpc
import numpy as np
import pytest
import tritonclient.grpc as triton
from support import oip_models
from support.grpc_port import GrpcDaemon, assert_services_match, fails
from support.models import random
from support.snippets import run_snippet
from support.wire import field
from tritonclient.grpc import model_config_pb2, service_pb2
from tritonclient.grpc.service_pb2_grpc import GRPCInferenceServiceStub
from tritonclient.utils import InferenceServerException

from server import samples

X = np.float32([[1, 2], [3, 4]])
SERVING, NOT_SERVING, UNKNOWN_SERVICE = (field(1, status) for status in (1, 2, 3))


@pytest.fixture(scope="module")
def root(tmp_path_factory):
    root = oip_models.make_repository(tmp_path_factory.mktemp("models"))
    oip_models.put(root, "spin", 1, samples.spin())
    (root / "broken.onnx").write_bytes(b"not a model \xff")
    return root


@pytest.fixture(scope="module")
def daemon(root):
    with GrpcDaemon("--models", root, "--max-body-mb", 16, "--poll-ms", 0, "--io-threads", 2) as running:
        yield running


@pytest.fixture
def client(daemon):
    with triton.InferenceServerClient(daemon.address) as connection:
        yield connection


@pytest.fixture
def channel(daemon):
    with daemon.channel() as connection:
        yield connection


def tensor(array, datatype="FP32", name="x"):
    return triton.InferInput(name, array.shape, datatype).set_data_from_numpy(array)


def add(client, **options):
    return client.infer("add", [tensor(X)], **options).as_numpy("y").tolist()


def spin_request(turns=samples.FOREVER):
    count = {"name": "n", "datatype": "INT64", "contents": {"int64_contents": [turns]}}
    return service_pb2.ModelInferRequest(model_name="spin", inputs=[count])


def counted(daemon, status):
    return daemon.client.metric("onnxd_requests_total", model="spin", status=status)


@contextlib.contextmanager
def refused(code, message):
    with pytest.raises(InferenceServerException, match=message) as caught:
        yield
    assert caught.value.status() == f"StatusCode.{code}"


def test_our_messages_are_the_upstream_ones():
    assert_services_match("inference")


def test_the_documented_example(daemon):
    assert run_snippet("tritonclient over gRPC", {8500: daemon.grpc_port}).strip() == "[7]"


def test_health_and_metadata(client):
    assert client.is_server_live() and client.is_server_ready() and client.is_model_ready("add", "1")
    assert not any(client.is_model_ready(*name) for name in (["add", "3"], ["absent"], ["broken"]))
    assert "statistics" in client.get_server_metadata().extensions
    assert client.get_model_metadata("add", as_json=True) == {
        "name": "add",
        "versions": ["1", "2"],
        "platform": "onnx_onnxv1",
        "inputs": [{"name": "x", "datatype": "FP32", "shape": ["-1", "2"]}],
        "outputs": [{"name": "y", "datatype": "FP32", "shape": ["-1", "2"]}],
    }
    config = client.get_model_config("add").config
    assert config.max_batch_size == 64 and config.input[0].dims == config.output[0].dims == [2]
    assert config.HasField("dynamic_batching")
    assert client.get_model_config("fixed").config.input[0].dims == [2, 3]
    assert [port.optional for port in client.get_model_config("scaled").config.input] == [False, True]
    states = {entry.name: entry for entry in client.get_model_repository_index().models}
    assert states["add"].state == "READY" and states["broken"].reason


@pytest.mark.parametrize("datatype", oip_models.DATATYPES)
def test_every_datatype(client, datatype):
    x = oip_models.extremes(datatype)
    result = client.infer(datatype, [tensor(x, datatype)])
    y = result.as_numpy("y")
    assert result.get_output("y").datatype == datatype and y.shape == x.shape
    assert y.tolist() == x.tolist() if datatype == "BYTES" else y.tobytes() == x.tobytes()
    assert client.infer(datatype, [tensor(x[:0], datatype)]).get_output("y").shape == [0, 3]
    named = model_config_pb2.DataType.Name(client.get_model_config(datatype).config.input[0].data_type)
    assert named == f"TYPE_{datatype.replace('BYTES', 'STRING')}"


@pytest.mark.parametrize("datatype", [name for name in oip_models.DATATYPES if name not in ("FP16", "BF16")])
def test_typed_contents(channel, datatype):
    x = oip_models.extremes(datatype)
    kind = (
        datatype.lower()
        if datatype.endswith("64") or datatype == "FP32"
        else datatype.lower().rstrip("81632")
    )
    sent = {
        "name": "x",
        "datatype": datatype,
        "shape": x.shape,
        "contents": {f"{kind}_contents": x.ravel().tolist()},
    }
    request = service_pb2.ModelInferRequest(model_name=datatype, inputs=[sent])
    reply = GRPCInferenceServiceStub(channel).ModelInfer(request)
    assert triton.InferResult(reply).as_numpy("y").tolist() == x.tolist()


@pytest.mark.parametrize("compression", [None, "gzip", "deflate"])
def test_large_tensors(client, compression):
    x = np.tile(random(1, 1500), (1500, 1))
    result = client.infer("FP32", [tensor(x)], compression_algorithm=compression)
    assert np.array_equal(result.as_numpy("y"), x)
    with refused("RESOURCE_EXHAUSTED", "--max-body-mb"):
        client.infer("FP32", [tensor(np.zeros((2100, 2100), np.float32))], compression_algorithm=compression)
    assert add(client, compression_algorithm=compression) == (X + 2).tolist()


def test_versions_ids_outputs_and_statistics(client):
    reply = client.infer("add", [tensor(X)], model_version="1", request_id="é7")
    assert reply.as_numpy("y").tolist() == (X + 1).tolist()
    assert (reply.get_response().id, reply.get_response().model_version) == ("é7", "1")
    wanted = [triton.InferRequestedOutput("sum", class_count=1)]
    reply = client.infer("pair", [tensor(X, name="a"), tensor(X, name="b")], outputs=wanted)
    assert reply.as_numpy("sum").tolist() == [[b"4.000000:1"], [b"8.000000:1"]]
    assert reply.as_numpy("difference") is None
    (statistics,) = client.get_inference_statistics("pair").model_stats
    assert (statistics.inference_count, statistics.inference_stats.success.count) == (2, 1)
    assert len(client.get_inference_statistics().model_stats) > len(oip_models.DATATYPES)


def test_errors(client):
    with refused("NOT_FOUND", "no model is named '100% é'"):
        client.infer("100% é", [tensor(X)])
    with refused("NOT_FOUND", "no model is named"):
        client.infer("é" * 500, [tensor(X)])
    with refused("NOT_FOUND", "no version"):
        add(client, model_version="latest")
    with refused("UNAVAILABLE", "broken"):
        client.infer("broken", [tensor(X)])
    with refused("INVALID_ARGUMENT", "takes the datatype FP32"):
        client.infer("add", [tensor(X.astype(np.int32), "INT32")])
    with refused("INVALID_ARGUMENT", "missing input 'b'"):
        client.infer("pair", [tensor(X, name="a")])
    with refused("INVALID_ARGUMENT", "input 'x'"):
        client.infer("add", [tensor(X.reshape(1, 4))])
    with refused("INVALID_ARGUMENT", "unknown output"):
        add(client, outputs=[triton.InferRequestedOutput("z")])
    with refused("PERMISSION_DENIED", "--model-control"):
        client.unload_model("add")
    with refused("UNIMPLEMENTED", "SystemSharedMemoryStatus"):
        client.get_system_shared_memory_status()
    assert add(client) == (X + 2).tolist()


@pytest.mark.parametrize(
    ("datatype", "shape", "contents", "raw", "message"),
    [
        ("FP32", [1, 2], {}, [b"short"], "takes 8 bytes, not 5"),
        ("FP32", [1, 1], {}, [b"four", b"more"], "2 entries for 1 inputs"),
        ("FP32", [1, 1], {"fp32_contents": [1]}, [b"four"], "it has contents"),
        ("FP32", [1, 2], {"fp64_contents": [1, 2]}, [], "fp32_contents has 0"),
        ("FP32", [2**40, 2**40], {}, [], "more elements"),
        ("FP16", [1, 1], {}, [], "only in raw_input_contents"),
        ("INT8", [1, 1], {"int_contents": [128]}, [], "outside the range"),
        ("UINT16", [1, 1], {"uint_contents": [2**32 - 1]}, [], "outside the range"),
        ("BYTES", [1, 1], {}, [b"\xff\xff\xff\xffx"], "claims"),
    ],
)
def test_wrong_sizes(channel, datatype, shape, contents, raw, message):
    sent = {"name": "x", "datatype": datatype, "shape": shape, "contents": contents}
    request = service_pb2.ModelInferRequest(model_name=datatype, inputs=[sent], raw_input_contents=raw)
    with fails("INVALID_ARGUMENT", message):
        GRPCInferenceServiceStub(channel).ModelInfer(request)


@pytest.mark.concurrency
def test_a_stream_answers_in_order_and_outlives_errors(client):
    replies = queue.Queue()
    client.start_stream(lambda result, error: replies.put(result or error))
    batches = [random(20000 if i % 10 == 0 else 1, 2) for i in range(100)]
    for i, x in enumerate(batches):
        client.async_stream_infer("absent" if i == 5 else "add", [tensor(x)], request_id=str(i))
    client.stop_stream()
    for i, x in enumerate(batches):
        reply = replies.get_nowait()
        if i == 5:
            assert "no model is named" in reply.message()
        else:
            assert reply.get_response().id == str(i) and np.array_equal(reply.as_numpy("y"), x + 2)


@pytest.mark.concurrency
@pytest.mark.parametrize("max_queue", [2, 64])
def test_a_stream_that_outruns_its_model_is_slowed_down(root, max_queue):
    """The messages are more than the stream's window, and each is too large for an I/O thread to serve."""
    count, replies = 600, queue.Queue()
    x = random(1100, 2)
    flags = "--models", root, "--max-queue", max_queue, "--threads", 1
    with GrpcDaemon(*flags) as daemon, triton.InferenceServerClient(daemon.address) as client:
        client.start_stream(lambda result, error: replies.put(result or error))
        for i in range(count):
            client.async_stream_infer("add", [tensor(x + i)], request_id=str(i))
        client.stop_stream()
    for i in range(count):
        assert np.array_equal(replies.get_nowait().as_numpy("y"), x + i + 2)


@pytest.mark.concurrency
def test_many_calls_at_once(client):
    replies, batches = queue.Queue(), [random(1 + 3000 * (i % 3), 2) for i in range(200)]
    for i, x in enumerate(batches):
        client.async_infer("add", [tensor(x)], lambda result, error: replies.put(result), request_id=str(i))
    for _ in batches:
        reply = replies.get(timeout=300)
        assert np.array_equal(reply.as_numpy("y"), batches[int(reply.get_response().id)] + 2)


@pytest.mark.concurrency
def test_cancellation_and_deadlines_stop_the_run(daemon, channel):
    stub, before = GRPCInferenceServiceStub(channel), counted(daemon, 499)
    call = stub.ModelInfer.future(spin_request())
    stub.ModelInfer(spin_request(3))
    call.cancel()
    daemon.wait_until(lambda: counted(daemon, 499) == before + 1)
    with fails("DEADLINE_EXCEEDED"):
        stub.ModelInfer(spin_request(), timeout=1)
    daemon.wait_until(lambda: counted(daemon, 499) + counted(daemon, 504) == before + 2)


def test_the_daemons_own_deadline(root):
    with (
        GrpcDaemon("--models", root, "--lazy-load", "--timeout-ms", 200) as daemon,
        daemon.channel() as channel,
    ):
        with fails("DEADLINE_EXCEEDED", "--timeout-ms"):
            GRPCInferenceServiceStub(channel).ModelInfer(spin_request())
        assert counted(daemon, 504) == 1


def test_a_full_queue_refuses_at_once(root):
    flags = ["--model-name", "spin", "--max-queue", 1, "--threads", 1]
    with GrpcDaemon("--models", root, *flags) as daemon, daemon.channel() as channel:
        stub = GRPCInferenceServiceStub(channel)
        calls = [stub.ModelInfer.future(spin_request()) for _ in range(20)]
        first = daemon.wait_until(lambda: [call for call in calls if call.done()])[0]
        with fails("RESOURCE_EXHAUSTED", "--max-queue"):
            first.result()
        assert stub.ServerLive(service_pb2.ServerLiveRequest()).live


def test_the_health_service(channel):
    check = channel.unary_unary("/grpc.health.v1.Health/Check")
    assert check(b"") == check(field(1, b"inference.GRPCInferenceService")) == SERVING
    with fails("NOT_FOUND"):
        check(field(1, b"other"))
    assert next(channel.unary_stream("/grpc.health.v1.Health/Watch")(field(1, b"other"))) == UNKNOWN_SERVICE


@pytest.mark.concurrency
def test_the_drain_finishes_accepted_calls(root):
    with GrpcDaemon("--models", root, "--lazy-load") as daemon, daemon.channel() as channel:
        stub = GRPCInferenceServiceStub(channel)
        watch = channel.unary_stream("/grpc.health.v1.Health/Watch")(b"")
        assert next(watch) == SERVING
        endless, finite = (stub.ModelInfer.future(spin_request(n)) for n in (samples.FOREVER, 300_000))
        stub.ServerLive(service_pb2.ServerLiveRequest())
        daemon.process.send_signal(signal.SIGTERM)
        assert next(watch) == NOT_SERVING
        with fails("UNAVAILABLE", "shutting down"):
            next(watch)
        with fails("UNAVAILABLE"), daemon.channel() as late:
            GRPCInferenceServiceStub(late).ModelInfer(spin_request(1))
        assert triton.InferResult(finite.result()).as_numpy("y") == 300_000
        assert daemon.process.poll() is None and endless.cancel()
        assert daemon.process.wait(300) == 0


def test_tls_keys_and_model_control(root, tmp_path):
    certificate, key = tmp_path / "cert.pem", tmp_path / "key.pem"
    command = "openssl req -x509 -nodes -newkey ec -pkeyopt ec_paramgen_curve:P-256 -subj /CN=test"
    extras = ["-addext", "subjectAltName=IP:127.0.0.1", "-out", certificate, "-keyout", key]
    subprocess.run([*command.split(), *extras], check=True, capture_output=True)
    flags = ["--tls-cert", certificate, "--tls-key", key, "--api-keys", "user", "--admin-key", "boss"]
    user, boss = {"authorization": "Bearer user"}, {"x-api-key": "boss"}
    context = ssl.create_default_context(cafile=certificate)
    with (
        GrpcDaemon("--models", root, "--lazy-load", "--model-control", *flags, tls_context=context) as daemon,
        triton.InferenceServerClient(daemon.address, ssl=True, root_certificates=certificate) as client,
    ):
        with pytest.raises(grpc.RpcError), daemon.channel() as plain:
            plain.unary_unary("/grpc.health.v1.Health/Check")(b"")
        assert client.is_server_ready()
        for headers in (None, {"x-api-key": "wrong"}):
            with refused("UNAUTHENTICATED", "API key"):
                add(client, headers=headers)
        x = random(1500, 1500)
        assert np.array_equal(client.infer("FP32", [tensor(x)], headers=user).as_numpy("y"), x)
        with refused("PERMISSION_DENIED", "administration key"):
            client.unload_model("add", headers=user)
        client.unload_model("add", headers=boss)
        assert not client.is_model_ready("add", headers=user)
        with refused("INVALID_ARGUMENT", "'config' is refused"):
            client.load_model("add", headers=boss, config="{}")
        client.load_model("add", headers=boss)
        assert add(client, headers=user) == (X + 2).tolist()
