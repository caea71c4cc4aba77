"""Good answers a second against offered load, and what idle connections cost. It rewrites the docs."""

import argparse
import resource
import socket
import tempfile
import time
from contextlib import ExitStack
from functools import partial

from support.arrivals import offer
from support.daemon import Daemon
from support.paths import CACHE, DEMO, ROOT
from zoo import inputs
from zoo.catalog import model_path

from bench import report
from bench.contenders import CORES
from bench.load import fastapi_server, wrk
from bench.report import figure, table
from bench.serving import cpu_ms, save_body

DEADLINE = 1
LOADS = 0.5, 1, 2, 3, 10
IDLE_CONNECTIONS = 900


def good_rate(start_server, body, rate, seconds):
    """Of the requests sent once a queue has had time to form. Each load gets a server without a backlog."""
    with start_server() as server:
        offer(server.port, "/v1/models/model:predict", body, 10, 0.5, 60)
        outcomes = offer(server.port, "/v1/models/model:predict", body, rate, DEADLINE + seconds, DEADLINE)
    return sum(outcome.status == 200 and outcome.sent > DEADLINE for outcome in outcomes) / seconds


def goodput(scratch, seconds):
    model, body = (
        model_path("resnet50"),
        save_body(scratch, {name: x.round() for name, x in inputs.images(1).items()}),
    )
    servers = partial(Daemon, model, "--timeout-ms", 1000 * DEADLINE), partial(fastapi_server, model, CORES)
    rows = []
    for load in LOADS:
        # A shared machine's speed drifts by a third within minutes, so each load gets a reading of its own.
        with Daemon(model) as daemon:
            capacity = wrk(daemon.port, [body], seconds, connections=2 * CORES)["requests_per_second"]
        ours, theirs = (good_rate(server, body.read_bytes(), load * capacity, seconds) for server in servers)
        rows.append(
            [f"{load:g}x", figure(load * capacity), figure(ours), f"{ours / capacity:.0%}", figure(theirs)]
        )
    return table(["Load", "Offered a second", "onnxd", "Of its capacity", "FastAPI + ONNX Runtime"], rows)


def cpu_per_request(daemon, idle):
    with ExitStack() as stack:
        for _ in range(idle):
            stack.enter_context(socket.create_connection(("127.0.0.1", daemon.port)))
        time.sleep(0.5)
        body, before = (DEMO / "seven.json").read_bytes(), cpu_ms(daemon.process.pid)
        for _ in range(5000):
            daemon.client.post("digits", body).ok()
        return cpu_ms(daemon.process.pid) - before


def idle_cost():
    resource.setrlimit(resource.RLIMIT_NOFILE, (resource.getrlimit(resource.RLIMIT_NOFILE)[1],) * 2)
    with Daemon("--models", DEMO) as daemon:
        ratios = sorted(
            cpu_per_request(daemon, IDLE_CONNECTIONS) / cpu_per_request(daemon, 0) for _ in range(3)
        )
    return f"Beside {IDLE_CONNECTIONS} idle connections a small request costs {ratios[1]:.2f} times the CPU."


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--seconds", type=int, default=8, help="of each load; only the default rewrites the docs"
    )
    options = parser.parse_args()
    with tempfile.TemporaryDirectory(dir=CACHE) as scratch:
        parts = report.setting("fastapi", "onnxruntime"), goodput(scratch, options.seconds), idle_cost()
    print(text := "\n\n".join(parts))
    if options.seconds == parser.get_default("seconds"):
        report.rewrite(ROOT / "docs" / "reliability.md", {"overload": text})


if __name__ == "__main__":
    main()
