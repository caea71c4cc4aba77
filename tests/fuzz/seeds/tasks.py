"""Bodies for the routes that take texts and photos, and the models that answer them."""

import base64
from json import dumps

import numpy as np
from support.task_folders import (
    constant_detector,
    file_of,
    photo,
    photo_files,
    sentence_files,
    text_files,
)

TEXTS = ["The cat sat in Rome", "Zoë 🙂 " * 30]
PHOTO = file_of(photo(size=(9, 7)), "BMP")


def folders():
    prompts = {"config_sentence_transformers.json": {"prompts": {"query": "query: "}}}
    boxes = {"output0": np.linspace(0, 1, 18).reshape(6, 3)}
    return {
        "embedder": text_files("tokens")
        | sentence_files({"pooling_mode": "mean", "include_prompt": False})
        | prompts,
        "reranker": text_files("sequence", ["score"]),
        "tagger": text_files("tags", ["O", "B-PER", "I-PER"]),
        "kinds": photo_files(["a", "b", "c"]),
        "boxes": {
            "model.onnx": constant_detector(boxes, (32, 32), {"task": "detect", "names": "['a', 'b']"})
        },
    }


def requests():
    """Each is a path and a body."""
    encoded, query = base64.b64encode(PHOTO).decode(), {"query": "a cat"}
    cutting = {"truncate": True, "truncation_direction": "left"}
    grouping = {"aggregation_strategy": "average", "ignore_labels": ["PER"]}
    documents = {
        "documents": [TEXTS[0], {"text": TEXTS[1]}],
        "rank_fields": ["text"],
        "return_documents": True,
    }
    for path, body in {
        "v1/embeddings": {"model": "embedder", "input": TEXTS, "encoding_format": "base64", "dimensions": 3},
        "models/embedder/embed": {"inputs": TEXTS[0], "normalize": False, "prompt_name": "query"} | cutting,
        "v1/rerank": query | documents,
        "v2/rerank": query | {"model": "reranker", "documents": TEXTS, "top_n": 1, "max_tokens_per_doc": 3},
        "models/reranker/rerank": query | {"texts": TEXTS, "raw_scores": True, "return_text": True},
        "models/tagger": {"inputs": TEXTS, "parameters": grouping},
        "models/kinds": {"inputs": encoded, "parameters": {"top_k": 2, "function_to_apply": "sigmoid"}},
        "v1/models/reranker:predict": {"instances": [TEXTS, {"text": "a", "text_pair": "b"}]},
        "v1/models/boxes:predict": {"instances": [{"b64": encoded}] * 2, "parameters": {"threshold": 0.1}},
    }.items():
        yield path, dumps(body, ensure_ascii=False).encode()
    yield "models/boxes", PHOTO
    yield "v1/models/kinds:predict", PHOTO
