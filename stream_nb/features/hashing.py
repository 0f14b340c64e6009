"""Feature keys: the family in the top bits and a hash below, the same on every machine."""

import numpy as np

from stream_nb.jit import Bytes, inlined

HASH_BITS = 50
FULL_MASK = (1 << HASH_BITS) - 1


@inlined
def mix(state: int, value: int) -> int:
    """Absorb `value`. Unsigned inside, as signed overflow is undefined for the compiler."""
    bits = (np.uint64(state) + np.uint64(0x9E3779B97F4A7C15)) * np.uint64(0xD6E8FEB86659FD93)
    bits = (bits ^ (bits >> np.uint64(32)) ^ np.uint64(value)) * np.uint64(0xBF58476D1CE4E5B9)
    return np.int64(bits ^ (bits >> np.uint64(29)))  # type: ignore[return-value]


@inlined
def hash_bytes(data: Bytes, start: int, end: int) -> int:
    state = np.int64(end - start)
    word = 0
    for at in range(start, end):
        word = word << 8 | data[at]
        if (at - start) & 7 == 7:
            state, word = mix(state, word), 0  # type: ignore[arg-type, assignment]
    return mix(state, word)  # type: ignore[arg-type]


@inlined
def key_of(family: int, hashed: int, mask: int) -> int:
    """Never zero, which marks a free slot in the count table."""
    return (family + 1) << HASH_BITS | (hashed & mask)


@inlined
def family_of(key: int) -> int:
    return (key >> HASH_BITS) - 1
