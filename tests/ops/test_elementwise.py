import itertools
import math

import ml_dtypes
import numpy as np
import pytest
from onnx import helper
from support.cases import Cases
from support.models import RNG, OnnxdError, check_model, machine_isas, make_model, random, run_node

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")

ISAS = machine_isas()[:3]
INTEGERS = [np.int8, np.uint8, np.int16, np.uint16, np.int32, np.uint32, np.int64, np.uint64]
SPECIAL = [0, -0.0, np.inf, -np.inf, np.nan, 0.5, -0.5, 1, -1, 1.5, 2.5, -2.5, 2**23 + 1, 1e30, -1e30]
ERF, ERFC = np.vectorize(math.erf), np.vectorize(math.erfc)

# These have kernels of their own, which hold a relative error.
FUNCTIONS = {
    "Abs": np.abs,
    "Neg": np.negative,
    "Sign": np.sign,
    "Floor": np.floor,
    "Ceil": np.ceil,
    "Round": np.rint,
    "Reciprocal": np.reciprocal,
    "Sqrt": np.sqrt,
    "Log": np.log,
    "Log1p": np.log1p,
    "Expm1": np.expm1,
    "Sin": np.sin,
    "Cos": np.cos,
    "Tan": np.tan,
    "Atan": np.arctan,
    "Elu": lambda x: np.where(x < 0, np.expm1(x), x),
    "Softplus": lambda x: np.logaddexp(x, 0),
    "Softsign": lambda x: x / (1 + abs(x)),
    "Mish": lambda x: x * np.tanh(np.logaddexp(x, 0)),
}
ACTIVATIONS = [
    ("Relu", {}, lambda x: np.maximum(x, 0)),
    ("Exp", {}, np.exp),
    ("Erf", {}, ERF),
    ("Tanh", {}, np.tanh),
    ("Sigmoid", {}, lambda x: 1 / (1 + np.exp(-x))),
    ("Swish", {"alpha": 1.5}, lambda x: x / (1 + np.exp(-1.5 * x))),
    ("LeakyRelu", {"alpha": 0.25}, lambda x: np.where(x < 0, x / 4, x)),
    ("HardSigmoid", {"alpha": 0.25, "beta": 0.125}, lambda x: np.clip(x / 4 + 0.125, 0, 1)),
    ("HardSwish", {}, lambda x: x * np.clip(x / 6 + 0.5, 0, 1)),
    ("Gelu", {}, lambda x: x * ERFC(-x / 2**0.5) / 2),
    (
        "Gelu",
        {"approximate": "tanh"},
        lambda x: x * (1 + np.tanh((2 / np.pi) ** 0.5 * (x + 0.044715 * x**3))) / 2,
    ),
    ("Selu", {"alpha": 2.0, "gamma": 3.0}, lambda x: 3 * np.where(x < 0, 2 * np.expm1(x), x)),
    ("Celu", {"alpha": 2.0}, lambda x: np.maximum(x, 0) + np.minimum(2 * np.expm1(x / 2), 0)),
    ("Celu", {"alpha": -2.0}, lambda x: np.maximum(x, 0) + np.minimum(-2 * np.expm1(x / -2), 0)),
    ("ThresholdedRelu", {"alpha": 0.5}, lambda x: np.where(x > 0.5, x, 0)),
    ("Shrink", {"lambd": 1.0, "bias": 0.5}, lambda x: np.where(abs(x) > 1, x - np.sign(x) / 2, 0)),
]
COMPARISONS = {
    "Equal": np.equal,
    "Less": np.less,
    "Greater": np.greater,
    "LessOrEqual": np.less_equal,
    "GreaterOrEqual": np.greater_equal,
}
ARITHMETIC = {"Add": np.add, "Sub": np.subtract, "Mul": np.multiply, "Min": np.minimum, "Max": np.maximum}


@pytest.mark.parametrize("isa", ISAS)
def test_functions_over_the_whole_range(isa):
    magnitudes = np.concatenate(
        [np.geomspace(1e-30, 3e38, 3000), np.linspace(0, 90, 3000), np.arange(999) * np.pi / 2]
    )
    x = np.concatenate([magnitudes, -magnitudes, SPECIAL]).astype(np.float32)
    cases = Cases()
    for op, function in FUNCTIONS.items():
        cases.add(op, [x], function(x.astype(np.float64)).astype(np.float32))
    cases.check("--isa", isa, rtol=1e-6, atol=1e-35)


