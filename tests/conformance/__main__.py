"""Runs ONNX's backend tests through `onnxd run`, with and without --no-optimize.

    python tests/conformance [PATTERN] [--jobs N] [--mode plain] [--verbose] [--flags='--isa avx2']

TEST_BINARY chooses the build.
"""

import argparse
import os
import re
import shlex
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

sys.path[0] = str(Path(__file__).resolve().parents[1])
# Spares NumPy and every onnxd the start of BLAS threads that neither uses.
os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")

from conformance.cases import find_cases  # noqa: E402
from conformance.judge import judge, read_exclusions  # noqa: E402

MODES = {"optimized": [], "plain": ["--no-optimize"]}
LINE_LIMIT = 240


def parse_arguments():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("pattern", nargs="?", default="", help="searched for in onnx/node/test_add and so on")
    parser.add_argument("-j", "--jobs", type=int, default=len(os.sched_getaffinity(0)))
    parser.add_argument("--mode", choices=MODES, help="only this one")
    parser.add_argument("--flags", type=shlex.split, default=[], help="more flags for onnxd")
    parser.add_argument("-v", "--verbose", action="store_true", help="whole messages, and each case's folder")
    return parser.parse_args()


def report(case, faults, modes, verbose):
    """One line for a case, unless it fails differently in each mode."""
    if len(faults) == len(modes) and len(set(faults.values())) == 1:
        faults = {"": faults[modes[0]]}
    for mode, fault in faults.items():
        line = f"FAIL {case.name}{f' [{mode}]' if mode else ''} {fault.kind}: {fault.text}"
        print(f"{line}\n  in {case.folder}" if verbose else " ".join(line.split())[:LINE_LIMIT], flush=True)


def main():
    arguments = parse_arguments()
    every_case, exclusions = find_cases(), read_exclusions()
    if unknown := exclusions.keys() - {case.name for case in every_case}:
        sys.exit(f"exclusions.toml names cases that do not exist: {', '.join(sorted(unknown))}")
    cases = [case for case in every_case if re.search(arguments.pattern, case.name)]
    if not cases:
        sys.exit(f"no case matches {arguments.pattern!r}")
    modes = [arguments.mode] if arguments.mode else list(MODES)

    def faults_by_mode(case):
        faults = {
            mode: judge(case, MODES[mode] + arguments.flags, exclusions.get(case.name)) for mode in modes
        }
        return {mode: fault for mode, fault in faults.items() if fault}

    passed = failed = excluded = 0
    with ThreadPoolExecutor(arguments.jobs) as pool:
        for case, faults in zip(cases, pool.map(faults_by_mode, cases), strict=True):
            if faults:
                report(case, faults, modes, arguments.verbose)
                failed += 1
            elif case.name in exclusions:
                excluded += 1
            else:
                passed += 1
    print(f"{passed} passed, {failed} failed, {excluded} excluded")
    sys.exit(1 if failed else 0)


main()
