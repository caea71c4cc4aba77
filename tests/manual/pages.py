"""Reads a page of the manual as steps: code, and the answer that the page shows for it.

In a block, lines that begin with `# =>` show all that the code since the last such lines prints.
White space does not count, and `...` stands for anything."""

import re
from dataclasses import dataclass

BLOCK = re.compile(r"^ *```(\w*)\n(.*?)^ *```$", re.M | re.S)
STEP = re.compile(r"((?:^(?!# =>).*\n)+)((?:^# =>.*\n)*)", re.M)


@dataclass(frozen=True)
class Step:
    language: str
    code: str
    shown: str


def steps_of(page):
    blocks = BLOCK.findall(page)
    assert page.count("```") == 2 * len(blocks), "a block's fences are not lines of their own"
    return [
        Step(language, code, re.sub("^# =>", "", shown, flags=re.M))
        for language, block in blocks
        for code, shown in STEP.findall(block)
    ]


def is_shown(shown, printed):
    parts = re.split(r"\.{3,}", "".join(shown.split()))
    return bool(printed.strip() and re.fullmatch(".*".join(map(re.escape, parts)), "".join(printed.split())))


def form_of(shown):
    """The answer with its JSON keys and punctuation, but any words and numbers."""
    return re.sub(r'("\w+":)|[\w. ]*\w[\w. ]*', lambda found: found[1] or "...", shown)
