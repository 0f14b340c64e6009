"""The text kernel, against a tokeniser written in plain Python."""

import json
import random
import unicodedata
from collections import Counter

import pytest

from stream_nb import limits
from stream_nb.byte_strings import ByteStrings
from stream_nb.features import spelling
from stream_nb.features.hashing import HASH_BITS
from stream_nb.features.spelling import ALONE, IGNORED, LETTER, MARK, SPACE
from stream_nb.formats import reasons
from stream_nb.formats.decoder import RecordDecoder
from stream_nb.settings import ReadOptions, Schema
from tests.model.helpers import decoded, values

SAMPLES = [
    "红烧肉",
    "Hi, WORLD! It's 3.14",
    "Straße STRASSE ẞ",
    "ＡＢＣ１２３ ｶﾞｷﾞ ㍿ ﬁ ½",
    "ΟΔΟΣ οδος ᾳ",
    "İstanbul ıI",
    "Привет, Ёж й",
    "café cafe\u0301",
    "हिन्दी क़िला",
    "ภาษาไทย น้ำ",
    "مَرْحَبًا ﷺ",
    "שָׁלוֹם",
    "한국어 \u1112\u1161\u11ab ㄱㅏ",
    "すしラーメン々〇",
    "𠀀𠀁 豈",
    "👩‍👩‍👧 ❤️ 🇩🇪",
    "soft\u00adhyphen zero\u200bwidth \ufeffmark",
    "a\x00b\tc\r\nd\u00a0e\u3000f",
    "\u0301a ´ ¨x",
    "tiếng Việt a\u0323\u0302 a\u0302\u0323",
    "தமிழ் \u0bc6\u0bbe",
    "ǅ ǆ ŉ",
    "ha ha ha ha",
    "",
    " ".join("abcdefghijklmno"),
    "Ꭰꭰ აბ ᲐᲑ",
    "<\u0338 =\u0338",
    "中\u0301文\ufe00",
]


def nfkc(text):
    return unicodedata.normalize("NFKC", text)


each_featuriser = pytest.mark.parametrize(
    "schema", [Schema(featuriser=1), Schema()], ids=["1", "new"]
)


def rules_of(schema):
    return spelling.for_text(schema.featuriser, schema.unicode)


def tokenise(text, rules):
    """Tokens as (text, whether it is a word). All the text is folded at once, with no table."""
    tokens, open_token = [], False
    for char in rules.fold(text):
        role = rules.role(char)
        if role == SPACE:
            open_token = False
        elif role != IGNORED:
            if open_token and (role == MARK or (role == LETTER and tokens[-1][1])):
                tokens[-1] = (tokens[-1][0] + char, tokens[-1][1])
            else:
                tokens.append((char, role != ALONE))
            open_token = True
    return tokens


def expected_features(text, rules):
    tokens = tokenise(text, rules)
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


def actual_features(texts, schema):
    bags = decoded(schema, [{"text": text, "label": "a"} for text in texts]).features.bags
    pairs = list(zip(bags.keys.tolist(), bags.counts.tolist(), strict=True))
    return [dict(pairs[bags.starts[at] : bags.starts[at + 1]]) for at in range(len(texts))]


def footprints(bags, family_of):
    """For each feature, its family and its count in each text. Names and hashes drop out."""
    where = {}
    for at, bag in enumerate(bags):
        for feature, count in bag.items():
            where.setdefault(feature, [family_of(feature)]).append((at, count))
    return Counter(map(tuple, where.values()))


def assert_same_features(texts, schema):
    actual = actual_features(texts, schema)
    expected = [expected_features(text, rules_of(schema)) for text in texts]
    for text, ours, theirs in zip(texts, actual, expected, strict=True):
        assert sorted(ours.values()) == sorted(theirs.values()), ascii(text)
    assert footprints(actual, lambda key: (key >> HASH_BITS) - 1) == footprints(
        expected, lambda feature: feature[0]
    )


