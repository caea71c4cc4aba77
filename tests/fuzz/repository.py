"""The models that support/daemon.c serves: python -m fuzz.repository FOLDER"""

import sys
from json import dumps
from pathlib import Path

import numpy as np
from speech.tiny import Toy, write_toy
from support.decoders import Form, write_decoder
from support.oip_models import add_one, all_models, put
from support.task_folders import (
    WIDTH,
    constant_detector,
    dense_files,
    photo_files,
    sentence_files,
    text_files,
    write_files,
)
from tables.models import people, save

from fuzz.seeds.routes import BODIES, TABLES, generation, request, speech
from fuzz.seeds.tasks import PHOTO, TEXTS, folders

# What fuzz_folder.c asks of each model.
REQUESTS = {
    "decoder": generation(BODIES[0]),
    "merged": generation(BODIES[0]),
    "whisper": speech(temperature=0.5),
    "people": request("v1/models/people:predict", TABLES["text/csv"], "text/csv"),
    "embedder": request("embed", dumps({"inputs": TEXTS, "prompt_name": "query", "truncate": True}).encode()),
    "dense": request("embed", dumps({"inputs": TEXTS[0]}).encode()),
    "reranker": request("rerank", dumps({"query": "a", "texts": TEXTS, "truncate": True}).encode()),
    "tagger": request("models/tagger", dumps({"inputs": TEXTS[0]}).encode()),
} | {name: request(f"models/{name}", PHOTO, "image/bmp") for name in ("kinds", "boxes", "detr", "timm")}


def more_folders():
    """With the files that the models of the routes' seeds lack."""
    weight = np.ones((3, WIDTH), np.float32)
    queries = {"logits": [[0, 2, 1]], "pred_boxes": [[0.5, 0.5, 0.25, 0.5]]}
    timm = {"input_size": [3, 32, 32], "crop_pct": 0.9, "interpolation": "bicubic", "mean": [0.5] * 3}
    return {
        "dense": text_files("tokens")
        | sentence_files({"pooling_mode_cls_token": True}, "Dense", "Normalize")
        | dense_files("2_Dense", weight, weight[:, 0])
        | {"sentence_bert_config.json": {"max_seq_length": 9, "do_lower_case": True}}
        | {"tokenizer_config.json": {"model_max_length": 30, "pad_token": {"content": "a"}}}
        | {"onnxd.json": {"task": "embeddings", "max_text_tokens": 8}},
        "detr": {
            "model.onnx": constant_detector(queries, ("height", "width"), with_mask=True),
            "config.json": {
                "architectures": ["DetrForObjectDetection"],
                "model_type": "detr",
                "id2label": {0: "a", 1: "b"},
            },
            "preprocessor_config.json": {"size": {"shortest_edge": 8, "longest_edge": 20}, "do_pad": True},
        },
        "timm": {
            "model.onnx": photo_files("abc")["model.onnx"],
            "config.json": {
                "architecture": "resnet18",
                "pretrained_cfg": timm,
                "num_classes": 3,
                "label_names": [*"abc"],
            },
        },
    }


def write_repository(root):
    for name, model in all_models().items():
        put(root, name, 1, model)
    for version in (1, 2):
        put(root, "add", version, add_one(version))
    (root / "add" / "onnxd.json").write_text('{"labels": {"stable": 1, "gone": 9}}')
    for name, files in (folders() | more_folders()).items():
        write_files(root / name, files)
    write_decoder(root / "decoder", Form("grouped", context=400))
    write_decoder(root / "merged", Form(files="merged", context=400), do_sample=True, top_k=3)
    write_toy(root / "whisper", Toy(context=16))
    save(
        root / "people", people(), decimal="point", encoding="windows-1252", columns=["age", "income", "city"]
    )
    for name, asked in REQUESTS.items():
        (root / name / "request").write_bytes(asked)
    return root


if __name__ == "__main__":
    write_repository(Path(sys.argv[1]))
