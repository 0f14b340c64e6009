"""Vector fields: an embedding's direction, in whole numbers so that its products add up exactly."""

import math

import numpy as np

from stream_nb.jit import Floats, Int16s, kernel

FAMILIES = ("vector",)
NORM = 4096


def featurise(vectors: Floats) -> Int16s:
    """Scale each row to the norm `NORM`, and round it. A row of zeros stands for no vector."""
    out = np.zeros(vectors.shape, np.int16)
    _scale(vectors, out)
    return out


@kernel
def _scale(vectors: Floats, out: Int16s) -> None:
    """numpy would add in an order that depends on the processor."""
    for row in range(len(vectors)):
        largest = squares = 0.0
        for value in vectors[row]:
            largest = max(largest, abs(value))
        if largest > 0:
            for value in vectors[row]:
                squares += (value / largest) ** 2
            factor = NORM / math.sqrt(squares)
            for at, value in enumerate(vectors[row]):
                out[row, at] = np.rint(value / largest * factor)
