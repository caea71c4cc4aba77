"""Operators that reshape, generate and move elements, against NumPy."""

import itertools

import ml_dtypes
import numpy as np
import pytest
from onnx import numpy_helper
from support.arrays import SIZED_TYPES, filled, ints
from support.cases import Cases
from support.models import OnnxdError, check_node, machine_isas, run_node, run_reference

LARGEST, SMALLEST = 2**63 - 1, -(2**63)
X = filled(2, 3)


@pytest.mark.parametrize("dtype", SIZED_TYPES)
def test_every_permutation(dtype):
    cases = Cases()
    for shape in [(3, 9, 10, 2), (1, 5, 1, 4), (2, 0, 3), ()]:
        x = filled(*shape, dtype=dtype)
        cases.add("Transpose", [x], x.T)
        for perm in itertools.permutations(range(x.ndim)) if shape else []:
            cases.add("Transpose", [x], x.transpose(perm), perm=perm)
    cases.check()


@pytest.mark.parametrize("isa", machine_isas())
def test_large_transposes(isa):
    cases = Cases()
    for dtype, shape, perm in [
        (np.float32, (531, 467), (1, 0)),
        (np.float32, (2, 3, 150, 151), (0, 2, 3, 1)),
        (np.float32, (2, 150, 151, 3), (0, 3, 1, 2)),
        (np.float32, (2, 129, 12, 64), (0, 2, 3, 1)),
        (np.float32, (2, 129, 12, 64), (0, 2, 1, 3)),
        (np.uint8, (301, 203, 4), (1, 0, 2)),
        (np.int16, (3, 301, 403), (2, 1, 0)),
    ]:
        x = filled(*shape, dtype=dtype)
        cases.add("Transpose", [x], x.transpose(perm), perm=perm)
    cases.check("--isa", isa, "--threads", 3)


@pytest.mark.parametrize("dtype", [np.uint8, np.float32, object])
def test_slice(dtype):
    cases, x = Cases(), filled(5, 1, 7, dtype=dtype)
    spans = [
        (0, LARGEST, 1),
        (1, -1, 1),
        (-1, SMALLEST, -1),
        (LARGEST, 0, -2),
        (3, 3, 1),
        (4, 1, 1),
        (-99, 99, 3),
    ]
    for axis, (start, end, step) in itertools.product(
        [0, 1, -1], [*spans, (2, 9, LARGEST), (2, -9, SMALLEST)]
    ):
        expected = x.take(np.array(range(x.shape[axis])[start:end:step], int), axis)
        cases.add("Slice", [x, ints(start), ints(end), ints(axis), ints(step)], expected)
    cases.add("Slice", [x, *np.int32([[6, 4], [0, 0], [2, 0], [-2, -1]])], x[4:0:-1, :, 6:0:-2])
    cases.add("Slice", [x[:0], ints(-1), ints(SMALLEST), None, ints(-1)], x[:0])
    cases.check()


@pytest.mark.parametrize("dtype", SIZED_TYPES)
def test_repeating_joining_and_splitting(dtype):
    cases, x = Cases(), filled(3, 1, 4, dtype=dtype)
    for shape in [(1,), (2, 1, 5, 1), (3, 0, 4), (1, 1, 1, 1), ()]:
        cases.add("Expand", [x, ints(*shape)], np.broadcast_to(x, np.broadcast_shapes(x.shape, shape)))
    cases.add("Expand", [x[0, 0, :1].reshape(()), ints(70, 300)], np.full((70, 300), x[0, 0, 0], dtype))
    for repeats in [(1, 1, 1), (2, 3, 2), (1, 0, 2), (1, 1, 900)]:
        cases.add("Tile", [x, ints(*repeats)], np.tile(x, repeats))
    for axis, lengths in itertools.product([0, 1, -1], [(2, 0, 3), (0, 4), (4, 0), (0, 0), (3,)]):
        parts = [filled(*np.insert([2, 3], axis % 3, n), dtype=dtype) for n in lengths]
        whole = np.concatenate(parts, axis)
        cases.add("Concat", parts, whole, axis=axis)
        cases.add("Split", [whole, ints(*lengths)], *parts, axis=axis)
    cases.check()


def padded(x, pads, mode, **constant):
    before, after = np.reshape(pads, (2, -1))
    kept = x[tuple(slice(max(-b, 0), n + min(a, 0)) for b, a, n in zip(before, after, x.shape, strict=True))]
    return np.pad(kept, np.maximum([before, after], 0).T, mode, **constant)


