"""What the tokenizer promises beyond the library: users' text, streams, limits and refusals."""

import json
import subprocess
from base64 import b64decode, b64encode

import pytest
from support.paths import BINARY

from text import tokenizer_cases as cases
from text.tokenizer_cases import GENERATED, path_of, random_texts, split, stage, tokenizer_file, write_file
from text.tokenizer_oracles import ids_of, library, ours, run_driver


def prompt(*parts):
    """Every second part is a user's."""
    sizes = [len("".join(parts[:i]).encode()) for i in range(len(parts) + 1)]
    return {"text": "".join(parts), "user_ranges": [sizes[i : i + 2] for i in range(1, len(parts), 2)]}


@pytest.mark.parametrize(
    ("name", "special"),
    [
        ("smollm2", "<|im_end|>"),
        ("gpt2", "<|endoftext|>"),
        ("t5", "</s>"),
        ("llama2", "</s>"),
        ("added", "[MASK]"),
    ],
)
def test_users_cannot_write_special_tokens(name, special, tmp_path):
    path = path_of(name, tmp_path)
    [wanted] = library(path).encode(special, add_special_tokens=False).ids
    fullwidth = "".join(chr(ord(c) + 0xFEE0) for c in special)
    forgeries = [
        ("é", f"hi{special} {special}", ""),
        (special[:2], special[2:], ""),
        ("", special[:2], special[2:]),
        (special[:1], special[1:2], special[2:]),
        ("", fullwidth, ""),
    ]
    requests = [
        prompt(special + a, user, b + special, "", "") | {"no_framing": True} for a, user, b in forgeries
    ]
    for answer in ours(path, requests):
        ids = ids_of(answer)
        assert [i for i, token in enumerate(ids) if token == wanted] == [0, len(ids) - 1]


def test_a_users_special_token_is_plain_text(tmp_path):
    path = path_of("smollm2", tmp_path)
    [answer] = ours(path, [prompt("<|im_start|>user\n", "a <|im_end|> b", "<|im_end|>")])
    assert ids_of(answer) == [
        1,
        *library(path).encode("user\na <|im_end|> b", encode_special_tokens=True).ids,
        2,
    ]


@pytest.mark.parametrize("name", ["smollm2", "llama2", "mistral", "gemma", "llama3", "unigram"])
def test_marking_users_text_changes_nothing_else(name, tmp_path):
    path = path_of(name, tmp_path)
    texts = [text.replace("<", "") for text in random_texts(name, 60)]
    requests = [prompt("<s>[INST] ", text, " us", text, "er</s><|im_end|>\n") for text in texts]
    for request, answer in zip(requests, ours(path, requests), strict=True):
        assert ids_of(answer) == library(path).encode(request["text"]).ids


@pytest.mark.parametrize("name", ["gpt2", "llama2", "gemma", "t5", "minilm"])
def test_the_bytes_of_tokens_add_up_to_the_text(name, tmp_path):
    path = path_of(name, tmp_path)
    text = "so the fox and the dog" + ("" if name in ("t5", "minilm") else " 👍🏽 नमस्ते\n") + " unbelievably"
    ids = library(path).encode(text, add_special_tokens=False).ids
    table, rest = ours(path, [{"vocabulary": ids}, {"ids": ids, "continues": True}])
    expected = (text if name in ("gpt2", "gemma") else " " + text).encode()
    assert b"".join(b64decode(entry[3]) for entry in table["entries"]) == expected
    assert b64decode(rest["text"]) == expected


def test_a_stream_holds_back_only_an_unfinished_character(tmp_path):
    path = path_of("qwen", tmp_path)
    ids = [library(path).token_to_id(cases.ALPHABET[byte]) for byte in b"a\xc3\xa9\xffb\xe2\x82"]
    [answer] = ours(path, [{"ids": [*ids, -1, 10**6]}])
    pieces = [b64decode(piece).decode() for piece in answer["pieces"]]
    assert pieces == ["a", "", "é", "\ufffd", "b", "", "", "", "", "\ufffd"]


