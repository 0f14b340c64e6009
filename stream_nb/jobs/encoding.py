"""JSON records as a topic holds them: in its registered schema, or else in its format."""

from collections.abc import Callable, Sequence

import numpy as np
from numpy.typing import NDArray

from stream_nb.byte_strings import ByteStrings
from stream_nb.errors import BadRecordError, InputError
from stream_nb.formats import reasons
from stream_nb.formats.columns import NESTED, FieldPath
from stream_nb.formats.decoder import RecordDecoder
from stream_nb.formats.json import JsonFormat
from stream_nb.formats.schema_writer import SchemaWriter
from stream_nb.kafka.registry import SchemaRegistry
from stream_nb.kafka.topics import Topic
from stream_nb.kafka.wire import ProducerRecords


class RecordEncoder:
    def __init__(
        self,
        topic: Topic,
        decoder: RecordDecoder,
        registry: SchemaRegistry | None,
        kept: Sequence[str] = (),
    ) -> None:
        """`decoder` is the topic's reader. A schema must hold its fields, and those of `kept`."""
        self._topic, self._decoder, self.subject = topic, decoder, f"{topic.name}-value"
        self.schema_writer = None
        if registry and (latest := registry.latest(self.subject)):
            try:
                paths = [*decoder.paths, *map(FieldPath, kept)]
                self.schema_writer = SchemaWriter(registry, *latest, paths)
            except ValueError as error:
                message = f"cannot write in the schema of {self.subject}: {str(error)!r}"
                raise InputError(message) from None

    def __call__(
        self, records: ByteStrings, key: str | None, timestamps: NDArray[np.int64] | None = None
    ) -> ProducerRecords:
        """`key` is a field's name. Raises BadRecordError."""
        encoded, topic = ProducerRecords.of_values(self._values(records)), self._topic
        if timestamps is not None:
            encoded = encoded._replace(timestamps=timestamps)
        if key:
            encoded = encoded._replace(keys=_keys(records, key))
        for row in encoded.too_large(topic.batch_bytes).nonzero()[0].tolist():
            limit = f"max.message.bytes is {topic.batch_bytes:,}"
            raise BadRecordError(
                row, "too_large", f"it is larger than {topic.name} accepts ({limit})"
            )
        return encoded

    def _values(self, records: ByteStrings) -> ByteStrings:
        if self.schema_writer:
            return self.schema_writer(records, self.subject)
        errors = np.zeros(records.size, np.int32)
        values = self._decoder.format.from_json(records, errors)
        refuse_first(errors, self._decoder.message)
        return values


def refuse_first(errors: NDArray[np.int32], message: Callable[[int], str]) -> None:
    for row in errors.nonzero()[0][:1].tolist():
        error = int(errors[row])
        raise BadRecordError(row, reasons.name(error), message(error))


def _keys(records: ByteStrings, field: str) -> ByteStrings:
    """A string as UTF-8, and a number as JSON spells it."""
    columns = JsonFormat([field]).parse(records)
    keys = columns.strings(0, np.arange(records.size))
    for row in np.flatnonzero((keys.ends <= keys.starts) | (columns.spans[0, :, 0] == NESTED))[:1]:
        raise BadRecordError(int(row), "no_key", f"its key needs a string or a number in {field!r}")
    return keys
