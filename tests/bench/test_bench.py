"""The benchmarks' own machinery. Nothing here judges a speed."""

import shutil
import subprocess
import sys
from xml.etree import ElementTree

import pytest
from support.daemon import Daemon
from support.paths import BINARY, DEMO
from zoo.build import build

from bench import chart, report, speed
from bench.cases import HEADLINES, Case
from bench.contenders import ENVIRONMENT
from bench.load import wrk

DIGITS = DEMO / "digits/1/model.onnx"


@pytest.mark.parametrize("encoding", ["json", "protobuf"])
def test_wrk_script_posts_the_sample(encoding, tmp_path):
    body = tmp_path / "body"
    body.write_bytes(subprocess.check_output([BINARY, "inspect", DIGITS, "--sample", encoding]))
    with Daemon(DIGITS) as daemon:
        assert wrk(daemon.port, [body], 1, f"{encoding}.lua", connections=1)["requests_per_second"] > 0


def test_refused_requests_are_not_counted_as_speed(tmp_path):
    (tmp_path / "body").write_text("{}")
    with Daemon(DIGITS) as daemon, pytest.raises(AssertionError, match="Non-2xx"):
        wrk(daemon.port, [tmp_path / "body"], 1, connections=1)


def test_quick_mode_times_a_peer_and_another_build():
    build("svm-regressor")
    command = [sys.executable, "-m", "bench.engines", "--quick", "--smoke", "--threads=1", "svm-regressor"]
    lines = subprocess.check_output([*command, "--against", BINARY], env=ENVIRONMENT, text=True).splitlines()
    against, peer = (line.split(" | ") for line in lines if line.startswith("| svm-regressor-1000 "))
    assert peer[2].endswith(" (ORT)")
    assert all(float(cell.split()[0].replace(",", "")) > 0 for cell in against[1:3] + peer[1:3])


def test_table_shows_losses_to_the_faster_peer():
    times = {
        "onnxd": [10, 20, 10],
        "onnxruntime": [11, 22, 50],
        "openvino": [5, 10, 5],
        "openblas": [22, 44, 22],
    }
    result = speed.Result(HEADLINES[0], 0.5, {(name, 1): rounds for name, rounds in times.items()})
    assert speed.headline_table([result], 1, peak=100).splitlines()[-1] == (
        "| resnet50-1 | 10.0 | 22.0 | 5.00 | **0.50x** (loss) | 50% | – | **0.23x** (loss) |"
    )


def test_summary_counts_each_model_once_and_names_every_loss():
    def result(model, size, ratio, **options):
        return speed.Result(
            Case(model, size, dict, **options), 1, {("onnxd", 1): [1], ("onnxruntime", 1): [ratio]}
        )

    results = [result("minilm", "a", 8), result("minilm", "b", 0.5), result("xgboost", "a", 18)]
    assert speed.summary([*results, result("vit", "a", 100, precision="int8")], [1]).splitlines()[2:] == [
        "| The whole zoo | 2 | 6.00x |",
        "| Its neural networks | 1 | 2.00x |",
        "| Its trees, SVMs and pipelines | 1 | 18.00x |",
        "",
        "Losses: minilm-b on 1 thread (0.50x).",
    ]


def test_rewriting_changes_only_the_marked_part(tmp_path):
    page = shutil.copyfile(report.PAGE, tmp_path / "page.md")
    report.rewrite(page, {"scaling": "first"})
    first = page.read_text()
    report.rewrite(page, {"scaling": r"second \1"})
    assert page.read_text() == first.replace("-->\nfirst\n<!--", "-->\nsecond \\1\n<!--") != first
    assert first.count("<!--") == report.PAGE.read_text().count("<!--")
    with pytest.raises(ValueError, match="no part marked"):
        report.rewrite(page, {"absent": ""})


def test_chart_labels_every_bar():
    svg = ElementTree.fromstring(chart.draw(["a", "b"], [("x < y", (1.5, 0.7)), ("z", (None, 2))]))
    assert {"x < y", "1.50", "0.70"} <= set(svg.itertext())
