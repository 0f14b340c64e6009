"""A Kafka record's own key, headers and timestamp, read as fields."""

from collections.abc import Callable, Sequence

import numpy as np

from stream_nb.byte_strings import ByteStrings, equal
from stream_nb.formats import reasons
from stream_nb.formats.batch import ConsumerRecords
from stream_nb.formats.columns import ABSENT, LITERAL, STRING, Columns, FieldPath, Format, Part, put
from stream_nb.formats.json_syntax import utf8_length
from stream_nb.formats.json_writer import write_integer
from stream_nb.formats.varints import read_sized, read_zigzag
from stream_nb.jit import Bytes, Ints, inlined, kernel
from stream_nb.settings import HEADER, KEY, LABEL, TIMESTAMP, WAS, WEIGHT


class MetadataReader:
    """Fills `_key`, `_key.PATH`, `_header.NAME` and `_timestamp` where a record has no such field.

    The header `_label` wins over the `label` column. In labeled records, the headers `_was` and
    `_weight` win over the two that follow it.
    """

    def __init__(
        self,
        paths: Sequence[FieldPath],
        labeled: bool,
        make_format: Callable[[list[FieldPath]], Format],
        label: int | None,
    ) -> None:
        names = [path.name for path in paths]
        self._key = names.index(KEY) if KEY in names else None
        self._timestamp = names.index(TIMESTAMP) if TIMESTAMP in names else None
        self._headers = _with_prefix(paths, HEADER)
        self._in_key = _with_prefix(paths, f"{KEY}.")
        self._key_format = make_format(list(self._in_key.values())) if self._in_key else None
        headers = () if label is None else (LABEL, WAS, WEIGHT) if labeled else (LABEL,)
        self._overriding = dict(enumerate(map(FieldPath, headers), label or 0))

    def __call__(self, columns: Columns, records: ConsumerRecords) -> Columns:
        parts = []
        if self._key is not None:
            parts.append(Part(_copy_key(records, columns, self._key), [self._key]))
        if self._key_format:
            parts.append(Part(self._key_format.parse(records.keys), list(self._in_key)))
        if self._timestamp is not None:
            stamps = Columns.blank(1, columns.errors, 20 * records.size)
            _write_timestamps(records.timestamps, stamps)
            parts.append(Part(stamps, [self._timestamp]))
        for wanted, replaces in (self._headers, False), (self._overriding, True):
            if wanted and (found := _find_headers(records, wanted, columns, replaces)):
                parts.append(Part(found, list(wanted), replaces=replaces))
        return columns.filled(parts)


def _with_prefix(paths: Sequence[FieldPath], prefix: str) -> dict[int, FieldPath]:
    return {
        column: path._replace(name=path.name.removeprefix(prefix))
        for column, path in enumerate(paths)
        if path.name.startswith(prefix)
    }


def _copy_key(records: ConsumerRecords, columns: Columns, column: int) -> Columns:
    data, starts, ends = records.keys
    spans = (
        np.column_stack([np.full(len(starts), STRING), starts, ends]) * (ends >= starts)[:, None]
    )
    keys = Columns(data, spans.astype(np.int32)[None], columns.errors)
    _check_text(keys, np.array([column]), False, columns)
    return keys


def _find_headers(
    records: ConsumerRecords, wanted: dict[int, FieldPath], columns: Columns, replaces: bool
) -> Columns | None:
    headers = records.headers
    if not records.size or (headers.ends - headers.starts).max() <= 1:  # only a count of zero
        return None
    names = ByteStrings.of([path.name.encode() for path in wanted.values()])
    found = Columns.blank(len(wanted), columns.errors, 0)._replace(data=headers.data)
    if not _locate_headers(headers, names, found):
        return None
    _check_text(found, np.array(list(wanted)), replaces, columns)
    return found


@kernel
def _locate_headers(headers: ByteStrings, names: ByteStrings, out: Columns) -> bool:
    """Headers are a count, then each name and value, all after their lengths. As with Kafka's own
    `lastHeader`, the last of a name counts. Returns whether any was found.
    """
    data, any_found = headers.data, False
    for row in range(len(headers.starts)):
        count, at = read_zigzag(data, headers.starts[row], headers.ends[row])
        while count > 0 and at < headers.ends[row]:
            name, name_end, at = read_sized(data, at, headers.ends[row])
            start, end, at = read_sized(data, at, headers.ends[row])
            for column in range(len(names.starts)):
                if equal(data, name, name_end, names, column):
                    put(out.spans[column], row, STRING * (end >= start), start, max(start, end))
                    any_found = True
    return any_found


@kernel
def _check_text(found: Columns, places: Ints, replaces: bool, columns: Columns) -> None:
    """Reject a record whose key or header is to be used, and is not UTF-8."""
    for index, column in enumerate(places):
        for row in range(len(columns.errors)):
            _, start, end = found.spans[index, row]
            if not _is_utf8(found.data, start + 0, end):
                put(found.spans[index], row, ABSENT, 0, 0)
                if not columns.errors[row] and (replaces or not columns.spans[column, row, 0]):
                    columns.errors[row] = reasons.in_column(reasons.BINARY_METADATA, column)


@inlined
def _is_utf8(data: Bytes, at: int, end: int) -> bool:
    size = 1
    while at < end and size:
        size = utf8_length(data, at, end) if data[at] >= 0x80 else 1
        at += size
    return size > 0


@kernel
def _write_timestamps(timestamps: Ints, out: Columns) -> None:
    to = 0
    for row in range(len(timestamps)):
        if timestamps[row] >= 0:  # Kafka's -1 means none
            start, to = to, write_integer(timestamps[row], 1, out.data, to)
            put(out.spans[0], row, LITERAL, start, to)
