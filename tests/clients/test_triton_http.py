"""The unmodified tritonclient, over HTTP."""

import contextlib
import json
import time

import numpy as np
import pytest
import tritonclient.http as triton
from support import oip_models
from support.daemon import Daemon
from support.models import random
from support.snippets import run_snippet
from tritonclient.utils import InferenceServerException, np_to_triton_dtype

X = np.float32([[1, 2], [3, 4]])


@pytest.fixture(scope="module")
def daemon(tmp_path_factory):
    root = oip_models.make_repository(tmp_path_factory.mktemp("models"))
    with Daemon("--models", root, "--max-body-mb", 16, "--poll-ms", 0) as running:
        yield running


def connect(daemon, **options):
    return triton.InferenceServerClient(f"127.0.0.1:{daemon.port}", network_timeout=300, **options)


@pytest.fixture
def client(daemon):
    with connect(daemon) as connection:
        yield connection


def tensor(name, array, binary=True):
    return triton.InferInput(name, array.shape, np_to_triton_dtype(array.dtype)).set_data_from_numpy(
        array, binary
    )


@contextlib.contextmanager
def refused(status, message):
    with pytest.raises(InferenceServerException, match=message) as caught:
        yield
    assert caught.value.status() == str(status)


def test_the_documented_example(daemon):
    assert run_snippet("tritonclient over HTTP", {8501: daemon.port}).strip() == "[7]"


def test_health_and_server_metadata(client):
    assert client.is_server_live() and client.is_server_ready()
    assert client.is_model_ready("add") and client.is_model_ready("add", "1")
    assert not client.is_model_ready("add", "3") and not client.is_model_ready("absent")
    metadata = client.get_server_metadata()
    assert metadata["name"] == "onnxd"
    assert {"binary_tensor_data", "statistics"} <= set(metadata["extensions"])


def test_model_metadata_and_config(client):
    assert client.get_model_metadata("add") == {
        "name": "add",
        "versions": ["1", "2"],
        "platform": "onnx_onnxv1",
        "inputs": [{"name": "x", "datatype": "FP32", "shape": [-1, 2]}],
        "outputs": [{"name": "y", "datatype": "FP32", "shape": [-1, 2]}],
    }
    assert client.get_model_metadata("add", "1")["versions"] == ["1"]
    batched, fixed, scaled = map(client.get_model_config, ("add", "fixed", "scaled"))
    assert (batched["max_batch_size"], batched["input"][0]["dims"], batched["output"][0]["dims"]) == (
        64,
        [2],
        [2],
    )
    assert (fixed["max_batch_size"], fixed["input"][0]["dims"]) == (0, [2, 3])
    assert "dynamic_batching" in batched and "dynamic_batching" not in fixed
    assert [(port["name"], port["optional"]) for port in scaled["input"]] == [("x", False), ("scale", True)]


@pytest.mark.parametrize("binary", [True, False])
@pytest.mark.parametrize("datatype", oip_models.DATATYPES)
def test_every_datatype_keeps_its_bits(client, datatype, binary):
    x = oip_models.extremes(datatype)
    binary |= datatype == "BF16"  # the client has no JSON form for it
    result = client.infer(
        datatype, [tensor("x", x, binary)], outputs=[triton.InferRequestedOutput("y", binary)]
    )
    output, y = result.get_output("y"), result.as_numpy("y")
    assert (output["datatype"], output["shape"], "data" in output) == (datatype, [2, 3], not binary)
    if datatype == "BYTES":
        assert [item if binary else item.encode() for item in y.flat] == list(x.flat)
    else:
        assert y.tobytes() == x.tobytes()
    expected = "TYPE_STRING" if datatype == "BYTES" else f"TYPE_{datatype}"
    assert client.get_model_config(datatype)["input"][0]["data_type"] == expected


@pytest.mark.parametrize("binary", [True, False])
@pytest.mark.parametrize(
    ("model", "x"),
    [
        ("scalar", np.array(2.5, np.float32)),
        ("FP32", np.zeros((0, 3), np.float32)),
        ("BYTES", np.empty((0, 3), object)),
    ],
)
def test_scalars_and_empty_tensors(client, model, x, binary):
    result = client.infer(model, [tensor("x", x, binary)], outputs=[triton.InferRequestedOutput("y", False)])
    assert (result.get_output("y")["shape"], result.get_output("y")["data"]) == (list(x.shape), list(x.flat))


@pytest.mark.parametrize("compression", [None, "gzip", "deflate"])
def test_megabytes(client, compression):
    x = random(1024, 1024) if not compression else np.tile(random(1, 1024), (1024, 1))
    options = {"request_compression_algorithm": compression, "response_compression_algorithm": compression}
    assert np.array_equal(client.infer("FP32", [tensor("x", x)], **options).as_numpy("y"), x)


def test_megabytes_of_json_and_of_bytes(client):
    x = random(256, 512)
    result = client.infer("FP32", [tensor("x", x, False)], outputs=[triton.InferRequestedOutput("y", False)])
    assert np.array_equal(result.as_numpy("y"), x)
    blobs = np.array([[bytes(range(256)) * 8192, b"\xff"]], object)
    assert client.infer("BYTES", [tensor("x", blobs)]).as_numpy("y").tolist() == blobs.tolist()