@pytest.mark.parametrize(
    ("dtype", "tolerance"),
    [(np.float32, 1e-5), (np.float64, 1e-12), (np.float16, 1e-3), (ml_dtypes.bfloat16, 1e-2)],
)
def test_float_types(dtype, tolerance):
    cases = Cases()
    x, gated = (random(3, 401) * 2).astype(dtype), random(3, 401, dtype=dtype)
    wide = x.astype(np.float64)
    for op, attributes, function in ACTIVATIONS + [(op, {}, function) for op, function in FUNCTIONS.items()]:
        if (op, dtype) != ("Shrink", ml_dtypes.bfloat16):  # which its schema leaves out
            cases.add(op, [x], function(wide).astype(dtype), **attributes)
        if op in ("Swish", "Gelu"):
            expected = (function(wide) * gated.astype(np.float64)).astype(dtype)
            cases.add("SwiGLU" if op == "Swish" else "GeGLU", [x, gated], expected, **attributes)
    cases.add("Clip", [x, dtype(-1), dtype(0.5)], np.clip(wide, -1, 0.5).astype(dtype))
    cases.add("Clip", [x, None, dtype(0.5)], np.minimum(wide, 0.5).astype(dtype))
    largest = ml_dtypes.finfo(dtype).max if x.itemsize > 2 else np.inf  # float's largest, rounded
    cases.add("Clip", [np.array([-np.inf, np.inf], dtype)], np.array([-largest, largest], dtype))
    cases.check(rtol=tolerance, atol=tolerance)


@pytest.mark.parametrize("isa", ISAS)
def test_special_values(isa):
    cases = Cases()
    for dtype in (np.float32, np.float64):
        a, b = np.array(SPECIAL * 3, dtype), np.array(SPECIAL, dtype)[:, None]
        for op, function in (
            ARITHMETIC | COMPARISONS | {"Div": np.divide, "Pow": np.power, "Mod": np.mod}
        ).items():
            cases.add(op, [a, b], function(a, b))
        cases.add("Mod", [a, b], np.fmod(a, b), fmod=1)
        cases.add("IsNaN", [a], np.isnan(a))
        cases.add("IsInf", [a], np.isneginf(a), detect_positive=0)
        for exponent in (2, 3, 4, -2, 7):
            expected = np.array([x**exponent for x in a.astype(np.float64)]).astype(dtype)
            cases.add("Pow", [a, np.int64(exponent)], expected, constant=[1])
    x = np.float32([np.nan, np.inf, 1]).astype(ml_dtypes.float8_e5m2)
    cases.add("IsNaN", [x], np.array([True, False, False]))
    cases.add("IsInf", [x], np.array([False, True, False]))
    cases.check("--isa", isa, rtol=1e-6, atol=0)


