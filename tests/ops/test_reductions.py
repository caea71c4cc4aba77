import itertools

import numpy as np
import pytest
from support.cases import Cases
from support.models import RNG, OnnxdError, machine_isas, random, run_node

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")

ISAS = machine_isas()[:3]
REDUCTIONS = {
    "ReduceSum": np.sum,
    "ReduceMean": np.mean,
    "ReduceProd": np.prod,
    "ReduceMax": lambda x, **how: np.max(x, initial=-np.inf, **how),
    "ReduceMin": lambda x, **how: np.min(x, initial=np.inf, **how),
    "ReduceL1": lambda x, **how: np.sum(abs(x), **how),
    "ReduceSumSquare": lambda x, **how: np.sum(x * x, **how),
    "ReduceL2": lambda x, **how: np.sqrt(np.sum(x * x, **how)),
    "ReduceLogSum": lambda x, **how: np.log(np.sum(x, **how)),
    "ReduceLogSumExp": np.logaddexp.reduce,
}


def add_reductions(cases, x, axes, ops=REDUCTIONS, keepdims=0):
    for op in ops:
        expected = np.asarray(REDUCTIONS[op](x.astype(np.float64), axis=axes, keepdims=bool(keepdims)))
        inputs = [x, np.int64(axes)]
        cases.add(
            op, inputs, expected.astype(x.dtype), constant=[1], keepdims=keepdims, noop_with_empty_axes=1
        )


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_every_set_of_axes(dtype):
    cases = Cases()
    for shape in [(3, 2, 1, 5), (2, 0, 3), ()]:
        x = random(*shape, dtype=dtype)
        for count in range(x.ndim + 1):
            for axes in itertools.combinations(range(x.ndim), count):
                add_reductions(cases, x, axes, keepdims=count % 2)
    cases.check()


@pytest.mark.parametrize("isa", ISAS)
def test_lengths_and_nan(isa):
    cases = Cases()
    for length in (3, 8, 16, 17, 31, 32, 49, 77):
        plain = random(length + 1, length)
        marked = np.where(np.eye(length + 1, length), np.float32("nan"), plain)
        peaked = plain + 50 * np.eye(length + 1, length, dtype=np.float32)
        for x, axis in itertools.product([marked, peaked, np.round(plain)], [0, 1]):
            add_reductions(cases, x, (axis,), ["ReduceSum", "ReduceL1", "ReduceL2", "ReduceMax", "ReduceMin"])
            for op, function in (("ArgMax", np.argmax), ("ArgMin", np.argmin)):
                cases.add(op, [x], function(x, axis), axis=axis, keepdims=0)
                last = x.shape[axis] - 1 - function(np.flip(x, axis), axis, keepdims=True)
                cases.add(op, [x], last, axis=axis, select_last_index=1)
    cases.check("--isa", isa)


def test_long_axes_are_accurate():
    cases = Cases()
    flat = random(600_006) + 1000
    for shape, axes in [
        ((-1,), (0,)),
        ((3, -1), (1,)),
        ((-1, 3), (0,)),
        ((2, 11, -1), (1,)),
        ((11, 6, -1), (0, 2)),
    ]:
        add_reductions(cases, flat.reshape(shape), axes, ["ReduceMean", "ReduceL2", "ReduceMin"])
    add_reductions(cases, flat[:600_000].reshape(-1, 600), (0,), ["ReduceSum"])
    add_reductions(cases, np.float32([3e38, 3e38]), (0,), ["ReduceMean"])
    add_reductions(
        cases, np.float32([[1000, 1001], [-np.inf, -np.inf], [np.inf, 1]]), (1,), ["ReduceLogSumExp"]
    )
    cases.add("CumSum", [flat, np.int32(0)], np.cumsum(flat, dtype=np.float64).astype(np.float32))
    cases.check("--threads", 3, rtol=2e-7, atol=0)


def test_integers_with_axes_as_an_attribute():
    cases = Cases(opset=12)
    for dtype in (np.int32, np.uint32, np.int64, np.uint64):
        x = RNG.integers(1, 6, (2, 3, 4)).astype(dtype)
        for op, function in REDUCTIONS.items():
            expected = function(x.astype(np.float64), axis=(0, 2), keepdims=True).astype(dtype)
            cases.add(op, [x], expected, axes=[0, -1])
    cases.add("ReduceMean", [np.int32([-3, -4])], np.int32([-3]))
    cases.add("ReduceL1", [np.int64([-(2**60), 1])], np.int64([2**60 + 1]))
    for dtype in (np.int8, np.uint8, np.int32, np.uint32, np.int64, np.uint64):
        info = np.iinfo(dtype)
        ends = np.array([1, info.max, info.min], dtype)
        for op, of_all, of_none in (("ReduceMax", 1, 2), ("ReduceMin", 2, 1)):
            cases.add(op, [ends], ends[[of_all]])
            cases.add(op, [ends[:0]], ends[[of_none]])
        cases.add("ArgMax", [ends], np.int64([1]))
    cases.check()


def test_top_k():
    cases = Cases()
    for dtype, largest in itertools.product([np.float32, np.float64, np.float16, np.int8, np.uint64], [0, 1]):
        x = (np.round(random(2, 300, 3) * 20) + 100 * (dtype == np.uint64)).astype(dtype)
        if dtype == np.float32:
            x[0, 5::50] = np.nan
        keys = np.nan_to_num(x.astype(np.float64), nan=np.inf)
        order = np.argsort(-keys if largest else keys, axis=1, kind="stable")
        for k in (0, 1, 10, 64, 65, 300):
            best = order[:, :k]
            cases.add(
                "TopK", [x, np.int64([k])], np.take_along_axis(x, best, 1), best, axis=1, largest=largest
            )
    cases.check(rtol=0, atol=0)


def test_top_k_with_k_as_an_attribute():
    cases = Cases(opset=1)
    cases.add("TopK", [np.float32([1, 3, 2])], np.float32([3, 2]), np.int64([1, 2]), k=2)
    cases.check()


def test_cumulative():
    cases = Cases()
    for dtype, axis in itertools.product([np.float32, np.float64, np.int32, np.uint64], [0, 1, -1]):
        x = RNG.integers(1, 3, (5, 70, 4)).astype(dtype)
        for op, function, start in (("CumSum", np.cumsum, 0), ("CumProd", np.cumprod, 1)):
            cases.add(op, [x, np.int64(axis)], function(x, axis, dtype))
            shifted = np.delete(np.insert(np.flip(x, axis), 0, start, axis), -1, axis)
            cases.add(
                op, [x, np.int64(axis)], np.flip(function(shifted, axis, dtype), axis), exclusive=1, reverse=1
            )
    x = np.float32([[-np.inf, -np.inf, 1000, 1000, np.inf, np.inf, np.nan, 1]])
    cases.add("LogCumSumExp", [x], np.logaddexp.accumulate(x, 1), axis=1)
    cases.check()


@pytest.mark.parametrize(
    ("op", "inputs", "message"),
    [
        ("ReduceSum", [random(2, 3), np.int64([2])], "node.*axis 2"),
        ("ArgMax", [random(0, 3)], "axis 0 is empty"),
        ("TopK", [random(3), np.int64([4])], "K is 4"),
        ("TopK", [random(3), np.int64([-1])], "K is -1"),
        ("TopK", [random(3), np.int64([])], "one value"),
        ("CumSum", [random(3), np.int64(-2)], "axis -2"),
    ],
)
def test_errors(op, inputs, message):
    with pytest.raises(OnnxdError, match=message):
        run_node(op, inputs, outputs=2 if op == "TopK" else 1)
