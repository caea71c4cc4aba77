"""Many one-node cases in one model, so that a single run of onnxd checks them all."""

import numpy as np
from onnx import helper

from support.models import assert_same, make_model, run_onnxd

NEWEST_OPSET = 29


class Cases:
    def __init__(self, opset=NEWEST_OPSET):
        self.opset = opset
        self.nodes, self.feeds, self.constants, self.expected = [], {}, {}, {}

    def name_input(self, array, constant):
        if array is None:
            return ""
        store = self.constants if constant else self.feeds
        array = np.asarray(array)
        name = next((name for name, known in store.items() if known is array), None)
        name = name or f"x{len(self.feeds) + len(self.constants)}"
        store[name] = array
        return name

    def add(self, op, inputs, *expected, constant=(), **attributes):
        """One node, with an output for each expected array. `constant` lists initializers by position."""
        names = [self.name_input(x, i in constant) for i, x in enumerate(inputs)]
        outputs = [f"y{len(self.nodes)}_{i}" for i in range(len(expected))]
        self.nodes.append(helper.make_node(op, names, outputs, **attributes))
        given = [f"{np.asarray(x).dtype}{list(np.shape(x))}" for x in inputs]
        for output, array in zip(outputs, expected, strict=True):
            self.expected[output] = (array, f"in {op} of {given} with {attributes}")

    def check(self, *flags, **tolerance):
        model = make_model(self.nodes, self.feeds, list(self.expected), self.constants, self.opset)
        results = run_onnxd(model, self.feeds, *flags)
        for actual, (expected, description) in zip(results, self.expected.values(), strict=True):
            try:
                assert_same(actual, expected, **tolerance)
            except AssertionError as error:
                raise AssertionError(f"{description}: {error}") from None
