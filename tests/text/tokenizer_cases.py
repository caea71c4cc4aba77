"""Generated texts, and tokenizer.json files that between them have every stage."""

import json
import random
import unicodedata
from collections import Counter
from itertools import pairwise

from support.hub import hub_file

HUB = {
    "minilm": "sentence-transformers/all-MiniLM-L6-v2",
    "bert-cased": "google-bert/bert-base-cased",
    "bert-multilingual": "google-bert/bert-base-multilingual-cased",
    "gpt2": "openai-community/gpt2",
    "roberta": "FacebookAI/roberta-base",
    "xlm-roberta": "FacebookAI/xlm-roberta-base",
    "t5": "google-t5/t5-small",
    "smollm2": "HuggingFaceTB/SmolLM2-135M-Instruct",
    "whisper": "openai/whisper-tiny",
}
PROSE = """The quick brown fox doesn't jump; they'll say I'M unbelievably tokenized, we've 1234567 or 3.14 $5
e-mail x_1 (aaaa) ... ?! naïve Ångström İstanbul STRASSE straße ΟΔΥΣΣΕΥΣ Привет мир
你好，世界。 東京タワーへ行きます
한국어 문장 مرحبا بالعالم שָׁלוֹם नमस्ते क्षत्रिय สวัสดีครับ Tiếng Việt
ﬁne ｆｕｌｌ ½ x² Ⅻ ㍿ 'ſ 👍🏽 👨‍👩‍👧 🇫🇷 ❤️
ababab do not ## ##ing ▁ ▁the Ġ </w> | helloWorld"""  # noqa: RUF001
WORDS = PROSE.split()
SPACES = [" "] * 12 + [
    "",
    "",
    "",
    "  ",
    "    ",
    "\n",
    "\r\n",
    "\n\n ",
    " \n",
    "\t",
    "\xa0",
    "\u3000",
    "\u2028",
    "\x85",
]
ODDITIES = "\x00\x01\x0b\x1f\x7f\xad\u180e\u200b\u200d\u202e\ufeff\ufffd\ue000"
ODDITIES += "\u0301\u0323\u0345\u0334\u0600\u1100\u1161\u11a8\ufdfa"
BLOCKS = [
    (0x20, 0x7F),
    (0xA0, 0x250),
    (0x300, 0x370),
    (0x370, 0x1100),
    (0x1100, 0x3400),
    (0xA000, 0xD800),
    (0xF900, 0x10000),
    (0x10000, 0x20000),
    (0x20000, 0x110000),
]
ADDED = [
    "<s>",
    "</s>",
    "<unk>",
    "<mask>",
    "[MASK]",
    "[SEP]",
    "<|endoftext|>",
    "<|im_start|>",
    "<extra_id_1>",
    "<|0.02|>",
    "<left>",
    "<right>",
    "Word",
    "<s>x",
    "<|",
]


def is_old(character):
    """Both releases of the library agree on it, as do all of their stages."""
    return (
        unicodedata.ucd_3_2_0.category(character) == unicodedata.category(character) != "Cn"
        and character != "\u166d"
    )


def random_text(rng, only_old=False):
    parts = []
    for _ in range(rng.choice([0, 1, 2, 5, 12, 30])):
        kind, block = rng.random(), rng.choice(BLOCKS)
        if kind < 0.55:
            part = rng.choice(WORDS) * rng.choice([1] * 12 + [2, 30])
        elif kind < 0.65:
            part = rng.choice(ADDED)
        elif kind < 0.75:
            part = "".join(rng.choices(ODDITIES, k=rng.choice([1, 1, 2, 4])))
        elif kind < 0.77:
            part = "".join(chr(rng.randrange(0x300, 0x34F)) for _ in range(20))
        else:
            part = "".join(chr(rng.randrange(*block)) for _ in range(rng.randint(1, 5)))
            part = "".join(filter(is_old, part)) if only_old else part
        parts += [rng.choice(SPACES), part]
    return "".join([*parts[rng.random() < 0.8 :], rng.choice(["", "", *SPACES[12:]])])


def random_texts(seed, count, only_old=False):
    rng = random.Random(seed)
    return [random_text(rng, only_old) for _ in range(count)]


def stage(kind, **fields):
    return {"type": kind, **fields}


def added(content, special=True, **flags):
    unset = dict.fromkeys(["single_word", "lstrip", "rstrip", "normalized"], False)
    return {"content": content, "special": special} | unset | flags


