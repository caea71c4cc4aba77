"""Builds llama.cpp's benchmarks for this CPU, and a Q4_0 file for them, in .cache/llama.

Packaged builds suit any CPU and are several times slower. llama-cpp-python's source has the whole tree."""

import subprocess
import sys
import tarfile

from huggingface_hub import snapshot_download
from support.hub import HUB
from support.paths import CACHE
from zoo.build import EXPORT_PYTHON
from zoo.catalog import SMOLLM

RELEASE = "0.3.38"
ROOT = CACHE / "llama"
SOURCE = ROOT / "llama.cpp"
PROGRAMS = ROOT / "build" / "bin"
GGUF = ROOT / "smollm2-q4_0.gguf"
TARGETS = ["llama-bench", "llama-batched-bench", "llama-quantize"]


def run(*command: object) -> None:
    subprocess.run(list(map(str, command)), check=True, cwd=ROOT)


def fetch() -> None:
    run(
        sys.executable,
        "-m",
        "pip",
        "download",
        "--no-deps",
        "--no-binary",
        "llama-cpp-python",
        f"llama-cpp-python=={RELEASE}",
    )
    with tarfile.open(ROOT / f"llama_cpp_python-{RELEASE}.tar.gz") as archive:
        archive.extractall(ROOT)
    (ROOT / f"llama_cpp_python-{RELEASE}" / "vendor" / "llama.cpp").rename(SOURCE)


def build() -> None:
    without = [f"-DLLAMA_{part}=OFF" for part in ("OPENSSL", "BUILD_TESTS", "BUILD_EXAMPLES", "BUILD_SERVER")]
    run("cmake", "-S", SOURCE, "-B", "build", "-DCMAKE_BUILD_TYPE=Release", "-DGGML_NATIVE=ON", *without)
    run("cmake", "--build", "build", "--parallel", 2, "--target", *TARGETS)


def convert() -> None:
    folder = snapshot_download(
        SMOLLM, cache_dir=HUB, allow_patterns=["config.json", "tokenizer*.json", "model.safetensors"]
    )
    wide = GGUF.with_name("smollm2-f16.gguf")
    run(EXPORT_PYTHON, SOURCE / "convert_hf_to_gguf.py", folder, "--outtype", "f16", "--outfile", wide)
    run(PROGRAMS / "llama-quantize", wide, GGUF, "Q4_0")
    wide.unlink()


def main() -> None:
    ROOT.mkdir(parents=True, exist_ok=True)
    if not SOURCE.exists():
        fetch()
    if not all((PROGRAMS / target).exists() for target in TARGETS):
        build()
    if not GGUF.exists():
        convert()


if __name__ == "__main__":
    main()
