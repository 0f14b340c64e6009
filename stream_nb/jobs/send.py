"""Sending sources to a topic. Each record is first checked as the service will read it."""

import contextlib
import itertools
import logging
import pickle
import random
import tempfile
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from pathlib import Path
from typing import IO

from stream_nb import sources
from stream_nb.byte_strings import ByteStrings
from stream_nb.errors import (
    BadRecordError,
    BrokerError,
    InputError,
    OutageError,
    StreamNBError,
    UnknownOutcomeError,
    UsageError,
)
from stream_nb.formats.decoder import RecordDecoder
from stream_nb.jobs.encoding import RecordEncoder
from stream_nb.jobs.inputs import Inputs, Progress, check_unlabeled, labeled_batches
from stream_nb.kafka.cluster import Cluster
from stream_nb.kafka.outgoing import PackedBatch, pack, pack_by_key
from stream_nb.kafka.provision import is_compacted, open_topic, warn_of_loss
from stream_nb.kafka.topics import Topic, Topics
from stream_nb.kafka.wire import ProducerRecords
from stream_nb.kafka.writer import Writer
from stream_nb.service.service import stable_id
from stream_nb.settings import ReadOptions, Schema, TopicNames
from stream_nb.sources import Rows
from stream_nb.state import SnapshotStore

_LONGEST_TRANSACTION = 900  # seconds; what a broker allows by default
_SLOWEST = 200_000  # bytes a second that a transaction's timeout allows for

log = logging.getLogger(__name__)


def send(
    cluster: Cluster,
    names: TopicNames,
    store: SnapshotStore,
    inputs: Inputs,
    key: str | None = None,
) -> tuple[int, str]:
    """Returns how many records were sent, and to which topic. `key` is a field's name."""
    stored, labeled = store.load_if_present(), inputs.options.labeled
    stored = None if stored and stored.coverage.all_rejected else stored
    schema, options = inputs.configuration(stored)
    if stored and stored.statistics.records:
        fields, label = stored.statistics.schema, stored.options.label
        if (labeled and options.label != label) or not set(schema.names) <= set(fields.names):
            log.warning(
                f"{store} reads {fields} --label {label}; a service that runs on it will ignore "
                "other fields, and reject records that lack its own"
            )
    with Topics(cluster) as topics:
        if labeled:
            is_new = inputs.overrides.keyed is None and (not stored or stored.coverage.is_blank)
            topic, options = _open_labeled(topics, names, options, is_new, key)
        else:
            topic = open_topic(topics, names, "unlabeled", reading=False)
    kept = inputs.options.keep
    if key and key not in (*schema.names, options.label):
        inputs = replace(inputs, options=replace(inputs.options, keep=(*inputs.options.keep, key)))
    decoder, sender = RecordDecoder(schema, options, labeled), Sender(cluster, topic)
    checked = _checked(inputs.read(schema, options, "checking"), schema, options, labeled)
    registry = cluster.registry(options.schema_registry)
    encoder = RecordEncoder(topic, decoder, registry, kept)
    if registry and not encoder.schema_writer:
        log.info(
            "the schema registry has no subject %s, so records go with no schema", encoder.subject
        )
    chunks = (_encoded(rows, encoder, key) for rows in checked)
    if list(inputs.names) == ["-"]:
        return sender.stream(chunks), topic.name
    work = [topic.name, Path.cwd(), inputs.options.query, *map(sources.shown, inputs.names)]
    transactional_id = f"{names.name}-send-{stable_id(repr(work))}"
    if not (sent := sender.send_atomically(chunks, transactional_id, inputs.progress)):
        raise inputs.empty_error()
    return sent, topic.name


def _open_labeled(
    topics: Topics, names: TopicNames, options: ReadOptions, is_new: bool, key: str | None
) -> tuple[Topic, ReadOptions]:
    """The topic, and how it will be read. Keys make a new model's new topic a keyed one."""
    options.check_for_topic()
    exists = topics.find(names.labeled)
    if is_new and (is_compacted(topics, names.labeled) if exists else key):
        options = replace(options, keyed=True)
    if options.keyed and not (key or exists):
        raise UsageError("each record of a keyed topic needs a key: give --key FIELD")
    topic = open_topic(topics, names, "labeled", reading=False, options=options)
    if options.keyed and not exists:
        log.info("%s is compacted, so only the latest record of each key counts", topic.name)
    elif key and not options.keyed:
        log.warning("a record replaces its key's earlier one only in a model made with --keyed")
    warn_of_loss(topics, topic.name, options)
    return topic, options


