"""What stands between DequantizeLinear and QuantizeLinear, other than convolutions, runs on bytes."""

import numpy as np
import pytest
from support.graphs import Graph
from support.models import RNG
from support.quantized import EVERY_ISA, dequantized, integers, quantized_conv, rounded, weights

either_sign = pytest.mark.parametrize("dtype", [np.uint8, np.int8])
ENDS = {"QuantizeLinear", "DequantizeLinear", "Transpose", "FlipSign"}


def real_input(g, dtype, *shape, scale=1 / 16):
    return dequantized(g, g.input(integers(dtype, *shape)), scale, dtype(np.iinfo(dtype).min + 101))


def check_on_bytes(g, expected, tolerance=0):
    """Floats appear only in the outputs."""
    g.check(*EVERY_ISA, tolerance=tolerance)
    operators = g.operators()
    assert (operators["QuantizeLinear"], operators["DequantizeLinear"]) == (0, len(g.outputs))
    assert {name: count for name, count in operators.items() if name not in ENDS} == expected


@either_sign
def test_a_chain_of_functions_is_one_table(dtype):
    g = Graph()
    x = dequantized(g, g.input(np.arange(512).astype(dtype)), 1 / 16, dtype(40))
    gate = rounded(g, g.HardSigmoid(x, alpha=0.125), 1 / 128, dtype)
    swish = g.Mul(x, gate)
    polynomial = g.Relu(g.Sub(g.Mul(g.LeakyRelu(x, alpha=0.25), g.Abs(x)), 0.5))
    g.output(*(rounded(g, y, 1 / 8, dtype) for y in (swish, polynomial, x)))
    check_on_bytes(g, {"ByteTable": 3})


def test_a_table_does_not_change_the_shape():
    g = Graph()
    x = real_input(g, np.uint8, 5)
    g.output(rounded(g, g.Add(x, np.ones((1, 1), np.float32)), 1 / 8, np.uint8))
    g.output(rounded(g, g.Add(x, np.arange(5, dtype=np.float32)), 1 / 8, np.uint8))
    g.check(tolerance=0)


@either_sign
@pytest.mark.parametrize("op", ["Add", "Mul"])
def test_sums_and_products_broadcast(op, dtype):
    g = Graph()
    shapes = [
        ((3, 20000), (3, 20000)),
        ((2, 5, 3, 70), (2, 1, 1, 70)),
        ((4, 1), (3, 1, 9)),
        ((), (2, 17000)),
        ((2, 6, 1), (2, 1, 1)),
        ((1,), ()),
        ((0, 3), (3,)),
    ]
    for a, b in shapes:
        real = getattr(g, op)(real_input(g, dtype, *a), real_input(g, dtype, *b, scale=1 / 64))
        g.output(rounded(g, g.Relu(real), 1 / 8, dtype))
    check_on_bytes(g, {"ByteBinary": len(shapes)})


@either_sign
def test_pools_and_what_only_moves(dtype):
    g = Graph()
    x = quantized_conv(g, real_input(g, dtype, 2, 8, 8, 8, scale=1 / 64), (21, 8, 1, 1), dtype)
    window = {"kernel_shape": [2, 2], "strides": [2, 2], "pads": [1, 0, 1, 0]}
    largest = rounded(g, g.MaxPool(x, **window), 1 / 16, dtype)
    mean = rounded(g, g.AveragePool(x, **window), 1 / 32, dtype, offset=20)
    joined = rounded(g, g.Concat(largest, mean, axis=1), 1 / 16, dtype)
    doubled = g.Resize(joined, "", np.array([1, 1, 2, 2], np.float32), mode="nearest")
    g.output(rounded(g, doubled, 1 / 16, dtype))
    g.output(rounded(g, g.Flatten(rounded(g, g.GlobalAveragePool(x), 1 / 64, dtype)), 1 / 64, dtype))
    expected = {"IntegerConvChannelsLast": 1, "ChannelsLastPool": 3, "ByteTable": 1}
    check_on_bytes(g, expected | {"Concat": 1, "Resize": 1, "Flatten": 1})


