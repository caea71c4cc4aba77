"""Starts `onnxd serve` on a free loopback port, and fails the test unless it later stops cleanly."""

import os
import re
import signal
import subprocess
import tempfile
import time
from pathlib import Path

from support.client import Client
from support.paths import BINARY

PATIENCE = int(os.environ.get("TEST_PATIENCE", "300"))  # seconds; only a failing test waits this long


def wait_until(condition, what="the condition"):
    """Returns the first true result of `condition`."""
    deadline, pause = time.monotonic() + PATIENCE, 0.002
    while not (result := condition()):
        assert time.monotonic() < deadline, f"gave up waiting for {what}"
        time.sleep(pause)
        pause = min(pause * 1.5, 0.1)
    return result


def clean_environment(**variables):
    """This process's environment without any of onnxd's settings, but for those given."""
    kept = {
        k: v for k, v in os.environ.items() if not k.startswith(("ONNXD_", "MODEL_", "AIP_", "SAGEMAKER_"))
    }
    return kept | {name: str(value) for name, value in variables.items()}


class Daemon:
    """`with Daemon(model, "--threads", 2) as daemon: daemon.client.predict("name", feeds)`."""

    def __init__(self, *arguments, env=None, wait_ready=True, binary=BINARY, tls_context=None):
        self.folder = tempfile.TemporaryDirectory()
        self.log_path = Path(self.folder.name) / "log"
        self.tls_context = tls_context
        command = [binary, "serve", "--port", "0", *map(str, arguments)]
        with self.log_path.open("wb") as log:
            self.process = subprocess.Popen(command, stderr=log, env=clean_environment(**(env or {})))
        try:
            found = self.wait_for_log(r"listening on (https?://[^\s\"]+:(\d+))")
            self.url, self.port = found[1], int(found[2])
            self.client = self.connect()
            if wait_ready:
                self.wait_until(lambda: self.client.get("/v2/health/ready").status == 200, "readiness")
        except BaseException:
            self.kill()
            raise

    def connect(self, **headers):
        """A client of its own, for another thread."""
        return Client(self.port, headers, self.tls_context)

    @property
    def log(self):
        return self.log_path.read_text(errors="replace")

    def wait_until(self, condition, what="the condition"):
        def check():
            ended = self.process.poll() is not None
            result = condition()
            assert result or not ended, f"onnxd ended with {self.process.returncode}:\n{self.log}"
            return result

        return wait_until(check, what)

    def wait_for_log(self, pattern):
        return self.wait_until(lambda: re.search(pattern, self.log), f"{pattern} in the log")

    def memory_mb(self, field="VmRSS"):
        status = Path(f"/proc/{self.process.pid}/status").read_text()
        return int(re.search(rf"{field}:\s*(\d+)", status)[1]) / 1024

    def is_sanitized(self):
        """Sanitizers keep freed memory, and shadows of the rest."""
        return "san.so" in Path(f"/proc/{self.process.pid}/maps").read_text()

    def kill(self):
        self.process.kill()
        self.process.wait()

    def stop(self):
        """SIGTERM must end it with 0, and no sanitizer may have spoken."""
        self.client.close()
        self.process.send_signal(signal.SIGTERM)
        try:
            status = self.process.wait(PATIENCE)
        finally:
            self.kill()
        log = self.log
        clean = status == 0 and "Sanitizer" not in log and "runtime error:" not in log
        assert clean, f"onnxd ended with {status}:\n{log[-20000:]}"

    def __enter__(self):
        return self

    def __exit__(self, failure, *_):
        with self.folder:
            if failure:
                self.kill()
                print(self.log[-20000:])
            else:
                self.stop()
