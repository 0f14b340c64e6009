"""Numbers together: linear and quadratic discriminant analysis, from the sums in `products`.

Class c has the mean m_c and the scatter S_c of its n_c records, in d numbers. Two components score
a record x, one with each covariance:

    shared   C   = sum of S_c / (n - classes), with its diagonal raised by 0.0001 + (d / n)^2
    own      C_c = (S_c + d C) / (n_c + d)

    log density = -log det C / 2 - (v + d) / 2 * log(1 + (x - m_c)' C^-1 (x - m_c) / v)

That is Student's t with v = 10: a Gaussian near the mean, whose heavy tails keep one far record
from deciding the fit. A missing number is integrated out, and so is one far outside all classes.
See Friedman (1989), "Regularized discriminant analysis".
"""

import math
from typing import NamedTuple

import numpy as np

from stream_nb.jit import Flags, Floats, Ints, inlined, kernel
from stream_nb.model import products
from stream_nb.model.products import total

_FREEDOM = 10.0
_SHARED_RIDGE, _OWN_RIDGE = 1e-4, 1e-3  # of the shared variances
_CONSTANT = 1e-12  # a variance under this share of the squared mean is rounding
_WILD = 30.0  # standard deviations of all records


class JointGaussians(NamedTuple):
    """Numbers are standardised: less `centres`, times `scales`. A scale of zero leaves one out."""

    centres: Floats  # [group, number]
    scales: Floats
    means: Floats  # [group, class, number]
    precisions: Floats  # [group, each class and then the shared one, number, number]
    log_determinants: Floats  # [group, likewise], of the covariances

    @classmethod
    def of(cls, sums: Ints, numbers: int, active: Flags) -> JointGaussians:
        (groups, size), classes = products.groups(numbers), len(sums)
        shape = groups, classes + 1
        model = cls(
            np.zeros((groups, size)),
            np.zeros((groups, size)),
            np.zeros((groups, classes, size)),
            np.zeros((*shape, size, size)),
            np.zeros(shape),
        )
        _estimate(sums, active, np.zeros((*shape, size)), model)
        return model

    def only(self, classes: Ints) -> JointGaussians:
        rest = (each.take([*classes, -1], 1) for each in (self.precisions, self.log_determinants))
        return JointGaussians(self.centres, self.scales, self.means.take(classes, 1), *rest)

    def terms(self, numbers: Floats) -> Floats:
        """[record, shared or own, class]"""
        _, classes, size = self.means.shape
        out, scratch = np.zeros((len(numbers), 2, classes)), np.empty((size + 3, size))
        _add_log_densities(self, numbers, np.empty(size, np.int64), scratch, out)
        return out


@inlined
def _scatter(sums: Ints, counts: Floats, means: Floats, out: Floats) -> None:
    """One class's sums of (x_a - m_a)(x_b - m_b), each over the records that have both."""
    size, records = len(means), total(sums, 0, 0)
    for a in range(size):
        counts[a] = max(records - total(sums, 1 + size + a, 0), 0.0)
        means[a] = total(sums, 1 + a, 0) / counts[a] if counts[a] else 0.0
        for b in range(a + 1 if counts[a] else 0):
            both, sum_a, sum_b = records, means[a] * counts[a], means[b] * counts[b]
            if counts[a] < records or counts[b] < records:
                both = counts[a] + counts[b] - records + total(sums, 1 + size + a, 1 + size + b)
                sum_a -= total(sums, 1 + a, 1 + size + b)
                sum_b -= total(sums, 1 + b, 1 + size + a)
            product = total(sums, 1 + a, 1 + b) + both * means[a] * means[b]
            out[a, b] = out[b, a] = product - means[a] * sum_b - means[b] * sum_a


@inlined
def _invert(matrix: Floats) -> float:
    """By Gauss-Jordan, in place. Returns the log determinant, or NaN unless positive definite."""
    log_determinant = 0.0
    for at in range(len(matrix)):
        pivot, own = matrix[at, at], matrix[at]
        if not 1e-30 < pivot < 1e30:
            return np.nan
        log_determinant, own[at] = log_determinant + math.log(pivot), 1.0
        for column in range(len(own)):
            own[column] *= 1 / pivot
        for row in range(len(matrix)):
            if row != at:
                factor, matrix[row, at] = matrix[row, at], 0.0
                for column in range(len(own)):
                    matrix[row, column] -= factor * own[column]
    return log_determinant


