"""Gathering, scattering, selecting and packing, against NumPy and the reference evaluator."""

import itertools

import numpy as np
import pytest
from onnx import TensorProto, helper
from support.arrays import SIZED_TYPES, filled, ints
from support.cases import Cases
from support.models import RNG, OnnxdError, check_model, make_model, node_model, run_node, run_reference

X = filled(2, 3)


def indices_below(size, *shape, dtype=np.int64):
    return np.asarray(RNG.integers(-size, size, shape), dtype)


def along_axis(indices, axis):
    """The NumPy index that GatherElements and ScatterElements stand for."""
    grid = list(np.indices(indices.shape))
    grid[axis] = indices
    return tuple(grid)


@pytest.mark.parametrize("dtype", SIZED_TYPES)
def test_gathers(dtype):
    cases, x = Cases(), filled(4, 5, 3, dtype=dtype)
    for axis, index_type in itertools.product([0, 1, -1], [np.int32, np.int64]):
        for shape, constant in itertools.product([(), (0,), (2, 6)], [(), (1,)]):
            indices = indices_below(x.shape[axis], *shape, dtype=index_type)
            cases.add("Gather", [x, indices], x.take(indices, axis), axis=axis, constant=constant)
        indices = indices_below(x.shape[axis], *np.insert([2, 2], axis % 3, 7), dtype=index_type)
        cases.add("GatherElements", [x, indices], x[along_axis(indices, axis)], axis=axis)
    for length in [1, 2, 3]:
        tuples = indices_below(3, 4, 2, length, dtype=np.int32)
        cases.add("GatherND", [x, tuples], x[tuple(np.moveaxis(tuples, -1, 0))])
    tuples = indices_below(5, 4, 2, 1)
    cases.add("GatherND", [x, tuples], x[np.arange(4)[:, None], tuples[..., 0]], batch_dims=1)
    cases.check()


def test_large_inputs_on_several_threads():
    cases, x = Cases(), filled(7, 300, 101)
    for axis in range(3):
        indices = np.abs(indices_below(x.shape[axis] - 1, x.shape[axis] + 10))
        cases.add("Gather", [x, indices], x.take(indices, axis), axis=axis)
        indices = indices_below(x.shape[axis], 6, 299, 100)
        cases.add("GatherElements", [x, indices], x[along_axis(indices, axis)], axis=axis)
    cases.add("NonZero", [x % 3], np.array(np.nonzero(x % 3)))
    indices = indices_below(50, 600_000, dtype=np.int32)
    counts = np.bincount(indices % 50).astype(np.int32)
    cases.add("ScatterElements", [counts * 0, indices, np.ones_like(indices)], counts, reduction="add")
    cases.check("--threads", 3)


