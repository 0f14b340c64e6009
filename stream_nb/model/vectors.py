"""Vectors and image descriptors: exact sums, and the linear discriminant that follows from them.

Each class has a Gaussian with its own mean m_c, and all share one covariance. S is that of the
records about their classes' means, in d elements, and it is shrunk toward its mean variance:

    C = (1 - r) S + r trace(S) / d * I
    log density of x = (x - m_c / 2)' C^-1 m_c, less what is the same for all classes

r is twice the estimate of Chen, Wiesel, Eldar and Hero (2010), "Shrinkage algorithms for MMSE
covariance estimation", as an inverse needs more than the matrix does. It is near 1 for a few
records and 0.01 for thousands. With only the diagonal of C, this is Gaussian Naive Bayes.
"""

from contextlib import suppress
from typing import NamedTuple

import numpy as np

from stream_nb.errors import StreamNBError
from stream_nb.features import vector
from stream_nb.jit import Flags, Floats, Int16s, Int32s, Ints, kernel
from stream_nb.model.table import padded

LARGEST_PRODUCT = vector.NORM**2
_LEAST_SHRINKAGE = 0.002


class VectorSums(NamedTuple):
    """They have no elements until a vector has been added."""

    by_class: Ints  # [class, element]
    products: Ints  # [element, element], over all classes

    @classmethod
    def empty(cls) -> VectorSums:
        return cls(np.zeros((0, 0), np.int64), np.zeros((0, 0), np.int64))

    def with_records(self, vectors: Int16s, classes: Int32s, weights: Ints) -> VectorSums:
        """Add in place, unless the sums have to grow."""
        if not (length := vectors.shape[1]):
            return self
        by_class, products = grown = self._with_length(length)
        _add_by_class(by_class, vectors, classes, weights)
        for weight in set(weights.tolist()) - {0}:
            # Floats hold whole numbers exactly, far past any batch's sum, and BLAS is quick.
            floats = vectors[weights == weight].astype(np.float64)
            whole = (floats.T @ floats).astype(np.int64)
            products += whole if weight == 1 else weight * whole
        return grown

    def plus(self, other: VectorSums, index: Ints, sign: int) -> VectorSums:
        """Likewise. `index` has this one's number for each of the other's classes."""
        if not len(other.products):
            return self
        by_class, products = grown = self._with_length(len(other.products))
        by_class[index] += sign * other.by_class
        products += sign * other.products
        return grown

    def _with_length(self, length: int) -> VectorSums:
        if len(self.products) not in (0, length):
            raise StreamNBError(f"vectors of {length} and {len(self.products)} numbers do not add")
        return VectorSums(padded(self.by_class, (0, length)), padded(self.products, (length,) * 2))


class Discriminant(NamedTuple):
    """Vectors are measured from `centre`, the mean of all."""

    centre: Floats
    means: Floats  # [class, element]; the centre, for a class that has had no vector
    slopes: Floats  # [class, element] -> C^-1 m_c
    offsets: Floats  # [class]

    @classmethod
    def of(cls, sums: VectorSums, sizes: Ints, inverse: Floats) -> Discriminant:
        """`sizes` are the records of each class that had the field. `inverse` may be a diagonal."""
        had = sizes > 0
        centre = sums.by_class[had].sum(axis=0) / max(int(sizes[had].sum()), 1)
        means = (sums.by_class / np.maximum(sizes, 1)[:, None] - centre) * had[:, None]
        slopes = means @ inverse if inverse.ndim == 2 else means * inverse
        return cls(centre, means, slopes, np.einsum("ce,ce->c", means, slopes) / 2)

    def terms(self, vectors: Int16s) -> tuple[Floats, Flags]:
        """[record, 1, class], and which records have a vector that can be scored."""
        out, known = np.zeros((len(vectors), 1, len(self.means))), np.zeros(len(vectors), np.bool_)
        if vectors.shape[1] == len(self.centre) and (self.centre.any() or self.means.any()):
            known = np.asarray(vectors.any(axis=1))
            out[known, 0] = (vectors[known] - self.centre) @ self.slopes.T - self.offsets
        return out, known

    def margins(self, vector: Int16s, classes: Ints) -> Floats:
        """What each element adds to the log odds of two classes."""
        first, second = self.slopes[classes]
        margins: Floats = (vector - self.centre - self.means[classes].mean(axis=0)) * (
            first - second
        )
        return margins


def inverse_covariance(sums: VectorSums, sizes: Ints, diagonal: bool = False) -> Floats:
    """C^-1, or the inverse of C's diagonal.

    The second also stands in while corrections that came early make C impossible.
    """
    length, had = len(sums.products), sizes > 0
    roots, freedom = sums.by_class[had] / np.sqrt(sizes[had])[:, None], int((sizes[had] - 1).sum())
    variances = np.maximum(sums.products.diagonal() - (roots**2).sum(axis=0), 0) / max(freedom, 1)
    if (trace := variances.sum()) < 1e-3:  # no class has two different vectors
        return np.full(length, length / max(sums.products.trace() / max(sizes.sum(), 1), 1) * 10)
    if not diagonal:
        covariance = (sums.products - roots.T @ roots) / max(freedom, 1)
        squares = np.vdot(covariance, covariance)
        estimate = (squares + trace**2) / ((freedom + 1) * max(squares - trace**2 / length, 1e-9))
        shrinkage = min(max(2 * estimate, _LEAST_SHRINKAGE), 1)
        covariance *= 1 - shrinkage
        covariance.flat[:: length + 1] += shrinkage * trace / length
        with suppress(np.linalg.LinAlgError):
            np.linalg.cholesky(covariance)
            return np.asarray(np.linalg.inv(covariance))
    return np.asarray(1 / (variances + trace / length / np.sqrt(freedom + 1)))


@kernel
def _add_by_class(sums: Ints, vectors: Int16s, classes: Int32s, weights: Ints) -> None:
    for row in range(len(vectors)):
        for at in range(vectors.shape[1] if weights[row] else 0):
            sums[classes[row], at] += weights[row] * vectors[row, at]
