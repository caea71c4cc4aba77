"""The form of each family's tool calls, forcing one, and finding them in a reply."""

import json

import jsonschema
import pytest

from generate.material import (
    NO_MEMORY,
    TOKENS,
    TOO_LARGE,
    TOOLS,
    UNSUPPORTED,
    VOCABULARY,
    RefusedError,
    family,
    walks,
)

TAGGED = ["<tool_call>\n", "arguments", "\n</tool_call>"]
FORMATS = {
    "qwen2_5": [*TAGGED, True, True],
    "qwen3": [*TAGGED, True, True],
    "smollm3": [*TAGGED, True, False],
    "smollm2": [*TAGGED, False, False],
    "gemma3": [*TAGGED, False, False],
    "phi3_5": [*TAGGED, False, False],
    "llama3_2": ["", "parameters", "", True, True],
    "mistral_v2": [*TAGGED, False, False],
    "mistral_nemo": ["[TOOL_CALLS][", "arguments", "]", True, True],
    "mistral_7b_v0_3": ["[TOOL_CALLS] [", "arguments", "]", True, True],
}
ARGUMENTS = '{"city": "}\\"</tool_call>"}'
CALL = '{"name": "weather", "arguments": ' + ARGUMENTS + "}"
WRAPPED = f"<tool_call>\n{CALL}\n</tool_call>"


def model(name):
    return {"template": family(name), "trusted": TOKENS, "tools": TOOLS}


@pytest.mark.parametrize("name", FORMATS)
def test_the_format_is_read_off_the_template(drive, name):
    *found, instructions = drive("format", **model(name))
    assert found == FORMATS[name]
    assert json.dumps(TOOLS[1], ensure_ascii=False) + "\n" in instructions
    assert instructions.endswith(f'"{found[1]}": {{"argument name": "value"}}}}{found[2]}')


def test_calls_that_are_not_json_are_refused(drive):
    with pytest.raises(RefusedError, match="other than a JSON object") as caught:
        drive("format", **model("qwen3_coder"))
    assert caught.value.code == UNSUPPORTED


@pytest.mark.parametrize("wanted", [None, "weather"])
@pytest.mark.parametrize("name", ["qwen2_5", "llama3_2", "mistral_nemo"])
def test_a_forced_call_is_found_and_validates(drive, name, wanted):
    schemas = {tool["function"]["name"]: tool["function"]["parameters"] for tool in TOOLS}
    called = set()
    for text in walks(drive, name=wanted, **model(name)):
        content, (tool, arguments) = drive("split", pieces=list(text), **model(name))
        assert not any(content)
        jsonschema.Draft202012Validator(schemas[tool]).validate(json.loads(arguments))
        called.add(tool)
    assert called == ({wanted} if wanted else set(schemas))


@pytest.mark.parametrize(
    ("name", "text", "content", "count"),
    [
        ("qwen2_5", f"A <tool b{WRAPPED}\n{WRAPPED}\nEnd <", "A <tool bEnd <", 2),
        ("qwen2_5", f"<tool_call>{CALL}{WRAPPED}", "", 2),
        ("qwen2_5", WRAPPED.replace("weather", "other"), None, 0),
        ("qwen2_5", WRAPPED[:40], None, 0),
        ("qwen2_5", "<tool_call> is a tag, <tool_call>{so: is} " + CALL, None, 0),
        ("llama3_2", f" {CALL}; {CALL.replace('arguments', 'parameters')}", "", 2),
        ("llama3_2", '{"answer": 1} and more', None, 0),
        ("llama3_2", f"Write {CALL}", None, 0),
        ("mistral_nemo", f'So[TOOL_CALLS] [{CALL[:-1]}, "id": "abcdefghi"}}, {CALL}]', "So", 2),
    ],
)
def test_replies_split_alike_in_any_pieces(drive, name, text, content, count):
    for size in (1, 3, len(text)):
        released, *calls = drive(
            "split", pieces=[text[i : i + size] for i in range(0, len(text), size)], **model(name)
        )
        assert "".join(released) == (text if content is None else content)
        assert calls == [["weather", ARGUMENTS]] * count


def test_only_a_possible_marker_is_held_back(drive):
    released, *_ = drive("split", pieces=["a <to", "p> b", "<"], **model("qwen2_5"))
    assert released == ["a ", "<top> b", "", "<"]


@pytest.mark.parametrize(
    ("kind", "job"),
    [
        ("split", model("mistral_nemo") | {"pieces": [f"[TOOL_CALLS][{CALL}]", "x" * 90000]}),
        (
            "match",
            {"schema": {"items": {"$ref": "#"}, "format": "uuid"}, "texts": [b"[" * 3000 + b"]" * 3000]},
        ),
        (
            "sample",
            model("qwen3") | {"logits": bytes(4 * len(VOCABULARY)), "vocabulary": VOCABULARY, "steps": 30},
        ),
    ],
    ids=["split", "match", "sample"],
)
def test_running_out_of_memory_is_an_error_and_leaks_nothing(drive, kind, job):
    expected, budget = drive(kind, **job), 500
    while True:
        try:
            assert drive(kind, budget=budget, **job) == expected
            break
        except RefusedError as error:
            assert error.code in (TOO_LARGE, NO_MEMORY)
            budget += budget // 20
    assert budget > 10000
