"""Tiny language models with random weights, as folders in the forms that exporters write.

A token is a byte, or one of SPECIAL. `reference` runs a folder's own file in ONNX Runtime."""

import json
from dataclasses import dataclass
from functools import cache

import numpy as np
import onnx
import onnxruntime
from onnx import TensorProto, helper, numpy_helper

from support.graphs import Graph

SPECIAL = ["<|start|>", "<|end|>"]
START, END = 256, 257
VOCABULARY, WIDTH, HIDDEN, HEADS, KV_HEADS, SIZE, LAYERS = 258, 64, 96, 4, 2, 16, 2
CONTEXT = 512
MS = {"domain": "com.microsoft"}
PASTS = [f"{layer}.{kind}" for layer in range(LAYERS) for kind in ("key", "value")]
TEMPLATE = (
    "{% for m in messages %}<|start|>{{ m.role }}\n{{ m.content }}<|end|>\n{% endfor %}"
    "{% if add_generation_prompt %}<|start|>assistant\n{% endif %}"
)


@dataclass(frozen=True)
class Form:
    attention: str = "written"  # or "grouped", "grouped-outside", "multi-head", "standard"
    files: str = "one"  # or "merged", "separate", "no-past"
    window: int = 0
    alibi: bool = False  # a bias by distance, which pages do not serve
    weights: str = "float"  # or "4-bit", "4-bit-rounded", "dynamic"
    half: bool = False
    gives_positions: bool = True
    one_token: bool = False  # the graph for a past was traced with one token, so it has no causal mask
    context: int = CONTEXT
    seed: int = 0

    @property
    def is_genai(self):
        return self.attention.startswith("grouped")


