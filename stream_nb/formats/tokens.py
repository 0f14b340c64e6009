"""The values of tokens fields: a list of strings, a map of counts, or a string with spaces."""

import numpy as np

from stream_nb import limits
from stream_nb.byte_strings import ByteStrings, code_point, copy, equal
from stream_nb.features.hashing import hash_bytes
from stream_nb.features.tokens import TokenLists
from stream_nb.formats import json_syntax as syntax
from stream_nb.formats import reasons
from stream_nb.formats.columns import ABSENT, LITERAL, NESTED, Columns, put
from stream_nb.formats.json_syntax import peek, skip_space
from stream_nb.formats.numbers import parse_floats
from stream_nb.jit import Bytes, Floats, Int32s, inlined, kernel

_IS_SPACE = np.array([chr(code).isspace() for code in range(0x3002)])  # the last is U+3000


def read_tokens(columns: Columns, column: int) -> TokenLists:
    records = len(columns.errors)
    size, longest_map = _measure(columns.data, columns.spans[column])
    most = size // 2 + records
    tokens = ByteStrings(np.empty(size, np.uint8), *np.empty((2, most), np.int64))
    lists = TokenLists(np.zeros(records + 1, np.int64), tokens, np.empty(most, np.int32))
    count_spans = np.empty((most, 3), np.int32)
    _split(columns, column, np.zeros(1 << longest_map.bit_length(), np.int32), lists, count_spans)
    counts = np.empty(0)
    if longest_map:
        counts = parse_floats(columns.data, count_spans[: lists.starts[-1]])
        counts[np.isinf(counts)] = -1
    _apply_counts(counts, columns.errors, column, lists)
    used = slice(lists.starts[-1])
    return TokenLists(lists.starts, tokens.take(used), lists.counts[used])


@kernel
def _measure(data: Bytes, spans: Int32s) -> tuple[int, int]:
    """The bytes of all values, and of the longest map."""
    size = longest = 0
    for row in range(len(spans)):
        value_type, start, end = spans[row]
        size += end - start
        if value_type == NESTED and data[start] == syntax.OPEN_OBJECT:
            longest = max(longest, end - start)
    return size, longest


@kernel
def _split(
    columns: Columns, column: int, slots: Int32s, out: TokenLists, count_spans: Int32s
) -> None:
    """List each record's tokens, and for those of a map the spans of their counts.

    A list or map has been checked as JSON, so one byte parts each of its values from the next.
    """
    data, spans, errors, tokens = columns.data, columns.spans[column], columns.errors, out.tokens
    count = to = 0
    for row in range(len(spans)):
        value_type, at, end = spans[row, 0], spans[row, 1] + 0, spans[row, 2] + 0
        is_map = value_type == NESTED and data[at] == syntax.OPEN_OBJECT
        while at < end and not errors[row]:
            left = to
            if value_type == NESTED:
                at = skip_space(data, at + 1, end)
                if peek(data, at, end) != syntax.QUOTE:
                    errors[row] = (at < end - 1) * reasons.in_column(reasons.BAD_TOKENS, column)
                    break
                at, to = syntax.read_string(data, at, end, tokens.data, to)
                at = skip_space(data, at, end)
            else:
                start, at = _next_word(data, at, end)
                if start == at:
                    break
                to = copy(data, start, at, tokens.data, to)
            tokens.starts[count], tokens.ends[count], index = left, to, count
            put(count_spans, count, ABSENT, 0, 0)
            if is_map:  # as in any JSON object, the last value of a repeated key counts
                index = _first_equal(tokens, out.starts[row], count, slots)
                start = skip_space(data, at + 1, end)
                at, _ = syntax.read_literal(data, start, end)
                if at < 0 or data[start] > ord("9"):
                    errors[row], at = reasons.in_column(reasons.BAD_TOKENS, column), start
                put(count_spans, index, LITERAL, start, at)
                at = skip_space(data, at, end)
            count += index == count
        out.starts[row + 1] = count


@inlined
def _next_word(data: Bytes, at: int, end: int) -> tuple[int, int]:
    start = at
    while at < end:
        code, after = code_point(data, at)
        if _IS_SPACE[min(code, len(_IS_SPACE) - 1)]:
            if at > start:
                break
            start = after
        at = after
    return start, at


@inlined
def _first_equal(tokens: ByteStrings, first: int, last: int, slots: Int32s) -> int:
    """The first token from `first` on that equals the `last`.

    `slots` is a hash table of indices plus one, so those of earlier records read as free.
    """
    start, end = tokens.starts[last], tokens.ends[last]
    slot = hash_bytes(tokens.data, start, end) & len(slots) - 1
    while slots[slot] > first and not equal(tokens.data, start, end, tokens, slots[slot] - 1):
        slot = slot + 1 & len(slots) - 1
    if slots[slot] <= first:
        slots[slot] = last + 1
    return int(slots[slot] - 1)


@kernel
def _apply_counts(counts: Floats, errors: Int32s, column: int, lists: TokenLists) -> None:
    """Check the counts, and drop tokens with a count of zero. No count, or NaN, means one."""
    tokens, start, kept = lists.tokens, 0, 0
    for row in range(len(errors)):
        total = 0.0
        for at in range(start, start if errors[row] else lists.starts[row + 1]):
            count = counts[at] if len(counts) and not np.isnan(counts[at]) else 1.0
            total += count
            if count < 0 or count != np.floor(count):
                errors[row] = reasons.in_column(reasons.BAD_TOKENS, column)
                break
            if total > limits.TOKENS:
                errors[row] = reasons.in_column(reasons.TOO_MANY_TOKENS, column)
                break
            tokens.starts[kept], tokens.ends[kept] = tokens.starts[at], tokens.ends[at]
            lists.counts[kept] = int(count)
            kept += count > 0
        start, lists.starts[row + 1] = lists.starts[row + 1], kept
