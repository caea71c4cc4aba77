"""The time of one run in onnxd and in its peers, and the tables of it."""

import statistics
import subprocess
from collections import defaultdict
from dataclasses import dataclass, field
from functools import partial

from support.models import machine_isas
from zoo.catalog import model_path
from zoo.oracle import peer_model_path

from bench.cases import Case, is_classical
from bench.contenders import bench_onnxd, interleave, save_feeds
from bench.report import figure, progress, speedup, table

PEERS = {"onnxruntime": "ORT", "openvino": "OpenVINO"}
ROUTES = {"avx2": ("--isa", "avx2"), "openblas": ("--gemm", "openblas")}
SLOW_MS = 150  # a run this long averages out noise by itself, so it gets a round less of more than three


@dataclass
class Result:
    case: Case
    gflop: float
    times: dict = field(default_factory=dict)  # (contender, threads) -> milliseconds in each round

    def ms(self, contender, threads):
        times = self.times.get((contender, threads))
        return times and statistics.median(times)

    def faster_peer(self, threads):
        return min(
            (peer for peer in PEERS if self.ms(peer, threads)), key=lambda peer: self.ms(peer, threads)
        )

    def ratio(self, threads, contender="onnxd", peer=None):
        """The rounds' median of the contender's speed as a multiple of a peer's, by default the faster."""
        ours, theirs = (
            self.times.get((name, threads)) for name in (contender, peer or self.faster_peer(threads))
        )
        return ours and theirs and statistics.median(t / o for o, t in zip(ours, theirs, strict=True))


def load_peers(case, peers, folder, threads):
    """Those that take part. Only OpenVINO may fail: it lacks some operators, such as all of ai.onnx.ml."""
    loaded = {}
    for name, peer in peers.items():
        error = peer.load(peer_model_path(case.model), folder, threads).get("error")
        if not error:
            loaded[name] = peer
        elif name == "onnxruntime":
            raise RuntimeError(error)
        else:
            progress(f"{name} cannot run {case.name}: {error[-120:]}")
    return loaded


def can_run(binary, model, folder):
    try:
        bench_onnxd(model, [folder], 1, 1, binary=binary)
    except subprocess.CalledProcessError:
        return False
    return True


def measure(case, peers, scratch, options):
    model, folder = model_path(case.model), save_feeds(scratch, case.feeds())
    precision = ("--precision", case.precision)
    trial = bench_onnxd(model, [folder], 1, 1, "--profile", *precision)
    result = Result(case, sum(row["gflops"] * row["ms"] for row in trial["operators"]) / 1e3)
    runs = int(min(max(options.turn_ms / trial["median_ms"], options.least_runs), 2000))
    rounds = options.rounds - (trial["median_ms"] > SLOW_MS and options.rounds > 3)
    has_other_build = options.against and can_run(options.against, model, folder)

    def time_onnxd(*arguments, **build):
        return bench_onnxd(model, [folder], runs, *arguments, **build)["median_ms"]

    for threads in options.threads:
        turns = {"onnxd": partial(time_onnxd, threads, *precision)}
        turns |= {name: partial(p.time, runs) for name, p in load_peers(case, peers, folder, threads).items()}
        if has_other_build:
            turns["against"] = partial(time_onnxd, threads, binary=options.against)
        if case.headline and threads == 1 and not options.quick:
            routes = [route for route in ROUTES if route != "avx2" or "avx2" in machine_isas()]
            turns |= {route: partial(time_onnxd, 1, *precision, *ROUTES[route]) for route in routes}
        result.times |= {(name, threads): times for name, times in interleave(turns, rounds).items()}
    return result


def threads_text(threads):
    return f"{threads} thread{'s' * (threads > 1)}"


def headline_table(results, threads, peak):
    headings = ["Case", "onnxd ms", *(f"{name} ms" for name in PEERS.values()), "vs the faster", "Of peak"]
    routes = ROUTES if threads == 1 else {}
    rows = []
    for result in results:
        share = result.gflop / result.ms("onnxd", threads) * 1e3 / (peak * threads)
        rows.append(
            [result.case.name, *(figure(result.ms(name, threads)) for name in ("onnxd", *PEERS))]
            + [speedup(result.ratio(threads)), f"{share:.0%}" if share >= 0.005 else "–"]
            + [speedup(result.ratio(1, route)) for route in routes]
        )
    return table(headings + [f"With `{' '.join(flags)}`" for flags in routes.values()], rows)


def short_table(results, thread_counts, peer=None):
    headings, rows = ["Case"], [[r.case.name] for r in results]
    for threads in thread_counts:
        headings += [
            f"{threads_text(threads)}: onnxd ms",
            "Other build ms" if peer else "Faster peer ms",
            "Speed",
        ]
        for row, result in zip(rows, results, strict=True):
            other = peer or result.faster_peer(threads)
            label = "" if peer else f" ({PEERS[other]})"
            row += [figure(result.ms("onnxd", threads)), figure(result.ms(other, threads)) + label]
            row.append(speedup(result.ratio(threads, peer=other)))
    return table(headings, rows)


def mean_speed(results, threads):
    """Each model counts once, however many cases it has."""
    ratios = defaultdict(list)
    for result in results:
        ratios[result.case.model].append(result.ratio(threads))
    return statistics.geometric_mean(map(statistics.geometric_mean, ratios.values()))


def summary(results, thread_counts):
    """The means leave out the cases in which onnxd is asked for less precision than its peers."""
    equal = [r for r in results if r.case.precision == "file"]
    groups = {
        "The whole zoo": equal,
        "Its neural networks": [r for r in equal if not is_classical(r.case.model)],
        "Its trees, SVMs and pipelines": [r for r in equal if is_classical(r.case.model)],
    }
    rows = [
        [name, len({r.case.model for r in group}), *(speedup(mean_speed(group, t)) for t in thread_counts)]
        for name, group in groups.items()
        if group
    ]
    losses = [
        f"{r.case.name} on {threads_text(t)} ({r.ratio(t):.2f}x)"
        for r in results
        for t in thread_counts
        if r.ratio(t) < 1
    ]
    headings = ["Geometric mean against the faster peer", "Models", *map(threads_text, thread_counts)]
    return f"{table(headings, rows)}\n\nLosses: {', '.join(losses) or 'none'}."
