"""A spelling as a table of characters, with which kernels fold nearly all text.

Python folds the rest: text in which a character changes with its neighbours. Kernels find that text
by the quick check of UAX #15, "Detecting Normalization Forms", made stricter where needed.

An entry of the table is zero until its character is first met, and then has these bits:

    0-20    the folded code point, or the character's own if it is IN_CONTEXT or _EXPANDS
    21-27   the flags below
    28-30   its role
"""

import functools
from typing import NamedTuple

import numpy as np

from stream_nb import limits
from stream_nb.byte_strings import ByteStrings, code_point, copy
from stream_nb.features import unicode
from stream_nb.features.spelling import DIACRITICS, IGNORED, MARK, Spelling
from stream_nb.jit import Bytes, Int32s, Ints, inlined, kernel, unsigned

CODE, ROLE_SHIFT = (1 << 21) - 1, 28
IN_CONTEXT = 1 << 21  # only Python can fold it
CHANGES = 1 << 22  # it does not fold to itself
_EXPANDS = 1 << 23  # it folds to several characters, as ß does
_NON_STARTER = 1 << 24  # its combining class is not zero, so normalising may move it
_COMPOSES_BACKWARD = 1 << 25
_COMPOSES_FORWARD = 1 << 26
_DECOMPOSES = 1 << 27
NOT_MET = 1  # among the flags of a text: the table lacks one of its characters

_CODE_POINTS, _PAGE = 0x110000, 128
_GROWTH = 3  # an expansion has at most this many times the bytes of its character
_EXPANDING = 0x20000  # no later code point folds to several
_JAMO = range(0x1160, 0x1200)  # Hangul's vowels and final consonants
_HAN = range(0x4E00, 0xA000)
_NO_ROWS = np.empty(0, np.int64)


class CharacterArrays(NamedTuple):
    """Each is indexed by code point. Memory is taken only for the parts that are filled."""

    entries: Int32s
    combining_classes: Bytes
    expansions: Bytes  # a length, and then that many bytes of UTF-8


