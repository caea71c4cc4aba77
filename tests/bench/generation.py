"""Tokens a second from SmolLM2-135M at 4 bits: onnxd over HTTP, against llama.cpp and GenAI."""

import argparse
import importlib
import json
import selectors
import socket
import statistics
import subprocess
import time
from collections.abc import Callable
from types import ModuleType

import numpy as np
from support.daemon import Daemon
from zoo.catalog import ZOO

from bench.contenders import CORES, interleave
from bench.llama import GGUF, PROGRAMS
from bench.report import figure, judged, publish, setting, speedup, table

FOLDER = ZOO / "smollm2-genai-int4"
PROMPT, REPLY, STREAMS, DEPTH, SAMPLE = 256, 128, 8, 2000, 32
ROWS = {
    "prompt": f"Reading a {PROMPT}-token prompt",
    "one": f"One stream of {REPLY} tokens",
    "many": "Eight streams together",
}
REQUEST_START = "POST /v1/completions HTTP/1.1\r\nHost: localhost\r\nConnection: close\r\n"
RNG = np.random.default_rng(0)


def fresh_tokens(count: int) -> list[int]:
    """No two prompts begin alike, so no cache helps."""
    return RNG.integers(100, 40000, count).tolist()


def seconds(work: Callable[[], object]) -> float:
    start = time.perf_counter()
    work()
    return time.perf_counter() - start


def stream_all(port: int, prompts: list[list[int]], count: int) -> None:
    """Takes the events without parsing them, since the client shares the daemon's cores."""
    replies = []
    with selectors.DefaultSelector() as waiting:
        for prompt in prompts:
            body = json.dumps(
                {
                    "prompt": prompt,
                    "max_tokens": count,
                    "ignore_eos": True,
                    "stream": True,
                    "stream_options": {"include_usage": True},
                }
            )
            head = f"{REQUEST_START}Content-Length: {len(body)}\r\n\r\n"
            connection = socket.create_connection(("127.0.0.1", port))
            connection.sendall((head + body).encode())
            replies.append(bytearray())
            waiting.register(connection, selectors.EVENT_READ, (connection, replies[-1]))
        while waiting.get_map():
            for key, _ in waiting.select():
                connection, reply = key.data
                piece = connection.recv(1 << 16)
                reply += piece
                if not piece:
                    waiting.unregister(connection)
                    connection.close()
    assert all(f'"completion_tokens":{count},'.encode() in reply for reply in replies), replies[0][-500:]


def time_onnxd(daemon: Daemon) -> dict[str, float]:
    def rate(prompts: list[list[int]], count: int) -> float:
        return len(prompts) * count / seconds(lambda: stream_all(daemon.port, prompts, count))

    deep = [fresh_tokens(DEPTH)]
    rate(deep, 1)
    return {
        "deep": rate(deep, SAMPLE),
        "first": rate([fresh_tokens(1)], SAMPLE),
        "prompt": PROMPT * rate([fresh_tokens(PROMPT)], 1),
        "one": rate([fresh_tokens(1)], REPLY),
        "many": rate([fresh_tokens(1) for _ in range(STREAMS)], REPLY),
    }


def time_genai(genai: ModuleType, model: object) -> dict[str, float]:
    def rate(streams: int, prompt: int, count: int) -> float:
        options = genai.GeneratorParams(model)
        options.set_search_options(batch_size=streams, min_length=prompt + count, max_length=prompt + count)
        generator = genai.Generator(model, options)

        def work() -> None:
            generator.append_tokens(np.array([fresh_tokens(prompt) for _ in range(streams)], np.int32))
            for _ in range(count):
                generator.generate_next_token()

        return streams * count / seconds(work)

    return {"prompt": PROMPT * rate(1, PROMPT, 1), "one": rate(1, 1, REPLY), "many": rate(STREAMS, 1, REPLY)}


def run_llama(program: str, *flags: object) -> list[dict[str, float]]:
    command = [PROGRAMS / program, "-m", GGUF, "-t", CORES, *flags]
    lines = subprocess.run(
        list(map(str, command)), capture_output=True, text=True, check=True
    ).stdout.splitlines()
    return [json.loads(line) for line in lines if line.startswith("{")]


def time_llama() -> dict[str, float]:
    common = ("-r", 1, "-o", "jsonl")
    prompt, one = run_llama("llama-bench", "-p", PROMPT, "-n", REPLY, *common)
    first, deep = run_llama("llama-bench", "-p", 0, "-n", SAMPLE, "-d", f"0,{DEPTH}", *common)
    (many,) = run_llama(
        "llama-batched-bench",
        "-tb",
        CORES,
        "-c",
        4096,
        "-npp",
        1,
        "-ntg",
        REPLY,
        "-npl",
        STREAMS,
        "--output-format",
        "jsonl",
    )
    rates = {"prompt": prompt, "one": one, "first": first, "deep": deep}
    return {name: result["avg_ts"] for name, result in rates.items()} | {"many": many["speed_tg"]}


def report(results: dict[str, list[dict[str, float]]]) -> str:
    rows = []
    for key, name in ROWS.items():
        rates = [[run[key] for run in runs] for runs in results.values()]
        ratio = statistics.median(own / max(peers) for own, *peers in zip(*rates, strict=True))
        rows.append([name, *(figure(statistics.median(x)) for x in rates), speedup(ratio)])
    own, peer = (
        statistics.median(run["first"] / run["deep"] for run in results[name])
        for name in ("onnxd", "llama.cpp")
    )
    depth = (
        f"A token at position {DEPTH:,} takes {judged(f'{own:.2f}', own <= peer)} times as long "
        f"as the first; in llama.cpp, {peer:.2f}."
    )
    headings = ["Tokens a second", *results, "Speed"]
    return "\n\n".join([table(headings, rows), depth, setting("onnxruntime-genai")])


def rates(rounds: int, *flags: str) -> str:
    genai = importlib.import_module("onnxruntime_genai")  # which the other parts of `make bench` do without
    model = genai.Model(str(FOLDER))
    with Daemon(FOLDER, *flags) as daemon:
        timers = {
            "onnxd": lambda: time_onnxd(daemon),
            "llama.cpp": time_llama,
            "GenAI": lambda: time_genai(genai, model),
        }
        return report(interleave(timers, rounds))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=7)
    parser.add_argument("--isa", default="auto", help="onnxd's; the peers use all that the CPU has")
    options = parser.parse_args()
    publish({"generation": rates(options.rounds, "--isa", options.isa)}, write=options.isa == "auto")


if __name__ == "__main__":
    main()
