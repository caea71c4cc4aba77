"""Sequences, optionals and the operators that call subgraphs."""

import numpy as np
import onnx.parser
import pytest
from support.arrays import filled, ints
from support.models import OnnxdError, assert_same, check_model, run_onnxd

BOTH_WAYS = pytest.mark.parametrize("flags", [(), ("--no-optimize",)])


def parse(graph, opset=21):
    return onnx.parser.parse_model(f'<ir_version: 10, opset_import: ["": {opset}]> {graph}')


def arrays(**values):
    return {name: np.asarray(value) for name, value in values.items()}


COUNTING = parse("""
    g (int64 trips, bool go, float[3] x, float[3] step, string[2] word)
        => (float[3] last, float[?, 3] all, string[?, 2] words) {
        last, all, words = Loop(trips, go, x) <body = b (int64 i, bool c, float[3] sum)
            => (bool more, float[3] next, float[3] item, string[2] text) {
            limit = Constant <value_int = 10> ()
            more = Less(i, limit)
            next = Add(sum, step)
            item = Neg(sum)
            number = Cast <to = 8> (i)
            text = StringConcat(word, number)
        }>
    }""")


@BOTH_WAYS
@pytest.mark.parametrize(
    ("trips", "go", "count"), [(0, True, 0), (-1, True, 0), (5, False, 0), (7, True, 7), (99, True, 11)]
)
def test_loop(trips, go, count, flags):
    x, step = filled(3), filled(3)
    feeds = arrays(trips=trips, go=go, x=x, step=step, word=np.array(["a", ""], object))
    sums = x + np.arange(count + 1, dtype=np.float32)[:, None] * step
    words = np.array([[f"a{i}", f"{i}"] for i in range(count)], object).reshape(count, 2)
    assert_same(run_onnxd(COUNTING, feeds, *flags), [sums[-1], -sums[:-1], words])


def test_a_counted_loop_ignores_the_condition_of_its_body():
    model = parse("""
        g (int64 trips) => (int64[?, 1] y) {
            y = Loop(trips, "") <body = b (int64[1] i, bool c) => (bool never, int64[1] item) {
                never = Constant <value = bool {0}> ()
                item = Identity(i)
            }>
        }""")
    assert_same(run_onnxd(model, arrays(trips=3)), [ints([0], [1], [2])])


@BOTH_WAYS
def test_nested_bodies_read_outer_names(flags):
    model = parse("""
        g (int64 trips, float[2] x) => (float[?] y) <float[2] weight = {2, 3}, int64 two = {2}> {
            y = Loop(trips, "", x) <body = b (int64 i, bool c, float[?] v) => (bool c, float[?] next) {
                rest = Mod(i, two)
                odd = Cast <to = 9> (rest)
                next = If(odd) <
                    then_branch = t () => (float[?] longer) { longer = Concat <axis = 0> (v, weight) },
                    else_branch = e () => (float[?] other) { other = Concat <axis = 0> (x, v) }>
            }>
        }""")
    check_model(model, arrays(trips=5, x=filled(2)), flags=flags)


def test_a_sequence_grown_in_a_loop_leaves_its_source_alone():
    model = parse("""
        g (int64 trips, int64 x) => (int64[?] grown, int64[?] source) {
            start = SequenceConstruct(x)
            all = Loop(trips, "", start) <body = b (int64 i, bool c, seq(int64) s)
                => (bool c, seq(int64) next) {
                next = SequenceInsert(s, i)
            }>
            grown = ConcatFromSequence <axis = 0, new_axis = 1> (all)
            source = ConcatFromSequence <axis = 0, new_axis = 1> (start)
        }""")
    assert_same(run_onnxd(model, arrays(trips=20_000, x=-1)), [np.arange(-1, 20_000), ints(-1)])


@BOTH_WAYS
def test_editing_a_sequence_leaves_other_readers_alone(flags):
    model = parse("""
        g (string[4, 2] x, string[?] item)
            => (seq(string[?]) b, seq(string[?]) c, seq(string[?]) d, int64 length)
            <int64 one = {1}, int32 back = {-2}> {
            rows = SplitToSequence <keepdims = 0, axis = 1> (x)
            a = SequenceInsert(rows, item, one)
            b = SequenceInsert(a, item, back)
            c = SequenceErase(a, back)
            shorter = SequenceErase(c)
            d = SequenceInsert(shorter, item)
            length = SequenceLength(a)
        }""")
    x, item = filled(4, 2, dtype=object), filled(1, dtype=object)
    first, second = x.T
    expected = [[first, item, item, second], [first, second], [first, item], np.int64(3)]
    assert_same(run_onnxd(model, arrays(x=x, item=item), *flags), expected)


@BOTH_WAYS
@pytest.mark.parametrize("present", [True, False])
def test_branches_may_differ_in_being_optional(present, flags):
    model = parse("""
        g (bool present, float[2] x) => (bool has) {
            maybe = If(present) <
                then_branch = t () => (float[2] value) { value = Neg(x) },
                else_branch = e () => (optional(float[2]) none) {
                    none = Optional <type: type_proto = float[2]> ()
                }>
            has = OptionalHasElement(maybe)
        }""")
    assert_same(run_onnxd(model, arrays(present=present, x=filled(2)), *flags), [np.bool_(present)])


SCAN = parse("""
    g (float[2, 3] s, float[2, ?, 3] a, float[?, 3] b)
        => (float[2, 3] last, float[2, 3, ?] y, float[?, 2, 3] z) {
        last, y, z = Scan(s, a, b) <
            num_scan_inputs = 2, scan_input_axes = [-2, 0], scan_input_directions = [0, 1],
            scan_output_axes = [-1, 0], scan_output_directions = [1, 0],
            body = step (float[2, 3] state, float[2, 3] p, float[3] q)
                => (float[2, 3] next, float[2, 3] u, float[2, 3] v) {
                next = Add(state, p)
                u = Mul(next, q)
                v = Identity(state)
            }>
    }""")


