"""Random encoders on rows without padding, against ONNX Runtime on each text alone."""

import numpy as np
import pytest
from engine.test_packed_rows import check, saved
from onnx import TensorProto
from support.encoders import WIDTH, Encoder

from differential.draw import between, normal, pick, reseed

QUICK, ALL = 12, 500


def tokens(g, x):
    return g.Gather(g.Shape(x), np.int64(1))


def as_float(g, x):
    return g.Cast(x, to=TensorProto.FLOAT)


def flattened(g, x):
    return g.Reshape(g.dense(g.Reshape(x, [-1, WIDTH]), WIDTH, WIDTH), g.Shape(x))


def tokens_first(g, x):
    return g.Transpose(g.dense(g.Transpose(x, perm=[1, 0, 2]), WIDTH, WIDTH), perm=[1, 0, 2])


def by_place(g, x):
    return g.Add(x, g.Slice(normal([1, 100, WIDTH]), [0], g.Shape(x, start=1, end=2), [1]))


TOKEN_BY_TOKEN = [
    Encoder.layer,
    Encoder.norm,
    flattened,
    tokens_first,
    lambda g, x: g.Add(g.dense(x, WIDTH, WIDTH), x),
    lambda g, x: g.Softmax(x, axis=pick(2, -1)),
    lambda g, x: g.Concat(*g.Split(x, [5, WIDTH - 5], axis=2, outputs=2)[::-1], axis=-1),
    lambda g, x: g.Mul(x, as_float(g, g.Unsqueeze("attention_mask", [2]))),
]
ACROSS_TOKENS = [
    by_place,
    lambda g, x: g.Add(g.dense(x, WIDTH, WIDTH), pick(g.ReduceMean, g.ReduceMax)(x, pick([1], [-2], [1, 2]))),
    lambda g, x: g.Add(g.dense(x, WIDTH, WIDTH), g.Gather(x, [pick(0, -1)], axis=1)),
    lambda g, x: g.Add(g.dense(g.ReduceMean(x, [1]), WIDTH, WIDTH), x),
    lambda g, x: g.Tanh(g.CumSum(x, np.int64(1), reverse=between(0, 1))),
    lambda g, x: g.Softmax(x, axis=1),
    lambda g, x: g.LayerNormalization(x, np.float32([1]), axis=1),
    lambda g, x: g.Slice(x, [-1], [-(2**62)], [1], [-1]),
    lambda g, x: g.Slice(g.Pad(x, [0, 1, 0, 0, 0, 0]), [0], [-1], [1]),
    lambda g, x: g.Div(g.dense(x, WIDTH, WIDTH), as_float(g, tokens(g, x))),
]


@pytest.mark.parametrize(
    "seed", [pytest.param(seed, marks=() if seed < QUICK else pytest.mark.exhaustive) for seed in range(ALL)]
)
def test_a_text_is_answered_as_if_alone(seed, tmp_path):
    reseed(seed)
    g = Encoder(pick("added", "boolean", "causal"))
    x = g.embeddings()
    for _ in range(between(1, 5)):
        x = pick(*TOKEN_BY_TOKEN, *ACROSS_TOKENS)(g, x)
    states = g.dense(x, WIDTH, WIDTH)
    g.output(pick(states, g.classify(states, pick(0, -1)), g.ReduceMean(states, [1], keepdims=0)))
    # 5 and 7 are the lengths by which the axis of tokens is found.
    lengths = [pick(1, 2, 5, 7, WIDTH, between(1, 90)) for _ in range(between(1, 6))]
    check(saved(g, tmp_path), [states], pick(1, 3), tolerance=1e-3, lengths=lengths)
