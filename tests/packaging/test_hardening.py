"""The protections that release builds carry, as readelf sees them."""

import re
import subprocess

import pytest
from support.checkout import SANITIZE
from support.paths import BINARY

FILES = pytest.mark.parametrize("path", [BINARY, BINARY.with_name("libonnxd.so")], ids=lambda path: path.name)


def readelf(option, path):
    return subprocess.check_output(["readelf", "--wide", option, path], text=True)


def test_the_program_is_position_independent():
    assert re.search(r"FLAGS_1.*\bPIE\b", readelf("--dynamic", BINARY))


@FILES
def test_relocations_are_read_only(path):
    assert "GNU_RELRO" in readelf("--segments", path)
    assert re.search(r"\(FLAGS\).*BIND_NOW", readelf("--dynamic", path))


@FILES
def test_no_memory_is_both_writable_and_executable(path):
    segments = readelf("--segments", path)
    assert re.search(r"GNU_STACK.* RW ", segments)
    assert " RWE " not in segments


@FILES
@pytest.mark.skipif(bool(SANITIZE), reason="the sanitizers take the place of these checks")
def test_stacks_and_library_calls_are_checked(path):
    symbols = readelf("--dyn-syms", path)
    assert "__stack_chk_fail" in symbols
    assert "__vsnprintf_chk" in symbols
