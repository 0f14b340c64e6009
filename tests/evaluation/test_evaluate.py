import random
from dataclasses import replace

import numpy as np
import pytest
from sklearn.metrics import confusion_matrix, precision_recall_fscore_support

from stream_nb.errors import InputError
from stream_nb.jobs import evaluate
from stream_nb.jobs.inputs import labeled_batches
from stream_nb.model.model import Model
from stream_nb.settings import EVENT_MODELS, ReadOptions, Schema, ScoringOptions
from tests.evaluation.helpers import batches, evaluated, noisy, records

FRUIT = records(("apple", "food"), ("pear", "food"), ("linux", "IT"))


def test_figures_equal_those_computed_from_each_prediction():
    train, test = noisy(400), noisy(300, seed=1)
    model = Model(Schema())
    for _, batch in labeled_batches(batches(train)(), Schema(), ReadOptions()):
        model.learn(batch.examples)
    model.fit_weights()
    ((_, asked),) = labeled_batches(batches(test, 300)(), Schema(), ReadOptions())
    scores = model.predict(asked.features)
    truth, guesses = np.array([r["label"] for r in test]), np.array(scores.classes)[scores.best]
    stated, edges = scores.probabilities.max(axis=1), np.linspace(0, 1, 16)
    gaps = np.histogram(stated, edges, weights=(truth == guesses) - stated)[0]

    metrics = evaluated(train, test).metrics

    assert metrics.accuracy == (truth == guesses).mean()
    assert metrics.ece == pytest.approx(np.abs(gaps).sum() / 300)
    ours = [[c.precision, c.recall, c.f1, c.records] for c in metrics.classes.values()]
    theirs = precision_recall_fscore_support(truth, guesses, average=None)
    assert np.allclose(np.transpose(ours), theirs)
    matrix = [[metrics.confusion[a].get(b, 0) for b in "abc"] for a in "abc"]
    assert matrix == confusion_matrix(truth, guesses).tolist()


def test_an_abstention_counts_as_wrong_and_is_shown():
    metrics = evaluated(FRUIT, records(("apple", "food"), ("ภาษา", "food"))).metrics
    assert (metrics.accuracy, metrics.abstained, metrics.classes["food"].abstained) == (0.5, 1, 1)
    assert sum(each.records for each in metrics.calibration) == 1


def test_a_model_that_always_abstains_has_no_calibration_error():
    metrics = evaluated(FRUIT, records(("ภาษา", "food"))).metrics
    assert (metrics.accuracy, metrics.ece) == (0, None)


def test_a_class_that_was_never_taught_is_tested_and_missed():
    classes = evaluated(FRUIT, records(("apple", "firm"))).metrics.classes
    assert (classes["firm"].recall, classes["firm"].precision) == (0, None)
    assert (classes["food"].recall, classes["food"].precision) == (None, 0)


def test_the_baseline_answers_the_largest_class_of_training():
    result = evaluated(FRUIT, records(("apple", "food"), *[("linux", "IT")] * 3))
    assert (result.majority, result.baseline) == ("food", 0.25)


@pytest.mark.parametrize(("count", "held"), [(2, 1), (10, 2), (100, 20), (1003, 201)])
def test_a_fifth_is_held_out_even_of_few_records(count, held):
    result = evaluated(noisy(count))
    assert (result.trained, result.metrics.tested) == (count - held, held)


def test_about_a_fifth_is_held_out_of_more_inputs_than_are_listed(monkeypatch):
    monkeypatch.setattr(evaluate, "_LISTED", 100)
    assert 540 < evaluated(noisy(3000)).metrics.tested < 660


def test_equal_inputs_fall_on_one_side():
    words = [chr(0x4E00 + at) for at in range(100)]
    train = [{"id": f"{w}{n}", "text": w + " " * n, "label": w} for w in words for n in range(3)]
    metrics = evaluated(train).metrics
    assert metrics.abstained == metrics.tested == 60


def test_order_and_batching_change_nothing():
    train = noisy(600)
    first = evaluated(train, curve=True)
    second = evaluated(random.Random(1).sample(train, 600), size=7, curve=True)
    assert (first.metrics.confusion, first.curve) == (second.metrics.confusion, second.curve)
    assert first.metrics.ece == pytest.approx(second.metrics.ece)


def test_a_comparison_equals_separate_evaluations():
    train, scoring = noisy(300), ScoringOptions("mixed", 1.0)
    comparison = evaluated(train, scoring=scoring, compare=True).comparison
    assert tuple(comparison) == EVENT_MODELS
    for name, metrics in comparison.items():
        alone = evaluated(train, scoring=replace(scoring, event_model=name)).metrics
        assert (metrics.confusion, metrics.ece) == (alone.confusion, pytest.approx(alone.ece))


def test_the_curve_rises_to_the_result_even_on_a_file_sorted_by_class():
    result = evaluated(sorted(noisy(2000), key=lambda record: record["label"]), curve=True)
    *_, half, whole = result.curve
    assert (whole.trained, whole.accuracy) == (1600, result.metrics.accuracy)
    assert 700 < half.trained < 900
    assert result.curve[0].accuracy < half.accuracy > whole.accuracy - 0.05


def test_test_records_count_by_weight_and_can_be_corrected():
    test = [
        {"text": "apple", "label": "food", "_weight": 3},
        {"text": "linux", "label": "food"},
        {"text": "linux", "label": "IT", "_was": "food"},
        {"text": "pear", "label": "IT"},
    ]
    metrics = evaluated(FRUIT, test).metrics
    assert metrics.confusion == {"IT": {"IT": 1, "food": 1}, "food": {"food": 3}}
    assert sum(each.records for each in metrics.calibration) == metrics.tested == 5


@pytest.mark.parametrize(
    ("train", "test", "message"),
    [
        ([*FRUIT, {"text": "x"}], None, "words.jsonl, line 4: .*label"),
        (FRUIT, [{"text": "x"}], "words.jsonl, line 1: .*label"),
        (FRUIT[:1] * 9, None, "two distinct inputs"),
        ([], FRUIT, "no records to train on"),
        (FRUIT, [], "no records to test on"),
        (FRUIT, [{**FRUIT[0], "_weight": -1}], "retract"),
        (records(*((str(n), str(n)) for n in range(1001))), None, "line 1001: .*--max-classes"),
    ],
)
def test_input_that_cannot_be_evaluated_is_refused_with_its_cause(train, test, message):
    with pytest.raises(InputError, match=message):
        evaluated(train, test)
