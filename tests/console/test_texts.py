"""The views of texts. Each must show what its own curl line gives in a shell."""

import json

import numpy as np
import pytest
from console.visitor import HOSTILE, KEY, curl_output, fill, open_view, submit, visit
from support.daemon import Daemon
from support.task_folders import text_files, unit, write_files

pytestmark = pytest.mark.browser
TEXTS = ["the cat sat", HOSTILE, "rome is big"]
TYPED = "\n\n".join(TEXTS) + "\n"
LABELS = ["<b>good</b>", "bad", "x" * 200]


@pytest.fixture(scope="module")
def daemon(tmp_path_factory):
    root = tmp_path_factory.mktemp("models")
    write_files(root / "embedder", text_files("tokens") | {"onnxd.json": {"pooling": "mean"}})
    write_files(root / "reranker", text_files("sequence", ["score"]))
    write_files(root / "classifier", text_files("sequence", LABELS))
    write_files(root / "tagger", text_files("tags", ["B-<b>", "O", "I-<b>", "B-LOC", "I-LOC"]))
    with Daemon("--models", root, "--api-keys", KEY) as running:
        yield running


def answers(daemon, name, texts, **parameters):
    body = {"instances": texts, "parameters": parameters}
    return daemon.client.post(name, body, {"X-API-Key": KEY}).ok().json()["predictions"]


def figures(browser, selector):
    return [float(text) for text in browser.each(selector)]


def test_similarity(browser, daemon):
    visit(browser, daemon, "embedder", "Similarity")
    fill(browser, "texts", TYPED)
    submit(browser)
    vectors = unit(np.array(answers(daemon, "embedder", TEXTS)))
    assert np.allclose(json.loads(curl_output(browser)), vectors, atol=1e-5)
    assert figures(browser, ".heat") == pytest.approx((vectors @ vectors.T).ravel(), abs=0.0051)
    assert browser.each(".matrix bdi") == TEXTS
    assert browser.text("#remark") == "The model read only the start of 1 text."

    open_view(browser, "Tensors")
    open_view(browser, "Similarity")
    assert browser.each("#texts", "it.value") == [TYPED] and browser.each(".matrix bdi") == TEXTS


def test_ranking(browser, daemon):
    visit(browser, daemon, "reranker", "Ranking")
    fill(browser, "query", "it's a cat")
    fill(browser, "texts", TYPED)
    submit(browser)
    scores = [x[0]["score"] for x in answers(daemon, "reranker", [["it's a cat", text] for text in TEXTS])]
    order = np.argsort(scores)[::-1].tolist()
    assert [x["index"] for x in json.loads(curl_output(browser))] == order != [0, 1, 2]
    assert browser.each("#result bdi") == [TEXTS[i] for i in order]
    assert figures(browser, "#result li span") == pytest.approx(sorted(scores)[::-1], abs=6e-4)


def test_labels(browser, daemon):
    visit(browser, daemon, "classifier", "Labels")
    fill(browser, "texts", TYPED)
    submit(browser)
    expected = answers(daemon, "classifier", TEXTS, top_k=3)
    assert json.loads(curl_output(browser)) == expected
    assert browser.each(".labelled p") == TEXTS
    assert browser.each("#result bdi") == [x["label"] for labels in expected for x in labels]
    scores = [x["score"] for labels in expected for x in labels]
    assert figures(browser, "#result li span") == pytest.approx(scores, abs=6e-4)

    open_view(browser, "Table")
    fill(browser, "rows", 'text\nthe cat, sat\n""\nrome\n')
    submit(browser)
    assert browser.each(".rows td:not(.scored)") == ["the cat, sat", "", "rome"]
    best = [x[0]["label"] for x in answers(daemon, "classifier", ["the cat, sat", "", "rome"])]
    assert browser.each(".rows td:first-child") == best


def test_entities_are_marked_by_code_points(browser, daemon):
    text = '😀 😀 the cat\'s "mat"\nin <b>paris</b> 😀 new york'
    visit(browser, daemon, "tagger", "Entities")
    fill(browser, "texts", text)
    submit(browser)
    [entities] = answers(daemon, "tagger", [text], aggregation_strategy="first")
    assert json.loads(curl_output(browser)) == entities and len(entities) > 2
    assert browser.each("mark", "it.firstChild.data") == [text[x["start"] : x["end"]] for x in entities]
    assert browser.each("mark small") == [x["entity_group"] for x in entities]
    browser.each("mark small", "it.remove()")
    assert browser.text(".marked") == text
