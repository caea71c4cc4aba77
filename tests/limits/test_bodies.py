"""The limits on one request, from both sides and in every protocol."""

import functools
import gzip
import json
import zlib

import numpy as np
import pytest
from limits.capped import OPENING, CappedDaemon
from support.protocols import PROTOCOLS, Caller, Message
from support.wire import field, varint

MIB = 1 << 20
X = np.float32([[1, 2]])
JSON_PROTOCOLS = ["columns", "rows", "protobuf-json", "v2-json"]
UNKNOWN_FIELD = 99


def assert_refused(answer, status, cause):
    assert answer.status == status and cause in answer.error, answer


def assert_adds_one(protocol, answer):
    assert answer.status == 200, answer.error
    assert PROTOCOLS[protocol].decode(answer, ["y"])["y"].tolist() == [[2, 3]]


def padded(protocol, size):
    """A good request of exactly this many bytes."""
    message = PROTOCOLS[protocol].encode("plus", {"x": X})
    missing = size - len(message.body)
    if message.body.startswith(b"{"):
        message.body = b" " * missing + message.body
        message.headers = {k: str(int(v) + missing) for k, v in message.headers.items()}
    else:
        message.body += field(
            UNKNOWN_FIELD, bytes(missing - len(varint(UNKNOWN_FIELD << 3) + varint(missing)))
        )
    assert len(message.body) == size
    return message


@pytest.mark.parametrize("protocol", PROTOCOLS)
def test_size_of_the_body(caller, protocol):
    for how in {}, {"chunked": True}, {"compressed": True}:
        assert_refused(caller.send(padded(protocol, MIB + 1), **how), 413, "--max-body-mb")
        assert_adds_one(protocol, caller.send(padded(protocol, MIB), **how))


@functools.cache
def bomb():
    """Under 1 MiB of gzip members, which inflate to 900."""
    return zlib.compress(bytes(10 * MIB), wbits=31) * 90


@pytest.mark.parametrize("path", ["/v1/models/plus:predict", "/v2/models/plus/infer"])
def test_an_inflation_bomb(caller, path):
    answer = caller.send(Message(path, bomb(), {"Content-Encoding": "gzip"}))
    assert_refused(answer, 413, "inflates to more than 1 MiB (--max-body-mb)")


@pytest.mark.parametrize("compress", [gzip.compress, zlib.compress])
def test_a_body_that_hardly_compresses_needs_little_more_than_its_size(repository, compress):
    """It and what it holds take 8 of the 10 MiB."""
    message = PROTOCOLS["protobuf"].encode("plus", {"x": X})
    body = message.body + field(UNKNOWN_FIELD, np.random.default_rng(0).bytes(4 * MIB))
    with (
        CappedDaemon(repository / "plus.onnx", "--request-memory-mb", 10) as daemon,
        Caller(daemon) as caller,
    ):
        answer = caller.send(Message(message.path, compress(body, 1), {"Content-Encoding": "gzip"}))
        assert_adds_one("protobuf", answer)


def test_the_default_size_of_a_body(repository):
    """Asking first spares sending it."""
    with CappedDaemon(repository / "plus.onnx", "--total-memory-mb", 2048) as daemon:
        for size, status in (256 * MIB + 1, 413), (256 * MIB, 100):
            assert daemon.first_status(b"Expect: 100-continue\r\nContent-Length: %d" % size) == status


def nested(protocol, depth, opening=b"[", closing=b"]"):
    """A good request with an unknown member that makes the body this deep."""
    message = PROTOCOLS[protocol].encode("plus", {"x": X})
    message.body = (
        b'{"note": ' + opening * (depth - 1) + b"0" + closing * (depth - 1) + b"," + message.body[1:]
    )
    return message


@pytest.mark.parametrize("protocol", JSON_PROTOCOLS)
def test_nesting_of_json(caller, protocol):
    for brackets in (b"[", b"]"), (b'{"a":', b"}"):
        assert_adds_one(protocol, caller.send(nested(protocol, 64, *brackets)))
        for depth in 65, 100000:
            assert_refused(caller.send(nested(protocol, depth, *brackets)), 400, "--max-nesting")


@pytest.mark.parametrize("protocol", ["protobuf", "v2-grpc", "tensorflow-grpc"])
def test_no_protobuf_request_can_nest(caller, protocol):
    """None of their messages is recursive, so depth can only lie in unknown fields, which are skipped."""
    message, inner = PROTOCOLS[protocol].encode("plus", {"x": X}), b""
    for _ in range(3000):
        inner = field(UNKNOWN_FIELD, inner)
    message.body += inner
    assert_adds_one(protocol, caller.send(message))
    message.body += varint(UNKNOWN_FIELD << 3 | 3) * 100000  # proto2's groups nest without lengths
    answer = caller.send(message)
    assert answer.status != 200 and "protobuf" in answer.error


def echo_of_rank(caller, protocol, rank):
    return caller.send(PROTOCOLS[protocol].encode("echo_float", {"x": np.ones([1] * rank, np.float32)}))


def assert_rank_limit(caller, protocol, most):
    assert_refused(echo_of_rank(caller, protocol, most + 1), 400, "rank")
    answer = echo_of_rank(caller, protocol, most)
    assert answer.status == 200, answer.error
    assert PROTOCOLS[protocol].decode(answer, ["x"])["x"].shape == (1,) * most


@pytest.mark.parametrize("protocol", PROTOCOLS)
def test_rank(caller, protocol):
    assert_rank_limit(caller, protocol, 16)


