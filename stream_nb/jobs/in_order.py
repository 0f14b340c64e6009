"""Prequential evaluation: each record is tested before it is learned, as on a stream."""

from collections.abc import Iterable, Iterator

import numpy as np

from stream_nb.errors import InputError
from stream_nb.jit import Flags, Ints
from stream_nb.jobs.evaluate import Evaluation, Experiment, InOrder, Period
from stream_nb.jobs.inputs import labeled_batches
from stream_nb.jobs.metrics import MetricsAccumulator
from stream_nb.jobs.ranking import RankingAccumulator
from stream_nb.model.decisions import decide
from stream_nb.model.statistics import Examples
from stream_nb.model.windowed import new_model
from stream_nb.settings import WindowSize
from stream_nb.sources import Rows

ROW_WINDOWS, TIME_WINDOWS = ("100", "1000", "10000"), ("1h", "1d", "7d", "30d")
_BLOCK_SHARE = 256  # of the model's records are tested together, before any of them is learned
_REFIT_GROWTH, _REFIT_RECORDS = 0.1, 500
_PERIODS = 100


class _Learner:
    """One model, and how it has done."""

    def __init__(self, experiment: Experiment, window: str | None) -> None:
        size = WindowSize.parse(window) if window else None
        self.model = new_model(experiment.schema, experiment.scoring, size)
        self.results, self._decision = MetricsAccumulator(), experiment.decision
        self.ranks = RankingAccumulator(experiment.positive) if experiment.positive else None
        self.codes: dict[str, int] = {}  # of every class that the model has had
        self._seen = self._next_fit = 0

    def test_then_learn(self, examples: Examples, tested: Ints) -> Flags:
        """Returns whether each of the `tested` rows was answered rightly."""
        best = np.empty(len(examples.labels), np.int64)
        stated, positive = np.zeros((2, len(best)))
        for rows in self._blocks(len(best)):
            block = examples.take(np.arange(rows.start, rows.stop))
            scores = decide(self.model, block.features, self._decision)
            codes = [self.codes.setdefault(name, len(self.codes)) for name in scores.classes]
            best[rows] = [codes[at] if at >= 0 else at for at in scores.best.tolist()]
            stated[rows] = scores.stated()
            if self.ranks:
                positive[rows] = self.ranks.probabilities(scores)
            self.model.learn(block)
        asked = examples.take(tested)
        self.results.add(asked, list(self.codes), best[tested], stated[tested])
        if self.ranks:
            self.ranks.add(asked, positive[tested])
        wanted = np.array([self.codes.get(name, len(self.codes)) for name in examples.names])
        return np.asarray(best[tested] == wanted[examples.labels[tested]])

    def _blocks(self, records: int) -> Iterator[slice]:
        start = 0
        while start < records:
            if self._seen >= self._next_fit:
                self.model.fit_weights()
                # A short window would otherwise spend all its time on fits.
                steps = max(self.model.records, min(self._seen, _REFIT_RECORDS / _REFIT_GROWTH))
                self._next_fit = self._seen + int(_REFIT_GROWTH * steps)
            most = max(self.model.records // _BLOCK_SHARE, 1)
            size = next(self.model.batches(records - start, most)).stop
            yield slice(start, start + size)
            start, self._seen = start + size, self._seen + size


def evaluate_in_order(
    experiment: Experiment, window: str | None, chunks: Iterable[Rows]
) -> Evaluation:
    """Corrections and retractions are learned and not tested, as the model has seen them."""
    windows = [window]
    if experiment.compare:
        windows += [None, *(TIME_WINDOWS if experiment.options.event_time else ROW_WINDOWS)]
    learners = {each: _Learner(experiment, each) for each in dict.fromkeys(windows)}
    last_label, outcomes, trained = None, [], 0
    for _, batch in labeled_batches(chunks, experiment.schema, experiment.options):
        examples = batch.labeled()
        tested = np.flatnonzero((examples.weights > 0) & (examples.was < 0))
        right, *_ = [each.test_then_learn(examples, tested) for each in learners.values()]
        labels = np.array([last_label, *np.array(examples.names, object)[examples.labels[tested]]])
        weights, last_label = examples.weights[tested], labels[-1]
        outcomes.append(np.array([weights, weights * right, weights * (labels[1:] == labels[:-1])]))
        trained += int(examples.weights[examples.was < 0].sum())
    if not outcomes:
        raise InputError("there are no records to test on")
    chosen = learners[window]
    metrics, history = chosen.results.metrics(), np.concatenate(outcomes, axis=1)
    experiment.check_classes(metrics.classes)
    (majority,) = metrics.largest(1)
    ranked = sorted(learners, key=lambda each: WindowSize.parse(each).length if each else np.inf)
    comparison = {each or "none": learners[each].results.metrics() for each in ranked}
    return Evaluation(
        scoring=experiment.scoring,
        trained=trained,
        majority=majority,
        baseline=metrics.classes[majority].records / metrics.tested,
        metrics=metrics,
        comparison=comparison if experiment.compare else {},
        curve=[],
        ranking=chosen.ranks.ranking(experiment.target_precision) if chosen.ranks else None,
        in_order=InOrder(window, float(history[2].sum() / metrics.tested), _periods(history)),
    )


def _periods(history: Ints) -> list[Period]:
    """`history` is [weight, weight if right, or weight if the label is repeated; record]."""
    count = min(max(history.shape[1] // 50, 1), _PERIODS)
    sums = np.array([part.sum(axis=1) for part in np.array_split(history, count, axis=1)])
    shares = (sums[:, 1:] / sums[:, :1]).tolist()
    ends = sums[:, 0].cumsum().tolist()
    return [Period(end, *own) for end, own in zip(ends, shares, strict=True)]
