"""Chooses operators by patterns, and by what models use."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from fnmatch import fnmatchcase
from pathlib import Path

import onnx
from google.protobuf.message import DecodeError

Name = tuple[str, str]  # domain, with ai.onnx for the default one, and operator


def matching(patterns: list[str], known: set[Name]) -> set[Name]:
    found: set[Name] = set()
    for pattern in patterns:
        whole = pattern if ":" in pattern else f"*:{pattern}"
        matches = {name for name in known if fnmatchcase(":".join(name), whole)}
        if not matches:
            raise ValueError(f"no operator matches '{pattern}'; `onnxd ops` lists them")
        found |= matches
    return found


def all_nodes(nodes: Iterable[onnx.NodeProto]) -> Iterator[onnx.NodeProto]:
    for node in nodes:
        yield node
        for attribute in node.attribute:
            yield from all_nodes(attribute.g.node)


def used_by(path: Path, known: set[Name]) -> set[Name]:
    try:
        model = onnx.load(path, format="protobuf", load_external_data=False)
    except DecodeError as error:
        raise ValueError(f"{path} is not an ONNX model") from error
    bodies = [model.graph.node, *(function.node for function in model.functions)]
    used = {(node.domain or "ai.onnx", node.op_type) for body in bodies for node in all_nodes(body)}
    local = {(function.domain or "ai.onnx", function.name) for function in model.functions}
    if unknown := used - known - local:
        raise ValueError(f"{path} uses unknown operators: {listed(unknown)}")
    return used & known


def listed(names: set[Name]) -> str:
    return ", ".join(map(":".join, sorted(names)))


@dataclass(frozen=True)
class Patterns:
    include: list[str]
    exclude: list[str]
    models: list[Path]

    def choose(self, known: set[Name]) -> set[Name]:
        """What is included or used, or else everything, less what is excluded."""
        excluded = matching(self.exclude, known)
        chosen = matching(self.include, known) if self.include or self.models else set(known)
        for path in self.models:
            used = used_by(path, known)
            if used & excluded:
                raise ValueError(f"{path} needs operators that are excluded: {listed(used & excluded)}")
            chosen |= used
        return chosen - excluded
