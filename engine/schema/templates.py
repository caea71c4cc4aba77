"""The text of a scaffolded operator and of its test."""

import re

from c_syntax import C_TYPES, UNBOUNDED, c_default
from signature import Port, Setting, Signature, engine_types

Fields = dict[tuple[str, str], str]

# In the order of TypeForm.
FORM_NAMES = """
    TENSOR SEQUENCE OPTIONAL_TENSOR OPTIONAL_SEQUENCE INT_MAP STRING_MAP INT_MAP_SEQUENCE STRING_MAP_SEQUENCE
"""
SAMPLE_VALUES = {"INT": 1, "FLOAT": 1.0, "STRING": "text", "INTS": [1], "FLOATS": [1.0], "STRINGS": ["text"]}
# By the word that --rules takes.
RULES = {"elementwise": "ELEMENTWISE_RULES", "samples": "SAMPLE_RULES"}
NUMPY_TYPES = {"float": "float32", "double": "float64", "bool": "bool_", "string": "str_"}


def snake_case(name: str) -> str:
    return re.sub(r"(?<=[a-z0-9])(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z])|\W", "_", name).lower()


def c_array(c_type: str, name: str, rows: list[str]) -> str:
    body = "".join(f"    {row},\n" for row in rows)
    return f"static const {c_type} {name}[] = {{\n{body}}};\n\n" if rows else ""


def type_set_row(types: list[str]) -> str:
    known = engine_types()
    bits: dict[int, list[str]] = {}
    for form, dtype in (known[text] for text in types):
        bits.setdefault(form, []).append(f"DTYPE_BIT(ONNXD_{dtype})")
    members = (f"[FORM_{FORM_NAMES.split()[form]}] = {' | '.join(names)}" for form, names in bits.items())
    return f"{{{{{', '.join(members)}}}}}"


def attribute_row(attribute: Setting, fields: Fields) -> str:
    member = fields[attribute.name, attribute.kind]
    parts = [f'"{attribute.name}"', f"ATTR_{attribute.kind}", f"FIELD({member})"]
    parts += [".required = true"] * attribute.required + [".is_dtype = true"] * (attribute.type == "DataType")
    if attribute.default is not None:
        parts += [
            ".has_default = true",
            f".default_value = {{{c_default(attribute.kind, attribute.default)}}}",
        ]
    return f"{{{', '.join(parts)}}}"


def attributes_struct(fields: Fields) -> str:
    members = "".join(f"    {C_TYPES[kind]}{member};\n" for (_, kind), member in fields.items())
    return f"""typedef struct {{
{members}    struct {{
        bool {", ".join(fields.values())};
    }} has; /* given or defaulted */
}} Attrs;

#define FIELD(member) offsetof(Attrs, member), offsetof(Attrs, has.member)

"""


def custom_schema(op: Signature, fields: Fields) -> str:
    """The tables that, for a standard operator, are in engine/ir/generated."""
    sets = op.variables | {port.type: op.allowed(port) for port in op.inputs + op.outputs}

    def parameter(port: Port) -> str:
        index = list(sets).index(port.type)
        variable = index if port.type in op.variables else -1
        return f'{{"{port.name}", PARAM_{port.option}, .variable = {variable}, .types = {index}}}'

    arrays = [
        ("ParamSchema", "input", [parameter(port) for port in op.inputs]),
        ("ParamSchema", "output", [parameter(port) for port in op.outputs]),
        ("TypeVariable", "variable", [f'{{"{name}", .types = {i}}}' for i, name in enumerate(op.variables)]),
        ("AttrSchema", "attribute", [attribute_row(attribute, fields) for attribute in op.attributes]),
    ]
    limits = zip(("min_inputs", "max_inputs", "min_outputs", "max_outputs"), op.arity, strict=True)
    members = [f".{name} = {'SCHEMA_UNBOUNDED' if n == UNBOUNDED else n}" for name, n in limits]
    for name in (name for _, name, rows in arrays if rows):
        members += [f".{name}s = {name}s", f".{name}_count = COUNT_OF({name}s)"]
    schema = ",\n     ".join(
        ["{.op = OP_CUSTOM", ".custom = &definition", f".since = {op.version}", *members]
    )
    return (
        (attributes_struct(fields) if fields else "")
        + c_array("TypeSet", "type_sets", [type_set_row(types) for types in sets.values()])
        + "".join(c_array(c_type, f"{name}s", rows) for c_type, name, rows in arrays)
        + "static const Operator definition;\n\n"
        + c_array("Schema", "versions", [schema + "}"])
        + f"""static const Operator definition = {{
    .domain = "{op.domain}",
    .name = "{op.name}",
    .versions = versions,
    .version_count = COUNT_OF(versions),
    .attrs_size = {"sizeof(Attrs)" if fields else 0},
    .type_sets = type_sets,
}};

"""
    )


