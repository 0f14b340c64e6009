"""Vector and date fields."""

from datetime import UTC, datetime

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.covariance import shrunk_covariance
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis

from stream_nb import NaiveBayes
from stream_nb.errors import InputError, MergeError, StreamNBError, UsageError
from stream_nb.estimator import NaiveBayesClassifier
from stream_nb.formats.decoder import RecordDecoder
from stream_nb.model import statistics
from stream_nb.settings import Overrides, ReadOptions, Schema
from tests.model.helpers import decoded, probabilities, trained, values


def embeddings(rows, seed=0, length=12):
    """The classes differ along a direction that correlated noise hides."""
    rng = np.random.default_rng(seed)
    y = np.arange(rows) % 3
    x = rng.normal(size=(rows, 1)) + 0.1 * rng.normal(size=(rows, length)) + 0.5 * np.eye(length)[y]
    return x + 9 * np.eye(length)[-1], y


def records_of(x, y):
    return [{"v": row, "label": label} for row, label in zip(x.tolist(), y.tolist(), strict=True)]


def reasons(schema, records):
    decoder = RecordDecoder(schema, ReadOptions())
    return [error and decoder.message(error) for error in decoder(values(records)).errors]


def test_a_vector_is_its_direction_however_it_is_written():
    spellings = (
        [3, -4, 0],
        [3e300, -4e300, 0],
        [3e-320, -4e-320, 0],
        "[0.3, -0.4, 0]",
        "[ 3. -4. 0.]",
    )
    records = [{"v": each, "label": "a"} for each in (*spellings, "3,-4,0", [0, 0, 0], [], "")]
    features = decoded(Schema.of(vector="v"), records).features
    assert features.vectors[0].tolist() == [[2458, -3277, 0]] * 6 + [[0, 0, 0]] * 3
    assert features.present[:, 0].tolist() == [True] * 6 + [False] * 3


def test_sums_are_exact_under_large_weights():
    x, y = embeddings(50)
    weights = np.random.default_rng(0).integers(-(10**6), 10**6, len(x))
    records = [r | {"_weight": w} for r, w in zip(records_of(x, y), weights.tolist(), strict=True)]
    ((by_class, products),) = trained(records, Schema.of(vector="v")).statistics.sums.vectors
    whole = np.rint(4096 * x / np.linalg.norm(x, axis=1, keepdims=True)).astype(np.int64)
    assert_array_equal(products, whole.T * weights @ whole)
    assert_array_equal(by_class, np.eye(3, dtype=int)[y].T * weights @ whole)


def test_sums_that_could_overflow_are_refused(monkeypatch):
    monkeypatch.setattr(statistics, "MOST_OCCURRENCES", 10**15)
    heavy = {"v": [1, 0], "label": "a", "_weight": 10**6}
    with pytest.raises(StreamNBError, match="smaller values of _weight"):
        trained([heavy] * 70, Schema.of(vector="v"), 10)


def test_the_scores_are_those_of_linear_discriminant_analysis():
    class Shrunk:
        def fit(self, part):
            self.covariance_ = shrunk_covariance(np.cov(part.T), shrinkage)

    (x, y), schema = embeddings(90), Schema.of(vector="v")
    whole = decoded(schema, records := records_of(x, y)).features.vectors[0].astype(float)
    pooled = np.mean([np.cov(whole[y == label].T) for label in range(3)], axis=0)
    squares, trace = (pooled**2).sum(), pooled.trace()
    shrinkage = 2 * (squares + trace**2) / (88 * (squares - trace**2 / 12))
    peer = LinearDiscriminantAnalysis("lsqr", covariance_estimator=Shrunk()).fit(whole, y)
    assert_allclose(probabilities(trained(records, schema), records), peer.predict_proba(whole))


def test_only_self_weighting_sees_past_correlated_noise():
    (x, y), (asked, truth), scores = embeddings(300), embeddings(300, seed=1), []
    for weighting in "auto", "off":
        model = NaiveBayes(vector="v", weighting=weighting)
        model.learn_many(x, y)
        scores.append(np.mean(model.predict_many(asked) == truth))
    assert scores[0] > 0.97 > 0.9 > scores[1] > 0.4


