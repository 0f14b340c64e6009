"""Following the predictions or the rejected topic."""

import logging
import threading
import time
from collections.abc import Callable, Iterator

import msgspec

from stream_nb.byte_strings import ByteStrings
from stream_nb.errors import UsageError
from stream_nb.formats.batch import ConsumerRecords
from stream_nb.formats.registry import RegistryDecoder
from stream_nb.kafka.cluster import Cluster
from stream_nb.kafka.outgoing import decode_headers
from stream_nb.kafka.reader import Reader
from stream_nb.kafka.topics import REJECTED, Topics
from stream_nb.service.loop import CHECK_EVERY, Interval
from stream_nb.settings import Overrides
from stream_nb.state import SnapshotStore

log = logging.getLogger(__name__)


def follow(
    cluster: Cluster,
    name: str,
    rejected: bool,
    from_start: bool,
    until_idle: bool,
    stop: threading.Event,
) -> Iterator[ConsumerRecords]:
    with Topics(cluster) as topics:
        topic = topics.ensure(name, REJECTED if rejected else None)
        ends, check = topics.ends(topic), Interval(5 * CHECK_EVERY, time.monotonic)
        positions = topics.starts(topic) if from_start else dict(ends)
        while not stop.is_set():
            with Reader(cluster, name, positions, ends if until_idle else None) as reader:
                while len(positions) >= topic.partitions and not stop.is_set():
                    if reader.finished:
                        return
                    for records in reader.poll(0.2):
                        positions |= records.positions
                        yield records
                    if check.is_due() and (current := topics.find(name)) and not until_idle:
                        topic = current
            positions = topics.starts(topic) | positions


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
