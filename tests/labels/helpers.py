"""Messages with their own keys, headers and times, and what `train` makes of records."""

import json
import time
import uuid

from confluent_kafka import Producer

from tests.stream.helpers import LEARN, digest, jsonl

HOUR, DAY = 3_600_000, 86_400_000  # in milliseconds


def now():
    return int(time.time() * 1000)


def send(site, role, messages):
    """Each message holds arguments of librdkafka's `produce`. A dict as its value goes as JSON."""
    if not site.partitions(role):
        site.create(role, config={"retention.ms": "-1"})
    failures = []
    producer = Producer(
        {"bootstrap.servers": site.bootstrap, "enable.idempotence": True, "log_level": 0}
        | {"on_delivery": lambda error, _: error and failures.append(error)}
        | {"partitioner": "murmur2_random", "queue.buffering.max.messages": 0}
    )
    for message in messages:
        value = message["value"]
        encoded = json.dumps(value).encode() if isinstance(value, dict) else value
        producer.produce(site.topic(role), **message | {"value": encoded})
    assert (producer.flush(60), failures) == (0, [])


def trained(site, records, *options):
    """The digest of `train` on these records."""
    model = f"{uuid.uuid4().hex}.msgpack"
    (site.folder / "remaining.jsonl").write_text(jsonl(records))
    site("train", "remaining.jsonl", "--model", model, *options)
    return site.inspect("--model", model)["digest"]


def served(site, *options):
    """The digest of the service, once it has caught up."""
    site(*LEARN, *options)
    return digest(site)
