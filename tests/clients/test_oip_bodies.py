"""Bodies of the Open Inference Protocol as other clients, and broken ones, write them."""

import gzip
import itertools
import json
import socket
import struct
import zlib

import numpy as np
import pytest
from support import oip_models
from support.daemon import Daemon
from support.snippets import run_snippet

JSON_SIZE = "Inference-Header-Content-Length"
INPUT = {"name": "x", "shape": [1, 2], "datatype": "FP32", "data": [1, 2]}


@pytest.fixture(scope="module")
def daemon(tmp_path_factory):
    root = oip_models.make_repository(tmp_path_factory.mktemp("models"))
    with Daemon("--models", root, "--max-body-mb", 1, "--poll-ms", 0) as running:
        yield running


def infer(daemon, model, body, headers=None):
    return daemon.client.request("POST", f"/v2/models/{model}/infer", body, headers)


def framed(datatype, shape, declared, raw):
    tensor = {"name": "x", "shape": shape, "datatype": datatype, "parameters": {"binary_data_size": declared}}
    header = json.dumps({"inputs": [tensor]}).encode()
    return header + raw, {JSON_SIZE: str(len(header))}


def data_of(reply):
    return reply.ok().json()["outputs"][0]["data"]


def assert_refused(daemon, reply, message):
    assert reply.status == 400, reply.body
    assert message in reply.json()["error"]
    assert data_of(infer(daemon, "add", {"inputs": [INPUT]})) == [3, 4]


def test_the_documented_example(daemon):
    assert json.loads(run_snippet("curl", {8501: daemon.port}))["outputs"][0]["data"] == [7]


def test_members_in_any_order(daemon):
    for members in itertools.permutations(INPUT.items()):
        body = {"outputs": [{"name": "y"}], "inputs": [dict(members)], "id": "late"}
        assert infer(daemon, "add", body).ok().json() == {
            "model_name": "add",
            "model_version": "2",
            "id": "late",
            "outputs": [{"name": "y", "datatype": "FP32", "shape": [1, 2], "data": [3, 4]}],
        }


@pytest.mark.parametrize(
    "body",
    [
        {"inputs": [INPUT | {"data": [[1, 2]]}]},
        {"inputs": [INPUT | {"data": ["1", 2.0], "shape": [1.0, 2]}], "outputs": []},
        {"inputs": [INPUT | {"parameters": {"binary_data_size": None, "shared_memory_region": None}}]},
        {"inputs": [INPUT], "outputs": [{"name": "y", "parameters": {"classification": None}}]},
        {"id": None, "parameters": None, "outputs": None, "inputs": [INPUT | {"parameters": None}]},
        {
            "inputs": [INPUT | {"parameters": {"content_type": "np"}}],
            "model_name": "x",
            "parameters": {"a": 1},
        },
        b"\xef\xbb\xbf" + json.dumps({"inputs": [INPUT]}, indent=2).replace("\n", "\r\n").encode() + b"\r\n",
    ],
)
def test_what_people_really_send(daemon, body):
    assert data_of(infer(daemon, "add", body)) == [3, 4]


@pytest.mark.parametrize(
    ("body", "message"),
    [
        ("", "byte 0"),
        ({"instances": [[1, 2]]}, 'needs "inputs"'),
        ({"inputs": {"x": [[1, 2]]}}, "expected an array of"),
        (json.dumps({"inputs": [INPUT]}) + "x", "nothing after the JSON"),
        ({"inputs": [INPUT, INPUT]}, "sent twice"),
        (json.dumps({"inputs": [INPUT]})[:-3] + ', "shape": [2, 1]}]}', '"shape" appears twice'),
        ({"inputs": [INPUT | {"shape": None}]}, 'has no "shape"'),
        ({"inputs": [INPUT | {"data": None}]}, 'either "data" or'),
        ({"inputs": [INPUT | {"parameters": {"binary_data_size": 8}}]}, 'either "data" or'),
        ({"inputs": [INPUT | {"data": [1, 2, 3]}]}, "[1, 2] has 2 elements, but the data has 3"),
        ({"inputs": [INPUT | {"data": [1, True]}]}, "expected a number"),
        ({"inputs": [INPUT | {"shape": [-1, 2]}]}, "a size of 0 or more"),
        ({"inputs": [INPUT | {"shape": [1.5, 2]}]}, "a size of 0 or more"),
        ({"inputs": [INPUT | {"shape": [2**63, 2]}]}, "a size of 0 or more"),
        ({"inputs": [INPUT | {"shape": [2**32, 2**32]}]}, "more elements than"),
        ({"inputs": [INPUT | {"shape": [1] * 40}]}, "--max-rank"),
        ({"inputs": [INPUT | {"parameters": {"shared_memory_region": "r"}}]}, "shared memory"),
        ({"inputs": [INPUT], "outputs": [{"name": "z"}]}, "unknown output 'z'"),
        ({"inputs": [INPUT], "outputs": [{}]}, 'no "name"'),
        ({"inputs": [INPUT], "outputs": [{"name": "y"}] * 2}, "asked for twice"),
        (
            {"inputs": [INPUT], "outputs": [{"name": "y", "parameters": {"classification": -1}}]},
            "number of classes",
        ),
    ],
)
def test_bad_json(daemon, body, message):
    assert_refused(daemon, infer(daemon, "add", body), message)


