"""The limits of docs/operator-notes.md and docs/quantization.md, from both sides."""

import numpy as np
import pytest
from limits.test_model_files import cap_on_memory_and_time  # noqa: F401
from onnx import numpy_helper
from support.graphs import Graph
from support.models import OnnxdError, assert_same, check_node, random, run_node
from support.quantized import dequantized


def texts(*items):
    return np.array(items, object)


def alive_at_once(count):
    """Too much for the backtracking matcher, and then a state for each `a` that the count has passed."""
    return f"(a|b)*a.{{{count // 2}}}.{{{count // 2}}}"


PATTERNS = {
    "repetition": ("a{1000}", "a{1001}", "a" * 1000, "no such repetition"),
    "nesting": ("(" * 250 + "a" + ")" * 250, "(" * 251 + "a" + ")" * 251, "a", "deeper than 250"),
    "folded classes": ("(?i)" + r"\p{Nl}" * 100, "(?i)" + r"\p{Nl}" * 101, "Ⅳ" * 100, "more than 100"),
    "length": ("a" * 32_000, "a" * 33_000, "a" * 32_000, "too large"),
    "states": (alive_at_once(950), alive_at_once(1050), "b" * 50_000 + "a" * 1100, "too complex"),
}


@pytest.mark.parametrize("limit", PATTERNS)
def test_patterns(limit):
    inside, outside, text, message = PATTERNS[limit]
    assert_same(run_node("RegexFullMatch", [texts(text, "c")], pattern=inside), [[True, False]])
    with pytest.raises(OnnxdError, match=message):
        run_node("RegexFullMatch", [texts(text)], pattern=outside)


@pytest.mark.parametrize("repeat", ["+", "{0,}", "{2,}", "{3,}?"])
def test_an_open_repetition_keeps_one_state_however_long_the_text(repeat):
    x = texts("ab" * 50_000 + "c", "ab" * 50_000 + "1c", "c", "zc", "zzc", "zzzc")
    check_node("RegexFullMatch", [x], pattern=f"(a|b)*[a-z]{repeat}c")


def regions(op, corner):
    box, image = np.float32([[0, 0, corner, 0]]), np.ones((1, 1, 1, 1), np.float32)
    if op == "RoiAlign":
        return run_node(op, [image, box, np.int64([0])], mode="max", opset=10)
    return run_node(op, [image, np.insert(box, 0, 0, axis=1)], pooled_shape=[1, 1])


@pytest.mark.parametrize("op", ["RoiAlign", "MaxRoiPool"])
def test_coordinates_of_regions(op):
    assert_same(regions(op, 2**20), [np.ones((1, 1, 1, 1), np.float32)])
    with pytest.raises(OnnxdError, match="more than 1048576 pixels"):
        regions(op, 2**20 + 1)


@pytest.mark.parametrize("mode", ["avg", "max"])
def test_boxes_far_larger_than_the_image(mode):
    """Each box has millions of samples along each axis. Visiting them all would pass the cap on time."""
    image, sizes = random(1, 2, 5, 7), {"mode": mode, "output_height": 2, "output_width": 3}
    boxes = np.float32([[-90.5, -70, 200, 31], [3, 2, 500, 9], [-300, -8, 0.2, 4], [-0.5, -1, 7.6, 5.7]])
    check_node("RoiAlign", [image, boxes, np.zeros(4, np.int64)], atol=1e-7, opset=16, **sizes)
    boxes = np.tile(np.float32([-1e6, -1e6, 1e6, 1e6]), (100_000, 1))
    (pooled,) = run_node("RoiAlign", [image, boxes, np.zeros(len(boxes), np.int64)], **sizes)
    assert pooled.shape == (len(boxes), 2, 2, 3) and pooled.any() and not pooled[..., [0, 2]].any()


