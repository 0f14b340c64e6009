"""Exact sums of products of number fields, for each class.

A group of g numbers gives the vector (1, x_1 ... x_g, m_1 ... m_g), where m_a is 1 and x_a is 0 if
a number is missing. The lower triangle of its outer product is added up, row by row. Rows of m are
left off until a number is missing.

A number is cut to 24 significant bits, and to a multiple of 2**-55. As in `moments`, sums are
written in digits of 16 bits that never carry. A number past `LARGEST` counts as missing.
"""

import numpy as np

from stream_nb.jit import Floats, Int32s, Ints, inlined, kernel, unsigned
from stream_nb.model.table import padded

LARGEST = 2.0**48
DIGITS = 13

_MOST_TOGETHER = 64
_MANTISSA, _SCALE = 24, 55
_ONE, _ONE_SHIFT = 1 << _MANTISSA - 1, _SCALE + 1 - _MANTISSA
_PLACE_VALUES = 2.0 ** (16 * np.arange(DIGITS) - 2 * _SCALE)


def groups(numbers: int) -> tuple[int, int]:
    """How many groups there are, and their size. It falls as fields grow many, to bound memory.

    >>> groups(1), groups(64), groups(65), groups(300)
    ((0, 0), (1, 64), (2, 33), (24, 13))
    """
    if numbers < 2:
        return 0, 0
    count = -(-numbers // (_MOST_TOGETHER**2 // numbers))
    return count, -(-numbers // count)


def entries(numbers: int, with_missing: bool) -> int:
    side = 1 + groups(numbers)[1] * (1 + with_missing)
    return side * (side + 1) // 2


def empty(numbers: int) -> Ints:
    """[class, group, entry of the triangle, digit]"""
    return np.zeros((0, groups(numbers)[0], entries(numbers, False), DIGITS), np.int64)


def added(products: Ints, numbers: Floats, classes: Int32s, weights: Ints) -> Ints:
    """`products` with these records added: the same array, unless it had to grow."""
    fields, row = numbers.shape[1], 0
    size, patterns = groups(fields)[1], numbers.view(np.int64)
    factors = np.empty((3, size + 1), np.int64)
    while (row := _add(products, numbers, patterns, classes, weights, factors, row)) >= 0:
        products = padded(products, (0, 0, entries(fields, True), 0))
    return products


def trimmed(products: Ints, numbers: int) -> Ints:
    """A copy, without the rows of m if nothing that counts now has a number missing."""
    complete = entries(numbers, False)
    return products[:, :, : None if products[:, :, complete:].any() else complete].copy()


@inlined
def total(sums: Ints, row: int, column: int) -> float:
    """One entry of the symmetric matrix whose triangle is `sums`."""
    entry, value = max(row, column) * (max(row, column) + 1) // 2 + min(row, column), 0.0
    for digit in range(DIGITS if entry < len(sums) else 0):
        value += sums[unsigned(entry), digit] * _PLACE_VALUES[digit]
    return value


@kernel
def _add(
    products: Ints,
    numbers: Floats,
    patterns: Ints,
    classes: Int32s,
    weights: Ints,
    factors: Ints,
    resume: int,
) -> int:
    """Returns -1 when done, or the record to resume at once there are rows for m.

    `factors` lists the vector's elements that are not zero: index, signed mantissa and shift.
    """
    size, fields = factors.shape[1] - 1, numbers.shape[1]
    indices, mantissas, shifts = factors[0], factors[1], factors[2]
    indices[0], mantissas[0], shifts[0] = 0, _ONE, _ONE_SHIFT
    for row in range(resume, len(numbers)):
        weight, missing = weights[row], 0
        for field in range(fields):
            missing += not abs(numbers[row, field]) < LARGEST
        if not weight or missing == fields:
            continue
        if missing and products.shape[2] <= (size + 1) * (size + 2) // 2:
            return row
        for group in range(products.shape[1]):
            first, last, count = group * size, min(group * size + size, fields), 1
            for field in range(first, last):
                if 0 < abs(numbers[row, field]) < LARGEST:
                    pattern = patterns[row, field]
                    shift = (pattern >> 52 & 0x7FF) - 1023 + _ONE_SHIFT
                    mantissa = (pattern & (1 << 52) - 1 | 1 << 52) >> 53 - _MANTISSA
                    mantissa >>= min(max(-shift, 0), 63)
                    indices[count], shifts[count] = 1 + field - first, max(shift, 0)
                    mantissas[count], count = -mantissa if pattern < 0 else mantissa, count + 1
            for field in range(first, last if missing else first):
                if not abs(numbers[row, field]) < LARGEST:
                    indices[count], shifts[count] = 1 + size + field - first, _ONE_SHIFT
                    mantissas[count], count = _ONE, count + 1
            sums = products[classes[row], group]
            for left in range(count):
                start = indices[left] * (indices[left] + 1) // 2
                for right in range(left + 1):
                    product, shift = (
                        mantissas[left] * mantissas[right],
                        shifts[left] + shifts[right],
                    )
                    entry, lowest = unsigned(start + indices[right]), shift >> 4
                    bits, amount = abs(product) << (shift & 15), weight if product > 0 else -weight
                    for digit in range(4):
                        sums[entry, unsigned(lowest + digit)] += amount * (
                            bits >> 16 * digit & 0xFFFF
                        )
    return -1
