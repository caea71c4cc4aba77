"""`onnxd compose`. The expected values are ONNX Runtime's, from the separate models at their own opsets."""

import numpy as np
import onnx
import pytest
from onnx import helper, numpy_helper
from support.models import OnnxdError, assert_same, random, run_command, run_onnxd, run_ort
from support.opsets import newest_ort_opset


def parse(opset, text, ir=8):
    return onnx.parser.parse_model(f'<ir_version: {ir}, opset_import: ["" : {opset}, "local" : 1]> g {text}')


@pytest.fixture
def compose(tmp_path):
    def run(models, *flags):
        paths = [tmp_path / f"{i}.onnx" for i in range(len(models))]
        for model, path in zip(models, paths, strict=True):
            onnx.save(model, path)
        run_command("compose", *paths, "--output", tmp_path / "joined.onnx", *flags)
        onnx.checker.check_model(tmp_path / "joined.onnx", full_check=True)
        return tmp_path / "joined.onnx"

    return run


def assert_gives(path, feeds, expected):
    assert_same(run_ort(path, feeds), expected)
    assert_same(run_onnxd(path, feeds), expected)


def names(ports):
    return [port.name for port in ports]


@pytest.mark.parametrize("newest", [False, True])
def test_a_pipeline(compose, newest):
    opset = newest_ort_opset() if newest else 13
    before = parse(11, "(uint8[n, 32] raw) => (float[n, 32] y) { [a] t = Cast<to = 1>(raw) y = Clip(t) }")
    network = parse(
        9,
        "(float[b, 32] x, float[32, 9] w) => (float[b, 9] logits) { [a] t = MatMul(x, w) logits = Neg(t) }",
        3,
    )
    network.graph.initializer.append(numpy_helper.from_array(random(32, 9) / 50, "w"))
    after = parse(opset, "(float[n, 9] logits) => (float[n, 9] y) { [a] t = Softmax(logits) y = Sqrt(t) }")
    helper.set_model_props(network, {"labels": "a,b"})
    path = compose([before, network, after], "--map", "y=x", "--keep", "logits", "--external-data")
    feeds = {"raw": np.arange(64, dtype=np.uint8).reshape(2, 32)}
    (logits,) = run_ort(network, {"x": run_ort(before, feeds)[0]})
    assert_gives(path, feeds, [logits, *run_ort(after, {"logits": logits})])
    joined = onnx.load(path)
    assert (names(joined.graph.input), names(joined.graph.output)) == (["raw"], ["logits", "y"])
    assert joined.graph.output[1] == helper.make_tensor_value_info("y", 1, ["n", 9])
    assert joined.opset_import[0].version == opset and joined.metadata_props == network.metadata_props
    assert path.with_suffix(".onnx.data").stat().st_size == 32 * 9 * 4


def test_a_chain_with_equal_names_functions_and_subgraphs(compose):
    def stage(opset, body):
        return parse(
            opset,
            f"""(float[2, 3] x, bool c) => (float[2, 3] y) {{
                t = local.f<axes = [1]>(x)
                y = If<then_branch = a () => (float[2, 3] u) {{ u = Add(t, x) }},
                       else_branch = b () => (float[2, 3] u) {{ u = Softmax<axis = 0>(x) }}>(c)
            }}
            <domain: "local", opset_import: ["" : {opset}]>
            f <axes> (p) => (q) {{ q = {body}<axes: ints = @axes>(p) }}""",
        )

    models = [stage(12, "ReduceSum"), stage(13, "ReduceMax"), stage(13, "ReduceMean")]
    path = compose(models, "--map", "y=x", "--opset", 18)
    for choice in (True, False):
        feeds = {"x": random(2, 3), "c": np.array(choice)}
        expected = feeds["x"]
        for model in models:
            (expected,) = run_ort(model, feeds | {"x": expected})
        assert_gives(path, feeds, [expected])


def test_defaults_and_inputs_that_are_outputs(compose):
    first = parse(13, "(float[2] x) => (float[2] y) { y = Neg(x) }")
    second = parse(
        13,
        "(float[2] a, float[2] k) => (float[2] a, float[2] x) "
        "<float[2] a = {9, 9}, float[2] k = {1, 2}> { x = Add(a, k) }",
    )
    path, x = compose([first, second], "--map", "y=a"), random(2)
    graph = onnx.load(path).graph
    assert (names(graph.input), names(graph.output)) == (["x", "k"], ["a", "x_2"])
    assert_gives(path, {"x": x}, [-x, np.float32([1, 2]) - x])


