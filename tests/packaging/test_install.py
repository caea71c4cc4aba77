"""`make run`, `make install` and the systemd unit."""

import contextlib
import json
import os
import re
import shlex
import subprocess

import pytest
from support.daemon import Daemon
from support.launch import assert_reads_a_seven, free_port, launched
from support.paths import BINARY, DEMO, ROOT

# The program under test is taken as it is, whichever way it was built.
MAKE = ["make", "-C", ROOT, f"ONNXD={BINARY}", f"--assume-old={BINARY}"]
ENVIRONMENT = {name: value for name, value in os.environ.items() if not name.startswith(("MAKE", "MFLAGS"))}


def make(*arguments):
    subprocess.run([*MAKE, *arguments], env=ENVIRONMENT, check=True)


def files_in(folder):
    return {str(path.relative_to(folder)) for path in folder.rglob("*") if path.is_file()}


def documented_files():
    """The rows of the table in deployment.md: a folder, and the files in it."""
    table = (ROOT / "docs/deployment.md").read_text().partition("| Under `PREFIX` |")[2].partition("\n\n")[0]
    rows = (
        re.findall("`(.*?)`", line.replace("VERSION", newest_release())) for line in table.splitlines()[2:]
    )
    return {folder + name for folder, *names in rows for name in names}


def newest_release():
    return re.search(r"^## (\S+)", (ROOT / "docs/changelog.md").read_text(), re.M)[1]


def test_the_version_is_the_changelogs():
    assert subprocess.check_output([BINARY, "--version"], text=True) == f"onnxd {newest_release()}\n"


@pytest.mark.parametrize("variable", ["OMP_PROC_BIND=true", "OMP_PLACES=cores", "GOMP_CPU_AFFINITY=0"])
def test_openmp_variables_pin_no_thread(variable):
    with Daemon("--models", DEMO, env=dict([variable.split("=")])) as daemon:
        threads = os.listdir(f"/proc/{daemon.process.pid}/task")
        with contextlib.suppress(ProcessLookupError):  # a loader's thread, listed after the daemon's own
            for thread in sorted(map(int, threads)):
                assert os.sched_getaffinity(thread) == os.sched_getaffinity(0)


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
    assert files_in(destination) == {f"opt/x/{path}" for path in documented_files()}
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
