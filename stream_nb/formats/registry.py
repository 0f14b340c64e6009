"""Records in Confluent's framing, which names each one's schema in a registry.

    byte 0, then an id in 4 bytes, big-endian        byte 1, then a GUID in 16 bytes

Either starts the record, or is the value of a header, which wins. Protobuf's message indexes
follow it in the same place.
"""

import logging
import weakref
from collections.abc import Callable
from typing import NamedTuple, override
from uuid import UUID

import numpy as np

from stream_nb import limits
from stream_nb.byte_strings import ByteStrings, copy, equal
from stream_nb.features.hashing import hash_bytes
from stream_nb.formats import reasons
from stream_nb.formats.avro import AvroTranscoder
from stream_nb.formats.columns import Columns, Format, Part
from stream_nb.formats.json import JsonFormat
from stream_nb.formats.protobuf import ProtobufTranscoder
from stream_nb.formats.schemas import RegisteredSchema, SchemaId, SchemaSource, Wanted
from stream_nb.formats.varints import read_sized, read_zigzag, write_zigzag
from stream_nb.jit import Bytes, Flags, Int32s, Ints, inlined, kernel

SCHEMA_HEADER = "__value_schema_id"
_HEADER = ByteStrings.of([SCHEMA_HEADER.encode()])
_UNFRAMED, _BAD_FRAME = -1, -2

type _Transcode = Callable[[ByteStrings, Int32s], ByteStrings]

log = logging.getLogger(__name__)


class DecodedRecords(NamedTuple):
    json: ByteStrings  # empty for a record that is not framed, or has an error
    errors: Int32s  # 0 for one that is not framed. A JSON payload has not been checked yet
    codes: Int32s  # [record] -> an index into `schemas`, or a negative number
    schemas: list[RegisteredSchema | None]  # None for an unknown id

    @property
    def framed(self) -> Flags:
        return np.asarray(self.codes != _UNFRAMED)

    def schema_types(self) -> list[str | None]:
        """AVRO, PROTOBUF or JSON for each record, or None if it has no known schema."""
        types = [schema and schema.type for schema in self.schemas] + [None, None]
        return [types[code] for code in self.codes.tolist()]


class _Frames(NamedTuple):
    codes: Int32s  # [record] -> an index into `distinct`, _UNFRAMED or _BAD_FRAME
    distinct: ByteStrings  # the ids, each with its first byte
    indexes: ByteStrings  # what follows an id in a header
    payloads: ByteStrings


class RegistryDecoder:
    """Turns framed records into JSON that holds at least the wanted paths."""

    def __init__(self, registry: SchemaSource, wanted: Wanted = None) -> None:
        self._registry, self._wanted = registry, wanted
        self._transcoders: dict[SchemaId, _Transcode] = {}
        self._unknown: set[SchemaId] = set()
        self._asked_for: Callable[[], Bytes | None] = lambda: None

    def decode(self, values: ByteStrings, headers: ByteStrings | None = None) -> DecodedRecords:
        """`headers` are as on the wire, in the buffer of `values`. Raises RegistryOutageError."""
        errors = np.zeros(values.size, np.int32)
        frames = _read_frames(values, headers, errors)
        ids = [_schema_id(frame) for frame in frames.distinct.tolist()]
        schemas = self._look_up(ids, values.data)
        known = [code for code, schema in enumerate(schemas) if schema]
        if len(known) < len(ids):
            is_unknown = np.array([not schema for schema in schemas] + [False, False])
            errors[is_unknown[frames.codes]] = reasons.UNKNOWN_SCHEMA

        def transcode(code: int, rows: Ints | slice) -> ByteStrings:
            schema, payloads, some = schemas[code], frames.payloads.take(rows), errors[rows]
            assert schema
            indexes = frames.indexes.take(rows)
            if schema.type == "PROTOBUF" and (indexes.ends > indexes.starts).any():
                payloads = _joined(indexes, payloads)
            json = self._transcoder(ids[code], schema)(payloads, some)
            errors[rows] = some
            return json

        if known == [0] and not frames.codes.any():
            return DecodedRecords(transcode(0, slice(None)), errors, frames.codes, schemas)
        order = np.argsort(frames.codes, kind="stable")
        edges = np.searchsorted(frames.codes[order], np.arange(len(ids) + 1))
        groups = {code: order[edges[code] : edges[code + 1]] for code in known}
        json = _gathered(values.size, [(rows, transcode(c, rows)) for c, rows in groups.items()])
        return DecodedRecords(json, errors, frames.codes, schemas)

    def _look_up(self, ids: list[SchemaId], data: Bytes) -> list[RegisteredSchema | None]:
        """An unknown id stays so only for the records that were fetched together with it."""
        if self._asked_for() is not data:
            self._asked_for, self._unknown = weakref.ref(data), set()
        found = self._registry.schemas([id for id in ids if id not in self._unknown])
        self._unknown.update(id for id in ids if id not in found)
        return [found.get(id) for id in ids]

    def _transcoder(self, id: SchemaId, schema: RegisteredSchema) -> _Transcode:
        if id not in self._transcoders:
            try:
                self._transcoders[id] = _make_transcoder(schema, self._wanted)
            except ValueError as error:
                log.error("records of schema %s are rejected: %r", id, str(error)[:300])
                self._transcoders[id] = _reject
        return self._transcoders[id]


