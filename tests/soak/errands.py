"""Tiny folders of every task, and requests for them in every protocol. The allocation tests use them too.

Each task's own tests hold its answers against ONNX Runtime. Here an answer must be the one that an
undisturbed daemon gave to the request alone."""

import base64
import dataclasses
import json
import re
from functools import partial

import numpy as np
from fuzz.seeds import tasks
from fuzz.seeds.routes import CALLED, HELLO, PENALTIES, SAMPLING, SCHEMA, TOOLS
from generate.talk import CHAT, COMPLETIONS, ONLY_LETTERS
from speech.forms import FORM, form_of
from speech.reference import melody, recording
from speech.tiny import Toy, write_toy
from support.decoders import Form, write_decoder
from support.graphs import Graph
from support.protocols import Message
from support.task_folders import (
    WIDTH,
    dense_files,
    file_of,
    photo,
    sentence_files,
    text_files,
    write_files,
)
from tables.models import matrix, people

from server import samples

TOLERANCE = 1e-4  # a row's last bits may depend on its batch
TEXTS = tasks.TEXTS
WEIGHTS = np.random.default_rng(0).normal(0, 0.1, (128, 128)).astype(np.float32)
WITH_TOOLS = """{% macro call(f) -%}
<call>{"name": "{{ f.name }}", "arguments": {{ f.arguments | tojson }}}</call>
{%- endmacro %}{{ tools | map(attribute="function") | map("tojson") | join(",") if tools }}
{%- for m in messages %}<|start|>{{ m.role | upper ~ ": " ~ (m.content or "") | trim }}
{%- for x in m.tool_calls or [] %}{{ call(x.function) }}{% endfor %}<|end|>{% endfor %}
{%- if add_generation_prompt %}<|start|>ASSISTANT: {% endif %}"""
TRITON_CONFIG = b"""default_model_filename: "net.onnx" version_policy { specific { versions: [1] } }
    output [{ name: "y" dims: [2] label_filename: "labels.txt" }]"""


def wide_product():
    """Large enough for `--precision int8`."""
    g = Graph()
    g.output(g.MatMul(g.input(WEIGHTS[:1], [None, 128]), WEIGHTS))
    return g.model()


FILES = (
    tasks.folders()
    | {
        "projector": text_files("tokens", quirk="defaults")  # so its rows are padded
        | sentence_files({"pooling_mode": "max"}, "Dense", "Normalize")
        | dense_files("2_Dense", WEIGHTS[:3, :WIDTH], WEIGHTS[0, :3]),
        "moods": text_files("sequence", ["sad", "fine", "glad"]),
        "people": {"model.onnx": people().SerializeToString()},
        "abc": {"model.onnx": matrix(feature_names="['a', 'b', 'c']").SerializeToString()},
        "int8": {"model.onnx": wide_product().SerializeToString(), "onnxd.json": {"precision": "int8"}},
        "triton": {
            "1/net.onnx": samples.plus(1).SerializeToString(),
            "2/net.onnx": samples.plus(2).SerializeToString(),
            "config.pbtxt": TRITON_CONFIG,
            "labels.txt": b"cat\ndog\n",
        },
        "shares": {
            f"{version}/model.onnx": samples.plus(version).SerializeToString() for version in (1, 2, 3)
        }
        | {"onnxd.json": {"default": 1, "traffic": {"2": 1}, "shadow": 3}},
        "shadowed": {
            f"{version}/{name}": content
            for version in (1, 2)
            for name, content in text_files("sequence", ["no", "yes"]).items()
        }
        | {"onnxd.json": {"default": 1, "shadow": 2}},
    }
)
WRITERS = {name: partial(write_files, files=files) for name, files in FILES.items()} | {
    "chat": partial(write_decoder, form=Form("grouped", weights="4-bit-rounded"), template=WITH_TOOLS),
    "merged": partial(write_decoder, form=Form(files="merged")),
    "unpaged": partial(write_decoder, form=Form(alibi=True, half=True)),
    "whisper": partial(write_toy, toy=Toy(context=16)),
    "whisper-genai": partial(write_toy, toy=Toy("genai", context=16)),
}


@dataclasses.dataclass
class Errand:
    model: str
    message: Message


def errand(model, path, body, headers=None):
    """The model's name goes in the path's braces, or else in the body."""
    if isinstance(body, dict):
        body = json.dumps(body if "{}" in path else body | {"model": model}, ensure_ascii=False).encode()
    return Errand(model, Message(path.format(model), body, headers or {}))


def chat(messages=HELLO, max_tokens=4, **options):
    return errand("chat", CHAT, {"messages": messages, "max_tokens": max_tokens, "seed": 1} | options)


def completion(model, prompt, **options):
    body = {"prompt": prompt, "max_tokens": 3, "seed": 1, "logprobs": 1, "logit_bias": ONLY_LETTERS}
    return errand(model, COMPLETIONS, body | options)


def speech(kind, rate=16000, route="transcriptions", model="whisper", **fields):
    form = form_of(model=model, file=recording(melody(0.5), kind, rate=rate), **fields)
    return errand(model, f"/v1/audio/{route}", form, FORM)


