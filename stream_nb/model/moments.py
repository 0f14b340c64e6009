"""Exact sums and sums of squares of number fields, and the Gaussians that follow from them.

Each sum is an integer multiple of 2**-320, written in digits of 16 bits. Digits never carry, so
adding them is as indifferent to order as adding counts.
"""

import math
from typing import NamedTuple

import numpy as np

from stream_nb.jit import Flags, Floats, Int32s, Ints, kernel

_SCALE = 320
_SUM_DIGITS = 40
DIGITS = 1 + 3 * _SUM_DIGITS  # the count, the sum, then the sum of squares
DIGIT_BITS = 19  # what one record adds to a digit is less than 2 ** this
_SMOOTHING = 1e-9  # of the column's own variance, so that units do not matter

Sums = tuple[int, int, int]


class Gaussians(NamedTuple):
    parameters: Floats  # as `gaussians` gives them, for one model or one for each record
    active: Flags  # [., class]
    components: Ints  # [field]
    weights: Floats  # [range of lengths, component]
    floor: float


def add(moments: Ints, numbers: Floats, classes: Int32s, weights: Ints) -> None:
    """Add records to `moments`, which is [class, field, digit]."""
    _add(moments, numbers, numbers.view(np.int64), classes, weights, np.empty(5, np.int64))


def sums(moments: Ints) -> list[list[Sums]]:
    """[class][field] -> count, sum and sum of squares, as whole numbers."""
    joined = [[[0, 0, 0] for _ in range(moments.shape[1])] for _ in moments]
    where = np.nonzero(moments)
    for label, field, at, digit in np.stack([*where, moments[where]], axis=1).tolist():
        part = (at > 0) + (at > _SUM_DIGITS)
        joined[label][field][part] += digit << 16 * (at - (0, 1, 1 + _SUM_DIGITS)[part])
    return [[(n, total, squares) for n, total, squares in fields] for fields in joined]


def describe(table: list[list[Sums]]) -> Floats:
    """[field, class] -> count, mean and variance, each rounded once."""
    described = [[_describe(*each) for each in fields] for fields in table]
    return np.array(described).reshape(len(table), -1, 3).swapaxes(0, 1)


def describe_without(
    table: list[list[Sums]], whole: Floats, numbers: Floats, left_out: Ints
) -> Floats:
    """`describe` for each record in turn, less left_out[record, class] copies of it, given `whole`.

    Without k copies of x, n values have the mean m - k (x - m) / (n - k), and the variance
    (v - k (x - m)^2 / (n - k)) n / (n - k).
    """
    described = np.repeat(whole[None], len(numbers), axis=0)
    rows, labels = np.nonzero(left_out)
    copies, values = left_out[rows, labels, None], numbers[rows]
    before = described[rows, :, labels]
    count, mean, variance = np.moveaxis(before, -1, 0)
    left, gap = np.maximum(count - copies, 1), values - mean
    new_variance = (variance - copies / left * gap**2) * (count / left)
    after = np.stack([left, mean - copies / left * gap, new_variance], -1)
    described[rows, :, labels] = np.where(np.isnan(values)[..., None], before, after)
    # Floats are quick; whole numbers take over where floats would cancel.
    safe = (new_variance > 1e-4 * variance + 1e-8 * mean**2) | ((variance == 0) & (gap == 0))
    safe &= count > np.maximum(copies, 0)
    for at, field in np.argwhere(~safe & ~np.isnan(values)).tolist():
        (n, total, squares), times = table[labels[at]][field], int(copies[at, 0])
        scaled = int(math.ldexp(values[at, field], _SCALE))
        rest = n - times, total - times * scaled, squares - times * scaled * scaled
        described[rows[at], field, labels[at]] = _describe(*rest)
    return described


def gaussians(described: Floats) -> Floats:
    """[model, field, class] -> mean, variance (0 for a constant field) and its logarithm.

    A class that never had the field gets the distribution of all classes together.
    """
    out = np.empty(described.shape)
    _gaussians(np.ascontiguousarray(described), out)
    return out


