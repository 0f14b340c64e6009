"""Damaged snapshots with sound checksums. One that opens must then do all that a model does."""

import functools
import json
import math
from pathlib import Path
from random import Random

import msgpack
import numpy as np
from crc32c import crc32c

from stream_nb.byte_strings import ByteStrings
from stream_nb.errors import SnapshotError, StreamNBError, UsageError
from stream_nb.formats.decoder import RecordDecoder
from stream_nb.formats.predictions import Predictor
from stream_nb.model.model import Model
from stream_nb.settings import EVENT_MODELS, PredictionOptions, ReadOptions, ScoringOptions
from stream_nb.state import ModelState, OffsetRanges, Snapshot
from stream_nb.state import snapshot as layout
from tests.fuzz.mutation import SCHEMAS, mutate, record

INTEGERS = (0, 1, -1, 2, 7, 255, 65_536, 2**31, -(2**31), 2**47, 2**56, 2**62, 2**63 - 1, -(2**63))
FLOATS = 0.5, -1e308, 1e308, 5e-324, math.inf, -math.inf, math.nan
STRINGS = "", "a", "text", "image", "number", "bernoulli", "x" * 2000, b""
VALUES = *INTEGERS, 2**64 - 1, *FLOATS, None, True, *STRINGS, [], {}, [[]], [[5, 2]]
FORMAT_1 = sorted((Path(__file__).parents[1] / "released/format-1").glob("*.msgpack"))


def case(random):
    sound = _sound(random.choice(SCHEMAS), random.choice([0, 5, 5, 90]))
    data = _damaged(
        random, random.choice(FORMAT_1).read_bytes() if random.random() < 0.1 else sound
    )
    try:
        snapshot = layout.decode(data[:-4] + crc32c(data[:-12]).to_bytes(4))
    except SnapshotError:
        yield "refused"
        return
    scoring = random.choice([ScoringOptions(), ScoringOptions(random.choice(EVENT_MODELS))])
    state, values = ModelState.of(snapshot, scoring), _records(random, 6)
    predictor = Predictor(state.schema, PredictionOptions(top=2, explain=random.random() < 0.2))
    _predict(state.model, predictor, values)
    try:
        state.learn(state.decoder()(values))
    except UsageError:
        assert state.options.keyed or state.options.label in state.schema.names
    except StreamNBError as error:
        assert "would pass the limit" in str(error)
    state.model.fit_weights()
    _predict(state.model, predictor, values)
    offsets = state.offsets.resumed({0: 0, 1: 0, 2: 0}, accept_gap=True)
    state.offsets = offsets.extended(0, offsets.position(0), offsets.position(0) + 1)
    assert all(p >= 0 and start >= 0 for p, start, _ in state.offsets.ranges)
    b"".join(layout.encode(state.snapshot()))
    state.model.digest()
    yield "opened"


def _predict(model, predictor, values):
    for _, predictions in predictor(model, values):
        for line in filter(None, predictor.encode(predictions).tolist()):
            assert 0 <= json.loads(line).get("probability", 0) <= 1
        assert np.isfinite(predictions.scores.probabilities).all()


def _records(random, count):
    return ByteStrings.of([json.dumps(record(random)).encode() for _ in range(count)])


@functools.cache
def _sound(schema, records):
    model = Model(schema)
    model.learn(RecordDecoder(schema, ReadOptions())(_records(Random(records), records)).examples)
    model.fit_weights()
    offsets = OffsetRanges("topic", "id", {0: ((0, 3), (5, 9)), 1: ((0, 0),)})
    rules = ReadOptions(classes=("1", "a", "b", "词"))
    return b"".join(layout.encode(Snapshot(model.export(), rules, offsets, False, model.weights)))


def _damaged(random, data):
    way = random.randrange(5)
    if way == 0:
        return mutate(random, data[:-12]) + data[-12:]
    stored = msgpack.unpackb(data)
    del stored["crc32c"]
    for _ in range(random.choice([1, 1, 2])):
        if way == 1:
            _change_tree(random, stored["arrays"])
        elif way == 2:
            _change_tree(random, stored["header"])
        else:
            _change_array(random, random.choice(list(stored["arrays"].values())))
    return b"\x85" + msgpack.packb(stored)[1:] + data[-12:]


def _change_tree(random, node):
    key = random.choice(list(node) if isinstance(node, dict) else range(len(node)))
    if isinstance(node[key], list | dict) and node[key] and random.random() < 0.85:
        _change_tree(random, node[key])
    elif random.random() < 0.1:
        del node[key]
    elif random.random() < 0.2 and isinstance(node, list):
        node.append(node[key])
    else:
        alike = [value for value in VALUES if type(value) is type(node[key])]
        node[key] = msgpack.unpackb(msgpack.packb(random.choice(random.choice([alike, VALUES]))))


def _change_array(random, pieces):
    for piece in pieces[:1]:
        array = np.frombuffer(piece[1], piece[0]).astype("<i8")
        at = random.randrange(len(array))
        span = slice(at, at + random.choice([1, 1, 1, 50, len(array)]))
        near = int(array[at]) ^ 1 << random.randrange(63)
        array[span] = random.choice([random.choice(INTEGERS), random.choice(array), near])
        piece[:] = "<i8", array.tobytes()
