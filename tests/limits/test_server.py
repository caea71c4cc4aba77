"""The fixed limits of the two ports and of the repository, from both sides."""

import json
import struct
import uuid

import pytest
from limits.capped import OPENING, CappedDaemon
from server.samples import error_of
from support.grpc_port import fails
from support.http2 import ADD, INFER, RST_STREAM, SETTINGS, Peer, prefixed
from support.wire import field, varint

from server import samples

KIB, MIB = 1 << 10, 1 << 20
BODY = b'{"inputs": [[1, 2]]}'
LONGEST_VERSION = 10**18 - 1
RESOURCE_EXHAUSTED, REFUSED_STREAM, MAX_CONCURRENT_STREAMS = 8, 7, 3


@pytest.fixture(scope="module")
def daemon(tmp_path_factory):
    root = tmp_path_factory.mktemp("server")
    for name in "plus", "scaled":
        samples.put(root / f"{name}.onnx", samples.all_models()[name])
    samples.put(root / "add.onnx", samples.plus(1))
    for model, numbers in ("dated", [LONGEST_VERSION, LONGEST_VERSION + 1]), ("split", [1, 2]):
        for number in numbers:
            samples.put(root / f"{model}/{number}/model.onnx", samples.plus(1))
    samples.put(root / "split/onnxd.json", json.dumps({"traffic": {"1": 50, "2": 50}}).encode())
    with CappedDaemon(root, "--max-body-mb", 1) as running:
        yield running


def test_length_of_a_path(daemon):
    def error(size):
        return error_of(daemon.client.get("/" + "v1/models/".ljust(size, "a")), 404)

    assert "no model is named" in error(1023)
    assert "longer than 1023 bytes" in error(1024)


def test_length_of_a_request_id(daemon):
    def echoed(size):
        return daemon.client.post("plus", BODY, {"X-Request-Id": "x" * size}).headers["X-Request-Id"]

    assert echoed(128) == "x" * 128
    assert uuid.UUID(echoed(129))


def test_length_of_a_routing_key(daemon):
    def versions(size):
        keys = [{"X-Routing-Key": letter.rjust(size, "k")} for letter in "abcdefghijklmnop"]
        return {daemon.client.post("split", BODY, key).ok().headers["X-Model-Version"] for key in keys}

    assert (len(versions(1024)), len(versions(1025))) == (2, 1)


def test_digits_of_a_version(daemon):
    for model in "dated", f"dated/versions/{LONGEST_VERSION}":
        assert daemon.client.post(model, BODY).ok().headers["X-Model-Version"] == str(LONGEST_VERSION)
    assert f"{LONGEST_VERSION + 1}: a version's number has at most 18 digits" in daemon.log


def test_members_that_name_no_input(daemon):
    def ask(count, **sent):
        return daemon.client.post("scaled", {"inputs": sent | {f"member{i}": 0 for i in range(count)}})

    assert ask(4096, x=[1]).ok().json() == {"outputs": [2]}
    assert "more than 4096" in error_of(ask(4097, x=[1]))
    assert ask(4097, x=[1], k=3).ok().json() == {"outputs": [3]}


def test_size_of_options(daemon):
    def index(size):
        return daemon.client.request("POST", "/v2/repository/index", b"{}".ljust(size))

    assert index(16 * KIB).ok().json()
    assert "at most 16384 bytes" in error_of(index(16 * KIB + 1), 413)


def test_how_much_of_a_refused_body_is_read(daemon):
    def status(size, pieces):
        with daemon.raw_connection() as connection:
            connection.sendall(OPENING + b"Content-Length: %d\r\n\r\n" % size)
            for _ in range(pieces):
                connection.sendall(bytes(MIB))
            return connection.makefile("rb").readline().split()[1]

    assert status(65 * MIB, 65) == status(65 * MIB + 1, 0) == b"413"


def test_the_smallest_reply_that_is_compressed(daemon):
    def ask(name_size, encoding):
        x = {"name": "x", "shape": [1, 2], "datatype": "FP32", "data": [1, 2]}
        body = {"id": "i" * name_size, "inputs": [x]}
        return daemon.client.request(
            "POST", "/v2/models/plus/infer", body, {"Accept-Encoding": encoding}
        ).ok()

    rest = len(ask(1, "identity").body) - 1
    assert [ask(size - rest, "gzip").headers["Content-Encoding"] for size in (KIB - 1, KIB)] == [None, "gzip"]


@pytest.mark.parametrize(
    ("method", "most"),
    [("/grpc.health.v1.Health/Check", KIB), ("/inference.GRPCInferenceService/ServerMetadata", MIB)],
)
def test_size_of_a_message_that_is_no_prediction(daemon, method, most):
    def message(size):
        padded = field(15, bytes(size - 1 - len(varint(size))))
        assert len(padded) == size
        return padded

    with daemon.channel() as channel:
        assert channel.unary_unary(method)(message(most))
        with fails("RESOURCE_EXHAUSTED", f"at most {most} bytes"):
            channel.unary_unary(method)(message(most + 1))


def test_size_of_metadata(daemon):
    """HTTP/2 counts 32 bytes for each field, besides its name and value."""
    fields = {":method": "POST", ":scheme": "http", ":authority": "x", ":path": INFER}
    fields |= {"content-type": "application/grpc", "note": ""}
    room = 16 * KIB - sum(len(name) + len(value) + 32 for name, value in fields.items())
    with Peer(daemon) as peer:
        for size, code in (room + 1, RESOURCE_EXHAUSTED), (room, 0):
            peer.call(prefixed(ADD), headers=fields | {"note": "n" * size})
            peer.assert_status(code)


def test_calls_at_once_on_a_connection(daemon):
    with Peer(daemon) as peer:
        assert (MAX_CONCURRENT_STREAMS, 1024) in struct.iter_unpack(">HI", peer.until(SETTINGS))
        for _ in range(1023):
            peer.call(end=False)
        peer.assert_still_serves()
        peer.call(end=False)
        peer.call(prefixed(ADD))
        assert peer.until(RST_STREAM) == struct.pack(">I", REFUSED_STREAM)
