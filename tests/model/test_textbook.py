"""With weighting off, the event models are the ones in the books."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.special import softmax
from sklearn import naive_bayes

from stream_nb.settings import Schema
from tests.model.helpers import SCHEMAS, probabilities, trained

ALPHAS = [0.2, 1.0, 1e-3]


def counts(seed, rows=120):
    rng = np.random.default_rng(seed)
    y = rng.choice(4, rows, p=[0.5, 0.3, 0.15, 0.05])
    x = rng.poisson(rng.gamma(0.4, 1, (4, 25))[y])
    x[0] += 1  # scikit-learn counts columns that nobody has in the vocabulary
    x[1, 0] = 20_000  # past the table of logarithms
    return x, y, rng.poisson(0.4, (30, 25))


def bags(x, y=None):
    records = [{"tokens": {f"w{at}": n for at, n in enumerate(row) if n}} for row in x.tolist()]
    return records if y is None else labeled(records, y)


def labeled(records, y):
    return [record | {"label": label} for record, label in zip(records, y.tolist(), strict=True)]


def table(x):
    return [{f"x{at}": value for at, value in enumerate(row)} for row in x.tolist()]


@pytest.mark.parametrize("alpha", ALPHAS)
@pytest.mark.parametrize("event_model", ["multinomial", "bernoulli", "complement"])
def test_token_probabilities_equal_scikit_learns(event_model, alpha):
    x, y, asked = counts(1)
    peer = getattr(naive_bayes, f"{event_model.title()}NB")(alpha=alpha).fit(x, y)
    options = {"event_model": event_model, "alpha": alpha, "weighting": "off"}
    model = trained(bags(x, y), SCHEMAS["tokens"], **options)
    assert_allclose(probabilities(model, bags(asked)), peer.predict_proba(asked), rtol=1e-7)


@pytest.mark.parametrize("alpha", ALPHAS)
@pytest.mark.parametrize("event_model", ["binary", "mixed"])
def test_binary_and_mixed_equal_their_definitions(event_model, alpha):
    x, y, asked = counts(2)
    learned = np.minimum(x, 1) if event_model == "binary" else x
    smoothed = np.array([learned[y == label].sum(axis=0) + alpha for label in range(4)])
    likelihoods = np.log(smoothed / smoothed.sum(axis=1, keepdims=True))
    expected = softmax((asked > 0) @ likelihoods.T + np.log(np.bincount(y)), axis=1)
    options = {"event_model": event_model, "alpha": alpha, "weighting": "off"}
    model = trained(bags(x, y), SCHEMAS["tokens"], **options)
    assert_allclose(probabilities(model, bags(asked)), expected, rtol=1e-7)


@pytest.mark.parametrize("event_model", ["multinomial", "bernoulli", "complement"])
def test_weights_equal_scikit_learns_sample_weights(event_model):
    x, y, asked = counts(3)
    weights = np.random.default_rng(3).integers(1, 5, len(y))
    peer = getattr(naive_bayes, f"{event_model.title()}NB")(alpha=0.2).fit(x, y, weights)
    records = [r | {"_weight": w} for r, w in zip(bags(x, y), weights.tolist(), strict=True)]
    model = trained(records, SCHEMAS["tokens"], event_model=event_model, weighting="off")
    assert_allclose(probabilities(model, bags(asked)), peer.predict_proba(asked), rtol=1e-7)


@pytest.mark.parametrize("alpha", ALPHAS)
def test_category_probabilities_equal_scikit_learns(alpha):
    rng = np.random.default_rng(4)
    y = rng.integers(3, size=200)
    x = (rng.integers(3, size=(200, 4)) + y[:, None]) % [2, 3, 4, 5]
    schema = Schema.of(category=["x0", "x1", "x2", "x3"])
    model = trained(labeled(table(x), y), schema, alpha=alpha, weighting="off")
    expected = naive_bayes.CategoricalNB(alpha=alpha).fit(x, y).predict_proba(x)
    assert_allclose(probabilities(model, table(x)), expected, rtol=1e-9)


def test_number_probabilities_equal_scikit_learns():
    rng = np.random.default_rng(5)
    y = rng.integers(3, size=200)
    x = rng.normal(y[:, None] - 1, 1 + y[:, None], (200, 3)) * [1, 1e-6, -1e12]
    model = trained(labeled(table(x), y), Schema.of(number=["x0", "x1", "x2"]), weighting="off")
    expected = naive_bayes.GaussianNB(var_smoothing=0).fit(x, y).predict_proba(x)
    assert_allclose(probabilities(model, table(x)), expected, rtol=1e-5)
