"""A generator may use the model that is reading it."""

import time

import pytest

from stream_nb import NaiveBayes
from stream_nb.classifier.containers import SLICE_RECORDS
from stream_nb.model.model import Model


def test_records_are_scored_before_their_generator_teaches_more(monkeypatch):
    predict = Model.predict

    def late(*args):
        time.sleep(0.05)  # so that a reader that ran ahead would always be seen
        return predict(*args)

    monkeypatch.setattr(Model, "predict", late)
    model = NaiveBayes(weighting="off")

    def stream():
        for turn, label in enumerate("abab"):
            model.learn_one({"text": "tea", "_weight": 3**turn}, label)
            yield from ["tea"] * SLICE_RECORDS

    assert model.predict_many(stream()) == [each for each in "abab" for _ in range(SLICE_RECORDS)]


def test_an_empty_model_predicts_from_what_the_generator_teaches():
    model = NaiveBayes()

    def stream():
        model.learn_many(["tea"] * 3 * SLICE_RECORDS, ["food"] * 3 * SLICE_RECORDS)
        yield "tea"

    assert model.predict_many(stream()) == ["food"]


@pytest.mark.parametrize("at", [0, SLICE_RECORDS, 3 * SLICE_RECORDS - 1])
def test_what_a_generator_teaches_on_the_side_is_kept(at):
    words = [f"word {number}" for number in range(3 * SLICE_RECORDS)]
    model, expected = NaiveBayes(), NaiveBayes()

    def stream():
        yield from words[:at]
        model.learn_one("tea", 2)
        yield from words[at:]

    model.learn_many(stream(), [1] * len(words))
    expected.learn_many([*words, "tea"], [1] * len(words) + [2])
    assert model.classes == {1: len(words), 2: 1}
    assert model.digest() == expected.digest()


def test_a_label_keeps_the_type_that_the_generator_taught_first():
    model = NaiveBayes()

    def stream():
        model.learn_one("tea", 1)
        yield "rice"

    model.learn_many(stream(), ["1"])
    assert model.classes == {1: 2}
