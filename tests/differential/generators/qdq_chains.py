"""QDQ graphs that stay in bytes. Every scale is a power of two, so that floats give the exact answer."""

import numpy as np

from differential.case import graphs
from differential.compare import Closeness
from differential.draw import F32, between, chance, integers, maybe, near, normal, pick, shuffled
from differential.generators.quantized import BYTES, power_of_two, zero_point


class ByteChain:
    """`x` is an image of `channels`. `alike` are the earlier values of its shape."""

    def __init__(self, g):
        self.g, self.dtype, self.channels = g, pick(*BYTES), pick(1, 3, 4, 8, 17)
        self.scale, self.alike = None, []
        dims = [between(1, 2), self.channels, between(4, 9), between(4, 9)]
        for _ in range(between(1, 2)):
            self.x = g.fed(normal(dims, 3))
            self.round()

    def round(self):
        g = self.g
        if self.scale is None or chance(0.7):
            self.scale = power_of_two([], -4, -2), zero_point([], self.dtype)
        self.x = g.DequantizeLinear(g.QuantizeLinear(self.x, *self.scale), *self.scale)
        self.alike.append(self.x)

    def reshaped(self, x, channels):
        self.x, self.channels, self.alike = x, channels, []

    def weights(self, dims, axis):
        scales = power_of_two(pick([], [dims[axis]]), -8, -7)
        w = integers(dims, -60, 60, np.int8)
        return self.g.DequantizeLinear(w, scales, np.zeros(scales.shape, np.int8), axis=axis)

    def convolve(self):
        """Few channels under a 3 x 3 kernel, because Winograd's method is not exact."""
        groups, filters = pick(1, self.channels), pick(self.channels, self.channels, self.channels * 2)
        side = pick(1, 3) if self.channels // groups < 8 else 1
        w = self.weights([filters, self.channels // groups, side, side], 0)
        bias = [integers([filters], -99, 99, F32) / 64] * between(0, 1)
        y = self.g.Conv(self.x, w, *bias, group=groups, pads=[side // 2] * 4)
        if filters != self.channels:
            self.reshaped(y, filters)
            return
        self.x = y
        if chance(0.5):
            near(pick(self.round, self.clip), self.function)()
            self.x = self.g.Add(*shuffled([self.x, pick(*self.alike)]))

    def combine(self):
        by_channel = integers([self.channels, 1, 1], -8, 8, F32) / 4
        self.x = pick(self.g.Add, self.g.Mul, self.g.Sub)(self.x, near(pick(*self.alike), by_channel))

    def function(self):
        g, x = self.g, self.x
        self.x = pick(
            lambda: g.LeakyRelu(x, alpha=0.25),
            lambda: g.Mul(x, g.HardSigmoid(x, alpha=0.125)),
            lambda: g.Sub(0.5, g.Abs(x)),
            lambda: x,
        )()

    def clip(self):
        self.x = (
            self.g.Relu(self.x) if chance(0.5) else self.g.Clip(self.x, pick(0.0, -1.375), pick(6.0, 1.0))
        )

    def pool(self):
        counted = {"count_include_pad": 1} if chance(0.5) else {}
        op = self.g.AveragePool if counted else self.g.MaxPool
        y = op(self.x, kernel_shape=[2, 2], pads=[1] * 4, strides=maybe([2, 2]), **counted)
        self.reshaped(y, self.channels)

    def move(self):
        g, x, channels = self.g, self.x, self.channels
        make, left = pick(
            (lambda: g.Concat(x, pick(*self.alike), axis=1), 2 * channels),
            (lambda: g.Slice(x, [0], [channels], [1], [2]), (channels + 1) // 2),
            (lambda: g.Transpose(x, perm=[0, 1, 3, 2]), channels),
            (lambda: g.Resize(x, "", np.float32([1, 1, 2, 1]), mode="nearest"), channels),
        )
        self.reshaped(make(), left)

    def classify(self):
        g, classes = self.g, between(1, 20)
        self.x = g.Reshape(g.Transpose(self.x, perm=[0, 2, 3, 1]), [-1, self.channels])
        self.round()
        if chance(0.5):
            self.x = g.MatMul(self.x, self.weights([self.channels, classes], 1))
        else:
            bias = integers([classes], -99, 99, F32) / 64
            self.x = g.Gemm(self.x, self.weights([classes, self.channels], 0), bias, transB=1)


@graphs(15, Closeness.EXACT, opsets=(19, 21, 23))
def qdq_chain(g):
    chain = ByteChain(g)
    choices = [chain.convolve] * 3 + [chain.combine, chain.combine, chain.function, chain.pool, chain.move]
    for step in [pick(*choices) for _ in range(between(1, 5))] + [chain.classify] * chance(0.3):
        step()
        if chance(0.3):
            chain.clip()
        chain.round()
    g.output(chain.x)
    g.expose_some()
