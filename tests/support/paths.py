"""Where the tests find the checkout, the program under test and downloaded material."""

import os
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
CACHE = ROOT / ".cache"
BINARY = Path(os.environ.get("TEST_BINARY", ROOT / "build" / "onnxd")).resolve()
DEMO = ROOT / "config" / "demo"
