"""Grammars against jsonschema: what is generated validates, and what validates is accepted."""

import datetime
import enum
import ipaddress
import json
import random
import re
import uuid
from typing import Annotated, Literal

import pydantic
import pytest
from jsonschema import Draft202012Validator, ValidationError, validators

from generate.material import INVALID_INPUT, RefusedError, walks


class Colour(enum.Enum):
    RED = "red"
    GREEN = "grün"


class Cat(pydantic.BaseModel):
    kind: Literal["cat"]
    lives: int = pydantic.Field(ge=1, le=9)


class Dog(pydantic.BaseModel):
    kind: Literal["dog"]
    weight: float = pydantic.Field(gt=0, lt=99.5)


class Owner(pydantic.BaseModel):
    """Someone with a pet."""

    name: str = pydantic.Field(max_length=8, description="In full")
    colour: Colour = pydantic.Field(description="Beside a reference")
    pet: Annotated[Cat | Dog, pydantic.Field(discriminator="kind")]
    place: tuple[int, bool]
    counts: dict[str, int]
    friend: "Owner | None" = None


class Formatted(pydantic.BaseModel):
    day: datetime.date
    moment: datetime.datetime
    hour: datetime.time
    span: datetime.timedelta
    key: uuid.UUID
    address: ipaddress.IPv4Address
    page: pydantic.HttpUrl


def typed(kind, **keywords):
    return {"type": kind, **keywords}


A, B = {"a": typed("integer")}, {"b": typed("string")}
SCHEMAS = [
    {},
    typed("object"),
    typed(["string", "null", "boolean"], minLength=1, maxLength=2),
    typed("number"),
    typed("integer", minimum=-12, exclusiveMaximum=120),
    typed("integer", exclusiveMinimum=2.5, maximum=3),
    typed("integer", maximum=-100),
    typed("number", exclusiveMinimum=0.1, maximum=0.5),
    typed("number", minimum=-2.5, exclusiveMaximum=0),
    typed("number", minimum=99.5),
    {"enum": [1, 12, 120, "a", "ab", None, 0.5, [], 'é"\n']},
    typed("string", enum=["a", 1]),
    {"const": None},
    typed("array", items={"enum": [1, 12]}, minItems=1, maxItems=2),
    typed("array", prefixItems=[typed("integer"), typed("string")], items=False),
    typed("array", prefixItems=[True, False]),
    typed("object", properties=A | B, required=["b"], additionalProperties=False),
    typed("object", properties=A | {"ab": False, "": typed("null")}, additionalProperties=typed("string")),
    typed("object", required=["a", 'é"\n'], additionalProperties=typed("integer")),
    {
        "anyOf": [
            typed("object", properties=A, required=["a"]),
            typed("object", properties=B),
            typed("integer"),
        ]
    },
    {"oneOf": [typed("string"), typed("array", items={"$ref": "#"})]},
    {"allOf": [{"$ref": "#/$defs/a~1b%20c"}], "$defs": {"a/b c": typed("boolean")}, "title": "T"},
    typed("array", items={"anyOf": [{"$ref": "#"}, typed("array", items={"$ref": "#"}, maxItems=1)]}),
    typed(
        "object",
        properties={"a": {"$ref": "#/$defs/x"}},
        **{"$defs": {"x": typed("array", items={"$ref": "#/$defs/x"}, minItems=1)}},
    ),
    typed("string", pattern=r"^[a-c]{1,3}(-\d+)?$"),
    typed("string", pattern=r"^(ab)*$", minLength=1, maxLength=5),
    typed("string", pattern=r"b|^a.$"),
    typed("string", pattern=r'^[^ a]"\\?\n*$', minLength=3),
    typed("string", pattern=r"^(a|b{4})(bab)*$", minLength=2, maxLength=4),
    Owner.model_json_schema(),
]
SCALARS = [
    None,
    True,
    False,
    0,
    1,
    3,
    12,
    -12,
    -13,
    119,
    120,
    -100,
    0.1,
    0.5,
    0.25,
    -2.5,
    -0.001,
    99.5,
    99.25,
]
SCALARS += ["", "a", "ab", "abab", "ababab", "abc-12", "aé", "日本", "😀😀", 'é"\n', 'x"\\', "cat"]
OWNER = {
    "name": "Zoë",
    "colour": "grün",
    "pet": {"kind": "cat", "lives": 9},
    "place": [1, True],
    "counts": {"a": 1},
}


