"""A steady, seeded stream of labeled and unlabeled records, some of them bad."""

import random
import threading
import time
from contextlib import contextmanager

from confluent_kafka import Producer

PARTITIONS = 4
_CLASSES, _WORDS, _BAD_SHARE, _TOMBSTONE_SHARE = 8, 20_000, 0.002, 0.1
_BAD = (b'{"id": %d, "text": "cut off', b'{"id": %d}', b"\xff\xfe %d", b"[%d]")


class Load:
    """Sends pairs of one labeled and one unlabeled record, numbered from 0.

    Both records of a pair in `bad` must be rejected. Good labeled ones also go to `clean_file`.
    If they are `keyed`, they replace and erase each other, and only those that remain go there.
    """

    def __init__(self, site, seed, keyed=False):
        self._site, self._random = site, random.Random(seed)
        self._words = [self._word(index % _CLASSES) for index in range(_WORDS)]
        self.clean_file = site.folder / "clean.jsonl"
        self.pairs, self.bad = 0, set()
        self._table = {} if keyed else None  # the latest good record, by partition and key
        self.partitions = {"labeled": PARTITIONS, "unlabeled": PARTITIONS}
        self._producer, self._failures, self._sending = None, [], threading.Lock()

    def run(self, rate, enough):
        """Send `rate` records a second until `enough()`, and see each one acknowledged."""
        with self.clean_file.open("wb") as clean:
            while not enough():
                began = time.monotonic()
                time.sleep(0.05)
                due = round(rate * (time.monotonic() - began) / 2)
                if self._sending.acquire(blocking=False):
                    try:
                        self._send(due, clean)
                    finally:
                        self._sending.release()
            clean.writelines(value + b"\n" for value in (self._table or {}).values() if value)
        self._flush()

    @contextmanager
    def held(self):
        """Send nothing meanwhile, and then go on with a producer that knows of no older topics."""
        with self._sending:
            self._flush()
            yield

    def _send(self, pairs, clean):
        if self._producer is None:
            self._producer = Producer(
                {"bootstrap.servers": self._site.bootstrap, "enable.idempotence": True}
                | {"message.timeout.ms": 0, "queue.buffering.max.messages": 0, "log_level": 0}
                | {"delivery.report.only.error": True, "reconnect.backoff.max.ms": 500}
                | {"on_delivery": lambda error, _: error and self._failures.append(error)}
            )
        for _ in range(pairs):
            (labeled, unlabeled), key = self._pair(self.pairs), None
            good, places = self.pairs not in self.bad, self.partitions.values()
            first, second = (self.pairs % partitions for partitions in places)
            if self._table is not None:
                key = b"%d" % self._random.randrange(1 + self.pairs // 8)
                labeled = None if good and self._random.random() < _TOMBSTONE_SHARE else labeled
                self._table[first, key] = good and labeled
            elif good:
                clean.write(labeled + b"\n")
            self._producer.produce(self._site.topic("labeled"), labeled, key, first)
            self._producer.produce(self._site.topic("unlabeled"), unlabeled, None, second)
            self.pairs += 1
        self._producer.poll(0)

    def _flush(self):
        producer, self._producer = self._producer, None
        unsent = 0 if producer is None else producer.flush(120)
        assert (unsent, self._failures) == (0, []), "the load itself was not delivered"

    def _pair(self, number):
        if self._random.random() < _BAD_SHARE:
            self.bad.add(number)
            return (self._random.choice(_BAD) % number,) * 2
        (word, label), (other, _) = self._random.choices(self._words, k=2)
        return (
            b'{"text": "%s", "label": "class %d"}' % (word, label),
            b'{"id": %d, "text": "%s"}' % (number, other),
        )

    def _word(self, label):
        first = ord("一") + 20 * label  # each class has its own, overlapping, run of characters
        size = self._random.randint(2, 4)
        word = "".join(chr(first + self._random.randrange(60)) for _ in range(size))
        return word.encode(), label
