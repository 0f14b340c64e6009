"""The text kernel, against a tokeniser written in plain Python."""

import random
import unicodedata
from collections import Counter

import pytest

from stream_nb.features.hashing import HASH_BITS
from stream_nb.settings import Schema
from tests.model.helpers import decoded

SAMPLES = [
    "红烧肉", "Hi, WORLD! It's 3.14", "Straße STRASSE ẞ", "ＡＢＣ１２３ ｶﾞｷﾞ ㍿ ﬁ ½", "ΟΔΟΣ οδος ᾳ",
    "İstanbul ıI", "Привет, Ёж й", "café cafe\u0301", "हिन्दी क़िला", "ภาษาไทย น้ำ", "مَرْحَبًا ﷺ",
    "שָׁלוֹם", "한국어 \u1112\u1161\u11ab ㄱㅏ", "すしラーメン々〇", "𠀀𠀁 豈", "👩‍👩‍👧 ❤️ 🇩🇪",
    "soft\u00adhyphen zero\u200bwidth \ufeffmark", "a\x00b\tc\r\nd\u00a0e\u3000f", "\u0301a ´ ¨x",
    "tiếng Việt a\u0323\u0302 a\u0302\u0323", "தமிழ் \u0bc6\u0bbe", "ǅ ǆ ŉ", "ha ha ha ha", "",
    " ".join("abcdefghijklmno"), "Ꭰꭰ აბ ᲐᲑ", "<\u0338 =\u0338", "中\u0301文\ufe00",
]  # fmt: skip


def nfkc(text):
    return unicodedata.normalize("NFKC", text)


def is_han(char):
    return char in "々〆〇" or unicodedata.name(char, "").startswith(
        ("CJK UNIFIED IDEOGRAPH", "CJK COMPATIBILITY IDEOGRAPH")
    )


def tokenise(text):
    """Tokens as (text, whether it is a word)."""
    tokens, open_token = [], False
    for char in nfkc(nfkc(text).casefold()):
        category = unicodedata.category(char)
        if char.isspace() or category == "Cc" or char == "\u200b":
            open_token = False
        elif category != "Cf":
            mark, letter = category[0] == "M", category[0] in "LN" and not is_han(char)
            if open_token and (mark or (letter and tokens[-1][1])):
                tokens[-1] = (tokens[-1][0] + char, tokens[-1][1])
            else:
                tokens.append((char, letter or mark))
            open_token = True
    return tokens


def expected_features(text):
    tokens = tokenise(text)
    if not tokens:
        return Counter()
    words, length = [token for token, _ in tokens], min(len(tokens), 12)
    padded = ["<s>", *words, "</s>"]
    found = [(0, word) for word in words]
    for family in (1, 2):
        found += [(family, *padded[at : at + family + 1]) for at in range(len(padded) - family)]
    found += [(3, length), (4, length, "first", words[0]), (4, length, "last", words[-1])]
    for letters in (["<s>", *token, "</s>"] for token, is_word in tokens if is_word):
        found += [(5, *letters[at : at + 4]) for at in range(len(letters) - 3)]
    return Counter(found)


def actual_features(texts):
    bags = decoded(Schema(), [{"text": text, "label": "a"} for text in texts]).features.bags
    pairs = list(zip(bags.keys.tolist(), bags.counts.tolist(), strict=True))
    return [dict(pairs[bags.starts[at] : bags.starts[at + 1]]) for at in range(len(texts))]


def footprints(bags, family_of):
    """For each feature, its family and its count in each text. Names and hashes drop out."""
    where = {}
    for at, bag in enumerate(bags):
        for feature, count in bag.items():
            where.setdefault(feature, [family_of(feature)]).append((at, count))
    return Counter(map(tuple, where.values()))


def assert_same_features(texts):
    actual, expected = actual_features(texts), [expected_features(text) for text in texts]
    for text, ours, theirs in zip(texts, actual, expected, strict=True):
        assert sorted(ours.values()) == sorted(theirs.values()), ascii(text)
    assert footprints(actual, lambda key: (key >> HASH_BITS) - 1) == footprints(
        expected, lambda feature: feature[0]
    )


def with_variants(texts):
    forms = ("NFC", "NFD", "NFKC", "NFKD")
    changed = [unicodedata.normalize(form, text) for form in forms for text in texts]
    return texts + changed + [text.upper() for text in texts]


def test_features_of_many_scripts_equal_a_plain_tokenisers():
    assert_same_features(with_variants(SAMPLES))


@pytest.mark.parametrize("seed", range(3))
def test_features_of_scrambled_scripts_equal_a_plain_tokenisers(seed):
    rng, alphabet = random.Random(seed), "".join(SAMPLES)
    texts = ["".join(rng.choices(alphabet, k=rng.randrange(12))) for _ in range(400)]
    assert_same_features(with_variants(texts))


def test_every_character_that_folds_or_composes_does_so_in_the_kernel():
    chars = [
        char
        for char in map(chr, range(0x20000))
        if unicodedata.decomposition(char) or char.casefold() != char
    ]
    texts = [f"a{char}b" for char in chars] + [unicodedata.normalize("NFD", c) for c in chars]
    folded = [nfkc(nfkc(text).casefold()) for text in texts]
    pairs = zip(texts, actual_features(texts), actual_features(folded), strict=True)
    assert [ascii(text) for text, ours, theirs in pairs if ours != theirs] == []
