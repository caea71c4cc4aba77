"""Real exports generate what transformers does, token for token."""

import json
import os
import subprocess
from concurrent.futures import ThreadPoolExecutor
from functools import cache

import pytest
from generate.talk import CHAT, COMPLETIONS
from support.daemon import Daemon
from support.paths import ROOT

from zoo.build import EXPORT_PYTHON
from zoo.catalog import LANGUAGE_MODELS, SMOLLM, ZOO

pytestmark = pytest.mark.heavy

COUNT = 48
STORY = "The lighthouse keeper counted the ships that passed each night, and wrote their names in a book. "
TEXTS = ["The capital of France is", "def fibonacci(n):\n", STORY * 16 + "One night,"]
CONVERSATIONS = [
    [{"role": "user", "content": "Why is the sky blue?"}],
    [
        {"role": "system", "content": "Answer briefly."},
        {"role": "user", "content": "My name is Zoë."},
        {"role": "assistant", "content": "Hello!"},
        {"role": "user", "content": "What is two plus two?"},
    ],
]


def prompts_for(repository):
    return TEXTS + (CONVERSATIONS if repository == SMOLLM else [])


@cache
def expected(repository):
    command = [EXPORT_PYTHON, "-W", "ignore", "-m", "zoo.greedy", repository, str(COUNT)]
    environment = os.environ | {"PYTHONPATH": str(ROOT / "tests")}
    return json.loads(
        subprocess.check_output(command, input=json.dumps(prompts_for(repository)).encode(), env=environment)
    )


def generate(daemon, prompt):
    """With each token's log probability."""
    is_text = isinstance(prompt, str)
    body = {"prompt": prompt, "logprobs": 0} if is_text else {"messages": prompt, "logprobs": True}
    reply = (
        daemon.connect()
        .request("POST", COMPLETIONS if is_text else CHAT, body | {"max_tokens": COUNT})
        .ok()
        .json()
    )
    odds = reply["choices"][0]["logprobs"]
    pieces = odds["tokens"] if is_text else [entry["token"] for entry in odds["content"]]
    return {key: reply["usage"][key] for key in ("prompt_tokens", "completion_tokens")} | {
        "pieces": pieces
    }, odds


@pytest.mark.parametrize("name", LANGUAGE_MODELS)
def test_greedy_text_alone_and_in_company(name):
    arguments = LANGUAGE_MODELS[name].arguments
    prompts = prompts_for(arguments["repository"])
    with Daemon(ZOO / name, "--timeout-ms", 0) as daemon, ThreadPoolExecutor(len(prompts)) as pool:
        together = list(pool.map(lambda prompt: generate(daemon, prompt), prompts))
        assert [generate(daemon, prompt) for prompt in prompts] == together
        assert "one request at a time" not in daemon.log
    if arguments.get("precision") != "int4":
        assert [result for result, _ in together] == expected(arguments["repository"])
