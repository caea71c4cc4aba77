"""Real exports against transformers, sentence-transformers and timm themselves (zoo/recipes/folders.py)."""

import json
import os
import subprocess
from contextlib import contextmanager
from importlib.resources import files

import cohere
import openai
import pytest
from huggingface_hub import InferenceClient
from support.daemon import Daemon
from support.paths import CACHE, ROOT
from tasks.text_oracle import assert_close
from zoo.build import EXPORT_PYTHON, build
from zoo.catalog import MODELS

pytestmark = pytest.mark.heavy
FOLDERS = CACHE / "task-folders"
PHOTOS = [(files("sklearn.datasets.images") / name).read_bytes() for name in ("china.jpg", "flower.jpg")]


@contextmanager
def serving(name):
    """Gives the daemon's address, a client for the model, and the authors' answers."""
    expected = FOLDERS / name / "expected.json"
    if name in MODELS:
        build(name)
    if not expected.exists():
        command = [EXPORT_PYTHON, "-W", "ignore", "-m", "zoo.recipes.folders", FOLDERS, name]
        subprocess.run(command, env=os.environ | {"PYTHONPATH": str(ROOT / "tests")}, check=True)
    with Daemon(FOLDERS / name, "--timeout-ms", 0) as daemon:
        yield daemon.url, InferenceClient(f"{daemon.url}/models/{name}"), json.loads(expected.read_text())


def assert_found(answer, expected, tolerance):
    for ours, theirs in zip(answer, expected, strict=True):
        assert ours["score"] == pytest.approx(theirs["score"], abs=tolerance)
        for key in theirs.keys() - {"score", "box"}:
            assert ours[key] == theirs[key]
        for corner, pixel in theirs.get("box", {}).items():
            assert abs(ours["box"][corner] - pixel) <= 2


@pytest.mark.parametrize("name", ["minilm", "roberta-embedder", "xlm-r-embedder"])
def test_embeddings(name):
    with (
        serving(name) as (url, client, expected),
        openai.OpenAI(base_url=f"{url}/v1", api_key="none") as stock,
    ):
        reply = stock.embeddings.create(model=name, input=expected["texts"])
        assert_close([row.embedding for row in reply.data], expected["vectors"], 1e-3)
        for text, vector in zip(expected["texts"], expected.get("queries", []), strict=False):
            assert_close(client.feature_extraction(text, prompt_name="query"), vector, 1e-3)


def test_reranking():
    with serving("ms-marco") as (url, _, expected):
        client = cohere.ClientV2(api_key="none", base_url=url)
        results = client.rerank(
            model="ms-marco", query=expected["query"], documents=expected["texts"]
        ).results
        assert_close(
            [x.relevance_score for x in results], [expected["scores"][x.index] for x in results], 1e-3
        )
        assert len(results) == len(expected["texts"]) and results[0].index == 3


@pytest.mark.parametrize("name", ["roberta-classifier", "xlm-r-classifier"])
def test_text_classification(name):
    with serving(name) as (_, client, expected):
        for text, labels in zip(expected["texts"], expected["labels"], strict=True):
            assert_found(client.text_classification(text), labels, 1e-3)


@pytest.mark.parametrize("name", ["bert-ner", "roberta-ner", "xlm-r-ner"])
def test_token_classification(name):
    with serving(name) as (_, client, expected):
        for strategy, answers in expected["entities"].items():
            for text, entities in zip(expected["texts"], answers, strict=True):
                found = client.token_classification(text, aggregation_strategy=strategy)
                if name == "xlm-r-ner" and strategy not in ("none", "simple"):
                    for entity in [*found, *entities]:  # transformers runs its words together
                        entity["word"] = entity["word"].replace(" ", "")
                assert_found(found, entities, 1e-3)


@pytest.mark.parametrize("name", ["resnet50", "vit", "resnet18", "detr"])
def test_photos(name):
    task = "object-detection" if name == "detr" else "image-classification"
    with serving(name) as (_, client, expected):
        assert any(expected[task])
        for photo, findings in zip(PHOTOS, expected[task], strict=True):
            assert_found(
                getattr(client, task.replace("-", "_"))(photo, **expected["options"]), findings, 0.02
            )
