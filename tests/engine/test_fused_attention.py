"""Attention written out in MatMuls becomes FusedAttention, whatever its masks and broadcasting."""

import numpy as np
from support.graphs import ENGINE_FLAGS, Graph
from support.models import RNG, machine_isas, random


def scores_of(g, q_shape, k_shape):
    return g.Div(g.MatMul(g.free_input(random(*q_shape)), g.free_input(random(*k_shape))), 3.0)


def attend(g, scores, v_shape):
    return g.MatMul(g.Softmax(scores, axis=-1), g.free_input(random(*v_shape)))


def check_all_fused(g):
    g.check(*ENGINE_FLAGS, ("--no-optimize",))
    assert g.operators() == {"FusedAttention": len(g.outputs)}


def test_sizes_and_broadcasting():
    g = Graph()
    sizes = [(1, 1, 1, 1), (1, 70, 65, 67), (2, 5, 3, 1), (3, 1, 4, 5), (37, 131, 17, 33), (150, 900, 5, 3)]
    for queries, keys, depth, values in [*sizes, (0, 3, 2, 2), (5, 4, 1, 2)]:
        g.output(attend(g, scores_of(g, (2, queries, depth), (2, depth, keys)), (2, keys, values)))
    for q, k, v in [((2, 3), (2, 1), (2, 1)), ((1, 3), (2, 3), (1, 1)), ((1, 1), (1, 1), (2, 3))]:
        g.output(attend(g, scores_of(g, (*q, 7, 9), (*k, 9, 5)), (*v, 5, 4)))
    check_all_fused(g)


def test_no_keys_or_no_depth():
    g = Graph()
    g.output(attend(g, scores_of(g, (2, 5, 3), (2, 3, 0)), (2, 0, 4)))
    g.output(attend(g, scores_of(g, (2, 5, 0), (2, 0, 3)), (2, 3, 4)))
    means = list(g.feeds.values())[-1].mean(1, keepdims=True).repeat(5, 1)
    g.check(*ENGINE_FLAGS[::2], expected=[np.zeros((2, 5, 4), np.float32), means])


def test_masks_and_fills():
    g = Graph()
    for shape in [(), (19,), (7, 1), (7, 19), (2, 1, 1, 19), (1, 3, 7, 19), (2, 3, 7, 19)]:
        mask, keep = g.free_input(4 * random(*shape)), g.free_input(np.asarray(RNG.random(shape) < 0.7))
        for build in [
            lambda s, mask=mask: g.Add(mask, s),
            lambda s, keep=keep: g.Where(keep, s, -1e9),
            lambda s, keep=keep, mask=mask: g.Add(g.Where(keep, 0.5, s), mask),
            lambda s, keep=keep, mask=mask: g.Where(keep, g.Add(s, mask), 0.5),
            lambda s, mask=mask: g.Add(g.Add(s, g.input(random(3, 7, 19))), mask),
        ]:
            g.output(attend(g, build(scores_of(g, (2, 3, 7, 5), (2, 3, 5, 19))), (2, 3, 19, 6)))
    widened = g.Add(scores_of(g, (1, 1, 5), (1, 5, 1)), g.free_input(random(2, 7, 19)))
    g.output(attend(g, widened, (1, 19, 6)))
    check_all_fused(g)


def test_rows_that_are_all_masked():
    """They are NaN as the formula has it, or zero under PyTorch's guard."""
    g = Graph()
    for queries in [2, 9]:
        mask = np.zeros((queries, 5), np.float32)
        mask[0], mask[1, 2:] = -np.inf, -np.inf
        plain, guarded = (g.Add(scores_of(g, (2, queries, 3), (2, 3, 5)), g.input(mask)) for _ in range(2))
        weights = g.Softmax(guarded)
        g.output(attend(g, plain, (2, 5, 4)))
        g.output(g.MatMul(g.Where(g.IsNaN(weights), 0.0, weights), g.input(random(2, 5, 4))))
    check_all_fused(g)


