"""One evaluation: a pass to learn and a pass to test, with only models held in memory."""

import os
import pickle
import tempfile
from collections.abc import Callable, Collection, Iterable, Iterator
from dataclasses import asdict, dataclass, field, replace
from functools import partial
from typing import IO, Any

import numpy as np
from numpy.typing import NDArray

from stream_nb.errors import InputError, UsageError
from stream_nb.jit import Flags
from stream_nb.jobs.inputs import Inputs, labeled_batches
from stream_nb.jobs.metrics import Metrics, MetricsAccumulator
from stream_nb.jobs.ranking import Ranking, RankingAccumulator
from stream_nb.model.decisions import check_classes, decide
from stream_nb.model.model import Model
from stream_nb.model.statistics import Examples
from stream_nb.model.windowed import new_model
from stream_nb.settings import EVENT_MODELS, PredictionOptions, ReadOptions, Schema, ScoringOptions
from stream_nb.sources import Rows
from stream_nb.state import ModelState, Snapshot

type Rereadable = Callable[[], Iterable[Rows]]  # each call starts again from the first record

_LISTED = 100_000  # distinct inputs, up to which the held-out share is exact
_HALVINGS = 8  # of the training records, for the learning curve


@dataclass(frozen=True)
class Experiment:
    schema: Schema = field(default_factory=Schema)
    options: ReadOptions = field(default_factory=ReadOptions)
    scoring: ScoringOptions = field(default_factory=ScoringOptions)
    decision: PredictionOptions = field(default_factory=PredictionOptions)
    compare: bool = False  # also score under every other event model; or in order, other windows
    curve: bool = False  # also train on parts of the records
    positive: str | None = None  # a class whose ranking is measured
    target_precision: float | None = None

    def __post_init__(self) -> None:
        if self.target_precision is not None and not self.positive:
            raise UsageError("--target-precision needs --positive, the class that it is for")
        if self.target_precision is not None and not 0 < self.target_precision <= 1:
            raise UsageError("--target-precision must be above 0 and at most 1")

    def without_window(self) -> Experiment:
        """For reading test records, which need no time and must all have a label."""
        options = replace(self.options, window=None, event_time=None, envelope="none", keyed=False)
        return replace(self, options=options)

    def check_classes(self, classes: Collection[str]) -> None:
        check_classes(self.decision, classes, *filter(None, [self.positive]))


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
    ranking: Ranking | None
    in_order: InOrder | None = None

    def as_json(self) -> dict[str, Any]:
        shown = {"trained": self.trained, **asdict(self.scoring), **asdict(self.metrics)}
        shown["baseline"] = {"label": self.majority, "accuracy": self.baseline}
        if self.ranking:
            shown |= asdict(self.ranking)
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
        reading = experiment.schema, experiment.without_window().options
        return evaluate(experiment, training, partial(test.read, *reading, "testing"))
    # A split reads its sources again, which a pipe cannot do, nor a changing database.
    # Unlike Path's methods, these accept a URL that is too long to be a file's name.
    if all(n != "-" and (os.path.isfile(n) or os.path.isdir(n)) for n in train.names):  # noqa: PTH112, PTH113
        return evaluate(experiment, training)
    with tempfile.TemporaryFile() as file:
        return evaluate(experiment, _spooled(training(), file))


def evaluate_snapshot(experiment: Experiment, stored: Snapshot, test: Inputs) -> Evaluation:
    experiment = experiment.without_window()
    chunks = test.read(experiment.schema, experiment.options, "testing")
    model = ModelState.of(stored, experiment.scoring).model
    return _test(experiment, [model], _examples(experiment, chunks))


def evaluate(
    experiment: Experiment, train: Rereadable, test: Rereadable | None = None
) -> Evaluation:
    """With no `test`, a fifth of `train` is held out, and `train` is read up to three times."""
    if test:
        models = _train(experiment, _examples(experiment, train()))
        return _test(experiment, models, _examples(experiment.without_window(), test()))
    split = HoldoutSplit(_examples(experiment, train()))

    def side(held_out: bool) -> Iterator[Examples]:
        for examples in _examples(experiment, train()):
            yield examples.take(np.flatnonzero(split.holds_out(examples) == held_out))

    return _test(experiment, _train(experiment, side(False)), side(True))


def _examples(experiment: Experiment, chunks: Iterable[Rows]) -> Iterator[Examples]:
    for _, batch in labeled_batches(chunks, experiment.schema, experiment.options):
        yield batch.labeled()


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


def _test(experiment: Experiment, models: list[Model], batches: Iterator[Examples]) -> Evaluation:
    """The first model is the one reported. Any others are for the learning curve."""
    whole, sizes = models[0], models[0].class_sizes()
    if not sizes:
        raise InputError("there are no records to train on")
    experiment.check_classes(sizes)
    compared = _under_each_event_model(whole) if experiment.compare else []
    answers = {model: MetricsAccumulator() for model in [*models, *compared]}
    ranks = RankingAccumulator(experiment.positive) if experiment.positive else None
    for model in answers:
        model.fit_weights()
    for examples in batches:
        for rows in whole.batches(len(examples.labels)):
            some = examples.take(np.arange(rows.start, rows.stop))
            for model, own in answers.items():
                scores = decide(model, some.features, experiment.decision)
                own.add(some, scores.classes, scores.best, scores.stated())
                if ranks and model is whole:
                    ranks.add(some, ranks.probabilities(scores))

    results = {model: own.metrics() for model, own in answers.items()}
    metrics, majority = results[whole], max(sizes, key=sizes.__getitem__)
    hits = metrics.classes[majority].records if majority in metrics.classes else 0
    points = {_size(model): results[model].accuracy for model in reversed(models)}
    return Evaluation(
        scoring=experiment.scoring,
        trained=_size(whole),
        majority=majority,
        baseline=hits / metrics.tested,
        metrics=metrics,
        comparison={model.scoring.event_model: results[model] for model in compared},
        curve=[
            CurvePoint(*point) for point in sorted(points.items()) if point[0] and experiment.curve
        ],
        ranking=ranks.ranking(experiment.target_precision) if ranks else None,
    )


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
