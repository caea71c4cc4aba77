"""Finds the backend tests. A case is a folder that holds model.onnx and test_data_set_* folders."""

import fcntl
import importlib.metadata
import importlib.util
import json
import os
import shutil
from dataclasses import dataclass
from pathlib import Path

from support.paths import CACHE

DEBIAN_DATA = Path("/usr/share/libonnx-testdata/data")


@dataclass(frozen=True)
class Case:
    name: str  # onnx/node/test_add, debian/pytorch-operator/test_operator_mm
    folder: Path

    def data_sets(self):
        return sorted(self.folder.glob("test_data_set_*"))

    def tolerance(self):
        """(rtol, atol). The defaults are those of ONNX's own runner."""
        path = self.folder / "data.json"
        stated = json.loads(path.read_text()) if path.exists() else {}
        return stated.get("rtol", 1e-3), stated.get("atol", 1e-7)


def cached_node_cases():
    """The onnx package computes its node cases when imported, which is too slow to repeat."""
    folder = CACHE / "conformance" / f"onnx-{importlib.metadata.version('onnx')}"
    folder.parent.mkdir(parents=True, exist_ok=True)
    with open(folder.parent / "lock", "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not folder.exists():
            from conformance.generate import write_node_cases

            partial = folder.parent / "partial"
            shutil.rmtree(partial, ignore_errors=True)
            write_node_cases(partial / "node")
            partial.rename(folder)
    return folder


def cases_under(source, root):
    """The suites "real" and "light" are whole networks that come without inputs."""
    suites = [suite for suite in sorted(os.listdir(root)) if suite not in ("real", "light")]
    return [
        Case(f"{source}/{suite}/{name}", root / suite / name)
        for suite in suites
        for name in sorted(os.listdir(root / suite))
    ]


def find_cases():
    if not DEBIAN_DATA.is_dir():
        raise SystemExit(f"{DEBIAN_DATA} is missing: install libonnx-testdata")
    packaged = Path(importlib.util.find_spec("onnx").origin).parent / "backend" / "test" / "data"
    return [
        *cases_under("onnx", cached_node_cases()),
        *cases_under("onnx", packaged),
        *cases_under("debian", DEBIAN_DATA),
    ]
