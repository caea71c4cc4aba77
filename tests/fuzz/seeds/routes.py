from json import dumps

from speech.forms import FORM, form_of
from speech.reference import melody, recording

from fuzz.seeds import tasks

HELLO = [{"role": "user", "content": "Hi"}]
SCHEMA = {"type": "object", "properties": {"a": {"enum": [1, "b"]}}, "required": ["a"]}
TOOLS = [{"type": "function", "function": {"name": "f", "parameters": SCHEMA, "strict": True}}]
CALLED = [
    {"role": "developer", "content": [{"type": "text", "text": "é"}]},
    {
        "role": "assistant",
        "content": None,
        "tool_calls": [{"function": {"name": "f", "arguments": '{"a": 1}'}}],
    },
    {"role": "tool", "tool_call_id": "1", "content": "<|end|>"},
]
SAMPLING = {"temperature": 1.5, "top_p": 0.9, "top_k": 9, "min_p": 0.01, "seed": 1, "logit_bias": {"97": 5}}
PENALTIES = {"presence_penalty": 1, "frequency_penalty": -1, "repetition_penalty": 1.1}
BODIES = [
    {"messages": HELLO, "n": 2, "stop": ["ab", "c"]} | SAMPLING,
    {"messages": HELLO, "logprobs": True, "top_logprobs": 2, "chat_template_kwargs": {"a": 1}} | PENALTIES,
    {"messages": HELLO, "response_format": {"type": "json_object"}},
    {"messages": HELLO, "response_format": {"type": "json_schema", "json_schema": {"schema": SCHEMA}}},
    {"messages": CALLED},
    {"messages": HELLO, "tools": TOOLS, "parallel_tool_calls": False},
    {"messages": HELLO, "tools": TOOLS, "tool_choice": {"function": {"name": "f"}}, "max_tokens": 80},
    {"prompt": "a", "ignore_eos": True, "best_of": 1, "suffix": ""},
    {"prompt": [[1, 200, 257], "é"], "echo": True, "logprobs": 2, "n": 2} | SAMPLING,
    {"prompt": [1, 2], "echo": True, "max_tokens": 0},
]


TABLES = {
    "text/csv": b"city,age,income\nRome,31,1.5\n",
    "application/json": b'{"dataframe_records": [{"age": 1, "income": null, "city": "a"}]}',
    "application/jsonl": b'{"age": 1, "income": 2, "city": "a"}\n',
}


def request(path, body, content_type="application/json"):
    return f"/{path}\n{content_type}\n".encode() + body


def generation(body):
    path = "v1/completions" if "prompt" in body else "v1/chat/completions"
    return request(path, dumps({"model": "decoder", "max_tokens": 6} | body).encode())


def speech(verb="transcriptions", **fields):
    form = form_of(model="whisper", file=recording(melody(0.011)), **fields)
    return request(f"v1/audio/{verb}", form, FORM["Content-Type"])


def seeds():
    for body in BODIES:
        yield generation(body)
        yield generation(body | {"stream": True, "stream_options": {"include_usage": True}})
    for path, body in tasks.requests():
        yield request(path, body, "application/json" if body.startswith(b"{") else "image/bmp")
    for content_type, body in TABLES.items():
        yield request("v1/models/people:predict", body, content_type)
    yield speech(response_format="verbose_json", language="de", prompt="a", temperature=0.5)
    yield speech("translations", response_format="srt", **{"timestamp_granularities[]": "segment"})
