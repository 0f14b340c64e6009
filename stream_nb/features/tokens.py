"""Tokens fields: a list of strings, a map of counts, or a string to split at spaces."""

from itertools import chain

import msgspec
import numpy as np

from stream_nb import limits
from stream_nb.features import problems
from stream_nb.features.batch import Bags, Glossary, emit, scratch_for
from stream_nb.features.cells import NESTED, Cells
from stream_nb.features.hashing import hash_bytes, key_of
from stream_nb.jit import Bytes, Floats, Int32s, Ints, kernel

FAMILIES = ("token",)

_decode = msgspec.json.Decoder(list[str] | dict[str, float]).decode


def featurise(cells: Cells, column: int, family: int, mask: int, glossary: Glossary | None) -> Bags:
    rows: list[list[str] | dict[str, float]] = []
    kinds = cells.spans[column, :, 0].tolist()
    for row, value in enumerate(cells.values(column)):
        try:
            rows.append(_decode(value) if kinds[row] == NESTED else value.decode().split())
        except msgspec.DecodeError:
            cells.reject(row, problems.BAD_TOKENS, column)
            rows.append([])
    words = list(chain.from_iterable(rows))
    lengths = np.fromiter(map(len, rows), np.int64)
    mapped = np.repeat([isinstance(row, dict) for row in rows], lengths).astype(np.bool_)
    repeats = np.ones(len(words))
    repeats[mapped] = [n for row in rows if isinstance(row, dict) for n in row.values()]
    flat = Cells.of_strings([words], len(words))
    bags, hashed = Bags.room(len(rows), len(words)), np.zeros(len(words), np.int64)
    _featurise(
        flat.data, flat.spans[0], lengths, repeats, family, mask, cells.problems, column,
        scratch_for(lengths.max(initial=0)), hashed, *bags,
    )  # fmt: skip
    if glossary is not None:
        glossary.update(zip(hashed.tolist(), words, strict=True))
    return bags.trimmed()


@kernel
def _featurise(
    data: Bytes, spans: Int32s, lengths: Ints, repeats: Floats, family: int, mask: int,
    found: Int32s, column: int, seen: Int32s, hashed: Ints, starts: Ints, keys: Ints,
    counts: Int32s,
) -> None:  # fmt: skip
    word = end = 0
    for row in range(len(lengths)):
        total = 0.0
        for at in range(word, word + lengths[row]):
            total += repeats[at]
            if found[row]:
                break
            if repeats[at] < 0 or repeats[at] != np.floor(repeats[at]):
                found[row] = problems.BAD_TOKENS | column << 8
            elif total > limits.TOKENS:
                found[row] = problems.TOO_MANY_TOKENS | column << 8
            elif repeats[at]:
                hashed[at] = key_of(family, hash_bytes(data, spans[at, 1], spans[at, 2]), mask)
                end = emit(hashed[at], int(repeats[at]), starts[row], end, keys, counts, seen)
        word += lengths[row]
        starts[row + 1] = end
