"""Inputs for the suites: the headline's words, and ordinary departures from them."""

import random
import zlib
from dataclasses import dataclass, field, replace

import msgspec

from scripts.benchmarks import datasets
from scripts.benchmarks.bench import repeated
from scripts.benchmarks.schemas import CODECS

_ENCODERS = {
    "json": msgspec.json.encode,
    "msgpack": msgspec.msgpack.encode,
    "text": lambda record: "\t".join(v for k, v in record.items() if k != "id").encode(),
}


@dataclass(frozen=True)
class Case:
    name: str
    train: list[dict]
    test: list[dict]
    records: int
    kind: str = "words"
    fields: tuple[str, ...] = ("text",)
    format: str = "json"
    partitions: int = 4
    producer: dict = field(default_factory=dict)
    extras: dict = field(default_factory=dict)  # a key and headers
    bad: float = 0.0
    options: tuple[str, ...] = ()

    @property
    def option_kind(self):
        return "text" if self.kind in ("words", "sentences") else self.kind

    @property
    def arguments(self):
        named = [part for name in self.fields for part in (f"--{self.option_kind}", name)]
        format = "json" if self.format in CODECS else self.format
        return [*named, "--format", format, *self.options]

    def values(self, labeled, count):
        rng, encode = random.Random(0), _ENCODERS.get(self.format) or CODECS[self.format]()[0]
        records = self.train if labeled else [{"id": at, **x} for at, x in enumerate(self.test)]
        encoded = [b'{"text": oops' if rng.random() < self.bad else encode(x) for x in records]
        return repeated(encoded, count)


def case(name, parts, records, convert=lambda x: {"text": x}, **rest):
    train = [{**convert(x), "label": y} for x, y in parts[0]]
    return Case(name, train, [convert(x) for x, _ in parts[1]], records, **rest)


def words(bench, records):
    return case("words", bench.words, records)


def kinds(bench):
    rng = random.Random(0)
    documents = [
        [(" ".join(x for x, _ in rng.sample(part, 85)), y) for _, y in part[:1500]]
        for part in bench.sentences
    ]
    yield case("sentences", bench.sentences, 500_000, kind="sentences")
    yield case("10 kB documents", documents, 10_000, kind="sentences")
    yield case(
        "tokens", bench.sentences, 500_000, lambda x: {"tokens": x.split()},
        kind="tokens", fields=("tokens",),
    )  # fmt: skip
    for name, kind in ("mushroom", "category"), ("elec2", "number"):
        parts = datasets.table(bench.data, name)
        fields, as_type = tuple(parts[0][0][0]), float if kind == "number" else str
        yield case(
            f"{len(fields)} {kind} fields", parts, 1_000_000,
            lambda x, as_type=as_type: {k: as_type(v) for k, v in x.items()},
            kind=kind, fields=fields,
        )  # fmt: skip
    yield case(
        "64x64 images", datasets.eurosat(bench.data), 12_000, lambda x: {"image": x},
        kind="image", fields=("image",),
    )  # fmt: skip
    base = words(bench, 1_000_000)
    for classes in 2, 100, 1000:
        train = [
            x | {"label": f"c{zlib.crc32(x['text'][0].encode()) % classes}"} for x in base.train
        ]
        yield replace(base, name=f"{classes:,} classes", train=train)
    yield replace(base, name="words")
    yield replace(base, name="weighting off", options=("--weighting", "off"))
    for event_model in "bernoulli", "binary", "complement", "mixed":
        yield replace(base, name=event_model, options=("--event-model", event_model))


def transports(bench):
    base = words(bench, 1_000_000)
    for format in "msgpack", "text":
        yield replace(base, name=f"format {format}", format=format)
    for format in CODECS:
        yield replace(base, name=f"schemas: {format}", format=format)
    as_avro = "--predictions-format", "avro"
    yield replace(base, name="schemas: avro predictions", format="avro", options=as_avro)
    for codec in "gzip", "snappy", "lz4", "zstd":
        yield replace(base, name=codec, producer={"compression.type": codec})
    for partitions in 1, 64:
        yield replace(base, name=f"partitions: {partitions}", partitions=partitions)
    single = {"batch.num.messages": 1, "enable.idempotence": False, "acks": 1}
    yield replace(base, name="one record a batch", producer=single, records=400_000)
    extras = {"key": b"customer-12345", "headers": {"trace": b"0123456789abcdef", "app": b"shop"}}
    yield replace(base, name="keys and headers", extras=extras)
    for share in 0.01, 0.5:
        yield replace(base, name=f"{share:.0%} bad records", bad=share)
    corrected = [x | {"_was": "IT"} if at % 2 else x for at, x in enumerate(base.train)]
    yield replace(base, name="50% corrections", train=corrected)
