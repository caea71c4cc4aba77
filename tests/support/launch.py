"""Starts a server by a whole command line, as a unit file, a manifest or a make target gives it."""

import json
import os
import signal
import socket
import subprocess
import time
from contextlib import closing, contextmanager, suppress
from http.client import HTTPConnection

from support.paths import BINARY, DEMO


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


def fetch(port, path, body=None):
    """The status and the parsed reply. The status is None when nothing listens."""
    try:
        with closing(HTTPConnection("127.0.0.1", port, timeout=60)) as connection:
            connection.request("POST" if body else "GET", path, body)
            reply = connection.getresponse()
            return reply.status, json.load(reply)
    except ConnectionError:
        return None, None


def wait_for(condition, seconds=120, pause=0.02):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline, f"still waiting after {seconds} s"
        time.sleep(pause)


@contextmanager
def launched(command, port, **popen):
    """The process, once it is ready. It gets a process group of its own, which is killed at the end."""
    with subprocess.Popen(list(map(str, command)), start_new_session=True, **popen) as process:
        try:
            wait_for(lambda: process.poll() is not None or fetch(port, "/v2/health/ready")[0] == 200)
            assert process.returncode is None, f"{command} ended with {process.returncode}"
            yield process
        finally:
            with suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)


@contextmanager
def onnxd_server(*arguments):
    """Gives the process and its port. It must then stop cleanly, which is when the sanitizers report."""
    port = free_port()
    with launched([BINARY, "serve", *arguments, "--port", port, "--log-level", "warning"], port) as process:
        yield process, port
        process.terminate()
        assert process.wait(120) == 0


def assert_reads_a_seven(port):
    status, reply = fetch(port, "/v1/models/digits:predict", (DEMO / "seven.json").read_bytes())
    assert status == 200, reply
    assert reply["predictions"][0]["digit"] == 7
