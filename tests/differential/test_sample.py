"""A sample of `make differential`."""

import os
import re
import subprocess
import sys

from support.checkout import ROOT, SANITIZE

CASES = 400 if SANITIZE else 1000  # sanitizers are slower


def test_no_disagreement_is_unexplained():
    """In a process of its own, because the judges' worker is forked."""
    environment = os.environ | {"PYTHONPATH": str(ROOT / "tests"), "OPENBLAS_NUM_THREADS": "1"}
    command = [sys.executable, "-m", "differential", "--cases", str(CASES)]
    done = subprocess.run(command, env=environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    assert int(re.search(r"cases: (\d+) confirmed", done.stdout)[1]) > 0.95 * CASES
