"""Taking back labeled records, by writing their opposites to the topic in one transaction."""

import logging
from collections import Counter
from collections.abc import Iterator

import numpy as np

from stream_nb.byte_strings import ByteStrings
from stream_nb.errors import BrokerError, OutageError
from stream_nb.formats.batch import ConsumerRecords
from stream_nb.jit import Ints
from stream_nb.jobs.inputs import Progress, no_progress
from stream_nb.jobs.selection import RETRACTS, Chosen, Condition, Selection, fingerprints, keys_of
from stream_nb.kafka.cluster import Cluster
from stream_nb.kafka.outgoing import PackedBatch, own_timestamps, pack_copartitioned, with_header
from stream_nb.kafka.provision import for_new_model, missing_topic
from stream_nb.kafka.reader import Reader
from stream_nb.kafka.topics import Topics
from stream_nb.kafka.wire import ProducerRecords
from stream_nb.kafka.writer import Writer
from stream_nb.settings import TIMESTAMP, WEIGHT, Overrides, TopicNames
from stream_nb.state import SnapshotStore
from stream_nb.state.offsets import Position

_ATTEMPTS = 5
_LONGEST_TRANSACTION = 900  # seconds; what a broker allows by default
_SLOWEST = 5_000  # offsets a second that a transaction's timeout allows for

log = logging.getLogger(__name__)


