"""Attention written out as products, in forms that the pass fuses and forms that only resemble them."""

import numpy as np
from onnx import numpy_helper
from support import decoders

from differential.case import graphs
from differential.draw import (
    F32,
    between,
    broadcastable,
    chance,
    integers,
    maybe,
    near,
    normal,
    pick,
    shuffled,
    size,
    uniform,
)
from differential.generators.chains import EPILOGUE, TEXT, Chain, steps_from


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


def length():
    """Often more than one block of keys."""
    return pick(size(), size(), between(60, 300))


def visible(batch, queries, keys):
    """Causal, windowed and padded ranges, whose hidden blocks are skipped. Every query sees its own key."""
    distance = np.maximum(np.arange(queries) + keys - queries, 0)[:, None] - np.arange(keys)
    places, ends = np.arange(keys), integers([batch, 1, 1, 1], 1, keys)
    seen = np.ones([batch, 1, queries, keys], bool)
    for limit in distance >= 0, abs(distance) < between(1, keys), pick(places < ends, places >= ends - 1):
        seen &= limit | chance(0.4)
    return seen | (distance == 0)


def as_mask(seen):
    return np.where(seen, F32.type(0), pick(F32.type(-np.inf), F32.type(-1e4), np.finfo(F32).min))


@graphs(5)
def standard_attention(g):
    """Long, and masked in ranges."""
    g.opset = 23
    batch, kv_heads, queries, past, width = between(1, 2), between(1, 2), length(), pick(0, length()), size()
    q, k, v = (g.fed(normal([batch, kv_heads * n, queries, width])) for n in (between(1, 3), 1, 1))
    caches = [g.fed(normal([batch, kv_heads, past, width])) for _ in range(2 * bool(past))]
    seen = visible(batch, queries, past + queries)
    mask, options = g.fed_or_constant(pick(seen, as_mask(seen))), {"is_causal": maybe(1)}
    g.output(*np.ravel(g.Attention(q, k, v, mask, *caches, outputs=1 + len(caches), **options)).tolist())


def attend(chain):
    if len(chain.dims) != 3:
        return
    g, (batch, tokens, width) = chain.g, chain.dims
    heads = pick(*[n for n in (1, 2, 3, 4) if width % n == 0])
    projections = [g.MatMul(chain.x, normal([width, width], width**-0.5)) for _ in range(3)]
    q, k, v = (
        g.Transpose(g.Reshape(x, [0, 0, heads, -1]), perm=perm)
        for x, perm in zip(projections, [[0, 2, 1, 3], [0, 2, 3, 1], [0, 2, 1, 3]], strict=True)
    )
    scores, seen = g.Mul(g.MatMul(q, k), 0.25), visible(batch, tokens, tokens)[:, :, : pick(1, tokens)]
    if chance(0.5):
        scores = g.Add(scores, g.fed_or_constant(as_mask(seen)))
    elif chance(0.5):
        scores = g.Where(g.fed_or_constant(seen), scores, -1e4)
    mixed = g.Transpose(g.MatMul(g.Softmax(scores, axis=-1), v), perm=[0, 2, 1, 3])
    chain.x = g.Add(g.Reshape(mixed, [0, 0, -1]), chain.x)


@graphs(12)
def one_row_read(g):
    """Layers of whose result one entry is read: the first or last token, or now and then something else."""
    side = pick(2, 4, 6)
    chain = Chain(g, pick([side] * 3, [between(1, 3), length(), side * 2]), [side, 2 * side])
    chain.follow(steps_from([attend] * 4 + TEXT + EPILOGUE, 1, 5))
    axis = near(pick(1, -2), 0, 2)
    entry = near(pick(0, -1, chain.dims[axis] - 1), chain.dims[axis] // 2)
    end = near(entry + 1 or 2**62, 2**62)
    g.output(
        g.Gather(chain.x, pick(entry, [entry]), axis=axis)
        if chance(0.6)
        else g.Slice(chain.x, [entry], [end], [axis])
    )
    g.expose_some()


@graphs(3)
def decoder_step(g):
    """A whole language model, in each exporter's form, on new tokens after a past."""
    form = decoders.Form(
        pick("written", "written", "grouped", "grouped-outside", "multi-head", "standard"),
        window=pick(0, between(1, 40)),
        alibi=chance(0.2),
        weights=pick("float", "4-bit"),
        seed=between(0, 999),
    )
    model, batch, new, past = decoders.decoder_model(form), between(1, 2), size(), pick(0, length())
    batch = 1 if form.is_genai and past and new > 1 else batch  # as ONNX Runtime requires
    arrays = {
        "input_ids": integers([batch, new], 0, decoders.VOCABULARY - 1),
        "attention_mask": np.ones([batch, past + new], np.int64),
        "position_ids": np.tile(past + np.arange(new), [batch, 1]),
    }
    for port in model.graph.input:
        cache = normal([batch, decoders.KV_HEADS, past, decoders.SIZE])
        g.feeds[port.name] = arrays.get(port.name, cache)
        g.declared[port.name] = [dim.dim_value or None for dim in port.type.tensor_type.shape.dim]
    g.opset, g.nodes, g.suits_reference = model.opset_import[0].version, list(model.graph.node), False
    g.constants.update({x.name: numpy_helper.to_array(x) for x in model.graph.initializer})
    g.output(*(port.name for port in model.graph.output))
