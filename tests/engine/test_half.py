"""Half precision is computed in float, and rounded only where it leaves the graph or the file asks."""

import math
from collections import Counter

import ml_dtypes
import numpy as np
import onnx
import pytest
from onnx import TensorProto, helper, numpy_helper
from support.graphs import Graph
from support.halves import converted, narrowed
from support.models import assert_same, check_node, make_model, random, run_command, run_onnxd, run_ort

F16, FLOAT16, FLOAT = np.float16, TensorProto.FLOAT16, TensorProto.FLOAT
BOOL, INT64 = TensorProto.BOOL, TensorProto.INT64
HALVES = [F16, ml_dtypes.bfloat16]
MODES = [(), ("--no-optimize",)]
SIDES = F16([300, 400])  # whose squares are beyond float16


def check(g, *expected):
    for flags in MODES:
        assert_same(run_onnxd(g.model(), g.feeds, *flags), expected, rtol=1e-6, atol=0)


def length(g, squares):
    return g.Sqrt(g.ReduceSum(squares, keepdims=0))


def through_if(g, squares):
    branches = [Graph(outer=g), Graph(outer=g)]
    then, other = (b.as_body({}, {b.Abs(squares): FLOAT16}) for b in branches)
    return g.If(g.input(np.array(True)), then_branch=then, else_branch=other)


def through_loop(g, squares):
    body = Graph(outer=g)
    ports = {"turn": INT64, "going": BOOL, "state": FLOAT16}
    graph = body.as_body(ports, {"going": BOOL, body.Neg("state"): FLOAT16})
    return g.Loop(np.array(2), "", squares, body=graph)


def through_scan(g, squares):
    body = Graph(outer=g)
    graph = body.as_body({"item": FLOAT16}, {body.Identity("item"): FLOAT16})
    return g.Scan(squares, body=graph, num_scan_inputs=1)


def through_sequence(g, squares):
    body = Graph(outer=g)
    items = g.SequenceInsert(g.SequenceEmpty(dtype=FLOAT16), squares)
    mapped = g.SequenceMap(items, body=body.as_body({"item": FLOAT16}, {body.Abs("item"): FLOAT16}))
    return g.ConcatFromSequence(mapped, axis=0)


ROUTES = {
    "nothing": lambda g, x: x,
    "views": lambda g, x: g.Transpose(g.Unsqueeze(g.Identity(x), [0])),
    "copies": lambda g, x: g.Gather(g.Pad(g.Concat(x, x, axis=0), [1, 0]), [0, 1, 4]),
    "choice": lambda g, x: g.Where(np.array(True), x, F16(0)),
    "fill": lambda g, x: g.Mul(x, g.ConstantOfShape(g.Shape(x), value=numpy_helper.from_array(F16([1])))),
    "scatter": lambda g, x: g.ScatterElements(F16([0, 0]), [1, 0], x),
    "open clip": lambda g, x: g.Clip(x, F16(0)),
    "expansion": lambda g, x: g.Mean(x, x, x),
    "cast to itself": lambda g, x: g.Cast(x, to=FLOAT16),
    "cast up and down": lambda g, x: g.CastLike(g.Cast(x, to=TensorProto.DOUBLE), x),
    "optional": lambda g, x: g.OptionalGetElement(g.Optional(x)),
    "if": through_if,
    "loop": through_loop,
    "scan": through_scan,
    "sequence": through_sequence,
}


@pytest.mark.parametrize("route", ROUTES)
def test_nothing_overflows_on_the_way(route):
    g = Graph()
    x = g.input(SIDES)
    g.output(length(g, ROUTES[route](g, g.Mul(x, x))))
    check(g, F16(500))


def test_functions_pass_floats():
    body = [helper.make_node("Mul", ["a", "a"], ["b"])]
    square = helper.make_function("local", "Square", ["a"], ["b"], body, [helper.make_opsetid("", 23)])
    nodes = [helper.make_node("Square", ["x"], ["s"], domain="local"), helper.make_node("Sqrt", ["s"], ["y"])]
    model = make_model(nodes, {"x": SIDES}, ["y"], functions=[square])
    assert_same(run_onnxd(model, {"x": SIDES}), [SIDES], rtol=0, atol=0)


