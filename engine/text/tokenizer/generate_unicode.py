"""Writes generated/unicode_tables.c: what the `tokenizers` library takes each character to be.

Its stages follow several versions of Unicode, none of them that of the system's libraries, and ids depend on
the difference. So each fact is observed, through a small tokenizer that shows it.
"""

import json
import unicodedata
from collections.abc import Iterable, Sequence
from itertools import groupby
from pathlib import Path
from typing import Any

import tokenizers

Stage = dict[str, Any]

# Above the fourth plane, little but the edges of the private areas tells characters apart.
POINTS = [*range(0xD800), *range(0xE000, 0x40001), *range(0xE0000, 0xE1001)]
POINTS += [0xF0000, 0xFFFFE, 0x100000, 0x10FFFE]
CHARACTERS = [chr(point) for point in POINTS]
HANGUL = range(0xAC00, 0xD7A4)
CATEGORIES = "Cn Lu Ll Lt Lm Lo Mn Mc Me Nd Nl No Pc Pd Ps Pe Pi Pf Po Sm Sc Sk So Zs Zl Zp Cc Cf Co"
SCRIPTS = """Unknown Common Inherited Arabic Armenian Bengali Bopomofo Cyrillic Devanagari Ethiopic Georgian
Greek Gujarati Gurmukhi Han Hangul Hebrew Hiragana Kannada Katakana Khmer Lao Latin Malayalam Mongolian
Myanmar Oriya Sinhala Tamil Telugu Thai Tibetan"""
BYTES = {"type": "BPE", "vocab": {f"<0x{i:02X}>": i for i in range(256)}, "merges": [], "byte_fallback": True}
WORDS = {"type": "WordLevel", "vocab": {"?": 0}, "unk_token": "?"}


def encode(texts: Sequence[str], **stages: Stage) -> list[list[int]]:
    file = {"version": "1.0", "added_tokens": []} | stages
    tokenizer = tokenizers.Tokenizer.from_str(json.dumps(file)).compile()
    return [encoding.ids for encoding in tokenizer.encode_batch(list(texts))]


def normalize(stage: Stage, texts: Sequence[str]) -> list[str]:
    return [bytes(ids).decode() for ids in encode(texts, normalizer=stage, model=BYTES)]


def count_words(stage: Stage, texts: Sequence[str]) -> list[int]:
    return [len(ids) for ids in encode(texts, pre_tokenizer=stage, model=WORDS)]


def changes(stage: Stage) -> dict[str, str]:
    return {old: new for old, new in zip(CHARACTERS, normalize(stage, CHARACTERS), strict=True) if old != new}


def matching(item: str) -> set[str]:
    stage = {"type": "Replace", "pattern": {"Regex": f"[^{item}]+"}, "content": ""}
    return set(normalize(stage, ["".join(CHARACTERS)])[0])


def giving_words(stage: Stage, form: str, count: int) -> set[str]:
    counts = count_words(stage, [form.format(c) for c in CHARACTERS])
    return {c for c, found in zip(CHARACTERS, counts, strict=True) if found == count}


def bert(step: str) -> Stage:
    steps = ("clean_text", "handle_chinese_chars", "strip_accents", "lowercase")
    return {"type": "BertNormalizer"} | {name: name == step for name in steps}


def numbered(names: str) -> dict[str, int]:
    return {c: i for i, name in enumerate(names.split()) if i for c in matching(rf"\p{{{name}}}")}


def script_groups() -> dict[str, int]:
    """Numbers the scripts that UnicodeScripts tells apart. Characters that join any script are left out."""
    stage = {"type": "UnicodeScripts"}
    neutral = giving_words(stage, "a{}", 1) & giving_words(stage, "\u044f{}", 1)
    rest = [c for c in CHARACTERS if c not in neutral]
    counts = count_words(stage, [a + b for a, b in zip(rest[:1] + rest, rest, strict=False)])
    examples, groups, group = rest[:1], {}, 0
    for c, count in zip(rest, counts, strict=True):
        if count > 1:
            group = [*count_words(stage, [example + c for example in examples]), 1].index(1)
            examples += [c] * (group == len(examples))
        groups[c] = group + 1
    return groups


