"""libonnxd as a user has it: installed, and found through pkg-config."""

import os
import re

import numpy as np
import onnx
import pytest
from onnx import TensorProto, helper, numpy_helper
from support.models import assert_same, random, run_onnxd, run_ort
from support.opsets import newest_ort_opset
from support.paths import ROOT

from library.installed import shell


@pytest.fixture(scope="module")
def tool(prefix):
    shell(prefix, f"cc '{ROOT}/tests/library/build_models.c' $(pkg-config --cflags --libs onnxd) -o tool")
    return lambda *arguments, status=0: shell(
        prefix, " ".join(["./tool", *map(str, arguments)]), status=status
    )


@pytest.mark.concurrency
@pytest.mark.parametrize("static", [False, True])
def test_the_documented_example(prefix, tmp_path, static):
    blocks = dict(re.findall(r"```(\w+)\n(.*?)```", (ROOT / "docs/library.md").read_text(), re.S))
    (tmp_path / "example.c").write_text(blocks["c"])
    archive = "--static onnxd | sed 's/-lonnxd/-l:libonnxd.a/')"
    command = blocks["sh"].replace("onnxd)", archive) if static else blocks["sh"]
    assert shell(prefix, command, tmp_path) == blocks["text"]
    assert ("[libonnxd.so.0]" in shell(prefix, "readelf -d example", tmp_path)) != static


def test_the_library_does_not_bring_openmp_into_a_program(prefix):
    libraries = shell(prefix, "ldd -r lib/libonnxd.so")
    assert "libopenblas" in libraries and "libgomp" not in libraries and "undefined" not in libraries


@pytest.mark.parametrize("header", sorted(path.name for path in (ROOT / "engine/include").rglob("*.h")))
@pytest.mark.parametrize("compiler", ["cc -std=c99 -xc", "c++ -std=c++11 -xc++"])
def test_each_header_compiles_alone(prefix, compiler, header):
    shell(prefix, f"{compiler} -fsyntax-only -include include/{header} /dev/null")


def test_cpp_programs_link(prefix, tmp_path):
    (tmp_path / "a.cc").write_text(
        "#include <onnxd_builder.h>\nint main() { onnxd_builder_free(nullptr); onnxd_graph_free(nullptr); }\n"
    )
    shell(prefix, "c++ a.cc $(pkg-config --cflags --libs onnxd) && ./a.out", tmp_path)


@pytest.mark.parametrize("listing", ["-g lib/libonnxd.a", "-D lib/libonnxd.so"])
def test_exactly_the_declared_functions_are_exported(prefix, listing):
    headers = "".join(path.read_text() for path in (prefix / "include").iterdir())
    declared = set(re.findall(r"^(?!static|typedef)\w.*?\b(onnxd_\w+)\(", headers, re.M))
    assert set(re.findall(r"^\w+ \w (\S+)$", shell(prefix, f"nm --defined-only {listing}"), re.M)) == declared


def network_answers(x):
    summed = x + np.pad(x[..., 1:], [(0, 0)] * 3 + [(0, 1)])
    pooled = ((summed - 1) / 2 + 1).reshape(-1, 2, 2, 2, 2).max((2, 4))
    flat = np.minimum(pooled * 2, 2).reshape(-1, 4)
    return [flat.min(1, keepdims=True), flat.argmin(1, keepdims=True).astype(np.int32)]


def lists_answers(x):
    halves = [x[..., 2:], x[..., :2]]
    return [
        halves,
        np.concatenate(halves),
        x,
        np.unique(np.sign(x), return_counts=True)[1],
        np.array(["seven"], object),
    ]


ANSWERS = {"network": network_answers, "lists": lists_answers, "control": lambda x: [8 * x, np.arange(3)]}


@pytest.mark.parametrize("newest", [False, True])
@pytest.mark.parametrize("case", ANSWERS)
def test_built_models_are_valid_and_right(tool, tmp_path, case, newest):
    path, opset, feeds = tmp_path / "m.onnx", newest_ort_opset() if newest else 13, {"x": random(3, 1, 4, 4)}
    tool(case, opset, path)
    onnx.checker.check_model(path, full_check=True)
    assert onnx.load(path).opset_import[0].version == opset
    assert_same(run_ort(path, feeds), ANSWERS[case](feeds["x"]))
    assert_same(run_onnxd(path, feeds), ANSWERS[case](feeds["x"]))


def test_late_names_unused_outputs_and_equal_constants(tool, tmp_path):
    tool("network", 13, tmp_path / "m.onnx")
    model = onnx.load(tmp_path / "m.onnx")
    graph = model.graph
    assert list(graph.input) == [helper.make_tensor_value_info("x", TensorProto.FLOAT, ["batch", 1, 4, 4])]
    assert graph.output[1] == helper.make_tensor_value_info("place", TensorProto.INT32, ["batch", 1])
    outputs = {node.op_type: list(node.output) for node in graph.node}
    assert len(outputs["MaxPool"]) == len(outputs["BatchNormalization"]) == 1
    assert outputs["Flatten"] == ["Conv_2"] and "Add" not in outputs
    assert [numpy_helper.to_array(t).tolist() for t in graph.initializer] == [[[[[1, 1]]]], [1], 2, [1]]
    assert [(p.key, p.value) for p in model.metadata_props] == [("purpose", "test")]


