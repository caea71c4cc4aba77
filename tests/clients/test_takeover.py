"""TensorFlow Serving's and Triton's command lines, as they stand."""

import contextlib
import re
import signal
import socket
import subprocess

import grpc
import numpy as np
import pytest
import tritonclient.http as triton
from support.client import Client
from support.daemon import PATIENCE, Daemon, clean_environment, wait_until
from support.grpc_port import UNLIMITED
from support.launch import free_port, launched, status_of
from support.paths import BINARY, ROOT
from tritonclient.grpc import service_pb2
from tritonclient.grpc.service_pb2_grpc import GRPCInferenceServiceStub

from server import samples

ZEROS = {"instances": [[0, 0]]}
FREE_TRITON_PORTS = "--grpc-port=0", "--metrics-port=0"


@pytest.fixture
def root(tmp_path):
    for name in "ab":
        for version in 1, 2, 3:
            samples.put(tmp_path / f"models/{name}/{version}/model.onnx", samples.plus(version))
    return tmp_path / "models"


@pytest.fixture
def run(tmp_path):
    """Starts a command line, in which {port} is the HTTP port, and gives a client for it."""

    @contextlib.contextmanager
    def start(*command, **env):
        port, log = free_port(), tmp_path / "log"
        command = [str(word).replace("{port}", str(port)) for word in command]
        with (
            log.open("wb") as stderr,
            launched(command, port, stderr=stderr, env=clean_environment(**env)) as process,
            contextlib.closing(Client(port)) as client,
        ):
            client.port, client.log, client.process = port, log.read_text, process
            yield client
            process.terminate()
            assert process.wait(PATIENCE) == 0, log.read_text()

    return start


def answering(client, model):
    reply = client.post(model, ZEROS)
    return reply.json()["predictions"][0][0] if reply.status == 200 else None


def is_live_over_grpc(port):
    with grpc.insecure_channel(f"127.0.0.1:{port}", UNLIMITED) as channel:
        return GRPCInferenceServiceStub(channel).ServerLive(service_pb2.ServerLiveRequest()).live


@pytest.mark.parametrize("way", ["serve", "no command", "first argument", "link"])
def test_tensorflow_servings_usual_line(run, root, tmp_path, way):
    link = tmp_path / "tensorflow_model_server"
    link.symlink_to(BINARY)
    program = {
        "serve": [BINARY, "serve"],
        "no command": [BINARY],
        "first argument": [BINARY, link.name],
        "link": [link],
    }
    grpc_port = free_port()
    flags = (
        f"--port={grpc_port}",
        "--rest_api_port={port}",
        "--model_name=half",
        f"--model_base_path={root}/a",
    )
    tuning = "--enable_batching", "--tensorflow_intra_op_parallelism=4", "--ssl_config_file="
    with run(*program[way], *flags, *tuning, ONNXD_MODELS=root, ONNXD_PORT=1) as client:
        assert client.get("/v1/models").json()["models"] == ["half"]
        assert (answering(client, "half"), answering(client, "half/versions/2")) == (3, None)
        assert is_live_over_grpc(grpc_port)
        assert "the address is still that of --host, 127.0.0.1" in client.log()
        (ignored,) = re.findall("ignoring.*", client.log())
        assert ignored.endswith(": --enable_batching --tensorflow_intra_op_parallelism")


def test_our_own_line_means_what_it_did(run, root):
    with run(BINARY, "serve", "--models", root, "--model_name=a", "--port={port}") as client:
        assert answering(client, "a/versions/1") == 1
        assert "gRPC" not in client.log() and "command line" not in client.log()


