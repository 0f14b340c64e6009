"""The counts are a pure function of the records, for every kind of field."""

import json
import random

import msgpack
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from stream_nb import NaiveBayes
from stream_nb.features.hashing import HASH_BITS
from stream_nb.model import sample
from stream_nb.model.model import Model
from stream_nb.settings import EVENT_MODELS, ReadOptions, Schema, ScoringOptions
from stream_nb.state import ModelState, snapshot
from tests.keyed import histories
from tests.keyed.histories import Message
from tests.model.helpers import (
    SCHEMAS,
    probabilities,
    random_records,
    retracted,
    scored,
    teach,
    trained,
)

PLAIN, ASKED = random_records(150, seed=3), random_records(20, seed=4)
RECORDS = [
    *PLAIN,
    *retracted(PLAIN[:5]),
    *(record | {"label": "d", "_was": record["label"]} for record in PLAIN[5:15]),
    *(record | {"_weight": 7} for record in PLAIN[15:20]),
]

every_kind = pytest.mark.parametrize("kind", SCHEMAS)
every_event_model = pytest.mark.parametrize("event_model", EVENT_MODELS)


def shuffled(seed):
    return random.Random(seed).sample(RECORDS, len(RECORDS))


def sharded(records, schema, shards, **scoring):
    model = Model(schema, ScoringOptions(**scoring))
    for shard in range(shards):
        model.merge(trained(records[shard::shards], schema).export())
    return model


@every_kind
def test_order_batching_and_sharding_give_one_digest(kind):
    schema = SCHEMAS[kind]
    models = [trained(shuffled(size), schema, size) for size in (1, 7, 64, None)]
    models += [sharded(shuffled(shards), schema, shards) for shards in (2, 5)]
    assert {model.digest() for model in models} == {trained(RECORDS, schema).digest()}
    assert trained(RECORDS[1:], schema).digest() != models[0].digest()


@every_kind
def test_what_is_learned_and_retracted_in_either_order_leaves_no_trace(kind):
    extra = random_records(60, seed=5, labels="axy")
    mixed = random.Random(6).sample(both := RECORDS + extra + retracted(extra), len(both))
    model, clean = (trained(each, SCHEMAS[kind], 16, weighting="off") for each in (mixed, RECORDS))
    assert model.digest() == clean.digest()
    assert_allclose(probabilities(model, ASKED), probabilities(clean, ASKED), rtol=1e-9)


@every_kind
@every_event_model
def test_order_and_sharding_give_the_same_weighted_predictions(kind, event_model, monkeypatch):
    monkeypatch.setattr(sample, "INPUTS", 100)  # so that the sample has to choose
    schema, options = SCHEMAS[kind], {"event_model": event_model}
    stepwise = trained(shuffled(1)[:90], schema, **options)
    stepwise.fit_weights()
    probabilities(stepwise, ASKED)
    teach(stepwise, shuffled(1)[90:], 30)
    models = [trained(RECORDS, schema, **options), stepwise]
    models.append(sharded(shuffled(2), schema, 3, **options))
    for model in models:
        model.fit_weights()
        assert_allclose(probabilities(model, ASKED), probabilities(models[0], ASKED), rtol=1e-6)
        assert_array_equal(scored(model, ASKED).scores.best, scored(models[0], ASKED).scores.best)
    assert kind == "category" or models[0].weights.components
    if kind == "table":
        weights, scorer = models[0].weights, models[0].scorer
        assert weights.use(scorer.together) and weights.use(scorer.pairs)


@every_kind
@every_event_model
@pytest.mark.parametrize("weighting", ["auto", "off"])
def test_contributions_add_up_to_the_log_odds(kind, event_model, weighting):
    model = trained(RECORDS, SCHEMAS[kind], event_model=event_model, weighting=weighting)
    model.fit_weights()
    _, scores, explanations = scored(model, ASKED[:6], explain=True)
    assert [each is None for each in explanations] == (scores.best < 0).tolist()
    assert any(explanations)
    for explanation, chances in zip(explanations, scores.probabilities, strict=True):
        if explanation:
            second, first = np.sort(chances)[-2:]
            total = sum(part["contribution"] for part in explanation["contributions"])
            assert total == pytest.approx(explanation["margin"], abs=1e-7)
            assert np.exp(-total) == pytest.approx(second / first, rel=1e-6)


def put(records):
    rows = enumerate(records)
    return [Message(0, b"%d" % key, row and json.dumps(row).encode()) for key, row in rows]


