"""Which models may have their requests joined along axis 0.

ONNX Runtime is the witness: it gives the same answers joined as apart for each model that is accepted, and
different answers, or a failure, for each near miss.
"""

import re

import numpy as np
import onnx
import pytest
from onnx import TensorProto, helper, numpy_helper
from support.models import RNG, assert_same, make_model, random, run_command, run_ort
from zoo.catalog import MODELS, ZOO

LAST = 2**63 - 1


def obstacle(path, *flags):
    verdict = re.search(r"(?m)^Batching +(.*)$", run_command("inspect", path, *flags))[1]
    return None if verdict.startswith("on:") else verdict


class Builder:
    """Inputs x [batch, 4, 6] and mask [batch, length]; g.Op(...) adds a node, and lists become constants."""

    def __init__(self):
        self.nodes, self.constants = [], {}

    def name(self, value):
        if isinstance(value, str):
            return value
        array = np.asarray(value)
        self.constants[f"c{len(self.constants)}"] = (
            array.astype(np.float32) if array.dtype == float else array
        )
        return f"c{len(self.constants) - 1}"

    def __getattr__(self, op):
        def add(*inputs, outputs=1, **attributes):
            names = [f"t{len(self.nodes)}_{i}" for i in range(outputs)]
            label = f"{op}_{len(self.nodes)}"
            self.nodes.append(helper.make_node(op, list(map(self.name, inputs)), names, label, **attributes))
            return names[0] if outputs == 1 else names

        return add

    def size(self, axis, of="x"):
        return self.Shape(of, start=axis, end=axis + 1)

    def sizes(self, *parts):
        return self.Concat(*([part] if isinstance(part, int) else part for part in parts), axis=0)

    def count_to(self, size):
        return self.Range(0, self.Squeeze(size), 1)

    def real(self, value):
        return self.Cast(value, to=TensorProto.FLOAT)

    def table(self):
        return self.Flatten("x")

    def image(self):
        return self.Unsqueeze("x", [1])

    def build(self, outputs, opset=23):
        outputs = [outputs] if isinstance(outputs, str) else outputs
        model = make_model(self.nodes, request(1), outputs, self.constants, opset)
        for dim, size in zip(model.graph.input[0].type.tensor_type.shape.dim[1:], (4, 6), strict=True):
            dim.dim_value = size
        return model


def request(rows):
    return {"x": random(rows, 4, 6), "mask": RNG.integers(0, 4, (rows, 4))}


def joining_changes_nothing(model):
    requests = [request(4), request(4)]
    apart = [run_ort(model, feeds) for feeds in requests]
    try:
        joined = run_ort(model, {name: np.concatenate([r[name] for r in requests]) for name in requests[0]})
        assert_same([[y[:4] for y in joined], [y[4:] for y in joined]], apart)
    except Exception:
        return False
    return True


def flat_mask_lookup(g, stride=None, positions=None):
    """How TorchScript exports mask[rows, positions]."""
    rows = g.Unsqueeze(g.count_to(g.size(0)), [1])
    indices = g.Add(positions or g.count_to(g.size(1, "mask")), g.Mul(rows, stride or g.size(1, "mask")))
    return g.Gather(g.Reshape("mask", [-1]), indices)


def coordinate_lookup(g, swapped=False):
    """How torch.export writes the same."""
    parts = [g.Unsqueeze(g.count_to(g.size(0)), [1]), g.count_to(g.size(1, "mask"))]
    shape = g.Shape(g.Max(*parts))
    parts = [g.Unsqueeze(g.Expand(part, shape), [-1]) for part in parts]
    if swapped:
        parts = [g.Expand([[0]], g.Shape(parts[0]))] * 2
    return g.GatherND("mask", g.Concat(*parts, axis=-1))


def class_token(g):
    shape = g.sizes(g.size(0), -1, -1)
    shape = g.Where(g.Equal(shape, -1), 1, shape)
    return g.Concat(g.Expand(random(1, 1, 6), shape), "x", axis=1)


def recurrent(g, x, **inputs):
    states = g.GRU(x, random(1, 9, 6), random(1, 9, 3), "", "", inputs.get("state", ""), hidden_size=3)
    return g.Squeeze(states, [1])


def time_first(g, x):
    return g.Transpose(x, perm=[1, 0, 2])


def attention(g, *mask):
    return g.Attention("x", "x", "x", *mask, q_num_heads=2, kv_num_heads=2)


def labels_by_table(g):
    labels = g.ArrayFeatureExtractor(
        [5, 6, 7, 8], g.ArgMax(g.ReduceSum("x", [2]), axis=1), domain="ai.onnx.ml"
    )
    return g.Reshape(labels, [-1])


def mixing_branch(g):
    largest = helper.make_node("ReduceMax", ["x"], ["largest"])
    branch = helper.make_graph([largest], "branch", [], [helper.make_empty_tensor_value_info("largest")])
    return g.Add("x", g.If(g.Greater(g.size(1, "mask"), 2), then_branch=branch, else_branch=branch))