@pytest.mark.parametrize(
    ("datatype", "shape", "declared", "raw", "message"),
    [
        ("FP32", [1, 2], 8, bytes(7), "only 7 bytes are left"),
        ("FP32", [1, 2], 8, bytes(9), "1 bytes after the JSON"),
        ("FP32", [1, 2], 4, bytes(4), "takes 8 bytes, not 4"),
        ("FP32", [1, 2], -8, bytes(8), "a number of bytes"),
        ("FP32", [1, 2], 2**63 - 1, bytes(8), "only 8 bytes are left"),
        ("FP32", [2**30, 2**20], 8, bytes(8), "bytes, not 8"),
        ("FP32", [2**62, 1], 0, b"", "more elements than"),
        ("BYTES", [2**30, 2**20], 4, bytes(4), "takes at least"),
        ("BYTES", [1, 1], 5, struct.pack("<I", 2**32 - 1) + b"a", "claims 4294967295 bytes, but only 1"),
        ("BYTES", [1, 2], 8, struct.pack("<I", 2) + b"abcd", "ends after 1 of its 2"),
        ("BYTES", [1, 1], 6, struct.pack("<I", 1) + b"ab", "1 bytes follow"),
    ],
)
def test_wrong_sizes(daemon, datatype, shape, declared, raw, message):
    assert_refused(daemon, infer(daemon, datatype, *framed(datatype, shape, declared, raw)), message)


@pytest.mark.parametrize(
    ("size", "message"),
    [
        ("-1", "number of bytes"),
        ("8x", "number of bytes"),
        ("9" * 30, "number of bytes"),
        ("9999", "has only"),
        ("20", "at byte"),
    ],
)
def test_wrong_json_sizes(daemon, size, message):
    body, _ = framed("FP32", [1, 2], 8, bytes(8))
    assert_refused(daemon, infer(daemon, "FP32", body, {JSON_SIZE: size}), message)


def test_every_truncation_is_refused(daemon):
    body, headers = framed("BYTES", [1, 2], 11, b"\1\0\0\0a\2\0\0\0bc")
    assert data_of(infer(daemon, "BYTES", body, headers)) == ["a", "bc"]
    for size, sent in itertools.product(range(len(body)), (headers, None)):
        assert infer(daemon, "BYTES", body[:size], sent).status == 400


def test_raw_bools_and_bytes_in_json(daemon):
    assert data_of(infer(daemon, "BOOL", *framed("BOOL", [1, 2], 2, b"\7\0"))) == [True, False]
    assert data_of(infer(daemon, "BYTES", *framed("BYTES", [1, 1], 5, b"\1\0\0\0\xff"))) == [{"b64": "/w=="}]


@pytest.mark.parametrize(
    ("model", "body", "shape", "raw"),
    [
        ("FP32", np.float32([1, 2, 3]).tobytes(), [1, 3], np.float32([1, 2, 3]).tobytes()),
        ("fixed", bytes(24), [2, 3], bytes(24)),
        ("BYTES", b"photo", [1, 1], b"\5\0\0\0photo"),
    ],
)
def test_a_lone_tensor(daemon, model, body, shape, raw):
    reply = infer(daemon, model, body, {JSON_SIZE: "0"}).ok()
    size = int(reply.headers[JSON_SIZE])
    assert (json.loads(reply.body[:size])["outputs"][0]["shape"], reply.body[size:]) == (shape, raw)


def test_a_lone_tensor_that_does_not_fit(daemon):
    assert_refused(daemon, infer(daemon, "FP32", bytes(7), {JSON_SIZE: "0"}), "takes 4 bytes, not 7")
    assert_refused(daemon, infer(daemon, "pair", bytes(8), {JSON_SIZE: "0"}), "only input")


@pytest.mark.parametrize(
    ("accepted", "chosen"),
    [
        ("gzip, deflate, br", "gzip"),
        ("gzip;q=0.5, DEFLATE", "deflate"),
        ("gzip; q=0, *", "deflate"),
        ("gzip;q=0.5, identity", None),
        ("br", None),
    ],
)
def test_accept_encoding(daemon, accepted, chosen):
    body, headers = framed("FP32", [1, 999], 3996, bytes(3996))
    reply = infer(daemon, "FP32", body, headers | {"Accept-Encoding": accepted})
    assert reply.ok().headers["Content-Encoding"] == chosen
    body = {"gzip": gzip.decompress, "deflate": zlib.decompress, None: bytes}[chosen](reply.body)
    assert json.loads(body)["outputs"][0]["data"] == [0] * 999


def test_a_client_that_vanishes_leaves_nothing_behind(daemon):
    before = daemon.client.metric("onnxd_requests_total", model="FP64", status=499)
    with socket.create_connection(("127.0.0.1", daemon.port)) as leaver:
        leaver.sendall(
            b"POST /v2/models/FP64/infer HTTP/1.1\r\nHost: localhost\r\nContent-Length: 500000\r\n\r\n{"
        )
        daemon.wait_until(lambda: daemon.client.metric("onnxd_request_memory_bytes") > 0)
    daemon.wait_until(lambda: daemon.client.metric("onnxd_requests_total", model="FP64", status=499) > before)
    daemon.wait_until(lambda: daemon.client.metric("onnxd_request_memory_bytes") == 0)
