"""The partition that Kafka's Java producer gives a key, so that its records and ours meet there."""

import numpy as np

from stream_nb.byte_strings import ByteStrings
from stream_nb.jit import Ints, kernel

_SEED, _MULTIPLIER, _WORD = 0x9747B28C, 0x5BD1E995, 0xFFFFFFFF


def partitions_of(keys: ByteStrings, partitions: int) -> Ints:
    hashes = np.empty(keys.size, np.int64)
    _murmur2(keys, hashes)
    return (hashes & 0x7FFFFFFF) % partitions


@kernel
def _murmur2(keys: ByteStrings, hashes: Ints) -> None:
    """Appleby's MurmurHash2, on little-endian words of 32 bits."""
    for row in range(len(hashes)):
        start, end = keys.starts[row], keys.ends[row]
        state = _SEED ^ end - start
        for at in range(start, end, 4):
            word = 0
            for index in range(min(end - at, 4)):
                word |= keys.data[at + index] << 8 * index
            if end - at >= 4:
                word = word * _MULTIPLIER & _WORD
                state = (state * _MULTIPLIER ^ (word ^ word >> 24) * _MULTIPLIER) & _WORD
            else:
                state = (state ^ word) * _MULTIPLIER & _WORD
        state = (state ^ state >> 13) * _MULTIPLIER & _WORD
        hashes[row] = state ^ state >> 15