def reopened(state):
    return ModelState.of(snapshot.decode(b"".join(snapshot.encode(state.snapshot()))))


def assert_as_if_only_taught(state, records):
    """In memory and from its snapshot, it has the counts and answers of a model of these alone."""
    fresh = trained(records, state.schema)
    fresh.fit_weights()
    for model in reopened(state).model, state.model:
        assert model.digest() == fresh.digest()
        assert_allclose(probabilities(model, ASKED), probabilities(fresh, ASKED), atol=1e-6)


@every_kind
def test_a_snapshot_holds_all_that_was_learned(kind):
    state = ModelState(SCHEMAS[kind])
    teach(state.model, RECORDS)
    assert_as_if_only_taught(state, RECORDS)


@every_kind
def test_a_window_holds_its_records_and_no_others(kind):
    state = ModelState(SCHEMAS[kind], ReadOptions(window="128"))
    records = random_records(40, seed=5, labels="axy") + PLAIN
    teach(state.model, records, 25)
    assert_as_if_only_taught(state, records[slice(*state.window.position.span)])


@every_kind
def test_replaced_and_erased_keys_leave_the_arrays_of_the_rest(kind):
    def arrays(state):
        stored = msgpack.unpackb(b"".join(snapshot.encode(state.snapshot())))["arrays"]
        return {
            name: sorted(
                value for kind, data in pieces for value in np.frombuffer(data, kind).tolist()
            )
            for name, pieces in stored.items()
            if not name.endswith(".classes")  # which are numbered as they came
        }

    state, fresh = (ModelState(SCHEMAS[kind], ReadOptions(keyed=True)) for _ in range(2))
    histories.teach(state, put(random_records(200, seed=5, labels="axy")))
    state.model.fit_weights()
    histories.teach(state, put(PLAIN + [None] * 50), 200)
    histories.teach(fresh, put(PLAIN))
    assert_as_if_only_taught(state, PLAIN)
    assert arrays(state) == arrays(fresh)


def test_the_order_of_field_options_does_not_change_the_digest():
    schemas = Schema.of(text=["text", "category"]), Schema.of(text=["category", "text"])
    assert trained(PLAIN, schemas[0]).digest() == trained(PLAIN, schemas[1]).digest()


@pytest.mark.parametrize("kind", ["text", "tokens", "category", "number"])
def test_hash_bits_bound_the_cells(kind):
    rng = random.Random(7)
    records = [{kind: repr(2 ** rng.uniform(-200, 200)), "label": label} for label in "abc" * 2000]
    bounded = trained(records, Schema.of(8, **{kind: kind}))
    cells = bounded.statistics.table.export()
    assert np.unique(np.unique(cells.keys) >> HASH_BITS, return_counts=True)[1].max() <= 256
    assert bounded.statistics.table.cells <= 256 * 3 * len(bounded.featuriser.families)
    assert len(cells.keys) < trained(records, SCHEMAS[kind]).statistics.table.cells


def test_a_large_batch_scores_exactly_as_its_records_do_alone():
    """Large batches are split over two threads, and remember what common features say."""
    rng = random.Random(0)
    words = ["".join(rng.choices("甲乙丙丁戊己庚辛壬癸", k=5)) for _ in range(4000)]
    for event_model in EVENT_MODELS:
        model = NaiveBayes(event_model=event_model)
        model.learn_many(words, [word[0] if rng.random() < 0.7 else word[1] for word in words])
        together = model.predict_proba_many(words)
        assert together[::97] == [model.predict_proba_one(word) for word in words[::97]]


@pytest.mark.parametrize("event_model", EVENT_MODELS)
def test_a_model_that_has_scored_follows_new_counts_classes_and_weights(event_model):
    labels, asked = "abcdefghijkl", random_records(40, seed=9)
    model, learned = trained([], event_model=event_model), []
    first = random_records(900, 1, labels[:9])
    gone = retracted([record for record in first if record["label"] == "a"])
    for records in first, random_records(300, 2, labels[1:9]), gone, random_records(300, 3, labels):
        teach(model, records)
        learned += records
        fresh = trained(learned, event_model=event_model)
        fresh.weights, fresh.correction = model.weights, model.correction
        assert_allclose(probabilities(model, asked), probabilities(fresh, asked), atol=1e-9)
        fresh = trained(learned, event_model=event_model)
        for each in model, fresh:
            each.fit_weights()
        assert_allclose(probabilities(model, asked), probabilities(fresh, asked), atol=1e-6)