class RegistryFormat(Format):
    """Reads framed records as the registry says, and the others in a `plain` format."""

    def __init__(self, registry: SchemaSource, plain: Format) -> None:
        super().__init__(plain.paths)
        self._decoder = RegistryDecoder(registry, frozenset(plain.names))
        self._plain, self._json = plain, JsonFormat(plain.paths, envelope=plain.envelope)

    @override
    def parse(self, values: ByteStrings, headers: ByteStrings | None = None) -> Columns:
        decoded = self._decoder.decode(values, headers)
        json, errors, others = decoded.json, decoded.errors, np.flatnonzero(~decoded.framed)
        if len(others) == values.size:
            return self._plain.parse(values)
        errors[others] = reasons.EMPTY  # so that they are passed over
        columns = self._json.scan(json, errors, int((json.ends - json.starts).sum()))
        if not len(others):
            return columns
        plain = self._plain.parse(values.take(others))
        columns.errors[others] = plain.errors
        return columns.filled([Part(plain, range(len(plain.spans)), others)])


def frame_of(id: int) -> bytes:
    return b"\0" + id.to_bytes(4)


def without_schema_header(headers: ByteStrings) -> ByteStrings:
    """Headers for a record with a new value, which the old value's schema would misdescribe."""
    sizes = headers.ends - headers.starts
    if sizes.max(initial=0) <= len(_HEADER.data):
        return headers
    out = ByteStrings(np.empty(sizes.sum(), np.uint8), *np.empty((2, headers.size), np.int64))
    _drop_header(headers, _HEADER, out)
    return out


def _schema_id(frame: bytes) -> SchemaId:
    return UUID(bytes=frame[1:]) if frame[0] else int.from_bytes(frame)


def _make_transcoder(schema: RegisteredSchema, wanted: Wanted) -> _Transcode:
    match schema.type:
        case "AVRO":
            return AvroTranscoder(schema, wanted)
        case "PROTOBUF":
            return ProtobufTranscoder(schema, wanted)
        case "JSON":
            return lambda payloads, _: payloads
    raise ValueError(f"its type, {schema.type}, is not Avro, Protobuf or JSON")


def _reject(payloads: ByteStrings, errors: Int32s) -> ByteStrings:
    errors[:] = reasons.BAD_SCHEMA
    return payloads._replace(ends=payloads.starts)


def _read_frames(values: ByteStrings, headers: ByteStrings | None, errors: Int32s) -> _Frames:
    spans = np.zeros((3, 2, values.size), np.int64)
    frames = _Frames(np.empty_like(errors), *(ByteStrings(values.data, *each) for each in spans))
    slots = np.zeros(2 << values.size.bit_length(), np.int32)
    count = _find_frames(values, headers or values.take(slice(0)), _HEADER, slots, frames, errors)
    return frames._replace(distinct=frames.distinct.take(slice(count)))


