"""Renders onnxd_operators.h: a typed inline function for each operator, over onnxd_builder_node.

Programs are written against these functions, so a new ONNX release must not change them. The parameters,
the result and the plain field names come from each operator's base version, which never moves; what other
versions have is added to the options.
"""

from c_tables import BANNER, by_operator, identifier
from schemas import Parameter, Schema

BASE_OPSETS = {"": 29, "ai.onnx.ml": 5}  # never raise these
RESERVED = {"signed", "unsigned", "default", "operator", "class", "new", "builder", "options", "I"}
# An attribute's type: its onnxd_attribute_kind and its C type.
ATTRIBUTE_KINDS = {
    "FLOAT": ("FLOAT", "onnxd_float_attribute "),
    "INT": ("INT", "onnxd_int_attribute "),
    "STRING": ("STRING", "const char *"),
    "TENSOR": ("TENSOR", "onnxd_value *"),
    "GRAPH": ("GRAPH", "onnxd_subgraph *"),
    "FLOATS": ("FLOATS", "onnxd_floats "),
    "INTS": ("INTS", "onnxd_ints "),
    "STRINGS": ("STRINGS", "onnxd_strings "),
    "TYPE_PROTO": ("TYPE", "onnxd_type "),
}
PREAMBLE = """\
/* One function for each operator. Inputs up to the last required one are parameters; the other inputs and
 * the attributes of all versions are in the options, which may be NULL. Set options by name: later
 * releases add fields, and since the functions are inline, that breaks no compiled program. */
#ifndef ONNXD_OPERATORS_H
#define ONNXD_OPERATORS_H

#include "onnxd_builder.h"

typedef struct onnxd_no_options onnxd_no_options;

#define ONNXD_OPTIONS_(Op) static onnxd_##Op##_options none_; if (!options) options = &none_
#define ONNXD_A_(name, kind, field) {#name, ONNXD_ATTRIBUTE_##kind, &options->field}
#define ONNXD_ADD_(outputs, count, ...) const onnxd_node node_ = {__VA_ARGS__}; \\
    onnxd_builder_node(builder, &node_, outputs, count)
"""
POSTAMBLE = "#undef ONNXD_OPTIONS_\n#undef ONNXD_A_\n#undef ONNXD_ADD_\n#endif\n"

# An option's name and type in ONNX ("INPUT" for an input), to its field.
Fields = dict[tuple[str, str], str]


def c_name(name: str) -> str:
    return f"{name}_" if name in RESERVED else name


def is_variadic(parameters: tuple[Parameter, ...]) -> bool:
    return bool(parameters) and parameters[-1].option == "Variadic"


def positional_inputs(base: Schema) -> tuple[Parameter, ...]:
    required = [i + 1 for i, parameter in enumerate(base.inputs) if parameter.option != "Optional"]
    return base.inputs[: max(required, default=0)]


def option_fields(base: Schema, versions: list[Schema]) -> tuple[Fields, list[str]]:
    """All fields, and those of the inputs in order. The first to claim a name keeps it plain."""
    fields: Fields = {}
    inputs: list[str] = []
    first = len(positional_inputs(base))

    def claim(name: str, kind: str) -> str:
        taken = c_name(name) in fields.values()
        return fields.setdefault((name, kind), f"{name}_{kind.lower()}" if taken else c_name(name))

    for schema in [base, *versions]:
        if schema.since >= base.since:
            inputs += [claim(p.name, "INPUT") for p in schema.inputs[first + len(inputs) :]]
        for attribute in schema.attributes:
            if attribute.type in ATTRIBUTE_KINDS:
                claim(attribute.name, attribute.type)
    return dict(sorted(fields.items())), inputs


def render_options(name: str, fields: Fields) -> str:
    members = (
        f"{'onnxd_term *' if kind == 'INPUT' else ATTRIBUTE_KINDS[kind][1]}{field};"
        for (_, kind), field in fields.items()
    )
    return f"typedef struct {{ {' '.join(members)} }} onnxd_{name}_options;\n" if fields else ""


def render_node(base: Schema, fields: Fields, optional_inputs: list[str]) -> tuple[str, str]:
    """The statements that gather the arguments, and the members of the onnxd_node."""
    inputs = [c_name(p.name) for p in positional_inputs(base)]
    more = inputs.pop() if is_variadic(base.inputs) else "{NULL, 0}"
    inputs += [f"options->{field}" for field in optional_inputs]
    attributes = [
        f"ONNXD_A_({name}, {ATTRIBUTE_KINDS[kind][0]}, {field})"
        for (name, kind), field in fields.items()
        if kind != "INPUT"
    ]
    setup = f"ONNXD_OPTIONS_({identifier(base)});" if fields else "(void)options;"
    if inputs:
        setup += f" onnxd_term *const in_[] = {{{', '.join(inputs)}}};"
    if attributes:
        setup += f" const onnxd_attribute attributes_[] = {{{', '.join(attributes)}}};"
    members = (
        f'"{base.domain}", "{base.name}", {{{"in_" if inputs else "NULL"}, {len(inputs)}}}, {more}, '
        f"{'attributes_' if attributes else 'NULL'}, {len(attributes)}"
    )
    return setup, members


def render_operator(name: str, versions: list[Schema]) -> str:
    base = [s for s in versions if s.since <= BASE_OPSETS.get(s.domain, 1) or s is versions[0]][-1]
    fields, optional_inputs = option_fields(base, versions)
    setup, node = render_node(base, fields, optional_inputs)
    types = render_options(name, fields)
    parameters = [
        "onnxd_builder *builder",
        *(
            f"{'onnxd_terms ' if p.option == 'Variadic' else 'onnxd_term *'}{c_name(p.name)}"
            for p in positional_inputs(base)
        ),
        f"const onnxd_{name if fields else 'no'}_options *options",
    ]
    count = len(base.outputs)
    call = f"onnxd_term *out_[{count}]; ONNXD_ADD_(out_, {count}, {node});"
    if is_variadic(base.outputs):
        parameters += ["onnxd_term **outputs", "size_t output_count"]
        result, call = "void ", f"ONNXD_ADD_(outputs, output_count, {node});"
    elif count == 1:
        result, call = "onnxd_term *", f"{call} return out_[0];"
    else:
        result = f"onnxd_{name}_outputs "
        members = ", ".join(f"*{c_name(p.name)}" for p in base.outputs)
        types += f"typedef struct {{ onnxd_term {members}; }} {result.strip()};\n"
        items = ", ".join(f"out_[{i}]" for i in range(count))
        call += f" {result}result_ = {{{items}}}; return result_;"
    return f"{types}static inline {result}onnxd_op_{name}({', '.join(parameters)})\n{{ {setup} {call} }}\n"


def render_builder(schemas: list[Schema]) -> str:
    functions = [render_operator(name, versions) for name, versions in by_operator(schemas).items()]
    return "\n".join([BANNER + PREAMBLE, *functions, POSTAMBLE])
