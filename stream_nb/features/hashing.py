"""Feature keys: the family in the top bits and a hash below, the same on every machine."""

from stream_nb.jit import Bytes, inlined, signed, unsigned

HASH_BITS = 50
FULL_MASK = (1 << HASH_BITS) - 1


@inlined
def mix(state: int, value: int) -> int:
    """Absorb `value`. Unsigned inside, as signed overflow is undefined for the compiler."""
    bits = (unsigned(state) + unsigned(0x9E3779B97F4A7C15)) * unsigned(0xD6E8FEB86659FD93)
    bits = (bits ^ (bits >> unsigned(32)) ^ unsigned(value)) * unsigned(0xBF58476D1CE4E5B9)
    return signed(bits ^ (bits >> unsigned(29)))


@inlined
def hash_bytes(data: Bytes, start: int, end: int) -> int:
    state = signed(end - start)
    word = 0
    for at in range(start, end):
        word = word << 8 | data[at]
        if (at - start) & 7 == 7:
            state, word = mix(state, word), 0
    return mix(state, word)


@inlined
def key_of(family: int, hashed: int, mask: int) -> int:
    """Never zero, which marks a free slot in the count table."""
    return (family + 1) << HASH_BITS | (hashed & mask)


@inlined
def family_of(key: int) -> int:
    return (key >> HASH_BITS) - 1
