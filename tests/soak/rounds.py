"""Runs the soak in rounds. After each, the daemon must be at rest with the descriptors that it began with."""

import collections
import contextlib
import os
import tempfile
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
from support.grpc_port import GrpcDaemon
from support.protocols import Caller

from soak.deployer import Deployer
from soak.errands import ERRANDS
from soak.visitor import Visitor

VISITORS = 8
BURST_SECONDS = 0.5  # at full speed, so that requests overlap however low the average pace
TRIM_SECONDS = 3  # the daemon returns its free lists after a quiet second
GAUGES_AT_REST = {
    "onnxd_connections": 1,
    "onnxd_queue_depth": 0,
    "onnxd_runs_in_progress": 0,
    "onnxd_request_memory_bytes": 0,
}


def memory_at_rest(daemon):
    time.sleep(TRIM_SECONDS)
    return daemon.memory_mb()


class Soak:
    def __init__(self, daemon, questions, deployer, seed):
        self.daemon, self.questions, self.deployer = daemon, questions, deployer
        self.rng = np.random.default_rng(seed)
        self.counts = deployer.counts
        self.running, self.round_over = threading.Event(), threading.Event()
        self.first_descriptors = self.descriptors()
        with Caller(daemon) as caller:
            self.replies = {name: caller.send(errand.message).body for name, errand in ERRANDS.items()}

    def descriptors(self):
        """The fewest of several looks, since a scan of the repository opens folders for a moment."""
        return min(len(os.listdir(f"/proc/{self.daemon.process.pid}/fd")) for _ in range(200))

    def daemon_cpu_seconds(self):
        fields = Path(f"/proc/{self.daemon.process.pid}/stat").read_text().split()
        return (int(fields[13]) + int(fields[14])) / os.sysconf("SC_CLK_TCK")

    def cpu_seconds(self):
        return time.process_time() + self.daemon_cpu_seconds()

    def repeat(self, action, pause=0):
        """At least once. A failure ends the round for everyone."""
        try:
            action()
            while self.running.wait() and not self.round_over.wait(pause):
                action()
        finally:
            self.round_over.set()

    def visit(self, rng):
        with Visitor(self.daemon, self.questions, self.replies, self.deployer, rng) as visitor:
            self.repeat(visitor.act)
        return visitor.counts

    def deploy(self, rng):
        with contextlib.closing(self.daemon.connect()) as client:
            self.repeat(lambda: self.deployer.deploy(self.daemon, client, rng), BURST_SECONDS / 2)
        return collections.Counter()

    def pace(self, seconds, cores):
        """Lets the clients run in bursts, so that they and the daemon together use `cores` on average."""
        start, cpu_at_start = time.monotonic(), self.cpu_seconds()
        while not self.round_over.is_set() and time.monotonic() < start + seconds:
            self.running.set()
            self.round_over.wait(BURST_SECONDS)
            self.running.clear()
            earned = min((self.cpu_seconds() - cpu_at_start) / cores, seconds)
            self.round_over.wait(max(0, start + earned - time.monotonic()))

    def run_round(self, seconds, cores):
        self.round_over.clear()
        with ThreadPoolExecutor(VISITORS + 1) as pool:
            jobs = [self.deploy, *[self.visit] * VISITORS]
            clients = [
                pool.submit(job, rng) for job, rng in zip(jobs, self.rng.spawn(len(jobs)), strict=True)
            ]
            try:
                self.pace(seconds, cores)
            finally:
                self.round_over.set()
                self.running.set()
        for client in clients:
            self.counts.update(client.result())
        self.await_rest()

    def await_rest(self):
        daemon, metric = self.daemon, self.daemon.client.metric
        daemon.client.close()  # it may have been idle past --client-timeout-ms
        for name, value in GAUGES_AT_REST.items():
            daemon.wait_until(lambda n=name, v=value: metric(n) == v, f"{name} to be {value}")
        daemon.wait_until(lambda: self.descriptors() <= self.first_descriptors, "descriptors to be closed")
        assert metric("onnxd_requests_total", status=500) == 0


@contextlib.contextmanager
def soaking(questions, seed=0):
    with tempfile.TemporaryDirectory() as root:
        deployer = Deployer(Path(root), questions.files)
        flags = "--threads", 3, "--io-threads", 2, "--poll-ms", 300, "--timeout-ms", 0
        with GrpcDaemon("--models", root, *flags) as daemon:
            yield Soak(daemon, questions, deployer, seed)
