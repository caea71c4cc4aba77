"""Texts that run end to end get the outputs that ONNX Runtime gives each of them alone."""

import subprocess
import tempfile
from collections import Counter
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
import pytest
from onnx import numpy_helper
from support.encoders import VOCABULARY, WIDTH, Encoder
from support.graphs import assert_close
from support.models import RNG, random
from support.paths import BINARY
from zoo.build import build
from zoo.catalog import MODELS, model_path

LENGTHS = [9, 1, 70, 5, 9, 33, 2, WIDTH]


class RefusedError(Exception):
    pass


def run_packed(path, inputs, threads=1, output=""):
    """The outputs by name, and how many times each operator ran."""
    with tempfile.TemporaryDirectory() as name:
        files = [Path(name) / f"input_{i}.pb" for i in range(len(inputs))]
        for file, array in zip(files, inputs, strict=True):
            onnx.save_tensor(numpy_helper.from_array(np.asarray(array, np.int64)), file)
        command = [BINARY.parent / "packed_runner", path, str(threads), output, *files]
        done = subprocess.run(command, cwd=name, capture_output=True, text=True, check=False)
        if done.stderr.startswith("refused: ") and done.stderr.count("\n") == 1:
            raise RefusedError(done.stderr)
        assert done.returncode == 0, done.stderr
        tensors = map(onnx.load_tensor, Path(name).glob("output_*.pb"))
        return {t.name: numpy_helper.to_array(t) for t in tensors}, Counter(done.stdout.split())


def check(path, per_token, threads=1, output="", tolerance=2e-5, lengths=LENGTHS):
    session = onnxruntime.InferenceSession(path)
    limits = {"input_ids": VOCABULARY, "token_type_ids": 2}
    names = [port.name for port in session.get_inputs() if port.name in limits]
    texts = [{name: RNG.integers(0, limits[name], (1, length)) for name in names} for length in lengths]
    inputs = [np.hstack([text[name][0] for text in texts]) for name in names]
    results, calls = run_packed(path, [*inputs, np.cumsum([0, *lengths])], threads, output)
    wanted = [output] if output else [port.name for port in session.get_outputs()]
    assert sorted(results) == sorted(wanted)
    alone = [
        session.run(wanted, text | {"attention_mask": np.ones_like(text["input_ids"])}) for text in texts
    ]
    for name, parts in zip(wanted, zip(*alone, strict=True), strict=True):
        expected = np.concatenate([part[0] if name in per_token else part for part in parts])
        assert_close(results[name], expected, tolerance, name)
    return calls


def saved(g, folder):
    onnx.save(g.model(), folder / "model.onnx")
    return folder / "model.onnx"


@pytest.mark.concurrency
@pytest.mark.parametrize("threads", [1, 3])
@pytest.mark.parametrize("mask", ["added", "boolean", "causal"])
def test_tokens_means_and_first_tokens(mask, threads, tmp_path):
    g = Encoder(mask)
    states = g.layer(g.layer(g.embeddings()))
    labels, mean = g.dense(states, WIDTH, 3), g.ReduceMean(states, [1], keepdims=0)
    g.output(states, labels, mean, g.classify(states))
    calls = check(saved(g, tmp_path), [states, labels], threads)
    assert (calls["Dense"], calls["FusedAttention"]) == (2 * 6 + 2, 2 * len(LENGTHS))


@pytest.mark.parametrize("only_logits", [False, True])
def test_a_classifier_whose_states_are_an_output_too(only_logits, tmp_path):
    g = Encoder("added")
    states = g.layer(g.embeddings())
    g.output(states, logits := g.classify(states))
    assert check(saved(g, tmp_path), [states], output=logits if only_logits else "")["Dense"] == 6 + 1


def test_many_texts_run_in_groups(tmp_path):
    g = Encoder("added")
    g.output(states := g.layer(g.embeddings()), g.classify(states))
    assert check(saved(g, tmp_path), [states], lengths=LENGTHS * 8)["Dense"] == 3 * (6 + 1)


def test_what_looks_across_tokens_sees_only_its_own_text(tmp_path):
    g = Encoder("added")
    x = g.embeddings()
    x = g.Add(g.dense(g.CumSum(x, np.int64(1)), WIDTH, WIDTH), g.ReduceMax(x, [1]))
    x = g.Add(g.dense(g.ReduceMean(x, [1]), WIDTH, WIDTH), g.Softmax(x, axis=1))
    x = g.LayerNormalization(x, np.float32([2]), axis=1)
    g.output(y := g.layer(g.Mul(x, g.Cast(g.Size(x), to=onnx.TensorProto.FLOAT))))
    check(saved(g, tmp_path), [y], tolerance=2e-3)


