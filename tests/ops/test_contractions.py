"""Einsum, Det, GroupedMatMul, the losses and ONNX Runtime's fused arithmetic."""

import itertools

import numpy as np
import pytest
from support.cases import Cases
from support.models import RNG, OnnxdError, check_node, node_model, random, run_node, run_ort

MICROSOFT = "com.microsoft"
EQUATIONS = [
    ("bhqd,bhkd->bhqk", (2, 3, 17, 8), (2, 3, 19, 8)),
    ("bqhd,bkhd->bhqk", (2, 17, 3, 8), (2, 19, 3, 8)),
    ("bxi,oij,byj->boxy", (2, 5, 7), (3, 7, 6), (2, 4, 6)),
    ("ik,kj->ji", (170, 160), (160, 180)),
    ("...ij, ...jk", (2, 1, 3, 4), (5, 4, 2)),
    ("i...j->j...", (2, 3, 4, 5)),
    ("iji,kk->j", (3, 4, 3), (2, 2)),
    ("ij,jk->ik", (2, 1), (3, 4)),
    ("ij,jk->ik", (2, 0), (0, 4)),
    ("bA", (2, 3)),
    (",i->i", (), (3,)),
    ("i,i", (500,), (500,)),
    ("i,j", (30,), (40,)),
]


def add_einsum(cases, equation, shapes, dtype):
    operands = [RNG.integers(-3, 4, shape).astype(dtype) for shape in shapes]
    cases.add("Einsum", operands, np.einsum(equation, *operands).astype(dtype), equation=equation)


@pytest.mark.parametrize("dtype", [np.float32, np.float64, np.int8, np.uint64])
def test_einsum(dtype):
    cases = Cases()
    for equation, *shapes in EQUATIONS:
        add_einsum(cases, equation, shapes, dtype)
    cases.check("--threads", 3, rtol=0, atol=0)


def test_random_equations():
    cases = Cases()
    for _ in range(300):
        sizes = dict(zip("abcde", RNG.choice([1, 2, 3, 7, 9], 5), strict=True))
        terms = ["".join(RNG.choice(list(sizes), RNG.integers(0, 5))) for _ in range(RNG.integers(1, 4))]
        used = sorted(set("".join(terms)))
        output = "".join(RNG.permutation(used)[: RNG.integers(0, len(used) + 1)])
        add_einsum(
            cases, f"{','.join(terms)}->{output}", [[sizes[c] for c in term] for term in terms], np.float32
        )
    cases.check(rtol=0, atol=0)


def test_det():
    cases = Cases()
    for x in (random(3, 2, 9, 9), random(2, 0, 0), np.ones((3, 3), np.float32), np.float32([[0, 1], [1, 0]])):
        cases.add("Det", [x], np.linalg.det(x.astype(np.float64)).astype(np.float32))
    cases.add("Det", [np.diag([1e200, 1e200, 1e-200, 1e-200])], np.float64(1))
    cases.check()


def test_grouped_matmul():
    cases = Cases()
    for dtype, k in itertools.product([np.float32, np.float64], [0, 33]):
        x, weights, bias = (
            random(50, k, dtype=dtype),
            random(6, k, 21, dtype=dtype),
            random(6, 21, dtype=dtype),
        )
        groups = RNG.choice([0, 2, 3, 5], (50, 2))
        expected = np.einsum("mk,mskn->msn", x, weights[groups])
        cases.add("GroupedMatMul", [x, weights, groups], expected)
        cases.add(
            "GroupedMatMul", [x, weights.swapaxes(1, 2), groups, bias], expected + bias[groups], transB=1
        )
    cases.check()


