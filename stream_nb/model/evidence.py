"""Kernels that add up what a record's features say about each class.

A feature costs only the classes that have it. What it says about the rest is the same for every
feature of its family, a slope that is applied once for each record.
"""

import math

import numpy as np

from stream_nb.features.hashing import family_of
from stream_nb.intrinsics import rarely
from stream_nb.jit import Flags, Floats, Int32s, Ints, inlined, kernel, unsigned
from stream_nb.model.store import HEAD, LOW, cells_of, locate, word

MULTINOMIAL, BERNOULLI, BINARY, COMPLEMENT, MIXED = range(5)  # as in settings.EVENT_MODELS
# The columns of a plan, which has a row for each family.
EVENT, FIELD, FIRST_CHANNEL, CHANNELS, IS_CONTENT = range(5)
# The kinds of term, which are [record or 0, family, kind, class].
SLOPE, ABSENCE, DOCUMENTS = range(3)

BANDS = 5  # of how common a feature is; each is a channel with its own weight
# One more channel follows the bands: how nearly a feature belongs to one class alone.
_BAND = np.searchsorted([2, 8, 40, 400], np.arange(402)).astype(np.uint8)  # by total count

BLOCK_RECORDS, BLOCK_FEATURES = 64, 1024  # looked up together
# Features are scored in groups with equally many cells, so that branches are predicted. The last
# group has those with many, or with large counts: they are costly, and they are the ones to recur.
_GROUPS, _COSTLY, _LARGE = 10, 9, 256


def gain_table(alpha: float) -> Floats:
    return np.log1p(np.arange(1 << 14) / alpha)


@inlined
def _gain(count: int, gains: Floats, alpha: float) -> float:
    if rarely(unsigned(count) >= unsigned(len(gains))):
        return math.log(1 + count / alpha)
    return float(gains[unsigned(count)])


@inlined
def _copies(held: Ints | None, row: int, label: int) -> int:
    """numba compiles each caller apart for `None`, with no trace of holding out."""
    if held is None:
        return 0
    return held[unsigned(row), unsigned(label)]  # type: ignore[no-any-return]


@inlined
def _total(heap: Ints, entry: int, held: Ints | None, row: int, count: int) -> int:
    (at, end), total = cells_of(heap, entry), 0
    while at < end:
        total += max(word(heap, at) - _copies(held, row, word(heap, at + 1) & LOW) * count, 0)
        at += 2
    return total


@inlined
def _group(
    heap: Ints, starts: Ints, entries: Ints, many: int, rows: Ints, links: Ints, heads: Ints
) -> None:
    """Chain a block's features by group, from `heads` through `links`, and note their rows."""
    for group in range(_GROUPS):
        heads[group] = -1
    for row in range(len(starts) - 1):
        for at in range(starts[row] - starts[0], starts[row + 1] - starts[0]):
            entry = word(entries, at)
            size = word(heap, entry + 1) & LOW
            costly = (size >= many) | (word(heap, entry + HEAD) >= _LARGE)
            group = unsigned(max(min(size, _COSTLY - 1), _COSTLY * costly))
            rows[unsigned(at)], links[unsigned(at)], heads[group] = row, heads[group], at


@kernel
def weigh_features(
    lines: Ints, heap: Ints, starts: Ints, keys: Ints, counts: Int32s, present: Flags,
    held: Ints | None, visible: Flags, plan: Ints, terms: Floats, gains: Floats, alpha: float,
    weights: Floats, scratch: Ints, mass: Floats, tags: Ints, memo: Floats, out: Floats,
    known: Flags,
) -> None:  # fmt: skip
    """Add log likelihoods to out[record, 0, class].

    With `held`, record r is scored as if held[r, c] copies of it had never been taught as c, and
    into out[record, channel, class]. What a costly feature says is kept in a line of `memo`, if
    there are any; `tags` has that line's key, and its channel or -1.
    """
    entries, rows, links, heads, last = scratch[0], scratch[1], scratch[2], scratch[3], 0
    apart, many = held is not None, 6 + out.shape[2] // 8
    while last < len(out):
        first, most, offset = last, min(last + len(mass), len(out)), starts[last]
        while last < most and starts[last] - offset < BLOCK_FEATURES:
            last += 1
        locate(lines, heap, keys, offset, starts[last], entries)
        _group(heap, starts[first : last + 1], entries, many, rows, links, heads)
        for group in range(1, _GROUPS):
            at, kept = heads[group], group == _COSTLY and len(tags) > 0
            while at >= 0:
                entry, row = word(entries, at), first + word(rows, at)
                key, count, at = word(heap, entry), counts[unsigned(offset + at)], word(links, at)
                family, line = unsigned(family_of(key)), unsigned(key & len(tags) - 1)
                event = plan[family, EVENT]
                repeats = float(count if (event == MULTINOMIAL) | (event == COMPLEMENT) else 1)
                if kept and tags[line, 0] == key:
                    channel = tags[line, 1]
                else:
                    sums, scale = out[unsigned(row)], repeats
                    if kept:
                        sums, scale = memo[line], 1.0
                        for label in range(sums.shape[1]):
                            sums[0, label] = 0.0
                    channel = _weigh(
                        heap, entry, held, row, count, visible, plan, terms, gains, alpha, weights,
                        scale, sums,
                    )  # fmt: skip
                    if kept:
                        tags[line, 0], tags[line, 1] = key, channel
                if kept:
                    for label in range(out.shape[2]):
                        out[unsigned(row), 0, label] += repeats * memo[line, 0, label]
                if channel >= 0:
                    column = unsigned(channel if apart else plan[family, FIRST_CHANNEL])
                    mass[unsigned(row - first), column] += repeats * weights[unsigned(channel)]
                    known[unsigned(row)] |= plan[family, IS_CONTENT] != 0
        for row in range(first, last):
            own = terms[row * apart]
            _finish(present[row], plan, own, weights, apart, mass[row - first], out[row])


