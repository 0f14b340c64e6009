"""Random histories of a table, as Kafka records, and the rows that each leaves."""

import base64
import io
import json
from typing import NamedTuple

import numpy as np
from PIL import Image

from stream_nb.byte_strings import ByteStrings
from stream_nb.formats.batch import ConsumerRecords, last_of_each
from stream_nb.kafka.outgoing import encode_headers
from stream_nb.settings import Schema
from stream_nb.state import ModelState

EVERY_KIND = Schema.of(text="text", tokens="tags", category="plan", number="size", image="photo")
OPTIONS = str(EVERY_KIND).split()
PARTITIONS = 3
UNAVAILABLE = "__debezium_unavailable_value"
_WORDS = ["refund", "invoice", "crash", "login", "红烧肉", "slow", "Ünï", "🙂", "password"]


class Message(NamedTuple):
    partition: int
    key: bytes | None
    value: bytes | None
    headers: tuple = ()


def _photo(seed):
    pixels = np.random.default_rng(seed).integers(0, 256, (6, 6, 3), np.uint8)
    Image.fromarray(pixels).save(file := io.BytesIO(), "PNG")
    return base64.b64encode(file.getvalue()).decode()


PHOTOS = [_photo(seed) for seed in range(3)]


def random_row(rng):
    row = {
        "tags": rng.choice([rng.sample(_WORDS, 2), {"a": rng.randrange(4)}, None]),
        "plan": rng.choice(["free", "pro", 7, True, None]),
        "size": rng.choice([rng.uniform(-1e6, 1e6), rng.randrange(9), 1e-30, "12.5", None]),
        "photo": rng.choice(PHOTOS) if rng.random() < 0.05 else None,
    }
    text = " ".join(rng.choices(_WORDS, k=rng.choice([1, 3, 40])))
    return row | {"text": text, "label": rng.choice(["a", "b", "c", 4, f"rare{rng.randrange(9)}"])}


def history(rng, length, keys=40, keyless=True):
    """The messages, and the labeled rows that remain after them."""
    messages, table = [], {}
    for number in range(length):
        partition, key = (
            rng.randrange(PARTITIONS),
            b"k" * rng.randrange(2) + b"%d" % rng.randrange(keys),
        )
        row, headers, chance = random_row(rng), (), rng.random()
        value = json.dumps(row).encode()
        if chance < 0.15:
            value = row = None
        elif chance < 0.2:
            value, row = (
                rng.choice([b"", b"{", b'{"text": "x", "size": "big", "label": "a"}']),
                None,
            )
        elif chance < 0.3:
            value, row = json.dumps(row | {"label": None}).encode(), None
        elif chance < 0.4:
            headers, row = (("_label", "b"),), row | {"label": "b"}
        elif chance < 0.5:
            row |= {"_weight": rng.randrange(-1, 5), "_was": rng.choice(["a", None])}
            value = json.dumps(row).encode()
        elif chance < 0.55:
            key = None if keyless else b""
        messages.append(Message(partition, key, value, headers))
        table[number if key is None else (partition, key)] = row
    return messages, [row for row in table.values() if row]


def event(op, after=None):
    return {"before": None, "after": after, "source": {"connector": "postgresql"}, "op": op}


def fetched(messages, first=0):
    """As a consumer would give them. Offsets are numbered through all partitions."""
    numbered = sorted(enumerate(messages, first), key=lambda each: each[1].partition)
    parts = [(m.key, m.value, encode_headers(m.headers)) for _, m in numbered]
    flat = [part for each in parts for part in each]
    data, starts, ends = ByteStrings.of([part or b"" for part in flat])
    ends = ends - [part is None for part in flat]
    where = np.array([(m.partition, offset, 0) for offset, m in numbered]).T
    table = np.concatenate([where, np.stack([starts, ends], 1).reshape(-1, 6).T]).copy()
    return ConsumerRecords(data, table, last_of_each(where[0], where[1] + 1))


def teach(state, messages, first=0):
    """Returns the reason for each rejection."""
    decoder, reasons = state.decoder(), []
    for batch, halt in state.prepare(decoder(fetched(messages, first))):
        assert not halt
        reasons += map(decoder.message, batch.rejected()[1])
        state.learn(batch)
    return reasons


def trained(rows, schema=EVERY_KIND):
    """An ordinary model of these rows alone."""
    state = ModelState(schema)
    batch = state.decoder()(ByteStrings.of([json.dumps(row).encode() for row in rows]))
    assert not batch.errors.any()
    state.learn(batch)
    return state
