import numpy as np
import pytest
from onnx import helper
from support.arrays import filled
from support.models import OnnxdError, check_model, machine_isas, make_model, random, run_node, run_reference
from support.oracle_cases import OracleCases

CLOSE = {"rtol": 1e-4, "atol": 2e-5}


def standardized(x, axes):
    wide = x.astype(np.float64)
    centred = wide - wide.mean(axes, keepdims=True)
    return (centred / np.sqrt((centred**2).mean(axes, keepdims=True) + 1e-5)).astype(x.dtype)


def batch_inputs(shape, channels):
    return [
        random(*shape),
        random(*channels),
        random(*channels),
        random(*channels),
        random(*channels) ** 2 + 1,
    ]


@pytest.mark.parametrize("isa", machine_isas())
def test_rows(isa):
    cases = OracleCases()
    for dtype in (np.float32, np.float64):
        cases.add_from("LayerNormalization", [random(3, 70, 389), random(389), random(389)], dtype=dtype)
        cases.add_from("LayerNormalization", [random(2, 3, 5), random(3, 5)], axis=1, dtype=dtype)
        cases.add_from("RMSNormalization", [random(4, 37), random(37)], dtype=dtype)
        cases.add_from("InstanceNormalization", [random(2, 3, 50, 9), random(3), random(3)], dtype=dtype)
        cases.add_from(
            "GroupNormalization", [random(2, 6, 7), random(6), random(6)], num_groups=2, dtype=dtype
        )
        for shape in ((2, 5, 9, 7), (40, 5), (0, 5, 2)):
            cases.add_from("BatchNormalization", batch_inputs(shape, [5]), dtype=dtype)
        for p, axis in ((1, 0), (2, 1), (2, -1)):
            cases.add_from("LpNormalization", [random(3, 4, 21)], p=p, axis=axis, dtype=dtype)
        for beta in (0.75, 0.6):
            cases.add_from("LRN", [random(2, 7, 5, 3)], size=5, alpha=0.5, beta=beta, dtype=dtype)
    cases.check("--isa", isa, **CLOSE)


def test_layer_parameters_broadcast():
    cases = OracleCases()
    x = random(2, 3, 4)
    for shape in ((), (1,), (3, 1), (2, 1, 4), (1, 1, 4)):
        scale, bias = random(*shape), random(4)
        cases.add("LayerNormalization", [x, scale, bias], standardized(x, (1, 2)) * scale + bias, axis=1)
    square, scale = random(4, 4), random(4, 1)
    cases.add("LayerNormalization", [square, scale], standardized(square, 1) * scale)
    cases.check(**CLOSE)


def test_extreme_magnitudes():
    cases = OracleCases()
    x = filled(3, 64) + 1e6
    cases.add("LayerNormalization", [x, np.ones(64, np.float32)], standardized(x, 1))
    rows = np.array([[3e30, 4e30], [3e-30, 4e-30], [0, 0]], np.float32)
    cases.add("LpNormalization", [rows], np.array([[0.6, 0.8], [0.6, 0.8], [0, 0]], np.float32))
    cases.check(rtol=1e-4, atol=5e-3)


def test_old_versions():
    cases = OracleCases(opset=7)
    inputs = batch_inputs((4, 3, 2), (3, 2))
    cases.add_from("BatchNormalization", inputs, spatial=0)
    x, scale, bias, mean, variance = inputs
    running = [0.9 * mean + 0.1 * x.mean(0), 0.9 * variance + 0.1 * x.var(0)]
    y = standardized(x, 0) * scale + bias
    cases.add("BatchNormalization", inputs, y, *running, x.mean(0), x.var(0), spatial=0)
    cases.add_from("LayerNormalization", [random(2, 9), random(9), random(9)], outputs=3)
    cases.add_from("SimplifiedLayerNormalization", [random(2, 9), random(9)], outputs=2)
    cases.check(**CLOSE)


def test_half_types():
    cases = OracleCases()
    inputs = [x.astype(np.float16) for x in batch_inputs((4, 3, 2), [3])]
    cases.add_from("BatchNormalization", inputs, outputs=3, training_mode=1, oracle=run_reference)
    cases.add_from(
        "LayerNormalization", [random(2, 9, dtype=np.float16), random(9, dtype=np.float16)], outputs=3
    )
    cases.check(rtol=5e-3, atol=5e-3)


def test_skip_and_embedding_forms():
    feeds = {"x": random(2, 5, 8), "skip": random(2, 5, 8)}
    feeds |= {"ids": filled(2, 5, dtype=np.int32) % 9, "segments": filled(2, 5, dtype=np.int32) % 2}
    feeds |= {"mask": np.array([[1, 1, 1, 0, 0], [1] * 5], np.int32), "places": np.int32([[4, 0, 1, 6, 2]])}
    constants = {name: random(8) for name in ("scale", "shift", "bias")}
    constants |= {"words": random(9, 8), "positions": random(7, 8), "kinds": random(2, 8)}
    forms = [
        ("SkipLayerNormalization", "x,skip,scale,shift,bias", "a,,,b"),
        ("SkipLayerNormalization", "x,skip,scale", "c"),
        ("SkipSimplifiedLayerNormalization", "x,skip,scale,bias", "d,,,e"),
        ("EmbedLayerNormalization", "ids,segments,words,positions,kinds,scale,shift,mask", "f,g,h"),
        ("EmbedLayerNormalization", "ids,,words,positions,,scale,shift,,places", "i,j"),
    ]
    nodes = [helper.make_node(op, i.split(","), o.split(","), domain="com.microsoft") for op, i, o in forms]
    check_model(make_model(nodes, feeds, list("abcdefghij"), constants), feeds)


@pytest.mark.parametrize(
    ("op", "inputs", "attributes", "message"),
    [
        ("LayerNormalization", [random(2, 3), random(4)], {}, r"scale of shape \[4\]"),
        ("LayerNormalization", [random(2, 3), random(3)], {"axis": 2}, "axis 2"),
        ("BatchNormalization", batch_inputs((1, 3, 2), [2]), {}, "3 channels"),
        ("InstanceNormalization", [random(1, 3, 2), random(3), random(2)], {}, "3 elements each"),
        ("GroupNormalization", [random(1, 3, 2), random(3), random(3)], {"num_groups": 0}, "0 groups"),
        ("LRN", [random(1, 3, 2, 2)], {"size": -1}, "size is -1"),
    ],
)
def test_bad_values_are_named(op, inputs, attributes, message):
    with pytest.raises(OnnxdError, match=message):
        run_node(op, inputs, **attributes)
