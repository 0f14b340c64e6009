"""Cases that have broken other classifiers."""

import itertools
import random
import tracemalloc
from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_allclose

from stream_nb import NaiveBayes
from stream_nb.errors import InputError, StreamNBError
from stream_nb.features.glossary import Glossary
from stream_nb.model import moments, statistics
from stream_nb.model.model import Model
from stream_nb.settings import EVENT_MODELS, Schema
from tests.model.helpers import (
    SCHEMAS,
    features_of,
    random_records,
    retracted,
    scored,
    teach,
    trained,
)

WORDS = {"红烧肉": "food", "清蒸鱼": "food", "糖醋排骨": "food", "数据库": "IT"}

every_event_model = pytest.mark.parametrize("event_model", EVENT_MODELS)


def taught(xs=WORDS, ys=None, **options):
    model = NaiveBayes(**options)
    model.learn_many(list(xs), list(xs.values()) if isinstance(xs, dict) else ys)
    return model


def test_scoring_a_new_word_leaves_the_model_as_it_was():
    model = taught()
    digest = model.digest()
    assert model.predict_one("红烧茄子") == "food"
    assert model.digest() == digest


@every_event_model
@pytest.mark.parametrize("text", ["ภาษา", "天地人", "", " "])
def test_a_record_with_no_known_content_is_unknown(text, event_model):
    assert taught(event_model=event_model).explain(text) == {"label": None, "reason": "unknown"}


@every_event_model
@pytest.mark.parametrize("kind", ["text", "tokens", "category", "number"])
def test_an_empty_model_says_untrained(kind, event_model):
    model = NaiveBayes(**{kind: "x"}, event_model=event_model)
    assert model.explain({"x": "1"}) == {"label": None, "reason": "untrained"}
    assert (model.predict_many(["1"]), model.predict_proba_one("1")) == ([None], {})


@pytest.mark.parametrize("classes", [2, 7, None])
@pytest.mark.parametrize("count", [2, 60, 600])
def test_words_that_share_no_characters_each_get_their_own_label(count, classes):
    words = [chr(0x4E00 + 2 * at) + chr(0x4E01 + 2 * at) for at in range(count)]
    labels = [at % (classes or count) for at in range(count)]
    assert taught(words, labels).predict_many(words) == labels


def test_learning_the_same_data_twice_keeps_accuracy_and_confidence():
    records, asked = random_records(500, seed=1), random_records(500, seed=2)
    truth = np.array(["abc".index(record["label"]) for record in asked])
    once, twice = (taught(records * times).probabilities(asked) for times in (1, 2))
    accuracy = (once.argmax(axis=1) == truth).mean()
    assert accuracy > 0.6
    assert (twice.argmax(axis=1) == truth).mean() == pytest.approx(accuracy, abs=0.02)
    assert twice.max(axis=1).mean() == pytest.approx(once.max(axis=1).mean(), abs=0.02)


@every_event_model
def test_correcting_what_was_never_learned_gives_the_class_it_left_nothing(event_model):
    corrected, plain = (taught(dict(WORDS, 编译器="IT"), event_model=event_model) for _ in range(2))
    corrected.learn_one({"text": "苹果派", "_was": "IT"}, "food")
    plain.learn_one("苹果派", "food")
    chances = corrected.predict_proba_one("苹果派")
    assert sum(chances.values()) == pytest.approx(1)
    assert corrected.predict_one("苹果派") == "food"
    # Bernoulli's absent features follow the class's size, which the correction has lowered.
    assert event_model == "bernoulli" or chances["IT"] <= plain.predict_proba_one("苹果派")["IT"]


def test_a_class_that_only_lost_records_is_hidden():
    model = taught()
    model.learn_one({"text": "红烧肉", "_was": "ghost"}, "food")
    assert set(model.predict_proba_one("红烧肉")) == {"food", "IT"}


