"""The time of one run in onnxd and in its peers, and the tables of it."""

import statistics
from dataclasses import dataclass, field
from functools import partial

from support.models import machine_isas
from zoo.catalog import model_path
from zoo.oracle import peer_model_path

from bench.cases import Case
from bench.contenders import CORES, bench_onnxd, interleave, save_feeds
from bench.report import figure, progress, speedup, table

ROUTES = {"avx2": ("--isa", "avx2"), "openblas": ("--gemm", "openblas")}
SLOW_MS = 150  # a run this long averages out noise by itself, so it gets a round less


@dataclass
class Result:
    case: Case
    gflop: float
    times: dict = field(default_factory=dict)  # (contender, threads) -> milliseconds in each round

    def ms(self, contender, threads):
        times = self.times.get((contender, threads))
        return times and statistics.median(times)

    def ratio(self, threads, contender="onnxd", peer="onnxruntime"):
        """The median over the rounds of the contender's speed as a multiple of the peer's."""
        ours, theirs = self.times.get((contender, threads)), self.times.get((peer, threads))
        return ours and theirs and statistics.median(t / o for o, t in zip(ours, theirs, strict=True))


def load_peers(case, peers, folder, threads):
    """Those that take part. Only OpenVINO may fail: it has no ai.onnx.ml operators."""
    loaded = {}
    for name, peer in peers.items():
        if name == "onnxruntime" or case.headline:
            error = peer.load(peer_model_path(case.model), folder, threads).get("error")
            if not error:
                loaded[name] = peer
            elif name == "onnxruntime":
                raise RuntimeError(error)
            else:
                progress(f"{name} cannot run {case.name}: {error[-120:]}")
    return loaded


def measure(case, peers, scratch, options):
    model, folder = model_path(case.model), save_feeds(scratch, case.feeds())
    trial = bench_onnxd(model, [folder], 1, 1, "--profile")
    result = Result(case, sum(row["gflops"] * row["ms"] for row in trial["operators"]) / 1e3)
    runs = int(min(max(options.turn_ms / trial["median_ms"], options.least_runs), 2000))
    rounds = max(options.rounds - (trial["median_ms"] > SLOW_MS), 1)

    def time_onnxd(threads, *flags):
        return bench_onnxd(model, [folder], runs, threads, "--precision", case.precision, *flags)["median_ms"]

    for threads in options.threads:
        turns = {"onnxd": partial(time_onnxd, threads)}
        turns |= {name: partial(p.time, runs) for name, p in load_peers(case, peers, folder, threads).items()}
        if case.headline and threads == 1 and not options.quick:
            routes = [route for route in ROUTES if route != "avx2" or "avx2" in machine_isas()]
            turns |= {route: partial(time_onnxd, 1, *ROUTES[route]) for route in routes}
        result.times |= {(name, threads): times for name, times in interleave(turns, rounds).items()}
    return result


def headline_table(results, threads, peak):
    headings = ["Case", "onnxd ms", "ORT ms", "OpenVINO ms", "Target", "vs ORT", "vs OpenVINO", "Of peak"]
    if threads == 1:
        headings += [f"`{' '.join(flags)}` vs ORT" for flags in ROUTES.values()]
    rows = []
    for result in results:
        case, share = result.case, result.gflop / result.ms("onnxd", threads) * 1e3 / (peak * threads)
        row = [
            case.name,
            *(figure(result.ms(name, threads)) for name in ("onnxd", "onnxruntime", "openvino")),
        ]
        row += [f"{case.target:g}x", speedup(result.ratio(threads), case.target)]
        row += [speedup(result.ratio(threads, peer="openvino")), f"{share:.0%}" if share >= 0.005 else "–"]
        if threads == 1:
            floor = case.openblas_target
            row.append(speedup(result.ratio(1, "avx2")))
            row.append(
                speedup(result.ratio(1, "openblas"), floor) + (f", target {floor:g}x" if floor else "")
            )
        rows.append(row)
    return table(headings, rows)


def short_table(results, thread_counts):
    headings, rows = ["Case", "Target"], [[r.case.name, f"{r.case.target:g}x"] for r in results]
    for threads in thread_counts:
        headings += [f"{threads} thread{'s' * (threads > 1)}: onnxd ms", "ORT ms", "vs ORT"]
        for row, result in zip(rows, results, strict=True):
            row += [figure(result.ms("onnxd", threads)), figure(result.ms("onnxruntime", threads))]
            row.append(speedup(result.ratio(threads), result.case.target))
    return table(headings, rows)


def readme_table(results):
    rows = [[r.case.name, speedup(r.ratio(1)), speedup(r.ratio(CORES))] for r in results]
    return table(["Model and input size", "1 thread", f"{CORES} threads"], rows)
