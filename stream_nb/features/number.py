"""Number fields: the values themselves for a Gaussian, and logarithmic bins beside it."""

import numpy as np

from stream_nb.features.batch import Bags
from stream_nb.features.hashing import key_of, mix
from stream_nb.jit import Floats, Ints, kernel

FAMILIES = ("Gaussian", "bin")
GAUSSIAN, BIN = range(2)
TOGETHER = ("shared covariance", "own covariance")  # the families of all numbers at once

_BIN_SHIFT = 49


def featurise(numbers: Floats, family: int, mask: int) -> Bags:
    """`numbers` is [record, field], with NaN where a value is missing."""
    bags = Bags.room(len(numbers), numbers.size)
    _bin(numbers, numbers.view(np.int64), family, mask, bags)
    return bags.trimmed()


@kernel
def _bin(numbers: Floats, bits: Ints, family: int, mask: int, out: Bags) -> None:
    """A bin is a float's sign, exponent and first three bits of mantissa: eight to a doubling."""
    count = 0
    for row in range(len(numbers)):
        for field in range(numbers.shape[1]):
            if not np.isnan(numbers[row, field]):
                hashed = mix(0, bits[row, field] >> _BIN_SHIFT)
                out.keys[count] = key_of(family + len(FAMILIES) * field + BIN, hashed, mask)
                out.counts[count] = 1
                count += 1
        out.starts[row + 1] = count
