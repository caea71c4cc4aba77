"""Sequences, optionals and control flow."""

import numpy as np
from onnx import TensorProto, helper

from differential.case import graphs
from differential.compare import Closeness
from differential.draw import between, chance, flag, maybe, normal, pick, replaced, shape, values

FLOAT, INT64, BOOL = TensorProto.FLOAT, TensorProto.INT64, TensorProto.BOOL


def position(length):
    return np.array(between(-length, length - 1), pick(np.int32, np.int64))


@graphs(6, Closeness.EXACT)
def sequence_edits(g):
    dims, dtype, length = shape(1, 3, limit=100), pick("f4", "i8", "f8", "?"), between(1, 4)

    def item():
        return g.fed_or_constant(values(dims, dtype), 0.3)

    sequence = g.SequenceConstruct(*(item() for _ in range(length)))
    for _ in range(between(0, 4)):
        place = [g.fed_or_constant(position(length))] * between(0, 1)
        grows = length == 1 or chance(0.5)
        sequence = g.SequenceInsert(sequence, item(), *place) if grows else g.SequenceErase(sequence, *place)
        length += 1 if grows else -1
    joined = g.ConcatFromSequence(sequence, axis=between(-len(dims), len(dims) - 1), new_axis=flag())
    g.output(sequence, joined, g.SequenceLength(sequence), g.SequenceAt(sequence, position(length)))


@graphs(3, Closeness.EXACT)
def sequence_of_parts(g):
    dims = shape(1, 3, empty=False, limit=100)
    axis = between(-len(dims), len(dims) - 1)
    cut = between(0, dims[axis])
    split = pick([], [np.array(between(1, 4))], [[cut, dims[axis] - cut]])
    parts = g.SplitToSequence(g.fed(values(dims)), *split, axis=axis, keepdims=None if split else flag())
    if chance(0.4):
        body = g.inner()
        item = body.name("item")
        result = body.Max(item, g.fed_or_constant(values([])))
        parts = g.SequenceMap(parts, body=body.as_body({item: FLOAT}, {result: FLOAT}))
    g.output(parts)


@graphs(1, Closeness.EXACT)
def optional(g):
    x = g.fed(values(shape()))
    g.arguments = {"empty": chance(0.3)}
    empty = g.Optional(type=helper.make_tensor_type_proto(FLOAT, None))
    g.output(
        g.OptionalHasElement(empty if g.arguments["empty"] else pick(g.Optional(x), x)),
        g.OptionalGetElement(pick(g.Optional(x), x)),
    )


def next_state(body, state, operand, width):
    return pick(
        lambda: body.Add(state, operand),
        lambda: body.Tanh(body.Add(body.MatMul(state, normal([width, width], 0.5 / width**0.5)), operand)),
        lambda: body.Identity(state),
        lambda: body.Identity(operand),
    )()


@graphs(6)
def loop(g):
    dims, body = shape(1, 3, empty=False, limit=100), g.inner()
    turn, going, state = (body.name(word) for word in ("turn", "going", "state"))
    result = next_state(body, state, g.fed_or_constant(normal(dims)), dims[-1])
    emitted = body.Mul(pick(state, result), body.Cast(turn, to=FLOAT))
    goes_on = body.Less(turn, g.fed_or_constant(np.array(between(0, 5))))
    graph = body.as_body(
        {turn: INT64, going: BOOL, state: FLOAT}, {goes_on: BOOL, result: FLOAT, emitted: FLOAT}
    )
    trips = g.fed_or_constant(np.array(between(1, 5))) if chance(0.8) else ""
    g.output(*g.Loop(trips, g.fed_or_constant(np.array(True)), g.fed(normal(dims)), body=graph, outputs=2))


@graphs(5)
def scan(g):
    dims, body = shape(1, 3, empty=False, limit=100), g.inner()
    state, item = body.name("state"), body.name("item")
    result = next_state(body, state, item, dims[-1])
    graph = body.as_body({state: FLOAT, item: FLOAT}, {result: FLOAT, body.Neg(result): FLOAT})
    axis = pick(0, between(0, len(dims)))
    items = g.fed(normal(replaced([*dims[:axis], 0, *dims[axis:]], axis, between(1, 5))))
    options = {f"scan_{side}_directions": maybe([0], [1]) for side in ("input", "output")}
    options |= {"scan_input_axes": [axis], "scan_output_axes": maybe([between(0, len(dims))])}
    g.output(
        *g.Scan(g.fed_or_constant(normal(dims)), items, body=graph, num_scan_inputs=1, outputs=2, **options)
    )
