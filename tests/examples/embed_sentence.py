"""Prints the embedding of each sentence as a line of JSON. The dot product of two is their similarity.

make zoo-light
build/onnxd serve --models .cache/zoo --model-name minilm
.cache/venv/bin/python tests/examples/embed_sentence.py "A cat sleeps." "Rates rose."
"""

import argparse
import json
from urllib.request import urlopen

import numpy as np
from huggingface_hub import hf_hub_download
from tokenizers import Padding, Tokenizer

parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
parser.add_argument("sentences", nargs="+")
parser.add_argument("--url", default="http://127.0.0.1:8501/v1/models/minilm:predict")
arguments = parser.parse_args()

tokenizer = Tokenizer.from_file(hf_hub_download("Xenova/all-MiniLM-L6-v2", "tokenizer.json"))
encodings = tokenizer.compile().encode_batch(arguments.sentences, padding=Padding())  # to the longest
rows = [
    {"input_ids": e.ids, "attention_mask": e.attention_mask, "token_type_ids": e.type_ids} for e in encodings
]

with urlopen(arguments.url, json.dumps({"instances": rows}).encode()) as reply:
    predictions = json.load(reply)["predictions"]

# The model gives a vector for each token. The sentence's is the mean over the real ones, at unit length.
for row, tokens in zip(rows, predictions, strict=True):
    mean = np.average(tokens, axis=0, weights=row["attention_mask"])
    print(json.dumps((mean / np.linalg.norm(mean)).round(6).tolist()))
