"""Predictions, rejections and input offsets, committed together."""

from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass, field
from functools import partial

from stream_nb.errors import OutageError, UsageError
from stream_nb.formats import reasons
from stream_nb.formats.avro_predictions import AvroPredictor
from stream_nb.formats.batch import ConsumerRecords
from stream_nb.formats.predictions import Predictions, Predictor
from stream_nb.formats.registry import without_schema_header
from stream_nb.kafka import outgoing
from stream_nb.kafka.reader import GroupReader, Membership
from stream_nb.kafka.topics import Topic
from stream_nb.kafka.wire import ProducerRecords
from stream_nb.kafka.writer import Writer
from stream_nb.service.loop import LONGEST_POLL, Loop

AVRO_NEEDS_REGISTRY = "--predictions-format avro needs --schema-registry"
_LONGEST_LINGER = 0.1  # seconds for which one transaction gathers predictions


@dataclass
class _Transaction:
    """Gathered in full before it is begun, so that it is open only for a few round trips."""

    began: float
    batches: list[outgoing.PackedBatch] = field(default_factory=list)
    positions: dict[int, int] = field(default_factory=dict)
    on_commit: list[Callable[[], None]] = field(default_factory=list)


class ModelChangedError(Exception):
    """The model has been emptied, or replaced by one that reads records differently."""


def make_predictor(loop: Loop) -> Predictor:
    """For Avro, this registers the predictions' schema."""
    settings, state, registry = loop.settings, loop.state, loop.registry
    reading = state.schema, settings.prediction, state.options, registry
    if settings.predictions_format != "avro":
        return Predictor(*reading, settings.predictions_format)
    if not registry:
        raise UsageError(AVRO_NEEDS_REGISTRY)
    subject = f"{settings.names.predictions}-value"
    return AvroPredictor(*reading, partial(registry.register, subject))


class TransactionalScorer:
    """Consumes, scores and produces. The next transaction is gathered while the last commits."""

    def __init__(
        self,
        loop: Loop,
        reader: GroupReader,
        writer: Writer,
        committer: ThreadPoolExecutor,
        predictions: Topic,
        rejected: Topic,
    ) -> None:
        self._reader, self._writer, self._committer = reader, writer, committer
        self._loop, self._status, self._source = loop, loop.status, loop.settings.names.unlabeled
        self._predictions, self._rejected = predictions, rejected
        self._predictor = make_predictor(loop)
        self._gathering: _Transaction | None = None
        self._committing: Future[None] | None = None

    def poll(self) -> None:
        if self._committing and self._committing.done():
            self._await_commit()
        # An empty poll would only take processor time from the commit.
        if self._gathering and self._committing and self._reader.is_caught_up():
            self._await_commit()
            # The fetch in hand is as old as that commit; the next has what came meanwhile.
            for records in self._reader.poll(0):
                self._score(records)
        idle = True
        for records in self._reader.poll(0.002 if self._gathering else LONGEST_POLL):
            idle = False
            self._score(records)
            if self._loop.stop.is_set():
                break
        if not self._committing and (idle or self._reader.is_caught_up()):
            self._submit()

    def discard(self) -> None:
        """Drop what a rebalance has made void, before the offsets are read again."""
        self._gathering = None
        self._await_commit()

    def flush(self) -> None:
        self._submit()
        self._await_commit()

    def _score(self, records: ConsumerRecords) -> None:
        state, decoder = self._loop.state, self._predictor.decoder
        model = state.model  # which a reloaded snapshot can replace at any time
        if (model.schema, state.options) != (decoder.schema, decoder.options):
            raise ModelChangedError
        for _, predictions in self._predictor(model, records):
            transaction = self._current()
            self._add(transaction, predictions)
            self._status.heartbeat(self._loop.name)
            if self._status.clock() - transaction.began > _LONGEST_LINGER:
                self._submit()
        if not records.size:  # only markers, or aborted records
            self._current().positions |= records.positions

    def _current(self) -> _Transaction:
        self._gathering = self._gathering or _Transaction(self._status.clock())
        return self._gathering

    def _add(self, transaction: _Transaction, predictions: Predictions) -> None:
        batch, status, topic = predictions.batch, self._status, self._predictions
        records = batch.from_topic()
        if not predictions.scores.classes:
            raise ModelChangedError
        keys = outgoing.prediction_keys(topic, self._source, records)
        headers = without_schema_header(records.headers)
        output = ProducerRecords(keys, self._predictor.encode(predictions), headers)
        batch.columns.reject(output.too_large(topic.batch_bytes), reasons.PREDICTION_TOO_LARGE)
        good = batch.errors == 0 if batch.errors.any() else slice(None)
        if batch.errors.any():
            rejected = *batch.rejected(), self._predictor.decoder.names
            transaction.batches += outgoing.pack_rejections(self._rejected, self._source, *rejected)
            transaction.on_commit.append(partial(status.count_rejections, "unlabeled", *rejected))
        partitions, best = records.locations[0][good], predictions.scores.best[good]
        transaction.batches += outgoing.pack_copartitioned(topic, partitions, output.take(good))
        transaction.on_commit.append(partial(status.count_answers, best, records.timestamps[good]))
        transaction.positions |= records.positions

    def _submit(self) -> None:
        transaction, self._gathering = self._gathering, None
        self._await_commit()
        if transaction and (membership := self._reader.membership):
            self._committing = self._committer.submit(self._commit, transaction, membership)

    def _await_commit(self) -> None:
        committing, self._committing = self._committing, None
        if committing:
            committing.result()

    def _commit(self, transaction: _Transaction, membership: Membership) -> None:
        try:
            self._writer.send(transaction.batches)
            self._writer.send_offsets(self._source, transaction.positions, membership)
            self._writer.commit()
        except OutageError:
            self._status.aborts += 1
            raise
        self._loop.end_outage()
        for callback in transaction.on_commit:
            callback()
