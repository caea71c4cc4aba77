"""Every method of ConvChannelsLast on awkward sizes, for each instruction set, route and thread count."""

import itertools

import pytest
from support.graphs import ENGINE_FLAGS, Graph
from support.models import random

# The input's shape, the weights' shape, and the attributes.
PRODUCTS = [
    ((2, 19, 5, 7), (33, 19, 1, 1), {}),
    ((1, 19, 5, 7), (5, 19, 1, 1), {"strides": [2, 3]}),
    ((1, 3, 2, 2), (5, 3, 1, 1), {"pads": [0, 0, 1, 2]}),
    ((2, 3, 23, 21), (17, 3, 7, 7), {"strides": [2, 2], "pads": [3, 3, 3, 3]}),
    ((1, 17, 9, 11), (70, 17, 3, 2), {"pads": [2, 0, 1, 4]}),
    ((1, 17, 9, 11), (9, 17, 2, 3), {}),
    ((1, 5, 11, 13), (6, 5, 3, 3), {"dilations": [2, 3], "pads": [1, 2, 3, 4], "strides": [1, 2]}),
    ((1, 100, 7, 6), (20, 100, 3, 3), {"strides": [2, 1], "pads": [1, 1, 1, 1]}),
    ((2, 6, 7, 8), (15, 2, 3, 3), {"group": 3, "pads": [1, 1, 1, 1]}),
    ((1, 34, 4, 5), (140, 17, 1, 1), {"group": 2}),
    ((1, 3, 6, 7), (12, 1, 3, 3), {"group": 3}),
    ((1, 2, 1, 1), (3, 2, 5, 5), {"pads": [2, 2, 2, 2]}),
    ((2, 5, 301), (18, 5, 4), {"strides": [3], "pads": [5, 2]}),
    ((1, 20, 50), (7, 20, 3), {"dilations": [9], "pads": [9, 9]}),
    *(
        ((1, 4, 8, 7), (5, 4, 2, 3), {"auto_pad": mode, "strides": [3, 2]})
        for mode in ["SAME_UPPER", "SAME_LOWER", "VALID"]
    ),
    ((0, 3, 5, 5), (4, 3, 3, 3), {"pads": [1, 1, 1, 1]}),
]
DEPTHWISE = [
    *(
        ((2, 19, 9, 17), (19, 1, size, size), {"group": 19, "strides": [step] * 2, "pads": [size // 2] * 4})
        for size, step in itertools.product([1, 3, 4, 5, 7], [1, 2, 3])
    ),
    ((1, 32, 8, 9), (32, 1, 3, 3), {"group": 32, "dilations": [3, 2], "pads": [7, 1, 0, 6]}),
    ((1, 16, 8, 9), (16, 1, 2, 3), {"group": 16, "dilations": [3, 1], "strides": [1, 2]}),
    ((1, 17, 1000), (17, 1, 5), {"group": 17, "pads": [4, 0]}),
    ((0, 2, 3, 3), (2, 1, 3, 3), {"group": 2}),
]
# Declared sizes choose the tile: 2x2 outputs on small images, 4x4 on larger ones.
WINOGRAD = [
    ((2, 25, 5, 7), (27, 25, 3, 3), {"pads": [1, 1, 1, 1]}),
    ((1, 33, 9, 9), (70, 33, 3, 3), {}),
    ((1, 25, 13, 11), (67, 25, 3, 3), {"pads": [0, 3, 2, 1]}),
    ((3, 24, 30, 29), (24, 24, 3, 3), {"auto_pad": "SAME_LOWER"}),
    ((1, 130, 10, 11), (97, 130, 3, 3), {"pads": [1, 1, 1, 1]}),
    ((0, 24, 12, 12), (24, 24, 3, 3), {}),
]
NARROW_GROUPS = [
    (
        (2, 3 * width, 5, 15),
        (3 * width, width, size, size),
        {"group": 3, "strides": [step] * 2, "pads": [1] * 4},
    )
    for width, (size, step) in itertools.product([4, 8, 16], [(3, 1), (3, 2), (1, 1)])
]
FEW_FILTERS = [
    ((2, 1, 700), (1, 1, 129), {"pads": [64, 64]}),
    ((1, 1, 300), (4, 1, 163), {"strides": [3]}),
    ((2, 21, 9, 11), (2, 21, 3, 3), {"pads": [1, 2, 1, 0]}),
    ((1, 35, 9, 11), (1, 35, 2, 3), {"dilations": [2, 3], "pads": [1, 2, 1, 4]}),
    ((2, 67, 5, 3), (1, 67, 1, 1), {}),
]
SIGNALS = [
    ((1, 24, 70), (25, 24, 3), {"pads": [1, 1]}),
    ((3, 33, 101), (70, 33, 7), {"dilations": [3], "pads": [9, 9]}),
    ((2, 25, 1203), (24, 25, 11), {"dilations": [5], "pads": [50, 0]}),
    ((2, 25, 65), (24, 25, 4), {"dilations": [21]}),
    ((1, 130, 64), (27, 130, 29), {"auto_pad": "SAME_LOWER"}),
    ((0, 24, 70), (24, 24, 5), {}),
]
METHODS = {
    "products": PRODUCTS,
    "depthwise": DEPTHWISE,
    "winograd": WINOGRAD,
    "narrow groups": NARROW_GROUPS,
    "few filters": FEW_FILTERS,
    "signals": SIGNALS,
}


@pytest.mark.parametrize("method", METHODS)
def test_methods_with_and_without_an_epilogue(method):
    g, cases = Graph(), METHODS[method]
    activations = itertools.cycle([g.Relu, g.HardSwish, g.LeakyRelu])
    for shape, weights, attributes in cases:
        x = g.input(random(*shape))
        plain = g.Conv(x, random(*weights), **attributes)
        other, biased = (g.Conv(x, random(*weights), random(weights[0]), **attributes) for _ in range(2))
        g.output(plain, next(activations)(g.Add(biased, other)))
    g.check(*ENGINE_FLAGS, tolerance=5e-5)
    operators = g.operators()
    assert operators["ConvChannelsLast"] == 3 * len(cases)
    assert set(operators) == {"ConvChannelsLast", "Transpose"}


@pytest.mark.parametrize(("channels", "group"), [(5, 1), (5, 5), (24, 1)])
def test_residuals_of_every_broadcast(channels, group):
    g = Graph()
    shapes = [(), (6,), (3, 1), (channels, 1, 1), (1, channels, 3, 6), (2, 1, 1, 1), (2, channels, 3, 6)]
    for shape, size in itertools.product(shapes, [(3, 6), (1, 1)]):
        x, weights = g.free_input(random(1, channels, *size)), random(channels, channels // group, 3, 3)
        y = g.Conv(x, weights, random(channels), group=group, pads=[1] * 4)
        g.output(g.Relu(g.Add(y, g.Neg(g.free_input(random(*shape))))))
    g.check((), ("--gemm", "openblas"), tolerance=5e-5)
    assert set(g.operators()) == {"ConvChannelsLast", "Transpose", "Neg", "Unsqueeze"}


# The image's shape, the width inside (None: no expansion), and the depthwise kernel and attributes.
BOTTLENECKS = [
    ((2, 5, 37, 41), 77, 3, {"pads": [1] * 4}),
    ((1, 16, 60, 90), 96, 3, {"pads": [1] * 4, "strides": [2, 2]}),
    ((1, 3, 50, 200), 130, 5, {"auto_pad": "SAME_LOWER", "strides": [2, 1]}),
    ((1, 3, 40, 300), 90, 2, {"strides": [5, 3]}),
    ((1, 4, 21, 300), 90, 3, {"pads": [9, 0, 8, 2], "dilations": [2, 1]}),
    ((3, 19, 33, 70), None, 3, {"pads": [1] * 4}),
    ((1, 7, 1, 1), 9, 3, {"pads": [1] * 4}),
    ((0, 7, 4, 4), 9, 3, {}),
]


@pytest.mark.parametrize("projects", [True, False])
def test_bottlenecks_run_in_strips(projects):
    g = Graph()
    for shape, width, kernel, attributes in BOTTLENECKS:
        x = wide = g.input(random(*shape))
        if width:
            wide = g.HardSwish(g.Conv(x, random(width, shape[1], 1, 1), random(width)))
        width = width or shape[1]
        filtered = g.Conv(wide, random(width, 1, kernel, kernel), random(width), group=width, **attributes)
        if not projects:
            g.output(g.Sigmoid(g.Add(filtered, g.input(random(1, width, 1, 1)))))
            continue
        y = g.Conv(g.Relu(filtered), random(shape[1], width, 1, 1), random(shape[1]))
        g.output(g.LeakyRelu(g.Add(y, x)) if attributes == {"pads": [1] * 4} else y)
    g.check(*ENGINE_FLAGS, tolerance=5e-5)
    operators = g.operators()
    assert operators["Bottleneck"] == len(BOTTLENECKS) - (not projects)
    assert operators["ConvChannelsLast"] == (not projects)
    assert set(operators) <= {"Bottleneck", "ConvChannelsLast", "Transpose"}


@pytest.mark.parametrize("obstacle", ["read elsewhere", "strided", "padded"])
def test_bottleneck_near_misses(obstacle):
    g = Graph()
    filtered = g.Conv(g.input(random(1, 8, 9, 9)), random(8, 1, 3, 3), group=8)
    attributes = {"strided": {"strides": [2, 2]}, "padded": {"pads": [1, 0, 0, 0]}}.get(obstacle, {})
    g.output(g.Conv(filtered, random(4, 8, 1, 1), **attributes))
    if obstacle == "read elsewhere":
        g.output(filtered)
    g.check()
    assert "Bottleneck" not in g.operators()
