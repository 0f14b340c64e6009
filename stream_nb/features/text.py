"""Text fields: one token for each Han character, word and punctuation mark, in six families."""

import numpy as np

from stream_nb.byte_strings import ByteStrings, code_point
from stream_nb.features import unicode
from stream_nb.features.batch import Bags, Glossary
from stream_nb.features.hashing import key_of, mix
from stream_nb.features.unicode import ALONE, CODE, IGNORED, LETTER, MARK, ROLE_SHIFT
from stream_nb.intrinsics import rarely
from stream_nb.jit import Bytes, Int32s, Ints, inlined, kernel, unsigned

FAMILIES = ("unigram", "bigram", "trigram", "length", "length and edge", "4-gram")
UNIGRAM, BIGRAM, TRIGRAM, LENGTH, EDGE, PIECE = range(6)

_LONGEST = 12
_START, _END = 1, 2  # markers; no token or letter has these values
_SPELLED = -1  # the note of a 4-gram, whose origin is its letters and not a span
_PAIR = (1 << 42) - 1  # two code points


def featurise(
    texts: ByteStrings, family: int, mask: int, glossary: Glossary | None
) -> tuple[Bags, Ints]:
    """The features, and the records whose text is too long to have any."""
    texts, lengths, too_long = unicode.prepare(texts)
    total, longest = _room(lengths)
    bags, tokens = Bags.room(texts.size, total), np.empty((3, longest), np.int64)
    origins = np.zeros((0 if glossary is None else total, 3), np.int64)
    _featurise(texts, lengths, unicode.table, family, mask, tokens, bags, origins)
    if glossary is not None:
        for key, origin in zip(bags.trimmed().keys.tolist(), origins.tolist(), strict=False):
            if key not in glossary:
                glossary[key] = _name(texts.data, *origin)
    return bags.merged(), too_long


def _name(data: Bytes, left: int, right: int, note: int) -> str:
    """`^` and `$` stand for the start and end of the text, or of the word for a 4-gram."""
    if note == _SPELLED:
        letters = "".join(map(chr, (left >> 21, left & CODE, right >> 21, right & CODE)))
        return letters.translate({_START: "^", _END: "$"})
    text, length = unicode.fold(data[left:right].tobytes().decode()), note >> 2
    text = "^" * bool(note & _START) + text + "$" * bool(note & _END)
    return f"{text} {length}{'+' * (length == _LONGEST)} tokens".lstrip() if length else text


@kernel
def _room(lengths: Int32s) -> tuple[int, int]:
    """Upper bounds on the features of the batch, and on the tokens of one record."""
    total = longest = 0
    for length in lengths:
        total += 3 * length + 4
        longest = max(longest, length)
    return total, longest


@inlined
def _put(key: int, origin: tuple[int, int, int], keys: Ints, origins: Ints, end: int) -> int:
    keys[unsigned(end)] = key
    if rarely(len(origins) > 0):
        origins[end, 0], origins[end, 1], origins[end, 2] = origin
    return end + 1


@inlined
def _letter(data: Bytes, at: int, table: Int32s) -> tuple[int, int, int]:
    """A character's role and folded code point, and where the next one starts."""
    code, after = code_point(data, at)
    return table[unsigned(code)] >> ROLE_SHIFT, table[unsigned(code)] & CODE, after


@inlined
def _tokenise(
    data: Bytes, at: int, stop: int, table: Int32s, family: int, mask: int, tokens: Ints,
    keys: Ints, origins: Ints, end: int,
) -> tuple[int, int]:  # fmt: skip
    """Fill `tokens` with hashes, starts and ends, and put the 4-grams of words on the way."""
    count = 0
    while at < stop:
        left = at
        role, code, at = _letter(data, at, table)
        if not LETTER <= role <= ALONE:
            continue
        is_word, token, right = role != ALONE, mix(0, code) << 1, at
        early, late = 0, _START << 21 | code  # a window of four letters
        while at < stop:
            role, code, after = _letter(data, at, table)
            if (role == MARK) | (role == LETTER) & is_word:
                token, right = mix(token, code) << 1 | is_word, after
                early, late = (early << 21 | late >> 21) & _PAIR, (late << 21 | code) & _PAIR
                key = key_of(family + PIECE, mix(early, late), mask)
                _put(key, (early, late, _SPELLED), keys, origins, end)
                end += is_word & (early > CODE)
            elif role != IGNORED:
                break
            at = after
        if token & 1:  # a word of several letters
            early, late = (early << 21 | late >> 21) & _PAIR, (late << 21 | _END) & _PAIR
            key = key_of(family + PIECE, mix(early, late), mask)
            end = _put(key, (early, late, _SPELLED), keys, origins, end)
        place = unsigned(count)
        tokens[0, place], tokens[1, place], tokens[2, place] = token, left, right
        count += 1
    return count, end


@inlined
def _sequences(
    tokens: Ints, count: int, family: int, mask: int, keys: Ints, origins: Ints, end: int
) -> int:
    """Put the features that are made of whole tokens."""

    def put(own: int, hashed: int, first: int, last: int, note: int, end: int) -> int:
        """A feature of tokens `first` to `last`, either of which may be a marker."""
        origin = 0, 0, note
        if rarely(len(origins) > 0) and first <= last:
            marks = _START * (first < 0) | _END * (last == count)
            origin = tokens[1, max(first, 0)], tokens[2, min(last, count - 1)], note | marks
        return _put(key_of(family + own, hashed, mask), origin, keys, origins, end)

    last = tokens[0, 0]
    pair = mix(_START, last)
    end = put(BIGRAM, pair, -1, 0, 0, end)
    for index in range(1, count + 1):
        token = tokens[0, unsigned(index)] if index < count else _END
        end = put(UNIGRAM, last >> 1, index - 1, index - 1, 0, end)
        end = put(TRIGRAM, mix(pair, token), index - 2, index, 0, end)
        last, pair = token, mix(last, token)
        end = put(BIGRAM, pair, index - 1, index, 0, end)
    length = min(count, _LONGEST)
    for index, note in (0, length << 2 | _START), (count - 1, length << 2 | _END):
        end = put(EDGE, mix(note, tokens[0, index]), index, index, note, end)
    return put(LENGTH, length, 0, -1, length << 2, end)


@kernel
def _featurise(
    texts: ByteStrings,
    lengths: Int32s,
    table: Int32s,
    family: int,
    mask: int,
    tokens: Ints,
    out: Bags,
    origins: Ints,
) -> None:
    (starts, keys, counts), data, end = out, texts.data, 0
    for row in range(len(lengths)):
        at, stop = texts.starts[row], texts.ends[row] if lengths[row] else 0
        count, end = _tokenise(data, at, stop, table, family, mask, tokens, keys, origins, end)
        if count:
            end = _sequences(tokens, count, family, mask, keys, origins, end)
        starts[row + 1] = end
    for at in range(end):
        counts[at] = 1
