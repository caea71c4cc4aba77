"""/openapi.json is valid, has every route, and agrees with what the daemon takes and answers."""

import functools
import re
from urllib.parse import quote

import pytest
from jsonschema import Draft202012Validator
from openapi_spec_validator import validate
from support.daemon import Daemon
from support.decoders import Form, write_decoder
from support.paths import ROOT
from support.task_folders import text_files, write_files

from server import samples

ODD = 'odd "name"\\é{x}'
KEY = {"X-API-Key": "admin"}
TASK_TAGS = {"OpenAI", "Generation", "Cohere", "Text Embeddings Inference", "Hugging Face"}
TENSOR = {"name": "x", "datatype": "FP32", "shape": [1, 2], "data": [1, 2]}
GOOD_BODIES = {
    "plus": [
        {"inputs": [[1, 2]]},
        {"inputs": {"x": [[1, 2.5]]}},
        {"instances": [[1, 2], [3, 4]]},
        {"instances": [{"x": [1, 2]}]},
        {"inputs": {"x": {"dims": [1, 2], "dataType": 1, "floatData": [1, 2]}}},
    ],
    ODD: [{"inputs": [[1, 2]]}],
    "people": [
        {"instances": [{"age": [3], "place": [1, 2]}]},
        {"inputs": {"age": [[3]], "place": [[1, 2]]}},
        {"inputs": {"age": [[3]], "place": [[1, 2]]}, "output_filter": ["twice"]},
    ],
    "zipmap": [{"inputs": [[1, 2]]}, {"instances": [[1, 2]]}],
    "scaled": [{"inputs": {"x": [1], "k": 3}}, {"instances": [1]}],
    "total": [{"inputs": [1, 2]}],
    "blob": [{"inputs": ["a", {"b64": "/w=="}]}],
    "sequence": [{"inputs": [[1], [[2]]]}, {"instances": [[1]]}],
    "map": [{"inputs": {"a": 1.5}}, {"instances": [{"a": 1.5}]}],
    "optional": [{"inputs": {"x": None}}, {"inputs": [1]}],
    "echo_bool": [{"inputs": [[True]]}],
    "echo_complex64": [{"inputs": [[1, 2]]}],
}


class Api:
    def __init__(self, daemon):
        self.client = daemon.client
        self.document = self.client.get("/openapi.json", KEY).ok().json()
        self.paths = self.document["paths"]

    def validator(self, message):
        schema = message["content"]["application/json"]["schema"]
        return Draft202012Validator(schema | {"components": self.document["components"]})

    def takes(self, path, body):
        return self.validator(self.paths[path]["post"]["requestBody"]).is_valid(body)

    def check_reply(self, path, method, reply):
        responses = self.paths[path][method]["responses"]
        described = responses.get(str(reply.status), responses["default"])
        if "$ref" in described:
            described = functools.reduce(dict.get, described["$ref"].split("/")[1:], self.document)
        media_type = reply.headers["Content-Type"].split(";")[0]
        assert media_type in described["content"]
        if media_type == "application/json":
            self.validator(described).validate(reply.json())
        return reply.status

    def post(self, path, body):
        return self.check_reply(path, "post", self.client.request("POST", path, body, KEY))


def predict_path(name):
    return f"/v1/models/{quote(name, safe='')}:predict"


@pytest.fixture(scope="module")
def api(tmp_path_factory):
    root = tmp_path_factory.mktemp("models")
    models = samples.all_models() | {ODD: samples.plus(2)}
    for name in GOOD_BODIES:
        samples.put(root / name / "2" / "model.onnx", models[name])
    samples.put(root / "plus" / "1" / "model.onnx", models["total"])
    samples.put(root / "broken.onnx", b"not a model")
    with Daemon("--models", root, "--api-keys", "client", "--admin-key", "admin") as daemon:
        yield Api(daemon)


def test_the_document_is_valid(api):
    validate(api.document)
    assert {} not in api.document["security"]
    assert predict_path("broken") not in api.paths


def test_it_has_the_routes_of_the_table_and_no_others(api):
    table = "".join(path.read_text() for path in ROOT.glob("server/protocols/*/*.c"))
    routes = {
        (method.lower(), f"/{path}" if after == "NULL" else f"/{path}/{{model}}{after[1:-1]}")
        for method, path, after in re.findall(r'\{"(GET|POST)",\s*"([^"]*)",\s*(NULL|"[^"]*")', table)
    }
    described = {
        (method, re.sub(r"/versions/\{version}|/labels/\{label}", "", path))
        for path, item in api.paths.items()
        for method, operation in item.items()
        if "operationId" in operation
    }
    assert described == routes