def test_mixed_encodings_order_version_and_id(client):
    outputs = [triton.InferRequestedOutput("difference", False), triton.InferRequestedOutput("sum")]
    result = client.infer(
        "pair", [tensor("b", X, False), tensor("a", 3 * X)], outputs=outputs, request_id='r"7'
    )
    assert result.get_response()["id"] == 'r"7'
    assert [output["name"] for output in result.get_response()["outputs"]] == ["difference", "sum"]
    assert np.array_equal(result.as_numpy("sum"), 4 * X) and np.array_equal(
        result.as_numpy("difference"), 2 * X
    )
    assert (
        client.infer("pair", [tensor("a", X), tensor("b", X)], outputs=outputs[:1]).get_output("sum") is None
    )
    for asked, served in (("", 2), ("1", 1)):
        result = client.infer("add", [tensor("x", X)], model_version=asked, priority=1, timeout=10**9)
        assert result.get_response()["model_version"] == str(served)
        assert np.array_equal(result.as_numpy("y"), X + served)


def test_undeclared_shapes_and_types(client):
    assert client.get_model_metadata("undeclared")["inputs"][0]["shape"] == [-1]
    assert np.array_equal(client.infer("undeclared", [tensor("x", X)]).as_numpy("y"), -X)


def test_defaults_maps_and_sequences(client):
    x = tensor("x", X[0])
    assert client.infer("scaled", [x]).as_numpy("y").tolist() == [2, 4]
    assert client.infer("scaled", [x, tensor("scale", np.float32([5]))]).as_numpy("y").tolist() == [5, 10]
    outputs = client.get_model_metadata("containers")["outputs"]
    assert outputs == [{"name": "scores", "datatype": "FP32", "shape": [-1, -1]}]
    result = client.infer("containers", [tensor("x", X)])
    assert np.array_equal(result.as_numpy("scores"), X) and result.get_output("list") is None
    with refused(400, "output 'list': .* cannot carry a seq"):
        client.infer("containers", [tensor("x", X)], outputs=[triton.InferRequestedOutput("list")])


@pytest.mark.parametrize(
    ("model", "x", "count", "expected"),
    [
        (
            "FP32",
            [[0.25, np.nan, 0.75], [1, 1, -2]],
            2,
            [["0.750000:2", "0.250000:0"], ["1.000000:0", "1.000000:1"]],
        ),
        ("FP16", [[1, 2]], 9, [["2.000000:1", "1.000000:0"]]),
        ("UINT64", [[2**64 - 2, 2**64 - 1]], 1, [[f"{2**64 - 1}:1"]]),
        ("fixed", [[1, 2, 3], [6, 5, 4]], 2, ["6.000000:3", "5.000000:4"]),
    ],
)
def test_classification(client, model, x, count, expected):
    x = np.array(x, oip_models.DATATYPES.get(model, np.float32))
    result = client.infer(
        model, [tensor("x", x)], outputs=[triton.InferRequestedOutput("y", class_count=count)]
    )
    assert result.as_numpy("y").astype(str).tolist() == expected


@pytest.mark.parametrize("count", [1, 7, 300, 999, 1000])
def test_classification_of_many_scores_with_ties(client, count):
    x = np.random.default_rng(count).integers(0, 400, (3, 1000)).astype(np.float32)
    x[1].sort()
    x[2, ::2] = np.nan
    result = client.infer(
        "FP32", [tensor("x", x)], outputs=[triton.InferRequestedOutput("y", class_count=count)]
    )
    expected = [[f"{row[i]:f}:{i}" for i in np.argsort(-row, kind="stable")[:count]] for row in x]
    assert result.as_numpy("y").astype(str).tolist() == expected


@pytest.mark.concurrency
def test_concurrent_requests_get_their_own_replies(daemon):
    with connect(daemon, concurrency=8) as client:
        rows = [random(1200 + i, 2) for i in range(3)] + [random(1 + i % 3, 2) for i in range(21)]
        pending = [client.async_infer("add", [tensor("x", x)], request_id=str(i)) for i, x in enumerate(rows)]
        for i, result in enumerate(request.get_result() for request in pending):
            assert result.get_response()["id"] == str(i)
            assert np.array_equal(result.as_numpy("y"), rows[i] + 2)


@pytest.mark.parametrize(
    ("model", "inputs", "status", "message"),
    [
        ("absent", {"x": X}, 404, "no model is named 'absent'"),
        ("add", {"z": X}, 400, "unknown input 'z'"),
        ("pair", {"a": X}, 400, "missing input 'b'"),
        ("add", {"x": X.astype(np.float64)}, 400, "input 'x': .*FP32, not 'FP64'"),
        ("add", {"x": X.reshape(1, 4)}, 400, r"'x'.*\[1, 4\]"),
        ("complex", {"x": X}, 400, r"cannot carry a tensor\(complex64\)"),
        ("FP32", {"x": np.zeros((4097, 1024), np.float32)}, 413, "--max-body-mb"),
    ],
)
def test_errors(client, model, inputs, status, message):
    with refused(status, message):
        client.infer(model, [tensor(name, x) for name, x in inputs.items()])
    assert np.array_equal(client.infer("add", [tensor("x", X)]).as_numpy("y"), X + 2)


