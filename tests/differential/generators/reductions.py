"""Reductions, scans and orderings along axes."""

import math

import numpy as np

from differential.case import operators
from differential.compare import Closeness
from differential.draw import (
    FLOATS,
    between,
    chance,
    extremes,
    flag,
    integers,
    maybe,
    pick,
    shape,
    uniform,
    values,
)

SUM = Closeness.SUM


def factors(dims, dtype):
    """Their product stays in range."""
    if dtype in FLOATS:
        spread = 1 / math.sqrt(1 + math.prod(dims))
        return uniform(dims, 1 - spread / 2, 1 + spread / 2, dtype)
    return np.where(uniform(dims, 0, 1 + math.prod(dims)) < 6, 2, 1).astype(dtype)


def logits(dims, dtype):
    """Sometimes far apart, and sometimes masked."""
    x = values(dims, dtype) * dtype.type(pick(1, 1, 8, 64))
    return np.where(uniform(dims, 0, 1) < pick(0, 0, 0, 0.2), dtype.type(-np.inf), x)


@operators("ReduceMax ReduceMin", weight=3)
@operators("ReduceSum ReduceMean", SUM, weight=3)
@operators("ReduceL1 ReduceL2 ReduceSumSquare ReduceProd ReduceLogSum ReduceLogSumExp", SUM, weight=1.5)
def reduce(op):
    if "Log" in op.name and op.dtype not in FLOATS:  # opset 28 withdrew the integers, which had no meaning
        op.dtype = FLOATS[2]
    dims = shape(empty=op.name != "ReduceMean")  # the mean of nothing is undefined
    x = (factors if op.name in ("ReduceProd", "ReduceLogSum") else values)(dims, op.dtype)
    if op.name in ("ReduceMax", "ReduceMin") and op.dtype.kind in "iu":
        x = extremes(dims, op.dtype)
    if op.name == "ReduceLogSumExp":
        x = logits(dims, op.dtype)
    axes = op.axes(len(dims), least=int("axes" in op.schema.attributes)) if dims and chance(0.8) else None
    op.node(x, axes=axes, keepdims=flag(), noop_with_empty_axes=maybe(0, 1))


@operators("ArgMax ArgMin", weight=2)
def position(op):
    dims = shape(1, empty=False)
    op.node(values(dims, op.dtype), axis=maybe(op.axis(len(dims))), keepdims=flag(), select_last_index=flag())


@operators("CumSum CumProd", SUM, weight=1.5)
def cumulative(op):
    dims = shape(1)
    x = (factors if op.name == "CumProd" else values)(dims, op.dtype)
    op.node(x, np.array(op.axis(len(dims)), op.type_of(1)), exclusive=flag(), reverse=flag())


@operators("LogCumSumExp", SUM)
@operators("Softmax LogSoftmax", SUM, weight=3)
@operators("Hardmax")
def along_axis(op):
    dims = shape(1)
    x = logits(dims, op.dtype)
    op.node(x, axis=None if len(dims) > 1 and chance(0.3) else op.axis(len(dims)))


@operators("TopK", weight=3)
def top(op):
    dims = shape(1)
    axis = op.axis(len(dims))
    k = between(min(1, dims[axis]), dims[axis])
    op.node(values(dims, op.dtype), K=[k], k=k, axis=axis, largest=flag(), outputs=2)


@operators("Unique", weight=2)
def unique(op):
    dims = shape(1, 3, empty=False, limit=200)
    x = integers(dims, 0, 2, op.dtype) if op.dtype.kind in "iuf" else values(dims, op.dtype)
    op.node(x, axis=maybe(op.axis(len(dims))), sorted=flag(), outputs=between(1, 4))


@operators("NegativeLogLikelihoodLoss SoftmaxCrossEntropyLoss", SUM)
def loss(op):
    dims = shape(2, 4, empty=False, limit=200)
    op.spare_reference(math.prod(dims) / 4)
    op.node(
        values(dims, op.dtype),
        integers([dims[0], *dims[2:]], 0, dims[1] - 1, op.type_of(1)),
        maybe(uniform([dims[1]], 0.5, 2, op.dtype)),
        reduction=maybe("none", "sum", "mean"),
        ignore_index=maybe(-1, 1),
    )
