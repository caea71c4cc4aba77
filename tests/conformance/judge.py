"""Runs one case through `onnxd run` and says what is wrong, if anything."""

import subprocess
import tempfile
import tomllib
from dataclasses import dataclass
from pathlib import Path

from support.paths import BINARY

TIMEOUT_SECONDS = 120


@dataclass(frozen=True)
class Exclusion:
    """exclusions.toml explains the fields."""

    reason: str
    refusal: str | None = None
    random: bool = False


@dataclass(frozen=True)
class Fault:
    kind: str  # crashed, refused or wrong
    text: str


def read_exclusions():
    groups = tomllib.loads(Path(__file__).with_name("exclusions.toml").read_text())["excluded"]
    return {name: Exclusion(**group) for group in groups for name in group.pop("cases")}


def run_onnxd(case, data_set, outputs, flags):
    model = case.folder / "model.onnx"
    command = [BINARY, "run", model, "--inputs", data_set, "--outputs", outputs, *flags]
    try:
        done = subprocess.run(command, capture_output=True, timeout=TIMEOUT_SECONDS)
    except subprocess.TimeoutExpired:
        return Fault("crashed", f"no answer in {TIMEOUT_SECONDS} s")
    message = done.stderr.decode(errors="replace").replace(f"{model}: ", "").strip()
    if done.returncode not in (0, 1) or "Sanitizer" in message or "runtime error:" in message:
        return Fault("crashed", f"status {done.returncode}: {message}")
    return Fault("refused", message) if done.returncode else None


def check_outputs(case, data_set, outputs, shapes_only):
    count, written = (len(list(folder.glob("output_*.pb"))) for folder in (data_set, outputs))
    if written != count:
        return Fault("wrong", f"{written} outputs, expected {count}")
    for position in range(count):
        actual, expected = ((folder / f"output_{position}.pb").read_bytes() for folder in (outputs, data_set))
        if actual == expected:
            continue
        from conformance.compare import output_difference  # NumPy and onnx take long to import

        if difference := output_difference(case, position, actual, expected, shapes_only):
            return Fault("wrong", f"output {position}: {difference}")
    return None


def find_fault(case, flags, shapes_only):
    data_sets = case.data_sets()
    assert data_sets, f"{case.folder} has no data"
    for data_set in data_sets:
        with tempfile.TemporaryDirectory() as name:
            outputs = Path(name)
            fault = run_onnxd(case, data_set, outputs, flags)
            if fault := fault or check_outputs(case, data_set, outputs, shapes_only):
                return fault
    return None


def judge(case, flags, exclusion):
    """An excluded case runs too, and must fail in the way that its exclusion says."""
    fault = find_fault(case, flags, shapes_only=bool(exclusion and exclusion.random))
    if not exclusion or exclusion.random:
        return fault
    if not fault:
        return Fault("stale", "it passes: take it out of exclusions.toml")
    if exclusion.refusal:
        return None if fault.kind == "refused" and exclusion.refusal in fault.text else fault
    return None if fault.kind == "wrong" else fault
