"""One node of each operator of com.microsoft, and of those that ONNX Runtime keeps for old models."""

from functools import partial

import numpy as np
from onnx import helper

from fuzz.seeds.models import f32, indices, one, ramp, strings, u8

ms = partial(one, domain="com.microsoft")
i32 = partial(indices, dtype=np.int32)
X, BYTES = f32(2, 3, 5), u8(2, 3, 6, 5)
SCALE, ZERO = np.float32(0.5), np.uint8(3)
PAIR = SCALE, ZERO


def fused():
    yield from (ms(op, X) for op in ("Gelu", "QuickGelu"))
    yield from (ms(op, X, f32(5)) for op in ("BiasGelu", "FastGelu"))
    yield ms("BiasSoftmax", X, f32(3, 5), axis=2, is_inner_broadcast=0)
    yield ms("CDist", f32(3, 5), f32(4, 5))
    yield ms("FusedConv", f32(2, 3, 6, 5), f32(4, 3, 1, 1), f32(4), f32(2, 4, 6, 5), activation="Relu")
    yield ms("FusedGemm", f32(3, 5), f32(5, 7), f32(7), activation="LeakyRelu", activation_alpha=0.5)
    yield from (ms(op, X, f32(2, 7, 5), transB=1) for op in ("FusedMatMul", "TransposeMatMul"))
    yield ms("GemmFastGelu", X, f32(5, 7), f32(7))
    yield ms("SkipLayerNormalization", X, X, f32(5), f32(5), f32(5), outputs=4)
    yield ms("SkipSimplifiedLayerNormalization", X, X, f32(5), f32(5), outputs=4)
    ids = i32(2, 2, 3)
    yield ms("EmbedLayerNormalization", ids, ids, *[f32(4, 5)] * 3, f32(5), f32(5), ids, outputs=3)
    tables = [u8(4, 5)] * 3
    yield ms(
        "QEmbedLayerNormalization", ids, ids, *tables, u8(5), u8(5), ids, *[SCALE] * 5, *[ZERO] * 5, outputs=2
    )


def attention():
    x, heads = f32(1, 3, 8), {"num_heads": 2}
    past, lengths = f32(2, 1, 2, 5, 4), np.int32([2])
    yield ms("Attention", x, f32(8, 24), f32(24), lengths, past, f32(1, 2, 3, 8), outputs=2, **heads)
    yield ms("QAttention", u8(1, 3, 8), u8(8, 24), f32(24), SCALE, SCALE, i32(2, 1, 3), ZERO, ZERO, **heads)
    cache = f32(1, 2, 5, 4)
    yield ms("MultiHeadAttention", x, x, x, f32(24), i32(2, 1, 8), None, cache, cache, outputs=4, **heads)
    yield ms("MultiHeadAttention", f32(1, 5, 2, 3, 4), **heads)
    inputs = f32(1, 3, 16), x, x, cache, cache, np.int32([6]), np.int32(7), f32(9, 2), f32(9, 2)
    yield ms("GroupQueryAttention", *inputs, num_heads=4, kv_num_heads=2, do_rotary=1, outputs=3)
    extras = indices(9, 1, 3), f32(1, 4, 3, 7), f32(4), None, None, f32(4), f32(4), np.int32([3])
    yield ms("GroupQueryAttention", *inputs, *extras, num_heads=4, kv_num_heads=2, qk_output=1, outputs=4)
    yield ms("RotaryEmbedding", x, indices(5, 1, 3), f32(5, 2), f32(5, 2))


