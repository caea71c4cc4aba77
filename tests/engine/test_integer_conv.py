"""The convolutions that become IntegerConvChannelsLast: QLinearConv, ConvInteger, and Conv in QDQ form.

Scales are powers of two, so that no rounding depends on the order of multiplying them.
"""

import itertools

import numpy as np
import pytest
from support.graphs import Graph
from support.models import RNG, assert_same, machine_isas, run_onnxd
from support.quantized import EVERY_ISA, dequantized, integers, quantized_conv, rounded, weights

# The input's shape, the weights' shape, and the attributes.
CASES = [
    ((2, 3, 23, 21), (17, 3, 7, 7), {"strides": [2, 2], "pads": [3, 3, 3, 3]}),
    ((1, 17, 9, 11), (70, 17, 3, 2), {"pads": [2, 0, 1, 4]}),
    ((1, 5, 11, 13), (6, 5, 3, 3), {"dilations": [2, 3], "pads": [1, 2, 3, 4]}),
    ((1, 33, 30, 9), (130, 33, 1, 1), {}),
    ((1, 7, 8, 9), (16, 7, 1, 1), {"strides": [2, 2]}),
    ((2, 21, 7, 60), (21, 1, 3, 3), {"group": 21, "pads": [1, 1, 1, 1]}),
    ((1, 8, 9, 9), (8, 1, 5, 5), {"group": 8, "strides": [2, 2], "auto_pad": "SAME_UPPER"}),
    ((1, 4, 2, 150), (4, 1, 1, 2), {"group": 4, "dilations": [1, 70]}),
    ((1, 6, 5, 7), (12, 1, 3, 3), {"group": 6, "pads": [1, 1, 1, 1]}),
    ((1, 32, 6, 5), (32, 4, 3, 3), {"group": 8, "pads": [1, 1, 1, 1]}),
    ((2, 15, 6, 5), (60, 5, 1, 1), {"group": 3}),
    ((2, 2, 40), (9, 2, 5), {"pads": [2, 1]}),
    ((1, 9, 70), (9, 1, 4), {"group": 9}),
]
TYPES = [np.uint8, np.int8]


def test_every_signedness_is_exact_on_every_isa():
    """The oracle is the same convolution in floats, which hold these sums exactly."""
    g, floats = Graph(opset=13), Graph(opset=13)
    for (shape, filters, attributes), x_type, w_type in itertools.product(CASES, TYPES, TYPES):
        x, x_parameters = integers(x_type, *shape), [np.float32(1 / 16), integers(x_type)]
        w = [integers(w_type, *filters), np.float32(1 / 64), integers(w_type) * (w_type == np.uint8)]
        bias, y_parameters = RNG.integers(-9999, 9999, filters[0], np.int32), [np.float32(2), x_type(3)]
        g.output(g.QLinearConv(g.input(x), *x_parameters, *w, *y_parameters, bias, **attributes))
        operands = floats.DequantizeLinear(floats.input(x), *x_parameters), floats.DequantizeLinear(*w)
        real = floats.Conv(*operands, (bias / 1024).astype(np.float32), **attributes)
        floats.output(floats.QuantizeLinear(real, *y_parameters))
    expected = run_onnxd(floats.model(), floats.feeds, "--no-optimize")
    floats.check(*EVERY_ISA, tolerance=0)
    for isa, threads in itertools.product(machine_isas(), (1, 3)):
        assert_same(run_onnxd(g.model(), g.feeds, "--isa", isa, "--threads", threads), expected)
    assert (
        set(g.operators()) == set(floats.operators()) == {"IntegerConvChannelsLast", "Transpose", "FlipSign"}
    )