def test_thousands_of_labels_are_refused_whole():
    model = NaiveBayes()
    with pytest.raises(InputError, match=r"record 1000: .*max_classes=1000"):
        model.learn_many(["word"] * 3000, range(3000))
    assert model.digest() == NaiveBayes().digest()


def test_a_label_that_arrives_late_or_after_a_load_is_as_in_one_pass(tmp_path):
    whole, late = taught(dict(WORDS, 轿车="car")), taught()
    late.predict_one("轿车")
    late.save(tmp_path / "model")
    for model in (late, NaiveBayes.load(tmp_path / "model")):
        model.learn_one("轿车", "car")
        assert model.digest() == whole.digest()
        assert model.predict_proba_one("轿车") == pytest.approx(whole.predict_proba_one("轿车"))


def test_batches_of_one_class_give_the_same_digest():
    records, model = random_records(50), NaiveBayes()
    for label in "cab":
        model.learn_many([record for record in records if record["label"] == label])
    assert model.digest() == taught(records).digest()


def test_a_new_category_leaves_the_answer_to_the_other_fields():
    model = taught([["red", "round"], ["green", "long"]], ["apple", "bean"], category=["a", "b"])
    assert model.predict_one(["blue", "long"]) == "bean"
    assert model.predict_proba_one(["blue", "long"]) == model.predict_proba_one({"b": "long"})


def test_numbers_give_the_same_answers_in_any_units_beside_a_constant():
    rng = np.random.default_rng(0)
    y = rng.integers(2, size=80)
    x = rng.normal(y[:, None], 1, (80, 2))
    rescaled = np.column_stack([x * [1e-20, 1e20], np.full(80, 0.1)])
    plain = taught(x, y, number=["a", "b"], weighting="off")
    odd = taught(rescaled, y, number=["a", "b", "c"], weighting="off")
    assert_allclose(odd.probabilities(rescaled), plain.probabilities(x), rtol=1e-9)


def test_small_differences_between_large_numbers_are_kept():
    low, high = [1e9, 1e9 + 0.01, 1e9 + 0.02], [1e9 + 0.1, 1e9 + 0.11, 1e9 + 0.12]
    model = taught(low + high, list("aaabbb"), number="x")
    assert model.predict_many([1e9 + 0.03, 1e9 + 0.09]) == ["a", "b"]
    statistics = trained([{"number": x, "label": "a"} for x in low], SCHEMAS["number"]).statistics
    assert moments.describe(moments.sums(statistics.sums.moments))[0, 0, 2] == pytest.approx(
        2e-4 / 3, 1e-4
    )


def test_a_number_far_from_both_classes_goes_to_the_nearer():
    model = taught([0, 1, 2, 10, 11, 12], list("aaabbb"), number="x")
    assert model.predict_proba_one(30)["b"] > 0.999


def test_a_number_and_its_string_are_one_class():
    assert taught(["x", "y", "z"], [1, "1", 1.0]).classes == {1: 3}


@pytest.mark.parametrize("place", ["text", "tokens", "category", "number", "label"])
@pytest.mark.parametrize("value", ["\ud800", float("nan"), 2**64, "a\0b"], ids=ascii)
def test_an_awkward_value_is_learned_or_refused_and_saving_still_works(value, place, tmp_path):
    model = NaiveBayes(text="text", tokens="tokens", category="category", number="number")
    good = {"text": "a", "number": 1, "label": "x"}
    model.learn_one(good)
    try:
        model.learn_one(good | {place: value})
    except InputError:
        assert model.records == 1
    else:
        assert model.records == 2
    model.save(tmp_path / "model")
    loaded = NaiveBayes.load(tmp_path / "model")
    assert (loaded.digest(), loaded.classes) == (model.digest(), model.classes)


def test_spam_corrected_to_ham_equals_ham():
    model = taught({"win a prize": "spam"})
    model.learn_one({"text": "win a prize", "_was": "spam"}, "ham")
    assert model.digest() == taught({"win a prize": "ham"}).digest()


