"""One bad neighbour does not stop the rest: overload, stalled clients, a stuck log, floods of connections."""

import collections
import contextlib
import fcntl
import json
import os
import resource
import select
import signal
import socket
import subprocess
import timeit
from functools import partial

import pytest
from limits.capped import OPENING
from support.arrivals import offer
from support.client import Client
from support.daemon import PATIENCE, Daemon, clean_environment, wait_until
from support.grpc_port import GrpcDaemon, fails
from support.launch import free_port
from support.paths import BINARY
from support.wire import field

from server import samples

pytestmark = pytest.mark.concurrency
SMALL = b'{"inputs": [[1, 2]]}'


@pytest.fixture
def sockets():
    """Opens connections, which stay open until the test ends."""
    resource.setrlimit(resource.RLIMIT_NOFILE, (resource.getrlimit(resource.RLIMIT_NOFILE)[1],) * 2)
    with contextlib.ExitStack() as stack:

        def connect(port, first_bytes=b""):
            connection = stack.enter_context(socket.create_connection(("127.0.0.1", port), PATIENCE))
            connection.sendall(first_bytes)
            return connection

        yield connect


def promise(size):
    return OPENING + b"Content-Length: %d\r\n\r\n" % size


def status_of(connection):
    return int(connection.makefile("rb").readline().split()[1])


def test_overload_is_refused_early_and_the_rest_answered(tmp_path):
    samples.put(tmp_path / "spin.onnx", samples.spin())
    with Daemon(tmp_path, "--threads", 1, "--timeout-ms", 1000) as daemon:
        turns, seconds = 500, 0
        while seconds < 0.02:
            turns *= 2
            ask = partial(daemon.client.post, "spin", {"inputs": turns})
            ask().ok()
            seconds = min(
                timeit.repeat(ask, number=1, repeat=7)
            )  # a stall must not pass for the model's cost
        body = json.dumps({"inputs": turns}).encode()
        outcomes = offer(daemon.port, "/v1/models/spin:predict", body, 8 / seconds, 3, PATIENCE)
    late = collections.Counter(outcome.status for outcome in outcomes if outcome.sent > 1.5)
    assert late[429] > late[504] and late[200] > late[504] and set(late) <= {200, 429, 504}, late


def test_a_lazy_load_does_not_count_as_a_slow_queue(tmp_path, sockets):
    """The first request falls back to a version in whose queue it never stood."""
    broken = samples.spin()
    broken.graph.node[0].op_type = "NoSuchOperator"
    samples.put(tmp_path / "spin/1/model.onnx", samples.spin())
    samples.put(tmp_path / "spin/2/model.onnx", broken)
    with Daemon("--models", tmp_path, "--lazy-load", "--threads", 1) as daemon:
        daemon.client.post("spin", {"inputs": 1}).ok()
        ask = b'{"inputs": 50000}'
        clients = [sockets(daemon.port, promise(len(ask)).replace(b"plus", b"spin") + ask) for _ in range(6)]
        assert {status_of(client) for client in clients} == {200}


def test_promises_hold_neither_memory_nor_places_in_the_queue(repository, sockets):
    with Daemon(repository / "plus.onnx", "--total-memory-mb", 32, "--max-queue", 4) as daemon:
        stalled = [sockets(daemon.port, promise(12 << 20) + b'{"inputs": [') for _ in range(20)]
        daemon.wait_until(lambda: daemon.client.metric("onnxd_request_memory_bytes") > 0)
        daemon.client.post("plus", SMALL.ljust(8 << 20)).ok()
        assert daemon.client.metric("onnxd_request_memory_bytes") < 1 << 20
        for connection in stalled:
            connection.close()


def test_clients_that_hoard_the_memory_are_cut_off(repository, sockets):
    """Each has earned minutes by what it sent or asked for, and the client timeout is a day."""
    flags = "--total-memory-mb", 64, "--client-timeout-ms", 86400000
    with Daemon(repository / "plus.onnx", repository / "zeros.onnx", *flags) as daemon:

        def held():
            return daemon.client.metric("onnxd_request_memory_bytes")

        ask = b'{"inputs": [2000000]}'
        unread = promise(len(ask)).replace(b"plus", b"zeros") + ask
        for request, count in (promise(26 << 20) + b" " * (25 << 20), 1), (unread, 12):
            hoarders = []
            for _ in range(count):
                hoarders.append(sockets(daemon.port, request))
                select.select(hoarders[-1:], [], [], PATIENCE)
            daemon.wait_until(lambda: held() <= 24 << 20)
            daemon.wait_until(lambda: daemon.client.post("plus", SMALL.ljust(7 << 20)).status == 200)
            for connection in hoarders:
                connection.close()


def test_a_stalled_upload_does_not_hold_up_the_drain(repository, sockets):
    with Daemon(repository / "plus.onnx", "--client-timeout-ms", 86400000) as daemon:
        sockets(daemon.port, promise(200 << 20) + b" " * (64 << 20))  # that has earned more than PATIENCE