@either_sign
def test_products(dtype):
    g = Graph()
    bias = (RNG.integers(-99, 99, 19) / 64).astype(np.float32)
    products = [
        g.Relu(g.Add(g.MatMul(real_input(g, dtype, 2, 7, 33), weights(g, (33, 19), axis=1)), bias)),
        g.Gemm(real_input(g, dtype, 5, 32), weights(g, (19, 32)), bias, transB=1, alpha=0.5),
        g.MatMul(real_input(g, dtype, 3, 4, 9), real_input(g, dtype, 3, 9, 5, scale=1 / 256)),
    ]
    g.output(*(rounded(g, y, 1 / 8, dtype) for y in products))
    check_on_bytes(g, {"IntegerProduct": 3})


@either_sign
def test_weights_behind_a_transpose(dtype):
    g = Graph()
    filters = g.Transpose(weights(g, (3, 3, 8, 21), axis=3), perm=[3, 2, 0, 1])
    products = [
        g.MatMul(real_input(g, dtype, 2, 7, 33), g.Transpose(weights(g, (19, 33)))),
        g.MatMul(real_input(g, dtype, 7, 12), g.Transpose(weights(g, (12, 12)))),
        g.Conv(real_input(g, dtype, 1, 8, 5, 5, scale=1 / 64), filters),
    ]
    g.output(*(rounded(g, y, 1 / 8, dtype) for y in products))
    check_on_bytes(g, {"IntegerProduct": 2, "IntegerConvChannelsLast": 1})


def test_transposed_scales_along_the_sum_stay_float():
    g = Graph()
    g.output(g.MatMul(real_input(g, np.uint8, 7, 12), g.Transpose(weights(g, (12, 12), axis=1))))
    g.check(tolerance=0)
    assert "Dense" in g.operators()


@either_sign
@pytest.mark.parametrize(("own", "other"), [(5, 5), (5, 1), (1, 5)])
def test_a_residual_after_a_convolution_that_is_not_rounded(own, other, dtype):
    g = Graph()
    x = real_input(g, dtype, 2, 8, own, own, scale=1 / 16)
    skipped = quantized_conv(g, real_input(g, dtype, 2, 8, other, other, scale=1 / 64), (70, 8, 1, 1), dtype)
    y = g.Conv(x, weights(g, (70, 8, 3, 3)), pads=[1] * 4)
    g.output(rounded(g, g.Relu(g.Add(y, skipped) if own == 5 else g.Add(skipped, y)), 1 / 32, dtype))
    check_on_bytes(g, {"IntegerConvChannelsLast": 2})


def test_scales_along_the_sum_stay_float():
    g = Graph()
    g.output(
        rounded(g, g.MatMul(real_input(g, np.uint8, 7, 12), weights(g, (12, 12), axis=0)), 1 / 8, np.uint8)
    )
    g.check(tolerance=0)
    assert "Dense" in g.operators()


def test_float16_scales():
    g = Graph(opset=21)
    x = g.DequantizeLinear(g.input(integers(np.int8, 1, 8, 6, 6)), np.float16(0.02), np.int8(3))
    for _ in range(2):
        w = g.DequantizeLinear(integers(np.int8, 8, 8, 1, 1), np.full(8, 0.003, np.float16), axis=0)
        parameters = np.float16(0.03), np.int8(-5)
        x = g.DequantizeLinear(g.QuantizeLinear(g.Conv(x, w), *parameters), *parameters)
    g.output(g.Cast(x, to=1))
    g.check((), tolerance=0.02)  # ONNX Runtime rounds to float16 before it quantizes: two steps at most
    assert (g.operators()["IntegerConvChannelsLast"], g.operators()["QuantizeLinear"]) == (2, 0)
