"""A sweep repeats one action, with another of its allocations failing each time."""

import itertools
import re
from http.client import IncompleteRead

import pytest
from support.protocols import Message

RELOAD = Message("/admin/reload", b"")
STREAM_OUT_OF_MEMORY = re.compile(rb'^data: {"error":.*out of memory.*\s*\Z', re.M)


def sweeps(cases, *quick):
    """Each case with memory failing once and for good. `make test` runs only the `quick` pairs."""
    pairs = itertools.product(cases, ["once", "for good"])
    params = [pytest.param(*pair, marks=() if pair in quick else pytest.mark.slow) for pair in pairs]
    return pytest.mark.parametrize(("case", "lasting"), params)


def reload(caller):
    caller.http.request("POST", "/admin/reload").ok()


def attempt(caller, message, refusals=(), **how):
    """The answer; or None after a closed connection, or an error that asks the client to try again."""
    try:
        answer = caller.send(message, **how)
    except (ConnectionError, IncompleteRead):
        caller.http.close()
        return None
    busy = 413 if message.over_grpc else 429
    assert answer.status in (200, busy, 503, *refusals), answer
    if message.over_grpc and answer.status == 503:  # spares the channel's pause before it reconnects
        caller.reconnect()
    return answer if answer.status == 200 and not STREAM_OUT_OF_MEMORY.search(answer.body) else None


def sweep(daemon, allocator, short_of_memory, recover, prepare=lambda: None):
    prepare()
    short_of_memory()
    recover()
    blocks = allocator.blocks_at_rest()
    for failing in allocator.each_allocation():
        prepare()
        with failing:
            short_of_memory()
        recover()
        allocator.await_blocks(daemon, blocks)


def assert_ended_cleanly(status, said):
    """Under AddressSanitizer, a leak fails it too."""
    assert "Sanitizer" not in said and "runtime error:" not in said, said
    assert status == 0 or (status in (1, 2) and re.search("out of memory|Cannot allocate memory", said)), said
