"""The Python class."""

import os
import threading
from collections.abc import Iterable
from dataclasses import replace
from itertools import chain
from pathlib import Path
from typing import Any, Self

import numpy as np

from stream_nb.classifier import saving
from stream_nb.classifier.labels import class_names
from stream_nb.classifier.learner import Learner
from stream_nb.classifier.predictor import Predictor, explained
from stream_nb.classifier.river import RiverClassifier
from stream_nb.errors import UsageError
from stream_nb.jit import Floats
from stream_nb.model.model import ABSTENTIONS, Model, Scores
from stream_nb.settings import KINDS, PredictionOptions, ReadOptions, Schema, ScoringOptions
from stream_nb.snapshot import Origin, Snapshot, layout, load

FieldNames = str | Iterable[str] | None


class NaiveBayes(RiverClassifier):
    """A classifier that learns a record or a batch at a time. Its options are the command's.

    >>> model = NaiveBayes()
    >>> model.learn_many(["红烧肉", "清蒸鱼", "数据库"], ["food", "food", "IT"])
    >>> model.predict_many(["红烧鱼", "ภาษา"])
    ['food', None]
    """

    _origin: Origin
    _learner: Learner
    _predictor: Predictor
    _lock: threading.RLock

    def __init__(
        self, *, label: str = ReadOptions.label, hash_bits: int | None = None,
        classes: str | Iterable[Any] | None = None, max_classes: int = ReadOptions.max_classes,
        event_model: str = ScoringOptions.event_model, alpha: float = ScoringOptions.alpha,
        weighting: str = ScoringOptions.weighting, top: int = 0, min_probability: float = 0.0,
        **fields: FieldNames,
    ) -> None:  # fmt: skip
        """`fields` are text, tokens, category, number and image, in the order of a table's row."""
        if unknown := fields.keys() - KINDS:
            raise TypeError(f"NaiveBayes has no option {min(unknown)!r}")
        kinds = {kind: names for kind, names in fields.items() if names is not None}
        allowed = None if classes is None else class_names(classes, label)
        self._start(
            Model(Schema.of(hash_bits, **kinds), ScoringOptions(event_model, float(alpha), weighting)),
            ReadOptions(label, classes=allowed, max_classes=int(max_classes)),
            Origin(), PredictionOptions(int(top), float(min_probability)), {},
        )  # fmt: skip

    @classmethod
    def load(
        cls, path: str | os.PathLike[str], *, event_model: str | None = None,
        alpha: float | None = None, weighting: str | None = None, top: int | None = None,
        min_probability: float | None = None, max_classes: int | None = None,
    ) -> Self:  # fmt: skip
        """Open a snapshot from Python or the command. Options not given stay as saved."""
        snapshot, model = load(Path(path)), cls.__new__(cls)
        scoring, answering, labels = saving.read_extras(snapshot)
        scoring = _changed(scoring, event_model=event_model, alpha=alpha, weighting=weighting)
        model._start(
            snapshot.model(scoring), _changed(snapshot.rules, max_classes=max_classes),
            snapshot.origin, _changed(answering, top=top, min_probability=min_probability), labels,
        )  # fmt: skip
        return model

    def learn_one(self, x: Any, y: Any = None) -> None:
        """Learn a record. With no `y`, its label field gives the label."""
        with self._lock:
            self._learner.one(x, y)
            self._taught = True

    def learn_many(self, xs: Iterable[Any], ys: Iterable[Any] | None = None) -> None:
        """Learn all the records, or raise InputError and learn none."""
        with self._lock:
            records = self._learner.many(xs, ys)
            self._taught |= records > 0
            self._predictor.note(records)

    def predict_one(self, x: Any) -> Any:
        """The likeliest label, or None; `explain` then gives the reason."""
        with self._lock:
            scores = self._predictor.one(self._model, x).scores
        if (best := scores.best.item()) < 0:
            return None
        return self._learner.labels.get(scores.classes[best], scores.classes[best])

    def predict_many(self, xs: Iterable[Any]) -> list[Any]:
        with self._lock:
            return list(chain.from_iterable(self._predictor.many(self._model, xs, self._best)))

    def predict_proba_one(self, x: Any) -> dict[Any, float]:
        """Each label's probability; empty if the model is untrained or knows nothing in `x`."""
        with self._lock:
            return self._chances(self._predictor.one(self._model, x).scores)[0]

    def predict_proba_many(self, xs: Iterable[Any]) -> list[dict[Any, float]]:
        with self._lock:
            return list(chain.from_iterable(self._predictor.many(self._model, xs, self._chances)))

    def probabilities(self, xs: Iterable[Any]) -> Floats:
        """A [record, class] array in the order of `classes`. It never abstains."""
        with self._lock:
            parts = self._predictor.many(self._model, xs, lambda scores: scores.probabilities)
            return np.concatenate(parts) if parts else np.empty((0, len(self.classes)))

    def explain(self, x: Any) -> dict[str, Any]:
        """The features that decided, or the reason for an abstention."""
        with self._lock:
            scored = self._predictor.one(self._model, x, explain=True)
            return explained(scored, self._learner.labels)

    def reweigh(self) -> None:
        """Fit the weights to the counts as they are now, as `save` and large calls do."""
        with self._lock:
            self._model.fit_weights()

    def merge(self, other: NaiveBayes) -> Self:
        """Add another model's counts to this one, which is returned."""
        theirs = other._snapshot()
        with self._lock:
            origin, model = self._origin.merged(theirs.origin), self._model
            self._check_room({*model.statistics.classes, *theirs.contents.classes}, theirs)
            model.merge(theirs.contents)
            self._origin = origin
            self._learner.labels = other._learner.labels | self._learner.labels
            self._predictor.note()
        return self

    def save(self, path: str | os.PathLike[str], *, force: bool = False) -> None:
        """Write a snapshot. `force` lets it replace a service's snapshot that knows more."""
        with self._lock:
            self.reweigh()
            snapshot = self._snapshot()
        saving.save(snapshot, Path(path), force)

    def digest(self) -> str:
        """A fingerprint of the counts: equal for the same records, however they arrived."""
        with self._lock:
            return self._model.digest()

    @property
    def classes(self) -> dict[Any, int]:
        """Each label that can be predicted, and its number of records."""
        with self._lock:
            sizes = self._model.class_sizes()
            return dict(zip(self._as_taught(sizes), sizes.values(), strict=True))

    @property
    def records(self) -> int:
        with self._lock:
            return self._model.records

    def __repr__(self) -> str:
        schema = self._learner.model.schema
        kinds = dict.fromkeys(field.kind for field in schema.fields)
        fields = [f"{kind}={list(schema.named(kind))}" for kind in kinds]
        return f"{type(self).__name__}({', '.join(fields)})"

    def __getstate__(self) -> tuple[bytes, dict[str, Any]]:
        return b"".join(layout.encode(self._snapshot())), self._learner.labels

    def __setstate__(self, state: tuple[bytes, dict[str, Any]]) -> None:
        snapshot = layout.decode(state[0])
        scoring, answering, _ = saving.read_extras(snapshot)
        self._start(snapshot.model(scoring), snapshot.rules, snapshot.origin, answering, state[1])

    def _start(
        self, model: Model, rules: ReadOptions, origin: Origin, answering: PredictionOptions,
        labels: dict[str, Any],
    ) -> None:  # fmt: skip
        self._rules, self._origin, self._taught = rules, origin, False
        self._learner = Learner(model, rules, dict(labels))
        self._predictor = Predictor(model.schema, answering)
        self._lock = threading.RLock()

    @property
    def _model(self) -> Model:
        self._learner.flush()
        return self._learner.model

    def _snapshot(self) -> Snapshot:
        with self._lock:
            model = self._model
            origin = replace(self._origin, files=self._origin.files or self._taught)
            extras = saving.extras(model.scoring, self._predictor.answering, self._learner.labels)
            return Snapshot(model.export(), self._rules, origin, model.weights, extras)

    def _check_room(self, together: set[str], theirs: Snapshot) -> None:
        allowed, most = self._rules.classes, self._rules.max_classes
        if allowed and (others := set(theirs.contents.classes).difference(allowed)):
            raise UsageError(f"cannot merge: {min(others)!r} is not one of this model's classes")
        if len(together) > most:
            raise UsageError(f"cannot merge: {len(together)} classes are past max_classes={most}")

    def _as_taught(self, names: Iterable[str]) -> list[Any]:
        return [self._learner.labels.get(name, name) for name in names]

    def _best(self, scores: Scores) -> list[Any]:
        # Abstentions are negative, and so pick from the end.
        choices = [*self._as_taught(scores.classes), *[None] * len(ABSTENTIONS)]
        return np.fromiter(choices, object)[scores.best].tolist()  # type: ignore[no-any-return]

    def _chances(self, scores: Scores) -> list[dict[Any, float]]:
        return self._predictor.chances(scores, self._as_taught(scores.classes))


def _changed(settings: Any, **options: Any) -> Any:
    return replace(settings, **{key: value for key, value in options.items() if value is not None})
