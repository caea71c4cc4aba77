"""Whisper's shape at a toy's size, with random weights, as folders in the forms that exporters write.

A token is a byte, one merge, one of MARKERS, or a timestamp."""

import json
from dataclasses import dataclass

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper
from support.graphs import Graph

MARKERS = ["endoftext", "startoftranscript", "en", "de", "fr", "translate", "transcribe"]
MARKERS += ["startoflm", "startofprev", "nospeech", "notimestamps"]
ID = {name: 257 + i for i, name in enumerate(MARKERS)}
END, FIRST_TIME = ID["endoftext"], ID["notimestamps"] + 1
VOCABULARY = FIRST_TIME + 1501
WIDTH, HEADS, SIZE, LAYERS, STATES = 32, 2, 16, 2, 100
ALPHABET = b"abcdefghijklmnopqrstuvwxyz .&<#\n"
KINDS = [(layer, kind) for layer in range(LAYERS) for kind in ("key", "value")]
FLOAT, INT64 = TensorProto.FLOAT, TensorProto.INT64
MS = {"domain": "com.microsoft"}
port = helper.make_tensor_value_info


@dataclass(frozen=True)
class Toy:
    files: str = "merged"  # or "separate", "no-past", "genai"
    gain: float = 8  # of the logits: a small one leaves it unsure
    hush: float = -50  # the bias of <|nospeech|>
    stutter: float = 0  # that of one letter
    script: tuple[int, ...] = ()  # what it says whatever it hears, when it is given no earlier text
    is_multilingual: bool = True
    bins: int = 80
    context: int = 48

    @property
    def barred(self):
        """Optimum's folder lists them, and for GenAI's they are Whisper's signs of what is not speech."""
        if self.files == "genai":
            return [*b'"#()*+/:;<=>@[\\]^_`{|}~', 0xE2, 256]
        return [*b"e#"]


def cache_name(toy, tense, layer, kind, side):
    if toy.files == "genai":
        return f"{tense}_{kind}_{'self' if side == 'decoder' else 'cross'}_{layer}"
    return f"{'past_key_values' if tense == 'past' else tense}.{layer}.{side}.{kind}"


def cache_ports(toy, tense, side):
    shape = ["batch", HEADS, f"{tense}_{side}_length", SIZE]
    return [port(cache_name(toy, tense, *kind, side), FLOAT, shape) for kind in KINDS]


