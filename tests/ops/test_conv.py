import numpy as np
import pytest
from support.arrays import filled, ints
from support.models import OnnxdError, machine_isas, random, run_node, run_reference
from support.oracle_cases import OracleCases

CLOSE = {"rtol": 1e-4, "atol": 2e-4}
FLAGS = [("--isa", isa) for isa in machine_isas()] + [("--gemm", "openblas"), ("--no-optimize",)]

CONVS = [
    ((2, 3, 17), (5, 3, 4), {"strides": [3], "pads": [5, 2], "dilations": [2]}),
    ((1, 4, 9, 8), (6, 2, 3, 2), {"group": 2, "auto_pad": "SAME_LOWER", "strides": [2, 3]}),
    ((2, 8, 7, 5), (3, 8, 1, 1), {}),
    ((1, 5, 70, 61), (5, 1, 3, 3), {"group": 5, "pads": [1, 0, 2, 1]}),
    ((1, 3, 9, 9), (3, 1, 5, 5), {"group": 3, "strides": [2, 2], "auto_pad": "SAME_UPPER"}),
    ((1, 3, 6, 6), (6, 1, 2, 2), {"group": 3, "auto_pad": "VALID"}),
    ((2, 24, 40, 37), (8, 24, 3, 3), {"pads": [1, 1, 1, 1]}),
    ((1, 2, 5, 6, 4), (3, 2, 2, 3, 2), {"pads": [1, 0, 3, 0, 2, 1], "strides": [2, 1, 2]}),
    ((1, 2, 3, 4, 3, 5), (2, 2, 2, 2, 1, 3), {"dilations": [1, 2, 1, 2]}),
    ((0, 2, 4, 4), (3, 2, 3, 3), {}),
]

TRANSPOSED_CONVS = [
    ((1, 32, 500), (32, 20, 16), {"strides": [8], "pads": [4, 4]}),
    ((2, 8, 1), (8, 1, 3), {}),
    ((1, 16, 400), (16, 3, 3), {"strides": [5], "output_padding": [4], "group": 2}),
    ((1, 9, 300), (9, 5, 5), {"strides": [2], "dilations": [3], "pads": [250, 7]}),
    ((2, 16, 31, 23), (16, 19, 4, 4), {"strides": [2, 2], "pads": [1, 1, 1, 1]}),
    ((1, 8, 30, 40), (8, 4, 2, 2), {"strides": [2, 2]}),
    ((1, 8, 5, 6), (8, 2, 3, 3), {"strides": [2, 2], "auto_pad": "SAME_UPPER"}),
    ((1, 8, 5, 6), (8, 2, 3, 3), {"strides": [2, 2], "auto_pad": "SAME_LOWER"}),
    ((1, 8, 3, 3), (8, 2, 3, 3), {"strides": [3, 2], "output_shape": [10, 6]}),
    ((1, 4, 6, 5), (4, 1, 4, 4), {"strides": [2, 2], "group": 4}),
    ((1, 8, 4, 3, 5), (8, 3, 3, 2, 3), {"strides": [2, 1, 2], "pads": [1, 0, 1, 0, 1, 2]}),
]


def test_conv():
    cases = OracleCases()
    for x, w, attributes in CONVS:
        cases.add_from("Conv", [random(*x), random(*w), random(w[0])], **attributes)
        cases.add_from("Conv", [random(*x), random(*w)], dtype=np.float64, **attributes)
    bias = random(3)
    cases.add("Conv", [random(1, 0, 4), random(3, 0, 2), bias], np.tile(bias[:, None], (1, 1, 3)))
    cases.check("--threads", 3, **CLOSE)


