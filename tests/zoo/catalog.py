"""The zoo: how each model is made, and the inputs that it is tested on."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

from support.paths import CACHE

from zoo import inputs

ZOO = CACHE / "zoo"


@dataclass(frozen=True)
class Model:
    recipe: str  # "module.function" in zoo/recipes, called with the path to write and `arguments`
    cases: dict[str, Callable]
    arguments: dict = field(default_factory=dict)
    source: str | None = None  # the zoo model that the recipe rewrites
    tolerance: float = 1e-3  # as a share of the largest expected value

    @property
    def needs_pytorch(self):
        return self.recipe.startswith(("pytorch.", "decoders.", "four_bits."))

    @property
    def light(self):
        """Made without PyTorch, and so part of `make test`."""
        return not self.needs_pytorch and (self.source is None or MODELS[self.source].light)


def cases(make, *sizes, **options):
    """One case for each size, which is written as its name: "2x16" calls make(2, 16)."""
    return {size: partial(make, *map(int, size.split("x")), **options) for size in sizes}


def hub(repository, file, model_cases, **options):
    return Model("hub.download", model_cases, {"repository": repository, "file": file}, **options)


def untrained(architecture, **options):
    return Model("pytorch.untrained_classifier", IMAGES, {"architecture": architecture, **options})


IMAGES = cases(inputs.images, "1", "3", "8")
SENTENCES = cases(inputs.sentences, "3x37", "1x16", "1x128", padded=True)
ROWS = cases(inputs.table, "1", "7", "1000")
ROWS_WITH_GAPS = cases(inputs.table, "1", "7", "1000", missing=0.1)
DYNAMO = {"dynamo": True}
RESNET50 = {"repository": "microsoft/resnet-50"}
VIT = {"repository": "google/vit-base-patch16-224"}
# One rounding that falls the other way grows through the layers: on these models ONNX Runtime's own
# optimized and unoptimized answers differ by up to 3e-2.
QUANTIZED = 5e-2
# ONNX Runtime rounds to float16 around some nodes, and the float32 source has its weights unrounded.
HALF = 5e-3
MINILM = "Xenova/all-MiniLM-L6-v2"
GPT2_STEPS = cases(inputs.gpt2_step, "1x1x64", "2x5x0", "1x3x7")
PIPER_VOICE = "en/en_US/ljspeech/medium/en_US-ljspeech-medium.onnx"

MODELS = {
    "minilm": hub(MINILM, "onnx/model.onnx", SENTENCES),
    "minilm-int8": hub(MINILM, "onnx/model_quantized.onnx", SENTENCES, tolerance=QUANTIZED),
    "resnet50": Model("pytorch.hub_classifier", IMAGES, RESNET50),
    "resnet18": Model("pytorch.resnet18", IMAGES),
    "mobilenetv2": untrained("mobilenet_v2"),
    "minilm-torchscript": Model("pytorch.minilm", SENTENCES),
    "minilm-dynamo": Model("pytorch.minilm", SENTENCES, DYNAMO),
    "mobilenetv2-dynamo": untrained("mobilenet_v2", **DYNAMO),
    "resnet18-dynamo": Model("pytorch.resnet18", IMAGES, DYNAMO),
    "resnet50-dynamo": Model("pytorch.hub_classifier", IMAGES, RESNET50 | DYNAMO),
    "vit": Model("pytorch.hub_classifier", cases(inputs.images, "1", "2"), VIT),
    "efficientnet-b0": untrained("efficientnet_b0", tint=2),
    "mobilenetv3": untrained("mobilenet_v3_large"),
    "regnet-y": untrained("regnet_y_400mf", tint=2),
    "resnext50": untrained("resnext50_32x4d"),
    "shufflenetv2": untrained("shufflenet_v2_x1_0"),
    "convnext-tiny": untrained("convnext_tiny"),
    "forest-200": Model("classical.forest", ROWS, {"classes": 2, "trees": 200, "depth": 10, "zipmap": False}),
    "forest-binary": Model("classical.forest", ROWS, {"classes": 2, "trees": 10}),
    "forest-multiclass": Model("classical.forest", ROWS, {"classes": 4, "trees": 10}),
    "boosted-regressor": Model("classical.boosted_regressor", ROWS),
    "xgboost": Model("classical.xgboost_model", ROWS_WITH_GAPS, {"classes": 2, "trees": 200}),
    "xgboost-multiclass": Model("classical.xgboost_model", ROWS_WITH_GAPS, {"classes": 3, "trees": 20}),
    "lightgbm": Model("classical.lightgbm_model", ROWS_WITH_GAPS, {"classes": 2, "trees": 100}),
    "lightgbm-regressor": Model("classical.lightgbm_model", ROWS_WITH_GAPS, {"classes": 0, "trees": 50}),
    "svm": Model("classical.svm", ROWS, {"classes": 3}),
    "svm-regressor": Model("classical.svm", ROWS, {"classes": 0}),
    "columns": Model("classical.column_pipeline", cases(inputs.customers, "1", "50")),
    "tfidf": Model("classical.tfidf_pipeline", cases(inputs.documents, "1", "50")),
    "minilm-fused": Model("rewritten.transformer_optimizer", SENTENCES, source="minilm"),
    "minilm-optimized": Model("rewritten.session_optimizer", SENTENCES, source="minilm"),
    "minilm-float16": Model("rewritten.to_float16", SENTENCES, {"keep_io_types": False}, "minilm", HALF),
    "minilm-int4": Model("four_bits.quantize", SENTENCES, source="minilm", tolerance=QUANTIZED),
    "resnet18-qdq": Model("rewritten.quantize_static", IMAGES, {"form": "QDQ"}, "resnet18", QUANTIZED),
    "resnet18-qoperator": Model(
        "rewritten.quantize_static", IMAGES, {"form": "QOperator"}, "resnet18", QUANTIZED
    ),
    "resnet50-qdq": Model("rewritten.quantize_static", IMAGES, {"form": "QDQ"}, "resnet50", QUANTIZED),
    "mobilenetv2-qdq": Model("rewritten.quantize_static", IMAGES, {"form": "QDQ"}, "mobilenetv2", QUANTIZED),
    "mobilenetv2-qdq-signed": Model("rewritten.quantize_signed", IMAGES, {}, "mobilenetv2", QUANTIZED),
    "piper": hub("rhasspy/piper-voices", PIPER_VOICE, cases(inputs.phonemes, "15", "41")),
    "lstm": Model("pytorch.lstm", cases(inputs.series, "1x64", "5x9")),
    "distilgpt2": Model("pytorch.distilgpt2", GPT2_STEPS),
    "distilgpt2-float16": Model(
        "rewritten.to_float16", GPT2_STEPS, {"keep_io_types": True}, "distilgpt2", HALF
    ),
    "whisper-encoder": Model("pytorch.whisper_encoder", cases(inputs.spectrograms, "1", "2")),
    "whisper-decoder": Model("pytorch.whisper_decoder", cases(inputs.transcripts, "1x8", "2x3")),
    "detr": Model("pytorch.detr", cases(inputs.images, "1x384x512", "2x224x300")),
}

SMOLLM = "HuggingFaceTB/SmolLM2-135M-Instruct"
WHISPER = {"repository": "openai/whisper-tiny"}
# Whole folders, which are tested by the text that they generate.
LANGUAGE_MODELS = {
    "smollm2-genai": Model("decoders.genai", {}, {"repository": SMOLLM, "precision": "fp32"}),
    "smollm2-genai-int4": Model("decoders.genai", {}, {"repository": SMOLLM, "precision": "int4"}),
    "smollm2-optimum": Model("decoders.optimum", {}, {"repository": SMOLLM}),
    "distilgpt2-optimum": Model("decoders.optimum", {}, {"repository": "distilbert/distilgpt2"}),
}
SPEECH_MODELS = {
    "whisper-genai": Model("decoders.genai", {}, WHISPER | {"precision": "fp32"}),
    "whisper-optimum": Model("decoders.optimum", {}, WHISPER | {"task": "automatic-speech-recognition"}),
}


def model_path(name) -> Path:
    return ZOO / name / "model.onnx"