def test_integer_types():
    cases = Cases()
    bitwise = {"BitwiseAnd": np.bitwise_and, "BitwiseOr": np.bitwise_or, "BitwiseXor": np.bitwise_xor}
    for dtype in INTEGERS:
        info = np.iinfo(dtype)
        a = np.concatenate(
            [np.array([info.min, info.max, 0, 1], dtype), np.array([-1, -7, 7, 3, 64]).astype(dtype)]
        )
        a = np.concatenate([a, RNG.integers(info.min, info.max, 40, dtype)])
        b, divisors = a[:, None], a[a != 0, None]
        for op, function in (ARITHMETIC | COMPARISONS | bitwise).items():
            cases.add(op, [a, b], function(a, b))
        cases.add("Div", [a, divisors], (a - np.fmod(a, divisors)) // divisors)
        cases.add("Mod", [a, divisors], np.mod(a, divisors))
        cases.add("Mod", [a, divisors], np.fmod(a, divisors), fmod=1)
        cases.add("BitShift", [a, b], np.left_shift(a, b), direction="LEFT")
        cases.add("BitShift", [a, b], np.right_shift(a, b), direction="RIGHT")
        cases.add("Clip", [a, dtype(3), dtype(info.max - 1)], np.clip(a, 3, info.max - 1))
        unary = {"Abs": np.abs, "Sign": np.sign, "BitwiseNot": np.invert}
        if info.min:
            unary |= {"Neg": np.negative, "Relu": lambda x: np.maximum(x, 0)}
        for op, function in unary.items():
            cases.add(op, [a], function(a))
    cases.add(
        "Pow", [np.int64([3, -1, -1, 2, 0]), np.int8([39, -3, -2, -1, 0])], np.int64([3**39, -1, 1, 0, 1])
    )
    cases.add("Pow", [np.int32([9, 10]), np.float32(0.5)], np.int32([3, 3]))
    cases.add("Pow", [np.float32([-1]), np.int64([2**40 + 1])], np.float32([-1]))
    cases.add("PRelu", [np.int32([-2, 2]), np.int32([3])], np.int32([-6, 2]))
    cases.add("Shrink", [np.int8([-5, 1, 5])], np.int8([-3, 0, 3]), lambd=1.5, bias=1.5)
    cases.add(
        "Equal", [np.array(["", "a", "ab"], object), np.array("a", object)], np.array([False, True, False])
    )
    cases.check()


def repeating(shape):
    """A random array of `shape` with some axes cut to 1 or left out."""
    sizes = [1 if RNG.random() < 0.4 else size for size in shape]
    return random(*sizes[RNG.integers(0, 2) :])


@pytest.mark.parametrize("isa", ISAS)
def test_broadcasting(isa):
    cases = Cases()
    shapes = [(), (5,), (2, 0, 3), (700, 3), (3, 5, 2, 7), (4, 9, 49), (2, 3, 2, 3, 2, 3), (3, 200, 15)]
    for shape, dtype in itertools.product(shapes, [np.float32] * 4 + [np.float64, np.int16, np.int8]):
        a, b = ((repeating(shape) * 20).astype(dtype) for _ in "ab")
        condition = np.asarray(repeating(shape) > 0)
        cases.add("Sub", [a, b], a - b)
        cases.add("Greater", [a, b], a > b)
        cases.add("Where", [condition, a, b], np.where(condition, a, b))
    for shape in [(70001, 3), (13, 101, 257)]:
        a = random(*shape)
        for b in (random(shape[-1]), random(*shape[:-1], 1)):
            cases.add("Div", [b, a], b / a)
    words, mask = np.array(["a", "", "long word"], object), np.array([[True], [False]])
    cases.add("Where", [mask, words, words[:1]], np.where(mask, words, words[:1]))
    cases.check("--isa", isa, "--threads", 3, rtol=0, atol=0)


def test_chains_run_in_place():
    steps = [("Neg", "x"), ("Sub", "y", "t0"), ("Mul", "t1", "t1"), ("Where", "c", "y", "t2"), ("Cos", "t3")]
    nodes = [helper.make_node(op, inputs, [f"t{i}"]) for i, (op, *inputs) in enumerate(steps)]
    feeds = {"x": random(300, 7), "y": random(7), "c": random(300, 1) > 0}
    check_model(make_model(nodes, feeds, ["t4"]), feeds)


def test_variadic():
    cases = Cases()
    terms = [random(2, 1, 3), random(4, 1), random(3)]
    stacked = np.stack(np.broadcast_arrays(*terms))
    for op, function in {"Sum": np.sum, "Mean": np.mean, "Min": np.min, "Max": np.max}.items():
        cases.add(op, terms, function(stacked, axis=0))
        cases.add(op, terms[:1], terms[0])
    cases.add("Mean", [np.float16([60000])] * 3, np.float16([60000]))
    cases.check()


@pytest.mark.parametrize("opset", [1, 6])
def test_old_forms(opset):
    cases = Cases(opset)
    x, channels = random(2, 3, 4, 3), random(3)
    aligned = channels[:, None, None]
    cases.add("Sub", [x, channels], x - aligned, broadcast=1, axis=1)
    cases.add("Sub", [x, channels], x - channels, broadcast=1)
    cases.add("Greater", [x, channels], x > aligned, broadcast=1, axis=1)
    cases.add("Pow", [abs(x), channels], abs(x) ** aligned, broadcast=1, axis=1)
    cases.add("PRelu", [x, channels], np.where(x < 0, x * aligned, x))
    for dtype in (np.float16, np.float32, np.float64):
        cases.add("Clip", [x.astype(dtype)], np.maximum(x.astype(dtype), -0.5), min=-0.5)
    cases.check()


@pytest.mark.parametrize(
    ("op", "inputs", "attributes", "message"),
    [
        ("Div", [np.int32([1, 2]), np.int32([1, 0])], {}, "node.*division by zero: element 1"),
        ("Mod", [np.uint8([1]), np.uint8([1] * 999 + [0])], {}, "division by zero: element 999"),
        ("Add", [random(2, 3), random(4)], {}, r"\[2, 3\].*\[4\]"),
        ("Add", [random(2, 3), random(3, 2)], {"opset": 6, "broadcast": 1, "axis": 1}, "from axis 1"),
        ("PRelu", [random(3), random(2, 3)], {}, "slope"),
        ("Clip", [random(3), random(0)], {}, "min must hold one value"),
        ("SwiGLU", [random(2, 3), random(3)], {"opset": 28}, "same shape"),
        ("Gelu", [random(3)], {"approximate": "fast"}, "fast"),
    ],
)
def test_errors(op, inputs, attributes, message):
    with pytest.raises(OnnxdError, match=message):
        run_node(op, inputs, **attributes)
