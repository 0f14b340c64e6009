"""The fastest Python pipeline that we know: confluent-kafka, msgspec and scikit-learn.

For Avro and Protobuf it calls fastavro and protobuf directly, and asks no registry.
"""

import base64
import io
import time

import msgspec
import numpy as np
from confluent_kafka import Consumer, Producer
from PIL import Image
from sklearn.feature_extraction import FeatureHasher
from sklearn.feature_extraction.text import HashingVectorizer
from sklearn.naive_bayes import GaussianNB, MultinomialNB

from scripts.benchmarks.schemas import CODECS

BATCH = 50_000


def vectoriser(kind, fields, classes):
    """From records to a matrix: a narrow one, as each batch costs the whole dense model."""
    hashed = {"n_features": 2**18 if classes < 50 else 2**15, "alternate_sign": False}
    grams = {"words": ("char", (1, 3)), "sentences": ("word", (1, 2))}
    if kind in grams:
        analyzer, sizes = grams[kind]
        texts = HashingVectorizer(analyzer=analyzer, ngram_range=sizes, norm=None, **hashed)
        return lambda records: texts.transform([record["text"] for record in records])
    strings = FeatureHasher(input_type="string", **hashed).transform
    return {
        "tokens": lambda records: strings(record["tokens"] for record in records),
        "category": lambda records: strings([f + each[f] for f in fields] for each in records),
        "number": lambda records: np.array([[each[f] for f in fields] for each in records], float),
        "image": lambda records: np.array([_colours(record["image"]) for record in records]),
    }[kind]


def _colours(encoded):
    pixels = np.asarray(Image.open(io.BytesIO(base64.b64decode(encoded))).convert("RGB")) >> 4
    return np.bincount((pixels @ np.array([256, 16, 1])).ravel(), minlength=4096)


class Pipeline:
    def __init__(self, site, kind, fields, classes, format="json"):
        self.site, self.classes = site, sorted(classes)
        self.vectorise = vectoriser(kind, fields, len(classes))
        self.model = GaussianNB() if kind == "number" else MultinomialNB(alpha=0.2)
        self.decode = {
            "json": msgspec.json.Decoder().decode,
            "msgpack": msgspec.msgpack.Decoder().decode,
            "text": lambda line: dict(zip(("text", "label"), line.decode().split("\t"))),  # noqa: B905
        }.get(format) or CODECS[format]()[1]

    def learn(self, count):
        """Records a second."""

        def handle(_, pairs):
            records = [record for _, record in pairs]
            labels = [record["label"] for record in records]
            self.model.partial_fit(self.vectorise(records), labels, classes=self.classes)

        return self._consume("labeled", count, handle)

    def score(self, count):
        output = self.site.topic("peer")
        self.site.create("peer")
        producer = Producer(
            {"bootstrap.servers": self.site.bootstrap, "transactional.id": output}
            | {"linger.ms": 20, "queue.buffering.max.messages": 0, "log_level": 0}
        )
        producer.init_transactions()

        def handle(consumer, pairs):
            chances = self.model.predict_proba(self.vectorise([record for _, record in pairs]))
            best = zip(chances.argmax(1).tolist(), chances.max(1).tolist(), strict=True)
            producer.begin_transaction()
            for (message, record), (label, chance) in zip(pairs, best, strict=True):
                answer = {
                    "id": record.get("id"),
                    "label": self.classes[label],
                    "probability": chance,
                }
                producer.produce(output, msgspec.json.encode(answer), message.key())
            positions = consumer.position(consumer.assignment())
            producer.send_offsets_to_transaction(positions, consumer.consumer_group_metadata())
            producer.commit_transaction()

        return self._consume("unlabeled", count, handle)

    def _consume(self, role, count, handle):
        """The clock starts once the group has been joined."""
        consumer = Consumer(
            {"bootstrap.servers": self.site.bootstrap, "group.id": self.site.topic(f"peer-{role}")}
            | {"auto.offset.reset": "earliest", "enable.auto.commit": False, "log_level": 0}
            | {"queued.min.messages": 500_000, "fetch.queue.backoff.ms": 10}
        )
        joined, left = [], count
        consumer.subscribe(
            [self.site.topic(role)], on_assign=lambda *_: joined.append(time.perf_counter())
        )
        while left:
            messages, pairs = consumer.consume(min(BATCH, left), 10), []
            for message in messages:
                try:  # noqa: SIM105  (a context manager for each record would slow the peer)
                    pairs.append((message, self.decode(message.value())))
                except msgspec.DecodeError:
                    pass
            handle(consumer, pairs)
            left -= len(messages)
        seconds = time.perf_counter() - joined[0]
        consumer.close()
        return count / seconds
