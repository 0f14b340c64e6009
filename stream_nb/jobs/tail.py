"""Following the predictions or the rejected topic."""

import logging
import threading
import time
from collections.abc import Callable, Iterator

import msgspec

from stream_nb.byte_strings import ByteStrings
from stream_nb.errors import BrokerError, OutageError, UsageError
from stream_nb.formats.batch import ConsumerRecords
from stream_nb.formats.registry import RegistryDecoder
from stream_nb.kafka.cluster import Cluster
from stream_nb.kafka.outgoing import decode_headers
from stream_nb.kafka.provision import open_topic
from stream_nb.kafka.reader import Reader
from stream_nb.kafka.topics import Topic, Topics
from stream_nb.service.loop import CHECK_EVERY, Interval
from stream_nb.settings import Overrides, TopicNames
from stream_nb.state import SnapshotStore
from stream_nb.state.offsets import Position

log = logging.getLogger(__name__)


def follow(
    cluster: Cluster,
    names: TopicNames,
    rejected: bool,
    from_start: bool,
    until_idle: bool,
    stop: threading.Event,
) -> Iterator[ConsumerRecords]:
    """A topic that is made again, and each new partition, is followed from its start."""
    with Topics(cluster) as topics:
        topic = open_topic(topics, names, "rejected" if rejected else "predictions", reading=True)
        ends = topics.ends(topic)
        offsets = topics.starts(topic) if from_start else ends
        positions = {partition: Position(offset) for partition, offset in offsets.items()}
        while not stop.is_set():
            with Reader(cluster, topic.name, positions, ends if until_idle else None) as reader:
                for records in _until_changed(reader, topics, topic, stop):
                    for p, end in records.positions.items():
                        positions[p] = Position(end, reader.epoch_before(p, end))
                    yield records
                if reader.finished or stop.is_set():
                    return
            while not (now := topics.find(topic.name)):
                if until_idle:
                    raise BrokerError(f"topic {topic.name} was deleted before its end was reached")
                if stop.wait(CHECK_EVERY):
                    return
            if now.id != topic.id:
                log.warning("%s was made again, and is followed from its start", topic.name)
                positions = {}
            topic, ends = now, topics.ends(now)
            positions = {p: Position(at) for p, at in topics.starts(topic).items()} | positions


def _until_changed(
    reader: Reader, topics: Topics, topic: Topic, stop: threading.Event
) -> Iterator[ConsumerRecords]:
    check = Interval(CHECK_EVERY, time.monotonic)
    try:
        while not (reader.finished or stop.is_set()):
            yield from reader.poll(0.2)
            if check.is_due() and not topic.is_still(topics.find(topic.name)):
                return
    except OutageError:
        if topic.is_still(topics.find(topic.name)):
            raise


def registry_decoder(
    cluster: Cluster, overrides: Overrides, store: SnapshotStore
) -> RegistryDecoder:
    """For the registry that was given, or else the snapshot's."""
    stored = None if overrides.schema_registry else store.load_if_present()
    url = overrides.read_options(stored.options if stored else None).schema_registry
    if not (registry := cluster.registry(url)):
        raise UsageError("the predictions start with a schema's id: give --schema-registry")
    return RegistryDecoder(registry)


def as_lines(values: ByteStrings, decoder: Callable[[], RegistryDecoder] | None = None) -> bytes:
    """Predictions in JSON, msgpack or Avro, as JSON Lines. Only Avro calls for the `decoder`."""
    records, lines = values.tolist(), []
    is_framed = [value[:1] == b"\0" and len(value) > 5 for value in records]
    decoded = decoder().decode(values).json.tolist() if decoder and any(is_framed) else records
    for value, framed, json in zip(records, is_framed, decoded, strict=True):
        try:
            if framed:  # Avro has a null where JSON has no field
                fields = msgspec.json.decode(json, type=dict[str, object]).items()
                value = msgspec.json.encode(
                    {k: v for k, v in fields if v is not None or k == "label"}
                )
            elif value[:1] != b"{":
                value = msgspec.json.encode(msgspec.msgpack.decode(value))
            lines.append(value)
        except msgspec.MsgspecError, TypeError, ValueError:
            log.warning("skipped a record that is not a prediction")
    return b"\n".join([*lines, b""])


def rejections(records: ConsumerRecords) -> Iterator[dict[str, str]]:
    parts = records.keys.tolist(), records.values.tolist(), records.headers.tolist()
    for key, value, headers in zip(*parts, strict=True):
        fields = {"key": key, **decode_headers(headers), "value": value}
        yield {name: text.decode(errors="backslashreplace") for name, text in fields.items()}
