"""The fifth of the labeled records that is held out."""

from collections.abc import Callable, Iterable

import numpy as np
from numpy.typing import NDArray

from stream_nb.errors import InputError
from stream_nb.jit import Flags
from stream_nb.model.statistics import Examples
from stream_nb.records.strict import Batch

_LISTED = 100_000  # distinct inputs, up to which the held-out share is exact


Batches = Callable[[], Iterable[Batch]]  # each call starts again from the first record


class Split:
    """Holds out the fifth of the distinct inputs that have the lowest hashes.

    Equal inputs so fall on one side, and the order of the records changes nothing.
    """

    def __init__(self, examples: Iterable[Examples]) -> None:
        hashes = np.empty(0, np.uint64)
        for each in examples:
            hashes = np.union1d(hashes, scatter(each))
            if len(hashes) > _LISTED:  # so many that chance alone gives a fifth
                self._bound = np.uint64((1 << 64) // 5)
                return
        if len(hashes) < 2:
            raise InputError(
                "fewer than two distinct inputs cannot be split: add records, or give --test"
            )
        self._bound = hashes[max(round(len(hashes) / 5), 1)]

    def holds_out(self, examples: Examples) -> Flags:
        return scatter(examples) < self._bound


def scatter(examples: Examples) -> NDArray[np.uint64]:
    """A hash of each input, unrelated to the order by which self-weighting picks its sample."""
    return examples.features.identities().view(np.uint64) * np.uint64(0x9E3779B97F4A7C15)
