"""Tiny models in folders as the Hugging Face hub has them, and their answers by ONNX Runtime and NumPy."""

import io
import json
import shutil

import numpy as np
import onnxruntime
from onnx import TensorProto, helper, numpy_helper
from PIL import Image

from support.graphs import Graph

WIDTH, POSITIONS = 8, 40
WORDS = "a the cat dog sat on mat in paris rome is big query passage new york : , ."
LETTERS = "abcdefghijklmnopqrstuvwxyz"
MEAN, DEVIATION = [0.4, 0.5, 0.6], [0.2, 0.3, 0.25]


def write_files(folder, files):
    """Contents are bytes, a path to copy, or anything else as JSON."""
    for name, content in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        if hasattr(content, "exists"):
            shutil.copyfile(content, folder / name)
        else:
            (folder / name).write_bytes(
                content if isinstance(content, bytes) else json.dumps(content).encode()
            )
    return folder


def serialize(g, inputs, outputs, metadata=None):
    """`inputs` maps a name to (type, shape), and `outputs` to (value, shape)."""
    nodes = g.nodes + [helper.make_node("Identity", [value], [name]) for name, (value, _) in outputs.items()]
    graph = helper.make_graph(
        nodes,
        "task",
        [helper.make_tensor_value_info(name, *declared) for name, declared in inputs.items()],
        [
            helper.make_tensor_value_info(name, TensorProto.FLOAT, shape)
            for name, (_, shape) in outputs.items()
        ],
        [numpy_helper.from_array(value, name) for name, value in g.constants.items()],
    )
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=8)
    helper.set_model_props(model, metadata or {})
    return model.SerializeToString()


def session_of(folder):
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    return onnxruntime.InferenceSession(folder / "model.onnx", options)


def softmax(x):
    powers = np.exp(x - x.max(-1, keepdims=True))
    return powers / powers.sum(-1, keepdims=True)


def unit(x):
    return x / np.linalg.norm(x, axis=-1, keepdims=True)


def small_tokenizer():
    """WordPiece, as BERT has it."""
    special = ["[PAD]", "[UNK]", "[CLS]", "[SEP]"]
    pieces = dict.fromkeys([*special, *WORDS.split(), *LETTERS, *(f"##{letter}" for letter in LETTERS)])
    flags = {"single_word": False, "lstrip": False, "rstrip": False, "normalized": False, "special": True}
    return {
        "version": "1.0",
        "added_tokens": [{"id": i, "content": token} | flags for i, token in enumerate(special)],
        "normalizer": {
            "type": "BertNormalizer",
            "clean_text": True,
            "handle_chinese_chars": True,
            "strip_accents": None,
            "lowercase": True,
        },
        "pre_tokenizer": {"type": "BertPreTokenizer"},
        "post_processor": {"type": "BertProcessing", "cls": ["[CLS]", 2], "sep": ["[SEP]", 3]},
        "decoder": {"type": "WordPiece", "prefix": "##", "cleanup": True},
        "model": {
            "type": "WordPiece",
            "unk_token": "[UNK]",
            "continuing_subword_prefix": "##",
            "max_input_chars_per_word": 100,
            "vocab": {piece: i for i, piece in enumerate(pieces)},
        },
    }


def encoder(head, classes=0, style="bert", vocabulary=128, quirk=None):
    """One layer of attention. The heads are "tokens", "sentence", "sequence" and "tags".

    The quirks are "fixed" (one length), "int8" (a scale from the whole batch), "leaky" (a mean that ignores
    the mask), "defaults" (an optional input, which rules out packed rows) and "leaky defaults".
    """
    random, g = np.random.default_rng(1), Graph()

    def weights(*shape):
        return random.normal(0, 0.6, shape).astype(np.float32)

    shape = ["batch", POSITIONS if quirk == "fixed" else "length"]
    names = ["input_ids", "attention_mask"] + ["token_type_ids"] * (style == "bert")
    inputs = dict.fromkeys(names, (TensorProto.INT64, shape))
    if style == "bert":
        positions = g.Range(0, g.Gather(g.Shape("input_ids"), 1), 1)
    else:
        real = g.Cast(g.Not(g.Equal("input_ids", 1)), to=TensorProto.INT64)
        positions = g.Add(g.Mul(g.CumSum(real, 1), real), 1)
    table = weights(POSITIONS + 2 * (style != "bert"), WIDTH)
    x = g.Add(g.Gather(weights(vocabulary, WIDTH), "input_ids"), g.Gather(table, positions))
    if style == "bert":
        x = g.Add(x, g.Gather(weights(2, WIDTH), "token_type_ids"))
    if quirk == "int8":
        x = g.DequantizeLinear(*g.DynamicQuantizeLinear(x, outputs=3))
    if quirk in ("leaky", "leaky defaults"):
        x = g.Add(x, g.ReduceMean(x, axes=[1]))
    if quirk in ("defaults", "leaky defaults"):
        inputs["gain"] = (TensorProto.FLOAT, [])
        g.constants["gain"] = np.array(1.5, np.float32)
        x = g.Mul(x, "gain")
    query, key, value = (g.MatMul(x, weights(WIDTH, WIDTH)) for _ in range(3))
    hidden = g.Mul(g.Sub(1.0, g.Cast(g.Unsqueeze("attention_mask", [1]), to=TensorProto.FLOAT)), -1e9)
    scores = g.Add(g.Mul(g.MatMul(query, g.Transpose(key, perm=[0, 2, 1])), 0.2), hidden)
    x = g.LayerNormalization(g.Add(x, g.MatMul(g.Softmax(scores), value)), weights(WIDTH), weights(WIDTH))
    outputs = {"last_hidden_state": (x, [*shape, WIDTH])}
    if head == "sentence":
        pooled = g.LpNormalization(g.Tanh(g.Gather(x, 1, axis=1)))
        outputs = {"token_embeddings": (x, [*shape, WIDTH]), "sentence_embedding": (pooled, ["batch", WIDTH])}
    elif head == "sequence":
        outputs = {"logits": (g.MatMul(g.Gather(x, 0, axis=1), weights(WIDTH, classes)), ["batch", classes])}
    elif head == "tags":
        outputs = {"logits": (g.MatMul(x, weights(WIDTH, classes)), [*shape, classes])}
    return serialize(g, inputs, outputs)


