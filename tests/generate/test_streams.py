"""Streams over time: leaving, slow readers, short memory, deadlines, reloads and the drain."""

import signal
import time

import numpy as np
import pytest
from support.daemon import Daemon
from support.decoders import Form, write_decoder

from generate.talk import (
    COMPLETIONS,
    ONLY_LETTERS,
    body_of,
    cached_tokens,
    complete,
    events,
    narrow_client,
    open_stream,
    scored_tokens,
)

LONG = Form("grouped", context=65536)
TOKEN_BYTES = 512  # of keys and values
ENDLESS = body_of("long", "a", 60000, logit_bias=ONLY_LETTERS)
# Its events soon fill the sockets.
WORDY = body_of("long", "a", 700, logit_bias=ONLY_LETTERS, logprobs=20, n=16)


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return write_decoder(tmp_path_factory.mktemp("streams") / "long", LONG)


def generated(daemon):
    return daemon.client.metric("onnxd_generated_tokens_total")


def wait_for_rest(daemon):
    daemon.wait_until(lambda: daemon.client.metric("onnxd_request_memory_bytes") == 0, "memory to return")
    assert daemon.client.metric("onnxd_kv_cache_bytes") == daemon.client.metric("onnxd_kv_cache_kept_bytes")


def stall(daemon, body=WORDY):
    """A stream that has begun, and waits for its reader."""
    client = narrow_client(daemon)
    response = open_stream(client, body)
    assert response.status == 200

    def stands_still():
        before = generated(daemon)
        time.sleep(0.05)
        return generated(daemon) == before and daemon.client.metric("onnxd_runs_in_progress") == 0

    daemon.wait_until(stands_still)
    assert daemon.client.metric("onnxd_request_memory_bytes") > 0
    return client, response


def assert_whole(response, body=WORDY):
    *chunks, last = events(response)
    assert last == "[DONE]"
    assert sum(len(chunk["choices"][0]["text"]) for chunk in chunks) == body["n"] * body["max_tokens"]


@pytest.mark.concurrency
@pytest.mark.parametrize("how", ["streaming", "whole", "stalled"])
def test_a_client_that_leaves_frees_its_pages(folder, how):
    with Daemon(folder) as daemon:
        if how == "stalled":
            client, _ = stall(daemon)
        else:
            client = daemon.connect()
            client.send("POST", COMPLETIONS, ENDLESS | {"stream": how == "streaming"})
        daemon.wait_until(lambda: generated(daemon))
        client.close()
        wait_for_rest(daemon)
        assert daemon.client.metric("onnxd_requests_total", status=499) == 1


def test_a_slow_reader_holds_up_nobody_and_outlasts_the_deadline(folder):
    with Daemon(folder, "--timeout-ms", 1500) as daemon:
        _, response = stall(daemon)
        assert response.headers["Content-Type"] == "text/event-stream"
        assert complete(daemon.client, "long", "b", 5)["usage"]["completion_tokens"] == 5
        time.sleep(1.6)
        assert_whole(response)
        wait_for_rest(daemon)


def test_a_reader_that_never_reads_is_dropped(folder):
    with Daemon(folder, "--client-timeout-ms", 1000) as daemon:
        response = open_stream(narrow_client(daemon), WORDY)
        daemon.wait_until(lambda: daemon.connect().metric("onnxd_requests_total", status=499))
        assert response.status == 200
        daemon.client = daemon.connect()


def test_the_deadline_bounds_the_wait_for_the_first_token(folder):
    with Daemon(folder, "--timeout-ms", 20) as daemon:
        reply = daemon.client.request("POST", COMPLETIONS, body_of("long", [1] * 60000, 1, stream=True))
        assert (reply.status, reply.headers["x-should-retry"]) == (504, "false")
        wait_for_rest(daemon)


def test_a_long_prompt_freezes_no_stream(folder):
    with Daemon(folder) as daemon:
        reader = daemon.connect()
        reader.send("POST", COMPLETIONS, body_of("long", [1] * 60000, 1))
        daemon.wait_until(lambda: daemon.client.metric("onnxd_kv_cache_bytes"))
        complete(daemon.client, "long", "b", 10)
        assert generated(daemon) == 10
        reader.close()


def test_short_memory_refuses_newcomers_and_costs_nobody_else(folder):
    with Daemon(folder, "--total-memory-mb", 80, "--request-memory-mb", 80) as daemon:
        complete(daemon.client, "long", "b" * 200, 1)
        _, response = stall(daemon)
        busy = daemon.client.request("POST", COMPLETIONS, ENDLESS)
        assert (busy.status, busy.headers["Retry-After"]) == (429, "1")
        never = daemon.client.request("POST", COMPLETIONS, ENDLESS | {"n": 4})
        assert never.status == 413
        assert "max_tokens" in never.json()["error"]["message"]
        assert cached_tokens(complete(daemon.client, "long", "b" * 200, 1)) == 199
        assert_whole(response)
        wait_for_rest(daemon)


