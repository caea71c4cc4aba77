"""Models for the tests of tables, and the two ways to put a file through them."""

import json
import subprocess

import onnx
from onnx import TensorProto, helper
from support.daemon import clean_environment
from support.paths import BINARY

FLOAT, DOUBLE, INT, TEXT, BOOL = (
    getattr(TensorProto, n) for n in ("FLOAT", "DOUBLE", "INT64", "STRING", "BOOL")
)


def model_of(nodes, inputs, outputs, constants=(), **metadata):
    ports = [[helper.make_tensor_value_info(*port) for port in side] for side in (inputs, outputs)]
    opsets = [helper.make_opsetid("", 17), helper.make_opsetid("ai.onnx.ml", 3)]
    model = helper.make_model(
        helper.make_graph(nodes, "g", *ports, constants), opset_imports=opsets, ir_version=8
    )
    helper.set_model_props(model, metadata)
    return model


def echo(*inputs, constants=(), **metadata):
    """Each input (name, type, shape) comes back as `out_<name>`, so a reply shows what was read."""
    nodes = [helper.make_node("Identity", [name], [f"out_{name}"]) for name, *_ in inputs]
    return model_of(nodes, inputs, [(f"out_{name}", *rest) for name, *rest in inputs], constants, **metadata)


def matrix(width=3, rows=None, **metadata):
    return echo(("X", DOUBLE, [rows, width]), **metadata)


def people():
    return echo(("age", INT, [None, 1]), ("income", DOUBLE, [None]), ("city", TEXT, [None]))


def save(folder, model, **settings):
    folder.mkdir(parents=True, exist_ok=True)
    onnx.save(model, folder / "model.onnx")
    if settings:
        (folder / "onnxd.json").write_text(json.dumps(settings))
    return folder


def write_repository(root):
    bonus = helper.make_tensor("bonus", DOUBLE, [1], [7])
    colours = helper.make_node(
        "OneHotEncoder", ["colour"], ["hot"], domain="ai.onnx.ml", cats_strings=["red", "blue"], zeros=0
    )
    save(root / "people", people())
    save(root / "latin", people(), encoding="windows-1252")
    save(root / "nameless", matrix())
    save(root / "open", matrix(None), columns="in-order")
    save(root / "named", matrix(), columns=["a", "b, c", "d e"])
    save(root / "abc", matrix(feature_names="['a', 'b', 'c']"))
    save(root / "in_order", matrix(), columns="in-order")
    save(root / "one_row", matrix(rows=1), columns="a,b,c")
    save(root / "single", echo(("x", FLOAT, [None])))
    save(root / "cased", echo(("a", DOUBLE, [None]), ("A", DOUBLE, [None]), ("width__cm_", DOUBLE, [None])))
    save(root / "optional", echo(("x", DOUBLE, [None]), ("bonus", DOUBLE, [None]), constants=[bonus]))
    save(root / "colours", model_of([colours], [("colour", TEXT, [None])], [("hot", FLOAT, [None, 2])]))
    return root


def score(model, source, output, *flags, stdin=None):
    command = [BINARY, "score", model, source, "--output", output, "--threads", 2, *flags]
    done = subprocess.run(
        list(map(str, command)), input=stdin, capture_output=True, env=clean_environment(), timeout=300
    )
    done.stderr = done.stderr.decode(errors="replace")
    assert done.returncode in (0, 1, 2) and "Sanitizer" not in done.stderr, done.stderr
    return done


def scored(model, source, output, *flags):
    done = score(model, source, output, *flags)
    assert done.returncode == 0, done.stderr
    return output
