"""Real models answer over HTTP as ONNX Runtime does."""

import threading
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from functools import partial

import numpy as np
import onnx
import pytest
from onnxruntime.quantization import quantize_dynamic
from support.daemon import Daemon
from support.graphs import profiled_operators
from support.models import machine_isas, run_onnxd, run_ort
from support.paths import DEMO

from zoo import inputs
from zoo.build import build
from zoo.catalog import MODELS, model_path
from zoo.oracle import expected_outputs
from zoo.recipes.digits import held_out


def rows(*names):
    return [pytest.param(name, marks=() if MODELS[name].light else pytest.mark.heavy) for name in names]


def serving(name, *flags):
    build(name)
    return Daemon(model_path(name), "--timeout-ms", 0, *flags)


def ask_json(client, feeds):
    return client.predict_json("model", feeds)


def ask_protobuf(client, feeds):
    return client.predict_protobuf("model", feeds)


def assert_agrees(actual, expected, tolerance):
    assert actual.keys() == expected.keys()
    for name, want in expected.items():
        got = actual[name]
        if isinstance(want, list):  # ZipMap: an object for each row in JSON, and only the values in protobuf
            if isinstance(got, list):
                assert [list(row) for row in got] == [list(map(str, row)) for row in want]
                got = [list(row.values()) for row in got]
            want = np.array([list(row.values()) for row in want], np.float32)
        if isinstance(got, np.ndarray):
            assert got.dtype == want.dtype, name
        got = np.asarray(got)
        assert got.shape == want.shape, name
        if want.dtype.kind == "f":
            limit = tolerance * np.abs(want).max()
            np.testing.assert_allclose(got, want, rtol=0, atol=limit, equal_nan=False, err_msg=name)
        else:
            np.testing.assert_array_equal(got, want, err_msg=name)


def check(client, name, feeds, encodings=(ask_json, ask_protobuf)):
    expected = expected_outputs(name, feeds)
    for ask in encodings:
        assert_agrees(ask(client, feeds), expected, MODELS[name].tolerance)


@pytest.mark.parametrize("name", rows(*MODELS))
def test_model(name):
    with serving(name) as daemon:
        for make_feeds in MODELS[name].cases.values():
            feeds = make_feeds()
            # Nested lists cannot state the sizes that follow an empty dimension.
            has_empty = any(array.size == 0 for array in feeds.values())
            check(daemon.client, name, feeds, (ask_protobuf,) if has_empty else (ask_json, ask_protobuf))


@pytest.mark.parametrize("flags", [(), ("--no-optimize",)])
@pytest.mark.parametrize("name", rows("minilm-float16", "distilgpt2-float16"))
def test_float16_answers_as_its_source(name, flags):
    model = MODELS[name]
    with serving(name, *flags) as daemon:
        for make_feeds in model.cases.values():
            feeds = make_feeds()
            actual = {port: y.astype(np.float32) for port, y in ask_protobuf(daemon.client, feeds).items()}
            assert_agrees(actual, expected_outputs(model.source, feeds), model.tolerance)


QUANTIZED_SOURCES = {"minilm-int8": "minilm"} | {
    name: model.source for name, model in MODELS.items() if model.recipe.startswith("rewritten.quantize")
}


@pytest.mark.parametrize("name", rows(*QUANTIZED_SOURCES))
def test_quantized_is_as_near_its_source_as_in_onnx_runtime(name):
    requests = [make_feeds() for make_feeds in MODELS[name].cases.values()]
    build(QUANTIZED_SOURCES[name])
    exact = [expected_outputs(QUANTIZED_SOURCES[name], feeds) for feeds in requests]

    def distance(answer):
        answers = zip(map(answer, requests), exact, strict=True)
        return np.sqrt(sum(np.square(got[port] - want[port]).sum() for got, want in answers for port in want))

    with serving(name) as daemon:
        ours = distance(partial(ask_protobuf, daemon.client))
    assert ours <= 1.25 * distance(partial(expected_outputs, name))


@pytest.mark.parametrize("name", rows(*(name for name in QUANTIZED_SOURCES if MODELS[name].source)))
def test_quantized_images_are_floats_only_at_the_ends(name):
    build(name)
    operators = profiled_operators(model_path(name), inputs.images(1))
    assert (operators["QuantizeLinear"], operators["DequantizeLinear"], operators["Cast"]) == (1, 1, 0)


