"""Measures the daemon over HTTP. A full run rewrites the figures in the docs."""

import json
import os
import shutil
import signal
import tempfile
import time
from contextlib import ExitStack
from functools import partial
from pathlib import Path

from support.daemon import Daemon
from support.launch import assert_reads_a_seven
from support.paths import CACHE, DEMO
from zoo import inputs
from zoo.catalog import model_path
from zoo.recipes.digits import held_out

from bench import report
from bench.contenders import CORES, interleave, median_of
from bench.load import fastapi_server, wrk
from bench.report import figure, judged, speedup, table

PEER_CASES = [
    ("digits", DEMO / "digits/1/model.onnx", lambda: {"pixels": held_out()[0][:1]}),
    ("resnet18-1", model_path("resnet18"), partial(inputs.images, 1)),
    ("minilm-1x16", model_path("minilm"), partial(inputs.sentences, 1, 16)),
]
BATCHING_CASES = [("16 tokens", [16]), ("8 to 24 tokens, mixed", range(8, 25))]


def save_body(scratch, feeds):
    lists = {
        name: (x.astype(float).round(4) if x.dtype.kind == "f" else x).tolist() for name, x in feeds.items()
    }
    path = Path(tempfile.mkdtemp(dir=scratch)) / "body.json"
    path.write_text(json.dumps({"inputs": lists}, separators=(",", ":")))
    return path


def take_turn(port, bodies, seconds, script):
    result = wrk(port, bodies, seconds, script)
    time.sleep(0.2 + result["p99_ms"] / 1e3)  # for the requests that wrk left behind to finish
    return result


def compare(servers, bodies, options, script="json.lua"):
    """For each function that starts a server: the medians of its requests a second and of its p99."""
    with ExitStack() as stack:
        ports = [stack.enter_context(start()).port for start in servers]
        turns = {port: partial(take_turn, port, bodies, options.seconds, script) for port in ports}
        if not options.smoke:
            interleave({port: partial(take_turn, port, bodies, 1, script) for port in ports}, 1)  # warm up
        results = interleave(turns, options.rounds).values()
    return [(median_of(result, "requests_per_second"), median_of(result, "p99_ms")) for result in results]


def against_fastapi(scratch, options):
    rows, worker_counts = [], sorted({1, CORES})
    for name, model, feeds in PEER_CASES:
        servers = [
            partial(Daemon, model),
            *(partial(fastapi_server, model, workers) for workers in worker_counts),
        ]
        (rate, p99), *peers = compare(servers, [save_body(scratch, feeds())], options)
        (peer_rate, peer_p99), workers = max(zip(peers, worker_counts, strict=True))
        rows.append(
            [
                name,
                figure(rate),
                figure(peer_rate),
                workers,
                speedup(rate / peer_rate),
            ]
            + [judged(figure(p99), p99 < peer_p99), figure(peer_p99)]
        )
    headings = ["Case", "onnxd req/s", "FastAPI req/s", "Its workers", "vs FastAPI"]
    results = table([*headings, "onnxd p99 ms", "FastAPI p99 ms"], rows)
    return f"{report.setting('fastapi', 'uvloop', 'orjson', 'onnxruntime')}\n\n{results}"


def batching(scratch, options):
    rows = []
    for name, lengths in BATCHING_CASES:
        bodies = [save_body(scratch, inputs.sentences(1, length)) for length in lengths]
        servers = [partial(Daemon, model_path("minilm"), "--batching", mode) for mode in ("on", "off")]
        (on, on_p99), (off, off_p99) = compare(servers, bodies, options)
        rows.append([name, figure(on), figure(off), speedup(on / off), figure(on_p99), figure(off_p99)])
    return table(["Lengths", "On req/s", "Off req/s", "On vs off", "On p99 ms", "Off p99 ms"], rows)


def cpu_ms(pid):
    tasks = Path(f"/proc/{pid}/task").iterdir()
    return sum(int((task / "schedstat").read_text().split()[0]) for task in tasks) / 1e6


def idle_rows(seconds):
    with Daemon("--models", DEMO) as daemon:
        assert_reads_a_seven(daemon.port)
        time.sleep(2)
        before = cpu_ms(daemon.process.pid)
        time.sleep(seconds)
        share, memory = (cpu_ms(daemon.process.pid) - before) / seconds / 1e3, daemon.memory_mb()
    return [
        ["Idle with the demo: resident MB", figure(memory)],
        ["Idle with the demo: share of a CPU", f"{share:.3%}"],
    ]


def reload_row(scratch, count):
    """Each reload brings a new version of the LSTM, removes the one before, and makes a request."""
    folder = Path(tempfile.mkdtemp(dir=scratch)) / "model"
    folder.mkdir()
    body, memory = save_body(scratch, inputs.series(1, 2)).read_bytes(), []
    with Daemon("--models", folder.parent, "--poll-ms", 0, wait_ready=False) as daemon:
        for version in range(1, count + 1):
            (folder / str(version)).mkdir()
            os.link(model_path("lstm"), folder / str(version) / "model.onnx")
            if version > 1:
                shutil.rmtree(folder / str(version - 1))
            daemon.process.send_signal(signal.SIGHUP)
            name = f"model/versions/{version}"
            daemon.wait_until(lambda name=name: daemon.client.post(name, body).status == 200)
            if version in (count // 10, count):
                time.sleep(2)  # idle memory is returned after a quiet second
                memory.append(daemon.memory_mb())
    early, late = memory
    growth = f"{figure(early)} to {figure(late)}"
    return [f"Resident MB from reload {count // 10:,} to reload {count:,} of the LSTM", growth]


def upkeep(scratch, options):
    rows = [*idle_rows(options.seconds * 2), reload_row(scratch, 10 if options.smoke else 1000)]
    return table(["Measure", "Result"], rows)


PARTS = {"http": against_fastapi, "batching": batching, "upkeep": upkeep}


def main():
    options = report.parse_parts(__doc__, PARTS, rounds=3, seconds=2)
    sections = {}
    with tempfile.TemporaryDirectory(dir=CACHE) as scratch:  # beside the zoo, for hard links
        for name in options.parts:
            report.progress(name)
            sections[name] = PARTS[name](scratch, options)
    report.publish(sections, options.full)


if __name__ == "__main__":
    main()
