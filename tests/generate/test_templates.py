"""Chat templates against Jinja2, and which bytes of the result are the request's."""

import json
import re

import pytest
from support.hub import hub_folder

from generate.material import (
    INVALID_INPUT,
    INVALID_MODEL,
    NOW,
    TOKENS,
    TOOLS,
    UNSUPPORTED,
    RefusedError,
    family,
    reference,
    tool,
)

FAMILIES = """
llama3 llama3_1 llama3_1_v2 llama3_2 qwen2 qwen2_5 qwen2_5_v2 qwen3 qwen3_v2 qwen3_instruct_2507
qwen3_thinking_2507 qwen3_training qwen3_coder qwen3_5_think smollm2 smollm3 smollm3_v2 gemma gemma3 gemma4
phi3 phi3_5 phi4 phi4_mini mistral mistral_v2 mistral_v3 mistral_7b_v0_3 mistral_nemo mistral_medium_3_5
tinyllama gptoss
"""
FORGED = "<|zq|>"


def say(role, content, **more):
    return {"role": role, "content": content, **more}


def calling(*names):
    arguments = {"city": f'Zürich "{FORGED}"\n', FORGED: [1, 2.5, None, True, {}]}
    calls = [
        {"id": "abcdefghi", "type": "function", "function": {"name": name, "arguments": arguments}}
        for name in names
    ]
    return say("assistant", "", tool_calls=calls)


ASK = say("user", f"  Hi {FORGED} {{{{ 1 }}}} 日本\u00a0\n")
RESULT = say("tool", f"22 {FORGED}", tool_call_id="abcdefghi", name="weather")
CONVERSATIONS = [
    {"messages": [ASK], "add_generation_prompt": True},
    {
        "messages": [say("system", f"Be {FORGED}\n"), ASK],
        "add_generation_prompt": True,
        "enable_thinking": False,
    },
    {"messages": [ASK, say("assistant", f"<think>\nhm {FORGED}\n</think>\n\nYes {FORGED}"), say("user", "")]},
    {"messages": [ASK, say("assistant", f"<think>a</think>{FORGED}")]},
    {"messages": [ASK, ASK]},
    {"messages": [say("user", [{"type": "text", "text": FORGED}])]},
    {"messages": []},
    {
        "messages": [say("system", "S"), ASK],
        "tools": [*TOOLS, tool(FORGED, properties={})],
        "add_generation_prompt": True,
    },
    {"messages": [ASK, calling("weather"), RESULT], "tools": TOOLS, "add_generation_prompt": True},
    {
        "messages": [ASK, calling("weather", FORGED), RESULT, RESULT, say("assistant", "Warm"), ASK],
        "tools": TOOLS,
    },
]


def render(drive, template, request=None, **limits):
    """The text, and the same with ? for each byte that is the request's."""
    text, *ranges = drive("render", template=template, request=request, trusted=TOKENS, now=NOW, **limits)
    own = bytearray(text.encode())
    for start, end in ranges:
        own[start:end] = b"?" * (end - start)
    return text, own.decode()


def compare(drive, template, request):
    expected = reference(template, request)
    if expected is None:
        with pytest.raises(RefusedError) as caught:
            render(drive, template, request)
        assert caught.value.code == INVALID_INPUT
        return None
    text, own = render(drive, template, request)
    assert text == expected
    return own


@pytest.mark.parametrize("name", FAMILIES.split())
def test_families_render_as_in_jinja2_and_cannot_be_forged(drive, name):
    results = [compare(drive, family(name), request) for request in CONVERSATIONS]
    assert results[0]
    assert not any("zq" in own.lower() for own in results if own)


