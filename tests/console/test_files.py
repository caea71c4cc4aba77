"""The views that take files: photos, tables and recordings."""

import csv
import io
import json

import numpy as np
import pytest
from console.visitor import (
    KEY,
    await_reply,
    curl_output,
    download,
    drop,
    fill,
    open_view,
    submit,
    visit,
)
from PIL import Image, ImageOps
from support.daemon import Daemon
from support.task_folders import constant_detector, file_of, photo, photo_files, write_files
from tables import models as tables

pytestmark = pytest.mark.browser
FILE_NAME = '<img src=x onerror=window.ran=1> it\'s "$(false)";type=a,b\\'
COLUMN = "<b>city's<b>"
LABELS = ["<b>cat</b>", "dog"]


@pytest.fixture(scope="module")
def daemon(tmp_path_factory):
    root = tmp_path_factory.mktemp("models")
    queries = {"logits": np.log([[0.9, 0.05, 0.05]]), "pred_boxes": [[0.25, 0.625, 0.25, 0.5]]}
    config = {"architectures": ["DetrForObjectDetection"], "model_type": "detr"}
    detector = {
        "model.onnx": constant_detector(queries, ("height", "width"), with_mask=True),
        "config.json": config | {"id2label": dict(enumerate(LABELS))},
        "preprocessor_config.json": {
            "image_processor_type": "DetrImageProcessor",
            "size": {"shortest_edge": 40, "longest_edge": 100},
        },
    }
    write_files(root / "detector", detector)
    write_files(root / "classifier", photo_files(LABELS))
    tables.save(root / "people", tables.echo(("age", tables.DOUBLE, [None]), (COLUMN, tables.TEXT, [None])))
    tables.save(root / "nameless", tables.matrix(2))
    with Daemon("--models", root, "--api-keys", KEY) as running:
        yield running


def saved(folder, content, name=FILE_NAME):
    (folder / name).write_bytes(content)
    return folder / name


def test_a_photo_s_labels(browser, daemon, tmp_path):
    visit(browser, daemon, "classifier", "Photo")
    browser.pick("#file", saved(tmp_path, file_of(photo()), "-"))
    await_reply(browser)
    labels = json.loads(curl_output(browser, tmp_path))
    assert browser.each("#result bdi") == [x["label"] for x in labels] and len(labels) == 2
    assert browser.each("#result li span") == [f"{x['score']:.3f}" for x in labels]

    drop(browser, saved(tmp_path, file_of(photo(), "PPM")))
    assert "cannot show" in browser.text("#result") and len(browser.each("#result bdi")) == 2
    drop(browser, saved(tmp_path, b"no photo", "notes.txt"), 400)
    refusal = daemon.client.request(
        "POST", "/models/classifier", b"no photo", {"X-API-Key": KEY, "Content-Type": "a/b"}
    )
    assert browser.text("#remark") == refusal.json()["error"]


@pytest.mark.parametrize("kind", ["JPEG", "PNG", "WEBP"])
def test_boxes_lie_on_the_upright_photo(browser, daemon, tmp_path, kind):
    exif, image = Image.Exif(), Image.new("RGB", (160, 80))
    exif[0x0112] = 6  # upright, the left half is the top
    image.paste("white", (0, 0, 80, 80))
    visit(browser, daemon, "detector", "Photo")
    drop(browser, saved(tmp_path, file_of(image, kind, exif=exif)))
    [found] = json.loads(curl_output(browser, tmp_path))
    assert found["box"] == {"xmin": 10, "ymin": 60, "xmax": 30, "ymax": 140}
    assert browser.each("canvas", "[it.width, it.height]") == [[80, 160]]
    [[top, bottom]] = browser.each(
        "canvas", "[20, 140].map(y => it.getContext('2d').getImageData(40, y, 1, 1).data[0])"
    )
    assert top > 240 and bottom < 15
    canvas, box = browser.each("canvas, .box", "it.getBoundingClientRect().toJSON()")
    corners = [
        box["left"] - canvas["x"],
        box["top"] - canvas["y"],
        box["right"] - canvas["x"],
        box["bottom"] - canvas["y"],
    ]
    assert np.array(corners) * 80 / canvas["width"] == pytest.approx([10, 60, 30, 140], abs=0.5)
    assert browser.each(".box") == [LABELS[0]]


