"""The part of a score that follows from totals alone, and is the same for a whole family."""

import math

import numpy as np

from stream_nb.jit import Flags, Floats, Ints, kernel
from stream_nb.model.evidence import (
    ABSENCE,
    BERNOULLI,
    BINARY,
    COMPLEMENT,
    DOCUMENTS,
    EVENT,
    FIELD,
    SLOPE,
)


@kernel
def derive(
    sizes: Ints, totals: Ints, vocabulary: Ints, plan: Ints, alpha: float, with_prior: bool,
    visible: Flags, log_prior: Floats, families: Floats,
) -> None:  # fmt: skip
    """What a known feature says of a class that lacks it, by each family's event model."""
    for model in range(len(sizes)):
        for label in range(sizes.shape[1]):
            size = sizes[model, label, 0]
            visible[model, label] = size > 0
            log_prior[model, label] = with_prior * math.log(size) if size > 0 else -np.inf
        for family in range(len(plan)):
            event, words = plan[family, EVENT], vocabulary[model, family]
            terms, smoothing, everywhere = families[model, family], alpha * max(words, 1), 0
            for label in range(sizes.shape[1]):
                everywhere += totals[model, label, family, 0]
            for label in range(sizes.shape[1]):
                own = totals[model, label, family, int(event == BINARY)]
                if event == COMPLEMENT:
                    terms[SLOPE, label] = math.log(everywhere - own + smoothing)
                elif event == BERNOULLI:
                    documents = max(sizes[model, label, 1 + plan[family, FIELD]], 0)
                    terms[SLOPE, label] = -math.log1p(documents / alpha)
                    terms[ABSENCE, label] = words * math.log1p(-alpha / (documents + 2 * alpha))
                    terms[DOCUMENTS, label] = documents
                else:
                    terms[SLOPE, label] = math.log(alpha / (own + smoothing))
