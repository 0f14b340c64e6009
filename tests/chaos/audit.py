"""What librdkafka, reading only committed records, finds on the output topics."""

import re
import time
from array import array
from collections import Counter
from contextlib import closing

import msgspec
import numpy as np
from confluent_kafka import OFFSET_BEGINNING, Consumer, KafkaError, TopicPartition

from tests.chaos.load import PARTITIONS


class _Prediction(msgspec.Struct):
    id: int
    top: dict | None = None  # only replica 1 is asked for it


_decode = msgspec.json.Decoder(_Prediction).decode


class Audit:
    """Follows the output as it is committed. `answers` counts predictions by replica."""

    def __init__(self, site):
        self._site = site
        self.answers = [0, 0]
        self._predicted = array("q")
        self._rejected = {site.topic(role): Counter() for role in ("labeled", "unlabeled")}

    @property
    def settled(self):
        """How many unlabeled records have been dealt with."""
        return len(self._predicted) + self._rejected[self._site.topic("unlabeled")].total()

    def follow(self, stop):
        """Read until `stop` is set, and then to the end of both topics."""
        predictions = self._site.topic("predictions")
        for message in self._read(("predictions", "rejected"), "read_committed", stop.is_set):
            if message.topic() == predictions:
                prediction = _decode(message.value())
                self._predicted.append(prediction.id)
                self.answers[prediction.top is not None] += 1
            else:
                source = message.key().decode().partition(":")[0]
                self._rejected[source][int(re.search(rb"\d+", message.value())[0])] += 1

    def aborted(self):
        """Predictions that were written and never committed: faults did land in transactions."""
        written = sum(1 for _ in self._read(["predictions"], "read_uncommitted", lambda: True))
        return written - len(self._predicted)

    def findings(self, load):
        """Counts that must all be zero."""
        predicted = np.bincount(self._predicted, minlength=load.pairs)
        rejected = np.zeros_like(predicted)
        for number, times in self._rejected[self._site.topic("unlabeled")].items():
            rejected[number] = times
        bad = np.isin(np.arange(len(predicted)), list(load.bad))
        return {
            "lost": int((predicted + rejected == 0).sum()),
            "repeated": int((predicted + rejected > 1).sum()),
            "misjudged": int(predicted[bad].sum() + rejected[~bad].sum()),
            "labeled rejections amiss": len(
                load.bad ^ set(self._rejected[self._site.topic("labeled")])
            ),
        }

    def _read(self, roles, isolation, finishing):
        places = [(self._site.topic(role), p) for role in roles for p in range(PARTITIONS)]
        positions, ends = dict.fromkeys(places, 0), None
        consumer = Consumer(
            {"bootstrap.servers": self._site.bootstrap, "group.id": "audit", "log_level": 0}
            | {"isolation.level": isolation, "check.crcs": True, "enable.auto.commit": False}
            | {"enable.partition.eof": True, "auto.offset.reset": "error"}
            | {"reconnect.backoff.max.ms": 500, "fetch.queue.backoff.ms": 10}
        )
        with closing(consumer):
            consumer.assign([TopicPartition(*place, OFFSET_BEGINNING) for place in places])
            while not ends or any(positions[place] < ends[place] for place in places):
                if not ends and finishing():
                    ends = {
                        place: consumer.get_watermark_offsets(TopicPartition(*place), 30)[1]
                        for place in places
                    }
                    deadline = time.monotonic() + 120
                assert not ends or time.monotonic() < deadline, "the output's end was not reached"
                for message in consumer.consume(10_000, 0.1):
                    if not message.error():
                        yield message
                    elif message.error().code() == KafkaError._PARTITION_EOF:
                        positions[message.topic(), message.partition()] = message.offset()
