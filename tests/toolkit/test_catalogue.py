"""`onnxd ops`."""

import subprocess

import pytest
from support.models import run_command
from support.paths import BINARY
from support.schemas import assert_facts, catalogue, key_of, package_schemas


def test_json_agrees_with_the_packages():
    entries = catalogue()
    keys = [key_of(entry) for entry in entries]
    assert keys == sorted(set(keys))
    standard = {k for k, s in package_schemas().items() if type(s).__module__.startswith("onnx.")}
    assert set(keys) >= {key for key in standard if "training" not in key[1]} > set()
    for entry in entries:
        if entry["module"].startswith(("ai.onnx", "com.microsoft")):
            assert_facts(entry, package_schemas()[key_of(entry)])
            assert entry["implemented"] is True


def test_element_types_and_zero_defaults():
    (cast,) = catalogue("ai.onnx", "Cast", "13")
    assert cast["attributes"] == [{"name": "to", "type": "DataType", "required": True}]
    (gather,) = catalogue("", "Gather", "13")
    assert gather["attributes"] == [{"name": "axis", "type": "int64", "required": False, "default": 0}]


def test_drills_down():
    def lines(*words):
        return [" ".join(line.split()) for line in run_command("ops", *words).splitlines()]

    assert "ai.onnx.ml 19 5" in lines()
    assert "ZipMap 1" in lines("ai.onnx.ml")
    assert "Upsample 1 (experimental), 7, 9, 10 (deprecated)" in lines("ai.onnx")
    assert "11 Resize(X, roi, scales, sizes?) -> Y" in lines("ai.onnx", "resize")
    signature = lines("ai.onnx", "Resize", "17")
    assert signature[0] == "Resize, version 13 of ai.onnx"
    assert {"sizes tensor(int64), optional", 'mode string = "nearest"'} <= set(signature)
    assert "cubic_coeff_a float32 = -0.75" in signature


@pytest.mark.parametrize(
    ("words", "status", "message"),
    [
        ("ai.onx", 1, "`onnxd ops ai.onnx`?"),
        ("Conv", 1, "`onnxd ops ai.onnx Conv`?"),
        ("ai.onnx Sofmax", 1, "`onnxd ops ai.onnx Softmax`?"),
        ("com.microsoft Atention", 1, "`onnxd ops com.microsoft Attention`?"),
        ("ai.onnx ZipMap", 1, "`onnxd ops ai.onnx.ml ZipMap`?"),
        ("ai.onnx " + "x" * 200, 1, "`onnxd ops ai.onnx` lists them"),
        ("ai.onnx Gelu 19", 1, "Gelu came with opset 20"),
        ("ai.onnx Gelu new", 2, "whole number"),
        ("ai.onnx Gelu 20 21", 2, "at most"),
    ],
)
def test_refusals(words, status, message):
    done = subprocess.run([BINARY, "ops", *words.split()], capture_output=True, text=True)
    assert (done.returncode, done.stdout) == (status, "")
    assert message in done.stderr
