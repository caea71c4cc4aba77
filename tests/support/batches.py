"""Many independent nodes in one model, since starting onnxd costs more than running them."""

import numpy as np
from onnx import helper

from support.models import ORT_OPSET, assert_same, make_model, run_onnxd, run_ort


class Batch:
    def __init__(self, opset=ORT_OPSET):
        self.opset, self.nodes, self.feeds, self.constants, self.outputs = opset, [], {}, {}, []

    def add(self, op, inputs, outputs=1, constant=(), **attributes):
        """As node_model. "ms." before `op` is com.microsoft; a string input names an earlier output."""
        prefix = f"{op}{len(self.nodes)}"
        names = [
            x if isinstance(x, str) else "" if x is None else f"{prefix}_x{i}" for i, x in enumerate(inputs)
        ]
        for i, x in enumerate(inputs):
            if x is not None and not isinstance(x, str):
                (self.constants if i in constant else self.feeds)[names[i]] = np.asarray(x)
        results = [f"{prefix}_y{i}" for i in range(outputs)]
        domain = "com.microsoft" if op.startswith("ms.") else ""
        self.nodes.append(
            helper.make_node(op.removeprefix("ms."), names, results, prefix, domain=domain, **attributes)
        )
        self.outputs = [name for name in self.outputs if name not in names] + results
        return results[0] if outputs == 1 else results

    def model(self):
        return make_model(self.nodes, self.feeds, self.outputs, self.constants, self.opset)

    def run(self, *flags):
        return run_onnxd(self.model(), self.feeds, *flags)

    def check(self, oracle=run_ort, flags=(), steps=0, **tolerance):
        """`oracle` may be the expected outputs. Integers rounded from floats may be `steps` apart."""
        expected = oracle(self.model(), self.feeds) if callable(oracle) else oracle
        for name, actual, wanted in zip(self.outputs, self.run(*flags), expected, strict=True):
            if steps and actual.dtype.kind in "iu" and actual.shape == wanted.shape:
                actual = np.where(abs(actual.astype(int) - wanted) <= steps, wanted, actual).astype(
                    actual.dtype
                )
            try:
                assert_same(actual, wanted, **tolerance)
            except AssertionError as error:
                raise AssertionError(f"{name}: {error}") from None
