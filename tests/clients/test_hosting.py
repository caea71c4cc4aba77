"""The container contracts of SageMaker and Vertex AI."""

import json

import numpy as np
import pytest
import tritonclient.http as triton
from support import oip_models
from support.daemon import Daemon, clean_environment
from support.launch import free_port, launched, status_of
from support.paths import BINARY, DEMO
from support.snippets import run_snippet

ROWS = {"instances": [[1, 2]], "parameters": {"datatype": "ignored"}}
SAGEMAKER_TYPE = "application/vnd.sagemaker-triton.binary+json;json-header-size="


@pytest.fixture
def root(tmp_path):
    oip_models.put(tmp_path, "add", 1, oip_models.add_one())
    return tmp_path


def test_the_documented_example():
    with Daemon("--models", DEMO) as daemon:
        ping, prediction = run_snippet("SageMaker and Vertex AI", {8501: daemon.port}).splitlines()
    assert json.loads(ping) == {"ready": True}
    assert json.loads(prediction)["predictions"][0]["digit"] == 7


def test_invocations_take_both_protocols(root):
    with Daemon("--models", root) as daemon:

        def invoke(body, headers=None):
            return daemon.client.request("POST", "/invocations", body, headers).ok()

        assert invoke(ROWS).json() == {"predictions": [[2, 3]]}
        assert invoke({"inputs": {"x": [[1, 2]]}}).json() == {"outputs": [[2, 3]]}
        tensor = {"name": "x", "data": [1, 2], "shape": [1, 2], "datatype": "FP32"}
        assert invoke({"id": "a", "inputs": [tensor]}).json()["outputs"][0]["data"] == [2, 3]
        x = triton.InferInput("x", [1, 2], "FP32").set_data_from_numpy(np.float32([[1, 2]]))
        body, size = triton.InferenceServerClient.generate_request_body([x])
        reply = invoke(body, {"Content-Type": f"{SAGEMAKER_TYPE}{size}"})
        size = int(reply.headers["Content-Type"].removeprefix(SAGEMAKER_TYPE))
        result = triton.InferenceServerClient.parse_response_body(reply.body, header_length=size)
        assert result.as_numpy("y").tolist() == [[2, 3]]
        assert daemon.client.get("/invocations").status == 405


def test_several_models_need_a_choice(root):
    oip_models.put(root, "other", 1, oip_models.add_one(5))
    with Daemon("--models", root) as daemon:
        reply = daemon.client.request("POST", "/invocations", ROWS)
        assert reply.status == 404 and "--model-name" in reply.json()["error"]
    with Daemon("--models", root, env={"MODEL_NAME": "other"}) as daemon:
        assert daemon.client.request("POST", "/invocations", ROWS).ok().json() == {"predictions": [[6, 7]]}


def test_ping_fails_while_no_model_works(tmp_path):
    (tmp_path / "model.onnx").write_bytes(b"not a model")
    with Daemon("--models", tmp_path, "--model-control") as daemon:
        assert daemon.client.get("/ping").status == 503
        assert daemon.client.request("POST", "/invocations", ROWS).status == 503


@pytest.mark.parametrize(
    ("health", "predict"),
    [
        ("/v1/endpoints/1/deployedModels/2", "/v1/endpoints/1/deployedModels/2:predict"),
        ("/v1/models/endpoint/versions/2", "/v1/models/endpoint/versions/2:predict"),
        ("/same", "/same"),
    ],
)
def test_vertex_routes(root, health, predict):
    with Daemon("--models", root, env={"AIP_HEALTH_ROUTE": health, "AIP_PREDICT_ROUTE": predict}) as daemon:
        assert daemon.client.get(health).ok().json() == {"ready": True}
        assert daemon.client.request("POST", predict, ROWS).ok().json() == {"predictions": [[2, 3]]}


@pytest.mark.parametrize("variable", ["SAGEMAKER_BIND_TO_PORT", "AIP_HTTP_PORT"])
def test_the_platform_chooses_the_port(root, variable):
    port = free_port()
    with launched([BINARY, "serve"], port, env=clean_environment(ONNXD_MODELS=root, **{variable: port})):
        assert status_of(port, "/ping") == 200
