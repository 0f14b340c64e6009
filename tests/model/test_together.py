"""Numbers together and pairs of fields, beside plain references and on awkward tables."""

import itertools
import math
from collections import Counter
from dataclasses import replace
from fractions import Fraction

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.stats import multivariate_t

from stream_nb import NaiveBayes
from stream_nb.errors import MergeError, UsageError
from stream_nb.features.featuriser import families_of
from stream_nb.model import products
from stream_nb.model.covariance import JointGaussians
from stream_nb.settings import Overrides, Schema
from tests.model.helpers import SCHEMAS, features_of, random_records, trained


def names(count):
    return [f"x{at:03}" for at in range(count)]


def correlated(rows, seed=0, fields=4):
    """Each field alone says nothing. The first two are correlated, with the class's sign."""
    rng = np.random.default_rng(seed)
    x, y = rng.normal(size=(rows, fields)), rng.integers(2, size=rows)
    x[:, 1] = (2 * y - 1) * x[:, 0] + 0.1 * x[:, 1]
    return x, y


def taught(x, y, **options):
    model = NaiveBayes(number=names(x.shape[1]), **options)
    model.learn_many(x, y)
    return model


def accuracy(model, x, y):
    assert np.isfinite(model.probabilities(x)).all()
    return np.mean(np.array(model.predict_many(x)) == y)


def sums_of(x, y, weights=1):
    empty = np.zeros((y.max() + 1, *products.empty(x.shape[1]).shape[1:]), np.int64)
    return products.added(empty, x, y.astype(np.int32), weights * np.ones(len(y), np.int64))


def test_products_are_exact_at_every_scale():
    rng = np.random.default_rng(0)
    x = (rng.choice([-1, 1], (200, 3)) * 2 ** rng.uniform(-32, 48, (200, 3))).astype(np.float32)
    x[rng.random(x.shape) < 0.2], x[:, 0] = np.nan, np.nan_to_num(x[:, 0])
    weights = rng.integers(-(10**6), 10**6, len(x))
    sums = sums_of(x.astype(float), np.zeros(len(x), int), weights)[0, 0]
    vectors = [[1, *map(Fraction, np.nan_to_num(r).tolist()), *np.isnan(r).tolist()] for r in x]
    for digits, a, b in zip(sums.tolist(), *np.tril_indices(7), strict=True):
        total = Fraction(sum(digit << 16 * at for at, digit in enumerate(digits)), 2**110)
        assert total == sum(w * v[a] * v[b] for w, v in zip(weights.tolist(), vectors, strict=True))


def test_densities_are_students_t_with_missing_numbers_integrated_out():
    rng, fields = np.random.default_rng(1), 4
    y = rng.integers(3, size=90)
    x = (rng.normal(size=(90, fields)) + y[:, None]) @ rng.normal(size=(fields, fields))
    x = (x * [1, 1e-3, 1e4, 1] + [0, 0, 0, 500]).astype(np.float32).astype(float)
    asked = np.where(np.tril(np.ones((fields, fields))), x[:fields], np.nan)
    terms = JointGaussians.of(sums_of(x, y), fields, np.ones(3, bool)).terms(asked)

    z, asked = ((each - x.mean(axis=0)) / x.std(axis=0) for each in (x, asked))
    scatters = [np.cov(z[y == c].T, ddof=0) * np.sum(y == c) for c in range(3)]
    shared = sum(scatters) / 87
    shared += np.diag(shared.diagonal() * (1e-4 + (fields / 87) ** 2) + 1e-9 + 1 / 87**2)
    for row, own in itertools.product(range(fields), (0, 1)):
        there, expected = slice(row + 1), []
        for c, scatter in enumerate(scatters):
            shrunk = (scatter + fields * shared) / (np.sum(y == c) + fields)
            matrix = shrunk + 1e-3 * np.diag(shared.diagonal()) if own else shared
            density = multivariate_t(z[y == c].mean(axis=0)[there], matrix[there, there], df=10)
            expected.append(density.logpdf(asked[row, there]))
        assert_allclose(np.diff(terms[row, own]), np.diff(expected), atol=1e-6)


def test_a_missing_number_does_not_bend_the_covariance_of_the_others():
    x, y = correlated(4000, fields=3)
    x += 1000
    x[np.random.default_rng(0).random(len(x)) < 0.5, 2] = np.nan
    with_gaps, without = (
        JointGaussians.of(sums_of(each, y), each.shape[1], np.ones(2, bool))
        for each in (x, x[:, :2].copy())
    )
    covariances = np.linalg.inv(with_gaps.precisions[0, :2])
    assert_allclose(covariances[:, :2, :2], np.linalg.inv(without.precisions[0, :2]), atol=0.002)
    assert_allclose(covariances[:, 2], [[0, 0, 1]] * 2, atol=0.1)