def test_a_model_config_file_gives_policies_and_labels_and_is_followed(run, root, tmp_path):
    config = tmp_path / "models.config"
    text = f"""model_config_list {{
      config {{ name: 'pinned' base_path: '{root}/a' model_platform: 'tensorflow'
        model_version_policy {{ specific {{ versions: 1 versions: 2 }} }}
        version_labels {{ key: 'stable' value: 1 }} version_labels {{ key: 'canary' value: 2 }} }}
      config: {{ name: "every", base_path: "{root}/a/", model_version_policy: {{ all: {{}} }} }},
      config {{ name: "plain" base_path: "{root}/b" }}
    }}"""
    config.write_text(text)
    with run(BINARY, "--port=0", "--rest_api_port={port}", f"--model_config_file={config}") as client:
        expected = {
            "pinned": 2,
            "pinned/labels/stable": 1,
            "every/versions/1": 1,
            "plain": 3,
            "plain/versions/2": None,
        }
        assert {model: answering(client, model) for model in expected} == expected
        for broken in "", text[:-40], text.replace("model_version_policy {", "version_policy {"):
            config.write_text(broken)
            client.request("POST", "/admin/reload").ok()
            assert {model: answering(client, model) for model in expected} == expected
        config.write_text(
            text.replace("'stable' value: 1", "'stable' value: 2").replace('"plain"', '"renamed"')
        )
        client.process.send_signal(signal.SIGHUP)
        wait_until(lambda: answering(client, "renamed") == 3 and answering(client, "plain") is None)
        assert answering(client, "pinned/labels/stable") == 2


def test_tritons_usual_line(run, root, tmp_path):
    samples.put(tmp_path / "more/c/5/model.onnx", samples.plus(5))
    (root / "b/config.pbtxt").write_text("version_policy { all {} }")
    grpc_port, metrics_port = free_port(), free_port()
    flags = f"--model-repository={root}", "--model-repository", tmp_path / "more", "--http-port", "{port}"
    ports = f"--grpc-port={grpc_port}", f"--metrics-port={metrics_port}"
    tuning = (
        "--strict-model-config=false",
        "--log-verbose",
        1,
        "--disable-auto-complete-config",
        "--http-address=0.0.0.0",
    )
    with run(BINARY, "tritonserver", *flags, *ports, *tuning, MODEL_NAME="a", ONNXD_GRPC_PORT=1) as client:
        expected = {"a": 3, "a/versions/1": None, "b/versions/1": 1, "c": 5}
        assert {model: answering(client, model) for model in expected} == expected
        assert is_live_over_grpc(grpc_port)
        with contextlib.closing(Client(metrics_port)) as metrics:
            assert metrics.metric("onnxd_requests_total", model="c", status=200) == 1
            assert metrics.post("c", ZEROS).status == metrics.get("/v1/models").status == 404
            assert metrics.get("/").status == metrics.request("POST", "/admin/reload").status == 404
        assert client.request("POST", "/v2/repository/models/a/unload").status == 403


def test_tritons_explicit_mode_loads_only_what_is_asked_for(run, root):
    flags = (
        f"--model-repository={root}",
        "--http-port={port}",
        "--model-control-mode=explicit",
        "--load-model=a",
    )
    with run(BINARY, *flags, *FREE_TRITON_PORTS) as client:
        assert (answering(client, "a"), answering(client, "b")) == (3, None)
        for name in "cd":
            samples.put(root / f"{name}/1/model.onnx", samples.plus(1))
        for name in "cb":
            client.request("POST", f"/v2/repository/models/{name}/load").ok()
        assert [answering(client, name) for name in "bcd"] == [3, 1, None]


def test_tritons_poll_mode_follows_the_disk(run, root):
    flags = (
        f"--model-store={root}",
        "--http-port={port}",
        "--model-control-mode=poll",
        "--repository-poll-secs=1",
    )
    with run(BINARY, *flags, "--allow-grpc=false", "--allow-metrics=false") as client:
        samples.put(root / "a/4/model.onnx", samples.plus(4))
        wait_until(lambda: answering(client, "a") == 4)
        assert "serving" not in client.log()


