"""Starts a server by a whole command line, as a unit file, a manifest or a make target gives it."""

import os
import signal
import socket
import subprocess
from contextlib import closing, contextmanager, suppress

from support.client import Client
from support.daemon import wait_until
from support.paths import DEMO


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


def preloading(source, folder):
    """The variables that put the functions of this C text ahead of a library's."""
    library = folder / "preloaded.so"
    subprocess.run(["cc", "-shared", "-fPIC", "-xc", "-", "-o", library], input=source.encode(), check=True)
    return {"LD_PRELOAD": library, "ASAN_OPTIONS": "verify_asan_link_order=0"}


def status_of(port, path):
    """None when nothing listens."""
    with suppress(ConnectionError), closing(Client(port)) as client:
        return client.get(path).status


@contextmanager
def launched(command, port, **popen):
    """The process, once it is ready. It gets a process group of its own, which is killed at the end."""
    with subprocess.Popen(list(map(str, command)), start_new_session=True, **popen) as process:
        try:
            wait_until(lambda: process.poll() is not None or status_of(port, "/v2/health/ready") == 200)
            assert process.returncode is None, f"{command} ended with {process.returncode}"
            yield process
        finally:
            with suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)


def assert_reads_a_seven(port):
    with closing(Client(port)) as client:
        reply = client.post("digits", (DEMO / "seven.json").read_bytes()).ok().json()
    assert reply["predictions"][0]["digit"] == 7