PRINTABLE = [*range(0x21, 0x7F), *range(0xA1, 0xAD), *range(0xAE, 0x100)]
ALPHABET = {byte: chr(byte) for byte in PRINTABLE}
ALPHABET |= {byte: chr(0x100 + i) for i, byte in enumerate(b for b in range(256) if b not in PRINTABLE)}
BYTE_TOKENS = [f"<0x{byte:02X}>" for byte in range(256)]
CONTROL = ["<unk>", "<s>", "</s>"]


def numbered(tokens):
    return {token: i for i, token in enumerate(dict.fromkeys(tokens))}


def bpe(spell=lambda word: "▁" + word, base=BYTE_TOKENS, prefix="", suffix="", extra=(), **options):
    """Learns merges from the prose."""
    words = [list(spell(word)) for word in [*WORDS[::2], *WORDS[:30], "   ", "\n\n", "of the"]]
    words = [[word[0], *(prefix + c for c in word[1:])] for word in words]
    words = [[*word[:-1], word[-1] + suffix] for word in words]
    tokens, merges = [*CONTROL, *base, *(c for word in words for c in word), *extra], []
    for _ in range(160):
        (left, right), _ = Counter(pair for word in words for pair in pairwise(word)).most_common(1)[0]
        merges.append([left, right])
        tokens.append(left + right[len(prefix) :])
        for word in words:
            for i in range(len(word)):
                if word[i : i + 2] == [left, right]:
                    word[i : i + 2] = tokens[-1:]
    options |= {"continuing_subword_prefix": prefix or None, "end_of_word_suffix": suffix or None}
    return stage("BPE", vocab=numbered(tokens), merges=merges, **options)


def in_alphabet(word):
    return "".join(ALPHABET[byte] for byte in f" {word}".encode())


def unigram(base=(), **options):
    rng = random.Random(1)
    pieces = [f"▁{word}"[start:][: rng.randint(1, 5)] for word in WORDS for start in range(len(word) + 1)]
    rows = [[piece, -rng.randint(8, 80) / 8] for piece in dict.fromkeys(["▁", *base, *pieces])]
    return stage("Unigram", vocab=[[token, 0.0] for token in CONTROL] + rows, unk_id=0, **options)


def metaspace(scheme="always", split=True):
    return stage("Metaspace", replacement="▁", prepend_scheme=scheme, split=split)


def byte_level(prefix=False, regex=True, trim=False):
    return stage("ByteLevel", add_prefix_space=prefix, use_regex=regex, trim_offsets=trim)


def split(regex, behavior="Isolated", invert=False):
    return stage("Split", pattern={"Regex": regex}, behavior=behavior, invert=invert)


def replace(content, **pattern):
    return stage("Replace", pattern=pattern, content=content)


def bert(**changes):
    return (
        stage(
            "BertNormalizer", clean_text=True, handle_chinese_chars=True, strip_accents=None, lowercase=True
        )
        | changes
    )


def tokenizer_file(model, normalizer=None, pre_tokenizer=None, post_processor=None, decoder=None, more=()):
    def chain(stages, key):
        return stage("Sequence", **{key: stages}) if isinstance(stages, list) else stages

    tokens = [*map(added, CONTROL), *more]
    ids = numbered(
        [
            *(row if isinstance(row, str) else row[0] for row in model["vocab"]),
            *(t["content"] for t in tokens),
        ]
    )
    return {
        "version": "1.0",
        "added_tokens": [token | {"id": ids[token["content"]]} for token in tokens],
        "normalizer": chain(normalizer, "normalizers"),
        "pre_tokenizer": chain(pre_tokenizer, "pretokenizers"),
        "post_processor": chain(post_processor, "processors"),
        "decoder": chain(decoder, "decoders"),
        "model": model,
    }


def template(single, pair):
    def items(text):
        names = (item.partition(":") for item in text.split())
        return [
            {"Sequence" if name in "AB" else "SpecialToken": {"id": name, "type_id": int(kind or 0)}}
            for name, _, kind in names
        ]

    tokens = {
        "<s>": {"id": "<s>", "ids": [1], "tokens": ["<s>"]},
        "two": {"id": "two", "ids": [2, 1], "tokens": ["</s>", "<s>"]},
    }
    return stage("TemplateProcessing", single=items(single), pair=items(pair), special_tokens=tokens)


