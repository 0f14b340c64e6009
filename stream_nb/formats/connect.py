"""Kafka Connect's envelope, `{"schema": ..., "payload": ...}`, as its JsonConverter writes it.

The payload holds decimals in base64, and dates and times as counts. Only the schema says so.
"""

import functools
from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

import msgspec
import numpy as np

from stream_nb.byte_strings import ByteStrings, same_bytes
from stream_nb.formats import json_writer as writer
from stream_nb.formats.columns import ABSENT, LITERAL, NESTED, STRING, Columns, FieldPath, Part, put
from stream_nb.formats.json_scanner import scan_objects
from stream_nb.formats.json_syntax import ZERO
from stream_nb.formats.numbers import parse_floats
from stream_nb.formats.paths import PathResolver
from stream_nb.jit import Bytes, Flags, Int32s, Ints, inlined, kernel

_KEYS = ByteStrings.of([b"schema", b"payload"])
_SCHEMA, _PAYLOAD = range(2)
_DECIMAL, _DATE, _TIME, _TIMESTAMP, _LOCAL_TIMESTAMP = range(5)
_BASE64_VALUES = np.full(256, -1, np.int64)
_BASE64_VALUES[writer.BASE64] = np.arange(64)


class _LogicalType(NamedTuple):
    kind: int
    scale: int | None  # its values count units of 10 ** -scale: of seconds, for a time

    def convert(self, columns: Columns, column: int) -> Columns:
        records = len(columns.errors)
        out = Columns.blank(1, np.zeros(records, np.int32), (records + 1) * writer.MARGIN)
        scratch = np.empty(writer.DECIMAL_BYTES + 3, np.uint8)
        scales = np.full(records, self.scale or 0)
        if self.scale is None:
            columns, column = _split_scales(columns, column, scales), 0
        size = _convert(columns.data, columns.spans[column], self.kind, scales, scratch, out)
        return out._replace(data=out.data[:size])


def _split_scales(columns: Columns, column: int, scales: Ints) -> Columns:
    """A column of the values in `{"scale": 2, "value": "BNI="}`, whose scales go to `scales`."""
    rows, structs = columns.of_type(column, NESTED)
    parts = PathResolver([FieldPath("value"), FieldPath("scale")]).read(structs)
    given = parse_floats(parts.data, parts.spans[1])
    sound = np.abs(given) <= writer.DECIMAL_SCALE
    values = Columns.blank(1, columns.errors, 0)._replace(data=parts.data)
    values.spans[0, rows[sound]], scales[rows[sound]] = parts.spans[0, sound], given[sound]
    return values


_DECIMAL_NAME = "org.apache.kafka.connect.data.Decimal"
_LOGICAL_TYPES = {
    "org.apache.kafka.connect.data.Date": _LogicalType(_DATE, 0),
    "org.apache.kafka.connect.data.Time": _LogicalType(_TIME, 3),
    "org.apache.kafka.connect.data.Timestamp": _LogicalType(_TIMESTAMP, 3),
    "io.debezium.data.VariableScaleDecimal": _LogicalType(_DECIMAL, None),
    "io.debezium.time.Date": _LogicalType(_DATE, 0),
    "io.debezium.time.Time": _LogicalType(_TIME, 3),
    "io.debezium.time.MicroTime": _LogicalType(_TIME, 6),
    "io.debezium.time.NanoTime": _LogicalType(_TIME, 9),
    "io.debezium.time.Timestamp": _LogicalType(_LOCAL_TIMESTAMP, 3),
    "io.debezium.time.MicroTimestamp": _LogicalType(_LOCAL_TIMESTAMP, 6),
    "io.debezium.time.NanoTimestamp": _LogicalType(_LOCAL_TIMESTAMP, 9),
}


class _Schema(msgspec.Struct):
    field: str = ""
    name: str | None = None
    parameters: dict[str, str] | None = None
    fields: list[_Schema] = []
    items: _Schema | None = None  # of an array
    values: _Schema | None = None  # of a map

    def logical_type(self, path: str) -> _LogicalType | None:
        if not path:
            scale = (self.parameters or {}).get("scale", "")
            if self.name == _DECIMAL_NAME and abs(int(scale)) <= writer.DECIMAL_SCALE:
                return _LogicalType(_DECIMAL, int(scale))
            return _LOGICAL_TYPES.get(self.name or "")
        if element := self.items or self.values:
            return element.logical_type(path.partition(".")[2])
        holders = (each for each in self.fields if f"{path}.".startswith(f"{each.field}."))
        holder = max(holders, key=lambda each: len(each.field), default=None)
        return holder.logical_type(path[len(holder.field) + 1 :]) if holder else None


