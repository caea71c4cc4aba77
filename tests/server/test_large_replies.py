"""A large reply is written in pieces."""

import gzip
import http.client
import json
import select
import zlib

import numpy as np
import pytest
from support.daemon import PATIENCE, Daemon

from server import samples

COUNTING = """g (float[1] n) => (float[N] y) <float first = {0.5}, float step = {1.0}> {
    limit = Squeeze(n)
    y = Range(first, limit, step) }"""
HUGE = 16_000_000  # seconds to compress, and a few milliseconds to compute


@pytest.fixture
def root(tmp_path):
    for name in "large", "cheap":
        samples.put(tmp_path / f"{name}.onnx", samples.parse(COUNTING))
    return tmp_path


def begin(daemon, model, count, encoding="identity", **members):
    body = {"inputs": [{"name": "n", "datatype": "FP32", "shape": [1], "data": [count]}], **members}
    connection = http.client.HTTPConnection("127.0.0.1", daemon.port, timeout=PATIENCE)
    connection.request("POST", f"/v2/models/{model}/infer", json.dumps(body), {"Accept-Encoding": encoding})
    return connection


@pytest.mark.concurrency
@pytest.mark.parametrize("binary", [False, True])
def test_the_pieces_make_the_whole(root, binary):
    count = 300_000
    with Daemon("--models", root) as daemon:
        for encoding, unpack in ("identity", bytes), ("gzip", gzip.decompress), ("deflate", zlib.decompress):
            reply = begin(
                daemon, "large", count, encoding, parameters={"binary_data_output": binary}
            ).getresponse()
            sent = reply.read()
            assert int(reply.headers["Content-Length"]) == len(sent)
            assert reply.headers.get("Content-Encoding", "identity") == encoding
            body = unpack(sent)
            if binary:
                y = np.frombuffer(body[int(reply.headers["Inference-Header-Content-Length"]) :], np.float32)
            else:
                y = json.loads(body)["outputs"][0]["data"]
            assert np.array_equal(y, np.arange(count) + 0.5)


def test_writing_stops_at_the_deadline(root):
    with Daemon("--models", root, "--timeout-ms", 150) as daemon:
        reply = begin(daemon, "large", HUGE, "gzip").getresponse()
        assert reply.status == 504 and "Content-Encoding" not in reply.headers
        assert "--timeout-ms" in json.loads(reply.read())["error"]


def test_writing_gives_way_to_another_model(root):
    """With one worker, the cheap model could otherwise run only after the large reply is complete."""
    with Daemon("--models", root, "--threads", 1, "--timeout-ms", 0) as daemon:
        large = begin(daemon, "large", HUGE, "gzip")
        runs = 'onnxd_batch_size_count{model="large",version="1"} 1'
        daemon.wait_until(lambda: runs in daemon.client.get("/metrics").body.decode())
        assert begin(daemon, "cheap", 3).getresponse().status == 200
        assert not select.select([large.sock], [], [], 0)[0]
        large.close()
