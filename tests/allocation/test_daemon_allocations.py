"""Fails the Nth allocation of the whole daemon, for every N. The outcome must be the right answer or a
refusal that invites a retry; then the daemon must serve again, and hold no more blocks than before.

tests/unit/test_allocation_failure.c does the same for the engine alone, on every operator."""

import json
import socket
import subprocess

import numpy as np
import onnx
from allocation import subjects
from allocation.failing import FAILING_BINARY
from allocation.sweeping import RELOAD, assert_ended_cleanly, attempt, reload, sweep, sweeps
from support.daemon import PATIENCE, clean_environment, wait_until
from support.launch import free_port
from support.models import run_ort
from support.protocols import PROTOCOLS, Message
from support.wire import field

from server import samples


class Exam:
    """A model's request in one protocol, and ONNX Runtime's answer."""

    def __init__(self, subject, protocol, name="m"):
        self.model, self.feeds = subject()
        self.protocol, self.message = protocol, protocol.encode(name, self.feeds)
        outputs = [
            [list(row.values()) for row in y] if isinstance(y, list) else y
            for y in run_ort(self.model, self.feeds)
        ]
        self.expected = {
            port.name: np.array(y) for port, y in zip(self.model.graph.output, outputs, strict=True)
        }

    def check(self, answer):
        assert answer.status == 200, answer.error
        outputs = self.protocol.decode(answer, list(self.expected))
        assert outputs.keys() == self.expected.keys()
        for name, want in self.expected.items():
            got = outputs[name]
            assert got.shape == want.shape, name
            assert np.allclose(got, want, 1e-3, 1e-4) if want.dtype.kind == "f" else (got == want).all(), name


@sweeps(subjects.SUBJECTS)
def test_a_load_and_its_first_request(root, daemon, allocator, caller, case):
    exam = Exam(case, PROTOCOLS["columns"])
    sweep_a_load(daemon, allocator, caller, exam, {root / "m.onnx": exam.model.SerializeToString()})


@sweeps([subjects.weighted], (subjects.weighted, "once"))
def test_a_load_with_settings_external_data_and_a_self_test(tmp_path, root, daemon, allocator, caller, case):
    exam, saved = Exam(case, PROTOCOLS["protobuf"], "m/labels/stable"), tmp_path / "saved"
    version = saved / "m" / "1"
    (version / "test_data_set_0").mkdir(parents=True)
    (saved / "m" / "onnxd.json").write_text('{"versions": [1], "labels": {"stable": 1}}')
    onnx.save(exam.model, version / "model.onnx", save_as_external_data=True, size_threshold=0)
    for name, x in ("input_0", exam.feeds["x"]), ("output_0", exam.expected["y"]):
        onnx.save_tensor(onnx.numpy_helper.from_array(x), version / "test_data_set_0" / f"{name}.pb")
    files = {root / path.relative_to(saved): path.read_bytes() for path in saved.rglob("*") if path.is_file()}
    sweep_a_load(daemon, allocator, caller, exam, files)


def sweep_a_load(daemon, allocator, caller, exam, files):
    def write_files():
        for path, content in files.items():
            samples.put(path, content)

    def load_and_ask():
        attempt(caller, RELOAD)
        if answer := attempt(caller, exam.message, refusals=[404]):
            exam.check(answer)

    def retry_and_unload():
        reload(caller)
        exam.check(caller.send(exam.message))
        for path in files:
            path.unlink()
        reload(caller)

    sweep(daemon, allocator, load_and_ask, retry_and_unload, write_files)


@sweeps(PROTOCOLS, ("columns", "for good"), ("v2-grpc", "once"))
def test_a_request(root, daemon, allocator, caller, case):
    """Compressed, it is decoded by a worker. Otherwise that is done on the I/O thread."""
    exam = Exam(subjects.mixed, PROTOCOLS[case])
    samples.put(root / "m.onnx", exam.model)
    reload(caller)

    def ask():
        for how in {}, {"compressed": True, "chunked": True}:
            if answer := attempt(caller, exam.message, **how):
                exam.check(answer)
        attempt(caller, exam.protocol.encode("m", {"nobody": exam.feeds["x"]}), refusals=[400])

    sweep(daemon, allocator, ask, lambda: exam.check(caller.send(exam.message)))


NAMED = field(1, b"m")
DESCRIPTIONS = {  # paths and bodies
    **dict.fromkeys(["/v1/models", "/v1/models/m", "/v1/models/m/metadata", "/openapi.json"]),
    **dict.fromkeys(["/v2", "/v2/models/m", "/v2/models/m/config", "/v2/models/m/stats"]),
    "/v2/repository/index": b"{}",
    "/inference.GRPCInferenceService/ModelMetadata": NAMED,
    "/inference.GRPCInferenceService/ModelConfig": NAMED,
    "/inference.GRPCInferenceService/ModelStatistics": NAMED,
    "/inference.GRPCInferenceService/RepositoryIndex": b"",
    "/tensorflow.serving.ModelService/GetModelStatus": field(1, NAMED),
    "/tensorflow.serving.PredictionService/GetModelMetadata": field(1, NAMED) + field(2, b"signature_def"),
}


@sweeps(DESCRIPTIONS, ("/v1/models/m", "once"))
def test_a_description_is_whole_or_refused(root, daemon, allocator, caller, case):
    message = Message(case, DESCRIPTIONS[case], over_grpc="Service/" in case)
    samples.put(root / "m.onnx", subjects.mixed()[0])
    reload(caller)
    whole = caller.send(message)
    assert whole.status == 200, whole

    def ask():
        answer = attempt(caller, message)
        assert not answer or answer.body == whole.body

    sweep(daemon, allocator, ask, lambda: caller.send(message))


def listens(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


@sweeps(["--lazy-load"])
def test_starting(tmp_path, root, allocator, case):
    """It gets as far as listening, or ends with a message."""
    samples.put(root / "m.onnx", samples.plus(1))
    (tmp_path / "keys").write_text("one\ntwo\n")
    settings = {"models": str(root), "api_keys_file": str(tmp_path / "keys"), "cors_origins": ["a", "b"]}
    (tmp_path / "c.json").write_text(json.dumps(settings | {"grpc_port": 0, "threads": 2}))
    command, log = [FAILING_BINARY, "serve", "--config", tmp_path / "c.json", case], tmp_path / "log"
    for failing in allocator.each_allocation():
        with log.open("w") as out, failing:
            port = free_port()
            process = subprocess.Popen(
                command, stderr=out, env=clean_environment(ONNXD_PORT=port, **allocator.env)
            )
            try:
                wait_until(lambda p=process, port=port: p.poll() is not None or listens(port))
                process.terminate()
                status, said = process.wait(PATIENCE), log.read_text()
            finally:
                process.kill()
            assert_ended_cleanly(status, said)
