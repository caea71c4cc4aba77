"""Every form of decoder against ONNX Runtime, and the promise that company and the cache change nothing."""

import re
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from support.daemon import Daemon
from support.decoders import VOCABULARY, Form, reference, whole_text_feeds, write_decoder
from support.models import RNG, machine_isas

from generate.talk import cached_tokens, complete, scored_tokens

PAGED = {
    "optimum": Form(),
    "optimum-window": Form(window=21),
    "optimum-half": Form(half=True),
    "optimum-own-positions": Form(gives_positions=False),
    "optimum-4-bit": Form(weights="4-bit"),
    "merged": Form(files="merged"),
    "separate": Form(files="separate"),
    "separate-one-token": Form(files="separate", one_token=True),
    "multi-head": Form("multi-head"),
    "standard": Form("standard"),
    "genai": Form("grouped"),
    "genai-window": Form("grouped", window=21),
    "genai-outside": Form("grouped-outside"),
    "genai-half": Form("grouped", half=True),
    "genai-4-bit": Form("grouped", weights="4-bit-rounded"),
}
APART = {
    "alibi": Form(alibi=True),
    "alibi-merged": Form(alibi=True, files="merged"),
    "alibi-one-token": Form(alibi=True, files="separate", one_token=True),
    "no-past": Form(files="no-past"),
    "dynamic": Form(weights="dynamic"),
}
FORMS = PAGED | APART


def tolerance(form):
    return (
        0.6
        if form.weights == "dynamic"
        else 0.25
        if "rounded" in form.weights
        else 0.05
        if form.half
        else 2e-4
    )


def some_tokens(count):
    return RNG.integers(0, VOCABULARY, count).tolist()


@pytest.fixture(scope="module")
def repository(tmp_path_factory):
    root = tmp_path_factory.mktemp("decoders")
    for name, form in FORMS.items():
        write_decoder(root / name, form)
    return root


@pytest.fixture(scope="module")
def daemon(repository):
    with Daemon("--models", repository, "--threads", 3) as started:
        yield started


def assert_follows_reference(client, name):
    form, prompt = FORMS[name], some_tokens(70)
    tokens, logprobs = zip(*scored_tokens(complete(client, name, prompt, 62)), strict=True)
    expected = reference(form, [*prompt, *tokens])[len(prompt) - 1 : -1]
    np.testing.assert_allclose(logprobs, expected[range(62), tokens], atol=tolerance(form))
    np.testing.assert_allclose(logprobs, expected.max(axis=1), atol=tolerance(form))


@pytest.mark.parametrize("name", FORMS)
def test_greedy_tokens_are_those_of_onnx_runtime(daemon, name):
    assert_follows_reference(daemon.client, name)


def test_only_what_cannot_be_promised_steps_apart(daemon):
    assert set(re.findall(r"/([\w-]+)/\w+\.onnx generates for one request at a time", daemon.log)) == set(
        APART
    )
    assert "reads prompts slowly" not in daemon.log


@pytest.mark.parametrize("name", ["optimum", "genai", "merged", "alibi", "alibi-one-token", "no-past"])
def test_an_echoed_prompt_has_the_odds_of_each_token(daemon, name):
    prompt = some_tokens(75)
    tokens, logprobs = zip(
        *scored_tokens(complete(daemon.client, name, prompt, 0, echo=True, n=2), 1), strict=True
    )
    assert list(tokens) == prompt
    assert logprobs[0] is None
    np.testing.assert_allclose(logprobs[1:], reference(FORMS[name], prompt)[range(74), prompt[1:]], atol=2e-4)


def assert_company_changes_nothing(daemon, name):
    """Each API key has a cache of its own, so every key but the last starts cold."""
    prompts = [some_tokens(length) for length in (1, 5, 64, 65, 130, 300)]

    def ask(key, prompt):
        options = {"temperature": 1, "seed": 5} if len(prompt) % 2 else {}
        client = daemon.connect(Authorization=f"Bearer {name}-{key}")
        reply = complete(client, name, prompt, 24, **options)
        client.close()
        return scored_tokens(reply)

    alone = [ask("alone", prompt) for prompt in prompts]
    with ThreadPoolExecutor(len(prompts)) as pool:
        assert list(pool.map(ask, ["together"] * len(prompts), prompts)) == alone
        assert list(pool.map(ask, ["together"] * len(prompts), prompts)) == alone
    many = complete(daemon.client, name, prompts[2::2] + [some_tokens(9)], 24, n=3)
    assert [scored_tokens(many, i) for i in range(6)] == [alone[2]] * 3 + [alone[4]] * 3


@pytest.mark.concurrency
@pytest.mark.parametrize(
    "name",
    ["optimum", "optimum-window", "optimum-half", "merged", "genai", "genai-4-bit", "alibi", "dynamic"],
)
def test_company_and_the_cache_change_no_bit(daemon, name):
    assert_company_changes_nothing(daemon, name)


@pytest.mark.parametrize(
    "flags",
    [*(("--isa", isa) for isa in machine_isas()[:-1]), ("--gemm", "openblas"), ("--no-optimize",)],
    ids=" ".join,
)
def test_every_route(repository, flags):
    names = ["optimum", "optimum-4-bit", "genai-4-bit"]
    with Daemon(*(repository / name for name in names), "--threads", 2, *flags) as daemon:
        for name in names:
            assert_follows_reference(daemon.client, name)
            assert_company_changes_nothing(daemon, name)


@pytest.mark.parametrize("name", PAGED)
def test_the_next_turn_reuses_every_token_that_was_read(daemon, name):
    prompt = some_tokens(100)
    first = complete(daemon.client, name, prompt, 40)
    turn = prompt + [token for token, _ in scored_tokens(first)] + some_tokens(7)
    warm, cold = (
        complete(client, name, turn, 8)
        for client in (daemon.client, daemon.connect(**{"X-API-Key": "other"}))
    )
    assert (cached_tokens(warm), cached_tokens(cold)) == (139, 0)
    assert scored_tokens(warm) == scored_tokens(cold)


def test_a_prompt_reuses_no_more_than_it_shares(daemon):
    shared = some_tokens(150)
    complete(daemon.client, "genai", [*shared, 1, 2, 3], 1)
    for length in (149, 128, 70, 64, 3):
        prompt = [*shared[:length], (shared[length] + 1) % VOCABULARY, *shared[length + 1 :]]
        reply = complete(daemon.client, "genai", prompt, 1)
        assert cached_tokens(reply) == length
        assert scored_tokens(reply)[0][1] == pytest.approx(
            reference(FORMS["genai"], prompt)[-1].max(), abs=2e-4
        )


def test_a_decoder_still_answers_tensors(daemon):
    form, prompt = FORMS["optimum"], some_tokens(6)
    logits = daemon.client.predict("optimum", whole_text_feeds(form, prompt))["logits"][0]
    np.testing.assert_allclose(
        logits - np.logaddexp.reduce(logits, axis=1, keepdims=True), reference(form, prompt), atol=2e-4
    )
