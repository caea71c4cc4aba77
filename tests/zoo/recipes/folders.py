"""Model folders as their authors' libraries leave them, each with those libraries' answers in expected.json.

This module runs in the export environment: `python -m zoo.recipes.folders ROOT NAME...`.
"""

import json
import shutil
import sys
from importlib.resources import files
from pathlib import Path

import sentence_transformers
import timm
import torch
import transformers
from huggingface_hub import hf_hub_download
from PIL import Image
from sentence_transformers.sentence_transformer import modules

from zoo.catalog import model_path
from zoo.recipes.pytorch import BATCH, TEXT, export

TEXTS = [
    "Angela Merkel met Jürgen Klopp in São Paulo, and then flew to New York with Lufthansa.",
    "  A cat sleeps on the sofa.\n",
    "Zoë of Société Générale 🙂 visited 東京 and Llanfairpwllgwyngyll.",
    "Berlin has 3,520,031 inhabitants in an area of 891.82 square kilometres. " * 60,
]
QUERY = "How many people live in Berlin?"
PHOTOS = [files("sklearn.datasets.images") / name for name in ("china.jpg", "flower.jpg")]
STRATEGIES = ["none", "simple", "first", "average", "max"]
ROBERTA, XLM_R = "FacebookAI/roberta-base", "FacebookAI/xlm-roberta-base"
TAGS = ["O", "B-PER", "I-PER", "B-LOC", "I-LOC"]


def narrow(kind, repository, **settings):
    """The repository's architecture and tokenizer, with few and random weights."""
    sizes = {"hidden_size": 16, "intermediate_size": 32, "num_attention_heads": 2, "num_hidden_layers": 2}
    config = transformers.AutoConfig.from_pretrained(repository, initializer_range=0.5, **sizes, **settings)
    return kind.from_config(config).eval(), transformers.AutoTokenizer.from_pretrained(repository)


def trained(kind, repository):
    return kind.from_pretrained(repository).eval(), transformers.AutoTokenizer.from_pretrained(repository)


def export_text_model(folder, model, tokenizer, output, axes):
    example = tokenizer(TEXTS[:2], padding=True, return_tensors="pt")
    inputs = {name: (tensor, TEXT) for name, tensor in example.items()}
    model.config.architectures = [type(model).__name__]
    model.config.save_pretrained(folder)
    tokenizer.save_pretrained(folder)

    def call(network, *tensors):
        return network(**dict(zip(inputs, tensors, strict=True)))[output]

    export(folder / "model.onnx", model, call, inputs, {output: axes})


def minilm(folder):
    repository = "sentence-transformers/all-MiniLM-L6-v2"
    names = "config tokenizer tokenizer_config modules sentence_bert_config 1_Pooling/config"
    copy_files(folder, repository, "minilm", *(f"{name}.json" for name in names.split()))
    return {"vectors": sentence_transformers.SentenceTransformer(repository).encode(TEXTS).tolist()}


def embedder(folder, repository, pooling):
    model, tokenizer = narrow(transformers.AutoModel, repository)
    model.save_pretrained(folder)
    tokenizer.save_pretrained(folder)
    stages = [
        modules.Transformer(str(folder), max_seq_length=100),
        modules.Pooling(16, pooling, include_prompt=False),
        modules.Dense(16 * len(pooling), 12),
    ]
    whole = sentence_transformers.SentenceTransformer(
        modules=stages, prompts={"query": "query: ", "passage": "a passage: "}, default_prompt_name="passage"
    )
    export_text_model(folder, model, tokenizer, "last_hidden_state", TEXT)
    whole.save(str(folder), create_model_card=False)
    queries = whole.encode(TEXTS, prompt_name="query")
    return {"vectors": whole.encode(TEXTS).tolist(), "queries": queries.tolist()}


def reranker(folder):
    repository = "cross-encoder/ms-marco-MiniLM-L6-v2"
    export_text_model(
        folder, *trained(transformers.AutoModelForSequenceClassification, repository), "logits", BATCH
    )
    model = sentence_transformers.CrossEncoder(repository, activation_fn=torch.nn.Sigmoid())
    return {"query": QUERY, "scores": model.predict([(QUERY, text) for text in TEXTS]).tolist()}