class FourBitEncoder(Encoder):
    def dense(self, x, inputs, outputs):
        blocks = -(-inputs // 16)
        weights = RNG.integers(0, 256, (outputs, blocks, 8), np.uint8)
        sizes = {"K": inputs, "N": outputs, "bits": 4, "block_size": 16, "domain": "com.microsoft"}
        return self.MatMulNBits(x, weights, random(outputs * blocks) / 30, **sizes)


class EightBitEncoder(Encoder):
    def dense(self, x, inputs, outputs):
        steps = (0.05, np.uint8(128))
        weights = self.DequantizeLinear(RNG.integers(-60, 60, (inputs, outputs), np.int8), 0.004)
        return self.MatMul(self.DequantizeLinear(self.QuantizeLinear(x, *steps), *steps), weights)


@pytest.mark.parametrize(("encoder", "tolerance"), [(FourBitEncoder, 2e-5), (EightBitEncoder, 2e-2)])
def test_narrow_weights_are_read_once(encoder, tolerance, tmp_path):
    g = encoder("added")
    g.output(g.classify(g.layer(g.layer(g.embeddings()))))
    calls = check(saved(g, tmp_path), [], tolerance=tolerance)
    assert calls["Dense"] + calls["IntegerProduct"] + calls["MatMulNBits"] == 2 * 6 + 1


def convolved(g, x):
    return g.Transpose(
        g.Conv(g.Transpose(x, perm=[0, 2, 1]), random(WIDTH, WIDTH, 3), pads=[1, 1]), perm=[0, 2, 1]
    )


@pytest.mark.parametrize(
    ("finish", "reason"),
    [
        (convolved, r"node 'Conv\d+' \(Conv\) mixes tokens"),
        (
            lambda g, x: g.DynamicQuantizeLinear(x, outputs=3)[0],
            r"node 'DynamicQuantizeLinear\d+' .* one scale",
        ),
        (lambda g, x: g.MatMul(x, g.Transpose(x, perm=[0, 2, 1])), r"output 'MatMul\d+' has neither"),
        (lambda g, x: g.Reshape(x, [1, 3, WIDTH]), r"fails on a text of 5 tokens: node 'Reshape\d+'"),
        (lambda g, x: g.Add(x, g.input(random(WIDTH))), r"input 'x\d+' is not \[batch, tokens\]"),
    ],
)
def test_refusals_name_their_cause(finish, reason, tmp_path):
    g = Encoder("added")
    g.output(finish(g, g.layer(g.embeddings())))
    for node in g.nodes:
        node.name = node.output[0]
    with pytest.raises(RefusedError, match=reason):
        run_packed(saved(g, tmp_path), [])


@pytest.mark.parametrize(
    ("ids", "offsets", "reason"),
    [
        ([1, 2], [], "must start at 0"),
        ([1, 2], [1, 2], "must start at 0"),
        ([1, 2], [0, 2, 2], "text 1 has no tokens"),
        ([1, 2], [0, 3, 2], "text 1 has no tokens"),
        ([1, 2], [0, 1, 3], "end at 3, but input 'input_ids' has 2"),
        ([1, VOCABULARY, 2], [0, 1, 2, 3], "Gather"),
    ],
)
def test_bad_inputs(ids, offsets, reason, tmp_path):
    g = Encoder("added")
    g.output(g.layer(g.embeddings()))
    with pytest.raises(RefusedError, match=reason):
        run_packed(saved(g, tmp_path), [ids, offsets], threads=2)


EXPORTS = [
    "minilm",
    "minilm-fused",
    "minilm-optimized",
    "minilm-float16",
    "minilm-torchscript",
    "minilm-dynamo",
]


@pytest.mark.parametrize(
    "name", [pytest.param(n, marks=() if MODELS[n].light else pytest.mark.heavy) for n in EXPORTS]
)
def test_real_exports(name):
    build(name)
    calls = check(model_path(name), ["last_hidden_state"], 2, tolerance=5e-3 if "16" in name else 2e-5)
    assert calls["Dense"] <= 6 * 6 + 1


def test_a_dynamically_quantized_export_is_refused():
    build("minilm-int8")
    with pytest.raises(RefusedError, match="DynamicQuantizeLinear"):
        run_packed(model_path("minilm-int8"), [])
