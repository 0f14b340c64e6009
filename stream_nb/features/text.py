"""Text fields: n-grams of tokens, the number of tokens, and 4-grams of the letters in words.

A token is a word, or one character with its marks: a symbol, or a letter of a script that is
written without spaces. Before they are merged, the features of a record stand in this order:

    the 4-grams of each word in turn
    the bigram of the start and the first token
    for each token: itself, the trigram around it, and the bigram that it begins
    the length with the first token, the length with the last token, and the length alone
"""

import bisect
from typing import NamedTuple

import numpy as np

from stream_nb.byte_strings import ByteStrings, code_point
from stream_nb.features.batch import Bags
from stream_nb.features.characters import CODE, ROLE_SHIFT, CharacterTable
from stream_nb.features.glossary import Glossary
from stream_nb.features.hashing import HASH_BITS, key_of, mix
from stream_nb.features.spelling import ALONE, IGNORED, LETTER, MARK
from stream_nb.jit import Bytes, Int32s, Ints, inlined, kernel, unsigned

FAMILIES = ("unigram", "bigram", "trigram", "length", "length and edge", "4-gram")
UNIGRAM, BIGRAM, TRIGRAM, LENGTH, EDGE, FOUR_GRAM = range(6)

_LONGEST = 12  # texts with more tokens count as this long
_START, _END = 1, 2  # of a text or a word; no token or letter has these values
_TWO_LETTERS = (1 << 42) - 1

# The columns of the table of one record's tokens. The lowest bit of the hash is set for a word of
# several letters. The last column is where the token's 4-grams end, among the keys.
_HASH, _FIRST_BYTE, _END_BYTE, _FOUR_GRAMS_END = range(_COLUMNS := 4)


class _Field(NamedTuple):
    entries: Int32s  # of the character table
    first_family: int
    mask: int  # the bits of a hash that are kept


def featurise(
    texts: ByteStrings, table: CharacterTable, family: int, mask: int, glossary: Glossary | None
) -> tuple[Bags, Ints]:
    """The features, and the records whose text is too long to have any."""
    texts, lengths, too_long = table.prepare(texts)
    field = _Field(table.arrays.entries, family, mask)
    bags, _ = _unmerged(texts, lengths, field)
    if glossary is not None:
        names = _Names(texts, lengths, field, table, bags.starts.copy())
        glossary.add(range(family, family + len(FAMILIES)), bags.trimmed().keys.copy(), names.name)
    return bags.merged(), too_long


def _unmerged(texts: ByteStrings, lengths: Int32s, field: _Field) -> tuple[Bags, Ints]:
    """The features in their order, and the table of the last record's tokens."""
    features, longest = _room(lengths)
    bags, tokens = Bags.room(texts.size, features), np.empty((longest, _COLUMNS), np.int64)
    count = _featurise(texts, lengths, field, tokens, bags)
    return bags, tokens[:count]


class _Names:
    """Names a feature by its place in the order above.

    `^` and `$` stand for the start and end of the text, or of the word for a 4-gram.
    """

    def __init__(
        self,
        texts: ByteStrings,
        lengths: Int32s,
        field: _Field,
        table: CharacterTable,
        starts: Ints,
    ) -> None:
        self._texts, self._lengths, self._field, self._starts = texts, lengths, field, starts
        self._fold = table.spelling.fold
        self._records: dict[int, tuple[Ints, Ints]] = {}

    def name(self, index: int) -> str:
        row = int(self._starts.searchsorted(index, "right")) - 1
        keys, tokens = self._record(row)
        index -= self._starts[row]
        family = (keys[index] >> HASH_BITS) - 1 - self._field.first_family
        if family == FOUR_GRAM:
            return self._four_gram(tokens, index)
        token = (index - tokens[-1, _FOUR_GRAMS_END]) // 3
        length = f"{len(tokens)} tokens" if len(tokens) < _LONGEST else f"{_LONGEST}+ tokens"
        if family == LENGTH:
            return length
        if family == EDGE and index == len(keys) - 3:
            return f"^{self._span(tokens, 0, 0)} {length}"
        if family == EDGE:
            return f"{self._span(tokens, len(tokens) - 1, len(tokens))} {length}"
        return self._span(tokens, token - (family != UNIGRAM), token + (family == TRIGRAM))

    def _record(self, row: int) -> tuple[Ints, Ints]:
        """Its keys and tokens. Only explanations need the tokens, so they are found again."""
        if row not in self._records:
            rows = slice(row, row + 1)
            bags, tokens = _unmerged(self._texts.take(rows), self._lengths[rows], self._field)
            self._records[row] = bags.trimmed().keys, tokens
        return self._records[row]

    def _span(self, tokens: Ints, first: int, last: int) -> str:
        """From the token `first` to `last`, either of which may be one past the text."""
        start = tokens[max(first, 0), _FIRST_BYTE]
        end = tokens[min(last, len(tokens) - 1), _END_BYTE]
        text = self._fold(self._texts.data[start:end].tobytes().decode())
        return ("^" if first < 0 else "") + text + ("$" if last == len(tokens) else "")

    def _four_gram(self, tokens: Ints, index: int) -> str:
        token = bisect.bisect_right(tokens[:, _FOUR_GRAMS_END], index)
        word = self._texts.data[tokens[token, _FIRST_BYTE] : tokens[token, _END_BYTE]]
        codes = np.frombuffer(word.tobytes().decode().encode("utf-32-le"), "<u4")
        entries = self._field.entries[codes]
        letters = (entries[entries >> ROLE_SHIFT != IGNORED] & CODE).astype("<u4")
        first = index - (tokens[token - 1, _FOUR_GRAMS_END] if token else 0)
        return f"^{letters.tobytes().decode('utf-32-le')}$"[first : first + 4]


