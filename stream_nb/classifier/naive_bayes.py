"""The Python class. Pickles name this module, so it cannot move."""

import os
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import replace
from itertools import chain
from typing import Any, Self

import numpy as np

from stream_nb.classifier import labels
from stream_nb.classifier.containers import ColumnPicker, is_stored
from stream_nb.classifier.labels import LabeledScores
from stream_nb.classifier.learner import Learner
from stream_nb.classifier.river import RiverConventions
from stream_nb.errors import SnapshotError
from stream_nb.formats.batch import RecordBatch
from stream_nb.formats.columns import Columns
from stream_nb.formats.paths import PathResolver
from stream_nb.formats.predictions import Predictions, Predictor
from stream_nb.formats.python import PythonFormat, bad_record
from stream_nb.jit import Floats
from stream_nb.model.model import ABSTENTIONS, Scores
from stream_nb.overlap import consume_behind
from stream_nb.settings import KINDS, PredictionOptions, ReadOptions, Schema, ScoringOptions
from stream_nb.state import ModelState, Snapshot, SnapshotStore, snapshot

type FieldNames = str | Iterable[str] | None
type Records = Iterable[Any] | None

_REFIT_GROWTH = 0.1  # how far the model may grow between fits of its weights, while calls are small
_LARGE = 1000  # records in a call that is worth a fit of its own


