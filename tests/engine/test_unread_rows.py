"""Rows that no output reads are not computed, and the outputs stay the same."""

import json

import numpy as np
import onnx
import pytest
from onnx import numpy_helper
from support.encoders import WIDTH, Encoder
from support.graphs import Graph
from support.models import random, run_command


def operations(g, folder):
    """The floating-point operations of one run, by operator."""
    onnx.save(g.model(), folder / "model.onnx")
    for i, (name, array) in enumerate(g.feeds.items()):
        onnx.save_tensor(numpy_helper.from_array(array, name), folder / f"input_{i}.pb")
    report = run_command(
        "bench", folder / "model.onnx", "--inputs", folder, "--runs", 1, "--profile", "--json"
    )
    return {row["op"]: row["gflops"] * row["ms"] * 1e6 for row in json.loads(report)["operators"]}


def dense_operations(rows, query_rows):
    """Of one layer: keys and values for all rows, and the rest only for those that are read."""
    return 2 * WIDTH * (rows * 2 * WIDTH + query_rows * (2 * WIDTH + 2 * 40))


PICKS = {
    "first": lambda g, x: g.Gather(x, np.int64(0), axis=1),
    "last": lambda g, x: g.Gather(x, [-1], axis=-2),
    "first slice": lambda g, x: g.Slice(x, [0], [1], [1]),
    "last slice": lambda g, x: g.Slice(x, [-1], [2**63 - 1], [1], [1]),
}


@pytest.mark.parametrize("mask", ["added", "boolean", "causal"])
@pytest.mark.parametrize("pick", PICKS)
def test_the_last_layer_has_one_query(pick, mask, tmp_path):
    g = Encoder(mask)
    g.output(PICKS[pick](g, g.layer(g.layer(g.embeddings()))))
    g.check()
    counted = operations(g, tmp_path)
    assert counted["Dense"] == pytest.approx(dense_operations(22, 22) + dense_operations(22, 2), rel=0.1)
    assert counted["FusedAttention"] == pytest.approx(4 * WIDTH * 11 * (22 + 2), rel=0.1)


def test_nothing_is_computed_twice_when_all_rows_are_read(tmp_path):
    for reader in [lambda g, x: x, lambda g, x: g.Neg(x)]:
        g = Encoder("added")
        states = g.layer(g.embeddings())
        g.output(reader(g, states), PICKS["first"](g, states))
        g.check()
        assert g.operators()["Dense"] == 6


def test_nodes_that_look_along_the_axis_keep_all_rows():
    g = Graph()
    steps = [
        lambda x: g.Softmax(x, axis=1),
        lambda x: g.LayerNormalization(x, random(4, 4), axis=1),
        lambda x: g.LayerNormalization(x, random(4, 4)),
        lambda x: g.CumSum(x, np.int64(1), reverse=1),
        lambda x: g.Reshape(g.Reshape(g.Relu(x), [2, 8, 4]), [4, 4, 4]),
        lambda x: g.Transpose(x, perm=[0, 2, 1]),
        lambda x: g.Transpose(x, perm=[1, 0, 2]),
        lambda x: g.MatMul(random(4, 4), x),
        lambda x: g.MatMul(x, g.Neg(x)),
        lambda x: g.Add(x, random(4, 1)),
        lambda x: g.Add(x, g.Transpose(x, perm=[0, 2, 1])),
        lambda x: g.Sub(x, g.ReduceMean(x, [1])),
        lambda x: g.PRelu(x, random(4, 1)),
        lambda x: g.Trilu(x),
    ]
    for step in steps:
        for axis, index in [(0, -1), (1, 0), (1, -1), (2, -1), (1, 2)]:
            x = step(g.MatMul(g.input(random(4, 4, 4)), random(4, 4)))
            g.output(g.Gather(g.MatMul(x, random(4, 4)), np.int64(index), axis=axis))
    g.check()
