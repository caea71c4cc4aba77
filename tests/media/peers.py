"""Runs in .cache/torch: `peers.py FOLDER` answers each case there as transformers or timm does."""

import json
import sys
from pathlib import Path

import numpy as np
import timm.data
from PIL import Image
from transformers import AutoImageProcessor, WhisperFeatureExtractor


def transform_of(folder):
    config = json.loads((folder / "config.json").read_text())
    if (folder / "preprocessor_config.json").exists():
        processor = AutoImageProcessor.from_pretrained(folder, backend="pil")
        return lambda image: np.asarray(processor(image)["pixel_values"][0])
    return timm.data.create_transform(
        **timm.data.resolve_data_config(pretrained_cfg=config["pretrained_cfg"])
    )


def main(root):
    for folder in root.glob("*/"):
        transform = transform_of(folder)
        for path in root.glob("*.png"):
            np.save(folder / path.stem, np.asarray(transform(Image.open(path))))
    for path in root.glob("*.floats"):
        for bins in (80, 128):
            features = WhisperFeatureExtractor(bins)(np.fromfile(path, np.float32), sampling_rate=16000)
            np.save(root / f"{path.stem}-{bins}", np.asarray(features["input_features"]))


if __name__ == "__main__":
    main(Path(sys.argv[1]))
