"""Asks our tokenizer and two releases of the `tokenizers` library, in the requests of tokenizer_driver.c.

Run as a program, it is the older release's side, since one process cannot hold both.
"""

import json
import os
import subprocess
import sys
from functools import cache
from itertools import accumulate

import tokenizers
from support.paths import BINARY, CACHE, ROOT


def run_driver(path, requests, *mode):
    command = [BINARY.parent / "tokenizer_driver", path, *mode]
    return subprocess.run(
        command, input=json.dumps(requests), capture_output=True, encoding="utf-8", timeout=600
    )


def ours(path, requests, *mode):
    done = run_driver(path, requests, *mode)
    assert done.returncode == 0, done.stderr[-4000:]
    return [json.loads(line) for line in done.stdout.split("\n")[:-1]]


def ids_of(answer):
    assert "error" not in answer, answer["error"]
    return [token[0] for token in answer["tokens"]]


@cache
def library(path):
    tokenizer = tokenizers.Tokenizer.from_file(path)
    tokenizer.truncation = tokenizer.padding = None
    return tokenizer.compile()


@cache
def older_process():
    paths = {"PYTHONPATH": f"{CACHE / 'tokenizers-0'}:{ROOT / 'tests'}"}
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    return subprocess.Popen([sys.executable, __file__], env=os.environ | paths, text=True, **pipes)


def older_library(path, requests):
    """For each request, tokens with their places, or the decoded text."""
    process = older_process()
    print(json.dumps([str(path), requests]), file=process.stdin, flush=True)
    return json.loads(process.stdout.readline())


def answer_as_older(tokenizer, request):
    if "ids" in request:
        return tokenizer.decode(request["ids"], request.get("skip_special", False))
    texts = [request[key] for key in ("text", "pair") if key in request]
    tokenizer.no_truncation()
    if "max_tokens" in request:
        tokenizer.enable_truncation(
            request["max_tokens"], direction="left" if request.get("cut_left") else "right"
        )
    found = tokenizer.encode(*texts, add_special_tokens=not request.get("no_framing"))
    byte_offsets = [[0, *accumulate(len(c.encode()) for c in text)] for text in texts]
    columns = (
        found.ids,
        found.type_ids,
        found.special_tokens_mask,
        found.offsets,
        found.word_ids,
        found.sequence_ids,
    )
    return [
        [*row, 0, 0, -1, -1]
        if text is None
        else [*row, *(byte_offsets[text][at] for at in offsets), word, text]
        for *row, offsets, word, text in zip(*columns, strict=True)
    ]


if __name__ == "__main__":
    assert tokenizers.__version__.startswith("0."), "run `make test-setup`"
    for line in sys.stdin:
        file, asked = json.loads(line)
        older = tokenizers.Tokenizer.from_file(file)
        older.no_padding()
        print(json.dumps([answer_as_older(older, request) for request in asked]), flush=True)
