"""Holds onnxd's answer for one case against its own other ways of running it, and against the judges.

A case counts only if a judge's answer matched. A rule sets an answer aside, and confirms nothing."""

import dataclasses

import numpy as np
from support.halves import narrowed
from support.models import machine_isas

from differential.compare import Closeness, difference
from differential.draw import between, pick
from differential.engines import FLOAT_VARIANTS, Answer, Engine, encode_request
from differential.judges import ORT, REFERENCE, TEXT, Judges
from differential.rules import explanation
from differential.text import TRANSCRIBED


@dataclasses.dataclass
class Verdict:
    answers: dict = dataclasses.field(default_factory=dict)  # by who gave them
    agreed: list = dataclasses.field(default_factory=list)  # judges
    compared: list = dataclasses.field(default_factory=list)  # onnxd's own other runs
    rules: list = dataclasses.field(default_factory=list)
    problems: list = dataclasses.field(default_factory=list)


def disagreement(own, other, closeness):
    if own.crashed or other.crashed:
        return own.refusal if own.crashed else other.refusal
    if own.refusal or other.refusal:
        return None if own.refusal and other.refusal else f"only one refuses: {own.refusal or other.refusal}"
    return difference(own.outputs, other.outputs, closeness)


def may_be_joined(case):
    """Whether the server would join this request with another, if the model allows."""
    lengths = {x.shape[0] if x.ndim else 0 for x in case.feeds.values()}
    return len(lengths) == 1 and 0 not in lengths


class Court:
    def __init__(self, folder):
        self.path = folder / "model.onnx"
        self.judges = Judges()
        self.engines = [Engine(isa) for isa in machine_isas()]

    def close(self):
        """Whether every engine ended cleanly."""
        self.judges.stop()  # first, because a restarted worker holds the engines' pipes open
        return not any([engine.stop() for engine in self.engines])

    def try_case(self, case):
        verdict, message = Verdict(), case.model().SerializeToString()
        self.path.unlink(missing_ok=True)  # some file systems flush a file that is overwritten
        self.path.write_bytes(message)
        judged = case.source or case
        if case.source:
            message = judged.model().SerializeToString()
        self.judges.submit([ORT, REFERENCE] if case.suits_reference else [ORT], message, judged)
        self.compare_own_runs(case, verdict)
        for judge, answer in self.judges.collect().items():
            if case.source and answer.outputs:
                answer.outputs = narrowed(answer.outputs, case.half)
            verdict.answers[judge] = answer
            self.weigh(judge, case, verdict)
        if case.title in TRANSCRIBED and not case.source and (ORT not in verdict.agreed or verdict.rules):
            verdict.answers[TEXT] = Answer(TRANSCRIBED[case.title](case.arguments)[: len(case.outputs)])
            self.weigh(TEXT, case, verdict)
        return verdict

    def weigh(self, judge, case, verdict):
        own, theirs = verdict.answers["onnxd"], verdict.answers[judge]
        if theirs.refusal:
            return
        if not (found := disagreement(own, theirs, case.closeness)):
            verdict.agreed.append(judge)
        elif rule := explanation(judge, case, own, theirs):
            verdict.rules.append(rule)
        else:
            verdict.problems.append(f"{judge}: {found}")

    def compare_own_runs(self, case, verdict):
        request = encode_request(self.path, case.feeds.values())
        main = pick(*self.engines, *self.engines[1:])
        for engine in self.engines:
            engine.submit(FLOAT_VARIANTS if engine is main else ["optimized"], request)
        answers = {
            (engine, variant): answer
            for engine in self.engines
            for variant, answer in engine.collect().items()
        }
        own = verdict.answers["onnxd"] = answers.pop((main, "optimized"))
        for (engine, variant), answer in answers.items():
            verdict.compared.append(variant if engine is main else "another ISA")
            if found := disagreement(own, answer, case.closeness):
                verdict.problems.append(f"{main.isa} against {engine.isa}, {variant}: {found}")
        if own.batchable and may_be_joined(case):
            self.compare_batch(case, main, verdict)
        if case.suits_int8:
            rounded = main.run("int8", request)
            verdict.compared += ["int8"] * bool(disagreement(own, rounded, case.closeness))
            if found := disagreement(own, rounded, Closeness.INT8):
                verdict.problems.append(f"{main.isa} against itself at 8 bits: {found}")

    def compare_batch(self, case, engine, verdict):
        """Joins the case with a request that has its values in other places, and possibly fewer rows."""
        first = list(case.feeds.values())
        rows = between(1, len(first[0]))
        second = [np.roll(x, 1)[:rows] for x in first]
        alone = engine.run("optimized", encode_request(self.path, second))
        if alone.refusal:
            verdict.problems += [alone.refusal] * alone.crashed
            return
        joined = [np.concatenate(pair) for pair in zip(first, second, strict=True)]
        batch = engine.run("threads", encode_request(self.path, joined))
        verdict.compared.append("batched")
        found = batch.refusal
        if not found:
            parts = [np.split(y, [len(first[0])]) for y in batch.outputs]
            expected = list(zip(verdict.answers["onnxd"].outputs, alone.outputs, strict=True))
            found = difference(parts, expected, case.closeness)
        if found:
            verdict.problems.append(f"batched against alone: {found}")
