import copy
import doctest
import pickle
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from stream_nb import NaiveBayes
from stream_nb.errors import InputError, MergeError, SnapshotError
from stream_nb.settings import ReadOptions
from stream_nb.state import OffsetRanges, Snapshot, SnapshotStore
from tests.model.helpers import random_records, trained
from tests.python.test_inputs import LABELS, RECORDS, TEXTS, taught
from tests.support.snapshots import load

SERVED = OffsetRanges("words", "id-1", {0: ((0, 60),)})


@pytest.fixture
def path(tmp_path):
    return tmp_path / "model.msgpack"


@pytest.fixture
def served(path):
    with SnapshotStore(path).locked() as file:
        file.save(Snapshot(trained(RECORDS).export(), ReadOptions("kind", "text"), SERVED))
    return path


def python(code):
    return subprocess.check_output([sys.executable, "-c", code], text=True).strip()


def test_importing_the_package_loads_no_numba():
    assert python("import sys, stream_nb; print('numba' in sys.modules)") == "False"


def test_river_evaluates_a_model_made_before_river_was_imported():
    code = """
import sys
from stream_nb import NaiveBayes
models = NaiveBayes(), NaiveBayes()
assert not {"river", "pandas", "sklearn"} & set(sys.modules)
from river import evaluate, metrics
stream = [({"text": "good"}, True), ({"text": "bad"}, False)] * 30
print(evaluate.progressive_val_score(stream, models[0], metrics.Accuracy()).get())
print(evaluate.progressive_val_score(stream, models[1], metrics.LogLoss()).get())
"""
    accuracy, loss = map(float, python(code).split())
    assert accuracy > 0.95
    assert 0 < loss < 0.1


def test_labels_come_back_in_the_type_taught(path):
    labels, words = [True, 1, 2.5, 3.0, "4", 2**64, -7, np.int64(8)], list("abcdefgh")
    model = taught(words, labels)
    model.save(path)
    copies = [NaiveBayes.load(path), pickle.loads(pickle.dumps(model)), NaiveBayes().merge(model)]
    for each in (model, *copies):
        assert repr(each.predict_many(words)) == repr([*labels[:-1], 8])
        assert each.predict_one("a") is each.explain("a")["label"] is True
        assert each.predict_one("d") in each.predict_proba_one("d")


def test_classes_refuse_other_labels():
    model = taught(["a"], ["1"], classes=[1, 2])
    with pytest.raises(InputError, match=r"record 0: .*not one of"):
        model.learn_one("b", 3)


def test_a_queued_record_is_copied_and_is_counted_before_any_read():
    model, record = NaiveBayes(), {}
    for text, label in zip(TEXTS, LABELS, strict=True):
        record["text"] = text
        model.learn_one(record, label)
    assert copy.deepcopy(model).digest() == model.digest() == trained(RECORDS).digest()


def test_threads_can_share_a_model():
    model = NaiveBayes()

    def work(record):
        model.learn_one(record["text"], record["label"])
        model.predict_one(record["text"])

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(work, RECORDS * 5))
    assert model.digest() == trained(RECORDS * 5).digest()


def test_a_large_model_is_saved_and_predicts_while_python_exits(path):
    program = f"""
import atexit, stream_nb
model, texts = stream_nb.NaiveBayes(), [f"{{n}} is {{n % 3}}" for n in range(9000)]
model.learn_many(texts, [n % 3 for n in range(9000)])
atexit.register(lambda: print(model.save({str(path)!r}), model.predict_many(texts)[-3:]))
"""
    assert subprocess.check_output([sys.executable, "-c", program], text=True) == "None [0, 1, 2]\n"
    assert NaiveBayes.load(path).records == 9000


def test_top_and_min_probability_shape_the_answers():
    model = taught(["a x", "b x", "c x"], list("abc"), top=2, min_probability=0.6)
    assert model.predict_many(["a", "x"]) == ["a", None]
    assert model.explain("x") == {"label": None, "reason": "uncertain"}
    assert model.predict_proba_many(["x", "q"]) == [pytest.approx({"a": 1 / 3, "b": 1 / 3}), {}]


def test_an_explanation_names_the_word_that_decided():
    explanation = taught(["free prize", "see you"], ["spam", "ham"]).explain("a PRIZE")
    assert (explanation["label"], explanation["against"]) == ("spam", "ham")
    assert "prize" in [part["feature"] for part in explanation["contributions"]]


