"""The com.microsoft operators that exporters and quantizers write. Only ONNX Runtime knows them."""

import numpy as np

from differential.case import graphs
from differential.compare import Closeness
from differential.draw import (
    between,
    chance,
    full_range,
    maybe,
    normal,
    pick,
    shape,
    size,
    values,
)
from differential.generators.layers import product_sizes, spread_out
from differential.generators.quantized import BYTES, byte_weights, power_of_two, zero_point

SUM = Closeness.SUM


def add_node(g, op, x, *others, outputs=1, constant=0.7, **attributes):
    g.suits_reference = False
    g.arguments = {"op": op} | dict(enumerate([x, *others])) | attributes
    names = ["" if other is None else g.fed_or_constant(other, constant) for other in others]
    results = getattr(g, op)(g.fed(x), *names, domain="com.microsoft", outputs=outputs, **attributes)
    g.output(*([results] if outputs == 1 else results))


@graphs(2, SUM)
def contrib_activation(g):
    dims = shape(1, 4, empty=False)
    op = pick("Gelu", "QuickGelu", "FastGelu", "BiasGelu")
    bias = [values(dims[-1:])] if op == "BiasGelu" or (op == "FastGelu" and chance(0.5)) else []
    add_node(g, op, values(dims), *bias, alpha=maybe(1.0) if op == "QuickGelu" else None)


@graphs(3, SUM)
def contrib_product(g):
    (rows, depth, columns), trans_a, trans_b = (
        (max(n, 1) for n in product_sizes()),
        between(0, 1),
        between(0, 1),
    )
    lead = pick([], [2], [2, 3])
    a = values(lead + ([depth, rows] if trans_a else [rows, depth]))
    b = values(pick([], lead) + ([columns, depth] if trans_b else [depth, columns]))
    add_node(g, "FusedMatMul", a, b, transA=trans_a, transB=trans_b, alpha=maybe(0.5))


@graphs(2, SUM)
def skip_normalization(g):
    dims, centres = [between(1, 3), size(), size() + 1], chance(0.5)
    rows = [values(dims[-1:]), *(maybe(values(dims[-1:]) / 4) for _ in range(1 + centres))]
    op = "SkipLayerNormalization" if centres else "SkipSimplifiedLayerNormalization"
    add_node(g, op, spread_out(dims, np.float32, [-1]), normal(dims, 0.1), *rows, epsilon=maybe(0.1))


@graphs(2, Closeness.EXACT)
def quantized_arithmetic(g):
    """Zero points are even, so that it does not matter to ties whether they are added before rounding."""
    dims, dtype = shape(1, 4, empty=False), pick(*BYTES)
    a, b, y = ((power_of_two([], -4, -2), zero_point([], dtype) // 2 * 2) for _ in range(3))
    other = full_range(pick(dims, dims[-1:], []), dtype)
    add_node(g, pick("QLinearAdd", "QLinearMul"), full_range(dims, dtype), *a, other, *b, *y)


@graphs(4, Closeness.EXACT)
def quantized_function(g):
    """Averages are over four values, so that they are exact."""
    dims, dtype = [between(1, 2), size(), 2 * between(1, 4), 2 * between(1, 4)], pick(*BYTES)
    x, other = ((full_range(dims, dtype), power_of_two([], -4, -2), zero_point([], dtype)) for _ in range(2))
    y = power_of_two([], -4, -2), zero_point([], dtype) // 2 * 2
    op = pick("QLinearLeakyRelu", "QLinearAveragePool", "QLinearConcat", "QLinearWhere")
    if op == "QLinearLeakyRelu":
        add_node(g, op, *x, *y, alpha=0.25)
    elif op == "QLinearAveragePool":
        add_node(g, op, *x, *y, kernel_shape=[2, 2], strides=maybe([2, 2]))
    elif op == "QLinearConcat":
        add_node(g, op, *y, *x, *other, axis=between(0, 3))
    else:
        add_node(g, op, values(dims, bool), *x, *other, *y)


@graphs(4, SUM)
def quantized_contrib_product(g):
    """Weights have 7 bits, on which ONNX Runtime's sums cannot saturate."""
    rows, depth, columns = size(), size() * pick(1, 3), size()
    a, b = full_range([rows, depth], np.uint8), byte_weights([depth, columns], np.int8) // 2
    by_column = pick([], [columns])
    a_scale, a_zero = power_of_two([], -6, -5), zero_point([], np.uint8)
    b_scale, b_zero = power_of_two(by_column, -7, -5), np.zeros(by_column, np.int8)
    op, bias = pick("MatMulIntegerToFloat", "DynamicQuantizeMatMul", "QGemm"), maybe(values([columns]))
    if op == "MatMulIntegerToFloat":
        add_node(g, op, a, b, a_scale, b_scale, a_zero, b_zero, bias)
    elif op == "DynamicQuantizeMatMul":
        add_node(g, op, normal([rows, depth]), b, b_scale, b_zero, bias)
    else:
        bias, turned = maybe(values([columns], np.int32) * 99), between(0, 1)
        y = pick([], [power_of_two([], -2, 0), zero_point([], np.uint8)])
        add_node(g, op, a, a_scale, a_zero, b.T if turned else b, b_scale, b_zero, bias, *y, transB=turned)
