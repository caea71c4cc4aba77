"""What `make bench` times, with each target as a multiple of ONNX Runtime's speed."""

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
    target: float = 1.0
    headline: bool = True  # also timed in OpenVINO and on onnxd's other routes
    openblas_target: float | None = None
    precision: str = "file"  # onnxd's; the peers run the file as it is

    @property
    def name(self):
        return f"{self.model}-{self.size}" + (
            "" if self.precision == "file" else f"-precision-{self.precision}"
        )


def zoo_case(model, size, *arguments, **options):
    return Case(model, size, MODELS[model].cases[size], *arguments, **options)


def other_case(model):
    """The most rows for a tabular model, whose small cases would time only the call; else the first case."""
    sizes = list(MODELS[model].cases)
    tabular = MODELS[model].recipe.startswith("classical.")
    return zoo_case(model, sizes[-1 if tabular else 0], headline=False)


HEADLINES = [
    zoo_case("resnet50", "1", 1.25, openblas_target=0.4),
    zoo_case("resnet50", "8", 1.25),
    zoo_case("resnet18", "1", 1.4),
    zoo_case("mobilenetv2", "1", 1.15),
    zoo_case("minilm", "1x16", 1.25),
    zoo_case("minilm", "1x128", 1.25, openblas_target=0.4),
    Case("minilm", "16x64", partial(inputs.sentences, 16, 64), 1.25),
    zoo_case("vit", "1", 1.1),
    zoo_case("whisper-encoder", "1", 1.1),
    zoo_case("resnet50-qdq", "1", 1.1),
    zoo_case("mobilenetv2-qdq", "1", 1.1),
    zoo_case("resnet18-qoperator", "1", 1.2),
    zoo_case("minilm-int8", "1x128", 1.15),
    zoo_case("minilm", "1x128", 1.6, precision="int8"),
    zoo_case("vit", "1", 1.6, precision="int8"),
    zoo_case("distilgpt2", "1x1x64"),
    zoo_case("lstm", "1x64"),
    zoo_case("forest-200", "1000", 3),
    zoo_case("xgboost", "1000", 3),
]
CASES = HEADLINES + [other_case(model) for model in MODELS if all(model != c.model for c in HEADLINES)]
LOAD_CASES = [zoo_case("resnet50", "1", 1.5), zoo_case("minilm", "1x16", 1.5)]
