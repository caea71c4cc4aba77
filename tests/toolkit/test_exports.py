"""The generator's onnx-metadata.json and onnx-op-defs.pb."""

import importlib
import json
import subprocess
import sys

import onnx
import pytest
from onnx.backend.test.case.base import Snippets
from support.paths import ROOT
from support.schemas import assert_facts, catalogue, key_of, package_schemas

DOCS = "https://github.com/onnx/onnx/blob/main/docs/"
RETIRED = {"name": "FC", "module": "ai.onnx", "version": 1, "category": "Layer", "description": "Gone."}
OUTDATED = {"name": "Conv", "module": "ai.onnx", "version": 1, "category": "Layer", "description": "Stale."}


def generate(*arguments):
    command = [sys.executable, ROOT / "engine/schema/generate.py", *arguments]
    return subprocess.run(command, capture_output=True, text=True)


@pytest.fixture(scope="module")
def exported(tmp_path_factory):
    folder = tmp_path_factory.mktemp("exports")
    (folder / "metadata.json").write_text(json.dumps([RETIRED, OUTDATED]))
    done = generate("--metadata", folder / "metadata.json", "--op-defs", folder / "defs.pb")
    assert done.returncode == 0, done.stderr
    entries = json.loads((folder / "metadata.json").read_bytes())
    return {key_of(e): e for e in entries}, onnx.GraphProto.FromString((folder / "defs.pb").read_bytes())


def assert_description(item, text):
    description = item.get("description", "")
    assert description.replace(DOCS, "") == (text or "").strip().replace(DOCS, "")
    assert not any(f"]({page}" in description for page in ("Broadcasting.md", "IR.md"))


def test_metadata_agrees_with_the_packages(exported):
    entries, _ = exported
    assert list(entries) == sorted([*package_schemas(), key_of(RETIRED)])
    for key, schema in package_schemas().items():
        entry = entries[key]
        assert_facts(entry, schema)
        assert_description(entry, schema.doc)
        for item in entry.get("attributes", []):
            assert_description(item, schema.attributes[item["name"]].description)
        for field in "inputs", "outputs", "type_constraints":
            for item, source in zip(entry.get(field, []), getattr(schema, field), strict=True):
                assert_description(item, source.description)
    assert f"]({DOCS}Broadcasting.md)" in entries["Add", "ai.onnx", 14]["description"]
    assert DOCS not in entries["Loop", "ai.onnx", 13]["description"]


def test_metadata_and_the_catalogue_mark_the_same_element_types(exported):
    entries, _ = exported
    for entry in (entry for entry in catalogue() if key_of(entry) in entries):
        ours, full = (e.get("attributes", []) for e in (entry, entries[key_of(entry)]))
        assert [a["type"] for a in ours] == [a["type"] for a in full]


@pytest.mark.filterwarnings("ignore:divide by zero")
def test_examples_are_those_that_onnx_collects(exported):
    entries, _ = exported
    for module in "add", "softmax", "concat", "reduce_log_sum", "ai_onnx_ml.binarizer":
        importlib.import_module(f"onnx.backend.test.case.node.{module}")
    for name in "Add", "Softmax", "Concat", "ReduceLogSum", "Binarizer":
        expected = [{"summary": summary, "code": code} for summary, code in sorted(Snippets[name])]
        assert next(e for key, e in entries.items() if key[0] == name)["examples"] == expected


def test_an_update_keeps_categories_and_retired_entries(exported):
    entries, _ = exported
    assert entries[key_of(RETIRED)] == RETIRED
    assert entries["Conv", "ai.onnx", 1]["category"] == entries["Conv", "ai.onnx", 11]["category"] == "Layer"
    assert "category" not in entries["Add", "ai.onnx", 14]


def test_op_defs_agree_with_onnx(exported):
    _, graph = exported
    schemas = sorted(onnx.defs.get_all_schemas(), key=lambda schema: (schema.name, schema.domain))
    for node, schema in zip(graph.node, schemas, strict=True):
        assert (node.name, node.op_type, node.domain) == (schema.name, schema.name, schema.domain)
        assert node.doc_string == (schema.doc or "")
        assert [*node.input, None, *node.output] == [
            p and p.name for p in [*schema.inputs, None, *schema.outputs]
        ]
        found = {attribute.name: attribute for attribute in node.attribute}
        assert len(found) == len(node.attribute)
        for name, attribute in schema.attributes.items():
            bare = onnx.AttributeProto(name=name, type=int(attribute.type))
            assert found.pop(name) == (attribute.default_value if attribute.default_value.type else bare)
        for parameter in [*schema.inputs, *schema.outputs]:
            expected = [t.replace("tensor(", "").replace(")", "", "tensor(" in t) for t in parameter.types]
            assert onnx.helper.get_attribute_value(found.pop(f"{parameter.name}-types")) == sorted(
                text.encode() for text in expected
            )
        assert not found


def test_patterns_narrow_an_export(tmp_path):
    patterns = "--include", "ReduceM*", "--include", "ai.onnx.ml:Z*", "--exclude", "ReduceMean"
    assert generate("--op-defs", tmp_path / "defs.pb", *patterns).returncode == 0
    graph = onnx.GraphProto.FromString((tmp_path / "defs.pb").read_bytes())
    assert [node.name for node in graph.node] == ["ReduceMax", "ReduceMin", "ZipMap"]


def test_a_damaged_file_is_not_overwritten(tmp_path):
    (tmp_path / "m.json").write_text('[{"name": ')
    done = generate("--metadata", tmp_path / "m.json")
    assert done.returncode == 1 and "left as it is" in done.stderr
    assert (tmp_path / "m.json").read_text() == '[{"name": '
