"""From CSV to CSV: `onnxd score` against Polars + ONNX Runtime, in turns."""

import argparse
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import onnxmltools
import polars as pl
import xgboost
from onnxmltools.convert.common.data_types import FloatTensorType
from support.paths import BINARY

from bench.report import figure, publish, setting, speedup, table

COLUMNS = [f"f{i}" for i in range(64)]
TREES = 200
PEER = """
import sys, onnxruntime, polars as pl
model, source, target = sys.argv[1:]
frame = pl.read_csv(source)
features = frame.drop("id").cast(pl.Float32).to_numpy(order="c")
label, scores = onnxruntime.InferenceSession(model).run(None, {"X": features})
frame.with_columns(label=label, probabilities_0=scores[:, 0], probabilities_1=scores[:, 1]).write_csv(target)
"""
# A child's peak counts its parent's pages until it execs, so a small process is the parent.
MEASURE = """
import resource, subprocess, sys
subprocess.run(sys.argv[1:], check=True)
usage = resource.getrusage(resource.RUSAGE_CHILDREN)
print(usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1024)
"""


def write_inputs(folder, rows):
    rng = np.random.default_rng(0)
    sample = rng.normal(size=(20000, len(COLUMNS))).astype(np.float32)
    target = sample @ rng.normal(size=len(COLUMNS)) + 4 * sample[:, 0] * sample[:, 1] > 0
    source = xgboost.XGBClassifier(n_estimators=TREES, max_depth=6, n_jobs=1).fit(sample, target)
    model = onnxmltools.convert_xgboost(source, initial_types=[("X", FloatTensorType([None, len(COLUMNS)]))])
    model.metadata_props.add(key="feature_names", value=",".join(COLUMNS))
    (folder / "model.onnx").write_bytes(model.SerializeToString())
    frame = pl.DataFrame(rng.standard_normal((rows, len(COLUMNS)), np.float32), COLUMNS)
    frame.with_row_index("id").write_csv(folder / "in.csv")


def measure(command):
    """Seconds on the clock and on the CPUs, and peak MiB."""
    start = time.perf_counter()
    printed = subprocess.check_output([sys.executable, "-S", "-c", MEASURE, *command])
    return time.perf_counter() - start, *map(float, printed.split())


def report(ours, theirs, options):
    measures = "Seconds", "Seconds of CPU", "Peak MiB"
    rows = [
        [name, figure(own), figure(peer), speedup(peer / own)]
        for name, own, peer in zip(measures, ours, theirs, strict=True)
    ]
    return (
        f"{setting('polars', 'onnxruntime')}\n{options.rows:,} rows of {len(COLUMNS)} columns go through "
        f"{TREES} trees; each figure is the best of {options.rounds} rounds.\n\n"
        + table(["Measure", "`onnxd score`", "Polars + ONNX Runtime", "The peer takes"], rows)
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=1_000_000, help="only the default rewrites the docs")
    parser.add_argument("--rounds", type=int, default=3)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        write_inputs(folder, options.rows)
        files, ours, theirs = (
            [folder / "model.onnx", folder / "in.csv"],
            folder / "ours.csv",
            folder / "theirs.csv",
        )
        commands = {
            "onnxd score": [BINARY, "score", *files, "--output", ours],
            "Polars + ONNX Runtime": [sys.executable, "-c", PEER, *files, theirs],
        }
        rounds = [[measure(command) for command in commands.values()] for _ in range(options.rounds)]
        np.testing.assert_allclose(
            *(pl.read_csv(path, columns=["id", "probabilities_1"]) for path in (ours, theirs)), atol=1e-5
        )
    section = report(*np.min(rounds, axis=0), options)
    publish({"tables": section}, write=options.rows == parser.get_default("rows"))


if __name__ == "__main__":
    main()
