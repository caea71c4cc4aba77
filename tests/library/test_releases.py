"""Programs that were written or compiled for an earlier release, against today's headers and library."""

import re
import tarfile

import pytest
from releases.replay import RELEASES
from support.models import assert_same, random, run_ort

from library.installed import shell

# Its functions are inline, so nothing of it reaches the library but calls of the builder.
INLINE_HEADER = "onnxd_operators.h"
ENTRY = re.compile(r"^ <(\d+)><(\w+)>: Abbrev Number: \d+ \(DW_TAG_(\w+)\)\n((?:    <.*\n)*)", re.M)
ATTRIBUTE = re.compile(r"DW_AT_(\w+) *: (?:\(.*?\): )?(.*)")


@pytest.fixture(params=RELEASES, ids=lambda folder: folder.name)
def release(request, tmp_path):
    with tarfile.open(request.param / "library.tar.xz") as archive:
        for member in archive:
            (tmp_path / member.name).write_bytes(archive.extractfile(member).read())
    return tmp_path


def debug_entries(dump):
    """By offset, each with its attributes and its children."""
    entries, parents = {}, {}
    for depth, offset, tag, attributes in ENTRY.findall(dump):
        entry = {"tag": tag, "children": []} | dict(ATTRIBUTE.findall(attributes))
        entries[f"<0x{offset}>"] = parents[int(depth)] = entry
        if int(depth):
            parents[int(depth) - 1]["children"].append(entry)
    return entries


def describe(entries, entry, is_defined_here=False):
    """A named type is only named, but where it is defined. Enumerators are listed on their own."""
    if entry is None or ("name" in entry and entry["tag"] != "member" and not is_defined_here):
        return entry and entry["name"]
    facts = [
        entry.get(key) for key in ("tag", "name", "byte_size", "data_member_location", "upper_bound", "count")
    ]
    children = [describe(entries, child) for child in entry["children"] if child["tag"] != "enumerator"]
    return [*filter(None, facts), describe(entries, entries.get(entry.get("type"))), *children]


def interface(prefix, folder):
    """What a compiler takes from these headers: signatures, layouts, enumerators and macros, by name."""
    headers = sorted(path for path in folder.glob("*.h") if path.name != INLINE_HEADER)
    text = "".join(path.read_text() for path in headers)
    functions = re.findall(r"^(?!static|typedef)\w.*?\b(onnxd_\w+)\(", text, re.M)
    source = [f'#include "{path}"' for path in headers] + [f"__typeof__({f}) *{f}_fn;" for f in functions]
    (prefix / "probe.c").write_text("\n".join(source) + "\n")
    dump = shell(
        prefix, "cc -g -fno-eliminate-unused-debug-types -c probe.c && readelf --debug-dump=info probe.o"
    )
    entries = debug_entries(dump)
    facts = dict(re.findall(r"^#define (ONNXD_(?!VERSION)\w+)(.*)", shell(prefix, "cc -E -dM probe.c"), re.M))
    for entry in entries.values():
        if entry.get("name", "").lower().startswith("onnxd_") and "declaration" not in entry:
            facts[f"{entry['tag']} {entry['name']}"] = entry.get("const_value") or describe(
                entries, entry, True
            )
    return set(functions), facts


def test_symbols_signatures_and_layouts_stay(prefix, release):
    functions, then = interface(prefix, release)
    _, now = interface(prefix, prefix / "include")
    assert "'dim_names', '32'" in str(then["typedef onnxd_port"])  # the dump was understood
    assert {name: now.get(name) for name in then} == then
    assert (
        "onnxd_run_new" in functions <= set(shell(prefix, "nm -D --defined-only lib/libonnxd.so.0").split())
    )


def test_an_old_program_runs_as_compiled_and_compiles_anew(prefix, release):
    for name, headers in ("old", release), ("new", prefix / "include"):
        shell(prefix, f"cc -I{headers} build_models.c -L{prefix}/lib -l:libonnxd.so.0 -o {name}", release)
        shell(prefix, f"./{name} control 13 built.onnx && ./{name} copy built.onnx {name}.onnx", release)
        x = random(3, 1, 4, 4)
        assert_same(run_ort(release / f"{name}.onnx", {"x": x})[:1], [8 * x])
