"""Each pass keeps the answer, fuses what it should, and leaves near misses alone."""

import math

import numpy as np
import pytest
from onnx import TensorProto
from support.graphs import Graph
from support.models import random, run_ort

FLOAT, BOOL, INT64 = TensorProto.FLOAT, TensorProto.BOOL, TensorProto.INT64


def checked_operators(g, *outputs):
    g.output(*outputs)
    g.check()
    return g.operators()


def floats(*values):
    return np.array(values, np.float32)


# ---- Activations ----


def gelu(g, x, divisor=2**0.5, one=1.0, half=0.5):
    return g.Mul(g.Mul(x, g.Add(g.Erf(g.Div(x, divisor)), one)), half)


def gelu_tanh(g, x, cube, cubic=0.044715):
    inner = g.Mul(g.Add(x, g.Mul(cube, cubic)), math.sqrt(2 / math.pi))
    return g.Mul(g.Mul(x, 0.5), g.Add(1.0, g.Tanh(inner)))


ACTIVATIONS = {
    "erf": ("Gelu", gelu),
    "half on the gate": ("Gelu", lambda g, x: g.Mul(g.Mul(0.5, g.Add(1.0, g.Erf(g.Mul(x, 0.5**0.5)))), x)),
    "tanh with Pow": ("Gelu", lambda g, x: gelu_tanh(g, x, g.Pow(x, 3.0))),
    "tanh with Mul": ("Gelu", lambda g, x: gelu_tanh(g, x, g.Mul(x, g.Mul(x, x)))),
    "silu": ("Swish", lambda g, x: g.Mul(g.Sigmoid(x), x)),
    "quick gelu": ("Swish", lambda g, x: g.Mul(x, g.Sigmoid(g.Mul(x, 1.702)))),
    "hard sigmoid": ("HardSwish", lambda g, x: g.Mul(x, g.HardSigmoid(x, alpha=1 / 6))),
    "relu6": ("HardSwish", lambda g, x: g.Div(g.Mul(x, g.Clip(g.Add(x, 3.0), 0.0, 6.0)), 6.0)),
}


@pytest.mark.parametrize("form", ACTIVATIONS)
def test_activation_is_fused(form):
    g, (fused, build) = Graph(), ACTIVATIONS[form]
    assert checked_operators(g, build(g, g.free_input(3 * random(3, 37)))) == {fused: 1}


def test_near_activations_stay():
    g = Graph()
    x, other = g.input(3 * random(3, 5)), g.input(random(3, 5))
    operators = checked_operators(
        g,
        gelu(g, x, divisor=1.41),
        gelu(g, x, one=1.01),
        gelu(g, x, half=0.501),
        gelu(g, x, one=np.ones((1, 1, 1), np.float32)),
        gelu(g, x, half=floats(0.5, 0.5, 0.5, 0.5, 0.4)),
        gelu_tanh(g, x, g.Pow(x, 2.0)),
        gelu_tanh(g, x, g.Pow(x, 3.0), cubic=0.045),
        g.Mul(x, g.Sigmoid(other)),
        g.Mul(x, g.Sigmoid(g.Add(x, 1.0))),
        g.Mul(x, g.Sigmoid(g.Div(2.0, x))),
        g.Mul(x, g.HardSigmoid(x)),
        g.Div(g.Mul(x, g.Clip(g.Add(x, 3.0), 0.0, 5.0)), 6.0),
    )
    assert not {"Gelu", "Swish", "HardSwish"} & set(operators)


def test_gate_that_is_an_output_survives():
    g = Graph()
    x = g.input(random(9))
    gate = g.Sigmoid(x)
    assert checked_operators(g, g.Mul(x, gate), gate)["Sigmoid"] == 1


def test_long_chain_of_scalings():
    g = Graph()
    x = g.input(random(3))
    for _ in range(1001):
        x = g.Mul(x, -1.0)
    g.output(x)
    g.check()


# ---- Normalization ----


def normalized(g, x, axis=-1, centre=True, power=2.0):
    def mean(v):
        return g.ReduceMean(v, [axis]) if g.opset >= 18 else g.ReduceMean(v, axes=[axis])

    centred = g.Sub(x, mean(x)) if centre else x
    return g.Div(centred, g.Sqrt(g.Add(mean(g.Pow(centred, power)), 0.01)))