class ToyGraph(Graph):
    def __init__(self, toy, outer=None):
        super().__init__(21, outer)
        self.toy = toy

    def weight(self, name, *shape, scale=1.0):
        """A name has the same numbers in every file."""
        self.constants[name] = np.random.default_rng(list(name.encode())).normal(0, scale, shape).astype("f")
        return name

    def dense(self, x, name, inputs=WIDTH, outputs=WIDTH, gain=1.0):
        return self.MatMul(x, self.weight(name, inputs, outputs, scale=gain / inputs**0.5))

    def norm(self, x):
        return self.LayerNormalization(x, np.ones(WIDTH, np.float32))

    def heads(self, x):
        return self.Transpose(self.Reshape(x, [0, 0, HEADS, SIZE]), perm=[0, 2, 1, 3])

    def encode(self, features):
        pooled = self.ReduceMean(self.Reshape(features, [0, 0, STATES, -1]), [3], keepdims=0)
        return self.norm(self.dense(self.Transpose(pooled, perm=[0, 2, 1]), "ear", self.toy.bins))

    def encoder_keys(self, states):
        return [self.heads(self.dense(states, f"cross{layer}{kind}")) for layer, kind in KINDS]

    def attend(self, q, k, v, mask=None):
        scores = self.Mul(self.MatMul(self.heads(q), self.Transpose(k, perm=[0, 1, 3, 2])), SIZE**-0.5)
        if mask:
            scores = self.Add(scores, self.Slice(mask, [0], self.Shape(k, start=2, end=3), [1]))
        mixed = self.MatMul(self.Softmax(scores, axis=-1), v)
        return self.Reshape(self.Transpose(mixed, perm=[0, 2, 1, 3]), [0, 0, -1])

    def attend_to_past(self, x, layer, pasts, mask):
        q, *new = (self.dense(x, f"self{layer}{kind}") for kind in ("query", "key", "value"))
        if self.toy.files == "genai":
            options = {"num_heads": HEADS, "unidirectional": 1, "outputs": 3}
            return self.MultiHeadAttention(q, *new, "", "", "", *pasts, **options, **MS)
        cache = [self.heads(part) for part in new]
        if pasts:
            cache = [self.Concat(past, part, axis=-2) for past, part in zip(pasts, cache, strict=True)]
        return self.attend(q, *cache, mask), *cache

    def biases(self):
        """By position."""
        toy, bias = self.toy, np.full(VOCABULARY, -100, np.float32)
        bias[[*ALPHABET, END, ID["en"], ID["de"], ID["fr"]]] = 0
        bias[[ID["en"], ID["de"], ID["fr"]]] = -60
        bias[FIRST_TIME::25] = -toy.gain * np.linspace(0, 1, 61)
        bias[ID["nospeech"]], bias[ord("a")] = toy.hush, toy.stutter
        table = np.tile(bias, (toy.context, 1))
        for position, token in enumerate(toy.script, 2):
            table[position, token] = 1000
        return table

    def decode(self, pasts, keys):
        """Returns the logits and the presents."""
        zero, one = np.int64(0), np.int64(1)
        past = self.Gather(self.Shape(pasts[0]), np.int64(2)) if pasts else zero
        total = self.Add(past, self.Gather(self.Shape("input_ids"), one))
        places, mask, presents = self.Range(past, total, one), None, []
        if self.toy.files != "genai":
            seen = self.LessOrEqual(self.Range(zero, total, one), self.Unsqueeze(places, [1]))
            mask = self.Where(seen, 0.0, float("-inf"))
        x = self.Gather(self.weight("words", VOCABULARY, WIDTH, scale=1.5), "input_ids")
        x = self.Add(x, self.Gather(self.weight("places", self.toy.context, WIDTH, scale=2.5), places))
        for layer in range(LAYERS):
            pair = slice(2 * layer, 2 * layer + 2)
            mixed, *cache = self.attend_to_past(self.norm(x), layer, pasts[pair], mask)
            presents += cache
            x = self.Add(x, self.dense(mixed, f"self{layer}out"))
            q = self.dense(self.norm(x), f"cross{layer}query", gain=3)
            if self.toy.files == "genai":
                heard = self.MultiHeadAttention(q, *keys[pair], num_heads=HEADS, **MS)
            else:
                heard = self.attend(q, *keys[pair])
            x = self.Add(x, self.dense(heard, f"cross{layer}out"))
        logits = self.dense(self.norm(x), "head", outputs=VOCABULARY, gain=self.toy.gain)
        return [self.Add(logits, self.Gather(self.biases(), places)), *presents]

    def first_step(self):
        keys = self.encoder_keys("encoder_hidden_states")
        return self.decode([], keys) + keys

    def later_step(self):
        pasts, keys = (
            [x.name for x in cache_ports(self.toy, "past", side)] for side in ("decoder", "encoder")
        )
        return self.decode(pasts, keys)

    def as_branch(self, results):
        return helper.make_graph(self.nodes, self.name("branch"), [], [port(x, FLOAT, None) for x in results])

    def as_model(self, inputs, results, outputs):
        names = [helper.make_node("Identity", [x], [y.name]) for x, y in zip(results, outputs, strict=True)]
        weights = [numpy_helper.from_array(x, name) for name, x in self.constants.items()]
        opsets = [helper.make_opsetid("", self.opset), helper.make_opsetid("com.microsoft", 1)]
        graph = helper.make_graph(self.nodes + names, "whisper", inputs, outputs, weights)
        return helper.make_model(graph, ir_version=10, opset_imports=opsets)