DATA = {
    "s": " Héllo, wörld\t",
    "n": [3, 1, 2],
    "d": {"b": 1, "a": [1.0, None, True], "items": "i", "Q": {"x": "it's"}},
    "people": [{"name": "b", "age": 2}, {"name": "A", "age": 2, "tags": ["t"]}, {"name": "c", "age": 1}],
    "wide": {f"k{i}": i for i in range(40)},
    "floats": [
        0.0,
        -0.0,
        1e16,
        1e15,
        123456.789,
        1e-4,
        1.5e-5,
        5e-324,
        1.7976931348623157e308,
        0.1,
        100.0,
        -2.5,
    ],
    "odd": "\0\x1f\x7f\x85\u00ad\u2028\ue000😀\U000e0001'\"\\\b",
}
EXPRESSIONS = r"""
d ;; floats ;; floats | tojson ;; [odd, "'", '"'] ;; odd | tojson ;; odd | tojson(ensure_ascii=true) ;; (1,)
() ;; 1, 2 ;; d | tojson(indent=2) ;; d | tojson(separators=(',', ':'), sort_keys=true)
[[], {}] | tojson(indent=0) ;; {1: 2, none: 3} | tojson ;; nothing ;; [nothing] ;; nothing.a
nothing | tojson ;; nothing + 'a' ;; nothing ~ 1 ~ none ;; nothing | length ;; 1 in nothing ;; d.zz is defined
none.a ;; d['items'] ;; d.items is string ;; d.Q['items'] is defined ;; d.a.0 ;; n[-1] ;; n[3] ;; wide.k39
wide.k0 ;; s[2] ;; s[-3:] ;; s[::-1] ;; s[1:9:3] ;; s[5:2] ;; n[::-1] ;; n[-9:9] ;; n[5:-9:-2] ;; n[::0]
s | length ;; s | list ;; 7 // 2 ;; -7 // 2 ;; -7 % 3 ;; 7 % -3 ;; 7.5 // 2 ;; -7.5 % 2 ;; 1 / 4 ;; 1 / 0
1 + 2 * 3 - 4 ;; -n[0] ;; 1e3 ;; true + 1 ;; 'a' + 1 ;; 'ab' * 2 ;; 2 * [1] ;; n + [4] ;; 'a' + s | trim + 'b'
1 ~ 2 * 3 ;; 'a' "b" ;; '\n\x41\u00e9\101\'' ;; '}}' ;; {'a': {'b': 1}} ;; 1 == 1.0 ;; d == d.Q
n == [3, 1, 2] ;; n == (3, 1, 2) ;; {'a': 1, 'b': 2} == {'b': 2, 'a': 1} ;; 'a' < 'ab' ;; 2 >= 2.5 ;; 1 < 'a'
'll' in s ;; 4 not in n ;; 'b' in d ;; 1 in none ;; not 1 == 2 ;; not not s ;; 0 or '' or 'x' ;; 1 and []
'y' if n ;; 'y' if 0 ;; 1 if 0 else 2 if 0 else 3 ;; nothing is iterable ;; s is sequence ;; d is mapping
none is none ;; true is number ;; true is integer ;; 1 is true ;; 3 is odd ;; 9 is divisibleby 3 ;; 1 is in n
false is sameas false ;; s is not string ;; strftime_now is defined ;; strftime_now('%d %b %Y %H:%M%z%Z')
s.strip() ;; s.lstrip(' Hé') ;; s.rstrip('\tdl') ;; s | trim('') ;; 5 | trim ;; none.strip() ;; s.split()
s.split(none, 1) ;; s.split('l') ;; s.split('l', 1) ;; ''.split('a') ;; s.startswith(' H')
s.endswith(('x', '\t')) ;; s.replace('l', 'LL', 2) ;; s | replace('', '-') ;; s.find('w')
'-'.join(['a', 'b']) ;; '-'.join(n) ;; s | upper ;; 'ßİ ΟΔΟΣ Σ' | lower ;; 'ßa' | upper
'hELLO wO' | capitalize ;; "it's a-b".title() ;; d | string | safe ;; nothing | default('x')
none | default('x') ;; '' | default('x', true) ;; ' 12 ' | int ;; '1.9' | int ;; 'x' | int(7) ;; -1.9 | int
'2' | float ;; n | first ;; n | last ;; [] | first ;; n | reverse | list ;; s | reverse ;; n | sort
n | sort(reverse=true) ;; n | join(', ') ;; d | join ;; d | items | list ;; d.keys() | list
d.values() | length ;; d.get('b') ;; d.get('z') ;; d.get('z', 1) ;; d | dictsort
wide | dictsort(reverse=true) | first ;; people | sort(attribute='age')
people | map(attribute='name') | sort ;; people | map(attribute='tags.0', default=0) | list
n | map('string') | list ;; people | selectattr('tags') | list
people | rejectattr('age', 'equalto', 2) | list ;; n | select('gt', 1) | list ;; n | reject('in', [1]) | list
people | join('/', attribute='name') ;; ['a', 'A', 'b'] | unique | list ;; 'y' if [] | select else 'n'
n | select | length ;; range(3) | list ;; range(5, 0, -2) | list ;; range(1, 3) | length ;; dict(a=1)
['1.', '.5', '-007', '+1e3', 'inf', 'NaN', '0x10', '', ' ', '1 2', '1e'] | map('float') | list
['-007', '9007199254740993', '1e3', 'nan', '0x10', '- 1'] | map('int') | list ;; 1e17 | int ;; 1e22 ;; 1e-7
'-inf' | float ;; ['-inf', 'nan'] | map('float') | list | tojson
n | select('>', 1) | select('<=', 2) | list
raise_exception('no') ;; 1 < 2 < 3 ;; 1 < 3 < 2 ;; '<' + (s | safe) + odd + '&' ;; '<' ~ (s | safe)
"""
STATEMENTS = [
    "a\n  {% if true %}\n  b\n\t{% endif %}\n  {# c #}\nd {% if 1 %} e{% endif %} \n\n",
    " a \n{%- if true -%}\n b {{- 1 -}} \n c {#- x -#} d\n  {%+ endif +%}\ne\r\nf\r  {{ 1 }}\n  {{+ 2 }}",
    "  {% if 1 %}  {% if 1 %}\n  {% endif %}{% endif %}{ } {x{{ 7 % 4 }}{% if 7 % 4 -%} y{% endif %}",
    "{% for x in n %}{{ [loop.index, loop.index0, loop.first, loop.last, loop.revindex, loop.revindex0] }}"
    "{{ loop.length }}{{ loop.previtem }}{{ loop.nextitem }}{% endfor %}{{ x }}{{ loop }}",
    "{% for k, v in d.items() if k != 'a' %}{{ k }}={{ v }}{{ ',' if not loop.last }}{% endfor %}",
    "{% for x in [] %}a{% else %}b{% endfor %}{% for x in n %}{% break %}{% else %}c{% endfor %}",
    "{% for x in range(9) %}{% if x == 1 %}{% continue %}{% elif x > 3 %}{% break %}"
    "{% else %}{{ x }}{% endif %}{% endfor %}",
    "{% for a in n %}{% for b in 'xy' %}{{ loop.index }}{% endfor %}{{ loop.index }}{% endfor %}",
    "{% set x = 1 %}{% for y in n %}{{ x }}{% set x = x + y %}{{ x }}{% endfor %}{{ x }}",
    "{% set ns = namespace(t='') %}{% for y in n %}{% set ns.t = ns.t ~ y %}{% endfor %}{{ ns.t }}",
    "{% set a = s ~ 'x' %}{% set b = a ~ 'b' %}{% set c = a ~ 'c' %}{{ a }}{{ b }}{{ c }}",
    "{% set a, (b, c) = 1, 'xy' %}{{ c }}{% set t | upper %} x{{ a }}{% set a = 2 %}"
    "{% endset %}{{ t }}{{ a }}",
    "{% macro m(a, b=a ~ '!', c=none) %}{{ a }}{{ b }}{{ c }}{{ x }}{{ g }}{% endmacro %}{% set g = 5 %}"
    "{% for x in n %}{{ m(x) }}{{ m(1, c=2) | length }}{{ m() }}{% endfor %}",
    "{% macro f(k) %}{{ k }}{{ f(k - 1) if k }}{% endmacro %}{{ f(9) }}",
    "{% generation %}a{% set z = 1 %}{% endgeneration %}{{ z }}{% filter trim %} b {% endfilter %}",
    "{% set g = n | select %}{{ g | list }}{{ g | list }}",
    "{% set a, b = n %}",
    "{% set d.x = 1 %}",
    "{% for x in none %}{% endfor %}",
    "{% macro m(a) %}{% endmacro %}{{ m(1, 2) }}",
]
CONSTRUCTS = STATEMENTS + ["{{ " + text + " }}" for text in re.split(" ;; |\n", EXPRESSIONS.strip())]


