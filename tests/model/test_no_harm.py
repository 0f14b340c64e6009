"""Self-weighting does no harm, whatever the lengths of texts, and whatever floods the stream."""

import random
import threading
import tracemalloc

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from scripts.benchmarks import datasets, lengths
from stream_nb import NaiveBayes
from stream_nb.model import leave_one_out, sample
from stream_nb.model.model import Model
from stream_nb.settings import EVENT_MODELS, Schema, ScoringOptions
from tests.model.helpers import (
    SCHEMAS,
    png,
    probabilities,
    random_records,
    retracted,
    scored,
    teach,
    trained,
)


def topics(count, words, seed):
    """Texts in classes of unequal size, each of which favours its own share of a vocabulary."""
    rng, texts = np.random.default_rng(seed), []
    for label in rng.choice(6, count, p=[0.4, 0.25, 0.15, 0.1, 0.06, 0.04]).tolist():
        drawn = (3000 ** rng.random(rng.integers(words // 2, 2 * words))).astype(int)
        drawn = np.where(rng.random(len(drawn)) < 0.12, drawn // 6 * 6 + label, drawn)
        texts.append((" ".join(f"w{word}" for word in drawn.tolist()), str(label)))
    return texts


def as_records(texts):
    return [{"text": text, "label": label} for text, label in texts]


def log_loss(model, records):
    model.fit_weights()
    scores = scored(model, records).scores
    truth = [scores.classes.index(record["label"]) for record in records]
    return -np.log(scores.probabilities[np.arange(len(records)), truth]).mean()


@pytest.mark.parametrize("learned", [4, 30, 200])
def test_texts_of_any_length_are_answered_about_as_well_as_by_the_textbook(learned):
    asked = {words: topics(1000, words, seed=1) for words in (2, 4, 10, 30, 200)}
    assert min(lengths.gains(topics(1500, learned, seed=0), asked).values()) >= -2


@pytest.mark.parametrize(("name", "joined"), [("cr", 3), ("sms", 1), ("trec", 1), ("trec50", 20)])
def test_public_texts_that_are_cut_or_joined_lose_at_most_two_points(data, name, joined):
    train, test = datasets.texts(data, name)
    assert min(lengths.gains(lengths.joined(train, joined), lengths.questions(test)).values()) >= -2


def test_far_from_the_learned_lengths_the_label_is_the_textbooks_but_less_sure():
    records, asked = as_records(topics(800, 100, seed=0)), as_records(topics(300, 4, seed=1))
    auto, off = trained(records), trained(records, weighting="off")
    assert log_loss(auto, asked) < log_loss(off, asked)
    assert_array_equal(scored(auto, asked).scores.best, scored(off, asked).scores.best)


RECORDS, ASKED = random_records(300, seed=1), random_records(50, seed=2)


@pytest.mark.parametrize("kind", SCHEMAS)
@pytest.mark.parametrize("event_model", EVENT_MODELS)
def test_a_flood_scores_as_a_few_copies_and_still_counts_whole(kind, event_model):
    flood = {"text": "1 2 flood", "tokens": ["1", "flood"], "category": "flood", "number": 0.5}
    flood |= {"image": png([[0, 30, 60, 255]] * 4), "colour": "c0", "width": 2, "label": "b"}
    flood |= {"vector": [1, 2, 3, 4, 5], "date": 0}
    options = {"event_model": event_model}
    many = [flood | {"_weight": 50_000}] * 4
    model = trained(RECORDS + many[:1], SCHEMAS[kind], **options)
    model.fit_weights()
    teach(model, many[1:])
    few = trained(RECORDS + [flood] * model.weights.flood_copies, SCHEMAS[kind], **options)
    assert model.weights.flood_copies <= 4
    few.weights, few.correction = model.weights, model.correction
    assert_allclose(probabilities(model, ASKED), probabilities(few, ASKED), atol=1e-9)

    plain = trained(RECORDS + many, SCHEMAS[kind], weighting="off")
    assert (model.digest(), model.class_sizes()) == (plain.digest(), plain.class_sizes())
    loaded = Model.of(model.export(), ScoringOptions(**options), model.weights)
    assert_allclose(probabilities(loaded, ASKED), probabilities(model, ASKED), atol=1e-9)

    teach(model, retracted(many))
    clean = trained(RECORDS, SCHEMAS[kind], **options)
    clean.weights, clean.correction = model.weights, model.correction
    assert model.digest() == clean.digest()
    asked = [flood, *ASKED]
    assert_allclose(probabilities(model, asked), probabilities(clean, asked), atol=1e-9)


@pytest.mark.parametrize("way", ["at once", "one by one", "in shards"])
def test_a_flood_from_outside_the_sample_is_found_however_it_arrives(way, monkeypatch):
    monkeypatch.setattr(sample, "INPUTS", 200)
    records, asked = as_records(topics(3000, 20, seed=0)), as_records(topics(1000, 20, seed=1))
    model, flood = trained(records), [records[5]] * 1500
    clean = log_loss(model, asked)
    if way == "in shards":
        for shard in range(3):
            model.merge(trained(flood[shard::3] + records[shard * 900 :][:5]).export())
    else:
        teach(model, flood, 1 if way == "one by one" else None)
    assert log_loss(model, asked) == pytest.approx(clean, rel=0.03)
    assert len(model.weights.floods) == 1


def test_a_flood_is_answered_and_explained_by_its_own_labels():
    flood = {"text": RECORDS[0]["text"], "label": "b", "_weight": 30_000}
    model = trained([*RECORDS, flood, flood | {"label": "late", "_weight": 10_000}])
    model.fit_weights()
    _, scores, (explanation,) = scored(model, [flood], explain=True)
    assert_allclose(scores.probabilities, [[0, 0.75, 0, 0.25]], atol=1e-3)
    assert (explanation["label"], explanation["against"]) == ("b", "late")
    assert [part["family"] for part in explanation["contributions"]] == ["own labels"]
    assert explanation["margin"] == pytest.approx(np.log(3), abs=1e-3)


def test_one_heavy_record_is_noticed_by_the_next_prediction():
    texts, asked = topics(2000, 20, seed=0), topics(1000, 20, seed=1)
    model = lengths.taught(texts)
    clean = lengths.accuracy(model, asked)
    model.learn_one({"text": texts[0][0], "_weight": 200_000}, texts[0][1])
    assert lengths.accuracy(model, asked) == pytest.approx(clean, abs=1)


@pytest.mark.parametrize("way", ["in batches", "by merges", "across a restart"])
def test_retracted_junk_leaves_the_fit_nearly_as_it_was(way):
    records, asked = as_records(topics(3000, 20, seed=0)), as_records(topics(1000, 20, seed=1))
    junk = [{"text": f"j{n}", "label": str(n % 6)} for n in range(200_000)]
    model = trained(records)
    clean = log_loss(model, asked)
    for part in junk, retracted(junk):
        if way == "by merges":
            model.take(trained(part, batch=20_000))
        else:
            teach(model, part, 20_000)
        if way == "across a restart":
            model = Model.of(model.export(), model.scoring)
    assert log_loss(model, asked) < 1.1 * clean


def test_a_sample_that_retractions_have_emptied_fills_again(monkeypatch):
    monkeypatch.setattr(sample, "INPUTS", 200)
    junk = [{"text": f"j{n}", "label": "a"} for n in range(20_000)]
    model = trained(junk + retracted(junk), batch=5000)
    model.fit_weights()
    teach(model, RECORDS).fit_weights()
    assert model.weights.components


def test_retracting_a_tenth_gives_the_weights_of_a_fresh_training(monkeypatch):
    monkeypatch.setattr(sample, "INPUTS", 300)
    records = as_records(topics(1000, 10, seed=0))
    model, fresh = teach(trained(records), retracted(records[:100])), trained(records[100:])
    assert log_loss(model, records) == pytest.approx(log_loss(fresh, records), rel=1e-6)


def test_hundreds_of_text_fields_are_fitted_in_little_memory_and_the_telling_one_is_found():
    rng, names = random.Random(0), [f"f{n}" for n in range(300)]
    records = [{name: f"w{rng.randrange(9)}" for name in names} for _ in range(500)]
    labels = [record["f7"] < "w4" for record in records]
    model = NaiveBayes(text=names)
    model.learn_many(records[:300], labels[:300])
    tracemalloc.start()
    try:
        answers = model.predict_many(records[300:])
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak < 100e6
    assert np.mean(np.array(answers) == labels[300:]) > 0.97


def test_learning_goes_on_during_a_fit_even_of_new_classes(monkeypatch):
    model, halves, slices = (
        trained(RECORDS, Schema.of(text="text", number="number")),
        leave_one_out.in_halves,
        [],
    )
    lock = model.learning_lock

    class Yielding:
        """Lets another thread learn each time that the fit lets go."""

        __enter__ = lock.__enter__

        def __exit__(self, *_):
            lock.release()
            if threading.current_thread() is threading.main_thread():
                record = RECORDS[0] | {"label": f"new {model.records}"}
                learner = threading.Thread(target=teach, args=(model, [record]), daemon=True)
                learner.start()
                learner.join(30)

    model.learning_lock = Yielding()
    monkeypatch.setattr(leave_one_out, "_SLICE_FEATURES", 1000)
    monkeypatch.setattr(
        leave_one_out, "in_halves", lambda *a: slices.append(model.records) or halves(*a)
    )
    model.fit_weights()
    assert len(slices) > 5
    assert slices == sorted(set(slices))
    assert model.weights.components
    assert np.isfinite(probabilities(model, ASKED)).all()
