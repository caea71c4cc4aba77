"""What is shut by default, and stays shut while its files change."""

import json
import queue
import signal
import socket
import ssl
import subprocess

import grpc
import pytest
from server.samples import error_of, put
from support.daemon import Daemon, clean_environment
from support.grpc_port import GrpcDaemon, fails
from support.paths import BINARY
from tritonclient.grpc import service_pb2
from tritonclient.grpc.service_pb2_grpc import GRPCInferenceServiceStub

BODY = {"inputs": [[1, 2]]}
KEY_SETTINGS = ["api_keys", "api_keys_file", "admin_key", "admin_key_file"]


@pytest.mark.parametrize("name", KEY_SETTINGS)
def test_an_empty_key_setting_refuses_to_start(tmp_path, name):
    def assert_refused(*flags, **variables):
        # With no model named, a daemon that took the setting would stop too, but for another reason.
        command = [BINARY, "serve", *flags]
        done = subprocess.run(command, env=clean_environment(**variables), capture_output=True, text=True)
        assert done.returncode == 2 and "the value is empty" in done.stderr, done.stderr
        assert name in done.stderr.lower().replace("-", "_")

    assert_refused(f"--{name.replace('_', '-')}=")
    assert_refused(**{f"ONNXD_{name.upper()}": ""})
    for value in "", None, []:
        (tmp_path / "config.json").write_text(json.dumps({name: value}))
        assert_refused("--config", tmp_path / "config.json")


def status_with(daemon, key, path="/v1/models/plus:predict"):
    return daemon.client.request("POST", path, BODY, {"X-API-Key": key}).status


@pytest.mark.concurrency
@pytest.mark.parametrize(
    "flag, path", [("--api-keys-file", "/v1/models/plus:predict"), ("--admin-key-file", "/admin/reload")]
)
def test_key_files_are_read_again(tmp_path, sample_repository, flag, path):
    keys = put(tmp_path / "keys", b"old\n")
    with Daemon(sample_repository / "plus.onnx", flag, keys, "--poll-ms", 0) as daemon:

        def statuses():
            return [status_with(daemon, key, path) for key in ("old", "new", "")]

        def hang_up(logged):
            daemon.process.send_signal(signal.SIGHUP)
            daemon.wait_for_log(logged)

        assert statuses() == [200, 401, 401]
        put(keys, b"new\n")
        daemon.wait_until(lambda: statuses() == [401, 200, 401])
        put(keys, "old".encode("utf-16"))
        hang_up("old keys stay in force")
        assert statuses() == [401, 200, 401]
        keys.unlink()
        hang_up("is gone")
        assert statuses() == [401, 200, 401]
        put(keys, b"")
        hang_up("now holds 0 keys")
        assert statuses() == [401, 401, 401]
        put(keys, b"old\nnew\n")
        hang_up("now holds 2 keys")
        assert statuses() == [200, 200, 401]


def test_a_revoked_key_stops_working_on_an_open_stream(tmp_path, sample_repository):
    keys, requests = put(tmp_path / "keys", b"old\n"), queue.Queue()
    x = {"name": "x", "datatype": "FP32", "shape": [1, 2], "contents": {"fp32_contents": [1, 2]}}
    request, old = service_pb2.ModelInferRequest(model_name="plus", inputs=[x]), [("x-api-key", "old")]
    with (
        GrpcDaemon(sample_repository / "plus.onnx", "--api-keys-file", keys) as daemon,
        daemon.channel() as channel,
    ):
        stub = GRPCInferenceServiceStub(channel)
        replies = stub.ModelStreamInfer(iter(requests.get, None), metadata=old)
        requests.put(request)
        assert next(replies).infer_response.outputs
        put(keys, b"new\n")
        daemon.process.send_signal(signal.SIGHUP)
        daemon.wait_for_log("now holds 1 key")
        requests.put(request)
        requests.put(None)
        with fails("UNAUTHENTICATED"):
            next(replies)
        with fails("UNAUTHENTICATED"):
            stub.ModelInfer(request, metadata=old)


def new_pair(folder):
    command = "openssl req -x509 -nodes -newkey ec -pkeyopt ec_paramgen_curve:P-256 -subj /CN=test"
    extras = ["-addext", "subjectAltName=IP:127.0.0.1", "-out", folder / "c", "-keyout", folder / "k"]
    subprocess.run([*command.split(), *extras], check=True, capture_output=True)
    return (folder / "c").read_bytes(), (folder / "k").read_bytes()


@pytest.mark.concurrency
def test_certificates_are_read_again(tmp_path, sample_repository):
    (first, first_key), (second, second_key) = new_pair(tmp_path), new_pair(tmp_path)
    chain, key = put(tmp_path / "cert.pem", first), put(tmp_path / "key.pem", first_key)
    trusting = ssl.create_default_context(cadata=first.decode())
    flags = ["--tls-cert", chain, "--tls-key", key]
    with GrpcDaemon(sample_repository / "plus.onnx", *flags, tls_context=trusting) as daemon:

        def served():
            ports = daemon.port, daemon.grpc_port
            return [ssl.get_server_certificate(("127.0.0.1", port)).encode() for port in ports]

        assert served() == [first, first]
        put(chain, second)
        daemon.process.send_signal(signal.SIGHUP)
        daemon.wait_for_log("old certificate stays in force")
        assert served() == [first, first]
        put(key, second_key)
        daemon.wait_until(lambda: served() == [second, second])
        daemon.client.post("plus", BODY).ok()  # on the connection that began with the first
        with grpc.secure_channel(daemon.address, grpc.ssl_channel_credentials(second)) as channel:
            assert GRPCInferenceServiceStub(channel).ServerLive(service_pb2.ServerLiveRequest()).live


def test_an_open_daemon_on_loopback_takes_only_local_hosts(daemon, client):
    for host in "localhost", "LocalHost.:80", "app.localhost:1", "127.0.0.2", "[::1]:8501", "0.0.0.0:8501":
        client.post("plus", BODY, {"Host": host}).ok()
    for host in "page.test", "localhost.page.test", "127.0.0.1.page.test", "notlocalhost", "192.0.2.1:8501":
        assert "--allowed-hosts" in error_of(client.get("/v1/models", {"Host": host}), 403)
        assert client.post("plus", BODY, {"Host": host, "Origin": f"http://{host}"}).status == 403
    with socket.create_connection(("127.0.0.1", daemon.port)) as probe:
        probe.sendall(b"GET /v2/health/live HTTP/1.0\r\n\r\n")
        assert b" 200 " in probe.makefile("rb").readline()


@pytest.mark.parametrize(
    "flags, other",
    [(["--allowed-hosts", "proxy.test"], 403), (["--allowed-hosts", "*"], 200), (["--api-keys", "k"], 200)],
)
def test_hosts_of_proxies(sample_repository, flags, other):
    with Daemon(sample_repository / "plus.onnx", *flags) as daemon:
        client = daemon.connect(**{"X-API-Key": "k"})
        client.post("plus", BODY, {"Host": "Proxy.test:443", "Origin": "https://proxy.test"}).ok()
        assert client.post("plus", BODY, {"Host": "other.test"}).status == other


def test_pages_of_other_origins_may_only_get(daemon, client):
    client.post("plus", BODY, {"Origin": daemon.url}).ok()
    for origin in "https://page.test", "null", "http://127.0.0.1:1", f"{daemon.url}.page.test":
        assert "--cors-origins" in error_of(client.post("plus", BODY, {"Origin": origin}), 403)
        assert client.request("POST", "/admin/reload", headers={"Origin": origin}).status == 403
        client.get("/v1/models", {"Origin": origin}).ok()
