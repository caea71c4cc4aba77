"""Parts of QDQ graphs. Scales are powers of two, so that floats compute the same as integers."""

import numpy as np

from support.models import RNG, machine_isas

EVERY_ISA = [("--isa", isa, "--threads", 1 + 2 * (i % 2)) for i, isa in enumerate(machine_isas())]


def integers(dtype, *shape):
    limits = np.iinfo(dtype)
    return RNG.integers(limits.min, limits.max, shape, dtype, endpoint=True)


def dequantized(g, x, scale, zero):
    return g.DequantizeLinear(x, np.float32(scale), zero)


def rounded(g, real, scale, dtype, offset=-9):
    """The zero point is `offset` from the middle of the range."""
    zero = dtype(np.iinfo(dtype).min + 128 + offset)
    return dequantized(g, g.QuantizeLinear(real, np.float32(scale), zero), scale, zero)


def weights(g, shape, axis=0):
    scales = (2.0 ** -RNG.integers(8, 11, shape[axis])).astype(np.float32)
    return g.DequantizeLinear(integers(np.int8, *shape), scales, np.zeros(shape[axis], np.int8), axis=axis)


def quantized_conv(g, x, filters, dtype, **attributes):
    bias = (RNG.integers(-99, 99, filters[0]) / 128).astype(np.float32)
    return rounded(g, g.Conv(x, weights(g, filters), bias, **attributes), 1 / 16, dtype)
