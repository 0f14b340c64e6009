"""From log likelihoods to probabilities."""

import numpy as np

from stream_nb.jit import Floats, Ints, kernel, unsigned

_LEAST = -700.0  # stands for zero, as anything much lower would underflow


def normalise(logits: Floats, base: Floats, order: Ints, out: Floats, best: Ints) -> None:
    """Probabilities of the classes in `order`, and the likeliest; the first wins a tie."""
    _compare(logits, base, order, out, best)
    np.exp(out, out)  # numpy does many at once, which a kernel would not
    _share(out)


@kernel
def _compare(logits: Floats, base: Floats, order: Ints, out: Floats, best: Ints) -> None:
    for row in range(len(out)):
        peak, winner = -np.inf, 0
        for place in range(len(order)):
            label = unsigned(order[place])
            score = out[row, place] = logits[row, 0, label] + base[label]
            winner = place if score > peak + 1e-11 else winner
            peak = max(peak, score)
        best[row] = winner
        for place in range(len(order)):
            out[row, place] = max(out[row, place] - peak, _LEAST)


@kernel
def _share(odds: Floats) -> None:
    for row in range(len(odds)):
        total = 0.0
        for place in range(odds.shape[1]):
            total += odds[row, place]
        for place in range(odds.shape[1]):
            odds[row, place] *= (odds[row, place] > 1e-300) / total
