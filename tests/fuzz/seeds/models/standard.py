"""One node of each operator of the default domain that takes only tensors."""

import io
import re

import numpy as np
from onnx import TensorProto, numpy_helper
from PIL import Image

from fuzz.seeds.models import f32, indices, one, ramp, strings, u8

UNARY = """Abs Acos Acosh Asin Asinh Atan Atanh Bernoulli Ceil Celu Cos Cosh Elu Erf Exp Expm1 Flatten Floor
    Gelu GlobalAveragePool GlobalLpPool GlobalMaxPool HardSigmoid HardSwish Hardmax Identity IsInf IsNaN
    LeakyRelu Log Log1p LogSoftmax LpNormalization MeanVarianceNormalization Mish Neg NonZero RandomNormalLike
    RandomUniformLike Reciprocal Relu Round Selu Shape Shrink Sigmoid Sign Sin Sinh Size Softmax Softplus
    Softsign Sqrt Swish Tan Tanh ThresholdedRelu Transpose ArgMax ArgMin"""
BINARY = "Add Sub Mul Div Pow Equal Greater GreaterOrEqual Less LessOrEqual Max Min Mean Sum PRelu CastLike"
REDUCTIONS = "L1 L2 LogSum LogSumExp Max Mean Min Prod Sum SumSquare"
# name:elements:bytes
GGUF_BLOCKS = """q1_0:128:18 q2_0:64:18 q4_0:32:18 q4_1:32:20 q5_0:32:22 q5_1:32:24 q8_0:32:34 q8_1:32:36
    q2_k:256:84 q3_k:256:110 q4_k:256:144 q5_k:256:176 q6_k:256:210 q8_k:256:292 iq1_s:256:50 iq1_m:256:56
    iq2_xxs:256:66 iq2_xs:256:74 iq2_s:256:82 iq3_xxs:256:98 iq3_s:256:110 iq4_nl:32:18 iq4_xs:256:136
    tq1_0:256:54 tq2_0:256:66 mxfp4:32:17 nvfp4:64:36"""
RAISE_OPSET = 1 << 7
X, IMAGE = f32(2, 3, 5), f32(2, 3, 6, 5)
WINDOW = {"kernel_shape": [3, 2], "strides": [2, 1], "pads": [1, 0, 1, 1]}
SCALE, ZERO = np.float32(0.5), np.uint8(3)


def arithmetic():
    yield from (one(op, f32(2, 3, 1, 5)) for op in UNARY.split())
    yield from (one(op, X, f32(3, 1)) for op in BINARY.split())
    yield from (one(op, X > 1, f32(5) > 1) for op in ("And", "Or", "Xor"))
    yield from (
        one(op, u8(2, 3), u8(3) + 1) for op in ("BitwiseAnd", "BitwiseOr", "BitwiseXor", "Mod", "Div")
    )
    yield from (one(op, X, X) for op in ("GeGLU", "SwiGLU"))
    yield from (one(f"Reduce{name}", X, [1]) for name in REDUCTIONS.split())
    yield from (one(op, X, 1) for op in ("CumSum", "CumProd"))
    yield one("LogCumSumExp", X, axis=1)
    yield one("ReduceMean", X, axes=[0, 2], opset=11)
    yield one("Add", X, f32(3), broadcast=1, axis=1, opset=6)
    yield one("Not", X > 1)
    yield one("BitwiseNot", u8(5))
    yield one("BitShift", u8(2, 3), u8(3), direction="LEFT")
    yield one("Where", X > 1, X, f32(5))
    yield one("Clip", X, 0.5, 1.0)
    yield one("Clip", X, min=0.5, opset=6)
    yield one("Cast", X, to=TensorProto.STRING)
    yield one("Cast", strings("1", "-2.5"), to=TensorProto.FLOAT)
    yield one("BitCast", X, to=TensorProto.INT32)
    yield one("TopK", X, [4], outputs=2)
    yield one("Det", f32(2, 3, 3))
    yield one("MatMul", X, f32(5, 7))
    yield one("MatMul", X, f32(2, 5, 7))
    yield one("Gemm", f32(3, 5), f32(7, 5), f32(7), transB=1)
    yield one("GroupedMatMul", f32(3, 5), f32(4, 5, 7), indices(4, 3, 2), f32(4, 7))
    yield one("Einsum", X, f32(5, 7), equation="...ij,jk->...ik")
    yield one("Einsum", f32(3, 3), f32(3, 5), f32(5), equation="ii,ij,j")
    yield one("Einsum", f32(2, 6, 7), f32(2, 7, 9), equation="bij,bjk->bki")
    yield one("NegativeLogLikelihoodLoss", X, indices(3, 2, 5), f32(3), ignore_index=1)
    yield one("SoftmaxCrossEntropyLoss", X, indices(3, 2, 5), f32(3), outputs=2)


