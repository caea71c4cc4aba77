import unicodedata

import numpy as np
import pytest
from onnx import helper
from support.models import RNG, OnnxdError, assert_same, check_model, check_node, make_model, run_node

MS = "com.microsoft"


def strings(*items):
    return np.array(items, object)


def check_all(op, x, cases, **common):
    nodes = [helper.make_node(op, ["x"], [f"y{i}"], **common | case) for i, case in enumerate(cases)]
    check_model(make_model(nodes, {"x": x}, [node.output[0] for node in nodes]), {"x": x})


def test_concat_broadcasts():
    check_node("StringConcat", [strings(["a"], [""], ["né"]), strings("", "xy")])


@pytest.mark.parametrize(
    "attributes", [{}, {"maxsplit": 1}, {"delimiter": "ab"}, {"delimiter": " ", "maxsplit": 2}]
)
def test_split(attributes):
    check_node("StringSplit", [strings([" x  yab z ", ""], ["abab", "   "])], outputs=2, **attributes)


def test_split_takes_any_ascii_space():
    assert_same(run_node("StringSplit", [strings("a\tb\r\nc")], outputs=2), [strings(["a", "b", "c"]), [3]])


def test_normalizer_beyond_ascii():
    x = strings("ÉCOLE", "", "Straße", "ΑΒΓ", "Привет", "ȺⱥıI", "THE", "the", "école")
    cases = [
        {"case_change_action": action, "is_case_sensitive": sensitive}
        for action in ("LOWER", "UPPER", "NONE")
        for sensitive in (0, 1)
    ]
    check_all("StringNormalizer", x, cases, stopwords=["the", "École"], locale="C.UTF-8")


def test_normalizer_needs_no_locale():
    actual = run_node("StringNormalizer", [strings("é")], case_change_action="UPPER", locale="xx_YY")
    assert_same(actual, [strings("É")])


def test_full_match_follows_re2():
    patterns = ["", "a|ab", "a$\n", "(?m)a$\n^", r"\bab\b", ".", "(?s).+", "(?i)É+", "(?P<x>a)b?"]
    patterns += [r"\s", r"[^\s]", r"[\S]+", r"\v", r"\w+", r"\pL+", r"\p{Greek}+", r"\Qa{\E.*", r"\141\x62"]
    patterns += ["a{,2}", "a{2}", "a+?b", "(a*)*", "(?U)a+", r"^?a\b+b?$*"]
    patterns += ["[]a]+", "[[:alpha:]]+", r"[\d-z]+", "[a[]+", "[:a:]+"]
    x = strings("", "a", "ab", "aa", "a\n", "\v", " ", "\r", "é", "αβ", "a{,2}", "]a", "[", "1-z", ":a")
    check_all("RegexFullMatch", x, [{"pattern": pattern} for pattern in patterns])


def test_classes_have_the_members_that_re2_gives_them():
    """On the cased characters of Unicode 3.2, which every library knows, and a few more."""
    old = [c for c in map(chr, range(1, 0x2200)) if unicodedata.ucd_3_2_0.category(c) != "Cn"]
    cased = [c for c in old if c.isascii() or c.lower() != c.upper()]
    x = strings(*cased, *"ĸϒª漢、。ー・あアـ،।ꀀ\u0342\u0378\u00ad\ue000𐐀𐐨")
    names = ["Han", "Hiragana", "Arabic", "Devanagari", "Greek", "Latin", "Yi", "Common", "Inherited", "Any"]
    names += ["Lu", "Ll", "Lt", "L", "Mn", "Nl", "C"]
    sets = [rf"\{p}{{{name}}}" for name in names for p in "pP"]
    sets += [r"\p{^Lu}", r"\P{^Han}", r"\pC", r"\PL", r"\w", r"\W", r"\S", r"\D"]
    posix = [f"[:{no}{name}:]" for name in ("upper", "lower", "word", "ascii", "xdigit") for no in ("", "^")]
    forms = ["[%s]", "[^%s]", "[-1%s-é]+", r"[^k\p{Greek}%s]", "[^%s漢[:digit:]]", r"[%s\pN[:digit:]]"]
    patterns = sets + [form % item for item in sets + posix for form in forms]
    check_all("RegexFullMatch", x, [{"pattern": flag + p} for p in patterns for flag in ("", "(?i)")])


