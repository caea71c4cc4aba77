"""Prints the five likeliest labels of a photo.

make zoo MODELS=resnet50
build/onnxd serve --models .cache/zoo --model-name resnet50
.cache/venv/bin/python tests/examples/classify_photo.py photo.jpg
"""

import argparse
import base64
import json
from pathlib import Path
from urllib.request import urlopen

import numpy as np
from huggingface_hub import hf_hub_download
from PIL import Image, ImageOps

parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
parser.add_argument("photo")
parser.add_argument("--url", default="http://127.0.0.1:8501/v1/models/resnet50:predict")
arguments = parser.parse_args()

# As the model was trained: the middle 224 of 256 pixels, normalized, channels first.
photo = ImageOps.exif_transpose(Image.open(arguments.photo)).convert("RGB")
square = ImageOps.fit(photo, (256, 256)).crop((16, 16, 240, 240))
pixels = (np.asarray(square) / 255 - [0.485, 0.456, 0.406]) / [0.229, 0.224, 0.225]
pixels = pixels.transpose(2, 0, 1)[None].astype("<f4")

# {"instances": pixels.tolist()} works too; raw bytes are a quarter of the size. Data type 1 is float.
tensor = {"dims": pixels.shape, "dataType": 1, "rawData": base64.b64encode(pixels.tobytes()).decode()}
with urlopen(arguments.url, json.dumps({"inputs": {"pixel_values": tensor}}).encode()) as reply:
    logits = np.frombuffer(base64.b64decode(json.load(reply)["outputs"]["logits"]["rawData"]), "<f4")

labels = json.loads(Path(hf_hub_download("microsoft/resnet-50", "config.json")).read_bytes())["id2label"]
odds = np.exp(logits - logits.max())
for number in np.argsort(-odds)[:5]:
    print(f"{odds[number] / odds.sum():6.1%}  {labels[str(number)]}")