def test_fused_operators_agree_with_onnx_runtime():
    cases = Cases(opset=23)
    x, square, bias = random(5, 8), random(3, 3, 3), random(8)
    nodes = [
        ("Gelu", [x], {}),
        ("BiasGelu", [x, bias], {}),
        ("FastGelu", [x], {}),
        ("FastGelu", [x, bias], {}),
        ("QuickGelu", [x], {}),
        ("TransposeMatMul", [x, x], {"transA": 1, "alpha": 0.5}),
        ("FusedGemm", [x, x], {"transB": 1, "activation": "Relu"}),
        ("FusedGemm", [x, x, bias], {"transA": 1, "activation": "LeakyRelu", "activation_alpha": 0.3}),
        (
            "FusedGemm",
            [x, x],
            {"transB": 1, "activation": "HardSigmoid", "activation_alpha": 0.1, "activation_beta": 0.3},
        ),
        ("CDist", [x, random(4, 8)], {"metric": "euclidean"}),
        ("CDist", [x, random(4, 8)], {"metric": "sqeuclidean"}),
    ]
    for flags in itertools.product([0, 1], repeat=4):
        attributes = dict(zip(["transA", "transB", "transBatchA", "transBatchB"], flags, strict=True))
        nodes.append(("FusedMatMul", [square, square + 1], attributes | {"alpha": 2.0}))
    for op, inputs, attributes in nodes:
        expected = run_ort(*node_model(op, inputs, domain=MICROSOFT, **attributes))
        cases.add(op, inputs, *expected, domain=MICROSOFT, **attributes)
    cases.check()


def test_fused_operators_that_onnx_runtime_has_only_for_gpus():
    cases = Cases()
    x = random(2, 3, 4, 5)
    for inner, bias in ((1, random(2, 1, 4, 5)), (0, random(1, 3, 4, 5))):
        powers = np.exp(x + bias)
        expected = powers / powers.sum((2, 3), keepdims=True)
        cases.add("BiasSoftmax", [x, bias], expected, axis=2, is_inner_broadcast=inner, domain=MICROSOFT)
    weights, bias = random(5, 6), random(6)
    expected = run_ort(*node_model("FastGelu", [x @ weights, bias], domain=MICROSOFT))
    cases.add("GemmFastGelu", [x, weights, bias], *expected, domain=MICROSOFT)
    cases.check()


def test_distance_between_close_points_far_from_the_origin():
    a, b = np.float32([[1000, 1000]]), np.float32([[1000, 1000], [1000, 1000.125]])
    cases = Cases()
    cases.add("CDist", [a, b], np.float32([[0, 0.125]]), metric="euclidean", domain=MICROSOFT)
    cases.check()


def test_cross_entropy_with_an_ignored_class():
    labels = RNG.integers(0, 4, (3, 6))
    check_node(
        "SoftmaxCrossEntropyLoss", [random(3, 4, 6), labels, abs(random(4))], outputs=2, ignore_index=2
    )


@pytest.mark.parametrize(
    ("op", "inputs", "attributes", "message"),
    [
        (
            "Einsum",
            [random(2, 3), random(4, 2)],
            {"equation": "ij,jk"},
            "has size 4, but its label has size 3",
        ),
        ("Einsum", [random(2, 3)], {"equation": "ijk"}, "rank 2"),
        ("Einsum", [random(2, 3)], {"equation": "ij,jk"}, "unexpected ',jk'"),
        ("Einsum", [random(2), random(2)], {"equation": "i"}, "term 2 is missing"),
        ("Einsum", [random(2, 3)], {"equation": "ij->k"}, "'k' is in no input"),
        ("Det", [random(2, 3)], {}, "square"),
        ("GroupedMatMul", [random(1, 2), random(3, 2, 2), np.int64([[-1]])], {"opset": 29}, "group index -1"),
        ("NegativeLogLikelihoodLoss", [random(1, 3), np.int64([3])], {}, "node.*target 3"),
        ("FusedGemm", [random(2, 2)] * 2, {"activation": "Sinc", "domain": MICROSOFT}, "Sinc"),
    ],
)
def test_errors(op, inputs, attributes, message):
    with pytest.raises(OnnxdError, match=message):
        run_node(op, inputs, **attributes)