@pytest.mark.parametrize("mode", ["constant", "reflect", "edge", "wrap"])
def test_pad(mode):
    cases = Cases()
    all_pads = [
        (0,) * 6,
        (1, 2, 1, 2, 0, 3),
        (0, -1, 2, 1, 2, -2),
        (0, 11, 17, 0, 23, 9),
        (-2, 0, 0, 3, 0, 0),
    ]
    for dtype, pads in itertools.product([np.uint8, np.float32, object], all_pads):
        x, value = filled(3, 4, 5, dtype=dtype), filled(1, dtype=dtype)
        constant = {"constant_values": value} if mode == "constant" else {}
        cases.add("Pad", [x, ints(*pads), value.reshape(())], padded(x, pads, mode, **constant), mode=mode)
    x = filled(2, 16, 70, 90)
    expected = padded(x, (0, 0, 2, 1, 0, 0, 4, 3), mode)
    cases.add("Pad", [x, ints(1, 2, 3, 4), None, np.int32([-1, 2])], expected, mode=mode)
    cases.check("--threads", 3)


def test_padding_with_nothing_kept_and_default_strings():
    cases = Cases()
    cases.add("Pad", [X, ints(0, -5, 0, 4)], np.zeros((2, 2), np.float32))
    cases.add("Pad", [X[:0], ints(1, 0, 0, 0)], np.zeros((1, 3), np.float32))
    cases.add("Pad", [np.array(["a"], object), ints(1, 1)], np.array(["", "a", ""], object))
    cases.add("CenterCropPad", [X, ints(5, 2)], np.pad(X[:, :2], [(1, 2), (0, 0)]))
    cases.check()


@pytest.mark.parametrize("flags", [(), ("--no-optimize",)])
def test_first_versions(flags):
    cases, x = Cases(opset=1), filled(2, 1, 6)
    cases.add("Reshape", [x], x.reshape(2, 6), shape=[0, -1])
    cases.add("Squeeze", [x], x[:, 0], axes=[1])
    cases.add("Squeeze", [x], x[:, 0])
    cases.add("Unsqueeze", [x], x[None, ..., None], axes=[4, 0])
    cases.add("Slice", [x], x[..., 1:-2], starts=[1], ends=[-2], axes=[2])
    cases.add("Concat", [x, x], np.concatenate([x, x], 1))
    cases.add("Split", [x], x[:1], x[1:])
    cases.add("Split", [x], x[..., :2], x[..., 2:], axis=2, split=[2, 4])
    cases.add("Split", [x, np.float32([5, 1])], x[..., :5], x[..., 5:], axis=2)
    cases.add("Tile", [x, np.float32(3), np.float32(2)], np.tile(x, 3))
    half, pads = x.astype(np.float16), [0, 0, 1, 0, 2, 0]
    cases.add("Pad", [half], padded(half, pads, "constant", constant_values=2.5), paddings=pads, value=2.5)
    cases.add("Dropout", [x], x, np.ones_like(x), is_test=1)
    cases.add("Constant", [], ints(1, 2), value=numpy_helper.from_array(ints(1, 2)))
    cases.check(*flags)


def test_constants_and_shapes():
    cases = Cases()
    cases.add("Constant", [], np.float32(1.5), value_float=1.5)
    cases.add("Constant", [], np.float32([1, 2]), value_floats=[1.0, 2.0])
    cases.add("Constant", [], np.int64(7), value_int=7)
    cases.add("Constant", [], ints(7, 8), value_ints=[7, 8])
    cases.add("Constant", [], np.array("a", object), value_string="a")
    cases.add("Constant", [], np.array(["a", ""], object), value_strings=["a", ""])
    cases.add("ConstantOfShape", [ints()], np.float32(0))
    cases.add("Shape", [X], ints(2, 3), start=SMALLEST, end=LARGEST)
    cases.add("Shape", [X], ints(), start=2, end=1)
    cases.add("Size", [X[:0]], np.int64(0))
    cases.add("Reshape", [X[:0], ints(-1, 1, 3)], X[:0, None])
    cases.add("Flatten", [X], X.reshape(6, 1), axis=2)
    cases.check()


def test_generated_tensors():
    cases = Cases()
    for dtype in [np.int16, np.int32, np.int64, np.float32, np.float64, np.float16]:
        for bounds in [(0, 700, 1), (10, -3, -4), (3, 3, 1), (3, 1, 1)]:
            cases.add("Range", list(np.array(bounds, dtype)), np.arange(*bounds).astype(dtype))
    cases.add("Range", list(ints(SMALLEST, LARGEST, LARGEST)), ints(SMALLEST, -1, LARGEST - 1))
    for k, dtype in itertools.product([-9, -1, 0, 2, 4], [np.bool_, np.float64, ml_dtypes.bfloat16]):
        cases.add("EyeLike", [np.zeros((3, 4), dtype)], np.eye(3, 4, k).astype(dtype), k=k)
    for k, dtype in itertools.product([-9, -1, 0, 2, 9], [np.uint8, np.float64]):
        x = filled(2, 4, 5, dtype=dtype)
        cases.add("Trilu", [x, np.int64(k)], np.triu(x, k))
        cases.add("Trilu", [x, np.int64(k)], np.tril(x, k), upper=0)
    cases.add("Trilu", [X, np.int64(SMALLEST)], X)
    indices, values = np.float32([[0, -1], [3, 1.5]]), np.array(["off", "on"], object)
    hot = np.equal.outer([[0, 2], [3, 1]], range(3)).astype(int)
    for axis in range(3):
        cases.add("OneHot", [indices, np.uint8(3), values], values[np.moveaxis(hot, -1, axis)], axis=axis)
    cases.check()


