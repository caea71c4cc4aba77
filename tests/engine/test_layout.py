"""What stands between two convolutions stays channels-last, and gives ONNX Runtime's answer."""

import numpy as np
import pytest
from support.graphs import ENGINE_FLAGS, Graph
from support.models import random

CHANNELS = 24


def pointwise(g, x, rank=4, inputs=CHANNELS):
    return g.Conv(x, random(CHANNELS, inputs, *[1] * (rank - 2)), random(CHANNELS))


def features(g, *sizes):
    x = g.input(random(2, 3, *sizes), [None, 3, *[None] * len(sizes)])
    return pointwise(g, x, 2 + len(sizes), 3)


def by_channel(rank=4):
    return random(CHANNELS, *[1] * (rank - 2))


def assert_only_transposed_at_the_ends(g, *more_operators):
    operators = g.operators()
    assert operators["Transpose"] == len(g.feeds) + len(g.outputs)
    assert set(operators) == {"Transpose", "ConvChannelsLast", *more_operators}


def instance_norm(g, x, rank):
    return g.InstanceNormalization(x, random(CHANNELS), random(CHANNELS), epsilon=0.01)


def group_norm(g, x, rank):
    return g.GroupNormalization(x, random(CHANNELS), random(CHANNELS), num_groups=4)


def exported_group_norm(g, x, rank):
    normal = g.InstanceNormalization(g.Reshape(x, [0, 3, -1]), random(3), random(3))
    return g.Add(g.Mul(g.Reshape(normal, g.Shape(x)), by_channel(rank)), by_channel(rank))


def batch_norm(g, x, rank):
    statistics = [random(CHANNELS) for _ in range(3)] + [np.abs(random(CHANNELS)) + 1]
    return g.BatchNormalization(g.Relu(x), *statistics)


@pytest.mark.parametrize("norm", [instance_norm, group_norm, exported_group_norm, batch_norm])
def test_normalization_takes_in_what_follows(norm):
    g = Graph(opset=21)
    for sizes in [(3, 5), (37, 41), (700,)]:
        x, rank = features(g, *sizes), 2 + len(sizes)
        g.output(
            g.Tanh(g.Add(norm(g, x, rank), pointwise(g, x, rank))),
            pointwise(g, g.Relu(norm(g, x, rank)), rank),
        )
    g.check(*ENGINE_FLAGS[::3], tolerance=5e-5)
    assert_only_transposed_at_the_ends(g, "ByChannel", *["Relu"] * (norm is batch_norm))


def test_normalization_far_from_zero_keeps_its_digits():
    g, x = Graph(), random(1, 8, 3000) + np.float32(1000)
    same = g.Conv(g.input(x), np.eye(8, dtype=np.float32)[..., None])
    g.output(g.InstanceNormalization(same, np.ones(8, np.float32), np.zeros(8, np.float32)))
    centred = x - x.mean(-1, np.float64, keepdims=True)
    g.check(
        (),
        expected=[(centred / np.sqrt(centred.var(-1, keepdims=True) + 1e-5)).astype(np.float32)],
        tolerance=1e-4,
    )
    assert "ByChannel" in g.operators()


def test_transposed_convolutions():
    g = Graph()
    for sizes, kernel, attributes in [
        ((5, 7), (2, 2), {"strides": [2, 2]}),
        ((31, 17), (4, 3), {"strides": [2, 1], "pads": [1, 0, 2, 1], "output_padding": [1, 0]}),
        ((9, 4), (1, 3), {"strides": [3, 2], "dilations": [1, 2]}),
        ((500,), (16,), {"strides": [8], "pads": [4, 4]}),
    ]:
        x = features(g, *sizes)
        plain, biased = (
            g.ConvTranspose(x, random(CHANNELS, 19, *kernel), *bias, **attributes)
            for bias in ([], [random(19)])
        )
        g.output(g.LeakyRelu(g.Add(g.Mul(biased, random(19, *[1] * len(sizes))), plain)))
    g.check(*ENGINE_FLAGS, tolerance=5e-5)
    assert_only_transposed_at_the_ends(g, "ConvTransposeChannelsLast")


@pytest.mark.parametrize("axes", [[0, 2, 1, 3, 4], [0, 2, 1, 4, 3], [0, 1, 3, 2, 4]])
def test_only_a_channel_shuffle_becomes_a_gather(axes):
    g = Graph()
    x = pointwise(g, g.input(random(2, CHANNELS, 5, 5)))
    g.output(pointwise(g, g.Reshape(g.Transpose(g.Reshape(x, [2, 3, 8, 5, 5]), perm=axes), [2, -1, 5, 5])))
    g.check()
    assert ("Gather" in g.operators()) == (axes == [0, 2, 1, 3, 4])


def test_slices_and_shapes():
    g = Graph()
    x = features(g, 6, 9)
    half_width = g.Div(g.Shape(x, start=-1), [2])
    part = g.Slice(g.Slice(x, [20, 1], [2, 5], [1, -2], [-3, 2]), [0], half_width, [3])
    g.output(pointwise(g, part, inputs=6))
    g.check()
    assert_only_transposed_at_the_ends(g, "Slice")


@pytest.mark.parametrize("rank", [3, 4])
def test_layers_that_the_model_runs_channels_last(rank):
    """A ConvNeXt block, and its like for signals."""
    g, spatial = Graph(), range(2, rank)
    x = features(g, *[7] * (rank - 2))
    last = g.Transpose(pointwise(g, x, rank), perm=[0, *spatial, 1])
    last = g.MatMul(g.LayerNormalization(last, random(CHANNELS)), random(CHANNELS, CHANNELS))
    first = g.Transpose(last, perm=[0, rank - 1, *(axis - 1 for axis in spatial)])
    g.output(pointwise(g, g.Relu(g.Add(g.Mul(by_channel(rank), first), x)), rank))
    g.check()
    assert_only_transposed_at_the_ends(g, "LayerNormalization", "Dense")
