"""Writes the operator schema tables in generated/ from the installed onnx and onnxruntime packages.

Only facts are kept: names, arities, types and defaults. With --check, nothing is written and a
difference from the committed tables is an error. With --metadata, --op-defs or --families, those files
are written instead, for the chosen operators.
"""

import argparse
import sys
from pathlib import Path

from c_builder import render_builder
from c_tables import render_header, render_tables
from codebooks import render_codebooks
from exports import read_metadata, render_metadata, render_op_defs
from families import render_families
from schemas import load_schemas
from selection import Patterns

GENERATED = Path(__file__).parents[1] / "ir/generated"


def write_tables(check: bool) -> int:
    schemas = load_schemas()
    files = {
        GENERATED / "operators.h": render_header(schemas),
        GENERATED / "tables.c": render_tables(schemas),
        GENERATED / "codebooks.h": render_codebooks(),
        GENERATED.parents[1] / "include/generated/onnxd_operators.h": render_builder(schemas),
    }
    stale = [path for path, text in files.items() if not path.exists() or path.read_text() != text]
    for path in stale:
        if check:
            print(f"{path} is out of date: run `make schemas`", file=sys.stderr)
        else:
            path.write_text(files[path])
    return 1 if check and stale else 0


def write_if_changed(path: Path, content: bytes) -> None:
    if not path.exists() or path.read_bytes() != content:
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content)


def make_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--check", action="store_true", help="fail if the committed tables are out of date")
    for flag, text in {
        "--metadata": "write or update Netron's onnx-metadata.json",
        "--op-defs": "write onnx-op-defs.pb",
        "--families": "write the op_families.h of a small build",
    }.items():
        parser.add_argument(flag, type=Path, metavar="FILE", help=text)
    choice = parser.add_argument_group("choosing operators", "Patterns are like 'Reduce*' or 'ai.onnx.ml:*'.")
    choice.add_argument("--include", action="append", default=[], metavar="PATTERN", help="take these")
    choice.add_argument("--model", action="append", default=[], type=Path, help="take those that it uses")
    choice.add_argument("--exclude", action="append", default=[], metavar="PATTERN", help="leave these out")
    return parser


def main() -> int:
    parser = make_parser()
    arguments = parser.parse_args()
    patterns = Patterns(arguments.include, arguments.exclude, arguments.model)
    if not (arguments.metadata or arguments.op_defs or arguments.families):
        if patterns.include or patterns.exclude or patterns.models:
            parser.error("the committed tables hold every operator; `make small` builds with fewer")
        return write_tables(arguments.check)
    if arguments.check:
        parser.error("--check is only for the committed tables")
    try:
        if arguments.metadata:
            write_if_changed(arguments.metadata, render_metadata(read_metadata(arguments.metadata), patterns))
        if arguments.op_defs:
            write_if_changed(arguments.op_defs, render_op_defs(patterns))
        if arguments.families:
            write_if_changed(arguments.families, render_families(load_schemas(), patterns))
    except (OSError, ValueError) as error:
        parser.exit(1, f"{parser.prog}: {error}\n")
    return 0


if __name__ == "__main__":
    sys.exit(main())
