"""Builds small models, runs them with `onnxd run`, and compares the results with independent engines."""

import functools
import subprocess
import tempfile
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
from onnx import helper, numpy_helper
from onnx.reference import ReferenceEvaluator

from support.paths import BINARY

ORT_OPSET = 23  # the default for tests: one that ONNX Runtime runs
RNG = np.random.default_rng(0)


class OnnxdError(Exception):
    """onnxd refused the model or the inputs. A crash is an AssertionError instead."""


def random(*shape, dtype=np.float32):
    return np.asarray(RNG.standard_normal(shape)).astype(dtype)


def element_type(array):
    return (
        onnx.TensorProto.STRING if array.dtype.kind in "OUS" else helper.np_dtype_to_tensor_dtype(array.dtype)
    )


def make_model(nodes, feeds, outputs, constants=None, opset=ORT_OPSET, ml_opset=3, functions=()):
    """Inputs are declared like `feeds`, with every size free. Outputs are names, or ValueInfoProtos."""
    inputs = [helper.make_tensor_value_info(n, element_type(x), [None] * x.ndim) for n, x in feeds.items()]
    outputs = [helper.make_empty_tensor_value_info(o) if isinstance(o, str) else o for o in outputs]
    initializers = [numpy_helper.from_array(np.asarray(x), name) for name, x in (constants or {}).items()]
    domains = {"": opset, "ai.onnx.ml": ml_opset, "com.microsoft": 1} | {f.domain: 1 for f in functions}
    return helper.make_model(
        helper.make_graph(nodes, "test", inputs, outputs, initializers),
        opset_imports=[helper.make_opsetid(*pair) for pair in domains.items()],
        functions=functions,
        ir_version=10,
    )


def node_model(op, inputs, outputs=1, constant=(), opset=ORT_OPSET, ml_opset=3, **attributes):
    """A one-node model and its feeds. None leaves an input out; `constant` has initializers' positions."""
    names = ["" if x is None else f"x{i}" for i, x in enumerate(inputs)]
    arrays = {i: np.asarray(x) for i, x in enumerate(inputs) if x is not None}
    feeds = {names[i]: x for i, x in arrays.items() if i not in constant}
    constants = {names[i]: x for i, x in arrays.items() if i in constant}
    results = [f"y{i}" for i in range(outputs)]
    node = helper.make_node(op, names, results, name="node", **attributes)
    return make_model([node], feeds, results, constants, opset, ml_opset), feeds


def run_command(*arguments, timeout=300):
    """Runs onnxd and returns its output. It may only succeed or exit with 1 and a message."""
    done = subprocess.run([BINARY, *map(str, arguments)], capture_output=True, timeout=timeout)
    message = done.stderr.decode(errors="replace")
    crashed = done.returncode not in (0, 1) or "Sanitizer" in message or "runtime error:" in message
    assert not crashed, f"onnxd ended with {done.returncode}:\n{message}"
    if done.returncode:
        raise OnnxdError(message)
    return done.stdout.decode(errors="replace")


def read_output(path, declared):
    if declared.type.HasField("sequence_type"):
        return numpy_helper.to_list(onnx.SequenceProto.FromString(path.read_bytes()))
    if declared.type.HasField("map_type"):
        return numpy_helper.to_dict(onnx.MapProto.FromString(path.read_bytes()))
    if declared.type.HasField("optional_type"):
        return numpy_helper.to_optional(onnx.OptionalProto.FromString(path.read_bytes()))
    return numpy_helper.to_array(onnx.load_tensor(path))


def run_onnxd(model, feeds, *flags):
    """The outputs, in order, of a ModelProto or a path. Outputs that are not tensors must be declared."""
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        if isinstance(model, onnx.ModelProto):
            path = folder / "model.onnx"
            path.write_bytes(model.SerializeToString())
        else:
            path, model = model, onnx.load(model, load_external_data=False)
        for i, (input_name, array) in enumerate(feeds.items()):
            onnx.save_tensor(numpy_helper.from_array(array, input_name), folder / f"input_{i}.pb")
        run_command("run", path, "--inputs", folder, "--outputs", folder, *flags)
        return [read_output(folder / f"output_{i}.pb", o) for i, o in enumerate(model.graph.output)]


def run_ort(model, feeds):
    """ONNX Runtime with its optimizer off, which is where most of its own faults are."""
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.intra_op_num_threads = 1
    options.log_severity_level = 4
    source = model.SerializeToString() if isinstance(model, onnx.ModelProto) else str(model)
    return onnxruntime.InferenceSession(source, options).run(None, feeds)


def run_reference(model, feeds):
    return ReferenceEvaluator(model).run(None, feeds)


def assert_same(actual, expected, rtol=1e-4, atol=1e-5):
    """Equal types and shapes; floats within the tolerance, the rest exact. Lists and maps recurse."""
    if isinstance(expected, dict):
        assert [k.decode() if isinstance(k, bytes) else k for k in actual] == list(expected)
        np.testing.assert_allclose([float(v) for v in actual.values()], list(expected.values()), rtol, atol)
    elif isinstance(expected, list | tuple):
        for a, e in zip(actual, expected, strict=True):
            assert_same(a, e, rtol, atol)
    else:
        expected = np.asarray(expected)
        assert (element_type(actual), actual.shape) == (element_type(expected), expected.shape)
        if "float" in expected.dtype.name:
            np.testing.assert_allclose(actual.astype(np.float64), expected.astype(np.float64), rtol, atol)
        else:
            np.testing.assert_array_equal(actual, expected)


def check_model(model, feeds, oracle=run_ort, flags=(), **tolerance):
    assert_same(run_onnxd(model, feeds, *flags), oracle(model, feeds), **tolerance)


def check_node(op, inputs, oracle=run_ort, flags=(), rtol=1e-4, atol=1e-5, **node):
    check_model(*node_model(op, inputs, **node), oracle, flags, rtol=rtol, atol=atol)


def run_node(op, inputs, flags=(), **node):
    return run_onnxd(*node_model(op, inputs, **node), *flags)


@functools.cache
def machine_isas():
    """The values of --isa that this machine can run."""
    features = Path("/proc/cpuinfo").read_text().split()
    needs = {"avx2": "avx2", "avx2vnni": "avx_vnni", "avx512": "avx512bw", "avx512vnni": "avx512_vnni"}
    needs |= {"neon": "asimd", "neondot": "asimddp"}
    return ["generic", *(isa for isa, feature in needs.items() if feature in features)]
