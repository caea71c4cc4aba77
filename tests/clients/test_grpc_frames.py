"""HTTP/2 frames by hand: what broken clients send, and what no library would."""

import contextlib
import gzip
import signal
import socket
import struct

import numpy as np
import pytest
from support import oip_models
from support.daemon import PATIENCE
from support.grpc_port import GrpcDaemon, fails
from support.http2 import (
    ACK,
    ADD,
    CANCEL,
    DATA,
    GOAWAY,
    PROTOCOL_ERROR,
    RST_STREAM,
    SETTINGS,
    SUM,
    Peer,
    infer_message,
    prefixed,
)
from support.wire import field

from server import samples

STREAM = "/inference.GRPCInferenceService/ModelStreamInfer"
PREDICT = "/tensorflow.serving.PredictionService/Predict"


SPIN = infer_message(b"spin", b"n", b"INT64", np.array(samples.FOREVER))


@pytest.fixture(scope="module")
def root(tmp_path_factory):
    root = tmp_path_factory.mktemp("models")
    oip_models.put(root, "add", 1, oip_models.add_one())
    oip_models.put(root, "spin", 1, samples.spin())
    return root


@pytest.fixture(scope="module")
def daemon(root):
    with GrpcDaemon("--models", root, "--max-body-mb", 1, "--timeout-ms", 0) as running:
        yield running


BAD_CALLS = {
    "no message": ([], {}, 12),
    "two messages": ([prefixed(ADD) * 2], {}, 12),
    "half a prefix": ([b"\0\0"], {}, 13),
    "shorter than its prefix": ([prefixed(ADD, size=1000)], {}, 13),
    "larger than the limit": ([prefixed(ADD, size=2**32 - 1)], {}, 8),
    "unknown flag": ([prefixed(ADD, 2)], {}, 13),
    "compressed without an encoding": ([prefixed(gzip.compress(ADD), 1)], {}, 13),
    "unknown encoding": ([prefixed(ADD, 1)], {"grpc-encoding": "snappy"}, 12),
    "not gzip": ([prefixed(ADD, 1)], {"grpc-encoding": "gzip"}, 13),
    "inflates past the limit": ([prefixed(gzip.compress(bytes(2 << 20)), 1)], {"grpc-encoding": "gzip"}, 8),
    "not protobuf": ([prefixed(ADD[:-3])], {}, 13),
    "empty message": ([prefixed(b"")], {}, 5),
    "bad timeout": ([prefixed(ADD)], {"grpc-timeout": "soon"}, 3),
    "deadline that only the daemon keeps": ([prefixed(SPIN)], {"grpc-timeout": "50m"}, 4),
    "unknown method": ([prefixed(ADD)], {":path": "/"}, 12),
    "not gRPC": ([b"{}"], {"content-type": "application/json"}, 12),
}


@pytest.mark.parametrize("case", BAD_CALLS)
def test_a_bad_call_gets_its_status_and_the_connection_goes_on(daemon, case):
    pieces, headers, code = BAD_CALLS[case]
    with Peer(daemon) as peer:
        peer.call(*pieces, headers=headers)
        peer.assert_status(code)
        peer.assert_still_serves()


def test_a_clients_own_deadline_is_not_blamed_on_the_setting(root):
    with GrpcDaemon("--models", root) as daemon, Peer(daemon) as peer:
        peer.call(prefixed(SPIN), headers={"grpc-timeout": "50m"})
        peer.assert_status(4)
        assert "--timeout-ms" not in daemon.wait_for_log(r"status=504.*")[0]


def test_a_message_split_at_every_byte(daemon):
    with Peer(daemon) as peer:
        peer.call(*(bytes([byte]) for byte in prefixed(ADD)), headers={"grpc-timeout": "99999999H"})
        assert peer.until(DATA).endswith(SUM)


def test_a_broken_frame_ends_only_its_connection(daemon):
    with Peer(daemon) as good, Peer(daemon) as bad:
        bad.frame(DATA, 0, 0, b"of no stream")
        assert struct.unpack(">II", bad.until(GOAWAY)[:8]) == (0, PROTOCOL_ERROR)
        with socket.create_connection(("127.0.0.1", daemon.grpc_port), PATIENCE) as old:
            old.sendall(b"GET / HTTP/1.1\r\nHost: x\r\n\r\n")
            while old.recv(1000):
                pass
        good.assert_still_serves()


