"""The fixed limits on a model file, from both sides. tests/engine/test_tensor_files.py has the huge declared
shapes, and the external data that points outside, beside the good files of their kinds."""

from itertools import pairwise

import numpy as np
import onnx
import pytest
from onnx import AttributeProto, TensorProto, helper, numpy_helper
from onnx.helper import make_node
from support.checkout import SANITIZE
from support.models import OnnxdError, assert_same, make_model, run_command, run_onnxd
from support.paths import BINARY
from support.wire import field, varint

X = np.float32([1, -2])


@pytest.fixture(autouse=True)
def cap_on_memory_and_time(tmp_path, monkeypatch):
    """Sanitizers reserve terabytes of address space, so they have to keep the cap themselves."""
    memory = "export ASAN_OPTIONS=$CAP TSAN_OPTIONS=$CAP" if SANITIZE else "ulimit -d 2000000"
    script = tmp_path / "capped"
    script.write_text(
        f'#!/bin/sh\nCAP=hard_rss_limit_mb=2000\n{memory}\nulimit -t 120\nexec "{BINARY}" "$@"\n'
    )
    script.chmod(0o755)
    monkeypatch.setattr("support.models.BINARY", script)


def run(nodes, **options):
    feeds = {"x": X, "yes": np.array(True)}
    return run_onnxd(make_model(nodes, feeds, [nodes[-1].output[0]], **options), feeds)


def branch(nodes, output):
    return helper.make_graph(nodes, "branch", [], [helper.make_empty_tensor_value_info(output)])


def inside_if(node, output):
    taken, other = branch([node], node.output[0]), branch([], "x")
    return make_node("If", ["yes"], [output], then_branch=taken, else_branch=other)


def nested_ifs(depth):
    node = make_node("Neg", ["x"], ["y0"])
    for level in range(depth):
        node = inside_if(node, f"y{level + 1}")
    return [node]


def test_nesting_of_subgraphs():
    assert_same(run(nested_ifs(20)), [-X])
    with pytest.raises(OnnxdError, match="nested more than 64 deep"):
        run(nested_ifs(21))


def test_nesting_that_would_overflow_the_stack(tmp_path):
    graph = b""
    for _ in range(5000):
        graph = field(1, field(5, field(6, graph)))
    (tmp_path / "model.onnx").write_bytes(field(7, graph))
    with pytest.raises(OnnxdError, match="nested more than 64 deep"):
        run_command("inspect", tmp_path / "model.onnx")


def test_rank_of_a_result():
    def unsqueezed(rank):
        return run([make_node("Unsqueeze", ["x", "axes"], ["y"])], constants={"axes": np.arange(rank - 1)})

    assert_same(unsqueezed(16), [X.reshape([1] * 15 + [2])])
    with pytest.raises(OnnxdError, match="17 axes, but a tensor has at most 16"):
        unsqueezed(17)


def call(name, source="x", target="y"):
    return make_node(name, [source, "yes"], [target], domain="local")


def function(name, *nodes):
    opsets = [helper.make_opsetid("", 23), helper.make_opsetid("local", 1)]
    return helper.make_function("local", name, ["x", "yes"], ["y"], nodes, opsets)


def tower(height, calls_below):
    """Function F<n> is made of calls to F<n-1>, and F0 negates."""
    above = [function(f"F{n + 1}", *calls_below(f"F{n}")) for n in range(height)]
    return run([call(f"F{height}")], functions=[function("F0", make_node("Neg", ["x"], ["y"])), *above])


@pytest.mark.parametrize(
    "functions",
    [
        [function("F", call("F"))],
        [function("F", call("G")), function("G", call("F"))],
        [function("F", inside_if(call("F", target="inner"), "y"))],
    ],
)
def test_recursion_is_refused(functions):
    with pytest.raises(OnnxdError, match="recursive"):
        run([call("F")], functions=functions)


@pytest.mark.parametrize(
    ("wrap", "most"), [(call, 63), (lambda name: inside_if(call(name, target="inner"), "y"), 31)]
)
def test_depth_of_calls(wrap, most):
    assert_same(tower(most, lambda below: [wrap(below)]), [-X])
    for height in most + 1, 3000:
        with pytest.raises(OnnxdError, match="deeper than 64"):
            tower(height, lambda below: [wrap(below)])


def test_functions_that_double_at_each_level():
    def twice(below):
        return [call(below, target="t"), call(below, source="t")]

    assert_same(tower(8, twice), [X])
    with pytest.raises(OnnxdError, match="expand to more than"):
        tower(50, twice)


def test_nodes_that_functions_expand_to():
    def calls(name, count):
        return [make_node(name, [], [], domain="local")] * count

    def expand(more):
        bodies = {"F0": [], "F1": calls("F0", 999), "F2": calls("F1", 500) + calls("F0", more)}
        functions = [helper.make_function("local", name, [], [], nodes, []) for name, nodes in bodies.items()]
        return run([*calls("F2", 1), make_node("Neg", ["x"], ["y"])], functions=functions)

    assert_same(expand(0), [-X])
    with pytest.raises(OnnxdError, match="more than 500000 nodes"):
        expand(1)


