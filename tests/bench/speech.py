"""Whisper-tiny from a WAV file to text: onnxd over HTTP, against ONNX Runtime GenAI in this process.

Both load the folder of GenAI's builder, and are told the language. Only onnxd also writes timestamps."""

import argparse
import json
import statistics
import tempfile
import time
from functools import partial
from pathlib import Path

import onnxruntime_genai as genai
from speech.forms import post
from speech.voices import speak
from support.daemon import Daemon
from zoo.catalog import ZOO

from bench.contenders import CORES, interleave
from bench.report import figure, publish, setting, speedup, table

FOLDER = ZOO / "whisper-genai"
OPENING = "<|startoftranscript|><|en|><|transcribe|><|notimestamps|>"


class GenaiWhisper:
    def __init__(self, threads: int) -> None:
        config = genai.Config(str(FOLDER))
        options = {"session_options": {"intra_op_num_threads": threads}}
        config.overlay(json.dumps({"model": {"encoder": options, "decoder": options}}))
        self.model = genai.Model(config)
        self.processor = self.model.create_multimodal_processor()

    def transcribe(self, path: Path) -> str:
        generator = genai.Generator(self.model, genai.GeneratorParams(self.model))
        generator.set_inputs(self.processor([OPENING], audios=genai.Audios.open(str(path))))
        while not generator.is_done():
            generator.generate_next_token()
        return self.processor.decode(generator.get_sequence(0))


def compare(daemon: Daemon, peer: GenaiWhisper, path: Path, rounds: int) -> list[str]:
    def ask(path: Path) -> str:
        return post(daemon.client, file=path.read_bytes(), language="en").ok().json()["text"]

    ways = {"onnxd": ask, "GenAI": peer.transcribe}

    def milliseconds(name: str) -> float:
        time.sleep(0.2)  # for the other's threads to stop spinning
        start = time.perf_counter()
        ways[name](path)
        return (time.perf_counter() - start) * 1000

    words = " and ".join(str(len(way(path).split())) for way in ways.values())
    times = interleave({name: partial(milliseconds, name) for name in ways}, rounds)
    ratio = statistics.median(theirs / ours for ours, theirs in zip(*times.values(), strict=True))
    return [
        f"A {path.stem}",
        words,
        *(figure(statistics.median(x)) for x in times.values()),
        speedup(ratio),
    ]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=9)
    parser.add_argument("--threads", type=int, default=CORES)
    parser.add_argument("--isa", default="auto", help="onnxd's; GenAI uses all that the CPU has")
    options = parser.parse_args()
    peer = GenaiWhisper(options.threads)
    with (
        tempfile.TemporaryDirectory() as scratch,
        Daemon(FOLDER, "--threads", options.threads, "--isa", options.isa) as daemon,
    ):
        rows = [
            compare(daemon, peer, speak(name, Path(scratch)), options.rounds)
            for name in ("sentence", "paragraph")
        ]
    headings = ["Whisper-tiny", "Words written", "onnxd, ms", "GenAI, ms", "Speed"]
    section = f"{table(headings, rows)}\n\n{setting('onnxruntime-genai')}"
    publish({"speech": section}, write=options.isa == "auto" and options.threads == CORES)


if __name__ == "__main__":
    main()
