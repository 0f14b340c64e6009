import inspect
import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from sklearn.base import clone
from sklearn.datasets import load_digits, load_iris
from sklearn.exceptions import NotFittedError
from sklearn.feature_extraction.text import CountVectorizer, TfidfVectorizer
from sklearn.model_selection import GridSearchCV, cross_val_score
from sklearn.naive_bayes import MultinomialNB
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import parametrize_with_checks

from stream_nb import NaiveBayes
from stream_nb.errors import InputError
from stream_nb.estimator import NaiveBayesClassifier
from tests.model.helpers import random_records

COLUMNS = ["text", "tokens", "category", "number", "label"]
FRAME = pd.DataFrame(random_records(240))[COLUMNS].replace("", None)
LABELS, TEXTS = FRAME.pop("label"), FRAME.text.fillna("").tolist()


@pytest.mark.parametrize(
    "X", [TEXTS, np.array(TEXTS), FRAME.text, FRAME, FRAME.to_dict("records")], ids=type
)
def test_cross_validation_beats_chance_with_no_fields_given(X):
    scores = cross_val_score(NaiveBayesClassifier(), X, LABELS, cv=3, error_score="raise")
    assert scores.mean() > 0.55


def test_a_frames_columns_choose_their_kinds():
    frame = FRAME.assign(flag=True, code=pd.Categorical(range(240)), number=np.arange(240.0))
    assert repr(NaiveBayesClassifier().fit(frame, LABELS).model_) == (
        "NaiveBayes(text=['text'], tokens=['tokens'], category=['category', 'flag', 'code'], "
        "number=['number'])"
    )


@pytest.mark.parametrize(
    ("X", "fields"),
    [
        (pd.Series([None, "good fun", "so dull"], dtype="string"), "text=['text']"),
        (pd.Series([None, 1, 2], dtype="Int64"), "number=['number']"),
        (
            [{"a": gap, "b": 1} for gap in (float("nan"), "good fun", "so dull")],
            "text=['a'], number=['b']",
        ),
    ],
)
def test_a_missing_value_does_not_change_a_columns_kind(X, fields):
    assert repr(NaiveBayesClassifier().fit(X, [0, 1, 0]).model_) == f"NaiveBayes({fields})"


def test_an_array_of_mixed_columns_is_read_as_its_frame_is():
    frame = FRAME[["number", "category", "text"]].dropna()
    by_name, by_place = (
        NaiveBayesClassifier().fit(X, LABELS[frame.index]) for X in (frame, frame.to_numpy())
    )
    for estimator in (by_name, by_place):
        assert_allclose(estimator.predict_proba(frame.to_numpy()), by_name.predict_proba(frame))


def test_a_grid_search_runs_over_a_pipeline_of_numbers():
    X, y = load_iris(return_X_y=True)
    pipeline = make_pipeline(StandardScaler(), NaiveBayesClassifier())
    grid = {"naivebayesclassifier__weighting": ["auto", "off"]}
    search = GridSearchCV(pipeline, grid, cv=3, error_score="raise").fit(X, y)
    assert search.best_score_ > 0.92
    assert (pickle.loads(pickle.dumps(search)).predict(X) == search.predict(X)).all()


def test_a_stack_of_grids_is_images():
    digits = load_digits(n_class=2)
    estimator = NaiveBayesClassifier().fit(digits.images[:100] * 15, digits.target[:100])
    assert estimator.score(digits.images[100:200] * 15, digits.target[100:200]) > 0.9


def test_sparse_counts_give_multinomial_nbs_probabilities():
    ours, theirs = (
        make_pipeline(CountVectorizer(), last).fit(TEXTS, LABELS).predict_proba([*TEXTS, "unseen"])
        for last in (NaiveBayesClassifier(alpha=1, weighting="off"), MultinomialNB())
    )
    assert_allclose(ours, theirs, rtol=1e-9)


def test_counts_from_another_vocabulary_are_refused():
    counts = CountVectorizer().fit_transform(TEXTS)
    with pytest.raises(InputError, match="X has 5 columns"):
        NaiveBayesClassifier().fit(counts, LABELS).predict(counts[:, :5])


def test_fractional_counts_are_refused():
    with pytest.raises(InputError, match="whole counts"):
        make_pipeline(TfidfVectorizer(), NaiveBayesClassifier()).fit(TEXTS, LABELS)


def test_columns_follow_classes_in_numeric_order_as_they_arrive():
    estimator = NaiveBayesClassifier().partial_fit(["ten"], [10], classes=[5, 10])
    estimator.partial_fit(["two"], [2])
    assert estimator.classes_.tolist() == [2, 5, 10]
    assert estimator.predict_proba(["two", "ten"]).round().tolist() == [[1, 0, 0], [0, 0, 1]]
    assert estimator.fit(["one"], ["x"]).predict(["nothing known"]).tolist() == ["x"]


def test_predicting_before_fitting_is_scikit_learns_error():
    with pytest.raises(NotFittedError):
        NaiveBayesClassifier().predict(["a"])


@pytest.mark.parametrize("fields", [{}, {"number": ["a", "b", "c", "d", "never given"]}])
def test_a_frame_that_lacks_a_fitted_column_is_refused(fields):
    X, y = load_iris(return_X_y=True)
    frame = pd.DataFrame(X, columns=list("abcd"))
    model = NaiveBayesClassifier(**fields).fit(frame, y)
    assert model.score(frame[list("dcba")].assign(other=1), y) > 0.9
    for call in model.predict, model.predict_proba, lambda some: model.partial_fit(some, y):
        with pytest.raises(ValueError, match="lacks columns that it was fitted on: 'c', 'd'"):
            call(frame[list("ab")])
    assert model.fit(frame[list("ab")], y).predict(frame[list("ab")]).shape == y.shape


@parametrize_with_checks([NaiveBayesClassifier()])
def test_scikit_learns_check(estimator, check, monkeypatch):
    monkeypatch.setenv("SCIPY_ARRAY_API", "1")  # without which one check skips itself
    check(estimator)


def test_it_takes_the_options_of_the_model_inside():
    ours, inner = NaiveBayesClassifier().get_params(), inspect.signature(NaiveBayes).parameters
    assert inner.keys() - ours.keys() == {"label", "classes", "top", "min_probability", "fields"}
    assert clone(NaiveBayesClassifier(window=4)).set_params(alpha=2).get_params() == (
        ours | {"window": 4, "alpha": 2}
    )
    with pytest.raises(TypeError, match="no option 'widow'"):
        NaiveBayesClassifier(widow=4)


def test_a_window_forgets_and_its_time_is_no_field():
    labels = ["old"] * 50 + ["new"] * 50
    assert NaiveBayesClassifier(window=32).fit(["a"] * 100, labels).predict(["a"]) == ["new"]
    frame = pd.DataFrame({"text": "a", "at": 1e9 + 86400 * np.arange(100)})
    timed = NaiveBayesClassifier(window="7d", event_time="at").fit(frame, labels)
    assert repr(timed.model_) == "NaiveBayes(text=['text'])"
    assert timed.predict_proba(frame[:1]).tolist() == [[1, 0]]


def test_a_threshold_and_priors_decide():
    X, y = ["a"] * 10, [0] * 8 + [1] * 2
    assert NaiveBayesClassifier().fit(X, y).predict(["a"]) == [0]
    assert NaiveBayesClassifier(threshold={1: 0.1}).fit(X, y).predict(["a"]) == [1]
    assert_allclose(NaiveBayesClassifier(priors="uniform").fit(X, y).predict_proba(["?"]), 0.5)
