"""Requests for generated text, without the stock client."""

import json
import socket

from support.decoders import token_id

COMPLETIONS, CHAT = "/v1/completions", "/v1/chat/completions"
# Keeps a random model to ASCII, and from ending.
ONLY_LETTERS = {str(byte): 30 for byte in range(ord("a"), ord("z") + 1)}


def body_of(model, prompt, count, **options):
    return {
        "model": model,
        "prompt": prompt,
        "max_tokens": count,
        "ignore_eos": True,
        "logprobs": 0,
    } | options


def complete(client, model, prompt, count, **options):
    return client.request("POST", COMPLETIONS, body_of(model, prompt, count, **options)).ok().json()


def scored_tokens(reply, choice=0):
    odds = reply["choices"][choice]["logprobs"]
    return list(zip(map(token_id, odds["tokens"]), odds["token_logprobs"], strict=True))


def cached_tokens(reply):
    return reply["usage"]["prompt_tokens_details"]["cached_tokens"]


def open_stream(client, body, path=COMPLETIONS):
    client.send("POST", path, body | {"stream": True})
    return client.connection.getresponse()


def events(response):
    """Each event's object, and then "[DONE]" if that comes."""
    for line in response:
        if line.strip():
            data = line.removeprefix(b"data: ").strip().decode()
            yield data if data == "[DONE]" else json.loads(data)


def narrow_client(daemon):
    """One whose socket holds little, so that not reading is soon felt."""
    client = daemon.connect()
    client.connection.sock = socket.socket()
    client.connection.sock.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 4096)
    client.connection.sock.connect(("127.0.0.1", daemon.port))
    return client
