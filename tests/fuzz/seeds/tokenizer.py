import json
import struct
from base64 import b64encode

from text.tokenizer_cases import GENERATED, PIECES, random_texts, stage, tokenizer_file


def with_few_tokens(model):
    """So that mutations fall on the stages."""
    if isinstance(model["vocab"], list):
        return model | {"vocab": model["vocab"][:20]}
    tokens = ["<unk>", "<s>", "</s>", "a", "e", "t", "h", "▁", "Ġ", "##e", "<0xC3>", "<0xA9>", "th", "the"]
    merges = {"merges": ["t h", ["th", "e"]], "continuing_subword_prefix": None} if "merges" in model else {}
    return model | {"vocab": {token: i for i, token in enumerate(tokens)}} | merges


def charsmap():
    """One rule, from the byte 1 to 'é'."""
    units = [0, 3 << 10 | 1 << 8 | 1, 1 << 31]
    return b64encode(struct.pack("<4I", 12, *units) + "é\0".encode()).decode()


def seeds():
    files = [
        *GENERATED.values(),
        tokenizer_file(PIECES, stage("Precompiled", precompiled_charsmap=charsmap())),
    ]
    for file, text in zip(files, random_texts(0, len(files)), strict=True):
        small = json.dumps(file | {"model": with_few_tokens(file["model"])}, ensure_ascii=False)
        yield f"{small}\0the é\x01 a tea, then the rest {text[:60]}".encode()