def test_hidden_keys_are_skipped_only_where_that_changes_nothing():
    g = Graph()
    lower = np.tril(np.ones((90, 90), bool))
    real = np.arange(90) >= np.array([0, 37, 90]).reshape(3, 1, 1, 1)
    for hidden in np.float32([-np.inf, np.finfo(np.float32).min, -1e30, -3]):
        for build in [
            lambda s, h=hidden: g.Add(s, g.input(np.where(lower & real, np.float32(0), h))),
            lambda s, h=hidden: g.Add(
                g.Where(g.input(lower), s, h), g.input(np.where(real, np.float32(0), h))
            ),
        ]:
            g.output(attend(g, build(scores_of(g, (3, 2, 90, 8), (3, 2, 8, 90))), (3, 2, 90, 8)))
    check_all_fused(g)


def rounded(g, x, scale, zero):
    return g.DequantizeLinear(g.QuantizeLinear(x, scale, zero), scale, zero)


def test_roundings_inside_are_kept():
    """The scores are exact in floats, and the steps so coarse that leaving a rounding out would show."""
    g = Graph()

    def whole_numbers(*shape):
        return g.input(RNG.integers(-3, 4, shape).astype(np.float32))

    for zero in [np.uint8(252), np.int8(-125)]:
        for places in range(1, 16):
            x = g.MatMul(whole_numbers(2, 9, 5), whole_numbers(2, 5, 37))
            x = g.Div(rounded(g, x, 1.37, zero) if places & 1 else x, 2.0)
            x = g.Add(rounded(g, x, 0.931, zero) if places & 2 else x, whole_numbers(2, 1, 37))
            x = g.Softmax(rounded(g, x, 0.773, zero) if places & 4 else x)
            g.output(
                g.MatMul(rounded(g, x, 0.0917, np.uint8(0)) if places & 8 else x, whole_numbers(2, 37, 4))
            )
    check_all_fused(g)


def test_quantized_attention_stays_in_integers_only_where_they_are_faster():
    g = Graph()
    q, k, v = (rounded(g, g.input(random(2, 8, 8)), 0.125, np.uint8(128)) for _ in range(3))
    weights = g.Softmax(rounded(g, g.MatMul(q, k), 0.137, np.uint8(128)))
    g.output(g.MatMul(rounded(g, weights, 0.0917, np.uint8(0)), v))
    g.check(*(("--isa", isa) for isa in machine_isas()))
    for isa in machine_isas():
        assert g.operators("--isa", isa)["FusedAttention"] == (not isa.endswith(("vnni", "dot")))


def test_transposes_are_done_by_stride():
    g = Graph()

    def stored_as(shape, perm):
        return g.Transpose(g.free_input(random(*shape).transpose(np.argsort(perm)).copy()), perm=perm)

    for queries in [1, 7, 7, 7, 7, 7, 2, 2]:
        shapes = [(2, 3, queries, 5), (2, 3, 5, 9), (2, 3, 9, 4)]
        q, k, v = (stored_as(shape, RNG.permutation(4).tolist()) for shape in shapes)
        y = g.MatMul(g.Softmax(g.MatMul(g.Mul(q, 0.5), g.Mul(-0.7, k)), axis=3), v)
        g.output(g.Transpose(y, perm=[*RNG.permutation(3).tolist(), 3]))
    check_all_fused(g)


def test_near_misses_stay():
    g = Graph(opset=11)
    shape = (3, 3, 3)
    v, shown = g.input(random(*shape)), scores_of(g, shape, shape)
    weights = g.Softmax(scores_of(g, shape, shape), axis=-1)
    guarded = g.Softmax(scores_of(g, shape, shape), axis=-1)
    keep = g.input(RNG.random(shape) < 0.5)
    g.output(
        g.MatMul(g.Softmax(scores_of(g, shape, shape)), v),  # over the last two axes at this opset
        g.MatMul(v, g.Softmax(scores_of(g, shape, shape), axis=-1)),
        g.MatMul(g.Where(g.IsNaN(guarded), 1.0, guarded), v),
        attend(g, g.Add(scores_of(g, shape, shape), g.input(random(2, *shape))), shape),
        attend(g, g.Mul(scores_of(g, shape, shape), random(3)), shape),
        attend(g, g.Where(keep, scores_of(g, shape, shape), v), shape),
        attend(g, scores_of(g, (3, 3), shape), shape),
        attend(g, shown, shape),
        shown,
        g.MatMul(weights, v),
        weights,
    )
    g.check()
    assert "FusedAttention" not in g.operators()