def _checked(
    chunks: Iterable[Rows], schema: Schema, options: ReadOptions, labeled: bool
) -> Iterator[Rows]:
    if labeled:
        yield from (rows for rows, _ in labeled_batches(chunks, schema, options))
        return
    decoder = RecordDecoder(schema, replace(options, format="json"), labeled=False)
    for rows in chunks:
        check_unlabeled(rows, decoder(ByteStrings.of_lines(rows.jsonl)), decoder)
        yield rows


def _encoded(rows: Rows, encoder: RecordEncoder, key: str | None) -> ProducerRecords:
    try:
        return encoder(ByteStrings.of_lines(rows.jsonl), key)
    except BadRecordError as error:
        raise InputError(f"{rows.where(error.row)}: {error}") from None


def _set_aside(batches: list[PackedBatch], spool: IO[bytes]) -> None:
    try:
        pickle.dump(batches, spool)
        spool.flush()
    except OSError as error:
        with contextlib.suppress(OSError):
            spool.close()  # it would fail again on leaving its block, and hide this
        raise StreamNBError(
            f"nothing was sent: the records wait in {tempfile.gettempdir()} until all are checked "
            f"({error.strerror}); set TMPDIR to a folder with room for them"
        ) from error


class Sender:
    def __init__(self, cluster: Cluster, topic: Topic) -> None:
        self._cluster, self._topic = cluster, topic
        self._partitions = itertools.count(random.randrange(topic.partitions))

    def stream(self, chunks: Iterable[ProducerRecords]) -> int:
        sent = 0
        with Writer(self._cluster, request_timeout=60) as writer:
            for records in chunks:
                writer.send(self.pack(records))
                writer.flush()
                sent += records.values.size
        return sent

    def send_atomically(
        self, chunks: Iterable[ProducerRecords], transactional_id: str, progress: Progress
    ) -> int:
        """One transaction. An open one holds readers up, so all is read and checked before it.

        The id is the same for a retry, whose start then aborts what a killed attempt left open.
        """
        with tempfile.TemporaryFile() as spool:
            sent = 0
            for records in chunks:
                _set_aside(self.pack(records), spool)
                sent += records.values.size
            size = spool.tell()
            spool.seek(0)
            timeout = min(60 + size / _SLOWEST, _LONGEST_TRANSACTION)

            def batches(show: Callable[[float], None]) -> Iterator[list[PackedBatch]]:
                while spool.tell() < size:
                    yield pickle.load(spool)
                    show(spool.tell() / size)

            with (
                Writer(self._cluster, transactional_id, timeout, request_timeout=45) as writer,
                progress("sending") as show,
            ):
                self.transact(writer, batches(show))
        with contextlib.suppress(BrokerError), Topics(self._cluster) as topics:
            topics.await_markers(writer.ends)
        return sent

    def transact(self, writer: Writer, chunks: Iterable[list[PackedBatch]]) -> None:
        """Write and commit. An error says whether anything may have been sent."""
        with writer.aborting_on_error("nothing was sent"):
            for batches in chunks:
                writer.send(batches)
            writer.flush()
        try:
            writer.commit()
        except OutageError as error:
            raise UnknownOutcomeError(
                f"{error}. Either all records were sent or none: look at {self._topic.name} "
                "before you send them again"
            ) from error

    def pack(self, records: ProducerRecords) -> list[PackedBatch]:
        """A chunk with no keys is spread, so that replicas share even a small file."""
        keys, values, parts = records.keys, records.values, min(self._topic.partitions, 16)
        if (keys.ends >= keys.starts).any():
            return pack_by_key(self._topic, records)
        size = max(-(-values.size // parts), 1)
        return [
            batch
            for start in range(0, values.size, size)
            for batch in pack(
                self._topic, next(self._partitions), records.take(slice(start, start + size))
            )
        ]
