"""The schemas with their upstream prose, for other tools: Netron's metadata and onnx-op-defs.pb."""

import ast
import json
import re
import textwrap
from collections import defaultdict
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import onnx
from c_syntax import NETRON_TYPES, UNBOUNDED
from onnxruntime.capi.onnxruntime_pybind11_state import get_all_operator_schema
from schemas import holds_dtype, read_attribute, read_parameter
from selection import Patterns

Entry = dict[str, Any]
Key = tuple[str, str, int]

ONNX_DOCS = "https://github.com/onnx/onnx/blob/main/docs/"
# Only links to files: Loop's pseudo-code has brackets followed by parentheses too.
RELATIVE_LINK = re.compile(r"(?<=\]\()(?=[\w./-]+\.\w+[#)])")


def described(text: str | None) -> Entry:
    text = RELATIVE_LINK.sub(ONNX_DOCS, (text or "").strip())
    return {"description": text} if text else {}


def plain(default: Any) -> Any:
    if isinstance(default, list):
        return [plain(element) for element in default]
    return default.decode() if isinstance(default, bytes) else default


def attribute_entry(source: Any) -> Entry:
    attribute = read_attribute(source)
    kind = "DataType" if holds_dtype(attribute) else NETRON_TYPES[attribute.type]
    entry: Entry = {"name": attribute.name, "type": kind, "required": attribute.required}
    if attribute.default is not None:
        entry["default"] = plain(attribute.default)
    return entry | described(source.description)


def parameter_entry(source: Any) -> Entry:
    parameter = read_parameter(source)
    marks: dict[str, Entry] = {"Optional": {"option": "optional"}, "Variadic": {"list": True}}
    entry = {"name": parameter.name, "type": parameter.type_str, **marks.get(parameter.option, {})}
    return entry | described(source.description)


def constraint_entry(source: Any) -> Entry:
    facts = {"type_param_str": source.type_param_str, "allowed_type_strs": list(source.allowed_type_strs)}
    return described(source.description) | facts


def count_range(least: int, most: int) -> str | None:
    return None if least == most else f"{least} - {'∞' if most == UNBOUNDED else most}"


def schema_entry(source: Any, examples: list[Entry]) -> Entry:
    status = source.support_level.name.lower()
    entry = {
        "name": source.name,
        "module": source.domain or "ai.onnx",
        "version": source.since_version,
        "status": None if status == "common" else status,
        **described(source.doc),
        "attributes": [attribute_entry(source.attributes[name]) for name in sorted(source.attributes)],
        "inputs": [parameter_entry(parameter) for parameter in source.inputs],
        "min_input": source.min_input,
        "max_input": source.max_input,
        "outputs": [parameter_entry(parameter) for parameter in source.outputs],
        "min_output": source.min_output,
        "max_output": source.max_output,
        "inputs_range": count_range(source.min_input, source.max_input),
        "outputs_range": count_range(source.min_output, source.max_output),
        "type_constraints": [constraint_entry(constraint) for constraint in source.type_constraints],
        "examples": examples,
    }
    return {field: value for field, value in entry.items() if value not in (None, [])}


def load_examples() -> dict[str, list[Entry]]:
    """The bodies of ONNX's test cases, by operator in lower case. Importing them would run them all."""
    examples: dict[str, list[Entry]] = defaultdict(list)
    for path in sorted((Path(onnx.__file__).parent / "backend/test/case/node").rglob("*.py")):
        text = path.read_text(encoding="utf-8")
        lines = text.splitlines()
        for case in (node for node in ast.parse(text).body if isinstance(node, ast.ClassDef)):
            for method in case.body:
                if isinstance(method, ast.FunctionDef) and method.name.startswith("export"):
                    summary = method.name[len("export_") :] or case.name.lower()
                    code = textwrap.dedent("\n".join(lines[method.lineno : method.end_lineno]))
                    examples[case.name.lower()].append({"summary": summary, "code": code})
    return {name: sorted(found, key=lambda example: example["summary"]) for name, found in examples.items()}


def by_key(entries: Iterable[Entry]) -> dict[Key, Entry]:
    return {(entry["name"], entry["module"], entry["version"]): entry for entry in entries}


def read_metadata(path: Path) -> dict[Key, Entry]:
    text = path.read_text(encoding="utf-8-sig") if path.exists() else ""
    try:
        return by_key(json.loads(text.strip() or "[]"))
    except (ValueError, KeyError, TypeError) as error:
        raise ValueError(f"{path} is not a list of operators, so it is left as it is: {error!r}") from error


def render_metadata(existing: dict[Key, Entry], patterns: Patterns) -> bytes:
    """Keeps the `category` values of `existing`, and its entries that the packages lack."""
    examples = load_examples()
    runtime = by_key(schema_entry(source, []) for source in get_all_operator_schema())
    standard = by_key(
        schema_entry(source, examples.get(source.name.lower(), []))
        for source in onnx.defs.get_all_schemas_with_history()
    )
    fresh = runtime | standard
    chosen = patterns.choose({(module, name) for name, module, _ in fresh})
    # A new version takes the category of the operator's others.
    categories = {key[:2]: entry["category"] for key, entry in existing.items() if "category" in entry}
    entries = dict(existing)
    for key, entry in fresh.items():
        category = existing[key].get("category") if key in existing else categories.get(key[:2])
        if (entry["module"], entry["name"]) in chosen:
            entries[key] = entry | ({"category": category} if category else {})
    ordered = [entries[key] for key in sorted(entries)]
    return (json.dumps(ordered, indent=2, ensure_ascii=False) + "\n").encode()


def definition(source: Any) -> onnx.NodeProto:
    node = onnx.NodeProto(name=source.name, op_type=source.name, domain=source.domain, doc_string=source.doc)
    node.input.extend(parameter.name for parameter in source.inputs)
    node.output.extend(parameter.name for parameter in source.outputs)
    for name, attribute in sorted(source.attributes.items()):
        entry = node.attribute.add(name=name, type=int(attribute.type))
        entry.MergeFrom(attribute.default_value)
    for parameter in (*source.inputs, *source.outputs):
        types = sorted(re.sub(r"\btensor\((\w+)\)", r"\1", text).encode() for text in parameter.types)
        node.attribute.add(name=f"{parameter.name}-types", type=onnx.AttributeProto.STRINGS, strings=types)
    return node


def render_op_defs(patterns: Patterns) -> bytes:
    sources = sorted(onnx.defs.get_all_schemas(), key=lambda source: (source.name, source.domain))
    chosen = patterns.choose({(source.domain or "ai.onnx", source.name) for source in sources})
    nodes = [definition(source) for source in sources if (source.domain or "ai.onnx", source.name) in chosen]
    return bytes(onnx.GraphProto(node=nodes).SerializeToString())
