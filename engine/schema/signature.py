"""One operator's signature, read from an entry in the shape that `onnxd ops --json` prints."""

import re
import struct
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from c_syntax import NETRON_TYPES, TYPE_FORMS, UNBOUNDED

ENGINE = Path(__file__).resolve().parents[1]
ATTRIBUTE_KINDS = {spelling: kind for kind, spelling in NETRON_TYPES.items()} | {"DataType": "INT"}
IDENTIFIER = r"[A-Za-z]\w*"


@dataclass(frozen=True)
class Port:
    name: str
    type: str
    option: str  # SINGLE, OPTIONAL or VARIADIC


@dataclass(frozen=True)
class Setting:
    """An attribute."""

    name: str
    type: str  # as Netron spells it
    required: bool
    default: Any  # None if there is none; strings are bytes

    @property
    def kind(self) -> str:
        return ATTRIBUTE_KINDS[self.type]


@dataclass(frozen=True)
class Signature:
    domain: str
    name: str
    version: int
    inputs: list[Port]
    outputs: list[Port]
    attributes: list[Setting]
    variables: dict[str, list[str]]
    arity: tuple[int, int, int, int]  # least and most inputs, least and most outputs

    def allowed(self, port: Port) -> list[str]:
        return self.variables.get(port.type, [port.type])


def engine_types() -> dict[str, tuple[int, str]]:
    """The form and the element type of each type that a schema can name."""
    header = (ENGINE / "include/onnxd.h").read_text()
    names = re.findall(
        r"ONNXD_(\w+)", header.partition("ONNXD_UNDEFINED,")[2].partition("ONNXD_DTYPE_COUNT")[0]
    )
    return {text % name.lower(): (form, name) for form, text in enumerate(TYPE_FORMS) for name in names}


def text_of(entry: dict[str, Any], key: str, pattern: str = IDENTIFIER) -> str:
    value = entry[key]
    if not isinstance(value, str) or not re.fullmatch(pattern, value, re.ASCII):
        raise ValueError(f"{value!r} cannot be a {key}")
    return value


def read_port(entry: dict[str, Any]) -> Port:
    optional = entry.get("option") == "optional"
    option = "VARIADIC" if entry.get("list") else "OPTIONAL" if optional else "SINGLE"
    return Port(text_of(entry, "name", r"[\w. -]+"), entry["type"].replace(" ", ""), option)


def read_default(kind: str, value: Any) -> Any:
    match kind, value:
        case "INT", int() if -(2**63) < value < 2**63:
            return int(value)
        case "FLOAT", int() | float() if abs(value) <= 3.4028235e38:
            return struct.unpack("f", struct.pack("f", value))[0]
        case "STRING", str() if value.isprintable():
            return value.encode()
        case "INTS" | "FLOATS" | "STRINGS", list():
            return [read_default(kind[:-1], element) for element in value]
    raise ValueError(f"{value!r} cannot be the default of a {NETRON_TYPES[kind]} attribute")


def read_setting(entry: dict[str, Any]) -> Setting:
    name, spelling, default = text_of(entry, "name"), entry["type"], entry.get("default")
    if spelling not in ATTRIBUTE_KINDS:
        raise ValueError(
            f"attribute {name} has type {spelling!r}; the types are {', '.join(ATTRIBUTE_KINDS)}"
        )
    default = None if default is None else read_default(ATTRIBUTE_KINDS[spelling], default)
    return Setting(name, spelling, bool(entry.get("required")), default)


def count_limits(entry: dict[str, Any], side: str, ports: list[Port]) -> tuple[int, int]:
    """They follow from the options, except that a variadic parameter's may be given."""
    least = max((i + 1 for i, port in enumerate(ports) if port.option != "OPTIONAL"), default=0)
    if not ports or ports[-1].option != "VARIADIC":
        return least, len(ports)
    return int(entry.get(f"min_{side}", least)), min(int(entry.get(f"max_{side}", UNBOUNDED)), UNBOUNDED)


def read_signature(entry: dict[str, Any]) -> Signature:
    inputs, outputs = ([read_port(port) for port in entry.get(side, [])] for side in ("inputs", "outputs"))
    return Signature(
        domain=text_of(entry, "module", r"[A-Za-z][\w.-]*"),
        name=text_of(entry, "name"),
        version=int(entry["version"]),
        inputs=inputs,
        outputs=outputs,
        attributes=[read_setting(attribute) for attribute in entry.get("attributes", [])],
        variables={
            text_of(constraint, "type_param_str"): [
                t.replace(" ", "") for t in constraint["allowed_type_strs"]
            ]
            for constraint in entry.get("type_constraints", [])
        },
        arity=(*count_limits(entry, "input", inputs), *count_limits(entry, "output", outputs)),
    )


def check_custom(signature: Signature) -> None:
    """What the engine's checker takes for granted of its tables."""
    header = (ENGINE / "ir/schema.h").read_text()
    limits = {name: int(most) for name, most in re.findall(r"#define SCHEMA_MAX_(\w+) (\d+)", header)}
    if not 1 <= signature.version < 2**16:
        raise ValueError(f"the version is {signature.version} and must be from 1 to 65535")
    if not signature.outputs:
        raise ValueError("an operator needs at least one entry in 'outputs'")
    if len(signature.variables) > limits["VARIABLES"]:
        raise ValueError(f"an operator has at most {limits['VARIABLES']} type constraints")
    if len({attribute.name for attribute in signature.attributes}) < len(signature.attributes):
        raise ValueError("two attributes have the same name")
    for ports in signature.inputs, signature.outputs:
        if len(ports) > limits["PARAMS"]:
            raise ValueError(f"an operator has at most {limits['PARAMS']} inputs, and as many outputs")
        if any(port.option == "VARIADIC" for port in ports[:-1]):
            raise ValueError("only the last input or output can be a list")
    known = engine_types()
    used = [
        [port.type] for port in signature.inputs + signature.outputs if port.type not in signature.variables
    ]
    for types in [*signature.variables.values(), *used]:
        if not types:
            raise ValueError("a type constraint allows no type")
        for text in (text for text in types if text not in known):
            raise ValueError(f"'{text}' is neither a type, like tensor(float), nor in 'type_constraints'")