class DecoderGraph(Graph):
    def __init__(self, form, has_past, outer=None):
        super().__init__(23 if form.attention == "standard" else 21, outer)
        self.form, self.has_past, self.presents = form, has_past, []
        self.dtype = np.float16 if form.half else np.float32
        self.generator = np.random.default_rng(form.seed)
        self.weight_count = 0

    def shared(self, array):
        """Both branches of a merged decoder read the same constant."""
        self.weight_count += 1
        self.constants[f"w{self.weight_count}"] = array
        return f"w{self.weight_count}"

    def weight(self, *shape, scale=1.0):
        return (self.generator.standard_normal(shape) * scale).astype(self.dtype)

    def dense(self, x, inputs, outputs, gain=1.0):
        scale = gain / inputs**0.5
        if self.form.weights == "float":
            return self.MatMul(x, self.shared(self.weight(inputs, outputs, scale=scale)))
        if self.form.weights == "dynamic":
            rounded, step, zero = self.DynamicQuantizeLinear(x, outputs=3)
            weights = self.generator.integers(-63, 64, (inputs, outputs), np.int8)
            sums = self.Cast(self.MatMulInteger(rounded, weights, zero), to=TensorProto.FLOAT)
            return self.Mul(sums, self.Mul(step, scale / 36))
        packed = self.generator.integers(0, 256, (outputs, inputs // 32, 16), np.uint8)
        scales = self.weight(outputs, inputs // 32, scale=scale / 4.6)
        level = 4 if self.form.weights == "4-bit-rounded" else 0
        return self.MatMulNBits(
            x, packed, scales, K=inputs, N=outputs, bits=4, block_size=32, accuracy_level=level, **MS
        )

    def norm(self, x):
        scale = 1 + self.weight(WIDTH, scale=0.1)
        if self.form.is_genai:
            return self.SimplifiedLayerNormalization(x, scale, axis=-1, epsilon=1e-5)
        mean = self.ReduceMean(self.Pow(x, self.dtype(2)), [-1])
        return self.Mul(scale, self.Div(x, self.Sqrt(self.Add(mean, self.dtype(1e-5)))))

    def size_of(self, x, axis):
        return self.Gather(self.Shape(x), np.int64(axis))

    def prepare_places(self):
        form, one = self.form, np.int64(1)
        past = self.size_of("past_key_values.0.key", 2) if self.has_past else np.int64(0)
        total = self.Add(past, self.size_of("input_ids", 1))
        places = self.Range(past, total, one)
        self.positions = "position_ids" if form.gives_positions else self.Unsqueeze(places, [0])
        angles = np.arange(form.context)[:, None] * 100.0 ** -np.linspace(0, 1, SIZE // 2)
        self.tables = [self.constant(f(angles).astype(self.dtype)) for f in (np.cos, np.sin)]
        distance = self.Sub(self.Unsqueeze(places, [1]), self.Range(np.int64(0), total, one))
        seen = self.Cast(self.Unsqueeze("attention_mask", [1, 2]), to=TensorProto.BOOL)
        if not (form.one_token and self.has_past):
            seen = self.And(seen, self.GreaterOrEqual(distance, np.int64(0)))
        if form.window:
            seen = self.And(seen, self.Less(distance, np.int64(form.window)))
        kind = helper.np_dtype_to_tensor_dtype(np.dtype(self.dtype))
        bias = self.Mul(self.Cast(distance, to=kind), self.dtype(-0.2)) if form.alibi else self.dtype(0)
        self.mask = self.Where(seen, bias, np.finfo(self.dtype).min)

    def heads(self, x, count):
        return self.Transpose(
            self.Reshape(self.dense(x, WIDTH, count * SIZE, 1.5), [0, 0, count, SIZE]), perm=[0, 2, 1, 3]
        )

    def side_by_side(self, x):
        return self.Reshape(self.Transpose(x, perm=[0, 2, 1, 3]), [0, 0, -1])

    def rotate(self, x):
        cos, sin = (self.Unsqueeze(self.Gather(table, self.positions), [1]) for table in self.tables)
        first, second = self.Slice(x, [0], [SIZE // 2], [3]), self.Slice(x, [SIZE // 2], [SIZE], [3])
        turned = self.Mul(self.Concat(self.Neg(second), first, axis=-1), self.Concat(sin, sin, axis=-1))
        return self.Add(self.Mul(x, self.Concat(cos, cos, axis=-1)), turned)

    def cached(self, new):
        """The whole cache, with each head repeated for its group."""
        past = f"past_key_values.{PASTS[len(self.presents)]}"
        self.presents.append(self.Concat(past, new, axis=-2) if self.has_past else new)
        batch, length = self.Shape(new, end=1), self.Shape(self.presents[-1], start=2, end=3)
        wide = self.Expand(
            self.Unsqueeze(self.presents[-1], [2]),
            self.Concat(batch, [KV_HEADS, HEADS // KV_HEADS], length, [SIZE], axis=0),
        )
        return self.Reshape(wide, self.Concat(batch, [HEADS], length, [SIZE], axis=0))

    def pasts(self):
        return [f"past_key_values.{name}" for name in PASTS[len(self.presents) :][:2]]

    def attend(self, x):
        q, k, v = (
            self.rotate(self.heads(x, HEADS)),
            self.rotate(self.heads(x, KV_HEADS)),
            self.heads(x, KV_HEADS),
        )
        if self.form.attention == "standard":
            y, *presents = self.Attention(q, k, v, self.mask, *self.pasts(), outputs=3)
            self.presents += presents
            return self.side_by_side(y)
        k, v = self.cached(k), self.cached(v)
        if self.form.attention == "multi-head":
            return self.MultiHeadAttention(
                *map(self.side_by_side, (q, k, v)), "", "", self.mask, num_heads=HEADS, **MS
            )
        scores = self.Mul(self.MatMul(q, self.Transpose(k, perm=[0, 1, 3, 2])), self.dtype(SIZE**-0.5))
        return self.side_by_side(self.MatMul(self.Softmax(self.Add(scores, self.mask), axis=-1), v))

    def attend_in_groups(self, x):
        last = self.Cast(
            self.Sub(self.ReduceSum("attention_mask", [1], keepdims=0), [1]), to=TensorProto.INT32
        )
        total = self.Cast(self.size_of("attention_mask", 1), to=TensorProto.INT32)
        is_inside = self.form.attention == "grouped"
        if is_inside:
            qkv = [self.dense(x, WIDTH, (HEADS + 2 * KV_HEADS) * SIZE, 1.5), "", ""]
        else:
            qkv = [self.dense(x, WIDTH, count * SIZE, 1.5) for count in (HEADS, KV_HEADS, KV_HEADS)]
            qkv[:2] = [self.RotaryEmbedding(part, self.positions, *self.tables, **MS) for part in qkv[:2]]
        y, *presents = self.GroupQueryAttention(
            *qkv,
            *self.pasts(),
            last,
            total,
            *(self.tables if is_inside else []),
            outputs=3,
            num_heads=HEADS,
            kv_num_heads=KV_HEADS,
            do_rotary=int(is_inside),
            local_window_size=self.form.window or -1,
            **MS,
        )
        self.presents += presents
        return y

    def build(self):
        self.prepare_places()
        x = self.Gather(self.shared(self.weight(VOCABULARY, WIDTH)), "input_ids")
        for _ in range(LAYERS):
            mixed = (self.attend_in_groups if self.form.is_genai else self.attend)(self.norm(x))
            x = self.Add(x, self.dense(mixed, WIDTH, WIDTH))
            normal = self.norm(x)
            gate, up = self.dense(normal, WIDTH, HIDDEN), self.dense(normal, WIDTH, HIDDEN)
            x = self.Add(x, self.dense(self.Mul(self.Mul(gate, self.Sigmoid(gate)), up), HIDDEN, WIDTH))
        return [self.dense(self.norm(x), WIDTH, VOCABULARY, 2), *self.presents]


def merged(form):
    g = DecoderGraph(form, True)
    branches = {}
    for name, has_past in (("then_branch", True), ("else_branch", False)):
        branch = DecoderGraph(form, has_past, g)
        outputs = [helper.make_tensor_value_info(x, TensorProto.FLOAT, None) for x in branch.build()]
        branches[name] = helper.make_graph(branch.nodes, name, [], outputs)
    return g, g.If("use_cache_branch", outputs=1 + len(PASTS), **branches)


def decoder_model(form, has_past=True):
    g = DecoderGraph(form, has_past)
    g, results = merged(form) if form.files == "merged" else (g, g.build())
    port, kind = helper.make_tensor_value_info, TensorProto.FLOAT16 if form.half else TensorProto.FLOAT
    inputs = [
        port("input_ids", TensorProto.INT64, ["batch", "new"]),
        port("attention_mask", TensorProto.INT64, ["batch", "all"]),
    ]
    if form.gives_positions and form.attention != "grouped":
        inputs.append(port("position_ids", TensorProto.INT64, ["batch", "new"]))
    size = "kv_cache_dim" if form.is_genai else SIZE
    inputs += [
        port(f"past_key_values.{x}", kind, ["batch", KV_HEADS, "past", size]) for x in PASTS if has_past
    ]
    if form.files == "merged":
        inputs.append(port("use_cache_branch", TensorProto.BOOL, [1]))
    outputs = [port("logits", kind, ["batch", "new", VOCABULARY])]
    outputs += [
        port(f"present.{x}", kind, ["batch", KV_HEADS, "all", size]) for x in PASTS if form.files != "no-past"
    ]
    nodes = g.nodes + [
        helper.make_node("Identity", [x], [y.name]) for x, y in zip(results, outputs, strict=False)
    ]
    if form.is_genai:
        nodes = needed_nodes(nodes, outputs)
    graph = helper.make_graph(
        nodes,
        "decoder",
        inputs,
        outputs,
        [numpy_helper.from_array(x, name) for name, x in g.constants.items()],
    )
    return helper.make_model(
        graph,
        ir_version=10,
        opset_imports=[helper.make_opsetid("", g.opset), helper.make_opsetid("com.microsoft", 1)],
    )


def needed_nodes(nodes, outputs):
    wanted, kept = {output.name for output in outputs}, []
    for node in reversed(nodes):
        if wanted & set(node.output):
            wanted |= set(node.input)
            kept.append(node)
    return kept[::-1]


def byte_tokenizer():
    """GPT-2's spelling of bytes, and no merges."""
    printable = [*range(33, 127), *range(161, 173), *range(174, 256)]
    others = [byte for byte in range(256) if byte not in printable]
    vocabulary = {chr(byte if byte in printable else 256 + others.index(byte)): byte for byte in range(256)}
    level = {"type": "ByteLevel", "add_prefix_space": False, "trim_offsets": False, "use_regex": False}
    flags = {"special": True, "normalized": False, "single_word": False, "lstrip": False, "rstrip": False}
    return {
        "added_tokens": [{"id": 256 + i, "content": text} | flags for i, text in enumerate(SPECIAL)],
        "pre_tokenizer": level,
        "decoder": level,
        "model": {"type": "BPE", "vocab": vocabulary, "merges": []},
    }


def file_name(form):
    names = {"merged": "decoder_model_merged.onnx", "separate": "decoder_with_past_model.onnx"}
    return "built.onnx" if form.is_genai else names.get(form.files, "model.onnx")


def write_decoder(folder, form, template=TEMPLATE, **defaults):
    folder.mkdir(parents=True, exist_ok=True)
    files = {"tokenizer.json": byte_tokenizer(), "tokenizer_config.json": {"eos_token": SPECIAL[1]}}
    if form.is_genai:
        decoder = {"filename": file_name(form), "head_size": SIZE}
        model = {"context_length": form.context, "eos_token_id": END, "decoder": decoder}
        files["genai_config.json"] = {"model": model, "search": defaults}
    else:
        files["config.json"] = {
            "architectures": ["LlamaForCausalLM"],
            "max_position_embeddings": form.context,
        }
        files["generation_config.json"] = {"eos_token_id": [END]} | defaults
    for name, content in files.items():
        (folder / name).write_text(json.dumps(content))
    if template:
        (folder / "chat_template.jinja").write_text(template)
    if form.files == "separate":
        onnx.save(decoder_model(form, False), folder / "decoder_model.onnx")
    onnx.save(decoder_model(form, form.files != "no-past"), folder / file_name(form))
    return folder


@cache
def session_of(form):
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = 1, 3
    has_past = form.files not in ("no-past", "separate")
    return onnxruntime.InferenceSession(decoder_model(form, has_past).SerializeToString(), options)


def whole_text_feeds(form, tokens):
    empty = np.zeros((1, KV_HEADS, 0, SIZE), np.float16 if form.half else np.float32)
    feeds = {
        "input_ids": np.array([tokens]),
        "attention_mask": np.ones((1, len(tokens)), np.int64),
        "position_ids": np.arange(len(tokens))[None],
        "use_cache_branch": np.array([False]),
    }
    return {port.name: feeds.get(port.name, empty) for port in session_of(form).get_inputs()}


def reference(form, tokens):
    """The log probabilities after each token, from one run on the whole text."""
    logits = session_of(form).run(["logits"], whole_text_feeds(form, tokens))[0][0].astype(np.float64)
    return logits - np.logaddexp.reduce(logits, axis=1, keepdims=True)


def token_id(spelling):
    """Of a token as /v1/completions spells it."""
    if spelling in SPECIAL:
        return 256 + SPECIAL.index(spelling)
    return int(spelling[-2:], 16) if spelling.startswith("bytes:") else ord(spelling)
