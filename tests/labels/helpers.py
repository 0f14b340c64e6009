"""Messages with their own keys, headers and times, and what `train` makes of records."""

import json
import time
import uuid
from random import Random

from confluent_kafka import Producer

from tests.stream.helpers import LEARN, STEMS, digest, jsonl, words

JOIN = "join", "--until-idle"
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


def latest(site):
    """Each key's last message in the labeled topic, unless that is a tombstone."""
    last = {(each.partition(), each.key()): each for each in site.consume("labeled")}
    assert len(last) == len({key for _, key in last}), "a key is in two partitions"
    return {key.decode(): each for (_, key), each in last.items() if each.value() is not None}


def labels(site):
    return {id: dict(each.headers())["_label"].decode() for id, each in latest(site).items()}


class History:
    """Random inputs, labels and erasures, in any order, and the pairs that they leave."""

    def __init__(self, site, seed, ids):
        self._site, self._random, self._ids = site, Random(seed), ids
        self._inputs, self._labels, self._pairs = {}, {}, {}
        self._time = now() - HOUR

    def add(self, count, partitions=4):
        random, messages = self._random, {"unlabeled": [], "labels": []}
        for _ in range(count):
            id, self._time = str(random.randrange(self._ids)), self._time + 1
            if (role := random.choice(list(messages))) == "unlabeled":
                value = self._inputs[id] = {"id": id, "text": words(1, self._time)[0]["text"]}
            else:
                self._labels[id] = random.choice([*STEMS, *STEMS, None])
                value = {"id": id, "label": self._labels[id]}
            place = {"timestamp": self._time, "partition": random.randrange(partitions)}
            messages[role].append({"value": value} | place)
            self._pairs[id] = id in self._inputs and self._labels.get(id)
        for role in random.sample(list(messages), 2):
            send(self._site, role, messages[role])

    def retract(self, label):
        self._pairs = {id: each for id, each in self._pairs.items() if each != label}

    def labels(self):
        return {id: label for id, label in self._pairs.items() if label}

    def records(self):
        return [self._inputs[id] | {"label": label} for id, label in self.labels().items()]
