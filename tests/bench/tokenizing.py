"""Tokenizing on one thread, against the `tokenizers` library: `make bench-tokenizers`.

Both remember the words that they have seen, so each is timed on passages when it is newly loaded, and on
other passages after that. Times are CPU time, the best of a few interleaved rounds. The library's include its
call from Python, once for a batch, but not the making of lists of ids.
"""

import random
import sys
import time
from itertools import pairwise

import tokenizers
from support.hub import hub_file
from support.paths import ROOT
from text.tokenizer_cases import HUB, WORDS
from text.tokenizer_oracles import run_driver

from bench.report import publish, setting, speedup, table

ROUNDS = 3
MEGABYTE = 10**6


def passages(words, rng):
    return [" ".join(rng.choices(words, k=rng.randint(20, 200))) for _ in range(1000)]


def workloads():
    rng = random.Random(0)
    english = " ".join(path.read_text() for path in sorted(ROOT.glob("docs/*.md"))).split()
    return {
        "first passages": passages(english, rng),
        "later passages": passages(english, rng),
        "many scripts": passages(WORDS, rng),
        "one long word": [
            "".join(rng.choices([word for word in english if word.isalpha()], k=MEGABYTE // 5))
        ],
        "spaces": [" " * MEGABYTE],
        "marks": ["a" + "\u0301\u0323" * (MEGABYTE // 4)],
    }


def library_seconds(path, batches):
    marks = [time.process_time()]
    tokenizer = tokenizers.Tokenizer.from_file(path).compile()
    for batch in batches:
        marks.append(time.process_time())
        tokenizer.encode_batch(batch, truncation=None, padding=None)
    marks.append(time.process_time())
    return [end - start for start, end in pairwise(marks)]


def our_seconds(path, batches):
    done = run_driver(path, batches, "time")
    done.check_returncode()
    return [float(line) for line in done.stdout.split()]


def main():
    tokenizers.set_max_threads(1)
    work = workloads()
    batches = list(work.values())
    rows = []
    for name in sys.argv[1:] or HUB:
        path = hub_file(HUB[name], "tokenizer.json")
        rounds = [(our_seconds(path, batches), library_seconds(path, batches)) for _ in range(ROUNDS)]
        ours, theirs = (map(min, *side) for side in zip(*rounds, strict=True))
        cells = (f"{own * 1000:.1f}, {speedup(peer / own)}" for own, peer in zip(ours, theirs, strict=True))
        rows.append([name, *cells])
    results = table(["Tokenizer", "loading", *work], rows)
    publish({"tokenizers": f"{setting('tokenizers')}\n\n{results}"}, write=not sys.argv[1:])


if __name__ == "__main__":
    main()