def test_a_small_file_cannot_fill_the_memory():
    """Each call copies an attribute of 1 MiB."""

    def expand(calls):
        scaler = make_node("Scaler", ["x"], ["t"], domain="ai.onnx.ml", scale=[1.0] * 2**18)
        functions = [function("F", scaler, make_node("Identity", ["x"], ["y"]))]
        return run([call("F", target=f"y{i}") for i in range(calls)], functions=functions)

    assert_same(expand(100), [X])
    with pytest.raises(OnnxdError, match=r"the limit is 1\d\d\d\.\d MiB"):
        expand(4000)


@pytest.mark.slow
def test_sparse_tensors_once_dense():
    def spread(*sizes):
        model = make_model([make_node("Gather", ["w0", "at"], ["y"])], {}, ["y"], {"at": [0, 1]})
        for i, size in enumerate(sizes):
            values, indices = (
                numpy_helper.from_array(np.uint8([7]), f"w{i}"),
                numpy_helper.from_array(np.array([1])),
            )
            model.graph.sparse_initializer.append(helper.make_sparse_tensor(values, indices, [size]))
        return run_onnxd(model, {})

    assert_same(spread(2**30 - 2, 2), [np.uint8([0, 7])])
    for sizes in (2, 2**30 - 1), (2**40,):
        with pytest.raises(OnnxdError, match="more than 1024 MiB when dense"):
            spread(*sizes)


def test_nesting_of_types(tmp_path):
    def inspect(type_proto):
        model = make_model([], {}, [helper.make_value_info("x", type_proto)])
        model.graph.input.extend(model.graph.output)
        onnx.save(model, tmp_path / "model.onnx")
        return run_command("inspect", tmp_path / "model.onnx")

    tensor = helper.make_tensor_type_proto(TensorProto.FLOAT, None)
    maps = helper.make_sequence_type_proto(helper.make_map_type_proto(TensorProto.INT64, tensor))
    assert "optional(seq(map(int64, float)))" in inspect(helper.make_optional_type_proto(maps))
    with pytest.raises(OnnxdError, match="input 'x': types nest no deeper"):
        inspect(helper.make_sequence_type_proto(maps))


def test_names_that_functions_expand_to():
    def expand(calls):
        unused = helper.make_function("local", "F", ["x", "y" * 2**20], ["x"], [], [])
        names = [f"x{i or ''}" for i in range(calls + 1)]
        return run([call("F", *pair) for pair in pairwise(names)], functions=[unused])

    assert_same(expand(1023), [X])
    with pytest.raises(OnnxdError, match="more than 1024 MiB of names"):
        expand(1024)


def test_each_search_for_an_attribute_counts_as_its_names():
    """It would otherwise take time that grows with the square of the file."""
    names = [f"a{i}" for i in range(40_000)]
    outer = function("Outer", call("Inner"))
    outer.attribute.extend(names)
    outer.node[0].attribute.extend(helper.make_attribute_ref(name, AttributeProto.INT) for name in names)
    with pytest.raises(OnnxdError, match="MiB of names"):
        run([call("Outer")], functions=[outer, function("Inner", make_node("Neg", ["x"], ["y"]))])


def test_a_function_is_not_sorted_again_for_each_call():
    notes = branch([make_node("Neg", ["x"], [f"n{i}"]) for i in range(30_000)], "x")
    leaf = function("F0", make_node("Neg", ["x"], ["y"], __notes=notes))
    above = [function(f"F{n + 1}", call(f"F{n}", target="t"), call(f"F{n}", source="t")) for n in range(15)]
    assert_same(run([call("F15")], functions=[leaf, *above]), [X])


def test_nodes_do_not_each_search_a_long_list_of_domains():
    names = ["x", *(f"n{i}" for i in range(39_999)), "y"]
    model = make_model([make_node("Neg", [a], [b]) for a, b in pairwise(names)], {"x": X}, ["y"])
    imports = [helper.make_opsetid(f"d{i}", 1) for i in range(300_000)] + list(model.opset_import)
    del model.opset_import[:]
    model.opset_import.extend(imports)
    assert_same(run_onnxd(model, {"x": X}), [X])


def test_a_gibibyte_that_is_not_weights(tmp_path):
    head = b"\x12" + varint(2**30)  # the producer's name
    with open(tmp_path / "model.onnx", "wb") as holes:
        holes.write(head)
        holes.truncate(len(head) + 2**30)
    with pytest.raises(OnnxdError, match="more than 1024 MiB without its weights"):
        run_command("inspect", tmp_path / "model.onnx")