class NaiveBayes(RiverConventions):
    """A classifier that learns a record or a batch at a time. Its options are the command's.

    >>> model = NaiveBayes()
    >>> model.learn_many(["红烧肉", "清蒸鱼", "数据库"], ["food", "food", "IT"])
    >>> model.predict_many(["红烧鱼", "ภาษา"])
    ['food', None]
    """

    def __init__(
        self,
        *,
        label: str = ReadOptions.label,
        hash_bits: int | None = None,
        pairs: str = Schema.pairs,
        classes: str | Iterable[Any] | None = None,
        max_classes: int = ReadOptions.max_classes,
        event_model: str = ScoringOptions.event_model,
        alpha: float = ScoringOptions.alpha,
        weighting: str = ScoringOptions.weighting,
        top: int = 0,
        min_probability: float = 0.0,
        threshold: Mapping[Any, float] | None = None,
        priors: str = PredictionOptions.priors,
        window: int | str | None = None,
        event_time: str | None = None,
        **fields: FieldNames,
    ) -> None:
        """`fields` are named by kind, such as `text` or `number`, in the order of a table's row."""
        if unknown := fields.keys() - KINDS:
            raise TypeError(f"NaiveBayes has no option {min(unknown)!r}")
        kinds = {kind: names for kind, names in fields.items() if names is not None}
        allowed = None if classes is None else labels.class_names(classes, label)
        options = ReadOptions(label, classes=allowed, max_classes=int(max_classes))
        state = ModelState(
            replace(Schema.of(hash_bits, **kinds), pairs=pairs),
            replace(options, window=None if window is None else str(window), event_time=event_time),
            ScoringOptions(event_model, float(alpha), weighting),
        )
        prediction = PredictionOptions(int(top), float(min_probability), priors=priors)
        self._start(state, _changed(prediction, threshold=labels.thresholds(threshold)), {})

    @classmethod
    def load(
        cls,
        path: str | os.PathLike[str],
        *,
        event_model: str | None = None,
        alpha: float | None = None,
        weighting: str | None = None,
        top: int | None = None,
        min_probability: float | None = None,
        threshold: Mapping[Any, float] | None = None,
        priors: str | None = None,
        max_classes: int | None = None,
    ) -> Self:
        """Open a snapshot from Python or the command. Options not given stay as saved."""
        stored, model = SnapshotStore(path).load(), cls.__new__(cls)
        saved = stored.python
        scoring = _changed(saved.scoring, event_model=event_model, alpha=alpha, weighting=weighting)
        state = ModelState.of(stored, scoring)
        state.options = _changed(state.options, max_classes=max_classes)
        options = _changed(saved.prediction, top=top, min_probability=min_probability)
        options = _changed(options, threshold=labels.thresholds(threshold), priors=priors)
        model._start(state, options, labels.from_types(saved.labels))
        return model

    def learn_one(self, x: Any, y: Any = None) -> None:
        """Learn a record. With no `y`, its label field gives the label."""
        with self._learner.call_lock:
            self._learner.one(x, y)

    def learn_many(self, xs: Iterable[Any], ys: Iterable[Any] | None = None) -> None:
        """Learn all the records, or raise and learn none."""
        with self._learner.call_lock:
            if self._learner.many(xs, ys) >= _LARGE:
                self._refit_growth = 0.0

    def predict_one(self, x: Any) -> Any:
        """The likeliest label, or None; `explain` then gives the reason."""
        scores, taught = self._predict_one(x).scores, self._learner.labels
        if taught.any_equal:
            return self._labeled(scores).best()[0]
        return None if (best := scores.best.item()) < 0 else taught[scores.classes[best]]

    def predict_many(self, xs: Records = None, *, X: Records = None) -> list[Any]:
        """`X` is River's name for `xs`."""
        xs = X if xs is None else xs
        return list(chain.from_iterable(self._predict_many(xs, LabeledScores.best)))

    def predict_proba_one(self, x: Any) -> dict[Any, float]:
        """Each label's probability; empty if the model is untrained or knows nothing in `x`."""
        return self._as_dicts(self._labeled(self._predict_one(x).scores))[0]

    def predict_proba_many(
        self, xs: Records = None, *, X: Records = None
    ) -> list[dict[Any, float]]:
        xs = X if xs is None else xs
        return list(chain.from_iterable(self._predict_many(xs, self._as_dicts)))

    def probabilities(self, xs: Iterable[Any]) -> Floats:
        """A [record, class] array in the order of `classes`. It never abstains."""
        parts = self._predict_many(xs, lambda part: part.scores.probabilities)
        return np.concatenate(parts) if parts else np.empty((0, len(self.classes)))

    def explain(self, x: Any) -> dict[str, Any]:
        """The features that decided, or the reason for an abstention."""
        _, scores, (why,) = self._predict_one(x, explain=True)
        if why is None:
            return {"label": None, "reason": ABSTENTIONS[scores.best.item()]}
        label, against, taught = why["label"], why["against"], self._learner.labels
        return {
            **why,
            "label": taught[label],
            "against": against and taught[against],
            "probability": float(scores.probabilities[0, scores.best.item()]),
        }

    def reweigh(self) -> None:
        """Fit the weights to the counts as they are now, as `save` and large calls do."""
        self._read(lambda state: state.model.fit_weights())

    def merge(self, other: NaiveBayes) -> Self:
        """Add another model's counts to this one, which is returned."""
        theirs, learner = other._snapshot(fit_weights=False), self._learner
        with learner.call_lock, learner.atomically():
            learner.flush().merge(theirs)
            learner.labels.add(other._learner.labels.by_name)
            self._refit_growth = 0.0
        return self

    def save(self, path: str | os.PathLike[str], *, force: bool = False) -> None:
        """Write a snapshot. `force` lets it replace a service's snapshot that knows more."""
        new = self._snapshot(fit_weights=True)
        with SnapshotStore(path).locked() as store:
            old = store.load_if_present()
            if old and not force and (loss := new.coverage.lacks(old.coverage, owns_files=True)):
                raise SnapshotError(
                    f"{store} was kept, because {loss}: save elsewhere, or give force=True"
                )
            store.save(new, force)

    def digest(self) -> str:
        """A fingerprint of the counts: equal for the same records, however they arrived."""
        return self._read(lambda state: state.model.digest())

    @property
    def classes(self) -> dict[Any, int]:
        """Each label that can be predicted, and its number of records."""
        sizes: Counter[Any] = Counter()
        for name, size in self._read(lambda state: state.model.class_sizes()).items():
            sizes[self._learner.labels[name]] += size
        return dict(sizes)

    @property
    def records(self) -> int:
        return self._read(lambda state: state.records)

    def __repr__(self) -> str:
        schema = self._learner.state.schema
        kinds = dict.fromkeys(field.kind for field in schema.fields)
        fields = [f"{kind}={list(schema.named(kind))}" for kind in kinds]
        return f"{type(self).__name__}({', '.join(fields)})"

    def __getstate__(self) -> tuple[bytes, dict[str, Any]]:
        return b"".join(
            snapshot.encode(self._snapshot(fit_weights=False))
        ), self._learner.labels.by_name

    def __setstate__(self, pickled: tuple[bytes, dict[str, Any]]) -> None:
        stored = snapshot.decode(pickled[0])
        state = ModelState.of(stored, stored.python.scoring)
        self._start(state, stored.python.prediction, dict(pickled[1]))

    def _settings(self) -> tuple[Schema, ReadOptions, ScoringOptions, PredictionOptions]:
        state = self._learner.state
        return state.schema, state.options, state.model.scoring, self._predictor.options

    def _start(self, state: ModelState, options: PredictionOptions, taught: dict[str, Any]) -> None:
        self._learner, self._predictor = Learner(state, taught), Predictor(state.schema, options)
        self._format = PythonFormat(state.schema, self._predictor.decoder.paths)
        keys = PathResolver(self._predictor.decoder.paths[: len(state.schema.names)]).keys
        self._picker = ColumnPicker(state.schema, keys)
        self._refit_growth = 0.0

    def _read[Result](self, read: Callable[[ModelState], Result]) -> Result:
        with self._learner.call_lock, self._learner.state_lock:
            return read(self._learner.flush())

    def _snapshot(self, fit_weights: bool) -> Snapshot:
        def with_options(state: ModelState) -> Snapshot:
            saved = state.model.scoring, self._predictor.options
            state.python = snapshot.PythonOptions(
                *saved, labels.types_of(self._learner.labels.by_name)
            )
            return state.snapshot(fit_weights)

        return self._read(with_options)

    def _predict_one(self, x: Any, explain: bool = False) -> Predictions:
        [(_, columns)] = self._format.parse(self._picker.some([x]))
        with self._learner.call_lock, self._learner.state_lock:
            batch = self._decode(columns, 0, explain)
            return self._predictor.predict(self._fitted().model, batch)

    def _predict_many[Part](self, xs: Any, convert: Callable[[LabeledScores], Part]) -> list[Part]:
        parts: list[Part] = []

        def batches() -> Iterator[RecordBatch]:
            for lists in self._picker.many(xs):
                if not (lists.first and is_stored(xs)):  # only a generator can change the model
                    model = self._fitted(lists.records >= min(_LARGE, self._picker.size)).model
                for run, columns in self._format.parse(lists):
                    for rows in model.batches(len(columns.errors)):
                        yield self._decode(columns.take(rows), run.start + rows.start)

        def score(batch: RecordBatch) -> None:
            with self._learner.state_lock:
                scores = self._predictor.predict(self._learner.state.model, batch).scores
            parts.append(convert(self._labeled(scores)))

        with self._learner.call_lock:
            if is_stored(xs):
                consume_behind(batches(), score)
            else:  # a generator may teach the model, so it must not run ahead of the scoring
                for batch in batches():
                    score(batch)
        return parts

    def _fitted(self, exactly: bool = False) -> ModelState:
        with self._learner.state_lock:
            state = self._learner.flush()
            state.model.fit_weights(0.0 if exactly else self._refit_growth)
        self._refit_growth = _REFIT_GROWTH
        return state

    def _decode(self, columns: Columns, first: int, explain: bool = False) -> RecordBatch:
        batch = self._predictor.decoder.from_columns(columns, explain)
        if (row := batch.first_rejected()) is not None:
            raise bad_record(first + row, self._predictor.decoder.message(batch.errors[row]))
        return batch

    def _labeled(self, scores: Scores) -> LabeledScores:
        return self._learner.labels.apply(scores, self._predictor.options)

    def _as_dicts(self, scores: LabeledScores) -> list[dict[Any, float]]:
        return scores.as_dicts(self._predictor.options.top)


def _changed(settings: Any, **options: Any) -> Any:
    return replace(settings, **{key: value for key, value in options.items() if value is not None})
