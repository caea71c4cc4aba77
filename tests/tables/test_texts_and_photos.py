"""A text column or a folder of photos gives what the tasks' own requests give."""

import json

import numpy as np
import pandas as pd
import pytest
from support.daemon import Daemon
from support.task_folders import constant_detector, file_of, photo, photo_files, text_files, write_files

from tables.models import score, scored

TEXTS = ["the big cat", 'a "dog", in\nrome', "NA", "new york " * 300] * 80
MOODS = ["sad", "fine", "glad"]
BOXES = {"output0": [[8, 24, 24, 40, 0.9, 0], [0] * 6]}


@pytest.fixture(scope="module")
def root(tmp_path_factory):
    root = tmp_path_factory.mktemp("models")
    detector = constant_detector(BOXES, (64, 64), {"task": "detect", "names": "{0: 'cat'}"})
    for name, files in {
        "vectors": text_files("tokens") | {"onnxd.json": {"pooling": "mean"}},
        "moods": text_files("sequence", MOODS) | {"onnxd.json": {"columns": "review, in full"}},
        "reranker": text_files("sequence", ["LABEL_0"]),
        "tagger": text_files("tags", ["O", "B-PER", "I-PER"]),
        "kinds": photo_files(list("abcdefg")),
        "boxes": {"model.onnx": detector},
    }.items():
        write_files(root / name, files)
    return root


@pytest.fixture(scope="module")
def client(root):
    with Daemon("--models", root, "--threads", 2) as daemon:
        yield daemon.client


def score_texts(model, tmp_path, **columns):
    pd.DataFrame(columns).to_csv(tmp_path / "in.csv")
    return pd.read_csv(scored(model, tmp_path / "in.csv", tmp_path / "out.csv"))


def predictions(client, model, body):
    return client.post(model, body).ok().json()["predictions"]


def test_embeddings(root, client, tmp_path):
    expected = predictions(client, "vectors", {"instances": TEXTS})
    answer = score_texts(root / "vectors", tmp_path, Text=TEXTS)
    np.testing.assert_allclose(answer.filter(like="embedding_"), expected, atol=1e-5)
    assert list(answer["truncated"]) == [len(text) > 1000 for text in TEXTS]
    frame = pd.DataFrame({"id": range(4), "text": TEXTS[:4]})
    for body in (frame.to_csv(), frame.to_json()):
        np.testing.assert_allclose(predictions(client, "vectors", body), expected[:4], atol=1e-5)
    assert "--columns" in client.post("vectors", "review\ngood\n").json()["error"]


def test_labels(root, client, tmp_path):
    expected = predictions(client, "moods", {"instances": TEXTS[:4], "parameters": {"top_k": 3}})
    answer = score_texts(root / "moods", tmp_path, **{"review, in full": TEXTS[:4], "label": 1})
    for (_, row), ranked in zip(answer.iterrows(), expected, strict=True):
        assert (
            row["predicted_label"] == ranked[0]["label"]
            and row["score"] == row[f"scores_{ranked[0]['label']}"]
        )
        assert [row[f"scores_{x['label']}"] for x in ranked] == pytest.approx(
            [x["score"] for x in ranked], abs=1e-5
        )


def test_relevance(root, client, tmp_path):
    ranked = client.request(
        "POST", "/v1/rerank", {"model": "reranker", "query": "cat", "documents": TEXTS[:3]}
    )
    expected = {x["index"]: x["relevance_score"] for x in ranked.ok().json()["results"]}
    assert dict(
        score_texts(root / "reranker", tmp_path, text=TEXTS[:3], query="cat")["score"]
    ) == pytest.approx(expected, abs=1e-5)


def test_entities(root, client, tmp_path):
    def places(lists):
        return [[(x["entity"], x["start"], x["end"]) for x in found] for found in lists]

    expected = places(predictions(client, "tagger", {"instances": TEXTS[:3]}))
    assert any(expected)
    assert (
        places(map(json.loads, score_texts(root / "tagger", tmp_path, text=TEXTS[:3])["entities"]))
        == expected
    )


def test_a_folder_of_photos(root, client, tmp_path):
    files = {
        name: file_of(photo(seed))
        for seed, name in enumerate(['a "1", 2.JPG', *(f"b/{i}.jpeg" for i in range(9))])
    }
    folder = write_files(
        tmp_path / "photos", files | {"b/4x.png": b"torn", "notes.txt": b"", ".hidden/c.jpg": b""}
    )
    done = score(root / "kinds", folder, tmp_path / "out.csv")
    assert done.returncode == 1 and "b/4x.png" in done.stderr
    answer = pd.read_csv(
        scored(root / "kinds", folder, tmp_path / "out.csv", "--rejects", tmp_path / "bad.csv")
    )
    assert list(answer["file"]) == [str(folder / name) for name in files]
    assert list(pd.read_csv(tmp_path / "bad.csv")["file"]) == [str(folder / "b/4x.png")]
    best = [predictions(client, "kinds", file)[0][0] for file in files.values()]
    assert list(answer["label"]) == [x["label"] for x in best]
    assert list(answer["score"]) == pytest.approx([x["score"] for x in best], abs=1e-5)

    table = f"file\n{folder}/b/0.jpeg\n".encode()
    assert client.post("kinds", table).status == 400  # the daemon reads no file that a request names
    (record,) = scored_records(root / "boxes", table, tmp_path)
    assert record["objects"] == predictions(client, "boxes", files["b/0.jpeg"])[0] != []


def scored_records(model, table, tmp_path):
    (tmp_path / "in.csv").write_bytes(table)
    return map(
        json.loads, scored(model, tmp_path / "in.csv", tmp_path / "out.jsonl").read_text().splitlines()
    )
