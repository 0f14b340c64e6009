"""The features at once: Debezium's events in Avro, nested fields, a window, replicas on S3."""

import json
import random
import time
from contextlib import suppress
from decimal import Decimal

import pytest
from confluent_kafka import Producer
from confluent_kafka.schema_registry import topic_subject_name_strategy
from confluent_kafka.schema_registry.avro import AvroSerializer
from confluent_kafka.serialization import SerializationContext

from stream_nb.state import snapshot
from tests.faults.rig import await_answers, await_log, shares, stop
from tests.formats.test_avro import record_of
from tests.keyed.histories import UNAVAILABLE
from tests.stream.helpers import jsonl, rejections
from tests.support.commands import eventually
from tests.support.registry import StandInRegistry
from tests.support.s3 import BUCKET, s3_server, variables

HOUR = 3600  # also the length of a bucket, as the window is 16 hours
SUBJECTS = {"billing": "refund invoice card", "bugs": "crash login error", "sales": "quote seats"}
FIELDS = "--text", "ticket.subject", "--tokens", "ticket.tags.*", "--label", "team"
FIELDS += "--category", "ticket.customer.plan", "--number", "price"

TICKET = record_of(
    "Ticket",
    subject="string",
    tags={"type": "array", "items": "string"},
    customer=["null", record_of("Customer", plan="string")],
)
ROW = record_of(
    "Value",
    id="int",
    ticket=TICKET,
    price={"type": "bytes", "logicalType": "decimal", "precision": 8, "scale": 2},
    opened={"type": "long", "connect.name": "io.debezium.time.MicroTimestamp"},
    channel="string",
    team=["null", "string"],
)
EVENT = record_of(
    "Envelope",
    before=["null", ROW],
    after=["null", "Value"],
    source=record_of("Source", connector="string", table="string"),
    op="string",
    ts_ms=["null", "long"],
)


class Tickets:
    """A table whose changes go to a topic as Debezium's do. `rows` is the reference."""

    def __init__(self, site, registry):
        self.rows, self._site, self._rng = {}, site, random.Random(0)
        self._start = (int(time.time()) // HOUR - 100) * HOUR
        self._producer = Producer({"bootstrap.servers": site.bootstrap, "partitioner": "murmur2"})
        settings = {"subject.name.strategy": topic_subject_name_strategy}
        self._key, self._value = (
            AvroSerializer(registry.client(), json.dumps(schema), conf=dict(settings))
            for schema in (record_of("Key", id="int"), EVENT)
        )

    def insert(self, ids, hours, **columns):
        rng = self._rng
        for at, id in enumerate(ids):
            team = rng.choice(list(SUBJECTS))
            words = SUBJECTS[team].split()
            customer = rng.choice([{"plan": "pro"}, {"plan": "free"}, None])
            ticket = {"subject": f"{rng.choice(words)} {id}", "tags": rng.sample(words, id % 3)}
            opened = self._start + hours[at % len(hours)] * HOUR + rng.randrange(HOUR)
            self.rows[id] = {
                "id": id,
                "ticket": ticket | {"customer": customer},
                "price": Decimal(rng.randrange(10_000)) / 100,
                "opened": opened * 1_000_000,
                "channel": "mail",
                "team": team,
            } | columns
            self._send(id, "c", self.rows[id])

    def update(self, ids, **columns):
        for id in ids:
            self.rows[id] |= columns
            self._send(id, "u", self.rows[id])

    def reroute(self, ids, team):
        """As PostgreSQL reports an update that leaves a large value alone."""
        for id in ids:
            row = self.rows[id] = self.rows[id] | {"team": team}
            self._send(id, "u", row | {"ticket": row["ticket"] | {"subject": UNAVAILABLE}})

    def delete(self, ids):
        for id in ids:
            self._send(id, "d", None, before=self.rows.pop(id))

    def trained(self, first_hour):
        """The digest of `train` on the routed rows from that hour on, with no window or key."""
        first = (self._start + first_hour * HOUR) * 1_000_000
        rows = [row for row in self.rows.values() if row["team"] and row["opened"] >= first]
        lines = jsonl(row | {"price": float(row["price"])} for row in rows)
        (self._site.folder / "fresh").unlink(missing_ok=True)
        self._site("train", "-", "--model", "fresh", *FIELDS, input=lines)
        return self._site.inspect("--model", "fresh")["digest"]

    def _send(self, id, op, after, before=None):
        topic = self._site.topic("labeled")
        event = {"before": before, "after": after, "op": op, "ts_ms": int(time.time() * 1000)}
        event["source"] = {"connector": "postgresql", "table": "tickets"}
        key = self._key({"id": id}, SerializationContext(topic, "key"))
        self._producer.produce(topic, self._value(event, SerializationContext(topic, "value")), key)
        if op == "d":
            self._producer.produce(topic, None, key)
        assert self._producer.flush(60) == 0


@pytest.fixture
def s3(tmp_path_factory, monkeypatch):
    with s3_server(tmp_path_factory.mktemp("s3")) as server:
        for variable, value in variables(server.port).items():
            monkeypatch.setenv(variable, value)
        yield server


@pytest.fixture
def registry():
    with StandInRegistry() as registry:
        yield registry


def test_two_replicas_follow_a_table_through_a_retraction_a_kill_and_a_restart(site, s3, registry):
    model = "--model", f"s3://{BUCKET}/tickets"
    run = "run", *model, "--unlabeled-topic", site.topic("labeled"), "--checkpoint-every", 0.2
    reading = "--schema-registry", registry.url, "--envelope", "debezium", *FIELDS
    reading += "--window", "16h", "--event-time", "opened"

    def stored():
        with suppress(FileNotFoundError):
            return snapshot.decode(s3.read("tickets")).statistics.digest()

    def await_table(first_hour):
        expected = table.trained(first_hour)
        eventually(lambda: stored() == expected)
        return expected

    site.create("labeled", 4, {"cleanup.policy": "compact"})
    table = Tickets(site, registry)
    table.insert(range(60), hours=range(12))
    first, second = site.start(*run, *reading), site.start(*run, *reading)
    eventually(lambda: len(shares(site)) == 2, 120)
    await_table(first_hour=0)

    table.reroute(range(0, 60, 7), "sales")
    table.update(range(3, 60, 9), price=Decimal("0.10"))
    table.delete(range(5, 60, 10))
    table.insert(range(60, 80), hours=range(12, 21))
    table.insert(range(100, 108), hours=[19], team=None)
    await_table(first_hour=4)
    await_answers(site, 8)

    # A bad import brings a class of its own, and takes the window four hours further.
    table.insert(range(200, 220), hours=range(15, 25), channel="import", team="junk")
    table.update([200], channel="mail", team="bugs")
    await_table(first_hour=8)
    first.kill()
    done = site("retract", *model, "--where", "channel=import", "--yes", "--json")
    assert json.loads(done.stdout)["classes"] == {"junk": 19}
    for id in range(201, 220):
        del table.rows[id]
    await_table(first_hour=4)

    restarted = site.start(*run)  # the snapshot has the options
    await_log(restarted, "started, with")
    stop(second)
    table.reroute([8, 9], "bugs")
    table.update([100], team="billing")
    table.delete([10, 61])
    table.insert(range(108, 116), hours=[21], team=None)
    table.insert([300], hours=[21])
    expected = await_table(first_hour=5)
    await_answers(site, 16)
    stop(restarted)

    assert site("replay", "--check", *model).stdout.strip() == expected
    assert sorted(each["id"] for each in site.predictions()) == list(range(100, 116))
    assert rejections(site) == {}
