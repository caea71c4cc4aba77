"""ONNX Runtime's answers for the zoo's models."""

import functools
import tempfile
from pathlib import Path

import onnx
import onnxruntime

from zoo.catalog import MODELS, model_path

SCRATCH = tempfile.TemporaryDirectory()


@functools.cache
def peer_model_path(name):
    """ONNX Runtime's StringNormalizer wants en_US installed, so its copy names a built-in locale."""
    if not MODELS[name].recipe.startswith("classical."):
        return model_path(name)
    model = onnx.load(model_path(name))
    for node in model.graph.node:
        if node.op_type == "StringNormalizer":
            node.attribute.append(onnx.helper.make_attribute("locale", "C.UTF-8"))
    path = Path(SCRATCH.name) / f"{name}.onnx"
    onnx.save(model, path)
    return path


@functools.lru_cache(maxsize=1)
def session(name):
    """Unoptimized, because the optimizer is where most of its own faults are."""
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.intra_op_num_threads = 1
    options.log_severity_level = 3
    return onnxruntime.InferenceSession(peer_model_path(name), options)


def expected_outputs(name, feeds):
    names = [port.name for port in session(name).get_outputs()]
    return dict(zip(names, session(name).run(None, feeds), strict=True))
