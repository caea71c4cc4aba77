"""Products, normalizations, attention, recurrent layers and transforms."""

import numpy as np

from differential.case import operators
from differential.compare import Closeness
from differential.draw import (
    F16,
    F32,
    FLOATS,
    between,
    broadcastable,
    chance,
    flag,
    integers,
    maybe,
    normal,
    pick,
    shape,
    size,
    some_of,
    uniform,
    values,
)

SUM = Closeness.SUM


def product_sizes():
    if chance(0.06):
        return pick(1, 6, 50, 131), pick(64, 257, 600), pick(17, 96, 200)
    return size(empty=True), size(empty=True), size(empty=True)


@operators("MatMul", SUM, weight=10)
def matmul(op):
    rows, depth, columns = product_sizes()
    lead = [between(1, 3) for _ in range(between(0, 3 if rows * columns < 500 else 1))]
    a = [depth] if chance(0.1) else [*broadcastable(lead), rows, depth]
    b = [depth] if chance(0.1) else [*pick([], broadcastable(lead)), depth, columns]
    op.node(values(a, op.dtype), values(b, op.dtype))


@operators("Gemm", SUM, weight=8)
def gemm(op):
    (rows, depth, columns), trans_a, trans_b = product_sizes(), maybe(0, 1), flag()
    a = values([depth, rows] if trans_a else [rows, depth], op.dtype)
    b = values([columns, depth] if trans_b else [depth, columns], op.dtype)
    c = values(broadcastable([rows, columns]), op.dtype) if op.opset < 11 or chance(0.7) else None
    factors = (0.5, -2.0, 0.0) if op.dtype in FLOATS else (2.0,)
    op.node(a, b, c, transA=trans_a, transB=trans_b, alpha=maybe(*factors), beta=maybe(*factors))


@operators("Einsum", SUM, weight=6)
def einsum(op):
    sizes = {letter: between(1, 4) for letter in "abcD"} | {"e": size()}
    lead = [between(1, 3) for _ in range(between(0, 2))] if chance(0.3) else None
    terms = [[pick(*"abcDe") for _ in range(between(1, 3))] for _ in range(pick(1, 2, 2, 3))]
    terms = [term if term.count("e") < 2 else ["e"] for term in terms]
    dots = "" if lead is None else "..."
    equation = ",".join(dots + "".join(term) for term in terms)
    if chance(0.8):
        equation += "->" + dots + "".join(some_of(sorted({letter for term in terms for letter in term}), 0))
    shapes = [(lead or []) + [sizes[letter] for letter in term] for term in terms]
    op.node(*(values(dims, op.dtype) for dims in shapes), equation=equation)


@operators("Det", SUM)
def determinant(op):
    side = between(1, 5)
    op.node(normal([*pick([], [3], [2, 2]), side, side], 0.6, op.dtype))


def spread_out(dims, dtype, axes):
    """Values whose variance along `axes` is not small, since dividing by it would magnify rounding."""
    steps = sum(np.indices(dims, sparse=True)[axis] for axis in axes) % 2
    return (uniform(dims, -1, 1) + 3 * steps).astype(dtype)


@operators("BatchNormalization", SUM, weight=3, since=9)
def batch_norm(op):
    dims = shape(2, 5, empty=False)
    parameters = [values([dims[1]], op.dtype) for _ in range(3)]
    op.node(values(dims, op.dtype), *parameters, uniform([dims[1]], 0.3, 2, op.dtype), epsilon=maybe(0.1))


@operators("InstanceNormalization GroupNormalization", SUM, weight=2)
def norm_by_channel(op):
    dims = [*shape(2, 4, empty=False, limit=400), between(2, 9)]
    groups = pick(*(n for n in range(1, 9) if dims[1] % n == 0))
    scale, bias = (values([dims[1]], op.dtype) for _ in range(2))
    op.node(spread_out(dims, op.dtype, [-1]), scale, bias, epsilon=maybe(0.1), num_groups=groups)


@operators("LayerNormalization RMSNormalization", SUM, weight=3)
def norm_by_row(op):
    dims = shape(1, 4, empty=False)
    dims[-1] += 1
    axis = maybe(op.axis(len(dims)))
    row, centres = dims[-1 if axis is None else axis :], op.name == "LayerNormalization"
    scale, bias = (values(row if chance(0.8) else broadcastable(row), op.dtype) for _ in range(2))
    outputs = between(1, 3) if centres and op.dtype == F32 else 1
    op.node(
        spread_out(dims, op.dtype, [-1]), scale, B=maybe(bias), axis=axis, epsilon=maybe(0.1), outputs=outputs
    )


@operators("MeanVarianceNormalization", SUM)
def norm_by_axes(op):
    dims, axes = [d + 1 for d in shape(4, 4, empty=False, limit=300)], maybe(sorted(some_of(range(4))))
    op.node(spread_out(dims, op.dtype, axes or [0]), axes=axes)


@operators("LpNormalization", SUM)
def norm_by_length(op):
    dims = shape(1, 4)
    op.node(values(dims, op.dtype), axis=maybe(op.axis(len(dims))), p=maybe(1, 2))


