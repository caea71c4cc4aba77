"""The README and the how-tos. A page that exports from PyTorch is followed twice: with a toy in the place
of the export, and as a `heavy` test with the real one."""

import re
import shutil
from importlib.resources import files

import numpy as np
import pandas as pd
import pytest
import soundfile
from sklearn.datasets import load_iris
from speech.forms import at
from speech.tiny import END, Toy, write_toy
from speech.voices import SENTENCES, speak
from support.decoders import Form, write_decoder
from support.paths import BINARY, CACHE, ROOT
from support.task_folders import photo_files, write_files

from manual.pages import steps_of
from manual.reader import Instead, StandIn, follow, follow_steps

README = (ROOT / "README.md").read_text()
HOW_TOS = re.findall(r"docs/\w+\.md", README.partition("| How-to |")[2].partition("\n\n")[0])

PIP = Instead("pip install", "the tests' environments have these packages, pinned")
OPTIMUM, BUILDER = "optimum-cli export", "python -m onnxruntime_genai"
NO_PYTORCH = "CI cannot afford PyTorch"
SCRIPT = (at(0), *f" {SENTENCES[0]}".encode(), at(4), END)
TOYS = {
    "resnet": StandIn("resnet", lambda folder: write_files(folder, photo_files(list("abcdef")))),
    "smollm2": StandIn("smollm2", lambda folder: write_decoder(folder, Form("grouped", context=256))),
    "whisper": StandIn(
        "whisper", lambda folder: write_toy(folder, Toy(script=SCRIPT, context=256), suppress_tokens=[])
    ),
}
# The real commands, in the export environment. conda's PyTorch needs the C++ library that lies beside it.
TORCH = (CACHE / "torch").resolve()
EXPORTER = f"LD_LIBRARY_PATH={TORCH}/lib {TORCH}/bin/python"
REAL = {
    OPTIMUM: rf"PYTHONPATH={CACHE}/optimum {EXPORTER} {CACHE}/optimum/bin/\g<0> >&2",
    BUILDER: rf"PATH={TORCH}/bin:$PATH LD_LIBRARY_PATH={TORCH}/lib \g<0> >&2",
}

toy_and_real = pytest.mark.parametrize(
    "is_real", [pytest.param(False, id="toy"), pytest.param(True, id="real", marks=pytest.mark.heavy)]
)
# `hf download` asks the hub every time, and `make test` must work offline after its first run.
downloads = pytest.mark.slow


def exporting(exporter, is_real, *names):
    if is_real:
        return [Instead(exporter, "it runs in the export environment", REAL[exporter])]
    return [Instead(exporter, NO_PYTORCH), *(TOYS[name] for name in names)]


@pytest.fixture
def folder(tmp_path):
    """The top of a checkout, with the photo that the pages name."""
    (tmp_path / "config").symlink_to(ROOT / "config")
    (tmp_path / "build").symlink_to(BINARY.parent)
    shutil.copy(files("sklearn.datasets.images") / "china.jpg", tmp_path / "photo.jpg")
    return tmp_path


def test_each_how_to_has_a_test():
    assert HOW_TOS and all(f"test_{page[5:-3]}" in globals() for page in HOW_TOS)


def test_what_the_pages_install_is_what_the_tests_have():
    pinned = "".join(path.read_text() for path in ROOT.glob("tests/**/*requirements.txt"))
    lines = re.findall("^pip install (.*)", "".join((ROOT / page).read_text() for page in HOW_TOS), re.M)
    names = {word.strip("'").partition("[")[0] for line in lines for word in line.split()}
    assert names and not names - set(re.findall("^(.*?)==", pinned, re.M))


def assert_scored_the_flowers(folder):
    iris = load_iris()
    assert list(pd.read_csv(folder / "scored.csv")["output_label"]) == list(
        iris.target_names[iris.target[::50]]
    )


def test_tables(folder):
    follow("docs/tables.md", folder, PIP)
    assert_scored_the_flowers(folder)


@downloads
def test_texts(folder):
    follow("docs/texts.md", folder, PIP)


@toy_and_real
def test_photos(folder, is_real):
    follow("docs/photos.md", folder, PIP, *exporting(OPTIMUM, is_real, "resnet"))


@toy_and_real
def test_generation(folder, is_real):
    follow("docs/generation.md", folder, PIP, *exporting(BUILDER, is_real, "smollm2"))


@toy_and_real
def test_speech(folder, is_real):
    sound = soundfile.read(speak("sentence", folder)) if is_real else (np.sin(np.arange(64000) / 5), 16000)
    soundfile.write(folder / "talk.mp3", *sound)
    follow("docs/speech.md", folder, PIP, *exporting(OPTIMUM, is_real, "whisper"))


def test_rollouts(folder):
    follow("docs/rollouts.md", folder)


@downloads
@toy_and_real
def test_the_readme(folder, is_real):
    """Its models are those that the first step of each how-to makes."""
    pages = "tables", "texts", "photos", "generation"
    steps = [step for page in pages for step in steps_before_onnxd(page)] + steps_of(README)
    demo = "onnxd serve --models config/demo &\nuntil onnxd health; do sleep 0.1; done"
    follow_steps(
        steps,
        folder,
        PIP,
        *exporting(OPTIMUM, is_real, "resnet"),
        *exporting(BUILDER, is_real, "smollm2"),
        Instead("make run", "tests/packaging runs it, and `make readme-test` does on a new system", demo),
        Instead("make test", "this is part of it"),
        Instead("docker ", "it needs an engine; `make image-test` builds and runs the image without one"),
    )
    assert_scored_the_flowers(folder)


def steps_before_onnxd(page):
    for step in steps_of((ROOT / f"docs/{page}.md").read_text()):
        if "onnxd " in step.code:
            return
        yield step