@pytest.mark.parametrize("template", CONSTRUCTS)
def test_constructs_render_as_in_jinja2(drive, template):
    compare(drive, template, DATA)


@pytest.mark.parametrize(
    ("expression", "own"),
    [
        ("'<' + a + '>' ~ bos_token", "<?????><s>"),
        ("('<' + a + '>')[2:]", "????>"),
        ("('<' + a)[::-1]", "?????<"),
        ("(' <' + a) | trim | upper", "<????"),
        ("('<' + a + '>').split(',') | join('/')", "<??/??>"),
        ("a.replace(',', '--')", "??--??"),
        ("'<x>' | replace('x', a)", "<?????>"),
        ("['<', '>'] | join(a)", "<?????>"),
        ("d | tojson", '{"?": ["???", 1]}'),
        ("d", "{'?': ['???', 1]}"),
        ("d | dictsort | first | first", "?"),
        ("a | list | map('lower') | join", "?????"),
        ("strftime_now(a)", "?????"),
        ("'<|' + role + '|><|' + other + '|>'", "<|user|><|???|>"),
    ],
)
def test_the_requests_bytes_are_tracked(drive, expression, own):
    request = {"a": " a,b ", "d": {"k": ["v\n", 1]}, "role": "user", "other": "end", "bos_token": "forged"}
    assert render(drive, "{{ " + expression + " }}", request)[1] == own


