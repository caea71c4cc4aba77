"""Models of several nodes: subgraphs, sequences, functions, and what each pass looks for."""

import numpy as np
from onnx import AttributeProto, TensorProto, helper, numpy_helper
from support.graphs import Graph

from fuzz.seeds.models import OPSETS, f32, indices, one, pack, ramp, strings, u8

FLOAT, BOOL, INT64 = TensorProto.FLOAT, TensorProto.BOOL, TensorProto.INT64
SCALE, ZERO = np.float32(0.5), np.uint8(3)
BUILDERS = []


def seed(x, opset=OPSETS[""]):
    """Registers a function from a graph and the name of its input `x` to the names of the outputs."""
    return lambda build: BUILDERS.append((build, x, opset))


def body(g, inputs, build):
    inner = Graph(outer=g)
    return inner.as_body(inputs, dict.fromkeys(build(inner, *inputs), FLOAT))


# ---- Control flow and containers ----


@seed(f32(3, 5))
def branches(g, x):
    then, otherwise = body(g, {}, lambda b: [b.MatMul(x, f32(5, 2))]), body(g, {}, lambda b: [b.Neg(x)])
    return [g.If(g.input(np.array(True)), then_branch=then, else_branch=otherwise)]


@seed(f32(3, 5))
def loop(g, x):
    def step(b, i, go, state):
        return [b.Identity(go), b.Add(state, x), b.Gather(x, i)]

    return g.Loop(3, np.array(True), x, body=body(g, {"i": INT64, "go": BOOL, "s": FLOAT}, step), outputs=2)


@seed(strings("a", "bc"))
def loop_over_a_sequence(g, x):
    def step(b, _, go, state):
        return [b.Identity(go), b.SequenceInsert(state, x), b.StringConcat(x, x)]

    definition = body(g, {"i": INT64, "go": BOOL, "s": FLOAT}, step)
    return g.Loop(3, "", g.SequenceEmpty(dtype=TensorProto.STRING), body=definition, outputs=2)


def running_sum(g):
    return body(g, {"s": FLOAT, "item": FLOAT}, lambda b, state, item: [b.Add(state, item), b.Neg(state)])


@seed(f32(3, 5))
def scan(g, x):
    return g.Scan(f32(5), x, body=running_sum(g), num_scan_inputs=1, outputs=2)


@seed(f32(2, 3, 5), opset=8)
def batched_scan(g, x):
    return g.Scan([3, 1], f32(2, 5), x, body=running_sum(g), num_scan_inputs=1, outputs=2)


@seed(f32(3, 5))
def sequences(g, x):
    items = g.SequenceErase(g.SequenceInsert(g.SequenceConstruct(x, x), x, 1), -1)
    return [g.SequenceAt(items, 1), g.SequenceLength(items), g.ConcatFromSequence(items, axis=1, new_axis=1)]


@seed(f32(3, 5))
def sequence_map(g, x):
    double = body(g, {"item": FLOAT}, lambda b, item: [b.Add(item, item)])
    return [g.SequenceMap(g.SplitToSequence(x, [1, 4], axis=1), body=double)]


@seed(f32(3))
def optionals(g, x):
    none = g.Optional(type=helper.make_tensor_type_proto(FLOAT, None))
    return [g.OptionalGetElement(g.Optional(x)), g.OptionalHasElement(none), none]


@seed(f32(1, 2, 3, 4))
def modified_attention(g, x):
    halve = body(g, {"scores": FLOAT}, lambda b, scores: [b.Mul(scores, 0.5)])
    return [g.FlexAttention(x, x, x, score_mod=halve, prob_mod=halve, domain="ai.onnx.preview")]


# ---- Passes ----


@seed(f32(3, 5))
def gelu(g, x):
    return [g.Mul(g.Mul(x, g.Add(g.Erf(g.Div(x, 2**0.5)), 1.0)), 0.5)]


@seed(f32(3, 5))
def tanh_gelu(g, x):
    inner = g.Mul(g.Add(x, g.Mul(g.Pow(x, 3.0), 0.044715)), (2 / np.pi) ** 0.5)
    return [g.Mul(g.Mul(x, 0.5), g.Add(1.0, g.Tanh(inner)))]


