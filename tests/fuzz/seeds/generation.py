from json import dumps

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


def seeds():
    for body in BODIES:
        for streaming in ({}, {"stream": True, "stream_options": {"include_usage": True}}):
            yield dumps({"model": "decoder", "max_tokens": 6} | body | streaming).encode()