@pytest.mark.parametrize("flags", FLAGS, ids=" ".join)
def test_conv_transpose(flags):
    cases = OracleCases()
    for x, w, attributes in TRANSPOSED_CONVS:
        inputs = [random(*x), random(*w), random(w[1] * attributes.get("group", 1))]
        cases.add_from("ConvTranspose", inputs, constant=[1, 2], **attributes)
        cases.add_from("ConvTranspose", inputs[:2], constant=[1], **attributes)
        cases.add_from("ConvTranspose", inputs, **attributes)
        cases.add_from("ConvTranspose", inputs[:2], dtype=np.float64, **attributes)
    cases.check(*flags, "--threads", 3, **CLOSE)


def test_fused_conv():
    cases = OracleCases()
    inputs = [random(1, 4, 6, 6), random(6, 2, 3, 3), random(6), random(1, 6, 6, 6)]
    common = {"domain": "com.microsoft", "group": 2, "pads": [1, 1, 1, 1], "constant": [1, 2]}
    cases.add_from("FusedConv", inputs, activation="Relu", **common)
    cases.add_from("FusedConv", inputs[:2], activation="Clip", activation_params=[-1.0, 2.0], **common)
    cases.check(**CLOSE)


def test_deform_conv():
    cases = OracleCases()
    x, w, offsets = random(2, 6, 15, 14), random(4, 3, 3, 2), random(2, 36, 15, 13) * 3
    attributes = {"group": 2, "offset_group": 3, "pads": [1, 0, 1, 0]}
    cases.add_from("DeformConv", [x, w, offsets, random(4), random(2, 18, 15, 13)], **attributes)
    cases.add_from("DeformConv", [x, w, offsets], dtype=np.float64, **attributes)
    x, w = random(1, 2, 4, 5, 3), random(3, 2, 2, 2, 2)
    cases.add("DeformConv", [x, w, np.zeros((1, 24, 3, 4, 2), np.float32)], *cases.answer("Conv", [x, w]))
    cases.check(**CLOSE)


def test_col2im_sums_every_type():
    cases = OracleCases()
    inputs = [filled(2, 12, 12) % 5, ints(5, 6), ints(2, 3)]
    attributes = {"pads": [0, 1, 0, 1], "strides": [1, 2]}
    (image,) = cases.answer("Col2Im", inputs, oracle=run_reference, **attributes)
    for dtype in (np.float16, np.float64, np.int8, np.uint64, bool, np.complex64, np.complex128):
        cases.add("Col2Im", [inputs[0].astype(dtype), *inputs[1:]], image.astype(dtype), **attributes)
    cases.check()


@pytest.mark.parametrize(
    ("op", "inputs", "attributes", "message"),
    [
        ("Conv", [random(1, 3, 5), random(2, 4, 3)], {}, "3 channels, but the weights take 4"),
        ("Conv", [random(1, 1, 2), random(1, 1, 3)], {}, "window of 3 does not fit an axis of 2"),
        ("Conv", [random(1, 1, 5), random(1, 1, 3), random(2)], {}, r"bias has shape \[2\]"),
        ("Conv", [random(1, 1, 5), random(1, 1, 3)], {"strides": [0]}, "strides holds 0"),
        ("Conv", [random(1, 1, 5), random(1, 1, 3)], {"group": 0}, "group is 0"),
        ("Conv", [random(1, 1, 5), random(1, 1, 3)], {"pads": [1]}, "pads has 1 values"),
        ("Conv", [random(1, 1, 5), random(1, 1, 3)], {"dilations": [2**62]}, f"dilations holds {2**62}"),
        ("ConvTranspose", [random(1, 1, 2), random(1, 1, 2)], {"pads": [3, 3]}, "pads of 3 and 3"),
        ("Col2Im", [random(1, 4, 3), ints(3, 3), ints(2, 2)], {}, "4 blocks of 4"),
        ("Col2Im", [random(1, 4, 4), ints(3, 3), ints(2, 0)], {}, "kernel of 0"),
        ("DeformConv", [random(1, 1, 3, 3), random(1, 1, 2, 2), random(1, 4, 2, 2)], {}, "offset is"),
    ],
)
def test_bad_values_are_named(op, inputs, attributes, message):
    with pytest.raises(OnnxdError, match=message):
        run_node(op, inputs, **attributes)