CONTRACTIONS = r"(?i:'s|'t|'re|'ve|'m|'ll|'d)"
LLAMA3 = (
    CONTRACTIONS + r"|[^\r\n\p{L}\p{N}]?\p{L}+|\p{N}{1,3}| ?[^\s\p{L}\p{N}]+[\r\n]*|\s*[\r\n]+|\s+(?!\S)|\s+"
)
UPPER, LOWER = r"[\p{Lu}\p{Lt}\p{Lm}\p{Lo}\p{M}&&[^\p{Han}]]", r"[\p{Ll}\p{Lm}\p{Lo}\p{M}&&[^\p{Han}]]"
PATTERNS = {
    "kimi": rf"[\p{{Han}}]+|[^\r\n\p{{L}}\p{{N}}]?{UPPER}*{LOWER}+{CONTRACTIONS}?|"
    rf"{UPPER}+{LOWER}*|\p{{N}}{{1,3}}|\s+(?!\S)",
    "cl100k": r"'(?i:[sdmt]|ll|ve|re)|[^\r\n\p{L}\p{N}]?+\p{L}++|\p{N}{1,3}+|"
    r" ?[^\s\p{L}\p{N}]++[\r\n]*+|\s++$|\s*[\r\n]|\s",
    "bloom": r" ?[^(\s|[.,!?…。、।])]+",
    "deepseek": r"[一-龥\u3040-\u30ff]+|[!\"#$%&'()*+,\-./:;<=>?@\[\\\]^_`{|}~][A-Za-z]+|"
    r" ?[\p{P}\p{S}]+[\r\n]*",
    "anchors": r"^\w|\w$|\A.|.\z|(?<=a)b|(?<![a-z])\d|e(?=\s|$)|o(?!x|w)",
    "words": r"\b\w+?\B|[^\W\d]{2}|\h{2,}|\x41|\x{1F44D}|\P{^Cyrillic}{,2}и",
    "empty": r"a*|\d??",
}
BYTES = bpe(in_alphabet, ALPHABET.values())
FALLBACK = bpe(unk_token="<unk>", fuse_unk=True, byte_fallback=True)
# It marks where words start, so that ids show every cut.
PIECES = stage("WordPiece", unk_token="<unk>", continuing_subword_prefix="##", max_input_chars_per_word=40)
PIECES["vocab"] = numbered(
    [*CONTROL, *WORDS[:20], *(start + c for c in PROSE + "\r\t" for start in ("", "##")), "##ab"]
)
WHOLE_WORDS = stage("WordLevel", vocab=numbered([*CONTROL, *WORDS, "<pad>"]), unk_token="<unk>")
UNMARK = [replace(" ", String="▁"), stage("ByteFallback"), stage("Fuse")]
STRIP_FIRST = stage("Strip", content=" ", start=1, stop=0)
FRAME = template("<s> A", "<s> A two:1 B:2 <s>:1")
ENDS = {"cls": ["<s>", 1], "sep": ["</s>", 2]}
ADDED_KINDS = [
    added("<left>", lstrip=True),
    added("<right>", rstrip=True),
    added("<s>x", special=False),
    added("Word", special=False, single_word=True, normalized=True),
    added("[MASK]", normalized=True, lstrip=True, rstrip=True),
    added("你好", special=False, normalized=True),
    added("do not", special=False),
]
BEHAVIORS = ["Removed", "Isolated", "MergedWithPrevious", "MergedWithNext", "Contiguous"]
NORMALIZERS = {
    name: stage(name)
    for name in ["NFC", "NFD", "NFKC", "NFKD", "Lowercase", "StripAccents", "Nmt", "ByteLevel"]
} | {
    "bert": bert(),
    "bert-accents": bert(lowercase=False, strip_accents=True, clean_text=False, handle_chinese_chars=False),
    "strip": stage("Strip", strip_left=True, strip_right=True),
    "strip-right": stage("Strip", strip_left=False, strip_right=True),
    "replace": [replace(" ", Regex=" {2,}"), replace("", String="ab"), replace("<é>", Regex=r"\d+")],
}
PRE_TOKENIZERS = {
    name: stage(name) for name in ["BertPreTokenizer", "Whitespace", "WhitespaceSplit", "UnicodeScripts"]
} | {
    "digits": stage("Digits", individual_digits=False),
    "each-digit": stage("Digits", individual_digits=True),
    "delimiter": stage("CharDelimiterSplit", delimiter="e"),
    "length": stage("FixedLength", length=3),
    "literal": stage("Split", pattern={"String": "."}, behavior="MergedWithPrevious", invert=False),
    **{f"punctuation-{behavior}": stage("Punctuation", behavior=behavior) for behavior in BEHAVIORS},
    **{f"split-{b}-{invert}": split(r"[\sa]", b, invert) for b in BEHAVIORS for invert in (False, True)},
    **{f"pattern-{name}": split(regex) for name, regex in PATTERNS.items()},
}
GENERATED = {
    "llama2": tokenizer_file(
        FALLBACK,
        [stage("Prepend", prepend="▁"), replace("▁", String=" ")],
        None,
        FRAME,
        [*UNMARK, STRIP_FIRST],
    ),
    "mistral": tokenizer_file(FALLBACK, None, metaspace("first", False), FRAME, [*UNMARK, STRIP_FIRST]),
    "gemma": tokenizer_file(
        FALLBACK,
        replace("▁", String=" "),
        stage("Split", pattern={"String": " "}, behavior="MergedWithPrevious", invert=False),
        FRAME,
        UNMARK,
        [added("\n\n", special=False), added("▁▁", special=False)],
    ),
    "llama3": tokenizer_file(
        bpe(
            in_alphabet,
            ALPHABET.values(),
            extra=[*map(in_alphabet, [*WORDS, "unbelievably" * 2])],
            ignore_merges=True,
        ),
        None,
        [split(LLAMA3), byte_level(regex=False)],
        [byte_level(), FRAME],
        byte_level(),
    ),
    "qwen": tokenizer_file(
        BYTES,
        stage("NFC"),
        [split(LLAMA3.replace("{1,3}", "")), byte_level(regex=False)],
        byte_level(),
        byte_level(),
        [added("<|im_start|>")],
    ),
    "prefix-space": tokenizer_file(
        BYTES,
        None,
        byte_level(True),
        stage("RobertaProcessing", **ENDS, trim_offsets=True, add_prefix_space=True),
        byte_level(),
        ADDED_KINDS,
    ),
    "added": tokenizer_file(
        PIECES,
        bert(),
        stage("BertPreTokenizer"),
        stage("BertProcessing", **ENDS),
        stage("WordPiece", prefix="##", cleanup=True),
        ADDED_KINDS,
    ),
    "suffix": tokenizer_file(
        bpe(str, (), suffix="</w>", unk_token="<unk>"),
        None,
        stage("Whitespace"),
        None,
        stage("BPEDecoder", suffix="</w>"),
    ),
    "prefix": tokenizer_file(
        bpe(str, (), prefix="##", unk_token="<unk>", fuse_unk=True),
        None,
        stage("WhitespaceSplit"),
        None,
        stage("WordPiece", prefix="##", cleanup=False),
    ),
    "fused-unknown": tokenizer_file(
        bpe(base=(), unk_token="<unk>", fuse_unk=True),
        None,
        metaspace("never", False),
        None,
        metaspace("never"),
    ),
    "no-unknown": tokenizer_file(
        bpe(base=()), None, metaspace(split=False), None, [stage("Fuse"), replace("_", Regex="▁+")]
    ),
    "unigram": tokenizer_file(
        unigram(), [stage("NFKC"), replace(" ", Regex=" {2,}")], metaspace(), FRAME, metaspace()
    ),
    "unigram-bytes": tokenizer_file(
        unigram(BYTE_TOKENS, byte_fallback=True), None, metaspace("first"), None, UNMARK
    ),
    "word-level": tokenizer_file(
        WHOLE_WORDS, None, stage("WhitespaceSplit"), None, stage("Strip", content="a", start=2, stop=1)
    ),
    "ctc": tokenizer_file(
        WHOLE_WORDS,
        None,
        stage("WhitespaceSplit"),
        None,
        stage("CTC", pad_token="<pad>", word_delimiter_token="|", cleanup=True),
    ),
    "late-metaspace": tokenizer_file(
        unigram(), None, [stage("Punctuation", behavior="Isolated"), metaspace("first")]
    ),
    "late-prefix-space": tokenizer_file(
        BYTES, None, [stage("Digits", individual_digits=True), byte_level(True), split("Ġ")]
    ),
    **{f"normalizer-{name}": tokenizer_file(FALLBACK, stages) for name, stages in NORMALIZERS.items()},
    **{f"pre-{name}": tokenizer_file(PIECES, None, stages) for name, stages in PRE_TOKENIZERS.items()},
}
STYLES = [name for name in GENERATED if not name.startswith(("normalizer-", "pre-"))]


def write_file(folder, contents):
    path = folder / "tokenizer.json"
    path.write_text(json.dumps(contents))
    return path


def path_of(name, folder):
    return hub_file(HUB[name], "tokenizer.json") if name in HUB else write_file(folder, GENERATED[name])
