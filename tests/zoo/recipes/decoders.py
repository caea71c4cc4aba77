"""Language models as whole folders, from the two exporters that users run."""

import os
import subprocess
import sys
from pathlib import Path

from support.paths import CACHE

# Optimum needs an older transformers, so it lies in a folder of its own, ahead of the export environment.
OPTIMUM = CACHE / "optimum"
HUB = CACHE / "hub"


def genai(path: Path, repository: str, precision: str) -> None:
    command = ["-m", repository, "-o", path.parent, "-p", precision, "-e", "cpu", "-c", HUB]
    options = ["--extra_options", "hf_token=false"]
    # PyTorch comes first, to load the C++ library that it was built with.
    builder = "import runpy, torch; runpy.run_module('onnxruntime_genai.models.builder', run_name='__main__')"
    subprocess.run([sys.executable, "-c", builder, *command, *options], check=True)


def optimum(path: Path, repository: str, task: str = "text-generation") -> None:
    command = ["--model", repository, "--task", f"{task}-with-past", "--cache_dir", HUB, path.parent]
    environment = os.environ | {"PYTHONPATH": str(OPTIMUM)}
    subprocess.run([sys.executable, "-m", "optimum.exporters.onnx", *command], env=environment, check=True)
