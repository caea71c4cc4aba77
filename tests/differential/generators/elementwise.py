"""Elementwise operators, broadcasting and casts."""

import numpy as np
from onnx import TensorProto, helper

from differential.case import graphs, operators
from differential.compare import Closeness
from differential.draw import (
    F16,
    F32,
    F64,
    FLOATS,
    between,
    broadcastable,
    extremes,
    flag,
    integers,
    maybe,
    normal,
    pick,
    shape,
    uniform,
    values,
)

ELEMENT = Closeness.ELEMENT


@operators("Abs Neg Sign Ceil Floor Round Relu Not BitwiseNot IsNaN IsInf Identity")
@operators(
    """Acos Acosh Asin Asinh Atan Atanh Cos Cosh Sin Sinh Tan Tanh Exp Expm1 Log Log1p Sqrt Reciprocal Sigmoid
    Softplus Softsign Mish HardSwish Celu Elu Selu LeakyRelu ThresholdedRelu HardSigmoid Swish Gelu""",
    ELEMENT,
)
def unary(op):
    op.node(
        extremes(shape(), op.dtype),
        alpha=maybe(0.25, 1.5, 2.0),
        beta=maybe(0.25, 0.75),
        gamma=maybe(0.5, 2.0),
        approximate=maybe("none", "tanh"),
        detect_negative=flag(),
        detect_positive=flag(),
    )


@operators("Erf Shrink", ELEMENT)
def unary_without_overflow(op):
    x = (extremes if op.dtype in FLOATS else values)(shape(), op.dtype)
    op.node(x, lambd=maybe(0.0, 1.0, 2.5), bias=maybe(0.0, 1.0))


def operands(dtype, count=2, draw=extremes):
    dims = shape()
    return [draw(broadcastable(dims), dtype) for _ in range(count)]


@operators("Add Sub Mul", ELEMENT, weight=3)
@operators("And Or Xor BitwiseAnd BitwiseOr BitwiseXor Equal Less LessOrEqual Greater GreaterOrEqual")
def binary(op):
    op.node(*operands(op.dtype))


@operators("Div Mod", ELEMENT, weight=2)
def division(op):
    a, b = operands(op.dtype)
    if op.dtype not in FLOATS:  # the quotient must exist and fit
        b[(b == 0) | ((b == -1) & (a == np.iinfo(a.dtype).min).any())] = 3
    op.node(a, b, fmod=1 if op.dtype in FLOATS and op.opset < 28 else flag())


@operators("Pow", ELEMENT, weight=2)
def power(op):
    dims, exponent_type = shape(), op.type_of(1) if op.opset >= 12 else op.dtype
    if op.dtype in FLOATS:
        op.node(extremes(broadcastable(dims), op.dtype), values(pick([], broadcastable(dims)), exponent_type))
    else:
        op.node(values(broadcastable(dims), op.dtype), integers(broadcastable(dims), 0, 6, exponent_type))


@operators("BitShift")
def shift(op):
    dims, bits = shape(), 8 * op.dtype.itemsize
    amounts = integers(broadcastable(dims), *((-2, bits + 2) if op.opset >= 28 else (0, bits - 1)), op.dtype)
    op.node(extremes(broadcastable(dims), op.dtype), amounts, direction=pick("LEFT", "RIGHT"))


@operators("Min Max", weight=2, since=8)
def extreme_of_many(op):
    op.node(*operands(op.dtype, between(1, 4)))


@operators("Sum Mean", Closeness.SUM, since=8)
def sum_of_many(op):
    op.node(*operands(op.dtype, between(1, 4), values))


@operators("PRelu", ELEMENT)
def parametric_relu(op):
    dims = shape()
    op.node(values(dims, op.dtype), values(broadcastable(dims), op.dtype))


@operators("SwiGLU GeGLU", Closeness.SUM)
def gated(op):
    dims = shape()
    op.node(values(dims, op.dtype), values(dims, op.dtype), alpha=maybe(1.5), approximate=maybe("tanh"))


@operators("Clip", weight=2)
def clip(op):
    low, high = (maybe(values([], op.dtype) if op.opset >= 11 else x) for x in (-0.5, 1.0))
    op.node(extremes(shape(), op.dtype), min=low, max=high)


@operators("Where", weight=2)
def where(op):
    dims, dtype = shape(), op.type_of(1)
    op.node(*(extremes(broadcastable(dims), t) for t in (bool, dtype, dtype)))


@operators("Cast CastLike", weight=3)
def cast(op):
    """ONNX defines neither a float out of an integer's range, nor the digits of a number as text."""
    source, target = (F32 if t.kind == "O" else t for t in (op.dtype, op.type_of(0)))
    x = extremes(shape(), source)
    if source in FLOATS and target.kind in "iu":
        x = uniform(x.shape, -120 if target.kind == "i" else 0, 120, source)
    if op.name == "Cast":
        op.node(x, to=helper.np_dtype_to_tensor_dtype(target))
    else:
        op.node(x, values([1], target))


@graphs(4, Closeness.EXACT, opsets=(21, 23, 25))
def narrow_cast(g):
    """There and back, since ONNX Runtime cannot hand these types to NumPy."""
    names = "BFLOAT16 FLOAT8E4M3FN FLOAT8E4M3FNUZ FLOAT8E5M2 FLOAT8E5M2FNUZ INT4 UINT4"
    name, dims = pick(*names.split()), shape()
    x = normal(dims, pick(0.01, 1, 300, 3e4), pick(F32, F16))
    if "INT" in name:
        x = integers(dims, 0, 7, pick(F32, F64, np.int32))
    saturate = flag() if "FLOAT8" in name else None
    g.arguments = {"input": x, "to": name, "saturate": saturate}
    g.output(g.Cast(g.Cast(g.fed(x), to=getattr(TensorProto, name), saturate=saturate), to=TensorProto.FLOAT))
