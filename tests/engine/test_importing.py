"""From a file's nodes to a graph: order, names, unsupported operators, initializers and functions."""

import numpy as np
import pytest
from onnx import AttributeProto, TensorProto, helper
from onnx.helper import make_node
from support.models import OnnxdError, assert_same, make_model, run_onnxd

X = np.array([[-1, 2], [3, -4]], np.float32)
FEEDS = {"x": X}


def run(nodes, outputs=("y",), **options):
    return run_onnxd(make_model(nodes, FEEDS, outputs, **options), FEEDS)


def refusal(nodes, **options):
    with pytest.raises(OnnxdError) as error:
        run(nodes, **options)
    return str(error.value)


def branch(*nodes):
    return helper.make_graph(nodes, "branch", [], [helper.make_empty_tensor_value_info(nodes[-1].output[0])])


def make_if(output, node):
    return make_node("If", ["yes"], [output], then_branch=branch(node), else_branch=branch(node))


YES = {"yes": np.array(True)}


def test_nodes_run_in_dependency_order_whatever_the_file_says():
    chain = [make_node("Add", [f"t{i}", "x"], [f"t{i + 1}"]) for i in range(3000)]
    nodes = [make_node("Neg", ["x"], ["t0"]), *chain, make_if("y", make_node("Neg", ["t3000"], ["inner"]))]
    assert_same(run(nodes[::-1], constants=YES), [-2999 * X])


def test_cycles_are_refused():
    pair = [make_node("Add", ["x", "b"], ["y"], "first"), make_node("Neg", ["y"], ["b"], "second")]
    message = refusal(pair)
    assert "cycle" in message and "first" in message and "second" in message
    assert "cycle" in refusal([make_node("Neg", ["y"], ["y"])])
    assert "cycle" in refusal([make_if("y", make_node("Neg", ["y"], ["inner"]))], constants=YES)


def test_a_name_is_defined_once():
    assert "'y' is already defined" in refusal(
        [make_node("Neg", ["x"], ["y"]), make_node("Abs", ["x"], ["y"])]
    )


def test_every_obstacle_is_listed_at_once():
    nodes = [
        make_node("Frobnicate", ["x"], ["a"]),
        make_node("Custom", ["a"], ["b"], domain="com.example"),
        make_if("c", make_node("InSubgraph", ["x"], ["inner"])),
        make_node("F", ["x"], ["d"], domain="local"),
        make_node("Add", ["b", "ghost"], ["y"]),
        make_node("Neg", ["loop"], ["loop"]),
    ]
    functions = [function("F", [make_node("InFunction", ["a"], ["b"])])]
    lines = refusal(nodes, outputs=["y", "nowhere"], constants=YES, functions=functions).splitlines()
    causes = ["Frobnicate", "com.example", "InSubgraph", "InFunction", "'ghost'", "'nowhere'", "cycle"]
    assert len(lines) == len(causes) + 1  # the subgraph is both branches
    assert all(any(cause in line for line in lines) for cause in causes), lines


def test_an_operator_from_a_later_opset_is_refused():
    message = refusal([make_node("Gelu", ["x"], ["y"])], opset=13)
    assert "Gelu" in message and "20" in message


@pytest.mark.parametrize("domain", ["ai.onnx.training", "ai.onnx.preview.training"])
def test_training_is_named_as_out_of_scope(domain):
    model = make_model([make_node("Momentum", ["x"], ["y"], domain=domain)], FEEDS, ["y"])
    model.opset_import.append(helper.make_opsetid(domain, 1))
    with pytest.raises(OnnxdError, match="training domain.*inference only"):
        run_onnxd(model, FEEDS)


def test_an_output_may_be_an_input_a_constant_or_listed_twice():
    results = run([make_node("Neg", ["x"], ["y"])], ["y", "x", "w", "y"], constants={"w": 2 * X})
    assert_same(results, [-X, X, 2 * X, -X])