@pytest.mark.concurrency
def test_clients_that_vanish_leave_nothing_behind(daemon):
    def abandoned():
        return daemon.client.metric("onnxd_requests_total", status=499)

    before = abandoned()
    with Peer(daemon) as peer:
        peer.call(prefixed(SPIN))
        peer.call(prefixed(ADD)[:9], end=False)
        peer.assert_still_serves()
    with Peer(daemon, window=3) as peer:
        peer.call(prefixed(ADD))
        peer.until(DATA)
    daemon.wait_until(lambda: abandoned() == before + 2)
    with Peer(daemon) as peer:
        for _ in range(100):
            peer.call(prefixed(gzip.compress(SPIN), 1), headers={"grpc-encoding": "gzip"})
            peer.frame(RST_STREAM, 0, peer.stream, struct.pack(">I", CANCEL))
        peer.assert_still_serves()
    daemon.wait_until(lambda: abandoned() == before + 102)


@pytest.mark.concurrency
def test_calls_sent_before_sigterm_are_answered(root):
    """The daemon is stopped meanwhile, so that they are all still in the kernel when the signal comes."""
    with GrpcDaemon("--models", root, "--io-threads", 2) as daemon, contextlib.ExitStack() as stack:
        daemon.process.send_signal(signal.SIGSTOP)
        peers = [stack.enter_context(Peer(daemon)) for _ in range(300)]
        for peer in peers:
            peer.call(prefixed(ADD))
        daemon.process.terminate()
        daemon.process.send_signal(signal.SIGCONT)
        assert all(peer.until(DATA).endswith(SUM) for peer in peers)


def test_unread_failures_on_a_stream_count_as_memory(daemon):
    """Each repeats its request's id."""
    request = prefixed(field(1, b"absent") + field(3, b"i" * 500_000))

    def failed_and_held():
        metric = daemon.client.metric
        return metric("onnxd_requests_total", model="", status=404), metric("onnxd_request_memory_bytes")

    before, _ = failed_and_held()
    with Peer(daemon, window=0) as peer:
        peer.frame(SETTINGS, ACK, 0, b"")  # so that large frames are allowed
        peer.call(headers={":path": STREAM}, end=False)
        for sent in range(1, 5):  # one at a time, since together they would overrun the stream's window
            peer.frame(DATA, 0, peer.stream, request)
            daemon.wait_until(lambda sent=sent: failed_and_held()[0] == before + sent)
        assert failed_and_held()[1] > 4 * 500_000


def test_slow_and_silent_clients_are_dropped(root):
    with (
        GrpcDaemon("--models", root, "--client-timeout-ms", 1000) as daemon,
        Peer(daemon) as sender,
        Peer(daemon, window=0) as reader,
    ):
        sender.call(prefixed(ADD)[:9], end=False)
        reader.call(prefixed(ADD))
        sender.assert_status(4)
        assert reader.until(RST_STREAM) == struct.pack(">I", CANCEL)
        assert sender.until(GOAWAY)[4:8] == bytes(4)


def test_tensorflow_predict_without_tensorflow(daemon):
    def request(rows, values):
        shape = field(2, field(1, rows)) + field(2, field(1, 2))
        tensor = field(1, 1) + field(2, shape) + values
        return field(1, field(1, b"add")) + field(2, field(1, b"x") + field(2, tensor))

    with daemon.channel() as channel:
        predict = channel.unary_unary(PREDICT)
        assert field(5, SUM) in predict(request(1, field(4, np.float32([1, 2]).tobytes())))
        assert field(5, SUM[:4] * 4) in predict(request(2, field(5, np.float32(1).tobytes())))
        with fails("INVALID_ARGUMENT", "takes 8 bytes, not 4"):
            predict(request(1, field(4, b"four")))
        with fails("RESOURCE_EXHAUSTED", "--max-body-mb"):
            predict(request(2**40, b""))
        with fails("INVALID_ARGUMENT", "model_spec"):
            predict(b"")
