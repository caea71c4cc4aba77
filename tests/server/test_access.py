"""Keys, TLS, CORS and the JSON log."""

import json
import ssl
import subprocess

import pytest
from server.samples import error_of
from support.daemon import Daemon, clean_environment
from support.paths import BINARY

BODY = {"inputs": [[1, 2]]}


@pytest.mark.parametrize("key", ["ML_SERVICE_KEY", "a_TCP_b", "x=tcp://y", " padded \r"])
def test_any_key_in_a_variable_guards_the_daemon(sample_repository, key):
    with Daemon(
        sample_repository / "plus.onnx", env={"ONNXD_API_KEYS": key, "ONNXD_ADMIN_KEY": key}
    ) as daemon:
        assert daemon.connect().post("plus", BODY).status == 401
        assert daemon.connect(**{"X-API-Key": key.strip()}).request("POST", "/admin/reload").status == 200


def test_keys(tmp_path, sample_repository):
    (tmp_path / "keys").write_text("\ufefffrom-file \r\n# a note\r\n\r\nsecond\r\n")
    keys = {"ONNXD_API_KEYS": "alpha, beta", "ONNXD_ADMIN_KEY": "root-key"}
    flags = ["--api-keys-file", tmp_path / "keys", "--log-level", "debug"]
    with Daemon(sample_repository / "plus.onnx", *flags, env=keys) as daemon:

        def statuses(headers):
            client = daemon.connect(**headers)
            replies = [client.post("plus", BODY), client.post("nobody", BODY), client.get("/metrics")]
            replies += [client.request("POST", "/admin/reload"), client.get("/v2/health/ready")]
            return [reply.status for reply in replies]

        for key in "", "alph", "alphaa", "alphaalpha", "ALPHA", "# a note":
            assert statuses({"X-API-Key": key}) == [401, 401, 401, 401, 200]
        for key in "alpha", "beta", "from-file", "second":
            assert statuses({"Authorization": f"bearer {key}"}) == [200, 404, 200, 403, 200]
        assert statuses({"X-API-Key": "root-key"}) == [200, 404, 200, 200, 200]
        refused = daemon.client.post("plus", BODY)
        assert "Bearer" in error_of(refused, 401) and refused.headers["WWW-Authenticate"] == "Bearer"
        assert "alpha" not in daemon.log and "root-key" not in daemon.log


def test_tls(tmp_path, sample_repository):
    certificate, key = tmp_path / "cert.pem", tmp_path / "key.pem"
    command = "openssl req -x509 -nodes -newkey ec -pkeyopt ec_paramgen_curve:P-256 -subj /CN=test"
    extras = ["-addext", "subjectAltName=IP:127.0.0.1", "-out", certificate, "-keyout", key]
    subprocess.run([*command.split(), *extras], check=True, capture_output=True)
    variables = {"ONNXD_TLS_CERT": certificate, "ONNXD_TLS_KEY": key}
    context = ssl.create_default_context(cafile=certificate)
    with Daemon(sample_repository / "plus.onnx", env=variables, tls_context=context) as daemon:
        for rows in 1, 50000:
            assert daemon.client.post("plus", {"inputs": [[1, 2]] * rows}).ok().json() == {
                "outputs": [[2, 3]] * rows
            }
        health = [BINARY, "health", "--port", str(daemon.port)]
        assert subprocess.run(health, env=clean_environment(**variables)).returncode == 0


def test_cors(client, sample_repository):
    allow, ours = "Access-Control-Allow-Origin", {"Origin": "https://app.test"}
    assert allow not in client.post("plus", BODY, ours).headers
    with Daemon(
        sample_repository / "plus.onnx", "--cors-origins", "https://app.test/", "--api-keys", "k"
    ) as daemon:
        preflight = daemon.client.request("OPTIONS", "/v1/models/plus:predict", headers=ours)
        assert (preflight.status, preflight.headers[allow]) == (204, "https://app.test")
        assert "Authorization" in preflight.headers["Access-Control-Allow-Headers"]
        asked = {"Access-Control-Request-Headers": "authorization,x-stainless-os"}  # by OpenAI's library
        preflight = daemon.client.request("OPTIONS", "/v1/embeddings", headers=ours | asked)
        assert "x-stainless-os" in preflight.headers["Access-Control-Allow-Headers"]
        assert daemon.client.post("plus", BODY, ours).headers[allow] == "https://app.test"  # on a 401 too
        assert (
            allow not in daemon.client.post("plus", BODY, {"Origin": "https://app.test.other.test"}).headers
        )


def test_json_log(sample_repository):
    with Daemon(sample_repository / "plus.onnx", "--log-format", "json", "--log-level", "debug") as daemon:
        daemon.client.post("plus", BODY, {"X-Request-Id": 'a"b'}).ok()
        daemon.client.post("%ff%0a%22", BODY, {"X-Request-Id": "second"})
        lines = {line.get("request_id"): line for line in map(json.loads, daemon.log.splitlines())}
    assert lines['a"b'].items() >= {"level": "debug", "model": "plus", "version": 1, "status": 200}.items()
    assert lines["second"].items() >= {"level": "info", "model": '\ufffd\n"', "status": 404}.items()
