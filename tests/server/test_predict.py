"""The four bodies of :predict, for every kind of value."""

import base64
import gzip
import json
import math
import zlib

import numpy as np
import pytest
from google.protobuf import json_format
from onnx import TensorProto, helper, numpy_helper
from server.samples import ELEMENT_TYPES, error_of
from support.client import PROTOBUF, PredictResponse, arrays_of, predict_request

PEOPLE = {"age": np.array([[31], [2]]), "place": np.array([[1, 2], [3, 4]], np.float32)}


@pytest.mark.parametrize(
    ("model", "body", "expected"),
    [
        ("plus", '{"instances": [[1, 2], [3, 4.5]]}', {"predictions": [[2, 3], [4, 5.5]]}),
        ("plus", '{"instances": [{"x": [1, 2]}]}', {"predictions": [[2, 3]]}),
        ("plus", '{"inputs": [[1, 2]]}', {"outputs": [[2, 3]]}),
        ("plus/versions/1", '{"inputs": {"x": [[1, 2]], "other": {"a": [null]}}}', {"outputs": [[2, 3]]}),
        ("plus", '{"inputs": []}', {"outputs": []}),
        (
            "plus",
            '{"signature_name": "serving_default", "inputs": [["1", "2e0"]], "a": {}}',
            {"outputs": [[2, 3]]},
        ),
        ("plus", '\ufeff\r\n{\r\n\t"inputs" : [ [ 1 ,\r\n2 ] ]\r\n}\r\n', {"outputs": [[2, 3]]}),
        ("plus", '{"\\u0069nputs": {"\\u0078": [[1, 2]]}}', {"outputs": [[2, 3]]}),
        ("odd%20%22name%22%5C%C3%A9", '{"inputs": [[1, 2]]}', {"outputs": [[3, 4]]}),
        ("echo_float", '{"inputs": 2.5}', {"outputs": 2.5}),
        ("echo_float", '{"inputs": [[], []]}', {"outputs": [[], []]}),
        ("echo_float", '{"instances": [4, 5]}', {"predictions": [4, 5]}),
        ("echo_int32", '{"inputs": [101.0, 1e2, "7", -0, "-3.00"]}', {"outputs": [101, 100, 7, 0, -3]}),
        (
            "echo_bool",
            '{"inputs": [true, 0, 1, false, "true"]}',
            {"outputs": [True, False, True, False, True]},
        ),
        ("echo_complex64", '{"instances": [[1, 2], [3, 4]]}', {"predictions": [[1, 2], [3, 4]]}),
        (
            "echo_string",
            '{"instances": [{"b64": "aGk="}, {"b64": "_w"}]}',
            {"predictions": ["hi", {"b64": "/w=="}]},
        ),
        ("blob", '{"inputs": ["hi"]}', {"outputs": [{"b64": "aGk="}]}),
        (
            "people",
            '{"instances": [{"age": 31, "place": [1, 2]}, {"place": [3, 4], "age": 2}]}',
            {"predictions": [{"twice": [62], "minus": [-1, -2]}, {"twice": [4], "minus": [-3, -4]}]},
        ),
        (
            "people",
            '{"inputs": {"age": [[31]], "place": [[1, 2]]}}',
            {"outputs": {"twice": [[62]], "minus": [[-1, -2]]}},
        ),
        (
            "people",
            '{"output_filter": ["twice"], "instances": [{"age": [1], "place": [1, 2]}]}',
            {"predictions": [[2]]},
        ),
        ("lookup", '{"inputs": [99], "output_filter": ["same"]}', {"outputs": [99]}),  # the Gather would fail
        ("scaled", '{"instances": [1, 2]}', {"predictions": [2, 4]}),
        ("scaled", '{"inputs": {"x": [1, 2], "k": 10}}', {"outputs": [10, 20]}),
        (
            "zipmap",
            '{"instances": [[0.25, 0.75]]}',
            {"predictions": [{"label": 1, "scores": {"7": 0.25, "9": 0.75}}]},
        ),
        ("sequence", '{"inputs": [[1], [[2, 3]], 4]}', {"outputs": [[1], [[2, 3]], 4]}),
        ("sequence", '{"instances": [[1], [2, 3]]}', {"predictions": [[1], [2, 3]]}),
        ("sequence", '{"inputs": []}', {"outputs": []}),
        ("map", '{"inputs": {"x": 1, "b": 2}}', {"outputs": {"x": 1, "b": 2}}),
        ("map", '{"inputs": {"x": {"a": 1}}}', {"outputs": {"a": 1}}),
        ("map", '{"instances": [{"a": 1.5}]}', {"predictions": [{"a": 1.5}]}),
        ("maps", '{"inputs": [{"-4": 1}, {}]}', {"outputs": [{"-4": 1}, {}]}),
        ("optional", '{"inputs": {"x": null}}', {"outputs": None}),
        ("optional", '{"inputs": [3]}', {"outputs": [3]}),
    ],
)
def test_tensorflow_serving_forms(client, model, body, expected):
    assert client.post(model, body).ok().json() == expected


