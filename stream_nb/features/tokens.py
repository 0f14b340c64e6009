"""Tokens fields: a list of strings, a map of counts, or a string to split at spaces."""

import numpy as np

from stream_nb import limits
from stream_nb.features import number, problems
from stream_nb.features.batch import Bags, Glossary
from stream_nb.features.cells import ABSENT, LITERAL, NESTED, STRING, Columns, character, copy, put
from stream_nb.features.hashing import hash_bytes, key_of
from stream_nb.features.syntax import OPEN, QUOTE, literal, peek, skip_space, string
from stream_nb.jit import Bytes, Floats, Int32s, Ints, inlined, kernel

FAMILIES = ("token",)

_IS_SPACE = np.array([chr(code).isspace() for code in range(0x3002)])  # the last is U+3000


def featurise(
    cells: Columns, column: int, family: int, mask: int, glossary: Glossary | None
) -> Bags:
    spans = cells.spans[column]
    size, longest_map = _room(cells.data, spans)
    bags, text = Bags.room(len(spans), size // 2 + len(spans)), np.empty(size, np.uint8)
    words, amounts = np.empty((2, len(bags.keys), 3), np.int32)
    seen = np.zeros(1 << longest_map.bit_length(), np.int32)
    _split(cells.data, spans, cells.problems, column, seen, text, words, amounts, *bags[:2])
    repeats = np.empty(0)
    if longest_map:
        repeats = number.read(cells.data, amounts[: bags.starts[-1]])
        repeats[np.isinf(repeats)] = -1
    _count(repeats, family, mask, cells.problems, column, words, *bags)
    if glossary is not None:
        keys = bags.trimmed().keys.tolist()
        for key, (_, start, end) in zip(keys, words[: len(keys)].tolist(), strict=True):
            glossary[key] = text[start:end].tobytes().decode()
    return bags.merged()


@kernel
def _room(data: Bytes, spans: Int32s) -> tuple[int, int]:
    """The bytes of all values, and of the longest map."""
    size = longest = 0
    for row in range(len(spans)):
        kind, start, end = spans[row]
        size += end - start
        if kind == NESTED and data[start] == OPEN:
            longest = max(longest, end - start)
    return size, longest


@inlined
def _next_word(data: Bytes, at: int, end: int) -> tuple[int, int]:
    start = at
    while at < end:
        code, after = character(data, at)
        if _IS_SPACE[min(code, len(_IS_SPACE) - 1)]:
            if at > start:
                break
            start = after
        at = after
    return start, at


@inlined
def _place(hashes: Ints, first: int, count: int, seen: Int32s) -> int:
    """Where the map's newest name first stood: as in any JSON object, its last value counts."""
    slot = hashes[count] & len(seen) - 1
    while seen[slot] > first and hashes[seen[slot] - 1] != hashes[count]:
        slot = slot + 1 & len(seen) - 1
    if seen[slot] <= first:
        seen[slot] = count + 1
    return int(seen[slot] - 1)


@kernel
def _split(
    data: Bytes, spans: Int32s, found: Int32s, column: int, seen: Int32s, text: Bytes,
    words: Int32s, amounts: Int32s, starts: Ints, hashes: Ints,
) -> None:  # fmt: skip
    """List each word's hash, its span in `text`, and that of any count in `data`.

    A list or map has been checked as JSON, so one byte parts each of its values from the next.
    """
    count = to = 0
    for row in range(len(spans)):
        kind, at, end = spans[row, 0], spans[row, 1] + 0, spans[row, 2] + 0
        is_map = kind == NESTED and data[at] == OPEN
        while at < end and not found[row]:
            left = to
            if kind == NESTED:
                at = skip_space(data, at + 1, end)
                if peek(data, at, end) != QUOTE:
                    found[row] = (at < end - 1) * (problems.BAD_TOKENS | column << 8)
                    break
                at, to = string(data, at, end, text, to)
                at = skip_space(data, at, end)
            else:
                start, at = _next_word(data, at, end)
                if start == at:
                    break
                to = copy(data, start, at, text, to)
            hashes[count], place = hash_bytes(text, left, to), count
            put(words, count, STRING, left, to)
            put(amounts, count, ABSENT, 0, 0)
            if is_map:
                start = skip_space(data, at + 1, end)
                at, place = literal(data, start, end)[0], _place(hashes, starts[row], count, seen)
                if at < 0 or data[start] > ord("9"):
                    found[row] = problems.BAD_TOKENS | column << 8
                    at = start
                put(amounts, place, LITERAL, start, at)
                at = skip_space(data, at, end)
            count += place == count
        starts[row + 1] = count


@kernel
def _count(
    repeats: Floats, family: int, mask: int, found: Int32s, column: int, words: Int32s,
    starts: Ints, keys: Ints, counts: Int32s,
) -> None:  # fmt: skip
    """Turn hashes into keys, and drop those with a count of zero. No count, or NaN, means one."""
    start = end = 0
    for row in range(len(found)):
        total = 0.0
        for at in range(start, start if found[row] else starts[row + 1]):
            times = repeats[at] if len(repeats) and not np.isnan(repeats[at]) else 1.0
            total += times
            if times < 0 or times != np.floor(times):
                found[row] = problems.BAD_TOKENS | column << 8
                break
            if total > limits.TOKENS:
                found[row] = problems.TOO_MANY_TOKENS | column << 8
                break
            keys[end], counts[end] = key_of(family, keys[at], mask), int(times)
            put(words, end, STRING, words[at, 1], words[at, 2])
            end += times > 0
        start, starts[row + 1] = starts[row + 1], end
