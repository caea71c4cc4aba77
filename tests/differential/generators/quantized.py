"""Quantization. Where a sum is rounded, scales are powers of two, so that the right answer is exact."""

import numpy as np
from onnx import TensorProto

from differential.case import graphs, operators
from differential.compare import Closeness
from differential.draw import (
    F32,
    between,
    chance,
    full_range,
    integers,
    maybe,
    near,
    normal,
    pick,
    replaced,
    shape,
    size,
    uniform,
    values,
)

BYTES = np.uint8, np.int8


def power_of_two(dims, low, high):
    return np.asarray(2.0 ** integers(dims, low, high), F32)


def zero_point(dims, dtype):
    middle = 128 if np.dtype(dtype).kind == "u" else 0
    return full_range(dims, dtype) if chance(0.3) else integers(dims, middle - 3, middle + 3, dtype)


def byte_weights(dims, dtype):
    """Signed ones often have 7 bits, on which ONNX Runtime's sums cannot saturate."""
    return integers(dims, -64, 64, dtype) if dtype == np.int8 and chance(0.6) else full_range(dims, dtype)


def granularity(op, dims):
    """The shape of the scale and the attributes, for one scale in all, one by axis or one by block."""
    if not dims or op.opset < 13 or chance(0.3):
        return [], {}
    axis, block = op.axis(len(dims)), pick(2, 3, 16)
    if op.opset < 21 or chance(0.5):
        return [dims[axis]], {"axis": axis}
    return replaced(dims, axis, -(-dims[axis] // block)), {"axis": axis, "block_size": block}


def stored_type(op):
    return pick(*BYTES, *[np.int16, np.uint16] * (op.opset >= 21))


@operators("QuantizeLinear", weight=4)
def quantize(op):
    dims = shape(0, 4)
    scale_dims, attributes = granularity(op, dims)
    scale = pick(power_of_two(scale_dims, -3, 1), uniform(scale_dims, 0.01, 1))
    x = pick(normal(dims, 20), integers(dims, -600, 600, F32) / 4)
    op.node(x, scale, zero_point(scale_dims, stored_type(op)) if chance(0.8) else None, **attributes)


@operators("DequantizeLinear", Closeness.ELEMENT, weight=3)
def dequantize(op):
    dims, dtype = shape(0, 4), stored_type(op)
    scale_dims, attributes = granularity(op, dims)
    op.node(
        full_range(dims, dtype),
        uniform(scale_dims, 0.01, 1),
        maybe(zero_point(scale_dims, dtype)),
        **attributes,
    )


@operators("DynamicQuantizeLinear", Closeness.ELEMENT, weight=2)
def quantize_dynamically(op):
    op.node(normal(shape(1, 4, empty=False)) + F32.type(pick(0, 0, 5, -5)), outputs=3)


def integer_matrices():
    rows, depth, columns = (size() * pick(1, 1, 1, 3) for _ in range(3))
    lead = pick([], [], [2], [2, 3])
    a = full_range([*lead, rows, depth], pick(*BYTES))
    return a, byte_weights([*pick([], [], lead), depth, columns], pick(a.dtype, np.int8))


@operators("MatMulInteger", weight=4)
def integer_product(op):
    a, b = integer_matrices()
    columns = pick([], b.shape[-1:]) if b.ndim == 2 else []
    op.node(a, b, maybe(zero_point([], a.dtype)), maybe(zero_point(columns, b.dtype)))


@operators("QLinearMatMul", weight=3)
def quantized_product(op):
    a, b = integer_matrices()
    columns = pick([], b.shape[-1:]) if b.ndim == 2 else []
    a_parameters = power_of_two([], -5, -4), zero_point([], a.dtype)
    b_parameters = power_of_two(columns, -7, -5), zero_point(columns, b.dtype)
    op.node(a, *a_parameters, b, *b_parameters, power_of_two([], -2, 0), zero_point([], a.dtype))


@graphs(8)
def dynamic_quantization(g):
    rows, depth, columns = size(), size(), size()
    x = g.fed(normal([*pick([], [2]), rows, depth]))
    a, a_scale, a_zero = g.DynamicQuantizeLinear(x, outputs=3)
    b, by_column = byte_weights([depth, columns], pick(*BYTES)), pick([], [columns])
    sums = g.MatMulInteger(a, g.fed_or_constant(b, 0.9), a_zero, zero_point(by_column, b.dtype))
    b_scale = uniform(near(by_column, [rows, 1], [1, 1, 1, 1]), 0.001, 0.01)
    y = g.Mul(g.Cast(sums, to=TensorProto.FLOAT), near(g.Mul(a_scale, b_scale), b_scale, a_scale))
    for _ in range(between(0, 3)):
        operand = values(near([columns], [], [rows, 1], [1, 1, 1, columns]))
        y = pick(
            g.Relu, g.Gelu if g.opset >= 20 else g.Relu, *[lambda y, c=operand: near(g.Add, g.Mul)(y, c)] * 3
        )(y)
    g.output(y)
    g.expose_some()


@graphs(8, Closeness.EXACT)
def qdq_convolution(g):
    """Few channels under a 3 x 3 kernel, because Winograd's method is not exact."""
    side, dtype, channels = pick(1, 1, 2, 3), pick(*BYTES), between(1, 7)
    scale, zero = power_of_two([], -4, -3), zero_point([], dtype)
    x = g.QuantizeLinear(
        g.fed(normal([between(1, 2), channels, between(7, 12), between(6, 12)], 4)), scale, zero
    )
    for _ in range(between(1, 2)):
        groups = near(1, channels)
        filters = groups * between(1, 7)
        w = integers([filters, channels // groups, side, side], -60, 60, np.int8)
        axis = near(0, 1)
        by_filter = pick([], [w.shape[axis]])
        w_scale = power_of_two(by_filter, -7, -6)
        inputs = [g.DequantizeLinear(x, scale, zero)]
        inputs.append(
            g.DequantizeLinear(w, w_scale, integers(by_filter, *near((0, 0), (-2, 2)), np.int8), axis=axis)
        )
        if axis == 0 and chance(0.7):
            bias, bias_scale = (
                integers([filters], -999, 999, np.int32),
                scale * w_scale * F32.type(near(1, 2)),
            )
            inputs.append(g.DequantizeLinear(bias, bias_scale, np.zeros(by_filter, np.int32), axis=0))
        y = g.Conv(*inputs, group=groups, pads=maybe([side // 2] * 4), strides=maybe([2, 1]))
        scale, zero, channels = power_of_two([], -3, -1), zero_point([], dtype), filters
        x = g.QuantizeLinear(g.Relu(y) if chance(0.1) else y, scale, zero)
    g.output(pick(x, g.DequantizeLinear(x, scale, zero)))
    g.expose_some()