def test_written_out_rms_norm():
    g, values = Graph(), np.array([400, 1, -2, 3])
    x = g.input(F16(values))
    g.output(g.Div(x, g.Sqrt(g.Add(g.ReduceMean(g.Pow(x, F16(2)), [-1]), F16(1e-6)))))
    check(g, F16(values / np.sqrt(np.mean(values**2))))


@pytest.mark.parametrize("half", HALVES)
def test_a_loop_keeps_counting(half):
    """A float16 sum of ones stops at 2048, and a bfloat16 one at 256."""
    g = Graph()
    body, dtype = Graph(outer=g), helper.np_dtype_to_tensor_dtype(np.dtype(half))
    total = body.Add("state", np.array(1, half))
    graph = body.as_body({"turn": INT64, "going": BOOL, "state": dtype}, {"going": BOOL, total: dtype})
    g.output(g.Loop(np.array(3072), "", g.input(np.array(0, half)), body=graph))
    check(g, np.array(3072, half))


def test_a_cast_that_feeds_arithmetic_is_skipped():
    g = Graph()
    g.output(g.Log(g.Cast(g.Max(g.input(np.float32([0])), 1e-12), to=FLOAT16)))
    g.output(g.Sub(g.Cast(g.input(np.array([2049])), to=FLOAT16), F16(2048)))
    check(g, F16([math.log(1e-12)]), F16([1]))


@pytest.mark.parametrize("half", HALVES)
def test_a_cast_down_and_straight_back_up_rounds(half):
    g, values = Graph(), np.float32([0.1, 1e-12, 1e6, 2049])
    x = g.input(values)
    down = g.Cast(x, to=helper.np_dtype_to_tensor_dtype(np.dtype(half)))
    g.output(g.Cast(down, to=FLOAT), g.CastLike(down, x), g.Cast(g.Abs(down), to=FLOAT))
    rounded = narrowed(values, half).astype(np.float32)
    check(g, rounded, rounded, values)


def test_an_output_is_rounded_only_for_the_caller():
    g = Graph()
    x = g.input(SIDES)
    squares = g.Mul(x, x)
    g.output(squares, length(g, squares))
    check(g, F16([np.inf, np.inf]), F16(500))


def test_some_operators_mean_the_half_itself():
    g = Graph(opset=26)
    y = g.Div(g.input(F16([1, 60000])), F16([3, 0.5]))
    g.output(g.IsInf(y), g.BitCast(y, to=TensorProto.UINT16), g.Cast(y, to=TensorProto.STRING))
    rounded = F16([1 / 3, np.inf])
    check(g, np.isinf(rounded), rounded.view(np.uint16), np.array(["0.33325195", "INF"], object))


def test_dequantized_values_are_not_rounded():
    g = Graph()
    g.output(g.Sqrt(g.DequantizeLinear(g.input(np.int8([90])), F16(1000))))
    check(g, F16([300]))


def test_quantizing_divides_in_the_scales_type():
    check_node("QuantizeLinear", [random(999, dtype=F16), F16(0.013), np.int8(3)])


@pytest.mark.parametrize("filled", [True, False])
def test_sequences_and_optionals_cross_the_boundary_as_halves(tmp_path, filled):
    tensor = helper.make_tensor_type_proto(FLOAT16, None)
    sequence, optional = helper.make_sequence_type_proto(tensor), helper.make_optional_type_proto(tensor)
    nodes = [
        helper.make_node("SequenceErase", ["items"], ["fewer"]),
        helper.make_node("OptionalHasElement", ["maybe"], ["has"]),
        helper.make_node("SequenceAt", ["items", "zero"], ["first"]),
        helper.make_node("Optional", ["first"] * filled, ["wrapped"], type=tensor),
    ]
    outputs = [helper.make_value_info("fewer", sequence), "has", helper.make_value_info("wrapped", optional)]
    model = make_model(nodes, {}, outputs, {"zero": 0})
    model.graph.input.extend(map(helper.make_value_info, ["items", "maybe"], [sequence, optional]))
    onnx.save(model, tmp_path / "model.onnx")
    maybe = numpy_helper.from_optional(SIDES if filled else None, "maybe", onnx.OptionalProto.TENSOR)
    for i, message in enumerate([numpy_helper.from_list([SIDES, -SIDES], "items"), maybe]):
        (tmp_path / f"input_{i}.pb").write_bytes(message.SerializeToString())
    run_command("run", tmp_path / "model.onnx", "--inputs", tmp_path, "--outputs", tmp_path)
    fewer, has, wrapped = ((tmp_path / f"output_{i}.pb").read_bytes() for i in range(3))
    assert_same(numpy_helper.to_list(onnx.SequenceProto.FromString(fewer)), [SIDES])
    assert numpy_helper.to_array(TensorProto.FromString(has)) == filled
    wrapped = onnx.OptionalProto.FromString(wrapped)
    assert wrapped.HasField("tensor_value") == filled
    if filled:
        assert_same(numpy_helper.to_array(wrapped.tensor_value), SIDES)


