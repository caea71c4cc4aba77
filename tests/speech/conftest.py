import openai
import pytest
from support.daemon import Daemon

from speech.forms import TOYS
from speech.tiny import write_toy


@pytest.fixture(scope="session")
def toys(tmp_path_factory):
    root = tmp_path_factory.mktemp("toys")
    for name, toy in TOYS.items():
        write_toy(root / name, toy, "onnx" if name == "hub" else ".")
    return root


@pytest.fixture(scope="module")
def daemon(toys):
    with Daemon("--models", toys, "--threads", 2, "--timeout-ms", 0) as running:
        yield running


@pytest.fixture(scope="module")
def audio(daemon):
    """The stock client's."""
    with openai.OpenAI(base_url=f"{daemon.url}/v1", api_key="none", max_retries=0) as client:
        yield client.audio
