"""MatMul and Gemm in their general form, and as Dense."""

import itertools

import ml_dtypes
import numpy as np
import pytest
from support.cases import Cases
from support.graphs import ENGINE_FLAGS, Graph
from support.models import RNG, OnnxdError, random, run_node

FLOATS = [np.float16, np.float32, np.float64]
INTEGERS = [np.int32, np.int64, np.uint32, np.uint64]
MATMUL_SHAPES = [
    ((3,), (3,)),
    ((3,), (2, 3, 4)),
    ((2, 4, 3), (3,)),
    ((2, 5, 3), (3, 4)),
    ((5, 3), (2, 3, 4)),
    ((2, 1, 1, 3), (3, 3, 2)),
    ((2, 3), (1, 1, 3, 2)),
    ((2, 0), (0, 3)),
    ((0, 3), (3, 2)),
    ((0, 2, 3), (1, 3, 2)),
    ((2, 3), (3, 0)),
]


def types_at(opset):
    return FLOATS + INTEGERS * (opset >= 9) + [ml_dtypes.bfloat16] * (opset >= 13)


def small(shape, dtype):
    """Even integers, whose products and halves every type holds exactly."""
    return np.asarray(2 * RNG.integers(0 if np.dtype(dtype).kind == "u" else -2, 3, shape)).astype(dtype)


def wide(array):
    return array.astype(np.float64)


@pytest.mark.parametrize("opset", [1, 9, 13, 29])
def test_matmul_versions_and_types(opset):
    cases = Cases(opset)
    for dtype, shapes, constant in itertools.product(types_at(opset), MATMUL_SHAPES, [(), (1,)]):
        a, b = (small(shape, dtype) for shape in shapes)
        cases.add("MatMul", [a, b], np.asarray(wide(a) @ wide(b)).astype(dtype), constant=constant)
    cases.check(rtol=0, atol=0)


@pytest.mark.parametrize("opset", [1, 6, 7, 9, 11, 13, 29])
def test_gemm_versions_and_types(opset):
    cases = Cases(opset)
    addends = [(3, 5), (5,), (1, 5), (3, 1), ()] + [None] * (opset >= 11)
    for dtype, trans_a, trans_b, addend in itertools.product(types_at(opset), [0, 1], [0, 1], addends):
        a, b = small((3, 4), dtype), small((4, 5), dtype)
        c = None if addend is None else small(addend, dtype)
        alpha, beta = float(RNG.choice([1, 0.5, 2])), float(RNG.choice([1, 0, 0.5]))
        y = alpha * wide(a) @ wide(b) + (0 if c is None else beta * wide(c))
        attributes = {"transA": trans_a, "transB": trans_b, "alpha": alpha, "beta": beta}
        attributes |= {"broadcast": 1} if opset < 7 else {}
        for constant in [(), (1, 2)]:
            inputs = [a.T.copy() if trans_a else a, b.T.copy() if trans_b else b, c]
            cases.add("Gemm", inputs, y.astype(dtype), constant=constant, **attributes)
    cases.check(rtol=0, atol=0)


def test_newest_gemm_takes_any_rank():
    cases = Cases(29)
    for dtype, shape, trans_a, constant in itertools.product(
        [np.float32, np.int32], [(4,), (2, 3, 4), (2, 1, 4), (0, 3, 4)], [0, 1], [(), (1, 2)]
    ):
        a, b, c = small(shape, dtype), small((4, 5), dtype), small((5,), dtype)
        stored = a.swapaxes(-1, -2).copy() if trans_a and a.ndim > 1 else a
        cases.add("Gemm", [stored, b, c], a @ b + c, constant=constant, transA=trans_a)
    cases.check(rtol=0, atol=0)


def test_integers_wrap_and_keep_every_bit():
    cases = Cases()
    for dtype in INTEGERS:
        a, b = (RNG.integers(0, np.iinfo(dtype).max, (3, 3), dtype) for _ in range(2))
        cases.add("MatMul", [a, b], a @ b)
        cases.add("Gemm", [a, b, a], a @ b + a)
    cases.check()


@pytest.mark.parametrize("constant", [(), (1, 2)])
@pytest.mark.parametrize(
    ("op", "shapes", "message"),
    [
        ("MatMul", [(2, 3), (4, 2)], "3 and 4"),
        ("MatMul", [(), (1, 2)], "scalar|rank 0"),
        ("MatMul", [(2, 2, 3), (3, 3, 2)], "broadcast"),
        ("Gemm", [(2, 2, 3), (3, 2)], "matri"),
        ("Gemm", [(1, 3), (3, 2), (4, 2)], "C does not broadcast"),
    ],
)
def test_bad_shapes_are_named(op, shapes, message, constant):
    with pytest.raises(OnnxdError, match=message):
        run_node(op, [random(*shape) for shape in shapes], constant=constant)


def test_awkward_sizes_on_every_route():
    g = Graph()
    sizes = [(1, 1, 1), (1, 333, 1100), (5, 65, 769), (7, 17, 3), (131, 130, 67), (700, 9, 40), (0, 5, 3)]
    for m, n, k in sizes:
        x, weights = g.free_input(random(m, k)), random(k, n)
        g.output(g.MatMul(x, weights), g.MatMul(x, g.input(weights)))
        g.output(g.Relu(g.Add(g.Gemm(x, random(n, k), random(n), transB=1), g.Neg(g.input(random(m, n))))))
        g.output(
            g.Gemm(g.input(random(k, m)), g.input(random(n, k)), random(n), transA=1, transB=1, beta=2.0)
        )
    g.output(g.MatMul(g.input(random(9, 1, 33, 20)), g.input(random(3, 20, 31))))
    g.output(g.MatMul(*(g.input(random(131, 131, dtype=np.float64)) for _ in range(2))))
    g.check(*ENGINE_FLAGS)
    assert g.operators()["Dense"] == 2 * len(sizes)


def test_residuals_of_every_broadcast():
    g = Graph()
    shapes = [(), (5,), (1,), (3, 1), (3, 5), (2, 1, 5), (1, 3, 5), (4, 2, 3, 5), (1, 1, 1, 1), (0, 1, 1, 1)]
    for shape, (rows, channels) in itertools.product(shapes, [((2, 3), 5), ((), 5), ((1, 1), 1)]):
        y = g.Add(g.MatMul(g.free_input(random(*rows, 7)), random(7, channels)), random(channels))
        g.output(g.LeakyRelu(g.Add(g.Neg(g.free_input(random(*shape))), y)))
    x = g.Neg(g.input(random(40, 70)))
    g.output(g.Add(g.MatMul(x, random(70, 70)), x))
    g.check((), ("--gemm", "openblas"))
    assert set(g.operators()) == {"Dense", "Neg"}
