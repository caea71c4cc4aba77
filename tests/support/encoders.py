"""Small text encoders with random weights, written as exporters write them."""

import numpy as np
from onnx import TensorProto

from support.graphs import Graph
from support.models import RNG, random

VOCABULARY, WIDTH, HEADS = 50, 24, 3
LOWEST = np.finfo(np.float32).min


class Encoder(Graph):
    """`mask` is "added", "boolean" or "causal". The feeds are two texts, of which one is padded."""

    def __init__(self, mask):
        super().__init__()
        real = np.arange(11) < np.array([[11], [6]])
        self.feeds = {
            "input_ids": RNG.integers(2, VOCABULARY, real.shape),
            "attention_mask": real.astype(np.int64),
        }
        self.declared = {name: [None, None] for name in self.feeds}
        self.is_added = mask != "boolean"
        self.seen = self.Cast(self.Unsqueeze("attention_mask", [1, 2]), to=TensorProto.BOOL)
        if mask == "causal":
            places = self.Range(np.int64(0), self.Gather(self.Shape("input_ids"), np.int64(1)), np.int64(1))
            self.seen = self.And(self.seen, self.LessOrEqual(places, self.Unsqueeze(places, [1])))

    def embeddings(self):
        """Positions count the tokens that are not padding, as RoBERTa's do."""
        is_real = self.Cast(self.Not(self.Equal("input_ids", np.int64(1))), to=TensorProto.INT64)
        positions = self.Mul(self.CumSum(is_real, np.int64(1)), is_real)
        words = self.Gather(random(VOCABULARY, WIDTH), "input_ids")
        return self.norm(self.Add(words, self.Gather(random(100, WIDTH), positions)))

    def norm(self, x):
        return self.LayerNormalization(x, random(WIDTH), random(WIDTH))

    def dense(self, x, inputs, outputs):
        return self.Add(self.MatMul(x, random(inputs, outputs) / 4), random(outputs))

    def reshape_rows(self, x, like, *sizes):
        return self.Reshape(x, self.Concat(self.Shape(like, end=2), list(sizes), axis=0))

    def heads(self, x, perm):
        return self.Transpose(
            self.reshape_rows(self.dense(x, WIDTH, WIDTH), x, -1, WIDTH // HEADS), perm=perm
        )

    def layer(self, x):
        scores = self.Div(self.MatMul(self.heads(x, [0, 2, 1, 3]), self.heads(x, [0, 2, 3, 1])), 3.0)
        if self.is_added:
            scores = self.Add(scores, self.Where(self.seen, 0.0, LOWEST))
        else:
            scores = self.Where(self.seen, scores, LOWEST)
        mixed = self.Transpose(
            self.MatMul(self.Softmax(scores), self.heads(x, [0, 2, 1, 3])), perm=[0, 2, 1, 3]
        )
        x = self.norm(self.Add(self.dense(self.reshape_rows(mixed, x, -1), WIDTH, WIDTH), x))
        return self.norm(self.Add(self.dense(self.Gelu(self.dense(x, WIDTH, 40)), 40, WIDTH), x))

    def classify(self, states, token=0):
        return self.Gemm(self.Gather(states, np.int64(token), axis=1), random(WIDTH, 2), random(2))