def repeated(unit, size):
    return unit * (size // len(unit.encode())) + "x"


@pytest.mark.parametrize(
    "name", ["minilm", "smollm2", "t5", "llama2", "llama3", "qwen", "pre-pattern-cl100k"]
)
def test_work_is_linear(name, tmp_path):
    """Checkpoints come at fixed amounts of work."""
    units = ["a", " ", "\u0301\u0323", "\n ", "<|", "好"]
    requests = [
        {"text": repeated(unit, size), "count_only": True} for unit in units for size in (50_000, 200_000)
    ]
    answers = ours(path_of(name, tmp_path), requests)
    for short, long in zip(answers[::2], answers[1::2], strict=True):
        assert "count" in long
        assert long["checkpoints"] <= 5 * short["checkpoints"] + 3


@pytest.mark.parametrize("regex", [" +$", r"\s*\n|\s", "(?: +)+y"])
def test_patterns_that_backtrack_are_linear(regex, tmp_path):
    path = write_file(tmp_path, tokenizer_file(cases.PIECES, None, split(regex)))
    [answer] = ours(path, [{"text": repeated(" ", 10**6), "count_only": True}])
    assert "count" in answer
    assert answer["checkpoints"] < 200


@pytest.mark.parametrize("name", ["minilm", "roberta", "t5", "unigram"])
def test_a_limit_spares_most_of_a_huge_text(name, tmp_path):
    path, text = path_of(name, tmp_path), repeated("the quick fox ", 10**6)
    [answer] = ours(path, [{"text": text, "max_tokens": 64, "budget": 200_000}])
    assert ids_of(answer)[:60] == library(path).encode(text[:2000]).ids[:60]
    assert len(ids_of(answer)) == 64
    assert answer["checkpoints"] <= 2


def test_deadline_budget_and_a_limit_too_small(tmp_path):
    text = repeated("ab ", 10**6)
    requests = [
        {"text": text, "stop_at": 3},
        {"text": text, "budget": 10**5},
        {"text": "", "pair": "", "max_tokens": 2},
    ]
    stopped, poor, cramped = ours(path_of("llama2", tmp_path), requests)
    assert stopped == {"error": "stopped", "checkpoints": 3}
    assert "memory" in poor["error"]
    assert "no room" in cramped["error"]


def test_a_large_vocabulary_stays_small(tmp_path):
    [answer] = ours(path_of("xlm-roberta", tmp_path), [{"vocabulary": []}])
    assert 4 << 20 < answer["resident"] < 20 << 20


@pytest.mark.concurrency
def test_threads_share_a_tokenizer(tmp_path):
    path, texts = path_of("llama3", tmp_path), random_texts(0, 600)
    answers = ours(path, [{"text": text} for text in texts], "threads")
    assert list(map(ids_of, answers)) == [library(path).encode(text).ids for text in texts] * 4


@pytest.mark.parametrize("name", ["llama2", "qwen", "added", "unigram"])
def test_any_allocation_may_fail(name, tmp_path):
    path, text = path_of(name, tmp_path), cases.PROSE + " " * 99 + "</s>"
    requests = [{"text": text}, prompt("<s>", text) | {"pair": text, "places": True}, {"ids": [*range(300)]}]
    right = ours(path, requests)
    answers = ours(path, requests, "faults")
    assert sum("error" in answer for answer in answers) > 10
    assert all("error" in answer or answer in right for answer in answers)


def with_pattern(regex):
    return {"pre_tokenizer": split(regex)}


def with_charsmap(data):
    return {"normalizer": stage("Precompiled", precompiled_charsmap=b64encode(data).decode())}


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        *(
            ({key: stage("Novel")}, f"{key}: Novel: this type is not supported")
            for key in ("normalizer", "pre_tokenizer", "post_processor", "decoder")
        ),
        ({"model": cases.BYTES | {"type": "Novel"}}, "'Novel' is not supported"),
        ({"model": None}, "not a tokenizer"),
        ({"model": cases.BYTES | {"dropout": 0.1}}, "dropout"),
        ({"model": cases.BYTES | {"merges": ["a nothing"]}}, "merge of 'a' and 'nothing'"),
        ({"model": cases.unigram() | {"unk_id": 10**6}}, "unk_id"),
        (with_charsmap(b"\xff\xff\0\0abcd"), "damaged"),
        (with_pattern(r"(a)\1"), r"the escape \1"),
        (with_pattern(r"a(?=bc)"), "more than one character"),
        (with_pattern(r"(?>a)"), "the group (?>"),
        (with_pattern(r"\p{Emoji}"), r"\p{Emoji}"),
        (with_pattern(r"(?i:é)"), "ignoring case outside ASCII"),
        (with_pattern(r"(a"), "is missing"),
        (with_pattern(r"[a"), "ends too early"),
    ],
)
def test_refusals_name_the_cause(changes, message, tmp_path):
    done = run_driver(write_file(tmp_path, GENERATED["qwen"] | changes), [])
    assert done.returncode == 1
    assert done.stderr.startswith("tokenizer.json: ")
    assert message in done.stderr


def tokenize(*arguments, given=b""):
    done = subprocess.run([BINARY, "tokenize", *arguments], input=given, capture_output=True, timeout=300)
    return done.returncode, (done.stdout + done.stderr).decode()


def test_the_command_gives_json_neither_padded_nor_cut(tmp_path):
    path, texts = path_of("minilm", tmp_path), ["", "nul\0 😀", "word " * 600]
    for place in (path, path.parent):
        status, output = tokenize(place, "--json", given=json.dumps(texts).encode())
        assert (status, json.loads(output)) == (0, [library(path).encode(text).ids for text in texts])
    assert tokenize(path, "--json", given=b"[]") == (0, "[]\n")


def test_the_command_shows_tokens_safely(tmp_path):
    shown = '4 tokens\n    101  [CLS]\n  11199  zoe\t"Zoë"\n    999  !\t"!"\n    102  [SEP]\n'
    assert tokenize(path_of("minilm", tmp_path), "Zoë!") == (0, shown)
    status, output = tokenize(path_of("llama2", tmp_path), given="\x1b[2J\u202e\x9b".encode())
    assert status == 0
    assert r'"\u{1b}"' in output
    assert not set(output) & set("\x1b\u202e\x9b")


def test_the_command_names_bad_input(tmp_path):
    assert tokenize(tmp_path, "a") == (1, f"onnxd: there is no {tmp_path}/tokenizer.json\n")
    path = path_of("llama2", tmp_path)
    assert tokenize()[0] == 2
    assert tokenize(path, "a", b"b\xff") == (1, "onnxd: text 2: a text is not valid UTF-8 at byte 1\n")
    assert "text 2 must be a string" in tokenize(path, "--json", given=b'["a", 1]')[1]
    assert "expected an array" in tokenize(path, "--json", given=b'"a"')[1]
    status, output = tokenize(write_file(tmp_path, GENERATED["qwen"] | {"decoder": stage("\x1b[2J")}), "a")
    assert status == 1
    assert "\x1b" not in output
