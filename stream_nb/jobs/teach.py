"""Writing labeled records for a running service, which then learns them like any others.

Nothing is written unless every record would count. To know that, the records are encoded for the
topic and then read back by the learner's own decoder.
"""

import time
import uuid
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from stream_nb import settings
from stream_nb.byte_strings import ByteStrings
from stream_nb.errors import BadRecordError
from stream_nb.formats import reasons
from stream_nb.formats.batch import HEADERS, KEY, TABLE_ROWS, TIMESTAMP, VALUE, ConsumerRecords
from stream_nb.formats.decoder import RecordDecoder
from stream_nb.formats.json import JsonFormat
from stream_nb.formats.times import read_times
from stream_nb.jobs.encoding import RecordEncoder, refuse_first
from stream_nb.jobs.send import Sender
from stream_nb.kafka.cluster import Cluster
from stream_nb.kafka.topics import Topics
from stream_nb.kafka.wire import ProducerRecords
from stream_nb.kafka.writer import Writer
from stream_nb.model.statistics import Examples
from stream_nb.service.watcher import find_again
from stream_nb.state import ModelState
from stream_nb.state.model_state import first_past_class_limit

_TRANSACTION_TIMEOUT = 30.0  # seconds for which a process that dies in a write holds readers up
_REQUEST_TIMEOUT = 10.0
_FURTHEST_AHEAD = 3_600_000  # milliseconds; by default, Kafka refuses a later timestamp


class Teacher:
    """For one thread. Each write has clients of its own, so none outlives an outage."""

    def __init__(self, cluster: Cluster, names: settings.TopicNames, state: ModelState) -> None:
        self._cluster, self._state, self.topic = cluster, state, names.labeled
        self._transactional_id = f"{names.name}-learn-{uuid.uuid4().hex}"
        # Of records that have been written, and may not have been learned yet:
        self._new_labels: set[str] = set()
        self._vector_lengths: dict[str, int] = {}

    def write(self, records: ByteStrings, key: str | None = None) -> None:
        """Write all of some JSON records, or none. `key` names the field that gives their keys.

        Raises BadRecordError or BrokerError.
        """
        schema, options = self._state.schema, self._state.options
        # A copy, since decoding fixes the length of a vector, and this request may yet fail.
        schema = replace(schema, lengths=self._vector_lengths | schema.lengths)
        given = RecordDecoder(schema, replace(options, format="json"))
        refuse_first(given(records).errors, given.message)
        timestamps = _timestamps(records)
        with Topics(self._cluster) as topics:
            topic = topics.with_settings(find_again(topics, self.topic))
        registry = self._cluster.registry(options.schema_registry)
        decoder = RecordDecoder(schema, options, registry=registry)
        key = key or (settings.KEY if options.keyed or topic.compacted else None)
        encoded = RecordEncoder(topic, decoder, registry)(records, key, timestamps)
        batch = decoder(_as_fetched(encoded))
        refuse_first(batch.errors, decoder.message)
        self._check_window(batch.labeled())
        labels = self._check_classes(batch.labeled())
        sender = Sender(self._cluster, topic)
        timeouts = _TRANSACTION_TIMEOUT, _REQUEST_TIMEOUT
        with Writer(self._cluster, self._transactional_id, *timeouts) as writer:
            sender.transact(writer, [sender.pack(encoded)])
        self._new_labels |= labels
        self._vector_lengths = schema.lengths

    def _check_window(self, examples: Examples) -> None:
        window, times = self._state.window, examples.times
        if not window or times is None:
            return
        with self._state.model.learning_lock:
            early, (_, late) = window.too_early(times), window.classes_after(examples)
        refuse_first(early.astype(np.int32) * reasons.TOO_EARLY, _about_time)
        for row in np.flatnonzero(late)[:1].tolist():
            message = f"the record is older than the window of {window.size}, and would not count"
            raise BadRecordError(row, "too_late", message)

    def _check_classes(self, examples: Examples) -> set[str]:
        """One class too many would halt every learner. Returns the labels that are new."""
        with self._state.model.learning_lock:
            learned, limit = set(self._state.labels), self._state.options.max_classes
        self._new_labels -= learned
        if (row := first_past_class_limit(examples, learned | self._new_labels, limit)) is not None:
            message = f"its label would make more than {limit:,} classes: raise --max-classes"
            raise BadRecordError(row, "too_many_classes", message)
        return set(examples.names) - learned


def _timestamps(records: ByteStrings) -> NDArray[np.int64]:
    """Each record's `_timestamp`, so that a correction can carry its original's; or else now."""
    columns = JsonFormat([settings.TIMESTAMP]).parse(records)
    times = read_times(columns, 0, in_milliseconds=True)
    absent, now = columns.errors == reasons.NO_TIME, int(time.time() * 1000)
    times[absent], columns.errors[absent] = now, 0
    columns.reject(times < 0, reasons.BAD_TIME)
    refuse_first(columns.errors, _about_time)
    for row in np.flatnonzero(times > now + _FURTHEST_AHEAD)[:1].tolist():
        raise BadRecordError(
            row, "future_time", "its _timestamp is over an hour ahead of the clock"
        )
    return times


def _about_time(error: int) -> str:
    return reasons.message(error, [settings.TIMESTAMP])


def _as_fetched(records: ProducerRecords) -> ConsumerRecords:
    parts = {KEY: records.keys, VALUE: records.values, HEADERS: records.headers}
    table, size = np.zeros((TABLE_ROWS, records.values.size), np.int64), 0
    table[TIMESTAMP] = records.timestamps
    for row, (data, starts, ends) in parts.items():
        table[row : row + 2], size = (starts + size, ends + size), size + len(data)
    return ConsumerRecords(np.concatenate([part.data for part in parts.values()]), table, {})
