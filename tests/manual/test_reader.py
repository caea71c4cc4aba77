"""A page that is wrong fails."""

import pytest

from manual.pages import steps_of
from manual.reader import Instead, StandIn, follow_steps

TOY = StandIn("toy", lambda folder: folder.write_text('{"label": "b", "score": 0.5}'))
SERVE = "onnxd serve --models . &\nuntil curl http://127.0.0.1:8501/v2/health/live; do sleep 0.1; done\n"


def follow_block(folder, language, code, *exceptions):
    return follow_steps(steps_of(f"A page.\n\n```{language}\n{code}\n```\n"), folder, *exceptions)


def test_a_page_that_is_right(tmp_path):
    code = 'echo 1 2 3\n# => 1 ...\n# => 3\nfalse\ncat toy\n# => {"label":"a","score":0.9...}'
    assert follow_block(tmp_path, "sh", code, TOY, Instead("false", "it fails")).startswith("1 2 3\n{")


@pytest.mark.parametrize(
    ("language", "code", "exceptions", "message"),
    [
        ("sh", "echo 12\n# => 1", [], "but prints"),
        ("sh", "echo 1\necho 2\n# => 2", [], "but prints"),
        ("sh", "true\n# => ...", [], "but prints"),
        ("sh", 'cat toy\n# => {"name":"a","score":0.9}', [TOY], "but prints"),
        ("python", "print(1)\n# => 2", [], "but prints"),
        ("python", "print(openai)", [], "NameError"),
        ("sh", "no-such-program | cat\ntrue", [], "not found"),
        ("sh", SERVE + "curl http://127.0.0.1:8501/v1/models/absent", [], "error: 404"),
        ("text", "$ onnxd --version", [], "nothing runs this block"),
        ("sh", "true", [Instead("make", "it is gone")], "no line for"),
    ],
)
def test_a_page_that_is_wrong(tmp_path, language, code, exceptions, message):
    with pytest.raises(AssertionError, match=message):
        follow_block(tmp_path, language, code, *exceptions)
