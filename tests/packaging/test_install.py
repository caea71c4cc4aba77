"""`make run`, `make install` and the systemd unit."""

import json
import os
import shlex
import subprocess

import pytest
from support.launch import assert_reads_a_seven, free_port, launched
from support.paths import BINARY, ROOT

# The program under test is taken as it is, whichever way it was built.
MAKE = ["make", "-C", ROOT, f"ONNXD={BINARY}", f"--assume-old={BINARY}"]
ENVIRONMENT = {name: value for name, value in os.environ.items() if not name.startswith(("MAKE", "MFLAGS"))}


def make(*arguments):
    subprocess.run([*MAKE, *arguments], env=ENVIRONMENT, check=True)


def files_in(folder):
    return {str(path.relative_to(folder)) for path in folder.rglob("*") if path.is_file()}


@pytest.fixture
def prefix(tmp_path):
    make("install", f"PREFIX={tmp_path}")
    return tmp_path


def test_run_prints_a_curl_line_that_works():
    port = free_port()
    command = [*MAKE, "run", "MAKE=true", f"ONNXD_PORT={port}"]
    with launched(command, port, env=ENVIRONMENT, stdout=subprocess.PIPE, text=True) as process:
        curl = next(line for line in process.stdout if line.startswith("curl "))
        reply = subprocess.check_output(curl, shell=True)
    assert json.loads(reply)["predictions"][0]["digit"] == 7


def test_install_honours_destdir_and_prefix(tmp_path):
    destination = tmp_path / "staging area"
    places = f"DESTDIR={destination}", "PREFIX=/opt/x"
    make("install", *places)
    unit = "opt/x/lib/systemd/system/onnxd.service"
    assert files_in(destination) >= {"opt/x/bin/onnxd", "opt/x/share/onnxd/predict.proto", unit}
    assert "ExecStart=/opt/x/bin/onnxd " in (destination / unit).read_text()
    make("uninstall", *places)
    assert not files_in(destination)


def test_installed_proto_compiles_by_itself(prefix):
    subprocess.run(["protoc-c", "--c_out=.", "predict.proto"], cwd=prefix / "share/onnxd", check=True)
    assert "PredictRequest" in (prefix / "share/onnxd/predict.pb-c.h").read_text()


def test_systemd_accepts_the_unit(prefix):
    unit = prefix / "lib/systemd/system/onnxd.service"
    done = subprocess.run(["systemd-analyze", "verify", unit], capture_output=True, text=True)
    # An unknown key is only a warning, which names the file.
    assert done.returncode == 0 and unit.name not in done.stderr, done.stderr


def test_the_units_command_serves_away_from_the_checkout(prefix):
    lines = (prefix / "lib/systemd/system/onnxd.service").read_text().splitlines()
    unit = dict(line.split("=", 1) for line in lines if "=" in line and not line.startswith("#"))
    port = free_port()
    environment = dict(pair.split("=") for pair in shlex.split(unit["Environment"]))
    assert "ONNXD_MODELS" in environment
    environment |= {"ONNXD_MODELS": str(prefix / "share/onnxd/demo"), "ONNXD_PORT": str(port)}
    with launched(shlex.split(unit["ExecStart"]), port, env=environment, cwd="/") as process:
        subprocess.run(shlex.split(unit["ExecReload"]), env={"MAINPID": str(process.pid)}, check=True)
        assert_reads_a_seven(port)
        process.terminate()
        assert process.wait(60) == 0
