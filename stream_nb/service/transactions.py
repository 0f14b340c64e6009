"""Predictions, rejections and input offsets, committed together."""

from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass, field
from functools import partial

from stream_nb.errors import OutageError
from stream_nb.features import problems
from stream_nb.kafka.incoming import Records
from stream_nb.kafka.outgoing import Batch, Outgoing, pack_beside
from stream_nb.kafka.reader import GroupReader, Membership
from stream_nb.kafka.topics import Topic
from stream_nb.kafka.writer import Writer
from stream_nb.records.unlabeled import Answerer, Scored
from stream_nb.service.loop import LONGEST_POLL, Loop
from stream_nb.service.rejections import answer_keys, pack_rejections

_LONGEST_GATHERING = 0.1


@dataclass
class _Transaction:
    """Gathered in full before it is begun, so that it is open only for a few round trips."""

    began: float
    batches: list[Batch] = field(default_factory=list)
    positions: dict[int, int] = field(default_factory=dict)
    notes: list[Callable[[], None]] = field(default_factory=list)  # for the status, once committed


class ModelChangedError(Exception):
    """The model has been emptied, or replaced by one with other fields."""


class Shift:
    """One set of clients at work. The next transaction is gathered while the last commits."""

    def __init__(
        self, loop: Loop, reader: GroupReader, writer: Writer, committer: ThreadPoolExecutor,
        format: str, predictions: Topic, rejected: Topic,
    ) -> None:  # fmt: skip
        self.reader, self._writer, self._committer = reader, writer, committer
        self._loop, self._status, self._source = loop, loop.status, loop.settings.names.unlabeled
        self._predictions, self._rejected = predictions, rejected
        self._schema = loop.status.model.schema
        self._answerer = Answerer(self._schema, loop.settings.answering, format)
        self._gathering: _Transaction | None = None
        self._committing: Future[None] | None = None

    def step(self) -> None:
        if self._committing and self._committing.done():
            self._await_commit()
        # An empty poll would only take processor time from the commit.
        if self._gathering and self._committing and self.reader.drained():
            self._await_commit()
            # The fetch in hand is as old as that commit; the next has what came meanwhile.
            for records in self.reader.poll(0):
                self._gather(records)
        idle = True
        for records in self.reader.poll(0.002 if self._gathering else LONGEST_POLL):
            idle = False
            self._gather(records)
            if self._loop.stop.is_set():
                break
        if not self._committing and (idle or self.reader.drained()):
            self._submit()

    def forget(self) -> None:
        """Drop what a rebalance has made void, before the offsets are read again."""
        self._gathering = None
        self._await_commit()

    def finish(self) -> None:
        self._submit()
        self._await_commit()

    def _gather(self, chunk: Records) -> None:
        model, clock = self._status.model, self._status.clock
        if model.schema != self._schema:
            raise ModelChangedError
        for rows, scored in self._answerer(model, chunk.values):
            transaction = self._open()
            self._add(transaction, chunk.take(rows), scored)
            self._status.turn(self._loop.name)
            if clock() - transaction.began > _LONGEST_GATHERING:
                self._submit()
        if not chunk.size:  # only markers, or aborted records
            self._open().positions |= chunk.positions

    def _open(self) -> _Transaction:
        self._gathering = self._gathering or _Transaction(self._status.clock())
        return self._gathering

    def _add(self, transaction: _Transaction, records: Records, scored: Scored) -> None:
        if not scored.scores.classes:
            raise ModelChangedError
        status, message = self._status, self._answerer.message
        found, best = scored.cells.problems, scored.scores.best
        keys = answer_keys(self._predictions, self._source, records)
        answers = Outgoing(keys, self._answerer.write(scored, records.places), records.headers)
        scored.cells.reject(answers.too_large(self._predictions), problems.ANSWER_TOO_LARGE, 0)
        partitions, timestamps = records.places[0], records.timestamps
        if (bad := found != 0).any():
            refused, good = records.take(bad), ~bad
            transaction.batches += pack_rejections(
                self._rejected, self._source, refused, found[bad], message
            )
            transaction.notes.append(
                partial(status.note_rejections, "unlabeled", found[bad], refused.places, message)
            )
            answers, best = answers.take(good), best[good]
            partitions, timestamps = partitions[good], timestamps[good]
        transaction.batches += pack_beside(self._predictions, partitions, answers)
        transaction.notes.append(partial(status.note_answers, best, timestamps))
        transaction.positions |= records.positions

    def _submit(self) -> None:
        transaction, self._gathering = self._gathering, None
        self._await_commit()
        if transaction and self.reader.membership:
            self._committing = self._committer.submit(
                self._commit, transaction, self.reader.membership
            )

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
        self._loop.working()
        for note in transaction.notes:
            note()