def test_statistics(tmp_path):
    for version in (1, 2):
        oip_models.put(tmp_path, "add", version, oip_models.add_one())
    with Daemon("--models", tmp_path) as daemon, connect(daemon) as client:
        start = time.time()
        for _ in range(3):
            client.infer("add", [tensor("x", X)])
        with refused(400, "unknown input"):
            client.infer("add", [tensor("z", X)])
        used, unused = client.get_inference_statistics()["model_stats"]
        assert (used["version"], used["inference_count"], used["execution_count"]) == ("2", 6, 3)
        assert start - 1 <= used["last_inference"] / 1000 <= time.time() + 1
        counts = {stage: duration["count"] for stage, duration in used["inference_stats"].items()}
        stages = dict.fromkeys(("success", "queue", "compute_input", "compute_infer", "compute_output"), 3)
        assert counts == stages | {"fail": 1, "cache_hit": 0, "cache_miss": 0}
        assert used["inference_stats"]["success"]["ns"] > used["inference_stats"]["compute_infer"]["ns"] > 0
        assert client.get_inference_statistics("add", "1")["model_stats"] == [unused]
        assert (unused["last_inference"], unused["inference_count"]) == (0, 0)
        assert daemon.client.metric("onnxd_requests_total", model="add", status=200) == 3
        with refused(404, "no version 3"):
            client.get_inference_statistics("add", "3")


def test_load_and_unload_are_off_by_default(client):
    for action in (client.load_model, client.unload_model):
        with refused(403, "--model-control"):
            action("add")
    assert client.is_model_ready("add")


@pytest.mark.concurrency
@pytest.mark.parametrize("flags", [(), ("--lazy-load",)])
def test_load_and_unload(tmp_path, flags):
    oip_models.put(tmp_path, "add", 1, oip_models.add_one())
    with (
        Daemon("--models", tmp_path, "--model-control", "--poll-ms", 0, *flags) as daemon,
        connect(daemon) as client,
    ):
        assert client.get_model_repository_index() == [{"name": "add", "version": "1", "state": "READY"}]
        client.infer("add", [tensor("x", X)])
        client.unload_model("add")
        daemon.client.request("POST", "/admin/reload").ok()
        unloaded = {"name": "add", "version": "1", "state": "UNAVAILABLE", "reason": "unloaded"}
        assert client.get_model_repository_index() == [unloaded]
        assert daemon.client.request("POST", "/v2/repository/index", {"ready": True}).ok().json() == []
        assert not client.is_model_ready("add")
        with refused(404, "has been unloaded"):
            client.infer("add", [tensor("x", X)])
        oip_models.put(tmp_path, "new", 1, oip_models.add_one(5))
        for name, amount in (("new", 5), ("add", 1)):
            client.load_model(name)
            assert np.array_equal(client.infer(name, [tensor("x", X)]).as_numpy("y"), X + amount)


def test_load_takes_only_names_and_needs_the_administration_key(tmp_path):
    root, proto = tmp_path / "models", oip_models.add_one()
    oip_models.put(root, "add", 1, proto)
    oip_models.put(tmp_path, "outside", 1, proto)
    (root / "broken.onnx").write_bytes(b"not a model")
    user, admin = {"Authorization": "Bearer user"}, {"Authorization": "Bearer admin"}
    keys = ("--api-keys", "user", "--admin-key", "admin")
    with Daemon("--models", root, "--model-control", *keys) as daemon, connect(daemon) as client:
        for action in (client.load_model, client.unload_model):
            with refused(401, "API key"):
                action("add")
            with refused(403, "administration key"):
                action("add", user)
            with refused(404, "no model is named"):
                action("absent", admin)
        for path in (
            "v2",
            "v2/models",
            "v2/models/stats",
            *(f"v2/models/add{x}" for x in ("", "/ready", "/config")),
        ):
            assert (daemon.client.get(f"/{path}").status, daemon.client.get(f"/{path}", user).status) == (
                401,
                200,
            )
        for path in ("/v2/repository/index", "/v2/models/add/infer", "/invocations"):
            assert daemon.client.request("POST", path).status == 401
        assert (
            daemon.client.request("POST", "/v2/repository/models/..%2Foutside/load", None, admin).status
            == 404
        )
        with refused(400, "'config' is refused"):
            client.load_model("add", admin, config=json.dumps({"max_batch_size": 1}))
        for size, status in ((4, 400), (1 << 20, 413)):
            body = {"parameters": {"file:1/model.onnx": "A" * size}}
            assert (
                daemon.client.request("POST", "/v2/repository/models/add/load", body, admin).status == status
            )
        with refused(400, "failed to load"):
            client.load_model("broken", admin)
        assert [entry["state"] for entry in client.get_model_repository_index(user)] == [
            "READY",
            "UNAVAILABLE",
        ]
        client.unload_model("add", admin)
        assert not client.is_model_ready("add", headers=user)
