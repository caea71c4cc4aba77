"""The limits on a request for generated text, from both sides."""

import pytest
from generate.talk import CHAT, COMPLETIONS, complete, scored_tokens
from limits.capped import CappedDaemon
from support.decoders import CONTEXT, Form, write_decoder

HELLO = [{"role": "user", "content": "Hello"}]


@pytest.fixture(scope="module")
def daemon(tmp_path_factory):
    folder = write_decoder(tmp_path_factory.mktemp("generation") / "tiny", Form())
    with CappedDaemon(folder, "--request-memory-mb", 32) as running:
        yield running


@pytest.mark.parametrize(
    ("path", "fields", "most", "cause"),
    [
        (CHAT, lambda n: {"n": n}, 128, '"n"'),
        (COMPLETIONS, lambda n: {"prompt": ["a"] * n, "n": 2}, 64, "128 choices"),
        (CHAT, lambda n: {"stop": list("#" * n)}, 16, '"stop" may have 16'),
        (CHAT, lambda n: {"logprobs": True, "top_logprobs": n}, 20, '"top_logprobs"'),
        (COMPLETIONS, lambda n: {"logprobs": n}, 20, '"logprobs"'),
        (COMPLETIONS, lambda n: {"prompt": [1] * n}, CONTEXT - 1, "has 512"),
        (COMPLETIONS, lambda n: {"prompt": "a" * n}, CONTEXT - 1, "has 512"),
        (COMPLETIONS, lambda n: {"prompt": "a" * n, "max_tokens": 0, "echo": True}, CONTEXT, "has 513"),
    ],
)
def test_counts(daemon, path, fields, most, cause):
    usual = {"max_tokens": 2} | ({"messages": HELLO} if path == CHAT else {"prompt": "a"})
    daemon.client.request("POST", path, usual | fields(most)).ok()
    refusal = daemon.client.request("POST", path, usual | fields(most + 1))
    assert refusal.status == 400
    assert cause in refusal.json()["error"]["message"]


def test_sequences_that_find_no_place_in_a_step_wait_for_the_next(daemon):
    alone = scored_tokens(complete(daemon.client, "tiny", "a", 3))
    reply = complete(daemon.client, "tiny", "a", 3, n=65)
    assert [scored_tokens(reply, choice) for choice in range(65)] == [alone] * 65


def test_the_biases_of_each_choice_count_against_the_memory(daemon):
    def status(biases):
        entries = ",".join(['"97":0'] * biases)
        body = f'{{"prompt":"a","max_tokens":1,"n":128,"logit_bias":{{{entries}}}}}'
        return daemon.client.request("POST", COMPLETIONS, body.encode()).status

    assert (status(1), status(50_000)) == (200, 413)
