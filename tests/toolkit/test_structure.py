"""The lint of includes and type names, on small trees."""

import subprocess
import sys

import pytest
from support.paths import ROOT

SOUND = {
    "kernels/isa/isa.h": "typedef float Vec __attribute__((vector_size(16)));",
    "kernels/gemm/gemm.h": '#include "kernels/isa/isa.h"\ntypedef void Loop(int count);',
    "engine/ir/graph.h": "typedef struct Node Node;\nstruct Node { struct { int a; } inner; };",
    "engine/ops/nn/conv.h": '#include "engine/ops/data/copy.h"\ntypedef struct Node Node;',
    "engine/ops/data/copy.h": '#include "engine/ir/graph.h"\n/* typedef int Vec; */ f("struct Node {");',
    "engine/ops/math/sum.h": '#include "engine/ops/nn/conv.h"\ntypedef enum { A } Kind;',
    "engine/ops/custom/a.c": "typedef struct { int a; } Attrs;",
    "engine/ops/custom/b.c": "typedef struct { int b; } Attrs;",
    "server/main.c": '#include "engine/ops/nn/conv.h"\n#include "server/base/log.h"',
}


def lint(folder, additions):
    for name in SOUND | additions:
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(f"{SOUND.get(name, '')}\n{additions.get(name, '')}\n")
    command = [sys.executable, ROOT / ".ci/structure.py"]
    done = subprocess.run(command, cwd=folder, capture_output=True, text=True)
    assert (done.returncode, done.stderr) == (int(bool(done.stdout)), "")
    return done.stdout.splitlines()


def test_a_sound_tree_passes(tmp_path):
    assert lint(tmp_path, {}) == []


@pytest.mark.parametrize(
    ("path", "line", "fault"),
    [
        ("kernels/conv/a.c", '#include "engine/ir/graph.h"', "engine/ir is not below kernels"),
        ("kernels/conv/a.c", '#include "../../engine/ir/graph.h"', "engine/ir is not below kernels"),
        ("kernels/isa/a.c", '#include "kernels/conv/b.h"', "kernels is not below kernels/isa"),
        ("engine/op/a.c", '#include "engine/ops/nn/conv.h"', "engine/ops is not below engine/op"),
        ("engine/text/a.c", '#include "engine/media/image.h"', "engine/media is not below engine/text"),
        ("engine/attic/a.c", "", "engine/attic/a.c is in no room"),
        ("engine/ops/data/a.c", '#include "engine/ops/nn/conv.h"', "folders include each other"),
        ("engine/ops/data/a.c", '#include "engine/ops/math/sum.h"', "folders include each other"),
        ("config/a.c", "typedef struct { int a; } Vec;", "Vec names 2 types"),
        ("config/a.c", "struct Kind { int a; };", "Kind names 2 types"),
        ("config/a.c", "typedef int (*Loop)(void);", "Loop names 2 types"),
        ("config/a.c", "void f(void) { typedef union { int a; } Node; }", "Node names 2 types"),
    ],
)
def test_finds(tmp_path, path, line, fault):
    [found] = lint(tmp_path, {path: line})
    assert fault in found and path in found
