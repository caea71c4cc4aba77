"""Jinja2 as transformers sets it up, model families' templates, and a small vocabulary."""

import json
from datetime import datetime
from functools import cache
from importlib.metadata import distribution

import numpy as np
from jinja2 import TemplateError, nodes
from jinja2.ext import Extension, loopcontrols
from jinja2.sandbox import ImmutableSandboxedEnvironment

NOW = 1_700_000_000
TOKENS = {"bos_token": "<s>", "eos_token": "</s>"}
INVALID_INPUT, INVALID_MODEL, UNSUPPORTED, TOO_LARGE, NO_MEMORY = range(1, 6)


class RefusedError(Exception):
    def __init__(self, message, code):
        super().__init__(message)
        self.code = code


class Generation(Extension):
    tags = frozenset({"generation"})

    def parse(self, parser):
        next(parser.stream)
        body = parser.parse_statements(["name:endgeneration"], drop_needle=True)
        return nodes.CallBlock(self.call_method("passed"), [], [], body)

    def passed(self, caller):
        return caller()


def tojson(value, ensure_ascii=False, indent=None, separators=None, sort_keys=False):
    return json.dumps(
        value, ensure_ascii=ensure_ascii, indent=indent, separators=separators, sort_keys=sort_keys
    )


def raise_exception(message):
    raise TemplateError(message)


@cache
def compiled(template):
    jinja = ImmutableSandboxedEnvironment(
        trim_blocks=True, lstrip_blocks=True, extensions=[Generation, loopcontrols]
    )
    jinja.filters["tojson"] = tojson
    jinja.globals |= {
        "raise_exception": raise_exception,
        "strftime_now": datetime.fromtimestamp(NOW).strftime,
    }
    return jinja.from_string(template)


def reference(template, request):
    """Jinja2's text, or None if it fails."""
    defaults = {"tools": None, "documents": None, "add_generation_prompt": False}
    ready = compiled(template)
    try:
        return ready.render(defaults | request | TOKENS)
    except (TemplateError, TypeError, ValueError, ZeroDivisionError):
        return None


def family(name):
    return distribution("trl").locate_file(f"trl/chat_templates/{name}.jinja").read_text()


def tool(name, **parameters):
    function = {"name": name, "description": f'About {name}: <b>é</b> "it\'s"'}
    return {"type": "function", "function": function | {"parameters": {"type": "object", **parameters}}}


TOOLS = [
    tool(
        "weather",
        properties={
            "city": {"type": "string", "description": "Where"},
            "unit": {"type": "string", "enum": ["°C", "°F"], "description": "How"},
        },
        required=["city"],
    ),
    tool(
        "weather_sum",
        properties={"days": {"type": "array", "items": {"type": "number"}, "description": "Which"}},
        required=["days"],
    ),
]

# Every byte, then tokens that cross the borders of values and of characters, twins, and one without bytes.
PIECES = ['":', '",', '"}', '"]', '{"', '["', "},", "],", "}}", ", ", '": "', "true", "false", "null", "\n  "]
PIECES += [
    "\\u",
    "\\ud83d",
    "\\n",
    '\\"',
    "é",
    "日本",
    "😀",
    "ab",
    "ab",
    "name",
    "word s",
    "12",
    "00",
    ".5",
    "-1",
]
# A walk would seldom spell these by chance.
PIECES += ['"a"', '"b"', r'"é\"\n"', '_sum"']
VOCABULARY = [bytes([byte]) for byte in range(256)] + [piece.encode() for piece in PIECES]
VOCABULARY += [b"\xe6\x97", b'\xa5"', b"\xed\xa0", b""]
END = len(VOCABULARY) - 1


def walks(drive, count=24, **grammar):
    """Texts sampled under a grammar, with a taste for closing. A dead end or a wrong mask is an error."""
    texts = []
    for closing in (2.5, 4.5):
        logits = np.array(
            [closing * (token[:1] in b'"]}_') + 2 * (token[:1] in b",[{.") for token in VOCABULARY], "f"
        )
        job = {"logits": logits.tobytes(), "vocabulary": VOCABULARY, "ends": [END], "steps": 3000}
        replies = drive("sample", replies=count // 2, seed=1, **job, **grammar)
        replies += drive("sample", checked_steps=60, top_p=0.999, seed=2, **job, **grammar)
        texts += [
            b"".join(VOCABULARY[token] for token in reply).decode() for reply in replies if reply[-1] == END
        ]
    assert len(texts) > count * 0.8
    return texts
