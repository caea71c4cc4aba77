"""The newest opset that the installed ONNX Runtime runs."""

import functools

import onnx
from onnx import helper
from onnxruntime.capi.onnxruntime_pybind11_state import Fail, InvalidArgument, InvalidGraph

from support.models import make_model, random, run_ort


@functools.cache
def newest_ort_opset():
    feeds = {"x": random(1)}
    for opset in range(onnx.defs.onnx_opset_version(), 13, -1):
        model = make_model(
            [helper.make_node("Identity", ["x"], ["y"])], feeds, ["y"], opset=opset, ml_opset=1
        )
        model.ir_version = helper.find_min_ir_version_for([helper.make_opsetid("", opset)])
        try:
            run_ort(model, feeds)
        except (Fail, InvalidArgument, InvalidGraph):
            continue
        return opset
    raise AssertionError("ONNX Runtime runs no opset above 13")
