"""Kernels that add up what a record's features say about each class.

A feature costs only the classes that have it. What it says about the rest is the same for every
feature of its family, a slope that is applied once for each record.
"""

import math

import numpy as np

from stream_nb.features.hashing import family_of
from stream_nb.jit import Flags, Floats, Int32s, Ints, inlined, kernel, unsigned
from stream_nb.model.table import LOW, cells_of, find, look_ahead, word

MULTINOMIAL, BERNOULLI, BINARY, COMPLEMENT, MIXED = range(5)  # as in settings.EVENT_MODELS
# The columns of a plan, which has a row for each family.
EVENT, FIELD, FIRST_CHANNEL, CHANNELS, IS_CONTENT = range(5)
# The last axis of terms, which are [record or 0, family, class].
SLOPE, ABSENCE, DOCUMENTS = range(3)

BANDS = 5  # of how common a feature is; each is a channel with its own weight
# One more channel follows the bands: how nearly a feature belongs to one class alone.


def gain_table(alpha: float) -> Floats:
    return np.log1p(np.arange(1 << 14) / alpha)


@inlined
def _gain(count: int, gains: Floats, alpha: float) -> float:
    if unsigned(count) < unsigned(len(gains)):
        return float(gains[unsigned(count)])
    return math.log(1 + count / alpha)


@inlined
def _total_without(memory: Ints, slot: int, held: Ints, row: int, count: int) -> int:
    first, end = cells_of(memory, slot)
    total = 0
    for at in range(first, end, 2):
        total += max(memory[at] - held[row, memory[at + 1] & LOW] * count, 0)
    return total


@kernel
def weigh_features(
    memory: Ints, slots: int, starts: Ints, keys: Ints, counts: Int32s, present: Flags,
    held: Ints, visible: Flags, plan: Ints, terms: Floats, gains: Floats, alpha: float,
    weights: Floats, mass: Floats, tags: Ints, memo: Floats, out: Floats, known: Flags,
) -> None:  # fmt: skip
    """Add log likelihoods to out[record, channel or 0, class].

    With `held`, record r is scored as if held[r, c] copies of it had never been taught as c.
    Features that many classes have are also the ones that recur, so what one says is kept in a
    line of `memo`, if there are any. `tags` has that line's key, and its channel or -1.
    """
    apart, classes = out.shape[1] > 1, out.shape[2]
    for row in range(len(out)):
        own = row if len(held) else 0
        for index in range(starts[row], starts[row + 1]):
            look_ahead(memory, slots, keys, index)
            key = word(keys, index)
            family, line = unsigned(family_of(key)), unsigned(key & (len(tags) - 1))
            event, count = plan[family, EVENT], counts[unsigned(index)]
            repeats = count if (event == MULTINOMIAL) | (event == COMPLEMENT) else 1
            kept = len(tags) > 0 and tags[line, 0] == key
            if kept:
                channel = tags[line, 1]
            else:
                slot = find(memory, slots, key)
                total = word(memory, slot + 2)
                if len(held):
                    total = _total_without(memory, slot, held, row, count)
                if total <= 0:
                    continue
                channel = exclusive = plan[family, FIRST_CHANNEL]
                pull, whole, seen = 0.0, _gain(total, gains, alpha), False
                if plan[family, CHANNELS] > 1:
                    exclusive, pull = channel + BANDS, weights[unsigned(channel + BANDS)]
                    channel += (total > 2) + (total > 8) + (total > 40) + (total > 400)
                at, end = cells_of(memory, slot)
                weight, sums, scale = weights[unsigned(channel)], out[row, channel * apart], repeats
                kept = len(tags) > 0 and end - at > 4 + classes // 8
                if kept:
                    sums, scale = memo[line], 1
                    for label in range(classes):
                        sums[label] = 0.0
                while at < end:
                    label = unsigned(word(memory, at + 1) & LOW)
                    copies = held[row, label] if len(held) else 0
                    n = max(word(memory, at) - copies * count, 0)
                    gain = share = whole - _gain(total - n, gains, alpha)  # how exclusive it is
                    if (event == BERNOULLI) | (event == BINARY):
                        n = max((word(memory, at + 1) >> 16) - copies, 0)
                        share *= n > 0
                    if event != COMPLEMENT:
                        gain = _gain(n, gains, alpha)
                    if event == BERNOULLI:
                        size = int(terms[own, family, label, DOCUMENTS])
                        gain += _gain(size, gains, alpha) - _gain(max(size - n, 0), gains, alpha)
                    if apart:
                        out[row, exclusive, label] += repeats * pull * share
                    sums[label] += scale * (weight * gain + (0.0 if apart else pull * share))
                    seen |= visible[own, label] & (n > 0)
                    at += 2
                channel = channel if seen else -1
                if kept:
                    tags[line, 0], tags[line, 1] = key, channel
            if kept:
                for label in range(classes):
                    out[row, 0, label] += repeats * memo[line, label]
            if channel >= 0:
                mass[unsigned(channel)] += repeats * weights[unsigned(channel)]
                known[row] |= plan[family, IS_CONTENT] != 0
        _finish(row, own, present, plan, terms, weights, mass, out)


