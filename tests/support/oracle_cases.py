"""Cases whose expected outputs come from another engine."""

import numpy as np

from support.cases import Cases
from support.models import ORT_OPSET, node_model, run_ort


class OracleCases(Cases):
    def __init__(self, opset=ORT_OPSET):
        super().__init__(opset)

    def answer(self, op, inputs, oracle=run_ort, **node):
        return oracle(*node_model(op, inputs, opset=self.opset, **node))

    def add_from(self, op, inputs, oracle=run_ort, outputs=1, dtype=np.float32, **node):
        """The oracle computes on `inputs`; onnxd gets `dtype`, which it may lack, for float."""

        def retyped(arrays):
            return [x.astype(dtype) if x is not None and x.dtype == np.float32 else x for x in arrays]

        expected = self.answer(op, inputs, oracle, outputs=outputs, **node)
        self.add(op, retyped(inputs), *retyped(expected), **node)