@kernel
def _estimate(sums: Ints, active: Flags, all_counts: Floats, out: JointGaussians) -> None:
    """Corrections that came before their originals can make a covariance impossible. Such a group
    is left out until they arrive.
    """
    classes, size = out.means.shape[1:]
    for group in range(len(out.means)):
        counts, means, matrices = all_counts[group], out.means[group], out.precisions[group]
        scales, shared, freedom, varying = out.scales[group], matrices[-1], counts[-1], 0
        for label in range(classes):
            if active[label]:
                _scatter(sums[label, group], counts[label], means[label], matrices[label])
        for a in range(size):
            records = centre = variance = 0.0
            for label in range(classes):
                records, centre = (
                    records + counts[label, a],
                    centre + counts[label, a] * means[label, a],
                )
                freedom[a] += max(counts[label, a] - 1, 0.0)
            centre, freedom[a] = centre / max(records, 1.0), max(freedom[a], 1.0)
            for label in range(classes):
                means[label, a] = means[label, a] - centre if counts[label, a] else 0.0
                variance += matrices[label, a, a] + counts[label, a] * means[label, a] ** 2
            if records and variance > _CONSTANT * records * centre**2:
                out.centres[group, a], scales[a] = centre, math.sqrt(records / variance)
                varying += 1
        for label in range(classes):
            for a in range(size):
                means[label, a] *= scales[a]
                for b in range(size):
                    matrices[label, a, b] *= scales[a] * scales[b]
                    shared[a, b] += matrices[label, a, b]
        for a in range(size):
            for b in range(size):
                shared[a, b] /= math.sqrt(freedom[a] * freedom[b])
            shared[a, a] *= 1 + _SHARED_RIDGE + (varying / freedom[a]) ** 2
            # For a number that varies only between classes.
            shared[a, a] += 1e-9 + 1 / freedom[a] ** 2 if scales[a] else 1.0
        for label in range(classes):
            own, weights = matrices[label], counts[label]
            for a in range(size):
                weights[a] = 1 / math.sqrt((weights[a] if scales[a] else 0.0) + max(varying, 1))
                for b in range(a + 1):
                    own[a, b] += max(varying, 1) * shared[a, b]
                    own[a, b] = own[b, a] = own[a, b] * weights[a] * weights[b]
                own[a, a] += _OWN_RIDGE * shared[a, a]
        for at in range(classes + 1):
            out.log_determinants[group, at] = _invert(matrices[at])
            for a in range(size if np.isnan(out.log_determinants[group, at]) else 0):
                scales[a] = 0.0


@inlined
def _distance(
    precision: Floats, gaps: Floats, missing: Ints, scratch: Floats
) -> tuple[float, float]:
    """The squared Mahalanobis distance in the numbers that are there, and what their covariance's
    log determinant has over the whole one's. Each missing number is eliminated in turn.
    """
    pulls, distance, log_ratio = scratch[-1], 0.0, 0.0
    for b in range(len(gaps)):
        pulls[b] = 0.0
    for a in range(len(gaps)):
        gap = gaps[a]
        for b in range(len(gaps)):
            pulls[b] += precision[a, b] * gap
    for a in range(len(gaps)):
        distance += gaps[a] * pulls[a]
    for a in range(len(missing)):
        for b in range(a + 1):
            scratch[a, b] = precision[missing[a], missing[b]]
    for at in range(len(missing)):
        pivot, pull = max(scratch[at, at], 1e-30), pulls[missing[at]]
        distance, log_ratio = distance - pull**2 / pivot, log_ratio + math.log(pivot)
        for a in range(at + 1, len(missing)):
            factor = scratch[a, at] / pivot
            pulls[missing[a]] -= factor * pull
            for b in range(at + 1, a + 1):
                scratch[a, b] -= factor * scratch[b, at]
    return max(distance, 0.0), log_ratio


@kernel
def _add_log_densities(
    model: JointGaussians, numbers: Floats, missing: Ints, scratch: Floats, out: Floats
) -> None:
    groups, classes, size = model.means.shape
    values, gaps = scratch[-3], scratch[-2]
    for group in range(groups):
        for row in range(len(numbers)):
            absent = there = 0
            for a in range(size):
                values[a], scale = 0.0, model.scales[group, a]
                if scale > 0:
                    value = (numbers[row, group * size + a] - model.centres[group, a]) * scale
                    if abs(value) < _WILD:
                        values[a], there = value, there + 1
                    else:
                        missing[absent], absent = a, absent + 1
            for label in range(classes if there else 0):
                for a in range(size):
                    gaps[a] = values[a] - model.means[group, label, a]
                for component in range(2):
                    at = label if component else classes
                    precision = model.precisions[group, at]
                    distance, log_ratio = _distance(precision, gaps, missing[:absent], scratch)
                    spread = model.log_determinants[group, at] + log_ratio
                    decay = (_FREEDOM + there) * math.log(1 + distance / _FREEDOM)
                    out[row, component, label] -= (spread + decay) / 2
