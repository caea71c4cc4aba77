"""How schemas are spelled in C and JSON. This imports no onnx, which the scaffold has no time for."""

import json
import re
from collections.abc import Iterable
from typing import Any

DOMAIN_PREFIXES = {"com.microsoft": "Ms"}
RESERVED_WORDS = """
    auto bool break case char const continue default do double else enum extern false float for goto has if
    inline int long register restrict return short signed sizeof static struct switch true typedef union
    unsigned void volatile while
"""
C_KEYWORDS = set(RESERVED_WORDS.split())
C_TYPES = {
    "FLOAT": "float ",
    "INT": "int64_t ",
    "STRING": "String ",
    "TENSOR": "Value *",
    "SPARSE_TENSOR": "Value *",
    "GRAPH": "const GraphDef *",
    "FLOATS": "Floats ",
    "INTS": "Ints ",
    "STRINGS": "Strings ",
    "TYPE_PROTO": "const onnxd_port *",
}
NETRON_TYPES = {
    "FLOAT": "float32",
    "INT": "int64",
    "STRING": "string",
    "TENSOR": "tensor",
    "SPARSE_TENSOR": "sparse_tensor",
    "GRAPH": "graph",
    "FLOATS": "float32[]",
    "INTS": "int64[]",
    "STRINGS": "string[]",
    "TYPE_PROTO": "type_proto",
}
UNBOUNDED = 2**31 - 1
# In the order of TypeForm.
TYPE_FORMS = (
    "tensor(%s)",
    "seq(tensor(%s))",
    "optional(tensor(%s))",
    "optional(seq(tensor(%s)))",
    "map(int64,%s)",
    "map(string,%s)",
    "seq(map(int64,%s))",
    "seq(map(string,%s))",
)


def struct_fields(attributes: Iterable[tuple[str, str]]) -> dict[tuple[str, str], str]:
    """The struct field of each (name, type), given newest first. An older type of a name gets a suffix."""
    fields: dict[tuple[str, str], str] = {}
    for name, kind in attributes:
        taken = name in fields.values() or name in C_KEYWORDS
        fields.setdefault((name, kind), f"{name}_{kind.lower()}" if taken else name)
    return dict(sorted(fields.items()))


def c_string(value: bytes) -> str:
    return f"{{{json.dumps(value.decode(), ensure_ascii=False)}, {len(value)}}}"


def c_float(value: float) -> str:
    return re.sub(r"\.?0*p", "p", value.hex()) + "f"


def c_default(kind: str, value: Any) -> str:
    match kind:
        case "INT":
            return f".i = {value}"
        case "FLOAT":
            return f".f = {c_float(value)}"
        case "STRING":
            return f".s = {c_string(value)}"
        case "INTS" | "FLOATS" | "STRINGS":
            render: Any = {"INTS": str, "FLOATS": c_float, "STRINGS": c_string}[kind]
            array = f"(const {C_TYPES[kind[:-1]]}[]){{{', '.join(map(render, value))}}}" if value else "NULL"
            return f".{kind.lower()} = {{{array}, {len(value)}}}"
    raise ValueError(f"no C form for a default of type {kind}")
