"""Mixed models, protocols, bad requests, disconnects, reloads, overload and roll-outs, on loopback.

It fails on a wrong or missing answer, a descriptor left open, growing memory or a sanitizer's report."""

import argparse
import sys
import time
from statistics import median

from soak.pressure import press
from soak.questions import Questions
from soak.rounds import memory_at_rest, soaking

ROUND_SECONDS = 60
FEWEST_ROUNDS = 8
MOST_GROWTH_MB = 4


def growth(samples):
    """From the second quarter to the last. In the first, caches are still filling."""
    quarter = len(samples) // 4
    return median(samples[-quarter:]) - median(samples[quarter : 2 * quarter])


def report(soak, resident):
    for name, count in sorted(soak.counts.items()):
        print(f"{count:9} {name}")
    print(f"CPU seconds: {soak.daemon_cpu_seconds():.0f} in the daemon, {time.process_time():.0f} in clients")
    print(f"MiB: {growth(resident):+.1f} at rest, and a peak of {soak.daemon.memory_mb('VmHWM'):.0f}")
    if soak.daemon.is_sanitized():
        print("memory is not judged, because sanitizers keep freed blocks")
    elif growth(resident) > MOST_GROWTH_MB:
        sys.exit("memory grows")


def main():
    parser = argparse.ArgumentParser(prog="soak", description=__doc__)
    parser.add_argument("--seconds", type=float, default=1200)
    parser.add_argument("--cores", type=float, default=1 / 3, help="for the daemon and its clients together")
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    rounds, resident = max(FEWEST_ROUNDS, round(options.seconds / ROUND_SECONDS)), []
    with soaking(Questions(transformers=True), options.seed) as soak:
        start = time.monotonic()
        for _ in range(rounds):
            soak.run_round(options.seconds / rounds, options.cores)
            press(soak)
            resident.append(memory_at_rest(soak.daemon))
            progress = f"{time.monotonic() - start:5.0f} s: {soak.counts['answers checked']} answers"
            print(f"{progress}, {resident[-1]:.1f} MiB, {soak.descriptors()} descriptors", flush=True)
        report(soak, resident)
    print("passed")


if __name__ == "__main__":
    main()