@kernel
def _room(lengths: Int32s) -> tuple[int, int]:
    """Upper bounds on the features of the batch, and on the tokens of one record."""
    features = longest = 0
    for length in lengths:
        features += 3 * length + 4
        longest = max(longest, length)
    return features, longest


@inlined
def _character(data: Bytes, at: int, field: _Field) -> tuple[int, int, int]:
    """A character's role and folded code point, and where the next one starts."""
    code, after = code_point(data, at)
    entry = field.entries[unsigned(code)]
    return entry >> ROLE_SHIFT, entry & CODE, after


@inlined
def _put(field: _Field, family: int, hashed: int, keys: Ints, end: int) -> int:
    keys[unsigned(end)] = key_of(field.first_family + family, hashed, field.mask)
    return end + 1


@inlined
def _slide(early: int, late: int, code: int) -> tuple[int, int]:
    """Move a window of four letters on by one. Each half holds two, of 21 bits each."""
    return (early << 21 | late >> 21) & _TWO_LETTERS, (late << 21 | code) & _TWO_LETTERS


@inlined
def _tokenise(
    data: Bytes, at: int, stop: int, field: _Field, tokens: Ints, keys: Ints, end: int
) -> tuple[int, int]:
    """Fill `tokens` from data[at:stop], and put the 4-grams at keys[end:] on the way.

    Returns the number of tokens, and the new end of the keys.
    """
    count = 0
    while at < stop:
        first_byte = at
        role, code, at = _character(data, at, field)
        if not LETTER <= role <= ALONE:
            continue
        is_word, hashed, end_byte = role != ALONE, mix(0, code) << 1, at
        early, late = 0, _START << 21 | code
        while at < stop:
            role, code, after = _character(data, at, field)
            if (role == MARK) | (role == LETTER) & is_word:
                hashed, end_byte = mix(hashed, code) << 1 | is_word, after
                early, late = _slide(early, late, code)
                # Written always, and kept if the window is full: that spares a branch.
                _put(field, FOUR_GRAM, mix(early, late), keys, end)
                end += is_word & (early > CODE)
            elif role != IGNORED:
                break
            at = after
        if hashed & 1:
            early, late = _slide(early, late, _END)
            end = _put(field, FOUR_GRAM, mix(early, late), keys, end)
        token = unsigned(count)
        tokens[token, _HASH], tokens[token, _FOUR_GRAMS_END] = hashed, end
        tokens[token, _FIRST_BYTE], tokens[token, _END_BYTE] = first_byte, end_byte
        count += 1
    return count, end


@inlined
def _put_token_features(tokens: Ints, count: int, field: _Field, keys: Ints, end: int) -> int:
    first = token = tokens[0, _HASH]
    bigram = mix(_START, token)
    end = _put(field, BIGRAM, bigram, keys, end)
    for index in range(1, count + 1):
        following = tokens[unsigned(index), _HASH] if index < count else _END
        end = _put(field, UNIGRAM, token >> 1, keys, end)
        end = _put(field, TRIGRAM, mix(bigram, following), keys, end)
        token, bigram = following, mix(token, following)
        end = _put(field, BIGRAM, bigram, keys, end)
    length, last = min(count, _LONGEST), tokens[unsigned(count - 1), _HASH]
    end = _put(field, EDGE, mix(length << 2 | _START, first), keys, end)
    end = _put(field, EDGE, mix(length << 2 | _END, last), keys, end)
    return _put(field, LENGTH, length, keys, end)


@kernel
def _featurise(texts: ByteStrings, lengths: Int32s, field: _Field, tokens: Ints, out: Bags) -> int:
    """Fill `out` in the order given above. Returns the number of the last record's tokens."""
    count = end = 0
    for row in range(len(lengths)):
        start, stop = texts.starts[row], texts.ends[row] if lengths[row] else 0
        count, end = _tokenise(texts.data, start, stop, field, tokens, out.keys, end)
        if count:
            end = _put_token_features(tokens, count, field, out.keys, end)
        out.starts[row + 1] = end
    for at in range(end):
        out.counts[at] = 1
    return count
