"""Thresholds and priors, and the figures that help to choose them, against scikit-learn."""

import json
import random

import numpy as np
import pytest
from sklearn import metrics
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.naive_bayes import MultinomialNB

from stream_nb import NaiveBayes
from stream_nb.errors import UsageError
from tests.stream.helpers import RUN, jsonl
from tests.support.commands import stream_nb
from tests.support.pages import blocks, shell


def records(count, seed):
    """A rare class and two common ones, which overlap."""
    rng, rows = random.Random(seed), []
    for at in rng.choices(range(3), [1, 4, 5], k=count):
        words = [f"w{int(rng.gauss(12 + 3 * at, 5))}" for _ in range(3)]
        rows.append({"text": " ".join(words), "label": ["spam", "ham", "news"][at]})
    return rows


TRAIN, TEST = records(900, 0), records(400, 1)
TRUTH = np.array([row["label"] == "spam" for row in TEST])


def taught(**options):
    model = NaiveBayes(**options)
    model.learn_many(TRAIN)
    return model


@pytest.fixture
def run(tmp_path):
    for name, rows in ("train", TRAIN), ("test", TEST):
        (tmp_path / f"{name}.jsonl").write_text(jsonl(rows))
    return lambda *arguments, **options: stream_nb(*arguments, cwd=tmp_path, **options)


def test_uniform_priors_are_scikit_learns_without_fitted_priors():
    words = CountVectorizer(analyzer=str.split).fit(row["text"] for row in TRAIN)
    train, test = (words.transform(row["text"] for row in rows) for rows in (TRAIN, TRAIN[:200]))
    peer = MultinomialNB(alpha=0.2, fit_prior=False).fit(train, [row["label"] for row in TRAIN])
    model = taught(tokens="text", weighting="off", priors="uniform")
    np.testing.assert_allclose(model.probabilities(TRAIN[:200]), peer.predict_proba(test))
    assert model.predict_many(TRAIN[:200]) == peer.predict(test).tolist()


@pytest.mark.parametrize("threshold", [0.1, 0.8])
def test_a_class_is_the_answer_exactly_when_it_reaches_its_threshold(threshold):
    model = taught(threshold={"spam": threshold}, min_probability=0.55)
    answers = list(zip(model.predict_many(TEST), model.predict_proba_many(TEST), strict=True))
    assert {label for label, _ in answers} == {"spam", "ham", "news", None}
    for label, chances in answers:
        other = max("ham", "news", key=chances.get)
        otherwise = other if chances[other] >= 0.55 else None
        assert label == ("spam" if chances["spam"] >= threshold else otherwise)


def test_with_a_threshold_for_every_class_none_may_be_reached():
    model = taught(threshold={"spam": 0.2, "ham": 0.6, "news": 0.6})
    for label, chances in zip(
        model.predict_many(TEST), model.predict_proba_many(TEST), strict=True
    ):
        reached = [name for name in chances if chances[name] >= (0.2 if name == "spam" else 0.6)]
        assert label == max(reached, key=chances.get, default=None)


def test_explanations_add_up_to_the_odds_under_other_priors_and_thresholds():
    model, margins = taught(priors="uniform", threshold={"spam": 0.2}), []
    for row in TEST[:40]:
        why, chances = model.explain(row), model.predict_proba_one(row)
        margins.append(np.log(chances[why["label"]] / chances[why["against"]]))
        total = sum(each["contribution"] for each in why["contributions"])
        assert (why["margin"], total) == pytest.approx((margins[-1],) * 2)
    assert min(margins) < 0 < max(margins)


def test_python_takes_labels_of_any_type_and_saves_its_options(tmp_path):
    model = NaiveBayes(threshold={True: 1e-9}, priors="uniform")
    model.learn_many(["red", "red", "red sky"], [False, False, True])
    model.save(tmp_path / "model")
    assert NaiveBayes.load(tmp_path / "model").predict_one("red") is True
    assert NaiveBayes.load(tmp_path / "model", threshold={}).predict_one("red") is False
    for wrong in 0.5, {"a": 0}, {"a": 1.5}:
        with pytest.raises(UsageError, match="threshold"):
            NaiveBayes(threshold=wrong)


def test_ranking_figures_are_scikit_learns_and_the_threshold_gives_its_precision(run):
    chances = [each["spam"] for each in taught().predict_proba_many(TEST)]
    options = "--test", "test.jsonl", "--json", "--positive", "spam", "--target-precision", 0.5
    result = json.loads(run("evaluate", "train.jsonl", *options).stdout)
    assert result["roc_auc"] == pytest.approx(metrics.roc_auc_score(TRUTH, chances))
    expected = metrics.average_precision_score(TRUTH, chances)
    assert result["average_precision"] == pytest.approx(expected)
    precision, recall, _ = metrics.precision_recall_curve(TRUTH, chances)
    assert 0 < result["recall"] == pytest.approx(recall[precision >= 0.5].max())

    run("train", "train.jsonl", "--model", "model")
    assert json.loads(run("evaluate", "--model", "model", *options).stdout) == result
    chosen = "--model", "model", "--threshold", f"spam={result['threshold']}"
    lines = run("predict", "test.jsonl", *chosen).stdout.splitlines()
    answered = np.array([json.loads(line)["label"] == "spam" for line in lines])
    assert metrics.precision_score(TRUTH, answered) >= 0.5
    assert metrics.recall_score(TRUTH, answered) == result["recall"]
    there = json.loads(run("evaluate", *chosen, *options).stdout)
    assert there["classes"]["spam"]["recall"] == result["recall"]
    assert str(result["threshold"]) in run("evaluate", *chosen, *options[:2], *options[3:]).stdout


def test_ranking_in_order_and_a_precision_that_nothing_reaches(run):
    result = json.loads(
        run("evaluate", "train.jsonl", "--in-order", "--positive", "spam", "--json").stdout
    )
    assert 0.7 < result["roc_auc"] < 0.95
    alike = jsonl({"text": "w12", "label": label} for label in ("spam", "ham"))
    options = "--test", "-", "--json", "--positive", "spam", "--target-precision", 0.9
    result = json.loads(run("evaluate", "train.jsonl", *options, input=alike).stdout)
    assert [result[key] for key in ("roc_auc", "threshold", "recall")] == [0.5, None, None]


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        (["--threshold", "spam"], "CLASS=PROBABILITY"),
        (["--threshold", "spam=90"], "at most 1"),
        (["--threshold", "spam=.1", "--threshold", "spam=.2"], "two thresholds"),
        (["--threshold", "Spam=0.5"], "no class 'Spam'; it has 'ham', 'news', 'spam'"),
        (["--positive", "eggs"], "no class 'eggs'"),
        (["--target-precision", "0.9"], "needs --positive"),
    ],
)
def test_a_wrong_option_is_named(run, options, cause):
    assert cause in run("evaluate", "train.jsonl", *options, status=2).stderr


def test_the_example_in_the_manual(tmp_path):
    commands = blocks("docs/decisions.md", "sh")[0] + "\necho win | stream-nb predict"
    lines = shell(commands, tmp_path).splitlines()
    assert [json.loads(line)["label"] for line in lines] == ["ham", "spam"]


def test_the_service_decides_as_python_does(site):
    site.produce("labeled", TRAIN)
    site.produce("unlabeled", TEST, partition=0)
    site(*RUN, "--threshold", "spam=0.7", "--priors", "uniform")
    expected = taught(threshold={"spam": 0.7}, priors="uniform").predict_many(TEST)
    assert [each["label"] for each in site.predictions()] == expected
