"""A constant is kept once, at its file's width, however many nodes, branches and variants read it."""

import json

import numpy as np
import onnx
import pytest
from onnx import helper
from support.graphs import Graph
from support.models import make_model, random, run_command, run_onnxd, run_ort

MB = 2**20


def subgraph(g, build):
    inner = Graph(outer=g)
    result = build(inner)
    return helper.make_graph(inner.nodes, g.name("branch"), [], [helper.make_empty_tensor_value_info(result)])


def finish(g, y, listed=()):
    """`listed` are constants that the file also has as inputs."""
    model = make_model(g.nodes, g.feeds, [y], g.constants)
    for value, (name, array) in zip(model.graph.input, g.feeds.items(), strict=True):
        value.CopyFrom(helper.make_tensor_value_info(name, value.type.tensor_type.elem_type, array.shape))
    for name in listed:
        array = g.constants[name]
        kind = helper.np_dtype_to_tensor_dtype(array.dtype)
        model.graph.input.append(helper.make_tensor_value_info(name, kind, array.shape))
    return model, g.feeds


def many_readers(weights):
    g = Graph()
    y, w = g.input(random(2, len(weights))), g.constant(weights)
    for i in range(12):
        y = g.Tanh(g.Mul(g.MatMul(y, w), 0.01 + i / 1000))
    return finish(g, y)


def both_branches(weights, prepare=lambda _, w: w):
    g = Graph()
    x, w = g.input(random(2, len(weights))), g.constant(weights)
    then = subgraph(g, lambda b: b.Relu(b.MatMul(x, prepare(b, w))))
    otherwise = subgraph(g, lambda b: b.Neg(b.MatMul(x, prepare(b, w))))
    return finish(g, g.If(g.input(np.array(True)), then_branch=then, else_branch=otherwise))


def transposed_in_both_branches(weights):
    return both_branches(weights, lambda b, w: b.Transpose(w))


def beside_a_default(weights):
    g = Graph()
    shift = g.constant(random(1))
    return finish(g, g.Add(g.MatMul(g.input(random(2, len(weights))), weights), shift), [shift])


def listed_as_an_input(weights):
    g = Graph()
    w = g.constant(weights)
    return finish(g, g.MatMul(g.input(random(2, len(weights))), w), [w])


def in_half_precision(weights):
    g = Graph()
    halves = (np.tile(weights, 2) / 32).astype(np.float16)
    return finish(g, g.MatMul(g.input(random(2, len(weights), dtype=np.float16)), g.Transpose(halves.T)))


def looked_up_in_half_precision(weights):
    g = Graph()
    return finish(g, g.Relu(g.Gather(np.tile(weights, 2).astype(np.float16), g.input(np.array([0, 0])))))


FORMS = [
    many_readers,
    both_branches,
    transposed_in_both_branches,
    beside_a_default,
    listed_as_an_input,
    in_half_precision,
    looked_up_in_half_precision,
]


def assert_like_ort(model, feeds, *flags):
    (actual,), (expected,) = run_onnxd(model, feeds, *flags), run_ort(model, feeds)
    tolerance = 2e-3 if expected.dtype == np.float16 else 1e-4
    np.testing.assert_allclose(actual, expected, atol=tolerance * float(np.abs(expected).max()))


@pytest.mark.parametrize("form", FORMS)
def test_four_megabytes_of_weights_take_four(form, tmp_path):
    model, feeds = form(random(1024, 1024))
    assert_like_ort(model, feeds)
    onnx.save(model, tmp_path / "model.onnx")
    report = json.loads(run_command("bench", tmp_path / "model.onnx", "--json", "--runs", 1))
    assert 4 <= report["model_mb"] <= 4 * 1.15


@pytest.mark.parametrize("dtype", [np.float32, np.float16])
@pytest.mark.parametrize("transposed", [False, True])
def test_a_large_matrix_is_packed_where_it_lies_and_can_be_restored(transposed, dtype):
    k, n = 13 * MB // np.dtype(dtype).itemsize // 1030, 1030
    g = Graph()
    w = g.constant((random(*((n, k) if transposed else (k, n))) / 32).astype(dtype))
    bias = g.constant(random(n, dtype=dtype))
    y = g.Gemm(g.input(random(3, k, dtype=dtype)), w, bias, transB=int(transposed))
    model, feeds = finish(g, y, [w, bias])
    assert_like_ort(model, feeds)
    assert_like_ort(model, feeds | {bias: random(n, dtype=dtype)})


@pytest.mark.parametrize("filters", [512, 520])
def test_large_filters_are_packed_where_they_lie_and_can_be_restored(filters):
    """520 leaves a narrow last panel, which has memory of its own."""
    g = Graph()
    w, scale = g.constant(random(filters, 1100, 3, 2)), g.constant(random(filters, 1, 1))
    model, feeds = finish(g, g.Mul(g.Conv(g.input(random(1, 1100, 4, 4)), w), scale), [w, scale])
    assert_like_ort(model, feeds)
    assert_like_ort(model, feeds | {scale: random(filters, 1, 1)})


@pytest.mark.parametrize("gemm", ["auto", "openblas"])
@pytest.mark.parametrize("groups", [1, 2])
def test_filters_that_are_defaults_serve_a_run_that_overrides_another(groups, gemm):
    g = Graph()
    w, scale = g.constant(random(140, 6 // groups, 3, 2)), g.constant(random(140, 1, 1))
    model, feeds = finish(g, g.Mul(g.Conv(g.input(random(1, 6, 5, 5)), w, group=groups), scale), [w, scale])
    assert_like_ort(model, feeds, "--gemm", gemm)
    assert_like_ort(model, feeds | {scale: random(140, 1, 1)}, "--gemm", gemm)
    assert_like_ort(model, feeds | {w: random(140, 6 // groups, 3, 2)}, "--gemm", gemm)
