"""Load time and memory, the cost of a new shape, and how both grow with the work."""

import json
import statistics
import time
from functools import partial

import numpy as np
import onnx
from onnx import helper
from support.daemon import Daemon
from support.models import make_model
from support.paths import DEMO
from zoo import inputs
from zoo.catalog import model_path

from bench.cases import LOAD_CASES
from bench.contenders import CORES, Peer, bench_onnxd, interleave, median_of, save_feeds
from bench.report import figure, judged, speedup, table


def load_in_new_peer(model, folder):
    with Peer("onnxruntime") as peer:
        return peer.load(model, folder, CORES)


def loading(scratch, rounds):
    rows = []
    for case in LOAD_CASES:
        model, folder = model_path(case.model), save_feeds(scratch, case.feeds())
        turns = {
            "onnxd": partial(bench_onnxd, model, [folder], 1, CORES),
            "peer": partial(load_in_new_peer, model, folder),
        }
        ours, theirs = interleave(turns, rounds).values()
        our_ms, their_ms = median_of(ours, "first_answer_ms"), median_of(theirs, "first_answer_ms")
        our_mb, their_mb = median_of(ours, "peak_rss_mb"), median_of(theirs, "peak_rss_mb")
        rows.append(
            [case.name, figure(our_ms), figure(their_ms)]
            + [speedup(their_ms / our_ms), judged(figure(our_mb), our_mb <= their_mb)]
            + [figure(their_mb), figure(median_of(ours, "model_mb"))]
        )
    headings = ["Case", "onnxd ms", "ORT ms", "vs ORT", "onnxd peak MB", "ORT peak MB", "onnxd weights MB"]
    return table(headings, rows)


def new_lengths(scratch, rounds):
    """`onnxd bench` makes four untimed runs, so four other lengths go first and each timed one is new."""
    model, rows = model_path("minilm"), []
    for middle in (16, 128):
        lengths = [*range(middle + 7, middle + 3, -1), *range(middle - 3, middle + 4)]
        folders = [save_feeds(scratch, inputs.sentences(1, length)) for length in lengths]
        timed = folders[4:]
        turns = {
            "new": partial(bench_onnxd, model, folders, len(timed), 1),
            "warm": partial(bench_onnxd, model, timed, 5 * len(timed), 1),
        }
        new, warm = (median_of(results, "median_ms") for results in interleave(turns, rounds).values())
        rows.append([f"{middle - 3} to {middle + 3}", figure(new), figure(warm), f"{new / warm - 1:+.0%}"])
    return table(["MiniLM tokens", "New length ms", "Seen before ms", "Cost"], rows)


def run_cost(model, folder, runs, field):
    report = bench_onnxd(model, [folder], runs, 1)
    return {"ms": report[field], "mb": report["peak_rss_mb"]}


def batch_work(model, make_feeds, scratch, size):
    return partial(run_cost, model_path(model), save_feeds(scratch, make_feeds(size)), 3, "median_ms")


def chain_work(field, scratch, size):
    """A chain of residual blocks of four nodes, each block with weights of its own."""
    nodes, weights = [], {}
    for i in range(size // 4):
        weights[f"w{i}"] = inputs.normal(16, 16, seed=i) / 16
        nodes += [
            helper.make_node("MatMul", [f"x{i}", f"w{i}"], [f"p{i}"]),
            helper.make_node("Tanh", [f"p{i}"], [f"t{i}"]),
            helper.make_node("Add", [f"t{i}", f"x{i}"], [f"s{i}"]),
            helper.make_node("Softmax", [f"s{i}"], [f"x{i + 1}"]),
        ]
    feeds = {"x0": inputs.normal(4, 16)}
    folder = save_feeds(scratch, feeds)
    onnx.save(make_model(nodes, feeds, [f"x{size // 4}"], weights), folder / "model.onnx")
    return partial(run_cost, folder / "model.onnx", folder, 9, field)


def request_cost(body):
    with Daemon("--models", DEMO, "--threads", 1) as daemon:
        times = []
        for _ in range(3):
            start = time.perf_counter()
            daemon.client.post("digits", body).ok()
            times.append((time.perf_counter() - start) * 1e3)
        return {"ms": statistics.median(times), "mb": daemon.memory_mb("VmHWM")}


def body_work(scratch, size):
    pixels = np.round(inputs.normal(size, 64).astype(float), 4)
    return partial(request_cost, json.dumps({"instances": pixels.tolist()}).encode())


WORK = [
    ("ResNet-18 batch", 1, partial(batch_work, "resnet18", inputs.images)),
    ("MiniLM batch, 32 tokens", 2, partial(batch_work, "minilm", partial(inputs.sentences, length=32))),
    ("Rows in a JSON request", 5000, body_work),
    ("Nodes, load to first answer", 4000, partial(chain_work, "first_answer_ms")),
    ("Nodes, one run", 4000, partial(chain_work, "median_ms")),
]


def scaling(scratch, rounds):
    rows = []
    for name, size, prepare in WORK:
        small, large = interleave({n: prepare(scratch, n) for n in (size, 10 * size)}, rounds).values()
        row = [f"{name}: {size:,} to {10 * size:,}"]
        for field in ("ms", "mb"):
            before, after = median_of(small, field), median_of(large, field)
            row += [f"{figure(before)} to {figure(after)}", f"{after / before:.1f}x"]
        rows.append(row)
    return table(["Ten times the work", "ms", "Growth", "Peak MB", "Growth"], rows)
