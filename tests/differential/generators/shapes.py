"""Shape arithmetic, from which the analysis proves that a Reshape is idle or that requests may be batched.

A size is read from any axis that happens to have it, which tempts a proof to confuse two axes."""

import math

import numpy as np
from onnx import TensorProto, numpy_helper

from differential.case import graphs
from differential.draw import F32, between, chance, integers, pick, replaced, shuffled
from differential.generators.chains import Chain, steps_from


def computed(chain, wanted, own_axis=None):
    """A tensor of shape [1] that holds `wanted`."""
    g = chain.g
    axes = [(x, axis, n) for x, dims in chain.earlier for axis, n in enumerate(dims)]
    x, axis, n = pick(*([place for place in axes if place[2] == wanted] * 9), *axes)
    if own_axis is not None and chance(0.7):
        x, axis, n = chain.x, own_axis, chain.dims[own_axis]
    size = pick(
        lambda: g.Shape(x, start=axis, end=axis + 1),
        lambda: g.Slice(g.Shape(x), [axis], [axis + 1]),
        lambda: g.Unsqueeze(g.Gather(g.Shape(x), np.array(axis)), [0]),
        lambda: g.Cast(g.Cast(g.Gather(g.Shape(x), [axis]), to=TensorProto.INT32), to=TensorProto.INT64),
    )()
    if n == wanted:
        return pick(*[lambda: size] * 4, lambda: g.Min(size, [n]), lambda: g.Div(g.Mul(size, [2]), [2]))()
    if wanted % n == 0:
        return g.Mul(size, [wanted // n])
    if n > wanted and n // (n // wanted) == wanted:
        return g.Div(size, [n // wanted])
    return pick(lambda: g.Add(size, [wanted - n]), lambda: g.Sub([wanted + n], size), lambda: [wanted])()


def shape_of(chain, dims):
    same = [i if chain.dims[i : i + 1] == [n] else None for i, n in enumerate(dims)]
    return chain.g.Concat(*(computed(chain, n, axis) for n, axis in zip(dims, same, strict=True)), axis=0)


def any_axis(chain):
    return pick(between(0, len(chain.dims) - 1), len(chain.dims) - 1)


def regroup(chain):
    dims, axis = list(chain.dims), any_axis(chain)
    if axis and chance(0.4):
        dims[axis - 1 : axis + 1] = [dims[axis - 1] * dims[axis]]
    elif dims[axis] % 2 == 0 and len(dims) < 5 and chance(0.5):
        dims[axis : axis + 1] = shuffled([2, dims[axis] // 2])
    elif chance(0.3):
        dims = shuffled(dims)
    free = between(0, len(dims) - 1)
    constant = [-1 if i == free else 0 if chain.dims[i : i + 1] == [n] else n for i, n in enumerate(dims)]
    chain.x, chain.dims = chain.g.Reshape(chain.x, constant if chance(0.4) else shape_of(chain, dims)), dims


def flatten(chain):
    axis = pick(1, between(0, len(chain.dims)))
    chain.x = chain.g.Flatten(chain.x, axis=axis)
    chain.dims = [math.prod(chain.dims[:axis]), math.prod(chain.dims[axis:])]


def unit_axis(chain):
    axis, dims = any_axis(chain), chain.dims
    if dims[axis] == 1 and len(dims) > 1:
        chain.x, chain.dims = chain.g.Squeeze(chain.x, [axis]), dims[:axis] + dims[axis + 1 :]
    elif len(dims) < 5:
        chain.x, chain.dims = chain.g.Unsqueeze(chain.x, [axis]), [*dims[:axis], 1, *dims[axis:]]


def cut(chain):
    axis = any_axis(chain)
    n = chain.dims[axis]
    start, end, step = pick((0, n, 1), (0, 2**63 - 1, 1), (0, 99, 2), (-1, -99, -1), (-2, n, 1), (0, 2, 1))
    limit = computed(chain, n, axis) if end == n else [end]
    chain.x = chain.g.Slice(chain.x, [start], limit, [axis], [step])
    chain.dims = replaced(chain.dims, axis, len(range(n)[start:end:step]))


def lengthen(chain):
    g, x, axis, rank = chain.g, chain.x, any_axis(chain), len(chain.dims)
    n = chain.dims[axis]
    chain.x, length = pick(
        lambda: (g.Concat(x, x, axis=axis), 2 * n),
        lambda: (g.Tile(x, replaced([1] * rank, axis, 2)), 2 * n),
        lambda: (g.Pad(x, replaced([0] * 2 * rank, axis + pick(0, rank), 1)), n + 1),
        lambda: (g.Pad(x, [1, -1], "", [axis]), n) if n > 1 else (x, n),
        lambda: (g.Gather(x, integers([n], -n, n - 1), axis=axis), n),
    )()
    chain.dims = replaced(chain.dims, axis, length)


def mix_along_axis(chain):
    g, x, axis = chain.g, chain.x, any_axis(chain)
    chain.x = pick(
        lambda: g.CumSum(x, np.array(axis)),
        lambda: g.TopK(x, computed(chain, chain.dims[axis], axis), axis=axis, outputs=2)[0],
        lambda: g.Sub(x, g.ReduceMax(x, [axis])),
        lambda: g.Trilu(x) if len(chain.dims) > 1 else x,
    )()


def add_made_tensor(chain):
    """Ones, positions along an axis, or a size as a number."""
    g, axis = chain.g, any_axis(chain)
    size = computed(chain, chain.dims[axis], axis)
    column = replaced([1] * len(chain.dims), axis, -1)
    made = pick(
        lambda: g.ConstantOfShape(
            shape_of(chain, chain.dims), value=numpy_helper.from_array(np.ones(1, F32))
        ),
        lambda: g.Expand(0.5, shape_of(chain, chain.dims)),
        lambda: g.Reshape(g.Range(np.array(0), g.Squeeze(size), np.array(1)), column),
        lambda: size,
    )()
    chain.x = g.Add(chain.x, g.Cast(made, to=TensorProto.FLOAT))


def broadcast(chain):
    dims = [pick(1, 2, 3) if n == 1 else n for n in chain.dims]
    asked = [pick(n, 1) if n == own else n for n, own in zip(dims, chain.dims, strict=True)]
    chain.x, chain.dims = chain.g.Expand(chain.x, shape_of(chain, asked)), dims


STEPS = [regroup, regroup, flatten, unit_axis, cut, lengthen, mix_along_axis, add_made_tensor, broadcast]


@graphs(25)
def shape_arithmetic(g):
    chain = Chain(g, [pick(1, 2, 2, 3, 4) for _ in range(between(1, 4))], [2, 3, 4])
    chain.follow(
        [*steps_from([*STEPS, Chain.transpose, Chain.dense, Chain.binary], 1, 4), pick(*STEPS)]
    ).finish()
