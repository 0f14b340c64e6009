"""A steady, seeded stream of labeled and unlabeled records, some of them bad."""

import random
import time

from confluent_kafka import Producer

PARTITIONS = 4
_CLASSES, _WORDS, _BAD_SHARE = 8, 20_000, 0.002
_BAD = (b'{"id": %d, "text": "cut off', b'{"id": %d}', b"\xff\xfe %d", b"[%d]")


class Load:
    """Sends pairs of one labeled and one unlabeled record, numbered from 0.

    Both records of a pair in `bad` must be rejected. Good labeled ones also go to `clean_file`.
    """

    def __init__(self, site, seed):
        self._site, self._random = site, random.Random(seed)
        self._words = [self._word(index % _CLASSES) for index in range(_WORDS)]
        self.clean_file = site.folder / "clean.jsonl"
        self.pairs, self.bad = 0, set()

    def run(self, rate, enough):
        """Send `rate` records a second until `enough()`, and see each one acknowledged."""
        failures = []
        producer = Producer(
            {"bootstrap.servers": self._site.bootstrap, "enable.idempotence": True, "log_level": 0}
            | {"message.timeout.ms": 0, "queue.buffering.max.messages": 0}
            | {"delivery.report.only.error": True, "reconnect.backoff.max.ms": 500}
            | {"on_delivery": lambda error, _: error and failures.append(error)}
        )
        labeled, unlabeled = self._site.topic("labeled"), self._site.topic("unlabeled")
        began = time.monotonic()
        with self.clean_file.open("wb") as clean:
            while not enough():
                while 2 * self.pairs < rate * (time.monotonic() - began):
                    lesson, question = self._pair(self.pairs)
                    producer.produce(labeled, lesson, partition=self.pairs % PARTITIONS)
                    producer.produce(unlabeled, question, partition=self.pairs % PARTITIONS)
                    if self.pairs not in self.bad:
                        clean.write(lesson + b"\n")
                    self.pairs += 1
                producer.poll(0)
                time.sleep(0.05)
        assert (producer.flush(120), failures) == (0, []), "the load itself was not delivered"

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
