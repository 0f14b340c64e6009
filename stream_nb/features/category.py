"""Category fields: the value is the feature, in a family of its own for each field.

Programs write one value in several ways, so from featuriser 2 on these are each one value:

    2, 2.0, 2.00            a whole number, with or without a fraction of zeros
    0.00001, 1e-05, 1.0E-5  a number in scientific notation, and its digits in full
    true, True, TRUE        likewise false
    é, e with U+0301        canonical equivalents

Anything else may be an id or a version, and stays as it is: 007, 1.10, 12e3, a and A.
"""

import re
from decimal import Decimal
from typing import NamedTuple

import numpy as np

from stream_nb.byte_strings import ByteStrings
from stream_nb.features import characters
from stream_nb.features.batch import Bags
from stream_nb.features.characters import (
    CHANGES,
    IN_CONTEXT,
    NOT_MET,
    CharacterArrays,
    CharacterTable,
)
from stream_nb.features.glossary import Glossary
from stream_nb.features.hashing import hash_bytes, key_of
from stream_nb.features.spelling import EXACT, Spelling
from stream_nb.jit import Bytes, Flags, inlined, kernel, unsigned

FAMILIES = ("value",)

# With no point and no sign, as in 12e3, it is as likely to be a hexadecimal id.
_SCIENTIFIC = re.compile(r"-?[1-9](\.[0-9]+[eE][+-]?|[eE][+-])[0-9]{1,3}")
_TRUE, _FALSE = (np.frombuffer(word, np.uint8) for word in (b"true", b"false"))
_MINUS, _POINT, _ZERO, _NINE = b"-.09"
_LOWER_CASE = 0x20  # the bit that sets ASCII's small letters apart from its capitals


class _Fields(NamedTuple):
    size: int  # how many there are
    first_family: int
    mask: int  # the bits of a hash that are kept
    is_exact: bool  # whether values are compared byte for byte


def featurise(
    values: ByteStrings,
    table: CharacterTable,
    families: range,
    mask: int,
    glossary: Glossary | None,
) -> Bags:
    """`values` has every record's value of the first field, then those of the next, and so on."""
    fields = _Fields(len(families), families.start, mask, table.spelling is EXACT)
    records = values.size // fields.size
    bags, is_unusual = Bags.room(records, values.size), np.zeros(values.size, np.bool_)
    if _hash_values(values, fields, table.arrays, is_unusual, bags):
        rows = np.flatnonzero(is_unusual)
        unusual = values.take(rows).tolist()
        table.meet(b"".join(distinct := set(unusual)).decode())
        usual = {value: _respell(value.decode(), table.spelling).encode() for value in distinct}
        respelled = ByteStrings.of([usual[value] for value in unusual])
        values = characters.replace_rows(values, rows, respelled)
        _hash_values(values, fields, table.arrays, is_unusual, bags)
    bags = bags.trimmed()
    if glossary is not None:
        by_record = np.arange(values.size).reshape(fields.size, records).T.ravel()
        given = values.take(by_record[(values.ends > values.starts)[by_record]])
        glossary.add_strings(families, bags.keys, given)
    return bags


def _respell(value: str, spelling: Spelling) -> str:
    if _SCIENTIFIC.fullmatch(value):
        whole, _, fraction = f"{Decimal(value):f}".partition(".")
        return f"{whole}.{fraction.rstrip('0')}".removesuffix(".")
    return spelling.fold(value)


@inlined
def _skip_digits(data: Bytes, at: int, end: int, highest: int) -> int:
    while at < end and _ZERO <= data[unsigned(at)] <= highest:
        at += 1
    return at


@inlined
def _number(data: Bytes, start: int, end: int) -> tuple[int, int, bool]:
    """The span of a value, less the fraction of zeros if it is a whole number with one; and whether
    it may be in scientific notation.
    """
    digits = start + (data[unsigned(start)] == _MINUS)
    point = _skip_digits(data, digits, end, _NINE)
    if point == digits or end - point < 2:
        return start, end, False
    has_point, leads_with_zero = data[unsigned(point)] == _POINT, data[unsigned(digits)] == _ZERO
    if has_point and _skip_digits(data, point + 1, end, _ZERO) == end:
        if not leads_with_zero:
            return start, point, False
        if point - digits == 1:  # zero, which has no sign
            return digits, point, False
    exponent = _skip_digits(data, point + has_point, end, _NINE)
    is_scientific = point - digits == 1 and 2 <= end - exponent <= 5
    return start, end, is_scientific and data[unsigned(exponent)] | _LOWER_CASE == ord("e")


@inlined
def _is_capitalised(data: Bytes, start: int, end: int, word: Bytes) -> bool:
    """Whether the value is the word with a first capital, or all in capitals."""
    if end - start != len(word) or data[unsigned(start)] != word[0] - _LOWER_CASE:
        return False
    capitals = ~data[unsigned(start + 1)] & _LOWER_CASE
    at = 1
    while at < len(word) and data[unsigned(start + at)] == word[at] - capitals:
        at += 1
    return at == len(word)


@inlined
def _is_surely_nfc(data: Bytes, start: int, end: int) -> bool:
    """By lead bytes alone, which vouch for all below U+0300 and for most of Han and Hangul."""
    doubtful = False
    for at in range(start, end):
        byte = data[unsigned(at)]
        doubtful |= (byte >= 0xCC) & (byte < 0xE4) | (byte == 0xEA) | (byte >= 0xEF)
    return not doubtful


@inlined
def _hash_usual(data: Bytes, start: int, end: int) -> tuple[int, bool]:
    """The hash of a value, as numbers and booleans are usually written; and whether it may be in
    scientific notation.
    """
    is_scientific = False
    if data[unsigned(start)] <= _NINE:
        start, end, is_scientific = _number(data, start, end)
    elif _is_capitalised(data, start, end, _TRUE):
        return hash_bytes(_TRUE, 0, len(_TRUE)), False
    elif _is_capitalised(data, start, end, _FALSE):
        return hash_bytes(_FALSE, 0, len(_FALSE)), False
    return hash_bytes(data, unsigned(start), unsigned(end)), is_scientific


@kernel
def _hash_values(
    values: ByteStrings, fields: _Fields, table: CharacterArrays, is_unusual: Flags, out: Bags
) -> bool:
    """A key for each value that is not empty. Marks those that Python must first `_respell`, and
    returns whether there are any.
    """
    data, records, count, any_unusual = values.data, len(out.starts) - 1, 0, False
    used = 0
    for end in values.ends:
        used = max(used, end)
    all_nfc = _is_surely_nfc(data, 0, min(used, len(data)))  # quicker than value by value
    for row in range(records):
        for field in range(fields.size):
            at = unsigned(field * records + row)
            start, end = values.starts[at], values.ends[at]
            if end <= start:
                continue
            if end - start == 1 or fields.is_exact:
                hashed, unusual = hash_bytes(data, unsigned(start), unsigned(end)), False
            else:
                hashed, unusual = _hash_usual(data, start, end)
                if not (all_nfc or _is_surely_nfc(data, start, end)):
                    _, flags = characters.survey_one(data, start, end, table)
                    unusual |= flags & (CHANGES | IN_CONTEXT | NOT_MET) != 0
            if unusual:
                is_unusual[at] = any_unusual = True
            out.keys[unsigned(count)] = key_of(fields.first_family + field, hashed, fields.mask)
            out.counts[unsigned(count)] = 1
            count += 1
        out.starts[row + 1] = count
    return any_unusual