@inlined
def _weigh(
    heap: Ints, entry: int, held: Ints | None, row: int, count: int, visible: Flags, plan: Ints,
    terms: Floats, gains: Floats, alpha: float, weights: Floats, scale: float, sums: Floats,
) -> int:  # fmt: skip
    """Add what one feature says to `sums`. Returns its channel, or -1 if it is not known."""
    apart, family = held is not None, unsigned(family_of(word(heap, entry)))
    total, own = _total(heap, entry, held, row, count), unsigned(row * apart)
    event, channel = plan[family, EVENT], plan[family, FIRST_CHANNEL]
    exclusive, pull, whole, seen = channel, 0.0, _gain(total, gains, alpha), False
    if plan[family, CHANNELS] > 1:
        exclusive, pull = channel + BANDS, weights[unsigned(channel + BANDS)]
        channel += _BAND[unsigned(min(total, len(_BAND) - 1))]
    (at, end), weight = cells_of(heap, entry), weights[unsigned(channel)]
    while at < end:
        label = word(heap, at + 1) & LOW
        copies = _copies(held, row, label)
        n = max(word(heap, at) - copies * count, 0)
        gain, share = _gain(n, gains, alpha), whole - _gain(total - n, gains, alpha)
        if rarely((event != MULTINOMIAL) & (event != MIXED)):
            if event == COMPLEMENT:
                gain = share
            else:
                n = max((word(heap, at + 1) >> 16) - copies, 0) * (total > 0)
                gain, share = _gain(n, gains, alpha), share * (n > 0)
            if event == BERNOULLI:
                size = int(terms[own, family, DOCUMENTS, label])
                gain += _gain(size, gains, alpha) - _gain(max(size - n, 0), gains, alpha)
        if apart:
            sums[unsigned(exclusive), unsigned(label)] += scale * pull * share
            sums[unsigned(channel), unsigned(label)] += scale * weight * gain
        else:
            sums[0, unsigned(label)] += scale * (weight * gain + pull * share)
        seen |= visible[own, unsigned(label)] & (n > 0)
        at += 2
    return channel if seen else -1


@inlined
def _finish(
    present: Flags, plan: Ints, terms: Floats, weights: Floats, apart: bool, mass: Floats,
    sums: Floats,
) -> None:  # fmt: skip
    """Apply each family's slope to the `mass` of its known features, and Bernoulli's absences."""
    for family in range(len(plan)):
        first, last = plan[family, FIRST_CHANNEL], plan[family, CHANNELS] - 1
        for channel in range(first, first + last * apart + 1):
            amount, mass[unsigned(channel)] = mass[unsigned(channel)], 0.0
            for label in range(sums.shape[1]):
                sums[unsigned(channel * apart), label] += amount * terms[family, SLOPE, label]
        if plan[family, EVENT] == BERNOULLI and present[plan[family, FIELD]]:
            for label in range(sums.shape[1]):
                absence = weights[first + last] * terms[family, ABSENCE, label]
                sums[(first + last) * apart, label] += absence


@kernel
def take_out(
    lines: Ints, heap: Ints, starts: Ints, keys: Ints, counts: Int32s, held: Ints,
    documents: Ints, gains: Floats, alpha: float, entries: Ints, totals: Ints, vocabulary: Ints,
    absence: Floats,
) -> None:  # fmt: skip
    """Change each record's own totals, vocabulary and absence sums to a model's without it."""
    for row in range(len(held)):
        locate(lines, heap, keys, starts[row], starts[row + 1], entries)
        for index in range(starts[row], starts[row + 1]):
            family, count = unsigned(family_of(word(keys, index))), counts[unsigned(index)]
            (at, end), had, has = cells_of(heap, word(entries, index - starts[row])), False, False
            while at < end:
                label = unsigned(word(heap, at + 1) & LOW)
                copies, n, docs = held[row, label], word(heap, at), word(heap, at + 1) >> 16
                had, has, at = had | (n > 0), has | (n > copies * count), at + 2
                if copies:
                    totals[row, label, family, 0] += max(n - copies * count, 0) - max(n, 0)
                    old, new = max(docs, 0), max(docs - copies, 0)
                    totals[row, label, family, 1] += new - old
                    size = documents[row, family, label]
                    absence[row, family, label] += _gain(max(size - new, 0), gains, alpha)
                    absence[row, family, label] -= _gain(max(size - old, 0), gains, alpha)
            vocabulary[row, family] += int(has) - int(had)