def _joined(*parts: ByteStrings) -> ByteStrings:
    """Each record's parts, one after the other, in a buffer that holds nothing else."""
    sizes = sum(part.ends - part.starts for part in parts)
    ends = np.cumsum(sizes)
    out = ByteStrings(np.empty(ends[-1], np.uint8), ends - sizes, ends - sizes)
    for part in parts:
        _append(part, out)
    return out


def _gathered(records: int, parts: list[tuple[Ints, ByteStrings]]) -> ByteStrings:
    """Strings in one buffer, with each part's at its own rows."""
    sizes = np.zeros(records, np.int64)
    for rows, part in parts:
        sizes[rows] = part.ends - part.starts
    ends = sizes.cumsum()
    out = ByteStrings(np.empty(sizes.sum(), np.uint8), ends - sizes, ends)
    for rows, part in parts:
        _append(part, ByteStrings(out.data, out.starts[rows], out.starts[rows]))
    return out


@kernel
def _append(part: ByteStrings, out: ByteStrings) -> None:
    for row in range(len(part.starts)):
        out.ends[row] = copy(part.data, part.starts[row], part.ends[row], out.data, out.ends[row])


@kernel
def _find_frames(
    values: ByteStrings,
    headers: ByteStrings,
    name: ByteStrings,
    slots: Int32s,
    out: _Frames,
    errors: Int32s,
) -> int:
    """Returns how many distinct ids there are. `slots` is a hash table of their codes plus one."""
    data, distinct, count, code = values.data, out.distinct, 0, -1
    for row in range(len(errors)):
        start, end, out.codes[row] = values.starts[row], values.ends[row], _UNFRAMED
        at, stop = 0, -1
        if len(headers.starts):
            at, stop = _last_header(data, headers.starts[row], headers.ends[row], name)
        in_header = stop >= at
        if not in_header:
            at, stop = start, end
        if end < start or not (in_header or (end > start and data[start] <= 1)):
            continue
        after = at + (5 if at < stop and not data[at] else 17)
        if after > stop or data[at] > 1 or end - start > limits.RECORD_BYTES:
            too_large = end - start > limits.RECORD_BYTES
            out.codes[row] = _BAD_FRAME
            errors[row] = reasons.TOO_LARGE if too_large else reasons.BAD_FRAME
            continue
        if code < 0 or not equal(data, at, after, distinct, code):
            slot = hash_bytes(data, at, after) & len(slots) - 1
            while slots[slot] and not equal(data, at, after, distinct, slots[slot] - 1):
                slot = slot + 1 & len(slots) - 1
            if not slots[slot]:
                distinct.starts[count], distinct.ends[count] = at, after
                slots[slot] = count = count + 1
            code = slots[slot] - 1
        out.codes[row], out.payloads.ends[row] = code, end
        out.payloads.starts[row] = start if in_header else after
        if in_header:
            out.indexes.starts[row], out.indexes.ends[row] = after, stop
    return count


@inlined
def _last_header(data: Bytes, at: int, end: int, name: ByteStrings) -> tuple[int, int]:
    """Where the value of the last header of a name is. It ends before it starts if none is."""
    found, at = (0, -1), read_zigzag(data, at, end)[1]
    while at < end:
        key, key_end, at = read_sized(data, at, end)
        value, value_end, at = read_sized(data, at, end)
        if at <= end and equal(data, key, key_end, name, 0):
            found = value, value_end
    return found


@kernel
def _drop_header(headers: ByteStrings, name: ByteStrings, out: ByteStrings) -> None:
    """Headers are a count, then each name and value after its length."""
    data, to = headers.data, 0
    for row in range(len(headers.starts)):
        end, out.starts[row], kept = headers.ends[row], to, 0
        for writing in (False, True):
            at = read_zigzag(data, headers.starts[row], end)[1]
            if writing and at <= end:
                to = write_zigzag(kept, out.data, to)
            while at < end:
                key, key_end, after = read_sized(data, at, end)
                after = read_sized(data, after, end)[2]
                if after <= end and not equal(data, key, key_end, name, 0):
                    kept, to = kept + 1, copy(data, at, after, out.data, to) if writing else to
                at = after
        out.ends[row] = to