@pytest.mark.parametrize(
    ("name", "make_feeds"),
    [
        ("minilm", partial(inputs.sentences, 2, 40, padded=True)),
        pytest.param("vit", partial(inputs.images, 1), marks=pytest.mark.heavy),
    ],
)
def test_int8_is_nearer_than_quantize_dynamic(name, make_feeds, tmp_path):
    build(name)
    feeds = make_feeds()
    exact = next(iter(expected_outputs(name, feeds).values()))
    quantize_dynamic(model_path(name), tmp_path / "dynamic.onnx", op_types_to_quantize=["MatMul"])
    theirs = run_ort(onnx.load(tmp_path / "dynamic.onnx"), feeds)[0]
    for isa in {"auto", "avx2"} & {"auto", *machine_isas()}:
        ours = run_onnxd(model_path(name), feeds, "--precision", "int8", "--isa", isa)[0]
        assert np.linalg.norm(ours - exact) <= min(
            np.linalg.norm(theirs - exact), 0.1 * np.linalg.norm(exact)
        )


def test_float16_runs_the_operators_of_its_source():
    def operators(name):
        build(name)
        return profiled_operators(model_path(name), inputs.sentences(2, 13, padded=True))

    # Two widen rows of the tables of words and positions, which stay at 16 bits. One rounds the output.
    assert operators("minilm-float16") == operators("minilm") + Counter(Cast=3)


@pytest.mark.parametrize("isa", machine_isas())
@pytest.mark.parametrize("gemm", ["auto", "openblas"])
@pytest.mark.parametrize("name", rows("minilm", "resnet50"))
def test_every_route(name, gemm, isa):
    if name == "minilm":
        small, larger = inputs.sentences(1, 5), inputs.sentences(2, 13, padded=True)
    else:
        small, larger = inputs.images(1), inputs.images(2)
    with serving(name, "--gemm", gemm, "--isa", isa) as daemon:
        check(daemon.client, name, small, [ask_json])
        check(daemon.client, name, larger, [ask_protobuf])


@pytest.mark.heavy
def test_twenty_steps_on_the_kv_cache():
    """Each engine feeds on its own cache, so that errors would add up."""

    def following(feeds, outputs):
        total = feeds["attention_mask"].shape[1]
        cache = {
            name: outputs[name.replace("past_key_values", "present")] for name in feeds if "past" in name
        }
        return cache | {
            "input_ids": outputs["logits"][:, -1:].argmax(-1),
            "attention_mask": np.ones((1, total + 1), np.int64),
            "position_ids": np.array([[total]]),
        }

    prompt = np.array([[464, 2106, 286, 262, 1748]])
    ours = theirs = inputs.gpt2_step(1, prompt.size, 0) | {"input_ids": prompt}
    with serving("distilgpt2") as daemon:
        for _ in range(1 + 20):
            expected = expected_outputs("distilgpt2", theirs)
            actual = ask_protobuf(daemon.client, ours)
            assert_agrees(actual, expected, MODELS["distilgpt2"].tolerance)
            ours, theirs = following(ours, actual), following(theirs, expected)
            assert ours["input_ids"] == theirs["input_ids"]


@pytest.mark.concurrency
def test_each_of_32_clients_gets_its_own_answer():
    """Every shape differs, though pairs share a length and so may be merged into a batch."""
    requests = [inputs.sentences(1 + i % 2, 2 + i // 2, padded=True, seed=i) for i in range(32)]
    together = threading.Barrier(len(requests))

    def ask(daemon, number):
        with closing(daemon.connect()) as client:
            together.wait()
            return (ask_json if number % 3 else ask_protobuf)(client, requests[number])

    with serving("minilm", "--threads", 4) as daemon, ThreadPoolExecutor(len(requests)) as pool:
        answers = list(pool.map(partial(ask, daemon), range(len(requests))))
    for feeds, answer in zip(requests, answers, strict=True):
        assert_agrees(answer, expected_outputs("minilm", feeds), MODELS["minilm"].tolerance)


def test_demo_reads_digits_that_it_was_not_trained_on():
    pixels, digits = held_out()
    with Daemon(DEMO / "digits/1/model.onnx") as daemon:
        answer = ask_json(daemon.client, {"pixels": pixels})
    assert np.mean(answer["digit"] == digits) > 0.9
