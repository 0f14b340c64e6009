"""Predictions, rejections and input offsets, committed together."""

import math
import time
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass, field
from functools import partial
from typing import NamedTuple

from stream_nb.errors import OutageError, UsageError
from stream_nb.formats import reasons
from stream_nb.formats.avro_predictions import AvroPredictor
from stream_nb.formats.batch import ConsumerRecords
from stream_nb.formats.predictions import Predictions, Predictor
from stream_nb.formats.registry import without_schema_header
from stream_nb.kafka import outgoing
from stream_nb.kafka.reader import Commit, GroupReader, Membership
from stream_nb.kafka.topics import Topic, Topics
from stream_nb.kafka.wire import ProducerRecords
from stream_nb.kafka.writer import Writer
from stream_nb.service.loop import LONGEST_POLL, Interval, Loop
from stream_nb.service.watcher import CHECK_ID_EVERY, check_unchanged
from stream_nb.state.offsets import Position

AVRO_NEEDS_REGISTRY = "--predictions-format avro needs --schema-registry"
_LONGEST_LINGER = 0.1  # seconds for which one transaction gathers predictions
_FEWEST_BYTES, _FIRST_BYTES, _MOST_BYTES = 4 << 10, 1 << 20, 64 << 20
_SLOW = 1.0  # seconds; a quarter of the time that a transaction may take
_QUOTA_WINDOW = 11.0  # seconds over which a broker, by default, measures a client's rate


class ScoringTopics(NamedTuple):
    unlabeled: Topic
    predictions: Topic
    rejected: Topic