def text_files(head, labels=(), style="bert", tokenizer=None, vocabulary=128, quirk=None, **config):
    ending = {"sequence": "ForSequenceClassification", "tags": "ForTokenClassification"}.get(head, "Model")
    config |= {
        "architectures": [f"Some{ending}"],
        "model_type": style,
        "pad_token_id": int(style != "bert"),
        "max_position_embeddings": POSITIONS + 2 * (style != "bert"),
    }
    return {
        "model.onnx": encoder(head, len(labels), style, vocabulary, quirk),
        "config.json": config | ({"id2label": dict(enumerate(labels))} if labels else {}),
        "tokenizer.json": tokenizer or small_tokenizer(),
    }


def sentence_files(pooling, *later):
    """`later` are the names of the modules after the pooling."""
    names = ["Transformer", "Pooling", *later]
    listed = [
        {"idx": i, "path": f"{i}_{name}" if i else "", "type": f"sentence_transformers.models.{name}"}
        for i, name in enumerate(names)
    ]
    return {"modules.json": listed, "1_Pooling/config.json": pooling}


def dense_files(path, weight, bias):
    index, data = {}, b""
    for name, array in (("linear.bias", bias), ("linear.weight", weight)):
        offsets = [len(data), len(data) + array.nbytes]
        index[name] = {"dtype": f"F{array.itemsize * 8}", "shape": array.shape, "data_offsets": offsets}
        data += array.tobytes()
    header = json.dumps(index).encode()
    config = {"in_features": weight.shape[1], "out_features": len(weight), "bias": True}
    return {
        f"{path}/config.json": config | {"activation_function": "torch.nn.modules.activation.Tanh"},
        f"{path}/model.safetensors": len(header).to_bytes(8, "little") + header + data,
    }


def photo_files(labels, **preprocessor):
    """A classifier that looks at 4 by 4 patches of 32 by 32 pixels."""
    random, g = np.random.default_rng(2), Graph()
    patches = g.Flatten(g.AveragePool("pixel_values", kernel_shape=[8, 8], strides=[8, 8]))
    logits = g.MatMul(patches, random.normal(0, 0.3, (48, len(labels))).astype(np.float32))
    inputs = {"pixel_values": (TensorProto.FLOAT, ["batch", 3, 32, 32])}
    config = {"architectures": ["ViTForImageClassification"], "model_type": "vit"}
    recipe = {
        "image_processor_type": "ViTImageProcessor",
        "size": 32,
        "image_mean": MEAN,
        "image_std": DEVIATION,
    }
    return {
        "model.onnx": serialize(g, inputs, {"logits": (logits, ["batch", len(labels)])}),
        "config.json": config | {"id2label": dict(enumerate(labels))},
        "preprocessor_config.json": recipe | preprocessor,
    }


def constant_detector(outputs, size, metadata=None, with_mask=False):
    """Gives these arrays for any photo, provided that the mask is all ones."""
    g = Graph()
    inputs = {"pixel_values": (TensorProto.FLOAT, [1, 3, *size])}
    zero = g.Mul(g.ReduceMean("pixel_values", keepdims=0), 0.0)
    if with_mask:
        inputs["pixel_mask"] = (TensorProto.INT64, [1, *size])
        zero = g.Add(zero, g.Sub(g.ReduceMin(g.Cast("pixel_mask", to=TensorProto.FLOAT), keepdims=0), 1.0))
    arrays = {name: np.asarray(array, np.float32)[None] for name, array in outputs.items()}
    return serialize(g, inputs, {name: (g.Add(zero, x), x.shape) for name, x in arrays.items()}, metadata)


def photo(seed=0, size=(90, 60)):
    coarse = np.random.default_rng(seed).integers(0, 256, (4, 5, 3), np.uint8)
    return Image.fromarray(coarse).resize(size, Image.Resampling.BICUBIC)


def file_of(image, kind="JPEG", **options):
    file = io.BytesIO()
    image.save(file, kind, **options)
    return file.getvalue()
