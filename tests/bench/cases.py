"""What `make bench` times."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

from zoo import inputs
from zoo.catalog import MODELS


@dataclass(frozen=True)
class Case:
    model: str
    size: str
    feeds: Callable
    headline: bool = True  # charted, and also timed on onnxd's other routes
    precision: str = "file"  # onnxd's; the peers run the file as it is

    @property
    def name(self):
        return f"{self.model}-{self.size}" + (
            "" if self.precision == "file" else f"-precision-{self.precision}"
        )


def is_classical(model):
    return MODELS[model].recipe.startswith("classical.")


def zoo_case(model, size, **options):
    return Case(model, size, MODELS[model].cases[size], **options)


def other_case(model):
    """The most rows for a tabular model, whose small cases would time only the call; else the first case."""
    sizes = list(MODELS[model].cases)
    return zoo_case(model, sizes[-1 if is_classical(model) else 0], headline=False)


HEADLINES = [
    zoo_case("resnet50", "1"),
    zoo_case("resnet50", "8"),
    zoo_case("resnet18", "1"),
    zoo_case("mobilenetv2", "1"),
    zoo_case("minilm", "1x16"),
    zoo_case("minilm", "1x128"),
    Case("minilm", "16x64", partial(inputs.sentences, 16, 64)),
    zoo_case("minilm-float16", "1x128"),
    zoo_case("vit", "1"),
    zoo_case("whisper-encoder", "1"),
    zoo_case("resnet50-qdq", "1"),
    zoo_case("mobilenetv2-qdq", "1"),
    zoo_case("resnet18-qoperator", "1"),
    zoo_case("minilm-int8", "1x128"),
    zoo_case("minilm", "1x128", precision="int8"),
    zoo_case("vit", "1", precision="int8"),
    zoo_case("minilm-int4", "1x128"),
    zoo_case("distilgpt2", "1x1x64"),
    zoo_case("lstm", "1x64"),
    zoo_case("forest-200", "1000"),
    zoo_case("xgboost", "1000"),
]
CASES = HEADLINES + [other_case(model) for model in MODELS if all(model != c.model for c in HEADLINES)]
LOAD_CASES = [zoo_case("resnet50", "1"), zoo_case("minilm", "1x16")]