@pytest.mark.parametrize(("opset", "axis"), [(11, -1), (18, 2)])
def test_layer_norm_is_fused(opset, axis):
    g = Graph(opset)
    y = g.Mul(normalized(g, g.input(random(2, 3, 19) + 2, [None, None, 19]), axis), random(19))
    assert checked_operators(g, g.Add(random(19), y)) == {"LayerNormalization": 1}


def test_rms_norm_is_fused():
    g = Graph()
    x, y = g.input(random(3, 19) + 2), g.input(random(19))
    inverse = g.Reciprocal(g.Sqrt(g.Add(0.1, g.ReduceMean(g.Mul(y, y), [-1]))))
    outputs = g.Mul(normalized(g, x, centre=False), random(19)), g.Mul(random(19), g.Mul(inverse, y))
    assert checked_operators(g, *outputs) == {"RMSNormalization": 2}


def test_near_normalizations_stay():
    g = Graph()
    x, y, z = (g.input(random(5, 5)) for _ in range(3))
    read_twice = normalized(g, y)
    without_axis = g.Div(x, g.Sqrt(g.Add(g.ReduceMean(g.Mul(x, x), [-1], keepdims=0), 0.1)))
    operators = checked_operators(
        g,
        g.Mul(normalized(g, x, axis=0), random(5)),
        g.Mul(normalized(g, x, power=4.0), random(5)),
        g.Mul(normalized(g, z), random(5, 1)),
        g.Mul(normalized(g, g.free_input(random(5, 1)), centre=False), random(5)),
        g.Mul(without_axis, random(5)),
        g.Mul(read_twice, random(5)),
        read_twice,
    )
    assert not {"LayerNormalization", "RMSNormalization"} & set(operators)


def test_bias_after_layer_norm():
    g = Graph()
    x = g.input(random(2, 4, 4))
    outputs = [
        g.Add(g.LayerNormalization(x, random(4, 4), axis=1), random(4)),
        g.Add(g.LayerNormalization(x, random(4), random(4)), random(4)),
        g.Add(g.LayerNormalization(x, random(4)), random(4, 1)),
    ]
    assert checked_operators(g, *outputs) == {"LayerNormalization": 3, "Add": 2}


# ---- Folding into weights ----


def dense(g, x, depth=7, channels=5):
    return g.MatMul(x, random(depth, channels))


def conv(g, x, inputs=4, outputs=4, **attributes):
    return g.Conv(x, random(outputs, inputs, 3, 3), random(outputs), **({"pads": [1] * 4} | attributes))


def batch_norm(g, x, channels):
    return g.BatchNormalization(x, *(random(channels) for _ in range(3)), random(channels) ** 2 + 0.1)


def test_everything_after_a_product_is_folded():
    g = Graph()
    x = g.input(random(3, 7))
    outputs = [
        g.Relu(g.Add(g.input(random(3, 5)), g.Add(g.Mul(g.Add(dense(g, x), random(5)), random(5)), 2.0))),
        gelu(g, batch_norm(g, g.Gemm(x, random(5, 7), random(1, 5), transB=1, alpha=0.5, beta=3.0), 5)),
        g.Add(g.Add(dense(g, x), g.input(random(3, 1))), random(5)),
    ]
    assert checked_operators(g, *outputs) == {"Dense": 3}


@pytest.mark.parametrize(
    ("left", "build"),
    [
        ("Relu", lambda g, y: [g.Relu(y), y]),
        ("Add", lambda g, y: [g.Add(y, random(5)), g.Neg(y)]),
        ("Add", lambda g, y: [g.Add(y, y)]),
        ("Add", lambda g, y: [g.Add(g.Relu(y), random(5))]),
        ("Tanh", lambda g, y: [g.Tanh(g.Relu(y))]),
        ("Mul", lambda g, y: [g.Mul(y, random(5, 1))]),
        ("Mul", lambda g, y: [g.Mul(y, random(1, 1, 5))]),
        ("Mul", lambda g, y: [g.Mul(y, floats(1, 2, np.inf, 4, 5))]),
        ("Mul", lambda g, y: [g.Mul(g.Add(y, g.input(random(5, 5))), random(5))]),
        ("Clip", lambda g, y: [g.Clip(y, g.input(random()))]),
    ],
)
def test_what_cannot_be_folded_stays(left, build):
    g = Graph()
    operators = checked_operators(g, *build(g, dense(g, g.input(random(5, 7)))))
    assert (operators["Dense"], operators[left]) == (1, 1)


