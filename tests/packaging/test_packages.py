"""The .deb and the wheel that `make package-test` has built, installed as a user would. That target provides
root and the archive of a minimal Debian."""

import importlib.util
import os
import re
import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest
from support.checkout import ENVIRONMENT
from support.daemon import Daemon
from support.launch import assert_reads_a_seven, free_port, launched
from support.paths import BINARY, CACHE, DEMO, ROOT

pytestmark = pytest.mark.package

ENTER = """
mount --bind "$0" "$0" && mount -t proc proc "$0/proc" && mount --rbind /dev "$0/dev"
exec chroot "$0" env -i PATH=/usr/sbin:/usr/bin DEBIAN_FRONTEND=noninteractive sh -ec "$1"
"""
INSTALL = "apt-get update -qq && apt-get install -qq -y --no-install-recommends"


def output_of(*command, **options):
    return subprocess.check_output(command, text=True, **options)


def built(pattern):
    (path,) = BINARY.parent.glob(pattern.format(output_of(BINARY, "--version").split()[1]))
    return path


@pytest.fixture(scope="module")
def deb():
    return built("onnxd_{}_*.deb")


@pytest.fixture(scope="module")
def wheel():
    return built("onnxd-{}-*.whl")


@pytest.fixture(scope="module")
def share(deb, tmp_path_factory):
    folder = tmp_path_factory.mktemp("deb")
    output_of("dpkg-deb", "--extract", deb, folder)
    return folder / "usr/share"


@pytest.fixture
def root(tmp_path):
    output_of("tar", "-x", "-f", CACHE / "clean-root.tar", "-C", tmp_path)
    tmp_path.chmod(0o755)  # The archive was made in a private folder, and `nobody` must get in.
    shutil.copy("/etc/hosts", tmp_path / "etc")
    shutil.copy("/etc/resolv.conf", tmp_path / "etc")
    yield tmp_path
    shutil.rmtree(tmp_path)


def inside(root, script):
    """Its mounts and processes end with it."""
    return ["unshare", "--mount", "--pid", "--fork", "--kill-child", "sh", "-ec", ENTER, root, script]


def test_lintian_finds_no_error(deb):
    subprocess.run(["lintian", "--allow-root", "--fail-on", "error", deb], check=True)


def test_the_deb_serves_in_a_clean_root_and_leaves_nothing(root, deb):
    shutil.copy(deb, root / "tmp")
    output_of(*inside(root, f"{INSTALL} /tmp/{deb.name}"))
    unit = (root / "lib/systemd/system/onnxd.service").read_text()
    port, command = free_port(), re.search("^ExecStart=(.*)", unit, re.M)[1]
    variables = f"ONNXD_MODELS=/usr/share/onnxd/demo ONNXD_PORT={port}"
    with launched(inside(root, f"runuser -u nobody -- env {variables} {command}"), port):
        assert_reads_a_seven(port)
    left = "dpkg --purge onnxd >&2; find / -xdev -name '*onnxd*' -not -path '/tmp/*'"
    assert output_of(*inside(root, left)) == ""


def test_the_wheel_serves_in_a_clean_root_on_its_own_libraries(root, wheel):
    shutil.copy(wheel, root / "tmp")
    shutil.copytree(DEMO, root / "models")
    pip = "python3 -m venv /venv && /venv/bin/pip install --no-index"
    output_of(*inside(root, f"{INSTALL} python3-venv && {pip} /tmp/{wheel.name}"))
    assert (root / "venv/bin/onnxd").read_bytes()[:4] == b"\x7fELF"
    libraries = dict(re.findall(r"(\S+) => (\S+)", output_of(*inside(root, "ldd /venv/bin/onnxd"))))
    borrowed = {name for name, path in libraries.items() if not path.startswith("/venv/")}
    assert borrowed == {"libc.so.6", "libm.so.6"}
    port = free_port()
    with launched(inside(root, f"/venv/bin/onnxd serve --models /models --port {port}"), port):
        assert_reads_a_seven(port)
    left = "/venv/bin/pip uninstall -q -y onnxd; find /venv -type f -path '*onnxd*'"
    assert output_of(*inside(root, left)) == ""


