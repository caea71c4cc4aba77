"""The attention operators of com.microsoft, with their caches, masks and rotations."""

import numpy as np

from differential.case import graphs
from differential.draw import between, chance, flag, integers, maybe, normal, pick, size, uniform
from differential.generators.attention import length
from differential.generators.contrib import SUM, add_node


def key_mask(batch, queries, keys):
    """Lengths, flags by key, or flags by query and key. The first key is always seen."""
    ends = integers([batch], 1, keys, np.int32)
    flags = (np.arange(keys) < integers([batch, queries, 1], 1, keys)).astype(np.int32)
    return maybe(ends, flags[:, 0], flags)


def score_bias(batch, heads, queries, keys):
    return maybe(normal([pick(1, batch), pick(1, heads), queries, keys]))


def rotation_tables(positions, half):
    angles = uniform([positions, half], -3, 3)
    return np.cos(angles), np.sin(angles)


@graphs(5, SUM)
def multi_head_attention(g):
    batch, heads, queries, width, past = between(1, 2), between(1, 3), length(), size(), pick(0, 0, length())
    keys, v_width = pick(queries, length()), width if past else pick(width, size())
    q, k, v = (normal([batch, n, heads * w]) for n, w in [(queries, width), (keys, width), (keys, v_width)])
    bias = maybe(normal([heads * (2 * width + v_width)], 0.3))
    if bias is None and not past and width == v_width:
        k, v = (normal([batch, heads, keys, w]) for w in (width, v_width))
    caches = [normal([batch, heads, past, width]) for _ in range(2 * bool(past))]
    masks = key_mask(batch, queries, past + keys), score_bias(batch, heads, queries, past + keys)
    options = {"scale": maybe(0.125), "unidirectional": flag() if queries == keys else None}
    inputs = q, k, v, bias, *masks, *caches
    add_node(g, "MultiHeadAttention", *inputs, outputs=1 + len(caches), num_heads=heads, **options)


@graphs(4, SUM)
def projecting_attention(g):
    batch, heads, tokens, width, depth = between(1, 2), between(1, 3), length(), size(), size()
    past = pick(0, 0, length())
    sizes = [heads * width] * 2 + [heads * (width if past else pick(width, size()))]
    inputs = (
        normal([batch, tokens, depth]),
        normal([depth, sum(sizes)], depth**-0.5),
        normal([sum(sizes)], 0.3),
    )
    cache = normal([2, batch, heads, past, width]) if past else None
    bias = None if past else score_bias(batch, heads, tokens, tokens)
    options = {"unidirectional": flag(), "scale": maybe(0.125), "qkv_hidden_sizes": sizes}
    mask = key_mask(batch, tokens, past + tokens)
    add_node(g, "Attention", *inputs, mask, cache, bias, outputs=1 + bool(past), num_heads=heads, **options)


@graphs(8, SUM)
def group_query_attention(g):
    """ONNX Runtime takes several tokens after a past only in a batch of one."""
    kv_heads, width, past, tokens = between(1, 2), 16 * between(1, 3), pick(0, length()), pick(1, length())
    batch, heads = 1 if past and tokens > 1 else between(1, 3), kv_heads * between(1, 3)
    qkv, total = [normal([batch, tokens, n * width]) for n in (heads, kv_heads, kv_heads)], past + tokens
    qkv = pick(qkv, [np.concatenate(qkv, -1), None, None])
    caches = [normal([batch, kv_heads, past, width]) if past else None for _ in range(2)]
    last = np.full([batch], total - 1, np.int32)
    if past and chance(0.5):
        last[1:] = integers([batch - 1], 0, past)
    tables = rotation_tables(total, pick(8, width // 2)) if chance(0.5) else (None, None)
    options = {
        "scale": maybe(0.125),
        "softcap": maybe(2.0),
        "local_window_size": maybe(between(1, 9), between(1, total)),
        "do_rotary": int(tables[0] is not None),
        "rotary_interleaved": flag(),
        "smooth_softmax": pick(None, None, 1),
    }
    bias, sinks = score_bias(batch, heads, tokens, total), pick(None, None, normal([heads]))
    inputs = *qkv, *caches, last, np.array(total, np.int32), *tables, None, bias, sinks
    add_node(g, "GroupQueryAttention", *inputs, outputs=3, num_heads=heads, kv_num_heads=kv_heads, **options)


@graphs(2, SUM)
def contrib_rotary(g):
    batch, heads, tokens, half = between(1, 2), between(1, 3), size(), between(1, 20)
    rotated = pick(half, between(1, half))
    x = normal(pick([batch, heads, tokens, 2 * half], [batch, tokens, heads * 2 * half]))
    positions = pick(integers([batch, tokens], 0, 139), integers([1], 0, 140 - tokens))
    options = {"num_heads": heads, "rotary_embedding_dim": 2 * rotated, "interleaved": flag()}
    add_node(g, "RotaryEmbedding", x, positions, *rotation_tables(140, rotated), **options)
