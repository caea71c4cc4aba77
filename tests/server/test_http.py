"""Routes, headers, metrics and the log."""

import gzip
import re
import subprocess
import uuid

import pytest
from server.samples import error_of

BODY = b'{"inputs": [[1, 2]]}'


def test_list_status_and_metadata(client):
    assert {"plus", 'odd "name"\\é'} < set(client.get("/v1/models").ok().json()["models"])
    version = {"version": "1", "state": "AVAILABLE", "status": {"error_code": "OK", "error_message": ""}}
    for path in "plus", "plus/", "plus/versions/1":
        status = client.get(f"/v1/models/{path}").ok().json()
        assert status == {"name": "plus", "ready": True, "model_version_status": [version]}
    spec = client.get("/v1/models/plus/versions/1/metadata").ok().json()["model_spec"]
    assert spec == {"name": "plus", "signature_name": "", "version": "1"}
    shape = {"dim": [{"size": "-1", "name": "N"}, {"size": "1", "name": ""}], "unknown_rank": False}
    assert client.signature("people")["inputs"]["age"] == {
        "dtype": "DT_INT64",
        "name": "age",
        "tensor_shape": shape,
    }
    assert client.signature("scaled")["inputs"]["k"]["optional"]
    assert client.signature("zipmap")["outputs"]["scores"]["onnx_type"] == "seq(map(int64, float))"


def test_health(client):
    assert client.get("/v2/health/live").ok().json() == {"live": True}
    assert client.get("/v2/health/ready").ok().json() == {"ready": True}
    assert client.get("/").ok().json()["status"] == "alive"
    assert client.request("HEAD", "/v2/health/ready").ok().body == b""


@pytest.mark.parametrize(
    "path",
    [
        "/v1/models/plus:predict?a=1&b",
        "/v1/models/plus%3Apredict",
        "/v1//models/%70lus/versions/001:predict/",
        "/V1/Models/plus:predict",
    ],
)
def test_spellings_of_a_path(client, path):
    assert client.request("POST", path, BODY).ok().json() == {"outputs": [[2, 3]]}


@pytest.mark.parametrize(
    ("method", "path", "status"),
    [
        ("POST", "/v1/models/nobody:predict", 404),
        ("POST", "/v1/models/plus/versions/2:predict", 404),
        ("POST", "/v1/models/plus/versions/" + "9" * 30 + ":predict", 404),
        ("POST", "/v1/models/plus/versions/:predict", 404),
        ("POST", "/v1/models/plus/labels/stable:predict", 404),
        ("POST", "/v1/models/plus%00x:predict", 404),
        ("POST", "/v1/models/plus%2Fversions%2F1:predict", 404),
        ("POST", "/v1/models/%ff%0d%0a:predict", 404),
        ("POST", "/v1/models/" + "a" * 3000 + ":predict", 404),
        ("GET", "/v1/models/nobody", 404),
        ("GET", "/v1/models/plus/versions/2", 404),
        ("GET", "/v1/models/nobody/metadata", 404),
        ("GET", "/elsewhere", 404),
        ("GET", "/v1/models/plus:predict", 405),
        ("POST", "/v1/models/plus", 405),
        ("OPTIONS", "/v1/models/plus:predict", 405),
    ],
)
def test_wrong_routes(client, method, path, status):
    reply = client.request(method, path, BODY)
    assert error_of(reply, status)
    assert ("Allow" in reply.headers) == (status == 405)


def test_request_ids(client):
    first, second = (client.post("plus", BODY).headers["X-Request-Id"] for _ in range(2))
    assert uuid.UUID(first) != uuid.UUID(second)
    headers = client.post("nobody", BODY, {"X-Request-Id": "mine-1", "x-ms-client-request-id": "c"}).headers
    assert (headers["X-Request-Id"], headers["x-ms-client-request-id"]) == ("mine-1", "c")


def test_encodings_that_are_refused(client):
    assert "br" in error_of(client.post("plus", BODY, {"Content-Encoding": "br"}), 415)
    for body in b"", BODY, gzip.compress(BODY)[:-3], gzip.compress(BODY) + b"more":
        assert "Content-Encoding" in error_of(client.post("plus", body, {"Content-Encoding": "gzip"}))


def test_metrics(daemon, client):
    def counts():
        names = ["queue", "decode", "compute", "encode", "request"]
        stages = [client.metric(f"onnxd_{name}_duration_seconds_count", model="scaled") for name in names]
        return stages, [
            client.metric("onnxd_requests_total", model="scaled", version=1, status=s) for s in (200, 400)
        ]

    for body in {"inputs": [1]}, {"inputs": [1] * 9000}, {"inputs": None}:
        client.post("scaled", body)
    client.post("made-up", BODY)
    assert counts() == ([2] * 5, [2, 1])
    assert client.metric("onnxd_requests_total", model="", status=404) >= 1
    text = client.get("/metrics").body
    assert b"made-up" not in text and 'model="odd \\"name\\"\\\\é"'.encode() in text
    subprocess.run(["promtool", "check", "metrics"], input=text, check=True)
    daemon.wait_until(
        lambda: client.metric("onnxd_request_memory_bytes") == client.metric("onnxd_queue_depth") == 0
    )


def test_the_log_has_one_line_for_each_event(daemon):
    assert re.search(r"\d+ worker threads? \(.+\)", daemon.log)
    assert all(
        re.match(r"\d{4}-\d\d-\d\dT[\d:.]+Z (info|warning) ", line) for line in daemon.log.splitlines()
    )
