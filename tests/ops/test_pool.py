import numpy as np
import pytest
from onnx import helper
from support.arrays import filled, ints
from support.models import OnnxdError, check_model, machine_isas, make_model, random, run_node
from support.oracle_cases import OracleCases

CLOSE = {"rtol": 1e-5, "atol": 1e-5}

WINDOWS = [
    ((2, 3, 150), {"kernel_shape": [5], "pads": [2, 3]}),
    ((1, 2, 90), {"kernel_shape": [7], "strides": [6], "ceil_mode": 1}),
    ((2, 20, 56, 57), {"kernel_shape": [3, 3], "strides": [2, 2], "pads": [1, 1, 1, 1]}),
    ((1, 67, 9, 10), {"kernel_shape": [3, 2], "strides": [2, 3], "pads": [1, 1, 0, 1], "ceil_mode": 1}),
    ((1, 3, 11, 12), {"kernel_shape": [2, 3], "dilations": [3, 2], "pads": [1, 2, 1, 0]}),
    ((1, 3, 7, 8), {"kernel_shape": [4, 3], "strides": [2, 2], "auto_pad": "SAME_LOWER"}),
    ((1, 3, 3, 2), {"kernel_shape": [5, 5], "pads": [2, 2, 2, 2]}),
    ((1, 2, 5, 6, 7), {"kernel_shape": [2, 3, 2], "strides": [2, 1, 3], "pads": [1, 1, 0, 0, 1, 1]}),
    ((0, 2, 4, 4), {"kernel_shape": [2, 2]}),
]


@pytest.mark.parametrize("isa", machine_isas())
def test_float_windows(isa):
    cases = OracleCases()
    for shape, attributes in WINDOWS:
        cases.add_from("MaxPool", [random(*shape)], **attributes)
        for include in (0, 1):
            cases.add_from("AveragePool", [random(*shape)], count_include_pad=include, **attributes)
        cases.add_from("GlobalMaxPool", [random(*shape)])
        cases.add_from("GlobalAveragePool", [random(*shape)])
    cases.check("--isa", isa, **CLOSE)


def test_other_types_and_indices():
    cases = OracleCases()
    for shape, attributes in WINDOWS:
        ties = filled(*shape) % 7 - 3
        for order in (0, 1):
            cases.add_from("MaxPool", [ties], outputs=2, storage_order=order, **attributes)
        for dtype in (np.int8, np.uint8):
            x = (filled(*shape, dtype=np.int64) * 7 % 250 + 130).astype(dtype)
            cases.add_from("MaxPool", [x], **attributes)
        cases.add_from("MaxPool", [ties.astype(np.int8)], outputs=2, **attributes)
        cases.add_from("AveragePool", [random(*shape)], dtype=np.float64, count_include_pad=1, **attributes)
        cases.add_from("LpPool", [random(*shape)], p=3, **attributes)
    x = random(2, 3, 4, 4, 2, 2, dtype=np.float64)
    cases.add("GlobalLpPool", [x], np.sqrt((x**2).sum((2, 3, 4, 5), keepdims=True)))
    cases.add("MaxPool", [x], x.max((3, 5), keepdims=True), kernel_shape=[1, 4, 1, 2])
    cases.check(**CLOSE)


def test_first_lp_pools_take_a_float_p():
    cases = OracleCases(opset=1)
    x = random(1, 2, 4)
    norms = (np.abs(x) ** 1.5).sum(2, keepdims=True) ** (1 / 1.5)
    cases.add("LpPool", [x], norms, kernel_shape=[4], p=1.5)
    cases.add("GlobalLpPool", [x], norms, p=1.5)
    cases.check(**CLOSE)


@pytest.mark.parametrize("isa", machine_isas())
def test_pools_after_a_convolution(isa):
    """These run channels-last."""
    pools = [("GlobalMaxPool", {}), ("GlobalAveragePool", {})]
    for shape, attributes in WINDOWS:
        if len(shape) == 4:
            pools += [("MaxPool", attributes), ("AveragePool", attributes)]
            pools += [("AveragePool", attributes | {"count_include_pad": 1})]
    nodes = [helper.make_node(op, ["c"], [f"y{i}"], **attributes) for i, (op, attributes) in enumerate(pools)]
    feeds = {"x": random(2, 3, 13, 14)}
    conv = helper.make_node("Conv", ["x", "w"], ["c"])
    model = make_model([conv, *nodes], feeds, [n.output[0] for n in nodes], {"w": random(83, 3, 1, 1)})
    check_model(model, feeds, flags=["--isa", isa])


@pytest.mark.parametrize(
    ("op", "inputs", "attributes", "message"),
    [
        ("MaxPool", [random(1, 1, 4, 4)], {"kernel_shape": [2]}, "kernel_shape has 1 values"),
        ("MaxPool", [random(4)], {"kernel_shape": [2]}, "needs a batch axis"),
        ("AveragePool", [random(1, 1, 4)], {"kernel_shape": [2], "pads": [-1, 0]}, "pads holds -1"),
        ("AveragePool", [random(1, 1, 4)], {"kernel_shape": [2], "auto_pad": "SAME"}, "SAME_UPPER"),
        ("LpPool", [random(1, 1, 4)], {"kernel_shape": [2], "p": 0}, "p is 0"),
        ("MaxUnpool", [random(1, 1, 1), ints(2).reshape(1, 1, 1)], {"kernel_shape": [2]}, "index 2"),
        ("MaxUnpool", [random(1, 1, 1), ints(-1).reshape(1, 1, 1)], {"kernel_shape": [2]}, "index -1"),
    ],
)
def test_bad_values_are_named(op, inputs, attributes, message):
    with pytest.raises(OnnxdError, match=message):
        run_node(op, inputs, **attributes)