@seed(f32(3, 5))
def swishes(g, x):
    return [g.Mul(x, g.Sigmoid(g.Mul(x, 1.7))), g.Div(g.Mul(x, g.Clip(g.Add(x, 3.0), 0.0, 6.0)), 6.0)]


@seed(f32(2, 3, 5))
def layer_norm(g, x):
    centred = g.Sub(x, g.ReduceMean(x, [-1]))
    deviation = g.Sqrt(g.Add(g.ReduceMean(g.Pow(centred, 2.0), [-1]), 0.01))
    return [g.Add(g.Mul(g.Div(centred, deviation), f32(5)), f32(5))]


@seed(f32(3, 5))
def rms_norm(g, x):
    return [g.Mul(f32(5), g.Mul(g.Reciprocal(g.Sqrt(g.Add(0.1, g.ReduceMean(g.Mul(x, x), [-1])))), x))]


@seed(f32(1, 3, 8))
def attention(g, x):
    def heads(order):
        return g.Transpose(g.Reshape(g.Neg(x), [0, 0, 2, 4]), perm=order)

    scores = g.Add(g.Div(g.MatMul(heads([0, 2, 1, 3]), heads([0, 2, 3, 1])), 2.0), g.input(f32(1, 1, 1, 3)))
    mixed = g.MatMul(g.Softmax(scores, axis=-1), heads([0, 2, 1, 3]))
    return [g.Reshape(g.Transpose(mixed, perm=[0, 2, 1, 3]), [0, 0, 8])]


@seed(f32(2, 3, 5))
def plain_attention(g, x):
    scores = g.Where(g.input(f32(3, 4) > 1), g.MatMul(x, g.input(f32(2, 5, 4))), -np.inf)
    return [g.MatMul(g.Softmax(scores, axis=-1), g.input(f32(2, 4, 6)))]


@seed(f32(3, 5))
def dense(g, x):
    y = g.BatchNormalization(g.Mul(g.Add(g.MatMul(x, f32(5, 7)), f32(7)), f32(7)), *[f32(7)] * 4)
    return [g.Relu(g.Add(y, g.input(f32(3, 7))))]


@seed(f32(2, 3, 6, 5))
def convolution(g, x):
    y = g.Conv(g.Pad(x, [0, 0, 1, 0, 0, 0, 1, 2]), f32(4, 3, 3, 3), f32(4))
    return [g.Clip(g.Add(g.BatchNormalization(y, *[f32(4)] * 4), g.input(f32(2, 4, 6, 5))), 0.0, 6.0)]


def pointwise(g, x, inputs=3, outputs=4):
    return g.Conv(x, f32(outputs, inputs, 1, 1))


@seed(f32(2, 3, 6, 5))
def channels_last_pools(g, x):
    y = g.MaxPool(pointwise(g, x), kernel_shape=[2, 2], strides=[2, 1])
    return [g.GlobalAveragePool(g.AveragePool(y, kernel_shape=[2, 3])), g.ReduceMean(y, [2, 3])]


@seed(f32(2, 3, 6, 5))
def channels_last_movement(g, x):
    left, right = g.Split(g.PRelu(pointwise(g, x), f32(4, 1, 1)), [1, 3], axis=1, outputs=2)
    y = g.Pad(g.Concat(right, left, axis=1), [0, 0, 1, 2, 0, 0, 0, 1], mode="edge")
    return [g.Resize(y, "", np.float32([1, 1, 2, 1.5]), mode="linear")]


@seed(f32(1, 1, 18, 17))
def winograd(g, x):
    """The large tensors are made by the model, which keeps the file small."""
    weights = g.Expand(f32(3, 3), [32, 32, 3, 3])
    return [g.Conv(g.Expand(x, [1, 32, 1, 1]), weights, pads=[1] * 4)]


@seed(f32(1, 3, 6, 5))
def bottleneck(g, x):
    wide = g.Relu(pointwise(g, x, 3, 16))
    return [g.Add(pointwise(g, g.Relu(g.Conv(wide, f32(16, 1, 3, 3), group=16, pads=[1] * 4)), 16, 3), x)]


