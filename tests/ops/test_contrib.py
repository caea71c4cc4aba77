"""The operators outside the standard that ONNX Runtime's CPU provider runs."""

import itertools
import re
from pathlib import Path

import numpy as np
import pytest
from onnxruntime.capi.onnxruntime_pybind11_state import get_all_opkernel_def
from support.batches import Batch
from support.models import RNG, OnnxdError, random, run_ort
from support.schemas import catalogue

NOTES = Path(__file__).parents[2] / "docs/operator-notes.md"
BOTH_WAYS = pytest.mark.parametrize("flags", [(), ("--no-optimize",)])


def test_every_cpu_operator_is_served_or_said_to_be_left_out():
    section = NOTES.read_text().partition("## Operators that are left out")[2].partition("\n## ")[0]
    named = set(re.findall(r"`([\w.]+)`", section))
    served = {(entry["module"], entry["name"]) for entry in catalogue() if entry["implemented"]}
    kernels = [kernel for kernel in get_all_opkernel_def() if kernel.provider == "CPUExecutionProvider"]
    missing = {(kernel.domain or "ai.onnx", kernel.op_name) for kernel in kernels} - served
    assert named == {domain if domain.endswith(".nchwc") else name for domain, name in missing}


@BOTH_WAYS
def test_experiments_of_the_first_opsets(flags):
    batch, x = Batch(opset=9), random(2, 3, 6, 7)
    batch.add("ImageScaler", [x], scale=0.5, bias=[1.0, -2.0, 3.0])
    batch.add("Scale", [x], scale=-3.0)
    batch.add("Affine", [x])
    for op in ("Affine", "ScaledTanh", "ParametricSoftplus"):
        batch.add(op, [x], alpha=1.5, beta=-0.7)
    for border in ([1, 2, 3, 0], [0, 0, 0, 0]):
        batch.add("Crop", [x], border=border)
        batch.add("Crop", [x], border=border, scale=[4, 2])
    batch.add("DynamicSlice", [x, np.int32([1, -4]), np.int32([9, -1]), np.int32([1, 3])])
    batch.add("DynamicSlice", [x, [1], [2]])
    batch.check(flags=flags)


def test_forerunners_of_standard_operators():
    batch, x = Batch(), random(2, 3, 6, 7)
    for mode, padding in zip(
        ("bilinear", "nearest", "bicubic"), ("zeros", "reflection", "border"), strict=True
    ):
        batch.add("ms.GridSample", [x, random(2, 4, 5, 2)], mode=mode, padding_mode=padding, align_corners=1)
    batch.add("ms.GridSample", [x, random(2, 4, 5, 2)])
    batch.add("ms.Trilu", [x])
    batch.add("ms.Trilu", [x, -1], upper=0)
    batch.add("ms.Range", [np.int32(2), np.int32(7)])
    batch.add("ms.Range", [np.float32([2]), np.float32([-1]), np.float32([-0.75])])
    batch.add("ms.ExpandDims", [x, np.int32(-2)])
    batch.add("ms.GatherND", [x, np.int32([[1, 2], [0, 1]])])
    batch.add("ms.Pad", [x, [0, 0, 1, 2, 0, 1, -1, 0], np.float32([5])])
    batch.add("ms.Pad", [x, [[0, 0, 1, 2, 0, 0, 2, 0]]], mode="reflect")
    batch.add("ms.Unique", [np.float32([2, 1, 1, 3, 4, 3])], 3)
    batch.check()


def test_inverse():
    batch = Batch()
    for x in (random(1, 1), np.float32([[0, 2], [4, 0]]), random(2, 3, 9, 9).astype(np.float64)):
        batch.add("ms.Inverse", [x])
    batch.check()


