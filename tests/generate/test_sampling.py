"""Sampling and stop strings against plain references."""

import random

import numpy as np
import pytest
from scipy.special import log_softmax, softmax
from scipy.stats import chisquare

from generate.material import RefusedError


def row(count, spread=3.0):
    return (np.random.default_rng(count).standard_normal(count) * spread).astype("f")


def distribution(logits, temperature=1, top_k=0, top_p=1, min_p=0):
    scores = logits.astype("d") / temperature
    if top_k:
        scores[scores < np.sort(scores)[-min(top_k, len(scores))]] = -np.inf
    rising = np.argsort(scores)
    scores[rising[:-1][np.cumsum(softmax(scores)[rising])[:-1] <= 1 - top_p]] = -np.inf
    scores[softmax(scores) < min_p * softmax(scores).max()] = -np.inf
    return softmax(scores)


def assert_drawn_from(tokens, shares):
    counts = np.bincount(tokens, minlength=len(shares))
    assert not counts[shares == 0].any()
    expected = shares * len(tokens)
    common = expected >= 10
    assert counts[common].all()
    observed, expected = (
        np.append(values[common], values[~common].sum() + 1) for values in (counts, expected)
    )
    assert chisquare(observed, expected).pvalue > 1e-4


OPTIONS = [
    {},
    {"temperature": 0.5},
    {"top_k": 7},
    {"top_k": 5000},
    {"top_p": 0.8},
    {"top_p": 0},
    {"min_p": 0.1},
]
OPTIONS += [{"temperature": 1.7, "top_k": 40, "top_p": 0.7, "min_p": 0.05}]


@pytest.mark.parametrize("options", OPTIONS, ids=str)
@pytest.mark.parametrize("count", [5, 2501])
def test_tokens_follow_the_distribution(drive, count, options):
    for isa in drive("isas"):
        [tokens] = drive("sample", logits=row(count).tobytes(), steps=4000, seed=isa, isa=isa, **options)
        assert_drawn_from(tokens, distribution(row(count), **options))


@pytest.mark.parametrize("options", [{}, {"top_k": 3}, {"top_p": 0.7}, {"min_p": 0.3}], ids=str)
def test_a_grammar_masks_before_the_cuts(drive, options):
    vocabulary = [b"x", b"1", b"2", b"{", b"3", b"4", b"5", b""]
    logits = np.array([2, 1, 0.5, 1.5, 0, -0.5, -1, 2], "f")
    job = {"logits": logits.tobytes(), "vocabulary": vocabulary, "ends": [7], "schema": {"type": "integer"}}
    logits[[0, 3, 7]] = -np.inf
    for isa in drive("isas"):
        replies = drive("sample", replies=4000, isa=isa, **job, **options)
        assert_drawn_from([reply[0] for reply in replies], distribution(logits, **options))
        assert drive("sample", temperature=0, steps=9, isa=isa, **job) == [[1, 7]]


def test_greedy_applies_bias_and_penalties_in_order(drive):
    logits, prompt, reply = row(30, 1.5) - 1, [3, 4, 4, 9], []
    options = {"repetition_penalty": 1.3, "presence_penalty": 0.4, "frequency_penalty": 0.15}
    for _ in range(100):
        scores = logits.astype("d")
        scores[[3, 7]] += [4, -2]
        seen = list({*prompt, *reply})
        scores[seen] *= np.where(scores[seen] < 0, 1.3, 1 / 1.3)
        counts = np.bincount(np.array(reply, int), minlength=30)
        scores -= 0.4 * (counts > 0) + 0.15 * counts
        reply.append(scores.argmax())
    job = {"logits": logits.tobytes(), "prompt": prompt, "biases": [[3, 4], [7, -2]]}
    assert drive("sample", temperature=0, steps=100, **job, **options) == [reply]


def test_greedy_takes_the_first_of_equals(drive):
    logits = row(1000)
    logits[[333, 334, 999]] = 50
    for isa in drive("isas"):
        assert drive("sample", logits=logits.tobytes(), temperature=0, isa=isa) == [[333]]


def test_a_seed_gives_its_own_streams(drive):
    job = {"logits": row(99, 1).tobytes(), "steps": 20}
    first, second = drive("sample", seed=5, replies=2, **job)
    assert drive("sample", seed=5, **job) == [first] != [second]
    assert drive("sample", seed=6, **job) not in ([first], [second])


@pytest.mark.parametrize("count", [3, 50257])
def test_logprobs(drive, count):
    expected = log_softmax(row(count).astype("d"))
    best = np.argsort(-expected)[:20]
    for isa in drive("isas"):
        own, *top = drive("logprobs", logits=row(count).tobytes(), token=2, isa=isa)
        assert [token for token, _ in top] == list(best)
        np.testing.assert_allclose([own, *(value for _, value in top)], expected[[2, *best]], atol=1e-5)


@pytest.mark.parametrize("bad", [np.nan, np.inf])
@pytest.mark.parametrize("options", [{"temperature": 0}, {"top_k": 5}], ids=str)
def test_logits_that_are_no_numbers_are_an_error(drive, bad, options):
    logits = row(71)
    logits[70] = bad
    for isa in drive("isas"):
        with pytest.raises(RefusedError, match="not a finite number"):
            drive("sample", logits=logits.tobytes(), isa=isa, **options)


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"top_p": 1.5}, "top_p"),
        ({"biases": [[2, 1]]}, "no token 2"),
        ({"biases": [[0, -1e39], [1, -1e39]]}, "no token is allowed"),
    ],
)
def test_bad_options_are_named(drive, options, words):
    with pytest.raises(RefusedError, match=words):
        drive("sample", logits=row(2).tobytes(), **options)


def releasable(text, stops):
    """What may be shown of the text so far, and whether it has stopped."""
    for end in range(len(text) + 1):
        if found := [len(stop) for stop in stops if text[:end].endswith(stop)]:
            return text[: end - max(found)], True
    held = min(at for at in range(len(text) + 1) if any(stop.startswith(text[at:]) for stop in stops))
    return text[:held], False


def test_stop_strings_hold_back_no_more_than_needed(drive):
    rng = random.Random(0)
    for _ in range(400):
        stops = ["".join(rng.choices("aé", k=rng.randint(2, 6))) for _ in range(rng.randint(1, 3))]
        pieces = ["".join(rng.choices("aaaééè", k=rng.randrange(5))) for _ in range(8)]
        *released, found = drive("stop", stops=stops, pieces=pieces)
        for count in range(1, len(pieces) + 1):
            assert "".join(released[:count]) == releasable("".join(pieces[:count]), stops)[0]
        shown, stopped = releasable("".join(pieces), stops)
        assert ("".join(released), found) == (shown if stopped else "".join(pieces), stopped)
