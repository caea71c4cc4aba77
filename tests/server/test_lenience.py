"""Requests as clients really write them: taken where they are clear, and refused where they would mislead."""

import json
import zlib

import numpy as np
import pytest
from server.samples import error_of, parse, put
from support.grpc_port import GrpcDaemon
from support.protocols import PROTOCOLS, Caller

LONG = "encoder/" * 10 + "scale"
ONE = np.ones(1, np.float32)


@pytest.fixture(scope="module")
def caller(sample_repository, tmp_path_factory):
    tuned = parse(f"""g (float[N] x, float temperature, float top_k, float "{LONG}") => (float[N] y)
        <float temperature = {{2.0}}, float top_k = {{1.0}}, float "{LONG}" = {{1.0}}>
        {{ y = Sum(x, temperature, top_k, "{LONG}") }}""")
    column = parse(
        "g (float[N, 1] x, string[N, 1] s) => (float[N, 1] y, string[N, 1] t) { y = Neg(x) t = Identity(s) }"
    )
    folder = tmp_path_factory.mktemp("models")
    files = [put(folder / "tuned.onnx", tuned), put(folder / "column.onnx", column)]
    with GrpcDaemon(*files, sample_repository / "scaled.onnx") as daemon, Caller(daemon) as connected:
        yield connected


def ask(caller, protocol, model, feeds):
    return caller.send(PROTOCOLS[protocol].encode(model, feeds))


@pytest.mark.parametrize("protocol", PROTOCOLS)
def test_a_misspelt_optional_input_is_refused(caller, protocol):
    for typed in "temprature", "Temperature", "temperature ", "temp", "topK", "top-k", LONG + "s":
        answer = ask(caller, protocol, "tuned", {"x": ONE, typed: ONE})
        assert answer.status == 400 and f"unknown input '{typed}'" in answer.error


def test_columns_ignore_what_resembles_no_unsent_input(client):
    for others in {"id": 7, "z": 1, "note": "a"}, {"k": 2, "K": 5}:
        assert client.post("scaled", {"inputs": {"x": [1]} | others}).ok().json() == {"outputs": [2]}


@pytest.mark.parametrize("form", ["inputs", "instances"])
def test_an_optional_input_at_the_top_level_is_refused(client, form):
    assert "'k' belongs inside" in error_of(client.post("scaled", {"k": 3, form: [1]}))


@pytest.mark.parametrize("protocol", PROTOCOLS)
def test_flat_columns_and_one_element_for_a_scalar(caller, protocol):
    def outputs(model, feeds, names):
        answer = ask(caller, protocol, model, feeds)
        assert answer.status == 200, answer.error
        return {name: array.tolist() for name, array in PROTOCOLS[protocol].decode(answer, names).items()}

    feeds = {"x": np.array([1, 2], np.float32), "s": np.array(["a", "b"], object)}
    assert outputs("column", feeds, ["y", "t"]) == {"y": [[-1], [-2]], "t": [["a"], ["b"]]}
    assert outputs("scaled", {"x": 2 * ONE, "k": 3 * ONE}, ["y"]) == {"y": [6]}
    assert ask(caller, protocol, "scaled", {"x": feeds["x"], "k": feeds["x"]}).status == 400


@pytest.mark.parametrize(
    "model, body, expected",
    [
        ("plus", '{"inputs": [[null, 1], [2, null]]}', '{"outputs":[[NaN,2.0],[3.0,NaN]]}'),
        ("plus", '{"instances": [{"x": [1, null]}]}', '{"predictions":[[2.0,NaN]]}'),
        ("echo_double", '{"instances": [null, 1]}', '{"predictions":[NaN,1.0]}'),
        ("echo_float16", '{"inputs": {"x": null}}', '{"outputs":NaN}'),
        ("echo_bfloat16", '{"inputs": [null]}', '{"outputs":[NaN]}'),
        ("map", '{"inputs": {"a": null}}', '{"outputs":{"a":NaN}}'),
        ("optional", '{"inputs": {"x": [null]}}', '{"outputs":[NaN]}'),
        ("optional", '{"instances": [1, null]}', '{"predictions":[1.0,NaN]}'),
    ],
)
def test_null_is_nan(client, model, body, expected):
    assert json.loads(client.post(model, body).ok().body, parse_constant=str) == json.loads(
        expected, parse_constant=str
    )


def test_null_is_nan_in_typed_forms_and_only_for_floats(client):
    reply = client.post("plus", {"inputs": {"x": {"dims": [1, 2], "floatData": [None, 1]}}}).ok().json()
    assert reply["outputs"]["y"]["floatData"] == ["NaN", 2]
    x = {"name": "x", "shape": [1, 2], "datatype": "FP32", "data": [None, 1]}
    reply = client.request("POST", "/v2/models/plus/infer", {"inputs": [x]}).ok().json()
    np.testing.assert_equal(reply["outputs"][0]["data"], [np.nan, 2])
    for model in "echo_int64", "echo_bool", "echo_string":
        assert "null" in error_of(client.post(model, {"inputs": [None]}))
    assert "a number" in error_of(client.post("echo_float", {"inputs": ["null"]}))


@pytest.mark.parametrize("model", ["optional", "optional_int", "optional_floats"])
def test_null_in_every_row_is_none_for_every_optional(client, model):
    for rows in [None, None], [{"x": None}] * 3:
        assert client.post(model, {"instances": rows}).ok().json() == {"predictions": [None]}
    assert client.post(model, {"instances": [1, 2]}).ok().json() == {"predictions": [1, 2]}
    if model != "optional":
        for rows in [None, 1], [1, None]:
            assert "null in 1 of 2" in error_of(client.post(model, {"instances": rows}))


def test_encodings_as_clients_name_them(client):
    body = json.dumps({"inputs": [[1, 2]] * 300}).encode()
    bare = [zlib.compress(body, level)[2:-4] for level in (0, 1, 9)]
    cases = [(body, "UTF-8"), (body, "utf8"), (zlib.compress(body), "deflate, utf-8")]
    for sent, encoding in cases + [(packed, "deflate") for packed in bare]:
        reply = client.post("plus", sent, {"Content-Encoding": encoding})
        assert reply.ok().json() == {"outputs": [[2, 3]] * 300}
    for sent in bare[1][:-1], bare[1] + b"x", body:
        assert "not compressed" in error_of(client.post("plus", sent, {"Content-Encoding": "deflate"}))
    for encoding in "UTF-16", "gzip, gzip":
        assert client.post("plus", body, {"Content-Encoding": encoding}).status == 415