@every_event_model
def test_a_prediction_after_learning_derives_nothing_the_size_of_the_vocabulary(event_model):
    def peak_bytes(vocabulary):
        rng = random.Random(0)
        words = [f"{rng.getrandbits(40):x}" for _ in range(vocabulary)]
        model = taught(words, [0, 1] * (vocabulary // 2), event_model=event_model, weighting="off")
        model.predict_one(words[0])
        model.learn_many(words[:1], [0])
        model.predict_one(words[0])
        tracemalloc.start()
        try:
            model.learn_many(words[:1], [0])
            model.predict_one(words[0])
            return tracemalloc.get_traced_memory()[1]
        finally:
            tracemalloc.stop()

    assert peak_bytes(20_000) < 2 * peak_bytes(200) + 100_000


@pytest.mark.parametrize("kind", ["category", "tokens", "text", "number"])
def test_records_that_swap_values_between_fields_have_their_own_identities(kind):
    names = list("abcdefghijkl")
    records = [
        dict(zip(names, row, strict=True), label="x") for row in itertools.product("12", repeat=12)
    ]
    features = features_of(Model(Schema.of(**{kind: names})), records)
    assert len(set(features.identities().tolist())) == len(records)


def test_models_of_two_featurisers_never_share_a_digest():
    schema = SCHEMAS["number"]  # whose features are the same in both
    for records in [], random_records(5):
        old, new = trained(records, replace(schema, featuriser=1)), trained(records, schema)
        assert old.digest() != new.digest()


def test_the_memory_of_retracted_cells_is_freed_at_a_checkpoint():
    records, junk = random_records(50), [{"text": f"junk{n}", "label": "a"} for n in range(3000)]
    model, clean = trained(records + junk + retracted(junk)), trained(records)
    assert model.export().digest() == clean.digest()
    assert model.statistics.table.cells == clean.statistics.table.cells
    assert teach(model, junk).digest() == teach(clean, junk).digest()


@pytest.mark.parametrize("sign", [1, -1])
def test_counts_are_exact_up_to_their_limit_and_refused_whole_past_it(sign):
    record = {"tokens": {"a": 1_000_000}, "label": "x", "_weight": sign * 1_000_000}
    model, part = (
        trained([], SCHEMAS["tokens"]),
        trained([record] * 1000, SCHEMAS["tokens"]).export(),
    )
    for _ in range(1000):
        model.merge(part)
    assert model.statistics.table.export().occurrences.tolist() == [sign * 10**18]
    before = model.digest(), model.records, list(model.statistics.classes)
    for add in lambda: model.merge(part), lambda: teach(model, [record | {"label": "new"}]):
        with pytest.raises(StreamNBError, match="would pass the limit"):
            add()
    assert (model.digest(), model.records, list(model.statistics.classes)) == before


def test_the_limit_is_on_what_is_held_and_not_on_what_was_ever_learned(monkeypatch):
    monkeypatch.setattr(statistics, "MOST_RECORDS", 100)
    records = [{"category": "a", "label": "x", "_weight": 30}]
    model = trained((records + retracted(records)) * 10 + records * 3, SCHEMAS["category"], 1)
    assert model.class_sizes() == {"x": 90}
    with pytest.raises(StreamNBError, match="would pass the limit"):
        teach(model, records)


def test_an_explanation_of_a_long_text_names_only_what_it_shows(monkeypatch):
    words = [f"w{n}" for n in range(20_000)]
    model = trained([{"text": " ".join(words[n::3]), "label": str(n)} for n in range(3)])
    get, asked = Glossary.get, []
    monkeypatch.setattr(Glossary, "get", lambda *given: asked.append(given) or get(*given))
    (explanation,) = scored(model, [{"text": " ".join(words[1::3])}], explain=True).explanations
    *shown, rest = explanation["contributions"]
    assert (explanation["label"], len(asked), rest["family"]) == ("1", 11, "rest")
    assert all(part["feature"] for part in shown)
    total = sum(part["contribution"] for part in explanation["contributions"])
    assert total == pytest.approx(explanation["margin"])