class Retraction:
    """The topic is read twice: once to choose, and once to copy. So only offsets are in memory."""

    def __init__(
        self,
        cluster: Cluster,
        names: TopicNames,
        store: SnapshotStore,
        overrides: Overrides,
        condition: Condition,
    ) -> None:
        self._cluster, self._name, self._store = cluster, names.name, store
        stored = store.load_if_present()
        known = stored.configuration if stored and not stored.coverage.all_rejected else None
        self._is_told = known is not None or overrides.keyed is not None
        with Topics(cluster) as topics:
            if not (topic := topics.find(names.labeled)):
                raise missing_topic(names.labeled, topics.names(), "check --name")
            self._topic = topic = topics.with_settings(topic)
            overrides = overrides if known else for_new_model(overrides, topics, topic.name)
            stamps = topics.settings(topic.name).get("message.timestamp.type")
            starts = topics.starts(topic)
            self._positions = topics.at_time(topic, condition.since) if condition.since else starts
        schema, options = overrides.apply(known)
        if stamps == "LogAppendTime" and (
            TIMESTAMP in (*schema.names, options.event_time)
            or (options.window and not options.event_time)
        ):
            raise BrokerError(
                f"{topic.name} has message.timestamp.type=LogAppendTime, so a retraction would not "
                "carry its original's timestamp, which the model reads"
            )
        if not topic.compacted and any(0 < starts[p] == at for p, at in self._positions.items()):
            log.warning("%s has lost its oldest records, which cannot be taken back", topic.name)
        self._keyed = options.keyed
        registry = cluster.registry(options.schema_registry)
        self._selection = Selection(condition, schema, options, registry)

    def run(self, write: bool, progress: Progress = no_progress) -> Counter[str]:
        """Returns how many records of each class are taken back, or would be."""
        with Topics(self._cluster) as topics:
            chosen = self._choose(topics.ends(self._topic), progress)
            self._selection.report()
            if self._selection.has_keys and not (self._keyed or self._is_told):
                log.warning(
                    "there is no %s to say whether the model is keyed: if it is, give --keyed",
                    self._store,
                )
            if not write:
                return chosen.classes
            starts, ends = _span(chosen)
            offsets = sum(ends.values()) - sum(starts.values())
            timeout = min(60 + offsets / _SLOWEST, _LONGEST_TRANSACTION)
            for _ in range(_ATTEMPTS):
                # One id for every run, so that this one ends any other before it reads on.
                with Writer(self._cluster, f"{self._name}-retract", timeout, 45) as writer:
                    chosen = self._choose(topics.high_watermarks(self._topic), no_progress)
                    if self._write(topics, writer, chosen, progress):
                        return chosen.classes
        raise BrokerError(
            "nothing was taken back: new records keep coming for keys that match, and a tombstone "
            "would erase them too. Stop their producer, or give --until"
        )

    def _choose(self, ends: dict[int, int], progress: Progress) -> Chosen:
        """Read on from where the last call ended."""
        for records in self._read(self._positions, ends, progress, "reading"):
            self._selection.add(records)
        self._positions = {p: max(at, ends[p]) for p, at in self._positions.items()}
        return self._selection.chosen()

    def _write(self, topics: Topics, writer: Writer, chosen: Chosen, progress: Progress) -> bool:
        """Returns False, with nothing written, if a chosen key has had a new record meanwhile."""
        places = chosen.offsets * self._topic.partitions + chosen.partitions
        order = places.argsort()
        places, weights = np.append(places[order], -1), chosen.weights[order]
        with writer.aborting_on_error("nothing was taken back"):
            for records in self._read(*_span(chosen), progress, "taking back"):
                own = records.locations[1] * self._topic.partitions + records.locations[0]
                rows = places[:-1].searchsorted(own)
                found = places[rows] == own
                writer.send(self._opposites(records.take(found), weights[rows[found]]))
            writer.flush()
            if not self._topic.is_still(topics.find(self._topic.name)):
                raise BrokerError(f"{self._topic.name} has changed meanwhile: try again")
            if self._is_overtaken(writer):
                writer.abort()
                return False
        try:
            writer.commit()
        except OutageError as error:
            raise BrokerError(f"{error}. All was taken back or nothing: run it again") from error
        topics.await_markers(writer.ends)
        return True

    def _opposites(self, records: ConsumerRecords, weights: Ints) -> Iterator[PackedBatch]:
        """A tombstone for a record that goes by its key, and else a copy with the opposite weight.

        Both have the original's timestamp.
        """
        has_key = records.keys.ends >= records.keys.starts
        by_key = has_key & self._keyed
        erased, copied = records.take(by_key), records.take(~by_key)
        if copied.size and self._topic.compacted:
            raise BrokerError(
                f"{self._topic.name} is compacted, so it cannot hold a record and its opposite: "
                "only a keyed model's records with keys can be taken back there"
            )
        headers = with_header(copied.headers, WEIGHT, _decimal(-weights[~by_key]))
        headers = with_header(headers, RETRACTS, _decimal(fingerprints(copied)))
        copies = ProducerRecords(copied.keys, copied.values, headers, own_timestamps(copied))
        for row in np.flatnonzero(copies.too_large(self._topic.batch_bytes))[:1]:
            partition, offset = copied.locations[:, row]
            raise BrokerError(
                f"the copy of partition {partition} offset {offset} is larger than "
                f"{self._topic.name} accepts: raise its max.message.bytes"
            )
        tombstones = ProducerRecords.of_tombstones(erased.keys, own_timestamps(erased))
        yield from pack_copartitioned(self._topic, copied.locations[0], copies)
        yield from pack_copartitioned(self._topic, erased.locations[0], tombstones)

    def _is_overtaken(self, writer: Writer) -> bool:
        """Whether a chosen key has a new record ahead of, or among, our tombstones."""
        if not (keys := self._selection.keys):
            return False
        ends = {partition: end for (_, partition), end in writer.ends.items()}
        starts = {partition: Position(self._positions[partition]) for partition in ends}
        with Reader(self._cluster, self._topic.name, starts, ends, "read_uncommitted") as reader:
            for records in reader.to_end():
                is_new = records.values.ends >= records.values.starts
                is_new &= records.keys.ends >= records.keys.starts
                if not keys.keys().isdisjoint(keys_of(records.take(is_new))):
                    return True
        return False

    def _read(
        self, starts: dict[int, int], ends: dict[int, int], progress: Progress, doing: str
    ) -> Iterator[ConsumerRecords]:
        done, total = 0, sum(ends[partition] - at for partition, at in starts.items())
        positions = {partition: Position(at) for partition, at in starts.items()}
        with (
            Reader(self._cluster, self._topic.name, positions, ends) as reader,
            progress(doing) as show,
        ):
            for records in reader.to_end():
                yield records
                show((done := done + records.size) / max(total, 1))


def _span(chosen: Chosen) -> tuple[dict[int, int], dict[int, int]]:
    """In each partition, the first chosen offset and the one after the last."""
    offsets = {p: chosen.offsets[chosen.partitions == p] for p in set(chosen.partitions.tolist())}
    starts = {partition: int(own[0]) for partition, own in offsets.items()}
    return starts, {partition: int(own[-1]) + 1 for partition, own in offsets.items()}


def _decimal(numbers: Ints) -> ByteStrings:
    return ByteStrings.of([b"%d" % each for each in numbers.tolist()])