def test_kept_pages_give_way_to_a_request(folder):
    with Daemon(folder, "--total-memory-mb", 8, "--request-memory-mb", 8) as daemon:
        prompts = np.random.default_rng(0).integers(0, 256, (6, 1000)).tolist()
        for prompt in prompts:
            complete(daemon.client, "long", prompt, 1)
        assert 3000 * TOKEN_BYTES < daemon.client.metric("onnxd_kv_cache_kept_bytes") <= 2 << 20
        assert cached_tokens(complete(daemon.client, "long", prompts[-1], 1)) == 999
        assert cached_tokens(complete(daemon.client, "long", prompts[0], 1)) == 0
        greedy = {"model": "long", "prompt": "a", "max_tokens": 13000, "logit_bias": {"257": 100}}
        daemon.client.request("POST", COMPLETIONS, greedy).ok()
        assert daemon.client.metric("onnxd_kv_cache_kept_bytes") < 1 << 20


def test_a_text_longer_than_the_cache_keeps_its_beginning(folder):
    with Daemon("--models", folder, "--prefix-cache-mb", 1) as daemon:
        hits = [cached_tokens(complete(daemon.client, "long", "a" * 2500, 1)) for _ in range(3)]
    assert hits[0] == 0
    assert hits[1] == hits[2] > 0.9 * 2**20 / TOKEN_BYTES


def test_a_full_cache_drops_others_pages_before_those_being_reused(folder):
    with Daemon("--models", folder, "--prefix-cache-mb", 1) as daemon:
        prompts = ["a" * 900, "b" * 900, "a" * 1500, "a" * 1500]
        hits = [cached_tokens(complete(daemon.client, "long", prompt, 1)) for prompt in prompts]
    assert hits == [0, 0, 900, 1499]


def test_the_cache_can_be_turned_off(folder):
    with Daemon(folder, "--prefix-cache-mb", 0) as daemon:
        assert [cached_tokens(complete(daemon.client, "long", [1] * 200, 1)) for _ in range(2)] == [0, 0]


def test_a_stream_ends_on_the_weights_that_it_began_with(tmp_path):
    folder = write_decoder(tmp_path / "long", LONG)
    with Daemon(folder, "--poll-ms", 20) as daemon:
        before = complete(daemon.client, "long", "a", 700, logit_bias=ONLY_LETTERS)
        _, response = stall(daemon)
        write_decoder(folder, Form("grouped", context=LONG.context, seed=1))
        daemon.wait_until(
            lambda: (
                scored_tokens(complete(daemon.client, "long", "a", 1, logit_bias=ONLY_LETTERS))
                != scored_tokens(before)[:1]
            )
        )
        parts = [chunk["choices"][0] for chunk in list(events(response))[:-1]]
        assert "".join(part["text"] for part in parts if part["index"] == 3) == before["choices"][0]["text"]


@pytest.mark.concurrency
def test_a_drain_gives_streams_a_bounded_time(folder):
    with Daemon(folder, "--drain-ms", 100) as daemon:
        whole = daemon.connect()
        whole.send("POST", COMPLETIONS, ENDLESS)
        daemon.wait_until(lambda: generated(daemon))
        response = open_stream(daemon.connect(), ENDLESS)
        daemon.process.send_signal(signal.SIGTERM)
        assert "shutting down" in list(events(response))[-1]["error"]["message"]
        assert whole.receive().status == 503


def test_a_drain_lets_a_stream_finish_within_that_time(folder):
    with Daemon(folder, "--drain-ms", 300000) as daemon:
        _, response = stall(daemon)
        daemon.process.send_signal(signal.SIGTERM)
        daemon.wait_for_log("finishing 1 accepted")
        assert_whole(response)


@pytest.mark.slow
def test_a_drain_does_not_wait_for_a_reader_that_has_stopped(folder):
    with Daemon(folder, "--drain-ms", 100, "--client-timeout-ms", 3600000) as daemon:
        _, response = stall(daemon)
        daemon.stop()
        assert response.status == 200


def test_metrics(folder):
    with Daemon(folder) as daemon:
        for _ in range(2):
            complete(daemon.client, "long", "abcdef", 4)
        expected = {
            "prompt_tokens_total": 12,
            "cached_tokens_total": 5,
            "generated_tokens_total": 8,
            "time_to_first_token_seconds_count": 2,
            "time_per_token_seconds_count": 6,
            "kv_cache_bytes": 64 * TOKEN_BYTES,
            "kv_cache_kept_bytes": 64 * TOKEN_BYTES,
        }
        assert {name: daemon.client.metric(f"onnxd_{name}", model="long") for name in expected} == expected
