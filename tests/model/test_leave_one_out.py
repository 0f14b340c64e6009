import numpy as np
import pytest
from numpy.testing import assert_allclose

from stream_nb.model.leave_one_out import leave_out
from stream_nb.model.likelihood import WeightTable
from stream_nb.settings import EVENT_MODELS
from tests.model.helpers import SCHEMAS, features_of, random_records, teach, trained

RECORDS = random_records(40, seed=1)
# Copies of each input by class: one, several, under two labels, negative, and a whole class.
COPIES = [{"a": 1}] * 6 + [{"b": 3}, {"a": 2, "c": 1}, {"a": 1, "b": -1}, {"lone": 2}]
INPUTS = random_records(len(COPIES), seed=2)


def examples(at, sign):
    return [INPUTS[at] | {"label": label, "_weight": sign * n} for label, n in COPIES[at].items()]


@pytest.mark.parametrize("kind", sorted(SCHEMAS.keys() - {"vector"}))
@pytest.mark.parametrize("event_model", EVENT_MODELS)
def test_holding_a_record_out_equals_retracting_it(event_model, kind):
    model = trained(RECORDS, SCHEMAS[kind], event_model=event_model)
    for at in range(len(INPUTS)):
        teach(model, examples(at, 1))
    held = np.array(
        [[copies.get(name, 0) for name in model.statistics.classes] for copies in COPIES]
    )
    features, scorer = features_of(model, INPUTS), model.scorer
    evidence, log_prior, known = leave_out(scorer, features, held)
    assert np.count_nonzero(evidence)
    weights = np.random.default_rng(0).uniform(0.1, 2, len(scorer.textbook_weights))
    table = WeightTable(np.empty(0, np.int64), weights[None], True)

    for at in range(len(INPUTS)):
        teach(model, examples(at, -1))
        real = scorer.estimate(scorer.totals())
        expected, was_known, _ = scorer.log_likelihoods(features.take(np.array([at])), real, table)
        shown = real.features.active[0]
        assert_allclose(log_prior[at], real.features.log_prior[0])
        assert_allclose((weights @ evidence[at])[shown], expected[0, 0, shown], atol=1e-8)
        assert known[at] == was_known[0]
        teach(model, examples(at, 1))
