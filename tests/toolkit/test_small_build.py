"""`make small`."""

import subprocess
import sys

import numpy as np
import onnx
import pytest
from onnx.helper import make_node
from support import models
from support.checkout import BUILD, copy_checkout, make
from support.models import OnnxdError, check_model, check_node, make_model, random
from support.paths import BINARY, DEMO, ROOT
from support.schemas import catalogue

DIGITS = DEMO / "digits/1/model.onnx"


def indirect_model():
    """It needs operators that it does not name: by expansion, by the passes, and inside a function."""
    body = [make_node("BiasSoftmax", ["a", "a"], ["b"], domain="com.microsoft", is_inner_broadcast=0)]
    function = onnx.helper.make_function(
        "local", "F", ["a"], ["b"], body, [onnx.OperatorSetIdProto(domain="com.microsoft", version=1)]
    )
    nodes = [
        make_node("Conv", ["x", "w"], ["c"]),
        make_node("Sigmoid", ["c"], ["s"]),
        make_node("Mul", ["c", "s"], ["m"]),
        make_node("MeanVarianceNormalization", ["m"], ["n"]),
        make_node("F", ["n"], ["y"], domain="local"),
    ]
    feeds = {"x": random(1, 4, 6, 6)}
    return make_model(nodes, feeds, ["y"], {"w": random(8, 4, 3, 3)}, functions=[function]), feeds


def test_is_smaller_and_runs_just_its_operators(tmp_path, monkeypatch):
    folder = copy_checkout(tmp_path / "copy")
    model, feeds = indirect_model()
    onnx.save(model, folder / "indirect.onnx")
    make(folder, "small", f"MODELS=indirect.onnx {DIGITS}", "INCLUDE=ai.onnx:Cos*", "EXCLUDE=Cosh")
    small = folder / BUILD / "small/onnxd"
    assert BINARY.stat().st_size - small.stat().st_size > 400_000
    assert b"libpcre2" in BINARY.read_bytes() and b"libpcre2" not in small.read_bytes()

    named = {node.op_type for node in [*model.graph.node, *onnx.load(DIGITS).graph.node]} - {"F"}
    implemented = {entry["name"] for entry in catalogue(program=small) if entry["implemented"]}
    assert implemented == named | {"BiasSoftmax", "Cos"}

    full = models.run_onnxd(model, feeds)
    monkeypatch.setattr(models, "BINARY", small)
    for flags in [], ["--no-optimize"]:
        check_model(model, feeds, oracle=lambda *_: full, flags=flags)
    assert '"digit":7' in models.run_command("run", DIGITS, "--json", DEMO / "seven.json").replace(" ", "")
    check_node("Cos", [random(3, dtype=np.float16)], oracle=models.run_reference, atol=1e-3)
    with pytest.raises(OnnxdError, match="Cosh was left out of this build"):
        check_node("Cosh", [random(3)])


def test_finds_the_file_of_every_operator():
    script = """
import families, schemas
names = {families.identifier(s): (s.domain, s.name) for s in schemas.load_schemas()}
sources = [families.read_source(path, names) for path in (families.ROOT / "engine/ops").rglob("*.c")]
print(set(names.values()).difference(*(source.serves for source in sources)))
"""
    assert subprocess.check_output([sys.executable, "-c", script], cwd=ROOT / "engine/schema") == b"set()\n"


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--include", "Covn"], "no operator matches 'Covn'"),
        (["--model", DIGITS, "--exclude", "*"], "needs operators that are excluded"),
        (["--model", DEMO / "seven.json"], "is not an ONNX model"),
    ],
)
def test_refusals(tmp_path, arguments, message):
    command = [sys.executable, ROOT / "engine/schema/generate.py", "--families", tmp_path / "list.h"]
    done = subprocess.run([*command, *arguments], capture_output=True, text=True)
    assert done.returncode == 1 and message in done.stderr
    assert not (tmp_path / "list.h").exists()
