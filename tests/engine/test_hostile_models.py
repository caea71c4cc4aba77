"""Small models that break the rules, or ask for more time or memory than a load or a request may take."""

import numpy as np
import onnx
import pytest
from onnx import helper
from support.daemon import Daemon
from support.graphs import Graph
from support.models import OnnxdError, make_model, random, run_onnxd


def reply_to(g, output, folder, *flags):
    g.output(output)
    onnx.save(g.model(), folder / "m.onnx")
    with Daemon(folder / "m.onnx", *flags) as daemon:
        return daemon.client.post("m", {"inputs": {name: x.tolist() for name, x in g.feeds.items()}})


def test_views_of_a_constant_are_charged_to_the_request(tmp_path):
    g = Graph()
    parts = g.SplitToSequence(np.zeros((100_000, 0), np.float32), g.input(np.array(1)))
    assert reply_to(g, g.SequenceLength(parts), tmp_path, "--request-memory-mb", 8).status == 413


def test_planning_leaves_large_strings_to_the_request(tmp_path):
    g = Graph()
    text = np.array(["a"], object)
    for _ in range(24):
        text = g.StringConcat(text, text)
    same = g.Equal(text, g.input(np.array(["b"], object)))
    assert reply_to(g, same, tmp_path, "--request-memory-mb", 8, "--no-optimize").status == 413


def pool_after_a_convolution(g, signal):
    image = g.Conv(g.Unsqueeze(signal, [2]), random(1, 1, 1, 1))
    return g.MaxPool(image, kernel_shape=[1, 10**6], pads=[0, 10**6 - 1, 0, 0])


def dense_samples(g, signal):
    box = np.float32([[0, 0, 9, 1]])
    sizes = {"output_height": 1000, "output_width": 1000, "sampling_ratio": 256}
    return g.RoiAlign(g.Unsqueeze(signal, [2]), box, [0], mode="max", **sizes)


@pytest.mark.parametrize(
    "build",
    [
        lambda g, signal: g.ConvTranspose(signal, signal),
        lambda g, signal: g.CausalConvWithState(signal, signal, outputs=2)[0],
        pool_after_a_convolution,
        dense_samples,
    ],
)
def test_work_that_cannot_be_interrupted_is_not_begun(build, tmp_path):
    """Each would take minutes inside one item of its parallel loop."""
    g = Graph(29)
    signal = g.ConstantOfShape(g.input(np.array([1, 1, 10**6])))
    assert reply_to(g, g.ReduceMax(build(g, signal)), tmp_path, "--timeout-ms", 5000).status == 504


def test_folding_stops_at_a_total():
    g = Graph()
    index, count = g.input(np.array(0)), 80
    g.output(*(g.Gather(g.ConstantOfShape([10**6 + i]), index) for i in range(count)))
    assert 0 < g.operators()["ConstantOfShape"] < count / 2


def test_a_default_has_the_type_of_its_input():
    """The outputs would otherwise change their types when a request overrides it."""
    feeds = {"x": random(3)}
    model = make_model([helper.make_node("Neg", ["x"], ["y"])], feeds, ["y"], {"x": np.arange(3)})
    with pytest.raises(
        OnnxdError, match=r"'x' is declared as tensor\(float\), but its default is tensor\(int64\)"
    ):
        run_onnxd(model, feeds)


def test_a_long_name_is_not_repeated_in_full_for_each_fault():
    node = helper.make_node("Sum", [f"missing{i}" for i in range(200)], ["y"], name="n" * 10**5)
    with pytest.raises(OnnxdError, match="missing199") as error:
        run_onnxd(make_model([node], {}, ["y"]), {})
    assert len(str(error.value)) < 10**5


@pytest.mark.parametrize("shape", [(), (5, 3), (1, 5, 3), (1, 5, 5, 5, 3)])
def test_a_convolution_checks_the_rank_when_its_transposes_cancel(shape):
    g = Graph()
    g.output(g.Conv(g.Transpose(g.free_input(random(*shape)), perm=[0, 3, 1, 2]), random(4, 3, 3, 3)))
    with pytest.raises(OnnxdError, match=f"the input has rank {len(shape)}, but the weights have rank 4"):
        run_onnxd(g.model(), g.feeds)
