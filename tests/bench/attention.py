"""Forms of attention, each timed against the plain one in onnxd."""

import statistics
from functools import partial

import numpy as np
import onnx
from support.graphs import Graph
from zoo.inputs import normal

from bench.contenders import bench_onnxd, interleave, median_of, save_feeds
from bench.report import figure, table

TOKENS, HEADS, SIZE = 1024, 12, 64
LOWER = np.tril(np.ones((TOKENS, TOKENS), bool))


def heads(g, dtype=np.float32):
    return [g.input(normal(1, HEADS, TOKENS, SIZE, seed=i).astype(dtype)) for i in range(3)]


def operator(g, **attributes):
    return g.Attention(*heads(g), **attributes)


def written_out(g, mask=lambda g, scores: scores, dtype=np.float32):
    q, k, v = heads(g, dtype)
    scores = g.Mul(g.MatMul(q, g.Transpose(k, perm=[0, 1, 3, 2])), dtype(SIZE**-0.5))
    return g.MatMul(g.Softmax(mask(g, scores), axis=-1), v)


def added_mask(g, scores):
    return g.Add(scores, g.input(np.where(LOWER, 0, -10000).astype(np.float32)))


def boolean_mask(g, scores):
    return g.Where(g.input(LOWER), scores, np.finfo(np.float32).min)


FORMS = [
    ("Causal, by `is_causal`", partial(operator, is_causal=1), operator),
    ("Causal, by an added mask", partial(written_out, mask=added_mask), written_out),
    ("Causal, by a boolean mask", partial(written_out, mask=boolean_mask), written_out),
    ("float16", partial(written_out, dtype=np.float16), written_out),
]


def timer(scratch, build):
    g = Graph(opset=23)
    g.output(build(g))
    folder = save_feeds(scratch, g.feeds)
    onnx.save(g.model(), folder / "model.onnx")
    return partial(bench_onnxd, folder / "model.onnx", [folder], 5, 1)


def forms(scratch, rounds):
    rows = []
    for name, form, plain in FORMS:
        times = interleave({"form": timer(scratch, form), "plain": timer(scratch, plain)}, rounds).values()
        ratio = statistics.median(a["median_ms"] / b["median_ms"] for a, b in zip(*times, strict=True))
        medians = [figure(median_of(results, "median_ms")) for results in times]
        rows.append([name, *medians, f"{ratio:.2f}x"])
    return table([f"Attention over {TOKENS:,} tokens", "ms", "Plain ms", "Time"], rows)