# Each makes y of rank 4 from x of shape [2, 3, 4, 4].
OLD_NODES = {
    7: [
        "y = Upsample<scales = [1.0, 1.0, 1.5, 2.0]>(x)",
        "y, mask = Dropout<ratio = 0.3>(x)",
        "y = BatchNormalization<spatial = 1>(x, c, c, c, c)",
    ],
    9: [
        "y = Slice<starts = [1], ends = [-1], axes = [2]>(x)",
        "y, i = TopK<k = 2>(x)",
        'y = Upsample<mode = "linear">(x, grow)',
        "i = ArgMax(x) y = Scatter(x, i, row)",
        "y = Pad<pads = [0, 0, 1, 0, 0, 0, 0, 2], value = 1.5>(x)",
        "d = Cast<to = 11>(x) p = Pad<pads = [0, 0, 1, 0, 0, 0, 0, 2], value = 1.5>(d) y = Cast<to = 1>(p)",
    ],
    10: [
        "y = Resize(x, grow)",
        "y = Resize(x, shrink)",
        'y = Resize<mode = "linear">(x, shrink)',
        "y = Clip<max = 0.5>(x)",
    ],
    11: [
        *(
            f"y = {op}{axis}(x)"
            for op in ("Softmax", "LogSoftmax", "Hardmax")
            for axis in ("", "<axis = 3>", "<axis = -2>")
        ),
        *(
            f"y = Reduce{op}<axes = [1, -1]>(x)"
            for op in ["L1", "L2", "LogSumExp", "Max", "Mean", "Min", "Prod", "Sum", "SumSquare"]
        ),
        "a = Abs(x) y = ReduceLogSum<axes = [1]>(a)",
        "y = ReduceSum(x)",
        "u = Unsqueeze<axes = [0, 2]>(x) y = Squeeze<axes = [0, 2]>(u)",
        "a, y = Split<axis = 1, split = [1, 2]>(x)",
        "a, y = Split<axis = 2>(x)",
        "y = Resize(x, none, none, size)",
    ],
    17: [
        'g = Slice(x, first, two, last) y = GridSample<mode = "bicubic">(x, g)',
        "g = Slice(x, first, two, last) y = GridSample(x, g)",
        "g = Slice(x, first, two, last) y = DFT(g)",
        "w = HammingWindow(four) y = Mul(x, w)",
    ],
}
CONSTANTS = {
    "c": np.float32([1, 2, 3]),
    "grow": np.float32([1, 1, 1.5, 2.5]),
    "shrink": np.float32([1, 1, 0.6, 0.8]),
    "row": np.ones((1, 3, 4, 4), np.float32),
    "box": np.float32([[0.5, 0, 3, 2]]),
    "none": np.float32([]),
    "size": np.int64([2, 3, 6, 3]),
    "first": np.int64([0]),
    "two": np.int64([2]),
    "last": np.int64([3]),
    "four": np.array(4),
}


def old_model(opset, texts):
    model = parse(opset, "(float[2, 3, 4, 4] x) => () {}")
    model.graph.initializer.extend(numpy_helper.from_array(v, k) for k, v in CONSTANTS.items())
    for i, text in enumerate(texts):
        for node in onnx.parser.parse_graph(f"g () => () {{ {text} }}").node:
            for values in (node.input, node.output):
                values[:] = [v if v == "x" or v in CONSTANTS else f"{v}{i}" for v in values]
            model.graph.node.append(node)
        model.graph.output.append(helper.make_tensor_value_info(f"y{i}", 1, [None] * 4))
    return model


@pytest.mark.parametrize(
    ("opset", "newest"), [(o, n) for o in OLD_NODES for n in (False, True) if n or o < 13]
)
def test_raising_keeps_the_meaning(compose, opset, newest):
    model, feeds = old_model(opset, OLD_NODES[opset]), {"x": random(2, 3, 4, 4)}
    assert_gives(
        compose([model], "--opset", newest_ort_opset() if newest else 13), feeds, run_ort(model, feeds)
    )