def test_scaling_leaves_shared_weights_alone():
    g = Graph()
    x, weights = g.input(random(3, 7)), g.constant(random(7, 5))
    view = g.Reshape(weights, [5, 7])
    outputs = [g.Mul(g.MatMul(x, weights), 2.0), g.Mul(g.Gemm(x, view, transB=1), random(5))]
    outputs.append(g.Mul(g.MatMul(g.Neg(x), weights), 3.0))
    assert checked_operators(g, *outputs) == {"Dense": 3, "Neg": 1}


@pytest.mark.parametrize("overridden", [False, True])
def test_overridable_weights(overridden):
    g = Graph()
    weights, scale = g.constant(random(7, 5)), g.constant(random(5))
    y = g.Mul(g.MatMul(g.input(random(3, 7)), weights), scale)
    g.declared |= {weights: (7, 5), scale: (5,)}
    if overridden:
        g.feeds[scale] = random(5)
    assert checked_operators(g, y) == ({"MatMul": 1, "Mul": 1} if overridden else {"Dense": 1})


# ---- Layout ----


def test_a_convolutional_region_transposes_only_at_its_ends():
    g = Graph()
    x = g.Relu(batch_norm(g, conv(g, g.Pad(g.input(random(2, 3, 9, 8)), [0, 0, 1, 0, 0, 0, 2, 1]), 3), 4))
    x = g.MaxPool(g.Add(conv(g, x), x), kernel_shape=[2, 2], strides=[2, 2])
    left, right = g.Split(g.PRelu(x, random(4, 1, 1)), [1, 3], axis=1, outputs=2)
    x = conv(g, g.Concat(right, g.Abs(left), axis=-3))
    x = g.Mul(x, g.Sigmoid(conv(g, g.ReduceMean(x, [2, 3]))))
    x = g.Resize(g.Pad(x, [0, 0, 1, 2, 0, 0, 0, 1], mode="reflect"), "", floats(1, 1, 2, 3), mode="linear")
    operators = checked_operators(g, conv(g, x))
    assert (operators["ConvChannelsLast"], operators["Transpose"], operators["Pad"]) == (5, 2, 1)
    assert not {"Conv", "BatchNormalization", "Relu", "Add", "Sigmoid"} & set(operators)


@pytest.mark.parametrize("shape", [[None, 4, 6, 5], [None, 4, None, None], None])
def test_joined_branches_stay_channels_last(shape):
    """An Inception block and two DenseNet layers, with free sizes or not even a declared rank."""
    g = Graph()
    image = g.input(random(2, 4, 6, 5))
    g.declared[image] = shape
    x = g.Relu(conv(g, image))
    pooled = g.MaxPool(x, kernel_shape=[3, 3], pads=[1] * 4)
    x = g.Concat(conv(g, x), conv(g, g.Relu(conv(g, x))), pooled, axis=1)
    for channels in 12, 16:
        x = g.Concat(x, conv(g, g.Relu(x), channels), axis=1)
    operators = checked_operators(g, conv(g, x, 20))
    assert (operators["Concat"], operators["Transpose"]) == (3, 2)


def test_a_channels_first_part_of_proven_rank_joins_channels_last():
    g = Graph()
    x, side = (g.input(random(2, 4, 6, 5), [None, 4, 6, 5]) for _ in range(2))
    joined = g.Concat(conv(g, x), conv(g, x), g.Softmax(side, axis=1), axis=1)
    assert checked_operators(g, conv(g, joined, 12))["Transpose"] == 3


def test_a_part_of_unproven_rank_may_be_an_empty_list():
    g = Graph()
    y, empty = conv(g, g.input(random(2, 4, 6, 5))), g.input(random(0))
    g.declared[empty] = None
    g.output(y)
    expected = run_ort(g.model(), g.feeds)
    g.outputs = [g.Concat(y, empty, axis=1)]
    g.check(expected=expected)


