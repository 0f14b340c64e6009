"""The model as a scikit-learn estimator."""

import inspect
from collections.abc import Mapping
from datetime import date
from itertools import pairwise
from numbers import Real
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from stream_nb.classifier import NaiveBayes, frames
from stream_nb.classifier.containers import absent_fields
from stream_nb.classifier.frames import is_frame, is_series
from stream_nb.errors import InputError, require
from stream_nb.settings import KINDS, WAS, WEIGHT, Schema

require("sklearn", "sklearn")

from sklearn.base import BaseEstimator, ClassifierMixin  # noqa: E402
from sklearn.utils.multiclass import unique_labels  # noqa: E402
from sklearn.utils.validation import check_is_fitted, column_or_1d  # noqa: E402

_HEAD = slice(1000)  # the records from which the kinds of field are chosen
_RESHAPE = "X is a 1D array. Reshape your data: (-1, 1) for one feature, or (1, -1) for one record"
_LABEL = "_label"  # labels come apart from X, so this need only stay clear of its columns
# scikit-learn takes the classes from y, wants a probability for each, and has no abstentions.
_NOT_FOR_SKLEARN = "label", "classes", "top", "min_probability"
_PARAMETERS = [
    *(inspect.Parameter(kind, inspect.Parameter.KEYWORD_ONLY, default=None) for kind in KINDS),
    *(
        each
        for each in inspect.signature(NaiveBayes).parameters.values()
        if each.kind is each.KEYWORD_ONLY and each.name not in _NOT_FOR_SKLEARN
    ),
]


class NaiveBayesClassifier(ClassifierMixin, BaseEstimator):  # type: ignore[misc]
    """It takes the options of NaiveBayes, and `model_` is the one inside.

    With no fields given, the first X chooses them.

    >>> NaiveBayesClassifier().fit(["good fun", "bad dull"], [1, 0]).predict(["such fun"])
    array([1])
    """

    def __init__(self, **options: Any) -> None:
        for each in _PARAMETERS:
            setattr(self, each.name, options.pop(each.name, each.default))
        if options:
            raise TypeError(f"NaiveBayesClassifier has no option {min(options)!r}")

    # scikit-learn finds an estimator's parameters here.
    __init__.__signature__ = inspect.Signature(  # type: ignore[attr-defined]
        [inspect.Parameter("self", inspect.Parameter.POSITIONAL_OR_KEYWORD), *_PARAMETERS]
    )

    def fit(self, X: Any, y: Any) -> Self:
        for fitted in ("model_", "classes_", "n_features_in_", "feature_names_in_"):
            self.__dict__.pop(fitted, None)
        return self.partial_fit(X, y)

    def partial_fit(self, X: Any, y: Any, classes: Any = None) -> Self:
        """New classes may come at any time; `classes` only reserves their columns."""
        X, y = _plain(X), column_or_1d(y, warn=True)
        known = [each for each in (getattr(self, "classes_", None), classes) if each is not None]
        labels = unique_labels(y, *known)
        model = getattr(self, "model_", None) or self._model_for(X)
        model.learn_many(self._records(X), y)
        self.model_: NaiveBayes = model
        self.classes_ = labels
        if is_frame(X) and not hasattr(self, "feature_names_in_"):
            self.feature_names_in_: Any = np.array(frames.header(X), object)
        if len(getattr(X, "shape", ())) == 2:
            self.n_features_in_: int = X.shape[1]
        return self

    def predict_proba(self, X: Any) -> NDArray[np.float64]:
        check_is_fitted(self)
        self.model_.reweigh()
        known = self.model_.probabilities(self._records(_plain(X)))
        chances = np.zeros((len(known), len(self.classes_)))
        chances[:, np.searchsorted(self.classes_, list(self.model_.classes))] = known
        return chances

    def predict(self, X: Any) -> Any:
        """scikit-learn has no abstentions: where nothing is known, the prior decides."""
        best = self.predict_proba(X).argmax(axis=1)
        if self.threshold:
            columns = {label: at for at, label in enumerate(self.classes_.tolist())}
            decided = self.model_.predict_many(self._records(_plain(X)))
            best = np.array(list(map(columns.get, decided, best, strict=True)), np.intp)
        return self.classes_[best]

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        accepted = tags.input_tags
        accepted.sparse = accepted.string = accepted.categorical = accepted.allow_nan = True
        return tags

    @property
    def _schema(self) -> Schema:
        return self.model_._learner.state.schema

    def _model_for(self, X: Any) -> NaiveBayes:
        options = self.get_params()
        given = {kind: options.pop(kind) for kind in KINDS}
        unnamed = all(names is None for names in given.values())
        self._kinds = _kinds(X, options["event_time"]) if unnamed else {}
        for name, kind in self._kinds.items():
            given[kind] = [*(given[kind] or ()), name]
        return NaiveBayes(label=_LABEL, **given, **options)

    def _records(self, X: Any) -> Any:
        if hasattr(X, "tocsr"):
            return self._tokens(X)
        if isinstance(X, np.ndarray) and hasattr(self, "n_features_in_"):
            self._check_shape(X)
        if is_frame(X) and hasattr(self, "model_"):
            self._check_columns(set(frames.header(X)))
        if len(set(self._kinds.values())) > 1 and not is_frame(X):
            # The model holds its fields by kind, which is not the order of these columns.
            return (
                row if isinstance(row, Mapping) else dict(zip(self._kinds, row, strict=True))
                for row in X
            )
        return X

    def _check_shape(self, X: Any) -> None:
        """In scikit-learn's own words, which its users search for."""
        if X.ndim == 1 and X.dtype.kind in "iuf" and self.n_features_in_ > 1:
            raise InputError(_RESHAPE)
        # Rows that are lists of tokens can have any length.
        kinds = [field.kind for field in self._schema.fields]
        width, has_rows = X.shape[-1], kinds != ["tokens"]
        if X.ndim == 2 and has_rows and width != self.n_features_in_:
            raise InputError(
                f"X has {width} features, but {type(self).__name__} is expecting "
                f"{self.n_features_in_} features as input"
            )

    def _check_columns(self, columns: set[str]) -> None:
        fields = self._schema.names
        never_given = absent_fields(fields, list(getattr(self, "feature_names_in_", fields)))
        if missing := absent_fields(set(fields).difference(never_given), columns):
            raise InputError(
                f"X lacks columns that it was fitted on: {', '.join(map(repr, missing))}"
            )

    def _tokens(self, X: Any) -> Any:
        """A sparse matrix holds counts, whose column numbers serve as tokens."""
        if X.shape[1] != getattr(self, "n_features_in_", X.shape[1]):
            raise InputError(f"X has {X.shape[1]} columns, but was fitted on {self.n_features_in_}")
        X = X.tocsr(copy=True)
        X.sum_duplicates()
        if (X.data % 1).any() or (X.data < 0).any():
            raise InputError("a sparse matrix must hold whole counts, as CountVectorizer's do")
        field = Schema.of(tokens=self.tokens or "tokens").names[0]
        columns, counts = X.indices, X.data.astype(np.int64)
        return (
            {field: dict(zip(columns[start:end].tolist(), counts[start:end].tolist(), strict=True))}
            for start, end in pairwise(X.indptr.tolist())
        )


