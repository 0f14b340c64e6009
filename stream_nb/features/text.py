"""Text fields: one token for each Han character, word and punctuation mark, in six families."""

import numpy as np

from stream_nb.features import unicode
from stream_nb.features.batch import Bags, Glossary, emit, scratch_for
from stream_nb.features.cells import Cells, character
from stream_nb.features.hashing import key_of, mix
from stream_nb.features.unicode import ALONE, CODE, IGNORED, LETTER, MARK, ROLE_SHIFT
from stream_nb.jit import Bytes, Int32s, Ints, inlined, kernel

FAMILIES = ("unigram", "bigram", "trigram", "length", "length and edge", "4-gram")
UNIGRAM, BIGRAM, TRIGRAM, LENGTH, EDGE, PIECE = range(6)

_LONGEST = 12
_START, _END = 1, 2  # markers; no token or letter has these values


def featurise(cells: Cells, column: int, family: int, mask: int, glossary: Glossary | None) -> Bags:
    data, spans, lengths = unicode.prepare(cells, column)
    total, longest = _room(lengths)
    bags = Bags.room(len(spans), total)
    tokens = np.empty((longest, 3), np.int64)
    origins = np.zeros((0 if glossary is None else total + 1, 3), np.int64)
    _featurise(
        data, spans, lengths, unicode.table, family, mask, tokens, scratch_for(longest), *bags,
        origins,
    )  # fmt: skip
    bags = bags.trimmed()
    if glossary is not None:
        for key, (start, end, note) in zip(bags.keys.tolist(), origins.tolist(), strict=False):
            glossary[key] = _name(data[start:end].tobytes().decode(), note)
    return bags


def _name(text: str, note: int) -> str:
    """`^` and `$` stand for the start and end of the text, or of the word for a 4-gram."""
    text = "^" * bool(note & _START) + unicode.fold(text) + "$" * bool(note & _END)
    length = note >> 2
    return f"{text} {length}{'+' * (length == _LONGEST)} tokens".lstrip() if length else text


@kernel
def _room(lengths: Int32s) -> tuple[int, int]:
    """Upper bounds on the features of the batch, and of one record."""
    total = longest = 0
    for length in lengths:
        total += 3 * length + 4
        longest = max(longest, 3 * length + 4)
    return total, longest


@inlined
def _note(origins: Ints, at: int, start: int, end: int, note: int) -> None:
    """Say where the next new feature comes from; a repeat is overwritten by the one after."""
    if len(origins):
        origins[at, 0], origins[at, 1], origins[at, 2] = start, end, note


@inlined
def _tokenise(data: Bytes, at: int, end: int, table: Int32s, tokens: Ints) -> int:
    """Fill `tokens` with hash, start and end. The hash is odd for a word of several letters."""
    count, previous = 0, 0
    while at < end:
        start = at
        code, at = character(data, at)
        role, code = table[code] >> ROLE_SHIFT, table[code] & CODE
        if role == IGNORED:
            continue
        if (role == LETTER and previous == LETTER) or (role == MARK and previous):
            tokens[count - 1, 0] = mix(tokens[count - 1, 0], code) << 1 | (previous == LETTER)
            tokens[count - 1, 2] = at
        elif LETTER <= role <= ALONE:
            tokens[count, 0], tokens[count, 1], tokens[count, 2] = mix(0, code) << 1, start, at
            count += 1
            previous = ALONE if role == ALONE else LETTER
        else:
            previous = 0
    return count


@kernel
def _featurise(
    data: Bytes, spans: Int32s, lengths: Int32s, table: Int32s, family: int, mask: int,
    tokens: Ints, seen: Int32s, starts: Ints, keys: Ints, counts: Int32s, origins: Ints,
) -> None:  # fmt: skip
    end = 0
    for row in range(len(spans)):
        first = end
        count = _tokenise(data, spans[row, 1], spans[row, 2], table, tokens) if lengths[row] else 0
        last, pair = _START, 0
        for index in range(count + 1 if count else 0):
            closing = _END * (index == count)
            token, _, right = tokens[min(index, count - 1)]
            if closing:
                token = _END
            else:
                _note(origins, end, tokens[index, 1], right, 0)
                key = key_of(family + UNIGRAM, token >> 1, mask)
                end = emit(key, 1, first, end, keys, counts, seen)
            if index:
                _note(origins, end, tokens[max(index - 2, 0), 1], right, closing | (index == 1))
                key = key_of(family + TRIGRAM, mix(pair, token), mask)
                end = emit(key, 1, first, end, keys, counts, seen)
            last, pair = token, mix(last, token)
            _note(origins, end, tokens[max(index - 1, 0), 1], right, closing | (index == 0))
            end = emit(key_of(family + BIGRAM, pair, mask), 1, first, end, keys, counts, seen)
        if count:
            length = min(count, _LONGEST)
            _note(origins, end, 0, 0, length << 2)
            end = emit(key_of(family + LENGTH, length, mask), 1, first, end, keys, counts, seen)
            for side in range(_START, _END + 1):
                token, left, right = tokens[0 if side == _START else count - 1]
                _note(origins, end, left, right, length << 2 | side)
                key = key_of(family + EDGE, mix(length << 2 | side, token), mask)
                end = emit(key, 1, first, end, keys, counts, seen)
        for index in range(count):
            token, at, right = tokens[index]
            if not token & 1:
                continue
            # A window of the last three letters and where they start, which opens on a marker.
            a, b, c, at_a, at_b, at_c = 0, 0, _START, at, at, at
            while c != _END:
                start, code = at, _END
                if at < right:
                    code, at = character(data, at)
                    if table[code] >> ROLE_SHIFT == IGNORED:
                        continue
                    code = table[code] & CODE
                if a:
                    _note(origins, end, at_a, at, (a == _START) | _END * (code == _END))
                    key = key_of(family + PIECE, mix(a << 21 | b, c << 21 | code), mask)
                    end = emit(key, 1, first, end, keys, counts, seen)
                a, b, c, at_a, at_b, at_c = b, c, code, at_b, at_c, start
        starts[row + 1] = end
