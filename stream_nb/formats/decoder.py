"""The one way into a model: records in any format, to a `RecordBatch`."""

from collections.abc import Sequence
from itertools import accumulate, pairwise, starmap

import numpy as np

from stream_nb import limits
from stream_nb.byte_strings import ByteStrings, equal
from stream_nb.errors import UsageError
from stream_nb.features.batch import Features
from stream_nb.features.featuriser import Featuriser, FieldValues
from stream_nb.features.glossary import Glossary
from stream_nb.features.hashing import hash_bytes
from stream_nb.formats import reasons
from stream_nb.formats.advice import refine_errors
from stream_nb.formats.batch import ConsumerRecords, RecordBatch
from stream_nb.formats.columns import ABSENT, NESTED, Columns, FieldPath, Format
from stream_nb.formats.debezium import DebeziumEnvelope, reject_unavailable
from stream_nb.formats.images import ImageColumn
from stream_nb.formats.json import JsonFormat
from stream_nb.formats.lines import LineFormat
from stream_nb.formats.metadata import MetadataReader
from stream_nb.formats.msgpack import MsgpackFormat
from stream_nb.formats.numbers import read_numbers
from stream_nb.formats.registry import RegistryFormat
from stream_nb.formats.schemas import SchemaSource
from stream_nb.formats.times import read_dates, read_times, with_timestamps
from stream_nb.formats.tokens import read_tokens
from stream_nb.formats.vectors import read_vectors
from stream_nb.jit import Flags, Floats, Int32s, Ints, kernel
from stream_nb.model.statistics import Examples
from stream_nb.settings import KINDS, TIMESTAMP, WAS, WEIGHT, ReadOptions, Schema

FORMATS: dict[str, type[Format]] = {
    "json": JsonFormat,
    "msgpack": MsgpackFormat,
    "text": LineFormat,
}


