"""Runs that would never end, and clients that send or read too slowly."""

import contextlib
import re
import select
import time

import numpy as np
import pytest
from limits.capped import OPENING, CappedDaemon
from support.daemon import PATIENCE, wait_until
from support.protocols import PROTOCOLS, Caller

from server import samples

ENDLESS = {
    "while_true": """g (bool go) => (bool y) {
        y = Loop("", go, go) <body = b (int64 i, bool on, bool x) => (bool on, bool x) {}> }""",
    "nested": """g (bool go) => (bool y) <int64 two = {2}> {
        y = Loop(two, "", go) <body = outer (int64 j, bool more, bool v) => (bool more, bool w) {
            w = Loop("", v, v) <body = inner (int64 i, bool on, bool x) => (bool on, bool x) {}> }> }""",
    "all_constant": """g (bool go) => (bool y) <bool yes = {1}> {
        y = If(go) <else_branch = e () => (bool no) { no = Identity(go) }, then_branch = t () => (bool w) {
            w = Loop("", yes, yes) <body = b (int64 i, bool on, bool x) => (bool on, bool x) {}> }> }""",
}
HOARDING = {
    "scan_output": """g (bool go) => (float[N, 1000] y) <int64[1] size = {1000}> {
        y = Loop("", go) <body = b (int64 i, bool on) => (bool on, float[1000] row) {
            row = ConstantOfShape(size) }> }""",
    "doubling": """g (bool go) => (float[N] y) <float[1] one = {1.0}> {
        y = Loop("", go, one) <body = b (int64 i, bool on, float[A] x) => (bool on, float[B] twice) {
            twice = Concat<axis = 0>(x, x) }> }""",
}


def ask(caller, protocol, model, go):
    return caller.send(PROTOCOLS[protocol].encode(model, {"go": np.array(go)}))


def serving(folder, graphs, *flags):
    for name, graph in graphs.items():
        samples.put(folder / f"{name}.onnx", samples.parse(graph))
    return CappedDaemon(folder, *flags)


def test_an_endless_loop_stops_at_the_deadline(tmp_path):
    with serving(tmp_path, ENDLESS, "--timeout-ms", 50) as daemon, Caller(daemon) as caller:
        for model in ENDLESS:
            for protocol in "columns", "v2-grpc":
                answer = ask(caller, protocol, model, True)
                assert answer.status == 504 and "--timeout-ms" in answer.error, (model, answer)
            daemon.wait_until(lambda m=model: ask(caller, "columns", m, False).body == b'{"outputs":false}\n')
        daemon.wait_until(lambda: daemon.client.metric("onnxd_runs_in_progress") == 0)


def test_an_endless_loop_that_hoards_stops_at_the_memory_limit(tmp_path):
    with (
        serving(tmp_path, HOARDING, "--timeout-ms", 0, "--request-memory-mb", 4) as daemon,
        Caller(daemon) as caller,
    ):
        for model in HOARDING:
            answer = ask(caller, "columns", model, True)
            assert answer.status == 413 and "--request-memory-mb" in answer.error, (model, answer)
            assert ask(caller, "columns", model, False).status == 200


@pytest.fixture(scope="module")
def impatient(repository):
    with CappedDaemon(
        repository, "--client-timeout-ms", 300, "--max-body-mb", 1, wait_ready=False
    ) as running:
        running.wait_for_log("loaded 'zeros'")
        yield running


DRIPS = {
    "request line": (b"POST /", b"a"),
    "header": (OPENING + b"X-Endless: ", b"a"),
    "body": (OPENING + b"Content-Length: 1000000\r\n\r\n", b" "),
    "chunks": (OPENING + b"Transfer-Encoding: chunked\r\n\r\n", b"1\r\n \r\n"),
    "refused body": (OPENING + b"Content-Length: 2000000\r\n\r\n", b" "),
}


@pytest.mark.concurrency
@pytest.mark.parametrize("part", DRIPS)
def test_a_dripping_client_is_cut_off(impatient, part):
    start, drop = DRIPS[part]
    with impatient.raw_connection() as slow, pytest.raises(ConnectionError):
        slow.sendall(start)
        wait_until(lambda: slow.sendall(drop), "the daemon to hang up")


def test_a_silent_client_is_cut_off(impatient):
    with impatient.raw_connection() as silent, contextlib.suppress(ConnectionResetError):
        assert silent.recv(1) == b""


def test_a_client_that_drips_within_its_time_is_served(daemon):
    with daemon.raw_connection() as slow:
        for byte in OPENING + b'Content-Length: 20\r\n\r\n{"inputs": [[1, 2]]}':
            slow.sendall(bytes([byte]))
            time.sleep(0.003)
        assert slow.makefile("rb").readline().startswith(b"HTTP/1.1 200")


def test_a_connection_over_the_limit_waits_for_room(repository):
    with CappedDaemon(repository / "plus.onnx", "--max-connections", 2) as daemon:
        second, third = daemon.connect(), daemon.connect()
        second.get("/v2/health/ready").ok()
        assert daemon.client.metric("onnxd_connections") == 2
        third.send("GET", "/metrics")
        select.select([third.connection.sock], [], [], 0.2)  # time in which it could wrongly be answered
        second.close()
        assert re.search(rb"^onnxd_connections [12]$", third.receive().body, re.M)


def test_a_client_that_never_reads_is_cut_off_and_its_reply_freed(impatient):
    body = b'{"inputs": [4000000]}'  # a reply of megabytes, more than the sockets' buffers hold
    with impatient.raw_connection() as deaf:
        deaf.sendall(OPENING.replace(b"plus", b"zeros") + b"Content-Length: %d\r\n\r\n" % len(body) + body)
        assert select.select([deaf], [], [], PATIENCE)[0]

        def is_released():
            with contextlib.closing(impatient.connect()) as client, contextlib.suppress(ConnectionError):
                return client.metric("onnxd_request_memory_bytes") < 1e6

        impatient.wait_until(is_released)
        head, _, received = deaf.makefile("rb").read().partition(b"\r\n\r\n")
    assert len(received) < int(re.search(rb"Content-Length: (\d+)", head)[1])
