"""Writing pairs, erasures and rejections, in transactions with the offsets that they come from."""

import logging
from collections import Counter
from collections.abc import Iterable

import numpy as np

from stream_nb.formats import reasons
from stream_nb.formats.batch import ConsumerRecords
from stream_nb.jit import Int32s
from stream_nb.jobs.join.pairs import Erasures, Expired, Outcome, Pairs, Unmatched
from stream_nb.jobs.join.progress import STREAMS, JoinProgress
from stream_nb.jobs.join.status import JoinStatus
from stream_nb.kafka.outgoing import pack_by_key, pack_rejections
from stream_nb.kafka.reader import outside_group
from stream_nb.kafka.topics import Topic
from stream_nb.kafka.wire import ProducerRecords
from stream_nb.kafka.writer import Writer

log = logging.getLogger(__name__)


class Output:
    def __init__(
        self, writer: Writer, topics: dict[str, Topic], progress: JoinProgress, status: JoinStatus
    ) -> None:
        self._writer, self._topics, self._progress, self._status = writer, topics, progress, status
        # A key belongs to its partition, so partitions that were added later stay unused.
        self._labeled = topics["labeled"]._replace(partitions=progress.partitions)
        self._uncommitted: Counter[str] = Counter()
        self._said: set[tuple[str, int]] = set()

    @property
    def is_empty(self) -> bool:
        return not self._uncommitted.total()

    def write(self, stream: str, outcomes: Iterable[Outcome]) -> None:
        for outcome in outcomes:
            match outcome:
                case Pairs(records, causes):
                    large = records.too_large(self._labeled.batch_bytes)
                    errors = np.full(large.sum(), reasons.PAIR_TOO_LARGE, np.int32)
                    self.reject(stream, causes.take(large), errors)
                    self._send("pairs", records.take(~large))
                case Erasures(labels):
                    tombstones = ProducerRecords.of_tombstones(labels.keys, labels.timestamps)
                    large = tombstones.too_large(self._labeled.batch_bytes)  # so is in no pair
                    self._send("erasures", tombstones.take(~large))
                case Unmatched(labels, errors):
                    self._publish("labels", labels, errors)
                    self._uncommitted["unmatched"] += labels.size
                case Expired(inputs):
                    self._uncommitted["expired"] += inputs

    def reject(
        self,
        stream: str,
        records: ConsumerRecords,
        errors: Int32s,
        columns: tuple[str, ...] = ("",),
    ) -> None:
        if records.size:
            self._publish(stream, records, errors, columns)
            self._status.count_rejections(stream, records, errors, columns)

    def _publish(
        self,
        stream: str,
        records: ConsumerRecords,
        errors: Int32s,
        columns: tuple[str, ...] = ("",),
    ) -> None:
        """The log gets the first record of each reason."""
        source, rejected = self._topics[stream].name, self._topics["rejected"]
        if records.size:
            self._writer.send(pack_rejections(rejected, source, records, errors, columns))
        for error, row in zip(*np.unique(errors, return_index=True), strict=True):
            if (stream, error) not in self._said:
                self._said.add((stream, error))
                partition, offset = records.locations[:, row]
                log.warning(
                    f"{source} partition {partition} offset {offset}: "
                    f"{reasons.message(error, columns)}. All such records go to {rejected.name}"
                )

    def commit(self) -> None:
        """Kafka first: a state file that is behind is only filled up."""
        for role in STREAMS:
            commits, membership = self._progress.commits(role), outside_group(self._progress.group)
            self._writer.send_offsets(self._topics[role].name, commits, membership)
        self._writer.commit()
        self._progress.save()
        self._status.totals.update(self._uncommitted)
        self._uncommitted.clear()

    def _send(self, kind: str, records: ProducerRecords) -> None:
        if records.keys.size:
            self._writer.send(pack_by_key(self._labeled, records))
            self._uncommitted[kind] += records.keys.size
