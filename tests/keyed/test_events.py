"""Debezium's events in each format, and the values that they leave out."""

import base64
import io
import json
import random

import fastavro
import msgpack
import pytest

from stream_nb.errors import UsageError
from stream_nb.formats.advice import suggest_options
from stream_nb.formats.decoder import RecordDecoder
from stream_nb.formats.schemas import RegisteredSchema
from stream_nb.settings import Overrides, ReadOptions, Schema
from stream_nb.state import ModelState, keyed
from tests.keyed.histories import (
    EVERY_KIND,
    UNAVAILABLE,
    Message,
    event,
    fetched,
    random_row,
    teach,
    trained,
)

DEBEZIUM = ReadOptions(envelope="debezium", keyed=True)
MARKERS = {"text": UNAVAILABLE, "tags": [UNAVAILABLE], "plan": UNAVAILABLE}
MARKERS["photo"] = base64.b64encode(UNAVAILABLE.encode()).decode()


def message(value, key=b"1"):
    return Message(0, key, value and json.dumps(value).encode())


@pytest.mark.parametrize("seed", range(8))
def test_unavailable_values_are_as_they_were_however_the_events_are_batched(seed, monkeypatch):
    rng, table, messages, rejected = random.Random(seed), {}, [], 0
    monkeypatch.setattr(keyed, "_FILLED_AT_ONCE", rng.choice([1000, 1 << 25]))
    for _ in range(400):
        key, row, chance = b"%d" % rng.randrange(12), random_row(rng), rng.random()
        row["label"] = rng.choice([row["label"], None])
        left_out = rng.sample(sorted(MARKERS), rng.randrange(4))
        value = event("u", row | {name: MARKERS[name] for name in left_out})
        earlier = table.pop(key, None)
        if chance < 0.1:
            value = rng.choice([event("d"), None])
        elif chance < 0.15:
            value["after"]["size"], rejected = "big", rejected + 1
        elif left_out and not earlier:
            rejected += 1
        else:
            table[key] = row | {name: earlier[name] for name in left_out}
        if value and rng.random() < 0.5:
            value = {"schema": {"type": "struct"}, "payload": value}
        messages.append(message(value, key))
    state, size = ModelState(EVERY_KIND, DEBEZIUM), rng.choice([1, 9, 400])
    reasons = [
        why for at in range(0, 400, size) for why in teach(state, messages[at : at + size], at)
    ]
    assert len(reasons) == rejected
    assert state.offsets.position(0) == 400
    assert state.model.digest() == trained([r for r in table.values() if r["label"]]).model.digest()


class _Avro:
    """A registry with the shape of Debezium's schema, in which `after` refers to `before`."""

    def __init__(self):
        fields = [{"name": name, "type": ["null", "string"]} for name in ("text", "label")]
        row = {"type": "record", "name": "Value", "fields": fields}
        source = {
            "type": "record",
            "name": "S",
            "fields": [{"name": "connector", "type": "string"}],
        }
        parts = {
            "before": ["null", row],
            "after": ["null", "Value"],
            "source": source,
            "op": "string",
        }
        fields = [{"name": name, "type": type} for name, type in parts.items()]
        self._schema = {"type": "record", "name": "Envelope", "fields": fields}

    def schemas(self, _):
        return {1: RegisteredSchema("AVRO", json.dumps(self._schema), {})}

    def encode(self, value):
        fastavro.schemaless_writer(out := io.BytesIO(), self._schema, value)
        return b"\0\0\0\0\1" + out.getvalue()


@pytest.mark.parametrize("format", ["msgpack", "avro"])
def test_events_count_alike_in_any_format(format):
    rows = [{"text": word, "label": word[0]} for word in ("ant", "bee", "cat")]
    changes = [(b"1", event("c", rows[0])), (b"2", event("r", rows[1])), (b"2", event("d"))]
    changes += [
        (b"1", event("u", {"text": UNAVAILABLE, "label": "z"})),
        (b"3", event("c", rows[2])),
    ]
    registry = _Avro()
    encode = registry.encode if format == "avro" else msgpack.packb
    given = Overrides(
        format="msgpack", envelope="debezium", schema_registry="http://registry.invalid"
    )
    state = ModelState(Schema(), given.read_options())
    records = fetched([Message(0, key, encode(value)) for key, value in changes])
    for batch, _ in state.prepare(state.decoder(registry)(records)):
        assert not batch.any_rejected()
        state.learn(batch)
    assert (
        state.model.digest()
        == trained([rows[0] | {"label": "z"}, rows[2]], Schema()).model.digest()
    )


def test_columns_may_have_the_names_of_an_events_parts():
    schema = Schema.of(category=["op", "source", "after"])
    row = {"op": "d", "source": "mail", "after": "lunch", "label": "a"}
    state = ModelState(schema, DEBEZIUM)
    assert not teach(state, [message(event("c", row)), message(row, b"2")])
    assert state.model.digest() == trained([row, row], schema).model.digest()


@pytest.mark.parametrize(
    ("value", "key", "reason"),
    [
        (event("t"), None, "TRUNCATE"),
        (event("u", {"text": "a", "label": "b"}), None, "primary key"),
        (event("d"), None, "primary key"),
        (
            event("u", {"text": UNAVAILABLE, "label": "b"}),
            b"1",
            "'text': set REPLICA IDENTITY FULL",
        ),
        (event("c", {"title": "a", "label": "b"}), b"1", "none of the model's fields"),
    ],
)
def test_an_event_that_cannot_be_followed_is_rejected_with_its_reason(value, key, reason):
    (said,) = teach(ModelState(Schema(), DEBEZIUM), [message(value, key)])
    assert reason in said


def test_a_scorer_passes_over_labeled_rows_and_deletions_and_guesses_no_value():
    decoder = RecordDecoder(Schema(), DEBEZIUM, False, ["note"], skip_labeled=True)
    rows = [{"text": "a", "note": UNAVAILABLE}, {"text": UNAVAILABLE}]
    rows += [{"text": UNAVAILABLE, "label": "x"}]
    messages = [message(each) for each in (*(event("u", row) for row in rows), event("d"), None)]
    batch = decoder(fetched([*messages, messages[0]._replace(headers=(("_label", "x"),))]))
    assert (batch.errors == 0).tolist() == [True] + [False] * 5
    assert batch.columns.values(1)[0] == b""
    records, errors = batch.rejected()
    assert records.locations[1].tolist() == [1]
    assert "REPLICA IDENTITY FULL" in decoder.message(errors[0])


def test_advice_for_change_events_names_the_rows_fields():
    rows = [{"word": "pear", "type": "food"}, {"word": "cat", "type": "pet"}]
    events = [*(event("c", row) for row in rows), event("d")]
    for values in events, [{"schema": {}, "payload": each} for each in events]:
        said = suggest_options([json.dumps(each).encode() for each in values], ReadOptions())
        assert said.endswith("try --text word --label type --envelope debezium")


def test_debezium_cannot_be_read_unkeyed():
    with pytest.raises(UsageError, match="--no-keyed"):
        Overrides(envelope="debezium", keyed=False).read_options()