def test_crop_and_resize():
    batch = Batch()
    boxes = np.float32([[0, 0, 1, 1], [0.9, 0.8, 0.1, 0.3], [-0.4, 0.2, 0.7, 1.3], [np.nan, 0, 1, 1]])
    for mode, size in itertools.product(("bilinear", "nearest"), ([1, 1], [4, 1], [7, 12])):
        inputs = [random(2, 3, 6, 9), boxes, np.int32([1, 0, 1, 0]), np.int32(size)]
        batch.add("ms.CropAndResize", inputs, mode=mode, extrapolation_value=9.0)
    batch.check()


@BOTH_WAYS
def test_bitsandbytes_products(flags):
    batch = Batch()
    for kind, (k, n, block), constant in itertools.product((0, 1), [(64, 8, 32), (7, 5, 16)], [(), (1, 2)]):
        codes, scales = RNG.integers(0, 256, -(-k * n // 2), np.uint8), abs(random(-(-k * n // block)))
        attributes = {"K": k, "N": n, "block_size": block, "quant_type": kind}
        batch.add("ms.MatMulBnb4", [random(2, 3, k), codes, scales], constant=constant, **attributes)
    batch.check(flags=flags)


def mixture(inner=12):
    """Six tokens of 8 numbers, and four experts."""
    return [
        random(2, 3, 8),
        random(6, 4),
        random(4, inner, 8),
        random(4, inner),
        random(4, 8, 12),
        random(4, 8),
    ]


@BOTH_WAYS
def test_mixture_of_experts(flags):
    batch = Batch()
    for activation, k, normalize in [("relu", 1, 0), ("gelu", 2, 1), ("silu", 4, 0), ("identity", 2, 0)]:
        attributes = {"activation_type": activation, "k": k, "normalize_routing_weights": normalize}
        batch.add("ms.MoE", mixture(), constant=range(2, 6), **attributes)
    for more in ({}, {"swiglu_limit": 1.5, "activation_alpha": 1.702, "activation_beta": 1.0}):
        batch.add("ms.MoE", mixture(24), activation_type="swiglu", swiglu_fusion=1, k=2, **more)
    batch.add("ms.MoE", [random(6, 8), random(6, 4), random(4, 8, 12), None, random(4, 12, 8)])
    batch.check(flags=flags, atol=1e-4)


def test_gated_experts_in_every_layout():
    """ONNX Runtime's CPU provider runs only the interleaved one."""
    x, router, both, bias, *second = inputs = mixture(24)
    interleaved, batch = Batch(), Batch()
    interleaved.add("ms.MoE", inputs, activation_type="swiglu", swiglu_fusion=1, k=2)
    gate, linear = ([both[:, i::2], bias[:, i::2]] for i in (0, 1))
    halves = [np.concatenate(pair, 1) for pair in zip(gate, linear, strict=True)]
    batch.add("ms.MoE", [x, router, *halves, *second], activation_type="swiglu", swiglu_fusion=2, k=2)
    for activation in ("swiglu", "silu"):
        batch.add("ms.MoE", [x, router, *gate, *second, *linear], activation_type=activation, k=2)
    batch.check(run_ort(interleaved.model(), interleaved.feeds) * 3, atol=1e-4)


def test_hybrid_decoders():
    batch, x = Batch(), random(2, 5, 12)
    batch.add(
        "ms.CausalConvWithState", [x, random(5, 1, 4), random(5), random(2, 5, 3)], 2, activation="silu"
    )
    batch.add("ms.CausalConvWithState", [x, random(5, 1, 3)], 2, dilation=2)
    for queries, values in [(2, 2), (4, 2), (2, 4)]:
        qkv = [random(2, 5, width) / 3 for width in (queries * 8, 2 * 8, values * 6)]
        rest = [random(2, values, 8, 6), -abs(random(2, 5, values)), abs(random(2, 5, values)) / 3]
        batch.add("ms.LinearAttention", qkv + rest, 2, q_num_heads=queries, kv_num_heads=values)
    batch.add("ms.LinearAttentionGate", [x, random(12), random(12), random(2, 5, 12)], 2)
    batch.add("ms.GatedAdd", [x, random(2, 5, 12), random(2, 5, 1)])
    for activation in ("silu", "sigmoid"):
        batch.add("ms.GatedRMSNorm", [x, random(4), random(2, 5, 12)], activation=activation, epsilon=0.1)
    for layout, tokens in itertools.product((0, 1), (random(2, 5, 40), random(2, 2, 5, 20))):
        inputs = [tokens, RNG.integers(0, 9, (3, 2, 5)), random(9, 8), random(9, 8)]
        attributes = {"num_heads": 2, "rotary_embedding_dim": 16, "interleaved": layout}
        batch.add("ms.MRotaryEmbedding", inputs, mrope_section=[4, 3, 1], mrope_layout=layout, **attributes)
    batch.check()


IMAGE, BOX = random(1, 1, 3, 3), np.float32([[0, 0, 1, 1]])
CODES = {"K": 4, "N": 8, "block_size": 16, "quant_type": 1}


@pytest.mark.parametrize(
    ("op", "inputs", "attributes", "message"),
    [
        ("Crop", [IMAGE], {"border": [1, 1]}, "border must be"),
        ("Crop", [IMAGE], {"border": [2, 0, 2, 0]}, "Crop"),
        ("Crop", [IMAGE], {"border": [1, 1, 0, 0], "scale": [3, 3]}, "Crop"),
        ("ScaledTanh", [IMAGE], {}, "alpha and beta"),
        ("ms.Inverse", [random(2, 3)], {}, "not a square"),
        ("ms.CropAndResize", [IMAGE, BOX, np.int32([1]), np.int32([2, 2])], {}, "batch index 1"),
        ("ms.CropAndResize", [IMAGE, BOX, np.int32([0]), np.int32([2, 0])], {}, "not positive"),
        ("ms.MatMulBnb4", [BOX, np.zeros(15, np.uint8), random(2)], CODES, "MatMulBnb4"),
        (
            "ms.MatMulBnb4",
            [BOX, np.zeros(16, np.uint8), random(2)],
            CODES | {"quant_type": 2},
            "quant_type 2",
        ),
        ("ms.MoE", mixture(), {"use_sparse_mixer": 1}, "use_sparse_mixer"),
        ("ms.MoE", mixture(), {"activation_type": "swiglu"}, "swiglu_fusion"),
    ],
)
def test_bad_values_are_named(op, inputs, attributes, message):
    batch = Batch(opset=9)
    batch.add(op, inputs, **attributes)
    with pytest.raises(OnnxdError, match=message) as refusal:
        batch.run()
    assert "is not supported" not in str(refusal.value)


def test_half_precision_and_no_tokens():
    halves, floats = Batch(), Batch()
    cases = [
        ("ms.MoE", mixture(), {"k": 2}),
        ("ms.Inverse", [np.float32([[1, 2], [3, 4]])], {}),
        ("ms.GatedRMSNorm", [random(2, 8) * 300, random(4), random(2, 8)], {}),
        ("ms.MatMulBnb4", [BOX, RNG.integers(0, 256, 16, np.uint8), random(2)], CODES),
        ("ms.CropAndResize", [IMAGE, BOX, np.int32([0]), np.int32([4, 5])], {}),
    ]
    for op, inputs, attributes in cases:
        rounded = [x.astype(np.float16) if x.dtype == np.float32 else x for x in inputs]
        halves.add(op, rounded, **attributes)
        floats.add(op, [x.astype(y.dtype) for x, y in zip(rounded, inputs, strict=True)], **attributes)
    expected = [y.astype(np.float16) for y in run_ort(floats.model(), floats.feeds)]
    halves.add("ms.MoE", [random(0, 8), random(0, 4), *mixture()[2:]], k=2)
    halves.check([*expected, random(0, 8)], rtol=2e-3, atol=1e-3)
