"""A model's own folder, given to the daemon or to a command."""

import json
import subprocess

import pytest
from server.samples import plus, put
from server.test_model_choice import put_external, started, weights
from server.test_repository import amount, reload
from support.daemon import Daemon, clean_environment
from support.paths import BINARY

TEXTS = {"config.json": json.dumps({"id2label": dict.fromkeys(range(9000), "x"), "model_type": "bert"})}


def lay_out(root, files):
    """The model at each path adds its place in the list."""
    for i, file in enumerate(files.split()):
        put(root / file, plus(i) if file.endswith(".onnx") else TEXTS.get(file, "{}").encode())
    return root


def answers(*arguments):
    with started(*arguments) as daemon:
        return {
            name: amount(daemon.client, name) for name in daemon.client.get("/v1/models").json()["models"]
        }


@pytest.mark.parametrize(
    ("files", "expected"),
    [
        ("config.json onnx/model_fp16.onnx onnx/model.onnx onnx/model_q4.onnx", {"bert": 2}),
        ("tokenizer.json model.onnx model_quantized.onnx 1_Pooling/config.json", {"bert": 1}),
        ("genai_config.json decoder.onnx", {"bert": 1}),
        ("tokenizer_config.json onnx/model_int8.onnx", {"bert": 1}),
        ("config.json 1/model.onnx 2/model.onnx", {"bert": 2}),
        ("config.json encoder.onnx decoder.onnx", {"encoder": 1, "decoder": 2}),
        ("tokenizer.json a.onnx b/1/model.onnx", {"a": 1, "b": 2}),
        ("1/model.onnx 2/model.onnx", {"1": 0, "2": 1}),
        ("model.onnx onnx/model.onnx", {"model": 0, "onnx": 1}),
    ],
)
def test_a_folder_that_shows_what_it_is(tmp_path, files, expected):
    assert answers(f"{lay_out(tmp_path / 'bert', files)}/") == expected


def test_another_config_json_shows_nothing(tmp_path):
    put(lay_out(tmp_path, "a.onnx") / "config.json", b'{"port": 1, "note": "model_type"}')
    assert answers(tmp_path) == {"a": 0}


@pytest.mark.parametrize(
    ("files", "expected"),
    [
        ("model.onnx", {"m": 0}),
        ("1/model.onnx 2/model.onnx", {"m": 1}),
        ("config.json onnx/model.onnx", {"m": 1}),
        ("model.onnx m.onnx", {"m": 1}),
        ("model.onnx m/notes.txt", {}),
        ("1/model.onnx other/model.onnx", {}),
        ("other.onnx", {}),
    ],
)
def test_a_root_under_a_given_name(tmp_path, files, expected):
    assert answers("--models", lay_out(tmp_path, files), "--model-name", "m") == expected


def test_a_snapshot_in_the_hub_cache(tmp_path):
    cache = tmp_path / "models--some-org--tiny-bert"
    snapshot = lay_out(cache / "snapshots/0123abcd", "config.json")
    put_external(snapshot / "onnx/model.onnx", 3, "model.onnx_data")
    (cache / "blobs").mkdir()
    for i, name in enumerate(["config.json", "onnx/model.onnx", "onnx/model.onnx_data"]):
        blob = (snapshot / name).rename(cache / f"blobs/{i}")
        (snapshot / name).symlink_to("../" * (2 + name.count("/")) + f"blobs/{i}")
    with Daemon(snapshot) as daemon:
        assert amount(daemon.client, "tiny-bert") == 3
        put(blob, weights(4))
        reload(daemon.client)
        assert amount(daemon.client, "tiny-bert") == 4


def onnxd(*arguments, status=0, cwd=None):
    done = subprocess.run(
        [BINARY, *map(str, arguments)],
        input='{"inputs": [[0, 0]]}',
        capture_output=True,
        text=True,
        env=clean_environment(),
        cwd=cwd,
        check=False,
    )
    assert done.returncode == status, done.stderr
    return done.stdout + done.stderr


def run(model):
    return json.loads(onnxd("run", model, "--json", "-"))["outputs"][0][0]


def test_commands_take_a_folder(tmp_path):
    hub = lay_out(tmp_path / "bert", "config.json onnx/model.onnx onnx/model_q4.onnx")
    triton = lay_out(tmp_path / "triton", "1/model.onnx 2/model.onnx 2/other.onnx 10/model.onnx")
    assert (run(hub), run(triton)) == (1, 3)
    put(triton / "config.pbtxt", b"version_policy { specific { versions: [1, 2] } }")
    assert run(triton) == 1
    put(triton / "config.pbtxt", b"default_model_filename: 'other.onnx'")
    assert run(triton) == 2
    assert "median_ms" in onnxd("bench", hub, "--runs", 1, "--json")
    assert "/v1/models/bert:predict" in onnxd("inspect", ".", cwd=hub)
    assert "--model-name triton" in onnxd("inspect", triton).replace("'", "")
    onnxd("compose", hub, triton, "--map", "y=x", "--output", tmp_path / "both.onnx")
    assert run(tmp_path / "both.onnx") == 3
    assert "several .onnx files" in onnxd("inspect", lay_out(tmp_path / "two", "a.onnx b.onnx"), status=1)