@dataclass
class SizeLimit:
    """How many bytes a transaction may hold, so that it ends in time under a quota.

    A broker takes a request that exceeds the quota, and then reads nothing more on that connection
    for as long as the excess would have needed (KIP-219). A later batch of the transaction waits.
    """

    size: int = _FIRST_BYTES
    record_size: float = 256.0  # of recent output

    @property
    def records(self) -> int:
        return math.ceil(self.size / self.record_size)

    def halve(self, size: int) -> None:
        self.size = max(min(self.size, size) // 2, _FEWEST_BYTES)

    def adjust(self, size: int, seconds: float, throttle: float) -> None:
        """After a commit. `throttle`: from its start to the end of the latest delay for a quota.

        >>> limit = SizeLimit(8000)
        >>> limit.adjust(9000, 0.1, throttle=-60)
        >>> limit.adjust(20000, 0.1, throttle=-2)
        >>> limit.size
        16000
        """
        if throttle > _QUOTA_WINDOW or (throttle > 0 and seconds > _SLOW):
            self.halve(size)
        elif throttle < -_QUOTA_WINDOW and seconds < _SLOW and size >= self.size // 2:
            self.size = min(2 * self.size, _MOST_BYTES)


@dataclass
class _Transaction:
    """Gathered in full before it is begun, so that it is open only for a few round trips."""

    began: float
    size: int = 0  # bytes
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
        return Predictor(*reading, settings.predictions_format, settings.names.one_input)
    if not registry:
        raise UsageError(AVRO_NEEDS_REGISTRY)
    subject = f"{settings.names.predictions}-value"
    return AvroPredictor(*reading, partial(registry.register, subject), settings.names.one_input)


class TransactionalScorer:
    """Consumes, scores and produces. The next transaction is gathered while the last commits."""

    def __init__(
        self,
        loop: Loop,
        topics: Topics,
        reader: GroupReader,
        writer: Writer,
        committer: ThreadPoolExecutor,
        in_use: ScoringTopics,
        limit: SizeLimit,
    ) -> None:
        self._reader, self._writer, self._committer = reader, writer, committer
        self._loop, self._status, self._source = loop, loop.status, loop.settings.names.unlabeled
        self._topics, self._in_use, self._limit = topics, in_use, limit
        self._check_ids = Interval(CHECK_ID_EVERY, loop.status.clock, due_now=True)
        self.committed: dict[int, int] = {}  # the offsets of the assigned partitions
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
        if not (records.size or self._loop.stop.is_set()):  # only markers, or aborted records
            self._current().positions |= records.positions
        done = 0
        while done < records.size and not self._loop.stop.is_set():
            part = records.take(slice(done, done + self._limit.records))
            done += part.size
            for _, predictions in self._predictor(model, part):
                transaction = self._current()
                self._add(transaction, predictions)
                self._status.heartbeat(self._loop.name)
                if self._is_full(transaction):
                    self._submit()

    def _is_full(self, transaction: _Transaction) -> bool:
        """Under a quota it takes no second batch, which would wait out the delay for the first."""
        return (
            transaction.size >= self._limit.size
            or self._status.clock() - transaction.began > _LONGEST_LINGER
            or time.monotonic() < self._writer.throttled_until + _QUOTA_WINDOW
        )

    def _current(self) -> _Transaction:
        self._gathering = self._gathering or _Transaction(self._status.clock())
        return self._gathering

    def _add(self, transaction: _Transaction, predictions: Predictions) -> None:
        batch, status, topic = predictions.batch, self._status, self._in_use.predictions
        records, packed = batch.from_topic(), []
        if not predictions.scores.classes:
            raise ModelChangedError
        keys = outgoing.prediction_keys(topic, self._source, records)
        headers = without_schema_header(records.headers)
        output = ProducerRecords(keys, self._predictor.encode(predictions), headers)
        batch.columns.reject(output.too_large(topic.batch_bytes), reasons.PREDICTION_TOO_LARGE)
        good = batch.errors == 0 if batch.errors.any() else slice(None)
        if batch.any_rejected():
            rejected = *batch.rejected(), self._predictor.decoder.names
            packed += outgoing.pack_rejections(self._in_use.rejected, self._source, *rejected)
            transaction.on_commit.append(partial(status.count_rejections, "unlabeled", *rejected))
        partitions, best = records.locations[0][good], predictions.scores.best[good]
        packed += outgoing.pack_copartitioned(topic, partitions, output.take(good))
        size = sum(each.size_in_bytes() for each in packed)
        self._limit.record_size = size / records.size or self._limit.record_size
        transaction.size += size
        transaction.batches += packed
        transaction.on_commit.append(partial(status.count_answers, best, records.timestamps[good]))
        transaction.positions |= records.positions

    def _submit(self) -> None:
        transaction, self._gathering = self._gathering, None
        self._await_commit()
        if transaction and (membership := self._reader.membership):
            topic_id, epoch_before = self._in_use.unlabeled.id, self._reader.epoch_before
            commits = {
                partition: Commit(Position(end, epoch_before(partition, end)), topic_id)
                for partition, end in transaction.positions.items()
            }
            self._committing = self._committer.submit(
                self._commit, transaction, commits, membership
            )

    def _await_commit(self) -> None:
        committing, self._committing = self._committing, None
        if committing:
            committing.result()

    def _commit(
        self, transaction: _Transaction, commits: dict[int, Commit], membership: Membership
    ) -> None:
        writer, waited_from = self._writer, time.monotonic()
        if writer.throttled_until > waited_from:  # better spent outside the transaction
            self._loop.stop.wait(writer.throttled_until - waited_from)
        began = time.monotonic()
        try:
            writer.send(transaction.batches)
            if self._check_ids.is_due():  # while the batches are on their way
                check_unchanged(self._topics, *self._in_use)
            writer.send_offsets(self._source, commits, membership)
            writer.commit()
        except OutageError:
            self._status.aborts += 1
            self._limit.halve(transaction.size)
            raise
        finally:
            now = time.monotonic()
            self._status.throttled_seconds += max(min(writer.throttled_until, now) - waited_from, 0)
        self._limit.adjust(transaction.size, now - began, writer.throttled_until - began)
        self.committed = self.committed | transaction.positions
        self._loop.end_outage()
        for callback in transaction.on_commit:
            callback()
        self._loop.check_rejections()
