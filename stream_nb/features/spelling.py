"""Which spellings count as one, and where words end, in each version of the featuriser."""

import functools
import re
from collections import defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field

from stream_nb.features import unicode
from stream_nb.features.unicode import CodePoints, having

# A character's role in tokenising. Letters run together into a word. A character that stands
# ALONE is a token. A mark joins the token before it.
SPACE, LETTER, MARK, ALONE, IGNORED = range(1, 6)

# Combining Diacritical Marks. Scripts share them, and some need a mark that others can do without.
DIACRITICS = CodePoints("300-36F")

_ZERO_WIDTH_SPACE = "\u200b"
_GRAVE, _ACUTE, _DOT_ABOVE, _DIAERESIS = "\u0300", "\u0301", "\u0307", "\u0308"

_INVISIBLE = ("default ignorable", "reserved ignorable", "format")
_DROPPED = (*_INVISIBLE, "abjad mark", "cantillation mark", "stretching")

# Letters that writers or keyboards use for one another. No property of Unicode lists them.
_VARIANTS = {
    "ı": "i",  # Turkish: the capital of both is I
    "\u0326": "\u0327",  # Romanian: a comma below, or a cedilla
    **dict.fromkeys("ٱٲٳ", "ا"),
    **dict.fromkeys("ىی", "ي"),
    **dict.fromkeys("کڪ", "ك"),
    **dict.fromkeys("ةہۃە", "ه"),
    # Yiddish digraphs
    "װ": "וו",
    "ױ": "וי",
    "ײ": "יי",
    # Apostrophes, and Hebrew's signs for abbreviations
    **dict.fromkeys("’ʼ׳", "'"),
    "״": '"',
    # Final consonants of Bengali and Malayalam, also typed with a virama and a joiner
    "ৎ": "ত্",
    "ൺ": "ണ്",
    "ൻ": "ന്",
    "ർ": "ര്",
    "ൽ": "ല്",
    "ൾ": "ള്",
    "ൿ": "ക്",
}


@dataclass(frozen=True, eq=False)
class Spelling:
    """Rules for folding text. Its steps are the fields from `first_form` to `last_form`."""

    known: CodePoints  # any other character is left as it is, and is a token
    first_form: str = "NFC"
    folds_case: bool = False
    replacements: Mapping[int, str] = field(default_factory=dict)
    optional_diacritics: Mapping[str, str] = field(default_factory=dict)  # by the letter before
    last_form: str = "NFC"
    unspaced: CodePoints = field(default_factory=lambda: CodePoints(""))  # each letter is a token
    # Without it, a text is normalised as a whole only if it has a mark, a Hangul vowel or final
    # consonant, or a character that folds to several. That misses Kirat Rai's vowels.
    has_quick_check: bool = True

    def fold(self, text: str) -> str:
        """
        >>> for_text(2, "17.0.0").fold("Ｓtraße İyi كَتَبَ w\u200bin")
        'strasse iyi كتب win'
        """
        if text.isascii():  # spares most programs the time to compile the pattern
            return text.lower() if self.folds_case else text
        return self.known.runs.sub(self._fold_run, text)

    def _fold_run(self, run: re.Match[str]) -> str:
        text = unicode.normalize(self.first_form, run[0])
        if self.folds_case:
            text = text.casefold()
        if self.replacements:
            text = text.translate(self.replacements)
        if self.optional_diacritics:
            text = DIACRITICS.runs.sub(self._needed_diacritics, text)
        return unicode.normalize(self.last_form, text)

    def _needed_diacritics(self, run: re.Match[str]) -> str:
        optional = self.optional_diacritics.get(run.string[run.start() - 1 : run.start()], "")
        return "".join(mark for mark in run[0] if mark not in optional) if optional else run[0]

    def role(self, char: str) -> int:
        """The role of a character in folded text."""
        if char not in self.known:
            return ALONE
        if char in having("space") or char == _ZERO_WIDTH_SPACE:
            return SPACE
        if char in having("format"):
            return IGNORED
        if char in having("mark"):
            return MARK
        return LETTER if char in having("letter or number") and char not in self.unspaced else ALONE


EXACT = Spelling(known=CodePoints("0-7F"))  # folds nothing


@functools.cache
def for_text(featuriser: int, version: str) -> Spelling:
    replacements = unicode.late_case_folding(version)
    if featuriser == 1:
        return Spelling(
            unicode.assigned(version),
            first_form="NFKC",
            folds_case=True,
            replacements=str.maketrans(replacements),
            last_form="NFKC",
            unspaced=CodePoints("3005-3007 3400-4DBF 4E00-9FFF F900-FAFF 20000-3FFFF"),  # Han
            has_quick_check=False,
        )
    replacements |= _VARIANTS
    replacements |= {digit: str(unicode.digit_value(digit)) for digit in having("decimal digit")}
    for name in _DROPPED:
        replacements |= dict.fromkeys(having(name), "")
    return Spelling(
        unicode.assigned(version, "reserved ignorable"),
        first_form="NFKD",
        folds_case=True,
        replacements=str.maketrans(replacements),
        optional_diacritics=_optional_diacritics(),
        unspaced=having("unspaced"),
    )


@functools.cache
def for_categories(featuriser: int, version: str) -> Spelling:
    return EXACT if featuriser == 1 else Spelling(unicode.assigned(version))


def _optional_diacritics() -> dict[str, str]:
    every = "".join(DIACRITICS)
    rules: list[tuple[Iterable[str], str]] = [
        (having("abjad letter"), every),
        (having("Greek letter"), every),  # capitals are written without them
        (having("soft dotted"), _DOT_ABOVE),  # İ folds to an i with a second dot
        ("аеиоуыэюяєі", _GRAVE + _ACUTE),  # stress, on Cyrillic vowels
        ("е", _DIAERESIS),  # ё
    ]
    optional: dict[str, str] = defaultdict(str)
    for letters, marks in rules:
        for letter in letters:
            optional[letter] += marks
    return dict(optional)
