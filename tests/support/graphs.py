"""Writes graphs as expressions, and checks their results and the operators that onnxd runs for them."""

import collections
import itertools
import json
import tempfile
from pathlib import Path

import numpy as np
import onnx
from onnx import helper, numpy_helper

from support.models import (
    ORT_OPSET,
    element_type,
    machine_isas,
    make_model,
    run_command,
    run_onnxd,
    run_ort,
)

# Every set of float kernels, both GEMM routes, and one thread against several.
ENGINE_FLAGS = [
    ("--isa", isa, "--gemm", gemm, "--threads", threads)
    for isa in machine_isas()
    if not isa.endswith(("vnni", "dot"))
    for gemm in (["openblas"] if isa == "generic" else ["auto", "openblas"])
    for threads in (1, 3)
]


class Graph:
    """`g.Add(x, 1.0)` adds a node and returns its output's name. Arrays and numbers become constants."""

    def __init__(self, opset=ORT_OPSET, outer=None):
        self.opset = opset
        self.numbers = outer.numbers if outer else itertools.count()
        self.constants = outer.constants if outer else {}
        self.nodes, self.outputs, self.feeds, self.declared = [], [], {}, {}

    def name(self, prefix):
        return f"{prefix}{next(self.numbers)}"

    def input(self, array, shape=None):
        """Declared with `shape`, where None is a free size; by default with the array's own."""
        name = self.name("x")
        self.feeds[name] = np.asarray(array)
        self.declared[name] = array.shape if shape is None else shape
        return name

    def free_input(self, array):
        return self.input(array, [None] * array.ndim)

    def constant(self, value):
        if isinstance(value, str):
            return value
        name = self.name("c")
        self.constants[name] = np.asarray(value, np.float32 if type(value) is float else None)
        return name

    def __getattr__(self, op):
        def add_node(*inputs, outputs=1, **attributes):
            names = [self.name(op) for _ in range(outputs)]
            self.nodes.append(helper.make_node(op, [self.constant(x) for x in inputs], names, **attributes))
            return names[0] if outputs == 1 else names

        return add_node

    def output(self, *names):
        self.outputs += names

    def as_body(self, inputs, outputs):
        """Both map names to element types. Those that are not floats are scalars."""
        ports = [
            [
                helper.make_tensor_value_info(n, t, None if t == onnx.TensorProto.FLOAT else [])
                for n, t in s.items()
            ]
            for s in (inputs, outputs)
        ]
        return helper.make_graph(self.nodes, self.name("body"), *ports)

    def model(self):
        model = make_model(self.nodes, {}, self.outputs, self.constants, self.opset)
        arrays = self.constants | self.feeds
        for name, shape in self.declared.items():
            model.graph.input.append(helper.make_tensor_value_info(name, element_type(arrays[name]), shape))
        return model

    def check(self, *flag_sets, tolerance=2e-5, expected=None):
        """Compares with ONNX Runtime under each set of flags; by default with the passes and without."""
        model = self.model()
        expected = run_ort(model, self.feeds) if expected is None else expected
        for flags in flag_sets or [(), ("--no-optimize",)]:
            results = run_onnxd(model, self.feeds, *flags)
            for name, actual, wanted in zip(self.outputs, results, expected, strict=True):
                assert_close(actual, wanted, tolerance, f"{name} with {flags}")

    def operators(self, *flags):
        with tempfile.TemporaryDirectory() as name:
            onnx.save(self.model(), Path(name) / "model.onnx")
            return profiled_operators(Path(name) / "model.onnx", self.feeds, *flags)


def profiled_operators(path, feeds, *flags):
    """How many times one run calls each operator."""
    with tempfile.TemporaryDirectory() as folder:
        for i, (name, array) in enumerate(feeds.items()):
            onnx.save_tensor(numpy_helper.from_array(array, name), Path(folder) / f"input_{i}.pb")
        arguments = ["--inputs", folder, "--runs", 1, "--profile", "--json", *flags]
        report = json.loads(run_command("bench", path, *arguments))
    return collections.Counter({row["op"]: row["calls"] for row in report["operators"]})


def assert_close(actual, expected, tolerance, description):
    """The tolerance is relative to the largest value, as the rounding error of a sum is."""
    assert (actual.dtype, actual.shape) == (expected.dtype, expected.shape), description
    actual, expected = actual.astype(np.float64), expected.astype(np.float64)
    largest = np.abs(expected[np.isfinite(expected)]).max(initial=1)
    np.testing.assert_allclose(actual, expected, 0, tolerance * largest, err_msg=description)
