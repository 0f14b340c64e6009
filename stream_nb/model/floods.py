"""Inputs that were learned far more often than is usual.

Many copies of one record say much about that record and nothing more about any other, yet they
swamp its class's counts. So under self-weighting all but a few copies are left out of the counts
that are scored, and the record itself is answered by the shares of its own labels. Snapshots and
digests have every copy.
"""

from typing import NamedTuple

import numpy as np

from stream_nb.features.batch import Features
from stream_nb.jit import Floats, Ints
from stream_nb.model.sample import SampledInputs
from stream_nb.model.table import widened

# In multiples of the median input's copies: where a flood starts, and how much of it is scored.
_FLOOD, _SCORED = 100, 2
_MOST = 64


class Floods(NamedTuple):
    identities: Ints  # ascending
    features: Features
    scored: int  # copies of each, over all its classes
    copies: Ints  # [flood, class]
    excess: Ints  # [flood, class] -> the copies that are left out

    @classmethod
    def of(cls, inputs: SampledInputs, identities: list[int], scored: int) -> Floods:
        """Those of `identities` that are among the inputs, with nothing left out yet."""
        rows = np.flatnonzero(np.isin(inputs.identities, identities))
        nothing = np.zeros((len(rows), 0), np.int64)
        return cls(inputs.identities[rows], inputs.features.take(rows), scored, nothing, nothing)

    def widened(self, classes: int) -> Floods:
        copies, excess = (widened(each.T, classes).T for each in (self.copies, self.excess))
        return self._replace(copies=copies, excess=excess)

    def recounted(self, copies: Ints) -> Floods:
        """Each class keeps its share of the copies that are scored, rounded up."""
        copies = np.maximum(copies, 0)
        shares = copies / np.maximum(copies.sum(axis=1, keepdims=True), self.scored)
        excess = np.maximum(copies - np.ceil(shares * self.scored).astype(np.int64), 0)
        return self._replace(copies=copies, excess=excess)

    def find(self, identities: Ints) -> tuple[Ints, Ints]:
        """The rows of `identities` that are floods, and which flood each is."""
        floods = np.minimum(np.searchsorted(self.identities, identities), len(self.identities) - 1)
        rows = np.flatnonzero(self.identities[floods] == identities)
        return rows, floods[rows]

    def answer(self, identities: Ints, order: Ints) -> tuple[Ints, Floats]:
        """The rows that are floods, and their probabilities by Laplace's rule of succession."""
        rows, floods = self.find(identities)
        flooding = self.excess[floods].any(axis=1)  # one that was retracted since is none
        odds = self.copies[floods[flooding]][:, order] + 1 / len(order)
        return rows[flooding], odds / odds.sum(axis=1, keepdims=True)


def detect(inputs: SampledInputs) -> tuple[list[int], int]:
    """The identities of the floods, and how many copies of each are to be scored."""
    copies = inputs.all_copies()
    usual = np.median(copies[: inputs.fitted()])
    largest = np.argsort(-copies, kind="stable")[:_MOST]
    floods = largest[copies[largest] >= _FLOOD * usual]
    return sorted(inputs.identities[floods].tolist()), int(_SCORED * usual)
