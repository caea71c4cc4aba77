import numpy as np
import pytest
from onnx import TensorProto, helper
from support.models import (
    OnnxdError,
    assert_same,
    check_node,
    make_model,
    random,
    run_node,
    run_onnxd,
    run_reference,
)


def as_complex(x):
    return x[..., 0].astype(np.float64) + (1j * x[..., 1].astype(np.float64) if x.shape[-1] == 2 else 0)


def assert_spectrum(actual, expected, tolerance=1e-6):
    parts = [expected.real, expected.imag] if np.iscomplexobj(expected) else [expected]
    assert_same(actual, np.stack(parts, -1).astype(actual.dtype), 0, tolerance * np.abs(expected).max())


@pytest.mark.parametrize(("dtype", "tolerance"), [("f4", 1e-6), ("f8", 1e-13), ("f2", 1e-3)])
@pytest.mark.parametrize(
    ("inverse", "onesided", "parts", "transform"),
    [
        (0, 0, 1, np.fft.fft),
        (0, 0, 2, np.fft.fft),
        (1, 0, 2, np.fft.ifft),
        (0, 1, 1, np.fft.rfft),
        (1, 1, 2, np.fft.irfft),
    ],
)
def test_every_kind_of_length(dtype, tolerance, inverse, onesided, parts, transform):
    lengths = {f"n{n}": np.int64(n) for n in [*range(1, 34), 97, 120, 400, 1024, 1009]}
    nodes = [
        helper.make_node("DFT", ["x", n, "axis"], [f"y{n}"], inverse=inverse, onesided=onesided)
        for n in lengths
    ]
    x = random(2, 110, 3, parts, dtype=dtype)
    model = make_model(nodes, {"x": x}, [f"y{n}" for n in lengths], lengths | {"axis": np.int64(-3)})
    for actual, length in zip(run_onnxd(model, {"x": x}), lengths.values(), strict=True):
        assert actual.dtype == x.dtype
        assert_spectrum(actual, transform(as_complex(x), length, axis=1), tolerance)


@pytest.mark.parametrize(("opset", "axis"), [(17, 1), (20, 2)])
def test_default_axis_follows_the_opset(opset, axis):
    x = random(2, 6, 7, 2)
    assert_spectrum(run_node("DFT", [x], opset=opset)[0], np.fft.fft(as_complex(x), axis=axis))


def test_a_long_prime_length():
    x = random(1, 100_003, 1)
    assert_spectrum(run_node("DFT", [x])[0], np.fft.fft(as_complex(x)))


@pytest.mark.parametrize(("parts", "onesided", "has_window"), [(1, 1, True), (1, 0, False), (2, 0, True)])
def test_stft(parts, onesided, has_window):
    x, window = random(2, 16_000, parts), random(400) if has_window else None
    frames = np.lib.stride_tricks.sliding_window_view(as_complex(x), 400, axis=1)[:, ::160]
    actual = run_node(
        "STFT", [x, np.int64(160), window, None if has_window else np.int64(400)], onesided=onesided
    )
    assert_spectrum(
        actual[0], (np.fft.rfft if onesided else np.fft.fft)(frames * (window if has_window else 1))
    )


@pytest.mark.parametrize("op", ["HannWindow", "HammingWindow", "BlackmanWindow"])
@pytest.mark.parametrize(("periodic", "dtype"), [(0, TensorProto.DOUBLE), (1, TensorProto.FLOAT)])
def test_windows(op, periodic, dtype):
    check_node(op, [np.int64(401)], periodic=periodic, output_datatype=dtype, atol=1e-6)


@pytest.mark.parametrize("numbers", [(80, 400, 16000, 0, 8000), (40, 1024, 22050, 125, 7600)])
def test_mel_weights(numbers):
    inputs = [*map(np.int64, numbers[:3]), *map(np.float32, numbers[3:])]
    check_node("MelWeightMatrix", inputs, oracle=run_reference)


@pytest.mark.parametrize(
    ("op", "inputs", "message"),
    [
        ("DFT", [random(1, 8, 3)], r"\[1, 8, 3\]"),
        ("DFT", [random(1, 8, 1), np.int64(-2)], "length -2"),
        ("DFT", [random(1, 8, 1), np.int64(2**62)], "over the limit"),
        ("DFT", [random(1, 8, 1), None, np.int64(-1)], "axis -1"),
        ("STFT", [random(1, 8, 1), np.int64(0), random(4)], "step 0"),
        ("STFT", [random(1, 8, 1), np.int64(1), random(9)], "length 9"),
        ("STFT", [random(1, 8, 1), np.int64(1), random(4), np.int64(5)], "frame_length is 5"),
        ("HannWindow", [np.int64(-3)], "-3"),
        (
            "MelWeightMatrix",
            [np.int64(8), np.int64(16), np.int64(0), np.float32(0), np.float32(9)],
            "rate of 0",
        ),
        (
            "MelWeightMatrix",
            [np.int64(8), np.int64(16), np.int64(10), np.float32(0), np.float32(90)],
            "90 Hz",
        ),
    ],
)
def test_bad_values_are_named(op, inputs, message):
    with pytest.raises(OnnxdError, match=message):
        run_node(op, inputs)