def test_one_vector_teaches_a_class_at_once():
    model = NaiveBayes(vector="v")
    model.learn_many([[1.0, 0.0], [-1.0, 0.0]], ["east", "west"])
    assert model.predict_many([[2, 1], [-2, 1], [0, 0]]) == ["east", "west", None]
    model = NaiveBayes(vector="v")
    model.learn_many(*embeddings(300))
    odd = np.eye(12)[5]
    assert model.predict_one(odd) in range(3)
    model.learn_one(odd, 7)
    assert model.predict_one(odd) == 7


def test_a_bad_vector_is_rejected_with_its_reason():
    bad = [1, None], [1, "2"], [[1], [2]], {"a": 1}, "nan 1", "1 1e999", "words", [1] * 4097
    records = [{"v": each, "label": "a"} for each in (*bad, [1, 2], [1, 2, 3], [1])]
    assert reasons(Schema.of(vector="v"), [{"v": [1, 2, 3]}, *records])[1:] == [
        *["field 'v' is not a list of up to 4,096 finite numbers"] * len(bad),
        0,
        *["field 'v' has the wrong length for the model's vectors, which have 2 numbers"] * 2,
    ]


def test_the_length_is_given_or_comes_from_the_first_vector_that_is_learned(tmp_path):
    with pytest.raises(InputError, match="which have 3 numbers"):
        NaiveBayes(vector="v:3").learn_one([1.0, 2.0], "a")
    with pytest.raises(UsageError, match="1 to 4,096 numbers"):
        NaiveBayes(vector="v:0")
    with pytest.raises(UsageError, match="made with --vector v:3, not --vector v:4"):
        Overrides((("v:4", "vector"),)).check_against(Schema.of(vector="v:3"))

    model, other = NaiveBayes(text="t", vector="v"), NaiveBayes(text="t", vector="v")
    model.learn_one({"t": "no vector yet"}, "a")
    assert model.predict_one({"t": "yet", "v": [1.0]}) == "a"
    with pytest.raises(InputError, match=r"record 1: .* finite numbers"):
        model.learn_many([{"v": [1.0]}, {"v": np.array([np.nan])}], ["a", "b"])
    other.learn_one({"v": [1.0, 2.0]}, "b")
    model.merge(other).save(tmp_path / "model")
    for each in model, NaiveBayes.load(tmp_path / "model"):
        assert each.predict_one({"v": [1.0, 2.0]}) in ("a", "b")
        with pytest.raises(InputError, match="which have 2 numbers"):
            each.predict_one({"v": [1.0]})
        with pytest.raises(MergeError, match="v:2; --text t --vector v:5"):
            each.merge(NaiveBayes(text="t", vector="v:5"))


def test_a_date_is_its_hour_weekday_and_month_in_utc():
    seconds = np.random.default_rng(0).integers(-(2**31), 2**33, 200).tolist()
    times = [datetime.fromtimestamp(each, UTC) for each in seconds]
    schema = Schema.of(date="at")
    for given in seconds, [each.isoformat() for each in times]:
        records = [{"at": each, "label": "a"} for each in (None, *given)]
        batch = RecordDecoder(schema, ReadOptions())(values(records), explain=True)
        named = map(batch.glossary.get, batch.features.bags.keys.tolist())
        assert " ".join(named) == " ".join(f"{each:%H:00 %A %B}" for each in times)
    assert reasons(schema, [{"at": each, "label": "a"} for each in ("soon", 1e30, "n/a")]) == [
        *["field 'at' is not ISO 8601, nor seconds or milliseconds since 1970"] * 2,
        0,
    ]


def test_the_parts_of_a_date_are_paired_and_a_frame_finds_its_kinds():
    times = pd.date_range("2024-01-01", periods=3000, freq="5h")
    busy = (times.hour < 12) == (times.day_of_week < 4)
    frame = pd.DataFrame({"at": times, "v": list(np.random.default_rng(0).random((3000, 3)))})
    fitted = NaiveBayesClassifier().fit(frame[::2], busy[::2])
    assert repr(fitted.model_) == "NaiveBayes(vector=['v'], date=['at'])"
    explanation = fitted.model_.explain({"at": "2025-06-02T08:30"})
    assert explanation["label"]
    assert list(explanation["contributions"][0].values())[:3] == [
        "at", "pair of fields", "08:00 & Monday",
    ]  # fmt: skip
