"""NFKC and case folding. Kernels fold most characters by table; Python does the rest."""

import unicodedata

import numpy as np

from stream_nb import limits
from stream_nb.byte_strings import ByteStrings, code_point
from stream_nb.jit import Bytes, Flags, Int32s, Ints, inlined, kernel, unsigned

VERSION = unicodedata.unidata_version

# An entry holds the folded code point, its role above that, and a flag for characters that
# fold to several or may combine with a neighbour. Zero means not looked up yet.
SPACE, LETTER, MARK, ALONE, IGNORED = range(1, 6)
CODE, ROLE_SHIFT, _IN_CONTEXT = 0x1FFFFF, 24, 1 << 23

_HAN = (
    (0x3005, 0x3008), (0x3400, 0x4DC0), (0x4E00, 0xA000), (0xF900, 0xFB00), (0x20000, 0x40000),
)  # fmt: skip
_JAMO = range(0x1160, 0x1200)  # vowels and finals, which compose into Hangul syllables
_NO_ROWS = np.empty(0, np.int64)
_ZERO_WIDTH_SPACE = "\u200b"

table = np.zeros(0x110000, np.int32)
table[0x4E00:0xA000] = np.arange(0x4E00, 0xA000) | ALONE << ROLE_SHIFT


def fold(text: str) -> str:
    """
    >>> fold("Ｓtraße")
    'strasse'
    """
    return unicodedata.normalize("NFKC", unicodedata.normalize("NFKC", text).casefold())


def prepare(texts: ByteStrings) -> tuple[ByteStrings, Int32s, Ints]:
    """Texts that the table alone can fold, their lengths in characters, and those too long."""
    lengths, in_context, longest = _survey(texts)
    if in_context is not None:
        rows = np.flatnonzero(in_context & (lengths <= limits.CHARACTERS))
        folded = ByteStrings.of(
            [fold(each.decode()).encode() for each in texts.take(rows).tolist()]
        )
        starts, ends = texts.starts.copy(), texts.ends.copy()
        starts[rows], ends[rows] = folded.starts + len(texts.data), folded.ends + len(texts.data)
        texts = ByteStrings(np.concatenate([texts.data, folded.data]), starts, ends)
        lengths, _, longest = _survey(texts)
    if longest <= limits.CHARACTERS:
        return texts, lengths, _NO_ROWS
    too_long = np.flatnonzero(lengths > limits.CHARACTERS)
    lengths[too_long] = 0
    return texts, lengths, too_long


def _survey(texts: ByteStrings) -> tuple[Int32s, Flags | None, int]:
    lengths, in_context = np.zeros(texts.size, np.int32), np.zeros(texts.size, np.bool_)
    row, any_in_context, longest = 0, False, 0
    while True:
        row, missing, some, longest = _scan(texts, table, row, longest, lengths, in_context)
        any_in_context |= some
        if missing < 0:
            return lengths, in_context if any_in_context else None, longest
        _look_up(missing & ~127)


def _look_up(page: int) -> None:
    table[page : page + 128] = [_entry(chr(code)) for code in range(page, page + 128)]


def _entry(char: str) -> int:
    folded = fold(char)
    alone = len(folded) == 1 and _role(char) != MARK != _role(folded) and ord(folded) not in _JAMO
    if alone and fold(folded) == folded:
        return ord(folded) | _role(folded) << ROLE_SHIFT
    return ord(char) | _role(char) << ROLE_SHIFT | _IN_CONTEXT


def _role(char: str) -> int:
    category = unicodedata.category(char)
    if char.isspace() or category == "Cc" or char == _ZERO_WIDTH_SPACE:
        return SPACE
    if category == "Cf":
        return IGNORED
    if category[0] == "M":
        return MARK
    if category[0] in "LN" and not any(low <= ord(char) < high for low, high in _HAN):
        return LETTER
    return ALONE


_look_up(0)


@inlined
def _is_long_ascii(data: Bytes, start: int, end: int) -> bool:
    """Short text is not worth the look."""
    if end - start < 16:
        return False
    bits = 0
    for at in range(start, end):
        bits |= data[unsigned(at)]
    return bits < 0x80


@kernel
def _scan(
    texts: ByteStrings, table: Int32s, first: int, longest: int, lengths: Int32s, in_context: Flags
) -> tuple[int, int, bool, int]:
    """Measure rows from `first` on, stopping at a character that the table lacks."""
    some = False
    for row in range(first, len(lengths)):
        at, end, length, flags = texts.starts[row], texts.ends[row], 0, 0
        if _is_long_ascii(texts.data, at, end):
            at, length = end, end - at
        while at < end:
            code, at = code_point(texts.data, at)
            entry = table[unsigned(code)]
            if not entry:
                return row, code, some, longest
            flags |= entry
            length += 1
        lengths[row], longest = length, max(longest, length)
        in_context[row] = flags & _IN_CONTEXT != 0
        some |= in_context[row]
    return len(lengths), -1, some, longest
