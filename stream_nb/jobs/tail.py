"""Following the predictions or the rejected topic."""

import logging
import threading
import time
from collections.abc import Iterator

import msgspec

from stream_nb.byte_strings import ByteStrings
from stream_nb.formats.batch import ConsumerRecords
from stream_nb.kafka.cluster import Cluster
from stream_nb.kafka.outgoing import decode_headers
from stream_nb.kafka.reader import Reader
from stream_nb.kafka.topics import REJECTED, Topics
from stream_nb.service.loop import CHECK_EVERY, Interval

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


def as_lines(values: ByteStrings) -> bytes:
    """Predictions in JSON or msgpack, as JSON Lines."""
    lines = []
    for value in values.tolist():
        try:
            lines.append(
                value if value[:1] == b"{" else msgspec.json.encode(msgspec.msgpack.decode(value))
            )
        except msgspec.MsgspecError, TypeError, ValueError:
            log.warning("skipped a record that is not a prediction")
    return b"\n".join([*lines, b""])


def rejections(records: ConsumerRecords) -> Iterator[dict[str, str]]:
    parts = records.keys.tolist(), records.values.tolist(), records.headers.tolist()
    for key, value, headers in zip(*parts, strict=True):
        fields = {"key": key, **decode_headers(headers), "value": value}
        yield {name: text.decode(errors="backslashreplace") for name, text in fields.items()}