PREDICT, HUB, CSV = "/v1/models/{}:predict", "/models/{}", {"Accept": "text/csv"}
PHOTO = {kind: file_of(photo(size=(40, 30)), kind) for kind in ("JPEG", "PNG", "WEBP")}
ENCODED = base64.b64encode(PHOTO["PNG"]).decode()
PEOPLE = 'Staff\nage;income;city\n3;1,5;"Zü\nrich"\n4;NA;=x\n'
STREAM = {"stream": True, "stream_options": {"include_usage": True}}
CLASSES = {
    "inputs": [{"name": "x", "datatype": "FP32", "shape": [1, 2], "data": [1, 2]}],
    "outputs": [{"name": "y", "parameters": {"classification": 2}}],
}

ERRANDS = {
    "OpenAI's embeddings": errand("embedder", "/v1/embeddings", {"input": TEXTS, "dimensions": 3}),
    "base64": errand("embedder", "/v1/embeddings", {"input": TEXTS[0], "encoding_format": "base64"}),
    "TEI's embeddings": errand(
        "embedder", HUB + "/embed", {"inputs": TEXTS, "truncate": True, "prompt_name": "query"}
    ),
    "TEI's info": errand("embedder", HUB + "/info", None),
    "padded rows": errand("projector", PREDICT, {"instances": TEXTS}),
    "Cohere's ranking": errand("reranker", "/v2/rerank", {"query": "a cat", "documents": TEXTS, "top_n": 1}),
    "TEI's ranking": errand(
        "reranker", HUB + "/rerank", {"query": "a", "texts": TEXTS, "truncate": True, "return_text": True}
    ),
    "labels": errand("moods", HUB, {"inputs": TEXTS, "parameters": {"top_k": 2}}),
    "a column of texts": errand("moods", PREDICT, b'id,text\n1,a cat\n2,"Rome, big"\n', CSV),
    "entities": errand("tagger", HUB, {"inputs": TEXTS[0], "parameters": {"aggregation_strategy": "max"}}),
    "JPEG": errand("kinds", HUB, PHOTO["JPEG"]),
    "WebP": errand("kinds", PREDICT, PHOTO["WEBP"]),
    "boxes": errand("boxes", PREDICT, {"instances": [{"b64": ENCODED}] * 2}),
    "CSV": errand(
        "people", PREDICT, PEOPLE.encode("utf-16"), CSV | {"Content-Type": "text/csv; charset=utf-16"}
    ),
    "JSON Lines": errand("people", PREDICT, b'{"age": 1, "income": null, "city": "\\u00e9"}\n' * 2),
    "pandas' columns": errand("abc", PREDICT, {name: {"0": 1, "1": i} for i, name in enumerate("cab")}),
    "MLflow's frame": errand("abc", PREDICT, {"dataframe_split": {"columns": [*"bca"], "data": [[1, 2, 3]]}}),
    "int8": errand("int8", PREDICT, {"instances": WEIGHTS[:2].tolist()}),
    "Triton's classes": errand("triton", "/v2/models/{}/infer", CLASSES),
    "a share": errand("shares", PREDICT, {"instances": [[0, 0]]}, {"X-Routing-Key": "someone"}),
    "a shadow": errand("shadowed", PREDICT, {"instances": TEXTS[:1]}),
    "chat": chat(n=2, stop=["ab"], logprobs=True, top_logprobs=2, **SAMPLING, **PENALTIES),
    "a stream": chat(CALLED, logit_bias=ONLY_LETTERS, **STREAM),
    "a schema": chat(
        max_tokens=12, response_format={"type": "json_schema", "json_schema": {"schema": SCHEMA}}
    ),
    "a tool": chat(max_tokens=80, tools=TOOLS, tool_choice="required", parallel_tool_calls=False, **STREAM),
    "prompts": completion("chat", [[*range(40)], [*range(36), 1], "é"], echo=True),
    "a merged decoder": completion("merged", "Once", **STREAM),
    "a cache of tensors": completion("unpaged", "Once", n=2),
    "WAV": speech("WAV", response_format="verbose_json", prompt="onnxd"),
    "FLAC": speech("FLAC", 8000, "translations", response_format="srt", language="de"),
    "Ogg": speech("OGG", model="whisper-genai", response_format="vtt"),
    "MP3": speech("MP3", model="whisper-genai"),
}

VARYING = re.compile(r'"(id": ?"[^"]*"|created": ?\d+|cached_tokens": ?\d+)')
VECTOR = re.compile(r'(?<="embedding":)"([^"]*)"')
NUMBER = re.compile(r"(-?\d+(?:\.\d+)?(?:e[-+]?\d+)?)")


def words_and_numbers(body):
    text = VECTOR.sub(
        lambda found: str(np.frombuffer(base64.b64decode(found[1]), np.float32).tolist()),
        VARYING.sub("", body.decode()),
    )
    parts = NUMBER.split(text)
    return parts[::2], np.float64(parts[1::2])


def assert_same_reply(body, expected):
    (words, numbers), (expected_words, expected_numbers) = map(words_and_numbers, (body, expected))
    same = words == expected_words and np.allclose(numbers, expected_numbers, 0, TOLERANCE)
    assert same, f"{body.decode()}\nis not\n{expected.decode()}"