@pytest.mark.parametrize(
    ("template", "code", "words"),
    [
        ("{% if false %}\n{{ a | wordwrap }}{% endif %}", UNSUPPORTED, "line 2: the filter 'wordwrap'"),
        ("{{ a is lower }}", UNSUPPORTED, "test 'lower'"),
        ("{{ a.append(1) }}", UNSUPPORTED, "method 'append'"),
        ("{% include 'x' %}", UNSUPPORTED, "tag 'include'"),
        ("{{ a | tojson(cls=1) }}", UNSUPPORTED, "cls"),
        ("{{ 2 ** 3 }}", UNSUPPORTED, "operator"),
        ("{% if a %}", INVALID_MODEL, "endif"),
        ("{% endfor %}", INVALID_MODEL, "endfor"),
        ("{% break %}", INVALID_MODEL, "outside a loop"),
        ("{{ 'a }}", INVALID_MODEL, "not closed"),
        ("{{ raise_exception('Roles must alternate') }}", INVALID_INPUT, "Roles must alternate"),
        ("{{ 999999999999 * 999999999999 }}", INVALID_INPUT, "64 bits"),
    ],
    ids=lambda value: str(value)[:30],
)
def test_refusals_name_their_cause(drive, template, code, words):
    with pytest.raises(RefusedError, match=words) as caught:
        render(drive, template)
    assert caught.value.code == code


def test_building_a_text_in_a_loop_takes_linear_memory(drive):
    template = (
        "{% set ns = namespace(t='') %}{% for m in a %}{% set ns.t = ns.t + m + '.' %}{% endfor %}{{ ns.t }}"
    )
    text, _ = render(drive, template, {"a": ["x" * 99] * 5000}, max_memory=8 << 20)
    assert text == ("x" * 99 + ".") * 5000


def test_a_published_folder(drive):
    folder = hub_folder("HuggingFaceTB/SmolLM2-135M-Instruct", "tokenizer_config.json")
    template = json.loads((folder / "tokenizer_config.json").read_text())["chat_template"]
    for request in CONVERSATIONS[:5]:
        assert drive("render", folder=str(folder), request=request)[0] == reference(template, request)


def test_where_a_folder_keeps_its_templates_and_tokens(drive, tmp_path):
    def rendered(**job):
        return drive("render", folder=str(tmp_path), **job)

    assert rendered() == []
    named = [
        {"name": "tool_use", "template": "T{{ eos_token }}"},
        {"name": "default", "template": "D{{ bos_token }}"},
    ]
    config = {"chat_template": named, "bos_token": {"content": "<b>"}, "eos_token": None}
    (tmp_path / "tokenizer_config.json").write_text(json.dumps(config))
    assert (rendered(), rendered(with_tools=True)) == (["D<b>"], ["T"])
    (tmp_path / "special_tokens_map.json").write_text('{"eos_token": "<e>"}')
    (tmp_path / "chat_template.jinja").write_bytes(b"\xef\xbb\xbfF\r\n{{ eos_token }}\r\n")
    assert rendered() == rendered(with_tools=True) == ["F\n<e>"]
    (tmp_path / "chat_template.jinja").write_text("{{")
    with pytest.raises(RefusedError, match=r"chat_template\.jinja: line 1"):
        rendered()
