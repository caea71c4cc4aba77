"""What the log and the replies keep to themselves."""

import json
import re
import subprocess

import numpy as np
import pytest
from server.samples import error_of
from support.daemon import Daemon
from support.grpc_port import GrpcDaemon
from support.paths import BINARY
from support.protocols import PROTOCOLS, Caller

SECRET = "4111111111"


def test_values_reach_the_client_and_not_the_log(sample_repository):
    with (
        GrpcDaemon("--models", sample_repository, "--log-level", "debug") as daemon,
        Caller(daemon) as caller,
    ):
        from_codecs = [
            ("plus", {"inputs": [[1, f"{SECRET}@mail.test"]]}),
            ("plus", {"instances": [{SECRET: 1}]}),
            ("plus", {"inputs": [[1, 2]], "signature_name": SECRET}),
            ("echo_uint8", {"inputs": [int(SECRET)]}),
        ]
        errors = [error_of(daemon.client.post(model, body)) for model, body in from_codecs]
        for protocol in PROTOCOLS.values():
            errors.append(caller.send(protocol.encode("lookup", {"i": np.array([int(SECRET)])})).error)
        assert all(SECRET in error and str(sample_repository) not in error for error in errors), errors
        daemon.wait_until(lambda: daemon.log.count("status=400") == len(errors))
        assert SECRET not in daemon.log


def test_a_broken_config_file_does_not_show_its_keys(tmp_path):
    (tmp_path / "config.json").write_text(f'{{"api_keys": ["{SECRET}",]}}')
    done = subprocess.run(
        [BINARY, "serve", "--config", tmp_path / "config.json"], capture_output=True, text=True
    )
    assert done.returncode == 2 and "invalid JSON on line 1" in done.stderr and SECRET not in done.stderr


@pytest.mark.parametrize("log_format", ["text", "json"])
def test_the_log_escapes_c1_controls_and_line_separators(sample_repository, log_format):
    with Daemon(sample_repository / "plus.onnx", "--log-format", log_format) as daemon:
        assert daemon.client.post("%c2%9b%c2%85%e2%80%a8%c2%a3%9b", {}).status == 404
        log = daemon.log_path.read_bytes().decode()
    assert not re.search("[\x7f-\x9f\u2028]", log)
    assert json.loads(re.search('model"?[=:]("[^"]*")', log)[1]) == "\x9b\x85\u2028£\ufffd"