def test_each_library_of_the_wheel_has_its_licence(wheel):
    with zipfile.ZipFile(wheel) as archive:
        names = archive.namelist()
        licences = {
            name.partition("/licenses/")[2]: archive.read(name) for name in names if "/licenses/" in name
        }
    packages = dict(line.split()[:2] for line in licences["libraries.txt"].decode().splitlines()[2:])
    assert packages.keys() == {Path(name).name for name in names if "/lib/onnxd/" in name}
    assert all(b"copyright" in licences[f"{package}/copyright"].lower() for package in packages.values())
    assert b"OpenBLAS" in licences[f"{packages['libopenblas.so.0']}/copyright"]
    assert b"LESSER GENERAL PUBLIC LICENSE" in licences["common-licenses/LGPL-2.1"]


def pip_install(folder, what):
    output_of(sys.executable, "-m", "venv", "--without-pip", folder)
    output_of(sys.executable, "-m", "pip", "--python", folder, "install", what, env=ENVIRONMENT)
    return folder / "bin/onnxd"


def test_the_wheel_steers_its_own_openblas_with_numpys_in_the_way(wheel, tmp_path):
    program = pip_install(tmp_path / "venv", wheel)
    (numpys,) = Path(importlib.util.find_spec("numpy").origin).parents[1].glob("numpy.libs/*openblas*")
    (tmp_path / "libopenblas.so.0").symlink_to(numpys)
    hostile = {"LD_LIBRARY_PATH": tmp_path, "OPENBLAS_CORETYPE": "Prescott", "OPENBLAS_NUM_THREADS": 2}

    def facts(binary, variables):
        with Daemon("--models", DEMO, "--gemm", "openblas", binary=binary, env=variables) as daemon:
            assert_reads_a_seven(daemon.port)
            process = Path(f"/proc/{daemon.process.pid}")
            files = set(re.findall(r"/\S*openblas\S*", (process / "maps").read_text()))
            return files, re.search(r"OpenBLAS core (\w+)", daemon.log)[1], len(os.listdir(process / "task"))

    files, *core_and_threads = facts(program, hostile)
    assert files == {str(tmp_path / "venv/lib/onnxd/libopenblas.so.0")}
    assert core_and_threads == list(facts(BINARY, {"OPENBLAS_NUM_THREADS": 1})[1:])


def test_pip_builds_the_last_commit(tmp_path):
    with Daemon("--models", DEMO, binary=pip_install(tmp_path, f"git+file://{ROOT}")) as daemon:
        assert_reads_a_seven(daemon.port)


def test_the_man_page_has_every_command_and_option(share):
    page = output_of(
        "man", "--warnings", "-l", share / "man/man1/onnxd.1.gz", env=os.environ | {"MANWIDTH": "400"}
    )
    commands = re.findall(r"^  onnxd (\w+)", output_of(BINARY, "--help"), re.M)
    sections = dict(re.findall(r"^ONNXD (\w+)\n(.*?)(?=^\S)", page, re.M | re.S))
    assert "serve" in commands and list(sections) == [command.upper() for command in commands]
    for command in commands:
        options = output_of(BINARY, command, "--help").split("\n\n", 2)[2].rpartition("\n\n")[0]
        assert " ".join(options.split()) in " ".join(sections[command.upper()].split())


BASH = 'source "$0"; COMP_WORDS=($1); COMP_CWORD=$((${#COMP_WORDS[@]} - 1)); _onnxd; echo "${COMPREPLY[@]}"'
# zsh completes only at a terminal, so this types the line, a tab and Enter into one.
ZSH = """
zmodload zsh/zpty; zpty shell zsh -f
zpty -w shell "fpath=($0 \\$fpath); autoload compinit; compinit -u -D"
zpty -w shell "onnxd() { echo last-\\${@[-1]}-word; exit }"
zpty -w shell "$1"$'\\t'
while zpty -r shell line; do if [[ $line =~ 'last-([-a-z]+)-word' ]]; then echo $match; fi; done
"""
SHELLS = {
    "bash": (BASH, "bash-completion/completions/onnxd"),
    "zsh": (ZSH, "zsh/vendor-completions"),
    "fish": ("source $argv[1]; complete -C $argv[2] | cut -f 1", "fish/vendor_completions.d/onnxd.fish"),
}


@pytest.mark.parametrize("shell", SHELLS)
@pytest.mark.parametrize(
    ("line", "word"),
    [("insp", "inspect"), ("serve m.onnx --max-q", "--max-queue"), ("run --gemm op", "openblas")],
)
def test_completions(share, shell, line, word):
    script, path = SHELLS[shell]
    assert output_of(shell, "-c", script, share / path, f"onnxd {line}", timeout=60).split() == [word]