class RecordDecoder:
    """Its columns are the schema's fields in canonical order, then the label, `_was` and `_weight`
    of labeled records and any time for a window, or the `extra` fields of unlabeled ones.
    """

    def __init__(
        self,
        schema: Schema,
        options: ReadOptions,
        labeled: bool = True,
        extra: Sequence[str] = (),
        registry: SchemaSource | None = None,
        skip_labeled: bool = False,
    ) -> None:
        """`registry` is the one that the options name. Only a topic's records need it.

        `skip_labeled` is for reading the unlabeled records of a topic that also has labeled ones.
        """
        if labeled and options.label in (*schema.names, WAS, WEIGHT):
            raise UsageError(f"{options.label!r} cannot be both the label and a field")
        self.schema, self.options, self._labeled = schema, options, labeled
        field = options.event_time if labeled and options.format == "text" else None
        if field and not (field in schema.names or field.startswith("_")):
            raise UsageError(f"a bare line has no place for the time {field!r}: use --format json")
        names, kinds = zip(*schema.canonical, strict=True)
        if labeled:
            extra = (options.label, WAS, WEIGHT, *filter(None, [options.event_time]))
        self.names: tuple[str, ...] = tuple(
            dict.fromkeys([*names, *extra, *[options.label] * skip_labeled])
        )
        self._skipped_label = self.names.index(options.label) if skip_labeled else None
        order = (*schema.names, options.label) if labeled else schema.names
        texts = set(schema.named("text"))
        self.paths = [FieldPath(name, name in texts) for name in self.names]
        self._uses_timestamps = labeled and options.needs_times and not options.event_time
        self._time_column = len(self.names) if self._uses_timestamps else None
        self.names += (TIMESTAMP,) * self._uses_timestamps
        if labeled and options.event_time:
            self._time_column = self.names.index(options.event_time)
        self._events = DebeziumEnvelope(self.paths) if options.envelope == "debezium" else None
        self._envelope = "connect" if self._events else options.envelope
        parsed = self._events.paths if self._events else self.paths
        self.format = FORMATS[options.format](parsed, order, labeled, self._envelope)
        self._registry, self._framed = registry, registry and RegistryFormat(registry, self.format)
        label = len(names) if labeled else self._skipped_label
        self._add_metadata = MetadataReader(self.paths, labeled, self._key_format, label)
        self._featurise = Featuriser(schema)
        self._is_scalar = np.isin(kinds, ["text", "category", "date"])
        edges = pairwise(accumulate(map(kinds.count, KINDS), initial=0))
        self._ranges = dict(zip(KINDS, starmap(range, edges), strict=True))
        self._classes = frozenset(options.classes or ())
        self._counts_rows = bool(options.window) and not options.needs_times

    def __call__(
        self, records: ConsumerRecords | ByteStrings, explain: bool = False
    ) -> RecordBatch:
        source = records if isinstance(records, ConsumerRecords) else None
        values = records.values if isinstance(records, ConsumerRecords) else records
        columns = self.read_fields(source) if source else self.format.parse(values)
        if self._events and not source:
            columns = self._events.unwrap(columns, np.ones(values.size, np.bool_))
        if self._events and not (source and self._labeled):  # only a learner has earlier values
            reject_unavailable(columns, len(self._is_scalar))
        batch = self.from_columns(columns, explain, source)
        if np.count_nonzero(batch.errors):
            refine_errors(values, batch.errors, self.options)
        return batch

    def read_fields(self, records: ConsumerRecords) -> Columns:
        """A topic's records as columns, before any feature is made."""
        if self.options.schema_registry:
            assert self._framed, "the options name a schema registry"
            columns = self._framed.parse(records.values, records.headers)
        else:
            columns = self.format.parse(records.values)
        if self._events:
            columns = self._events.unwrap(columns, records.keys.ends >= records.keys.starts)
        columns = self._add_metadata(columns, records)
        if self.options.keyed:
            self._mark_idle(columns, records)
        return with_timestamps(columns, records.timestamps) if self._uses_timestamps else columns

    def from_columns(
        self, columns: Columns, explain: bool = False, source: ConsumerRecords | None = None
    ) -> RecordBatch:
        glossary = Glossary() if explain else None
        features, too_long = self._featurise(self._field_values(columns), glossary)
        for column, rows in enumerate(too_long):
            if len(rows):
                columns.reject(rows, reasons.TOO_LONG, column)
        examples = self._examples(columns, features) if self._labeled else None
        if examples and source and self.options.keyed:
            unlabeled = columns.errors == reasons.NO_LABEL | len(self._is_scalar) << 8
            columns.errors[unlabeled] = reasons.OTHER_ROLE
        return RecordBatch(columns, features, examples, source, glossary)

    def message(self, error: int) -> str:
        message, (code, column) = reasons.message(int(error), self.names), reasons.split(int(error))
        if code == reasons.VECTOR_LENGTH and (
            length := self.schema.lengths.get(self.names[column])
        ):
            return f"{message}, which have {length:,} numbers"
        return message

    def _mark_idle(self, columns: Columns, source: ConsumerRecords) -> None:
        """Mark the records of a keyed topic that this reader has nothing to do with."""
        keys, values, label = source.keys, source.values, self._skipped_label
        if self._labeled or self._events or label is not None:
            tombstones = (values.ends == values.starts - 1) & (keys.ends >= keys.starts)
            columns.errors[tombstones] = reasons.DELETED
        if label is not None:
            columns.reject(
                columns.spans[label, :, 2] > columns.spans[label, :, 1], reasons.OTHER_ROLE
            )

    def _key_format(self, paths: list[FieldPath]) -> Format:
        plain = JsonFormat(paths, envelope=self._envelope)
        return RegistryFormat(self._registry, plain) if self._registry else plain

    def _field_values(self, columns: Columns) -> FieldValues:
        ranges, data, records = self._ranges, columns.data, len(columns.errors)
        present = np.empty((records, len(self._is_scalar)), np.bool_)
        bounds = np.empty((2, ranges["category"].stop, records), np.int64)
        _check_fields(columns, self._is_scalar, present, bounds)
        categories, numbers = None, np.empty((records, 0))
        if some := ranges["category"]:
            categories = ByteStrings(data, *(each[some.start :].ravel() for each in bounds))
        tokens = [read_tokens(columns, column) for column in ranges["tokens"]]
        if some := ranges["number"]:
            numbers = read_numbers(columns, some)
            present[:, some.start :] = ~np.isnan(numbers)
        texts = [ByteStrings(data, bounds[0, at], bounds[1, at]) for at in ranges["text"]]
        images = [ImageColumn(columns, column).pixels for column in ranges["image"]]
        vectors, dates = [], []
        for column in ranges["date"]:
            dates.append(read_dates(columns, column))
            present[:, column] = ~np.isnan(dates[-1])
        for column in ranges["vector"]:
            vectors.append(self._vectors(columns, column))
            present[:, column] = vectors[-1].any(axis=1)
        return FieldValues(texts, tokens, images, vectors, categories, dates, numbers, present)

    def _vectors(self, columns: Columns, column: int) -> Floats:
        teaching = np.zeros(len(columns.errors), np.bool_)
        if self._labeled:
            _, starts, ends = columns.spans[len(self._is_scalar)].T
            teaching = ends > starts
        return read_vectors(columns, column, self.names[column], self.schema.lengths, teaching)

    def _examples(self, columns: Columns, features: Features) -> Examples:
        records, label = len(columns.errors), len(self._is_scalar)
        codes, bounds = np.empty((2, records), np.int32), np.empty((2, 2 * records), np.int64)
        distinct = ByteStrings(columns.data, bounds[0], bounds[1])
        slots = np.zeros(4 << records.bit_length(), np.int32)
        count, weighted = _encode_labels(columns, label, slots, codes, distinct)
        view = columns.data.data
        names = [str(view[start:end], "utf-8") for start, end in bounds[:, :count].T.tolist()]
        if self._classes:
            other = np.array([name not in self._classes for name in names] + [False])
            for offset, used in enumerate(codes):
                columns.reject(other[used], reasons.OTHER_CLASS, label + offset)
        weights = read_weights(columns, label + 2) if weighted else np.ones(records, np.int64)
        if self._counts_rows and (takes_back := (weights < 0) | (codes[1] >= 0)).any():
            columns.reject(takes_back, reasons.NO_ORIGINAL)
        times, column = None, self._time_column
        if column is not None and column < len(columns.spans):  # only a topic has timestamps
            times = read_times(columns, column, self._uses_timestamps)
        examples = Examples(features, names, codes[0], codes[1], weights, times=times)
        if np.count_nonzero(columns.errors):
            examples.leave_out(columns.errors != 0)
        return examples


