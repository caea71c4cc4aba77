"""Model files that are damaged, of another format, or merely written the way some exporter writes them."""

import gzip
import os
import pickle
import subprocess

import numpy as np
import onnx
import pytest
from google.protobuf import descriptor_pb2
from onnx import TensorProto, helper
from support.models import OnnxdError, assert_same, make_model, run_command, run_onnxd, run_ort
from support.paths import ROOT
from support.wire import field

Field = descriptor_pb2.FieldDescriptorProto
X = np.array([[-1, 2, -3]], np.float32)


def leaky():
    node = helper.make_node("LeakyRelu", ["x"], ["t"], alpha=0.5)
    return make_model([node, helper.make_node("Add", ["t", "w"], ["y"])], {"x": X}, ["y"], {"w": X})


def load(path):
    run_command("run", path, "--inputs", path.parent, "--outputs", path.parent / "out")


def refusal(folder, content):
    (folder / "model.onnx").write_bytes(content)
    with pytest.raises(OnnxdError) as error:
        load(folder / "model.onnx")
    return str(error.value)


LFS_POINTER = b"version https://git-lfs.github.com/spec/v1\noid sha256:00\nsize 90\n"
BAD_FILES = {
    "empty": (b"", "the file is empty"),
    "lfs": (LFS_POINTER, "git lfs pull"),
    "zip": (b"PK\3\4" + bytes(40), "zip archive"),
    "gzip": (gzip.compress(leaky().SerializeToString()), "gzip"),
    "pickle": (pickle.dumps({"weights": [1.0]}), "pickle"),
    "safetensors": (b'\x10\0\0\0\0\0\0\0{"a":{"b":"cd"}}', "safetensors"),
    "ort": (b"\x14\0\0\0ORTM" + bytes(40), ".ort format"),
    "html": (b"<!DOCTYPE html><html>", "web page"),
    "json": (b'{\n  "irVersion": "8"}', "JSON"),
    "text": (str(leaky()).encode(), "text format"),
    "zeros": (bytes(100), "byte 0: not a field number"),
    "no-graph": (field(1, 8), "no graph"),
    "two-graphs": (leaky().SerializeToString() * 2, "a second 'graph'"),
    "wire-type": (field(7, 5), "field 7 has wire type 0"),
    "long-varint": (b"\x08" + b"\xff" * 20, "too long"),
    "huge-length": (b"\x3a" + b"\xff" * 9 + b"\x01", "cut short"),
    "inner-overrun": (field(7, b"\x0a\x7f") + field(1, 8), "past the end of its message"),
    "nul-in-name": (field(7, field(1, field(1, b"a\0b"))), "contains a NUL"),
    "empty-parts": (field(7, field(1, field(5, b"") * 1_000_000)), "far more parts"),
}


@pytest.mark.parametrize("name", BAD_FILES)
def test_a_bad_file_is_refused_with_its_cause(tmp_path, name):
    content, cause = BAD_FILES[name]
    message = refusal(tmp_path, content)
    assert str(tmp_path / "model.onnx") in message
    assert cause in message


def test_what_is_not_a_regular_file(tmp_path):
    os.mkfifo(tmp_path / "pipe")
    (tmp_path / "folder").mkdir()
    for name, cause in {"pipe": "is a pipe", "folder": "is a directory", "absent": "No such file"}.items():
        with pytest.raises(OnnxdError, match=cause):
            load(tmp_path / name)


def test_a_truncated_file_says_so(tmp_path):
    model = leaky()
    del model.opset_import[1:]
    whole = model.SerializeToString()
    for size in [*range(1, len(whole), 9), len(whole) - 6, len(whole) - 1]:
        assert "cut short" in refusal(tmp_path, whole[:size]), size


def repeat_opsets(model):
    model.opset_import.extend([helper.make_opsetid("", 23), helper.make_opsetid("never.used", 4)])


def spell_out_domain(model):
    model.opset_import[0].domain = model.graph.node[0].domain = "ai.onnx"


def declare_no_shape(model):
    model.graph.input[0].type.tensor_type.ClearField("shape")


def write_free_sizes_as_numbers(model):
    dims = model.graph.input[0].type.tensor_type.shape.dim
    dims[0].dim_value, dims[1].dim_value = -1, 0


