"""Seeded random graphs made of what the passes look for. RANDOM_GRAPHS=1000 makes the search longer.

Every size is SIDE or 1, so that any two tensors broadcast and only values show a confused axis."""

import os

import numpy as np
import pytest
from support.graphs import Graph
from support.models import RNG, random

SIDE = 4


def pick(choices):
    return choices[RNG.integers(len(choices))]


class Generator:
    def __init__(self):
        self.g = Graph()
        self.shapes = {}

    def any_shape(self):
        return tuple(pick([1, SIDE]) for _ in range(RNG.integers(5)))

    def fresh(self, shape):
        name = pick([self.g.input, self.g.free_input])(random(*shape))
        self.shapes[name] = shape
        return name

    def operand(self):
        kind = RNG.integers(3)
        if kind == 0:
            return pick(list(self.shapes.items()))
        shape = self.any_shape()
        return (random(*shape) if kind == 1 else self.fresh(shape)), shape

    def binary(self, x, shape):
        other, other_shape = self.operand()
        op = pick([self.g.Add, self.g.Add, self.g.Mul, self.g.Sub, self.g.Max])
        return op(*pick([(x, other), (other, x)])), np.broadcast_shapes(shape, other_shape)

    def activation(self, x, shape):
        g = self.g
        forms = [
            g.Relu,
            g.Tanh,
            g.HardSigmoid,
            g.Softmax,
            lambda x: g.Mul(x, pick([1.0, 0.5])),
            lambda x: g.Clip(x, -0.5, 1.0),
            lambda x: g.Mul(x, g.Sigmoid(x)),
            lambda x: g.Mul(g.Mul(x, 0.5), g.Add(g.Erf(g.Div(x, 2**0.5)), 1.0)),
        ]
        return pick(forms)(x), shape

    def dense(self, x, shape):
        channels = pick([1, SIDE, SIDE])
        return self.g.MatMul(x, random(shape[-1], channels) / 2), (*shape[:-1], channels)

    def conv(self, x, shape):
        if len(shape) < 3:
            return self.dense(x, shape)
        size, group, axes = pick([1, 3]), pick([1, shape[1]]), len(shape) - 2
        weights = random(SIDE, shape[1] // group, *[size] * axes) / (2 * size)
        y = self.g.Conv(x, weights, random(SIDE), group=group, pads=[size // 2] * 2 * axes)
        return y, (shape[0], SIDE, *shape[2:])

    def batch_norm(self, x, shape):
        if len(shape) < 2:
            return self.dense(x, shape)
        statistics = [random(shape[1]) for _ in range(3)]
        return self.g.BatchNormalization(x, *statistics, random(shape[1]) ** 2 + 1), shape

    def transpose(self, x, shape):
        perm = RNG.permutation(len(shape)).tolist()
        return self.g.Transpose(x, perm=perm), tuple(shape[axis] for axis in perm)

    def reshape(self, x, shape):
        if RNG.random() < 0.5:
            other, other_shape = pick(list(self.shapes.items()))
            return self.g.Expand(x, self.g.Shape(other)), np.broadcast_shapes(shape, other_shape)
        target = RNG.permutation(shape).tolist()
        return self.g.Reshape(x, target), tuple(target)

    def mean(self, x, shape):
        axes = list(range(len(shape)))[-pick([1, 2]) :]
        return self.g.ReduceMean(x, axes), (*shape[: axes[0]], *[1] * len(axes))

    def normalize(self, x, shape):
        g, axes = self.g, [pick([-1, -1, 0])]
        x = pick([lambda: x, lambda: g.Sub(x, g.ReduceMean(x, axes))])()
        y = g.Div(x, g.Sqrt(g.Add(g.ReduceMean(g.Mul(x, x), axes), 0.5)))
        return g.Mul(y, random(SIDE)), (*shape[:-1], SIDE)

    def attention(self, x, shape):
        if len(shape) < 2:
            return self.dense(x, shape)
        g, axes = self.g, list(range(len(shape)))
        scores = g.Mul(g.MatMul(x, g.Transpose(x, perm=[*axes[:-2], axes[-1], axes[-2]])), 0.1)
        return g.MatMul(g.Softmax(scores, axis=pick([-1, -1, -2])), x), shape

    def rejoin(self, x, shape):
        if SIDE not in shape:
            return self.activation(x, shape)
        axis = pick([axis for axis, size in enumerate(shape) if size == SIDE])
        first, second = self.g.Split(x, [1, SIDE - 1], axis=axis, outputs=2)
        return self.g.Concat(second, first, axis=axis), shape

    def add_chain(self):
        steps = [self.binary] * 4 + [self.activation, self.conv] * 3 + [self.dense] * 2
        steps += [self.batch_norm, self.transpose, self.reshape, self.mean]
        steps += [self.normalize, self.attention, self.rejoin]
        self.shapes = {}
        x = self.fresh((SIDE,) * pick([2, 3, 4, 4]))
        for _ in range(RNG.integers(3, 12)):
            x, shape = pick(steps)(x, self.shapes[x])
            self.shapes[x] = shape
            if RNG.random() < 0.1:
                self.g.output(x)
        if x not in self.g.outputs:
            self.g.output(x)


@pytest.mark.parametrize("seed", range(int(os.environ.get("RANDOM_GRAPHS", "8"))))
def test_random_graph(seed):
    generator = Generator()
    for _ in range(25):
        generator.add_chain()
    generator.g.check(("--gemm", ["auto", "openblas"][seed % 2]), ("--no-optimize",), tolerance=2e-4)
