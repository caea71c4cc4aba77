#!/usr/bin/env python3
"""Starts an operator: writes one C file that compiles, and one test that fails.

A known operator's signature comes from `onnxd ops`; one of your own domain from --schema.
"""

import argparse
import difflib
import json
import re
import subprocess
import sys
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from c_syntax import DOMAIN_PREFIXES, struct_fields
from signature import ENGINE, Signature, check_custom, read_signature
from templates import RULES, render_source, render_test, snake_case

ROOT = ENGINE.parent
RESERVED_DOMAINS = r"ai\.onnx(\..*)?|com\.microsoft"


class UsageError(Exception):
    pass


def pick(what: str, typed: str | None, choices: Iterable[str]) -> str:
    names = {name.lower(): name for name in choices}
    if typed and typed.lower() in names:
        return names[typed.lower()]
    if not typed:
        raise UsageError(f"choose the {what}: {', '.join(names.values())}")
    near = difflib.get_close_matches(typed.lower(), names, cutoff=0.7) or names
    raise UsageError(f"there is no {what} '{typed}'; choose from: {', '.join(names[name] for name in near)}")


def load_catalogue(program: Path) -> list[dict[str, Any]]:
    if not program.is_file():
        raise ValueError(f"{program} lists the operators and is not built yet: run `make`")
    entries = json.loads(subprocess.check_output([program.resolve(), "ops", "--json"]))
    return [entry for entry in entries if re.fullmatch(RESERVED_DOMAINS, entry["module"])]


def standard_files(arguments: argparse.Namespace) -> dict[Path, str]:
    entries = load_catalogue(arguments.onnxd)
    typed = "ai.onnx" if arguments.domain == "" else arguments.domain
    domain = pick("domain", typed, sorted({entry["module"] for entry in entries}))
    name = pick("operator", arguments.operator, (e["name"] for e in entries if e["module"] == domain))
    versions = {str(e["version"]): e for e in entries if (e["module"], e["name"]) == (domain, name)}
    entry = versions[pick("version", arguments.version, versions)]
    op = read_signature(entry)
    if entry["implemented"]:
        print(f"note: a row serves {name} {op.version} already; the one with the later `since` will win")
    history = [read_signature(version) for version in reversed(versions.values())]
    fields = struct_fields((a.name, a.kind) for version in history for a in version.attributes)
    identifier = DOMAIN_PREFIXES.get(domain, "") + name
    stem = f"{snake_case(identifier)}_{op.version}"
    return {
        Path("engine/ops", arguments.folder, f"{stem}.c"): render_source(
            op, stem, identifier, fields, arguments.rules
        ),
        Path("tests/ops", f"test_{stem}.py"): render_test(op),
    }


def read_schema_file(arguments: argparse.Namespace) -> Signature:
    """The domain, operator and version may be in the file, on the command line, or the same in both."""
    given = {"module": arguments.domain, "name": arguments.operator, "version": arguments.version}
    try:
        entry = json.loads(arguments.schema.read_bytes())
        entry = entry[0] if isinstance(entry, list) and len(entry) == 1 else entry
        for key, value in given.items():
            if value is not None and str(entry.setdefault(key, value)) != value:
                raise ValueError(f"'{key}' is {entry[key]!r}, but the command line says {value!r}")
        op = read_signature(entry)
        check_custom(op)
    except KeyError as error:
        raise ValueError(f"{arguments.schema}: the key {error} is missing") from error
    except (TypeError, AttributeError) as error:
        raise ValueError(f"{arguments.schema}: not shaped like an entry of `onnxd ops --json`") from error
    except ValueError as error:
        raise ValueError(f"{arguments.schema}: {error}") from error
    return op


def custom_files(arguments: argparse.Namespace) -> dict[Path, str]:
    op = read_schema_file(arguments)
    if re.fullmatch(RESERVED_DOMAINS, op.domain):
        raise ValueError(f"{op.domain} is a standard domain: --schema is for one of your own")
    fields = struct_fields((attribute.name, attribute.kind) for attribute in op.attributes)
    domain, name = snake_case(op.domain), snake_case(op.name)
    return {
        Path("engine/ops/custom", domain, f"{name}.c"): render_source(
            op, f"{domain}_{name}", None, fields, arguments.rules
        ),
        Path("tests/ops/custom", domain, f"test_{name}.py"): render_test(op),
    }


def write_files(files: dict[Path, str], dry_run: bool, force: bool) -> None:
    for path, text in files.items():
        target = ROOT / path
        if target.exists() and not force:
            print(f"skipped {path}: it exists, and --force would overwrite it")
        elif dry_run:
            print(f"would {'overwrite' if target.exists() else 'write'} {path}")
        else:
            print(f"{'overwrote' if target.exists() else 'wrote'} {path}")
            target.parent.mkdir(parents=True, exist_ok=True)
            target.write_text(text, encoding="utf-8")


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    for name in "domain", "operator", "version":
        parser.add_argument(name, nargs="?", help="leave it out to see the choices")
    parser.add_argument("--schema", type=Path, metavar="FILE", help="the signature of your own operator")
    parser.add_argument("--folder", default="other", help="where in engine/ops a standard operator goes")
    parser.add_argument(
        "--rules",
        choices=RULES,
        help="lets the operator be batched: its outputs are shaped like input 0, and each element "
        "(elementwise) or each entry on axis 0 (samples) follows from the one in its place",
    )
    parser.add_argument("--dry-run", action="store_true", help="only say what would be written")
    parser.add_argument("--force", action="store_true", help="overwrite files that exist")
    parser.add_argument("--onnxd", type=Path, default=ROOT / "build/onnxd", help="the program to ask")
    arguments = parser.parse_intermixed_args()
    if not re.fullmatch(r"\w+(/\w+)*/?", arguments.folder):
        parser.error("--folder names a folder inside engine/ops, such as math")
    try:
        files = custom_files(arguments) if arguments.schema else standard_files(arguments)
        write_files(files, arguments.dry_run, arguments.force)
    except UsageError as error:
        parser.exit(2, f"{error}\nFor an operator of your own domain, give --schema FILE.\n")
    except (OSError, ValueError, subprocess.CalledProcessError) as error:
        parser.exit(1, f"{parser.prog}: {error}\n")
    return 0


if __name__ == "__main__":
    sys.exit(main())
