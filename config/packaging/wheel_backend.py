"""Packs the staged program and its libraries as a wheel, and is pip's way to `make wheel` (PEP 517).

The wheel holds the program as a script and the rest as data, so that no Python starts when it runs. The
libraries are the distribution's files, unchanged, and dpkg knows their licences."""

from __future__ import annotations

import base64
import hashlib
import os
import platform
import re
import shutil
import subprocess
import sys
import tempfile
import zipfile
from pathlib import Path

HERE = Path(__file__).parent
# These must be the machine's own, since they work with its loader. The wheel's tag says how new.
GLIBC = re.compile(r"ld-linux.*|lib(c|m|mvec|dl|pthread|rt|resolv)\.so\..*")
COMMON_LICENCE = re.compile(rb"/usr/share/common-licenses/([\w.+-]*\w)")

Files = dict[str, bytes]


def output_of(*command: str | Path) -> str:
    return subprocess.check_output(command, text=True)


def libraries_of(program: Path) -> dict[str, Path]:
    found = re.findall(r"^\s*([^\s/]+) => (/.*) \(0x", output_of("ldd", program), re.MULTILINE)
    return {name: Path(path).resolve() for name, path in found if not GLIBC.fullmatch(name)}


def package_of(library: Path) -> str:
    """With its architecture. dpkg knows a file under /lib or under /usr/lib, whichever its package says."""
    return output_of("dpkg-query", "--search", "*" + str(library).removeprefix("/usr")).partition(": ")[0]


def licences_of(libraries: dict[str, Path]) -> Files:
    """Each package's notice, the licences that these refer to, and a list that says where the source is."""
    files = {"onnxd/copyright": (HERE / "copyright").read_bytes()}
    listing = "Each library, the distribution's package that it is from, and that package's source.\n\n"
    for name, path in sorted(libraries.items()):
        columns = "${Package} ${source:Package} ${source:Version}"
        origin = output_of("dpkg-query", "--show", "--showformat", columns, package_of(path))
        package = origin.split()[0]
        files[f"{package}/copyright"] = Path("/usr/share/doc", package, "copyright").read_bytes()
        listing += f"{name} {origin}\n"
    cited = {name.decode() for name in COMMON_LICENCE.findall(b"\n".join(files.values()))}
    for text in Path("/usr/share/common-licenses").iterdir():
        if text.name in cited:
            files[f"common-licenses/{text.name}"] = text.read_bytes()
    return files | {"libraries.txt": listing.encode()}


def record_line(name: str, content: bytes) -> str:
    digest = base64.urlsafe_b64encode(hashlib.sha256(content).digest()).rstrip(b"=").decode()
    return f"{name},sha256={digest},{len(content)}\n"


def write_archive(path: Path, files: Files, record: str) -> None:
    lines = "".join(record_line(name, content) for name, content in files.items()) + f"{record},,\n"
    with zipfile.ZipFile(path, "w") as archive:
        for name, content in (files | {record: lines.encode()}).items():
            entry = zipfile.ZipInfo(name)
            entry.external_attr = (0o100755 if "/scripts/" in name else 0o100644) << 16
            archive.writestr(entry, content, zipfile.ZIP_DEFLATED)


def pack(stage: Path, version: str, folder: Path) -> Path:
    program, data, info = stage / "bin/onnxd", f"onnxd-{version}.data", f"onnxd-{version}.dist-info"
    glibc = output_of("getconf", "GNU_LIBC_VERSION").split()[1].replace(".", "_")
    tag = f"py3-none-manylinux_{glibc}_{platform.machine()}"
    libraries = libraries_of(program)
    licences = licences_of(libraries)
    shared = sorted(path for path in (stage / "share").rglob("*") if path.is_file())
    metadata = [
        "Metadata-Version: 2.4",
        "Name: onnxd",
        f"Version: {version}",
        f"Summary: A {os.environ['SUMMARY']}",
        f"Maintainer-email: {os.environ['MAINTAINER']}",
        *(f"License-File: {name}" for name in sorted(licences)),
    ]
    wheel = ["Wheel-Version: 1.0", "Generator: onnxd", "Root-Is-Purelib: false", f"Tag: {tag}"]

    files = {f"{data}/scripts/onnxd": program.read_bytes()}
    files |= {f"{data}/data/lib/onnxd/{name}": path.read_bytes() for name, path in sorted(libraries.items())}
    files |= {f"{data}/data/{path.relative_to(stage)}": path.read_bytes() for path in shared}
    files |= {f"{info}/licenses/{name}": text for name, text in sorted(licences.items())}
    for name, lines in (("METADATA", metadata), ("WHEEL", wheel)):
        files[f"{info}/{name}"] = "".join(f"{line}\n" for line in lines).encode()
    path = folder / f"onnxd-{version}-{tag}.whl"
    write_archive(path, files, f"{info}/RECORD")
    return path


def build_wheel(
    wheel_directory: str, config_settings: object = None, metadata_directory: str | None = None
) -> str:
    # A make that started pip must not pass its flags on, nor keep this one from using every core.
    environment = {k: v for k, v in os.environ.items() if not k.startswith(("MAKE", "MFLAGS"))}
    with tempfile.TemporaryDirectory() as folder:
        command = ["make", "wheel", f"WHEEL_PYTHON={sys.executable}", f"WHEEL_FOLDER={folder}"]
        subprocess.run(command, env=environment, check=True)
        (wheel,) = Path(folder).iterdir()
        shutil.copy(wheel, wheel_directory)
    return wheel.name


class UnsupportedOperation(Exception):
    """PEP 517's name for it."""


def build_sdist(sdist_directory: str, config_settings: object = None) -> str:
    raise UnsupportedOperation("the checkout is the source: build a wheel from it")


if __name__ == "__main__":
    if not shutil.which("dpkg-query"):
        sys.exit(
            "The wheel is built on Debian or Ubuntu, whose packages name their licences. Use `make install`."
        )
    print(pack(Path(sys.argv[1]), sys.argv[2], Path(sys.argv[3])))
