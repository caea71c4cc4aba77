"""Measures texts and photos from the client's side. A full run rewrites the figures in the docs."""

import random
import re
import statistics
import tempfile
import time
from contextlib import ExitStack
from functools import partial
from importlib.resources import files
from pathlib import Path
from pydoc_data.topics import topics

import numpy as np
import onnxruntime
import openai
import tokenizers
from support.daemon import Daemon
from support.hub import hub_file, hub_folder
from support.task_folders import unit, write_files
from zoo.catalog import model_path

from bench import report
from bench.contenders import CORES, interleave
from bench.load import fastapi_server
from bench.report import figure, speedup, table
from bench.serving import compare

PER_REQUEST, MOST_TOKENS = 32, 256
SORTED_BATCHES = (1, 2, 4, 8, 32)
MINILM_FILES = "config.json tokenizer.json tokenizer_config.json onnx/model.onnx onnx/model_quantized.onnx"
PHOTOS = [files("sklearn.datasets.images") / name for name in ("china.jpg", "flower.jpg")]


def passages(count):
    """Pieces of Python's manual, of 8 to 200 words, the short ones more often."""
    words, draw = re.findall(r"[A-Za-z]+[,.]?", " ".join(topics.values())), random.Random(0)
    starts = (draw.randrange(len(words) - 200) for _ in range(count))
    return [" ".join(words[start : start + int(8 * 25 ** draw.random())]) for start in starts]


def in_groups(items, size):
    return [items[start : start + size] for start in range(0, len(items), size)]


class InProcess:
    """`tokenizers` and ONNX Runtime on all cores, with no HTTP."""

    def __init__(self, folder):
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = CORES
        self.session = onnxruntime.InferenceSession((folder / "onnx/model.onnx").resolve(), options)
        tokenizer = tokenizers.Tokenizer.from_file(str(folder / "tokenizer.json"))
        tokenizer.truncation = tokenizer.padding = None
        self.tokenizer = tokenizer.compile()

    def run(self, rows):
        width = max(map(len, rows))
        ids = np.array([row + [0] * (width - len(row)) for row in rows])
        mask = (ids != 0).astype(np.int64)
        feeds = {"input_ids": ids, "attention_mask": mask, "token_type_ids": np.zeros_like(ids)}
        return unit((mask[:, None].astype(np.float32) @ self.session.run(None, feeds)[0])[:, 0])

    def embed(self, batch, texts):
        rows = [list(encoding.ids) for encoding in self.tokenizer.encode_batch(texts)]
        rows = [row if len(row) <= MOST_TOKENS else row[: MOST_TOKENS - 1] + row[-1:] for row in rows]
        order = np.argsort([len(row) for row in rows])
        vectors = np.concatenate([self.run([rows[i] for i in group]) for group in in_groups(order, batch)])
        return vectors[np.argsort(order)]


def start_onnxd(stack, folder, *flags):
    """Returns a function from texts to vectors."""
    settings = "--model-name", "m", "--pooling", "mean", "--max-text-tokens", MOST_TOKENS
    daemon = stack.enter_context(Daemon(folder, *settings, *flags))
    client = stack.enter_context(openai.OpenAI(base_url=f"{daemon.url}/v1", api_key="none"))
    return lambda texts: [row.embedding for row in client.embeddings.create(model="m", input=texts).data]


def texts_per_second(embed, requests):
    start = time.perf_counter()
    for texts in requests:
        embed(texts)
    rate = sum(map(len, requests)) / (time.perf_counter() - start)
    time.sleep(0.1)  # for ONNX Runtime's threads to stop spinning
    return rate


def median_rates(turns, rounds):
    return {name: statistics.median(rates) for name, rates in interleave(turns, rounds).items()}


def growth(embed, rounds):
    """The time of ten times the texts in one request, over that of one."""
    few = passages(PER_REQUEST)
    rates = median_rates({n: partial(texts_per_second, embed, [few * n]) for n in (1, 10)}, rounds)
    return 10 * rates[1] / rates[10]


def embeddings(options):
    folder = hub_folder("Xenova/all-MiniLM-L6-v2", *MINILM_FILES.split())
    requests = in_groups(passages(PER_REQUEST * (1 if options.smoke else 4)), PER_REQUEST)
    variants = {"float": [], "`--model-file model_quantized`": ["--model-file", "model_quantized"]}
    variants["`--precision int8`"] = ["--precision", "int8"]
    with ExitStack() as stack:
        peer = InProcess(folder)
        ways = {name: start_onnxd(stack, folder, *flags) for name, flags in variants.items()}
        ways |= {batch: partial(peer.embed, batch) for batch in SORTED_BATCHES}
        vectors = {name: np.array(embed(requests[0])) for name, embed in ways.items()}
        assert np.abs(vectors["float"] - vectors[1]).max() < 1e-3
        turns = {name: partial(texts_per_second, embed, requests) for name, embed in ways.items()}
        rates = median_rates(turns, options.rounds)
        tenfold = growth(ways["float"], options.rounds)
    padded, best = rates[PER_REQUEST], max(SORTED_BATCHES, key=rates.get)
    rows = [
        [name, figure(rates[name]), speedup(rates[name] / padded), speedup(rates[name] / rates[best])]
        + [f"{(vectors[name] * vectors[1]).sum(1).min():.4f}"]
        for name in variants
    ]
    headings = ["onnxd", "Texts/s", "vs padded", "vs sorted", "Least cosine"]
    return (
        f"{report.setting('onnxruntime', 'tokenizers', 'openai')}\nThe peer does {figure(padded)} texts a "
        f"second padded, and {figure(rates[best])} sorted, at best in batches of {best}.\n\n"
        f"{table(headings, rows)}\n\n"
        f"Ten times the texts take {tenfold:.1f} times the time."
    )


def photos(options):
    names, worker_counts = ("config.json", "preprocessor_config.json"), sorted({1, CORES})
    with tempfile.TemporaryDirectory() as scratch:
        folder = write_files(Path(scratch), {name: hub_file("microsoft/resnet-50", name) for name in names})
        (folder / "model.onnx").symlink_to(model_path("resnet50"))
        servers = [partial(Daemon, folder, "--model-name", "model")]
        servers += [partial(fastapi_server, model_path("resnet50"), n, "photo_peer") for n in worker_counts]
        (rate, _), *peers = compare(servers, PHOTOS, options, "photo.lua")
    (peer_rate, _), workers = max(zip(peers, worker_counts, strict=True))
    row = ["resnet50", figure(rate), figure(peer_rate), workers, speedup(rate / peer_rate)]
    headings = ["Case", "onnxd photos/s", "FastAPI photos/s", "Its workers", "vs FastAPI"]
    return f"{report.setting('fastapi', 'pillow', 'onnxruntime')}\n\n{table(headings, [row])}"


PARTS = {"embeddings": embeddings, "photos": photos}


def main():
    options = report.parse_parts(__doc__, PARTS, rounds=5, seconds=4)
    sections = {name: PARTS[name](options) for name in options.parts}
    report.publish(sections, options.full)


if __name__ == "__main__":
    main()
