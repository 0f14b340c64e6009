"""One evaluation: a pass to learn and a pass to test, with only models held in memory."""

import os
import pickle
import tempfile
from collections.abc import Callable, Iterable, Iterator
from dataclasses import asdict, dataclass, field, replace
from functools import partial
from typing import IO, Any

import numpy as np
from numpy.typing import NDArray

from stream_nb.errors import InputError, UsageError
from stream_nb.jit import Flags
from stream_nb.jobs.inputs import Inputs, labeled_batches
from stream_nb.jobs.metrics import Metrics, MetricsAccumulator
from stream_nb.model.model import Model
from stream_nb.model.statistics import Examples
from stream_nb.model.windowed import new_model
from stream_nb.settings import EVENT_MODELS, ReadOptions, Schema, ScoringOptions
from stream_nb.sources import Rows

type Rereadable = Callable[[], Iterable[Rows]]  # each call starts again from the first record

_LISTED = 100_000  # distinct inputs, up to which the held-out share is exact
_HALVINGS = 8  # of the training records, for the learning curve


@dataclass(frozen=True)
class Experiment:
    schema: Schema = field(default_factory=Schema)
    options: ReadOptions = field(default_factory=ReadOptions)
    scoring: ScoringOptions = field(default_factory=ScoringOptions)
    min_probability: float = 0.0
    compare: bool = False  # also score under every other event model; or in order, other windows
    curve: bool = False  # also train on parts of the records


@dataclass(frozen=True)
class CurvePoint:
    trained: int
    accuracy: float


@dataclass(frozen=True)
class Period:
    """Some consecutive records of an evaluation in order."""

    tested: int  # up to its end
    accuracy: float
    previous_accuracy: float


@dataclass(frozen=True)
class InOrder:
    window: str | None
    previous_accuracy: float  # that of repeating the last record's label
    periods: list[Period]


@dataclass(frozen=True)
class Evaluation:
    scoring: ScoringOptions
    trained: int
    majority: str  # the largest class in training
    baseline: float  # the accuracy of always answering that
    metrics: Metrics
    comparison: dict[str, Metrics]  # by event model; or by window, if in order
    curve: list[CurvePoint]
    in_order: InOrder | None = None

    def as_json(self) -> dict[str, Any]:
        shown = {"trained": self.trained, **asdict(self.scoring), **asdict(self.metrics)}
        shown["baseline"] = {"label": self.majority, "accuracy": self.baseline}
        if in_order := self.in_order:
            shown["baseline"]["previous_accuracy"] = in_order.previous_accuracy
            shown |= {"window": in_order.window, "over_time": list(map(asdict, in_order.periods))}
        if self.comparison:
            shown["comparison"] = {name: asdict(each) for name, each in self.comparison.items()}
        if self.curve:
            shown["learning_curve"] = [asdict(point) for point in self.curve]
        return shown


