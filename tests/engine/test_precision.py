"""--precision int8: near the float answer, the same in any batch, and honest about what it did."""

import json
import re

import numpy as np
import onnx
import pytest
from onnx import numpy_helper
from onnxruntime.quantization import quantize_dynamic
from support.daemon import Daemon
from support.graphs import Graph
from support.models import OnnxdError, machine_isas, make_model, random, run_command, run_onnxd, run_ort

INT8 = ("--precision", "int8")
K, N = 203, 131  # no whole number of vectors, or of quads


def finish(g, y):
    model = make_model(g.nodes, g.feeds, [y], g.constants)
    for value, array in zip(model.graph.input, g.feeds.values(), strict=True):
        value.type.tensor_type.shape.dim[-1].dim_value = array.shape[-1]
    return model, g.feeds


def product(x, weights):
    g = Graph()
    return finish(g, g.MatMul(g.input(x), weights))


def whole_epilogue():
    g = Graph()
    y = g.Gemm(g.input(random(13, K)), random(N, K), random(N) * 9, transB=1, alpha=0.5)
    return finish(g, g.Relu(g.Add(g.Mul(y, random(N)), g.input(random(13, N) * 9))))


FORMS = {
    "plain": lambda: product(random(2, 7, K), random(K, N)),
    "one row": lambda: product(random(K), random(K, N)),
    "positive": lambda: product(np.abs(random(5, K)), np.abs(random(K, N))),
    "negative": lambda: product(-np.abs(random(5, K)), np.full((K, N), -3, np.float32)),
    "float16": lambda: product(random(5, K, dtype=np.float16), random(K, N, dtype=np.float16)),
    "epilogue": whole_epilogue,
}


def distance(actual, exact, axis=None):
    actual, exact = actual.astype(np.float64), exact.astype(np.float64)
    return np.linalg.norm(actual - exact, axis=axis) / np.linalg.norm(exact, axis=axis)


def saved(folder, model):
    onnx.save(model, folder / "model.onnx")
    return folder


def reported(folder, *flags):
    return re.search(r"^Precision +(.*)", run_command("inspect", folder, *flags), re.M)[1]


@pytest.mark.parametrize("isa", machine_isas())
@pytest.mark.parametrize("form", FORMS)
def test_near_the_float_answer(form, isa):
    model, feeds = FORMS[form]()
    (actual,), (exact,) = run_onnxd(model, feeds, *INT8, "--isa", isa), run_ort(model, feeds)
    assert (actual.shape, actual.dtype) == (exact.shape, exact.dtype)
    assert 1e-5 < distance(actual, exact) < 0.02


@pytest.mark.parametrize("isa", machine_isas())
def test_nearer_than_quantize_dynamic(isa, tmp_path):
    x, weights = random(40, K) * np.exp(random(40, 1) / 2), random(K, N) * np.exp(random(N) / 2)
    model, feeds = product(x, weights)
    quantize_dynamic(saved(tmp_path, model) / "model.onnx", tmp_path / "dynamic.onnx")
    (theirs,) = run_ort(onnx.load(tmp_path / "dynamic.onnx"), feeds)
    (ours,) = run_onnxd(model, feeds, *INT8, "--isa", isa)
    assert distance(ours, x @ weights) < distance(theirs, x @ weights)


@pytest.mark.parametrize("isa", machine_isas())
def test_a_row_owes_nothing_to_its_neighbours(isa):
    x, weights = random(50, K), random(K, N)
    x[1] *= 1e30
    x[2] *= 1e-30
    x[3] = 0
    x[4, 0], x[5, K - 1], x[6, 70] = np.nan, np.inf, -np.inf
    g = Graph()
    model, feeds = finish(g, g.Relu(g.MatMul(g.input(x), weights)))
    (name,) = feeds
    (together,) = run_onnxd(model, feeds, *INT8, "--isa", isa, "--threads", 2)
    (alone,) = run_onnxd(model, {name: x[49:]}, *INT8, "--isa", isa, "--threads", 1)
    np.testing.assert_array_equal(together[49:], alone)
    assert (distance(together[:3], np.maximum(x[:3].astype(np.float64) @ weights, 0), axis=1) < 0.03).all()
    assert not together[3].any()
    assert np.isnan(together[4:7]).all()
    assert np.isfinite(together[7:]).all()