def with_variants(texts):
    forms = ("NFC", "NFD", "NFKC", "NFKD")
    changed = [unicodedata.normalize(form, text) for form in forms for text in texts]
    return texts + changed + [text.upper() for text in texts]


@each_featuriser
def test_features_of_many_scripts_equal_a_plain_tokenisers(schema):
    assert_same_features(with_variants(SAMPLES), schema)


@each_featuriser
@pytest.mark.parametrize("seed", range(3))
def test_features_of_scrambled_scripts_equal_a_plain_tokenisers(seed, schema):
    rng, alphabet = random.Random(seed), "".join(SAMPLES)
    texts = ["".join(rng.choices(alphabet, k=rng.randrange(12))) for _ in range(400)]
    assert_same_features(with_variants(texts), schema)


def test_every_character_that_folds_or_composes_does_so_in_the_kernel():
    chars = [
        char
        for char in map(chr, range(0x20000))
        if unicodedata.normalize("NFKD", char) != char or char.casefold() != char
    ]
    texts = [f"a{char}b" for char in chars] + [unicodedata.normalize("NFD", c) for c in chars]
    folded = [nfkc(nfkc(text).casefold()) for text in texts]
    ours, theirs = actual_features(texts, Schema()), actual_features(folded, Schema())
    assert [ascii(text) for text, a, b in zip(texts, ours, theirs, strict=True) if a != b] == []


def test_the_order_of_marks_never_matters():
    rng = random.Random(0)
    marks = [char for char in map(chr, range(0x20000)) if unicodedata.combining(char)]
    texts = [rng.choice("aâxकนßá가") + "".join(rng.choices(marks, k=2)) for _ in range(3000)]
    ordered = [unicodedata.normalize("NFD", text) for text in texts]
    assert actual_features(texts, Schema()) == actual_features(ordered, Schema())


@each_featuriser
def test_the_limit_on_length_holds_after_folding(schema):
    texts = ["ß" * (limits.CHARACTERS // 2 + 1), "ß" * 3, "a" * (limits.CHARACTERS + 1)]
    records = [json.dumps({"text": text}, ensure_ascii=False).encode() for text in texts]
    batch = RecordDecoder(schema, ReadOptions(), labeled=False)(ByteStrings.of(records))
    assert batch.errors.tolist() == [reasons.TOO_LONG, 0, reasons.TOO_LONG]


def names_by_family(texts):
    """For the last of the texts."""
    decoder = RecordDecoder(Schema(), ReadOptions(), labeled=False)
    batch = decoder(values([{"text": text} for text in texts]), explain=True)
    bags, names = batch.features.bags, [[] for _ in range(6)]
    for key in bags.keys[bags.starts[-2] :].tolist():
        names[(key >> HASH_BITS) - 1].append(batch.glossary.get(key))
    return names


def test_features_are_named_by_their_folded_text():
    assert names_by_family(["other words", "", "Straße, 肉 a\u00adB"]) == [
        ["strasse", ",", "肉", "ab"],
        ["^strasse", "strasse,", ", 肉", "肉 ab", "ab$"],
        ["^strasse,", "strasse, 肉", ", 肉 ab", "肉 ab$"],
        ["4 tokens"],
        ["^strasse 4 tokens", "ab$ 4 tokens"],
        ["^str", "stra", "tras", "rass", "asse", "sse$", "^ab$"],
    ]
    assert names_by_family(["a " * 13])[3:5] == [["12+ tokens"], ["^a 12+ tokens", "a$ 12+ tokens"]]


def test_the_glossary_has_no_name_for_a_key_that_the_batch_lacks():
    batch = RecordDecoder(Schema(), ReadOptions(), labeled=False)(values([{"text": "a"}]), True)
    assert batch.glossary.get(1 << HASH_BITS) is None
    assert batch.glossary.get(9 << HASH_BITS, "none") == "none"
