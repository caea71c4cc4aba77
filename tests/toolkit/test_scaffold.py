"""The scaffold, and the walk through docs/adding-an-operator.md."""

import json
import re
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import numpy as np
import onnx
import pytest
from support.checkout import BUILD, ENVIRONMENT, copy_checkout, make
from support.daemon import Daemon
from support.models import make_model, node_model
from support.paths import BINARY, ROOT
from support.schemas import catalogue

MANUAL = (ROOT / "docs/adding-an-operator.md").read_text()
BLOCKS = dict(re.findall(r"^```(\w+)\n(.*?)^```", MANUAL, re.DOTALL | re.MULTILINE))
SNAKE = json.loads(BLOCKS["json"])
SOURCE, TEST = "engine/ops/custom/com_example/snake.c", "tests/ops/custom/com_example/test_snake.py"
WIDTH_RUN = """static Status width_run(OpCall *call) {
    memset(call->out[0]->data, (int)dtype_size(call->in[0]->dtype), tensor_bytes(call->out[0]));
    return OK;
}
"""
# It is slow, so that requests wait and are joined.
COUNT_RUN = """#include <unistd.h>
static Status count_run(OpCall *call) {
    usleep(50000);
    for (size_t i = 0; i < call->out[0]->count; i++)
        call->out[0]->f32[i] = (float)call->in[0]->shape.dims[0];
    return OK;
}
"""


def scaffold(folder, *arguments, schema=None, status=0):
    """-S hides every installed package: importing onnx alone could use up the scaffold's second."""
    command = [sys.executable, "-S", "engine/schema/scaffold.py", "--onnxd", BINARY, *arguments]
    if schema is not None:
        (folder / "schema.json").write_text(json.dumps(schema), encoding="utf-8-sig")
        command += ["--schema", "schema.json"]
    done = subprocess.run(command, cwd=folder, capture_output=True, text=True)
    assert done.returncode == status and "Traceback" not in done.stderr, done.stderr
    return done.stdout + done.stderr


@pytest.fixture
def tools(tmp_path):
    """Only what the scaffold reads."""
    for part in "engine/schema", "engine/include", "engine/ir":
        shutil.copytree(ROOT / part, tmp_path / part)
    return tmp_path


def test_lists_the_choices(tools):
    assert "ai.onnx, ai.onnx.ml" in scaffold(tools, status=2)
    assert "Scaler, TreeEnsemble," in scaffold(tools, "ai.onnx.ml", status=2)
    assert "10, 11, 13, 18, 19" in scaffold(tools, "ai.onnx", "Resize", status=2)
    assert "choose from: Softmax" in scaffold(tools, "ai.onnx", "Sofmax", "13", status=2)
    assert "--schema" in scaffold(tools, "org.mine", "Snake", "1", status=2)
    assert not (tools / "engine/ops").exists()


def test_overwrites_only_when_told(tools):
    assert scaffold(tools, "--dry-run", schema=SNAKE) == f"would write {SOURCE}\nwould write {TEST}\n"
    assert not (tools / "engine/ops").exists() and not (tools / "tests").exists()
    assert scaffold(tools, schema=SNAKE) == f"wrote {SOURCE}\nwrote {TEST}\n"
    (tools / SOURCE).write_text("mine")
    (tools / TEST).unlink()
    assert re.fullmatch(f"skipped {SOURCE}: .*\nwrote {TEST}\n", scaffold(tools, schema=SNAKE))
    scaffold(tools, "--force", "--dry-run", schema=SNAKE)
    assert (tools / SOURCE).read_text() == "mine"
    assert f"overwrote {SOURCE}" in scaffold(tools, "--force", schema=SNAKE)
    assert "OP_SCAFFOLD" in (tools / SOURCE).read_text()


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"module": "ai.onnx"}, "standard domain"),
        ({"name": "../Snake"}, "cannot be a name"),
        ({"version": 0}, "from 1 to"),
        ({"outputs": []}, "at least one"),
        ({"inputs": ["X"]}, "not shaped like"),
        ({"inputs": [{"name": "X"}]}, "'type' is missing"),
        ({"inputs": [{"name": "X", "type": "float"}]}, "like tensor(float)"),
        ({"attributes": [{"name": "a", "type": "real"}]}, "the types are float32"),
        ({"attributes": [{"name": "a", "type": "int64", "default": 0.5}]}, "cannot be the default"),
    ],
)
def test_refuses_a_bad_schema(tools, change, message):
    assert message in scaffold(tools, schema=SNAKE | change, status=1)
    assert not (tools / "engine/ops").exists()


def edit(path, pattern, replacement):
    text, count = re.subn(pattern, lambda _: replacement, path.read_text(), count=1, flags=re.DOTALL)
    assert count == 1
    path.write_text(text)


def run_scaffolded_tests(folder, *paths, status):
    environment = ENVIRONMENT | {"TEST_BINARY": str(folder / BUILD / "onnxd")}
    command = [sys.executable, "-m", "pytest", "-q", *paths]
    done = subprocess.run(command, cwd=folder, env=environment, capture_output=True, text=True)
    assert done.returncode == status, done.stdout + done.stderr
    return done.stdout


def assert_serves_snake(program, path):
    x = np.array([[-1, 0.5], [2, 3]], np.float32)
    node = onnx.helper.make_node("Snake", ["x"], ["y"], domain="com.example", alpha=2.0)
    model = make_model([node], {"x": x}, ["y"])
    model.opset_import.add(domain="com.example", version=1)
    onnx.save(model, path)
    with Daemon(path, binary=program) as daemon:
        reply = daemon.client.post("snake", json.dumps({"instances": x.tolist()}).encode()).ok().json()
    np.testing.assert_allclose(reply["predictions"], x + np.sin(2 * x) ** 2 / 2, rtol=1e-5)


