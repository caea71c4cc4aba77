import json
import subprocess
from base64 import b64encode

import pytest
from support.paths import BINARY

from generate.material import RefusedError


@pytest.fixture(scope="module")
def drive():
    """Runs a job of driver.c. A leak fails the module at its end, under the sanitizer."""
    pipe = subprocess.PIPE
    with subprocess.Popen([BINARY.parent / "generate_driver"], stdin=pipe, stdout=pipe) as process:

        def run(kind, **job):
            line = json.dumps({"do": kind, **job}, default=lambda data: b64encode(data).decode())
            process.stdin.write(line.encode() + b"\n")
            process.stdin.flush()
            reply = json.loads(process.stdout.readline())
            if isinstance(reply, dict):
                raise RefusedError(reply["error"], reply["code"])
            return reply

        yield run
    assert process.returncode == 0
