"""The real Whisper-tiny, as each exporter wrote it, against transformers."""

import json
import os
import subprocess

import pytest
from support.daemon import Daemon
from support.paths import ROOT
from zoo.build import EXPORT_PYTHON
from zoo.catalog import ZOO

from speech.forms import post
from speech.voices import TEXTS, speak

pytestmark = pytest.mark.heavy


@pytest.fixture(scope="module")
def spoken(tmp_path_factory):
    """The file of each text, and what transformers hears in it."""
    paths = [speak(name, tmp_path_factory.mktemp(name)) for name in TEXTS]
    environment = os.environ | {"PYTHONPATH": str(ROOT / "tests")}
    output = subprocess.check_output(
        [EXPORT_PYTHON, "-W", "ignore", "-m", "speech.peer", *paths], env=environment
    )
    return {
        path.stem: (path.read_bytes(), text) for path, text in zip(paths, json.loads(output), strict=True)
    }


@pytest.mark.parametrize(
    ("folder", "flags"),
    [("genai", []), ("optimum", []), ("optimum", ["--model-file", "decoder_with_past_model"])],
)
def test_the_text_is_that_of_transformers(spoken, folder, flags):
    with Daemon(ZOO / f"whisper-{folder}", *flags) as daemon:
        replies = {
            name: post(daemon.client, file=file, response_format="verbose_json").ok().json()
            for name, (file, _) in spoken.items()
        }
        assert "one request at a time" not in daemon.log
    assert {name: reply["text"] for name, reply in replies.items()} == {
        name: x[1] for name, x in spoken.items()
    }
    assert [reply["language"] for reply in replies.values()] == ["english", "english", "english", "german"]
    assert replies["long"]["segments"][-1]["end"] > 35
    assert "tomorrow morning" in replies["sentence"]["text"]
