"""The limits of chat templates, schemas and stop strings (docs/generation.md), from both sides."""

import json
from base64 import b64encode

import numpy as np
import pytest
from generate.material import tool
from limits.capped import run_program_capped
from support.paths import BINARY

MIB = 1 << 20


@pytest.fixture
def answer(tmp_path):
    """To a job of tests/generate/driver.c, or to its line."""

    def run(job):
        path = tmp_path / "job"
        path.write_text(
            job if isinstance(job, str) else json.dumps(job, default=lambda data: b64encode(data).decode())
        )
        with path.open() as given:
            return json.loads(run_program_capped([BINARY.parent / "generate_driver"], given).stdout)

    return run


def rendering(template, **request):
    return {"do": "render", "template": template, "request": request}


def repeating(statement, count):
    return rendering(f"{{% for i in range({count}) %}}{statement}{{% endfor %}}", a="a" * MIB)


def with_locals(count):
    sets = "".join(f"{{% set v{i} = 1 %}}" for i in range(count - len(["loop", "i"])))
    return rendering(f"{{% for i in [1] %}}{sets}{{% endfor %}}")


def macro(count):
    return rendering("{% macro m(" + ", ".join(f"p{i}" for i in range(count)) + ") %}{% endmacro %}")


def compiling(schema, *texts):
    return {"do": "match", "schema": schema, "texts": [text.encode() for text in texts]}


def references(count):
    chain = {str(i): {"$ref": f"#/$defs/{i + 1}"} for i in range(1, count)}
    return compiling({"$ref": "#/$defs/1", "$defs": chain | {str(count): {}}})


def with_states(count):
    """To remember the last n letters takes 2^n. There are also the start, the dead end and one after c."""
    return compiling({"pattern": f"^([ab]*a[ab]{{9}}|c[ab]*a[ab]{{8}}|d{{{count - 1024 - 512 - 3}}})$"})


def masking(count):
    """After the quote the best token is refused, and each other is tried on 256 branches."""
    vocabulary = [b"\0", b'"', *(b"%d" % i for i in range(count))]
    schema = {"anyOf": [{"type": "string", "pattern": "^[0-9]*$"}] * 256}
    logits = -np.arange(len(vocabulary), dtype="f")
    return {
        "do": "sample",
        "schema": schema,
        "vocabulary": vocabulary,
        "logits": logits.tobytes(),
        "temperature": 0,
        "steps": 2,
    }


def calling(count):
    last = f'<tool_call>\n{{"name": "t{count - 1}", "arguments": {{}}}}\n</tool_call>'
    return {
        "do": "match",
        "template": "",
        "tools": [tool(f"t{i}") for i in range(count)],
        "texts": [last.encode()],
    }


def stopping(stops):
    return {"do": "stop", "stops": stops, "pieces": []}


EXACT = [
    (lambda n: rendering("x" * n), MIB, "the limit is 1048576"),
    (lambda n: rendering("{% if 1 %}" * (n - 1) + "{% endif %}" * (n - 1)), 100, "more than 100 deep"),
    (lambda n: rendering("{{ " + "(" * (n - 2) + "1" + ")" * (n - 2) + " }}"), 100, "nested more than 100"),
    (lambda n: rendering("{{ 1" + " + 1" * (n - 2) + " }}"), 256, "more than 256 deep"),
    (
        lambda n: rendering("{{ a * 16 }}{{ b }}", a="a" * MIB, b="b" * (n - 16 * MIB)),
        16 * MIB,
        "writes more than 16777216",
    ),
    (macro, 16, "more than 16 parameters"),
    (with_locals, 1024, "more than 1024 names"),
    (lambda n: rendering(f"{{{{ range({n}) | length }}}}"), 100_000, "more than 100000 items"),
    (lambda n: rendering("{{ " + "9" * n + " }}"), 18, "more than 18 digits"),
    (lambda n: rendering("{{ strftime_now(a) }}", a="a" * n), 128, "at most 128 bytes"),
    (lambda n: compiling({"prefixItems": [{}] * (n - 1)}), 16384, "more than 16384 subschemas"),
    (lambda n: compiling({"properties": dict.fromkeys(range(n), True)}), 1024, "more than 1024 properties"),
    (
        lambda n: compiling({"anyOf": [{"const": i} for i in range(n)]}, str(n - 1)),
        256,
        "more than 256 branches",
    ),
    (calling, 256, "more than 256 tools"),
    (references, 128, "more than 128 references"),
    (lambda n: compiling({"pattern": f"^a{{{n}}}$"}, f'"{"a" * n}"'), 1023, "more than 1023 characters"),
    (lambda n: compiling({"pattern": "(" * n + "a" + ")" * n}, '"a"'), 32, "more than 32 groups"),
    (with_states, 2048, "more than 2048 states"),
    (lambda n: stopping(["a"] * n), 16, "the limit is 16"),
    (lambda n: stopping(["a" * n]), 4096, "1 to 4096 bytes"),
]
# Within a few percent. A comparison takes 32,768 steps, and a joined copy 3 MiB with its marks and its room.
NEAR = [
    (lambda n: repeating("{% if a == a %}{% endif %}", n), 600, 620, "more than 20000000 steps"),
    (lambda n: repeating("{% set b = a ~ i %}", n), 84, 86, "more than 268435456 bytes"),
    (lambda n: compiling({"pattern": "^a*$", "minLength": n}), 255_000, 262_000, "more than 50000000 steps"),
    (masking, 77_000, 79_000, "too many branches"),
]
CASES = [(job, limit, limit + 1, words) for job, limit, words in EXACT] + NEAR


