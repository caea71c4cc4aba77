"""onnxd's engine in long-lived processes, one for each instruction set. runner.c states the protocol."""

import contextlib
import dataclasses
import functools
import subprocess

import onnx
from onnx import numpy_helper
from support.paths import BINARY

FLOAT_VARIANTS = ["optimized", "unoptimized", "threads", "openblas"]
VARIANTS = [*FLOAT_VARIANTS, "int8"]


@dataclasses.dataclass
class Answer:
    outputs: list | None = None
    refusal: str = ""
    batchable: bool = False
    operators: frozenset = frozenset()
    crashed: bool = False


def number(value):
    return value.to_bytes(8, "little")


def blob(data):
    return number(len(data)) + data


def encode_request(path, arrays):
    tensors = [blob(numpy_helper.from_array(array).SerializeToString()) for array in arrays]
    return b"".join([blob(bytes(path)), number(len(tensors)), *tensors])


@functools.lru_cache(8)
def decode_tensor(message):
    """Most variants give the same bytes."""
    return numpy_helper.to_array(onnx.TensorProto.FromString(message))


class Engine:
    def __init__(self, isa):
        self.isa = isa
        self.start()

    def start(self):
        command = [BINARY.parent / "differential_runner", self.isa]
        self.process = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE)

    def stop(self):
        """The exit status, which is how a sanitizer reports leaks."""
        self.process.communicate()
        return self.process.returncode

    def read(self, size):
        data = self.process.stdout.read(size)
        if len(data) < size:
            raise EOFError
        return data

    def read_number(self):
        return int.from_bytes(self.read(8), "little")

    def read_blob(self):
        return self.read(self.read_number())

    def read_value(self):
        if self.read_number():
            return numpy_helper.to_list(onnx.SequenceProto.FromString(self.read_blob()))
        return decode_tensor(self.read_blob())

    def read_answer(self):
        operators = frozenset(self.read_blob().decode().split())
        if refusal := self.read_blob().decode(errors="replace"):
            return Answer(refusal=refusal)
        batchable = bool(self.read_number())
        return Answer([self.read_value() for _ in range(self.read_number())], "", batchable, operators)

    def submit(self, variants, request):
        """A dead process shows in `collect`."""
        self.asked = sorted(variants, key=VARIANTS.index)
        with contextlib.suppress(BrokenPipeError):
            self.process.stdin.write(number(sum(1 << VARIANTS.index(name) for name in variants)) + request)
            self.process.stdin.flush()

    def collect(self):
        """The answers by variant."""
        try:
            return {variant: self.read_answer() for variant in self.asked}
        except EOFError:
            crash = Answer(refusal=f"onnxd ended with {self.stop()} on {self.isa}", crashed=True)
            self.start()
            return dict.fromkeys(self.asked, crash)

    def run(self, variant, request):
        self.submit([variant], request)
        return self.collect()[variant]
