"""Writes the operator schema tables in generated/ from the installed onnx and onnxruntime packages.

Only facts are kept: names, arities, types and defaults. With --check, nothing is written and a
difference from the committed tables is an error.
"""

import argparse
import sys
from pathlib import Path

from c_tables import render_header, render_tables
from codebooks import render_codebooks
from schemas import load_schemas

GENERATED = Path(__file__).parent / "generated"


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--check", action="store_true", help="fail if the committed tables are out of date")
    arguments = parser.parse_args()

    schemas = load_schemas()
    files = {
        GENERATED / "operators.h": render_header(schemas),
        GENERATED / "tables.c": render_tables(schemas),
        GENERATED / "codebooks.h": render_codebooks(),
    }
    stale = [path for path, text in files.items() if not path.exists() or path.read_text() != text]
    for path in stale:
        if arguments.check:
            print(f"{path} is out of date: run `make schemas`", file=sys.stderr)
        else:
            path.write_text(files[path])
    return 1 if arguments.check and stale else 0


if __name__ == "__main__":
    sys.exit(main())