def use_first_ir(model):
    model.ir_version = 1
    model.ClearField("opset_import")
    model.graph.node[0].attribute[0].ClearField("type")
    model.graph.node[0].attribute.add(name="consumed_inputs", ints=[0])


def use_future_ir(model):
    model.ir_version = 99
    model.MergeFromString(field(999, b"unknown"))
    model.graph.node[0].attribute[0].MergeFromString(field(1000, field(1, 5) + field(2, 2**40)))


def leave_stale_notes(model):
    model.graph.value_info.append(helper.make_tensor_value_info("t", TensorProto.INT8, [7] * 20))
    model.graph.output[0].CopyFrom(helper.make_tensor_value_info("y", TensorProto.FLOAT, [9]))


def attach_binary_metadata(model):
    model.doc_string = "a\0b"
    helper.set_model_props(model, {"key": "c\0d"})


@pytest.mark.parametrize(
    "habit",
    [
        repeat_opsets,
        spell_out_domain,
        declare_no_shape,
        write_free_sizes_as_numbers,
        use_first_ir,
        use_future_ir,
        leave_stale_notes,
        attach_binary_metadata,
    ],
)
def test_habits_of_exporters(habit):
    model = leaky()
    habit(model)
    assert_same(run_onnxd(model, {"x": X}), [np.array([[-1.5, 4, -4.5]], np.float32)])


def test_attribute_lists_packed_or_not_and_longer_than_the_window(tmp_path):
    ints, floats = np.arange(-9000, 9000) * 1234567, np.arange(9000, dtype=np.float32)
    words = np.array([f"word {i}" for i in range(5000)] + ["x" * 20000, ""], object)
    nodes = [
        helper.make_node("Constant", [], ["i"], value_ints=ints.tolist()),
        helper.make_node("Constant", [], ["f"], value_floats=floats.tolist()),
        helper.make_node("Constant", [], ["s"], value_strings=words.tolist()),
    ]
    model = make_model(nodes, {}, ["i", "f", "s", "packed"])
    runs = field(7, floats[:6000].tobytes()) + field(7, b"") + field(7, floats[6000:].tobytes())
    packed = field(2, b"packed") + field(4, b"Constant") + field(5, field(1, b"value_floats") + runs)
    graph = model.graph.SerializeToString() + field(1, packed)
    model.ClearField("graph")
    (tmp_path / "model.onnx").write_bytes(model.SerializeToString() + field(7, graph))
    assert_same(run_onnxd(tmp_path / "model.onnx", {}), [ints, floats, words, floats])


def compare_fields(ours, theirs):
    wire_alike = {Field.TYPE_BYTES: Field.TYPE_STRING, Field.TYPE_ENUM: Field.TYPE_INT32}
    for own in ours.field:
        if own.name == "self":
            assert own.number not in theirs.fields_by_number
            continue
        public = theirs.fields_by_name[own.name]
        assert own.number == public.number
        assert (own.label == own.LABEL_REPEATED) == public.is_repeated
        assert wire_alike.get(own.type, own.type) == wire_alike.get(public.type, public.type)
        if own.type_name:
            name = own.type_name.removeprefix(".onnxfile.").replace("Extent", "TensorProto")
            assert f"onnx.{name}" == public.message_type.full_name
    for nested in ours.nested_type:
        compare_fields(nested, theirs.nested_types_by_name[nested.name])


def test_our_proto_agrees_with_the_onnx_package(tmp_path):
    compiled = tmp_path / "descriptors"
    subprocess.run(["protoc-c", f"-o{compiled}", "engine/ir/format/onnx.proto"], cwd=ROOT, check=True)
    messages = descriptor_pb2.FileDescriptorSet.FromString(compiled.read_bytes()).file[0].message_type
    assert len(messages) > 10
    for message in messages:
        if message.name != "Extent":
            compare_fields(message, getattr(onnx, message.name).DESCRIPTOR)


def test_the_highest_of_repeated_imports_is_shown_and_used(tmp_path):
    feeds = {"x": np.float32([1, -1])}
    model = make_model([helper.make_node("Mish", ["x"], ["y"])], feeds, ["y"], opset=18)
    expected = run_ort(model, feeds)
    model.opset_import.append(helper.make_opsetid("", 9))
    onnx.save(model, tmp_path / "m.onnx")
    assert_same(run_onnxd(model, feeds), expected)
    assert "ai.onnx 18" in run_command("inspect", tmp_path / "m.onnx")
