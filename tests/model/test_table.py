from collections import defaultdict

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from stream_nb.features.batch import Bags
from stream_nb.features.hashing import HASH_BITS
from stream_nb.model.table import Table

FAMILIES = 3


def assert_holds(table, reference, classes):
    cells = zip(*(column.tolist() for column in table.export()), strict=True)
    assert sorted(cells) == sorted((*at, *cell) for at, cell in reference.items() if any(cell))
    totals, words = np.zeros((classes, FAMILIES, 2), np.int64), [set() for _ in range(FAMILIES)]
    for (key, label), (occurrences, documents) in reference.items():
        family = (key >> HASH_BITS) - 1
        totals[label, family, 0] += max(occurrences, 0)
        totals[label, family, 1] += max(documents, 0)
        if occurrences > 0:
            words[family].add(key)
    assert_array_equal(table.totals, totals)
    assert table.vocabulary.tolist() == [len(each) for each in words]


@pytest.mark.parametrize(("features", "classes"), [(20_000, 2), (2000, 9), (5, 3000)])
def test_the_table_equals_a_dict_as_it_grows(features, classes):
    rng, table = np.random.default_rng(features), Table(FAMILIES)
    reference = defaultdict(lambda: [0, 0])
    table.widen(classes)
    first_size = len(table.store.heap)
    for size in (1, 10, 300, 20_000, 5, 10_000):
        keys = rng.integers(1, FAMILIES + 1, size) << HASH_BITS | rng.integers(features, size=size)
        counts = rng.integers(1, 4, size, np.int32)
        labels, weights = rng.integers(0, classes, size, np.int32), rng.integers(-2, 4, size)
        table.add(Bags(np.arange(size + 1), keys, counts), labels, weights)
        for key, count, label, weight in np.column_stack([keys, counts, labels, weights]).tolist():
            reference[key, label][0] += count * weight
            reference[key, label][1] += weight
        assert_holds(table, reference, classes)
    assert len(table.store.heap) > first_size

    copy = Table(FAMILIES)
    copy.widen(classes)
    copy.add_counts(table.export())
    assert_holds(copy, reference, classes)
    assert table.has(keys[weights != 0]).all()
    assert not table.has(keys + features).any()


def add_once(table, keys):
    table.add(Bags.singles(keys), np.zeros(len(keys), np.int32), np.ones(len(keys), np.int64))


def tags_of(keys):
    """The part of a key's hash that the index keeps."""
    return (keys.view(np.uint64) * np.uint64(0x9E3779B97F4A7C15) >> np.uint64(32)) | np.uint64(1)


def test_features_that_the_index_cannot_tell_apart_keep_their_own_counts():
    keys = np.random.default_rng(0).integers(1 << HASH_BITS, 2 << HASH_BITS, 500_000)
    keys = keys[np.argsort(tags_of(keys))]
    twins = np.flatnonzero(np.diff(tags_of(keys)) == 0)
    assert len(twins) > 20
    first, second, table = keys[twins], keys[twins + 1], Table(FAMILIES)
    table.widen(1)
    add_once(table, first)
    assert not table.has(second).any()
    add_once(table, second)
    add_once(table, second)
    assert table.has(np.concatenate([first, second])).all()
    expected = {(key, 0): [n, n] for n, some in enumerate((first, second), 1) for key in some}
    assert_holds(table, expected, 1)


def test_features_that_crowd_the_last_line_of_the_index_are_all_found():
    keys, table = (1 << HASH_BITS) + np.arange(5000), Table(FAMILIES)
    last_line = len(table.store.slots) - 8
    crowd = keys[tags_of(keys) & np.uint64(last_line) == last_line][:100]
    table.widen(1)
    add_once(table, crowd[:50])
    assert table.has(crowd).tolist() == [True] * 50 + [False] * 50
