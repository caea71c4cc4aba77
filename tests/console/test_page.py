"""The page at `/`. The tests that take `browser` use it as a person with only a keyboard would."""

import json

import pytest
from console.visitor import choose, curl_output, fill, open_view, submit
from support.daemon import Daemon
from support.task_folders import photo_files, text_files, write_files
from tables import models as tables

from server import samples

FROM_BROWSER = {"Accept": "text/html,application/xhtml+xml,application/xml;q=0.9,*/*;q=0.8"}
FROM_JAVA = {"Accept": "text/html, image/gif, image/jpeg, *; q=.2, */*; q=.2"}
HOSTILE_MODEL = "<img src=x onerror=window.ran=1>'\"\\$(echo) #?%"
HOSTILE_INPUT = "</textarea><script>window.ran=1</script>'$(echo)"
HOSTILE_OPERATOR = "<img src=y onerror=window.ran=1>"
SAMPLED = ["blob", "echo_bool", "echo_complex64", "map", "maps", "people", "scaled", "sequence", "zipmap"]


def test_only_browsers_get_the_page_and_it_needs_no_key(tmp_path):
    with Daemon(samples.put(tmp_path / "secret.onnx", samples.plus(1)), "--api-keys", "k") as daemon:
        page = daemon.client.get("/", FROM_BROWSER).ok()
        assert page.headers["Content-Type"] == "text/html; charset=utf-8"
        assert page.body.startswith(b"<!doctype html>") and b"secret" not in page.body
        policy = page.headers["Content-Security-Policy"]
        assert "default-src 'none'" in policy and "unsafe" not in policy
        for headers in ({}, {"Accept": "*/*"}, {"Accept": "application/json"}, FROM_JAVA):
            reply = daemon.client.get("/", headers).ok()
            assert reply.json()["status"] == "alive"
            assert reply.headers["Vary"] == page.headers["Vary"] == "Accept"


def test_a_setting_turns_it_off(tmp_path):
    with Daemon("--models", tmp_path, "--no-console", wait_ready=False) as daemon:
        assert daemon.client.get("/", FROM_BROWSER).ok().json()["status"] == "alive"


def test_the_metadata_names_the_task_and_the_columns(tmp_path):
    write_files(tmp_path / "reranker", text_files("sequence", ["score"]))
    write_files(tmp_path / "unpooled", text_files("tokens"))
    write_files(tmp_path / "photos", photo_files(["a", "b"]))
    tables.save(tmp_path / "named", tables.matrix(), columns=["a", "b, c", "d"])
    tables.save(tmp_path / "nameless", tables.matrix())
    with Daemon("--models", tmp_path) as daemon:

        def said_of(name):
            metadata = daemon.client.get(f"/v1/models/{name}/metadata").ok().json()
            return {key: metadata[key] for key in metadata.keys() - {"model_spec", "metadata"}}

        assert said_of("reranker") == {"task": "reranking", "columns": ["query", "text"]}
        assert said_of("photos") == {"task": "image-classification"}
        assert said_of("named") == {"columns": ["a", "b, c", "d"]}
        assert said_of("nameless") == {}
        assert "pooling" in said_of("unpooled")["task_error"]


def send(browser, body=None):
    open_view(browser, "Tensors")
    if body:
        fill(browser, "request", body)
    submit(browser)
    return json.loads(browser.text("#result"))


def refusal(browser, body):
    fill(browser, "request", body)
    submit(browser, 400)
    assert browser.text("#result") == ""
    return browser.text("#remark")


def run_curl_line(browser, **variables):
    return json.loads(curl_output(browser, **variables))


@pytest.mark.browser
def test_a_prediction_with_a_key_its_curl_line_and_its_plots(browser, tmp_path):
    with Daemon(samples.put(tmp_path / "plus.onnx", samples.plus(1)), "--api-keys", "sesame") as daemon:
        browser.open(daemon.url)
        browser.wait_until_shown("#key")
        browser.type("wrong")
        browser.press("Enter")
        browser.wait_for_text("#login-note", "not valid")
        browser.type("sesame")
        browser.press("Enter")
        browser.wait_for_text("#rate span.first", "all 0")
        assert send(browser) == {"outputs": [[1.5, 1.5]]}
        assert browser.text("#inputs") == "xfloat [N, 2]"
        browser.wait("/[1-9]/.test(document.querySelector('#latency span.first').textContent)")
        assert browser.evaluate("document.querySelector('#rate path.first').getBBox().height") > 0
        assert "'x'" in refusal(browser, '{"inputs": [[1, 2, 3]]}')
        assert send(browser, '{"instances": [[1, 2]]}') == {"predictions": [[2, 3]]}
        assert "sesame" not in browser.text("#curl")
        assert run_curl_line(browser, API_KEY="sesame") == {"predictions": [[2, 3]]}

        colours = set()
        for scheme in ("dark", "light"):
            browser.prefer(scheme)
            colours.add(browser.evaluate("getComputedStyle(document.body).backgroundColor"))
        assert len(colours) == 2


@pytest.mark.browser
def test_hostile_names_stay_text(browser, tmp_path):
    model, broken = samples.plus(1), samples.plus(1)
    model.graph.input[0].name = model.graph.node[0].input[0] = HOSTILE_INPUT
    model.graph.input[0].type.tensor_type.shape.dim[0].dim_param = "<b>N</b>"
    broken.graph.node[0].op_type = HOSTILE_OPERATOR
    samples.put(tmp_path / f"{HOSTILE_MODEL}.onnx", model)
    samples.put(tmp_path / "broken.onnx", broken)
    with Daemon("--models", tmp_path) as daemon:
        browser.open(daemon.url)
        choose(browser, HOSTILE_MODEL)
        browser.wait_for_text("#rate span.first", "all 0")
        assert send(browser) == run_curl_line(browser) == {"outputs": [[1.5, 1.5]]}
        browser.wait("/[1-9]/.test(document.querySelector('#latency span.first').textContent)")
        assert browser.text("#inputs") == f"{HOSTILE_INPUT}float [<b>N</b>, 2]"
        assert HOSTILE_INPUT in refusal(browser, '{"inputs": {}}')
        choose(browser, "broken")
        browser.wait_for_text("#problem", HOSTILE_OPERATOR)


@pytest.mark.browser
def test_samples_of_every_kind_run_and_lazy_models_load_only_when_asked(browser, tmp_path):
    models = samples.all_models()
    for name in SAMPLED:
        samples.put(tmp_path / f"{name}.onnx", models[name])
    with Daemon("--models", tmp_path, "--lazy-load") as daemon:
        browser.open(daemon.url)
        for loaded, name in enumerate(SAMPLED):
            choose(browser, name)
            browser.wait_until_shown("#load")
            assert daemon.client.metric("onnxd_model_loads_total") == loaded
            browser.tab_to("it.id == 'load'")
            browser.press("Enter")
            assert send(browser)["outputs"]
