"""The draws are seeded, so these statistical tests cannot fail by chance from one run to the next."""

import numpy as np
import pytest
from onnx import TensorProto, helper
from scipy import stats
from support.models import OnnxdError, make_model, run_node, run_onnxd

COUNT = 50_001
SIGNIFICANCE = 1e-3


@pytest.mark.parametrize("dtype", ["f2", "f4", "f8"])
@pytest.mark.parametrize(
    ("op", "attributes", "distribution"),
    [
        ("RandomNormal", {"mean": 1.0, "scale": 3.0}, stats.norm(1, 3)),
        ("RandomUniform", {"low": -2.0, "high": 1.0}, stats.uniform(-2, 3)),
    ],
)
def test_distributions(dtype, op, attributes, distribution):
    number = helper.np_dtype_to_tensor_dtype(np.dtype(dtype))
    [plain] = run_node(op, [], shape=[COUNT], dtype=number, seed=1.0, **attributes)
    [like] = run_node(f"{op}Like", [np.zeros(COUNT, dtype)], seed=2.0, **attributes)
    for draws in (plain, like):
        assert (draws.dtype, draws.shape) == (dtype, (COUNT,))
        draws = draws.astype(np.float64)
        assert stats.kstest(draws, distribution.cdf).pvalue > SIGNIFICANCE
        assert stats.pearsonr(draws[:-1], draws[1:]).pvalue > SIGNIFICANCE


def test_uniform_never_rounds_up_to_one():
    [draws] = run_node("RandomUniformLike", [np.zeros(COUNT, np.int8)], dtype=TensorProto.FLOAT16, seed=0.0)
    assert draws.min() >= 0
    assert draws.max() < 1


@pytest.mark.parametrize("dtype", [TensorProto.BOOL, TensorProto.INT64, None])
def test_bernoulli(dtype):
    chances = [0, 0.02, 0.5, 1]
    [draws] = run_node("Bernoulli", [np.tile(np.float32(chances), (COUNT, 1))], dtype=dtype, seed=3.0)
    assert helper.np_dtype_to_tensor_dtype(draws.dtype) == (dtype or TensorProto.FLOAT)
    assert set(np.unique(draws)) == {0, 1}
    for column, chance in zip(draws.T, chances, strict=True):
        assert stats.binomtest(int(column.sum()), COUNT, chance).pvalue > SIGNIFICANCE


@pytest.mark.parametrize(("dtype", "expected"), [(None, np.int32), (TensorProto.INT64, np.int64)])
def test_multinomial(dtype, expected):
    chances = np.array([[0.1, 0, 0.6, 0.3], [0, 0.5, 0.5, 0]])
    with np.errstate(divide="ignore"):
        [draws] = run_node("Multinomial", [np.log(chances) + 900], sample_size=COUNT, dtype=dtype, seed=4.0)
    assert (draws.dtype, draws.shape) == (expected, (2, COUNT))
    for row, own in zip(draws, chances, strict=True):
        counts = np.bincount(row, minlength=4)
        assert not counts[own == 0].any()
        assert stats.chisquare(counts[own > 0], own[own > 0] * COUNT).pvalue > SIGNIFICANCE


def test_only_a_seed_makes_draws_repeat():
    seeds = {"a": 5.0, "b": None, "c": None}
    nodes = [
        helper.make_node("RandomNormal", [], [name], shape=[COUNT], seed=seed) for name, seed in seeds.items()
    ]
    first, second = (run_onnxd(make_model(nodes, {}, list(seeds)), {}, "--threads", n) for n in (1, 3))
    assert np.array_equal(first[0], second[0])
    assert len({draws.tobytes() for draws in [*first[1:], *second[1:]]}) == 4


def test_a_seeded_node_in_a_loop_draws_anew():
    draw = helper.make_node("RandomUniform", [], ["draw"], shape=[1], seed=6.0)
    inputs = [
        helper.make_tensor_value_info(*port, [])
        for port in (("i", TensorProto.INT64), ("go", TensorProto.BOOL))
    ]
    body = helper.make_graph([draw], "body", inputs, [inputs[1], helper.make_empty_tensor_value_info("draw")])
    [draws] = run_node("Loop", [np.int64(20), np.bool_(True)], body=body)
    assert len(np.unique(draws)) == 20


def test_an_integer_input_needs_a_dtype():
    with pytest.raises(OnnxdError, match="int32"):
        run_node("RandomNormalLike", [np.zeros(3, np.int32)])
