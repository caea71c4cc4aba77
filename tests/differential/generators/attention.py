"""Attention written out as products, in forms that the pass fuses and forms that only resemble them."""

import numpy as np

from differential.case import graphs
from differential.draw import F32, broadcastable, chance, near, normal, pick, shuffled, size, uniform


def stored_in_any_order(g, dims):
    order = pick(list(range(len(dims))), [0, 2, 1, *range(3, len(dims))], shuffled(range(len(dims))))
    x = g.fed_or_constant(normal([dims[axis] for axis in order]), 0.05)
    return x if order == sorted(order) else g.Transpose(x, perm=np.argsort(order).tolist())


def perhaps_scaled(g, x):
    return pick(x, x, g.Mul(x, 0.5), g.Div(x, pick(4.0, -2.0)))


def masked(g, scores, dims):
    if chance(0.35):
        keeps, fill = (
            uniform(broadcastable(dims), 0, 1) < 0.8,
            np.array(pick(-1e9, -np.inf, -2, np.finfo(F32).min), F32),
        )
        if chance(0.5):
            scores = g.Where(g.fed_or_constant(keeps), scores, fill)
        else:
            scores = g.Where(g.fed_or_constant(~keeps), fill, scores)
    if chance(0.5):
        mask = normal(near(broadcastable(dims), [2, *dims]))
        mask = np.where(mask < -1, pick(F32.type(-np.inf), np.finfo(F32).min, mask), mask)
        scores = g.Add(*shuffled([scores, g.fed_or_constant(mask)]))
    return scores


@graphs(12)
def written_attention(g):
    lead = [pick(1, 2, 3) for _ in range(near(pick(1, 2, 2), 3))]
    queries, keys, width, v_width = pick(
        [size() for _ in range(4)], [size() for _ in range(4)], [lead[0]] * 4
    )
    if chance(0.03):
        queries, keys = pick(70, 200), pick(130, 600)
    shared = near(lead, [1] * len(lead), [*lead[:-1], 1])
    q = stored_in_any_order(g, [*near(lead, [1] * len(lead)), queries, width])
    k = stored_in_any_order(g, [*shared, width, keys])
    v = stored_in_any_order(g, [*near(shared, lead), keys, v_width])
    scores = perhaps_scaled(g, g.MatMul(perhaps_scaled(g, q), perhaps_scaled(g, k)))
    weights = g.Softmax(masked(g, scores, [*lead, queries, keys]), axis=near(-1, -2, 0))
    if chance(0.3):
        weights = g.Where(g.IsNaN(weights), near(0.0, 1.0), weights)
    g.output(g.MatMul(weights, v))
    if chance(0.5) and max(x.ndim for x in (g.feeds | g.constants).values()) == len(lead) + 2:
        g.outputs[0] = g.Transpose(
            g.outputs[0], perm=pick([1, 0, *range(2, len(lead) + 2)], shuffled(range(len(lead) + 2)))
        )
    g.expose_some()
