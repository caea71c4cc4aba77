"""Chains of what the passes look for, and of near misses that they must leave alone."""

import copy
import math

import numpy as np
from onnx import TensorProto

from differential.case import graphs
from differential.draw import (
    AWKWARD,
    F32,
    between,
    broadcastable,
    chance,
    maybe,
    near,
    normal,
    pick,
    replaced,
    shuffled,
    uniform,
)
from differential.generators.windows import weights
from differential.text.windows import Geometry


class Chain:
    """Each step replaces `x` and `dims`. Values stay near 1, so that rounding errors do not grow."""

    def __init__(self, g, dims, sizes):
        self.g, self.sizes, self.dims = g, sizes, list(dims)
        self.x = g.fed(normal(dims))
        self.earlier = [(self.x, self.dims)]

    def follow(self, steps):
        for step in steps:
            step(self)
            self.earlier.append((self.x, self.dims))
        return self

    def finish(self):
        self.g.output(self.x)
        self.g.expose_some()

    def either_way(self, op, a, b):
        return op(*shuffled([a, b]))

    def scalar(self, value):
        return np.full(near([], [1], [1] * len(self.dims)), near(value, value * 1.1), F32)

    def scaled(self, x, factor):
        if chance(0.5):
            return self.g.Div(x, self.scalar(1 / factor))
        return self.either_way(self.g.Mul, x, self.scalar(factor))

    def by_channel(self):
        g, rank = self.g, len(self.dims)
        forms = [], self.dims[-1:], self.dims[1:2] + [1] * (rank - 2), broadcastable(self.dims)
        self.x = self.either_way(pick(g.Add, g.Mul), self.x, g.fed_or_constant(normal(pick(*forms)), 0.9))

    def binary(self):
        g = self.g
        if chance(0.6):
            other, dims = pick(*[(x, dims) for x, dims in self.earlier if can_broadcast(dims, self.dims)])
        else:
            grown = [pick(*self.sizes[:2]) if d == 1 and math.prod(self.dims) < 999 else d for d in self.dims]
            dims = near(broadcastable(grown), [1, *grown])
            other = g.fed_or_constant(normal(dims))
        self.x = self.either_way(pick(g.Add, g.Add, g.Add, g.Mul, g.Sub, g.Max), self.x, other)
        self.dims = list(np.broadcast_shapes(self.dims, dims))

    def activation(self):
        g, x = self.g, self.x
        self.x = pick(
            lambda: g.Relu(x),
            lambda: pick(g.Tanh, g.Sigmoid, g.HardSigmoid, g.HardSwish, g.Elu, g.Abs, g.Neg, g.Identity)(x),
            lambda: g.LeakyRelu(x, alpha=pick(0.1, 1.5, -0.5)),
            lambda: g.Clip(x, pick("", 0.0, -0.5), g.fed_or_constant(np.array(pick(1, 6), F32), 0.9)),
            lambda: g.PRelu(x, normal(broadcastable(self.dims))),
            lambda: g.Softmax(g.Tanh(x), axis=between(0, len(self.dims) - 1)),
            lambda: self.scaled(x, pick(1, 0.5, -1)),
            lambda: g.Cast(g.Cast(x, to=TensorProto.DOUBLE), to=TensorProto.FLOAT),
        )()

    def gated_activation(self):
        g, x, join = self.g, self.x, self.either_way
        read = near(x, g.Neg(x))

        def tanh_gate():
            cube = pick(lambda: g.Pow(read, near(3.0, 2.0)), lambda: g.Mul(read, g.Mul(read, read)))()
            inner = self.scaled(join(g.Add, read, self.scaled(cube, 0.044715)), math.sqrt(2 / math.pi))
            return join(g.Add, g.Tanh(inner), self.scalar(1)), 0.5

        gate, factor = pick(
            tanh_gate,
            lambda: (join(g.Add, g.Erf(self.scaled(read, 0.5**0.5)), self.scalar(1)), 0.5),
            lambda: (g.Sigmoid(pick(read, self.scaled(read, pick(1.702, -1)))), 1),
            lambda: (g.HardSigmoid(read, alpha=near(1 / 6, 0.2), beta=near(0.5, 0.4)), 1),
            lambda: (g.Clip(join(g.Add, read, self.scalar(3)), near(0.0, 1.0), near(6.0, 4.0)), 1 / 6),
        )()
        self.x = pick(
            lambda: join(g.Mul, self.scaled(x, factor), gate),
            lambda: join(g.Mul, x, self.scaled(gate, factor)),
            lambda: self.scaled(join(g.Mul, x, gate), factor),
        )()

    def normalize(self):
        g, x, rank = self.g, self.x, len(self.dims)

        def mean(x):
            return g.ReduceMean(x, near([pick(-1, rank - 1)], [0], list(range(rank))))

        if chance(0.6):
            x = near(g.Sub, g.Add)(x, mean(x))
        square = pick(lambda: g.Mul(x, x), lambda: g.Pow(x, near(2.0, 4.0)))()
        root = g.Sqrt(self.either_way(g.Add, mean(square), self.scalar(pick(0.5, 0.05))))
        inverse = pick(g.Reciprocal, lambda root: g.Div(self.scalar(1), root))
        x = g.Div(x, root) if chance(0.5) else self.either_way(g.Mul, x, inverse(root))
        for op in [g.Mul, g.Add][: between(1, 2)]:
            x = self.either_way(op, x, normal(near(self.dims[-1:], broadcastable(self.dims))))
        self.x = x

    def dense(self):
        g, columns = self.g, pick(*self.sizes)
        w = weights([columns, self.dims[-1]])
        if len(self.dims) == 2 and chance(0.5):
            bias = pick("", normal([columns]), normal(broadcastable([self.dims[0], columns])))
            transposed = between(0, 1)
            self.x = g.Gemm(
                self.x, w if transposed else w.T, bias, transB=transposed, alpha=maybe(0.5), beta=maybe(0.5)
            )
        else:
            self.x = g.MatMul(self.x, pick(w.T, w.T, g.Transpose(w)))
        self.dims = replaced(self.dims, -1, columns)

    def convolve(self, side, groups, filters):
        spatial = len(self.dims) - 2
        stride, dilation = pick(1, 1, 1, 2), near(1, 2)
        reach = (side - 1) * dilation + 1
        pads = [reach // 2] * 2 * spatial
        if chance(0.2) and min(self.dims[2:]) >= reach:
            pads = [between(0, 1) for _ in pads]
        w = self.g.fed_or_constant(weights([filters, self.dims[1] // groups, *[side] * spatial]), 0.95)
        geometry = {"pads": pads, "strides": [stride] * spatial, "dilations": [dilation] * spatial}
        self.x = self.g.Conv(self.x, w, *[normal([filters])] * between(0, 1), group=groups, **geometry)
        spans = zip(self.dims[2:], pads, pads[spatial:], strict=False)
        self.dims = [self.dims[0], filters, *((n + a + b - reach) // stride + 1 for n, a, b in spans)]

    def conv(self):
        if not 3 <= len(self.dims) <= 5:
            return self.dense()
        pick(self.pointwise, self.depthwise, *[lambda: self.convolve(3, 1, pick(*self.sizes))] * 2)()

    def pointwise(self):
        self.convolve(1, 1, pick(*self.sizes))

    def depthwise(self):
        self.convolve(pick(3, 3, 5), self.dims[1], self.dims[1] * near(1, 2))

    def upsampling_conv(self):
        if len(self.dims) == 4 and math.prod(self.dims) < 5000:
            side, filters = between(2, 4), pick(*self.sizes)
            w = weights([self.dims[1], filters, side, side])
            self.x = self.g.ConvTranspose(self.x, w, normal([filters]), strides=[2, 2])
            self.dims = [self.dims[0], filters, *(2 * (n - 1) + side for n in self.dims[2:])]
            self.g.suits_reference = False

    def pad(self):
        rank = len(self.dims)
        pads = [between(0, 2) if axis % rank >= 2 else near(0, 1) for axis in range(2 * rank)]
        self.x = self.g.Pad(self.x, pads, near(pick("", 0.0), 1.0), mode=near("constant", "edge"))
        self.dims = [n + a + b for n, a, b in zip(self.dims, pads, pads[rank:], strict=False)]

    def padded_conv(self):
        self.pad()
        self.conv()

    def batch_norm(self):
        if len(self.dims) >= 2:
            statistics = [normal([self.dims[1]]) for _ in range(3)]
            self.x = self.g.BatchNormalization(self.x, *statistics, uniform([self.dims[1]], 1, 3))

    def pool(self):
        g, spatial = self.g, len(self.dims) - 2
        if not 1 <= spatial <= 3:
            return
        if chance(0.25):
            self.x, self.dims = (
                pick(g.GlobalAveragePool, g.GlobalMaxPool)(self.x),
                self.dims[:2] + [1] * spatial,
            )
            return
        kernel = [between(1, min(n + 1, 4)) for n in self.dims[2:]]
        options = {
            "kernel_shape": kernel,
            "strides": [between(1, 3) for _ in kernel],
            "ceil_mode": between(0, 1),
        }
        options["pads"] = [between(int(k > 1), k - 1) for k in kernel] + [between(0, k - 1) for k in kernel]
        op, extra = pick((g.MaxPool, {}), (g.AveragePool, {"count_include_pad": between(0, 1)}))
        self.x = op(self.x, **options, **extra)
        self.dims = self.dims[:2] + Geometry(options, kernel).positions(self.dims[2:]).tolist()
        g.suits_reference = False

    def resize(self):
        if len(self.dims) == 4 and math.prod(self.dims) < 20000:
            factors = [1, 1, between(1, 2), between(1, 3)]
            self.dims = [n * factor for n, factor in zip(self.dims, factors, strict=True)]
            target = pick([np.array(factors, F32)], ["", self.dims])
            self.x = self.g.Resize(self.x, "", *target, mode=pick("nearest", "linear", "cubic"))
            self.g.suits_reference = False

    def mean(self):
        rank = len(self.dims)
        axes = shuffled(range(rank)[-between(1, 2) :]) if chance(0.8) else [between(0, rank - 1)]
        keeps = rank - len(axes) < 2 or chance(0.6)
        self.x = self.g.ReduceMean(self.x, [axis - pick(0, rank) for axis in axes], keepdims=int(keeps))
        self.dims = [1 if i in axes else n for i, n in enumerate(self.dims) if keeps or i not in axes]

    def transpose(self):
        perm = shuffled(range(len(self.dims)))
        self.x, self.dims = self.g.Transpose(self.x, perm=perm), [self.dims[axis] for axis in perm]

    def sizes_of(self, axes):
        g = self.g
        return [g.Gather(g.Shape(self.x), [axis]) for axis in axes]

    def reshape(self):
        """To sizes that are constant or are read from the tensor, in their own order or another."""
        g, rank = self.g, len(self.dims)
        order = pick(list(range(rank)), shuffled(range(rank)))
        dims = [self.dims[axis] for axis in order]
        target = pick(dims, [-1, *dims[1:]], g.Concat(*self.sizes_of(order), axis=0))
        self.x, self.dims = g.Reshape(self.x, target), dims

    def expand(self):
        other, dims = pick(*[(x, dims) for x, dims in self.earlier if can_broadcast(dims, self.dims)])
        self.x = self.g.Expand(self.x, self.g.Shape(other))
        self.dims = list(np.broadcast_shapes(self.dims, dims))

    def transpose_matrices(self):
        """As exporters write it for a tensor of unknown rank."""
        g, rank = self.g, len(self.dims)
        if rank < 2:
            return
        straight, swapped = list(range(rank)), [*range(rank - 2), rank - 1, rank - 2]
        flat = g.Reshape(self.x, g.Concat([-1], *self.sizes_of(near(straight, swapped)[-2:]), axis=0))
        order = near(swapped, straight)
        target = g.Concat(*self.sizes_of(order), axis=0)
        self.x = g.Reshape(g.Transpose(flat, perm=near([0, 2, 1], [1, 0, 2])), target)
        self.dims = [self.dims[axis] for axis in order]

    def rejoin(self):
        axis = between(0, len(self.dims) - 1)
        length, spelled = self.dims[axis], axis - pick(0, len(self.dims))
        cut = between(0, length) if length < 2 else between(1, length - 1)
        parts = self.g.Split(self.x, [cut, length - cut], axis=spelled, outputs=2)[::-1]
        if chance(0.4):
            parts.append(self.g.fed_or_constant(normal(replaced(self.dims, axis, 2))))
            self.dims = replaced(self.dims, axis, length + 2)
        self.x = self.g.Concat(*parts, axis=spelled)

    def twins(self):
        """Nodes that are equal, or equal but for an attribute or a constant."""
        g = self.g
        make = pick(
            lambda c: g.LeakyRelu(self.x, alpha=c),
            lambda c: g.Max(self.x, c),
            lambda c: g.Add(self.x, g.Neg(c)),
        )
        self.x = g.Add(make(0.5), make(pick(0.5, 0.25)))

    def shared_weights(self):
        g, w = self.g, self.g.constant(weights([self.dims[-1]] * 2))
        scaled = g.Mul(g.MatMul(self.x, w), normal(self.dims[-1:]))
        self.x = g.Add(scaled, g.MatMul(pick(self.x, g.Relu(self.x)), w))

    def branch(self):
        g, bodies = self.g, []
        for _ in range(2):
            body = g.inner()
            inside = copy.copy(self)
            inside.g, inside.earlier = body, []
            inside.follow([pick(Chain.gated_activation, Chain.shared_weights, Chain.normalize, Chain.twins)])
            bodies.append(body.as_body({}, {inside.x: TensorProto.FLOAT}))
        self.x = g.If(g.fed_or_constant(np.array(chance(0.5))), then_branch=bodies[0], else_branch=bodies[1])


def can_broadcast(a, b):
    compatible = all(m == n or 1 in (m, n) for m, n in zip(a[::-1], b[::-1], strict=False))
    return compatible and math.prod(np.broadcast_shapes(a, b)) <= max(2000, math.prod(b))


EPILOGUE = [Chain.by_channel, Chain.binary, Chain.activation] * 2 + [Chain.gated_activation, Chain.batch_norm]
IMAGE = [Chain.conv] * 4 + [Chain.upsampling_conv, Chain.pool]
IMAGE += [Chain.padded_conv, Chain.pad, Chain.pool, Chain.resize, Chain.mean, Chain.rejoin]
TEXT = [Chain.dense] * 3 + [Chain.normalize, Chain.gated_activation, Chain.shared_weights]
MOVES = [Chain.transpose, Chain.reshape] * 2
MOVES += [Chain.expand, Chain.transpose_matrices, Chain.twins, Chain.branch]


def steps_from(choices, least, most):
    return [pick(*choices) for _ in range(between(least, most))]


@graphs(25)
def cube_chain(g):
    """Every size is the same or 1, so that only values show a confused axis."""
    side = pick(2, 3, 4)
    chain = Chain(g, [side] * pick(2, 3, 4, 4), [side, side, side, 1])
    chain.follow(steps_from(EPILOGUE * 2 + IMAGE + TEXT + MOVES, 2, 7)).finish()


@graphs(20)
def image_chain(g):
    dims = [between(1, 2), between(1, 9), *(between(1, 9) for _ in range(pick(1, 2, 2, 2, 2)))]
    chain = Chain(g, dims, [2, 3, 5, 8, 17])
    chain.follow([Chain.conv, *steps_from(EPILOGUE * 2 + IMAGE * 2 + MOVES[:2], 1, 6)]).finish()


@graphs(15)
def text_chain(g):
    dims = [*pick([], [1], [3]), pick(1, 2, 7, 13), pick(*AWKWARD)]
    Chain(g, dims, [2, 3, *AWKWARD]).follow(steps_from(EPILOGUE + TEXT * 2 + MOVES, 2, 6)).finish()


@graphs(5)
def wide_product(g):
    """Enough weights for `--precision int8`."""
    sizes = [128, 129, 143, 200]
    chain = Chain(g, [*pick([], [1], [3]), pick(1, 2, 7, 13, 33), pick(*sizes)], sizes)
    after = [Chain.by_channel, Chain.binary, Chain.gated_activation, Chain.normalize]
    chain.follow([pick(Chain.dense, Chain.dense, Chain.shared_weights), *steps_from(after, 0, 2)]).finish()
    g.suits_int8 = True


@graphs(6)
def bottleneck(g):
    side = pick(9, 9, 40)
    chain = Chain(g, [between(1, 2), pick(3, 8, 16), between(1, side), between(1, side)], [3, 8, 16, 17, 40])
    for stage in [Chain.pointwise, Chain.depthwise, Chain.pointwise][between(0, 1) :]:
        chain.follow([stage, *steps_from(EPILOGUE, 0, 1)])
    g.suits_reference = side < 10 and chance(0.3)
    chain.finish()


@graphs(3)
def wide_convolution(g):
    """Enough channels and positions for Winograd's method."""
    sizes = [16, 17, 32, 33, 48, 65]
    chain = Chain(g, [between(1, 2), pick(*sizes), between(3, 30), between(3, 30)], sizes)
    chain.follow([lambda chain: chain.convolve(3, 1, pick(*sizes)), *steps_from(EPILOGUE, 0, 3)]).finish()
    g.suits_reference = False


@graphs(3)
def unusual_batch(g):
    """No rows at all, or a NaN, through the fused operators."""
    rows, image = pick(0, 2), chance(0.5)
    chain = Chain(g, [rows, 3, 5, 4] if image else [rows, 3, pick(*AWKWARD)], [2, 3, 8])
    g.feeds[chain.x].flat[:1] = np.nan
    layers = [Chain.conv] if image else [Chain.dense, Chain.normalize]
    epilogue = [Chain.by_channel, Chain.activation, Chain.gated_activation]
    chain.follow([pick(*layers), *steps_from(layers + epilogue, 1, 3)]).finish()
