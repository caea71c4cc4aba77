import numpy as np
import pytest
from support.models import OnnxdError, check_node, machine_isas, random, run_node


@pytest.mark.parametrize("op", ["Softmax", "LogSoftmax", "Hardmax"])
@pytest.mark.parametrize(("opset", "axis"), [(11, 1), (13, 1), (13, -1)])
def test_axis_follows_the_opset(op, opset, axis):
    check_node(op, [random(3, 5, 37)], opset=opset, axis=axis)


@pytest.mark.parametrize("isa", machine_isas())
def test_large_and_masked_terms(isa):
    x = random(300, 131) * 50
    x[:, ::7] = -np.inf
    check_node("Softmax", [x], flags=["--isa", isa])


@pytest.mark.parametrize("op", ["Softmax", "LogSoftmax"])
def test_double(op):
    check_node(op, [random(4, 9, 2, dtype=np.float64)], axis=1, rtol=1e-12, atol=0)


def test_axis_out_of_range_is_named():
    with pytest.raises(OnnxdError, match="node.*axis 2"):
        run_node("Softmax", [random(2, 3)], axis=2)


def test_a_float16_sum_does_not_overflow():
    (y,) = run_node("Softmax", [np.zeros(2**17, np.float16)])
    assert (y == 2**-17).all()