def test_a_rest_port_of_zero_is_none(root):
    command = [BINARY, "--port=0", "--rest_api_port=0", f"--model_base_path={root}/a"]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True, env=clean_environment()) as process:
        log = ""
        while "loaded 'default'" not in log and process.poll() is None:
            log += process.stderr.readline()
        process.terminate()
        assert "serving gRPC" in log and "listening on" not in log
    assert process.returncode == 0


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--model_base_path=/none", "--ssl_config_file=ssl.cfg"], "--ssl_config_file: onnxd does not give"),
        (
            ["--model_base_path=/none", "--use_alts_credentials"],
            "--use_alts_credentials: onnxd does not give",
        ),
        (["--model-repository=/none", "--grpc-use-ssl=1"], "--grpc-use-ssl: onnxd does not give"),
        (["--model-repository=/none", "--http-restricted-api=health:k=v"], "onnxd does not give"),
        (["--model-repository=/none", "--grpc-address=127.0.0.2"], "only on 127.0.0.2"),
        (["--model-repository=s3://bucket/models"], "downloads nothing"),
        (["--model-repository=/none", "--load-model=a"], "needs --model-control-mode=explicit"),
        (["--model-repository=/none", "--http-port"], "--http-port: expected a whole number"),
        (["--model-repository=/none", "--no-such-flag=1"], "unknown setting --no-such-flag"),
        (["--model_config_file=/none"], "/none"),
    ],
)
def test_what_cannot_be_given_is_refused(flags, message):
    done = subprocess.run(
        [BINARY, *flags], capture_output=True, text=True, env=clean_environment(), timeout=60
    )
    assert done.returncode in (1, 2) and message in done.stderr, done.stderr


def test_label_files_reach_classification(tmp_path):
    def classes():
        x = triton.InferInput("x", [1, 2], "FP32").set_data_from_numpy(np.float32([[1, 2]]))
        result = client.infer("m", [x], outputs=[triton.InferRequestedOutput("y", class_count=2)])
        return [text.decode() for text in result.as_numpy("y")[0]]

    samples.put(tmp_path / "m/1/model.onnx", samples.plus(0))
    (tmp_path / "m/config.pbtxt").write_text(
        'output [ { name: "y" dims: [2] label_filename: "labels.txt" } ]'
    )
    with (
        Daemon("--models", tmp_path) as daemon,
        triton.InferenceServerClient(f"127.0.0.1:{daemon.port}") as client,
    ):
        assert classes() == ["2.000000:1", "1.000000:0"] and "no label file" in daemon.log
        for text, expected in (
            ("\ufeffcat\r\nhot dog, é\r\n", ["2.000000:1:hot dog, é", "1.000000:0:cat"]),
            ("only", ["2.000000:1", "1.000000:0:only"]),
            ("cat\rdog\r", ["2.000000:1:dog", "1.000000:0:cat"]),
            ("\r\ndog", ["2.000000:1:dog", "1.000000:0"]),
        ):
            samples.put(tmp_path / "m/labels.txt", text.encode())
            daemon.client.request("POST", "/admin/reload").ok()
            assert classes() == expected
        samples.put(tmp_path / "m/labels.txt", "cat\ndog".encode("utf-16"))
        daemon.client.request("POST", "/admin/reload").ok()
        assert classes() == ["2.000000:1", "1.000000:0"] and "not UTF-16" in daemon.log


def test_sagemakers_port_comes_first_and_its_ping_takes_either_method(root):
    port = free_port()
    env = clean_environment(ONNXD_MODELS=root, MODEL_NAME="a", ONNXD_PORT=0, SAGEMAKER_BIND_TO_PORT=port)
    with launched([BINARY, "serve"], port, env=env), contextlib.closing(Client(port)) as client:
        assert client.get("/ping").status == client.request("POST", "/ping").status == 200
    del env["MODEL_NAME"]
    with launched([BINARY, "serve"], port, env=env):
        assert status_of(port, "/ping") == 404


def has_ipv6_loopback():
    with contextlib.suppress(OSError), socket.create_server(("::1", 0), family=socket.AF_INET6):
        return True
    return False


def test_the_images_address_takes_both_families_where_the_system_has_them(root):
    (host,) = re.findall(r"ONNXD_HOST=(\S+)", (ROOT / "docker/Dockerfile").read_text())
    with Daemon("--models", root, "--host", host, "--api-keys", "secret") as daemon:
        subprocess.run([BINARY, "health", "--host", host, "--port", str(daemon.port)], check=True)
        if has_ipv6_loopback():
            socket.create_connection(("::1", daemon.port)).close()
    assert host == "::"