@kernel
def _gaussians(described: Floats, out: Floats) -> None:
    for model in range(described.shape[0]):
        for field in range(described.shape[1]):
            own, total, largest = described[model, field], 0.0, 0
            for label in range(len(own)):
                total += own[label, 0]
                largest = label if own[label, 0] > own[largest, 0] else largest
            # Measured from one class's mean, a constant field has a variance of exactly zero.
            origin, centre, pooled = own[largest, 1] if len(own) else 0.0, 0.0, 0.0
            for n, mean, _ in own:
                centre += n / max(total, 1) * (mean - origin)
            for n, mean, variance in own:
                pooled += n / max(total, 1) * (variance + (mean - origin - centre) ** 2)
            for label, (n, mean, variance) in enumerate(own):
                variance = (variance if n > 0 else pooled) + _SMOOTHING * pooled
                out[model, field, label, 0] = mean if n > 0 else origin + centre
                out[model, field, label, 1] = variance
                out[model, field, label, 2] = math.log(variance) if variance else 0.0


def _describe(n: int, total: int, squares: int) -> tuple[float, float, float]:
    if n <= 0:
        return 0.0, 0.0, 0.0
    return n, total / (n << _SCALE), max(n * squares - total * total, 0) / (n * n << 2 * _SCALE)


@kernel
def _add(
    moments: Ints, numbers: Floats, bits: Ints, classes: Int32s, weights: Ints, digits: Ints
) -> None:
    """Cut each float's mantissa into five digits, and square it by long multiplication."""
    for row in range(len(numbers)):
        label, weight = classes[row], weights[row]
        for field in range(numbers.shape[1] if weight else 0):
            if np.isnan(numbers[row, field]):
                continue
            moments[label, field, 0] += weight
            mantissa = bits[row, field] & (1 << 52) - 1 | 1 << 52
            shift = (bits[row, field] >> 52 & 0x7FF) - 1075 + _SCALE
            if shift < 0:
                mantissa, shift = mantissa >> min(-shift, 63), 0
            lowest, signed = shift >> 4, weight if numbers[row, field] > 0 else -weight
            digits[0] = mantissa << (shift & 15) & 0xFFFF
            for at in range(1, 5):
                digits[at] = mantissa >> min(16 * at - (shift & 15), 63) & 0xFFFF
            for at in range(5):
                moments[label, field, 1 + lowest + at] += signed * digits[at]
            for at in range(9):
                product = 0
                for left in range(max(0, at - 4), min(at, 4) + 1):
                    product += digits[left] * digits[at - left]
                place = 1 + _SUM_DIGITS + 2 * lowest + at
                moments[label, field, place] += weight * (product & 0xFFFF)
                moments[label, field, place + 1] += weight * (product >> 16)


@kernel
def add_log_densities(
    model: Gaussians, numbers: Floats, ranges: Ints, scores: Floats, out: Floats, known: Flags
) -> None:
    """Add -((x - mean)^2 / variance + log variance) / 2, less the best class's, down to `floor`."""
    gaussians, active, components, weights, floor = model
    for row in range(len(out)):
        own = row if len(gaussians) > 1 else 0
        for field in range(numbers.shape[1]):
            if np.isnan(numbers[row, field]) or gaussians[own, field, 0, 1] <= 0:
                continue
            best = -np.inf
            for label in range(len(scores)):
                mean, variance, log_variance = gaussians[own, field, label]
                distance = min((numbers[row, field] - mean) ** 2 / variance, 1e200)
                scores[label] = -0.5 * (distance + log_variance)
                if active[own, label]:
                    best = max(best, scores[label])
            column = components[field] if out.shape[1] > 1 else 0
            for label in range(len(scores)):
                score = min(max(scores[label] - best, floor), 0.0)
                out[row, column, label] += weights[ranges[row], components[field]] * score
            known[row] = True