def movement():
    yield one("Reshape", X, [0, -1])
    yield one("Squeeze", f32(2, 1, 3), [1])
    yield one("Unsqueeze", X, [1, -1])
    yield one("Concat", X, f32(2, 4, 5), axis=1)
    yield one("Split", X, [1, 4], axis=2, outputs=2)
    yield one("Slice", X, [0, 4], [2, 0], [1, 2], [1, -2])
    yield one("Slice", X, starts=[1], ends=[3], axes=[2], opset=9)
    yield one("Expand", f32(3, 1), [2, 1, 5])
    yield one("Tile", X, [1, 2, 3])
    yield one("Tile", X, 2.0, 1.0, opset=1)
    yield one("Pad", X, [1, 2, 4, -1], 1.0, [1, 2], mode="reflect")
    yield one("Pad", X, pads=[0, 1, 2, 0, 1, 0], opset=2)
    yield one("CenterCropPad", X, [4, 2], axes=[1, 2])
    yield one("DepthToSpace", f32(1, 8, 3, 5), blocksize=2)
    yield one("SpaceToDepth", f32(1, 3, 4, 6), blocksize=2)
    yield one("Gather", X, indices(3, 4), axis=1)
    yield one("GatherElements", X, indices(3, 2, 4, 5), axis=1)
    yield one("GatherND", X, indices(3, 2, 4, 1), batch_dims=1)
    yield one("Scatter", X, indices(3, 2, 4, 5), f32(2, 4, 5), axis=1, opset=9)
    yield one("ScatterElements", X, indices(3, 2, 4, 5), f32(2, 4, 5), axis=1, reduction="add")
    yield one("ScatterND", X, indices(2, 4, 2), f32(4, 5), reduction="max")
    for dtype, reduction in (("u1", "mean"), ("i8", "mean"), ("f8", "mean"), ("?", "add"), ("c8", "mul")):
        yield one("ScatterND", ramp(dtype, 3, 5), indices(3, 4, 1), ramp(dtype, 4, 5), reduction=reduction)
    yield one("TensorScatter", f32(2, 6, 5), X, [1, 2])
    yield one("Compress", X, [True, False, True], axis=1)
    yield one("Unique", X, outputs=4)
    yield one("Unique", X, axis=1, sorted=0, outputs=4)
    yield one("Trilu", X, 1)
    yield one("ReverseSequence", X, [1, 2, 0])
    yield one("Pack", u8(3, 9), bits=3)
    yield one("Unpack", u8(3, 4), 9, bits=3)
    yield one("Dropout", X, 0.5, True, outputs=2)


def generators():
    yield one("Constant", value=numpy_helper.from_array(X))
    yield one("ConstantOfShape", [2, 3], value=numpy_helper.from_array(u8(1)))
    yield one("Range", 1, 9, 2)
    yield one("Range", 1.0, 9.0, 2.0)
    yield one("EyeLike", f32(3, 5), k=1)
    yield one("OneHot", indices(4, 2, 3), 4, [0.0, 1.0])
    yield from (one(op, shape=[2, 3]) for op in ("RandomNormal", "RandomUniform"))
    yield one("Multinomial", f32(2, 5), sample_size=3)


