#!/usr/bin/env python3
"""Holds the C sources to their structure: includes point down, and a word names one type."""

import re
import sys
from collections import defaultdict
from collections.abc import Iterator
from graphlib import CycleError, TopologicalSorter
from os.path import normpath
from pathlib import Path

# Lowest first. A file belongs to the longest name that holds it, and includes only from its own room and
# from earlier lines. Rooms on one line know nothing of each other.
ROOMS = """
    kernels/isa
    kernels
    engine/include
    engine/runtime
    engine/json
    engine/text engine/media
    engine/ir
    engine/weights
    engine/op
    engine/ops
    engine/exec
    engine/passes
    engine/compile
    engine/generate
    engine/api
    config
    server/base
    server/repository
    server/serving
    server/tasks
    server/protocols
    server/transport
    server/commands
    server/main.c
"""
LEVELS = {Path(room): level for level, line in enumerate(ROOMS.splitlines()) for room in line.split()}
# Users' own files, where the scaffold calls every operator's attributes Attrs.
CUSTOM_OPERATORS = Path("engine/ops/custom")

INCLUDE = re.compile(r'^\s*#\s*include\s+"([^"]+)"', re.MULTILINE)
NOT_CODE = re.compile(r"""/\*.*?\*/|//[^\n]*|"(?:\\.|[^"\\\n])*"|'(?:\\.|[^'\\\n])+'""", re.DOTALL)
MACRO = re.compile(r"^\s*#\s*define(?:.*\\\n)*.*", re.MULTILINE)
TAG = re.compile(r"\b(?:struct|union|enum)\s+(\w+)\s*\{")
FORWARD = re.compile(r"\s*(?:struct|union)\s+(\w+)\s+\1\s*")

Sources = dict[Path, str]


def room_of(path: Path) -> Path | None:
    return next((place for place in (path, *path.parents) if place in LEVELS), None)


def includes(sources: Sources) -> Iterator[tuple[Path, Path]]:
    """A header that the build generates, such as x.pb-c.h, counts as being where its name says."""
    for path, text in sources.items():
        for name in INCLUDE.findall(text):
            beside = Path(normpath(path.parent / name))
            target = beside if beside in sources else Path(name)
            if any(target.parts[0] == room.parts[0] for room in LEVELS):
                yield path, target


def upward_includes(sources: Sources) -> Iterator[str]:
    yield from (f"{path} is in no room" for path in sources if not room_of(path))
    for path, target in includes(sources):
        own, other = room_of(path), room_of(target)
        if own and other and own != other and LEVELS[other] >= LEVELS[own]:
            yield f"{path} includes {target}, but {other} is not below {own}"


def folder_of(path: Path) -> Path:
    """Generated files are part of the folder that they are generated for."""
    return path.parent.parent if path.parent.name == "generated" else path.parent


def circles(sources: Sources) -> Iterator[str]:
    reasons: dict[Path, dict[Path, str]] = defaultdict(dict)
    for path, target in includes(sources):
        if folder_of(path) != folder_of(target):
            reasons[folder_of(path)].setdefault(folder_of(target), f"{path} includes {target}")
    while True:
        try:
            TopologicalSorter(reasons).prepare()
            return
        except CycleError as error:
            folders = error.args[1][::-1]
            steps = [reasons[a].pop(b) for a, b in zip(folders, folders[1:], strict=False)]
            yield "folders include each other: " + "; ".join(steps)


def type_names(text: str) -> set[str]:
    """Of the types that a file defines. `typedef struct A A;` only announces one."""
    code = MACRO.sub("", NOT_CODE.sub(" ", text))
    names = set(TAG.findall(code))
    bodies = 1
    while bodies:
        for declaration in re.findall(r"\btypedef\b([^;{}]*);", code):
            pointer = re.match(r"[^(]*\(\s*\*\s*(\w+)\s*\)", declaration)
            declarator = re.split(r"[(\[]|__attribute__", declaration)[0]
            if not FORWARD.fullmatch(declaration):
                names.update([pointer[1]] if pointer else re.findall(r"\w+", declarator)[-1:])
        code, bodies = re.subn(r"\{[^{}]*\}", " ", code)
    return names


def twin_types(sources: Sources) -> Iterator[str]:
    homes: dict[str, list[str]] = defaultdict(list)
    for path, text in sources.items():
        for name in type_names(text) if CUSTOM_OPERATORS not in path.parents else ():
            homes[name].append(str(path))
    for name, paths in sorted(homes.items()):
        if len(paths) > 1:
            yield f"{name} names {len(paths)} types: {', '.join(paths)}"


def main(root: Path) -> int:
    tops = {room.parts[0] for room in LEVELS}
    paths = sorted(path for top in tops for path in (root / top).rglob("*.[ch]"))
    sources = {path.relative_to(root): path.read_text(encoding="utf-8") for path in paths}
    faults = [*upward_includes(sources), *circles(sources), *twin_types(sources)]
    for fault in faults:
        print(fault)
    return 1 if faults else 0


if __name__ == "__main__":
    sys.exit(main(Path.cwd()))