@pytest.mark.parametrize(
    ("model", "body", "words"),
    [
        ("plus", "", "JSON object"),
        ("plus", "[1, 2]", "JSON object"),
        ("plus", "{}", "'x' tensor(float) [N, 2]"),
        ("plus", '{"inputs": [[1, 2]]} x', "byte 21"),
        ("plus", '{"inputs": [[1, 2]]}\0', "byte 20"),
        ("plus", '{"inputs": [[1, 2],]}', "no comma before the ] at byte 19"),
        ("plus", "{'inputs': [[1, 2]]}", "double quotes"),
        ("plus", '{"inputs": [[1, true]]}', "input 'x': expected a number at byte 16, got true"),
        ("plus", '{"inputs": [[1, "two"]]}', '"two"'),
        ("plus", '{"inputs": [[1, 2], [3]]}', "ragged"),
        ("plus", '{"inputs": [[1, 2], 3]}', "uneven"),
        ("plus", '{"inputs": [[1, [2]]]}', "uneven"),
        ("plus", '{"inputs": [[], [[1]]]}', "uneven"),
        ("plus", '{"inputs": [[1, 2, 3]]}', "[1, 3]"),
        ("plus", '{"instances": []}', "empty"),
        ("plus", '{"instances": [[1, 2], {"x": [1, 2]}]}', "byte 23"),
        ("plus", '{"instances": [{"b64": "AAAA"}]}', "number"),
        ("plus", '{"instances": [[1, 2]], "inputs": [[1, 2]]}', "one of"),
        ("plus", '{"inputs": {"x": [[1, 2]], "x": [[1, 2]]}}', "twice"),
        ("plus", '{"inputs": {"X": [[1, 2]]}}', "unknown input 'X'"),
        ("plus", '{"inputs": [{"name": "x", "shape": [1, 2]}]}', "list of objects"),
        ("plus", '{"inputs": [[1, 2]], "output_filter": ["z"]}', "unknown output 'z'"),
        ("plus", '{"inputs": [[1, 2]], "signature_name": "other"}', "serving_default"),
        ("echo_int64", '{"inputs": [1.5]}', "1.5"),
        ("echo_int64", '{"inputs": [9223372036854775808]}', "9223372036854775807"),
        ("echo_int64", '{"inputs": [NaN]}', "NaN"),
        ("echo_uint8", '{"inputs": [1, 256, 2]}', "from 0 to 255"),
        ("echo_uint8", '{"inputs": [-1]}', "-1"),
        ("echo_int4", '{"inputs": [-9]}', "from -8 to 7"),
        ("echo_bool", '{"inputs": [2]}', "true or false"),
        ("echo_string", '{"inputs": [1]}', "string"),
        ("echo_string", '{"inputs": ["\\ud800"]}', "escape"),
        ("echo_string", '{"inputs": [{"b64": "a*"}]}', "base64"),
        ("echo_complex64", '{"inputs": [1, 2, 3]}', "[real, imaginary]"),
        ("people", '{"instances": [[1, 2]]}', "name of its input"),
        (
            "people",
            '{"instances": [{"age": 1, "place": [1, 2]}, {"age": 1}]}',
            "instances[1]: missing input 'place'",
        ),
        ("people", '{"instances": [{"age": 1, "place": [1, 2], "z\\n": 1}]}', "unknown input 'z\n'"),
        ("people", '{"inputs": {"age": [[1]], "place": {"dims": [1, 2], "floatData": [1, 2]}}}', "mixture"),
        ("total", '{"instances": [1, 2]}', "scalar"),
        ("lookup", '{"inputs": [99]}', "pick"),
        ("map", '{"instances": [{"a": 1}, {"a": 2}]}', "one map"),
        ("maps", '{"inputs": [{"1x": 1}]}', "whole number"),
        ("plus", '{"inputs": {"x": {"dims": [1, 2], "dataType": 11, "floatData": [1, 2]}}}', "got double"),
        ("plus", '{"inputs": {"x": {"dims": [1, 2], "int64Data": [1, 2]}}}', "floatData"),
        ("plus", '{"inputs": {"x": {"dims": [1, 2], "floatData": [1]}}}', "needs 2 values"),
        ("plus", '{"inputs": {"x": {"dims": [1, 2], "rawData": "AAAA"}}}', "needs 8 bytes"),
        ("plus", '{"inputs": {"x": {"dims": [-1, 2]}}}', "negative"),
        ("plus", '{"inputs": {"x": {"dims": [4294967296, 4294967296]}}}', "large"),
        ("plus", '{"inputs": {"x": {"dims": [0, 2], "dataLocation": "EXTERNAL"}}}', "external"),
        ("plus", predict_request({"x": np.zeros((1, 2))}).SerializeToString(), "double"),
        ("plus", predict_request({"z": np.zeros((1, 2))}).SerializeToString(), "unknown input 'z'"),
        ("sequence", predict_request({"x": np.zeros(1)}).SerializeToString(), "JSON"),
    ],
)
def test_errors_say_what_to_change(client, model, body, words):
    assert words in error_of(client.post(model, body))
    client.post("plus", {"inputs": [[1, 2]]}).ok()


