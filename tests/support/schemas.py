"""The schemas of the onnx and onnxruntime packages, and a check of a JSON entry against one."""

import functools
import json
import subprocess

import onnx
from onnxruntime.capi.onnxruntime_pybind11_state import get_all_operator_schema

from support.paths import BINARY

# By the numbers of AttributeProto.
TYPES = """undefined float32 int64 string tensor graph float32[] int64[] string[] tensor[] graph[]
    sparse_tensor sparse_tensor[] type_proto"""
OPTIONS = {"Single": {}, "Optional": {"option": "optional"}, "Variadic": {"list": True}}


@functools.cache
def package_schemas():
    schemas = get_all_operator_schema() + onnx.defs.get_all_schemas_with_history()
    return {(s.name, s.domain or "ai.onnx", s.since_version): s for s in schemas}


def catalogue(*words, program=BINARY):
    return json.loads(subprocess.check_output([program, "ops", *words, "--json"]))


def key_of(entry):
    return entry["name"], entry["module"], entry["version"]


def facts(item):
    return {name: value for name, value in item.items() if name != "description"}


def assert_attribute(item, attribute):
    expected = {"name": attribute.name, "required": attribute.required}
    expected["type"] = TYPES.split()[int(attribute.type)]
    if item["type"] == "DataType" and expected["type"] == "int64":
        expected["type"] = "DataType"
    proto = onnx.AttributeProto.FromString(attribute._default_value)
    if proto.type:
        value = onnx.helper.get_attribute_value(proto)
        expected["default"] = json.loads(json.dumps(value, default=bytes.decode))
    assert facts(item) == expected


def assert_side(entry, side, parameters, least, most):
    assert [facts(item) for item in entry.get(f"{side}s", [])] == [
        {"name": p.name, "type": getattr(p, "type_str", None) or p.typeStr, **OPTIONS[p.option.name]}
        for p in parameters
    ]
    assert (entry[f"min_{side}"], entry[f"max_{side}"]) == (least, most)
    text = f"{least} - {most}".replace("2147483647", "∞")
    assert entry.get(f"{side}s_range") == (text if least != most else None)


def assert_facts(entry, schema):
    assert entry.get("status") == {"COMMON": None, "EXPERIMENTAL": "experimental"}[schema.support_level.name]
    for item, name in zip(entry.get("attributes", []), sorted(schema.attributes), strict=True):
        assert_attribute(item, schema.attributes[name])
    assert_side(entry, "input", schema.inputs, schema.min_input, schema.max_input)
    assert_side(entry, "output", schema.outputs, schema.min_output, schema.max_output)
    for item, constraint in zip(entry.get("type_constraints", []), schema.type_constraints, strict=True):
        assert item["type_param_str"] == constraint.type_param_str
        assert set(item["allowed_type_strs"]) == set(constraint.allowed_type_strs)
