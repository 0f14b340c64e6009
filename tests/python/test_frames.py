"""Polars and Arrow give what pandas gives."""

from datetime import UTC, datetime

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from sklearn.model_selection import GridSearchCV

from stream_nb import NaiveBayes
from stream_nb.classifier import containers
from stream_nb.errors import InputError
from stream_nb.estimator import NaiveBayesClassifier
from tests.model.helpers import random_records

FIELDS = {kind: kind for kind in ("text", "tokens", "category", "number")}
PANDAS = pd.DataFrame(random_records(240))[[*FIELDS, "label"]].replace("", None)
PANDAS["tokens"] = [list(each) if isinstance(each, list | dict) else None for each in PANDAS.tokens]
TABLE = pa.Table.from_pandas(PANDAS)
LIBRARIES = {
    "polars": pl.from_arrow,
    "table": lambda table: pa.concat_tables([table[:1], table[1:]]),
    "batch": lambda table: table.combine_chunks().to_batches()[0],
}


@pytest.fixture(params=LIBRARIES)
def make(request):
    return LIBRARIES[request.param]


def taught(xs, ys=None, **fields):
    model = NaiveBayes(**fields)
    model.learn_many(xs, ys)
    return model


def test_a_frame_gives_pandas_counts_and_answers(make, monkeypatch):
    monkeypatch.setattr(containers, "SLICE_RECORDS", 100)
    frame, expected = make(TABLE), taught(PANDAS, **FIELDS)
    for model in taught(frame, **FIELDS), taught(frame, frame["label"], **FIELDS):
        assert model.digest() == expected.digest()
    assert expected.predict_proba_many(frame) == expected.predict_proba_many(PANDAS)
    assert expected.predict_many(frame[:0]) == []
    assert taught(frame["text"], frame["label"]).digest() == taught(PANDAS).digest()


WORDS = pa.array(["a", None, "b"])


@pytest.mark.parametrize(
    ("kind", "column", "plain"),
    [
        ("category", pa.array([2**60 + 1, None, 2**60]), [2**60 + 1, "", 2**60]),
        ("category", pa.array([True, None, False]), [True, "", False]),
        ("category", WORDS.dictionary_encode(), ["a", "", "b"]),
        ("category", pa.nulls(3), ["", "", ""]),
        ("text", WORDS.cast(pa.string_view()), ["a", "", "b"]),
        ("number", pa.array([0.5, np.nan, None], pa.float32()), [0.5, "", ""]),
        ("number", pa.array([1, None, 3], pa.decimal128(5, 2)), [1, "", 3]),
        ("tokens", pa.array([["a"], None, ["b"]], pa.list_(pa.string(), 1)), [["a"], "", ["b"]]),
        ("tokens", pa.array([["a", "b"], None, ["c"]]), [["a", "b"], "", ["c"]]),
    ],
)
def test_each_type_of_column_is_its_plain_values(make, kind, column, plain):
    expected = taught([{"x": each} for each in plain], [1, 2, 1], **{kind: "x"})
    model = taught(make(pa.table({"x": column, "label": [1, 2, 1]})), **{kind: "x"})
    assert (model.digest(), repr(model.classes)) == (expected.digest(), "{1: 2, 2: 1}")


def test_structs_are_paths_and_timestamps_are_times(make):
    days = [datetime(2020, 1, day, tzinfo=UTC) for day in (1, 20, 21)]
    tickets = [{"subject": word} for word in ("old", "new", "newer")]
    frame = make(pa.table({"ticket": tickets, "at": days, "label": list("abc")}))
    model = taught(frame, text="ticket.subject", window="7d", event_time="at")
    assert (model.classes, model.predict_many(frame)[1:]) == ({"b": 1, "c": 1}, ["b", "c"])


def test_wrong_frames_are_refused_as_pandas_are(make):
    frame = make(pa.table({"n": ["1", "heavy"], "label": ["a", "b"]}))
    with pytest.raises(InputError, match="none of the model's fields"):
        taught(frame)
    with pytest.raises(InputError, match="record 1: field 'n' is not a number"):
        taught(frame, number="n")
    with pytest.raises(InputError, match="one column, not a frame"):
        taught(["a", "b"], frame)
    with pytest.raises(InputError, match="not one LazyFrame"):
        taught(pl.LazyFrame({"text": ["a"], "label": ["b"]}))


def test_the_estimator_chooses_the_same_fields_and_searches(make):
    codes = pd.Categorical([f"c{n}" for n in range(240)])
    pandas = PANDAS.drop(columns="label").assign(code=codes)
    X, y = make(pa.Table.from_pandas(pandas)), make(TABLE)["label"]
    ours, theirs = (NaiveBayesClassifier().fit(*data) for data in ((X, y), (pandas, PANDAS.label)))
    assert repr(ours.model_) == repr(theirs.model_)
    assert (ours.feature_names_in_.tolist(), ours.n_features_in_) == (list(pandas), 5)
    assert (ours.predict(X) == theirs.predict(pandas)).all()
    search = GridSearchCV(ours, {"alpha": [0.2, 1]}, cv=2, error_score="raise")
    rows = pa.table(X) if isinstance(X, pa.RecordBatch) else X  # scikit-learn cannot split a batch
    assert search.fit(rows, PANDAS.label).best_score_ > 0.5
    assert repr(NaiveBayesClassifier().fit(X["text"], y).model_) == "NaiveBayes(text=['text'])"
