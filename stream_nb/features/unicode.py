"""NFKC and case folding. Kernels fold most characters by table; Python does the rest."""

import unicodedata

import numpy as np

from stream_nb import limits
from stream_nb.features import problems
from stream_nb.features.cells import NESTED, Columns, character
from stream_nb.jit import Bytes, Flags, Int32s, inlined, kernel, unsigned

VERSION = unicodedata.unidata_version

# An entry holds the folded code point, its role above that, and a flag for characters that
# fold to several or may combine with a neighbour. Zero means not looked up yet.
SPACE, LETTER, MARK, ALONE, IGNORED = range(1, 6)
CODE, ROLE_SHIFT, _IN_CONTEXT = 0x1FFFFF, 24, 1 << 23

_HAN = (
    (0x3005, 0x3008), (0x3400, 0x4DC0), (0x4E00, 0xA000), (0xF900, 0xFB00), (0x20000, 0x40000),
)  # fmt: skip
_JAMO = range(0x1160, 0x1200)  # vowels and finals, which compose into Hangul syllables
_ZERO_WIDTH_SPACE = "\u200b"

table = np.zeros(0x110000, np.int32)
table[0x4E00:0xA000] = np.arange(0x4E00, 0xA000) | ALONE << ROLE_SHIFT


def fold(text: str) -> str:
    """
    >>> fold("Ｓtraße")
    'strasse'
    """
    return unicodedata.normalize("NFKC", unicodedata.normalize("NFKC", text).casefold())


def prepare(cells: Columns, column: int) -> tuple[Bytes, Int32s, Int32s]:
    """A column as text that the table alone can fold: data, spans and lengths in characters."""
    data, spans = cells.data, cells.spans[column]
    lengths, in_context = _survey(data, spans, cells.problems, column)
    if in_context is not None:
        rows = np.flatnonzero(in_context)
        texts = [fold(value.decode()) for value in cells.values(column, rows)]
        folded = Columns.of_strings([texts], len(texts))
        folded.spans[0, :, 1:] += len(data)
        data, spans = np.concatenate([data, folded.data]), spans.copy()
        spans[rows] = folded.spans[0]
        lengths, _ = _survey(data, spans, cells.problems, column)
    return data, spans, lengths


def _survey(data: Bytes, spans: Int32s, found: Int32s, column: int) -> tuple[Int32s, Flags | None]:
    lengths, in_context = np.zeros(len(spans), np.int32), np.zeros(len(spans), np.bool_)
    row, any_in_context = 0, False
    while True:
        row, missing, some = _scan(data, spans, table, row, lengths, in_context, found, column)
        any_in_context |= some
        if missing < 0:
            return lengths, in_context if any_in_context else None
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
    data: Bytes, spans: Int32s, table: Int32s, first: int, lengths: Int32s, in_context: Flags,
    found: Int32s, column: int,
) -> tuple[int, int, bool]:  # fmt: skip
    """Measure rows from `first` on, stopping at a character that the table lacks."""
    some = False
    for row in range(first, len(spans)):
        if found[row]:
            continue
        at, end, length, flags = spans[row, 1] + 0, spans[row, 2], 0, 0
        if _is_long_ascii(data, at, end):
            at, length = end, end - at
        while at < end:
            code, at = character(data, at)
            entry = table[unsigned(code)]
            if not entry:
                return row, code, some
            flags |= entry
            length += 1
        if spans[row, 0] == NESTED:
            found[row] = problems.NOT_SCALAR | column << 8
        elif length > limits.CHARACTERS:
            found[row] = problems.TOO_LONG | column << 8
        else:
            lengths[row] = length
            in_context[row] = flags & _IN_CONTEXT != 0
            some |= in_context[row]
    return len(spans), -1, some
