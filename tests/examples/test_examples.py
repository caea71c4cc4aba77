import json
import subprocess
import sys
from importlib.resources import files
from pathlib import Path

import numpy as np
import pytest
from support.daemon import Daemon
from zoo.build import build
from zoo.catalog import ZOO


def run_example(script, model, *arguments):
    build(model)
    with Daemon("--models", ZOO, "--model-name", model) as daemon:
        url = f"{daemon.url}/v1/models/{model}:predict"
        command = [sys.executable, Path(__file__).with_name(script), "--url", url, *arguments]
        return subprocess.check_output(command, text=True).splitlines()


@pytest.mark.heavy
def test_photo_of_a_palace():
    """The label is what the transformers library's own pipeline gives for this model and photo."""
    lines = run_example("classify_photo.py", "resnet50", files("sklearn.datasets.images") / "china.jpg")
    assert len(lines) == 5
    share, label = lines[0].split("%")
    assert label.strip() == "palace" and float(share) > 99


def test_sentences_of_like_meaning_are_close():
    sentences = "A cat sleeps on the sofa.", "The kitten is having a nap on a couch.", "Interest rates rose."
    cat, kitten, rates = map(
        np.array, map(json.loads, run_example("embed_sentence.py", "minilm", *sentences))
    )
    assert cat.shape == (384,)
    assert cat @ cat == pytest.approx(1, abs=1e-3)
    assert cat @ kitten > 0.6 > 0.2 > cat @ rates