def test_readers_of_a_channels_last_tensor():
    """All sizes are equal, so that only the values show an axis taken for another."""
    g = Graph()
    y = conv(g, g.input(random(4, 4, 4, 4)))
    g.output(y, g.Softmax(y, axis=1), g.Transpose(y, perm=[0, 3, 2, 1]), g.Flatten(y), g.Cast(y, to=BOOL))
    for shape in [(), (4,), (4, 1), (4, 1, 1), (4, 1, 1, 1), (4, 4, 4, 4), (2, 1, 1, 1, 1), (1, 1, 1, 1, 1)]:
        g.output(g.Sub(random(*shape), y), g.Max(y, g.input(random(*shape)), y))
    for axis in range(-4, 4):
        g.output(g.Concat(y, g.input(random(4, 4, 4, 4)), axis=axis))
        g.output(*g.Split(y, [1, 3], axis=axis, outputs=2), *g.Split(y, axis=axis, num_outputs=2, outputs=2))
    for axes in [[2, 3], [-1, -2], [1, 2], [3]]:
        g.output(g.ReduceMean(y, axes), g.ReduceMean(y, axes, keepdims=0))
    for mode in ["constant", "edge", "wrap"]:
        g.output(g.Pad(y, [0, 1, 2, 3, 1, 0, 0, 2], mode=mode), g.Pad(y, [1, 2], "", [1], mode=mode))
    g.output(g.Clip(y, g.input(random()), 9.0), g.Pow(y, 2), batch_norm(g, y, 4), g.GlobalMaxPool(y))
    g.output(*g.MaxPool(y, kernel_shape=[2, 3], outputs=2))
    g.output(g.AveragePool(y, kernel_shape=[3, 2], pads=[1, 0, 1, 1], strides=[2, 1], ceil_mode=1))
    g.output(g.Resize(y, "", "", [4, 4, 7, 3], mode="cubic"), g.Resize(y, "", floats(1, 2, 1, 3)))
    g.output(g.Resize(y, "", floats(2, 3), axes=[3, 2]))
    g.output(g.Add(y, g.Conv(g.input(random(4, 4, 4)), random(4, 4, 1))))
    g.check()


@pytest.mark.parametrize("opset", [7, 9, 10])
def test_old_operators_after_a_conv(opset):
    g = Graph(opset)
    y = conv(g, g.input(random(4, 4, 4, 4)))
    g.output(g.Pad(y, pads=[0, 1, 2, 3, 1, 0, 0, 2], value=2.0), g.Clip(y, min=-1.0), batch_norm(g, y, 4))
    g.output(*g.Split(y, split=[1, 3], axis=1, outputs=2), g.ReduceMean(y, axes=[2, 3]))
    scales = floats(1, 1, 2, 3)
    if opset == 7:
        g.output(g.Upsample(y, scales=scales.tolist()))
    else:
        g.output((g.Upsample if opset == 9 else g.Resize)(y, scales))
    g.check()


def test_padding_that_is_not_the_convs_own_stays():
    g = Graph()
    x, spatial = g.input(random(1, 4, 6, 6)), [0, 0, 1, 1, 0, 0, 1, 1]
    outputs = [
        conv(g, g.Pad(x, spatial, 1.0)),
        conv(g, g.Pad(x, spatial, mode="edge")),
        conv(g, g.Pad(x, [0, 1, 0, 0, 0, 0, 0, 0]), inputs=5),
        conv(g, g.Pad(x, [0, 0, -1, 0, 0, 0, 0, 1])),
        g.Conv(g.Pad(x, spatial), random(4, 4, 3, 3), auto_pad="SAME_UPPER"),
    ]
    assert checked_operators(g, *outputs)["Pad"] == 5


# ---- Tidying and simplifying ----


def test_steps_that_change_nothing_go():
    g = Graph()
    x = g.free_input(random(2, 3, 4))
    y = g.Transpose(g.Transpose(g.Mul(x, 1.0), perm=[1, 2, 0]), perm=[2, 0, 1])
    twice = g.Transpose(g.Transpose(x, perm=[1, 0, 2]), perm=[0, 2, 1])
    outputs = g.Neg(g.Expand(y, g.Shape(x))), twice
    assert checked_operators(g, *outputs) == {"Neg": 1, "Transpose": 1}


def test_steps_that_only_seem_to_change_nothing_stay():
    g = Graph()
    x, y = g.input(random(1, 3), ["n", 3]), g.input(random(4, 3), ["n", 3])
    g.output(g.Expand(x, g.Shape(y)), g.Mul(x, np.ones((1, 1, 1), np.float32)), g.Div(1.0, x))
    g.check()