@inlined
def _finish(
    row: int, own: int, present: Flags, plan: Ints, terms: Floats, weights: Floats, mass: Floats,
    out: Floats,
) -> None:  # fmt: skip
    """Apply each family's slope to the `mass` of its known features, and Bernoulli's absences."""
    apart = out.shape[1] > 1
    for family in range(len(plan)):
        first, last = plan[family, FIRST_CHANNEL], plan[family, CHANNELS] - 1
        amount = 0.0
        for channel in range(first, first + last + 1):
            amount += mass[channel]
            mass[channel] = 0.0
            if amount and (apart or channel == first + last):
                sums, slopes = out[row, channel * apart], terms[own, family]
                for label in range(len(sums)):
                    sums[label] += amount * slopes[label, SLOPE]
                amount = 0.0
        if plan[family, EVENT] == BERNOULLI and present[row, plan[family, FIELD]]:
            for label in range(out.shape[2]):
                absence = weights[first + last] * terms[own, family, label, ABSENCE]
                out[row, (first + last) * apart, label] += absence


@kernel
def weigh_numbers(
    numbers: Floats, gaussians: Floats, visible: Flags, channels: Ints, floor: float,
    weights: Floats, scores: Floats, out: Floats, known: Flags,
) -> None:  # fmt: skip
    """Add each number's log density, less the best class's and no lower than `floor`."""
    for row in range(len(out)):
        own = row if len(gaussians) > 1 else 0
        for field in range(numbers.shape[1]):
            if np.isnan(numbers[row, field]) or gaussians[own, field, 0, 1] <= 0:
                continue
            best = -np.inf
            for label in range(len(scores)):
                mean, variance, log_variance = gaussians[own, field, label]
                distance = min((numbers[row, field] - mean) ** 2 / variance, 1e200)
                scores[label] = -0.5 * (distance + log_variance)
                if visible[own, label]:
                    best = max(best, scores[label])
            column = channels[field] if out.shape[1] > 1 else 0
            for label in range(len(scores)):
                score = min(max(scores[label] - best, floor), 0.0)
                out[row, column, label] += weights[channels[field]] * score
            known[row] = True


@kernel
def take_out(
    memory: Ints, slots: int, starts: Ints, keys: Ints, counts: Int32s, held: Ints,
    documents: Ints, gains: Floats, alpha: float, totals: Ints, vocabulary: Ints, absence: Floats,
) -> None:  # fmt: skip
    """Change each record's own totals, vocabulary and absence sums to a model's without it."""
    for row in range(len(held)):
        for index in range(starts[row], starts[row + 1]):
            look_ahead(memory, slots, keys, index)
            slot, family = find(memory, slots, keys[index]), family_of(keys[index])
            left = _total_without(memory, slot, held, row, counts[index])
            vocabulary[row, family] += (left > 0) - (memory[slot + 2] > 0)
            first, end = cells_of(memory, slot)
            for at in range(first, end, 2):
                label = memory[at + 1] & LOW
                copies, n, docs = held[row, label], memory[at], memory[at + 1] >> 16
                if copies:
                    totals[row, label, family, 0] += max(n - copies * counts[index], 0) - max(n, 0)
                    old, new = max(docs, 0), max(docs - copies, 0)
                    totals[row, label, family, 1] += new - old
                    size = documents[row, family, label]
                    absence[row, family, label] += _gain(max(size - new, 0), gains, alpha)
                    absence[row, family, label] -= _gain(max(size - old, 0), gains, alpha)


@kernel
def normalise(logits: Floats, base: Floats, order: Ints, out: Floats, best: Ints) -> None:
    """Probabilities of the classes in `order`, and the likeliest; the first wins a tie."""
    for row in range(len(out)):
        peak, total = -np.inf, 0.0
        for place in range(len(order)):
            score = logits[row, 0, order[place]] + base[order[place]]
            out[row, place] = score
            if score > peak + 1e-11:
                best[row] = place
            peak = max(peak, score)
        for place in range(len(order)):
            out[row, place] = np.exp(out[row, place] - peak)
            total += out[row, place]
        for place in range(len(order)):
            out[row, place] /= total
