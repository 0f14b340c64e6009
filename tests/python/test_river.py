import pickle
import random

import pandas as pd
import pytest
from river import (
    base,
    checks,
    compose,
    datasets,
    drift,
    ensemble,
    evaluate,
    feature_extraction,
    linear_model,
    metrics,
    model_selection,
    preprocessing,
)

from stream_nb import NaiveBayes

[PARAMS] = NaiveBayes._unit_test_params()
CHECKS = [
    check
    for check in checks.yield_checks(NaiveBayes(**PARAMS))
    if check.__name__ not in NaiveBayes(**PARAMS)._unit_test_skips()
]
STREAM = list(datasets.Phishing().take(200))
FIELDS = list(STREAM[0][0])


def accuracy(model, stream=STREAM):
    return evaluate.progressive_val_score(stream, model, metrics.Accuracy()).get()


@pytest.mark.parametrize("check", CHECKS, ids=lambda check: check.__name__)
def test_rivers_check(check):
    random.seed(0)
    check(NaiveBayes(**PARAMS).clone())


def test_only_the_checks_that_want_frames_back_are_skipped_and_their_point_holds():
    assert len(NaiveBayes(**PARAMS)._unit_test_skips()) == 2
    model, frame = NaiveBayes(number=FIELDS), pd.DataFrame([x for x, _ in STREAM])
    model.learn_many(frame, pd.Series([y for _, y in STREAM]))
    assert model.predict_many(frame) == [model.predict_one(x) for x, _ in STREAM]
    for many, (x, _) in zip(model.predict_proba_many(frame), STREAM, strict=True):
        assert many == pytest.approx(model.predict_proba_one(x))


def test_a_clone_has_every_option_and_no_counts(tmp_path):
    options = {"number": ["n"], "text": ["b", "a"], "label": "y", "hash_bits": 12, "alpha": 0.5}
    options |= {"classes": ["1", "2"], "max_classes": 5, "event_model": "bernoulli", "top": 1}
    options |= {"weighting": "off", "min_probability": 0.3, "window": "7d", "event_time": "at"}
    options |= {"threshold": {"1": 0.9}, "priors": "uniform"}
    model = NaiveBayes(**options)
    model.learn_one({"a": "word", "at": 1e9}, 1)
    model.save(tmp_path / "model")
    for each in model, NaiveBayes.load(tmp_path / "model"), pickle.loads(pickle.dumps(model)):
        clone = each.clone()
        assert options.items() <= clone._get_params().items()
        assert (clone._get_params(), repr(clone)) == (model._get_params(), repr(model))
        assert (clone.records, each.clone(include_attributes=True).records) == (0, 1)
    assert (model.clone({"alpha": 2}).alpha, model.alpha) == (2, 0.5)
    assert NaiveBayes().clone().digest() == NaiveBayes().digest()
    with pytest.raises(ValueError, match="not a mutable attribute"):
        model.mutate({"alpha": 1})


def test_a_pickle_needs_no_river():
    model = NaiveBayes().__class__()
    assert isinstance(model, base.Classifier)
    assert b"river" not in pickle.dumps(model)
    assert type(pickle.loads(pickle.dumps(model))) is NaiveBayes


@pytest.mark.parametrize(
    "wrap",
    [
        lambda model: preprocessing.StandardScaler() | model,
        lambda model: (lambda x: x) | model,
        lambda model: ensemble.BaggingClassifier(model, 3, seed=1),
        lambda model: ensemble.ADWINBaggingClassifier(model, 2, seed=1),
        lambda model: ensemble.AdaBoostClassifier(model, 2, seed=1),
        lambda model: ensemble.SRPClassifier(model, 2, seed=1),
        lambda model: ensemble.VotingClassifier([model, model.clone({"weighting": "off"})]),
        lambda model: ensemble.StackingClassifier(
            [model, model.clone({"alpha": 1})], linear_model.LogisticRegression()
        ),
        lambda model: drift.DriftRetrainingClassifier(model),
        lambda model: model_selection.SuccessiveHalvingClassifier(
            [model, model.clone({"alpha": 1})], metrics.Accuracy(), budget=400
        ),
    ],
)
def test_it_learns_inside_rivers_tools(wrap):
    assert accuracy(wrap(NaiveBayes(number=FIELDS))) > 0.7


def test_the_clone_of_a_wrapper_starts_afresh():
    for wrap in drift.DriftRetrainingClassifier, compose.Pipeline:
        wrapped, (x, y) = wrap(NaiveBayes(number=FIELDS)), STREAM[0]
        wrapped.learn_one(x, y)
        assert (wrapped.predict_one(x), wrapped.clone().predict_one(x)) == (y, None)


def test_a_pipeline_takes_frames_and_bags_of_words():
    frame, labels = pd.DataFrame([x for x, _ in STREAM]), pd.Series([y for _, y in STREAM])
    pipeline = compose.Pipeline(preprocessing.StandardScaler(), NaiveBayes(number=FIELDS))
    pipeline.learn_many(frame, labels)
    assert (labels == pipeline.predict_many(frame)).mean() > 0.8
    assert pipeline.predict_proba_many(frame)[0].keys() == {False, True}
    bags = feature_extraction.BagOfWords() | (lambda bag: {"bag": bag}) | NaiveBayes(tokens="bag")
    assert accuracy(bags, [("good fun", True), ("so dull", False)] * 20) > 0.9


def test_memory_follows_the_vocabulary():
    model = NaiveBayes()
    empty = model._raw_memory_usage
    model.learn_many([f"word{n}" for n in range(10_000)], ["a", "b"] * 5000)
    assert empty + 10_000 * 32 < model._raw_memory_usage < 50e6
    assert model._memory_usage.endswith("iB")
