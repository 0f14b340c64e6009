"""One evaluation: a pass to learn and a pass to test, with only models held in memory."""

from collections.abc import Iterator
from dataclasses import asdict, dataclass, field, replace
from typing import Any

import numpy as np

from stream_nb.errors import InputError
from stream_nb.evaluation.examples import Batches, Split, scatter
from stream_nb.evaluation.metrics import Marks, Metrics
from stream_nb.model.model import Model
from stream_nb.model.statistics import Examples
from stream_nb.records import strict
from stream_nb.settings import EVENT_MODELS, ReadOptions, Schema, ScoringOptions

_HALVINGS = 8  # of the training records, for the learning curve


@dataclass(frozen=True)
class Experiment:
    schema: Schema = field(default_factory=Schema)
    rules: ReadOptions = field(default_factory=ReadOptions)
    scoring: ScoringOptions = field(default_factory=ScoringOptions)
    min_probability: float = 0.0
    compare: bool = False  # also score under every other event model
    curve: bool = False  # also train on parts of the records


@dataclass(frozen=True)
class Point:
    trained: int
    accuracy: float


@dataclass(frozen=True)
class Evaluation:
    scoring: ScoringOptions
    trained: int
    majority: str  # the largest class in training
    baseline: float  # the accuracy of always answering that
    metrics: Metrics
    comparison: dict[str, Metrics]  # by event model
    curve: list[Point]

    def as_json(self) -> dict[str, Any]:
        shown = {"trained": self.trained, **asdict(self.scoring), **asdict(self.metrics)}
        shown["baseline"] = {"label": self.majority, "accuracy": self.baseline}
        if self.comparison:
            shown["comparison"] = {name: asdict(each) for name, each in self.comparison.items()}
        if self.curve:
            shown["learning_curve"] = [asdict(point) for point in self.curve]
        return shown


def evaluate(experiment: Experiment, train: Batches, test: Batches | None = None) -> Evaluation:
    """With no `test`, a fifth of `train` is held out, and `train` is read up to three times."""

    def read(batches: Batches) -> Iterator[Examples]:
        for _, _, examples in strict.examples(batches(), experiment.schema, experiment.rules):
            yield examples

    split = None if test else Split(read(train))

    def side(batches: Batches, held_out: bool) -> Iterator[Examples]:
        for examples in read(batches):
            if split:
                yield examples.take(np.flatnonzero(split.holds_out(examples) == held_out))
            else:
                yield examples

    scoring = experiment.scoring
    whole, *parts = _train(experiment, side(train, False))
    sizes = whole.class_sizes()
    if not sizes:
        raise InputError("there are no records to train on")
    rivals = _rivals(whole) if experiment.compare else []
    results = _test([whole, *rivals, *parts], side(test or train, True), experiment.min_probability)

    metrics, majority = results[whole], max(sizes, key=sizes.__getitem__)
    hits = metrics.classes[majority].records if majority in metrics.classes else 0
    points = {_size(model): results[model].accuracy for model in [*parts, whole]}
    return Evaluation(
        scoring=scoring,
        trained=_size(whole),
        majority=majority,
        baseline=hits / metrics.tested,
        metrics=metrics,
        comparison={model.scoring.event_model: results[model] for model in rivals},
        curve=[Point(*point) for point in sorted(points.items()) if point[0] and experiment.curve],
    )


def _train(experiment: Experiment, batches: Iterator[Examples]) -> list[Model]:
    """A model of all the records, then for a curve models of a half, a quarter and so on."""
    count = 1 + _HALVINGS * experiment.curve
    models = [Model(experiment.schema, experiment.scoring) for _ in range(count)]
    for examples in batches:
        models[0].learn(examples)
        for halvings, model in enumerate(models[1:], 1):
            # By hash, so that a file sorted by class gives parts with every class.
            examples = examples.take(np.flatnonzero(scatter(examples) % (1 << halvings) == 0))
            model.learn(examples)
    return models


def _rivals(model: Model) -> list[Model]:
    """The same counts under each event model."""
    contents = model.export()
    scorings = [replace(model.scoring, event_model=name) for name in EVENT_MODELS]
    return [model if each == model.scoring else Model.of(contents, each) for each in scorings]


def _test(models: list[Model], batches: Iterator[Examples], least: float) -> dict[Model, Metrics]:
    marks = {model: Marks() for model in models}
    for model in marks:
        model.fit_weights()
    for examples in batches:
        for rows in models[0].batches(len(examples.labels)):
            some = examples.take(np.arange(rows.start, rows.stop))
            for model, own in marks.items():
                own.add(some, model.predict(some.features, least))
    return {model: own.metrics() for model, own in marks.items()}


def _size(model: Model) -> int:
    return sum(model.class_sizes().values())