@pytest.mark.parametrize("mode", ["DCR", "CRD"])
@pytest.mark.parametrize(
    ("op", "shape"), [("DepthToSpace", (2, 18, 40, 50)), ("SpaceToDepth", (2, 2, 90, 120))]
)
def test_blocks(op, shape, mode):
    check_node(op, [filled(*shape)], oracle=run_reference, opset=28, blocksize=3, mode=mode)


@pytest.mark.parametrize("time_axis", [0, 1])
def test_reverse_sequence(time_axis):
    check_node(
        "ReverseSequence", [filled(4, 4, 3), ints(4, 0, 1, 3)], time_axis=time_axis, batch_axis=1 - time_axis
    )


def test_dropout_in_training():
    x = filled(200, 100)
    y, mask = run_node("Dropout", [x, np.float32(0.25), np.True_], outputs=2, seed=3)
    assert abs(mask.mean() - 0.75) < 0.02
    np.testing.assert_allclose(y, x * mask / 0.75, rtol=1e-6)
    y, mask = run_node("Dropout", [x, np.float32(7), np.False_], outputs=2)
    assert mask.all()
    np.testing.assert_array_equal(y, x)


@pytest.mark.parametrize(
    ("op", "inputs", "node", "message"),
    [
        ("Reshape", [X, ints(4, -1)], {}, r"\[2, 3\] to \[4, -1\]"),
        ("Reshape", [X, ints(-1, -1)], {}, "one -1"),
        ("Reshape", [X, ints(6, 1, 0)], {}, "axis 2"),
        ("Reshape", [X[:0], ints(0, -1)], {"allowzero": 1}, "cannot reshape"),
        ("Reshape", [X, ints(2**62, 2**62, 6)], {}, "too many"),
        ("Reshape", [X, ints(6, *[1] * 16)], {}, "17 values"),
        ("Squeeze", [X, ints(1)], {}, "size 3"),
        ("Unsqueeze", [X, ints(0, -4)], {}, "twice"),
        ("Unsqueeze", [X, ints(*range(15))], {}, "17 axes"),
        ("Transpose", [X], {"perm": [1, 1]}, "twice"),
        ("Slice", [X, ints(0), ints(1), ints(0), ints(0)], {}, "step"),
        ("Slice", [X, ints(0, 0), ints(1)], {}, "1 ends"),
        ("Expand", [X[:1], ints(-2, 3)], {}, "-2"),
        ("Tile", [X, ints(2**62, 1)], {}, str(2**62)),
        ("Concat", [X, X.T], {"axis": 0}, r"\[3, 2\]"),
        ("Split", [X, ints(LARGEST, LARGEST)], {"outputs": 2}, str(LARGEST)),
        ("Split", [X], {"outputs": 2, "axis": 1, "opset": 13}, "size 3"),
        ("Pad", [X, ints(0, LARGEST, 0, LARGEST)], {}, str(LARGEST)),
        ("Pad", [X, ints(0, -3, 0, 1)], {"mode": "wrap"}, "no elements"),
        ("CenterCropPad", [X, ints(SMALLEST, 1)], {}, "negative"),
        ("DepthToSpace", [filled(1, 3, 2, 2)], {"blocksize": 2}, "multiple of 4"),
        ("SpaceToDepth", [filled(1, 3, 2, 2)], {"blocksize": 0}, "blocksize 0"),
        ("Range", list(ints(0, 1, 0)), {}, "delta is 0"),
        ("Range", list(np.float32([0, np.nan, 1])), {}, "nan"),
        ("ConstantOfShape", [ints(-1)], {}, "-1"),
        ("OneHot", [ints(0), ints(-2), ints(0, 1)], {}, "depth -2"),
        ("ReverseSequence", [X, ints(0, 3, 0)], {}, "length 3"),
        ("Dropout", [X, np.float32(1), np.True_], {}, "ratio 1"),
    ],
)
def test_bad_values_are_named(op, inputs, node, message):
    with pytest.raises(OnnxdError, match=f"node.*{message}"):
        run_node(op, inputs, **node)


@pytest.mark.parametrize("position", [0, 1, 2])
def test_concat_ignores_the_other_sizes_of_an_empty_part(position):
    parts = [filled(2, 3, 4), filled(2, 1, 4)]
    parts.insert(position, filled(1, 0, 7))
    check_node("Concat", parts, axis=1)