def _plain(X: Any) -> Any:
    """What is only array-like becomes an array."""
    is_other = hasattr(X, "__array__") and not (is_frame(X) or is_series(X))
    return np.asanyarray(X) if is_other else X


def _kinds(X: Any, event_time: str | None) -> dict[str, str]:
    """The kind of field for each column, by its name."""
    if hasattr(X, "tocsr"):
        return {"tokens": "tokens"}
    if isinstance(X, np.ndarray) and X.ndim == 1 and X.dtype.kind == "f":
        raise InputError(_RESHAPE)
    if getattr(X, "shape", ())[1:] == (0,):
        raise InputError(f"X has 0 feature(s) (shape={X.shape}) while a minimum of 1 is required.")
    if is_frame(X):
        series = {name: frames.column(X, at) for at, name in enumerate(frames.header(X))}
        # With no values to go by, a column is taken for a category.
        columns = {
            name: [] if frames.is_categorical(each) else frames.values(each, _HEAD, None)
            for name, each in series.items()
        }
    else:
        if is_series(X):
            X = [value for value in frames.values(X, gap=None) if value is not None]
        rows = list(X[_HEAD])
        if not rows:
            raise InputError("there are no records to choose fields from")
        if isinstance(rows[0], Mapping):
            names = dict.fromkeys(name for row in rows for name in row)
            columns = {name: [row.get(name) for row in rows] for name in names}
        elif _is_table(rows):
            columns = {f"x{at}": list(column) for at, column in enumerate(zip(*rows, strict=True))}
        else:
            kind = _kind(rows, alone=True)
            return {kind: kind}
    names = {name: None for name in columns if name not in (WAS, WEIGHT, event_time)}
    return {name: _kind(columns[name], alone=len(names) == 1) for name in names}


def _is_table(rows: list[Any]) -> bool:
    """Lists of unequal length are tokens, and grids are images."""
    return (
        isinstance(rows[0], list | tuple | np.ndarray)
        and getattr(rows[0], "ndim", 1) == 1
        and len(set(map(len, rows))) == 1
    )


def _kind(column: list[Any], alone: bool) -> str:
    values = [value for value in column if not _is_missing(value)]
    if not values or isinstance(values[0], bool | np.bool_):
        return "category"
    if all(isinstance(value, Real) for value in values):
        return "number"
    if isinstance(values[0], bytes) or getattr(values[0], "ndim", 0) > 1:
        return "image"
    if isinstance(values[0], date):
        return "date"
    if isinstance(values[0], list | tuple | np.ndarray) and any(map(_is_float, values[0])):
        return "vector"
    if isinstance(values[0], list | tuple | Mapping | np.ndarray):
        return "tokens"
    if isinstance(values[0], str) and (alone or len(set(values)) > len(values) / 2):
        return "text"
    return "category"


def _is_float(value: Any) -> bool:
    return isinstance(value, float | np.floating)


def _is_missing(value: Any) -> bool:
    return value is None or (isinstance(value, float) and np.isnan(value))