def test_error_keys_follow_the_dialect(client):
    assert set(client.post("plus", {"instances": [[1]]}).json()) == {"error"}
    reply = client.post("plus", b"\x12\x7f", PROTOBUF).json()
    assert reply["error_code"] == 400 and reply["error_message"] == reply["error"]


def test_cut_or_corrupted_bodies_get_an_answer(client):
    request = predict_request(PEOPLE, ["twice"])
    rows = {"instances": [{"age": 31, "place": [1.5e-3, "2"]}], "note": "\U0001f600"}
    for body in json.dumps(rows).encode(), json_format.MessageToJson(request, indent=0).encode():
        for size in range(len(body)):
            error_of(client.post("people", body[:size]))
    for body in json.dumps(rows).encode(), request.SerializeToString():
        for at in range(len(body)):
            for byte in b"\0", b"\xff", b"[", b"":
                reply = client.post("people", body[:at] + byte + body[at + 1 :])
                assert reply.status == 200 or error_of(reply)


def test_floats_keep_every_bit(client):
    rng = np.random.default_rng(1)
    for name, dtype, bits in ("float", np.float32, np.uint32), ("double", np.float64, np.uint64):
        x = rng.integers(0, np.iinfo(bits).max, 20000, bits).view(dtype)
        x = np.append(x[np.isfinite(x)], np.array([0.0, -0.0, np.inf, -np.inf], dtype))
        y = client.predict(f"echo_{name}", {"x": x}, "json")["x"].astype(dtype)
        np.testing.assert_array_equal(y.view(bits), x.view(bits))
    body = '{"inputs": [0.1, 7, NaN, "NaN", "-Infinity", 1e39]}'
    assert client.post("echo_float", body).body == b'{"outputs":[0.1,7.0,NaN,NaN,-Infinity,Infinity]}\n'
    tensor = client.post(
        "echo_float", {"inputs": {"x": {"dims": [2], "floatData": ["NaN", math.inf]}}}
    ).json()
    assert tensor == {"outputs": {"x": {"dims": ["2"], "dataType": 1, "floatData": ["NaN", "Infinity"]}}}


def values_of(name):
    dtype = helper.tensor_dtype_to_np_dtype(ELEMENT_TYPES[name])
    if name == "string":
        return np.array([["", 'a"\\\n\t\x01', "é\U0001f600"]], object)
    if name.startswith(("int", "uint")):
        bits = int(name.lstrip("uint"))
        low, high = (0, 2**bits - 1) if name[0] == "u" else (-(2 ** (bits - 1)), 2 ** (bits - 1) - 1)
        return np.array([[low, 1, high]], dtype if bits >= 8 else int).astype(dtype)
    return np.array([[0.5, 1, 2 + 1j if "complex" in name else 0 if name == "bool" else 2]]).astype(dtype)