class CharacterTable:
    def __init__(self, spelling: Spelling) -> None:
        self.spelling = spelling
        self.arrays = CharacterArrays(
            np.zeros(_CODE_POINTS, np.int32),
            np.zeros(_CODE_POINTS, np.uint8),
            np.zeros((_EXPANDING, 1 + 4 * _GROWTH), np.uint8),
        )
        # These are many, and all alike.
        han = np.arange(_HAN.start, _HAN.stop)
        self.arrays.entries[han] = han | spelling.role(chr(_HAN.start)) << ROLE_SHIFT
        self.meet("a")

    def prepare(self, texts: ByteStrings) -> tuple[ByteStrings, Int32s, Ints]:
        """Texts that the entries alone can fold, their lengths in characters, and the rows that
        are too long. Those have a length of zero.
        """
        lengths, flags, all_flags, longest = self._survey(texts)
        if all_flags & (IN_CONTEXT | _EXPANDS):
            flags[lengths > limits.CHARACTERS] = 0
            if len(rows := np.flatnonzero(flags & (IN_CONTEXT | _EXPANDS) == _EXPANDS)):
                texts = replace_rows(texts, rows, self._expand(texts.take(rows)))
            if len(rows := np.flatnonzero(flags & IN_CONTEXT)):
                whole = map(bytes.decode, texts.take(rows).tolist())
                folded = [self.spelling.fold(text).encode() for text in whole]
                texts = replace_rows(texts, rows, ByteStrings.of(folded))
            lengths, _, _, longest = self._survey(texts)
        if longest <= limits.CHARACTERS:
            return texts, lengths, _NO_ROWS
        too_long = np.flatnonzero(lengths > limits.CHARACTERS)
        lengths[too_long] = 0
        return texts, lengths, too_long

    def meet(self, text: str) -> None:
        """Fill the entries of these characters, and of those near them."""
        entries = self.arrays.entries
        for page in {code // _PAGE for code in map(ord, set(text)) if not entries[code]}:
            codes = range(page * _PAGE, (page + 1) * _PAGE)
            entries[codes.start : codes.stop] = [self._entry(chr(code)) for code in codes]

    def _survey(self, texts: ByteStrings) -> tuple[Int32s, Int32s, int, int]:
        """Each text's length and flags; then all the flags together, and the greatest length."""
        lengths, flags = np.empty(texts.size, np.int32), np.empty(texts.size, np.int32)
        all_flags, longest = _survey(texts, self.arrays, lengths, flags)
        if all_flags & NOT_MET:
            self.meet(b"".join(texts.take(np.flatnonzero(flags & NOT_MET)).tolist()).decode())
            all_flags, longest = _survey(texts, self.arrays, lengths, flags)
        return lengths, flags, all_flags, longest

    def _expand(self, texts: ByteStrings) -> ByteStrings:
        room = np.empty(_GROWTH * (texts.ends - texts.starts).sum(), np.uint8)
        expanded = ByteStrings(room, np.empty_like(texts.starts), np.empty_like(texts.ends))
        _expand(texts, self.arrays, expanded)
        return expanded._replace(data=room[: expanded.ends[-1]])

    def _entry(self, char: str) -> int:
        spelling, folded = self.spelling, self.spelling.fold(char)
        if not folded:
            return IGNORED << ROLE_SHIFT | CHANGES
        if spelling.has_quick_check:
            flags = self._flags(char, folded)
        else:
            is_plain = len(folded) == 1 and ord(folded) not in _JAMO
            is_plain = is_plain and MARK not in (spelling.role(char), spelling.role(folded))
            flags = 0 if is_plain else IN_CONTEXT
        held = char if flags & (IN_CONTEXT | _EXPANDS) else folded
        return ord(held) | flags | CHANGES * (folded != char) | spelling.role(held) << ROLE_SHIFT

    def _flags(self, char: str, folded: str) -> int:
        """Also stores the character's combining class and expansion, ahead of its entry."""
        if char not in self.spelling.known:
            return 0
        parts = unicode.normalize("NFKD", char)
        combining_class = unicode.combining_class(parts[0])
        if combining_class != unicode.combining_class(folded[0]):
            return IN_CONTEXT
        if self.spelling.optional_diacritics and parts[0] in DIACRITICS:
            return IN_CONTEXT
        self.arrays.combining_classes[ord(char)] = combining_class
        backward = unicode.having("composes backward")
        flags = _NON_STARTER * (combining_class > 0)
        flags |= _COMPOSES_BACKWARD * (parts[0] in backward or folded[0] in backward)
        flags |= _COMPOSES_FORWARD * (folded[-1] in unicode.having("composes forward"))
        flags |= _DECOMPOSES * (parts != char or len(folded) > 1)
        if len(folded) == 1:
            return flags
        expansion = folded.encode()
        if combining_class or len(expansion) > _GROWTH * len(char.encode()):
            return IN_CONTEXT
        self.arrays.expansions[ord(char), : 1 + len(expansion)] = [len(expansion), *expansion]
        return flags | _EXPANDS


table_of = functools.cache(CharacterTable)


def replace_rows(strings: ByteStrings, rows: Ints, new: ByteStrings) -> ByteStrings:
    starts, ends = strings.starts.copy(), strings.ends.copy()
    starts[rows], ends[rows] = new.starts + len(strings.data), new.ends + len(strings.data)
    return ByteStrings(np.concatenate([strings.data, new.data]), starts, ends)


@inlined
def _is_long_ascii(data: Bytes, start: int, end: int) -> bool:
    """Short text is not worth the look."""
    if end - start < 16:
        return False
    bits = 0
    for at in range(start, end):
        bits |= data[unsigned(at)]
    return bits < 0x80


@inlined
def survey_one(data: Bytes, start: int, end: int, table: CharacterArrays) -> tuple[int, int]:
    """A text's length in characters, and the flags that any of them has.

    A text that fails the quick check is IN_CONTEXT.
    """
    at, length, flags, not_met = start, 0, 0, False
    while at < end:
        code, at = code_point(data, at)
        entry = table.entries[unsigned(code)]
        flags |= entry
        not_met |= entry == 0
        length += 1
    if flags & (_NON_STARTER | _COMPOSES_BACKWARD) and not _quick_check(data, start, end, table):
        flags |= IN_CONTEXT
    return length, flags & ~CODE | NOT_MET * not_met


@inlined
def _quick_check(data: Bytes, at: int, end: int, table: CharacterArrays) -> bool:
    """Whether normalising surely neither reorders these characters nor composes two of them."""
    starter = last_class = 0  # the entry of the last character of combining class zero
    while at < end:
        code, at = code_point(data, at)
        entry, combining_class = table.entries[unsigned(code)], table.combining_classes[code]
        if not entry & CODE and entry >> ROLE_SHIFT == IGNORED:  # it folds to nothing
            continue
        if entry & _COMPOSES_BACKWARD and starter & _COMPOSES_FORWARD:
            return False
        if not combining_class:
            starter = entry
        elif combining_class < last_class or starter & _DECOMPOSES:
            return False
        last_class = combining_class
    return True


@kernel
def _survey(
    texts: ByteStrings, table: CharacterArrays, lengths: Int32s, flags: Int32s
) -> tuple[int, int]:
    all_flags = longest = 0
    for row in range(len(lengths)):
        start, end = texts.starts[row], texts.ends[row]
        if _is_long_ascii(texts.data, start, end):
            length, own_flags = end - start, 0
        else:
            length, own_flags = survey_one(texts.data, start, end, table)
        lengths[row], flags[row] = length, own_flags
        all_flags, longest = all_flags | own_flags, max(longest, length)
    return all_flags, longest


@kernel
def _expand(texts: ByteStrings, table: CharacterArrays, out: ByteStrings) -> None:
    """Copy the texts, with its expansion in place of each character that has one."""
    size = 0
    for row in range(len(texts.starts)):
        at, out.starts[row] = texts.starts[row], size
        while at < texts.ends[row]:
            code, after = code_point(texts.data, at)
            if table.entries[unsigned(code)] & _EXPANDS:
                expansion = table.expansions[code]
                size = copy(expansion, 1, 1 + expansion[0], out.data, size)
            else:
                size = copy(texts.data, at, after, out.data, size)
            at = after
        out.ends[row] = size