def test_rank_and_nesting_are_settings(repository):
    with CappedDaemon(repository, "--max-rank", 3, "--max-nesting", 1000) as daemon, Caller(daemon) as caller:
        for protocol in PROTOCOLS:
            assert_rank_limit(caller, protocol, 3)
        for protocol in JSON_PROTOCOLS:
            assert_adds_one(protocol, caller.send(nested(protocol, 1000, b'{"a":', b"}")))
            assert_refused(caller.send(nested(protocol, 1001)), 400, "--max-nesting")


def declaring(protocol, shape):
    """Two floats that claim this shape."""
    message = PROTOCOLS[protocol].encode("echo_float", {"x": X})
    if protocol == "protobuf":
        tensor = b"".join(field(1, size) for size in shape) + field(2, 1) + field(9, X.tobytes())
        message.body = field(2, field(1, b"x") + field(2, tensor))
    elif protocol == "v2-grpc":
        request = PROTOCOLS[protocol].Request.FromString(message.body)
        request.inputs[0].shape[:] = shape
        message.body = request.SerializeToString()
    elif protocol == "tensorflow-grpc":
        request = PROTOCOLS[protocol].Request.FromString(message.body)
        for dim, size in zip(request.inputs[0].value.tensor_shape.dim, shape, strict=True):
            dim.size = size
        message.body = request.SerializeToString()
    else:
        before = len(message.body)
        message.body = message.body.replace(b'["1", "2"]', b"[1, 2]").replace(
            b"[1, 2]", json.dumps(shape).encode()
        )
        message.headers = {k: str(int(v) + len(message.body) - before) for k, v in message.headers.items()}
    return message


@pytest.mark.parametrize("protocol", [name for name in PROTOCOLS if name not in ("columns", "rows")])
def test_a_huge_declared_shape(caller, protocol):
    """The last two wrap round to the true size, in 64 bits of elements or of bytes."""
    assert caller.send(declaring(protocol, [2, 1])).status == 200
    for shape in (
        [2**20, 2**10],
        [2**31, 2**31],
        [2**63 - 1, 2**63 - 1],
        [2**62 + 2, 1],
        [6, (2**64 + 2) // 6],
    ):
        answer = caller.send(declaring(protocol, shape))
        assert answer.status in (400, 413) and "input 'x'" in answer.error, answer


@pytest.mark.parametrize("protocol", ["protobuf", "v2-binary", "v2-grpc", "tensorflow-grpc"])
def test_memory_of_one_request(daemon, caller, protocol):
    """Of its 16 MiB, the result and the reply each take a share."""

    def zeros(count):
        return caller.send(PROTOCOLS[protocol].encode("zeros", {"shape": np.array([count])}))

    for count in 4 * MIB, 2 * MIB + 1000, 2**40:
        assert_refused(zeros(count), 413, "--request-memory-mb")
    assert zeros(MIB).status == 200
    daemon.wait_until(lambda: daemon.client.metric("onnxd_request_memory_bytes") == 0)


def test_the_best_classes_take_no_memory_for_the_others(daemon):
    """The scores take half of the 16 MiB."""
    shape = {"name": "shape", "shape": [2], "datatype": "INT64", "data": [1, 2 * MIB]}
    body = {"inputs": [shape], "outputs": [{"name": "y", "parameters": {"classification": 2}}]}
    reply = daemon.client.request("POST", "/v2/models/zeros/infer", body).ok()
    assert reply.json()["outputs"][0]["data"] == ["0.000000:0", "0.000000:1"]


def test_a_reply_that_is_too_large_only_as_text(caller):
    for shape in [3 * MIB], [MIB, 1 << 10, 0]:
        answer = caller.send(PROTOCOLS["columns"].encode("zeros", {"shape": np.array(shape)}))
        assert_refused(answer, 413, "--request-memory-mb")


def test_a_body_larger_than_the_memory_of_a_request(repository):
    with CappedDaemon(repository / "plus.onnx", "--request-memory-mb", 2) as daemon, Caller(daemon) as caller:
        for protocol in "columns", "v2-grpc":
            assert_adds_one(protocol, caller.send(padded(protocol, MIB // 2)))
            for how in {}, {"chunked": True}, {"compressed": True}:
                assert_refused(caller.send(padded(protocol, 2 * MIB), **how), 413, "--request-memory-mb")


def test_memory_of_all_requests(repository):
    """Bodies may fill half of it, and their room is reserved once a sixteenth has arrived."""
    with CappedDaemon(repository / "plus.onnx", "--total-memory-mb", 16) as daemon, Caller(daemon) as caller:

        def await_megabytes(count):
            daemon.wait_until(lambda: daemon.client.metric("onnxd_request_memory_bytes") // MIB == count)

        with daemon.raw_connection() as holder:
            holder.sendall(OPENING + b"Content-Length: %d\r\n\r\n" % (6 * MIB) + b" " * (MIB // 2))
            await_megabytes(6)
            for protocol, busy in ("columns", 429), ("v2-grpc", 413):
                holder.sendall(b" " * MIB)  # or it would be cut off for stalling
                assert_refused(caller.send(padded(protocol, 2 * MIB)), busy, "--total-memory-mb")
                holder.sendall(b" " * MIB)
                assert_adds_one(protocol, caller.send(padded(protocol, 2 * MIB - 50000)))
                await_megabytes(6)
        await_megabytes(0)
        assert_adds_one("columns", caller.send(padded("columns", 2 * MIB)))
