"""Held-out scores for evidence that is too costly to estimate again for every input.

Such evidence is estimated once without each fold of the sample, and scores the inputs of that fold.
"""

import math
from contextlib import AbstractContextManager

import numpy as np

from stream_nb.features.batch import Features
from stream_nb.jit import Floats, Ints
from stream_nb.model import products
from stream_nb.model.covariance import JointGaussians
from stream_nb.model.scorer import Scorer

_FOLDS = 10  # so no fold is more than a tenth of all that was learned


def cross_validate(
    scorer: Scorer,
    features: Features,
    copies: Ints,
    again: Ints,
    lock: AbstractContextManager[object],
) -> Floats:
    """[input, component of `scorer.cross_validated`, class], given their learned `copies`.

    The inputs in `again` follow, scored as learned.
    """
    inputs, classes = copies.shape
    out = np.zeros((inputs + len(again), len(scorer.cross_validated), classes))
    if not out.size:
        return out
    with lock:
        statistics, numbers = scorer.statistics, features.numbers
        sums, sizes = statistics.products[:classes].copy(), statistics.sizes[:classes, 0].copy()
    share = np.abs(copies).sum() / max(sizes.sum(), 1)
    folds, active = min(max(math.ceil(_FOLDS * share), 1), _FOLDS), sizes > 0
    out[inputs:] = JointGaussians.of(sums, numbers.shape[1], active).terms(numbers[again])
    for fold in range(folds):
        held = np.arange(fold, inputs, folds)
        rows, labels = np.nonzero(copies[held])
        records, weights = (
            (numbers[held[rows]], labels.astype(np.int32)),
            copies[held[rows], labels],
        )
        sums = products.added(sums, *records, -weights)
        out[held] = JointGaussians.of(sums, numbers.shape[1], active).terms(numbers[held])
        sums = products.added(sums, *records, weights)
    return out