def read_weights(columns: Columns, column: int) -> Ints:
    given = read_numbers(columns, range(column, column + 1), reasons.BAD_WEIGHT)[:, 0]
    given[np.isnan(given)] = 1
    bad = (np.abs(given) > limits.WEIGHT) | (given != np.floor(given))
    columns.reject(bad, reasons.BAD_WEIGHT, column)
    return np.where(bad, 0, given).astype(np.int64)


@kernel
def _check_fields(columns: Columns, is_scalar: Flags, present: Flags, bounds: Ints) -> None:
    """Mark the fields that have a value, and reject a record that names none, or has a list for
    one value. bounds[start or end, field, record] gets the spans of the records that are left.

    An empty value adds no evidence, but shows that the record is meant for this model.
    """
    for row in range(len(present)):
        error, named = columns.errors[row], False
        for field in range(len(is_scalar)):
            value_type, start, end = columns.spans[field, row]
            named |= value_type != ABSENT
            present[row, field] = end > start
            if value_type == NESTED and is_scalar[field] and not error:
                error = reasons.in_column(reasons.NOT_SCALAR, field)
            if field < bounds.shape[1]:
                bounds[0, field, row], bounds[1, field, row] = start, start if error else end
        columns.errors[row] = error if error or named else reasons.NO_FIELDS


@kernel
def _encode_labels(
    columns: Columns, label: int, slots: Int32s, codes: Int32s, distinct: ByteStrings
) -> tuple[int, bool]:
    """List the `distinct` labels, and fill codes[label or _was, record] with indices into them.

    Returns how many there are, and whether any record has a weight. `slots` is a hash table of
    indices plus one.
    """
    data, errors, count, weighted = columns.data, columns.errors, 0, False
    for row in range(len(errors)):
        weighted |= columns.spans[label + 2, row, 0] != ABSENT
        for offset in range(2):
            value_type, start, end = columns.spans[label + offset, row]
            codes[offset, row] = -1
            if errors[row]:
                continue
            if value_type == NESTED or end - start > limits.LABEL_BYTES:
                errors[row] = reasons.in_column(reasons.BAD_LABEL, label + offset)
            elif end > start:
                slot = hash_bytes(data, start, end) & len(slots) - 1
                while slots[slot] and not equal(data, start, end, distinct, slots[slot] - 1):
                    slot = slot + 1 & len(slots) - 1
                if not slots[slot]:
                    distinct.starts[count], distinct.ends[count] = start, end
                    slots[slot] = count = count + 1
                codes[offset, row] = slots[slot] - 1
            elif not offset:
                errors[row] = reasons.in_column(reasons.NO_LABEL, label)
    return count, weighted
