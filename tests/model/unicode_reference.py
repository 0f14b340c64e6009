"""Featuriser 1's folding and roles, from the Unicode of whichever Python runs this.

Run as a script on Python 3.11 or later, it prints a line of test_unicode.py's DIGESTS.
"""

import hashlib
import random
import unicodedata

SPACE, LETTER, MARK, ALONE, IGNORED = range(1, 6)
HAN = [(0x3005, 0x3007), (0x3400, 0x4DBF), (0x4E00, 0x9FFF), (0xF900, 0xFAFF), (0x20000, 0x3FFFF)]

# Blocks in which later versions add marks, capitals, or letters that compose or decompose; then
# older ones for those to meet.
_LATE = [(0x897, 0x897), (0x1AC0, 0x1AEB), (0x1C88, 0x1C8A), (0xA7CB, 0xA7F1), (0x105C9, 0x105E4)]
_LATE += [(0x10D50, 0x10D6D), (0x10EFA, 0x10EFF), (0x113B8, 0x113D0), (0x11F41, 0x11F42)]
_LATE += [(0x1611E, 0x1612F), (0x16D63, 0x16D6A), (0x16EA0, 0x16EBC), (0x1E030, 0x1E08F)]
_OLD = [(0x41, 0x65), (0x300, 0x345), (0x1100, 0x1102), (0x1161, 0x1163), (0x1F80, 0x1F90)]


def fold(text):
    return unicodedata.normalize("NFKC", unicodedata.normalize("NFKC", text).casefold())


def role(char):
    category = unicodedata.category(char)
    if char.isspace() or category == "Cc" or char == "\u200b":
        return SPACE
    if category == "Cf":
        return IGNORED
    if category[0] == "M":
        return MARK
    if category[0] in "LN" and not any(first <= ord(char) <= last for first, last in HAN):
        return LETTER
    return ALONE


def digest(fold, role):
    """Over the first two planes, every 11th later code point, and seeded strings."""
    codes = [*range(0xD800), *range(0xE000, 0x20000), *range(0x20000, 0x110000, 11)]
    chars, pick = [*map(chr, codes)], random.Random(0).random  # alike in every Python
    texts = []
    for _ in range(3000):
        blocks = _LATE[int(pick() * len(_LATE))], _OLD[int(pick() * len(_OLD))]
        for first, last in (blocks[pick() < 0.4] for _ in range(6)):
            texts.append(chr(first + int(pick() * (last + 1 - first))))
        texts.append(" ")
    folded = fold(" ".join(chars) + "".join(texts))
    return hashlib.sha256(folded.encode() + bytes(map(role, chars))).hexdigest()[:16]


if __name__ == "__main__":
    print(f'    "{unicodedata.unidata_version}": "{digest(fold, role)}",')