def test_a_constant_is_cast_once():
    """This one is too large for a plan to fold."""
    g = Graph()
    x, w = g.input(random(1, 700, dtype=F16)), g.constant(random(700, 700, dtype=F16))
    g.output(g.Add(g.MatMul(g.MatMul(x, w), w), x))
    assert g.operators("--no-optimize") == Counter(Cast=3, MatMul=2, Add=1)


def transformer_block(g):
    def dense(x):
        return g.Add(g.MatMul(x, random(16, 16) / 4), random(16))

    def heads(perm):
        return g.Transpose(g.Reshape(dense(x), [2, 5, 2, 8]), perm=perm)

    x = g.input(random(2, 5, 16))
    scores = g.Div(g.MatMul(heads([0, 2, 1, 3]), heads([0, 2, 3, 1])), math.sqrt(8))
    mixed = g.MatMul(g.Softmax(g.Add(scores, random(5, 5))), heads([0, 2, 1, 3]))
    x = g.Add(dense(g.Reshape(g.Transpose(mixed, perm=[0, 2, 1, 3]), [2, 5, 16])), x)
    x = g.Sub(x, g.ReduceMean(x, [-1]))
    x = g.Div(x, g.Sqrt(g.Add(g.ReduceMean(g.Pow(x, 2.0), [-1]), 1e-5)))
    x = dense(g.Add(g.Mul(x, random(16)), random(16)))
    x = dense(g.Mul(g.Mul(x, 0.5), g.Add(g.Erf(g.Div(x, math.sqrt(2))), 1.0)))
    inner = g.Mul(g.Add(x, g.Mul(g.Pow(x, 3.0), 0.044715)), math.sqrt(2 / math.pi))
    return g.Mul(g.Mul(x, 0.5), g.Add(g.Tanh(inner), 1.0))


def convolution_block(g):
    x = g.Conv(g.input(random(1, 8, 6, 6)), random(16, 8, 1, 1) / 3)
    x = g.BatchNormalization(x, random(16), random(16), random(16), abs(random(16)) + 1)
    x = g.Mul(g.Mul(x, g.Clip(g.Add(x, 3.0), 0.0, 6.0)), 1 / 6)
    x = g.Relu(g.Conv(g.Pad(x, [0, 0, 1, 1] * 2), random(16, 1, 3, 3) / 3, group=16))
    return g.GlobalAveragePool(g.Conv(x, random(8, 16, 1, 1) / 4))


def attention_operator(g):
    x = g.input(random(1, 2, 5, 8))
    return g.Attention(x, x, x, is_causal=1)


@pytest.mark.parametrize("half", HALVES)
@pytest.mark.parametrize("block", [transformer_block, convolution_block, attention_operator])
def test_the_same_operators_run_as_for_float32(block, half):
    source = Graph()
    source.output(block(source))
    g = converted(source, half)
    assert g.operators() == source.operators() + Counter(Cast=2)
    expected = narrowed(run_ort(source.model(), source.feeds), half)
    g.check(expected=expected, tolerance=8 * float(ml_dtypes.finfo(half).eps))


def test_tied_half_weights_that_each_reader_casts_for_itself():
    g = Graph()
    weights = g.constant(random(64, 64, dtype=F16))
    embedded = g.Gather(g.Cast(weights, to=FLOAT), g.input(np.arange(64)[::-1].copy()))
    g.output(g.MatMul(embedded, g.Cast(weights, to=FLOAT)))
    g.check()