def test_every_task_s_route_answers_as_described(tmp_path):
    write_files(tmp_path / "embedder", text_files("tokens") | {"onnxd.json": {"pooling": "mean"}})
    write_files(tmp_path / "reranker", text_files("sequence", ["score"]))
    write_decoder(tmp_path / "talker", Form())
    texts, query = ["a cat", "a dog " * 50], {"query": "a cat"}
    cases = [
        ("/v1/embeddings", "embedder", {"input": texts}),
        ("/v1/rerank", "reranker", query | {"documents": texts, "return_documents": True}),
        ("/v2/rerank", "reranker", query | {"documents": texts}),
        ("/models/{model}", "reranker", {"inputs": texts}),
        ("/v1/chat/completions", "talker", {"messages": [{"role": "user", "content": "a"}], "max_tokens": 2}),
        ("/v1/completions", "talker", {"prompt": "a", "max_tokens": 2}),
    ]
    for prefix in ("", "/models/{model}"):
        cases.append((f"{prefix}/embed", "embedder", {"inputs": texts}))
        cases.append((f"{prefix}/rerank", "reranker", query | {"texts": texts}))
        cases.append((f"{prefix}/info", "embedder", None))
    for model in ("embedder", "reranker", "talker"):
        with Daemon(tmp_path / model, "--api-keys", "admin") as daemon:
            api = Api(daemon)
            for path, _, body in (case for case in cases if case[1] == model):
                method = "post" if body else "get"
                assert not body or api.takes(path, body)
                for headers, status in ((KEY, 200), ({}, 401)):
                    reply = api.client.request(method.upper(), path.format(model=model), body, headers)
                    assert api.check_reply(path, method, reply) == status, (path, reply.body)


def test_every_route_answers_as_described(tmp_path):
    samples.put(tmp_path / "plus" / "1" / "model.onnx", samples.plus(1))
    (tmp_path / "plus" / "onnxd.json").write_text('{"labels": {"stable": 1}}')
    flags = ["--api-keys", "client", "--admin-key", "admin", "--model-control"]
    with Daemon("--models", tmp_path, *flags, "--health-route", "/up", "--predict-route", "/up") as daemon:
        api = Api(daemon)
        assert set(api.paths["/up"]) == {"get", "post"}
        for path in sorted(api.paths, key=lambda path: path.endswith("/unload")):
            for method in api.paths[path].keys() - {"parameters"}:
                operation = api.paths[path][method]
                if TASK_TAGS & set(operation.get("tags", [])):
                    continue
                body = {"inputs": [TENSOR] if path.endswith("/infer") else [[1, 2]]}
                body = body if operation.get("requestBody", {}).get("required") else None
                assert not body or api.takes(path, body)
                cases = [("plus", {}, 200 if operation.get("security") == [] else 401), ("plus", KEY, 200)]
                for model, headers, status in cases + [("absent", KEY, 404)] * ("{model}" in path):
                    url = path.format(model=model, version=1, label="stable")
                    reply = api.client.request(method.upper(), url, body, headers)
                    assert api.check_reply(path, method, reply) == status, (url, reply.body)


@pytest.mark.parametrize("name", GOOD_BODIES)
def test_predictions_match_the_model_s_own_schemas(api, name):
    for body in GOOD_BODIES[name]:
        assert api.takes(predict_path(name), body), body
        assert api.post(predict_path(name), body) == 200


def test_inferences_match_too(api):
    top = {"outputs": [{"name": "y", "parameters": {"classification": 1}}]}
    for name, options in (("plus", {"id": "a"}), ("plus", top), ("zipmap", {})):
        path, body = f"/v2/models/{name}/infer", {"inputs": [TENSOR]} | options
        assert api.takes(path, body) and api.post(path, body) == 200


@pytest.mark.parametrize(
    ("path", "body"),
    [
        (predict_path("plus"), {"inputs": [[1, 2, 3]]}),
        (predict_path("plus"), {"instances": [["a", "b"]]}),
        (predict_path("people"), {"instances": [{"age": [3]}]}),
        (predict_path("people"), {"inputs": {"age": [[0.5]], "place": [[1, 2]]}}),
        ("/v2/models/plus/infer", {"inputs": [TENSOR | {"shape": [2, 1]}]}),
        ("/v2/models/plus/infer", {"inputs": [TENSOR | {"name": "z"}]}),
    ],
)
def test_what_the_daemon_refuses_the_schema_refuses(api, path, body):
    assert not api.takes(path, body)
    assert api.post(path, body) == 400


def test_a_reply_of_another_model_does_not_match(api):
    validator = api.validator(api.paths[predict_path("plus")]["post"]["responses"]["200"])
    for name in ("people", "zipmap", "total", "blob"):
        assert not validator.is_valid(api.client.post(name, GOOD_BODIES[name][0], KEY).ok().json())


def test_an_older_version_has_its_own_schema(api):
    path, body = "/v1/models/plus/versions/1:predict", {"inputs": [1, 2]}
    assert api.takes(path, body) and not api.takes(predict_path("plus"), body)
    assert api.post(path, body) == 200


def test_replies_about_a_broken_model_match(api):
    for path, status in (("/v1/models/{model}", 200), ("/v2/models/{model}/ready", 503)):
        assert api.check_reply(path, "get", api.client.get(path.format(model="broken"), KEY)) == status
    assert api.post("/v2/repository/index", None) == 200
