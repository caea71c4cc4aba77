"""KServe's Python client and perf_analyzer, unmodified, over HTTP."""

import asyncio
import re

import httpx
import numpy as np
import pytest
from kserve import InferenceRESTClient, InferInput, InferRequest, RESTConfig
from support import oip_models
from support.daemon import Daemon
from support.snippets import run_snippet


@pytest.fixture(scope="module")
def daemon(tmp_path_factory):
    root = oip_models.make_repository(tmp_path_factory.mktemp("models"))
    (root / "broken.onnx").write_bytes(b"not a model")
    with Daemon("--models", root) as running:
        yield running


def call(daemon, protocol, method, *arguments, **options):
    async def once():
        async with InferenceRESTClient(RESTConfig(protocol=protocol, timeout=300)) as client:
            return await getattr(client, method)(daemon.url, *arguments, **options)

    return asyncio.run(once())


def test_the_documented_kserve_example(daemon):
    assert run_snippet("KServe's Python client", {8501: daemon.port}).strip() == "[7]"


@pytest.mark.parametrize("protocol", ["v1", "v2"])
def test_kserve_status(daemon, protocol):
    assert call(daemon, protocol, "is_server_live") is True
    assert call(daemon, "v2", "is_server_ready") is True
    assert call(daemon, protocol, "is_model_ready", "add") is True
    assert call(daemon, protocol, "is_model_ready", "broken") is False


def test_kserve_v1_predictions_and_errors(daemon):
    assert call(daemon, "v1", "infer", {"instances": [[1, 2]]}, "add") == {"predictions": [[3, 4]]}
    with pytest.raises(httpx.HTTPStatusError, match="no model is named"):
        call(daemon, "v1", "infer", {"instances": [[1, 2]]}, "absent")


@pytest.mark.parametrize("binary", [True, False])
@pytest.mark.parametrize("datatype", ["BOOL", "UINT8", "INT32", "INT64", "UINT64", "FP32", "FP64"])
def test_kserve_v2_inference(daemon, datatype, binary):
    x = oip_models.extremes(datatype)[:, :1].copy()
    tensor = InferInput("x", list(x.shape), datatype)
    tensor.set_data_from_numpy(x, binary_data=binary)
    request = InferRequest(datatype, [tensor], request_id="r7", parameters={"binary_data_output": binary})
    headers = {}
    reply = call(daemon, "v2", "infer", request, datatype, response_headers=headers)
    assert reply.id == "r7" and np.array_equal(reply.outputs[0].as_numpy(), x)
    assert ("inference-header-content-length" in headers) == binary


def test_perf_analyzer(daemon, perf_analyzer_environment):
    report = run_snippet("perf_analyzer", {8501: daemon.port}, perf_analyzer_environment)
    assert int(re.search(r"Request count: (\d+)", report)[1]) == 200, report
    assert int(re.search(r"Inference count: (\d+)", report)[1]) == 200 * 8, report