def test_roi_align_keeps_its_coordinates(compose):
    """Apart from the others, since ONNX Runtime lacks its newest version."""
    model, feeds = old_model(10, ["y = RoiAlign(x, box, first)"]), {"x": random(2, 3, 4, 4)}
    assert_gives(compose([model], "--opset", 16), feeds, run_ort(model, feeds))


def test_raising_what_onnx_runtime_no_longer_runs(compose):
    nodes = [
        "y = Mul<broadcast = 1>(x, grow)",
        "y = Reshape<shape = [1, 1, 4, 24]>(x)",
        "y = Selu(x)",
        "y = Dropout<is_test = 1>(x)",
    ]
    x = random(2, 3, 4, 4)
    selu = np.float32(1.0507) * np.where(x > 0, x, np.float32(1.6732) * np.expm1(x))
    assert_gives(
        compose([old_model(1, nodes)], "--opset", 13),
        {"x": x},
        [x * CONSTANTS["grow"], x.reshape(1, 1, 4, 24), selu, x],
    )


@pytest.mark.parametrize(
    ("opset", "text", "message"),
    [
        (6, "[culprit] y = Add<broadcast = 1, axis = 1>(x, c)", "along an axis"),
        (9, "[culprit] d, y = Dropout(x)", "mask"),
        (10, "s = Abs(grow) [culprit] y = Resize(x, s)", "rounding"),
        (18, "[culprit] y = GroupNormalization<num_groups = 3>(x, c, c)", "each channel"),
    ],
)
def test_a_change_of_meaning_names_the_node(compose, tmp_path, opset, text, message):
    after = parse(21, "(float[a, b, c, d] y0) => (float[a, b, c, d] z) { z = Neg(y0) }")
    with pytest.raises(OnnxdError, match=f"model 1: node 'culprit' .*{message}.*opset 21"):
        compose([old_model(opset, [text]), after])
    assert not list(tmp_path.glob("joined*"))


@pytest.mark.parametrize(
    ("declared", "flags", "message"),
    [
        (
            "int64[n, 3] y",
            (),
            r"node 'maker'.* tensor\(float\) \[n, 3\], but .*node 'reader'.* tensor\(int64\)",
        ),
        ("float[n, 4] y", (), r"node 'maker'.*\[n, 3\], but .*node 'reader'.*\[n, 4\]"),
        ("float[n] y", (), r"node 'reader'.*\[n\]"),
        ("float[n, 3] q", (), r"(?s)nothing joins model 2.*model 1 takes 'x' and gives 'y'"),
        ("float[n, 3] q", ("--map", "yy=q"), "no output 'yy' comes before an input 'q'"),
        ("float[n, 3] y", ("--keep", "t"), "no output 't' to keep"),
        ("float[n, 3] y", ("--opset", 12), "13, which cannot be lowered to 12"),
    ],
)
def test_refusals(compose, declared, flags, message):
    first = parse(13, "(float[n, 3] x) => (float[] y) { [maker] y = Neg(x) }")
    second = parse(13, f"({declared}) => (float[] z) {{ [reader] z = Cast<to = 1>({declared[-1]}) }}")
    with pytest.raises(OnnxdError, match=message):
        compose([first, second], *flags)


def test_raising_the_first_upsample(compose):
    text = "(float[1, 1, 2, 2] x) => (float[1, 1, 4, 6] y) "
    model = parse(1, text + "{ y = Upsample<height_scale = 2.0, width_scale = 3.0>(x) }")
    x = random(1, 1, 2, 2)
    assert_gives(compose([model], "--opset", 13), {"x": x}, [x.repeat(2, 2).repeat(3, 3)])


def test_raising_a_broken_function_that_nothing_calls(compose):
    model = parse(
        7,
        "(float[2] x) => (float[2] y) { y = Neg(x) } "
        '<domain: "local", opset_import: ["" : 7]> Unused (a) => (b) { b = Upsample(a) }',
    )
    with pytest.raises(OnnxdError, match=r"'b' \(Upsample\): it has too few inputs"):
        compose([model], "--opset", 13)
