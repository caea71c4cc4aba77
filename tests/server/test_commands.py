"""The command line, the settings and predict.proto."""

import json
import re
import subprocess

import numpy as np
import onnx
import pytest
from google.protobuf import descriptor_pb2
from onnx import numpy_helper
from support.daemon import Daemon, clean_environment
from support.paths import BINARY, ROOT

from server import samples


def onnxd(*arguments, status=0, stdin=None, **variables):
    """The standard output if it is to succeed, otherwise the standard error."""
    command = [BINARY, *map(str, arguments)]
    done = subprocess.run(
        command, input=stdin, capture_output=True, env=clean_environment(**variables), timeout=300
    )
    assert done.returncode == status and b"Sanitizer" not in done.stderr, done.stderr
    return done.stderr.decode() if status else done.stdout


@pytest.mark.parametrize(
    ("arguments", "variables", "words"),
    [
        ([], {}, "onnxd serve"),
        (["srve"], {}, "onnxd serve"),
        (["serve"], {}, "--models"),
        (["serve", "m", "--prot", "1"], {}, "did you mean --port?"),
        (["serve", "m", "--port"], {}, "needs a value"),
        (["serve", "m", "--port=70000"], {}, "from 0 to 65535"),
        (["serve", "m", "--batching", "yes"], {}, "auto|on|off"),
        (["serve", "m", "--tls-cert", "c"], {}, "--tls-key"),
        (["serve", "m"], {"ONNXD_MAX_QEUE": 1}, "did you mean ONNXD_MAX_QUEUE?"),
        (["serve", "m"], {"ONNXD_THREADS": "two"}, "ONNXD_THREADS: expected a whole number"),
        (["run", "m"], {}, "--inputs"),
        (["bench", "a", "b"], {}, "one model"),
    ],
)
def test_wrong_usage(arguments, variables, words):
    assert words in onnxd(*arguments, status=2, **variables)


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ('{"max_quue": 1}', "did you mean max_queue?"),
        ('{"port": 1.5}', '"port": expected a whole number'),
        ('{"port": 1, "port": 2}', "twice"),
        ('{\n"port": 1,\n}', "line 3"),
        ('{"port": 1,}\n', """line 1, near '{"port": 1,}'"""),
        ("", "the file is empty"),
        ('{"port": 1}'.encode("utf-16"), "not UTF-16"),
        ('{"models": ["a"]}', "a string"),
    ],
)
def test_wrong_config(tmp_path, text, words):
    (tmp_path / "c.json").write_bytes(text.encode() if isinstance(text, str) else text)
    assert words in onnxd("serve", "m", "--config", tmp_path / "c.json", status=2)


def test_flags_override_variables_which_override_the_file(tmp_path, sample_repository):
    config = tmp_path / "c.json"
    config.write_text('\ufeff{"threads": 3,\r\n"poll_ms": "5", "api-keys": ["a"], "no_optimize": true}')
    kubernetes = {
        "ONNXD_PORT": "tcp://127.0.0.1:8501",
        "ONNXD_SERVICE_PORT": 8501,
        "ONNXD_PORT_8501_TCP_PORT": 8501,
    }

    def threads(*flags, **variables):
        arguments = ["bench", sample_repository / "plus.onnx", "--runs", 1, "--json", *flags]
        return json.loads(onnxd(*arguments, ONNXD_CONFIG=config, **kubernetes, **variables))["threads"]

    assert [threads(), threads(ONNXD_THREADS=4), threads("--threads=5", ONNXD_THREADS=4)] == [3, 4, 5]


def test_every_setting_is_documented():
    documented = (ROOT / "docs" / "configuration.md").read_text()
    flags = re.findall(r"^  (--[a-z-]+)", onnxd("serve", "--help").decode(), re.M)
    assert len(flags) > 30 and [flag for flag in flags if f"`{flag}`" not in documented] == []


def test_failures_at_start(tmp_path, daemon, sample_repository):
    plus = sample_repository / "plus.onnx"
    assert "absent" in onnxd("serve", tmp_path / "absent.onnx", "--port", 0, status=1)
    assert "absent" in onnxd("serve", "--models", tmp_path / "absent", "--port", 0, status=1)
    assert "both" in onnxd("serve", plus, plus, "--port", 0, status=1)
    assert "--port" in onnxd("serve", plus, "--port", daemon.port, status=1)
    (tmp_path / "empty").write_text("\n")
    assert "no key" in onnxd("serve", plus, "--port", 0, "--api-keys-file", tmp_path / "empty", status=1)
    assert "PEM" in onnxd("serve", plus, "--port", 0, "--tls-cert", plus, "--tls-key", plus, status=1)


def test_health(sample_repository):
    with Daemon(sample_repository / "plus.onnx", "--grace-ms", 10**7) as daemon:
        assert onnxd("health", ONNXD_PORT=daemon.port) == b"ready\n"
        daemon.process.terminate()
        daemon.wait_for_log("not ready")
        assert "shutting down" in onnxd("health", "--port", daemon.port, status=1)
        daemon.client.post("plus", {"inputs": [[1, 2]]}).ok()  # it serves through the grace time
        daemon.process.send_signal(2)  # which Ctrl-C cuts short
        daemon.process.wait(300)