def test_ignoring_case_ends_with_its_group():
    patterns = [r"(?i:\p{Lu})\p{Lu}", r"((?i)\p{Lu})\p{Lu}", r"(?i)(\p{Lu})(?s-i)\p{Lu}", r"(?i)x|\p{Lu}+"]
    patterns += [r"(?i)(?-i:\p{Lu})[)]?\p{Lu}", r"\p{Lu}(?i)\Q)\E?\p{Lu}", "a{02}", "a{1,02}"]
    x = strings("aa", "aA", "Aa", "AA", "a{02}", "a{1,02}", "é" * 5000)
    check_all("RegexFullMatch", x, [{"pattern": pattern} for pattern in patterns])
    cases = [{"tokenexp": pattern} for pattern in (r"\p{Han}+", r"(?i)[\p{Lu}\d]+", r"(?i)[^\W\d]+|x")]
    check_all("Tokenizer", strings("漢字、Éa1 ſk。字"), cases, domain=MS, pad_value="#", mincharnum=1, mark=0)


def test_patterns_that_defeat_backtracking_still_get_answers():
    x = strings("a" * 3000 + "cb", "a" * 3000 + "b", "ab" * 20000)
    patterns = ["(a+)+b", "(a|aa)*b", "(a|b)*", "(.*a){12}b", "(a+)+b|.*cb"]
    check_all("RegexFullMatch", x, [{"pattern": pattern} for pattern in patterns])


@pytest.mark.parametrize("pattern", [r"(a)\1", "(?=a)a", "(?<!a)b", "a++", "(*ACCEPT)", "(a", "[a", "a\\"])
def test_what_re2_lacks_is_refused(pattern):
    with pytest.raises(OnnxdError, match="pattern"):
        run_node("RegexFullMatch", [strings("a")], pattern=pattern)


@pytest.mark.parametrize("x", [strings(["ab, a;;b  abc", ""], ["né à Paris.", "a\nb"]), strings("", "")])
def test_tokenizer(x):
    cases = [{"tokenexp": pattern} for pattern in (".", "a|ab", r"\b\w\w+\b", "[a-zé]+?", "^a", "x*")]
    cases += [{"separators": patterns} for patterns in ([""], [" "], [";", "[ ,]+", r"\."], [";|;;b"])]
    cases += [{"tokenexp": r"\S+", "mincharnum": 2}, {"separators": [" "], "mincharnum": 3}]
    cases = [case | {"mark": mark} for case in cases for mark in (0, 1)]
    check_all("Tokenizer", x, cases, domain=MS, pad_value="#", mincharnum=1)


@pytest.mark.parametrize("shape", [(40,), (5, 40), (2, 0)])
def test_tfidf_with_skips_and_weights(shape):
    cases = [
        {"mode": mode, "min_gram_length": shortest, "max_gram_length": longest, "max_skip_count": skips}
        for mode in ("TF", "IDF", "TFIDF")
        for shortest, longest, skips in [(1, 3, 0), (1, 2, 2), (3, 3, 50), (1, 1, 3)]
    ]
    pool = {"pool_int64s": [0, 2, 0, 1, 1, 1, 3, 0, 0, 1, 2, 2, 2, 2], "ngram_counts": [0, 2, 8]}
    columns = {"ngram_indexes": [6, 0, 3, 1, 2, 5, 4], "weights": RNG.random(7).tolist()}
    check_all("TfIdfVectorizer", RNG.integers(0, 5, shape, np.int32), cases, **pool, **columns)


@pytest.mark.parametrize("dtype", ["O", "i4", "u4", "i8", "u8", "f4", "f8"])
def test_murmur_hash(dtype):
    x = (
        strings("", "a", "ab", "abé", "four", "several words")
        if dtype == "O"
        else np.arange(5, dtype=dtype) * 77
    )
    check_all("MurmurHash3", x, [{}, {"seed": 42, "positive": 0}], domain=MS)
