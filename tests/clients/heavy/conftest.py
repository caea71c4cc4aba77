import os

import pytest
from support.paths import CACHE


@pytest.fixture
def perf_analyzer_environment():
    """The variables under which `perf_analyzer` is a command."""
    home = CACHE / "perf-analyzer"
    return {
        "PATH": f"{home / 'bin'}:{os.environ['PATH']}",
        "LD_LIBRARY_PATH": str(home / "nvidia" / "cuda_runtime" / "lib"),
    }