def networks():
    yield one("Conv", IMAGE, f32(4, 3, 3, 2), f32(4), **WINDOW)
    yield one("Conv", IMAGE, f32(3, 1, 3, 3), group=3, auto_pad="SAME_UPPER")
    yield one("Conv", X, f32(4, 3, 2), dilations=[2])
    yield one("Conv", f32(1, 2, 3, 4, 5), f32(6, 2, 2, 2, 2))
    yield one("ConvTranspose", IMAGE, f32(3, 4, 3, 2), f32(4), output_padding=[1, 0], **WINDOW)
    yield one("ConvTranspose", f32(1, 8, 3, 5), f32(8, 4, 2, 2), strides=[2, 2])
    yield one("DeformConv", f32(1, 3, 4, 6), f32(7, 3, 2, 2), f32(1, 8, 3, 5), f32(7), f32(1, 4, 3, 5))
    yield one("CausalConvWithState", X, f32(3, 1, 4), f32(3), f32(2, 3, 3), outputs=2)
    yield one("Col2Im", f32(1, 8, 6), [3, 4], [2, 2])
    yield from (one(op, IMAGE, **WINDOW) for op in ("MaxPool", "AveragePool", "LpPool"))
    yield one("MaxPool", X, kernel_shape=[2], outputs=2)
    yield one("MaxUnpool", X, indices(9, 2, 3, 5), kernel_shape=[2], strides=[2])
    yield one("MaxUnpool", X, indices(9, 2, 3, 5), [2, 3, 9], kernel_shape=[2])
    yield one("BatchNormalization", X, *[f32(3)] * 4)
    yield one("BatchNormalization", X, *[f32(3)] * 4, training_mode=1, outputs=3)
    yield one("InstanceNormalization", X, f32(3), f32(3))
    yield one("GroupNormalization", f32(3, 4, 5), f32(4), f32(4), num_groups=2)
    yield one("LayerNormalization", X, f32(5), f32(5), outputs=3)
    yield one("RMSNormalization", X, f32(5))
    yield one("SimplifiedLayerNormalization", X, f32(5), outputs=2)
    yield one("LRN", IMAGE, size=3)
    for op, gates in (("RNN", 1), ("GRU", 3), ("LSTM", 4)):
        weights = f32(1, 4 * gates, 5), f32(1, 4 * gates, 4), f32(1, 8 * gates)
        yield one(op, X, *weights, indices(3, 3, dtype=np.int32), f32(1, 3, 4), hidden_size=4, outputs=2)
    states = f32(2, 3, 1), f32(2, 3, 1), f32(2, 3)
    yield one(
        "LSTM", X, f32(2, 4, 5), f32(2, 4, 1), None, None, *states, direction="bidirectional", outputs=3
    )


def attention():
    q, kv, past = f32(1, 4, 3, 6), f32(1, 2, 5, 6), f32(1, 2, 7, 6)
    yield one("Attention", q, kv, kv, f32(3, 12), past, past, outputs=4, is_causal=1)
    yield one(
        "Attention", f32(1, 3, 8), *[f32(1, 5, 4)] * 2, None, None, None, [4], q_num_heads=2, kv_num_heads=1
    )
    yield one("FlexAttention", q, kv, kv, domain="ai.onnx.preview")
    gates = f32(1, 2, 4, 4), f32(1, 3, 2), f32(1, 3, 2)
    yield one("LinearAttention", *[f32(1, 3, 8)] * 3, *gates, q_num_heads=2, kv_num_heads=2, outputs=3)
    yield one("RotaryEmbedding", f32(1, 4, 5, 6), f32(7, 3), f32(7, 3), indices(7, 1, 5))


def vision():
    yield one("Resize", IMAGE, None, [1.0, 1.0, 2.0, 0.6], mode="linear")
    yield one("Resize", X, None, None, [2, 7], axes=[1, 2], mode="cubic", antialias=1)
    crop = {"coordinate_transformation_mode": "tf_crop_and_resize"}
    yield one("Resize", f32(3, 5), [0.0, 0.2, 1.0, 0.9], None, [4, 4], **crop)
    yield one("Upsample", IMAGE, [1.0, 1.0, 2.0, 2.0], opset=9)
    yield one("Upsample", IMAGE, height_scale=2.0, width_scale=2.0, opset=1)
    yield one("GridSample", f32(1, 3, 6, 5), f32(1, 4, 7, 2) - 1)
    yield one("AffineGrid", f32(1, 2, 3), [1, 3, 4, 5])
    yield one("RoiAlign", IMAGE, [[0.0, 1.0, 3.0, 4.0]], [1], output_height=2, output_width=3)
    yield one("MaxRoiPool", IMAGE, [[1.0, 0.0, 1.0, 3.0, 4.0]], pooled_shape=[2, 3])
    yield one("NonMaxSuppression", f32(2, 5, 4), X, [3], [0.5], [0.3])


def encoded(mode, kind, **options):
    file = io.BytesIO()
    Image.fromarray(30 * u8(3, 5, 3)).convert(mode).save(file, kind, **options)
    return file.getvalue()