def test_pairs_score_their_mutual_information():
    records, asked = random_records(300), random_records(8, seed=1) + random_records(8)
    model, fields = trained(records, SCHEMAS["table"]), SCHEMAS["table"].names
    terms = model.scorer.interactions().terms(features_of(model, asked))

    def value(record, field, bits):
        """What is paired, and whether the bin before held it exactly."""
        if isinstance(given := record[field], str):
            return (given, bits > 0) if given else None
        mantissa, exponent = math.frexp(given)
        is_round = bits > 0 and (mantissa * 2 ** (bits - 2)).is_integer()
        return (int(mantissa * 2 ** (bits + 1)), exponent), is_round

    expected = np.zeros(terms.shape)
    for (label, at), bits in itertools.product(model.statistics.classes.items(), (0, 3, 6, 9)):
        own = [record for record in records if record["label"] == label]
        for pair in itertools.combinations(fields, 2):
            seen = [[value(record, field, bits) for field in pair] for record in own]
            joint, (left, right) = Counter(map(tuple, seen)), map(Counter, zip(*seen, strict=True))
            for row, record in enumerate(asked):
                a, b = (value(record, field, bits) for field in pair)
                if a and b and not (a[1] and b[1]):
                    ratio = (joint[a, b] + 0.5) / (left[a] * right[b] / len(own) + 0.5)
                    expected[row, bits // 3, at] += math.log(ratio)
    assert np.isclose(terms, expected).mean() > 0.8  # the rest are values that share a slot
    assert np.abs(terms - expected).max() < 2


def test_what_only_two_numbers_tell_is_learned_and_explained():
    (x, y), test = correlated(600), correlated(500, seed=1)
    assert accuracy(taught(x, y, weighting="off"), *test) < 0.6
    model = taught(x, y, pairs="off")
    assert accuracy(model, *test) > 0.93
    first = model.explain([1.5, -1.5, 0.25, 0])["contributions"][0]
    assert (first["field"], first["family"]) == (None, "numbers together")
    assert set(first["feature"].split(", ")[:2]) == {"x000 1.5", "x001 -1.5"}


def test_what_only_two_categories_tell_is_learned_and_explained():
    rows = np.random.default_rng(0).integers(4, size=(400, 3))
    labels, models = rows[:, 0] == rows[:, 2], []
    for pairs in "auto", "off":
        models.append(NaiveBayes(category=["from", "day", "to"], pairs=pairs))
        models[-1].learn_many(rows, labels)
    assert accuracy(models[0], rows, labels) == 1
    assert accuracy(models[1], rows, labels) < 0.8
    first = models[0].explain([3, 1, 3])["contributions"][0]
    assert list(first.values())[:3] == ["from & to", "pair of fields", "3 & 3"]
    with pytest.raises(MergeError, match="--pairs off"):
        models[0].merge(models[1])


def test_pairs_are_fixed_when_a_model_is_made_unless_it_has_none():
    with pytest.raises(UsageError, match="--pairs off"):
        Overrides(pairs="off").check_against(SCHEMAS["table"])
    with pytest.raises(UsageError, match="pairs must be one of auto, off"):
        NaiveBayes(pairs="on")
    Overrides(pairs="off").check_against(SCHEMAS["number"])
    assert Overrides().schema(replace(SCHEMAS["table"], pairs="off")).upgraded().pairs == "off"


@pytest.mark.parametrize(("fields", "pairs"), [(2, 1), (32, 496), (33, 495), (300, 300)])
def test_pairs_are_thinned_past_32_fields_and_their_keys_bounded(fields, pairs):
    layout = families_of(Schema.of(number=names(fields)))[1]
    assert len(layout.left) == fields + pairs
    assert layout.size << layout.bits <= 2**20


def spoil(x, how):
    x, rng = x.copy(), np.random.default_rng(2)
    match how:
        case "a tenth missing":
            x[rng.random(x.shape) < 0.1] = np.nan
        case "always missing" | "constant" | "duplicate" | "nearly constant":
            nearly = 1e9 + 1e-3 * x[:, 3]
            x[:, 3] = {"always missing": np.nan, "constant": 0.1, "duplicate": x[:, 0]}.get(
                how, nearly
            )
        case "outlier beside" | "outlier within":
            x[7, 3 if how == "outlier beside" else 0] = 1e12 if how == "outlier beside" else 1e70
        case "other units":
            x = x * [1e-6, 1e9, 1e-40, 1e40] + [0, 1e12, 0, 0]
    return x


@pytest.mark.parametrize(
    "how",
    [
        "a tenth missing", "always missing", "constant", "nearly constant", "duplicate",
        "outlier beside", "outlier within", "other units",
    ],
)  # fmt: skip
def test_awkward_columns_leave_the_rest_useful(how):
    (x, y), (asked, truth) = correlated(600), correlated(500, seed=1)
    least = 0.84 if how == "a tenth missing" else 0.93  # a fifth then lack one of the two
    assert accuracy(taught(spoil(x, how), y, pairs="off"), spoil(asked, how), truth) > least
    if how != "other units":
        assert accuracy(taught(x, y), spoil(asked, how), truth) > least


def test_a_class_of_one_record_and_early_retractions_do_no_harm():
    (x, y), test = correlated(600), correlated(500, seed=1)
    model = taught(x, np.r_[2, y[1:]])
    assert accuracy(model, *test) > 0.93
    early = dict.fromkeys(names(4), 50.0) | {"label": 1}
    model.learn_one(early | {"_weight": -1})
    accuracy(model, *test)
    model.learn_one(early)
    assert accuracy(model, *test) > 0.93


@pytest.mark.parametrize(("fields", "classes"), [(300, 2), (3, 1000)])
def test_many_fields_or_classes(fields, classes):
    rng = np.random.default_rng(0)
    centres, y = rng.normal(size=(classes, fields)), np.arange(max(4 * classes, 400)) % classes
    noise = rng.normal(size=(len(y), fields)) * (3 if classes == 2 else 0.01)
    x, cut = centres[y] + noise, 3 * len(y) // 4
    assert accuracy(taught(x[:cut], y[:cut]), x[cut:], y[cut:]) > 0.9
