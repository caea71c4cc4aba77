"""Weights of 2 to 16 bits under float activations, which stay at their width where their readers allow."""

import ml_dtypes
import numpy as np
from onnx import TensorProto

from differential.case import graphs
from differential.draw import (
    BF16,
    F16,
    F32,
    between,
    chance,
    full_range,
    integers,
    maybe,
    near,
    normal,
    pick,
    size,
    uniform,
    values,
)
from differential.generators.contrib import SUM, add_node


def on_byte_steps(dims):
    """Rounding to 8 bits by blocks changes none of these, since every 16 of them reach 127 steps."""
    steps = integers(dims, -127, 127, F32)
    steps[..., ::16] = pick(127, -127)
    return steps / 64


@graphs(10, SUM)
def low_bit_product(g):
    bits, block, level = pick(2, 4, 4, 4, 8), pick(16, 32, 32, 64, 128, 256), maybe(1, 4, 4)
    depth, columns = size() * between(1, 4) * pick(1, 1, 8), size() * pick(1, 1, 5)
    blocks = -(-depth // block)
    packed = full_range([columns, blocks, block * bits // 8], np.uint8)
    zeros = maybe(full_range([columns, -(-blocks * bits // 8)], np.uint8))
    if bits == 4 and level != 4 and chance(0.2):
        zeros = uniform([columns, blocks], 0, 15)
    scales = uniform([columns, blocks], 0.1, 1) / 2**bits * pick(1, -1)
    a = (on_byte_steps if level == 4 else values)([*pick([], [2]), size(), depth])
    options = {"K": depth, "N": columns, "bits": bits, "block_size": block, "accuracy_level": level}
    bias = maybe(values([columns]))
    # ONNX Runtime refuses a bias of a free size, and at level 4 ignores scales and zero points that are fed.
    constant = 1 if level == 4 or bias is not None else 0.7
    add_node(g, "MatMulNBits", a, packed, scales, zeros, None, bias, constant=constant, **options)


@graphs(1, SUM)
def codebook_product(g):
    depth, columns, block = size(), size(), pick(16, 64)
    packed = full_range([(depth * columns + 1) // 2], np.uint8)
    scales = uniform([-(-depth * columns // block)], 0.1, 1)
    options = {"K": depth, "N": columns, "block_size": block, "quant_type": between(0, 1)}
    add_node(g, "MatMulBnb4", values([size(), depth]), packed, scales, **options)


def nibbles(dims, dtype):
    return integers(dims, ml_dtypes.iinfo(dtype).min, ml_dtypes.iinfo(dtype).max, np.int8).astype(dtype)


@graphs(2, SUM, opsets=[21])
def low_bit_table(g):
    rows, block, blocks = size(), pick(16, 32), between(1, 3)
    if chance(0.5):
        dtype, bits = pick(ml_dtypes.int4, ml_dtypes.uint4), None
        table, zeros = nibbles([rows, blocks * block - between(0, 3)], dtype), nibbles([rows, blocks], dtype)
    else:
        bits = pick(4, 8)
        table, zeros = (full_range([rows, -(-n * bits // 8)], np.uint8) for n in (blocks * block, blocks))
    indices = g.fed(integers([between(1, 2), size()], -rows, rows - 1, pick(np.int32, np.int64)))
    inputs = table, indices, uniform([rows, blocks], 0.1, 1), *[zeros] * between(0, 1)
    g.output(g.GatherBlockQuantized(*inputs, bits=bits, block_size=block, domain="com.microsoft"))
    g.suits_reference = False


def widened(g, rows, columns):
    if chance(0.6):
        return g.Cast(normal([rows, columns], 0.1, pick(F16, F16, BF16)), to=TensorProto.FLOAT)
    axis, block = between(0, 1), pick(0, 32)
    dims = [rows, columns]
    dims[axis] = -(-dims[axis] // (block or 1))
    scales = uniform(dims if block else pick([], [dims[axis]]), 0.001, 0.01)
    dtype = pick(np.int8, ml_dtypes.int4, ml_dtypes.uint4)
    zeros = [nibbles(scales.shape, dtype)] * between(0, 1)
    return g.DequantizeLinear(nibbles([rows, columns], dtype), scales, *zeros, axis=axis, block_size=block)


@graphs(8, opsets=[21, 23])
def widened_weights(g):
    """One table with several readers, some of which need it wide."""
    rows, columns = (near(between(90, 200), size()) for _ in range(2))
    w = widened(g, rows, columns)

    def fed(width):
        return g.fed(normal([size(), width]))

    readers = [
        lambda: g.MatMul(fed(rows), w),
        lambda: g.Relu(g.Add(g.MatMul(fed(columns), g.Transpose(w)), normal([rows]))),
        lambda: g.Mul(g.MatMul(fed(rows), w), normal([columns])),
        lambda: g.Gemm(fed(columns), w, normal([rows]), transB=1, alpha=maybe(0.3)),
        lambda: g.Gather(w, g.fed(integers([size()], -1, 0) * between(0, min(rows, columns))), axis=maybe(1)),
        lambda: g.MatMul(fed(rows), g.Slice(w, [between(0, columns - 1)], [columns], [1])),
        lambda: g.Conv(g.fed(normal([1, columns, 3, 2])), g.Reshape(w, [rows, columns, 1, 1])),
        lambda: g.MatMul(w, g.Transpose(fed(columns))),
        lambda: g.MatMul(fed(rows), g.Mul(w, 1.001)),
    ]
    g.output(*(pick(*readers)() for _ in range(between(1, 3))))
    g.expose_some()
