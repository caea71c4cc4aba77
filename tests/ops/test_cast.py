import itertools

import ml_dtypes
import numpy as np
import pytest
from onnx import TensorProto, helper, numpy_helper
from support.cases import Cases
from support.models import RNG, OnnxdError, machine_isas, run_node

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")

INTEGERS = [np.int8, np.uint8, np.int16, np.uint16, np.int32, np.uint32, np.int64, np.uint64]
SUB_BYTE = [ml_dtypes.int4, ml_dtypes.uint4, ml_dtypes.int2, ml_dtypes.uint2]
HALVES = [np.float16, ml_dtypes.bfloat16]
FLOAT8 = [
    ml_dtypes.float8_e4m3fn,
    ml_dtypes.float8_e4m3fnuz,
    ml_dtypes.float8_e5m2,
    ml_dtypes.float8_e5m2fnuz,
]
FINITE = [ml_dtypes.float4_e2m1fn, ml_dtypes.float6_e2m3fn, ml_dtypes.float6_e3m2fn]


def code(dtype):
    return helper.np_dtype_to_tensor_dtype(np.dtype(dtype))


def every_value(dtype):
    bits = ml_dtypes.finfo(dtype).bits
    return np.arange(2**bits).astype(np.uint16 if bits == 16 else np.uint8).view(dtype)


def boundaries(dtype):
    """Every value, every tie between two of them, and the floats on either side of each tie."""
    values = every_value(dtype).astype(np.float64)
    values = np.unique(values[np.isfinite(values)])
    values = np.append(values, 2 * values[-1] - values[-2])
    ties = ((values[1:] + values[:-1]) / 2).astype(np.float32)
    near = [np.nextafter(ties, np.float32(side)) for side in (-np.inf, np.inf)]
    return np.concatenate([values, ties, *near, [np.inf, -np.inf, 3e38, -3e38, 1e-45]]).astype(np.float32)


@pytest.mark.parametrize("isa", machine_isas()[:3])
def test_narrow_floats_round_to_even(isa):
    cases = Cases()
    for dtype in HALVES + FLOAT8 + FINITE:
        x = boundaries(dtype) if dtype in FINITE else np.append(np.float32("nan"), boundaries(dtype))
        for wide in (np.float32, np.float64):
            cases.add("Cast", [x.astype(wide)], x.astype(dtype), to=code(dtype), saturate=0)
            cases.add("Cast", [every_value(dtype)], every_value(dtype).astype(wide), to=code(wide))
        if dtype in FLOAT8:
            cases.add("Cast", [x], numpy_helper.saturate_cast(x, dtype), to=code(dtype))
    cases.check("--isa", isa, rtol=0, atol=0)


def test_every_pair_of_types():
    cases = Cases()
    types = [np.bool_, np.float32, np.float64, *INTEGERS, *SUB_BYTE, *HALVES, *FLOAT8, *FINITE]
    for source in types:
        x = np.tile(np.float32([0, 1, 2, 3, 4, 6]), 50).astype(source)
        wide = x.astype(np.float32 if "float" in x.dtype.name else np.int64)
        for target in types:
            cases.add("Cast", [x], wide.astype(target), to=code(target))
    cases.check(rtol=0, atol=0)


def test_integers_drop_high_bits():
    cases = Cases()
    for source, target in itertools.product(INTEGERS, INTEGERS + SUB_BYTE):
        x = RNG.integers(0, 2**64, 40, np.uint64).astype(source)
        cases.add("Cast", [x], x.astype(np.int64).astype(target), to=code(target))
    cases.check()


def test_rounding_happens_once():
    cases = Cases()
    cases.add("Cast", [np.float64([1 + 2**-11 + 2**-40])], np.float16([1 + 2**-10]), to=TensorProto.FLOAT16)
    above_tie = np.int64([2**60 + 2**52 + 1, -(2**60 + 2**52 + 1)])
    rounded = np.float32([2**60 + 2**53, -(2**60 + 2**53)]).astype(ml_dtypes.bfloat16)
    cases.add("Cast", [above_tie], rounded, to=TensorProto.BFLOAT16)
    cases.add("Cast", [np.uint64([2**63 + 2**39 + 1])], np.float32([2.0**63 + 2**40]), to=TensorProto.FLOAT)
    cases.check(rtol=0, atol=0)


