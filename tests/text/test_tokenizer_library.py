"""Our tokenizer against the `tokenizers` library, on generated text."""

import json
import random
import re
from base64 import b64decode

import pytest
import tokenizers

from text.tokenizer_cases import (
    CONTROL,
    GENERATED,
    HUB,
    PIECES,
    STYLES,
    byte_level,
    numbered,
    path_of,
    random_texts,
    split,
    stage,
    tokenizer_file,
    write_file,
)
from text.tokenizer_oracles import ids_of, library, older_library, ours, run_driver

ONLY_IN_OLDER = ["late-metaspace", "late-prefix-space"]
BOTH_READ = [name for name in [*HUB, *GENERATED] if name not in ONLY_IN_OLDER]


def assert_same_ids(path, texts):
    for text, answer in zip(texts, ours(path, [{"text": text} for text in texts]), strict=True):
        assert ids_of(answer) == library(path).encode(text).ids, ascii(text)


def assert_same_tokens(path, requests):
    answers = ours(path, requests)
    for request, answer, expected in zip(requests, answers, older_library(path, requests), strict=True):
        assert answer["tokens"] == expected, ascii(request)
    return answers


def cases(names):
    """The libraries take seconds to load the largest vocabulary, whose stages are those of T5."""
    return [pytest.param(name, marks=[pytest.mark.slow] * (name == "xlm-roberta")) for name in names]


@pytest.mark.parametrize("name", BOTH_READ)
def test_ids(name, tmp_path):
    texts = random_texts(name, 400 if name in HUB else 120)
    assert_same_ids(path_of(name, tmp_path), [*texts, " ".join(texts)])


@pytest.mark.parametrize("name", ["minilm", "roberta", "t5", *(name for name in STYLES if name in BOTH_READ)])
def test_files_as_the_newer_library_saves_them(name, tmp_path):
    saved = json.loads(tokenizers.Tokenizer.from_file(path_of(name, tmp_path)).to_str())
    assert saved["version"] == "2.0"
    assert_same_ids(write_file(tmp_path, saved), random_texts(name, 120))


# The library's places slip around a character that BPE or Precompiled drops.
@pytest.mark.parametrize("name", cases(name for name in [*HUB, *GENERATED] if name != "no-unknown"))
def test_places_types_and_words(name, tmp_path):
    texts = random_texts(name, 200 if name in HUB else 60, only_old=True)
    if name in ("t5", "xlm-roberta"):
        texts = [re.sub("[\x01\x0b\x1f\x7f]", "", text) for text in texts]
    assert_same_tokens(path_of(name, tmp_path), [{"text": text, "places": True} for text in texts])


@pytest.mark.parametrize(
    "name", ["minilm", "roberta", "t5", "whisper", "llama2", "llama3", "added", "unigram"]
)
def test_pairs_and_limits(name, tmp_path):
    path, rng = path_of(name, tmp_path), random.Random(name)
    texts = random_texts(name, 300, only_old=True)
    requests = [
        {"text": text, "no_framing": rng.random() < 0.3, "max_tokens": rng.randint(6, 30)}
        | {"cut_left": rng.random() < 0.3, "count_cut": rng.random() < 0.3}
        | ({"pair": rng.choice([text, *rng.choices(texts, k=4)])} if rng.random() < 0.6 else {})
        for text in texts
    ]
    for request, answer in zip(requests, ours(path, requests), strict=True):
        texts = (request["text"], request["pair"]) if "pair" in request else request["text"]
        limit = tokenizers.Truncation(
            request["max_tokens"], direction="left" if request["cut_left"] else "right"
        )
        whole, cut = (
            library(path).encode(texts, add_special_tokens=not request["no_framing"], truncation=truncation)
            for truncation in (None, limit)
        )
        assert ids_of(answer) == cut.ids, ascii(request)
        assert [token[1] for token in answer["tokens"]] == cut.type_ids
        lost = len(whole) - len(cut)
        assert answer["cut"] == lost if request["count_cut"] else min(lost, 1) <= answer["cut"] <= lost


def test_places_in_a_pair_that_is_cut(tmp_path):
    texts = ["Zoë met the naïve Ångström twins in town", "and then they all went home again"]
    request = {"text": texts[0], "pair": texts[1], "places": True, "max_tokens": 13}
    assert_same_tokens(path_of("minilm", tmp_path), [request, request | {"cut_left": True}])