def assert_only_the_flag_widens_halves(program, path):
    """Width has no flag, and fills its output's bytes with the size of its input's elements."""
    x = np.float16([300, 400])
    model, feeds = node_model("Mul", [x, x])
    for op in "Snake", "Width":
        model.graph.node.append(onnx.helper.make_node(op, ["y0"], [op], domain="com.example"))
    model.graph.node.append(onnx.helper.make_node("Sqrt", ["Snake"], ["root"]))
    model.graph.output.extend(map(onnx.helper.make_empty_tensor_value_info, ["root", "Width"]))
    model.opset_import.add(domain="com.example", version=1)
    onnx.save(model, path)
    with Daemon(path, binary=program) as daemon:
        reply = daemon.client.predict_protobuf(path.stem, feeds)
    np.testing.assert_array_equal(reply["root"], x)
    np.testing.assert_array_equal(reply["Width"].view(np.uint8), [2] * 4)


def batching_of(program, path, op, transposed=False, version=1):
    """Saves a model of the one operator, and returns what `inspect` says of batching it."""
    nodes = [onnx.helper.make_node(op, ["x"], ["y"], domain="com.example")]
    if transposed:
        nodes = [
            onnx.helper.make_node("Transpose", ["x"], ["columns"]),
            onnx.helper.make_node(op, ["columns"], ["done"], domain="com.example"),
            onnx.helper.make_node("Transpose", ["done"], ["y"]),
        ]
    model = make_model(nodes, {}, ["y"])
    model.graph.input.append(onnx.helper.make_tensor_value_info("x", onnx.TensorProto.FLOAT, ["n", 2]))
    model.opset_import.add(domain="com.example", version=version)
    onnx.save(model, path)
    return re.search(
        r"^Batching +(.*)", subprocess.check_output([program, "inspect", path], text=True), re.M
    )[1]


def assert_only_rules_let_it_be_batched(program, path):
    """Count fills its output with the number of rows that it is run on."""
    assert "(Width) cannot be shown to keep" in batching_of(program, path, "Width")
    assert batching_of(program, path, "Snake", transposed=True).startswith("on")
    assert "(Count) works across the rows" in batching_of(program, path, "Count", transposed=True, version=40)
    assert batching_of(program, path, "Count", version=40).startswith("on")

    def ask(daemon):
        with closing(daemon.connect()) as client:
            return client.post(path.stem, b'{"instances": [[1, 2]]}').ok().json()

    with (
        Daemon(path, "--threads", "1", "--batch-ms", "10000", binary=program) as daemon,
        ThreadPoolExecutor(8) as pool,
    ):
        replies = list(pool.map(lambda _: ask(daemon), range(16)))
    assert all(np.shape(reply["predictions"]) == (1, 2) for reply in replies)
    assert max(reply["predictions"][0][0] for reply in replies) > 1


def test_scaffolds_compile_and_one_is_filled_in_and_served(tmp_path):
    folder = copy_checkout(tmp_path / "copy")
    program = folder / BUILD / "onnxd"
    scaffold(folder, "com.example", "Snake", "1", "--force", "--rules", "elementwise", schema=SNAKE)
    scaffold(folder, "ai.onnx", "Cast", "1")
    scaffold(folder, "com.microsoft", "Gelu", "1")
    # Between them, these have every kind of parameter, type, attribute and default.
    originals = ["ai.onnx Loop", "ai.onnx RNN", "ai.onnx RandomNormal", "ai.onnx.ml ZipMap", "ai.onnx Size"]
    twins = [catalogue(*words.split())[-1] | {"module": "org.twin"} for words in sorted(originals)]
    for twin in twins:
        scaffold(folder, schema=twin)
    make(folder)
    expected = sorted((twin | {"implemented": False} for twin in twins), key=lambda entry: entry["name"])
    assert catalogue("org.twin", program=program) == expected
    assert not catalogue("com.example", "Snake", program=program)[0]["implemented"]
    report = run_scaffolded_tests(folder, TEST, "tests/ops/test_ms_gelu_1.py", status=1)
    assert "2 failed" in report and "version 1 of operator Snake is not supported" in report, report

    edit(folder / SOURCE, r"static Status snake_run.*?\n}\n", "#include <math.h>\n" + BLOCKS["c"])
    edit(folder / SOURCE, "OP_SCAFFOLD", "OP_HALF_VIA_F32")
    edit(folder / TEST, r"def reference.*?\n\n", "import numpy as np\n" + BLOCKS["python"])
    scaffold(folder, schema=SNAKE | {"name": "Width"})
    width = folder / SOURCE.replace("snake", "width")
    edit(width, r"static Status width_run.*?\n}\n", WIDTH_RUN)
    edit(width, "OP_SCAFFOLD", "0")
    # Its version is past ONNX's newest opset, which must not count against an operator of another domain.
    scaffold(folder, "--rules", "samples", schema=SNAKE | {"name": "Count", "version": 40})
    count = folder / SOURCE.replace("snake", "count")
    edit(count, r"static Status count_run.*?\n}\n", COUNT_RUN)
    edit(count, "OP_SCAFFOLD", "OP_HALF_VIA_F32")
    make(folder)
    assert catalogue("com.example", "Snake", program=program)[0]["implemented"]
    report = run_scaffolded_tests(folder, TEST, status=0)
    assert "1 passed" in report, report
    assert_serves_snake(program, tmp_path / "snake.onnx")
    assert_only_the_flag_widens_halves(program, tmp_path / "halves.onnx")
    assert_only_rules_let_it_be_batched(program, tmp_path / "rows.onnx")
