"""Describing a topic from a few of its records. It joins no group, and creates nothing."""

import re
import shlex
from collections import Counter
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from stream_nb.errors import InputError
from stream_nb.formats import advice
from stream_nb.formats.advice import FieldSummary
from stream_nb.formats.batch import ConsumerRecords
from stream_nb.formats.registry import SCHEMA_HEADER, RegistryDecoder
from stream_nb.formats.schemas import SchemaSource
from stream_nb.kafka.cluster import Cluster
from stream_nb.kafka.outgoing import decode_headers
from stream_nb.kafka.provision import missing_topic
from stream_nb.kafka.reader import Reader
from stream_nb.kafka.topics import Topics
from stream_nb.settings import HEADER, KEY, LABEL, ReadOptions
from stream_nb.state.offsets import Position

_RECORDS = 500
_BYTES = 64 << 20  # after which fewer records will do
_EXAMPLE_CHARACTERS = 80
_UNFIT = "unreadable", "tombstone", "framed"  # the last is framed, with no registry to ask


class TopicSummary(NamedTuple):
    topic: str
    records: int
    formats: dict[str, int]  # the records in each, the commonest first
    envelope: str
    fields: list[FieldSummary]
    command: str | None  # None if no options would read the records
    notes: list[str]

    def as_json(self) -> dict[str, Any]:
        fields = [field._asdict() for field in self.fields]
        return self._asdict() | {"format": next(iter(self.formats)), "fields": fields}


class _Record(NamedTuple):
    format: str
    value: dict[str, Any]
    metadata: dict[str, str]  # its key and headers, under their names as fields


def peek(
    cluster: Cluster, topic: str, registry: SchemaSource | None, connection: Sequence[str]
) -> TopicSummary:
    """`connection` has the options that reached the topic, for the command to repeat."""
    decoder = RegistryDecoder(registry) if registry else None
    records = [each for some in _sample(cluster, topic) for each in _decode(some, decoder)]
    if not records:
        raise InputError(f"topic {topic} holds no committed records")
    formats = Counter(record.format for record in records)
    readable = [record for record in records if record.format not in _UNFIT]
    values, envelope = advice.unwrap([record.value for record in readable])
    fields = advice.summarise([each.metadata | v for each, v in zip(readable, values, strict=True)])
    role, flags = _choose_flags(fields)
    has_fields, notes = bool(flags), _doubts_of_label(fields, flags)
    plain = [name for name, _ in formats.most_common() if name in ("json", "msgpack", "text")]
    if plain and plain[0] != "json":
        flags += ["--format", plain[0]]
    if envelope != "none":
        flags += ["--envelope", envelope]
    if formats["framed"]:
        notes.append("Some records start with a schema's id: give --schema-registry URL.")
    if envelope == "debezium" and role == "labeled":
        notes.append(f"To answer the rows that have no label, add --unlabeled-topic {topic}.")
    elif formats["tombstone"] and role == "labeled":
        notes.append("Some records are tombstones: with --keyed, each erases its key's record.")
    command = None
    if has_fields and not formats["framed"]:
        command = shlex.join(["stream-nb", "run", *connection, f"--{role}-topic", topic, *flags])
    elif not formats["framed"]:
        notes.append("No record has a field that could be learned.")
    fields = [field._replace(example=_shortened(field.example)) for field in fields]
    return TopicSummary(
        topic, len(records), dict(formats.most_common()), envelope, fields, command, notes
    )


def _sample(cluster: Cluster, name: str) -> Iterator[ConsumerRecords]:
    """The oldest and the newest records of each partition, since a topic may be sorted."""
    with Topics(cluster) as topics:
        if not (topic := topics.find(name)):
            raise missing_topic(name, topics.names(), "check the name")
        starts, ends = topics.starts(topic), topics.ends(topic)
    filled = [index for index in starts if starts[index] < ends[index]][: _RECORDS // 2]
    share, size = _RECORDS // 2 // max(len(filled), 1), 0
    oldest = {index: min(starts[index] + share, ends[index]) for index in filled}
    newest = {index: max(ends[index] - share, oldest[index]) for index in filled}
    for firsts, lasts in (newest, ends), ({index: starts[index] for index in filled}, oldest):
        positions = {index: Position(offset) for index, offset in firsts.items()}
        with Reader(cluster, name, positions, lasts) as reader:
            for records in reader.to_end():
                yield records
                size += int((records.values.ends - records.values.starts).sum())
                if size > _BYTES:
                    return


def _decode(records: ConsumerRecords, decoder: RegistryDecoder | None) -> Iterator[_Record]:
    values, types = records.values.tolist(), list[str | None]([None] * records.size)
    if decoder:
        decoded = decoder.decode(records.values, records.headers)
        for row in decoded.framed.nonzero()[0].tolist():
            values[row] = decoded.json.take(slice(row, row + 1)).tolist()[0] or b"\xff"
        types = decoded.schema_types()
    parts = values, types, records.keys.tolist(), records.headers.tolist()
    for value, schema_type, key, encoded in zip(*parts, strict=True):
        headers = decode_headers(encoded) if encoded else {}
        in_header = headers.pop(SCHEMA_HEADER, None) is not None
        metadata = {KEY: key} | {f"{HEADER}{name}": text for name, text in headers.items()}
        texts = {name: text.decode(errors="replace") for name, text in metadata.items()}
        format, fields = _parse(value)
        if not decoder and (in_header or value[:1] in (b"\0", b"\1")):
            format = "framed"
        elif schema_type and format == "json":
            format = {"JSON": "json-schema"}.get(schema_type, schema_type.lower())
        yield _Record(format, fields, texts)


def _parse(value: bytes) -> tuple[str, dict[str, Any]]:
    if not value:
        return "tombstone", {}
    for format in "json", "msgpack":
        for record in advice.decode_objects([value], format):
            return format, record
    line = value.decode(errors="replace")
    if re.search(r'^\s*(?:["\[]?\{|\[\s*\])|[\0-\b\ufffd]', line):
        return "unreadable", {}
    *cells, last = map(str.strip, line.split("\t"))
    if not cells:
        return "text", {"text": last}
    return "text", {"text": "\t".join(cells), "label": last}


def _choose_flags(fields: list[FieldSummary]) -> tuple[str, list[str]]:
    """The topic's role and the fields. Keys and headers are mostly ids, and so are left out."""
    paths = {field.path for field in fields}
    own = [
        field
        for field in fields
        if field.path != KEY
        and (not field.path.startswith(HEADER) or advice.is_label_name(field.path))
    ]
    if HEADER + LABEL in paths:
        return "labeled", advice.field_flags(own)
    if flags := advice.choose_flags(own, ReadOptions.label):
        return "labeled", flags
    return "unlabeled", advice.field_flags(own)


def _doubts_of_label(fields: list[FieldSummary], flags: list[str]) -> list[str]:
    """A note, if the label was chosen among categories by its number of values alone."""
    if "--label" not in flags or advice.is_label_name(label := flags[flags.index("--label") + 1]):
        return []
    others = [each.path for each in fields if each.kind == "category" and each.path != label]
    note = f"The label {label!r} is a guess. It could also be {advice.listed(others)}."
    return [note] if others else []


def _shortened(example: Any) -> Any:
    if isinstance(example, bool | int | float):
        return example
    text = example if isinstance(example, str) else repr(example)
    return text if len(text) <= _EXAMPLE_CHARACTERS else text[: _EXAMPLE_CHARACTERS - 1] + "…"