def test_sampling_ratio():
    inputs = [random(1, 1, 4, 4), np.float32([[0.5, 1, 3, 3.5]]), np.int64([0])]
    check_node("RoiAlign", inputs, atol=1e-3, opset=16, sampling_ratio=256)
    with pytest.raises(OnnxdError, match=r"sampling_ratio is 257, outside \[0, 256\]"):
        run_node("RoiAlign", inputs, sampling_ratio=257)


IMPULSE = np.ones((1, 1, 1), np.float32)


@pytest.mark.slow
def test_the_longest_transform():
    (spectrum,) = run_node("DFT", [IMPULSE, np.int64(2**24)], ("--threads", 1), onesided=1)
    assert spectrum.shape == (1, 2**23 + 1, 2) and (spectrum == [1, 0]).all()


def test_a_longer_transform():
    length = np.int64(2**24 + 1)
    for op, inputs in ("DFT", [IMPULSE, length]), ("STFT", [IMPULSE, np.int64(1), None, length]):
        with pytest.raises(OnnxdError, match="over the limit of 16777216"):
            run_node(op, inputs)


def shared_chain(depth, trees):
    """Every tree is the same chain of splits, which a 0 leaves at once."""
    return {
        "domain": "ai.onnx.ml",
        "ml_opset": 5,
        "n_targets": 1,
        "tree_roots": [0] * trees,
        "nodes_modes": numpy_helper.from_array(np.zeros(depth, np.uint8)),
        "nodes_splits": numpy_helper.from_array(np.full(depth, 0.5, np.float32)),
        "nodes_featureids": [0] * depth,
        "nodes_trueleafs": [1] * depth,
        "nodes_truenodeids": [0] * depth,
        "nodes_falseleafs": [0] * (depth - 1) + [1],
        "nodes_falsenodeids": [*range(1, depth), 0],
        "leaf_targetids": [0],
        "leaf_weights": numpy_helper.from_array(np.float32([1])),
    }


def test_the_depths_of_trees():
    x = np.float32([[0]])
    assert_same(run_node("TreeEnsemble", [x], **shared_chain(2**14, 2**14)), [x + 2**14])
    with pytest.raises(OnnxdError, match=r"depths add up to \d+, over the limit of 268435456"):
        run_node("TreeEnsemble", [x], **shared_chain(2**14, 2**14 + 1))


@pytest.mark.parametrize(("depth", "in_bytes"), [(33_025, True), (33_026, False)])
def test_sums_too_long_for_32_bits_stay_float(depth, in_bytes):
    g = Graph()
    w, zero = np.full((2, depth, 1, 1), 255, np.uint8), np.uint8(0)
    g.output(g.Conv(dequantized(g, g.input(w[:1]), 1, zero), dequantized(g, w, 1, zero)))
    rows = dequantized(g, g.input(w[:1, :, 0, 0]), 1, zero)
    g.output(g.Gemm(rows, dequantized(g, w[:, :, 0, 0], 1, zero), transB=1))
    total = np.float32(255 * 255 * depth)
    g.check(tolerance=1e-3, expected=[np.full((1, 2, 1, 1), total), np.full((1, 2), total)])
    assert ("IntegerProduct" in g.operators()) == in_bytes


@pytest.mark.parametrize(
    ("k", "n", "is_rounded"),
    [(128, 128, True), (127, 129, False), (64, 300, True), (63, 300, False), (300, 63, False)]
    + [(65_536, 64, True), (65_537, 64, False)],
)
def test_which_products_are_quantized_at_load(k, n, is_rounded):
    """Every term is as large as it can be, but for one that 8 bits lose."""
    x, weights = np.ones((1, k), np.float32), np.ones((k, n), np.float32)
    weights[:, 1], weights[:2, 1] = 0, (1, 0.001)
    (y,) = run_node("MatMul", [x, weights], ("--precision", "int8"), constant=[1])
    assert_same(y[0, :2], np.float32([k, 1 if is_rounded else 1.001]), rtol=1e-2)
    assert (abs(y[0, 1] - 1.001) > 5e-4) == is_rounded
