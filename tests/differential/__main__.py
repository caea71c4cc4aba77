"""Tries random operators and graphs. Case N depends on N and the generators alone."""

import argparse
import collections
import itertools
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import onnx
from support.models import machine_isas

from differential.generators import case_for
from differential.rules import RULES
from differential.trial import Court


class Summary:
    def __init__(self):
        self.outcomes, self.comparisons, self.rules, self.unjudged, self.made = (
            collections.Counter() for _ in range(5)
        )

    def add(self, case, verdict):
        if verdict.problems:
            outcome = "unexplained"
        elif verdict.agreed:
            outcome = "confirmed"
            self.made.update(verdict.answers["onnxd"].operators - {node.op_type for node in case.nodes})
        else:
            outcome = "set aside by rules" if verdict.rules else "without a judge"
            self.unjudged[case.title] += 1
        self.outcomes[outcome] += 1
        self.comparisons.update(verdict.agreed + verdict.compared)
        self.rules.update(verdict.rules)

    def show(self, restarts):
        for rule in RULES:
            if self.rules[rule]:
                print(f"{self.rules[rule]:7} {rule.name} ({rule.judge}): {rule.reason}")
        print("Not confirmed:", listed(self.unjudged))
        print("Made by onnxd in confirmed cases:", listed(self.made))
        print("Comparisons:", listed(self.comparisons))
        print(f"Instruction sets: {', '.join(machine_isas())}. A judge crashed or hung {restarts} times.")
        kinds = ["confirmed", "set aside by rules", "without a judge", "unexplained"]
        print(f"{self.outcomes.total()} cases:", ", ".join(f"{self.outcomes[k]} {k}" for k in kinds))


def listed(counter):
    return ", ".join(f"{name} {count}" for name, count in counter.most_common()) or "none"


def brief(value):
    if not isinstance(value, np.ndarray):
        return str(value)[:60]
    return f"{value.dtype}{list(value.shape)}" + (f"={value.ravel().tolist()}" if value.size <= 4 else "")


def describe(seed, case):
    arguments = " ".join(f"{name}:{brief(value)}" for name, value in case.arguments.items())
    return f"case {seed}: {case.title}, opset {case.opset} {arguments}"


def show_in_full(case, verdict):
    print(onnx.printer.to_text(case.model()))
    for name, array in case.feeds.items():
        print(f"{name} = {array!r}")
    for who, answer in verdict.answers.items():
        print(f"{who}: {answer.refusal or answer.outputs}")


def parse_arguments():
    parser = argparse.ArgumentParser(prog="differential", description=__doc__)
    parser.add_argument("--cases", type=int, default=1000)
    parser.add_argument("--seed", type=int, default=0, help="of the first case")
    parser.add_argument("--seconds", type=float, default=float("inf"), help="ends the run early")
    parser.add_argument("--only", nargs="+", help="skips the seeds of other operators and kinds of graph")
    parser.add_argument(
        "--verbose", action="store_true", help="prints each model, its inputs and the answers"
    )
    return parser.parse_args()


def main():
    options, summary = parse_arguments(), Summary()
    deadline = time.monotonic() + options.seconds
    np.seterr(all="ignore")
    cases = ((seed, case) for seed in itertools.count(options.seed) if (case := case_for(seed, options.only)))
    with tempfile.TemporaryDirectory() as folder:
        court = Court(Path(folder))
        for seed, case in itertools.islice(cases, options.cases):
            if time.monotonic() > deadline:
                print(f"Out of time before case {seed}.")
                break
            verdict = court.try_case(case)
            summary.add(case, verdict)
            if verdict.problems or options.verbose:
                agreed = f"agreed: {' and '.join(verdict.agreed) or 'nobody'}"
                print(describe(seed, case), *verdict.problems, agreed, sep=" | ", flush=True)
            if options.verbose:
                show_in_full(case, verdict)
        ended_cleanly = court.close()
    summary.show(court.judges.restarts)
    return 0 if ended_cleanly and not summary.outcomes["unexplained"] else 1


sys.exit(main())
