"""Held-out scores for evidence that is too costly to estimate again for every input.

Such evidence is estimated once without each fold of the sample, and scores the inputs of that fold.
"""

import math
from contextlib import AbstractContextManager
from typing import NamedTuple

import numpy as np

from stream_nb.features.batch import Features
from stream_nb.jit import Floats, Ints
from stream_nb.model.correction import Correction, TrainingSet
from stream_nb.model.covariance import JointGaussians
from stream_nb.model.scorer import Scorer
from stream_nb.model.sums import Sums
from stream_nb.model.vectors import Discriminant, inverse_covariance

# So no fold is more than a tenth of all that was learned; or a quarter, where each is slow.
_FOLDS, _VECTOR_FOLDS = 10, 4


class HeldOut(NamedTuple):
    components: Ints
    terms: Floats  # [input, one of `components`, class]


def covariances(
    scorer: Scorer,
    features: Features,
    copies: Ints,
    again: Ints,
    lock: AbstractContextManager[object],
) -> list[HeldOut]:
    """Score numbers together and vectors, where copies[input, class] were learned.

    The inputs in `again` follow, scored as learned.
    """
    if not len(components := np.concatenate([scorer.together, scorer.vectors])):
        return []
    inputs, classes = copies.shape
    with lock:
        sums = scorer.statistics.sums.copy(slice(classes))
    share = np.abs(copies).sum() / max(sums.sizes[:, 0].sum(), 1)
    most = _VECTOR_FOLDS if sums.vectors else _FOLDS
    folds = min(max(math.ceil(most * share), 1), most)
    out = np.empty((inputs + len(again), len(components), classes))
    out[inputs:] = _terms(scorer, sums, features.take(again))
    for fold in range(folds):
        held = np.arange(fold, inputs, folds)
        rows, labels = np.nonzero(copies[held])
        records, weights = features.take(held[rows]), copies[held[rows], labels]
        sums = sums.with_records(records, labels.astype(np.int32), -weights)
        out[held] = _terms(scorer, sums, features.take(held))
        sums = sums.with_records(records, labels.astype(np.int32), weights)
    return [HeldOut(components, out)]


def correction(
    scorer: Scorer, data: TrainingSet, features: Features, again: Ints, classes: int
) -> HeldOut:
    """Likewise for the correction. Training is slow, so a fold is up to half of the data.

    The inputs in `again` are held out too: the correction does not learn them until the next fit.
    """
    inputs = features.records
    size, out = min(len(data.rows) // 2, inputs), np.empty((inputs, 1, classes))
    # Inputs past the end of the data are in no fold's training, and go with the last.
    for rows in slice(0, size), slice(size, inputs):
        if rows.start < rows.stop:
            without = Correction.train(data, (data.rows < rows.start) | (data.rows >= rows.stop))
            out[rows] = without.terms(features.part(rows), classes)
    return HeldOut(scorer.corrected, np.concatenate([out, out[again]]))


def _terms(scorer: Scorer, sums: Sums, features: Features) -> Floats:
    terms = []
    if len(scorer.together):
        gaussians = JointGaussians.of(sums.products, sums.moments.shape[1], sums.sizes[:, 0] > 0)
        terms.append(gaussians.terms(features.numbers))
    for own, sizes, vectors in zip(
        sums.vectors, scorer.vector_sizes(sums), features.vectors, strict=True
    ):
        terms.append(Discriminant.of(own, sizes, inverse_covariance(own, sizes)).terms(vectors)[0])
    return np.concatenate(terms, axis=1)
