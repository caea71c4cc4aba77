"""Writes the node cases of the onnx package as files, laid out like its other test data."""

import json
import warnings

import numpy as np
import onnx
from onnx import numpy_helper
from onnx.backend.test.loader import load_model_tests


def to_message(value, port):
    if port.type.HasField("optional_type"):
        return numpy_helper.from_optional(value, port.name)
    if port.type.HasField("sequence_type"):
        return numpy_helper.from_list(value, port.name)
    array = numpy_helper.to_array(value) if isinstance(value, onnx.TensorProto) else np.asarray(value)
    return numpy_helper.from_array(array, port.name)


def write_values(folder, role, values, ports):
    for i, (value, port) in enumerate(zip(values, ports, strict=True)):
        (folder / f"{role}_{i}.pb").write_bytes(to_message(value, port).SerializeToString())


def write_node_cases(root):
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # some cases overflow or divide by zero on purpose
        cases = load_model_tests(kind="node")
    for case in cases:
        folder = root / case.name
        folder.mkdir(parents=True)
        (folder / "model.onnx").write_bytes(case.model.SerializeToString())
        (folder / "data.json").write_text(json.dumps({"rtol": case.rtol, "atol": case.atol}))
        for i, (inputs, outputs) in enumerate(case.data_sets):
            data_set = folder / f"test_data_set_{i}"
            data_set.mkdir()
            write_values(data_set, "input", inputs, case.model.graph.input)
            write_values(data_set, "output", outputs, case.model.graph.output)
