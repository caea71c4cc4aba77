"""The commands that `onnxd inspect` prints, pasted into a shell."""

import json
import os
import re
import shlex
import subprocess

import onnx
import pytest
from support.daemon import Daemon
from support.decoders import TEMPLATE, Form, write_decoder
from support.paths import BINARY
from support.task_folders import file_of, photo, photo_files, text_files, write_files
from tables.models import matrix, people


def decoder(head_size):
    """Fails unless the mask is as long as the cache and the new tokens, and a head has 128 numbers."""
    return onnx.parser.parse_model(f"""<ir_version: 8, opset_import: ["" : 17]>
        g (float[batch, 1, new, 128] key, int64[batch, total] attention_mask,
           float[batch, 1, past, {head_size}] past_key) => (float[] y) {{
            present = Concat<axis = 2>(past_key, key)
            mask = Cast<to = 1>(attention_mask)
            y = MatMul(mask, present)
        }}""").SerializeToString()


LABELS = ["O", "B-PER", "B-LOC"]
# The folder, the flags, and words of the first request and of its reply.
CASES = {
    "embeddings": (lambda: text_files("tokens"), ["--pooling", "mean"], "/v1/embeddings", '"embedding"'),
    "reranking": (lambda: text_files("sequence", ["score"]), [], "/v1/rerank", "relevance_score"),
    "labels": (lambda: text_files("sequence", LABELS), [], "London", "B-PER"),
    "entities": (lambda: text_files("tags", LABELS), [], "London", "entity"),
    "photo": (lambda: photo_files(["cat", "dog"]), [], "@photo.jpg", "cat"),
    "table": (lambda: {"model.onnx": people().SerializeToString()}, [], '"age":1,"income":0.5', "out_city"),
    "columns": (lambda: {"model.onnx": matrix(columns="a,b's,c").SerializeToString()}, [], '"c":0.5', "0.5"),
    "cache": (lambda: {"model.onnx": decoder(128)}, [], "--sample json", "outputs"),
    "free-cache": (lambda: {"model.onnx": decoder("head")}, [], "--sample json", "outputs"),
}


def assert_requests_are_answered(folder, flags, asked, answered):
    done = subprocess.run([BINARY, "inspect", folder, *flags], capture_output=True, text=True)
    assert (done.returncode, done.stderr) == (0, "")
    serve, lines = re.search(r"for `onnxd serve (.*?)`\n(.*)", done.stdout, re.S).groups()
    environment = os.environ | {"PATH": f"{BINARY.parent}:{os.environ['PATH']}"}
    with Daemon(*shlex.split(serve)) as daemon:
        lines = [f"{line} --fail -sS" for line in lines.replace(":8501", f":{daemon.port}").splitlines()]
        replies = [subprocess.check_output(x, shell=True, cwd=folder.parent, env=environment) for x in lines]
    assert asked in lines[0] and answered in replies[0].decode()
    assert "outputs" in json.loads(replies[-1])


@pytest.mark.parametrize("case", CASES)
def test_the_printed_requests_are_answered(tmp_path, case):
    files, *rest = CASES[case]
    write_files(tmp_path, {"photo.jpg": file_of(photo())})
    assert_requests_are_answered(write_files(tmp_path / "Ada's model", files()), *rest)


@pytest.mark.parametrize(
    ("template", "route"), [(TEMPLATE, "/v1/chat/completions"), (None, "/v1/completions")]
)
def test_a_decoder_gets_a_chat_if_it_has_a_template(tmp_path, template, route):
    write_decoder(tmp_path / "decoder", Form(), template)
    assert_requests_are_answered(tmp_path / "decoder", [], route, '"choices"')


def test_a_sample_that_the_model_refuses_comes_with_a_warning(tmp_path):
    model = onnx.parser.parse_model("""<ir_version: 8, opset_import: ["" : 17]>
        g (float[1, n] x) => (float[7] y) <int64[1] shape = {7}> { y = Reshape(x, shape) }""")
    onnx.save(model, tmp_path / "m.onnx")
    done = subprocess.run(
        [BINARY, "inspect", tmp_path / "m.onnx"], capture_output=True, text=True, check=True
    )
    assert "the model needs other sizes or values" in done.stderr