def scattered(x, index, updates, reduction):
    y = x.copy()
    if reduction == "mean":
        sums, counts = x.astype(np.float64), np.ones(x.shape)
        np.add.at(sums, index, updates)
        np.add.at(counts, index, 1)
        return (sums / counts if x.dtype.kind == "f" else sums // counts).astype(x.dtype)
    {"add": np.add, "mul": np.multiply, "max": np.maximum, "min": np.minimum}[reduction].at(y, index, updates)
    return y


@pytest.mark.parametrize("reduction", ["add", "mul", "max", "min", "mean"])
def test_scatter_reductions(reduction):
    cases = Cases()
    kinds = "bBhHiIlLefd" + "?" * (reduction != "mean") + "FD" * (reduction in ("add", "mul"))
    for dtype in map(np.dtype, kinds):
        low = 0 if dtype.kind == "u" else -3
        x, updates = (RNG.integers(low, 4, shape).astype(dtype) for shape in [(3, 4), (5, 4)])
        elements, tuples = indices_below(3, 5, 4), indices_below(2, 5, 1)
        expected = scattered(x, along_axis(elements, 0), updates, reduction)
        cases.add("ScatterElements", [x, elements, updates], expected, reduction=reduction)
        cases.add(
            "ScatterND",
            [x, tuples, updates],
            scattered(x, tuples[:, 0], updates, reduction),
            reduction=reduction,
        )
    cases.check(rtol=1e-3)


def test_scatter_extremes():
    cases, big, nan = Cases(), np.array([2**64 - 1], np.uint64), np.float32([np.nan, 1])
    cases.add("ScatterElements", [big, ints(0), big - 3], big - 2, reduction="mean")
    cases.add("ScatterElements", [nan, ints(1, 0), nan], nan * np.nan, reduction="max")
    cases.add("ScatterND", [X, np.zeros((1, 0), np.int64), X[None] * 2], X * 2)
    cases.add("ScatterND", [X, np.zeros((0, 1), np.int64), X[:0]], X)
    cases.check()


@pytest.mark.parametrize("dtype", [np.float32, object])
def test_updating_a_computed_tensor_leaves_other_readers_alone(dtype):
    nodes = [
        helper.make_node("Transpose", ["x"], ["a"]),
        helper.make_node("ScatterElements", ["a", "indices", "a"], ["b"]),
        helper.make_node("Transpose", ["updates"], ["row"]),
        helper.make_node("ScatterND", ["b", "first", "row"], ["c"]),
        helper.make_node("Trilu", ["c"], ["d"])
        if dtype is not object
        else helper.make_node("Identity", ["c"], ["d"]),
        helper.make_node("Transpose", ["c"], ["e"]),
    ]
    feeds = {
        "x": filled(2, 3, dtype=dtype),
        "indices": ints([1, 2], [2, 0], [0, 1]),
        "first": ints([0]),
        "updates": filled(2, 1, dtype=dtype),
    }
    check_model(make_model(nodes, feeds, ["d", "e"]), feeds)


def test_tensor_scatter():
    cases, cache, update = Cases(), filled(2, 3, 5, 2), filled(2, 3, 3, 2)
    for mode, starts in [("linear", (2, 0)), ("circular", (4, 12)), ("circular", (-1, 2**63 - 1))]:
        expected = cache.copy()
        for sample, step in np.ndindex(2, 3):
            expected[sample, :, (starts[sample] + step) % 5] = update[sample, :, step]
        cases.add("TensorScatter", [cache, update, ints(*starts)], expected, mode=mode)
    cases.check()


def test_selections():
    cases, keep = Cases(), np.array([True, False, True])
    for dtype in SIZED_TYPES:
        x = filled(3, 4, dtype=dtype)
        cases.add("Compress", [x, keep], x.compress(keep))
        cases.add("Compress", [x, keep], x.compress(keep, 1), axis=-1)
        cases.add("Compress", [x, keep[:0]], x[:0], axis=0)
    for x in [
        np.float32([[0, -0.0], [np.nan, 1e-45]]),
        np.array([0, 1j]),
        np.array(["", "a"], object),
        X[:0],
    ]:
        cases.add("NonZero", [x], np.array(np.nonzero(x)))
    cases.add("NonZero", [np.float32(1)], np.zeros((0, 1), np.int64))
    cases.check()


def test_unique():
    cases = Cases()
    lists = [
        np.float32([np.nan, -np.inf, 0, 1e-45, -2, np.nan, np.inf, -1, -2]),
        np.array([2**63, 1, 2**64 - 1, 1], np.uint64),
        np.array([1 + 2j, 1 - 1j, -3j, 1 + 2j], np.complex64),
        np.array(["b", "", "ab", "a", "b"], object),
        indices_below(900, 5000, dtype=np.int16),
        X[:0],
    ]
    for x, axis in [*((x, None) for x in lists), *((indices_below(1, 9, 8, 2), axis) for axis in (0, 1))]:
        y, first, inverse, counts = np.unique(x, True, True, True, axis)
        cases.add("Unique", [x], y, first, inverse.ravel(), counts, axis=axis)
        order = np.argsort(first)
        unsorted = y.take(order, axis), first[order], np.argsort(order)[inverse.ravel()], counts[order]
        cases.add("Unique", [x], *unsorted, axis=axis, sorted=0)
    cases.check()


@pytest.mark.parametrize("word", [TensorProto.UINT8, TensorProto.UINT32])
def test_packing(word):
    cases = Cases()
    formats = [{"bits": b} for b in (1, 3, 8)] + [
        {"radix": r, "group_size": g} for r, g in [(3, 5), (3, 39), (256, 7)]
    ]
    for attributes, (shape, axis) in itertools.product(
        formats, [((2, 1900), -1), ((2, 601, 2), 1), ((2, 0), 1)]
    ):
        codes = RNG.integers(0, attributes.get("radix") or 2 ** attributes["bits"], shape).astype(np.uint8)
        (words,) = run_reference(
            *node_model("Pack", [codes], opset=29, axis=axis, output_type=word, **attributes)
        )
        cases.add("Pack", [codes], words, axis=axis, output_type=word, **attributes)
        cases.add("Unpack", [words, np.int64(shape[axis])], codes, axis=axis, **attributes)
    cases.check()


@pytest.mark.parametrize(
    ("op", "inputs", "node", "message"),
    [
        ("Gather", [X, ints(0, 2)], {}, "index 2 "),
        ("Gather", [X, ints(0, -(2**63))], {}, f"index {-(2**63)}"),
        ("Gather", [X, np.int32(-3)], {"constant": [1]}, "index -3"),
        ("Gather", [X[:0], ints(0)], {}, "index 0"),
        ("GatherElements", [X, ints([0, 0, 0, 0])], {}, r"\[1, 4\]"),
        ("GatherElements", [X, ints([3])], {"axis": 1}, "index 3"),
        ("GatherND", [X, ints([1, 3])], {}, "index 3"),
        ("GatherND", [X, ints([0, 0, 0])], {}, "length 3"),
        ("GatherND", [X, ints([0])], {"batch_dims": 1}, "differ"),
        ("ScatterElements", [X, ints([2]), X[:1, :1]], {}, "index 2"),
        ("ScatterND", [X, ints([1]), X], {}, r"\[1, 3\]"),
        ("ScatterND", [X[:0], ints([0]), X[:1]], {}, "out of range"),
        ("ScatterND", [X > 0, ints([1]), X[:1] > 0], {"reduction": "mean"}, "mean.*bool"),
        ("TensorScatter", [X, X[:, :2], ints(0, 2)], {"axis": 1}, "index 2"),
        ("Compress", [X, np.ones(3, bool)], {"axis": 0}, "index 2"),
        ("Pack", [np.uint8([8])], {"bits": 3}, "code 8"),
        ("Pack", [np.uint8([1])], {"radix": 2, "group_size": 2**62}, "group_size"),
        ("Unpack", [np.uint8([1]), np.int64(3)], {"bits": 3}, "count 3"),
    ],
)
def test_bad_values_are_named(op, inputs, node, message):
    with pytest.raises(OnnxdError, match=f"node.*{message}"):
        run_node(op, inputs, opset=29, **node)