@pytest.mark.parametrize("name", cases([*HUB, *(name for name in STYLES if name in BOTH_READ)]))
def test_decoding_whole_and_streamed(name, tmp_path):
    path, rng = path_of(name, tmp_path), random.Random(name)
    size = library(path).get_vocab_size()
    requests = [
        {
            "ids": [
                i if rng.random() < 0.9 else rng.randrange(size) for i in library(path).encode(text).ids[:60]
            ]
        }
        | {"skip_special": rng.random() < 0.5}
        for text in random_texts(name, 100)
    ]
    for request, answer in zip(requests, ours(path, requests), strict=True):
        expected = library(path).decode(request["ids"], request["skip_special"])
        assert b64decode(answer["text"]).decode() == expected, request
        assert "".join(b64decode(piece).decode() for piece in answer["pieces"]) == expected, request


@pytest.mark.parametrize("name", ["minilm", "whisper", "t5", "llama2"])
def test_vocabulary(name, tmp_path):
    path = path_of(name, tmp_path)
    theirs = library(path)
    size, added = theirs.get_vocab_size(), theirs.added_tokens
    ids = [*range(0, size, 37), *added]
    [answer] = ours(path, [{"vocabulary": ids}])
    assert answer["size"] == size
    expected = [[i, i in added and added[i].special, theirs.id_to_token(i)] for i in ids]
    assert [entry[:3] for entry in answer["entries"]] == expected


def random_pattern(rng, depth=0):
    """Nothing in it may match the empty text, where the library's two releases differ."""

    def atom():
        if depth < 2 and rng.random() < 0.25:
            return f"(?:{random_pattern(rng, depth + 1)})" + rng.choice(["", "+", "{2}", "{1,2}?"])
        repeat = rng.choice(["", "", "+", "+?", "++", "{2,3}"])
        return rng.choice(["a", "b", " ", "[ab]", r"\s", r"\S", "[^a]", "."]) + repeat

    def extra():
        return rng.choice([""] * 8 + ["a*", "b?", " *?", "a?+", r"(?!\S)", "(?=a)", "(?<!b)", r"\b", "$"])

    def branch():
        return extra() + "".join(atom() + extra() for _ in range(rng.randint(1, 2)))

    return "|".join(branch() for _ in range(rng.randint(1, 3 - depth)))


def test_generated_patterns(tmp_path):
    rng, compared = random.Random(0), 0
    for _ in range(60):
        path = write_file(tmp_path, tokenizer_file(PIECES, None, split(random_pattern(rng))))
        texts = [
            "".join(rng.choices(["a", "b", " ", "\n", "c", " " * 34], [9, 9, 6, 2, 2, depth], k=14))
            for depth in [0, 1] * 8
        ]
        requests = [{"text": text} for text in texts]
        if "too complex" in run_driver(path, []).stderr:
            continue
        for answer, expected in zip(ours(path, requests), older_library(path, requests), strict=True):
            assert ids_of(answer) == [token[0] for token in expected], path.read_text()[:900]
            compared += len(expected)
    assert compared > 5000


def test_generated_merges(tmp_path):
    """In any order, so that a merge may come before those that make its parts."""
    rng = random.Random(0)
    for _ in range(30):
        tokens, merges = list("abc"), set()
        while len(merges) < 25:
            pair = tuple(rng.choices(tokens[: rng.randint(2, 12)], k=2))
            merges.add(pair)
            tokens.append("".join(pair))
        model = stage(
            "BPE", vocab=numbered([*CONTROL, *tokens]), merges=rng.sample(sorted(merges), len(merges))
        )
        path = write_file(tmp_path, tokenizer_file(model, None, rng.choice([None, byte_level()])))
        texts = ["".join(rng.choices("abcd", [20, 9, 3, 1], k=size)) for size in (5, 20, 60, 6000)]
        requests = [{"text": text} for text in [*texts, "a" * 99, "ab" * 99]]
        for answer, expected in zip(ours(path, requests), older_library(path, requests), strict=True):
            assert ids_of(answer) == [token[0] for token in expected], model


SWEPT = [
    *HUB,
    "llama3",
    "qwen",
    "pre-pattern-kimi",
    "pre-pattern-words",
    "pre-Whitespace",
    "pre-UnicodeScripts",
    "pre-digits",
]


@pytest.mark.exhaustive
@pytest.mark.parametrize(
    "name", [*SWEPT, *(name for name in GENERATED if name.startswith(("normalizer-", "pre-punct")))]
)
def test_every_code_point(name, tmp_path):
    characters = [chr(point) for point in range(0x110000) if not 0xD800 <= point < 0xE000]
    texts = ["".join(f"a{c}a " for c in characters[at : at + 256]) for at in range(0, len(characters), 256)]
    assert_same_ids(path_of(name, tmp_path), texts)