def classifier(folder, repository, **settings):
    model, tokenizer = narrow(
        transformers.AutoModelForSequenceClassification, repository, num_labels=3, **settings
    )
    answers = transformers.pipeline("text-classification", model, tokenizer=tokenizer)
    expected = {"labels": answers(TEXTS, top_k=None, truncation=True)}
    export_text_model(folder, model, tokenizer, "logits", BATCH)
    return expected


def tagger(folder, model, tokenizer):
    answers = transformers.pipeline("token-classification", model, tokenizer=tokenizer)
    expected = {"entities": {name: answers(TEXTS, aggregation_strategy=name) for name in STRATEGIES}}
    export_text_model(folder, model, tokenizer, "logits", TEXT)
    return expected


def narrow_tagger(folder, repository):
    kind = transformers.AutoModelForTokenClassification
    return tagger(folder, *narrow(kind, repository, id2label=dict(enumerate(TAGS))))


def copy_files(folder, repository, graph, *names):
    (folder / "model.onnx").symlink_to(model_path(graph).resolve())
    for name in names:
        (folder / name).parent.mkdir(exist_ok=True)
        shutil.copyfile(hf_hub_download(repository, name), folder / name)


def photo_model(folder, repository, graph, task, **options):
    copy_files(folder, repository, graph, "config.json", "preprocessor_config.json")
    answers = transformers.pipeline(task, repository)
    return {"options": options, task: [answers(str(photo), **options) for photo in PHOTOS]}


def timm_model(folder):
    repository = "timm/resnet18.a1_in1k"
    copy_files(folder, repository, "resnet18", "config.json")
    model = timm.create_model(f"hf-hub:{repository}", pretrained=True).eval()
    prepare = timm.data.create_transform(**timm.data.resolve_model_data_config(model))
    best = model(torch.stack([prepare(Image.open(photo)) for photo in PHOTOS])).softmax(1).topk(5)
    ranked = [
        [{"label": f"LABEL_{number}", "score": score} for score, number in zip(*row, strict=True)]
        for row in zip(best.values.tolist(), best.indices.tolist(), strict=True)
    ]
    return {"options": {}, "image-classification": ranked}


RECIPES = {
    "minilm": minilm,
    "roberta-embedder": lambda folder: embedder(folder, ROBERTA, ("cls", "max", "weightedmean")),
    "xlm-r-embedder": lambda folder: embedder(folder, XLM_R, ("lasttoken", "mean", "mean_sqrt_len_tokens")),
    "ms-marco": reranker,
    "roberta-classifier": lambda folder: classifier(folder, ROBERTA),
    "xlm-r-classifier": lambda folder: classifier(folder, XLM_R, problem_type="multi_label_classification"),
    "bert-ner": lambda folder: tagger(
        folder, *trained(transformers.AutoModelForTokenClassification, "dslim/bert-base-NER")
    ),
    "roberta-ner": lambda folder: narrow_tagger(folder, ROBERTA),
    "xlm-r-ner": lambda folder: narrow_tagger(folder, XLM_R),
    "resnet50": lambda folder: photo_model(folder, "microsoft/resnet-50", "resnet50", "image-classification"),
    "vit": lambda folder: photo_model(folder, "google/vit-base-patch16-224", "vit", "image-classification"),
    "resnet18": timm_model,
    "detr": lambda folder: photo_model(
        folder, "facebook/detr-resnet-50", "detr", "object-detection", threshold=0.2
    ),
}

if __name__ == "__main__":
    for name in sys.argv[2:]:
        target = Path(sys.argv[1]) / name
        shutil.rmtree(target, ignore_errors=True)
        target.mkdir(parents=True)
        torch.manual_seed(0)
        expected = RECIPES[name](target) | {"texts": TEXTS}
        (target / "expected.json").write_text(json.dumps(expected, default=lambda number: number.item()))