def quantized():
    yield ms("QuantizeLinear", X, *PAIR)
    yield ms("DequantizeLinear", BYTES, *PAIR)
    yield from (ms(op, BYTES, *PAIR, u8(5), *PAIR, *PAIR) for op in ("QLinearAdd", "QLinearMul"))
    for op in ("QLinearGlobalAveragePool", "QLinearLeakyRelu", "QLinearSigmoid"):
        yield ms(op, BYTES, *PAIR, *PAIR)
    yield softmax()
    yield ms("QLinearAveragePool", BYTES, *PAIR, *PAIR, kernel_shape=[2, 2], channels_last=1)
    yield ms("NhwcMaxPool", BYTES, kernel_shape=[2, 2])
    yield ms("QLinearConcat", *PAIR, BYTES, *PAIR, BYTES, *PAIR, axis=1)
    yield ms("QLinearWhere", f32(5) > 1, BYTES, *PAIR, BYTES, *PAIR, *PAIR)
    yield ms("QLinearConv", BYTES, *PAIR, u8(4, 5, 2, 2), *PAIR, *PAIR, channels_last=1)
    yield ms("QGemm", u8(3, 5), *PAIR, u8(5, 7), f32(7), u8(7), ramp(np.int32, 7), *PAIR)
    yield ms("DynamicQuantizeMatMul", X, u8(5, 7), f32(7), u8(7), f32(7))
    yield ms("MatMulIntegerToFloat", u8(2, 3, 5), u8(5, 7), SCALE, f32(7), ZERO, u8(7), f32(7))
    for rows in (2, 7):
        weights = u8(3, 2, 8), f32(3, 2), u8(3, 1), i32(2, 20), f32(3)
        yield ms("MatMulNBits", f32(rows, 20), *weights, K=20, N=3, block_size=16, bits=4)
    yield ms("GatherBlockQuantized", u8(5, 16), indices(5, 3), f32(5, 2), u8(5, 1), block_size=16)
    weights = u8(1, 5, 16), u8(1, 4, 16), f32(1, 32), None, None, None, None, *[f32(1), u8(1)] * 2
    yield ms("DynamicQuantizeLSTM", X, *weights, hidden_size=4, outputs=3)


def softmax():
    """Its attribute has the name of one of our own parameters."""
    model = ms("QLinearSoftmax", BYTES, *PAIR, *PAIR)
    model.graph.node[0].attribute.append(helper.make_attribute("opset", 13))
    return model


def text():
    words, shared = strings("a b", "é,c d"), {"mark": 1, "mincharnum": 1, "pad_value": "#"}
    yield ms("MurmurHash3", words)
    yield ms("MurmurHash3", i32(5, 3), positive=0)
    yield ms("Tokenizer", words, separators=[" ", ","], **shared)
    yield ms("Tokenizer", words, tokenexp=r"\w+", **shared)


def forerunners():
    image, old = f32(2, 3, 6, 5), partial(one, opset=9)
    yield from (old(op, X, alpha=2.0, beta=0.5) for op in ("Affine", "ParametricSoftplus", "ScaledTanh"))
    yield old("Scale", X, scale=2.0)
    yield old("ImageScaler", image, scale=2.0, bias=[1.0, 2.0, 3.0])
    yield old("Crop", image, border=[1, 2, 0, 1], scale=[3, 2])
    yield old("DynamicSlice", X, [1], [3], [2])
    yield ms("CropAndResize", image, f32(7, 4) / 2, i32(2, 7), np.int32([4, 8]))
    yield ms("ExpandDims", X, np.int32(1))
    yield ms("GatherND", X, i32(2, 4, 2))
    yield ms("GridSample", image, f32(2, 4, 7, 2))
    yield ms("Inverse", f32(2, 3, 3))
    yield ms("Pad", X, [0, 1, 2, 0, 2, 1], [0.5])
    yield ms("Range", 1.0, 7.0, 2.0)
    yield ms("Trilu", X, 1)
    yield ms("Unique", f32(9), outputs=3)


def decoders():
    x = f32(2, 3, 8)
    yield ms("MatMulBnb4", X, u8(18), f32(3), K=5, N=7, block_size=16, quant_type=1)
    experts = f32(4, 14, 5), f32(4, 14), f32(4, 5, 7), f32(4, 5)
    yield ms("MoE", X, f32(6, 4), *experts, k=2, activation_type="swiglu", swiglu_fusion=1)
    yield ms("CausalConvWithState", X, f32(3, 1, 4), f32(3), f32(2, 3, 3), outputs=2)
    gates = f32(2, 2, 4, 4), -f32(2, 3, 2), f32(2, 3, 2)
    yield ms("LinearAttention", x, x, x, *gates, q_num_heads=2, kv_num_heads=2, outputs=2)
    yield ms("LinearAttentionGate", X, f32(5), f32(5), X, outputs=2)
    yield ms("GatedAdd", X, X, f32(2, 3, 1))
    yield ms("GatedRMSNorm", x, f32(4), x)
    tables = f32(5, 4), f32(5, 4)
    yield ms("MRotaryEmbedding", x, indices(5, 3, 2, 3), *tables, mrope_section=[2, 1, 1], num_heads=1)


def models():
    for family in (fused, attention, quantized, text, forerunners, decoders):
        yield from family()
