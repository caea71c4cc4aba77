"""The fuzzer explores an operator only from a seed that runs it."""

import os
import subprocess

from support.paths import BINARY
from support.schemas import catalogue

from fuzz.seeds import model, write_seeds


def operators_in(graph):
    for node in graph.node:
        yield node.domain or "ai.onnx", node.op_type
        for attribute in node.attribute:
            yield from operators_in(attribute.g)


def test_every_operator_has_a_seed():
    seeded = {operator for seed in model.models() for operator in operators_in(seed.graph)}
    assert {(entry["module"], entry["name"]) for entry in catalogue()} - seeded == set()


def test_every_seed_gives_an_answer(tmp_path):
    seeds = write_seeds("model", tmp_path)
    command = [BINARY.parent / "fuzz" / "fuzz_model", *seeds]
    done = subprocess.run(command, capture_output=True, text=True, env=os.environ | {"FUZZ_VERBOSE": "1"})
    assert done.returncode == 0, done.stderr[-6000:]
    assert seeds and set(map(str, seeds)) <= set(done.stderr.splitlines())
    messages = set(done.stderr.splitlines()) - set(map(str, seeds))
    assert {message for message in messages if "deadline" not in message} == set()
