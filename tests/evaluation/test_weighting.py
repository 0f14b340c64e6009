"""Self-weighting on tables made for the purpose; tests/test_accuracy.py has the public data."""

import numpy as np

from stream_nb.settings import Schema, ScoringOptions
from tests.evaluation.helpers import evaluated


def table(values, labels):
    names = [f"c{at}" for at in range(values.shape[1])]
    rows = zip(values.tolist(), labels.tolist(), strict=True)
    return names, [dict(zip(names, row, strict=True), label=str(label)) for row, label in rows]


def test_hundreds_of_columns_that_repeat_each_other_give_honest_probabilities():
    rng = np.random.default_rng(0)
    labels = rng.integers(0, 2, 2300)
    hidden = labels + rng.normal(size=2300)
    names, rows = table(hidden[:, None] + rng.normal(size=(2300, 200)), labels)
    schema = Schema.of(number=names)
    auto = evaluated(rows[:300], rows[300:], schema=schema).metrics
    off = evaluated(
        rows[:300], rows[300:], schema=schema, scoring=ScoringOptions(weighting="off")
    ).metrics
    assert auto.accuracy > off.accuracy - 0.02
    assert auto.ece < 0.08 < 0.2 < off.ece


def test_one_telling_column_is_found_among_many_that_say_nothing():
    rng = np.random.default_rng(0)
    labels, values = rng.integers(0, 2, 2000), rng.integers(0, 30, (2000, 100))
    values[:, 0] = labels ^ (rng.random(2000) < 0.2)
    names, rows = table(values, labels)
    assert (
        evaluated(rows[:1000], rows[1000:], schema=Schema.of(category=names)).metrics.accuracy
        > 0.76
    )


def test_bins_separate_classes_whose_gaussians_are_equal():
    rng = np.random.default_rng(0)
    labels = rng.integers(0, 2, 1000)
    values = np.where(labels, rng.normal(size=1000), rng.choice([-1.0, 1.0], 1000))
    names, rows = table(values[:, None], labels)
    assert evaluated(rows[:500], rows[500:], schema=Schema.of(number=names)).metrics.accuracy > 0.9