def media():
    yield from (one(f"{name}Window", 9) for name in ("Blackman", "Hamming", "Hann"))
    yield one("DFT", f32(3, 5, 2), 6, 1)
    yield one("DFT", f32(3, 8, 1), onesided=1, opset=17)
    yield one("STFT", f32(2, 11, 1), 3, f32(4), 4)
    yield one("MelWeightMatrix", 3, 16, 8000, 0.0, 4000.0)
    files = [encoded(mode, kind) for mode in ("RGB", "L", "1") for kind in ("PNG", "BMP", "PPM")]
    files += [encoded("RGB", "JPEG", optimize=True), b"P2 2 1 300 7 299 "]
    yield from (one("ImageDecoder", np.frombuffer(file, np.uint8)) for file in files)


def text():
    words = strings("a b", "The", "", "é,c")
    yield one("StringConcat", words, strings("x"))
    yield one("StringSplit", words, delimiter=",", outputs=2)
    yield one("StringNormalizer", words, case_change_action="LOWER", stopwords=["the"])
    yield one("RegexFullMatch", words, pattern=r"(?i)[[:alpha:]]+\s?\w{0,2}|\pL.*")
    grams = {"min_gram_length": 1, "max_gram_length": 2, "max_skip_count": 1, "mode": "TFIDF"}
    grams |= {"ngram_counts": [0, 2], "ngram_indexes": [0, 1, 2], "weights": [1.0, 2.0, 3.0]}
    yield one("TfIdfVectorizer", indices(4, 2, 5), pool_int64s=[1, 2, 1, 3], **grams)
    yield one("TfIdfVectorizer", words, pool_strings=["The", "a", "a b", "The"], **grams)


def quantized():
    yield one("QuantizeLinear", X, f32(3), u8(3))
    yield one("QuantizeLinear", X, f32(2, 3, 3), axis=2, block_size=2)
    yield one("DequantizeLinear", u8(2, 3, 5), f32(3), u8(3))
    yield one("DynamicQuantizeLinear", X, outputs=3)
    for name, elements, size in re.findall(r"(\w+):(\d+):(\d+)", GGUF_BLOCKS):
        yield one("DequantizePacked", 41 * u8(int(size)), format=f"gguf:{name}", shape=[int(elements)])
    yield one("MatMulInteger", u8(2, 3, 5), ramp(np.int8, 5, 7), u8(3), ramp(np.int8, 7))
    yield one("QLinearMatMul", u8(3, 5), SCALE, ZERO, u8(5, 7), SCALE, ZERO, SCALE, ZERO)
    x, w = u8(2, 3, 6, 5), u8(4, 3, 3, 2)
    yield one("ConvInteger", x, w, ZERO, u8(4), **WINDOW)
    yield one("QLinearConv", x, SCALE, ZERO, w, f32(4), u8(4), SCALE, ZERO, ramp(np.int32, 4), **WINDOW)


def old_versions():
    yield one("BatchNormalization", X, *[f32(3)] * 4, is_test=1, opset=6)
    yield one("Clip", X.astype(np.float64), min=0.5, max=1.0, opset=6)
    yield one("Concat", X, X, opset=1)
    yield one("DFT", f32(3, 8, 1), opset=17)
    yield one("Dropout", X, is_test=1, ratio=0.5, opset=6)
    yield one("Gemm", f32(3, 5), f32(5, 7), f32(7), broadcast=1, opset=6)
    yield one("GridSample", f32(1, 3, 6, 5), f32(1, 4, 7, 2) - 1, mode="bicubic", opset=16)
    yield one("HammingWindow", 9, opset=17)
    yield one("Pad", X, pads=[0, 1, 2, 0, 1, 0], value=1.0, opset=2)
    yield one("Reshape", X, shape=[0, -1], opset=1)
    yield one("Resize", IMAGE, [1.0, 1.0, 0.5, 0.5], opset=10)
    yield one("Selu", X, opset=1)
    yield one("Softmax", X, opset=11)
    yield one("Split", X, split=[1, 2], axis=1, outputs=2, opset=2)
    yield one("TopK", X, k=2, outputs=2, opset=1)
    yield one("Unsqueeze", X, axes=[1], opset=1)
    yield one("Upsample", IMAGE, scales=[1.0, 1.0, 2.0, 2.0], opset=7)


def models():
    for model in old_versions():
        model.model_version = RAISE_OPSET
        yield model
    for family in (arithmetic, movement, generators, networks, attention, vision, media, text, quantized):
        yield from family()
