"""A daemon that is ended if a limit fails to hold, before it can harm the machine."""

import contextlib
import re
import resource
import socket
import subprocess
import threading
from pathlib import Path

from support.daemon import PATIENCE, clean_environment
from support.grpc_port import GrpcDaemon
from support.paths import BINARY

MOST_CPU_SECONDS = 120
MOST_GROWTH_MB = 200
MOST_COMMAND_SECONDS, MOST_COMMAND_MB = 20, 400
OPENING = b"POST /v1/models/plus:predict HTTP/1.1\r\nHost: localhost\r\n"


class CappedDaemon(GrpcDaemon):
    """The cap is on resident memory, since sanitizers reserve terabytes of address space."""

    def __init__(self, *arguments, **options):
        env = {"ASAN_OPTIONS": "quarantine_size_mb=16"}
        super().__init__(*arguments, "--threads", 1, "--poll-ms", 0, env=env, **options)
        resource.prlimit(self.process.pid, resource.RLIMIT_CPU, (MOST_CPU_SECONDS,) * 2)
        self.cap_mb, self.ended = self.memory_mb() + MOST_GROWTH_MB, threading.Event()
        self.guard = threading.Thread(target=self.watch_memory, daemon=True)
        self.guard.start()

    def is_over_cap(self):
        return self.memory_mb("VmHWM") > self.cap_mb

    def watch_memory(self):
        while not self.ended.wait(0.05):
            if self.is_over_cap():
                self.process.kill()
                return

    def __exit__(self, failure, *details):
        self.ended.set()
        self.guard.join()
        over_cap = self.process.poll() is None and self.is_over_cap()
        super().__exit__(failure, *details)
        assert not over_cap, f"it grew by more than {MOST_GROWTH_MB} MiB"

    def raw_connection(self):
        return socket.create_connection(("127.0.0.1", self.port), PATIENCE)

    def first_status(self, headers, body=b""):
        """Of the first reply to a prediction with these header lines."""
        with self.raw_connection() as connection:
            connection.sendall(OPENING + headers + b"\r\n\r\n" + body)
            return int(connection.makefile("rb").readline().split()[1])


def run_capped(*arguments):
    """A command under such caps, with text on stdout and stderr."""
    return run_program_capped([BINARY, *map(str, arguments), "--threads", "1"])


def run_program_capped(command, stdin=None, most_mb=MOST_COMMAND_MB):
    env, pipe, peak_mb = clean_environment(ASAN_OPTIONS="quarantine_size_mb=16"), subprocess.PIPE, 0
    with subprocess.Popen(command, stdin=stdin, stdout=pipe, stderr=pipe, env=env) as process:
        resource.prlimit(process.pid, resource.RLIMIT_CPU, (MOST_COMMAND_SECONDS,) * 2)
        while True:
            with contextlib.suppress(subprocess.TimeoutExpired):
                out, err = (text.decode(errors="replace") for text in process.communicate(timeout=0.01))
                break
            found = re.search(r"VmHWM:\s*(\d+)", Path(f"/proc/{process.pid}/status").read_text())
            if found and (peak_mb := int(found[1]) / 1024) > most_mb:
                process.kill()
    assert process.returncode in (0, 1, 2) and "Sanitizer" not in err, (process.returncode, peak_mb, err)
    return subprocess.CompletedProcess(command, process.returncode, out, err)
