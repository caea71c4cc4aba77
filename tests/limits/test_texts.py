"""The limits of docs/texts.md on requests and folders, from both sides."""

import numpy as np
import pytest
from limits.capped import CappedDaemon
from support.task_folders import POSITIONS, WIDTH, dense_files, sentence_files, text_files, write_files

MOST_LABELS = MOST_FEATURES = 1 << 20
MEAN = {"pooling_mode": "mean"}


@pytest.fixture(scope="module")
def daemon(tmp_path_factory):
    root = tmp_path_factory.mktemp("texts")
    write_files(root / "embedder", text_files("tokens") | sentence_files(MEAN))
    write_files(root / "reranker", text_files("sequence", ["score"]))
    write_files(root / "tagger", text_files("tags", ["O", "B-PER"]))
    with CappedDaemon("--models", root, "--request-memory-mb", 96) as running:
        yield running


def ask(daemon, path, **body):
    return daemon.client.request("POST", f"/models/{path}", body)


def assert_refused(reply, status, cause):
    assert reply.status == status and cause in reply.json()["error"], reply.body


def test_the_number_of_texts(daemon):
    assert len(ask(daemon, "embedder", inputs=["a"] * 8192).ok().json()) == 8192
    assert_refused(ask(daemon, "embedder", inputs=["a"] * 8193), 413, "may have 8192 texts")


def test_the_tokens_of_a_text(daemon):
    fitting = "cat " * (POSITIONS - 2)
    whole = ask(daemon, "embedder", inputs=fitting, truncate=False).ok()
    assert "X-Truncated-Inputs" not in whole.headers
    assert_refused(ask(daemon, "embedder", inputs=fitting + "a", truncate=False), 400, f"{POSITIONS} tokens")
    for more in ("a", "dog " * (4 << 20)):
        cut = ask(daemon, "embedder", inputs=fitting + more).ok()
        assert (cut.json(), cut.headers["X-Truncated-Inputs"]) == (whole.json(), "1")


def test_a_query_times_its_documents(daemon):
    query, texts = "cat " * (1 << 14), ["a"] * 1024
    assert len(ask(daemon, "reranker/rerank", query=query, texts=texts).ok().json()) == 1024
    assert_refused(ask(daemon, "reranker/rerank", query=query + "a", texts=texts), 413, "64 MiB")


def test_ignored_labels(daemon):
    assert ask(daemon, "tagger", inputs="a", ignore_labels=["O", "B-PER"] * 128).ok().json() == []
    assert_refused(ask(daemon, "tagger", inputs="a", ignore_labels=["O"] * 257), 413, "may have 256")


@pytest.mark.parametrize("source", ["labels.txt", "config.json"])
def test_the_number_of_labels(tmp_path, source):
    """A list that is read whole is then found too long for the model."""
    for count in (MOST_LABELS, MOST_LABELS + 1):
        files = text_files("sequence", "ab")
        numbered = files["config.json"] | {"id2label": {count - 1: "a"}}
        files[source] = b"a\n" * count if source == "labels.txt" else numbered
        write_files(tmp_path / str(count), files)
    with CappedDaemon("--models", tmp_path) as daemon:
        assert_refused(ask(daemon, MOST_LABELS, inputs="a"), 400, f"there are {MOST_LABELS} labels")
        assert_refused(ask(daemon, MOST_LABELS + 1, inputs="a"), 400, f"may have {MOST_LABELS} labels")


def test_the_width_of_a_dense_module(tmp_path):
    for count in (MOST_FEATURES, MOST_FEATURES + 1):
        dense = dense_files("2_Dense", np.ones((count, WIDTH), np.float16), np.full(count, 999, np.float16))
        write_files(tmp_path / str(count), text_files("tokens") | sentence_files(MEAN, "Dense") | dense)
    with CappedDaemon("--models", tmp_path) as daemon:
        assert ask(daemon, MOST_FEATURES, inputs="a").ok().json() == [1] * MOST_FEATURES
        assert_refused(ask(daemon, MOST_FEATURES + 1, inputs="a"), 400, f"from 1 to {MOST_FEATURES}")