@seed(u8(1, 4, 6, 5))
def quantized_convolution(g, x):
    weights = g.DequantizeLinear(ramp(np.int8, 8, 4, 3, 3), f32(8), np.zeros(8, np.int8), axis=0)
    y = g.Conv(g.DequantizeLinear(x, SCALE, ZERO), weights, f32(8), pads=[1] * 4)
    return [g.QuantizeLinear(y, SCALE, ZERO)]


@seed(f32(3, 5))
def dynamic_quantization(g, x):
    quantized, scale, zero = g.DynamicQuantizeLinear(x, outputs=3)
    sums = g.Cast(g.MatMulInteger(quantized, ramp(np.int8, 5, 7), zero), to=FLOAT)
    return [g.Relu(g.Add(g.Mul(sums, g.Mul(scale, f32(7))), f32(7)))]


@seed(f32(2, 3, 4, 5))
def transposes(g, x):
    swapped = g.Reshape(g.Transpose(g.Reshape(x, [-1, 4, 5]), perm=[0, 2, 1]), [2, 3, 5, 4])
    return [g.Expand(g.Transpose(g.Mul(swapped, 1.0), perm=[0, 1, 3, 2]), g.Shape(x))]


@seed(f32(2, 3, 5))
def shape_arithmetic(g, x):
    sizes = g.Shape(g.free_input(f32(2, 3, 5)))
    rows = g.Unsqueeze(g.Mul(g.Gather(sizes, 0), g.Gather(sizes, 1)), [0])
    shape = g.Concat(rows, g.Div(g.Slice(sizes, [2], [3]), [1]), axis=0)
    shape = g.Where(
        g.Equal(shape, [-1]), g.ConstantOfShape([2], value=numpy_helper.from_array(indices(2, 1))), shape
    )
    return [g.Reshape(x, shape), g.Range(0, g.Squeeze(rows), 1), g.Tile(f32(1, 1), shape)]


@seed(f32(2, 3))
def rows_by_number(g, x):
    """How exporters index a mask, which the batching analysis follows."""
    rows = g.Unsqueeze(g.Range(0, g.Gather(g.Shape(x), 0), 1), [1])
    columns = g.Cast(g.Slice(x, [0], [1], [1]), to=INT64)
    return [
        g.Gather(g.Reshape(x, [-1]), g.Add(g.Mul(rows, 3), [[0, 2]])),
        g.GatherND(x, g.Concat(rows, columns, axis=1)),
    ]


# ---- Parts of the file format ----


def with_a_function():
    elu = helper.make_node("Elu", ["a"], ["b"])
    elu.attribute.add(name="alpha", ref_attr_name="slope", type=AttributeProto.FLOAT)
    imports = [helper.make_opsetid("", OPSETS[""]), helper.make_opsetid("own", 1)]
    inner = helper.make_function("own", "Inner", ["a"], ["b"], [elu], imports, ["slope"])
    call = helper.make_node("Inner", ["a"], ["b"], domain="own", slope=0.5)
    outer = helper.make_function("own", "Outer", ["a", "unused"], ["b"], [call], imports)
    node = helper.make_node("Outer", ["x"], ["y"], domain="own")
    return pack([node], {"x": f32(3)}, ["x"], ["y"], {"own": 1}, [inner, outer])


def with_a_sparse_initializer():
    model = one("Add", f32(2, 3), f32(2, 3))
    del model.graph.initializer[1]
    values, places = numpy_helper.from_array(f32(2), "x1"), numpy_helper.from_array(indices(2, 2, 2))
    model.graph.sparse_initializer.append(helper.make_sparse_tensor(values, places, [2, 3]))
    return model


def with_typed_fields():
    for dtype in (
        FLOAT,
        INT64,
        TensorProto.DOUBLE,
        TensorProto.UINT32,
        TensorProto.FLOAT16,
        TensorProto.INT4,
    ):
        yield one("Constant", value=helper.make_tensor("", dtype, [3], [1, 2, 3]))


def models():
    for build, x, opset in BUILDERS:
        g = Graph(opset)
        outputs = build(g, g.input(x))
        model = pack(g.nodes, g.constants | g.feeds, g.feeds, outputs, {"": opset})
        for declared in model.graph.input:
            if None in g.declared[declared.name]:
                for size in declared.type.tensor_type.shape.dim:
                    size.Clear()
        yield model
    yield with_a_function()
    yield with_a_sparse_initializer()
    yield from with_typed_fields()
