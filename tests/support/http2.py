"""A gRPC client that writes HTTP/2 frames by hand. Its daemon has a model `add`, which adds one."""

import socket
import struct

import numpy as np

from support.daemon import PATIENCE
from support.wire import field, varint

DATA, HEADERS, RST_STREAM, SETTINGS, GOAWAY = 0, 1, 3, 4, 7
ACK, END_STREAM, END_HEADERS = 1, 1, 4
HEADER_TABLE_SIZE, INITIAL_WINDOW_SIZE = 1, 4
PROTOCOL_ERROR, CANCEL = 1, 8
INFER = "/inference.GRPCInferenceService/ModelInfer"


def infer_message(model, name, datatype, x):
    shape = b"".join(field(3, size) for size in x.shape)
    return field(1, model) + field(5, field(1, name) + field(2, datatype) + shape) + field(7, x.tobytes())


ADD = infer_message(b"add", b"x", b"FP32", np.float32([[1, 2]]))
SUM = np.float32([2, 3]).tobytes()


def prefixed(message, flag=0, size=None):
    return struct.pack(">BI", flag, len(message) if size is None else size) + message


def literal(text):
    """HPACK's string, without its Huffman code."""
    return (bytes([len(text)]) if len(text) < 127 else b"\x7f" + varint(len(text) - 127)) + text.encode()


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
        block = b"".join(b"\0" + literal(name) + literal(value) for name, value in fields.items())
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
