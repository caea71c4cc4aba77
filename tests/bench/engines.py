"""Times onnxd beside ONNX Runtime and OpenVINO. A full run rewrites the figures in the docs."""

import argparse
import subprocess
import tempfile
from contextlib import ExitStack
from pathlib import Path

from support.models import machine_isas
from support.paths import BINARY, ROOT

from bench import attention, chart, generation, report, resources, speed
from bench.cases import CASES
from bench.contenders import CORES, Peer

PARTS = {
    "loading": resources.loading,
    "new-lengths": resources.new_lengths,
    "scaling": resources.scaling,
    "attention": attention.forms,
    "generation": lambda _, rounds: generation.rates(rounds),
}


def parse_options():
    parser = argparse.ArgumentParser(description=__doc__)
    names = f"only the cases whose name contains one of these; also {', '.join(PARTS)}"
    parser.add_argument("names", nargs="*", help=names)
    parser.add_argument("--quick", action="store_true", help="only onnxd and ONNX Runtime; for tuning")
    parser.add_argument("--threads", type=int, action="append", help="the default is 1, and all cores")
    parser.add_argument("--rounds", type=int, default=7, help="turns that each engine gets")
    parser.add_argument("--turn-ms", type=float, default=150, help="about how long a turn is timed for")
    parser.add_argument("--smoke", action="store_true", help="one run of each, to check the benchmark itself")
    parser.add_argument("--brief", action="store_true", help="3 rounds of 100 ms; it still publishes")
    parser.add_argument(
        "--against", type=Path, metavar="BINARY", help="another build of onnxd to time too; only printed"
    )
    options = parser.parse_args()
    if options.against and not options.against.is_file():
        parser.error(f"{options.against} is not a file")
    options.against = options.against and options.against.resolve()
    if options.brief:
        options.rounds, options.turn_ms = 3, 100
    options.full = not (options.names or options.quick or options.threads or options.smoke)
    options.threads = options.threads or sorted({1, CORES})
    options.least_runs = 2
    if options.smoke:
        options.rounds, options.turn_ms, options.least_runs = 1, 0, 1
    known = [case.name for case in CASES] + list(PARTS)
    if unknown := [word for word in options.names if not any(word in name for name in known)]:
        parser.error(f"nothing matches {', '.join(unknown)}. There are: {', '.join(known)}")
    return options


def chosen(name, options):
    return any(word in name for word in options.names) if options.names else True


def measure_speeds(scratch, options):
    results = []
    with ExitStack() as stack:
        engines = ["onnxruntime"] if options.quick else ["onnxruntime", "openvino"]
        peers = {engine: stack.enter_context(Peer(engine)) for engine in engines}
        for case in CASES:
            if chosen(case.name, options):
                results.append(speed.measure(case, peers, scratch, options))
                ratios = ", ".join(f"{results[-1].ratio(threads):.2f}x" for threads in options.threads)
                report.progress(f"{case.name}: {ratios}")
    return results


def core_peak():
    """One core's GFLOP/s just now, and the instruction set that reaches them."""
    isa = machine_isas()[-1].removesuffix("vnni")
    return float(subprocess.check_output([BINARY.with_name(f"peak-{isa}")])), isa


def speed_sections(results, options, earlier_peak):
    if options.quick:
        return {"speed": speed.short_table(results, options.threads)}
    peak, isa = max(earlier_peak, core_peak())  # a shared machine is often below its best
    machine = f"{report.setting('onnxruntime', 'openvino')} One core peaks at {peak:.0f} GFLOP/s ({isa})."
    machine += f" Each engine had {options.rounds} turns of about {options.turn_ms:g} ms."
    sections = {"summary": speed.summary(results, options.threads), "machine": machine}
    for threads in options.threads:
        headlines = speed.headline_table([r for r in results if r.case.headline], threads, peak)
        sections["one-thread" if threads == 1 else "all-cores"] = headlines
    return sections | {
        "others": speed.short_table([r for r in results if not r.case.headline], options.threads)
    }


def write_headlines(results, summary):
    rows = [(r.case.name, (r.ratio(1), r.ratio(CORES))) for r in results]
    report.PAGE.with_suffix(".svg").write_text(chart.draw([speed.threads_text(n) for n in (1, CORES)], rows))
    report.rewrite(ROOT / "README.md", {"speed": summary})


def main():
    options = parse_options()
    with tempfile.TemporaryDirectory() as scratch:
        peak = None if options.quick else core_peak()
        results = measure_speeds(scratch, options)
        sections = speed_sections(results, options, peak) if results else {}
        for name, measure in PARTS.items():
            if chosen(name, options) and (options.names or not options.quick):
                report.progress(name)
                sections[name] = measure(scratch, options.rounds)
    if options.against and results:
        report.publish({"against": speed.short_table(results, options.threads, "against")}, write=False)
    report.publish(sections, options.full)
    if options.full:
        write_headlines([result for result in results if result.case.headline], sections["summary"])


if __name__ == "__main__":
    main()