def test_the_page_turns_webp_in_every_way_that_pillow_does(browser, daemon, tmp_path):
    visit(browser, daemon, "classifier", "Photo")
    for orientation in range(1, 9):
        exif = Image.Exif()
        exif[0x0112] = orientation
        path = saved(
            tmp_path, file_of(photo(size=(6, 4)), "WEBP", exif=exif, lossless=True), f"{orientation}.webp"
        )
        drop(browser, path)
        [pixels] = browser.each(
            "canvas", "[...it.getContext('2d').getImageData(0, 0, it.width, it.height).data]"
        )
        upright = ImageOps.exif_transpose(Image.open(path)).convert("RGBA")
        assert pixels == pytest.approx(list(upright.tobytes()), abs=1)


def shown_rows(browser):
    return browser.each(".rows tr", "[...it.cells].map(cell => cell.textContent)")


def rows_of(text):
    return list(csv.reader(io.StringIO(text)))


def test_pasted_rows_stand_beside_their_results(browser, daemon, tmp_path):
    city = 'it\'s "$(false)",\n<b>here</b>'
    quoted = '"' + city.replace('"', '""') + '"'
    head = ["out_age", f"out_{COLUMN}", COLUMN, "Age"]
    visit(browser, daemon, "people", "Table")
    assert f"Columns: age, {COLUMN}" in browser.text("#fields")
    for text, age in (
        (f"{COLUMN},Age\n{quoted},1.5\n,\n\nRome,2", "1.5"),
        (f"A title;\n\n{COLUMN};Age\n{quoted};1,5\n;\nRome;2\n", "1,5"),
        (f"{COLUMN}\tAge\n{quoted}\t1.5\nRome\t2\n", "1.5"),
    ):
        fill(browser, "rows", text)
        submit(browser)
        assert shown_rows(browser) == [head, ["1.5", city, city, age], ["2.0", "Rome", "Rome", "2"]]
        if "\t" in text:
            assert download(browser, "Save request.csv", tmp_path / "request.csv") == text
        assert rows_of(curl_output(browser, tmp_path)) == [head[:2], ["1.5", city], ["2.0", "Rome"]]

    fill(browser, "rows", json.dumps([{"age": 3, COLUMN: "Oslo"}], indent=1))
    submit(browser)
    assert shown_rows(browser) == [head[:2], ["3.0", "Oslo"]]
    fill(browser, "rows", "age,town\n1,Rome")
    submit(browser, 400)
    assert COLUMN in browser.text("#remark") and not shown_rows(browser)


def test_rows_without_a_header(browser, daemon):
    visit(browser, daemon, "nameless", "Tensors")
    open_view(browser, "Table")
    fill(browser, "rows", "1,2\nNA,NA\n5,6\n")
    submit(browser)
    assert shown_rows(browser) == [["1.0", "2.0", "1", "2"], ["", "", "NA", "NA"], ["5.0", "6.0", "5", "6"]]
    assert not browser.each(".rows th") and "3 rows." in browser.text("#result")


def test_a_large_file_shows_its_first_rows_and_downloads_whole(browser, daemon, tmp_path):
    lines = [f"age,{COLUMN}", *(f"{-i - 0.5},=A{i}" for i in range(5000))]
    visit(browser, daemon, "people", "Table")
    drop(browser, saved(tmp_path, "\r\n".join(lines).encode("utf-8-sig")))
    assert len(shown_rows(browser)) == 101 and "The first 100 of 5,000 rows." in browser.text("#result")
    results = [[str(-i - 0.5), f"'=A{i}"] for i in range(5000)]
    assert rows_of(curl_output(browser, tmp_path))[1:] == results
    head, *rows = rows_of(download(browser, "Download scored.csv", tmp_path / "scored.csv"))
    assert head == ["age", COLUMN, "out_age", f"out_{COLUMN}"] and rows == [row * 2 for row in results]
