"""The limits of a tokenizer (docs/texts.md), from both sides."""

import json

import numpy as np
import pytest
from limits.capped import MOST_COMMAND_MB, run_program_capped
from support.paths import BINARY
from text.tokenizer_cases import PIECES, numbered, replace, split, stage, template, tokenizer_file, write_file

MIB = 1 << 20


def refusal(path, text="a", most_mb=MOST_COMMAND_MB):
    """Of the file or of the text; empty if the text gets tokens."""
    requests = path.with_name("requests")
    requests.write_text(json.dumps([{"text": text, "count_only": True}]))
    with requests.open() as given:
        done = run_program_capped([BINARY.parent / "tokenizer_driver", path], given, most_mb)
    if done.returncode:
        return done.stderr
    answer = json.loads(done.stdout)
    assert "error" in answer or answer["count"]
    return answer.get("error", "")


def with_token(token, number):
    return tokenizer_file(PIECES | {"vocab": PIECES["vocab"] | {token: number}})


def with_pattern(regex):
    return tokenizer_file(PIECES, None, split(regex))


def with_states(count):
    """To remember the last n letters takes 2^n. There are also the start and the dead end."""
    windows = "x[ab]*a[ab]{10}c|y[ab]*a[ab]{9}c|z[ab]*a[ab]{8}c"
    return with_pattern(f"{windows}|d{{{count - 2048 - 1024 - 512 - 2}}}")


def nested(depth):
    return tokenizer_file(PIECES) | {"other": json.loads("[" * (depth - 1) + "]" * (depth - 1))}


EXACT = [
    (nested, 128, "deeper than 128 levels"),
    (lambda n: with_token("last", n - 1), 1 << 22, "from 0 to 4194303"),
    (lambda n: with_token("a" * n, 5000), 4096, "token 5000 is longer than 4096 bytes"),
    (lambda n: tokenizer_file(PIECES, replace("b" * n, String="b")), 4096, '"content" is longer than 4096'),
    (lambda n: tokenizer_file(PIECES, [stage("NFC")] * n), 32, "normalizer: NFC: more than 32 steps"),
    (
        lambda n: tokenizer_file(PIECES, None, [stage("FixedLength")] * n),
        32,
        "FixedLength: more than 32 steps",
    ),
    (lambda n: tokenizer_file(PIECES, decoder=[stage("WordPiece")] * n), 32, "WordPiece: more than 32 steps"),
    (
        lambda n: tokenizer_file(PIECES, None, None, template("<s> " * (n - 1) + "A", "A B")),
        64,
        "more than 64 items",
    ),
    (lambda n: with_pattern("(" * n + "a" + ")" * n), 32, "more than 32 deep"),
    (lambda n: with_pattern(f"a{{{n}}}"), 1000, "at most 1000"),
    (with_states, 4096, "more than 4096 states"),
    (lambda n: with_pattern("|" * n), 4095, "more than 4095 parts"),
    # White space is a kind, and so is all the rest.
    (lambda n: with_pattern("|".join(chr(0x4E00 + i) for i in range(n - 2))), 255, "more than 255 kinds"),
]
NEAR = [(lambda n: with_pattern(f"(?:a{{100}}){{{n // 100}}}"), 1500, 1800, "steps to compile")]
CASES = [(file, limit, limit + 1, words) for file, limit, words in EXACT] + NEAR


@pytest.mark.parametrize(("file", "inside", "outside", "words"), CASES, ids=[case[-1] for case in CASES])
def test_both_sides(tmp_path, file, inside, outside, words):
    assert not refusal(write_file(tmp_path, file(inside)))
    message = refusal(write_file(tmp_path, file(outside)))
    assert words in message
    assert "--max" not in message, "no setting raises it"


def multiplying(folder, factor):
    return write_file(folder, tokenizer_file(PIECES, replace("a" * factor, String="a")))


def test_the_work_on_a_text(tmp_path):
    """Each new byte is written, handed on and read."""
    assert not refusal(multiplying(tmp_path, 670), "a" * 10_000)
    assert "more than 2048 steps a byte" in refusal(multiplying(tmp_path, 700), "a" * 10_000)


def test_a_file_cannot_multiply_or_read_the_text_without_end(tmp_path):
    path = write_file(tmp_path, tokenizer_file(PIECES, [replace("a" * 100, String="a")] * 20))
    assert "steps a byte" in refusal(path)
    assert "steps a byte" in refusal(write_file(tmp_path, with_pattern("(?:  )+y")), " " * 10_000)


def test_merges_that_collide_without_a_seed_load_in_linear_time(tmp_path):
    ids = np.arange(3000, dtype=np.uint64)
    hashes = (ids[:, None] << np.uint64(32) | ids) * np.uint64(0x9E3779B97F4A7C15)
    letters = [chr(0x4E00 + i) for i in range(len(ids))]
    merges = [[letters[left], letters[right]] for left, right in np.argwhere(hashes < 2**64 // 30)]
    model = stage("BPE", vocab=numbered([*letters, *map("".join, merges)]), merges=merges)
    assert not refusal(write_file(tmp_path, {"model": model}), letters[0])


@pytest.mark.slow
def test_the_size_of_the_file(tmp_path):
    path = write_file(tmp_path, tokenizer_file(PIECES))
    with path.open("ab", buffering=0) as file:
        file.write(b" " * (256 * MIB - file.tell()))
        assert not refusal(path)
        file.write(b" ")
    assert "larger than 256 MiB" in refusal(path, most_mb=100)
    path.unlink()


@pytest.mark.slow
def test_the_memory_for_loading(tmp_path):
    """A value takes 40 bytes once its array is read, and the text 2 more."""
    path, start = tmp_path / "tokenizer.json", json.dumps(tokenizer_file(PIECES))[:-1]
    row = "[" + ",".join("0" * (MIB // 40)) + "]"
    for megabytes, fits in (950, True), (1000, False):
        path.write_text(f'{start}, "other": [{",".join([row] * megabytes)}]}}')
        message = refusal(path, most_mb=1400)
        assert not message if fits else "memory" in message


@pytest.mark.slow
def test_the_length_of_a_text_after_a_step(tmp_path):
    path = multiplying(tmp_path, 512)
    assert not refusal(path, "a" * 2 * MIB, 2400)
    assert "longer than 1073741824 bytes" in refusal(path, "a" * (2 * MIB + 1), 2400)