class ConnectEnvelope:
    """Reads paths in each record's payload. A record with no envelope is read as it is."""

    def __init__(self, paths: Sequence[FieldPath]) -> None:
        self._paths, self._plain = paths, PathResolver(paths)
        self._resolver_for = functools.lru_cache(64)(self._make_resolver)

    def scan(self, records: ByteStrings, errors: Int32s, size: int) -> Columns:
        outer, every = scan_objects(records, _KEYS, errors, size), range(len(self._paths))
        has_schema, has_payload = outer.spans[:, :, 0] == NESTED
        rows, parts = np.flatnonzero(has_schema & has_payload), []
        for resolver, some in self._by_schema(outer.strings(_SCHEMA, rows)).items():
            parts.append(
                Part(resolver.read(outer.strings(_PAYLOAD, rows[some])), every, rows[some])
            )
        if len(rows := np.flatnonzero(~(has_schema & has_payload) & (errors == 0))):
            bare = self._plain.scan(records.take(rows), errors[rows], size)
            parts.append(Part(bare, every, rows))
            # The schema can be null. Such an envelope has none of the fields itself.
            rows = rows[has_payload[rows] & (bare.spans[:, :, 0] == ABSENT).all(axis=0)]
            parts.append(Part(self._plain.read(outer.strings(_PAYLOAD, rows)), every, rows))
        return Columns.blank(len(every), errors, 0).filled(parts)

    def _by_schema(self, schemas: ByteStrings) -> dict[PathResolver, Flags]:
        """Records in a row mostly have one schema, so Python sees only those that differ."""
        changes = np.empty(schemas.size, np.bool_)
        _mark_changes(schemas, changes)
        runs = defaultdict[PathResolver, list[int]](list)
        for run, schema in enumerate(schemas.take(changes).tolist()):
            runs[self._resolver_for(schema)].append(run)
        return {resolver: np.isin(changes.cumsum() - 1, own) for resolver, own in runs.items()}

    def _make_resolver(self, schema: bytes) -> PathResolver:
        try:
            parsed = msgspec.json.decode(schema, type=_Schema)
            types = [parsed.logical_type(path.name) for path in self._paths]
        except ValueError:  # not a schema of Connect's, so it says nothing of the values
            return self._plain
        paths = [
            path._replace(convert=each.convert if each else None)
            for path, each in zip(self._paths, types, strict=True)
        ]
        return PathResolver(paths) if any(types) else self._plain


@kernel
def _mark_changes(schemas: ByteStrings, changes: Flags) -> None:
    data, starts, ends = schemas
    for at in range(len(changes)):
        size = ends[at] - starts[at]
        same = at > 0 and ends[at - 1] - starts[at - 1] == size
        changes[at] = not (same and same_bytes(data, starts[at - 1], starts[at], size))


@kernel
def _convert(
    data: Bytes, spans: Int32s, kind: int, scales: Ints, scratch: Bytes, out: Columns
) -> int:
    """Spell each value of a logical type. One that is out of range stays as it is."""
    to = 0
    for row in range(len(spans)):
        (value_type, start, end), left, scale = spans[row], to, scales[row]
        if kind == _DECIMAL and value_type == STRING:
            size = _decode_base64(data, start, end, scratch)
            if 0 < size <= writer.DECIMAL_BYTES:
                to = writer.write_decimal(scratch, 0, size, scale, out.data, to)
                put(out.spans[0], row, LITERAL, left, to)
        elif kind != _DECIMAL and value_type == LITERAL:
            count, is_integer = _parse_integer(data, start, end)
            days = count if kind == _DATE else count // (86_400 * 10**scale)
            if not (is_integer and writer.FIRST_DAY <= days <= writer.LAST_DAY):
                continue
            micros = count * 10 ** max(6 - scale, 0) // 10 ** max(scale - 6, 0)
            if kind == _DATE:
                to = writer.write_date(days, out.data, to)
            elif kind != _TIME:
                to = writer.write_timestamp(micros, kind == _TIMESTAMP, out.data, to)
            elif not days:
                to = writer.write_time(micros, out.data, to)
            if to > left:
                put(out.spans[0], row, STRING, left + 1, to - 1)  # without its quotes
    return to


@inlined
def _decode_base64(data: Bytes, start: int, end: int, out: Bytes) -> int:
    """Returns how many bytes there are, or -1 if they are malformed or do not fit."""
    bits = pending = size = 0
    for at in range(start, end):
        if data[at] == ord("="):
            break
        if _BASE64_VALUES[data[at]] < 0 or size == len(out):
            return -1
        bits, pending = (bits << 6 | _BASE64_VALUES[data[at]]) & 0xFFFF, pending + 6
        if pending >= 8:
            out[size], size, pending = bits >> pending - 8 & 255, size + 1, pending - 8
    return size


@inlined
def _parse_integer(data: Bytes, start: int, end: int) -> tuple[int, bool]:
    """The value, and whether it is a whole number that 64 bits hold."""
    negative, value = data[start] == ord("-"), 0
    for at in range(start + negative, end):
        if not ZERO <= data[at] <= ZERO + 9 or value >= (2**63 - 1) // 10:
            return 0, False
        value = 10 * value + data[at] - ZERO
    return -value if negative else value, True
