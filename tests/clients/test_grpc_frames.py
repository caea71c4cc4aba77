"""HTTP/2 frames by hand: what broken clients send, and what no library would."""

import gzip
import socket
import struct

import numpy as np
import pytest
from support import oip_models
from support.daemon import PATIENCE
from support.grpc_port import GrpcDaemon, fails
from support.wire import field

from server import samples

DATA, HEADERS, RST_STREAM, SETTINGS, GOAWAY = 0, 1, 3, 4, 7
ACK, END_STREAM, END_HEADERS = 1, 1, 4
HEADER_TABLE_SIZE, INITIAL_WINDOW_SIZE = 1, 4
PROTOCOL_ERROR, CANCEL = 1, 8
INFER = "/inference.GRPCInferenceService/ModelInfer"
STREAM = "/inference.GRPCInferenceService/ModelStreamInfer"
PREDICT = "/tensorflow.serving.PredictionService/Predict"


def infer_message(model, name, datatype, x):
    shape = b"".join(field(3, size) for size in x.shape)
    return field(1, model) + field(5, field(1, name) + field(2, datatype) + shape) + field(7, x.tobytes())


ADD = infer_message(b"add", b"x", b"FP32", np.float32([[1, 2]]))
SUM = np.float32([2, 3]).tobytes()
SPIN = infer_message(b"spin", b"n", b"INT64", np.array(samples.FOREVER))


def prefixed(message, flag=0, size=None):
    return struct.pack(">BI", flag, len(message) if size is None else size) + message


class Peer(socket.socket):
    def __init__(self, daemon, window=65535):
        super().__init__()
        self.settimeout(PATIENCE)
        self.connect(("127.0.0.1", daemon.grpc_port))
        self.sendall(b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n")
        self.frame(SETTINGS, 0, 0, struct.pack(">HIHI", HEADER_TABLE_SIZE, 0, INITIAL_WINDOW_SIZE, window))
        self.stream = -1

    def frame(self, kind, flags, stream, payload):
        self.sendall(len(payload).to_bytes(3) + struct.pack(">BBI", kind, flags, stream) + payload)

    def call(self, *pieces, headers=None, end=True):
        fields = {":method": "POST", ":scheme": "http", ":authority": "x", ":path": INFER}
        fields |= {"content-type": "application/grpc"} | (headers or {})
        block = b"".join(f"\0{len(k):c}{k}{len(v):c}{v}".encode() for k, v in fields.items())
        self.stream += 2
        self.frame(HEADERS, END_HEADERS, self.stream, b"\x20" + block)
        for piece in pieces:
            self.frame(DATA, 0, self.stream, piece)
        if end:
            self.frame(DATA, END_STREAM, self.stream, b"")

    def exactly(self, size):
        data = b""
        while len(data) < size:
            data += (piece := self.recv(size - len(data)))
            assert piece, "the daemon closed the connection"
        return data

    def until(self, wanted, flag=0):
        """The payload of the next such frame that is of the latest stream, or of none."""
        while True:
            head = self.exactly(9)
            kind, flags, stream = struct.unpack(">BBI", head[3:])
            payload = self.exactly(int.from_bytes(head[:3]))
            if kind == wanted and flags & flag == flag and stream in (0, self.stream):
                return payload

    def assert_status(self, code):
        """With no header table, the name comes in HPACK's Huffman code and so short a value plain."""
        name, value = bytes.fromhex("889acac8b21234da8f"), str(code).encode()
        assert name + bytes([len(value)]) + value in self.until(HEADERS, END_STREAM)

    def assert_still_serves(self):
        self.call(prefixed(ADD))
        assert self.until(DATA).endswith(SUM)
        self.assert_status(0)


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
    "too much metadata": ([prefixed(ADD)], {f"x{i}": "y" * 60 for i in range(200)}, 8),
    "large health check": ([prefixed(bytes(2000))], {":path": "/grpc.health.v1.Health/Check"}, 8),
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