@pytest.mark.parametrize(("job", "inside", "outside", "words"), CASES, ids=[case[-1] for case in CASES])
def test_both_sides(answer, job, inside, outside, words):
    asked = job(inside)
    served = answer(asked)
    assert isinstance(served, list), served
    if asked["do"] == "match":
        assert served == [1] * len(asked["texts"])
    assert words in answer(job(outside))["error"]


def test_arguments_that_nest_too_deep_are_content(answer):
    def split(depth):
        arguments = '{"a":' * depth + "1" + "}" * depth
        text = f'<tool_call>{{"name": "t", "arguments": {arguments}}}</tool_call>'
        content, *calls = answer({"do": "split", "template": "", "tools": [tool("t")], "pieces": [text]})
        return "".join(content) == text, calls == [["t", arguments]]

    assert (split(128), split(129)) == ((False, True), (True, False))


@pytest.mark.parametrize(
    "template", ["{{ " + "(" * 100_000, "{% macro f() %}{{ f() }}{% endmacro %}{{ f() }}"], ids=len
)
def test_a_template_cannot_exhaust_the_stack(answer, template):
    assert "deep" in answer(rendering(template))["error"]


def test_a_repeated_class_is_paid_for_each_time(answer):
    assert "steps to compile" in answer(compiling({"pattern": "^[" + r"\d" * 500_000 + "]{1000}$"}))["error"]


def test_repeated_keywords_take_linear_time(answer):
    schema = '{"const": "a"' + ', "enum": ["a"]' * 400_000 + "}"
    assert answer(f'{{"do": "match", "texts": [], "schema": {schema}}}') == []


def test_long_references_are_paid_for_by_their_length(answer):
    names = ["a" * 1000 + f"{i:04}" for i in range(2000)]
    schema = {"$defs": dict.fromkeys(names, True), "prefixItems": [{"$ref": f"#/$defs/{names[0]}"}] * 2000}
    assert "steps to compile" in answer(compiling(schema))["error"]


def test_a_most_length_costs_nothing(answer):
    link = {"type": "string", "format": "uri", "minLength": 1, "maxLength": 2083}  # pydantic's HttpUrl
    assert answer(compiling({"prefixItems": [link] * 50}, '["http://a.example/b"]')) == [1]
    schema = {"pattern": "^[a-z]+$", "maxLength": 10**5}
    assert answer(compiling(schema, *(f'"{"a" * n}"' for n in (10**5, 10**5 + 1)))) == [1, 0]


def test_keys_that_collide_without_a_seed_take_linear_time(answer):
    def mix(word):  # as in engine/runtime/table.c
        product = word * 0x9E3779B97F4A7C15
        return (product ^ product >> 64) % 2**64

    start, names = mix(6), (f"{i:06x}" for i in range(1_500_000))
    keys = [name for name in names if mix(start ^ int.from_bytes(name.encode(), "little")) % 2**20 < 2**18]
    assert answer(rendering("{{ a | length }}", a=dict.fromkeys(keys))) == [str(len(keys))]
