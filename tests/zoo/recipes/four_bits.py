"""ONNX Runtime's 4-bit quantizer, which needs onnx-ir and so runs in the export environment."""

from pathlib import Path

import onnx
from onnxruntime.quantization.matmul_nbits_quantizer import MatMulNBitsQuantizer


def quantize(path: Path, source: Path) -> None:
    """As GenAI's builder does for CPUs: blocks of 32, and activations that may be rounded to 8 bits."""
    quantizer = MatMulNBitsQuantizer(onnx.load(source), block_size=32, is_symmetric=True, accuracy_level=4)
    quantizer.process()
    onnx.save(quantizer.model.model, path)