def test_unread_metrics_stay_within_their_share(tmp_path, sockets):
    for i in range(150):
        samples.put(tmp_path / f"m{i}.onnx", samples.plus(1))
    with Daemon(tmp_path, "--total-memory-mb", 32, "--poll-ms", 0) as daemon:
        readers = [sockets(daemon.port) for _ in range(60)]
        for reader in readers:
            reader.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 1)
            reader.setsockopt(socket.IPPROTO_TCP, socket.TCP_WINDOW_CLAMP, 1)
            reader.sendall(b"GET /metrics HTTP/1.1\r\nHost: localhost\r\n\r\n" * 8)
        before = daemon.memory_mb()
        for reader in readers:
            select.select([reader], [], [], PATIENCE)
        daemon.client.post("m0", SMALL).ok()
        assert daemon.is_sanitized() or daemon.memory_mb("VmHWM") - before < 32
        for reader in readers:
            reader.close()


def test_a_log_that_nobody_reads_drops_lines(repository):
    port, (unread, log) = free_port(), os.pipe()
    fcntl.fcntl(log, fcntl.F_SETPIPE_SZ, 4096)
    command = [BINARY, "serve", repository / "plus.onnx", "--port", str(port), "--log-level", "debug"]
    with subprocess.Popen(command, stderr=log, env=clean_environment()) as daemon:
        try:

            def is_ready():
                with contextlib.suppress(ConnectionError), contextlib.closing(Client(port)) as probe:
                    return probe.get("/v2/health/ready").status == 200

            wait_until(is_ready)
            client = Client(port)
            for _ in range(200):
                client.post("plus", SMALL).ok()
            assert client.metric("onnxd_log_dropped_lines_total") > 100
            assert os.read(unread, 1 << 16).endswith(b"\n")
            client.post("plus", SMALL, {"X-Request-Id": "afterwards"}).ok()
            assert b"afterwards" in os.read(unread, 1 << 16)
            daemon.terminate()
            assert daemon.wait(PATIENCE) == 0
        finally:
            daemon.kill()
            os.close(unread)
            os.close(log)


FLOODS = {"silent": b"", "stalled": promise(1000), "half a head": OPENING}


@pytest.mark.parametrize("flood", FLOODS)
def test_probes_get_through_a_flood_of_connections(repository, sockets, flood):
    flags = "--max-connections", 8, "--client-timeout-ms", 86400000
    with GrpcDaemon(repository / "plus.onnx", *flags) as daemon:
        crowd = [sockets(daemon.port, FLOODS[flood]) for _ in range(400)]
        crowd += [sockets(daemon.grpc_port) for _ in range(400)]
        assert daemon.connect().get("/v2/health/live").ok().headers["Connection"] == "close"
        with daemon.channel() as channel:
            assert channel.unary_unary("/grpc.health.v1.Health/Check")(b"", PATIENCE) == field(1, 1)
            with fails("UNAVAILABLE", "--max-connections"):
                channel.unary_unary("/inference.GRPCInferenceService/ServerMetadata")(b"", PATIENCE)
        assert len(os.listdir(f"/proc/{daemon.process.pid}/fd")) < 320
        if flood == "stalled":
            assert status_of(crowd[20]) == 429
        for connection in crowd:
            connection.close()


def test_grpc_leaves_descriptors_for_http(repository, sockets, tmp_path):
    limited = tmp_path / "limited"
    limited.write_text(f'#!/bin/sh\nulimit -n 128\nexec {BINARY} "$@"\n')
    limited.chmod(0o755)
    with GrpcDaemon(repository / "plus.onnx", binary=limited) as daemon:
        crowd = [sockets(daemon.grpc_port) for _ in range(300)]
        daemon.wait_until(lambda: daemon.client.metric("onnxd_connections") > 50)
        daemon.connect().get("/v2/health/live").ok()
        assert len(os.listdir(f"/proc/{daemon.process.pid}/fd")) < 110
        for connection in crowd:
            connection.close()


@pytest.mark.parametrize("limit", [4096, 16])
def test_requests_sent_before_sigterm_are_answered(repository, sockets, limit):
    """The daemon is stopped meanwhile, so that they are all still in the kernel when the signal comes."""
    with Daemon(repository / "plus.onnx", "--max-connections", limit, "--io-threads", 2) as daemon:
        daemon.process.send_signal(signal.SIGSTOP)
        clients = [
            sockets(daemon.port, promise(len(SMALL)) + SMALL) for _ in range(300 if limit > 16 else 120)
        ]
        daemon.process.terminate()
        daemon.process.send_signal(signal.SIGCONT)
        assert {status_of(client) for client in clients} == {200}
        assert daemon.process.wait(PATIENCE) == 0