def test_run_matches_files_by_name_then_by_position(tmp_path, sample_repository):
    age, place = np.array([[3]]), np.array([[1, 2]], np.float32)
    for files in [(place, "place"), (age, "age")], [(age, ""), (place, "other")]:
        for i, (array, name) in enumerate(files):
            onnx.save_tensor(numpy_helper.from_array(array, name), tmp_path / f"input_{i}.pb")
        onnxd(
            "run",
            sample_repository / "people.onnx",
            "--inputs",
            tmp_path,
            "--outputs",
            tmp_path / "new" / "out",
        )
        outputs = [onnx.load_tensor(tmp_path / "new" / "out" / f"output_{i}.pb") for i in range(2)]
        assert {t.name: numpy_helper.to_array(t).tolist() for t in outputs} == {
            "twice": [[6]],
            "minus": [[-1, -2]],
        }


def test_run_json(sample_repository):
    plus = sample_repository / "plus.onnx"
    assert (
        onnxd("run", plus, "--json", "-", stdin=b'{"instances": [[1, 2]]}')
        == b'{"predictions":[[2.0,3.0]]}\n'
    )
    assert "byte 15" in onnxd("run", plus, "--json", "-", stdin=b'{"instances": [x]}', status=1)


def test_bench(tmp_path):
    model = samples.parse(
        "g (float[N, 2] x, float[2, 2] w) => (float[N, 2] y) { [product] y = MatMul(x, w) }"
    )
    path, trace, flags = samples.put(tmp_path / "m.onnx", model), tmp_path / "trace.json", []
    for rows in 1, 5:
        (tmp_path / str(rows)).mkdir()
        for i, shape in enumerate([(rows, 2), (2, 2)]):
            onnx.save_tensor(
                numpy_helper.from_array(np.ones(shape, np.float32)), tmp_path / f"{rows}/input_{i}.pb"
            )
        flags += ["--inputs", tmp_path / str(rows)]
    report = json.loads(onnxd("bench", path, *flags, "--runs", 6, "--json", "--profile", "--trace", trace))
    assert 0 < report["min_ms"] <= report["median_ms"] <= report["p99_ms"]
    assert 0 < report["load_ms"] < report["first_answer_ms"] and report["peak_rss_mb"] > 1
    [node], [operator] = report["nodes"], report["operators"]
    assert "product" in node["node"] and node["calls"] == 1 and node["op"] == operator["op"]
    assert node["gflops"] * node["ms"] * 1e6 == pytest.approx(2 * 3 * 2 * 2)  # three rows on average
    assert [event["ph"] for event in json.loads(trace.read_text())["traceEvents"]] == ["X"]
    assert b"GFLOP/s" in onnxd("bench", path, "--runs", 1, "--profile")


@pytest.mark.parametrize("name", ["people", "zipmap", "echo_string", "sequence", "maps", "scaled"])
def test_samples_are_answered(client, sample_repository, name):
    path = sample_repository / f"{name}.onnx"
    client.post(name, onnxd("inspect", path, "--sample", "json")).ok()
    if name not in ("sequence", "maps"):
        client.post(name, onnxd("inspect", path, "--sample", "protobuf")).ok()


def test_inspect(tmp_path, sample_repository):
    text = onnxd("inspect", sample_repository / "plus.onnx").decode()
    for words in "tensor(float) [N, 2]", "ai.onnx 21", "1  Add", "Batching    on", "/v1/models/plus:predict":
        assert words in text
    mixing = samples.parse("g (float[N, 2] x) => (float[N, 2] y) { [across] y = Softmax<axis = 0>(x) }")
    assert re.search(rb"Batching +off.*across", onnxd("inspect", samples.put(tmp_path / "m.onnx", mixing)))
    unknown = samples.parse("g (float[1] x) => (float[1] z) { y = Frobnicate(x) z = Defenestrate(y) }")
    message = onnxd("inspect", samples.put(tmp_path / "u.onnx", unknown), status=1)
    assert "Frobnicate" in message and "Defenestrate" in message


def test_predict_proto_stands_alone_and_matches_onnx(tmp_path):
    (tmp_path / "predict.proto").write_bytes((ROOT / "server" / "predict.proto").read_bytes())
    subprocess.run(["protoc-c", "--descriptor_set_out=set", "predict.proto"], cwd=tmp_path, check=True)
    [file] = descriptor_pb2.FileDescriptorSet.FromString((tmp_path / "set").read_bytes()).file
    messages, upstream = {message.name: message for message in file.message_type}, onnx.TensorProto.DESCRIPTOR
    for field in messages["TensorProto"].field:
        theirs = upstream.fields_by_name[field.name]
        assert (field.number, field.type) == (theirs.number, theirs.type)
        assert (field.label == field.LABEL_REPEATED) == theirs.is_repeated
    for enum in messages["TensorProto"].enum_type:
        theirs = upstream.enum_types_by_name[enum.name].values
        assert [(v.name, v.number) for v in enum.value] == [(v.name, v.number) for v in theirs]
    assert [(f.name, f.number) for f in messages["PredictRequest"].field] == [
        ("inputs", 2),
        ("output_filter", 3),
    ]
    assert [(f.name, f.number) for f in messages["PredictResponse"].field] == [("outputs", 1)]


def test_the_example_config_is_valid(sample_repository):
    with Daemon("--config", ROOT / "config" / "example.json", "--models", sample_repository) as daemon:
        assert json.loads(daemon.log.splitlines()[0])["level"] == "info"