ACCEPTED = {
    "mlp": lambda g: g.Softmax(g.MatMul(g.Relu(g.Gemm(g.table(), random(24, 5), random(5))), random(5, 3))),
    "labels": labels_by_table,
    "image": lambda g: g.GlobalAveragePool(
        g.MaxPool(g.Conv(g.image(), random(2, 1, 3, 3)), kernel_shape=[2, 2])
    ),
    "reshape-rest": lambda g: g.Reshape("x", [-1, 24]),
    "reshape-copy": lambda g: g.Reshape("x", [0, -1, 2]),
    "reshape-sized": lambda g: g.Reshape("x", g.sizes(g.size(0, "mask"), -1)),
    "fold-and-unfold": lambda g: g.Reshape(g.Gemm(g.Reshape("x", [-1, 6]), random(6, 2)), [-1, 4, 2]),
    "rows-move-and-return": lambda g: time_first(g, g.Softmax(time_first(g, "x"), axis=0)),
    "self-attention": lambda g: g.MatMul(g.MatMul("x", g.Transpose("x", perm=[0, 2, 1])), "x"),
    "attention-shared-mask": lambda g: attention(g, random(4, 4)),
    "gemm-addend": lambda g: g.Gemm(g.table(), random(24, 24), g.table()),
    "embedding": lambda g: g.Add("x", g.Gather(random(4, 6), "mask")),
    "flat-mask": flat_mask_lookup,
    "coordinates": coordinate_lookup,
    "class-token": class_token,
    "tiled": lambda g: g.Add("x", g.Tile(random(1, 4, 6), g.sizes(g.size(0), 1, 1))),
    "filled": lambda g: g.ConstantOfShape(g.sizes(g.size(0), 3)),
    "length-as-value": lambda g: g.Div("x", g.real(g.size(1, "mask"))),
    "whole-slice": lambda g: g.Slice(g.Slice("x", [0, 1], [LAST, 3]), [0], g.size(0)),
    "parts": lambda g: [*g.Split(g.Pad("x", [0, 1, 0, 0, 1, 0]), axis=1, num_outputs=2, outputs=2)],
    "along-rows": lambda g: [g.CumSum("x", 1), *g.TopK("x", [2], outputs=2), g.ReduceMean("x", [-1, 1])],
    "resize": lambda g: g.Resize(
        g.Resize(g.image(), "", [1.0, 1, 2, 2]), "", "", g.sizes(g.size(0), 1, 3, 3)
    ),
    "recurrent": lambda g: time_first(
        g, recurrent(g, time_first(g, "x"), state=g.ConstantOfShape(g.sizes(1, g.size(0), 3)))
    ),
    "static-quantization": lambda g: g.MatMulInteger(g.QuantizeLinear("x", 0.1), np.ones((6, 2), np.uint8)),
}

# The operator that is to blame, and the model.
REFUSED = {
    "mean": ("ReduceMean", lambda g: g.Sub("x", g.ReduceMean("x", [0]))),
    "max-of-all": ("ReduceMax", lambda g: g.Sub("x", g.ReduceMax("x"))),
    "softmax": ("Softmax", lambda g: g.Softmax("x", axis=-3)),
    "softmax-after-transpose": ("Softmax", lambda g: time_first(g, g.Softmax(time_first(g, "x"), axis=1))),
    "layer-norm": ("LayerNormalization", lambda g: g.LayerNormalization("x", random(6), axis=0)),
    "cumulative": ("CumSum", lambda g: g.CumSum("x", 0)),
    "triangle": ("Trilu", lambda g: g.Trilu(g.table())),
    "reversed": ("Slice", lambda g: g.Slice("x", [-1], [-LAST], [0], [-1])),
    "shifted": ("Pad", lambda g: g.Pad("x", [1, 0, 0, -1, 0, 0])),
    "first-row": ("Gather", lambda g: g.Add("x", g.Gather("x", 0))),
    "chosen-rows": ("Gather", lambda g: g.Gather("x", g.Gather("mask", 0, axis=1))),
    "chosen-elements": ("GatherElements", lambda g: g.GatherElements("mask", "mask", axis=0)),
    "doubled": ("Concat", lambda g: g.Reshape(g.Concat("x", "x", axis=0), [-1, 48])),
    "repeated": ("Tile", lambda g: g.Reshape(g.Tile("x", [2, 1, 1]), [-1, 48])),
    "scrambled": ("Reshape", lambda g: g.Reshape(time_first(g, "x"), [-1, 24])),
    "rows-second": ("Reshape", lambda g: g.Transpose(g.Reshape("x", [24, -1]))),
    "uneven-rows": ("Reshape", lambda g: g.Reshape("x", [-1, 16])),
    "similarity": ("MatMul", lambda g: g.MatMul(g.table(), g.Transpose(g.table()))),
    "covariance": ("Gemm", lambda g: g.MatMul(g.table(), g.Gemm(g.table(), g.table(), transA=1))),
    "misaligned": ("Add", lambda g: g.Add(g.real("mask"), g.ReduceSum("x", [1, 2], keepdims=0))),
    "constant-per-row": ("Add", lambda g: g.Add("x", random(4, 1, 1))),
    "addend-per-row": ("Gemm", lambda g: g.Gemm(g.table(), random(24, 2), random(4, 2))),
    "scale-per-row": ("QuantizeLinear", lambda g: g.QuantizeLinear("x", [1.0, 2, 3, 4], axis=0)),
    "mask-per-row": ("Attention", lambda g: attention(g, random(4, 1, 4, 4))),
    "size-as-value": ("Cast", lambda g: g.Div("x", g.real(g.size(0)))),
    "size-added": ("Add", lambda g: g.Add("mask", g.size(0))),
    "size-compared": ("Equal", lambda g: g.Where(g.Equal(g.size(0), 4), "x", 0.0)),
    "size-as-width": ("Slice", lambda g: g.Slice("x", [0], g.size(0), [2])),
    "size-as-output": ("Shape", lambda g: g.Shape("x")),
    "row-number": ("Add", lambda g: g.Add("mask", g.Unsqueeze(g.count_to(g.size(0)), [1]))),
    "table-by-row": ("Gather", lambda g: g.Gather(random(9, 2), g.count_to(g.size(0)))),
    "wrong-stride": ("Gather", lambda g: flat_mask_lookup(g, stride=2)),
    "index-leaves-row": ("Gather", lambda g: flat_mask_lookup(g, positions=[-1, 0])),
    "always-row-0": ("GatherND", lambda g: coordinate_lookup(g, swapped=True)),
    "rows-as-time": ("GRU", lambda g: recurrent(g, "x")),
    "pool-indices": ("MaxPool", lambda g: g.MaxPool("x", kernel_shape=[2], outputs=2)[1]),
    "rows-not-first": ("Transpose", lambda g: time_first(g, "x")),
    "no-rule": ("ReverseSequence", lambda g: g.ReverseSequence("x", [4] * 4, batch_axis=1, time_axis=0)),
    "subgraph": ("If", mixing_branch),
    "random": ("Dropout", lambda g: g.Add("x", g.Dropout(random(4, 6), 0.5, True))),
    "dynamic-quantization": ("DynamicQuantizeLinear", lambda g: g.DynamicQuantizeLinear("x", outputs=3)[0]),
}