def encoder_model(toy):
    g, is_genai = ToyGraph(toy), toy.files == "genai"
    features = port("audio_features" if is_genai else "input_features", FLOAT, ["batch", toy.bins, 3000])
    results = [g.encode(features.name)]
    outputs = [port("hidden_states" if is_genai else "last_hidden_state", FLOAT, ["batch", STATES, WIDTH])]
    if is_genai:
        results += g.encoder_keys(results[0])
        outputs += cache_ports(toy, "present", "encoder")
    return g.as_model([features], results, outputs)


def decoder_model(toy, step):
    """For the "first" step, the "later" ones, "both", or the "whole" text at each."""
    g = ToyGraph(toy)
    inputs = [port("input_ids", TensorProto.INT32 if toy.files == "genai" else INT64, ["batch", "new"])]
    outputs = [port("logits", FLOAT, ["batch", "new", VOCABULARY]), *cache_ports(toy, "present", "decoder")]
    if step != "later":
        inputs.append(port("encoder_hidden_states", FLOAT, ["batch", "states", WIDTH]))
        outputs += cache_ports(toy, "present", "encoder")
    if step in ("later", "both"):
        inputs += cache_ports(toy, "past", "decoder") + cache_ports(toy, "past", "encoder")
    if step == "whole":
        return g.as_model(inputs, g.first_step()[:1], outputs[:1])
    if step != "both":
        return g.as_model(inputs, g.first_step() if step == "first" else g.later_step(), outputs)
    first, later = ToyGraph(toy, g), ToyGraph(toy, g)
    nothing = np.zeros((0, HEADS, 1, SIZE), np.float32)
    results = g.If(
        "use_cache_branch",
        outputs=len(outputs),
        then_branch=later.as_branch(later.later_step() + [later.Identity(nothing) for _ in KINDS]),
        else_branch=first.as_branch(first.first_step()),
    )
    return g.as_model([*inputs, port("use_cache_branch", TensorProto.BOOL, [1])], results, outputs)


def tokenizer():
    """GPT-2's spelling of bytes. As in Whisper's, a space joins the first byte of a musical sign."""
    printable = [*range(33, 127), *range(161, 173), *range(174, 256)]
    unprintable = sorted(set(range(256)) - set(printable))
    spelled = {chr(byte): byte for byte in printable} | {chr(256 + i): b for i, b in enumerate(unprintable)}
    added = [(f"<|{name}|>", True) for name in MARKERS] + [("<|0.00|>", False)]
    stage = {"type": "ByteLevel", "add_prefix_space": False, "trim_offsets": False, "use_regex": False}
    flags = dict.fromkeys(["normalized", "single_word", "lstrip", "rstrip"], False)
    return {
        "added_tokens": [
            {"id": END + i, "content": text, "special": special} | flags
            for i, (text, special) in enumerate(added)
        ],
        "pre_tokenizer": stage,
        "decoder": stage,
        "model": {"type": "BPE", "vocab": spelled | {"Ġâ": 256}, "merges": ["Ġ â"]},
    }


def write_toy(folder, toy, below=".", variant="", **generation):
    (folder / below).mkdir(parents=True, exist_ok=True)
    configs = {"tokenizer": tokenizer()}
    if toy.files == "genai":
        graphs = {"ear": encoder_model(toy), "mouth": decoder_model(toy, "later")}
        files = {"encoder": {"filename": "ear.onnx"}, "decoder": {"filename": "mouth.onnx"}}
        configs["genai_config"] = {"model": {"type": "whisper", "context_length": toy.context} | files}
    else:
        steps = {
            "merged": {"decoder_model_merged": "both"},
            "separate": {"decoder_model": "first", "decoder_with_past_model": "later"},
            "no-past": {"decoder_model": "whole"},
        }[toy.files]
        graphs = {"encoder_model": encoder_model(toy)} | {n: decoder_model(toy, s) for n, s in steps.items()}
        configs["config"] = {"model_type": "whisper", "max_target_positions": toy.context}
        stated = {"is_multilingual": toy.is_multilingual, "suppress_tokens": toy.barred}
        configs["generation_config"] = stated | generation
    for name, config in configs.items():
        (folder / f"{name}.json").write_text(json.dumps(config))
    for name, graph in graphs.items():
        onnx.save(graph, folder / below / f"{name}{variant}.onnx")
    return folder
