"""Spellings that a reader takes for one word are one, and words are found without spaces."""

import hashlib
import unicodedata

import pytest

from stream_nb.byte_strings import ByteStrings
from stream_nb.features import characters, spelling
from stream_nb.settings import Schema
from tests.model.helpers import scored, trained
from tests.model.test_text import actual_features

RULES = spelling.for_text(2, "17.0.0")

UNSPACED = {
    "Korean": ("환불해주세요", "환불"),
    "Japanese": ("このバグはひどい", "バグ"),
    "half-width kana": ("このﾊﾞｸﾞはひどい", "バグ"),
    "Latin in Japanese": ("このiphoneはひどい", "iPhone"),
    "Thai": ("หนังดีมาก", "ดี"),
    "Lao": ("ຂອບໃຈຫຼາຍ", "ໃຈ"),
    "Khmer": ("អរគុណច្រើន", "គុណ"),
    "Burmese": ("ကျေးဇူးတင်ပါတယ်", "တင်"),
    "Tibetan": ("བཀྲ་ཤིས་བདེ་ལེགས", "བདེ་ལེགས"),
    "Javanese": ("ꦲꦏ꧀ꦱꦫꦗꦮ", "ꦗꦮ"),
    "Yi": ("ꆈꌠꁱꂷ", "ꁱꂷ"),
    "Bopomofo": ("ㄋㄧㄏㄠ", "ㄏㄠ"),
    "Arabic with clitics": ("وبالكتاب", "كتاب"),
}
SAME = {
    "Arabic vowels": ("كَتَبَ", "كتب"),
    "Arabic hamza": ("أحمد إلى آخر ٱلله", "احمد الي اخر الله"),
    "Arabic teh marbuta": ("مدرسة", "مدرسه"),
    "Arabic presentation forms": ("ﻛﺘﺐ ﻻ", "كتب لا"),
    "Persian letters": ("یک خانۀ", "يك خانه"),
    "Persian non-joiner": ("می\u200cروم", "میروم"),
    "tatweel": ("جمـــيل", "جميل"),
    "N'Ko stretching": ("ߒߺߺߞߏ", "ߒߞߏ"),
    "Hebrew points": ("שָׁלוֹם", "שלום"),
    "Hebrew abbreviation": ("צה״ל", 'צה"ל'),
    "Yiddish": ("װאָס", "וואס"),
    "Syriac": ("ܫܠܵܡܵܐ ܡܠܟ\u0308ܐ", "ܫܠܡܐ ܡܠܟܐ"),
    "Vedic accents": ("अ॒ग्निमी॑ळे", "अग्निमीळे"),
    "Malayalam chillu": ("അവൻ", "അവന്\u200d"),
    "Russian stress and yo": ("за\u0301мок моя\u0301 ёлка", "замок моя елка"),
    "Greek capitals": ("ΟΔΟΣ ΜΑΪΟΥ", "οδός Μαΐου"),
    "Turkish dotted I": ("İyi", "iyi"),
    "Turkish dotless i": ("SIKICI", "sıkıcı"),
    "Lithuanian dot": ("Ì", "i\u0307\u0300"),
    "Romanian comma": ("științe", "ştiinţe"),
    "apostrophes": ("don’t мʼяч", "don't м'яч"),
    "digits": ("٣ ۳ ३ ๓", "3 3 3 3"),
    "variation selectors": ("❤\ufe0f 葛\U000e0100", "❤ 葛"),
    "zero width space": ("w\u200bi\u200bn", "win"),
    "other invisibles": ("w\u034fi\u3164n\u2060n\u180ee\U000e0fffr", "winner"),
    "invisible before a mark": ("e\u200b\u0301", "é"),
}
APART = {
    "Hindi vowels": ("कम", "काम"),
    "Hindi nukta": ("जरा", "ज़रा"),
    "Thai tones": ("ไม่", "ไม้"),
    "Thai vowels": ("ดี", "ดู"),
    "Thaana vowels": ("ބަ", "ބި"),
    "kana voicing": ("バグ", "ハク"),
    "long kana": ("ビール", "ビル"),
    "Vietnamese": ("má", "mà"),
    "Polish dot": ("że", "ze"),
    "Turkish cedilla": ("şu", "su"),
    "Russian short i": ("мой", "мои"),
    "Ukrainian yi": ("ї", "і"),
    "Macedonian": ("ќе", "ке"),
    "Urdu yeh barree": ("کے", "کی"),
}


@pytest.mark.parametrize("case", UNSPACED)
def test_a_word_is_found_inside_a_longer_run_of_letters(case):
    learned, asked = UNSPACED[case]
    records = [
        {"text": learned, "label": "yes"},
        {"text": "x y z w v u t s r q p o", "label": "no"},
    ]
    scores = scored(trained(records), [{"text": asked}]).scores
    assert scores.best.tolist() == [scores.classes.index("yes")]


@pytest.mark.parametrize("case", SAME)
def test_spellings_of_one_word_have_the_same_features(case):
    first, second = actual_features(SAME[case], Schema())
    assert first == second != {}


@pytest.mark.parametrize("case", APART)
def test_marks_and_letters_that_a_script_needs_stay(case):
    first, second = actual_features(APART[case], Schema())
    assert first != second


def test_every_letter_has_the_features_of_its_other_cases():
    cased = [char for char in map(chr, range(0x20000)) if char.upper() != char.lower()]
    expected = actual_features(cased, Schema())
    for change in str.upper, str.lower, str.title:
        assert actual_features([*map(change, cased)], Schema()) == expected


def test_no_format_character_or_variation_selector_changes_a_word():
    invisible = [
        char
        for char in map(chr, [*range(0x20000), *range(0xE0000, 0xE0200)])
        if unicodedata.category(char) == "Cf" or "VARIATION SELECTOR" in unicodedata.name(char, "")
    ]
    plain, *others = actual_features(["win", *(f"{c}w{c}in{c}" for c in invisible)], Schema())
    assert len(others) > 400
    assert all(each == plain for each in others)


def test_everyday_text_is_folded_without_python(monkeypatch):
    texts = ["환불해 주세요 ㅋㅋ", "このバグは…", "น้ำกุ้งอยู่ที่นี่", "हिन्दी पढ़ना", "வாழ்த்துகள்"]
    texts += ["مَرْحَبًا أحمد", "שָׁלוֹם", "İyi Straße", "tiếng Việt", "οδός", "❤\ufe0f", "দ\u09dfা"]
    table, encoded = characters.table_of(RULES), ByteStrings.of([text.encode() for text in texts])
    table.prepare(encoded)  # fills the table
    monkeypatch.delattr(spelling.Spelling, "fold")
    assert table.prepare(encoded)[1].all()


def test_featuriser_2_folds_as_it_did_when_its_models_were_made():
    """A change here takes a new featuriser version."""
    chars = [*map(chr, [*range(0xD800), *range(0xE000, 0x20000), *range(0xE0000, 0xE1000)])]
    marked = [f"{char}\u0300\u0301\u0307\u0308" for char in chars[:0x2000]]
    folded = RULES.fold(" ".join(chars + marked)).encode() + bytes(map(RULES.role, chars))
    assert hashlib.sha256(folded).hexdigest()[:16] == "a8590492d3e72899"