def test_any_order_and_batching_give_the_same_predictions():
    records = random_records(1100)
    singly, interleaved = NaiveBayes(), taught(records[:1050])
    for record in reversed(records):
        singly.learn_one(record["text"], record["label"])
    before = interleaved.predict_proba_many(TEXTS)
    interleaved.learn_many(records[1050:])
    interleaved.predict_many(records)  # large enough to be worth exact weights
    merged = taught(records[50:])
    merged.predict_one("a")
    merged.merge(taught(records[:50]))
    expected = taught(records).predict_proba_many(TEXTS)
    assert before != expected
    for model in (singly, interleaved, merged):
        assert model.predict_proba_many(TEXTS) == [pytest.approx(row) for row in expected]


def test_options_come_back_as_saved_unless_given(path):
    model = taught(RECORDS, event_model="bernoulli", alpha=1, top=2)
    model.save(path)
    assert NaiveBayes.load(path).predict_proba_many(TEXTS) == model.predict_proba_many(TEXTS)
    other = NaiveBayes.load(path, event_model="binary", weighting="off", top=0)
    fresh = taught(RECORDS, event_model="binary", weighting="off", alpha=1)
    assert other.predict_proba_many(TEXTS) == fresh.predict_proba_many(TEXTS)
    assert load(path).weights.records == len(RECORDS)


def test_a_services_snapshot_keeps_its_offsets_and_options_and_notes_what_python_adds(served):
    model = NaiveBayes.load(served)
    model.save(served)
    assert (load(served).offsets, load(served).options) == (SERVED, ReadOptions("kind", "text"))
    assert not load(served).from_files
    model.learn_one({"text": "new", "kind": "a"})
    model.save(served)
    assert (load(served).offsets, load(served).from_files) == (SERVED, True)


def test_only_force_replaces_a_services_snapshot_with_one_that_knows_less(served):
    stale, ahead = NaiveBayes.load(served), NaiveBayes.load(served)
    ahead.learn_one("new", "a")
    ahead.save(served)
    for model in (stale, taught(RECORDS * 2)):
        with pytest.raises(SnapshotError, match="force=True"):
            model.save(served)
    assert NaiveBayes.load(served).digest() == ahead.digest()
    stale.save(served, force=True)
    assert NaiveBayes.load(served).digest() == stale.digest()


def test_not_even_force_replaces_a_foreign_file(path):
    path.write_text("my notes")
    with pytest.raises(SnapshotError, match="not a stream-nb snapshot"):
        taught(RECORDS).save(path, force=True)
    assert path.read_text() == "my notes"


def test_a_refused_merge_changes_nothing(served):
    model = NaiveBayes.load(served, max_classes=3)
    with pytest.raises(SnapshotError, match="counted twice"):
        model.merge(NaiveBayes.load(served))
    with pytest.raises(MergeError, match="different fields"):
        model.merge(NaiveBayes(text="title"))
    with pytest.raises(MergeError, match="max_classes=3"):
        model.merge(taught(["x"], ["fourth"]))
    assert model.digest() == trained(RECORDS).digest()


def test_the_examples_in_the_manual_run(pytestconfig, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    page = (pytestconfig.rootpath / "docs/python.md").read_text().replace("```", "\n")
    examples = doctest.DocTestParser().get_doctest(page, {}, "python.md", None, 0)
    failed, attempted = doctest.DocTestRunner().run(examples)
    assert attempted
    assert not failed


@pytest.mark.parametrize("equal", [(True, 1), (0, False), (10**22, 1e22)])
def test_labels_that_are_equal_in_python_share_one_probability(equal):
    model = NaiveBayes(weighting="off", min_probability=0.5)
    model.learn_many(["a", "a", "a", "a", "a", "a", "a"], [*equal, *equal, "x", "x", "x"])
    assert model.classes == {equal[0]: 4, "x": 3}
    assert model.predict_proba_one("a") == pytest.approx({equal[0]: 4 / 7, "x": 3 / 7})
    assert model.probabilities(["a"]).tolist() == [
        pytest.approx([*model.predict_proba_one("a").values()])
    ]
    assert [model.predict_one("a"), *model.predict_many(["a", "b"])] == [equal[0], equal[0], None]
