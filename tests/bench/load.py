"""Servers on loopback, and wrk against them."""

import json
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path
from types import SimpleNamespace

from support.launch import free_port, launched

from bench.contenders import CORES, ENVIRONMENT

CONNECTIONS = 32


@contextmanager
def fastapi_server(model, workers, module="fastapi_peer"):
    port = free_port()
    command = [
        sys.executable,
        "-m",
        "uvicorn",
        f"bench.{module}:app",
        "--port",
        port,
        "--workers",
        workers,
    ]
    command += ["--loop", "uvloop", "--http", "httptools", "--no-access-log", "--log-level", "warning"]
    environment = ENVIRONMENT | {"PEER_MODEL": str(model), "PEER_THREADS": str(CORES // workers)}
    with launched(command, port, env=environment):
        yield SimpleNamespace(port=port)


def wrk(port, bodies, seconds, script="json.lua", connections=CONNECTIONS):
    """Posts the files to the model named "model". No request may fail."""
    command = ["wrk", "-t1", f"-c{connections}", f"-d{seconds}", "--timeout=60"]
    command += ["-s", Path(__file__).parent / "wrk" / script]
    command += [f"http://127.0.0.1:{port}/v1/models/model:predict", "--", *bodies]
    output = subprocess.check_output(command, text=True)
    result = json.loads(output.splitlines()[-1])
    assert result["errors"] == 0 and result["requests_per_second"] > 0, output
    return result
