"""The image that `make image-test` has built, run as a container engine would: with its own entrypoint,
environment and user, as PID 1, on a read-only root. That target provides root and a private network."""

import json
import os
import shutil
import signal
import socket
import subprocess
from pathlib import Path

import pytest
from support.launch import assert_reads_a_seven, launched, status_of
from support.paths import DEMO

pytestmark = pytest.mark.image

IMAGE, PORT = "localhost/onnxd", 8501
ENTER = """
root=$1 models=$2; shift 2
mount --bind "$root" "$root" && mount --bind -o ro "$models" "$root/models"
mount -t proc proc "$root/proc" && mount --rbind /sys "$root/sys" && mount --rbind /dev "$root/dev"
mount -o remount,bind,ro "$root"
exec "$@"
"""


def buildah(*arguments):
    environment = os.environ | {"STORAGE_DRIVER": "vfs"}
    return subprocess.check_output(["buildah", *arguments], env=environment, text=True).strip()


@pytest.fixture(scope="module")
def config():
    return json.loads(buildah("inspect", "--type", "image", IMAGE))["Docker"]["config"]


@pytest.fixture(scope="module")
def root():
    assert [name for _, name in socket.if_nameindex() if name.startswith("e")] == [], "use `make image-test`"
    container = buildah("from", "--pull-never", IMAGE)
    folder = Path(buildah("mount", container))
    for mount_point in ("proc", "sys", "dev"):
        (folder / mount_point).mkdir(exist_ok=True)
    yield folder
    buildah("rm", container)


def in_container(root, config, command, models=DEMO, variables=()):
    namespaces = ["unshare", "--mount", "--pid", "--fork", "--kill-child"]
    enter = ["sh", "-ec", ENTER, "sh", root, models]
    chroot = [shutil.which("chroot"), f"--userspec={config['User']}", root]
    return [*namespaces, *enter, "env", "-i", *config["Env"], *variables, *chroot, *command]


def serving(root, config, **options):
    return launched(in_container(root, config, config["Entrypoint"] + config["Cmd"], **options), PORT)


def test_is_small_and_holds_one_program(root):
    files = [path for path in root.rglob("*") if path.is_file() and not path.is_symlink()]
    size = sum(path.stat().st_size for path in files)
    print(f"unpacked: {size / 2**20:.1f} MiB")
    assert size <= 64 * 2**20
    assert [path.name for path in files if path.parent.name in ("bin", "sbin")] == ["onnxd"]
    assert {"libopenblas", "libgnutls"} <= {path.name.partition(".")[0] for path in files}


def test_the_licences_that_its_notices_name_are_there(root):
    assert "UNICODE LICENSE" in (root / "usr/share/doc/onnxd/copyright").read_text()
    assert all((root / "usr/share/common-licenses" / name).is_file() for name in ("Apache-2.0", "LGPL-2.1"))


def test_serves_on_every_address_without_privileges_and_stops_as_pid_1(root, config):
    health = in_container(root, config, config["Healthcheck"]["Test"][1:])
    assert subprocess.run(health).returncode == 1
    with serving(root, config) as process:
        listening = subprocess.check_output(["ss", "-ltnH"], text=True).split()
        every = "*" if Path("/proc/net/if_inet6").exists() else "0.0.0.0"
        assert {f"{every}:{PORT}", f"{every}:8500"} <= set(listening)
        assert_reads_a_seven(PORT)
        assert subprocess.run(health).returncode == 0

        pid = int(Path(f"/proc/{process.pid}/task/{process.pid}/children").read_text())
        status = dict(line.split(":", 1) for line in Path(f"/proc/{pid}/status").read_text().splitlines())
        assert "0" not in status["Uid"].split() + status["Gid"].split()
        assert status["NSpid"].split()[-1] == "1"
        assert os.statvfs(f"/proc/{pid}/root").f_flag & os.ST_RDONLY
        os.kill(pid, signal.SIGTERM)
        assert process.wait(60) == 0


def test_tensorflow_serving_variables_select_one_model(root, config, tmp_path):
    for name in ("digits", "other"):
        shutil.copytree(DEMO / "digits", tmp_path / "base" / name)
    tmp_path.chmod(0o755)
    with serving(
        root, config, models=tmp_path, variables=["MODEL_BASE_PATH=/models/base", "MODEL_NAME=digits"]
    ):
        assert_reads_a_seven(PORT)
        assert status_of(PORT, "/v1/models/other") == 404