def test_flattened_transpose_is_unwrapped():
    g = Graph()
    x = g.input(random(2, 3, 4, 5))
    swapped = g.Transpose(g.Reshape(x, [-1, 4, 5]), perm=[0, 2, 1])
    g.output(g.Reshape(swapped, [2, 3, 5, 4]))
    assert checked_operators(g) == {"Transpose": 1}
    other = g.Transpose(g.Reshape(x, [-1, 5, 4]), perm=[0, 2, 1])
    g.output(g.Reshape(swapped, [3, 2, 5, 4]), g.Reshape(other, [2, 3, 5, 4]))
    g.check()


def test_only_equal_nodes_are_merged():
    g = Graph()
    x = g.input(random(4, 4))
    pairs = [
        (g.Exp(x), g.Exp(x)),
        (g.Softmax(x, axis=0), g.Softmax(x, axis=1)),
        (g.Div(x, 0.0), g.Div(x, -0.0)),
        (g.Elu(x, alpha=0.5), g.Elu(x, alpha=0.6)),
    ]
    operators = checked_operators(g, *(g.Concat(a, b, axis=0) for a, b in pairs))
    assert operators == {"Exp": 1, "Softmax": 2, "Div": 2, "Elu": 2, "Concat": 4}


def test_random_nodes_are_neither_merged_nor_folded():
    g = Graph()
    g.output(g.Sub(g.RandomNormal(shape=[4]), g.RandomNormal(shape=[4])))
    assert g.operators() == {"RandomNormal": 2, "Sub": 1}


def test_views_of_constants_as_large_as_folding_allows():
    g = Graph()
    size = 2**20 - 1024
    parts = g.Split(g.ConstantOfShape([size]), g.input(np.full(64, size // 64)), outputs=64)
    g.output(g.Sum(*parts))
    g.check(())


@pytest.mark.parametrize("first", [True, False])
def test_sizes_of_an_empty_part_prove_nothing_of_a_concat(first):
    g = Graph()
    cache, new = g.input(random(1, 0, 1), [1, None, 1]), g.free_input(random(2, 3, 4))
    joined = g.Concat(*([cache, new] if first else [new, cache]), axis=1)
    length = g.Slice(g.Shape(joined), [1], [2])
    g.output(joined, g.Expand(g.Reshape(joined, g.Concat([1], length, [-1], axis=0)), [1, 1, 1]))
    g.output(g.Expand(g.ReduceSum(joined, [0, 2]), g.Shape(joined)))
    whole = g.feeds[new]
    sums = np.broadcast_to(whole.sum((0, 2), keepdims=True), whole.shape)
    g.check(expected=[whole, whole.reshape(1, 3, 8), sums])


# ---- Subgraphs ----


def branch(g, build):
    body = Graph(outer=g)
    return body.as_body({}, {build(body): FLOAT})


@pytest.mark.parametrize("constant", [False, True])
@pytest.mark.parametrize("condition", [False, True])
def test_passes_reach_into_if(condition, constant):
    g = Graph()
    x, weights = g.input(random(3, 7)), g.Transpose(random(5, 7))
    y = g.If(
        g.Not(np.array(not condition)) if constant else g.input(np.array(condition)),
        then_branch=branch(g, lambda b: gelu(b, b.Mul(b.MatMul(x, weights), 2.0))),
        else_branch=branch(g, lambda b: b.Relu(b.Mul(b.MatMul(x, weights), random(5)))),
    )
    assert checked_operators(g, y, g.MatMul(g.Neg(x), weights)) == {"Dense": 2, "Neg": 1}


def test_a_subgraph_counts_as_a_reader():
    g = Graph()
    y = dense(g, g.input(random(3, 7)))
    inner = {name: branch(g, lambda b: b.Neg(y)) for name in ("then_branch", "else_branch")}
    operators = checked_operators(g, g.Relu(y), g.If(g.input(np.array(True)), **inner))
    assert operators == {"Dense": 1, "Relu": 1, "Neg": 1}


def test_passes_reach_into_loop_without_overwriting_what_it_captures():
    g = Graph()
    start, added = g.input(random(3, 5)), g.Neg(g.input(random(3, 5)))
    body = Graph(outer=g)
    state = body.Tanh(body.Add(dense(body, "state", 5, 5), added))
    outputs = {body.Identity("go"): BOOL, state: FLOAT, body.Identity(state): FLOAT}
    definition = body.as_body({"i": INT64, "go": BOOL, "state": FLOAT}, outputs)
    operators = checked_operators(g, *g.Loop(4, np.array(True), start, body=definition, outputs=2))
    assert operators == {"Dense": 4, "Neg": 1}