def random_value(rng, depth=0):
    kind = rng.randrange(4 if depth < 3 else 2)
    if kind < 2:
        return rng.choice(SCALARS)
    values = [random_value(rng, depth + 1) for _ in range(rng.randrange(4))]
    return (
        values if kind == 2 else dict(zip(rng.sample(["a", "b", "ab", "", 'é"\n'], 3), values, strict=False))
    )


def without_repeats(pairs):
    assert len(dict(pairs)) == len(pairs)
    return dict(pairs)


@pytest.mark.parametrize("schema", SCHEMAS, ids=lambda schema: json.dumps(schema)[:60])
def test_what_is_generated_validates(drive, schema):
    validator = Draft202012Validator(schema)
    for text in walks(drive, schema=schema):
        value = json.loads(text, object_pairs_hook=without_repeats)
        json.dumps(value, ensure_ascii=False, allow_nan=False).encode()  # no lone surrogate, no infinity
        validator.validate(value)


def only_listed(validator, properties, value, schema):
    yield from Draft202012Validator.VALIDATORS["properties"](validator, properties, value, schema)
    listed = {*properties, *schema.get("required", [])}
    if isinstance(value, dict) and "additionalProperties" not in schema and set(value) - listed:
        yield ValidationError("a key is not listed")


def required_in_order(validator, required, value, schema):
    listed = dict.fromkeys([*schema.get("properties", {}), *required])
    if isinstance(value, dict):
        first = [key for key in value if key in required or key not in listed][: len(required)]
        if first != [key for key in listed if key in required]:
            yield ValidationError("the required keys do not come first, in order")


AsDocumented = validators.extend(
    Draft202012Validator, {"properties": only_listed, "required": required_in_order}
)


@pytest.mark.parametrize("schema", SCHEMAS, ids=lambda schema: json.dumps(schema)[:60])
def test_exactly_the_valid_instances_are_accepted(drive, schema):
    rng = random.Random(0)
    values = [
        *SCALARS,
        [12, 1],
        OWNER,
        OWNER | {"friend": OWNER},
        {"a": 1, 'é"\n': 3},
        *(random_value(rng) for _ in range(400)),
    ]
    texts = [
        json.dumps(value, ensure_ascii=False, indent=rng.choice([None, 2, "\t"])).encode() for value in values
    ]
    validator = AsDocumented(schema)
    verdicts = drive("match", schema=schema, texts=texts)
    assert any(verdicts)
    assert [
        text
        for text, value, verdict in zip(texts, values, verdicts, strict=True)
        if verdict != validator.is_valid(value)
    ] == []


@pytest.mark.parametrize("model", [Owner, Formatted])
def test_pydantic_reads_what_its_schema_generates(drive, model):
    for text in walks(drive, schema=model.model_json_schema()):
        model.model_validate_json(text)
        required = [name for name, field in model.model_fields.items() if field.is_required()]
        assert [name for name in json.loads(text) if name != "friend"] == required


def test_any_object_is_strict_json(drive):
    good = [
        b"{}",
        rb'{"a":"\u00e9\ud83d\uDE00\/","b":-0.5E+10}',
        b'{"a":{"a":1},"A":2}',
        b"{\n" + b" " * 64 + b"}",
    ]
    values = [
        b"01",
        b"1.",
        b"-",
        b"+1",
        b"1e999",
        b"NaN",
        b"[1,]",
        b'"\x01"',
        b'"\xc0\x80"',
        b'"\xed\xa0\x80"',
    ]
    values += [
        b'"\xf4\x90\x80\x80"',
        b'"\xe6\x97"',
        rb'"\ud83d"',
        rb'"\ude00"',
        rb'"\ud83d\u0041"',
        rb'"\x"',
        b"  1",
    ]
    bad = [
        b"[]",
        b" {}",
        b"{} ",
        b'{"a":1,"a":2}',
        rb'{"a":1,"\u0061":2}',
        b"{\n\n}",
        b"{\n" + b" " * 65 + b"}",
    ]
    bad += [b'{"a":' + value + b"}" for value in values]
    assert drive("match", texts=good + bad) == [1] * len(good) + [0] * len(bad)