@pytest.mark.parametrize("isa", machine_isas()[:3])
def test_floats_outside_an_integer_type(isa):
    cases = Cases()
    expected = {
        np.int32: [0, 2**31 - 1, -(2**31), -1, 300],
        np.int64: [0, 2**63 - 1, -(2**63), -1, 300],
        np.uint64: [0, 2**64 - 1, 2**63, 2**64 - 1, 300],
        np.uint8: [0, 255, 0, 255, 44],
    }
    for source, (target, values) in itertools.product([np.float32, np.float64], expected.items()):
        x = np.array([np.nan, np.inf, -1e30, -1.9, 300.9] * 20, source)
        cases.add("Cast", [x], np.array(values * 20, target), to=code(target))
    cases.check("--isa", isa)


def test_e8m0_round_modes():
    cases = Cases()
    x = np.float32([1, 1.25, 1.5, 1.75, 0.3, 1e30, 2e-38])
    for mode in ("up", "down", "nearest"):
        expected = numpy_helper.to_float8e8m0(x, round_mode=mode)
        cases.add("Cast", [x], expected, to=TensorProto.FLOAT8E8M0, round_mode=mode)
    for saturate, codes in ((1, [0, 254, 255]), (0, [255] * 3)):
        expected = np.uint8(codes).view(ml_dtypes.float8_e8m0fnu)
        cases.add(
            "Cast", [np.float32([0, np.inf, np.nan])], expected, to=code(expected.dtype), saturate=saturate
        )
    cases.check(rtol=0, atol=0)


def test_text():
    cases = Cases()
    for numbers, texts in [
        (
            np.float32([0.1, 1, -1e6, 0.9767611, 1e20, np.nan, -np.inf]),
            "0.1 1 -1000000 0.9767611 1e+20 NaN -INF",
        ),
        (np.float64([0.1 + 0.2, -2.2250738585072014e-308]), "0.30000000000000004 -2.2250738585072014e-308"),
        (np.int64([-(2**63), 2**53 + 1]), f"{-(2**63)} {2**53 + 1}"),
        (np.uint64([2**64 - 1]), f"{2**64 - 1}"),
        (np.array([True, False]), "1 0"),
    ]:
        strings = np.array(texts.split(), object)
        cases.add("Cast", [numbers], strings, to=TensorProto.STRING)
        cases.add("Cast", [strings], numbers, to=code(numbers.dtype))
    cases.add(
        "Cast",
        [np.array([" 7 ", "100.5", "1E2", "+3"], object)],
        np.int32([7, 100, 100, 3]),
        to=code(np.int32),
    )
    cases.check(rtol=0, atol=0)


def test_bit_cast_keeps_small_types_canonical():
    cases = Cases()
    signed = np.int8([-8, -1, 7]).astype(ml_dtypes.int4)
    unsigned = np.uint8([8, 15, 7]).astype(ml_dtypes.uint4)
    cases.add("BitCast", [signed], unsigned, to=TensorProto.UINT4)
    cases.add("BitCast", [unsigned], signed, to=TensorProto.INT4)
    cases.add("BitCast", [signed], np.float32([-0.0, -6, 6]).astype(FINITE[0]), to=TensorProto.FLOAT4E2M1)
    cases.check()


def test_opset_1_names_the_type():
    cases = Cases(opset=1)
    cases.add("Cast", [np.float32([1.5])], np.int32([1]), to="INT32")
    cases.check()


@pytest.mark.parametrize(
    ("op", "x", "to", "message"),
    [
        ("Cast", np.array(["1", "1,5"], object), TensorProto.FLOAT, "element 1, '1,5', is not a number"),
        ("Cast", np.array([""], object), TensorProto.INT64, "is not a number"),
        ("Cast", np.float32([1]), 99, "99"),
        ("BitCast", np.float32([1]), TensorProto.INT64, "float and int64 differ in width"),
    ],
)
def test_errors(op, x, to, message):
    with pytest.raises(OnnxdError, match=message):
        run_node(op, [x], to=to, opset=26)
