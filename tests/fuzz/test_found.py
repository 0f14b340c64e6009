"""Snapshots like those with which the fuzzer has broken a model."""

import math

import numpy as np
import pytest

from stream_nb.byte_strings import ByteStrings
from stream_nb.errors import SnapshotError
from stream_nb.formats.decoder import RecordDecoder
from stream_nb.model.coefficients import Weights
from stream_nb.model.model import Model
from stream_nb.settings import ReadOptions, Schema, ScoringOptions
from stream_nb.state import OffsetRanges, Snapshot
from stream_nb.state import snapshot as layout


@pytest.fixture
def contents():
    model, values = Model(Schema()), ByteStrings.of([b'{"text": "a b", "label": "c"}'])
    model.learn(RecordDecoder(Schema(), ReadOptions())(values).examples)
    return model.export()


def reopened(contents, **parts):
    return layout.decode(b"".join(layout.encode(Snapshot(contents, **parts))))


@pytest.mark.parametrize(
    "offsets", [{-1: ((0, 1),)}, {0: ((-1, 1),)}, {0: ((5, 2),)}, {0: ((0, 5), (3, 9))}]
)
def test_impossible_offsets_are_refused(contents, offsets):
    with pytest.raises(SnapshotError, match="offsets out of range"):
        reopened(contents, offsets=OffsetRanges(partitions=offsets))


def test_counts_whose_sum_would_overflow_are_refused(contents):
    (block,) = blocks = contents.counts.blocks
    blocks[0] = block._replace(occurrences=np.full(len(block.classes), 2**60))
    with pytest.raises(SnapshotError, match="counts out of range"):
        reopened(contents)


def test_a_sampled_input_that_is_not_the_one_that_was_learned_is_refused(contents):
    keys = contents.sample.features.bags.keys
    keys[:] = keys[0]  # left out once for each copy, it would make a class's total negative
    with pytest.raises(SnapshotError, match="sample out of range"):
        reopened(contents)


@pytest.mark.parametrize(
    "change",
    [
        {"components": [math.nan]},
        {"biases": {"c": 1e308}},
        {"records": 2},
        {"temperature": 0.0},
        {"lengths": (-1,)},
        {"flood_copies": 0},
    ],
)
def test_impossible_weights_are_dropped_and_the_counts_kept(contents, change):
    sound = Weights(ScoringOptions(), 1, [0.5], {"c": 0.0})
    assert reopened(contents, weights=sound).weights == sound
    opened = reopened(contents, weights=sound._replace(**change))
    assert (opened.weights, opened.statistics.digest()) == (None, contents.digest())
