"""Runs onnxd and the peer engines, one at a time."""

import json
import os
import pickle
import signal
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path

import onnx
from onnx import numpy_helper
from support.paths import BINARY, ROOT

CORES = len(os.sched_getaffinity(0))
ENVIRONMENT = os.environ | {"PYTHONPATH": str(ROOT / "tests"), "OPENBLAS_NUM_THREADS": "1"}


def save_feeds(parent, feeds):
    """A new folder that holds the inputs both as onnxd and as the peers read them."""
    folder = Path(tempfile.mkdtemp(dir=parent))
    for i, (name, array) in enumerate(feeds.items()):
        onnx.save_tensor(numpy_helper.from_array(array, name), folder / f"input_{i}.pb")
    (folder / "feeds.pickle").write_bytes(pickle.dumps(feeds))
    return folder


def bench_onnxd(model, folders, runs, threads, *flags, binary=BINARY):
    inputs = [word for folder in folders for word in ("--inputs", folder)]
    command = [binary, "bench", model, "--json", "--runs", runs, "--threads", threads, *inputs, *flags]
    return json.loads(subprocess.check_output(list(map(str, command))))


def interleave(measures, rounds):
    """Calls every function of the dict once a round, in turn, and lists each one's results under its key."""
    results = {key: [] for key in measures}
    for number in range(rounds):
        for key in reversed(measures) if number % 2 else measures:
            results[key].append(measures[key]())
    return results


def median_of(results, field):
    return statistics.median(result[field] for result in results)


class Peer:
    """An engine in a process of its own, stopped between calls so that none of its threads can spin."""

    def __init__(self, engine):
        command = [sys.executable, "-m", "bench.peer", engine]
        self.process = subprocess.Popen(
            command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True, env=ENVIRONMENT
        )

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.process.kill()
        self.process.wait()

    def call(self, *command):
        self.process.send_signal(signal.SIGCONT)
        print(json.dumps(command), file=self.process.stdin, flush=True)
        answer = self.process.stdout.readline()
        if not answer:
            raise RuntimeError(f"{self.process.args[-1]} ended during {command}")
        self.process.send_signal(signal.SIGSTOP)
        return json.loads(answer)

    def load(self, model, folder, threads):
        return self.call("load", str(model), str(folder / "feeds.pickle"), threads)

    def time(self, runs):
        return self.call("time", runs)