@pytest.mark.parametrize(
    ("case", "opset", "message"),
    [
        ("operator", 13, "(LayerNormalization): opset 13 lacks this operator, which came with opset 17"),
        ("attribute", 13, "(Shape): opset 13 lacks attribute 'start'"),
        ("input", 13, "(ReduceMax): opset 13 lacks input 'axes'"),
        ("output", 7, "opset 7 lacks output 1 (Indices) of MaxPool"),
        ("type", 13, "(Add): input 1 (B) is tensor(int64)"),
        ("required", 13, "(Cast): attribute 'to' is required"),
        ("shape", 13, "'3x4' is not a size"),
        ("name", 13, "the name 'x' is taken"),
        ("find", 13, "nothing is named 'z'"),
        ("scope", 13, "'inner' belongs to a subgraph that has ended"),
        ("nest17", 13, "subgraphs nest deeper than 16"),
        ("network", 999, "not 999"),
    ],
)
def test_the_first_mistake_is_reported(tool, tmp_path, case, opset, message):
    assert message in tool(case, opset, tmp_path / "m.onnx", status=1)


def test_the_deepest_subgraphs_that_can_be_built_can_be_read(tool, tmp_path):
    tool("nest16", 13, tmp_path / "m.onnx")
    assert_same(run_onnxd(tmp_path / "m.onnx", {"x": np.float32([1, -2])}), [np.float32([-1, 2])])


def test_any_allocation_may_fail(tool, tmp_path):
    tool("starve", 13, tmp_path / "m.onnx")
    assert os.listdir(tmp_path) == ["m.onnx"]
    onnx.checker.check_model(tmp_path / "m.onnx", full_check=True)


def model_with_everything():
    model = onnx.parser.parse_model("""
        <ir_version: 10, opset_import: ["" : 21, "local" : 1, "unused" : 7], producer_name: "p",
         producer_version: "1", domain: "d", model_version: 5, doc_string: "doc", metadata_props: ["k" : "v"]>
        g (float[n, ?, 3] x, seq(int64[2]) s, optional(seq(float[])) o, map(string, float[]) m, bool c)
            => (float[] y) <float[n] noted> {
            [call] noted, "" = local.f:v2
                <alpha = -0.5, ints = [-1, 2], floats = [1.5], s = "", t = ["a"]> (x, "", c)
            y = If <then_branch = t () => (float[] a) { a = Neg(noted) },
                    else_branch = e () => (float[] b) { b = Neg(x) }> (c)
        }
        <domain: "local", overload: "v2", opset_import: ["" : 21], doc_string: "about f">
        f <alpha, beta: int = 0> (a, b, c) => (d, e) { d = LeakyRelu <alpha: float = @alpha> (a) }
    """)
    for dtype in set(TensorProto.DataType.values()) - {TensorProto.UNDEFINED, TensorProto.STRING}:
        array = np.array([[1, 0, 1]]).astype(helper.tensor_dtype_to_np_dtype(dtype))
        model.graph.initializer.append(numpy_helper.from_array(array, f"w{dtype}"))
    model.graph.initializer.append(numpy_helper.from_array(np.array(["a\0b", ""], object), "text"))
    node = model.graph.node[0]
    node.attribute.append(helper.make_attribute("tensor", numpy_helper.from_array(np.zeros((0, 2)))))
    node.attribute.append(helper.make_attribute("type", model.graph.input[1].type))
    for holder in (model.graph, node, model.functions[0]):
        holder.doc_string = "é"
        holder.metadata_props.add(key="key", value="")
    return model


def without_empty_text(message):
    """Writers differ in whether they state an empty name."""
    for field, value in message.ListFields():
        if isinstance(value, str) and not value:
            message.ClearField(field.name)
        elif field.message_type:
            for item in [value] if hasattr(value, "ListFields") else value:
                without_empty_text(item)
    return message


def test_a_round_trip_keeps_everything(tool, tmp_path):
    model = model_with_everything()
    onnx.save(model, tmp_path / "a.onnx")
    tool("copy", tmp_path / "a.onnx", tmp_path / "b.onnx")
    assert str(without_empty_text(onnx.load(tmp_path / "b.onnx"))) == str(without_empty_text(model))


def test_a_failed_write_names_the_path(tool, tmp_path):
    assert "m.onnx: No such file" in tool("network", 13, tmp_path / "missing/m.onnx", status=1)
    assert "not a regular file" in tool("network", 13, tmp_path, status=1)


@pytest.mark.exhaustive
def test_weights_above_2_gib_go_to_a_data_file(tool, tmp_path):
    size = 2**31 + 8
    with (tmp_path / "weights").open("wb") as file:
        file.seek(size - 1)
        file.write(b"\x07")
    model = onnx.parser.parse_model(
        '<ir_version: 8, opset_import: ["" : 13]> g (int64[1] i) => (uint8[1] y) { y = Gather(w, i) }'
    )
    weights = model.graph.initializer.add(name="w", dims=[size], data_type=TensorProto.UINT8, data_location=1)
    weights.external_data.add(key="location", value="weights")
    (tmp_path / "a.onnx").write_bytes(model.SerializeToString())
    tool("copy", tmp_path / "a.onnx", tmp_path / "b.onnx")
    assert (tmp_path / "b.onnx.data").stat().st_size == size
    assert run_ort(tmp_path / "b.onnx", {"i": np.array([-1])})[0] == 7
    (tmp_path / "b.onnx.data").unlink()