@operators("LRN", SUM)
def local_response(op):
    x = values(shape(4, 4, empty=False, limit=500), op.dtype)
    op.node(x, size=between(1, 5), alpha=maybe(0.5), beta=maybe(0.5), bias=maybe(2.0))


@operators("RNN GRU LSTM", SUM, weight=4)
def recurrent(op):
    gates, functions = {"RNN": (1, 1), "GRU": (3, 2), "LSTM": (4, 3)}[op.name]
    direction, layout = (
        maybe("forward", "reverse", "bidirectional"),
        maybe(0, 0, 1) if op.has("layout") else None,
    )
    steps, batch, width, hidden, ways = (
        between(1, 5),
        pick(1, 2, 3, 7),
        size(),
        size(),
        1 + (direction == "bidirectional"),
    )
    state = [batch, ways, hidden] if layout else [ways, batch, hidden]
    # Only ONNX Runtime knows the rarer options, and it has neither this layout nor every type.
    rare = 0.2 if op.dtype in (F16, F32) and not layout else 0
    names = [pick("Sigmoid", "Tanh", "Softsign") for _ in range(functions * ways)]
    op.node(
        values([batch, steps, width] if layout else [steps, batch, width], op.dtype),
        normal([ways, gates * hidden, width], width**-0.5, op.dtype),
        normal([ways, gates * hidden, hidden], hidden**-0.5, op.dtype),
        B=maybe(normal([ways, 2 * gates * hidden], 0.5, op.dtype)),
        sequence_lens=integers([batch], 1, steps, np.int32) if chance(rare) else None,
        initial_h=maybe(normal(state, 0.5, op.dtype)),
        initial_c=maybe(normal(state, 0.5, op.dtype)),
        P=maybe(normal([ways, 3 * hidden], 0.5, op.dtype)),
        hidden_size=hidden,
        direction=direction,
        layout=layout,
        activations=names if chance(rare) else None,
        clip=0.75 if chance(rare) else None,
        input_forget=1 if chance(rare) else None,
        linear_before_reset=flag(),
        outputs=between(1, 3 if op.name == "LSTM" else 2),
    )


@operators("Attention", SUM, weight=6)
def attention(op):
    """The judges round halves after each step, so those are left to tests/engine/test_half.py."""
    dtype = op.dtype = op.dtype if op.dtype.itemsize > 2 else F32
    batch, kv_heads, queries, keys, width, v_width = (
        between(1, 2),
        between(1, 2),
        size(),
        size(),
        size(),
        size(),
    )
    heads, past = kv_heads * between(1, 3), pick(0, 0, between(1, 9))
    shapes = [
        [batch, heads, queries, width],
        [batch, kv_heads, keys, width],
        [batch, kv_heads, keys, v_width],
    ]
    options = {"is_causal": flag(), "scale": maybe(0.125), "softcap": maybe(0.0, 2.0)}
    if past:
        options["past_key"], options["past_value"] = (
            normal([batch, kv_heads, past, n], 1, dtype) for n in (width, v_width)
        )
    if chance(0.5):
        shapes = [[n, length, h * w] for n, h, length, w in shapes]
        options |= {"q_num_heads": heads, "kv_num_heads": kv_heads}
    mask_dims = [*pick([], [1, 1], [batch, 1], [batch, heads]), queries, past + keys]
    mask = maybe(normal(mask_dims, 1, dtype), uniform(mask_dims, 0, 1) < 0.8)
    op.node(*(normal(dims, 1, dtype) for dims in shapes), mask, outputs=3 if past else 1, **options)


@operators("RotaryEmbedding", SUM)
def rotary(op):
    batch, heads, length, half = between(1, 2), between(1, 3), size(), between(1, 20)
    rotated, positions = maybe(2 * between(1, half)), maybe(integers([batch, length], 0, 139))
    cache = [*([batch, length] if positions is None else [140]), rotated // 2 if rotated else half]
    x = values(pick([batch, heads, length, 2 * half], [batch, length, heads * 2 * half]), op.dtype)
    cos, sin = (uniform(cache, -1, 1, op.dtype) for _ in range(2))
    op.node(x, cos, sin, positions, num_heads=heads, rotary_embedding_dim=rotated, interleaved=flag())


@operators("DFT", SUM, weight=2)
def fourier(op):
    dims, parts = shape(2, 3, empty=False, limit=100), pick(1, 2)
    axis, inverse = between(1, len(dims) - 1), flag()
    length = maybe(np.array(between(1, dims[axis] + 3)))
    onesided = flag() if parts == 1 and not inverse else None
    axis = np.array(axis) if op.opset >= 20 else axis
    op.node(values([*dims, parts], op.dtype), length, axis=axis, inverse=inverse, onesided=onesided)


@operators("STFT", SUM)
def short_time_fourier(op):
    frame = between(2, 20)
    signal = values([between(1, 2), frame + between(0, 30), 1], op.dtype)
    window = maybe(uniform([frame], 0, 1, op.dtype))
    op.node(signal, np.array(between(1, 8)), window, np.array(frame), onesided=flag())