@pytest.mark.parametrize("length", [0, 1, 5])
def test_scan_axes_and_directions(length):
    s, a, b = filled(2, 3), filled(2, length, 3), filled(length, 3)
    states = np.concatenate([s[None], a.swapaxes(0, 1)]).cumsum(0)
    products = states[1:] * b[::-1, None]
    assert_same(
        run_onnxd(SCAN, arrays(s=s, a=a, b=b)), [states[-1], np.moveaxis(products[::-1], 0, -1), states[:-1]]
    )


BATCHED_SCAN = parse(
    """
    g (int64[?] lengths, float[?, 2] s, float[?, 4, 2] x) => (float[?, 2] last, float[?, 4, 2] y) {
        last, y = Scan(lengths, s, x) <
            num_scan_inputs = 1, directions = [1],
            body = step (float[2] state, float[2] item) => (float[2] next, float[2] out) {
                next = Add(state, item)
                out = Identity(next)
            }>
    }""",
    opset=8,
)


@pytest.mark.parametrize("lengths", [(0, 4, 2), ()])
def test_batched_scan_pads_short_sequences(lengths):
    s, x = filled(len(lengths), 2), filled(len(lengths), 4, 2)
    last, y = s.copy(), np.zeros_like(x)
    for sample, length in enumerate(lengths):
        y[sample, :length] = s[sample] + x[sample, :length][::-1].cumsum(0)
        last[sample] += x[sample, :length].sum(0)
    assert_same(run_onnxd(BATCHED_SCAN, arrays(lengths=ints(*lengths), s=s, x=x)), [last, y])


@pytest.mark.parametrize("length", [0, 7])
def test_sequence_map(length):
    model = parse("""
        g (float[?] x, float bias, float scale, int64 size) => (seq(float[?]) y) {
            parts = SplitToSequence(x, size)
            y = SequenceMap(parts, bias) <body = b (float[?] part, float shift) => (float[?] out) {
                scaled = Mul(part, scale)
                out = Add(scaled, shift)
            }>
        }""")
    x = filled(length)
    feeds = arrays(x=x, bias=np.float32(1), scale=np.float32(2), size=3)
    assert_same(run_onnxd(model, feeds), [[x[i : i + 3] * 2 + 1 for i in range(0, length, 3)]])


@pytest.mark.parametrize(
    ("nodes", "message"),
    [
        ("s = SequenceConstruct(x) y = SequenceAt(s, n)", "position 2"),
        ("s = SequenceConstruct(x) t = SequenceInsert(s, x, n) y = SequenceAt(t, n)", "position 2"),
        ("s = SequenceConstruct(x) t = SequenceInsert(s, n) y = SequenceAt(t, n)", "int64.*inserted"),
        ("s = SequenceEmpty() t = SequenceErase(s) y = SequenceAt(t, n)", "sequence of 0"),
        ("s = SequenceEmpty() y = ConcatFromSequence <axis = 0> (s)", "empty"),
        ("z = Sub(n, n) s = SplitToSequence(x, z) y = SequenceAt(s, n)", "length 0"),
        ("o = Optional <type: type_proto = float[?]> () y = OptionalGetElement(o)", "no value"),
        (
            "c = Less(x, x) y = If(c) <then_branch = t () => (a) { a = Neg(x) },"
            " else_branch = e () => (b) { b = Abs(x) }>",
            r"cond.*\[3\]",
        ),
        (
            "c = Less(n, n) y = If(c) <then_branch = t () => (a) { a = Neg(x) },"
            " else_branch = e () => (b) { b = Abs(n) }>",
            "float.*then_branch.*int64",
        ),
        ('y = Loop(n, "", x) <body = b (i, c, v) => (c, i) {}>', "state 0.*float.*int64"),
        ('y = Loop(n, "", x) <body = b (i, c, v) => (c) {}>', "2 outputs"),
        (
            'z, y = Loop(n, "", x) <body = b (i, c, v) => (c, w, v) { w = Concat <axis = 0> (v, v) }>',
            r"iteration 1.*\[3\] and \[6\]",
        ),
        ("y = Scan(x) <num_scan_inputs = 2, body = b (v) => (v) {}>", "num_scan_inputs 2"),
        (
            "w = Concat <axis = 0> (x, x) y = Scan(x, w) <num_scan_inputs = 2, body = b (u, v) => (v) {}>",
            r"\[6\].*size 3",
        ),
    ],
)
def test_faults_are_named(nodes, message):
    model = parse(f"g (float[?] x, int64 n) => (y) {{ {nodes} }}")
    with pytest.raises(OnnxdError, match=f"node.*{message}"):
        run_onnxd(model, arrays(x=filled(3), n=2))


@BOTH_WAYS
@pytest.mark.parametrize("trips", [0, 3])
def test_an_undeclared_scan_output_joins_a_matrix(trips, flags):
    model = parse("""
        g (int64 trips, bool go, float[2, 2] m, float[2] row) => (before, after, listed) {
            rows = Loop(trips, go) <body = b (int64 i, bool c) => (bool more, item) {
                more = Identity(c)
                item = Neg(row)
            }>
            before = Concat <axis = 0> (rows, m)
            after = Concat <axis = -2> (m, rows, m)
            parts = SequenceConstruct(rows, m)
            listed = ConcatFromSequence <axis = -2> (parts)
        }""")
    check_model(model, arrays(trips=trips, go=True, m=filled(2, 2), row=filled(2)), flags=flags)
