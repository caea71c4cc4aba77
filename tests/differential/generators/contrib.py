"""The com.microsoft operators that exporters and quantizers write. Only ONNX Runtime knows them."""

import numpy as np

from differential.case import graphs
from differential.compare import Closeness
from differential.draw import (
    between,
    chance,
    flag,
    full_range,
    integers,
    maybe,
    normal,
    pick,
    shape,
    size,
    uniform,
    values,
)
from differential.generators.layers import product_sizes, spread_out
from differential.generators.quantized import BYTES, power_of_two, zero_point

SUM = Closeness.SUM


def add_node(g, op, x, *others, outputs=1, **attributes):
    g.suits_reference = False
    g.arguments = {"op": op} | dict(enumerate([x, *others])) | attributes
    names = ["" if other is None else g.fed_or_constant(other, 0.7) for other in others]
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


@graphs(4, SUM)
def low_bit_product(g):
    bits, block, depth, columns = pick(4, 4, 8), pick(16, 32, 64, 128), size() * between(1, 4), size()
    blocks = -(-depth // block)
    packed = full_range([columns, blocks, block * bits // 8], np.uint8)
    zeros = maybe(full_range([columns, -(-blocks * bits // 8)], np.uint8))
    scales = uniform([columns, blocks], 0.1, 1) / 2**bits
    a = values([*pick([], [2]), size(), depth])
    add_node(g, "MatMulNBits", a, packed, scales, zeros, K=depth, N=columns, bits=bits, block_size=block)


@graphs(3, SUM)
def multi_head_attention(g):
    batch, heads, queries, keys, width = between(1, 2), between(1, 3), size(), size(), size()
    q, k, v = (normal([batch, length, heads * width]) for length in (queries, keys, keys))
    present = maybe((np.arange(keys) < integers([batch, 1], 1, keys)).astype(np.int32))
    extra = maybe(normal([3 * heads * width], 0.3)), present, maybe(normal([batch, heads, queries, keys]))
    causal = flag() if queries == keys else None
    add_node(
        g, "MultiHeadAttention", q, k, v, *extra, num_heads=heads, scale=maybe(0.125), unidirectional=causal
    )


@graphs(3, SUM)
def group_query_attention(g):
    kv_heads, width, past = between(1, 2), 8 * between(1, 5), pick(0, size())
    batch, heads, length = between(1, 2), kv_heads * between(1, 3), 1 if past else size()
    q, k, v = (normal([batch, length, n * width]) for n in (heads, kv_heads, kv_heads))
    caches = [normal([batch, kv_heads, past, width]) if past else None for _ in range(2)]
    lengths = np.full([batch], past + length - 1, np.int32), np.array(past + length, np.int32)
    options = {"scale": maybe(0.125), "softcap": maybe(2.0), "local_window_size": maybe(between(1, 9))}
    add_node(
        g,
        "GroupQueryAttention",
        q,
        k,
        v,
        *caches,
        *lengths,
        num_heads=heads,
        kv_num_heads=kv_heads,
        outputs=3,
        **options,
    )


@graphs(2, Closeness.EXACT)
def quantized_arithmetic(g):
    """Zero points are even, so that it does not matter to ties whether they are added before rounding."""
    dims, dtype = shape(1, 4, empty=False), pick(*BYTES)
    a, b, y = ((power_of_two([], -4, -2), zero_point([], dtype) // 2 * 2) for _ in range(3))
    other = full_range(pick(dims, dims[-1:], []), dtype)
    add_node(g, pick("QLinearAdd", "QLinearMul"), full_range(dims, dtype), *a, other, *b, *y)