def hooks(op: Signature, attrs_type: str, fields: Fields) -> dict[str, str]:
    """The function of each hook that the operator needs."""
    prefix = snake_case(op.name)
    unfinished = f'    return unsupported("{op.name} is not written yet");\n}}\n\n'
    result = {}
    bound = {port.type for port in op.inputs if port.option != "OPTIONAL"}
    if open_types := [port.name for port in op.outputs if port.type not in bound and op.allowed(port)[1:]]:
        result["types"] = (
            f"/* The inputs do not settle the type of {', '.join(open_types)}: call op_set_dtype. */\n"
            f"static Status {prefix}_types(Node *node, Compiler *compiler) {{\n"
            f"    (void)node;\n    (void)compiler;\n{unfinished}"
        )
    like_input = len(op.outputs) == 1 and op.inputs and op.inputs[0].option != "OPTIONAL"
    result["shape"] = (
        "/* Check the inputs' shapes here, and give each output its own with op_set_shape. */\n"
        f"static Status {prefix}_shape(OpCall *call) {{\n"
        + ("    return op_same_shape(call);\n}\n\n" if like_input else f"    (void)call;\n{unfinished}")
    )
    body = [f"const {attrs_type} *attrs = call->attrs;"] if op.attributes else []
    body += [f"(void)attrs->{fields[a.name, a.kind]}; /* {a.type} */" for a in op.attributes]
    for side, ports in ("in", op.inputs), ("out", op.outputs):
        for i, port in enumerate(ports):
            remark = {"OPTIONAL": ", or NULL", "VARIADIC": ", and all that follow"}.get(port.option, "")
            body.append(f"(void)call->{side}[{i}]; /* {port.name}: {port.type}{remark} */")
    statements = "".join(f"    {line}\n" for line in body)
    result["run"] = f"static Status {prefix}_run(OpCall *call) {{\n{statements}{unfinished}"
    return result


def render_source(
    op: Signature, family: str, identifier: str | None, fields: Fields, rules: str | None
) -> str:
    """`identifier` is the operator's name in the generated tables; None for a custom one."""
    functions = hooks(op, f"{identifier or ''}Attrs", fields)
    row = [f"OP_{identifier or 'CUSTOM'}", f".since = {op.version}", ".flags = OP_SCAFFOLD"]
    row += [f".{hook} = {snake_case(op.name)}_{hook}" for hook in functions]
    row += [f".rules = {RULES[rules]}"] if rules else []
    return (
        f"/* {op.name} of {op.domain}, from version {op.version} on. */\n"
        + '#include "engine/op/analysis/rules.h"\n#include "engine/ops/op.h"\n\n'
        + ("" if identifier else custom_schema(op, fields))
        + "".join(functions.values())
        + "/* Remove the scaffold flag once the hooks are written. */\n"
        + c_array("OpImpl", "rows", [f"{{{', '.join(row)}}}"]).removesuffix("\n")
        + (
            f"OP_FAMILY({family}, rows);\n"
            if identifier
            else f"OP_CUSTOM_FAMILY({family}, rows, &definition);\n"
        )
    )


def sample_input(types: list[str]) -> str:
    if "tensor(float)" in types:
        return "random(2, 3)"
    element = re.findall(r"\w+", types[0])[-1]
    return f'random(2, 3, dtype="{NUMPY_TYPES.get(element, element)}")'


def render_test(op: Signature) -> str:
    feeds = {port.name: sample_input(op.allowed(port)) for port in op.inputs if port.option != "OPTIONAL"}
    inputs = [port.name if port.name in feeds else "" for port in op.inputs[: op.arity[0] or len(feeds)]]
    outputs = [port.name for port in op.outputs[: max(op.arity[2], 1)]]
    attributes = {a.name: SAMPLE_VALUES.get(a.kind) for a in op.attributes if a.required}
    domain = "" if op.domain == "ai.onnx" else op.domain
    text = f"""from onnx import helper
from support.models import check_model, make_model{", random" if feeds else ""}


def reference(model, feeds):
    raise NotImplementedError("return the list of outputs, from numpy, run_ort or run_reference")


def test_{snake_case(op.name)}():
    feeds = {{{", ".join(f'"{name}": {value}' for name, value in feeds.items())}}}
    attributes = {attributes}
    node = helper.make_node("{op.name}", {inputs}, {outputs}, domain="{domain}", **attributes)
    model = make_model([node], feeds, list(node.output))
    del model.opset_import[:]
    model.opset_import.add(domain="{domain}", version={op.version})
    check_model(model, feeds, oracle=reference)
"""
    return text.replace("'", '"')
