import itertools
import json

import ml_dtypes
import numpy as np
import onnx
import pytest
from onnx.reference.ops.op_dequantize_packed import GGUF_BLOCK_SIZES, GGUF_FORMATS
from support.batches import Batch
from support.models import RNG, OnnxdError, machine_isas, random, run_command, run_reference

BYTES = (np.uint8, np.int8)
F32 = np.float32


def integers(dtype, *shape):
    limits = ml_dtypes.iinfo(dtype)
    return np.asarray(RNG.integers(limits.min, limits.max, shape, endpoint=True)).astype(dtype)


def small_weights(*shape):
    """Seven bits, on which ONNX Runtime's sums cannot saturate on any CPU."""
    return np.asarray(integers(np.int8, *shape) // 2)


def scales(*shape):
    return np.asarray(RNG.uniform(0.01, 0.03, shape), F32)


def quantized(dtype, *shape):
    return [integers(dtype, *shape), scales(), integers(dtype)]


@pytest.mark.parametrize("isa", machine_isas())
def test_every_granularity(isa):
    batch = Batch(opset=25)
    grids = [((), {}), ((5,), {}), ((300,), {"axis": -1}), ((3, 3, 300), {"block_size": 2})]
    grids.append(((3, 5, 10), {"axis": 2, "block_size": 32}))
    for dtype, (shape, attributes) in itertools.product(
        (*BYTES, np.int16, ml_dtypes.int4, ml_dtypes.uint2), grids
    ):
        parameters = [scales(*shape), integers(dtype, *shape)]
        batch.add("QuantizeLinear", [random(3, 5, 300), *parameters], **attributes)
        batch.add("DequantizeLinear", [integers(dtype, 3, 5, 300), *parameters], **attributes)
    batch.add("QuantizeLinear", [np.arange(-40, 40, dtype=F32) / 2, F32(1), np.int8(3)])
    batch.add("QuantizeLinear", [random(999, dtype=np.float16), np.float16(0.013), np.int8(3)])
    for x in (random(70001), abs(random(5)), -abs(random(67)), np.zeros(3, F32)):
        batch.add("DynamicQuantizeLinear", [x], outputs=3)
    batch.check(run_reference, ["--isa", isa], rtol=0, atol=0)


def test_values_beyond_any_integer_saturate():
    batch = Batch()
    x = np.array([np.inf, -np.inf, 1e30, -1e30, np.nan], F32)
    for dtype in (np.uint8, np.int16):
        batch.add("QuantizeLinear", [x, F32(0.5), dtype(7)])
    batch.check([np.uint8([255, 0, 255, 0, 0]), np.int16([32767, -32768, 32767, -32768, -32768])])


def test_first_opset_and_contrib_forms():
    batch = Batch(opset=10)
    for prefix in ("", "ms."):
        batch.add(prefix + "QuantizeLinear", [random(4, 9), scales(), np.uint8(100)])
        batch.add(prefix + "DequantizeLinear", quantized(np.int8, 4, 9))
    batch.add("ms.QuantizeLinear", [random(4, 9), scales(4), integers(np.int16, 4)], axis=0)
    batch.add("DequantizeLinear", quantized(np.uint8, 0, 3))
    batch.check()


def test_every_gguf_format():
    batch = Batch(opset=29)
    for name, kind in GGUF_FORMATS.items():
        elements, size = GGUF_BLOCK_SIZES[kind]
        batch.add("DequantizePacked", [integers(np.uint8, 8 * size)], format=name, shape=[4, 2 * elements])
    with np.errstate(all="ignore"):
        batch.check(run_reference, rtol=0, atol=0)


@pytest.mark.parametrize("isa", machine_isas())
def test_integer_sums_are_exact(isa):
    batch, expected = Batch(), []
    shapes = [
        ((200, 301), (301, 135), (), ()),
        ((7, 33), (33, 70), (7,), (70,)),
        ((2, 3, 5, 9), (9, 4), (2, 3, 5, 1), (4,)),
        ((2, 1, 5, 9), (3, 9, 4), (), (3, 1, 4)),
        ((2, 5, 9), (9,), (), ()),
        ((9,), (2, 9, 4), (), ()),
        ((2, 3, 0), (0, 4), (), ()),
        ((0, 3), (3, 4), (), ()),
    ]
    for left, right, (a, b, a_zero, b_zero) in itertools.product(BYTES, BYTES, shapes):
        inputs = [integers(left, *a), integers(right, *b), integers(left, *a_zero), integers(right, *b_zero)]
        batch.add("MatMulInteger", inputs, constant=[1, 3] if left == np.uint8 else [])
        a, b, a_zero, b_zero = (x.astype(np.int32) for x in inputs)
        expected.append((a - (a_zero[:, None] if a_zero.ndim == 1 else a_zero)) @ (b - b_zero))
    batch.check(expected, ["--isa", isa, "--threads", 2])


def test_scaled_products():
    batch = Batch()
    for columns in ((), (70,)):
        b = [small_weights(33, 70), scales(*columns), np.zeros(columns, np.int8)]
        a, y = quantized(np.uint8, 2, 9, 33), [F32(0.3), np.uint8(120)]
        batch.add("QLinearMatMul", a + b + y, constant=[3, 4, 5])
        batch.add("ms.MatMulIntegerToFloat", [a[0], b[0], a[1], b[1], a[2], b[2], random(70)])
        batch.add("ms.DynamicQuantizeMatMul", [random(9, 33), *b, random(70)], constant=[1])
        for c_shape, output in (((70,), y), ((9, 1), []), ((9, 70), y)):
            inputs = [
                *quantized(np.uint8, 33, 9),
                b[0].T,
                *b[1:],
                integers(np.int16, *c_shape).astype(np.int32),
            ]
            batch.add("ms.QGemm", inputs + output, constant=[3], transA=1, transB=1, alpha=0.5)
    batch.add("ms.MatMulIntegerToFloat", [a[0], b[0], scales(70), scales()])
    batch.check(steps=1)


def test_scales_by_row_and_float8():
    batch, expected = Batch(), []
    for dtype in (np.int8, ml_dtypes.float8_e4m3fn):
        a, b = (RNG.integers(-4, 5, shape).astype(dtype) for shape in ((3, 5), (5, 3)))
        a_scale, b_scale, zeros = F32([1, 2, 0.5]), F32([0.25, 1, 2]), np.zeros(3, dtype)
        batch.add("QLinearMatMul", [a, a_scale, zeros, b, b_scale, zeros, F32(0.5), np.int8(1)])
        real = (a.astype(F32) * a_scale[:, None]) @ (b.astype(F32) * b_scale)
        expected.append(np.clip(np.rint(real * 2) + 1, -128, 127).astype(np.int8))
    batch.check(expected)


CONVOLUTIONS = [
    ((2, 5, 19, 23), (7, 5, 3, 3), {"pads": [1, 2, 0, 1]}),
    ((1, 70, 7, 7), (100, 70, 1, 1), {}),
    ((1, 40, 12, 9), (40, 1, 3, 3), {"group": 40, "strides": [2, 2], "pads": [1, 1, 1, 1]}),
    ((2, 6, 150), (9, 2, 4), {"group": 3, "dilations": [3], "strides": [2], "pads": [11, 2]}),
    ((1, 3, 4, 5, 6), (2, 3, 2, 3, 2), {"auto_pad": "SAME_UPPER"}),
]


@pytest.mark.parametrize("isa", machine_isas())
def test_convolutions(isa):
    batch = Batch()
    for (x, w, attributes), constant in itertools.product(CONVOLUTIONS, ([], [1, 3])):
        inputs = [integers(np.uint8, *x), integers(np.uint8, *w), integers(np.uint8), integers(np.uint8)]
        batch.add("ConvInteger", inputs, constant=constant, **attributes)
    batch.check(flags=["--isa", isa, "--threads", 2])
    batch = Batch()
    for (x, w, attributes), dtype in itertools.product(CONVOLUTIONS, BYTES):
        filters = [small_weights(*w), scales(w[0]), np.zeros(w[0], np.int8)]
        rest = [*filters, F32(0.4), dtype(60), integers(np.int16, w[0]).astype(np.int32)]
        image, *parameters = quantized(dtype, *x)
        batch.add("QLinearConv", [image, *parameters, *rest], constant=[3], **attributes)
        inputs = [np.moveaxis(image, 1, -1), *parameters, *rest]
        batch.add("ms.QLinearConv", inputs, constant=[3], channels_last=1, **attributes)
    batch.check(flags=["--isa", isa], steps=1)


def test_convolution_of_no_channels_is_zero():
    batch = Batch()
    batch.add("ConvInteger", [integers(np.uint8, 1, 0, 4), integers(np.uint8, 2, 0, 3)])
    batch.check([np.zeros((1, 2, 2), np.int32)])


@pytest.mark.parametrize("scale_shape", [(), (6,)])
def test_conversions_between_float_convolutions(scale_shape):
    batch = Batch()
    parameters = [np.full(scale_shape, 2, F32), integers(np.int8, *scale_shape) // 8]
    x = integers(np.int8, 2, 6, 6, 6).astype(F32)
    for _ in range(2):
        weights = [integers(np.int8, 6, 6, 1, 1) // 64, np.full(6, 0.25, F32)]
        x = batch.add("Conv", [x, batch.add("DequantizeLinear", weights, constant=[0, 1], axis=0)])
        x = batch.add("QuantizeLinear", [x, *parameters], constant=[1, 2])
        x = batch.add("DequantizeLinear", [x, *parameters], constant=[1, 2])
    batch.check()


@pytest.mark.parametrize("dtype", BYTES)
def test_operators_between_conversions(dtype):
    batch = Batch()
    x, other, y = quantized(dtype, 2, 6, 7, 5), quantized(dtype, 7, 1), [F32(0.03), dtype(40)]
    unit = [F32(1 / 256), dtype(np.iinfo(dtype).min)]
    batch.add("ms.QLinearAdd", x + other + y)
    batch.add("ms.QLinearMul", x + other + y[:1])
    batch.add("ms.QLinearSigmoid", x + unit)
    batch.add("ms.QLinearLeakyRelu", x + y, alpha=0.2)
    for opset in (11, 13):
        batch.add("ms.QLinearSoftmax", x + unit, constant=[1, 2, 3, 4], axis=2, opset=opset)
    batch.add("ms.QLinearConcat", y + x + quantized(dtype, 2, 1, 7, 5), axis=1)
    batch.add("ms.QLinearWhere", [random(5) > 0, *x, *other, *y])
    window = {"kernel_shape": [3, 2], "strides": [2, 1], "pads": [1, 0, 1, 1]}
    for last in (0, 1):
        batch.add("ms.QLinearAveragePool", x + y, channels_last=last, count_include_pad=last, **window)
        batch.add("ms.QLinearGlobalAveragePool", x + y, channels_last=last)
    batch.add("ms.NhwcMaxPool", x[:1], **window)
    batch.check(steps=1)


def test_embedding():
    batch = Batch()
    ids = [RNG.integers(0, size, (2, 5), np.int32) for size in (11, 2)]
    tables = [integers(np.uint8, *shape) for shape in ((11, 16), (8, 16), (2, 16), (16,), (16,))]
    mask = np.int32([[1, 1, 1, 0, 0], [1] * 5])
    parameters = [scales() for _ in tables] + [integers(np.uint8) for _ in tables]
    batch.add("ms.QEmbedLayerNormalization", [*ids, *tables, mask, *parameters], 2, constant=range(2, 7))
    batch.check()


def test_lstm_is_within_the_error_of_quantized_activations():
    batch = Batch()
    for shape in ((2,), (2, 24)):
        parameters = [scales(*shape) / 4, np.zeros(shape, np.int8)] * 2
        inputs = [
            random(4, 3, 5),
            small_weights(2, 5, 24),
            small_weights(2, 6, 24),
            random(2, 48),
            *[None] * 4,
        ]
        batch.add("ms.DynamicQuantizeLSTM", inputs + parameters, 3, hidden_size=6, direction="bidirectional")
    batch.check(atol=0.02)


def pack_fields(fields, bits):
    """Along the last axis, low bits first."""
    planes = np.unpackbits(fields[..., None], axis=-1, count=bits, bitorder="little")
    return np.packbits(planes.reshape(*fields.shape[:-1], -1), axis=-1, bitorder="little")


@pytest.mark.parametrize("flags", [*(["--isa", isa] for isa in machine_isas()), ["--gemm", "openblas"]])
def test_low_bit_weights(flags):
    batch, expected = Batch(), []
    forms = itertools.cycle(["default", "packed", "float", "grouped", "packed"])
    for bits, block, rows in itertools.product((2, 4, 8), (16, 32, 128), (1, 3, 20)):
        depth, columns, form = 150, 70, next(forms)
        blocks = -(-depth // block)
        levels, zero = (RNG.integers(0, 2**bits, (columns, n), np.uint8) for n in (blocks * block, blocks))
        groups = RNG.permutation(depth) // block if form == "grouped" else np.arange(depth) // block
        a, scale, bias = random(1, rows, depth), scales(columns, blocks), random(columns)
        given = (
            None if form == "default" else zero.astype(F32) if form == "float" else pack_fields(zero, bits)
        )
        b = pack_fields(levels, bits).reshape(columns, blocks, -1)
        inputs = [a, b, scale, given, groups.astype(np.int32) if form == "grouped" else None, bias]
        batch.add("ms.MatMulNBits", inputs, K=depth, N=columns, bits=bits, block_size=block)
        centred = levels[:, :depth].astype(F32) - (2 ** (bits - 1) if given is None else zero[:, groups])
        expected.append(a @ (centred * scale[:, groups]).T + bias)
    batch.check(expected, flags, atol=2e-4)


def test_low_bit_layouts_are_those_of_onnx_runtime():
    batch = Batch()
    indices = np.array([[4, -1], [0, 2]])
    for bits in (2, 4, 8):
        data, zero = integers(np.uint8, 5, 6 * bits), integers(np.uint8, 5, -(-3 * bits // 8))
        for zeros in ([], [zero]):
            inputs = [data, indices, scales(5, 3), *zeros]
            batch.add("ms.GatherBlockQuantized", inputs, constant=[0, 2, 3], bits=bits, block_size=16)
            inputs = [random(2, 48), data.reshape(5, 3, -1), scales(5, 3), *zeros]
            batch.add("ms.MatMulNBits", inputs, constant=[1, 2, 3], K=48, N=5, bits=bits, block_size=16)
    for axis in (0, 1, 2):
        inputs = [
            integers(ml_dtypes.int4, 6, 20, 5),
            indices,
            scales(6, 2, 5),
            integers(ml_dtypes.int4, 6, 2, 5),
        ]
        batch.add("ms.GatherBlockQuantized", inputs, constant=[0, 2, 3], gather_axis=axis, block_size=16)
    batch.add(
        "ms.GatherBlockQuantized",
        [data, np.array([5, -6, 1]), scales(5, 3)],
        constant=[0, 2],
        bits=8,
        block_size=16,
    )
    batch.check()


def dynamic_layer(batch, scale, bias):
    a, a_scale, a_zero = batch.add("DynamicQuantizeLinear", [random(2, 9, 33)], outputs=3)
    sums = batch.add("MatMulInteger", [a, small_weights(33, 70), a_zero], constant=[1])
    real = batch.add("Cast", [sums], to=onnx.TensorProto.FLOAT)
    real = batch.add("Mul", [real, batch.add("Mul", [a_scale, scale], constant=[1])])
    batch.add("Gelu", [batch.add("Add", [bias, real], constant=[0])])
    return real


def test_a_dynamic_layer_becomes_one_product(tmp_path):
    batch = Batch()
    dynamic_layer(batch, scales(), random(70))
    dynamic_layer(batch, scales(70), random(1))
    batch.check()
    onnx.save(batch.model(), tmp_path / "model.onnx")
    for i, (name, array) in enumerate(batch.feeds.items()):
        onnx.save_tensor(onnx.numpy_helper.from_array(array, name), tmp_path / f"input_{i}.pb")
    report = run_command(
        "bench", tmp_path / "model.onnx", "--inputs", tmp_path, "--runs", 1, "--profile", "--json"
    )
    operators = sorted(node["op"] for node in json.loads(report)["nodes"])
    assert operators == ["DynamicQuantizeLinear"] * 2 + ["IntegerProduct"] * 2


def test_operands_that_would_change_the_result_are_not_folded():
    batch = Batch()
    dynamic_layer(batch, scales(9, 1), random(70))
    dynamic_layer(batch, scales(1, 1, 1, 1), random(70))
    dynamic_layer(batch, scales(), random(9, 70))
    batch.outputs.append(dynamic_layer(batch, scales(), random(70)))
    batch.check()


MATRIX = integers(np.uint8, 4, 16)
IMAGE = integers(np.uint8, 1, 4, 3, 3)


@pytest.mark.parametrize(
    ("op", "inputs", "attributes", "message"),
    [
        ("QuantizeLinear", [random(2, 3), scales(2)], {}, r"scale is \[2\].*needs \[3\]"),
        ("DequantizeLinear", [MATRIX, scales(4, 3)], {"block_size": 8}, r"needs \[4, 2\]"),
        ("DequantizeLinear", [MATRIX, scales(16), MATRIX[0, :2]], {}, r"zero point is \[2\]"),
        ("DequantizePacked", [MATRIX[0]], {"format": "gguf:q4_0", "shape": [32]}, r"must be \[18\]"),
        ("MatMulInteger", [MATRIX, MATRIX], {}, "cannot multiply"),
        ("MatMulInteger", [MATRIX, MATRIX.T, MATRIX[0]], {}, "zero point of A"),
        ("ConvInteger", [IMAGE, IMAGE], {"group": 2}, "2 groups"),
        ("ConvInteger", [IMAGE, IMAGE, None, MATRIX[0]], {}, "w_zero_point"),
        (
            "ms.MatMulNBits",
            [random(1, 16), MATRIX, scales(4), None, np.full(16, -3, np.int32)],
            {"K": 16, "N": 4, "bits": 8, "block_size": 16},
            "g_idx -3",
        ),
    ],
)
def test_bad_values_are_named(op, inputs, attributes, message):
    batch = Batch(opset=29)
    batch.add(op, inputs, **attributes)
    with pytest.raises(OnnxdError, match=message):
        batch.run()
