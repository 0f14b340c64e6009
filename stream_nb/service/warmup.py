"""Compile or load the kernels now, so that no compile falls inside a group session.

`python -m stream_nb.service.warmup` compiles all of them, for an image to keep.
"""

import importlib.util
from collections.abc import Collection
from contextlib import suppress
from dataclasses import replace
from typing import Any

import msgspec
import numpy as np

from stream_nb.byte_strings import ByteStrings
from stream_nb.errors import MissingExtraError, RegistryOutageError
from stream_nb.formats.avro_predictions import AvroPredictor
from stream_nb.formats.batch import KEY, ConsumerRecords
from stream_nb.formats.columns import UNAVAILABLE
from stream_nb.formats.decoder import RecordDecoder
from stream_nb.formats.json_scanner import split_array
from stream_nb.formats.predictions import Predictor
from stream_nb.formats.registry import RegistryDecoder, frame_of, without_schema_header
from stream_nb.formats.schemas import RegisteredSchema, SchemaId
from stream_nb.kafka import incoming, outgoing
from stream_nb.kafka.partitioner import partitions_of
from stream_nb.kafka.topics import Topic
from stream_nb.kafka.wire import ProducerRecords
from stream_nb.model import correction, scorer
from stream_nb.settings import KINDS, Field, PredictionOptions, ReadOptions, Schema
from stream_nb.state import ModelState

_PIXEL = (
    "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAAAAAA6fptVAAAACklEQVR4nGNgAAAAAgABSK+kcQAAAABJRU5ErkJggg=="
)


def warm_up(kinds: set[str], options: ReadOptions) -> None:
    """Take a few records with these kinds of field all the way through."""
    fields = [Field(kind, kind) for kind in sorted(kinds)]
    # Some evidence needs two fields.
    twins = [Field("twin", "number")] if kinds & {"category", "date", "number"} else []
    schema = Schema((*fields, *twins))
    rows = [
        {"text": f"… {n}", "tokens": "a", "category": "a", "number": n, "label": n % 2}
        | {"_weight": 1, "twin": n, "vector": [n, 9], "date": n}
        | {"image": _PIXEL if n < 2 or kinds == {"image"} else None}
        for n in range(correction.FEWEST)
    ]
    records, state = _as_if_fetched(rows), ModelState(schema)
    state.learn(state.decoder()(records))
    state.restore(state.snapshot())
    state.model.digest()
    # Scoring calls this only for evidence that a fit has found useful.
    terms, first = np.zeros((1, 1, 1)), np.zeros(1, np.int64)
    scorer.add_weighted(terms, first, terms[0], first, terms)
    without_schema_header(records.headers)
    _warm_up_paths()
    if "image" in kinds:  # which older models count otherwise
        RecordDecoder(replace(schema, featuriser=1), ReadOptions())(records)
    if options.keyed:
        _warm_up_keys(schema, records)
    settings = schema, PredictionOptions(), replace(options, schema_registry=None)
    explaining = Predictor(schema, PredictionOptions(explain=True))
    predictors = [Predictor(*settings), explaining]
    records = records.take(slice(0, 20))
    if options.schema_registry:
        _warm_up_registry()
        predictors.append(AvroPredictor(*settings, None, lambda _: 0))
    for predictor in predictors:
        for _, predictions in predictor(state.model, records):
            predictor.encode(predictions)


def _as_if_fetched(rows: list[dict[str, Any]]) -> ConsumerRecords:
    values = split_array(msgspec.json.encode(rows))
    assert isinstance(values, ByteStrings)
    records = ProducerRecords.of_values(values)
    records = records._replace(headers=outgoing.with_header(records.headers, "a", values))
    (batch,) = outgoing.pack(Topic("", "", 1), 0, records)
    batch.set_producer_state(0, 0, 0, False)
    return next(incoming.unpack([incoming.find_batches(0, batch.buffer(), 0, ())]))


def _warm_up_paths() -> None:
    schema = Schema.of(text=["list.*", "day", "_header.a", "_timestamp"])
    types = {"fields": [{"field": "day", "name": "io.debezium.time.Date"}]}
    record = {"schema": types, "payload": {"list": ["a"], "day": 0}}
    RecordDecoder(schema, ReadOptions(envelope="connect", window="1d"))(_as_if_fetched([record]))


def _warm_up_keys(schema: Schema, records: ConsumerRecords) -> None:
    """Each record replaces the one before it, and the last has a value left out."""
    state = ModelState(schema, ReadOptions(envelope="debezium", keyed=True))
    table = records.table.copy()
    table[KEY : KEY + 2] = 0
    batch = state.decoder()(records._replace(table=table))
    assert state.latest
    state.latest.are_counted(batch, np.arange(1))
    state.learn(batch)
    batch.columns.spans[0, -1] = UNAVAILABLE, 0, 0
    list(state.prepare(batch))
    partitions_of(records.values, 1)


class _Schemas:
    def schemas(self, ids: Collection[SchemaId]) -> dict[SchemaId, RegisteredSchema]:
        proto = RegisteredSchema("PROTOBUF", 'syntax = "proto3"; message A {}', {})
        return {0: RegisteredSchema("AVRO", '"float"', {}), 1: proto}


def _warm_up_registry() -> None:
    decode = RegistryDecoder(_Schemas()).decode
    decode(ByteStrings.of([frame_of(0) + bytes(4), b"{}"]))
    with suppress(MissingExtraError, RegistryOutageError):  # only Protobuf needs protoc
        decode(ByteStrings.of([frame_of(1) + bytes(1)]))


if __name__ == "__main__":
    missing = set() if importlib.util.find_spec("PIL") else {"image"}
    registry = "http://never-asked.invalid" if importlib.util.find_spec("fastavro") else None
    warm_up(set(KINDS) - missing, ReadOptions(format="text", schema_registry=registry, keyed=True))
