"""The statistics that are dense arrays, with a row for each class."""

from typing import NamedTuple

import numpy as np

from stream_nb.features.batch import Features
from stream_nb.jit import Flags, Int32s, Ints, kernel
from stream_nb.model import moments, products
from stream_nb.model.table import padded, widened
from stream_nb.model.vectors import VectorSums
from stream_nb.settings import Schema


class Sums(NamedTuple):
    """Additions are made in place. They return the sums, since an array may have had to grow."""

    sizes: Ints  # [class] -> records, then records that have each field
    moments: Ints  # [class, number field, digit]
    products: Ints  # of numbers, as `products.empty` lays them out
    vectors: tuple[VectorSums, ...]  # for each of `Schema.vectors`

    @classmethod
    def empty(cls, schema: Schema) -> Sums:
        return cls(
            np.zeros((0, 1 + len(schema.fields)), np.int64),
            np.zeros((0, len(schema.named("number")), moments.DIGITS), np.int64),
            products.empty(schema.numbers_together),
            tuple(VectorSums.empty() for _ in schema.vectors),
        )

    def with_records(self, features: Features, classes: Int32s, weights: Ints) -> Sums:
        sizes, sums, joint, vectors = self
        _add_sizes(sizes, features.present, classes, weights)
        if features.numbers.size:
            moments.add(sums, features.numbers, classes, weights)
        if joint.size:
            joint = products.added(joint, features.numbers, classes, weights)
        if vectors:
            pairs = zip(vectors, features.vectors, strict=True)
            vectors = tuple(own.with_records(given, classes, weights) for own, given in pairs)
        return Sums(sizes, sums, joint, vectors)

    def plus(self, other: Sums, index: Ints, sign: int = 1) -> Sums:
        """`index` has this one's number for each of the other's classes."""
        pairs = zip(self.vectors, other.vectors, strict=True)
        vectors = tuple(own.plus(theirs, index, sign) for own, theirs in pairs)
        self.sizes[index] += sign * other.sizes
        self.moments[index] += sign * other.moments
        joint = padded(self.products, other.products.shape)
        joint[index, :, : other.products.shape[2]] += sign * other.products
        return Sums(self.sizes, self.moments, joint, vectors)

    def widened(self, classes: int) -> Sums:
        vectors = tuple(v._replace(by_class=widened(v.by_class, classes)) for v in self.vectors)
        sizes, sums, joint = (widened(each, classes) for each in self[:3])
        return Sums(sizes, sums, joint, vectors)

    def copy(self, classes: Flags | slice = slice(None)) -> Sums:
        vectors = tuple(
            VectorSums(v.by_class[classes].copy(), v.products.copy()) for v in self.vectors
        )
        joint = products.trimmed(self.products[classes], self.moments.shape[1])
        return Sums(self.sizes[classes].copy(), self.moments[classes].copy(), joint, vectors)

    def used(self) -> Flags:
        """Whether each class has anything but zeros."""
        arrays = *self[:3], *(each.by_class for each in self.vectors)
        return np.any([each.any(axis=tuple(range(1, each.ndim))) for each in arrays], axis=0)

    def words(self, label: int) -> Ints:
        """One class's sums, for a digest. They do not show how far an array has grown."""
        words = [self.sizes[label], *self.moments[label]]
        if len((cells := np.nonzero(self.products[label]))[0]):
            words += [*cells, self.products[label][cells]]
        words += [each.by_class[label] for each in self.vectors if each.by_class[label].any()]
        return np.concatenate(words)


@kernel
def _add_sizes(sizes: Ints, present: Flags, classes: Int32s, weights: Ints) -> None:
    for row in range(len(classes)):
        if weights[row]:
            sizes[classes[row], 0] += weights[row]
            for field in range(present.shape[1]):
                sizes[classes[row], 1 + field] += weights[row] * present[row, field]
