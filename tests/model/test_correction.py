"""The linear correction, beside a plain reference, and under all that holds for the counts."""

import math
import random
from collections import Counter, defaultdict
from itertools import pairwise

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.special import softmax

from stream_nb.model import weighting
from stream_nb.model.correction import Correction, TrainingSet
from stream_nb.settings import ReadOptions, Schema
from stream_nb.state import ModelState, snapshot
from tests.keyed import histories
from tests.model import test_invariants as invariants
from tests.model.helpers import features_of, probabilities, random_records, scored, teach, trained

FIELDS = "abcdefghijkl"
SCHEMAS = {"tokens": Schema.of(tokens="tokens"), "table": Schema.of(category=list(FIELDS))}


def echoes(count, seed=0):
    """One weak clue is repeated ten times, which counts take for ten clues. Two others are good."""
    rng, records = random.Random(seed), []
    for _ in range(count):
        label = rng.randrange(2)
        clues = [label ^ (rng.random() < error) for error in (0.35, 0.15, 0.15)]
        values = dict(zip(FIELDS, [clues[0]] * 10 + clues[1:], strict=True))
        tokens = [f"{name}{value}" for name, value in values.items()]
        noise = rng.randrange(10**6)  # which makes each input distinct
        records.append(values | {"a": noise, "tokens": [*tokens, str(noise)], "label": "ny"[label]})
    return records


RECORDS, ASKED = echoes(500), echoes(300, seed=1)
each_schema = pytest.mark.parametrize("schema", SCHEMAS.values(), ids=SCHEMAS)


@pytest.fixture
def always_kept(monkeypatch):
    monkeypatch.setattr(weighting, "_LEAST_GAINS", {})


def fitted(records, schema):
    model = trained(records, schema)
    model.fit_weights()
    return model


def test_the_weights_are_those_of_gradient_descent():
    model, asked = trained(random_records(250)), random_records(10, seed=1)
    order = np.array([model.statistics.classes[name] for name in "abc"])
    data = TrainingSet.of(model.statistics.sample.inputs(), order, list("abc"), None)
    features = features_of(model, asked)
    terms = Correction.train(data).terms(features, 3)[:, 0, order]

    def rows(bags):
        return [bags.keys[start:end].tolist() for start, end in pairwise(bags.starts)]

    def scaled(keys):
        x = np.array([1 + math.log((1 + len(inputs)) / (1 + max(having[key], 1))) for key in keys])
        return dict(zip(keys, x / (np.linalg.norm(x) or 1), strict=True))

    def logits(x):
        return sum((value * weights[key] for key, value in x.items()), np.zeros(3))

    inputs = list(zip(rows(data.bags), data.labels, strict=True))
    having = Counter(key for keys, _ in inputs for key in keys)
    weights, exists = defaultdict(lambda: np.zeros(3)), defaultdict(lambda: np.zeros(3))
    for keys, label in inputs:
        for key in keys:
            exists[key][label] = having[key] > 1
    for rate in 8, 16 / 3, 8 / 3:
        for keys, label in inputs:
            chances = softmax(logits(x := scaled(keys)))
            for key in keys if chances[label] <= 0.99 else ():
                weights[key] -= rate * x[key] * (chances - np.eye(3)[label]) * exists[key]
    assert_allclose(terms, [logits(scaled(keys)) for keys in rows(features.bags)], atol=1e-9)


def test_it_discounts_clues_that_repeat_each_other():
    def accuracy():
        best = scored(model, ASKED).scores.best
        return np.mean([("n", "y")[at] == r["label"] for at, r in zip(best, ASKED, strict=True)])

    model = trained(RECORDS, SCHEMAS["tokens"])
    assert accuracy() < 0.72
    model.fit_weights()
    assert model.correction
    assert accuracy() > 0.8


def test_it_is_dropped_where_labels_follow_no_pattern():
    rng = random.Random(0)
    model = fitted([r | {"label": rng.choice("ny")} for r in RECORDS], SCHEMAS["tokens"])
    assert model.weights.components
    assert model.correction is None


@each_schema
@pytest.mark.usefixtures("always_kept")
def test_order_merging_windows_keys_and_snapshots_give_the_same_answers(schema):
    shuffled, gone = random.Random(0).sample(RECORDS, len(RECORDS)), random_records(32, 2, "xy")
    gone = [record | {"a": 1} for record in gone]
    merged, windowed = ModelState(schema), ModelState(schema, ReadOptions(window="480"))
    merged.model.merge(invariants.sharded(shuffled, schema, 3).export())
    teach(windowed.model, gone[:30] + shuffled, 50)
    keyed = ModelState(schema, ReadOptions(keyed=True))
    histories.teach(keyed, invariants.put(gone + echoes(300, seed=2)))
    keyed.model.fit_weights()
    histories.teach(keyed, invariants.put(shuffled), 400)

    fresh = fitted(RECORDS, schema)
    assert fresh.correction
    for state in merged, windowed, keyed:
        for model in invariants.reopened(state).model, state.model:
            assert model.digest() == fresh.digest()
            assert_allclose(probabilities(model, ASKED), probabilities(fresh, ASKED), atol=1e-6)


@each_schema
@pytest.mark.usefixtures("always_kept")
def test_its_part_of_an_explanation_adds_up_and_a_new_class_has_none(schema):
    model = teach(fitted(RECORDS, schema), [ASKED[0] | {"label": "new", "_weight": 300}])
    assert model.correction
    explanations = scored(model, ASKED[:9], explain=True).explanations
    assert "new" in (explanations[0]["label"], explanations[0]["against"])
    for each in explanations:
        total = sum(part["contribution"] for part in each["contributions"])
        assert total == pytest.approx(each["margin"], abs=1e-9)


def test_it_follows_its_classes_when_a_window_drops_another():
    def margins():
        with model.viewed() as view:
            terms = view.distributions.correction.terms(asked, len(model.statistics.classes))
        return terms[:, 0, [model.statistics.classes[name] for name in "ny"]]

    model = ModelState(SCHEMAS["tokens"], ReadOptions(window="480")).model
    teach(model, [{"tokens": ["old"], "label": "gone"}] * 30 + RECORDS[:470]).fit_weights()
    asked = features_of(model, ASKED)
    before = margins()
    assert "gone" not in teach(model, RECORDS[470:]).statistics.classes
    assert_allclose(margins(), before)


def test_no_snapshot_stores_it():
    state = ModelState(SCHEMAS["tokens"])
    teach(state.model, RECORDS)
    before, after = (b"".join(snapshot.encode(state.snapshot(fit))) for fit in (False, True))
    assert state.model.correction
    assert len(after) - len(before) < 500