@pytest.mark.parametrize("name", ELEMENT_TYPES)
def test_every_element_type_in_every_form(client, name):
    x, model = values_of(name), f"echo_{name}"
    plain = (np.stack([x.real, x.imag], -1) if "complex" in name else x).tolist()
    assert client.post(model, {"inputs": plain}).ok().json() == {"outputs": plain}
    assert client.post(model, {"instances": plain}).ok().json() == {"predictions": plain}
    typed = helper.make_tensor("", ELEMENT_TYPES[name], x.shape, x.flatten())
    for tensor in numpy_helper.from_array(x), typed:
        request = predict_request({"x": tensor})
        replies = [
            PredictResponse.FromString(client.post(model, request.SerializeToString(), PROTOBUF).ok().body)
        ]
        for snake_case in False, True:
            body = json_format.MessageToJson(request, preserving_proto_field_name=snake_case)
            replies.append(json_format.Parse(client.post(model, body).ok().body, PredictResponse()))
        for reply in replies:
            y = arrays_of(reply)["x"]
            assert (y.dtype, y.tolist()) == (x.dtype, x.tolist())
            assert reply.outputs["x"].HasField("raw_data") == tensor.HasField("raw_data")


def test_tensor_only_forms_get_zipmap_as_a_table(client):
    x = np.array([[0.25, 0.75], [0.875, 0.125]], np.float32)
    outputs = client.predict("zipmap", {"x": x})
    assert outputs["label"].tolist() == [1, 0] and outputs["scores"].tolist() == x.tolist()


def test_output_filter_in_predict_request(client):
    assert list(client.predict("people", PEOPLE, output_filter=["minus"])) == ["minus"]
    body = json_format.MessageToJson(predict_request(PEOPLE, ["twice"]))
    raw = base64.b64encode(np.array([62, 4]).tobytes()).decode()
    expected = {"dims": ["2", "1"], "dataType": TensorProto.INT64, "rawData": raw, "dataLocation": "DEFAULT"}
    assert client.post("people", body).ok().json() == {"outputs": {"twice": expected}}


@pytest.mark.parametrize(
    ("form", "content_type", "accept", "expected"),
    [
        ("rows", "application/octet-stream", "application/x-protobuf", "application/json"),
        ("rows", "application/x-www-form-urlencoded", None, "application/json"),
        ("json", "application/json; charset=utf-8", "*/*", "application/json"),
        ("json", None, "application/x-protobuf", "application/x-protobuf"),
        ("json", None, "application/json;q=0.5, application/octet-stream", "application/octet-stream"),
        ("protobuf", "Application/X-Protobuf", None, "application/x-protobuf"),
        ("protobuf", None, "*/*", "application/octet-stream"),
        ("protobuf", "application/vnd.google.protobuf", "application/json", "application/json"),
        ("protobuf", "text/plain", "application/json, application/x-protobuf", "application/x-protobuf"),
    ],
)
def test_encoding_of_the_reply(client, form, content_type, accept, expected):
    request = predict_request({"x": np.ones((1, 2), np.float32)})
    bodies = {"rows": {"instances": [[1, 1]]}, "json": json_format.MessageToJson(request)}
    headers = {
        name: value for name, value in {"Content-Type": content_type, "Accept": accept}.items() if value
    }
    reply = client.post("plus", bodies.get(form, request.SerializeToString()), headers).ok()
    assert reply.headers["Content-Type"] == expected
    if form == "rows":
        assert reply.json() == {"predictions": [[2, 2]]}
    elif expected == "application/json":
        assert arrays_of(json_format.Parse(reply.body, PredictResponse()))["y"].tolist() == [[2, 2]]
    else:
        assert arrays_of(PredictResponse.FromString(reply.body))["y"].tolist() == [[2, 2]]


@pytest.mark.parametrize("rows", [1, 30000])
def test_compressed_and_chunked_bodies(client, rows):
    body = json.dumps({"inputs": [[1, 2]] * rows}).encode()
    chunks = [body[i : i + 7001] for i in range(0, len(body), 7001)]
    for sent, encoding in [
        (gzip.compress(body), "gzip"),
        (gzip.compress(body[:9]) + gzip.compress(body[9:]), "GZIP"),
        (zlib.compress(body), "deflate"),
        (iter(chunks), "identity"),
        (iter([gzip.compress(body)]), "gzip"),
    ]:
        assert client.post("plus", sent, {"Content-Encoding": encoding}).ok().json() == {
            "outputs": [[2, 3]] * rows
        }