def model_with_listed_initializer(ir_version):
    nodes = [make_node("Neg", ["w"], ["t"]), make_node("MatMul", ["x", "t"], ["y"])]
    model = make_model(nodes, {"w": X, "x": X}, ["y"], {"w": X}, opset=8)
    model.ir_version = ir_version
    return model


def test_from_ir_4_a_listed_initializer_is_a_default():
    model = model_with_listed_initializer(4)
    assert_same(run_onnxd(model, FEEDS), [X @ -X])
    assert_same(run_onnxd(model, FEEDS | {"w": X.T.copy()}), [X @ -X.T])


def test_before_ir_4_a_listed_initializer_is_a_constant():
    model = model_with_listed_initializer(3)
    assert_same(run_onnxd(model, FEEDS), [X @ -X])
    with pytest.raises(OnnxdError, match="no input"):
        run_onnxd(model, FEEDS | {"w": X})


def function(name, nodes, inputs=("a",), outputs=("b",), opset=23, **options):
    opsets = [helper.make_opsetid("", opset), helper.make_opsetid("local", 1)]
    return helper.make_function("local", name, inputs, outputs, nodes, opsets, **options)


def call(name, inputs, outputs, **attributes):
    return make_node(name, inputs, outputs, domain="local", **attributes)


def referring(node, name, reference):
    node.attribute.add(name=name, ref_attr_name=reference, type=AttributeProto.FLOAT)
    return node


def leaky(slope):
    return np.where(X < 0, np.float32(slope) * X, X)


def test_attributes_pass_through_nested_functions_and_subgraphs():
    inner = referring(make_node("LeakyRelu", ["a"], ["inner"]), "alpha", "slope")
    yes = make_node("Constant", [], ["yes"], value=helper.make_tensor("", TensorProto.BOOL, [], [True]))
    functions = [
        function("Outer", [referring(call("Inner", ["a"], ["b"]), "slope", "rate")], attributes=["rate"]),
        function(
            "Inner", [yes, make_if("b", inner)], attribute_protos=[helper.make_attribute("slope", 0.25)]
        ),
        function("Plain", [referring(make_node("LeakyRelu", ["a"], ["b"]), "alpha", "s")], attributes=["s"]),
    ]
    nodes = [
        call("Outer", ["x"], ["given"], rate=0.5),
        call("Outer", ["x"], ["b"]),
        call("Plain", ["x"], ["a"]),
    ]
    assert_same(run(nodes, ["given", "b", "a"], functions=functions), [leaky(0.5), leaky(0.25), leaky(0.01)])


def test_overloads():
    functions = [function("F", [make_node(op, ["a"], ["b"])], overload=op) for op in ("Neg", "Abs")]
    nodes = [call("F", ["x"], [op], overload=op) for op in ("Abs", "Neg")]
    assert_same(run(nodes, ["Abs", "Neg"], functions=functions), [abs(X), -X])


def test_a_function_has_its_own_opsets():
    old = function("F", [make_node("Unsqueeze", ["a"], ["b"], axes=[0])], opset=11)
    assert_same(run([call("F", ["x"], ["y"])], functions=[old]), [X[None]])


def test_a_call_may_leave_out_inputs_and_outputs():
    body = [make_node("Clip", ["a", "low", "high"], ["b"]), make_node("Neg", ["a"], ["c"])]
    functions = [function("F", body, ["a", "low", "high"], ["b", "c"])]
    nodes = [call("F", ["x", "", "zero"], ["high"]), call("F", ["x", "zero"], ["low", ""])]
    results = run(nodes, ["high", "low"], constants={"zero": np.float32(0)}, functions=functions)
    assert_same(results, [np.minimum(X, 0), np.maximum(X, 0)])


def test_a_function_does_not_see_its_callers_names():
    peeking = function("F", [make_node("Add", ["a", "x"], ["b"])])
    assert "'x' is not defined" in refusal([call("F", ["x"], ["y"])], functions=[peeking])
