"""Runs each fuzz target on its seeds and on the inputs that once broke it."""

import os
import subprocess
from pathlib import Path

import pytest
from support.paths import BINARY

from fuzz.repository import write_repository
from fuzz.seeds import write_seeds

HERE = Path(__file__).parent


@pytest.mark.parametrize(
    "target", [path.stem.removeprefix("fuzz_") for path in sorted(HERE.glob("fuzz_*.c"))]
)
def test_seeds_and_regressions(target, tmp_path):
    inputs = write_seeds(target, tmp_path) + sorted(HERE.glob(f"regressions/{target}/*"))
    assert inputs
    program = BINARY.parent / "fuzz" / f"fuzz_{target}"
    environment = os.environ | {"ONNXD_MODELS": str(write_repository(tmp_path / "models"))}
    done = subprocess.run(
        [program, *inputs], env=environment, capture_output=True, text=True, errors="replace", timeout=300
    )
    assert done.returncode == 0, done.stderr[-6000:]
