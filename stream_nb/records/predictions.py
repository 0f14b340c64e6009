"""Predictions, written as JSON Lines by a kernel."""

import functools
from collections.abc import Sequence

import msgspec
import numpy as np

from stream_nb.features.cells import STRING, Columns, copy
from stream_nb.jit import Bytes, Floats, Int32s, Ints, inlined, kernel, unsigned
from stream_nb.model.model import ABSTENTIONS, UNCERTAIN, Scores
from stream_nb.records.values import ByteStrings

_PHRASES = (
    b'"label":', b',"probability":', b',"top":{', b',"partition":', b',"offset":', b',"model":',
    *(b'"label":null,"reason":"%s"' % ABSTENTIONS[-at].encode() for at in (1, 2, 3)),
)  # fmt: skip
_LABEL, _PROBABILITY, _TOP, _PARTITION, _OFFSET, _MODEL, _REASONS = range(7)
_KEYS = len(_PHRASES)
_HEX = np.frombuffer(b"0123456789abcdef", np.uint8)
_NOTHING = np.empty((2, 0), np.int64)


def write(
    cells: Columns, scores: Scores, repeated: Ints, keys: Sequence[bytes], with_id: bool, top: int,
    places: Ints | None, explanations: Sequence[object],
) -> ByteStrings:  # fmt: skip
    """`repeated` lists the id's column, then those to repeat without an id, or `with_id` too."""
    records, words = len(scores.best), _words(tuple(keys), tuple(scores.classes))
    ranked = np.empty((records, 0), np.int64)
    if top:
        ranked = np.argsort(-scores.probabilities, axis=1, kind="stable")[:, :top].copy()
    tails = ByteStrings.of(
        [b',"explanation":' + msgspec.json.encode(each) for each in explanations]
    )
    longest = int((words.ends - words.starts).max()) + 12
    each = 128 + longest * (1 + ranked.shape[1]) + sum(len(key) + 3 for key in keys)
    out = np.empty(records * each + 6 * len(cells.data) + len(tails.data), np.uint8)
    starts, ends = np.empty(records, np.int64), np.empty(records, np.int64)
    size = _write(
        *cells, repeated, with_id, scores.best, scores.probabilities, ranked, scores.records,
        _NOTHING if places is None else places, *words, *tails, out, starts, ends,
    )  # fmt: skip
    return ByteStrings(out[:size], starts, ends)


@functools.lru_cache(8)
def _words(keys: tuple[bytes, ...], classes: tuple[str, ...]) -> ByteStrings:
    return ByteStrings.of([*_PHRASES, *keys, *map(msgspec.json.encode, classes)])


@inlined
def _byte(byte: int, out: Bytes, to: int) -> int:
    out[unsigned(to)] = byte
    return to + 1


@inlined
def _integer(value: int, digits: int, out: Bytes, to: int) -> int:
    """At least `digits` digits."""
    rest, ten, size = unsigned(value), unsigned(10), 0
    while rest or size < digits:
        rest, size = rest // ten, size + 1
    rest = unsigned(value)
    for at in range(size):
        out[unsigned(to + size - 1 - at)] = rest % ten + unsigned(48)
        rest //= ten
    return to + size


@inlined
def _probability(value: float, out: Bytes, to: int) -> int:
    millionths = int(value * 1e6 + 0.5)
    to = _byte(ord("."), out, _byte(48 + (millionths >= 10**6), out, to))
    return _integer(millionths % 10**6, 6, out, to)


@inlined
def _quoted(data: Bytes, start: int, end: int, out: Bytes, to: int) -> int:
    to = _byte(34, out, to)
    for at in range(start, end):
        byte = data[unsigned(at)] + 0
        if byte < 32:
            out[to], out[to + 1], out[to + 2], out[to + 3] = 92, ord("u"), 48, 48
            to, byte = _byte(_HEX[byte >> 4] + 0, out, to + 4), _HEX[byte & 15] + 0
        elif byte == 34 or byte == 92:
            to = _byte(92, out, to)
        to = _byte(byte, out, to)
    return _byte(34, out, to)


@kernel
def _write(
    data: Bytes, spans: Int32s, found: Int32s, repeated: Ints, with_id: bool, best: Ints,
    probabilities: Floats, ranked: Ints, model: int, places: Ints, words: Bytes, lefts: Ints,
    rights: Ints, tails: Bytes, tail_starts: Ints, tail_ends: Ints, out: Bytes, starts: Ints,
    ends: Ints,
) -> int:  # fmt: skip
    def word(index: int, to: int) -> int:
        return copy(words, lefts[index], rights[index], out, to)

    to, names = 0, _KEYS + len(repeated)
    for row in range(len(best)):
        starts[row] = ends[row] = to
        if found[row]:
            continue
        to = _byte(ord("{"), out, to)
        for index in range(len(repeated)):
            kind, start, end = spans[repeated[index], row]
            if kind:
                to = word(_KEYS + index, to)
                if kind == STRING:
                    to = _quoted(data, start, end, out, to)
                else:
                    left, to = to, copy(data, start, end, out, to)
                    for at in range(left, to):  # a pretty-printed list must fit on one line
                        out[at] = max(out[at], 32)
                to = _byte(ord(","), out, to)
                if index == 0 and not with_id:
                    break
        if best[row] < 0:
            to = word(_REASONS - 1 - best[row], to)
        else:
            to = word(_PROBABILITY, word(names + best[row], word(_LABEL, to)))
            to = _probability(probabilities[row, best[row]], out, to)
        if ranked.shape[1] and (best[row] >= 0 or best[row] == UNCERTAIN):
            to = word(_TOP, to)
            for label in ranked[row]:
                to = _byte(ord(":"), out, word(names + label, to))
                to = _byte(ord(","), out, _probability(probabilities[row, label], out, to))
            out[to - 1] = ord("}")
        for index in range(2 if places.shape[1] else 0):
            to = _integer(places[index, row], 1, out, word(_PARTITION + index, to))
        to = _integer(model, 1, out, word(_MODEL, to))
        if len(tail_starts):
            to = copy(tails, tail_starts[row], tail_ends[row], out, to)
        ends[row] = _byte(ord("}"), out, to)
        to = _byte(10, out, ends[row])
    return to
