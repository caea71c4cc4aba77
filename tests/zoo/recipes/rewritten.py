"""What ONNX Runtime's optimizers, quantizer and float16 converter make of another model of the zoo."""

import onnx
import onnxruntime
from onnxruntime import quantization
from onnxruntime.transformers import float16, optimizer

from zoo import inputs


def transformer_optimizer(path, source):
    optimizer.optimize_model(str(source), "bert", opt_level=0).save_model_to_file(str(path))


def session_optimizer(path, source):
    """The highest level whose result is not tied to one kind of CPU."""
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_ENABLE_EXTENDED
    options.optimized_model_filepath = str(path)
    onnxruntime.InferenceSession(source, options)


def to_float16(path, source, keep_io_types):
    onnx.save(float16.convert_float_to_float16(onnx.load(source), keep_io_types=keep_io_types), path)


class Photos(quantization.CalibrationDataReader):
    def __init__(self):
        self.batches = iter([inputs.images(8)])

    def get_next(self):
        return next(self.batches, None)


def quantize_static(path, source, form):
    quantization.quantize_static(
        source,
        path,
        Photos(),
        quant_format=quantization.QuantFormat[form],
        per_channel=True,
        reduce_range=True,  # ONNX Runtime's sums saturate on 8-bit weights without VNNI
        activation_type=quantization.QuantType.QUInt8,
    )


def quantize_signed(path, source):
    """With the quantizer's default types: int8 activations, and weights that use all 8 bits."""
    quantization.quantize_static(source, path, Photos(), per_channel=True)