def test_bounds_hold_for_numbers_as_clients_read_them(drive):
    texts = [b"0.100000000000000001", b"0.10000000000000002", b"0.299999999999999999", b"0.2999999999999999"]
    schema = typed("number", exclusiveMinimum=0.1, exclusiveMaximum=0.3)
    assert (
        drive("match", schema=schema, texts=texts)
        == [0.1 < float(text) < 0.3 for text in texts]
        == [0, 1, 0, 1]
    )
    texts = [str(2**63 - offset).encode() for offset in (3, 2, 1)]
    assert drive("match", schema=typed("integer", maximum=2**63 - 2), texts=texts) == [1, 1, 0]


def test_dates_follow_the_calendar(drive):
    days = [
        f"{year}-{month:02}-{day:02}"
        for year in (1900, 2000, 2023, 2024)
        for month in range(14)
        for day in range(27, 33)
    ]
    real = {
        str(datetime.date(year, 1, 1) + datetime.timedelta(n))
        for year in (1900, 2000, 2023, 2024)
        for n in range(366)
    }
    verdicts = drive(
        "match", schema=typed("string", format="date"), texts=[f'"{day}"'.encode() for day in days]
    )
    assert verdicts == [day in real for day in days]


def test_classes_that_dialects_disagree_on_take_only_ascii(drive):
    for pattern in (r"^\w$", r"^\D$", r"^[^\s]$"):
        assert drive("match", schema={"pattern": pattern}, texts=[b'"a"', '"é"'.encode()]) == [1, 0]


def random_pattern(rng, depth=0):
    atoms = [
        f"({random_pattern(rng, depth + 1)}|{random_pattern(rng, depth + 1)})"
        if depth < 1 and rng.random() < 0.3
        else rng.choice(["a", "b", ".", "[^a]", r"\d"])
        for _ in range(rng.randrange(3))
    ]
    return "".join(
        atom + rng.choice(["", "", "*", "+", "?", "{2}", "{0,2}", "{2,}", "{0}"]) for atom in atoms
    )


def test_patterns_match_as_in_python(drive):
    rng = random.Random(0)
    strings = ["".join(rng.choices("ab1", k=rng.randrange(6))) for _ in range(60)]
    for _ in range(200):
        pattern = rng.choice(["^", ""]) + random_pattern(rng) + rng.choice(["$", ""])
        least, most = rng.choice([0, 0, 1, 3]), rng.choice([2, 4, 10**6])
        schema = {"pattern": pattern, "minLength": least, "maxLength": most}
        verdicts = drive("match", schema=schema, texts=[f'"{text}"'.encode() for text in strings])
        assert verdicts == [
            bool(re.search(pattern, text)) and least <= len(text) <= most for text in strings
        ], schema


@pytest.mark.parametrize(
    ("schema", "words"),
    [
        (typed("array", items={"not": {}}), "'not'"),
        (typed("array", uniqueItems=True), "'uniqueItems'"),
        (typed("number", multipleOf=2), "'multipleOf'"),
        (typed("object", patternProperties={}), "'patternProperties'"),
        (typed("string", format="iri"), "'iri'"),
        (typed("string", pattern="(?=a)"), "lookaround"),
        (typed("string", pattern=r"(a)\1"), r"with \\1"),
        ({"oneOf": [typed("integer"), typed("number")]}, "'oneOf'"),
        ({"oneOf": [{"const": 1}, {"const": 1.0}]}, "'oneOf'"),
        ({"oneOf": [typed("object", properties={"a": {"const": n}}) for n in (1, 2)]}, "'oneOf'"),
        ({"allOf": [{}, {}]}, "'allOf'"),
        ({"anyOf": [{}], "required": ["a"]}, "'required' is not supported beside 'anyOf'"),
        ({"anyOf": [{}], "type": "string"}, "'type'"),
        ({"$ref": "other.json"}, "other.json"),
        ({"$ref": "#"}, "itself"),
        (typed("text"), "'text'"),
        (typed("integer", minimum=1.2, maximum=1.8), "no value"),
        (typed("object", properties={"a": {"$ref": "#"}}, required=["a"]), "no value"),
    ],
    ids=lambda value: str(value)[:40],
)
def test_what_cannot_be_enforced_is_named(drive, schema, words):
    with pytest.raises(RefusedError, match=words) as caught:
        drive("match", schema=schema, texts=[])
    assert caught.value.code == INVALID_INPUT