@pytest.mark.parametrize("oddity", [None, "bias scale", "bias zero", "weight axis", "read elsewhere"])
def test_qdq_convolution(oddity):
    g = Graph(opset=13)
    scales = (2.0 ** -np.arange(6, 10)).astype(np.float32)
    x = g.DequantizeLinear(g.input(integers(np.uint8, 2, 4, 9, 8)), np.float32(1 / 16), np.uint8(120))
    axis = int(oddity == "weight axis")
    w = g.DequantizeLinear(integers(np.int8, 4, 4, 3, 3), scales, np.zeros(4, np.int8), axis=axis)
    bias_scales = scales / (8 if oddity == "bias scale" else 16)
    bias_zeros = np.full(4, 3000 * (oddity == "bias zero"), np.int32)
    bias = g.DequantizeLinear(RNG.integers(-9999, 9999, 4, np.int32), bias_scales, bias_zeros, axis=0)
    real = g.Conv(x, w, bias, pads=[1] * 4)
    g.output(g.QuantizeLinear(real, np.float32(0.5), np.uint8(128)))
    if oddity == "read elsewhere":
        g.output(real)
    g.check(tolerance=0)
    assert ("ConvChannelsLast" if oddity == "weight axis" else "IntegerConvChannelsLast") in g.operators()


@pytest.mark.parametrize("dtype", TYPES)
@pytest.mark.parametrize("other", ["its input", "a later one", "by channel", "larger"])
def test_a_residual_is_added_by_the_convolution(other, dtype):
    g = Graph(opset=13)
    x = rounded(g, g.free_input(RNG.normal(size=(2, 32, 9, 7)).astype(np.float32)), 1 / 32, dtype)
    x = quantized_conv(g, x, (32, 32, 1, 1), dtype)
    pooled = other == "larger"
    y = quantized_conv(g, x, (32, 32, 9, 7) if pooled else (32, 32, 1, 1), dtype)
    if other == "a later one":
        x = quantized_conv(g, x, (32, 16, 3, 3), dtype, group=2, pads=[1] * 4)
    elif other == "by channel":
        x = quantized_conv(g, x, (32, 1, 9, 7), dtype, group=32)
    operands = (x, y) if other == "a later one" else (y, x)
    g.output(rounded(g, g.Clip(g.Add(*operands), -3.3, 6.0), 1 / 8, dtype))
    g.check(*EVERY_ISA, tolerance=0)
    operators = g.operators()
    assert set(operators) == {"QuantizeLinear", "IntegerConvChannelsLast", "DequantizeLinear", "Transpose"}
    assert operators["QuantizeLinear"] == operators["DequantizeLinear"] == 1


def test_conv_integer_takes_in_its_scales_bias_and_activation():
    g = Graph(opset=13)
    y = g.free_input(RNG.normal(size=(2, 3, 9, 8)).astype(np.float32))
    for filters, group, activation in [
        ((8, 3, 3, 3), 1, g.Relu),
        ((8, 1, 3, 3), 8, g.Relu),
        ((5, 8, 1, 1), 1, g.Tanh),
    ]:
        x, scale, zero = g.DynamicQuantizeLinear(y, outputs=3)
        sums = g.ConvInteger(x, integers(np.uint8, *filters), zero, np.uint8(117), group=group, pads=[1] * 4)
        bias = g.Reshape(RNG.normal(size=filters[0]).astype(np.float32), np.array([1, -1, 1, 1]))
        y = activation(g.Add(g.Mul(g.Cast(sums, to=1), g.Mul(scale, 0.003)), bias))
    g.output(y)
    g.check(*EVERY_ISA, tolerance=0.02)  # a rounding that falls the other way is one step
    assert g.operators() == {"DynamicQuantizeLinear": 3, "IntegerConvChannelsLast": 3, "Transpose": 1}


def test_conv_integer_gives_its_sums():
    g = Graph(opset=13)
    for shape, filters, attributes in CASES:
        x, zero = g.input(integers(np.uint8, *shape)), g.input(integers(np.uint8))
        g.output(g.ConvInteger(x, integers(np.uint8, *filters), zero, np.uint8(77), **attributes))
    g.check(*EVERY_ISA, tolerance=0)
    assert set(g.operators()) == {"IntegerConvChannelsLast", "Transpose"}


def test_weights_with_float_activations_are_dequantized_at_load():
    g = Graph(opset=21)
    wide = dequantized(g, g.input(integers(np.int16, 1, 4, 5, 5)), 1 / 256, np.int16(0))
    g.output(g.Conv(g.Relu(wide), weights(g, (6, 4, 3, 3))), g.Conv(wide, weights(g, (6, 4, 3, 3))))
    g.check()
    assert (g.operators()["ConvChannelsLast"], g.operators()["DequantizeLinear"]) == (2, 1)