def judge(make, folder):
    builder = Builder()
    model = builder.build(make(builder))
    onnx.save(model, folder / "model.onnx")
    return model, [obstacle(folder / "model.onnx", *flags) for flags in ([], ["--no-optimize"])]


@pytest.mark.parametrize("name", ACCEPTED)
def test_rows_that_stay_apart(tmp_path, name):
    model, obstacles = judge(ACCEPTED[name], tmp_path)
    assert joining_changes_nothing(model)
    assert obstacles == [None, None]


@pytest.mark.parametrize("name", REFUSED)
def test_near_misses(tmp_path, name):
    culprit, make = REFUSED[name]
    model, obstacles = judge(make, tmp_path)
    assert not joining_changes_nothing(model)
    assert all(f"node '{culprit}_" in str(found) for found in obstacles), obstacles


def test_a_slope_cannot_enlarge_its_input(tmp_path):
    g = Builder()
    onnx.save(g.build(g.PRelu(random(1, 4, 6), "x")), tmp_path / "model.onnx")
    assert "node 'PRelu_" in obstacle(tmp_path / "model.onnx")


def test_a_softmax_before_opset_13_takes_the_later_axes_too(tmp_path):
    g = Builder()
    model = g.build(time_first(g, g.Softmax(time_first(g, "x"), axis=0)), opset=11)
    onnx.save(model, tmp_path / "model.onnx")
    assert not joining_changes_nothing(model)
    assert "node 'Softmax_" in obstacle(tmp_path / "model.onnx")


@pytest.mark.parametrize("shape, cause", [([1, 3], "fixed size"), (None, "no shape"), ([], "scalar")])
def test_inputs_need_a_free_first_axis(tmp_path, shape, cause):
    model = make_model([helper.make_node("Add", ["x", "w"], ["y"])], {}, ["y"])
    model.graph.input.extend(helper.make_tensor_value_info(n, TensorProto.FLOAT, shape) for n in "wx")
    model.graph.initializer.append(numpy_helper.from_array(random(1), "w"))
    onnx.save(model, tmp_path / "model.onnx")
    assert re.search(f"input 'x' .*{cause}", obstacle(tmp_path / "model.onnx"))


ZOO_OBSTACLES = {
    "minilm-int8": "DynamicQuantizeLinear",
    "piper": "fixed size",
    "tfidf": "StringNormalizer",
    # Its mask is indexed by positions that only the caller keeps within a row.
    "distilgpt2": "Gather",
    "distilgpt2-float16": "Gather",
}


@pytest.mark.parametrize(
    "name",
    [pytest.param(name, marks=[] if model.light else pytest.mark.heavy) for name, model in MODELS.items()],
)
def test_the_zoo(name):
    found = obstacle(ZOO / name / "model.onnx")
    assert ZOO_OBSTACLES[name] in str(found) if name in ZOO_OBSTACLES else found is None
