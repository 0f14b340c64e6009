"""The features that speak most for each class.

With p the share of a class's records that have a feature, and q that of all other records,

    score = p log(p / q)

which is the evidence that the feature gives a record of the class, on average. Half a record is
added to q. A snapshot holds only hashes, so the features are named from the records of a source.
"""

from collections.abc import Iterable
from typing import NamedTuple, TypedDict

import numpy as np
from numpy.typing import NDArray

from stream_nb.byte_strings import ByteStrings
from stream_nb.errors import EmptyModelError, InputError, UsageError
from stream_nb.features import text
from stream_nb.features.featuriser import Family, families_of
from stream_nb.features.hashing import HASH_BITS
from stream_nb.formats.batch import RecordBatch
from stream_nb.formats.decoder import RecordDecoder
from stream_nb.jobs.inputs import check_unlabeled
from stream_nb.model.statistics import StatisticsCopy
from stream_nb.settings import ReadOptions, Schema
from stream_nb.sources import Rows

_NAMED = ("text", "tokens", "category", "date", "number")  # kinds of field
# Parts of words, and lengths, would crowd the words themselves out.
_LEFT_OUT = {text.FAMILIES[at] for at in (text.FOUR_GRAM, text.LENGTH, text.EDGE)}


class TopFeature(TypedDict):
    field: str
    family: str
    feature: str
    in_class: float  # p
    elsewhere: float  # q, without the half
    score: float


class _ScoredCells(NamedTuple):
    """Those with a score above zero, in the order of their keys."""

    keys: NDArray[np.int64]
    classes: NDArray[np.int64]
    in_class: NDArray[np.float64]
    elsewhere: NDArray[np.float64]
    scores: NDArray[np.float64]


def name_top_features(
    statistics: StatisticsCopy, chunks: Iterable[Rows], per_class: int
) -> dict[str, list[TopFeature]]:
    """Each class's best, among the features that the source has too."""
    schema, families = statistics.schema, families_of(statistics.schema)[0]
    cells, decoder = _score(statistics, families), RecordDecoder(schema, ReadOptions(), False)
    best, names = np.empty(0, np.int64), dict[int, str]()
    for rows in chunks:
        batch = decoder(ByteStrings.of_lines(rows.jsonl), explain=True)
        check_unlabeled(rows, batch, decoder)
        found = np.flatnonzero(np.isin(cells.keys, batch.features.bags.keys))
        best = _best(cells, np.union1d(best, found), per_class)
        for key in set(cells.keys[best].tolist()) - names.keys():
            names[key] = _name(key, families[(key >> HASH_BITS) - 1], batch, schema)
    if not len(best):
        raise InputError(
            "no feature of these records speaks for a class: give records like those learned"
        )
    sizes = zip(statistics.classes, statistics.sizes[:, 0], strict=True)
    listed: dict[str, list[TopFeature]] = {name: [] for name, size in sorted(sizes) if size > 0}
    for key, label, p, q, score in zip(*(each[best].tolist() for each in cells), strict=True):
        family = families[(key >> HASH_BITS) - 1]
        listed[statistics.classes[label]].append(
            TopFeature(
                field=family.field,
                family=family.name,
                feature=names[key],
                in_class=p,
                elsewhere=q,
                score=score,
            )
        )
    return listed


def _score(statistics: StatisticsCopy, families: Iterable[Family]) -> _ScoredCells:
    sizes = np.maximum(statistics.sizes[:, 0], 0)
    if np.count_nonzero(sizes) < 2:
        raise EmptyModelError("features can speak for a class only once there are two classes")
    has_names = np.array([f.kind in _NAMED and f.name not in _LEFT_OUT for f in families])
    if not has_names.any():
        raise UsageError("the features of images and vectors have no names")
    parts = [np.empty((3, 0), np.int64)]
    for counts in statistics.counts.columns():
        wanted = has_names[(counts.keys >> HASH_BITS) - 1] & (sizes[counts.classes] > 0)
        keys, classes, _, documents = counts.where(wanted & (counts.documents > 0))
        parts.append(np.stack([keys, classes, np.minimum(documents, sizes[classes])]))
    keys, classes, documents = np.hstack(parts)
    _, features = np.unique(keys, return_inverse=True)
    outside = np.bincount(features, documents)[features] - documents
    others = sizes.sum() - sizes[classes]
    p = documents / sizes[classes]
    cells = _ScoredCells(
        keys, classes, p, outside / others, p * np.log(p * (others + 1) / (outside + 0.5))
    )
    order = np.flatnonzero(cells.scores > 0)
    order = order[np.argsort(keys[order])]
    return _ScoredCells(*(each[order] for each in cells))


def _best(cells: _ScoredCells, some: NDArray[np.int64], per_class: int) -> NDArray[np.int64]:
    """The best of some cells, class by class. The lower key wins a tie."""
    some = some[np.lexsort((some, -cells.scores[some], cells.classes[some]))]
    classes = cells.classes[some]
    return some[np.arange(len(some)) - np.searchsorted(classes, classes) < per_class]


def _name(key: int, family: Family, batch: RecordBatch, schema: Schema) -> str:
    assert batch.glossary
    if (name := batch.glossary.get(key)) is not None:
        return name
    bags = batch.features.bags  # a number's bin is named by a value in it
    row = bags.starts.searchsorted((bags.keys == key).argmax(), "right") - 1
    column = sorted(schema.named("number")).index(family.field)
    return f"near {batch.features.numbers[row, column]:.12g}"