def combining_classes(characters: Sequence[str]) -> dict[str, int]:
    """Two marks of one class are the only ones that NFD leaves in either order."""

    def reordered(texts: list[str]) -> list[bool]:
        return [old != new for old, new in zip(texts, normalize({"type": "NFD"}, texts), strict=True)]

    moved = reordered([f"\u0345{c}\u0334" for c in characters])
    marks = [c for c, is_mark in zip(characters, moved, strict=True) if is_mark]
    classes: dict[str, int] = {}
    for number, example in {unicodedata.combining(c): c for c in marks if unicodedata.combining(c)}.items():
        moved = reordered([example + c + example for c in marks])
        classes |= {c: number for c, differs in zip(marks, moved, strict=True) if not differs}
    assert len(classes) == len(marks)
    return classes


def compositions(canonical: dict[str, str]) -> list[tuple[int, ...]]:
    wholes = normalize({"type": "NFC"}, list(canonical.values()))
    starts = normalize({"type": "NFC"}, [parts[:-1] for parts in canonical.values()])
    rows = zip(canonical.items(), wholes, starts, strict=True)
    return sorted((ord(start), ord(parts[-1]), ord(c)) for (c, parts), whole, start in rows if whole == c)


def array(declaration: str, items: Iterable[str]) -> str:
    lines = [""]
    for item in items:
        lines += [""] * (len(lines[-1]) + len(item) >= 110)
        lines[-1] += item + ","
    return "\n".join([declaration + "[] = {", *lines, "};\n"])


def table(kind: str, name: str, rows: Sequence[Iterable[int]]) -> str:
    items = ("{" + ",".join(map(str, row)) + "}" for row in rows)
    return (
        array(f"const {kind} unicode_{name}", items) + f"const size_t unicode_{name}_count = {len(rows)};\n"
    )


def mapping_tables(mappings: dict[str, dict[str, str]]) -> list[str]:
    pool, tables = "", []
    for name, mapping in mappings.items():
        rows = []
        for old, new in mapping.items():
            pool += "" if new in pool else new
            rows.append((ord(old), pool.index(new), len(new)))
        tables.append(table("CharacterMapping", name, rows))
    return [*tables, array("const int32_t unicode_mapped", (str(ord(c)) for c in pool))]


def main() -> None:
    nfd, nfkd, lower = (changes({"type": name}) for name in ("NFD", "NFKD", "Lowercase"))
    canonical = {c: parts for c, parts in nfd.items() if ord(c) not in HANGUL}
    compatible = {c: parts for c, parts in nfkd.items() if parts != nfd.get(c)}
    pairs = compositions(canonical)
    spaces = matching(r"\s")
    flags = [  # in the order of CharacterFlag
        spaces,
        matching(r"\w"),
        giving_words({"type": "Whitespace"}, "a{}a", 1),
        giving_words({"type": "Punctuation"}, "a{}a", 3),
        giving_words({"type": "Digits", "individual_digits": True}, "a{}a", 3),
        set(changes({"type": "StripAccents"})),
        {c for c, new in changes(bert("strip_accents")).items() if not new},
        {c for c, new in changes(bert("clean_text")).items() if not new},
        set(changes(bert("handle_chinese_chars"))),
        giving_words({"type": "Punctuation", "behavior": "Contiguous"}, "a{}a", 3),
        set(lower),
        set(nfd),
        set(compatible),
        {chr(second) for _, second, _ in pairs}
        | set(map(chr, [*range(0x1161, 0x1176), *range(0x11A8, 0x11C3)])),
    ]
    classes = combining_classes([c for c in CHARACTERS if c not in nfd])
    columns = [numbered(CATEGORIES), numbered(SCRIPTS), script_groups(), classes]

    def facts(c: str) -> tuple[int, ...]:
        bits = sum(1 << bit for bit, members in enumerate(flags) if c in members)
        return (bits, *(column.get(c, 0) for column in columns))

    runs = [(ord(next(members)), *key) for key, members in groupby(CHARACTERS, facts)]
    parts = [
        f"/* Generated by generate_unicode.py from tokenizers {tokenizers.__version__}. Do not edit.\n"
        " * The facts are from the Unicode Character Database, (c) Unicode, Inc., Unicode License v3. */\n"
        '#include "engine/text/tokenizer/unicode.h"\n',
        array("const char *const unicode_category_names", [*map(json.dumps, CATEGORIES.split()), "NULL"]),
        array("const char *const unicode_script_names", [*map(json.dumps, SCRIPTS.split()), "NULL"]),
        table("CharacterRun", "runs", runs),
        table("CharacterPair", "pairs", pairs),
        *mapping_tables({"lower": lower, "canonical": canonical, "compatible": compatible}),
    ]
    (Path(__file__).parent / "generated" / "unicode_tables.c").write_text("\n".join(parts))


if __name__ == "__main__":
    main()