class HoldoutSplit:
    """Holds out the fifth of the distinct inputs that have the lowest hashes.

    Equal inputs so fall on one side, and the order of the records changes nothing.
    """

    def __init__(self, examples: Iterable[Examples]) -> None:
        hashes = np.empty(0, np.uint64)
        for each in examples:
            hashes = np.union1d(hashes, _input_hashes(each))
            if len(hashes) > _LISTED:  # so many that chance alone gives a fifth
                self._bound = np.uint64((1 << 64) // 5)
                return
        if len(hashes) < 2:
            raise InputError(
                "fewer than two distinct inputs cannot be split: add records, or give --test"
            )
        self._bound = hashes[max(round(len(hashes) / 5), 1)]

    def holds_out(self, examples: Examples) -> Flags:
        return _input_hashes(examples) < self._bound


def evaluate_inputs(experiment: Experiment, train: Inputs, test: Inputs) -> Evaluation:
    if experiment.options.window and not test.names:
        raise UsageError("a split ignores time, so --window needs --in-order or --test")
    configuration = experiment.schema, experiment.options
    training: Rereadable = partial(train.read, *configuration, "reading")
    if test.names:
        return evaluate(experiment, training, partial(test.read, *configuration, "testing"))
    # A split reads its sources again, which a pipe cannot do, nor a changing database.
    # Unlike Path's methods, these accept a URL that is too long to be a file's name.
    if all(n != "-" and (os.path.isfile(n) or os.path.isdir(n)) for n in train.names):  # noqa: PTH112, PTH113
        return evaluate(experiment, training)
    with tempfile.TemporaryFile() as file:
        return evaluate(experiment, _spooled(training(), file))


def evaluate(
    experiment: Experiment, train: Rereadable, test: Rereadable | None = None
) -> Evaluation:
    """With no `test`, a fifth of `train` is held out, and `train` is read up to three times."""

    def read(batches: Rereadable) -> Iterator[Examples]:
        options = experiment.options
        if batches is test:  # whose records need no time
            options = replace(options, window=None, event_time=None)
        for _, batch in labeled_batches(batches(), experiment.schema, options):
            yield batch.labeled()

    split = None if test else HoldoutSplit(read(train))

    def side(batches: Rereadable, held_out: bool) -> Iterator[Examples]:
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
    compared = _under_each_event_model(whole) if experiment.compare else []
    results = _test(
        [whole, *compared, *parts], side(test or train, True), experiment.min_probability
    )

    metrics, majority = results[whole], max(sizes, key=sizes.__getitem__)
    hits = metrics.classes[majority].records if majority in metrics.classes else 0
    points = {_size(model): results[model].accuracy for model in [*parts, whole]}
    return Evaluation(
        scoring=scoring,
        trained=_size(whole),
        majority=majority,
        baseline=hits / metrics.tested,
        metrics=metrics,
        comparison={model.scoring.event_model: results[model] for model in compared},
        curve=[
            CurvePoint(*point) for point in sorted(points.items()) if point[0] and experiment.curve
        ],
    )


def _train(experiment: Experiment, batches: Iterator[Examples]) -> list[Model]:
    """A model of all the records, then for a curve models of a half, a quarter and so on."""
    size = experiment.options.window_size
    count = 1 + _HALVINGS * (experiment.curve and not size)
    models = [new_model(experiment.schema, experiment.scoring, size) for _ in range(count)]
    for examples in batches:
        models[0].learn(examples)
        for halvings, model in enumerate(models[1:], 1):
            # By hash, so that a file sorted by class gives parts with every class.
            examples = examples.take(np.flatnonzero(_input_hashes(examples) % (1 << halvings) == 0))
            model.learn(examples)
    return models


def _under_each_event_model(model: Model) -> list[Model]:
    counts = model.export()
    scorings = [replace(model.scoring, event_model=name) for name in EVENT_MODELS]
    return [model if each == model.scoring else Model.of(counts, each) for each in scorings]


def _test(models: list[Model], batches: Iterator[Examples], least: float) -> dict[Model, Metrics]:
    results = {model: MetricsAccumulator() for model in models}
    for model in results:
        model.fit_weights()
    for examples in batches:
        for rows in models[0].batches(len(examples.labels)):
            some = examples.take(np.arange(rows.start, rows.stop))
            for model, own in results.items():
                own.add(some, model.predict(some.features, least))
    return {model: own.metrics() for model, own in results.items()}


def _size(model: Model) -> int:
    return sum(model.class_sizes().values())


def _input_hashes(examples: Examples) -> NDArray[np.uint64]:
    """A hash of each input, unrelated to the order by which self-weighting picks its sample."""
    return examples.features.identities().view(np.uint64) * np.uint64(0x9E3779B97F4A7C15)


def _spooled(chunks: Iterable[Rows], file: IO[bytes]) -> Rereadable:
    """Copy the chunks to a file of our own, from which they can be read many times."""
    count = 0
    for rows in chunks:
        pickle.dump(rows, file)
        count += 1

    def again() -> Iterator[Rows]:
        file.seek(0)
        return (pickle.load(file) for _ in range(count))

    return again
