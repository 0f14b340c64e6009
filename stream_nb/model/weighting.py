"""Self-weighting: how far to trust each channel of evidence, fitted by leave-one-out log loss."""

import functools
import os
import threading
from typing import Any, NamedTuple

import numpy as np
from threadpoolctl import ThreadpoolController

from stream_nb.model.newton import minimise
from stream_nb.model.scorer import Scorer
from stream_nb.model.trial import Trial
from stream_nb.settings import ScoringOptions

_MOST_BIASES = 256  # past this many classes the sample says too little about each
# The pull of a kind's weight, a family's, a channel's and a bias toward what each is named for.
_TO_TEXTBOOK, _TO_KIND, _TO_FAMILY, _TO_NO_BIAS = 2.0, 0.5, 3.0, 1.0

_pools: Any = functools.cache(ThreadpoolController)
_limiting = threading.Lock()  # the limit is the process's, and must be put back in order
# A thread that was fitting does not live on in a forked child, and so would never let go.
os.register_at_fork(after_in_child=lambda: _limiting.release() if _limiting.locked() else None)


class Weights(NamedTuple):
    scoring: ScoringOptions
    records: int  # in the model that they were fitted to
    channels: list[float] | None  # None is textbook
    biases: dict[str, float]


def fit(trial: Trial, scorer: Scorer) -> tuple[list[float], dict[str, float]]:
    """The weights of channels, and the biases of classes."""
    # BLAS's threads spin while they wait for each other: ten times slower where cores are busy.
    with _limiting, _pools().limit(limits=1, user_api="blas"):
        return _fit(trial, scorer)


def _fit(trial: Trial, scorer: Scorer) -> tuple[list[float], dict[str, float]]:
    """Fit one weight for each kind of field, then let families and channels depart from it.

    How far they may is measured in their kind's weight, as images need about 0.001 and tables 1.
    """
    channels, classes = len(scorer.textbook), len(trial.classes)
    biases = np.zeros(classes if classes <= _MOST_BIASES else 0)
    members = scorer.channel_kinds == np.unique(scorer.channel_kinds)[:, None]
    shapes = members * scorer.textbook
    usual = shapes.max(axis=1)
    shapes[usual == 0] = members[usual == 0]
    coarse = [
        each._replace(evidence=np.tensordot(shapes, each.evidence, 1)) for each in trial.blocks
    ]
    # From zero, not from textbook weights, where images' probabilities are all 0 or 1.
    kinds = minimise(coarse, np.zeros(len(usual)), usual, _TO_TEXTBOOK * np.eye(len(usual)))

    # A kind that is of no use as a whole may still have a family that is.
    spreads = np.concatenate([each.evidence for each in coarse], axis=2).std(axis=(1, 2))
    scales = (kinds + 0.5 / (1 + spreads)) @ members
    same = scorer.channel_families[:, None] == scorer.channel_families
    average = same / same.sum(axis=1)
    within = _TO_FAMILY * (np.eye(channels) - average) + _TO_KIND * average / same.sum(axis=1)
    pull = _TO_NO_BIAS * np.eye(channels + len(biases))
    pull[:channels, :channels] = within / scales**2
    centre = np.concatenate([kinds @ shapes, biases])
    point = minimise(trial.blocks, centre, centre, pull).tolist()
    return point[:channels], dict(zip(trial.classes, point[channels:], strict=False))
