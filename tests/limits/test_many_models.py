"""Models that do not all fit in memory, and very many of them."""

import contextlib
import os
import select
import signal

import numpy as np
import onnx
import pytest
from limits.capped import CappedDaemon
from support.daemon import PATIENCE, Daemon
from support.grpc_port import GrpcDaemon
from support.launch import preloading
from support.wire import field

from server import samples

ZEROS = {"instances": [[0, 0]]}
MACHINE_MB = 96
SMALL_MACHINE = f"""
#define _GNU_SOURCE
#include <dlfcn.h>
#include <unistd.h>
long sysconf(int name) {{
    long (*real)(int) = dlsym(RTLD_NEXT, "sysconf");
    return name == _SC_PHYS_PAGES ? ({MACHINE_MB}L << 20) / real(_SC_PAGESIZE) : real(name);
}}"""


def put_with_hidden_weights(folder, amount, megabytes):
    """The weights lie in a file whose name does not follow the model's."""
    hidden = folder.with_name(".new")
    hidden.mkdir(parents=True)
    model = samples.heavy_plus(amount, megabytes)
    onnx.save(model, hidden / "model.onnx", save_as_external_data=True, location="table")
    hidden.rename(folder)


def test_a_second_version_is_not_built_beyond_the_memory(tmp_path):
    root, env = tmp_path / "models", preloading(SMALL_MACHINE, tmp_path)
    put_with_hidden_weights(root / "m/1", 1, 48)
    with Daemon("--models", root, "--poll-ms", 20, "--threads", 1, env=env) as daemon:
        client, peak = daemon.client, daemon.memory_mb("VmHWM")
        put_with_hidden_weights(root / "m/2", 2, 48)
        daemon.wait_for_log(f"cannot load 'm' version 2: it needs more than is free of the {MACHINE_MB} MiB")
        assert daemon.memory_mb("VmHWM") < peak + 24
        assert client.post("m", ZEROS).ok().json()["predictions"] == [[1, 1]]
        samples.put(root / "later.onnx", samples.plus(5))
        daemon.wait_for_log("loaded 'later'")
        assert client.metric("onnxd_model_load_failures_total", model="m") == 1
        (root / "m/1").rename(root / "m/.old")
        samples.put(root / "m/1/model.onnx", samples.plus(1))
        daemon.wait_for_log("loaded 'm' version 2")


@pytest.mark.concurrency
def test_waiting_requests_share_one_load_of_their_model(tmp_path):
    for amount in 1, 2:
        samples.put(tmp_path / f"m{amount}.onnx", samples.heavy_plus(amount, 24))
    flags = "--lazy-load", "--model-memory-mb", 30, "--poll-ms", 0
    with Daemon("--models", tmp_path, *flags) as daemon, contextlib.ExitStack() as stack:
        clients = [stack.enter_context(contextlib.closing(daemon.connect())) for _ in range(60)]
        daemon.process.send_signal(signal.SIGSTOP)  # so that all of them wait together
        for i, client in enumerate(clients):
            client.begin(f"m{1 + i % 2}", ZEROS)
        daemon.process.send_signal(signal.SIGCONT)
        for i, client in enumerate(clients):
            assert client.receive().ok().json()["predictions"][0][0] == 1 + i % 2
        assert daemon.client.metric("onnxd_model_loads_total") <= 4


def put_many(root, count, name="m"):
    first = samples.put(root / f"{name}0.onnx", samples.plus(1))
    for i in range(1, count):
        os.link(first, root / f"{name}{i}.onnx")


def cpu_seconds(daemon):
    with open(f"/proc/{daemon.process.pid}/stat") as stat:
        return sum(map(int, stat.read().split()[13:15])) / os.sysconf("SC_CLK_TCK")


@pytest.mark.exhaustive
@pytest.mark.parametrize("flags", [(), ("--lazy-load",)])
def test_5000_small_files_start_in_three_seconds_of_cpu(tmp_path, flags):
    put_many(tmp_path, 5000)
    with Daemon("--models", tmp_path, "--poll-ms", 0, *flags) as daemon:
        print(f"{cpu_seconds(daemon):.2f} s")
        assert cpu_seconds(daemon) <= 3


def test_metrics_of_thousands_of_models_fit_the_least_memory(tmp_path):
    put_many(tmp_path, 3000)
    with Daemon("--models", tmp_path, "--poll-ms", 0, "--lazy-load", "--total-memory-mb", 16) as daemon:
        client, x = daemon.client, {"x": np.zeros((1, 2), np.float32)}
        client.predict("m0", x)
        text = client.get("/metrics").ok().body.decode()
        assert 'onnxd_requests_total{model="m2999",version="1",status="500"} 0' in text
        assert 'onnxd_batch_size_bucket{model="m0",version="1",le="1"} 1' in text
        for i in range(1, 300):
            client.predict(f"m{i}", x)
        assert client.metric("onnxd_request_duration_seconds_count") == 300


def test_how_many_idle_versions_have_histograms(tmp_path):
    put_many(tmp_path, 1001)
    with CappedDaemon(tmp_path, "--lazy-load", "--total-memory-mb", 128) as daemon:
        assert b"_bucket{" not in daemon.client.get("/metrics").ok().body
        (tmp_path / "m1000.onnx").unlink()
        daemon.client.request("POST", "/admin/reload").ok()
        assert b'onnxd_batch_size_bucket{model="m999"' in daemon.client.get("/metrics").ok().body


@pytest.mark.slow
def test_a_long_list_keeps_its_worker_while_it_holds_the_repository(tmp_path):
    """Padding sends the list to the one worker. Launching a shadow takes the repository's lock there too."""
    put_many(tmp_path, 2000, "m" * 200)
    for number in 1, 2:
        samples.put(tmp_path / f"spin/{number}/model.onnx", samples.spin())
    samples.put(tmp_path / "spin/onnxd.json", b'{"default": 1, "shadow": 2}')
    with (
        GrpcDaemon("--models", tmp_path, "--poll-ms", 0, "--lazy-load", "--threads", 1) as daemon,
        daemon.channel() as channel,
    ):
        statistics = channel.unary_unary("/inference.GRPCInferenceService/ModelStatistics")
        for turns in range(20000, 120000, 10000):
            daemon.client.begin("spin", {"inputs": turns})
            while not select.select([daemon.client.connection.sock], [], [], 0)[0]:
                calls = [statistics.future(field(99, bytes(9000)), PATIENCE) for _ in range(4)]
                assert all(b"m1999" in call.result() for call in calls)
            assert daemon.client.receive().ok().json() == {"outputs": turns}