def test_odd_columns_of_weights():
    x, weights = random(3, K), random(K, N)
    weights[:, 0], weights[5, 1], weights[K - 1, 2] = 0, np.inf, np.nan
    (y,) = run_onnxd(*product(x, weights), *INT8)
    assert not y[:, 0].any()
    assert np.isnan(y[:, 1:3]).all()
    assert distance(y[:, 3:], x @ weights[:, 3:]) < 0.02


def test_no_rows():
    assert run_onnxd(*product(random(0, K), random(K, N)), *INT8)[0].shape == (0, N)


def test_openblas_leaves_integer_products_alone():
    model, feeds = whole_epilogue()
    np.testing.assert_array_equal(
        run_onnxd(model, feeds, *INT8, "--gemm", "openblas"), run_onnxd(model, feeds, *INT8)
    )


@pytest.mark.parametrize(
    ("n", "flags", "reason"), [(10, (), "no large product"), (N, ("--no-optimize",), "--no-optimize")]
)
def test_says_when_nothing_changes(n, flags, reason, tmp_path):
    model, feeds = product(random(3, K), random(K, n))
    assert re.match(f"int8 changes nothing.*{reason}", reported(saved(tmp_path, model), *INT8, *flags))
    np.testing.assert_array_equal(run_onnxd(model, feeds, *INT8, *flags), run_onnxd(model, feeds, *flags))


@pytest.mark.parametrize("isa", machine_isas())
def test_weights_take_a_quarter(isa, tmp_path):
    def model_mb(*flags):
        return json.loads(run_command("bench", tmp_path, "--json", "--runs", 1, "--isa", isa, *flags))[
            "model_mb"
        ]

    saved(tmp_path, product(random(1, 1024), random(1024, 1024))[0])
    assert 4 <= model_mb() < 4.2
    (tmp_path / "onnxd.json").write_text('{"precision": "int8"}')
    assert 1 <= model_mb() < 1.2
    (tmp_path / "onnxd.json").write_text('{"precision": "file"}')
    assert model_mb(*INT8) >= 4


def test_made_up_inputs_measure_what_real_ones_would(tmp_path):
    model, feeds = product(random(64, K), random(K, N))
    real = distance(run_onnxd(model, feeds, *INT8)[0], run_ort(model, feeds)[0])
    text = reported(saved(tmp_path, model), *INT8)
    stated = re.match(r"int8 in 1 product; on made-up inputs, .* by up to ([\d.]+)%", text)[1]
    assert float(stated) / 100 == pytest.approx(real, rel=0.3)
    assert "Precision" not in run_command("inspect", tmp_path)


def with_test_data(folder, x, weights, expected):
    model, feeds = product(x, weights)
    (saved(folder, model) / "test_data_set_0").mkdir()
    onnx.save_tensor(numpy_helper.from_array(x), folder / "test_data_set_0/input_0.pb")
    onnx.save_tensor(numpy_helper.from_array(expected), folder / "test_data_set_0/output_0.pb")
    (folder / "onnxd.json").write_text('{"precision": "int8"}')
    return feeds


def test_the_log_gives_the_difference_on_test_data(tmp_path):
    x, weights = random(4, K), random(K, N)
    feeds = with_test_data(tmp_path, x, weights, x @ weights)
    with Daemon(tmp_path, "--model-name", "m") as daemon:
        (y,) = daemon.client.predict_protobuf("m", feeds).values()
        stated = daemon.wait_for_log(r"(?i)info.*'m': int8 in 1 product; on its test data, .* ([\d.]+)%")[1]
    assert float(stated) == pytest.approx(100 * distance(y, x @ weights), abs=0.006)


def test_a_large_difference_is_a_warning(tmp_path):
    x, weights = random(4, K), random(K, N)
    x[:, 0], weights[0] = 1e4, 0
    with_test_data(tmp_path, x, weights, x @ weights)
    with Daemon(tmp_path, "--model-name", "m") as daemon:
        daemon.wait_for_log(r"(?i)warn.*'m': int8 in 1 product; on its test data")


def test_test_data_is_held_as_tightly_as_in_float(tmp_path):
    x, weights = random(4, K), random(K, N)
    with_test_data(tmp_path, x, weights, x @ weights * np.float32(1.004))
    with pytest.raises(OnnxdError, match="fails test_data_set_0"):
        reported(tmp_path)
