"""QLinearConv channels-last, and the QDQ convolutions that become it."""

import itertools

import numpy as np
import pytest
from support.graphs import Graph
from support.models import RNG, assert_same, machine_isas, run_onnxd, run_reference

# The input's shape, the weights' shape, and the attributes.
CASES = [
    ((2, 3, 23, 21), (17, 3, 7, 7), {"strides": [2, 2], "pads": [3, 3, 3, 3]}),
    ((1, 17, 9, 11), (70, 17, 3, 2), {"pads": [2, 0, 1, 4]}),
    ((1, 5, 11, 13), (6, 5, 3, 3), {"dilations": [2, 3], "pads": [1, 2, 3, 4]}),
    ((1, 33, 30, 9), (130, 33, 1, 1), {}),
]


def integers(dtype, *shape):
    limits = np.iinfo(dtype)
    return RNG.integers(limits.min, limits.max, shape, dtype, endpoint=True)


def test_every_signedness_is_exact_on_every_isa():
    """Scales are powers of two, so that no rounding depends on the order of multiplying them."""
    g = Graph(opset=13)
    types = [np.uint8, np.int8]
    for (shape, weights, attributes), x_type, w_type in itertools.product(CASES, types, types):
        filters = weights[0]
        x = [g.input(integers(x_type, *shape)), np.float32(1 / 16), integers(x_type)]
        w = [integers(w_type, *weights), np.float32(1 / 64), integers(w_type)]
        bias = RNG.integers(-9999, 9999, filters, np.int32)
        y = g.QLinearConv(*x, *w, np.float32(2), x_type(0), bias, **attributes)
        g.output(y, g.MaxPool(y, kernel_shape=[3, 2], strides=[2, 2]))
    expected = run_reference(g.model(), g.feeds)
    for isa, threads in itertools.product(machine_isas(), (1, 3)):
        assert_same(run_onnxd(g.model(), g.feeds, "--isa", isa, "--threads", threads), expected)
    assert set(g.operators()) == {"IntegerConvChannelsLast", "Transpose", "Cast", "ChannelsLastPool"}


@pytest.mark.parametrize("obstacle", [None, "bias scale", "bias zero", "weight axis", "read elsewhere"])
def test_qdq_convolution(obstacle):
    g = Graph(opset=13)
    scales = (2.0 ** -np.arange(6, 10)).astype(np.float32)
    x = g.DequantizeLinear(g.input(integers(np.uint8, 2, 4, 9, 8)), np.float32(1 / 16), np.uint8(120))
    axis = int(obstacle == "weight axis")
    w = g.DequantizeLinear(integers(np.int8, 4, 4, 3, 3), scales, np.zeros(4, np.int8), axis=axis)
    bias_scales = scales / (8 if obstacle == "bias scale" else 16)
    bias_zeros = np.full(4, 3000 * (obstacle == "bias zero"), np.int32)
    bias = g.DequantizeLinear(RNG.integers(-9999, 9999, 4, np.int32), bias_scales, bias_zeros, axis=0)
    real = g.Conv(x, w, bias, pads=[1] * 4)
    g.output(g.QuantizeLinear(real, np.float32(0.5), np.uint8(128)))
    if obstacle == "read elsewhere":
        g.output(real)
    g.check(tolerance=0)
    fuses = obstacle is None and "avx512vnni" in machine_isas()
    assert ("IntegerConvChannelsLast" in g.operators()) == fuses
