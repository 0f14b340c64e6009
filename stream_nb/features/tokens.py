"""Tokens fields: each of the user's own tokens is a feature, exactly as it is given."""

from typing import NamedTuple

import numpy as np

from stream_nb.byte_strings import ByteStrings
from stream_nb.features.batch import Bags
from stream_nb.features.glossary import Glossary
from stream_nb.features.hashing import hash_bytes, key_of
from stream_nb.jit import Int32s, Ints, kernel

FAMILIES = ("token",)


class TokenLists(NamedTuple):
    """Record `r` has the tokens from starts[r] up to starts[r + 1], each with a count."""

    starts: Ints
    tokens: ByteStrings
    counts: Int32s


def featurise(lists: TokenLists, family: int, mask: int, glossary: Glossary | None) -> Bags:
    keys = np.empty(lists.tokens.size, np.int64)
    _hash_tokens(lists.tokens, family, mask, keys)
    if glossary is not None:
        glossary.add_strings(range(family, family + 1), keys.copy(), lists.tokens)
    return Bags(lists.starts, keys, lists.counts).merged()


@kernel
def _hash_tokens(tokens: ByteStrings, family: int, mask: int, keys: Ints) -> None:
    for at in range(len(keys)):
        keys[at] = key_of(family, hash_bytes(tokens.data, tokens.starts[at], tokens.ends[at]), mask)
