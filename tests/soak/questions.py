"""What the soak asks each model, with the answers from ONNX Runtime or numpy."""

import dataclasses

import numpy as np
from support.models import run_ort
from support.paths import DEMO
from zoo import inputs
from zoo.catalog import MODELS, model_path
from zoo.oracle import expected_outputs

from server import samples

DIGITS = DEMO / "digits/1/model.onnx"
ROWS = 200
TABULAR = {
    "forest-multiclass": inputs.table(ROWS),
    "boosted-regressor": inputs.table(ROWS),
    "xgboost-multiclass": inputs.table(ROWS, missing=0.1),
    "svm": inputs.table(ROWS),
    "columns": inputs.customers(ROWS),
    "tfidf": inputs.documents(ROWS),
}
SENTENCE_LENGTHS = 2, 3, 5, 8, 13, 21

BUILT = {
    "plus": samples.plus(1),
    "spin": samples.spin(),
    "words": samples.parse("g (string[N, L] x) => (string[N, L] y) { y = StringConcat(x, x) }"),
    "branches": samples.parse("""g (float[N, L] x) => (float[N, L] y) {
        total = ReduceSum<keepdims = 0>(x)
        zero = Constant<value_float = 0.0>()
        positive = Greater(total, zero)
        y = If(positive) <then_branch = a () => (float[N, L] twice) { twice = Add(x, x) },
                          else_branch = b () => (float[N, L] minus) { minus = Neg(x) }> }"""),
}


@dataclasses.dataclass
class Question:
    model: str
    feeds: dict
    expected: dict
    margins: dict = dataclasses.field(default_factory=dict)  # by output; the others must be exact

    def check(self, outputs):
        assert outputs.keys() == self.expected.keys(), (self.model, list(outputs))
        for name, want in self.expected.items():
            got, margin = outputs[name], self.margins.get(name)
            assert got.shape == want.shape, (self.model, name, got.shape, want.shape)
            right = got == want if margin is None else abs(got - want) <= margin
            assert right.all(), f"{self.model} answered {name} = {got}, not {want}, to {self.feeds}"

    def some_rows(self, rng, most):
        """Requests that differ show a reply that went to the wrong client."""
        chosen = rng.integers(len(next(iter(self.feeds.values()))), size=rng.integers(1, most + 1))
        feeds, expected = (
            {name: x[chosen] for name, x in part.items()} for part in (self.feeds, self.expected)
        )
        return Question(self.model, feeds, expected, self.margins)


def with_margins(model, feeds, outputs, tolerance):
    tensors = {
        name: np.float32([list(row.values()) for row in y]) if isinstance(y, list) else y
        for name, y in outputs.items()
    }
    margins = {name: tolerance * abs(y).max() for name, y in tensors.items() if y.dtype.kind == "f"}
    return Question(model, feeds, tensors, margins)


def zoo_question(name, feeds):
    return with_margins(name, feeds, expected_outputs(name, feeds), MODELS[name].tolerance)


def plus(rng, most_rows=8):
    x = rng.integers(1000, size=(rng.integers(1, most_rows), 2)).astype(np.float32)
    return Question("plus", {"x": x}, {"y": x + 1})


def large_plus(rng):
    return plus(rng, most_rows=5000)


def branches(rng):
    """It has more shapes than a model keeps plans."""
    x = rng.integers(-99, 100, size=rng.integers(1, 20, size=2)).astype(np.float32)
    return Question("branches", {"x": x}, {"y": 2 * x if x.sum() > 0 else -x})


def words(rng):
    x = rng.choice(["", "a", "São Paulo", '"\\\n', "東京" * 40], rng.integers(1, 5, size=2)).astype(object)
    return Question("words", {"x": x}, {"y": x + x})


class Questions:
    """`files` has the models by name. Without transformers, it suits a run of a few seconds."""

    def __init__(self, transformers):
        pixels = {"pixels": inputs.integers(0, 17, ROWS, 64).astype(np.float32)}
        outputs = dict(zip(["digit", "probabilities"], run_ort(DIGITS, pixels), strict=True))
        self.tables = [with_margins("digits", pixels, outputs, 1e-4)]
        self.tables += [zoo_question(name, feeds) for name, feeds in TABULAR.items()]
        self.files = {"digits": DIGITS} | {name: model_path(name) for name in TABULAR}
        self.weights = {self.table: 50, plus: 20, large_plus: 2, branches: 15, words: 10}
        if transformers:
            texts = [inputs.sentences(8, length, padded=True, seed=length) for length in SENTENCE_LENGTHS]
            self.sentences = [zoo_question("minilm", feeds) for feeds in texts]
            self.quantized = [zoo_question("minilm-int8", {n: x[:1] for n, x in f.items()}) for f in texts]
            self.files |= {name: model_path(name) for name in ("minilm", "minilm-int8")}
            self.weights |= {self.sentence: 2, self.quantized_sentence: 1}

    def table(self, rng):
        return pick(rng, self.tables).some_rows(rng, pick(rng, [1, 4, 40]))

    def sentence(self, rng):
        return pick(rng, self.sentences).some_rows(rng, 2)

    def quantized_sentence(self, rng):
        """Whole, since its scales come from all rows."""
        return pick(rng, self.quantized)

    def draw(self, rng):
        return pick_weighted(rng, self.weights)(rng)


def pick(rng, choices):
    return choices[rng.integers(len(choices))]


def pick_weighted(rng, weights):
    shares = np.float64(list(weights.values()))
    return list(weights)[rng.choice(len(shares), p=shares / shares.sum())]
