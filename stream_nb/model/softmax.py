"""From log likelihoods to probabilities."""

import numpy as np

from stream_nb.jit import Floats, Ints, kernel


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
