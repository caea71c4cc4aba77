"""Runs each fuzz target on its seeds and on the inputs that once broke it."""

import os
import re
import subprocess
from pathlib import Path

import pytest
from support.paths import BINARY

from fuzz.repository import write_repository
from fuzz.seeds import write_seeds

HERE = Path(__file__).parent


def replay(target, inputs, tmp_path, **variables):
    assert inputs
    program = BINARY.parent / "fuzz" / f"fuzz_{target}"
    environment = os.environ | {"ONNXD_MODELS": str(write_repository(tmp_path / "models"))} | variables
    done = subprocess.run(
        [program, *inputs], env=environment, capture_output=True, text=True, errors="replace", timeout=300
    )
    assert done.returncode == 0, done.stderr[-6000:]
    return done.stderr


@pytest.mark.parametrize(
    "target", [path.stem.removeprefix("fuzz_") for path in sorted(HERE.glob("fuzz_*.c"))]
)
def test_seeds_and_regressions(target, tmp_path):
    replay(target, write_seeds(target, tmp_path) + sorted(HERE.glob(f"regressions/{target}/*")), tmp_path)


@pytest.mark.parametrize("target", ["folder", "routes"])
def test_every_seed_of_a_task_is_answered(target, tmp_path):
    """A seed that is refused leads the fuzzer no further than the refusal."""
    seeds = write_seeds(target, tmp_path)
    log = replay(target, seeds, tmp_path, FUZZ_VERBOSE="1")
    assert re.findall(r"^(\d{3}) ", log, re.MULTILINE) == ["200"] * len(seeds), log[-6000:]
